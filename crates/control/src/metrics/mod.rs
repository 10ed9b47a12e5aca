//! What the farm did over time, as sums that can be merged into ever longer buckets.

mod cores;
mod gpus;
mod recorder;

use std::collections::BTreeMap;

use polder_model::{Name, Timestamp};
use polder_plan::DrainCosts;
use serde::{Deserialize, Serialize};

pub use self::cores::{Cores, NodeCores};
pub use self::gpus::Gpus;
pub use self::recorder::Recorder;

/// The fewest cores of a job in each band of widths, and the band's name.
pub const WIDTHS: [(u32, &str); 4] = [(1, "1"), (2, "2-7"), (8, "8-15"), (16, "16+")];

/// The position in [`WIDTHS`] of a job with this many cores.
pub fn width_of(cores: u32) -> usize {
    WIDTHS.iter().rposition(|(least, _)| cores >= *least).unwrap_or(0)
}

/// The sums over one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricsBucket {
    pub start: Timestamp,
    /// The part of it in which the farm was seen whole. A mean is a sum over this.
    pub seen_s: u64,
    /// The part of that in which polder acted.
    pub acting_s: u64,
    pub core_seconds: Cores,
    /// What holds would have kept idle, while polder only observed.
    pub supposed_held_core_seconds: u64,
    pub gpu_seconds: Gpus,
    pub widths: [WidthSums; WIDTHS.len()],
    /// The holds on whose node a wide job started, and the time that they took together.
    pub drains: u64,
    pub drain_s: u64,
    pub kwh_used: f64,
    pub kwh_saved: f64,
    /// In the currency of the tariffs.
    pub electricity_saved: f64,
    pub co2_kg_saved: f64,
    pub spent_usd: f64,
    pub preemptions: u64,
    pub drain_costs: DrainCosts,
    /// How many of each kind were carried out or tried. Renewals are left out.
    pub actions: BTreeMap<Name, u64>,
}

/// For the jobs of one band of widths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WidthSums {
    pub running_job_seconds: u64,
    pub waiting_job_seconds: u64,
    pub started: u64,
    /// The greatest age that a waiting job was seen to have.
    pub longest_wait_s: u64,
}

impl MetricsBucket {
    pub fn add(&mut self, other: &Self) {
        self.seen_s += other.seen_s;
        self.acting_s += other.acting_s;
        self.core_seconds.add(other.core_seconds, 1);
        self.supposed_held_core_seconds += other.supposed_held_core_seconds;
        self.gpu_seconds.add(other.gpu_seconds, 1);
        self.widths.iter_mut().zip(&other.widths).for_each(|(ours, theirs)| ours.add(theirs));
        self.drains += other.drains;
        self.drain_s += other.drain_s;
        self.kwh_used += other.kwh_used;
        self.kwh_saved += other.kwh_saved;
        self.electricity_saved += other.electricity_saved;
        self.co2_kg_saved += other.co2_kg_saved;
        self.spent_usd += other.spent_usd;
        self.preemptions += other.preemptions;
        self.drain_costs.add(&other.drain_costs);
        for (kind, count) in &other.actions {
            *self.actions.entry(kind.clone()).or_default() += count;
        }
    }

    pub fn sum(buckets: &[Self]) -> Self {
        let mut sum = Self {
            start: buckets.first().map(|it| it.start).unwrap_or_default(),
            ..Self::default()
        };
        buckets.iter().for_each(|bucket| sum.add(bucket));
        sum
    }

    /// The mean of something whose sum over time this is.
    pub fn mean(&self, sum: u64) -> f64 {
        sum as f64 / self.seen_s.max(1) as f64
    }

    pub fn multi_core(&self) -> WidthSums {
        let mut sum = WidthSums::default();
        self.widths[1..].iter().for_each(|width| sum.add(width));
        sum
    }

    pub fn mean_drain_s(&self) -> Option<f64> {
        (self.drains > 0).then(|| self.drain_s as f64 / self.drains as f64)
    }
}

impl WidthSums {
    fn add(&mut self, other: &Self) {
        self.running_job_seconds += other.running_job_seconds;
        self.waiting_job_seconds =
            self.waiting_job_seconds.saturating_add(other.waiting_job_seconds);
        self.started += other.started;
        self.longest_wait_s = self.longest_wait_s.max(other.longest_wait_s);
    }

    /// All the waiting that was done, shared among the jobs that started.
    pub fn mean_wait_s(&self) -> Option<f64> {
        (self.started > 0).then(|| self.waiting_job_seconds as f64 / self.started as f64)
    }
}
