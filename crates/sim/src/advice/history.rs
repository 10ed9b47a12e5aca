//! Whether a history can be judged on a farm, and its two halves.

use std::sync::Arc;

use polder_model::{Seconds, Timestamp, count};
use polder_traces::{SkipReason, TraceJob};

use crate::Setup;
use crate::measures::Span;
use crate::workload::Workload;

const FEWEST_JOBS: usize = 100;
const SHORTEST: Seconds = Seconds::days(3);
/// A shorter history has less than a week in each half.
const AMPLE: Seconds = Seconds::days(14);
/// These two bound the time that advice takes. Recent months also say most about the next.
const LONGEST: Seconds = Seconds::days(184);
const MOST_JOBS: usize = 300_000;
/// So much is played before the later half, to fill the farm and teach polder run times.
const WARM_UP: Seconds = Seconds::days(10);
/// A farm with no work for longer than a weekend with holidays has probably lost records.
const SHORTEST_GAP: Seconds = Seconds::days(5);
/// A farm with more such pauses is just used that way, so only far longer ones are gaps.
const MOST_PAUSES: usize = 3;
const SHORTEST_GAP_AMONG_PAUSES: Seconds = Seconds::days(21);
/// Where jobs are rare, chance leaves pauses of some times their usual spacing.
const SPACINGS_TO_A_GAP: i64 = 20;
const MOST_UNFIT_WORK: f64 = 0.2;
const MOST_LOAD: f64 = 1.5;

/// Why there is no advice.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error(
        "this history is too short to judge: it has {}, nearly all of them submitted within {span}. Give at least {FEWEST_JOBS} jobs over {SHORTEST}, and better a month; --trace may be given several times",
        count(*.jobs, "job")
    )]
    TooShort { jobs: usize, span: Seconds },
    #[error("this history is too uneven to judge: one half of its time has only {}. Give a period of ordinary use", count(*.0, "job"))]
    Uneven(usize),
    #[error(
        "this history does not fit the farm: {percent:.0}% of its work cannot run there: {skipped}. Give the farm that the jobs ran on, with its largest nodes and its GPUs; a job can span nodes only with --scheduler slurm or a column `nodes`"
    )]
    DoesNotFit { percent: f64, skipped: String },
    #[error(
        "this history does not fit the farm: its jobs ask for {percent:.0}% of the farm's {resource}, so it ran on a larger one. Give a farm of at least {needed:.0} {resource}"
    )]
    Overloaded { percent: f64, resource: &'static str, needed: f64 },
    #[error(
        "this history has no jobs from {from} to {until}, and no part between its gaps is long enough to judge. Give the missing files, or at least {FEWEST_JOBS} jobs over {SHORTEST} with no gap"
    )]
    Gaps { from: Timestamp, until: Timestamp },
}

pub(super) struct Halves {
    pub from: Timestamp,
    pub middle: Timestamp,
    pub until: Timestamp,
    /// When the later half's last jobs have had their time to start.
    end: Timestamp,
    pub jobs: usize,
    pub load: f64,
    pub has_wide_jobs: bool,
    pub warnings: Vec<String>,
}

pub(super) fn examine(setup: &Setup) -> Result<Halves, Unfit> {
    let Some(trace) = setup.trace() else {
        return Err(Unfit::TooShort { jobs: 0, span: Seconds(0) });
    };
    let too_short = || Unfit::TooShort {
        jobs: trace.jobs.len(),
        span: Seconds::about(span_of(&trace.jobs).0 as f64),
    };
    // A larger farm would bring more jobs, but not more time.
    if trace.jobs.len() >= FEWEST_JOBS && !is_long_enough(&trace.jobs) {
        return Err(too_short());
    }
    let mut warnings = Vec::new();
    let unfit = trace.skipped.unfit_core_seconds();
    let unfit =
        unfit / (unfit + trace.jobs.iter().map(TraceJob::core_seconds).sum::<f64>()).max(1.0);
    if unfit > MOST_UNFIT_WORK {
        let by_size = trace.skipped.reasons().iter().filter(|skip| is_for_size(skip.reason));
        return Err(Unfit::DoesNotFit {
            percent: 100.0 * unfit,
            skipped: Vec::from_iter(by_size.map(ToString::to_string)).join("; "),
        });
    } else if unfit > 0.01 {
        warnings.push(format!(
            "{:.0}% of the work fits no node of this farm, and is left out.",
            100.0 * unfit
        ));
    }
    let unreadable = trace.skipped.reasons().iter().filter(|skip| {
        !matches!(
            skip.reason,
            SkipReason::Unfinished
                | SkipReason::NeverStarted
                | SkipReason::NotOnWorker
                | SkipReason::Duplicate
        )
    });
    let unreadable: u64 = unreadable.map(|skip| skip.count).sum();
    if unreadable * 20 > trace.jobs.len() as u64 {
        warnings.push(format!(
            "{} are left out, so the farm may look emptier than it was.",
            count(unreadable, "job")
        ));
    }

    if !is_long_enough(&trace.jobs) {
        return Err(too_short());
    }
    let gaps = gaps(&trace.jobs, setup.farm.cores());
    let part = best_part(&trace.jobs, &gaps);
    let pause = |gap: &usize| (trace.jobs[gap - 1].submitted, trace.jobs[*gap].submitted);
    if let Some((from, until)) = gaps.iter().map(pause).max_by_key(|(from, until)| *until - *from) {
        if !is_long_enough(part) {
            return Err(Unfit::Gaps { from, until });
        }
        warnings.push(format!(
            "The history has no jobs from {from} to {until}{}. That is taken for missing records, so only the part from {} to {} is used.",
            if gaps.len() > 1 { format!(", and has {} in all", count(gaps.len(), "gap")) } else { String::new() },
            at_percent(part, 0),
            at_percent(part, 100),
        ));
    }
    let (first, until) = (at_percent(part, 1), at_percent(part, 100));
    let affordable = part[part.len().saturating_sub(MOST_JOBS)].submitted.min(until - AMPLE);
    let from = first.max(until - LONGEST).max(affordable);
    let jobs = &part[part.partition_point(|job| job.submitted < from)..];
    let middle = from + Seconds((until - from).0 / 2);
    let earlier = jobs.partition_point(|job| job.submitted < middle);
    if earlier.min(jobs.len() - earlier) * 4 < FEWEST_JOBS {
        return Err(Unfit::Uneven(earlier.min(jobs.len() - earlier)));
    }
    if from > first {
        warnings.push(format!(
            "Only the last {} of the history are used.",
            Seconds::about((until - from).0 as f64)
        ));
    } else if until - from < AMPLE {
        warnings.push(
            "Less than two weeks of history may not be typical. A month or more says more.".into(),
        );
    }

    let period = Span { from, until };
    let busy = |amount: fn(&TraceJob) -> u32| {
        let used = |job: &TraceJob| {
            let start = job.submitted + job.wait().unwrap_or_default();
            f64::from(amount(job)) * period.overlap(start, start + job.run_time) as f64
        };
        trace.jobs.iter().map(used).sum::<f64>() / period.length().0 as f64
    };
    let (cores, gpus) = (busy(|job| job.cores), busy(|job| job.gpus));
    for (resource, needed, there) in
        [("cores", cores, setup.farm.cores()), ("GPUs", gpus, setup.farm.gpus())]
    {
        let percent = 100.0 * needed / there.max(1) as f64;
        if percent > 100.0 * MOST_LOAD {
            return Err(Unfit::Overloaded { percent, resource, needed: needed.ceil() });
        } else if percent > 102.0 {
            warnings.push(format!("The jobs ask for {percent:.0}% of the farm's {resource}, so its queue only grows. Check that no node is missing."));
        }
    }
    let load = cores / setup.farm.cores() as f64;
    if load < 0.02 {
        warnings.push("The jobs ask for under 2% of the farm. Check that the history has all users' jobs, or sleep will seem to save more than it can.".into());
    }
    if setup.farm.gpus() > 0 && trace.jobs.iter().all(|job| job.gpus == 0) {
        warnings.push("The farm has GPUs, but no job that is played asks for one. If jobs did, give a history with a column `gpus`, or the nodes with GPUs will seem emptier than they were.".into());
    }
    let smallest = jobs
        .iter()
        .map(|job| job.size().part(0, job.nodes))
        .reduce(|a, b| a.least(b))
        .unwrap_or_default();
    let is_wide = |job: &TraceJob| {
        let part = job.size().part(0, job.nodes);
        setup.levers.holds.is_wide(part) && part != smallest
    };
    Ok(Halves {
        from,
        middle,
        until,
        end: setup.end - (at_percent(&trace.jobs, 100) - until),
        jobs: jobs.len(),
        load,
        has_wide_jobs: jobs.iter().any(is_wide),
        warnings,
    })
}

fn is_for_size(reason: SkipReason) -> bool {
    matches!(reason, SkipReason::TooWide | SkipReason::TooMuchMemory | SkipReason::TooManyGpus)
}

fn at_percent(jobs: &[TraceJob], percent: usize) -> Timestamp {
    jobs.get(jobs.len() * percent / 100).or(jobs.last()).map_or(Timestamp(0), |job| job.submitted)
}

/// An export also has a few jobs that were submitted long before its period.
fn span_of(jobs: &[TraceJob]) -> Seconds {
    at_percent(jobs, 98) - at_percent(jobs, 2)
}

fn is_long_enough(jobs: &[TraceJob]) -> bool {
    jobs.len() >= FEWEST_JOBS && span_of(jobs).0 * 100 >= SHORTEST.0 * 90
}

/// The position of the first job after each stretch of time whose records seem to be missing.
fn gaps(jobs: &[TraceJob], cores: u64) -> Vec<usize> {
    // A farm that works off a backlog is not at rest, although nothing is submitted.
    let mut busy_until = at_percent(jobs, 0).0 as f64;
    let mut pauses = Vec::new();
    for (position, job) in jobs.iter().enumerate() {
        let pause = Seconds(job.submitted.0 - busy_until as i64);
        if pause >= SHORTEST_GAP && position > jobs.len() / 100 {
            pauses.push((position, pause));
        }
        busy_until = busy_until.max(job.submitted.0 as f64) + job.core_seconds() / cores as f64;
    }
    let paused: i64 = pauses.iter().map(|(_, pause)| pause.0).sum();
    let spacing =
        ((at_percent(jobs, 100) - at_percent(jobs, 1)).0 - paused) / jobs.len().max(1) as i64;
    let shortest =
        if pauses.len() > MOST_PAUSES { SHORTEST_GAP_AMONG_PAUSES } else { SHORTEST_GAP };
    let shortest = shortest.max(Seconds(spacing * SPACINGS_TO_A_GAP));
    pauses.into_iter().filter(|(_, pause)| *pause >= shortest).map(|(gap, _)| gap).collect()
}

/// Of the parts between the gaps, the last that is ample, or else the longest. They are not joined
/// up, since that would move jobs to other days of the site's calendars.
fn best_part<'a>(jobs: &'a [TraceJob], gaps: &[usize]) -> &'a [TraceJob] {
    let bounds = [&[0], gaps, &[jobs.len()]].concat();
    let parts = bounds.windows(2).map(|pair| &jobs[pair[0]..pair[1]]);
    parts.max_by_key(|part| (is_long_enough(part), span_of(part).min(AMPLE))).unwrap_or(jobs)
}

impl Halves {
    /// No job of the later half is played in the earlier.
    pub fn setups(&self, whole: &Setup) -> (Setup, Setup) {
        let part = |from: Timestamp, until, end| {
            let start = whole.start.max(from - WARM_UP);
            let mut part = Setup { start, counted: Span { from, until }, end, ..whole.clone() };
            if let Workload::Trace(trace) = &mut part.workload {
                Arc::make_mut(trace).begin_at(start);
            }
            part
        };
        (part(self.from, self.middle, self.middle), part(self.middle, self.until, self.end))
    }
}
