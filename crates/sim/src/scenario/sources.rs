//! A scenario's `[[sources]]`: steady streams of jobs.

use polder_model::{JobClass, Limit, Megabytes, Resources, Seconds, Share};
use serde::Deserialize;

use super::{Validation, require};
use crate::Layout;
use crate::workload::{ClassFacts, Request};

/// Bounds the memory that a queue which never drains can take.
const MAX_ARRIVALS: f64 = 50e6;

/// A stream of jobs. It either keeps a `backlog` waiting, or arrives at random to make a `load`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    /// The number of jobs kept waiting, or that as a share of the farm's cores.
    pub backlog: Option<Limit>,
    /// The share of the farm that its arrivals would fill.
    pub load: Option<Share>,
    /// The most of the farm that its jobs may use.
    pub quota: Option<Share>,
    #[serde(default)]
    pub starts: Seconds,
    pub campaign: Option<Spell>,
    pub gap: Option<Spell>,
    pub classes: Vec<Class>,
}

/// A fixed time plus an exponential one.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spell {
    pub at_least: Seconds,
    #[serde(default)]
    pub mean_extra: Seconds,
}

/// Jobs with log-normal run times, cut to lie between `shortest` and `longest`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Class {
    pub owner: String,
    #[serde(default)]
    pub group: String,
    /// Of the source's jobs, by count.
    #[serde(default = "all")]
    pub share: Share,
    #[serde(default = "one")]
    pub cores: u32,
    /// These three are for the whole job. Memory is 2 GiB a core if not given.
    pub memory: Option<Megabytes>,
    #[serde(default)]
    pub gpus: u32,
    #[serde(default = "one")]
    pub nodes: u32,
    /// What its jobs declare; `longest` if not given.
    pub time_limit: Option<Seconds>,
    pub median: Seconds,
    pub sigma: f64,
    #[serde(default = "a_minute")]
    pub shortest: Seconds,
    #[serde(default = "two_days")]
    pub longest: Seconds,
    #[serde(default)]
    pub preemptable: bool,
    /// For an hour on one of the farm's own cores.
    #[serde(default)]
    pub output_mib_per_core_hour: f64,
}

fn all() -> Share {
    Share::percent(100.0)
}

fn one() -> u32 {
    1
}

fn a_minute() -> Seconds {
    Seconds::minutes(1)
}

fn two_days() -> Seconds {
    Seconds::days(2)
}

impl Class {
    pub fn mean_work(&self) -> f64 {
        let mean = self.median.0 as f64 * (self.sigma * self.sigma / 2.0).exp();
        f64::from(self.cores) * mean.clamp(self.shortest.0 as f64, self.longest.0 as f64)
    }

    pub fn request(&self) -> Request {
        let memory = self.memory.map_or(u64::from(self.cores) * 2048, |memory| memory.0);
        let total = Resources::new(self.cores, memory.try_into().unwrap_or(u32::MAX));
        Request { total: Resources { gpus: self.gpus, ..total }, nodes: self.nodes }
    }

    /// `source` is the position of its source.
    pub fn facts(&self, source: usize) -> ClassFacts {
        let output = self.output_mib_per_core_hour;
        ClassFacts {
            class: JobClass {
                owner: self.owner.as_str().into(),
                group: self.group.as_str().into(),
                cores: self.cores,
                ..JobClass::default()
            },
            source,
            preemptable: self.preemptable,
            output_mib_per_core_hour: output,
            mean_output_mib: (output > 0.0).then(|| (output * self.mean_work() / 3600.0) as u32),
            ..ClassFacts::default()
        }
    }
}

impl Source {
    /// The mean core-seconds of one of its jobs, near enough.
    pub fn mean_work(&self) -> f64 {
        self.classes.iter().map(|class| class.share.fraction() * class.mean_work()).sum()
    }

    pub(super) fn validate(&self, key: &str, farm: &Layout, duration: Seconds) -> Validation {
        require(
            self.backlog.is_some() != self.load.is_some(),
            key,
            "needs either backlog or load",
        )?;
        require(
            self.campaign.is_some() == self.gap.is_some(),
            key,
            "needs both campaign and gap, or neither",
        )?;
        require(
            self.backlog.is_none_or(|it| it.of(farm.cores()) <= 5_000_000),
            key,
            "may keep at most five million jobs waiting",
        )?;
        let spells = [self.campaign, self.gap].into_iter().flatten();
        let is_sensible = |spell: Spell| {
            spell.at_least.0 > 0 && spell.at_least.max(spell.mean_extra) <= Seconds::days(3653)
        };
        require(
            spells.into_iter().all(is_sensible),
            key,
            "needs campaigns and gaps of from 1s to ten years",
        )?;
        let shares: f64 = self.classes.iter().map(|class| class.share.fraction()).sum();
        require((shares - 1.0).abs() < 0.005, key, "needs classes whose shares add up to 100%")?;
        for class in &self.classes {
            let key = format!("{key}, class {:?}", class.owner);
            require(
                class.cores > 0
                    && (1..=class.cores).contains(&class.nodes)
                    && farm.nodes_for(class.request().part(0)) >= class.nodes as usize,
                &key,
                "fits no node; check its cores, memory, gpus and nodes",
            )?;
            require((0.0..=5.0).contains(&class.sigma), &key, "needs a sigma from 0 to 5")?;
            require(
                (0.0..=1e7).contains(&class.output_mib_per_core_hour),
                &key,
                "needs an output of 0 or more",
            )?;
            let is_ordered = Seconds(0) < class.shortest
                && class.shortest <= class.median
                && class.median <= class.longest;
            require(
                is_ordered,
                &key,
                "needs a median between shortest (default 1m) and longest (default 2d)",
            )?;
        }
        let jobs = duration.0 as f64 * farm.cores() as f64 / self.mean_work();
        let jobs = jobs * self.load.map_or(1.0, Share::fraction);
        require(
            jobs <= MAX_ARRIVALS,
            key,
            "would make over 50 million jobs; shorten the run or shrink the farm",
        )
    }
}
