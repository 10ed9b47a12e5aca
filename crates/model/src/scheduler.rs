//! How a batch system chooses jobs, for the simulator: a scenario's `scheduler`, the config's
//! `[simulate.scheduler]`, or what a live one says of itself.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Limit, Mistake, Seconds};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum System {
    #[default]
    Htcondor,
    Slurm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The oldest job first.
    Queue,
    /// By each user's recent use.
    FairShare,
}

/// What is left out depends on the system, and on whether the jobs are a trace's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SchedulerSettings {
    /// Whose rules start jobs. `--scheduler` comes first.
    ///
    /// Default: Slurm's for sacct and jobcomp files; otherwise HTCondor's.
    pub system: Option<System>,
    /// The time between negotiations or backfill passes, and between polder's cycles.
    ///
    /// Default: 1 minute.
    pub cycle: Option<Seconds>,
    /// Whose turn it is.
    ///
    /// Default: `"fair_share"` for a trace on HTCondor; otherwise `"queue"`.
    pub order: Option<Order>,
    /// Whether the widest job goes first, whoever's turn it is.
    ///
    /// Default: `true` only in a scenario on HTCondor.
    pub wide_first: Option<bool>,
    /// Whether a job goes to the emptiest node that fits, and not the fullest.
    #[schemars(extend("default" = false))]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spreads: bool,
    /// From a job's match to its start.
    ///
    /// Default: 1 second for a trace on HTCondor; otherwise none.
    pub start_time: Option<Seconds>,
    /// From a job's end until the scheduler and polder see its cores free.
    ///
    /// Default: 1 second for a trace; otherwise none.
    pub lag: Option<Seconds>,
    /// How fast past use is forgotten.
    ///
    /// Default: 1 day on HTCondor, 7 on Slurm.
    pub half_life: Option<Seconds>,
    /// By user. Twice the factor is half the share, and others have 1,000.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub priority_factors: BTreeMap<String, f64>,
    /// By name. A job is in the group with the longest name that its own group begins with.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, GroupQuota>,
    /// HTCondor: for how long a claim takes its user's next job without a negotiation.
    ///
    /// Default: 20 minutes.
    pub claim_life: Option<Seconds>,
    /// Slurm: the weights of a job's priority. They replace `order`.
    pub weights: Option<Weights>,
    /// Slurm: nodes are reserved only for a job that would start this soon.
    ///
    /// Default: any time.
    pub backfill_window: Option<Seconds>,
    /// Slurm: how many jobs one backfill pass looks at.
    ///
    /// Default: 500.
    pub backfill_jobs: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupQuota {
    /// Cores, or a share of the farm. A subgroup's are not part of them.
    pub quota: Limit,
    /// Whether it may also have what other groups leave.
    #[serde(default)]
    pub surplus: bool,
}

/// As Slurm's `PriorityWeightAge`, `PriorityWeightFairshare` and `PriorityWeightJobSize`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Weights {
    /// For a week's wait.
    pub age: u32,
    /// For a user who has used nothing.
    pub fair_share: u32,
    /// For a job as large as the farm.
    pub job_size: u32,
}

impl SchedulerSettings {
    /// HTCondor's `DEFAULT_PRIO_FACTOR`.
    pub const DEFAULT_FACTOR: f64 = 1000.0;

    pub fn validate(&self) -> Result<(), Mistake> {
        let within = |time: Option<Seconds>, least: i64, key: &str| {
            let is_sound =
                time.is_none_or(|time| (Seconds(least)..=Seconds::days(3653)).contains(&time));
            Mistake::unless(
                is_sound,
                key,
                &format!("must be at least {least}s, and at most ten years"),
            )
        };
        within(self.cycle, 1, "cycle")?;
        within(self.half_life, 1, "half_life")?;
        within(self.start_time, 0, "start_time")?;
        within(self.lag, 0, "lag")?;
        Mistake::unless(self.backfill_jobs != Some(0), "backfill_jobs", "must be at least 1")?;
        let are_sound = self.priority_factors.values().all(|factor| (1e-6..=1e30).contains(factor));
        Mistake::unless(are_sound, "priority_factors", "must each be a number above 0")
    }
}
