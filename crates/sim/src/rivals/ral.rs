//! RAL's script: three levels of draining, chosen by how many wide jobs wait and run. Draining
//! nodes take preemptable jobs, which are removed once they alone are in the way.

use polder_model::{Seconds, Timestamp};

use super::drains::{count_draining, start_drains};
use crate::site::{Drain, Site, Worker};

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

    pub fn tick(&mut self, site: &mut Site) {
        let settings = self.settings;
        if site.now < self.next_poll {
            return;
        }
        self.next_poll = site.now + settings.poll;
        if site.now >= self.next_retune {
            self.next_retune = site.now + settings.retune;
            self.level = match site.count_jobs(2) {
                (waiting, _) if waiting <= settings.many_waiting => settings.low,
                (_, running) if running > settings.many_running => settings.middle,
                _ => settings.high,
            };
        }

        for index in 0..site.workers.len() {
            if site.workers[index].drain.is_some()
                && available(&site.workers[index]) >= settings.width
            {
                finish_drain(site, index, settings.width);
            }
        }
        let draining = count_draining(site);
        if settings.cancels_excess && draining > self.level {
            let mut workers: Vec<_> =
                site.workers.iter_mut().filter(|worker| worker.drain.is_some()).collect();
            workers.sort_by_key(|worker| available(worker));
            workers.into_iter().take(draining - self.level).for_each(|worker| worker.drain = None);
            (self.level..draining).for_each(|_| site.note_command());
        }
        start_drains(
            site,
            self.level.saturating_sub(draining),
            settings.width,
            Drain::PreemptableOnly,
            available,
        );
    }
}

/// The cores that are free, or would be if preemptable jobs were removed.
fn available(worker: &Worker) -> u32 {
    let preemptable = worker.slots.iter().filter(|slot| slot.preemptable && !slot.is_spent);
    worker.free.cores + preemptable.map(|slot| slot.size.cores).sum::<u32>()
}

fn finish_drain(site: &mut Site, index: usize, width: u32) {
    while site.workers[index].free.cores < width {
        let Some(newest) =
            site.workers[index].slots.iter().rfind(|slot| slot.preemptable && !slot.is_spent)
        else {
            break;
        };
        site.vacate(index, newest.queued.id);
    }
    site.workers[index].drain = None;
    site.note_command();
}
