//! Makes a stretch of history of the time between each cycle and the one before.

use std::collections::BTreeMap;

use polder_model::{Name, Period, Policy, Reason, Seconds, Timestamp};
use polder_plan::{Energy, Spending};

use super::{Gpus, MetricsBucket, width_of};
use crate::{Cycle, Report};

/// Less than this is the rounding of sums.
const LEAST_USD: f64 = 1e-9;

#[derive(Default)]
pub struct Recorder {
    /// When the last cycle that saw the farm decided, and when it had looked.
    last: Option<(Timestamp, Timestamp)>,
    /// When each held node was first held, until a wide job has started on it.
    draining: BTreeMap<Name, Option<Timestamp>>,
    /// The running totals that history has already.
    energy: Energy,
    /// The dollars and preemptions that it has for each day.
    spent: BTreeMap<Timestamp, (f64, u64)>,
}

impl Recorder {
    /// Carries on from the loop's `energy` and history's buckets of a day, so that what was spent
    /// while nothing recorded is added.
    pub fn resume(energy: &Energy, days: &[MetricsBucket]) -> Self {
        let spent = days.iter().map(|day| (day.start, (day.spent_usd, day.preemptions)));
        Self { energy: energy.clone(), spent: spent.collect(), ..Self::default() }
    }

    /// Gives this cycle's bucket and, before it, one for each earlier day whose spending has only
    /// now come to light. `seen` is absent if the cycle failed; `starts` is from
    /// [`crate::Batch::job_starts`].
    ///
    /// Time in which the farm was not seen whole counts for nothing. Energy and money are kept by
    /// the loop, and so count regardless.
    pub fn record(
        &mut self,
        report: &Report,
        seen: Option<&Cycle>,
        starts: Option<Vec<u32>>,
        spending: &Spending,
        policy: &Policy,
    ) -> Vec<MetricsBucket> {
        let now = seen.map_or(report.at, |cycle| cycle.now);
        let mut bucket = MetricsBucket { start: now, ..MetricsBucket::default() };
        for decision in
            report.actions.iter().filter(|action| report.acting && action.reason != Reason::Renewal)
        {
            *bucket.actions.entry(decision.action.kind().into()).or_default() += 1;
        }
        let last = std::mem::replace(&mut self.last, seen.map(|it| (now, it.snapshot.taken_at)));
        let mut starts = starts;
        if let Some((cycle, (last_now, last_look))) = seen.zip(last)
            && !report.stale
            && last_now.is_within(policy.lease(), now)
        {
            bucket.seen_s = (now - last_now).0 as u64;
            bucket.acting_s = if report.acting { bucket.seen_s } else { 0 };
            bucket.core_seconds.add(report.farm.cores, bucket.seen_s);
            bucket.supposed_held_core_seconds = report.farm.supposed_held_cores * bucket.seen_s;
            bucket.gpu_seconds.add(Gpus::of_pool(&cycle.snapshot), bucket.seen_s);
            count_jobs(cycle, &mut bucket);
            starts.get_or_insert_with(|| started_since(last_look, cycle));
        }
        starts.into_iter().flatten().for_each(|cores| bucket.widths[width_of(cores)].started += 1);
        if let Some(cycle) = seen.filter(|_| report.acting) {
            self.time_drains(cycle, policy, &mut bucket);
            bucket.drain_costs = cycle.plan.drain_costs;
        }
        report.energy.iter().for_each(|energy| self.charge_energy(energy, &mut bucket));
        self.charge_money(spending, bucket)
    }

    fn time_drains(&mut self, cycle: &Cycle, policy: &Policy, bucket: &mut MetricsBucket) {
        for (name, held_at) in &mut self.draining {
            let (Some(since), Some(node)) = (*held_at, cycle.snapshot.node(name)) else { continue };
            let wide = node.running.iter().filter(|job| policy.holds.is_wide(job.size));
            if let Some(started) = wide.map(|job| job.started).filter(|it| *it >= since).min() {
                (bucket.drains, *held_at) = (bucket.drains + 1, None);
                bucket.drain_s += (started - since).0 as u64;
            }
        }
        let held_at = |name: &Name| self.draining.get(name).copied().unwrap_or(Some(cycle.now));
        self.draining =
            cycle.plan.holds.iter().map(|it| (it.node.clone(), held_at(&it.node))).collect();
    }

    fn charge_energy(&mut self, energy: &Energy, bucket: &mut MetricsBucket) {
        let last = std::mem::replace(&mut self.energy, energy.clone());
        let (saved, saved_before) = (energy.saved(), last.saved());
        bucket.kwh_used = energy.used.kwh - last.used.kwh;
        bucket.kwh_saved = saved.kwh - saved_before.kwh;
        bucket.electricity_saved = saved.cost - saved_before.cost;
        bucket.co2_kg_saved = saved.co2_kg - saved_before.co2_kg;
    }

    /// Adds what the accounts have for each day and history lacks.
    fn charge_money(
        &mut self,
        spending: &Spending,
        mut latest: MetricsBucket,
    ) -> Vec<MetricsBucket> {
        let (mut buckets, mut booked_late) = (Vec::new(), 0.0);
        for (day, usage) in spending.days.iter().rev() {
            let (usd, preemptions) = self.spent.entry(*day).or_default();
            // What a later day has too much of was spent on this one.
            let owed = usage.usd() - *usd - booked_late;
            booked_late = (-owed).max(0.0);
            let missing = MetricsBucket {
                start: Period::Day.around(*day).1 - Seconds(1),
                spent_usd: if owed > LEAST_USD { owed } else { 0.0 },
                preemptions: usage.preemptions.saturating_sub(*preemptions),
                ..MetricsBucket::default()
            };
            *usd += missing.spent_usd;
            *preemptions += missing.preemptions;
            if missing.start >= latest.start {
                latest.add(&missing);
            } else if missing.spent_usd > 0.0 || missing.preemptions > 0 {
                buckets.push(missing);
            }
        }
        buckets.reverse();
        buckets.push(latest);
        buckets
    }
}

/// The cores of each job that has started, as far as two snapshots show.
fn started_since(last_look: Timestamp, Cycle { snapshot, .. }: &Cycle) -> Vec<u32> {
    let jobs = snapshot.nodes.iter().flat_map(|node| &node.running);
    let new = jobs.filter(|job| (last_look..snapshot.taken_at).contains(&job.started));
    new.map(|job| job.size.cores).collect()
}

fn count_jobs(Cycle { snapshot, now, .. }: &Cycle, bucket: &mut MetricsBucket) {
    for job in snapshot.nodes.iter().flat_map(|node| &node.running) {
        bucket.widths[width_of(job.size.cores)].running_job_seconds += bucket.seen_s;
    }
    for demand in &snapshot.demand {
        let width = &mut bucket.widths[width_of(demand.request.cores)];
        let waited = demand.count.saturating_mul(bucket.seen_s);
        width.waiting_job_seconds = width.waiting_job_seconds.saturating_add(waited);
        width.longest_wait_s =
            width.longest_wait_s.max((*now - demand.waiting_since).0.max(0) as u64);
    }
}
