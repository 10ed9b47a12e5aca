//! `condor_defrag` with RAL's expressions. It never looks at the queue.

use polder_model::{Seconds, Timestamp};

use super::drains::{count_draining, is_its, start_drains};
use crate::site::{Drain, Event, Site};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Defrag {
    /// A machine is whole, and its drain is cancelled, once this many cores are free.
    pub width: u32,
    pub interval: Seconds,
    pub drains_per_hour: f64,
    pub max_draining: usize,
    pub max_whole: usize,
    /// The HTCondor wiki's addition: after a drain, only wide jobs may start for this long.
    pub wide_only_for: Seconds,
}

impl Defrag {
    /// The settings that HEP-Puppet ships to grid sites.
    pub const PUBLISHED: Defrag = Defrag {
        width: 8,
        interval: Seconds(600),
        drains_per_hour: 60.0,
        max_draining: 8,
        max_whole: 20,
        wide_only_for: Seconds(0),
    };

    fn end_drain(&self, site: &mut Site, index: usize) {
        let until = site.now + self.wide_only_for;
        (site.workers[index].drain, site.workers[index].wide_only_until) = (None, until);
        site.note_change(index);
        site.expect(until, Event::Lapse);
    }

    /// The drains allowed in each poll, in the first of each hour, and in the first of each day.
    fn allowances(&self) -> [usize; 3] {
        let polls_per_hour = 3600.0 / self.interval.0 as f64;
        let rate = self.drains_per_hour / polls_per_hour;
        let per_poll = (rate + 1e-5).floor();
        let rest = (rate - per_poll) * polls_per_hour;
        let per_hour = (rest + 1e-5).floor();
        [per_poll, per_hour, 24.0 * (rest - per_hour) + 0.5].map(|drains| drains as usize)
    }
}

pub(crate) struct DefragState {
    pub settings: Defrag,
    pub last_poll: Option<Timestamp>,
}

impl DefragState {
    pub fn tick(&mut self, site: &mut Site) {
        let (settings, now) = (self.settings, site.now);
        // A worker that has emptied ends its drain by itself, without waiting for a poll.
        for index in 0..site.workers.len() {
            let worker = &site.workers[index];
            if worker.drain.is_some() && worker.slots.is_empty() && is_its(worker) {
                settings.end_drain(site, index);
            }
        }
        if self.last_poll.is_some_and(|last| now - last < settings.interval) {
            return;
        }
        let is_new =
            |period: i64| self.last_poll.is_some_and(|last| last.0 / period != now.0 / period);
        let [per_poll, per_hour, per_day] = settings.allowances();
        let allowance =
            per_poll + per_hour * usize::from(is_new(3600)) + per_day * usize::from(is_new(86_400));
        self.last_poll = Some(now);

        // The real daemon counts before it cancels, and does not count again as it drains.
        let draining = count_draining(site);
        let mut whole = 0;
        for index in 0..site.workers.len() {
            let worker = &site.workers[index];
            if worker.free.cores >= settings.width && is_its(worker) {
                whole += 1;
                if worker.drain.is_some() {
                    settings.end_drain(site, index);
                    site.note_command();
                }
            }
        }
        if draining < settings.max_draining && whole < settings.max_whole {
            start_drains(site, allowance, settings.width, Drain::Closed, |worker| {
                worker.free.cores
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hourly_rate_is_split_as_the_daemon_splits_it() {
        let split = |drains_per_hour| Defrag { drains_per_hour, ..Defrag::PUBLISHED }.allowances();
        assert_eq!(
            [60.0, 10.0, 1.0, 0.5].map(split),
            [[10, 0, 0], [1, 4, 0], [0, 1, 0], [0, 0, 12]]
        );
    }
}
