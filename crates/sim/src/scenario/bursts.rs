//! A scenario's `[jobs]`: bursts of like jobs, as a campus has them.

use polder_model::{Megabytes, Resources, Seconds, Share};
use serde::Deserialize;

use super::machines::none;
use super::{MAX_DRAWS, Os, Validation, require};
use crate::Layout;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bursts {
    pub bursts_a_day: f64,
    pub burst: LogNormal<u32>,
    pub run_time: LogNormal<Seconds>,
    /// Of a single-core job.
    pub memory: Megabytes,
    /// Shares of the bursts.
    pub linux: Share,
    #[serde(default = "none")]
    pub whole_machine: Share,
    #[serde(default)]
    pub planned: Vec<Burst>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogNormal<T> {
    pub median: T,
    pub sigma: f64,
}

/// Like jobs that are submitted together, `at` a time after the start of the run.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Burst {
    pub at: Seconds,
    pub jobs: u32,
    pub os: Os,
    #[serde(default)]
    pub whole_machine: bool,
}

impl Bursts {
    pub const MAX_JOBS: u32 = 100_000;
    pub const SHORTEST_JOB: Seconds = Seconds::minutes(1);
    pub const LONGEST_JOB: Seconds = Seconds::days(2);

    pub fn job_size(&self) -> Resources {
        Resources::new(1, self.memory.0.try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn validate(&self, farm: &Layout, duration: Seconds) -> Validation {
        let Self { bursts_a_day, burst, run_time, planned, .. } = self;
        let days = duration.0 as f64 / 86_400.0;
        let is_sensible = (0.0..=1e5).contains(bursts_a_day);
        require(is_sensible, "jobs.bursts_a_day", "must be from 0 to 100000")?;
        for (key, sigma) in [("jobs.burst", burst.sigma), ("jobs.run_time", run_time.sigma)] {
            require((0.0..=5.0).contains(&sigma), key, "needs a sigma from 0 to 5")?;
        }
        let sizes = 1..=Self::MAX_JOBS;
        require(sizes.contains(&burst.median), "jobs.burst", "needs a median from 1 to 100000")?;
        let is_within_cuts = (Self::SHORTEST_JOB..=Self::LONGEST_JOB).contains(&run_time.median);
        require(is_within_cuts, "jobs.run_time", "needs a median from 1m to 2d")?;
        let fits = farm.nodes_for(self.job_size()) == farm.nodes().len();
        require(fits, "jobs.memory", "must fit every PC; check it against the farm")?;
        for (number, burst) in (1..).zip(planned) {
            let key = format!("jobs.planned, burst {number}");
            require(sizes.contains(&burst.jobs), &key, "needs from 1 to 100000 jobs")?;
            require(burst.at < duration, &key, "must come before the end of the run")?;
        }
        let mean = f64::from(burst.median) * (burst.sigma * burst.sigma / 2.0).exp();
        let planned: f64 = planned.iter().map(|burst| f64::from(burst.jobs)).sum();
        require(
            planned + bursts_a_day * days * mean.min(Self::MAX_JOBS.into()) <= MAX_DRAWS,
            "jobs",
            "would make over 5 million jobs; shorten the run or shrink the bursts",
        )
    }
}
