//! The farm's machines that can sleep, and the whole farm's electricity.

use polder_model::{Money, Name, Seconds, Timestamp, Watts};
use serde::Deserialize;

use super::site::Site;

/// The `[sleepers]` table of a scenario.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sleepers {
    /// How many of the farm's nodes, from its last.
    pub nodes: usize,
    pub boot_time: Seconds,
    /// For every node of the farm.
    pub watts: Watts,
    pub price_per_kwh: Money,
}

pub(super) struct Sleeper {
    /// A position among the farm's workers.
    pub worker: usize,
    pub boots_at: Option<Timestamp>,
    pub closed_by: Option<Name>,
}

impl Sleeper {
    pub fn new(worker: usize) -> Self {
        Self { worker, boots_at: None, closed_by: None }
    }
}

impl Site<'_> {
    pub fn wake(&mut self, sleeper: usize) {
        let (now, sleeper) = (self.farm.now, &mut self.sleepers[sleeper]);
        if self.farm.workers[sleeper.worker].is_down {
            sleeper
                .boots_at
                .get_or_insert(now + self.sleeping.map(|it| it.boot_time).unwrap_or_default());
        }
    }

    /// It is obeyed whatever is on the machine.
    pub fn sleep(&mut self, sleeper: usize) {
        self.meter.measures.jobs_killed +=
            self.farm.take_down(self.sleepers[sleeper].worker) as u64;
    }

    pub(super) fn advance_sleepers(&mut self, since: Timestamp) {
        let (now, Some(Sleepers { watts, price_per_kwh, .. })) = (self.farm.now, self.sleeping)
        else {
            return;
        };
        let draws = self.farm.own_workers().iter().map(|worker| match worker.is_down {
            true => watts.asleep,
            false => {
                watts.idle + watts.per_busy_core * f64::from(worker.total.cores - worker.free.cores)
            }
        });
        let booting =
            self.sleepers.iter().filter(|sleeper| sleeper.boots_at.is_some()).count() as f64;
        let kilowatts = (draws.sum::<f64>()
            + booting * (watts.booting.max(watts.idle) - watts.asleep))
            / 1000.0;
        let kwh = kilowatts * self.meter.counted_hours(since, now);
        self.meter.measures.electricity_kwh += kwh;
        self.meter.measures.electricity_usd += kwh * price_per_kwh.0;
        for sleeper in &mut self.sleepers {
            if sleeper.boots_at.take_if(|at| *at <= now).is_some() {
                self.farm.bring_up(sleeper.worker);
            }
        }
    }
}
