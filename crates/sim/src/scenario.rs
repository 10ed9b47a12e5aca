//! Scenario files: a farm, its scheduler, and the sources of its jobs.

use polder_model::{CloudPolicy, Limit, Megabytes, Resources, Seconds, Share};
use serde::Deserialize;

use crate::hybrid::{self, Sleepers};
use crate::{Fault, FaultKind, Layout};

const BUILT_IN: [(&str, &str); 6] = [
    ("grid-32", include_str!("../scenarios/grid-32.toml")),
    ("grid-8", include_str!("../scenarios/grid-8.toml")),
    ("mixed", include_str!("../scenarios/mixed.toml")),
    ("demo", include_str!("../scenarios/demo.toml")),
    ("tokyo", include_str!("../scenarios/tokyo.toml")),
    ("all-levers", include_str!("../scenarios/all-levers.toml")),
];

/// Bounds the time that a run takes: ten years at one cycle a minute.
pub(crate) const MAX_CYCLES: i64 = 5_300_000;
/// Bounds the memory that a queue which never drains can take.
const MAX_ARRIVALS: f64 = 50e6;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub(crate) farm: Layout,
    pub(crate) duration: Seconds,
    /// The first part of the run, which is not counted.
    #[serde(default)]
    pub(crate) warm_up: Seconds,
    #[serde(default)]
    pub(crate) scheduler: Scheduler,
    pub(crate) sources: Vec<Source>,
    #[serde(default)]
    pub(crate) faults: Vec<Fault>,
    /// As in polder.toml. The simulated cloud behaves as this says that it does.
    pub(crate) cloud: Option<Box<CloudPolicy>>,
    pub(crate) sleepers: Option<Sleepers>,
}

/// How the batch system behaves. The defaults are HTCondor's, with wide jobs served first.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scheduler {
    /// The time between negotiations, and between polder's cycles.
    pub cycle: Seconds,
    /// For how long a claim takes its owner's next job without a negotiation.
    pub claim_life: Seconds,
    pub order: Order,
    pub wide_first: bool,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            cycle: Seconds::minutes(1),
            claim_life: Seconds::minutes(20),
            order: Order::Queue,
            wide_first: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The oldest job first.
    Queue,
    /// The owner who has used least lately first.
    FairShare,
}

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
    /// Of the source's jobs, by count.
    #[serde(default = "all")]
    pub share: Share,
    #[serde(default = "one")]
    pub cores: u32,
    /// For the whole job; 2 GiB a core if not given.
    pub memory: Option<Megabytes>,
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

    pub fn size(&self) -> Resources {
        let memory = self.memory.map_or(u64::from(self.cores) * 2048, |memory| memory.0);
        Resources::new(self.cores, memory.try_into().unwrap_or(u32::MAX))
    }
}

impl Source {
    /// The mean core-seconds of one of its jobs, near enough.
    pub fn mean_work(&self) -> f64 {
        self.classes.iter().map(|class| class.share.fraction() * class.mean_work()).sum()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ScenarioError {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("{key}: {problem}")]
    Invalid { key: String, problem: &'static str },
}

impl Scenario {
    /// The same site over another length of time, of which the part after `warm_up` is counted.
    pub fn lasting(self, warm_up: Seconds, duration: Seconds) -> Result<Scenario, ScenarioError> {
        validate_length(&self.scheduler, warm_up, duration)?;
        Ok(Self { warm_up, duration, ..self })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    pub fn built_in(name: &str) -> Option<Scenario> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Scenario::parse(text).expect("a test reads every built-in scenario"))
    }

    pub fn parse(text: &str) -> Result<Scenario, ScenarioError> {
        let scenario: Scenario = toml::from_str(text)?;
        scenario.validate()?;
        Ok(scenario)
    }

    /// Its `[cloud]` table, which makes it one for [`hybrid`].
    pub fn cloud(&self) -> Option<&CloudPolicy> {
        self.cloud.as_deref()
    }

    /// The same jobs on another farm. Loads and backlogs scale with it.
    pub fn on_farm(self, farm: Layout) -> Result<Scenario, ScenarioError> {
        let scenario = Scenario { farm, ..self };
        scenario.validate()?;
        Ok(scenario)
    }

    fn validate(&self) -> Result<(), ScenarioError> {
        validate_length(&self.scheduler, self.warm_up, self.duration)?;
        require(!self.sources.is_empty(), "sources", "must list at least one source of jobs")?;
        let of_clouds = if self.cloud.is_some() { &[][..] } else { &FaultKind::OF_CLOUDS };
        validate_faults(
            &self.faults,
            &self.farm,
            &[&[FaultKind::CollectorStale], of_clouds].concat(),
        )?;
        hybrid::validate(self)?;
        (1..).zip(&self.sources).try_for_each(|(number, source)| {
            self.validate_source(&format!("source {number}"), source)
        })
    }

    fn validate_source(&self, key: &str, source: &Source) -> Result<(), ScenarioError> {
        require(
            source.backlog.is_some() != source.load.is_some(),
            key,
            "needs either backlog or load",
        )?;
        require(
            source.campaign.is_some() == source.gap.is_some(),
            key,
            "needs both campaign and gap, or neither",
        )?;
        require(
            source.backlog.is_none_or(|it| it.of(self.farm.cores()) <= 5_000_000),
            key,
            "may keep at most five million jobs waiting",
        )?;
        let spells = [source.campaign, source.gap].into_iter().flatten();
        let is_sensible = |spell: Spell| {
            spell.at_least.0 > 0 && spell.at_least.max(spell.mean_extra) <= Seconds::days(3653)
        };
        require(
            spells.into_iter().all(is_sensible),
            key,
            "needs campaigns and gaps of from 1s to ten years",
        )?;
        let shares: f64 = source.classes.iter().map(|class| class.share.fraction()).sum();
        require((shares - 1.0).abs() < 0.005, key, "needs classes whose shares add up to 100%")?;
        for class in &source.classes {
            let key = format!("{key}, class {:?}", class.owner);
            require(
                class.cores > 0 && self.farm.fits(class.size()),
                &key,
                "fits no node; check its cores and memory",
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
        let jobs = self.duration.0 as f64 * self.farm.cores() as f64 / source.mean_work();
        let jobs = jobs * source.load.map_or(1.0, Share::fraction);
        require(
            jobs <= MAX_ARRIVALS,
            key,
            "would make over 50 million jobs; shorten the run or shrink the farm",
        )
    }
}

pub(crate) fn validate_length(
    scheduler: &Scheduler,
    warm_up: Seconds,
    duration: Seconds,
) -> Result<(), ScenarioError> {
    let cycle = scheduler.cycle.0;
    require(cycle > 0, "scheduler.cycle", "must be at least 1s")?;
    require(warm_up < duration, "warm_up", "must be shorter than the duration")?;
    let is_bounded = duration <= Seconds::days(3653) && duration.0 / cycle <= MAX_CYCLES;
    require(is_bounded, "duration", "must be at most ten years, and five million cycles")
}

/// `foreign` are the faults that this kind of scenario cannot play.
pub(crate) fn validate_faults(
    faults: &[Fault],
    farm: &Layout,
    foreign: &[FaultKind],
) -> Result<(), ScenarioError> {
    (1..).zip(faults).try_for_each(|(number, fault)| {
        let key = |key: &str| format!("fault {number}, {key}");
        let exists = fault.node.is_none_or(|node| (1..=farm.nodes().len()).contains(&node));
        require(exists, &key("node"), "is not a node of the farm; they count from 1")?;
        let is_zonal = fault.kind == FaultKind::StockOut;
        require(is_zonal || fault.zone.is_none(), &key("zone"), "applies only to stock_out")?;
        require(!is_zonal || fault.node.is_none(), &key("node"), "does not apply; give a zone")?;
        require(
            !foreign.contains(&fault.kind),
            &key("kind"),
            "does not apply to this kind of scenario; docs/simulator.md lists those that do",
        )
    })
}

pub(crate) fn require(holds: bool, key: &str, problem: &'static str) -> Result<(), ScenarioError> {
    if holds { Ok(()) } else { Err(ScenarioError::Invalid { key: key.to_owned(), problem }) }
}
