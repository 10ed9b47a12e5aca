//! Scenario files: a farm, its scheduler, its jobs, and perhaps its power and its cloud.

mod bursts;
mod chaos;
mod cloud;
mod machines;
mod sources;

use polder_model::{CloudPolicy, Mistake, SchedulerSettings, Seconds, System};
use serde::Deserialize;

pub(crate) use self::bursts::{Burst, Bursts};
pub use self::chaos::with_random_faults;
pub(crate) use self::machines::{Machines, Os, Owners, Sleepers};
pub(crate) use self::sources::{Source, Spell};
use crate::{Fault, FaultKind, Focus, Layout, Levers, Scheduler};

const BUILT_IN: [(&str, &str); 8] = [
    ("grid-32", include_str!("../../scenarios/grid-32.toml")),
    ("grid-8", include_str!("../../scenarios/grid-8.toml")),
    ("backlogs", include_str!("../../scenarios/backlogs.toml")),
    ("mixed", include_str!("../../scenarios/mixed.toml")),
    ("demo", include_str!("../../scenarios/demo.toml")),
    ("tokyo", include_str!("../../scenarios/tokyo.toml")),
    ("all-levers", include_str!("../../scenarios/all-levers.toml")),
    ("campus", include_str!("../../scenarios/campus.toml")),
];

/// Bounds the time that a run takes: ten years at one cycle a minute.
pub(crate) const MAX_CYCLES: i64 = 5_300_000;
/// Bursts and visits are drawn before a run, so this bounds the memory that it takes.
const MAX_DRAWS: f64 = 5e6;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub(crate) farm: Layout,
    pub(crate) duration: Seconds,
    /// The first part of the run, which is not counted.
    #[serde(default)]
    pub(crate) warm_up: Seconds,
    #[serde(default)]
    pub scheduler: SchedulerSettings,
    #[serde(default)]
    pub(crate) sources: Vec<Source>,
    pub(crate) jobs: Option<Bursts>,
    #[serde(default)]
    pub(crate) faults: Vec<Fault>,
    pub(crate) machines: Option<Machines>,
    pub(crate) owners: Option<Owners>,
    pub(crate) sleepers: Option<Sleepers>,
    /// As in polder.toml. The simulated cloud behaves as this says that it does.
    pub(crate) cloud: Option<Box<CloudPolicy>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ScenarioError {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("{key}: {problem}")]
    Invalid { key: String, problem: String },
}

type Validation = Result<(), ScenarioError>;

impl Scenario {
    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    pub fn built_in(name: &str) -> Option<Scenario> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Scenario::parse(text).expect("a test reads every built-in scenario"))
    }

    pub fn parse(text: &str) -> Result<Scenario, ScenarioError> {
        toml::from_str::<Scenario>(text)?.validated()
    }

    /// The same site over another length of time, of which the part after `warm_up` is counted.
    pub fn lasting(self, warm_up: Seconds, duration: Seconds) -> Result<Scenario, ScenarioError> {
        let scenario = Self { warm_up, duration, ..self };
        scenario.validate_length().map(|()| scenario)
    }

    /// The same jobs on another farm. Loads and backlogs scale with it.
    pub fn on_farm(self, farm: Layout) -> Result<Scenario, ScenarioError> {
        Scenario { farm, ..self }.validated()
    }

    pub(crate) fn focus(&self) -> Focus {
        match (&self.cloud, self.machines) {
            (Some(_), _) => Focus::Cloud,
            (None, Some(_)) => Focus::Power,
            (None, None) => Focus::Holds,
        }
    }

    /// The config's levers, with the scenario's own tables in place of theirs, and notes on them.
    pub(crate) fn levers(&self, config: &Levers, system: System) -> (Levers, Vec<String>) {
        let mut levers = config.clone();
        if self.machines.is_some() || self.sleepers.is_some() {
            levers.power.machines.clear();
        }
        let notes = levers.fit_to(&self.farm, system);
        if let Some(machines) = &self.machines {
            // Desktops are there for the power lever.
            levers.holds.enabled.get_or_insert(false);
            levers.power = machines.power(&config.power);
        } else if let Some(sleepers) = &self.sleepers {
            levers.power = sleepers.power(&self.farm);
        }
        if let Some(cloud) = &self.cloud {
            levers.cloud = CloudPolicy::clone(cloud);
        }
        (levers, notes)
    }

    fn validated(self) -> Result<Scenario, ScenarioError> {
        self.scheduler.validate().map_err(|Mistake { place, message }| ScenarioError::Invalid {
            key: format!("scheduler.{place}"),
            problem: message,
        })?;
        self.validate_length()?;
        require(
            !self.sources.is_empty() || self.jobs.is_some(),
            "sources",
            "must list at least one source of jobs, unless there is a table [jobs]",
        )?;
        require(
            self.jobs.is_none() || self.machines.is_some(),
            "jobs",
            "needs a table [machines], which says where each system runs",
        )?;
        require(
            self.machines.is_none() || self.sleepers.is_none(),
            "sleepers",
            "cannot stand beside [machines], all of which can sleep",
        )?;
        self.validate_faults()?;
        let days = self.duration.0 as f64 / 86_400.0;
        self.cloud.iter().try_for_each(|cloud| cloud::validate(cloud, &self.faults))?;
        self.machines.iter().try_for_each(Machines::validate)?;
        self.sleepers.iter().try_for_each(|sleepers| sleepers.validate(&self.farm))?;
        self.owners.iter().try_for_each(|owners| owners.validate(&self.farm, days))?;
        self.jobs.iter().try_for_each(|jobs| jobs.validate(&self.farm, self.duration))?;
        (1..).zip(&self.sources).try_for_each(|(number, source)| {
            source.validate(&format!("source {number}"), &self.farm, self.duration)
        })?;
        Ok(self)
    }

    fn validate_length(&self) -> Validation {
        let cycle = Scheduler::new(&self.scheduler, System::Htcondor, false).cycle;
        require(self.warm_up < self.duration, "warm_up", "must be shorter than the duration")?;
        let is_bounded =
            self.duration <= Seconds::days(3653) && self.duration.0 / cycle.0 <= MAX_CYCLES;
        require(is_bounded, "duration", "must be at most ten years, and five million cycles")
    }

    fn validate_faults(&self) -> Validation {
        (1..).zip(&self.faults).try_for_each(|(number, fault)| {
            let key = |key: &str| format!("fault {number}, {key}");
            let exists =
                fault.node.is_none_or(|node| (1..=self.farm.nodes().len()).contains(&node));
            require(exists, &key("node"), "is not a node of the farm; they count from 1")?;
            let is_zonal = fault.kind == FaultKind::StockOut;
            require(is_zonal || fault.zone.is_none(), &key("zone"), "applies only to stock_out")?;
            require(
                !is_zonal || fault.node.is_none(),
                &key("node"),
                "does not apply; give a zone",
            )?;
            require(
                self.cloud.is_some() || !FaultKind::OF_CLOUDS.contains(&fault.kind),
                &key("kind"),
                "needs a table [cloud]",
            )
        })
    }
}

fn require(holds: bool, key: &str, problem: &str) -> Validation {
    if holds {
        Ok(())
    } else {
        Err(ScenarioError::Invalid { key: key.to_owned(), problem: problem.to_owned() })
    }
}
