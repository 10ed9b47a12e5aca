//! RAL's script: three levels of draining, chosen by how many wide jobs wait and run. Draining
//! nodes take preemptable jobs, which are removed once they alone are in the way.

use polder_model::{Seconds, Timestamp};

use super::{count_draining, start_drains};
use crate::farm::{Drain, Farm, Worker};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RalScript {
    pub width: u32,
    /// How often drains are ended and begun, and how often the level is chosen.
    pub poll: Seconds,
    pub retune: Seconds,
    /// Draining is low unless more than this many wide jobs wait.
    pub many_waiting: u64,
    /// It is then high, unless more than this many run.
    pub many_running: u64,
    /// The number of nodes that drain at each level.
    pub high: usize,
    pub middle: usize,
    pub low: usize,
    /// Whether nodes above a level that has just fallen are reopened at once.
    pub cancels_excess: bool,
}

impl RalScript {
    /// RAL's own levels, retuned every half hour, with condor_defrag's default poll.
    pub const PUBLISHED: RalScript = RalScript {
        width: 8,
        poll: Seconds(600),
        retune: Seconds(1800),
        many_waiting: 20,
        many_running: 300,
        high: 60,
        middle: 20,
        low: 2,
        cancels_excess: false,
    };
}

pub(crate) struct RalState {
    settings: RalScript,
    level: usize,
    next_poll: Timestamp,
    next_retune: Timestamp,
}

impl RalState {
    pub fn new(settings: RalScript) -> Self {
        Self {
            settings,
            level: 0,
            next_poll: Timestamp(i64::MIN),
            next_retune: Timestamp(i64::MIN),
        }
    }

    pub fn tick(&mut self, farm: &mut Farm) {
        let settings = self.settings;
        if farm.now < self.next_poll {
            return;
        }
        self.next_poll = farm.now + settings.poll;
        if farm.now >= self.next_retune {
            self.next_retune = farm.now + settings.retune;
            self.level = match farm.count_jobs(2) {
                (waiting, _) if waiting <= settings.many_waiting => settings.low,
                (_, running) if running > settings.many_running => settings.middle,
                _ => settings.high,
            };
        }

        for index in 0..farm.workers.len() {
            if farm.workers[index].drain.is_some()
                && available(&farm.workers[index]) >= settings.width
            {
                finish_drain(farm, index, settings.width);
            }
        }
        let draining = count_draining(farm);
        if settings.cancels_excess && draining > self.level {
            let mut workers: Vec<_> =
                farm.workers.iter_mut().filter(|worker| worker.drain.is_some()).collect();
            workers.sort_by_key(|worker| available(worker));
            workers.into_iter().take(draining - self.level).for_each(|worker| worker.drain = None);
            farm.tally.commands += (draining - self.level) as u64;
        }
        start_drains(
            farm,
            self.level.saturating_sub(draining),
            settings.width,
            Drain::PreemptableOnly,
            available,
        );
    }
}

/// The cores that are free, or would be if preemptable jobs were removed.
fn available(worker: &Worker) -> u32 {
    let preemptable = worker.slots.iter().filter(|slot| slot.preemptable);
    worker.free.cores + preemptable.map(|slot| slot.size.cores).sum::<u32>()
}

fn finish_drain(farm: &mut Farm, index: usize, width: u32) {
    while farm.workers[index].free.cores < width {
        let Some(newest) = farm.workers[index].slots.iter().rfind(|slot| slot.preemptable) else {
            break;
        };
        farm.vacate(index, newest.job_id());
    }
    farm.workers[index].drain = None;
    farm.tally.commands += 1;
}
