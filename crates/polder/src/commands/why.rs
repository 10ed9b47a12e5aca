//! `polder why`: what the planner makes of one job or one node, now.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use polder_batch::htcondor::{JobFacts, JobState};
use polder_control::Waiting;
use polder_journal::{JournalReader, LoggedAction};
use polder_model::{Gap, Name, Node, Resources, Seconds, Snapshot, count, printable};
use polder_plan::{NodeVerdict, explain_node};
use serde::Serialize;

use crate::cli::SavedOutput;
use crate::config::Config;
use crate::look::{Look, Pool};
use crate::output::Output;
use crate::{show, socket};

const RECENT_ACTIONS: u32 = 5;

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    subject: Subject,
    /// Whether a loop is carrying out such plans. If not, the answer is what polder would do.
    acting: bool,
    gaps: Vec<Gap>,
    notices: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject {
    Job {
        job: JobFacts,
        /// The fates of the jobs that are like this one. The scheduler chooses which goes first.
        waiting: Vec<Waiting>,
        mean_run_time_s: Option<Seconds>,
    },
    Node {
        node: Name,
        total: Resources,
        free: Resources,
        running_jobs: usize,
        verdict: NodeVerdict,
        recent_actions: Vec<LoggedAction>,
    },
}

pub fn run(subject: &str, config: &Config, output: Output) -> Result<()> {
    let mut look = Look::take(config, &SavedOutput::default(), output)?;
    // The look has already warned of a journal that cannot be read.
    let journal = JournalReader::open(&config.state_dir).ok().flatten();
    let last = journal.as_ref().and_then(|journal| journal.report().ok().flatten());
    let subject = if is_job_id(subject) {
        job(subject, &mut look)?
    } else {
        node(subject, &look, journal.as_ref())?
    };
    let report = look.controller.report();
    let acting = last.is_some_and(|last| last.acting) && socket::is_listening(&config.state_dir);
    output.print(
        &Answer { subject, acting, gaps: report.gaps.clone(), notices: report.notices.clone() },
        describe,
    )
}

fn is_job_id(subject: &str) -> bool {
    let id = subject.split('#').nth(1).unwrap_or(subject);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    id.splitn(2, '.').all(is_number)
}

fn job(id: &str, look: &mut Look) -> Result<Subject> {
    let Pool::Live(pool) = look.controller.batch_mut() else {
        bail!("`polder why` needs a live pool")
    };
    let job = pool.explain_job(id)?;
    ensure!(!matches!(job.state, JobState::Unknown | JobState::Ambiguous { .. }), "{job}");
    let group = if let JobState::Waiting { demand, .. } = job.state { demand } else { None };
    let rows = look.cycle.plan.outcomes.iter().zip(&look.controller.report().waiting);
    let waiting: Vec<Waiting> =
        rows.filter(|(it, _)| Some(it.demand) == group).map(|(_, row)| row.clone()).collect();
    let mean_run_time_s =
        waiting.first().and_then(|row| look.controller.forecasts().mean_run_time(&row.class));
    Ok(Subject::Job { job, waiting, mean_run_time_s })
}

fn node(name: &str, look: &Look, journal: Option<&JournalReader>) -> Result<Subject> {
    let cycle = &look.cycle;
    let node = find_node(name, &cycle.snapshot)?;
    let recent_actions =
        journal.map(|it| it.recent_actions(Some(&node.name), RECENT_ACTIONS)).transpose()?;
    Ok(Subject::Node {
        node: node.name.clone(),
        total: node.total,
        free: node.free,
        running_jobs: node.running.len(),
        verdict: explain_node(
            node,
            &cycle.snapshot,
            &cycle.plan,
            look.controller.policy(),
            cycle.now,
        ),
        recent_actions: recent_actions.unwrap_or_default(),
    })
}

/// Finds a node by its name, its host's name with or without the domain, or one of its slots'.
fn find_node<'a>(name: &str, snapshot: &'a Snapshot) -> Result<&'a Node> {
    if let Some(node) = snapshot.nodes.iter().find(|node| node.name.eq_ignore_ascii_case(name)) {
        return Ok(node);
    }
    let host_of = |name: &str| name.rsplit('@').next().unwrap_or(name).to_ascii_lowercase();
    let wanted = host_of(name);
    let is_it = |node: &&Node| {
        host_of(&node.name)
            .strip_prefix(&wanted)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    match snapshot.nodes.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [node] => Ok(node),
        [] => bail!(
            "{name:?} is neither a job id nor a node of this pool; `condor_status -compact` lists the nodes"
        ),
        [first, second, ..] => {
            bail!(
                "{name:?} could be several nodes; name one, such as {} or {}",
                printable(&first.name),
                printable(&second.name)
            )
        }
    }
}

fn describe(answer: &Answer) -> String {
    let mut text = String::new();
    match &answer.subject {
        Subject::Job { job, waiting, mean_run_time_s } => {
            let _ = writeln!(text, "{job}");
            if let Some(first) = waiting.first() {
                let jobs = count(waiting.iter().map(|row| row.count).sum::<u64>(), "such job");
                let usually = mean_run_time_s
                    .map(|time| format!("; they run for about {time}"))
                    .unwrap_or_default();
                let _ = writeln!(
                    text,
                    "The queue has {jobs} ({}, of {}{usually}):",
                    first.request, first.class
                );
                for (jobs, fate) in show::fates(waiting) {
                    let _ = writeln!(text, "  {}: {fate}", count(jobs, "job"));
                }
            }
        }
        Subject::Node { node, total, free, running_jobs, verdict, recent_actions } => {
            let _ = writeln!(text, "{} is {verdict}", printable(node));
            let _ = writeln!(
                text,
                "It runs {}. Free: {free} (of {total}).",
                count(*running_jobs, "job")
            );
            text += &show::recent_actions(recent_actions);
        }
    }
    if !answer.acting {
        text += "No acting loop is running, so this is what polder would do under `polder run --act`.\n";
    }
    text + &show::doubts(&answer.gaps, &answer.notices)
}
