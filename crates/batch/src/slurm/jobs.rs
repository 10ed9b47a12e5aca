//! Reads jobs from squeue.

use std::collections::HashMap;

use polder_formats::slurm::{Gres, amount, gpus, gres, mib, moment, time_limit, tres};
use polder_model::{JobClass, Name, NotDemandCause, Resources, Seconds, Timestamp, short};
use polder_process::{CallError, Clock, SystemClock};
use polder_tools::slurm::{Verdict, judge};

use super::backfill::Plans;
use super::details::{self, KnownDetails};
use super::request::{Requests, Selection};
use super::row::{COLUMNS, Row};
use super::{Slurm, reservations};
use crate::cluster::hostlist::{self, Tasks};
use crate::cluster::{Ask, Classifier, Job, Notices, Run, Stage};

/// Before this release, only squeue's short format has a job's excluded nodes.
const HAS_EXCLUDED_COLUMN: (u32, u32) = (24, 5);
const HAS_PREFER: (u32, u32) = (22, 5);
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

struct Reader<'a> {
    notices: &'a mut Notices,
    classifier: Classifier,
    requests: Requests<'a>,
    details: &'a KnownDetails,
    plans: &'a mut Plans,
    /// The planner takes a limit to shrink on a faster machine, and Slurm does not.
    top_speed: Option<f64>,
    now: Timestamp,
}

pub(super) fn list(slurm: &mut Slurm, notices: &mut Notices) -> Result<Vec<Job>, CallError> {
    let version = slurm.config.version();
    let columns = COLUMNS.map(|column| match column {
        "OverSubscribe" if version >= HAS_EXCLUSIVE_COLUMN => "Exclusive",
        "ExcNodes" if version < HAS_EXCLUDED_COLUMN => "JobID",
        "Prefer" if version < HAS_PREFER => "Dependency",
        column => column,
    });
    let table = slurm.table.squeue(&slurm.tools, &["--noconvert", "-t", "all"], &columns)?;
    let exclusions = (version < HAS_EXCLUDED_COLUMN)
        .then(|| slurm.tools.run("squeue", &["-a", "-h", "-t", "all", "-o", "%A %x"]))
        .transpose()?;
    let exclusions: Option<HashMap<_, _>> = exclusions
        .as_ref()
        .map(|text| text.lines().filter_map(|line| line.split_once(' ')).collect());
    let rows = || {
        table.each().map(|cells| {
            let cells = cells?;
            let mut row = Row::from(cells);
            if row.array.parse::<u32>().is_err() {
                return Err(table.unreadable(&cells.join("|")));
            }
            if version < HAS_PREFER {
                row.preferred = "";
            }
            if let Some(exclusions) = &exclusions {
                row.excluded = exclusions.get(row.id).filter(|it| **it != "(null)").unwrap_or(&"");
            }
            Ok(row)
        })
    };
    let mut unclear = Vec::new();
    for row in rows().map_while(Result::ok) {
        if !row.nodes.is_empty() && !slurm.partitions_used.contains(row.partitions) {
            slurm.partitions_used.insert(row.partitions.into());
        }
        unclear.extend(slurm.details.question(&row));
    }
    slurm.details.update(&slurm.tools, unclear)?;

    let (now, templates) = (SystemClock.now(), slurm.cloud.templates.iter());
    slurm.plans.renew(&slurm.config, &slurm.partitions, now);
    let exclusive = if version >= HAS_EXCLUSIVE_COLUMN { "NODE" } else { "NO" };
    let mut reader = Reader {
        notices,
        classifier: Classifier::default(),
        requests: Requests {
            partitions: &slurm.partitions,
            partitions_used: &slurm.partitions_used,
            owners: &slurm.owners,
            node_memories: &slurm.node_memories,
            reservation_starts: reservations::starts(&slurm.reservations, now),
            settings: Selection::new(&slurm.config, exclusive),
            now,
        },
        details: &slurm.details,
        plans: &mut slurm.plans,
        top_speed: templates.map(|template| template.speed.max(1.0)).reduce(f64::max),
        now,
    };
    let (mut jobs, mut throttles) = (Vec::new(), HashMap::new());
    for row in rows() {
        let row = row?;
        let id = Name::from(row.array);
        let (tasks, throttle) = row.array_tasks.split_once('%').unwrap_or((row.array_tasks, ""));
        let throttle = throttle.parse().ok().or_else(|| slurm.throttles.get(&id).copied());
        let throttle = throttle.filter(|most| *most > 0);
        throttles.extend(throttle.map(|most| (id.clone(), most)));
        jobs.push(Job {
            id,
            tasks: tasks.into(),
            count: Tasks::parse(tasks).map_or(1, |tasks| tasks.count()),
            component: row.het_job.parse().ok().zip(row.het_offset.parse().ok()),
            stage: reader.stage(&row, throttle.is_some())?,
        });
    }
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
    let is_throttled = |job: &&mut Job| {
        matches!(job.stage, Stage::Waiting { .. }) && throttles.contains_key(&job.id)
    };
    let mut waiting = Vec::from_iter(jobs.iter_mut().filter(is_throttled));
    waiting.sort_by_cached_key(|job| job.first_task());
    for job in waiting {
        let Some(left) = left.get_mut(&job.id) else { continue };
        let allowed = job.count.min(*left);
        *left -= allowed;
        let stage = job.stage.throttled("its array's throttle");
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
    fn stage(&mut self, row: &Row, has_throttle: bool) -> Result<Stage, CallError> {
        let Row { state, nodes, reason, reservation, dependency, .. } = *row;
        let cores = tres(row.totals, "cpu").and_then(amount).unwrap_or(0);
        if ENDED.contains(&state) {
            return Ok(Stage::Ended { cores: (!nodes.is_empty()).then_some(cores) });
        }
        if state != "PENDING" && !HELD.contains(&state) && !ON_NODES.contains(&state) {
            self.notices.add(format!(
                "jobs in the unknown state {:?} are not counted as demand",
                short(state)
            ));
        }
        if state != "PENDING" && !HELD.contains(&state) && !nodes.is_empty() {
            return self.run(row, cores).map(|run| Stage::Running(Box::new(run)));
        }
        let eligible = moment(row.eligible);
        // Slurm renews a reason only when a pass of its scheduler gets as far as the job.
        let is_outdated = match reason.split(',').next() {
            Some("JobArrayTaskLimit") => has_throttle,
            // It may be of one partition only. A job that fits in none loses its priority.
            Some("BadConstraints") => row.partitions.contains(',') && row.priority != "0",
            Some("Dependency") => dependency.is_empty(),
            Some("BeginTime") => eligible.is_some_and(|eligible| eligible <= self.now),
            _ => false,
        };
        let reason = if is_outdated { "None" } else { reason };
        let hindrance = match state {
            "PENDING" if !reservation.is_empty() && !reservations::is_hold(reservation) => {
                Some((NotDemandCause::Reservation, reservation))
            }
            "PENDING" if cores == 0 => Some((NotDemandCause::BadRequest, row.totals)),
            // Until Slurm has weighed a new job, its reason is that of the jobs before it.
            "PENDING" if judge(reason) == Verdict::Demand && dependency.contains('(') => {
                Some((NotDemandCause::Dependency, dependency))
            }
            "PENDING" if eligible.is_some_and(|eligible| eligible > self.now + CLOCK_SLACK) => {
                Some((NotDemandCause::Deferred, "BeginTime"))
            }
            "PENDING" => self.hindrance(reason).map(|cause| (cause, reason)),
            _ if HELD.contains(&state) => Some((NotDemandCause::Held, state)),
            _ if ON_NODES.contains(&state) => return Ok(Stage::Ended { cores: None }),
            _ => Some((NotDemandCause::Other, state)),
        };
        let needs = match (hindrance, self.details.of(row)) {
            (Some(hindrance), _) => Err(hindrance),
            (_, None) if details::are_needed(row) => {
                Err((NotDemandCause::NotUnderstood, "scontrol has yet to show its number of nodes"))
            }
            (_, details) => self
                .requests
                .read(row, details)
                .map_err(|what| (NotDemandCause::NotUnderstood, what)),
        };
        let needs = match needs {
            Ok(needs) => needs,
            Err((cause, detail)) => {
                let whose =
                    JobClass { batch: self.classifier.name(row.name), ..self.class(row, 0) };
                return Ok(Stage::NotDemand { cause, detail: self.classifier.name(detail), whose });
            }
        };
        let limit = time_limit(row.limit).unwrap_or(ENDLESS);
        let time_limit = self.top_speed.map(|speed| Seconds((limit.0 as f64 * speed) as i64));
        let since = eligible.or(moment(row.submitted)).unwrap_or(self.now).min(self.now);
        Ok(Stage::Waiting {
            ask: Box::new(Ask { class: self.class(row, 0), needs, time_limit }),
            since,
            priority: row.priority.parse().unwrap_or(0),
            name: self.classifier.name(row.name),
            is_planned: self.plans.has_one_for(row, self.requests.partitions, (since, self.now)),
        })
    }

    fn class(&mut self, row: &Row, cores: u32) -> JobClass {
        let partition = row.partitions.split(',').next().unwrap_or_default();
        let group = if row.account.is_empty() { partition } else { row.account };
        self.classifier.class(row.user, group, row.name, cores)
    }

    fn run(&mut self, row: &Row, cores: u32) -> Result<Run, CallError> {
        let parts = tres(row.totals, "node").and_then(amount).unwrap_or(1).max(1);
        let mut resources = gres(row.per_node);
        resources.extend(shared_out(gres(row.per_job), 1, parts));
        resources.extend(shared_out(gres(row.per_task), row.tasks.parse().unwrap_or(1), parts));
        let memory = tres(row.totals, "mem").and_then(mib);
        let memory = memory.filter(|_| self.requests.settings.counts_memory).unwrap_or(0);
        let size = Resources {
            gpus: gpus(&resources),
            ..Resources::new(cores.div_ceil(parts), memory / parts)
        };
        let place = |node: String| (self.classifier.name(&node), size);
        let places = hostlist::expand(row.nodes)?.into_iter().map(place).collect();
        let started = moment(row.started).unwrap_or(self.now);
        let reservation = Some(row.reservation).filter(|name| !reservations::is_hold(name));
        Ok(Run {
            class: self.class(row, size.cores),
            started,
            ends_by: time_limit(row.limit).map(|limit| started + limit),
            places,
            is_uneven: parts > 1,
            gres: resources,
            queue: self.classifier.name(row.partitions),
            priority: row.priority.parse().unwrap_or(0),
            reservation: self.classifier.name(reservation.unwrap_or_default()),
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
