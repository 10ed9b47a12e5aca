//! What any format may say about one job, and the rules that make a job of it.

use std::hash::BuildHasher;
use std::num::NonZeroU32;

use polder_model::{Seconds, Timestamp};
use rustc_hash::FxBuildHasher;

use crate::{SkipReason, TraceJob};

/// Longer runs come from a start time of zero or a wrapped counter, not from a job.
const MAX_RUN_TIME: Seconds = Seconds::days(3650);
/// The year 2500. Later times are not times at all.
const LATEST: i64 = 16_725_225_600;
/// March 1973. Smaller times count from the start of the trace, not from 1970.
pub const EARLIEST_UNIX_TIME: i64 = 100_000_000;

/// One job record. What the file does not give, or gives unreadably, is `None` or empty.
#[derive(Debug, Default)]
pub struct Record<'a> {
    pub submit: Option<i64>,
    /// The start of the last run.
    pub start: Option<i64>,
    pub first_start: Option<i64>,
    pub end: Option<i64>,
    /// The length of the last run.
    pub run_time: Option<f64>,
    /// A length that may cover several runs, so it yields to `end - start`.
    pub total_time: Option<f64>,
    /// From the submission to the first start, where the format gives no start.
    pub wait: Option<f64>,
    pub time_limit: Option<f64>,
    /// These two are for the whole job.
    pub cores: Option<f64>,
    pub gpus: Option<f64>,
    pub nodes: Option<f64>,
    pub has_unclear_gpus: bool,
    pub memory: Memory,
    pub id: &'a str,
    /// The node that it ran on, or one of them.
    pub host: &'a str,
    pub owner: &'a str,
    pub group: &'a str,
    pub name: &'a str,
    /// The name is a number that stands for a program, so its digits are no numbering.
    pub name_is_id: bool,
    /// The start stands in for the submit time, so the wait is unknown.
    pub lacks_submit: bool,
    pub unfinished: bool,
    pub not_on_worker: bool,
    /// Something suggests that it never started. A run time above zero overrules this.
    pub no_sign_of_start: bool,
    /// What a table has for these three, to show if it is of no use.
    pub submit_text: &'a str,
    pub run_time_text: &'a str,
    pub cores_text: &'a str,
}

/// A request for memory, in MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Memory {
    #[default]
    NotGiven,
    /// Given, but unreadably or in an unknown unit.
    Unclear,
    PerJob(f64),
    PerCore(f64),
}

impl Record<'_> {
    /// The job, with its class still to be filled in, or the reason why there is none.
    pub fn job(&self) -> Result<TraceJob, SkipReason> {
        if self.unfinished {
            return Err(SkipReason::Unfinished);
        }
        if self.not_on_worker {
            return Err(SkipReason::NotOnWorker);
        }
        let submit = self.submit_time().ok_or(SkipReason::BadSubmitTime)?;
        let run_time = self.length(submit);
        if self.no_sign_of_start && run_time.is_none_or(|seconds| seconds <= 0.0) {
            return Err(SkipReason::NeverStarted);
        }
        let within_ten_years = |seconds: &f64| (0.0..=MAX_RUN_TIME.0 as f64).contains(seconds);
        let run_time = run_time.filter(within_ten_years).ok_or(SkipReason::BadRunTime)?;
        let cores = self
            .cores
            .filter(|cores| (1.0..=u32::MAX.into()).contains(cores) && cores.fract() == 0.0)
            .ok_or(SkipReason::BadCores)?;
        let memory = match self.memory {
            Memory::NotGiven | Memory::Unclear => 0.0,
            Memory::PerJob(mib) => mib,
            Memory::PerCore(mib) => mib * cores,
        };
        let started =
            self.first_start.or(self.start).filter(|start| *start >= submit && !self.lacks_submit);
        let wait = self.wait.or(started.map(|start| (start - submit) as f64));
        Ok(TraceJob {
            submitted: Timestamp(submit),
            run_time: Seconds(run_time.round() as i64),
            cores: cores as u32,
            memory_mib: memory.ceil() as u32,
            gpus: self.gpus.unwrap_or(0.0).ceil() as u32,
            nodes: self.nodes.unwrap_or(0.0).min(cores) as u32,
            class: 0,
            time_limit_s: self
                .time_limit
                .filter(within_ten_years)
                .map_or(0, |seconds| seconds.ceil() as u32),
            wait_s: wait.filter(within_ten_years).map_or(u32::MAX, |seconds| seconds as u32),
            id: fingerprint(self.id),
            host: fingerprint(self.host),
        })
    }

    /// The value for which it was skipped, if that is known.
    pub fn text_at_fault(&self, reason: SkipReason) -> &str {
        match reason {
            SkipReason::BadSubmitTime => self.submit_text,
            SkipReason::BadRunTime => self.run_time_text,
            SkipReason::BadCores => self.cores_text,
            _ => "",
        }
    }

    fn submit_time(&self) -> Option<i64> {
        let has_unix_times = [self.start, self.first_start, self.end]
            .into_iter()
            .any(|time| time >= Some(EARLIEST_UNIX_TIME));
        let earliest = if has_unix_times { EARLIEST_UNIX_TIME } else { 0 };
        self.submit.filter(|submit| (earliest..LATEST).contains(submit))
    }

    fn length(&self, submit: i64) -> Option<f64> {
        // Batch systems write 0 for a time that never came.
        let came = |time: Option<i64>| time.filter(|&time| time > 0 || (time == 0 && submit == 0));
        let since = |start| Some(came(self.end)?.saturating_sub(came(start)?) as f64);
        self.run_time
            .or_else(|| since(self.start))
            .or(self.total_time)
            .or_else(|| since(self.first_start))
    }
}

/// Stands for a name that is only ever compared with others.
fn fingerprint(name: &str) -> Option<NonZeroU32> {
    NonZeroU32::new((FxBuildHasher.hash_one(name) >> 16) as u32).filter(|_| !name.is_empty())
}

/// The host in an HTCondor slot's name.
pub fn host_of(slot: &str) -> &str {
    slot.split_once('@').map_or(slot, |(_, host)| host)
}

/// Whether an HTCondor `JobStatus` is one of a job still in the queue: not removed or completed.
pub fn is_queued_status(status: f64) -> bool {
    status != 3.0 && status != 4.0
}

/// Whether an HTCondor `JobUniverse` is scheduler, grid or local, which take no slot in the pool.
pub fn is_slotless_universe(universe: f64) -> bool {
    [7.0, 9.0, 12.0].contains(&universe)
}

/// The group in an HTCondor `AccountingGroup`, which may end in the user's name.
pub fn group_without_owner<'a>(group: &'a str, owner: &str) -> &'a str {
    group.strip_suffix(owner).and_then(|rest| rest.strip_suffix('.')).unwrap_or(group)
}

/// The first of several spellings of one thing that is not empty.
pub fn first_given<'a>(choices: &[&'a str]) -> &'a str {
    choices.iter().find(|choice| !choice.is_empty()).unwrap_or(&"")
}
