//! The accounts of rented machines, by the config's prices.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use polder_model::{HourlyCost, Period, Seconds, Timestamp};
use serde::{Deserialize, Serialize};

use super::rental::Rental;

/// This month and the last. No machine is charged for more at once.
const KEPT_DAYS: usize = 62;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// By the start of each day of UTC.
    pub days: BTreeMap<Timestamp, Usage>,
    /// The latest hour's start, and its dollars.
    hour: (Timestamp, f64),
    pub first_charge_at: Option<Timestamp>,
    pub last_charge_at: Timestamp,
    /// By the hour, what machines may have cost while an empty listing hid them.
    doubted: BTreeMap<Timestamp, f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub core_hours: f64,
    pub memory_gib_hours: f64,
    pub disk_gib_hours: f64,
    /// Among `core_hours`, those of machines that have no price.
    pub unpriced_core_hours: f64,
    pub cores_usd: f64,
    pub memory_usd: f64,
    pub disk_usd: f64,
    pub egress_usd: f64,
    /// GPUs, and required machines.
    pub other_usd: f64,
    pub preemptions: u64,
}

impl Usage {
    pub fn usd(&self) -> f64 {
        self.cores_usd + self.memory_usd + self.disk_usd + self.egress_usd + self.other_usd
    }

    fn of(rental: &Rental, time: Seconds) -> Self {
        let hours = time.0 as f64 / 3600.0 * f64::from(rental.copies());
        let cost = rental.cost.unwrap_or_default();
        let cost = if rental.is_stopped { HourlyCost::when_stopped(cost) } else { cost };
        if rental.order.role == polder_model::Role::Required {
            return Self { other_usd: cost.total() * hours, ..Self::default() };
        }
        let running = if rental.is_stopped { 0.0 } else { hours };
        let core_hours = f64::from(rental.size.cores) * running;
        Self {
            core_hours,
            memory_gib_hours: f64::from(rental.size.memory_mib) / 1024.0 * running,
            disk_gib_hours: f64::from(rental.size.disk_mib) / 1024.0 * hours,
            unpriced_core_hours: if rental.cost.is_none() { core_hours } else { 0.0 },
            cores_usd: cost.cores * hours,
            memory_usd: cost.memory * hours,
            disk_usd: cost.disk * hours,
            egress_usd: cost.egress * hours,
            other_usd: cost.gpus * hours,
            preemptions: 0,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.core_hours += other.core_hours;
        self.memory_gib_hours += other.memory_gib_hours;
        self.disk_gib_hours += other.disk_gib_hours;
        self.unpriced_core_hours += other.unpriced_core_hours;
        self.cores_usd += other.cores_usd;
        self.memory_usd += other.memory_usd;
        self.disk_usd += other.disk_usd;
        self.egress_usd += other.egress_usd;
        self.other_usd += other.other_usd;
        self.preemptions += other.preemptions;
    }
}

impl Spending {
    /// The days from the one that begins at `start`.
    pub fn since(&self, start: Timestamp) -> Usage {
        let mut sum = Usage::default();
        self.days.range(start..).for_each(|(_, usage)| sum += *usage);
        sum
    }

    /// What was spent after a clock that ran ahead counts too.
    pub(crate) fn spent_in(&self, period: Period, now: Timestamp) -> f64 {
        let (start, _) = period.around(now);
        match period {
            Period::Hour if self.hour.0 >= start => self.hour.1,
            Period::Hour => 0.0,
            Period::Day | Period::Month => self.since(start).usd(),
        }
    }

    /// Adds what a machine has cost since it was last charged.
    pub(crate) fn charge(&mut self, rental: &mut Rental, until: Timestamp, now: Timestamp) {
        let from = rental.charged_until.max(now - Seconds::days(KEPT_DAYS as i64));
        if from >= until {
            return;
        }
        rental.charged_until = until;
        self.first_charge_at.get_or_insert(from);
        self.last_charge_at = self.last_charge_at.max(until);
        let (hour, _) = Period::Hour.around(now);
        if self.hour.0 != hour {
            self.hour = (hour, 0.0);
        }
        self.hour.1 += Usage::of(rental, (until - from.max(hour)).max(Seconds(0))).usd();
        for (day, time) in Period::Day.split(from, until) {
            *self.days.entry(day).or_default() += Usage::of(rental, time);
        }
    }

    /// For a machine that is now known to be gone, but not since when.
    pub(crate) fn doubt(&mut self, rental: &Rental, now: Timestamp) {
        let from = rental.charged_until.max(now - Seconds::days(31));
        let off_at = now.min(rental.paid_until()).max(from);
        let off = Rental { is_stopped: true, ..rental.clone() };
        for (rental, from, until) in [(rental, from, off_at), (&off, off_at, now)] {
            for (hour, time) in Period::Hour.split(from, until) {
                *self.doubted.entry(hour).or_default() += Usage::of(rental, time).usd();
            }
        }
    }

    pub(crate) fn doubted_between(&self, start: Timestamp, end: Timestamp) -> f64 {
        self.doubted.range(start..end.max(start)).fold(0.0, |sum, (_, usd)| sum + usd)
    }

    pub(crate) fn count_preemption(&mut self, now: Timestamp) {
        self.days.entry(Period::Day.around(now).0).or_default().preemptions += 1;
    }

    /// It goes by their number, so that a clock that jumps ahead cannot wipe this month's.
    pub(crate) fn forget_the_past(&mut self) {
        while self.days.len() > 2 * KEPT_DAYS {
            self.days.pop_first();
        }
        while self.doubted.len() > 32 * 24 {
            self.doubted.pop_first();
        }
    }
}
