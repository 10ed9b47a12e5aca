//! `polder why`: what the planner makes of one job or one node, now.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use polder_batch::{JobFacts, JobState, SchedulerView};
use polder_control::Waiting;
use polder_journal::{JournalReader, LoggedAction};
use polder_model::{
    Machine, Name, ObservationFailure, PendingReason, Reach, Resources, Seconds, a_few, count,
    is_job_id, printable,
};
use polder_plan::{
    CapacityOption, DrainsStatus, MachineStatus, NodeVerdict, RentalStatus, StartRange,
    explain_node, options,
};
use serde::Serialize;

use crate::cli::SavedOutput;
use crate::config::Config;
use crate::look::{Observation, Pool};
use crate::output::Output;
use crate::{show, socket};

const RECENT_ACTIONS: u32 = 5;

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    subject: Subject,
    /// Whether a loop is carrying out such plans. If not, the answer is what polder would do.
    /// `None` for an account that may not read the journal.
    acting: Option<bool>,
    /// What drains, a roll and power caps do with the node, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    downtimes: Vec<String>,
    gaps: Vec<ObservationFailure>,
    notices: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "subject", rename_all = "snake_case")]
enum Subject {
    Job {
        job: JobFacts,
        /// On Slurm and PBS, for a job that has not started.
        scheduler: Option<Box<SchedulerView>>,
        /// The fates of the jobs that are like this one. The scheduler chooses which goes first.
        waiting: Vec<Waiting>,
        mean_run_time_s: Option<Seconds>,
        /// Among the waiting jobs of its account that want the same nodes, from 1.
        place: Option<u64>,
        start: Option<StartRange>,
        options: Vec<CapacityOption>,
        /// Where room is held for jobs of its shape, if it needs several nodes.
        held_nodes: Vec<Name>,
        /// Free on nodes that it matches, and held for other jobs, if it has no room itself.
        held_cores: u64,
    },
    Node {
        node: Name,
        total: Resources,
        free: Resources,
        running_jobs: usize,
        verdict: NodeVerdict,
        /// Present if its power is managed.
        power: Option<MachineStatus>,
        recent_actions: Vec<LoggedAction>,
    },
    Rental {
        rental: RentalStatus,
        recent_actions: Vec<LoggedAction>,
    },
    /// A host that has a downtime, and is not in the pool.
    Unlisted {
        node: Name,
        recent_actions: Vec<LoggedAction>,
    },
    /// A managed machine that is not in the pool, or is several nodes.
    Machine {
        power: MachineStatus,
        /// What it adds to the pool when awake.
        offers: Resources,
        #[serde(flatten)]
        reach: Reach,
        recent_actions: Vec<LoggedAction>,
    },
}

impl Subject {
    /// Empty for what has no downtimes.
    fn host(&self) -> &str {
        match self {
            Self::Node { power: Some(power), .. } | Self::Machine { power, .. } => &power.machine,
            Self::Node { node, .. } | Self::Unlisted { node, .. } => polder_model::host_of(node),
            Self::Job { .. } | Self::Rental { .. } => "",
        }
    }
}

pub fn run(subject: &str, config: &Config, output: Output) -> Result<()> {
    output.print(&answer(subject, config, output)?, describe)
}

/// For the dashboard.
pub fn in_words(subject: &str, config: &Config) -> Result<String> {
    answer(subject, config, Output { json: false }).map(|answer| describe(&answer))
}

fn answer(subject: &str, config: &Config, output: Output) -> Result<Answer> {
    let mut look = Observation::take(config, &SavedOutput::default(), output)?;
    // The look has already warned of a journal that cannot be read.
    let journal = config.journal_if_any();
    let (is_known, journal) = (journal.is_ok(), journal.ok().flatten());
    let last = journal.as_ref().and_then(|journal| journal.report().ok().flatten());
    // Hidden jobs would be taken for others, and a plan made from those would differ from the loop's.
    let is_blind = !is_known && !look.cycle.snapshot.gaps.is_empty();
    ensure!(
        is_job_id(subject) || !is_blind,
        "this account sees neither polder's journal nor every job, so it cannot tell why a node is held; ask an administrator"
    );
    let mut subject = if is_job_id(subject) {
        job(subject, &mut look)?
    } else {
        node(subject, &look, journal.as_ref())?
    };
    let report = look.controller.report();
    let mut notices = report.notices.clone();
    if let (
        Subject::Job { scheduler, waiting, place, start, options, held_nodes, held_cores, .. },
        true,
    ) = (&mut subject, is_blind)
    {
        if let Some(view) = scheduler {
            (view.place, view.waiting, view.nodes_with_room) = Default::default();
        }
        (*waiting, *place, *start, *options, *held_nodes, *held_cores) = Default::default();
        notices.push(
            "this account does not see every job, so it cannot tell what polder does for this one"
                .into(),
        );
    }
    let is_running = socket::is_listening(&config.state_dir);
    let acting = match is_running {
        true => is_known.then(|| last.as_ref().is_some_and(|last| last.acting)),
        false => Some(false),
    };
    // A running loop has learned more than the journal has, and `status` shows its forecasts.
    let latest = last.as_ref().filter(|last| is_running && last.sees_pool()).unwrap_or(report);
    let verdicts = |drains: &DrainsStatus| drains.verdicts(subject.host(), latest.at, show::moment);
    let downtimes = latest.drains.iter().flat_map(verdicts).collect();
    Ok(Answer { subject, acting, downtimes, gaps: report.gaps.clone(), notices })
}

fn job(id: &str, look: &mut Observation) -> Result<Subject> {
    let Pool::Live(pool) = look.controller.batch_mut() else {
        bail!("`polder why` needs a live pool")
    };
    let job = pool.explain_job(id)?;
    if let (JobState::Unknown, Some(gap)) = (&job.state, look.cycle.snapshot.gaps.first()) {
        bail!("it is not known where job {} is, since {gap}", printable(id));
    }
    ensure!(!matches!(job.state, JobState::Unknown | JobState::Ambiguous { .. }), "{job}");
    // The job may have started or left since, which takes nothing from the rest.
    let scheduler = pool.scheduler_view(id).ok().flatten().map(Box::new);
    let (group, ahead) = match job.state {
        JobState::Waiting { demand, alike_ahead, .. } => (demand, alike_ahead),
        _ => (None, 0),
    };
    let rows = look.cycle.plan.outcomes.iter().zip(&look.controller.report().waiting);
    let waiting: Vec<Waiting> =
        rows.filter(|(it, _)| Some(it.demand) == group).map(|(_, row)| row.clone()).collect();
    let mean_run_time_s =
        waiting.first().and_then(|row| look.controller.forecasts().mean_run_time(&row.class));
    let (place, start) = Waiting::start_of_job(&waiting, ahead).unzip();
    let (cycle, controller) = (&look.cycle, &look.controller);
    let options = group
        .filter(|_| waiting.iter().any(|row| row.fate != PendingReason::FreeRoom))
        .map(|group| {
            options(
                group,
                &cycle.snapshot,
                &cycle.plan.memory,
                controller.forecasts(),
                controller.policy(),
                cycle.now,
            )
        });
    let is_served = waiting.iter().any(|row| row.fate.names_its_node());
    let spread = group.map(|group| &cycle.snapshot.demand[group]);
    let spread = spread.filter(|demand| is_served && demand.has_several_nodes());
    let held_nodes = cycle.plan.memory.holds().filter(|(name, hold)| {
        spread.zip(cycle.snapshot.node(name)).is_some_and(|(demand, node)| {
            demand.fits.contains(node.class)
                && hold.wide.nodes == demand.span.nodes
                && hold.wide.lets_in(demand.request_on(node), true)
        })
    });
    let kept_out = group.filter(|_| {
        waiting.iter().any(|row| {
            matches!(row.fate, PendingReason::OrdinaryTurn | PendingReason::Drained { .. })
        })
    });
    let in_its_way = cycle.plan.holds.iter().filter(|hold| {
        let pair = kept_out.zip(cycle.snapshot.node(&hold.node));
        pair.is_some_and(|(group, node)| cycle.snapshot.demand[group].fits.contains(node.class))
    });
    Ok(Subject::Job {
        held_cores: in_its_way.map(|hold| u64::from(hold.idle_cores)).sum(),
        held_nodes: held_nodes.map(|(name, _)| name.clone()).collect(),
        job,
        scheduler,
        waiting,
        mean_run_time_s,
        place,
        start,
        options: options.unwrap_or_default(),
    })
}

fn node(name: &str, look: &Observation, journal: Option<&JournalReader>) -> Result<Subject> {
    let cycle = &look.cycle;
    let (nodes, machines) = (&cycle.snapshot.nodes, &cycle.snapshot.machines);
    let recent_actions = |name: &str| {
        let actions = journal.map(|it| it.recent_actions(Some(name), RECENT_ACTIONS));
        actions.transpose().map(Option::unwrap_or_default)
    };
    let mut rentals = cycle.plan.cloud.iter().flat_map(|cloud| &cloud.rentals);
    if let Some(rental) =
        rentals.find(|it| name.split('@').any(|part| part.eq_ignore_ascii_case(&it.machine)))
    {
        return Ok(Subject::Rental {
            rental: rental.clone(),
            recent_actions: recent_actions(&rental.machine)?,
        });
    }
    let machine = find(name, machines.iter().map(|machine| &*machine.name));
    let index = match (find(name, nodes.iter().map(|node| &*node.name)), machine) {
        (Ok(index), _) => index,
        (Err(error), Err(_)) => {
            // One that a roll reboots, or that is off for its downtime.
            let drained = Vec::from_iter(
                cycle
                    .plan
                    .memory
                    .downtimes()
                    .hosts
                    .iter()
                    .filter(|(_, downtimes)| !downtimes.is_empty()),
            );
            let position =
                find(name, drained.iter().map(|(host, _)| &***host)).map_err(|_| error)?;
            let node = drained[position].0.clone();
            return Ok(Subject::Unlisted { recent_actions: recent_actions(&node)?, node });
        }
        (Err(_), Ok(index)) => {
            let machine = &machines[index];
            let offers = &machine.personalities[machine.personality].offers;
            return Ok(Subject::Machine {
                power: cycle.plan.machines[index].clone(),
                offers: offers.iter().map(|offer| offer.total).sum(),
                reach: machine.reach.clone(),
                recent_actions: recent_actions(&machine.name)?,
            });
        }
    };
    let node = &nodes[index];
    let is_its = |it: &Machine| it.presence.as_ref().is_some_and(|it| it.nodes.contains(&index));
    Ok(Subject::Node {
        node: node.name.clone(),
        total: node.total,
        free: node.free,
        running_jobs: node.running.len(),
        power: machines.iter().position(is_its).map(|it| cycle.plan.machines[it].clone()),
        verdict: explain_node(
            node,
            &cycle.snapshot,
            &cycle.plan,
            look.controller.policy(),
            cycle.now,
        ),
        recent_actions: recent_actions(&node.name)?,
    })
}

/// Finds a node by its name, its host's name with or without the domain, or one of its slots'.
fn find<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    if let Some(position) = names.clone().position(|it| it.eq_ignore_ascii_case(name)) {
        return Ok(position);
    }
    let host_of = |name: &str| name.rsplit('@').next().unwrap_or(name).to_ascii_lowercase();
    let wanted = host_of(name);
    let is_it = |(_, name): &(usize, &str)| {
        host_of(name)
            .strip_prefix(&wanted)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    match names.enumerate().filter(is_it).collect::<Vec<_>>()[..] {
        [(position, _)] => Ok(position),
        [] => bail!(
            "{name:?} is neither a job id nor a node of this pool; `condor_status -compact`, `sinfo -N` or `pbsnodes -a` lists the nodes"
        ),
        [(_, first), (_, second), ..] => bail!(
            "{name:?} could be several nodes; name one, such as {} or {}",
            printable(first),
            printable(second)
        ),
    }
}

fn describe_power(MachineStatus { machine, personality, state }: &MachineStatus) -> String {
    let personality = personality.as_ref().map(|it| format!(" ({})", printable(it)));
    format!("{}{} is {state}\n", printable(machine), personality.unwrap_or_default())
}

fn describe(answer: &Answer) -> String {
    let host = printable(answer.subject.host());
    let mut text =
        String::from_iter(answer.downtimes.iter().map(|verdict| format!("{host} is {verdict}.\n")));
    match &answer.subject {
        Subject::Job {
            job,
            scheduler,
            waiting,
            mean_run_time_s,
            place,
            start,
            options,
            held_nodes,
            held_cores,
        } => {
            let has_parts = waiting.first().is_some_and(|row| row.span.nodes > 1);
            let is_too_large = waiting.iter().any(|row| row.fate.can_never_fit());
            let _ = writeln!(text, "{}", job.describe(has_parts, is_too_large));
            text.extend(scheduler.as_ref().map(ToString::to_string));
            if let Some((place, start)) = place.zip(*start) {
                let ahead = match place.saturating_sub(1) {
                    0 => "no job".to_owned(),
                    jobs => count(jobs, "job"),
                };
                let _ = writeln!(
                    text,
                    "It should start {start}. Its account has {ahead} waiting ahead of it for the same nodes."
                );
            }
            if let Some(first) = waiting.first() {
                let jobs = count(waiting.iter().map(|row| row.count).sum::<u64>(), "such job");
                let usually = mean_run_time_s
                    .map(|time| format!("; they run for about {time}"))
                    .unwrap_or_default();
                let _ = writeln!(
                    text,
                    "The queue has {jobs} ({}, of {}{usually}):",
                    first.each_needs(),
                    first.whose()
                );
                for (jobs, fate, _) in Waiting::fates(waiting) {
                    let _ = writeln!(text, "  {}: {fate}", count(jobs, "job"));
                }
            }
            if !held_nodes.is_empty() {
                let _ = writeln!(text, "Room for such jobs is held on {}.", a_few(held_nodes));
            }
            if *held_cores > 0 {
                let _ = writeln!(
                    text,
                    "Holds keep {} free for wide jobs on nodes that it matches; `polder status` lists them.",
                    count(*held_cores, "core")
                );
            }
            let lacks_room =
                |row: &Waiting| row.fate != PendingReason::FreeRoom && !row.fate.names_its_node();
            if !options.is_empty() && !is_too_large && waiting.iter().any(lacks_room) {
                let options = Vec::from_iter(options.iter().map(ToString::to_string));
                let one = if has_parts { "one of its parts" } else { "one" };
                let _ = writeln!(text, "To make room for {one}: {}.", options.join("; "));
            }
        }
        Subject::Node { node, total, free, running_jobs, verdict, power, recent_actions } => {
            text.extend(power.as_ref().map(describe_power));
            let _ = writeln!(text, "{} is {verdict}", printable(node));
            let _ = writeln!(
                text,
                "It runs {}. Free: {free} (of {total}).",
                count(*running_jobs, "job")
            );
            text += &show::recent_actions(recent_actions);
        }
        Subject::Unlisted { node, recent_actions } => {
            let _ = writeln!(text, "{} is not in the pool now.", printable(node));
            text += &show::recent_actions(recent_actions);
        }
        Subject::Rental { rental, recent_actions } => {
            text += &(show::rental(rental) + &show::recent_actions(recent_actions));
        }
        Subject::Machine { power, offers, reach, recent_actions } => {
            text += &describe_power(power);
            if offers.cores > 0 {
                let _ = writeln!(text, "Awake, it offers {offers}.");
            }
            text.extend(reach.mac.map(|mac| format!("Its MAC address is {mac}.\n")));
            text += &show::recent_actions(recent_actions);
        }
    }
    if answer.acting == Some(false) {
        text += "`polder run --act` is not running with this state folder, so this is what it would do.\n";
    }
    text + &show::doubts(&answer.gaps, &answer.notices)
}
