//! Measures a run on a campus: energy, waits, and what the manager did.

use polder_model::{Seconds, Timestamp, Watts};
use serde::Serialize;

use crate::tally::mean_and_p95;

const JOULES_PER_KWH: f64 = 3.6e6;

/// What one run came to, over the time that is counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Measures {
    /// `booting_kwh` plus `idle_kwh`. What a sleeping PC draws is only in the total.
    pub wasted_kwh: f64,
    /// Spent booting or switching, whoever asked for it.
    pub booting_kwh: f64,
    /// Spent awake with neither a job nor an owner.
    pub idle_kwh: f64,
    pub total_kwh: f64,
    /// All of a job's time in the queue, also after an eviction, and up to the end of the run.
    pub wait_mean_s: f64,
    pub wait_p95_s: f64,
    pub jobs: u64,
    pub never_started: u64,
    /// The time that people spent at PCs, which no manager changes.
    pub owner_hours: f64,
    /// Calls to wake, and the boots that they caused.
    pub wake_calls: u64,
    pub wakes: u64,
    pub sleeps: u64,
    pub switches: u64,
    /// Jobs sent back to the queue by an owner's arrival.
    pub evictions: u64,
    /// Jobs and owners on PCs that the manager put to sleep or switched, also in the warm-up.
    pub jobs_killed: u64,
    pub owners_interrupted: u64,
}

/// What a PC is drawing power for.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    Asleep,
    Booting,
    Idle,
    InUse { busy_cores: u32 },
}

pub(super) struct Meter {
    from: Timestamp,
    watts: Watts,
    /// Its energies are joules until the end.
    measures: Measures,
    waits: Vec<u32>,
}

impl Meter {
    pub fn new(from: Timestamp, watts: Watts) -> Self {
        Self { from, watts, measures: Measures::default(), waits: Vec::new() }
    }

    pub fn drew(&mut self, draw: Draw, has_owner: bool, since: Timestamp, now: Timestamp) {
        let seconds = (now - since.max(self.from)).0.max(0) as f64;
        let (Watts { asleep, idle, per_busy_core, booting }, sums) =
            (self.watts, &mut self.measures);
        let joules = seconds
            * match draw {
                Draw::Asleep => asleep,
                Draw::Booting => booting.max(idle),
                Draw::Idle => idle,
                Draw::InUse { busy_cores } => idle + per_busy_core * f64::from(busy_cores),
            };
        sums.total_kwh += joules;
        match draw {
            Draw::Booting => sums.booting_kwh += joules,
            Draw::Idle => sums.idle_kwh += joules,
            Draw::Asleep | Draw::InUse { .. } => {}
        }
        if has_owner {
            sums.owner_hours += seconds;
        }
    }

    /// Adds to one of the counts, unless it is still the warm-up.
    pub fn count(&mut self, now: Timestamp, number: usize, which: fn(&mut Measures) -> &mut u64) {
        if now >= self.from {
            *which(&mut self.measures) += number as u64;
        }
    }

    pub fn harmed(&mut self, jobs: usize, has_owner: bool) {
        self.measures.jobs_killed += jobs as u64;
        self.measures.owners_interrupted += u64::from(has_owner);
    }

    pub fn waited(&mut self, submitted: Timestamp, wait: Seconds, has_started: bool) {
        if submitted >= self.from {
            self.waits.push(wait.0.try_into().unwrap_or(u32::MAX));
            self.measures.never_started += u64::from(!has_started);
        }
    }

    pub fn finish(&mut self) -> Measures {
        let (wait_mean_s, wait_p95_s) = mean_and_p95(&mut self.waits);
        let sums = self.measures.clone();
        Measures {
            wasted_kwh: (sums.booting_kwh + sums.idle_kwh) / JOULES_PER_KWH,
            booting_kwh: sums.booting_kwh / JOULES_PER_KWH,
            idle_kwh: sums.idle_kwh / JOULES_PER_KWH,
            total_kwh: sums.total_kwh / JOULES_PER_KWH,
            owner_hours: sums.owner_hours / 3600.0,
            wait_mean_s,
            wait_p95_s,
            jobs: self.waits.len() as u64,
            ..sums
        }
    }
}
