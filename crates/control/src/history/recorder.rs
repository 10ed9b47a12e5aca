//! Makes a stretch of history of the time between each cycle and the one before.

use std::collections::BTreeMap;

use polder_model::{Name, Policy, Reason, Timestamp};
use polder_plan::{EnergyUse, Usage};

use super::{Stretch, width_of};
use crate::{Cycle, Report};

#[derive(Default)]
pub struct Recorder {
    last: Option<Reading>,
    /// When each held node was first held, until a wide job has started on it.
    draining: BTreeMap<Name, Option<Timestamp>>,
}

/// The running totals at one cycle.
struct Reading {
    now: Timestamp,
    seen_at: Timestamp,
    used: EnergyUse,
    saved: EnergyUse,
    month: Usage,
}

impl Recorder {
    /// Time in which the farm was not seen whole counts for nothing. Energy and money are kept
    /// by the loop, and so count regardless.
    pub fn record(&mut self, cycle: &Cycle, report: &Report, policy: &Policy) -> Stretch {
        let (energy, snapshot) = (report.energy.clone().unwrap_or_default(), &cycle.snapshot);
        let month = report.cloud.as_ref().map(|cloud| cloud.this_month).unwrap_or_default();
        let reading = Reading {
            now: cycle.now,
            seen_at: snapshot.taken_at,
            used: energy.used,
            saved: energy.saved(),
            month,
        };
        let mut stretch = Stretch { start: cycle.now, ..Stretch::default() };
        for decision in
            report.actions.iter().filter(|it| report.acting && it.reason != Reason::Renewal)
        {
            *stretch.actions.entry(decision.action.kind().into()).or_default() += 1;
        }
        if let Some(last) = self.last.take() {
            reading.charge(&last, &mut stretch);
            if !report.stale && last.now.is_within(policy.lease(), cycle.now) {
                stretch.seen_s = (cycle.now - last.now).0 as u64;
                stretch.acting_s = if report.acting { stretch.seen_s } else { 0 };
                count_cores(report, &mut stretch);
                count_jobs(cycle, last.seen_at, &mut stretch);
            }
        }
        if report.acting {
            self.time_drains(cycle, policy, &mut stretch);
        }
        self.last = Some(reading);
        stretch
    }

    fn time_drains(&mut self, cycle: &Cycle, policy: &Policy, stretch: &mut Stretch) {
        for (name, held_at) in &mut self.draining {
            let (Some(since), Some(node)) = (*held_at, cycle.snapshot.node(name)) else { continue };
            let wide = node.running.iter().filter(|job| policy.holds.is_wide(job.size));
            if let Some(started) = wide.map(|job| job.started).filter(|it| *it >= since).min() {
                (stretch.drains, *held_at) = (stretch.drains + 1, None);
                stretch.drain_s += (started - since).0 as u64;
            }
        }
        let held_at = |name: &Name| self.draining.get(name).copied().unwrap_or(Some(cycle.now));
        self.draining =
            cycle.plan.holds.iter().map(|it| (it.node.clone(), held_at(&it.node))).collect();
    }
}

impl Reading {
    fn charge(&self, last: &Self, stretch: &mut Stretch) {
        if self.used.kwh >= last.used.kwh {
            stretch.kwh_used = self.used.kwh - last.used.kwh;
            stretch.kwh_saved = self.saved.kwh - last.saved.kwh;
            stretch.electricity_saved = self.saved.cost - last.saved.cost;
            stretch.co2_kg_saved = self.saved.co2_kg - last.saved.co2_kg;
        }
        let month_of = |moment| polder_model::Period::Month.around(moment).0;
        let before =
            if month_of(self.now) == month_of(last.now) { last.month } else { Usage::default() };
        stretch.spent_usd = (self.month.usd() - before.usd()).max(0.0);
        stretch.preemptions = self.month.preemptions.saturating_sub(before.preemptions);
    }
}

fn count_cores(report: &Report, stretch: &mut Stretch) {
    let mut cores = report.farm.cores;
    if !report.acting {
        stretch.supposed_held_core_seconds = cores.held * stretch.seen_s;
        cores = cores.without_holds();
    }
    stretch.core_seconds.add(cores, stretch.seen_s);
}

fn count_jobs(Cycle { snapshot, now, .. }: &Cycle, last_seen: Timestamp, stretch: &mut Stretch) {
    for job in snapshot.nodes.iter().flat_map(|node| &node.running) {
        let width = &mut stretch.widths[width_of(job.size.cores)];
        width.running_job_seconds += stretch.seen_s;
        width.started += u64::from(last_seen <= job.started && job.started < snapshot.taken_at);
    }
    for demand in &snapshot.demand {
        let width = &mut stretch.widths[width_of(demand.request.cores)];
        let waited = demand.count.saturating_mul(stretch.seen_s);
        width.waiting_job_seconds = width.waiting_job_seconds.saturating_add(waited);
        width.longest_wait_s =
            width.longest_wait_s.max((*now - demand.waiting_since).0.max(0) as u64);
    }
}
