//! Reads jobs from squeue.

use std::collections::HashMap;

use polder_formats::slurm::{Gres, amount, gpus, gres, mib, moment, time_limit, tres};
use polder_model::{Name, NotDemandCause, Resources, Seconds, Span, Timestamp, short};
use polder_process::{CallError, Clock, SystemClock};
use polder_tools::slurm::{Verdict, judge};

use super::{Slurm, nodes, reservations};
use crate::cluster::hostlist::{self, Tasks};
use crate::cluster::{Ask, Classifier, Job, Needs, Notices, Stage};

/// In this release `OverSubscribe` came to say NO of ordinary jobs too.
const HAS_EXCLUSIVE_COLUMN: (u32, u32) = (26, 5);
const ON_NODES: [&str; 8] = [
    "RUNNING",
    "CONFIGURING",
    "COMPLETING",
    "SUSPENDED",
    "STOPPED",
    "RESIZING",
    "SIGNALING",
    "STAGE_OUT",
];
/// The controller lists these for `MinJobAge`, which shows the jobs that ran between two cycles.
const ENDED: [&str; 10] = [
    "COMPLETED",
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
    "OUT_OF_MEMORY",
    "REVOKED",
];
const HELD: [&str; 5] =
    ["RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT", "REQUEUED", "REQUEUE_FED"];
/// The controller's clock may be this far ahead of ours.
const CLOCK_SLACK: Seconds = Seconds(60);
/// Stands for a job with no time limit, which no rented machine outlives.
const ENDLESS: Seconds = Seconds::days(365);

/// Users' own text comes last, so that it cannot shift the other columns.
fn columns(exclusive: &str) -> [&str; 27] {
    [
        "ArrayJobID",
        "ArrayTaskID",
        "State",
        "NodeList",
        "tres-alloc",
        "NumTasks",
        "MinMemory",
        "MinTmpDisk",
        exclusive,
        "TimeLimit",
        "EligibleTime",
        "SubmitTime",
        "StartTime",
        "PriorityLong",
        "UserName",
        "Partition",
        "Reservation",
        "Reason",
        "Dependency",
        "tres-per-node",
        "tres-per-job",
        "tres-per-task",
        "Feature",
        "ReqNodes",
        "ExcNodes",
        "Account",
        "Name",
    ]
}

struct Reader<'a> {
    notices: &'a mut Notices,
    classifier: Classifier,
    counts_memory: bool,
    gives_whole_nodes: bool,
    /// The fewest CPUs that any node gives for one core.
    cpus_per_core: u32,
    /// What the column about sharing says of a job that takes whole nodes.
    exclusive: &'static str,
    /// The planner takes a limit to shrink on a faster machine, and Slurm does not.
    top_speed: Option<f64>,
    now: Timestamp,
}

pub(super) fn list(slurm: &mut Slurm, notices: &mut Notices) -> Result<Vec<Job>, CallError> {
    let is_new = slurm.config.version() >= HAS_EXCLUSIVE_COLUMN;
    let (column, exclusive) = if is_new { ("Exclusive", "NODE") } else { ("OverSubscribe", "NO") };
    // Otherwise a running job of one core would look wider than a waiting one, and so be wide.
    let cpus_per_core = if slurm.holds { nodes::cpus_per_core(slurm)?.pop_first() } else { None };
    let rows = slurm.table.squeue(&slurm.tools, &["-t", "all"], &columns(column))?;
    let mut reader = Reader {
        notices,
        classifier: Classifier::default(),
        counts_memory: slurm.config.counts_memory(),
        gives_whole_nodes: slurm.config.gives_whole_nodes(),
        cpus_per_core: cpus_per_core.unwrap_or(1),
        exclusive,
        top_speed: slurm
            .cloud
            .templates
            .iter()
            .map(|template| template.speed.max(1.0))
            .reduce(f64::max),
        now: SystemClock.now(),
    };
    let (mut jobs, mut throttles) = (Vec::new(), HashMap::new());
    for row in rows.each() {
        let row: [&str; 27] = row?;
        let [id, tasks, ..] = row;
        if id.parse::<u32>().is_err() {
            return Err(rows.unreadable(&row.join("|")));
        }
        let (id, (tasks, throttle)) =
            (Name::from(id), tasks.split_once('%').unwrap_or((tasks, "")));
        let throttle = throttle.parse().ok().or_else(|| slurm.throttles.get(&id).copied());
        throttles.extend(throttle.filter(|it| *it > 0).map(|it| (id.clone(), it)));
        let count = Tasks::parse(tasks).map_or(1, |tasks| tasks.count());
        jobs.push(Job { id, tasks: tasks.into(), count, stage: reader.stage(row)? });
    }
    drop(rows);
    throttle(&mut jobs, &throttles);
    slurm.throttles = throttles;
    Ok(jobs)
}

/// Splits off the tasks that an array's throttle would not let start.
fn throttle(jobs: &mut Vec<Job>, throttles: &HashMap<Name, u64>) {
    let mut left = throttles.clone();
    for job in jobs.iter().filter(|job| matches!(job.stage, Stage::Running { .. })) {
        left.get_mut(&job.id).into_iter().for_each(|left| *left = left.saturating_sub(1));
    }
    let mut excess = Vec::new();
    for job in jobs.iter_mut().filter(|job| matches!(job.stage, Stage::Waiting { .. })) {
        let Some(left) = left.get_mut(&job.id) else { continue };
        let allowed = job.count.min(*left);
        *left -= allowed;
        let stage = Stage::NotDemand {
            cause: NotDemandCause::Limit,
            detail: "its array's throttle".into(),
        };
        if allowed == 0 {
            job.stage = stage;
        } else if allowed < job.count {
            excess.push(Job { count: job.count - allowed, stage, ..job.clone() });
            job.count = allowed;
        }
    }
    jobs.append(&mut excess);
}

impl Reader<'_> {
    fn stage(&mut self, row: [&str; 27]) -> Result<Stage, CallError> {
        let [
            _,
            _,
            state,
            nodes,
            totals,
            tasks,
            least_memory,
            disk,
            sharing,
            limit,
            eligible,
            submitted,
            started,
            priority,
            user,
            partitions,
            reservation,
            reason,
            dependency,
            per_node,
            per_job,
            per_task,
            features,
            only,
            not,
            account,
            name,
        ] = row;
        let total = |name| tres(totals, name);
        let cores = total("cpu").and_then(amount).unwrap_or(0);
        if ENDED.contains(&state) {
            return Ok(Stage::Ended { cores: (!nodes.is_empty()).then_some(cores) });
        }
        let parts = total("node").and_then(amount).unwrap_or(1).max(1);
        let mut resources = gres(per_node);
        resources.extend(shared_out(gres(per_job), 1, parts));
        resources.extend(shared_out(gres(per_task), tasks.parse().unwrap_or(1), parts));
        // `--mem=0` takes all the memory of whichever node it gets.
        let takes_all_memory = self.counts_memory && least_memory == "0";
        let memory = total("mem").and_then(mib).filter(|_| self.counts_memory).unwrap_or(0);
        let whole_cores = cores.div_ceil(parts).div_ceil(self.cpus_per_core);
        let size = Resources {
            gpus: gpus(&resources),
            ..Resources::new(whole_cores.saturating_mul(self.cpus_per_core), memory / parts)
        };
        let group = if account.is_empty() {
            partitions.split(',').next().unwrap_or_default()
        } else {
            account
        };
        let class = self.classifier.class(user, group, name, size.cores);

        if state != "PENDING" && !HELD.contains(&state) && !ON_NODES.contains(&state) {
            self.notices.add(format!(
                "jobs in the unknown state {:?} are not counted as demand",
                short(state)
            ));
        }
        if state != "PENDING" && !HELD.contains(&state) && !nodes.is_empty() {
            let place = |node: String| (self.classifier.name(&node), size);
            let places = hostlist::expand(nodes)?.into_iter().map(place).collect();
            let started = moment(started).unwrap_or(self.now);
            let ends_by = time_limit(limit).map(|limit| started + limit);
            return Ok(Stage::Running { class, started, ends_by, places, gres: resources });
        }
        let hindrance = match state {
            "PENDING" if !reservation.is_empty() && !reservations::is_hold(reservation) => {
                Some((NotDemandCause::Reservation, reservation))
            }
            "PENDING" if cores == 0 => Some((NotDemandCause::BadRequest, totals)),
            // Until Slurm has weighed a new job, its reason is that of the jobs before it.
            "PENDING" if judge(reason) == Verdict::Demand && dependency.contains('(') => {
                Some((NotDemandCause::Dependency, dependency))
            }
            "PENDING" if moment(eligible).is_some_and(|it| it > self.now + CLOCK_SLACK) => {
                Some((NotDemandCause::Deferred, "BeginTime"))
            }
            "PENDING" => self.hindrance(reason).map(|cause| (cause, reason)),
            _ if HELD.contains(&state) => Some((NotDemandCause::Held, state)),
            _ if ON_NODES.contains(&state) => return Ok(Stage::Ended { cores: None }),
            _ => Some((NotDemandCause::Other, state)),
        };
        if let Some((cause, detail)) = hindrance {
            return Ok(Stage::NotDemand { cause, detail: self.classifier.name(detail) });
        }

        let needs = Needs {
            request: Resources {
                memory_mib: if takes_all_memory { 0 } else { size.memory_mib },
                ..size
            },
            span: Span { nodes: parts, may_share_hosts: false },
            whole_node: sharing == self.exclusive || self.gives_whole_nodes || takes_all_memory,
            queues: partitions.into(),
            features: features.into(),
            gres: resources,
            disk_mib: mib(disk).unwrap_or(0),
            only: only.into(),
            not: not.into(),
        };
        let limit = time_limit(limit).unwrap_or(ENDLESS);
        let time_limit = self.top_speed.map(|speed| Seconds((limit.0 as f64 * speed) as i64));
        Ok(Stage::Waiting {
            ask: Box::new(Ask { class, needs, time_limit }),
            since: moment(eligible).or(moment(submitted)).unwrap_or(self.now).min(self.now),
            priority: priority.parse().unwrap_or(0),
        })
    }

    fn hindrance(&mut self, reason: &str) -> Option<NotDemandCause> {
        match judge(reason) {
            Verdict::Demand => None,
            Verdict::Not(cause) => Some(cause),
            Verdict::Unknown => {
                let reason = short(reason);
                self.notices.add(format!(
                    "jobs that wait for the unknown reason {reason:?} are not counted as demand"
                ));
                Some(NotDemandCause::Other)
            }
        }
    }
}

/// What each node must have, if `times` as much is spread over `parts` of them.
fn shared_out(list: Vec<Gres>, times: u64, parts: u32) -> impl Iterator<Item = Gres> {
    list.into_iter()
        .map(move |it| Gres { count: it.count.saturating_mul(times).div_ceil(parts.into()), ..it })
}
