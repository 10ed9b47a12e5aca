//! Measures a run: idle cores, waits and throughput.

use std::collections::BTreeMap;

use polder_model::{Seconds, Timestamp};
use serde::Serialize;

use crate::workload::Job;

/// What one run came to, over the time that is counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Measures {
    /// The share of the farm that ran no job, or ran work that preemption threw away.
    pub idle_pct: f64,
    /// The share that stood idle while a job that fitted it waited, plus the work thrown away.
    pub kept_idle_pct: f64,
    pub lost_work_pct: f64,
    /// Over jobs of more than one core. One that never starts is charged its wait to the end.
    pub wide_wait_mean_s: f64,
    pub wide_wait_p95_s: f64,
    pub wide_jobs: u64,
    pub wide_never_started: u64,
    pub jobs_finished_per_day: f64,
    pub jobs_preempted: u64,
    /// How many times the manager changed a worker.
    pub commands: u64,
    pub widths: Vec<WidthMeasures>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WidthMeasures {
    pub cores: u32,
    pub jobs: u64,
    pub never_started: u64,
    pub wait_mean_s: f64,
    pub wait_p95_s: f64,
}

pub(crate) struct Tally {
    from: Timestamp,
    until: Timestamp,
    /// In core-seconds.
    busy: i64,
    lost: i64,
    kept_idle: i64,
    finished: u64,
    preempted: u64,
    pub commands: u64,
    widths: BTreeMap<u32, Waits>,
}

#[derive(Default)]
struct Waits {
    seconds: Vec<u32>,
    never_started: u64,
}

impl Tally {
    pub fn new(from: Timestamp, until: Timestamp) -> Self {
        Self {
            from,
            until,
            busy: 0,
            lost: 0,
            kept_idle: 0,
            finished: 0,
            preempted: 0,
            commands: 0,
            widths: BTreeMap::new(),
        }
    }

    fn core_seconds(&self, cores: u64, start: Timestamp, end: Timestamp) -> i64 {
        (end.min(self.until) - start.max(self.from)).0.max(0) * cores as i64
    }

    /// A job that is preempted is counted again only for its work, not for a second wait.
    pub fn waited(&mut self, job: &Job, started: Option<Timestamp>) {
        if job.submitted >= self.from {
            let waits = self.widths.entry(job.size.cores).or_default();
            let wait = started.unwrap_or(self.until) - job.submitted;
            waits.seconds.push(wait.0.try_into().unwrap_or(u32::MAX));
            waits.never_started += u64::from(started.is_none());
        }
    }

    pub fn ran(&mut self, job: &Job, started: Timestamp, ends: Timestamp) {
        self.busy += self.core_seconds(job.size.cores.into(), started, ends);
        self.finished += u64::from((self.from..=self.until).contains(&ends));
    }

    pub fn preempted(&mut self, job: &Job, started: Timestamp, now: Timestamp) {
        self.lost += self.core_seconds(job.size.cores.into(), started, now);
        self.preempted += u64::from(now >= self.from);
    }

    pub fn kept_idle(&mut self, cores: u64, now: Timestamp, for_s: Seconds) {
        self.kept_idle += self.core_seconds(cores, now, now + for_s);
    }

    pub fn finish(mut self, farm_cores: u64) -> Measures {
        let capacity = self.core_seconds(farm_cores, self.from, self.until).max(1) as f64;
        let percent = |core_seconds: i64| 100.0 * core_seconds as f64 / capacity;
        let wide = || self.widths.range(2..).map(|(_, waits)| waits);
        let mut wide_waits: Vec<u32> = wide().flat_map(|waits| &waits.seconds).copied().collect();
        let wide_never_started = wide().map(|waits| waits.never_started).sum();
        let (wide_wait_mean_s, wide_wait_p95_s) = mean_and_p95(&mut wide_waits);
        let widths = self.widths.iter_mut().map(|(cores, waits)| {
            let (wait_mean_s, wait_p95_s) = mean_and_p95(&mut waits.seconds);
            let (jobs, never_started) = (waits.seconds.len() as u64, waits.never_started);
            WidthMeasures { cores: *cores, jobs, never_started, wait_mean_s, wait_p95_s }
        });
        Measures {
            widths: widths.collect(),
            idle_pct: 100.0 - percent(self.busy),
            kept_idle_pct: percent(self.kept_idle + self.lost),
            lost_work_pct: percent(self.lost),
            wide_wait_mean_s,
            wide_wait_p95_s,
            wide_jobs: wide_waits.len() as u64,
            wide_never_started,
            jobs_finished_per_day: self.finished as f64 * 86_400.0
                / (self.until - self.from).0.max(1) as f64,
            jobs_preempted: self.preempted,
            commands: self.commands,
        }
    }
}

pub(crate) fn mean_and_p95(waits: &mut [u32]) -> (f64, f64) {
    if waits.is_empty() {
        return (0.0, 0.0);
    }
    let mean = waits.iter().map(|wait| f64::from(*wait)).sum::<f64>() / waits.len() as f64;
    let rank = (waits.len() * 95).div_ceil(100) - 1;
    (mean, f64::from(*waits.select_nth_unstable(rank).1))
}
