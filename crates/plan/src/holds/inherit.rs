//! Counts the waiting jobs that existing blocks will serve soon enough, one job after another.
//!
//! A block is costly to gather but free to pass on. So a queue needs only as many blocks as will
//! clear it within a horizon: the one at which a further block would save just what it costs.

use std::collections::BTreeMap;

use polder_model::{Demand, PendingReason, Seconds, Threshold};

use super::layout::HoldLayout;
use super::search::Candidate;
use crate::demand::Ledger;
use crate::forecast::{HORIZONS, LANES, Lanes, value_at};

/// What has been counted on so far, for each kind of block.
pub(super) struct Inheritance {
    /// For each node class, how many running jobs have ended by each horizon.
    ending: BTreeMap<Threshold, BTreeMap<u32, Lanes>>,
    claimed: BTreeMap<Threshold, u64>,
    /// By cores.
    past_quota: BTreeMap<u32, u64>,
}

impl Inheritance {
    /// A quota limits how many jobs run at once, not how many must be served in the end, so the
    /// jobs that it holds back count against what will be passed on.
    pub fn new(layout: &HoldLayout, ledger: &Ledger) -> Self {
        let mut past_quota: BTreeMap<u32, u64> = BTreeMap::new();
        for outcome in ledger
            .outcomes()
            .iter()
            .filter(|outcome| matches!(outcome.fate, PendingReason::PastAllowance { .. }))
        {
            let jobs = past_quota
                .entry(layout.input.snapshot.demand[outcome.demand].request.cores)
                .or_default();
            *jobs = jobs.saturating_add(outcome.count);
        }
        Self { ending: BTreeMap::new(), claimed: BTreeMap::new(), past_quota }
    }

    /// How many of `count` jobs had better wait for a block than have one begun on `best`, and
    /// for how long.
    pub fn claim(
        &mut self,
        layout: &HoldLayout,
        demand: &Demand,
        count: u64,
        best: &Candidate,
    ) -> Option<(u64, Seconds)> {
        if demand.has_several_nodes() {
            return None;
        }
        let (input, wide) = (layout.input, best.wide);
        let forecast = input.outlook.of_class(Some(demand.class));
        let run_time = forecast.trusted.then(|| forecast.curve.mean_run_time());
        let price = input.wait_price(best.size, layout.node(best.node));
        let horizon = horizon(best, price, run_time);
        // If none of these jobs has started for so long, the forecast is wrong or others inherit.
        let stalled_for = input.now - demand.waiting_since.max(input.last_start(demand));
        if stalled_for.0 as f32 > 2.0 * horizon.max(best.estimate.wait_s) {
            return None;
        }

        let by_class = self.ending.entry(wide).or_insert_with(|| ending_by_class(layout, wide));
        let mut ending = [0.0; LANES];
        for (_, ended) in by_class.iter().filter(|(class, _)| demand.fits.contains(**class)) {
            ending.iter_mut().zip(ended).for_each(|(sum, ended)| *sum += ended);
        }
        let mut starts = value_at(&ending, horizon);
        if let Some(run_time) = run_time {
            // After its next job, a block starts one in each run time, the last only half counted.
            let last_turn = horizon - run_time / 2.0;
            let promised = layout.promised.iter().filter(|(block, _)| {
                block.wide == wide && demand.fits.contains(layout.node(block.node).class)
            });
            let block_time: f32 = promised.map(|(_, wait_s)| (last_turn - wait_s).max(0.0)).sum();
            starts += (block_time + integral(&ending, last_turn)) / run_time;
        }
        // A start that is clearly more likely than not counts as one.
        let already = self
            .claimed
            .entry(wide)
            .or_insert(self.past_quota.get(&demand.request.cores).copied().unwrap_or(0));
        let claimed = ((starts + 0.3) as u64).saturating_sub(*already).min(count);
        *already += claimed;
        (claimed > 0).then_some((claimed, Seconds(horizon as i64)))
    }
}

/// A new block that is ready `t` before the queue would have cleared spares one job a wait of `t`,
/// or, if it has time for several, about `t² / 2 run_time` in all. Jobs that have yet to arrive
/// gain from it too, so only a part of each time is taken. The parts were tuned in the simulator.
fn horizon(best: &Candidate, price: f32, run_time: Option<f32>) -> f32 {
    let for_one_job = best.estimate.idle_core_s / price;
    let for_several = run_time.map_or(f32::MAX, |run_time| (2.0 * run_time * for_one_job).sqrt());
    0.5 * best.estimate.wait_s + (0.1 * for_one_job).min(0.3 * for_several)
}

/// The integral of a value from now until `until`.
fn integral(values: &Lanes, until: f32) -> f32 {
    let earlier = HORIZONS.iter().zip(values).take_while(|(horizon, _)| **horizon < until);
    let points = earlier
        .map(|(horizon, value)| (*horizon, *value))
        .chain([(until.max(0.0), value_at(values, until))]);
    let add = |(sum, (then, before)): (f32, (f32, f32)), (time, value)| {
        (sum + (time - then) * (before + value) / 2.0, (time, value))
    };
    points.fold((0.0, (0.0, 0.0)), add).0
}

fn ending_by_class(layout: &HoldLayout, wide: Threshold) -> BTreeMap<u32, Lanes> {
    let outlook = &layout.input.outlook;
    let mut ending = BTreeMap::new();
    for (index, jobs) in layout.input.large_jobs.iter().enumerate() {
        let reliable = jobs.iter().filter(|job| {
            wide.is_met_by(job.size)
                && (wide.least.cores == 0 || job.size.cores == wide.least.cores)
                && outlook.of_class(job.class).trusted
                && layout.is_holdable(index)
        });
        for job in reliable {
            let sums: &mut Lanes = ending.entry(layout.node(index).class).or_insert([0.0; LANES]);
            sums.iter_mut().zip(outlook.ended_by(job)).for_each(|(sum, ended)| *sum += ended);
        }
    }
    ending
}
