//! How sites empty nodes today. No job is evicted.

use polder_model::{Downtime, DowntimeCause, DrainMethod, Name, Seconds, Timestamp};

use crate::Works;
use crate::site::{PowerState, Site, Worker};
use crate::works::caps;

#[derive(Clone, Copy, Debug)]
pub enum Drainer {
    /// Closes nodes so long before a downtime. For a cap, it closes just so many, and they sleep.
    FixedTime { ahead: Seconds, nodes: usize },
    /// Takes a job only if this part of its declared time would end before the downtime.
    DeclaredTime { share: f64 },
    /// `condor_drain`, for as many nodes at once as the roll allows.
    OneByOne(NextNode),
}

/// Which node a script drains next.
#[derive(Clone, Copy, Debug)]
pub enum NextNode {
    ByName,
    /// The one with the fewest jobs, and so the most wide or free cores.
    FewestJobs,
    /// The one whose jobs have run for the least, as `condor_defrag` ranks by default.
    YoungestJobs,
    /// The one whose jobs have run for longest, and so may be nearest to their ends.
    OldestJobs,
}

pub(super) struct DrainerState {
    drainer: Drainer,
    works: Works,
    /// When each downtime or cap is announced, when it begins and when it ends, the next last.
    coming: Vec<(Timestamp, Timestamp, Timestamp)>,
}

impl DrainerState {
    pub fn new(drainer: Drainer, works: Works, site: &mut Site) -> Self {
        site.drains.method = DrainMethod::TimeLimit;
        site.drains.declared_share =
            Some(if let Drainer::DeclaredTime { share } = drainer { share } else { 0.0 });
        let setup = site.setup;
        let downtimes = works
            .downtimes(setup)
            .into_iter()
            .map(|(asked, at)| (asked, at, at + setup.scheduler.cycle));
        let mut coming = Vec::from_iter(
            downtimes
                .chain(caps(setup).into_iter().map(|(from, until, _)| (setup.start, from, until))),
        );
        coming.reverse();
        Self { drainer, works, coming }
    }

    pub fn tick(&mut self, site: &mut Site) {
        let (now, all) = (site.now, site.own_workers().len());
        let (ahead, nodes) = match (self.drainer, self.works) {
            (Drainer::OneByOne(next), Works::Roll { max }) => {
                return roll(site, next, max as usize);
            }
            (Drainer::FixedTime { ahead, nodes }, _) => (ahead, nodes.min(all)),
            _ => (Seconds(0), all),
        };
        self.coming.pop_if(|(.., until)| *until <= now);
        let next = self.coming.last().copied().filter(|(asked, ..)| *asked <= now);
        let downtime = next.map(|(_, from, until)| Downtime {
            from: from - ahead,
            until: Some(until),
            cause: DowntimeCause::Drain,
        });
        for index in 0..nodes {
            site.set_downtimes_of(index, downtime.as_slice());
            let is_closed = downtime.is_some_and(|downtime| downtime.contains(now));
            match (self.works, site.workers[index].power) {
                (Works::Caps, PowerState::Awake) if is_closed && site.workers[index].is_idle() => {
                    site.sleep(index)
                }
                (Works::Caps, PowerState::Asleep) if !is_closed => site.wake(index),
                _ => {}
            }
        }
    }
}

fn roll(site: &mut Site, next: NextNode, max: usize) {
    let now = site.now;
    if now < site.setup.counted.from {
        return;
    }
    let id = |worker: &Worker| Name::from(format!("{}-command", worker.name));
    let mut waiting = Vec::new();
    for index in 0..site.own_workers().len() {
        let worker = &site.workers[index];
        match (site.commands.get(&id(worker)), worker.downtimes.is_empty()) {
            (Some(ends), _) if *ends <= now => site.set_downtimes_of(index, &[]),
            (None, true) => waiting.push(index),
            (None, false) if worker.is_idle() => site.run_command(index, &id(worker), true),
            _ => {}
        }
    }
    let room = max
        .saturating_sub(site.workers.iter().filter(|worker| !worker.downtimes.is_empty()).count());
    waiting.sort_by_cached_key(|index| {
        let slots = &site.workers[*index].slots;
        let run_so_far: i64 =
            slots.iter().map(|slot| (now - slot.started).0 * i64::from(slot.size.cores)).sum();
        let rank = match next {
            NextNode::ByName => 0,
            NextNode::FewestJobs => slots.len() as i64,
            NextNode::YoungestJobs => run_so_far,
            NextNode::OldestJobs => -run_so_far,
        };
        (!slots.is_empty(), rank)
    });
    for index in waiting.into_iter().take(room) {
        site.set_downtimes_of(
            index,
            &[Downtime { from: now, until: None, cause: DowntimeCause::Roll }],
        );
    }
}
