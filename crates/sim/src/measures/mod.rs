//! What a run came to, counted apart from anything that polder believes.

mod bill;
mod mean;
mod meter;
mod tally;
mod waits;

use std::collections::BTreeMap;

use polder_model::{Seconds, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) use self::bill::Bill;
pub(crate) use self::meter::Meter;
pub(crate) use self::tally::Tally;
pub(crate) use self::waits::WaitLog;
pub use self::waits::{OwnerWaits, Waits, WidthWaits};

/// For each figure of a mean over replays, its least and its greatest value.
pub type Ranges = BTreeMap<String, [f64; 2]>;

/// Over the time that is counted. docs/simulator.md describes each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measures {
    /// Known only beside a run with no manager.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waste_pct: Option<f64>,
    /// The share of the farm that ran no job, or ran work that was thrown away.
    pub idle_pct: f64,
    /// The share that stood idle while a job that fitted it waited, plus the work thrown away.
    pub kept_idle_pct: f64,
    /// While a job waited that had enough of them on that node.
    pub idle_gpu_hours: f64,
    pub lost_work_pct: f64,
    pub jobs_finished_per_day: f64,
    pub jobs_preempted: u64,
    /// How many times the manager changed what a worker takes.
    pub commands: u64,

    #[serde(flatten, skip_serializing_if = "Energy::is_unknown")]
    pub energy: Energy,
    pub electricity_kwh: f64,
    pub electricity_usd: f64,
    pub owner_hours: f64,
    /// Calls to wake, and the boots that they caused.
    pub wake_calls: u64,
    pub wakes: u64,
    pub sleeps: u64,
    pub switches: u64,
    /// Jobs sent back to the queue by an owner's arrival.
    pub evictions: u64,

    pub usd_per_finished_core_hour: f64,
    /// On rented machines: work that finished, and work that went down with its machine.
    pub finished_core_hours: f64,
    pub preempted_core_hours: f64,
    pub rented_usd: f64,
    /// A part of `rented_usd`.
    pub egress_usd: f64,
    pub machines_rented: u64,
    pub most_rented_cores: u64,
    /// The jobs that were still running when a machine's life ended.
    pub jobs_outlived: u64,

    /// These five count the warm-up too. The first two were on machines that the manager took away.
    pub jobs_killed: u64,
    pub owners_interrupted: u64,
    pub duplicates: u64,
    /// The hours, days and months in which machines cost more than their budget.
    pub budgets_exceeded: u64,
    pub instances_left: u64,

    #[serde(flatten)]
    pub waits: Waits,
    #[serde(skip_serializing_if = "Ranges::is_empty")]
    pub range: Ranges,
}

/// Of the nodes whose watts are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Energy {
    pub total_kwh: f64,
    /// `booting_kwh` plus `idle_kwh`. What a sleeping node draws is only in the total.
    pub wasted_kwh: f64,
    /// Spent booting or switching, whoever asked for it.
    pub booting_kwh: f64,
    /// Spent awake with neither a job nor an owner.
    pub idle_kwh: f64,
    /// In the tariffs' currency.
    pub electricity_cost: f64,
    pub co2_kg: f64,
}

impl Energy {
    pub fn is_unknown(&self) -> bool {
        self.total_kwh == 0.0
    }
}

/// The stretch of a run that is counted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Span {
    pub fn contains(self, moment: Timestamp) -> bool {
        (self.from..=self.until).contains(&moment)
    }

    pub fn length(self) -> Seconds {
        self.until - self.from
    }

    /// How many seconds of another stretch lie within it.
    pub fn overlap(self, from: Timestamp, until: Timestamp) -> i64 {
        (until.min(self.until) - from.max(self.from)).0.max(0)
    }
}
