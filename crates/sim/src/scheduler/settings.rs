//! The scheduler's settings in a run.

use std::collections::BTreeMap;

use polder_model::{GroupQuota, Order, SchedulerSettings, Seconds, System, Weights};

/// [`SchedulerSettings`], with nothing left out.
#[derive(Clone, Debug)]
pub struct Scheduler {
    pub system: System,
    pub cycle: Seconds,
    pub order: Order,
    pub wide_first: bool,
    pub spreads: bool,
    pub start_time: Seconds,
    pub lag: Seconds,
    pub half_life: Seconds,
    pub priority_factors: BTreeMap<String, f64>,
    pub groups: BTreeMap<String, GroupQuota>,
    pub claim_life: Seconds,
    pub weights: Weights,
    pub backfill_window: Option<Seconds>,
    pub backfill_jobs: usize,
}

impl Scheduler {
    pub(crate) fn new(settings: &SchedulerSettings, usual: System, is_trace: bool) -> Self {
        let system = settings.system.unwrap_or(usual);
        let is_htcondor = system == System::Htcondor;
        let usual_order = if is_trace && is_htcondor { Order::FairShare } else { Order::Queue };
        let order = settings.order.unwrap_or(usual_order);
        let fair_share = if order == Order::FairShare { 10 } else { 0 };
        Self {
            system,
            cycle: settings.cycle.unwrap_or(Seconds::minutes(1)),
            order,
            wide_first: settings.wide_first.unwrap_or(is_htcondor && !is_trace),
            spreads: settings.spreads,
            start_time: settings.start_time.unwrap_or(Seconds((is_trace && is_htcondor).into())),
            lag: settings.lag.unwrap_or(Seconds(is_trace.into())),
            half_life: settings.half_life.unwrap_or(Seconds::days(if is_htcondor { 1 } else { 7 })),
            priority_factors: settings.priority_factors.clone(),
            groups: settings.groups.clone(),
            claim_life: settings.claim_life.unwrap_or(Seconds::minutes(20)),
            weights: settings.weights.unwrap_or(Weights { age: 1, fair_share, job_size: 0 }),
            backfill_window: settings.backfill_window,
            backfill_jobs: settings.backfill_jobs.unwrap_or(500) as usize,
        }
    }
}
