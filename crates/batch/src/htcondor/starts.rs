//! Counts the jobs that start, by the schedds' own dates. Slots' ads cannot: they come late, miss
//! short jobs, and date a claim rather than each job that reuses it.

use std::collections::{BTreeMap, BTreeSet};

use polder_classad::Ad;
use polder_model::{Name, Seconds, Timestamp};
use polder_process::in_parallel;
use polder_tools::htcondor::{Daemon, Fields, Tools};

use super::history;
use super::jobs::{self, JobId};

const ATTRIBUTES: [&str; 8] = [
    "ClusterId",
    "ProcId",
    "JobUniverse",
    "JobStatus",
    "RequestCpus",
    "CpusProvisioned",
    "JobCurrentStartDate",
    "JobCurrentStartExecutingDate",
];
/// A worker turns a job away within this. After it, a job that has yet to execute is fetching its input.
const ACTIVATION_TIME: Seconds = Seconds(30);

#[derive(Default)]
pub(super) struct Starts(BTreeMap<Name, Counted>);

/// How far one schedd's starts have been counted.
struct Counted {
    /// Every start before this has been.
    until: Timestamp,
    /// And so have these later ones.
    later: BTreeSet<(Timestamp, JobId)>,
}

impl Starts {
    /// The cores of each job that has started since the last call. A schedd that does not answer
    /// has its starts counted once it does.
    pub fn take(&mut self, tools: &Tools, schedds: &[Daemon], now: Timestamp) -> Vec<u32> {
        let answers = in_parallel(schedds, |schedd| {
            let since = self.0.get(&schedd.name)?.until;
            let constraint = format!("JobCurrentStartDate >= {}", since.0);
            let in_queue = tools.queue(schedd).ok()?.args(["-constraint", &constraint]);
            let in_queue = in_queue.only(ATTRIBUTES).ads().ok()?.ads;
            // This comes second, so a job that leaves the queue meanwhile is in one or the other.
            let ended = history::left_since(tools, schedd, since, &constraint, &ATTRIBUTES);
            Some((in_queue, ended.unwrap_or_default()))
        });
        let mut cores = Vec::new();
        for (schedd, answer) in schedds.iter().zip(answers) {
            let first = || Counted { until: now, later: BTreeSet::new() };
            let counted = self.0.entry(schedd.name.clone()).or_insert_with(first);
            cores.extend(answer.into_iter().flat_map(|it| counted.add(&it.0, &it.1, now)));
        }
        cores
    }
}

impl Counted {
    fn add(&mut self, in_queue: &[Ad], ended: &[Ad], now: Timestamp) -> Vec<u32> {
        let start = |job: &Ad| Some((job.time("JobCurrentStartDate")?, jobs::id(job)));
        // The schedd dates each try, even one that the worker refuses.
        let is_undecided = |job: &&Ad| {
            let is_recent = start(job).is_some_and(|(at, _)| now - at < ACTIVATION_TIME);
            !has_executed(job) && is_running(job) && is_recent
        };
        let has_started = |job: &&Ad| has_executed(job) || (is_running(job) && !is_undecided(job));
        // History may have a job that started after the queue was read, so it proves nothing yet.
        // A user can write any date into a job, so one that is still to come proves nothing either.
        let known = in_queue.iter().filter_map(start).chain(self.later.iter().copied());
        let latest = known.map(|(at, _)| at).filter(|at| *at <= now).max().unwrap_or(self.until);
        let undecided = in_queue.iter().filter(is_undecided).filter_map(start);
        let until = undecided.map(|(at, _)| at).fold(latest, Timestamp::min);
        let jobs = in_queue.iter().chain(ended).filter(|job| jobs::runs_on_a_worker(job));
        let jobs = jobs.filter(has_started);
        let new = jobs.filter(|job| start(job).is_some_and(|start| self.later.insert(start)));
        let cores = new.map(|job| history::cores_of(job, now).unwrap_or(1)).collect();
        self.until = until;
        self.later.retain(|(at, _)| *at >= until);
        cores
    }
}

fn has_executed(job: &Ad) -> bool {
    job.int("JobStatus") == Some(jobs::COMPLETED)
        || job.time("JobCurrentStartExecutingDate") >= job.time("JobCurrentStartDate")
}

fn is_running(job: &Ad) -> bool {
    !matches!(job.int("JobStatus"), Some(jobs::IDLE | jobs::REMOVED | jobs::COMPLETED | jobs::HELD))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tried(proc: u32, started: i64, rest: &str) -> Ad {
        let text = format!(
            "[ClusterId = 1; ProcId = {proc}; RequestCpus = {proc}; JobCurrentStartDate = {started}; {rest}]"
        );
        Ad::parse(&text).unwrap()
    }

    fn job(proc: u32, started: i64) -> Ad {
        tried(proc, started, &format!("JobStatus = 2; JobCurrentStartExecutingDate = {started}"))
    }

    #[test]
    fn a_try_that_the_worker_refuses_is_no_start() {
        let mut counted = Counted { until: Timestamp(100), later: BTreeSet::new() };
        let mut add =
            |now, in_queue: &[Ad]| (counted.add(in_queue, &[], Timestamp(now)), counted.until.0);
        let slow = || tried(3, 102, "JobStatus = 2");
        assert_eq!(
            add(105, &[tried(1, 101, "JobStatus = 2"), job(2, 104), slow()]),
            (vec![2], 101)
        );
        assert_eq!(add(110, &[tried(1, 101, "JobStatus = 1"), job(2, 104), slow()]), (vec![], 102));
        assert_eq!(add(140, &[job(1, 120), job(2, 104), slow()]), (vec![1, 3], 120));
    }

    #[test]
    fn each_start_counts_once_wherever_and_however_often_its_job_shows() {
        let mut counted = Counted { until: Timestamp(100), later: BTreeSet::new() };
        let now = Timestamp(200);
        assert_eq!(counted.add(&[job(1, 105)], &[job(1, 105), job(2, 109)], now), [1, 2]);
        assert_eq!(counted.until, Timestamp(105));
        let in_queue = [job(3, 105), job(4, 108), job(5, 999)];
        assert_eq!(counted.add(&in_queue, &[job(1, 105), job(2, 109)], now), [3, 4, 5]);
        assert_eq!(counted.until, Timestamp(109));
        assert_eq!(counted.add(&[job(4, 150), job(5, 999)], &[job(2, 109)], now), [4]);
    }
}
