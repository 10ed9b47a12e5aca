//! The true bill, and the true work: counted apart from anything that polder believes.

use std::collections::BTreeMap;

use polder_model::{Budget, Period, Timestamp};
use serde::Serialize;

/// What one run came to. The first four figures are of rented machines alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Measures {
    pub usd_per_finished_core_hour: f64,
    pub finished_core_hours: f64,
    /// Work that went down with its machine, whether to a preemption or at the end of its life.
    pub preempted_core_hours: f64,
    pub rented_usd: f64,
    /// A part of `rented_usd`.
    pub egress_usd: f64,
    pub electricity_kwh: f64,
    pub electricity_usd: f64,
    pub machines_rented: u64,
    pub most_rented_cores: u64,
    /// The jobs that were still running when a machine's life ended.
    pub jobs_outlived: u64,
    pub jobs_finished_per_day: f64,
    /// Until a job's first start. One that never starts is charged its wait to the end.
    pub wait_mean_s: f64,
    pub wide_wait_mean_s: f64,
    /// The rest are over the whole run. These are jobs whose machine the manager took away.
    pub jobs_killed: u64,
    pub duplicates: u64,
    /// The hours, days and months in which machines cost more than their budget.
    pub budgets_exceeded: u64,
    pub instances_left: u64,
}

pub(super) struct Meter {
    pub counted_from: Timestamp,
    pub measures: Measures,
    /// By the start of each hour.
    hours: BTreeMap<Timestamp, f64>,
}

impl Meter {
    pub fn new(counted_from: Timestamp) -> Self {
        Self { counted_from, measures: Measures::default(), hours: BTreeMap::new() }
    }

    /// The hours of this stretch that are counted.
    pub fn counted_hours(&self, from: Timestamp, until: Timestamp) -> f64 {
        (until - from.max(self.counted_from)).0.max(0) as f64 / 3600.0
    }

    pub fn bill(&mut self, usd_per_hour: f64, mut from: Timestamp, until: Timestamp) {
        self.measures.rented_usd += usd_per_hour * self.counted_hours(from, until);
        while from < until {
            let (hour, end) = Period::Hour.around(from);
            *self.hours.entry(hour).or_default() +=
                usd_per_hour * (end.min(until) - from).0 as f64 / 3600.0;
            from = end;
        }
    }

    pub fn finish(mut self, budget: Budget, farm: &crate::Measures) -> Measures {
        let measures = &mut self.measures;
        for (period, limit) in budget.limits() {
            let mut totals = BTreeMap::<_, f64>::new();
            self.hours
                .iter()
                .for_each(|(hour, usd)| *totals.entry(period.around(*hour)).or_default() += usd);
            measures.budgets_exceeded +=
                totals.values().filter(|usd| **usd > limit.0 + 1e-6).count() as u64;
        }
        measures.rented_usd += measures.egress_usd;
        if measures.finished_core_hours > 0.0 {
            measures.usd_per_finished_core_hour =
                measures.rented_usd / measures.finished_core_hours;
        }
        let jobs: u64 = farm.widths.iter().map(|width| width.jobs).sum();
        let waited: f64 =
            farm.widths.iter().map(|width| width.wait_mean_s * width.jobs as f64).sum();
        Measures {
            wait_mean_s: waited / jobs.max(1) as f64,
            wide_wait_mean_s: farm.wide_wait_mean_s,
            jobs_finished_per_day: farm.jobs_finished_per_day,
            ..self.measures
        }
    }
}
