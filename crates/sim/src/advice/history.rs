//! Whether a history can be judged on a farm, and its two halves.

use polder_model::{Seconds, Timestamp, count};
use polder_traces::{SkipReason, Skipped, TraceJob};

use crate::Setup;
use crate::measures::Span;

const FEWEST_JOBS: usize = 100;
const SHORTEST: Seconds = Seconds::days(3);
/// A shorter history has less than a week in each half.
const AMPLE: Seconds = Seconds::days(14);
/// These two bound the time that advice takes. Recent months also say most about the next.
const LONGEST: Seconds = Seconds::days(184);
const MOST_JOBS: usize = 300_000;
/// So much is played before the later half, to fill the farm and teach polder run times.
const WARM_UP: Seconds = Seconds::days(10);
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
        "this history does not fit the farm: {percent:.0}% of its work cannot run there: {skipped}. Give the farm that the jobs ran on, with its largest nodes and its GPUs; if jobs spanned nodes, add --scheduler slurm or a column `nodes`"
    )]
    DoesNotFit { percent: f64, skipped: Box<Skipped> },
    #[error(
        "this history does not fit the farm: its jobs ask for {percent:.0}% of the farm's {resource}, so it ran on a larger one. Give a farm of at least {needed:.0} {resource}"
    )]
    Overloaded { percent: f64, resource: &'static str, needed: f64 },
}

pub(super) struct Halves {
    pub from: Timestamp,
    pub middle: Timestamp,
    pub until: Timestamp,
    pub jobs: usize,
    pub load: f64,
    pub has_wide_jobs: bool,
    pub warnings: Vec<String>,
}

pub(super) fn examine(setup: &Setup) -> Result<Halves, Unfit> {
    let Some(trace) = setup.trace() else {
        return Err(Unfit::TooShort { jobs: 0, span: Seconds(0) });
    };
    let mut warnings = Vec::new();
    let unfit = trace.skipped.unfit_core_seconds();
    let unfit =
        unfit / (unfit + trace.jobs.iter().map(TraceJob::core_seconds).sum::<f64>()).max(1.0);
    if unfit > MOST_UNFIT_WORK {
        return Err(Unfit::DoesNotFit {
            percent: 100.0 * unfit,
            skipped: trace.skipped.clone().into(),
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

    // An export also has a few jobs that were submitted long before its period.
    let at_percent = |jobs: &[TraceJob], percent: usize| {
        jobs.get(jobs.len() * percent / 100)
            .or(jobs.last())
            .map_or(setup.start, |job| job.submitted)
    };
    let span = at_percent(&trace.jobs, 98) - at_percent(&trace.jobs, 2);
    if trace.jobs.len() < FEWEST_JOBS || span.0 * 100 < SHORTEST.0 * 90 {
        return Err(Unfit::TooShort {
            jobs: trace.jobs.len(),
            span: Seconds::about(span.0 as f64),
        });
    }
    let (first, until) = (at_percent(&trace.jobs, 1), at_percent(&trace.jobs, 100));
    let affordable =
        trace.jobs[trace.jobs.len().saturating_sub(MOST_JOBS)].submitted.min(until - AMPLE);
    let from = first.max(until - LONGEST).max(affordable);
    let jobs = &trace.jobs[trace.jobs.partition_point(|job| job.submitted < from)..];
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
        jobs: jobs.len(),
        load,
        has_wide_jobs: jobs.iter().any(is_wide),
        warnings,
    })
}

impl Halves {
    /// No job of the later half is played in the earlier.
    pub fn setups(&self, whole: &Setup) -> (Setup, Setup) {
        let part = |from: Timestamp, until, end| Setup {
            start: whole.start.max(from - WARM_UP),
            counted: Span { from, until },
            end,
            ..whole.clone()
        };
        (part(self.from, self.middle, self.middle), part(self.middle, self.until, whole.end))
    }
}
