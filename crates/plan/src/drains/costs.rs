//! Counts the work that downtimes cost, and the electricity that caps save.

use polder_model::{Demand, DowntimeCause, NotDemandCause, Snapshot};
use serde::{Deserialize, Serialize};

use super::caps::periods;
use super::draw::present;
use super::hosts::Hosts;
use super::memory::DrainMemory;
use crate::EnergyUse;

/// Only cores count that waiting jobs would have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DrainCosts {
    /// For drains and rolls, with the downtimes themselves.
    pub drained_core_hours: f64,
    pub capped_core_hours: f64,
    /// Against running jobs on the cores of `capped_core_hours`.
    pub cap_saved: EnergyUse,
}

impl DrainCosts {
    pub fn add(&mut self, other: &Self) {
        self.drained_core_hours += other.drained_core_hours;
        self.capped_core_hours += other.capped_core_hours;
        self.cap_saved.kwh += other.cap_saved.kwh;
        self.cap_saved.cost += other.cap_saved.cost;
        self.cap_saved.co2_kg += other.cap_saved.co2_kg;
    }
}

pub(super) fn cores_of<'a>(demand: impl Iterator<Item = &'a Demand>) -> f64 {
    demand.map(|it| it.count as f64 * f64::from(it.request.cores) * f64::from(it.span.nodes)).sum()
}

/// Those of the waiting jobs that a downtime keeps off some node.
pub(super) fn cores_kept_out(snapshot: &Snapshot) -> f64 {
    let kept_out = snapshot.demand.iter().filter(|demand| demand.drained_nodes > 0);
    // The size of a job that waits for a reservation is not known.
    let reserved =
        snapshot.not_demand.iter().filter(|jobs| jobs.cause == NotDemandCause::Reservation);
    cores_of(kept_out) + reserved.map(|jobs| jobs.count as f64).sum::<f64>()
}

/// Returns those since the last cycle, and adds them to the totals.
pub(super) fn count(hosts: &Hosts, memory: &mut DrainMemory) -> DrainCosts {
    let (snapshot, policy, now) = (hosts.input.snapshot, hosts.input.policy, hosts.input.now);
    let (last, mut costs) = (std::mem::replace(&mut memory.counted_at, now), DrainCosts::default());
    if !last.is_within(policy.lease(), now) || !snapshot.gaps.is_empty() {
        return costs;
    }
    let hours = (now - last).0 as f64 / 3600.0;
    let mut wanted = cores_kept_out(snapshot);
    for (name, downtimes) in &memory.downtimes.hosts {
        let Some((host, first)) = hosts.get(name).zip(downtimes.first()) else { continue };
        let free = f64::from(host.cores() - host.busy_cores());
        let lost = free.min(wanted);
        wanted -= lost;
        match host.machine.and_then(|machine| policy.power.watts_of(machine)) {
            Some(watts) if first.cause == DowntimeCause::Cap && lost > 0.0 => {
                let would_draw = watts.with_busy(f64::from(host.busy_cores()) + lost);
                costs.capped_core_hours += lost * hours;
                costs.cap_saved.kwh += (would_draw - present(host, watts)) * hours / 1000.0;
            }
            _ => costs.drained_core_hours += lost * hours,
        }
    }
    if costs.cap_saved.kwh > 0.0 {
        let row = periods(policy, &memory.cap_table, now).into_iter().find(|row| row.from <= now);
        let (row, tariff) =
            (row.unwrap_or_default(), policy.power.tariff_at(now).cloned().unwrap_or_default());
        costs.cap_saved.cost =
            costs.cap_saved.kwh * row.price_per_kwh.unwrap_or(tariff.price_per_kwh);
        costs.cap_saved.co2_kg =
            costs.cap_saved.kwh * row.co2_kg_per_kwh.unwrap_or(tariff.co2_kg_per_kwh);
    }
    memory.costs.add(&costs);
    costs
}
