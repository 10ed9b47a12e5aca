//! The clouds' bill, and the work that it bought.

use std::collections::BTreeMap;

use polder_model::{Budget, Period, Timestamp};

use super::{Measures, Span};
use crate::site::Slot;

pub(crate) struct Bill {
    span: Span,
    /// By the start of each hour, counted or not.
    hours: BTreeMap<Timestamp, f64>,
    machines_usd: f64,
    egress_usd: f64,
    finished_core_hours: f64,
    preempted_core_hours: f64,
}

impl Bill {
    pub fn new(span: Span) -> Self {
        let (hours, machines_usd, egress_usd, finished_core_hours, preempted_core_hours) =
            Default::default();
        Self { span, hours, machines_usd, egress_usd, finished_core_hours, preempted_core_hours }
    }

    pub fn charge(&mut self, usd_per_hour: f64, from: Timestamp, until: Timestamp) {
        self.machines_usd += usd_per_hour * self.span.overlap(from, until) as f64 / 3600.0;
        for (hour, time) in Period::Hour.split(from, until) {
            *self.hours.entry(hour).or_default() += usd_per_hour * time.0 as f64 / 3600.0;
        }
    }

    /// A job has left a rented machine. If it finished, its output costs so much a core-hour.
    pub fn work(&mut self, slot: &Slot, now: Timestamp, egress_usd: Option<f64>) {
        // A job counts whole at its end, so that the two ends of the count offset each other.
        if !self.span.contains(now) {
            return;
        }
        let core_hours = f64::from(slot.used_cores) * (now - slot.begins).0.max(0) as f64 / 3600.0;
        match egress_usd {
            Some(usd) => {
                self.finished_core_hours += core_hours;
                self.egress_usd += usd * core_hours;
            }
            None => self.preempted_core_hours += core_hours,
        }
    }

    pub fn finish(self, budget: Budget, measures: &mut Measures) {
        for (period, limit) in budget.limits() {
            let mut totals = BTreeMap::<_, f64>::new();
            self.hours
                .iter()
                .for_each(|(hour, usd)| *totals.entry(period.around(*hour)).or_default() += usd);
            measures.budgets_exceeded +=
                totals.values().filter(|usd| **usd > limit.0 + 1e-6).count() as u64;
        }
        (measures.rented_usd, measures.egress_usd) =
            (self.machines_usd + self.egress_usd, self.egress_usd);
        measures.finished_core_hours = self.finished_core_hours;
        measures.preempted_core_hours = self.preempted_core_hours;
        if self.finished_core_hours > 0.0 {
            measures.usd_per_finished_core_hour = measures.rented_usd / self.finished_core_hours;
        }
    }
}
