//! A campus's scenario file: its PCs, their owners, and its bursts of jobs.

use polder_model::{Megabytes, Resources, Seconds, Share, Watts};
use serde::Deserialize;

use crate::scenario::{require, validate_faults, validate_length};
use crate::{Fault, FaultKind, Layout, Order, ScenarioError, Scheduler};

/// Jobs and visits are drawn before a run, so this bounds the memory that it takes.
const MAX_DRAWS: f64 = 5e6;
pub(super) const MAX_BURST: u32 = 100_000;
pub(super) const SHORTEST_JOB: Seconds = Seconds::minutes(1);
pub(super) const LONGEST_JOB: Seconds = Seconds::days(2);
pub(super) const DAY: Seconds = Seconds::days(1);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Campus {
    pub(super) farm: Layout,
    pub(super) duration: Seconds,
    /// The first part of the run, which is not counted.
    #[serde(default)]
    pub(super) warm_up: Seconds,
    #[serde(default)]
    pub(super) scheduler: Scheduler,
    pub(super) machines: Machines,
    pub(super) owners: Option<Owners>,
    pub(super) jobs: Jobs,
    #[serde(default)]
    pub(super) faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Machines {
    pub watts: Watts,
    pub boot_time: Seconds,
    pub switch_time: Seconds,
    /// Those that ignore the network's call. Their owner's button still works.
    #[serde(default = "none")]
    pub never_wake: Share,
    /// Those that begin in Linux, and stay there under a manager that cannot switch.
    pub linux: Share,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Owners {
    /// Counted from Monday.
    pub days_a_week: u8,
    pub hours: Hours,
    pub in_use: Share,
    pub mean_visit: Seconds,
}

/// A part of a day, as times since midnight.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Hours {
    pub from: Seconds,
    pub until: Seconds,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Jobs {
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
pub(super) struct LogNormal<T> {
    pub median: T,
    pub sigma: f64,
}

/// Like jobs that are submitted together, `at` a time after the start of the run.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Burst {
    pub at: Seconds,
    pub jobs: u32,
    pub os: Os,
    #[serde(default)]
    pub whole_machine: bool,
}

/// In the order of polder's personalities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Os {
    Windows,
    Linux,
}

impl Os {
    pub const BOTH: [Os; 2] = [Os::Windows, Os::Linux];

    pub fn name(self) -> &'static str {
        ["windows", "linux"][self as usize]
    }

    pub fn other(self) -> Os {
        Self::BOTH[1 - self as usize]
    }
}

fn none() -> Share {
    Share::percent(0.0)
}

impl Campus {
    pub const NAME: &str = "campus";

    pub fn built_in() -> Campus {
        Campus::parse(include_str!("../../scenarios/campus.toml")).expect("a test reads it")
    }

    /// Whether a scenario file is of this kind, valid or not.
    pub fn is_described_by(text: &str) -> bool {
        text.parse::<toml::Table>().is_ok_and(|table| {
            let has = |key| table.contains_key(key);
            !has("sources") && ["machines", "owners", "jobs"].into_iter().any(has)
        })
    }

    pub fn parse(text: &str) -> Result<Campus, ScenarioError> {
        toml::from_str::<Campus>(text)?.validated()
    }

    /// The same jobs on other PCs.
    pub fn on_farm(self, farm: Layout) -> Result<Campus, ScenarioError> {
        Campus { farm, ..self }.validated()
    }

    pub fn farm(&self) -> &Layout {
        &self.farm
    }

    /// The stretch of time that is counted.
    pub fn counted(&self) -> Seconds {
        Seconds(self.duration.0 - self.warm_up.0)
    }

    pub(super) fn job_size(&self) -> Resources {
        Resources::new(1, self.jobs.memory.0.try_into().unwrap_or(u32::MAX))
    }

    fn validated(self) -> Result<Campus, ScenarioError> {
        validate_length(&self.scheduler, self.warm_up, self.duration)?;
        let is_in_order = self.scheduler.order == Order::Queue;
        require(is_in_order, "scheduler.order", "must be \"queue\" on a campus")?;
        let foreign =
            [&[FaultKind::HoldsForgotten, FaultKind::WideJobsRefused][..], &FaultKind::OF_CLOUDS]
                .concat();
        validate_faults(&self.faults, &self.farm, &foreign)?;
        let Machines { boot_time, switch_time, watts, .. } = self.machines;
        for (key, delay) in
            [("machines.boot_time", boot_time), ("machines.switch_time", switch_time)]
        {
            require((Seconds(1)..=DAY).contains(&delay), key, "must be from 1s to 1d")?;
        }
        require(watts.asleep <= watts.idle, "machines.watts", "needs asleep to be at most idle")?;
        let days = self.duration.0 as f64 / DAY.0 as f64;
        self.owners.map_or(Ok(()), |owners| self.validate_owners(owners, days))?;
        self.validate_jobs(days)?;
        Ok(self)
    }

    fn validate_owners(&self, owners: Owners, days: f64) -> Result<(), ScenarioError> {
        require(owners.days_a_week <= 7, "owners.days_a_week", "must be from 0 to 7")?;
        let is_sensible = (Seconds::minutes(1)..=DAY).contains(&owners.mean_visit);
        require(is_sensible, "owners.mean_visit", "must be from 1m to 1d")?;
        let open_s = (owners.hours.until.0 - owners.hours.from.0) as f64;
        let daily = 1.0 + open_s * owners.in_use.fraction() / owners.mean_visit.0 as f64;
        require(
            daily * days * self.farm.nodes().len() as f64 <= MAX_DRAWS,
            "owners",
            "would make over 5 million visits; shorten the run or shrink the farm",
        )
    }

    fn validate_jobs(&self, days: f64) -> Result<(), ScenarioError> {
        let Jobs { bursts_a_day, burst, run_time, planned, .. } = &self.jobs;
        let is_sensible = (0.0..=1e5).contains(bursts_a_day);
        require(is_sensible, "jobs.bursts_a_day", "must be from 0 to 100000")?;
        for (key, sigma) in [("jobs.burst", burst.sigma), ("jobs.run_time", run_time.sigma)] {
            require((0.0..=5.0).contains(&sigma), key, "needs a sigma from 0 to 5")?;
        }
        let sizes = 1..=MAX_BURST;
        require(sizes.contains(&burst.median), "jobs.burst", "needs a median from 1 to 100000")?;
        let is_within_cuts = (SHORTEST_JOB..=LONGEST_JOB).contains(&run_time.median);
        require(is_within_cuts, "jobs.run_time", "needs a median from 1m to 2d")?;
        let size = self.job_size();
        let fits = self.farm.nodes().iter().all(|pc| pc.memory_mib == 0 || size.fits_in(*pc));
        require(fits, "jobs.memory", "must fit every PC; check it against the farm")?;
        for (number, burst) in (1..).zip(planned) {
            let key = format!("jobs.planned, burst {number}");
            require(sizes.contains(&burst.jobs), &key, "needs from 1 to 100000 jobs")?;
            require(burst.at < self.duration, &key, "must come before the end of the run")?;
        }
        let mean = f64::from(burst.median) * (burst.sigma * burst.sigma / 2.0).exp();
        let planned: f64 = planned.iter().map(|burst| f64::from(burst.jobs)).sum();
        require(
            planned + bursts_a_day * days * mean.min(MAX_BURST.into()) <= MAX_DRAWS,
            "jobs",
            "would make over 5 million jobs; shorten the run or shrink the bursts",
        )
    }
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = |text: &str| {
            let (hour, minute) = text.trim().split_once(':')?;
            let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
            (minute < 60).then(|| Seconds::minutes(i64::from(hour) * 60 + i64::from(minute)))
        };
        text.split_once(['-', '–'])
            .and_then(|(from, until)| Some(Hours { from: time(from)?, until: time(until)? }))
            .filter(|hours| hours.from < hours.until && hours.until <= DAY)
            .ok_or_else(|| format!("{text:?} is not a part of one day, such as \"09:00-18:00\""))
    }
}
