//! Energy accounts: what the managed machines drew, against leaving on those that polder put to
//! sleep. A machine that is off for any other reason saves nothing.
//!
//! The figures follow from the configured watts and each machine's state. Nothing is metered, and
//! what a person's own work draws is left out of both sides.

use polder_model::{MachineState, Name, Policy, Seconds, Snapshot, Timestamp, Watts};
use serde::{Deserialize, Serialize};

use crate::Plan;

const WATT_SECONDS_PER_KWH: f64 = 3.6e6;

/// Running totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Energy {
    pub since: Timestamp,
    pub until: Timestamp,
    /// The part of that time in which the machines were watched.
    pub counted_s: Seconds,
    pub used: EnergyUse,
    pub always_on: EnergyUse,
    pub currency: Name,
    /// The draw at `until`, and what it would be had polder put none to sleep.
    pub watts: f64,
    pub always_on_watts: f64,
    /// The machines that are left out, since no watts are configured for them.
    pub machines_not_counted: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnergyUse {
    pub kwh: f64,
    pub cost: f64,
    pub co2_kg: f64,
}

impl Energy {
    /// Charges the time since the last cycle at that cycle's draw, and takes the draw from this one.
    /// `plan` is absent if it is not carried out.
    pub fn advance(
        &mut self,
        snapshot: &Snapshot,
        plan: Option<&Plan>,
        policy: &Policy,
        now: Timestamp,
    ) {
        let (power, elapsed) = (&policy.power, now - self.until);
        if self.until == Timestamp::default() {
            self.since = now;
        } else if (Seconds(0)..=policy.lease()).contains(&elapsed) {
            let tariff = power.tariff_at(self.until);
            for (total, watts) in
                [(&mut self.used, self.watts), (&mut self.always_on, self.always_on_watts)]
            {
                let kwh = watts * elapsed.0 as f64 / WATT_SECONDS_PER_KWH;
                total.kwh += kwh;
                total.cost += tariff.map_or(0.0, |it| kwh * it.price_per_kwh);
                total.co2_kg += tariff.map_or(0.0, |it| kwh * it.co2_kg_per_kwh);
            }
            self.counted_s = Seconds(self.counted_s.0 + elapsed.0);
        }

        (self.until, self.currency) = (now, power.currency.clone());
        (self.watts, self.always_on_watts, self.machines_not_counted) = (0.0, 0.0, 0);
        for (index, machine) in snapshot.machines.iter().enumerate() {
            let Some(watts @ Watts { asleep, idle, booting, .. }) = power.watts_of(machine) else {
                self.machines_not_counted += 1;
                continue;
            };
            let nodes = machine.presence.iter().flat_map(|it| &it.nodes);
            let jobs = nodes.flat_map(|node| &snapshot.nodes[*node].running);
            let on = watts.with_busy(jobs.map(|job| f64::from(job.size.cores)).sum());
            let (draw, is_off) = match plan.map(|plan| &plan.machines[index].state) {
                Some(MachineState::Asleep { .. }) => (asleep, true),
                Some(MachineState::Booting { .. } | MachineState::Switching { .. }) => {
                    (booting.max(idle), false)
                }
                None if machine.presence.is_none() => (asleep, true),
                _ => (on, false),
            };
            let tracked = plan.and_then(|plan| plan.memory.power.machines.get(&machine.name));
            let is_our_doing = tracked.is_some_and(|tracked| tracked.slept_by_us);
            self.watts += draw;
            self.always_on_watts += if is_off && !is_our_doing { asleep } else { on };
        }
    }

    pub fn saved(&self) -> EnergyUse {
        EnergyUse {
            kwh: self.always_on.kwh - self.used.kwh,
            cost: self.always_on.cost - self.used.cost,
            co2_kg: self.always_on.co2_kg - self.used.co2_kg,
        }
    }
}
