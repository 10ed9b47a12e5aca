//! The negotiator, after HTCondor's: a node gets one match a cycle, the tightest fit first, and the
//! owner who got it may claim what is left over.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use polder_model::Resources;

use super::queue::GroupKey;
use super::{Drain, Farm};
use crate::Order;
use crate::fault::FaultKind;

/// HTCondor's default `PRIORITY_HALFLIFE`.
const USAGE_HALF_LIFE_S: f64 = 86_400.0;

/// An owner's use of the farm.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    pub cores: u64,
    /// The cores used lately, with the past fading.
    usage: f64,
}

pub(super) type Circumstances = [u64; 3];

/// Lower is served sooner: width if wide jobs go first, then recent usage, then age.
type Priority = (Reverse<u32>, u64, u64);

impl Farm<'_> {
    pub fn negotiate(&mut self) {
        let cycle = self.setup.scheduler.cycle;
        if self.setup.scheduler.order == Order::FairShare {
            let kept = 0.5_f64.powf(cycle.0 as f64 / USAGE_HALF_LIFE_S);
            for account in &mut self.accounts {
                account.usage = account.usage * kept + account.cores as f64 * (1.0 - kept);
            }
        }
        if self.queue.is_empty() {
            return;
        }

        let before = self.circumstances();
        let kept_idle = match self.fruitless {
            Some((circumstances, kept_idle))
                if circumstances == before && self.setup.faults.is_empty() =>
            {
                kept_idle
            }
            _ => {
                self.match_jobs();
                self.cores_kept_idle()
            }
        };
        self.fruitless = (self.circumstances() == before).then_some((before, kept_idle));
        self.tally.kept_idle(kept_idle, self.now, cycle);
    }

    /// While these figures stay the same, a negotiation that started nothing would do so again.
    /// That is most cycles of a trace.
    fn circumstances(&self) -> Circumstances {
        let restrictions = self.workers.iter().map(|worker| {
            let is_held = worker.hold_at(self.now).is_some();
            u64::from(is_held)
                + u64::from(worker.drain.is_some())
                + u64::from(worker.wide_only_until > self.now)
        });
        [self.events, self.tally.commands, restrictions.sum()]
    }

    fn match_jobs(&mut self) {
        let mut unmatched: Vec<usize> =
            (0..self.workers.len()).filter(|it| self.workers[*it].free.cores > 0).collect();
        unmatched.sort_by_key(|index| self.workers[*index].free.cores);
        let most_free = unmatched.last().map_or(0, |index| self.workers[*index].free.cores);
        let groups = self.queue.groups().filter(|(key, _)| key.size.cores <= most_free);
        let mut turns: BinaryHeap<_> =
            groups.map(|(key, group)| Reverse((self.priority(key, group[0].id), key))).collect();
        while let Some(Reverse((priority, key))) = turns.pop() {
            let Some(present) = self.queue.first(key).map(|first| self.priority(key, first.id))
            else {
                continue;
            };
            if present == priority {
                let takes = |index: &usize| self.takes(*index, key, self.workers[*index].free);
                let Some(position) = unmatched.iter().position(takes) else { continue };
                let index = unmatched.remove(position);
                let mut next = Some(key);
                while let Some(key) = next {
                    let worker = &self.workers[index];
                    let is_whole = worker.lease.as_ref().is_some_and(|lease| lease.is_one_slot);
                    self.start(
                        key,
                        index,
                        if is_whole { worker.total } else { key.size },
                        self.now,
                    );
                    next = self.owners_next(key.owner, index, self.workers[index].free);
                }
            }
            turns.push(Reverse((present, key)));
        }
    }

    fn priority(&self, key: GroupKey, first_id: u64) -> Priority {
        let scheduler = &self.setup.scheduler;
        let width = if scheduler.wide_first { key.size.cores } else { 0 };
        let account = &self.accounts[key.owner as usize];
        // Present cores count too, as the negotiator shares each cycle's slots by priority.
        let usage = if scheduler.order == Order::FairShare {
            account.usage as u64 + account.cores
        } else {
            0
        };
        (Reverse(width), usage, first_id)
    }

    /// The owner's first group that the worker would take into `room`.
    pub(super) fn owners_next(
        &self,
        owner: u32,
        index: usize,
        room: Resources,
    ) -> Option<GroupKey> {
        if room.cores == 0 {
            return None;
        }
        let groups = self.queue.groups_of(owner).filter(|(key, _)| self.takes(index, *key, room));
        groups.min_by_key(|(key, first_id)| self.priority(*key, *first_id)).map(|(key, _)| key)
    }

    fn takes(&self, index: usize, key: GroupKey, room: Resources) -> bool {
        if !key.size.fits_in(room) || self.quota_left(key.class) < u64::from(key.size.cores) {
            return false;
        }
        let (worker, facts) = (&self.workers[index], &self.classes[key.class as usize]);
        let is_wide = key.size.cores > 1;
        let is_open = match worker.drain {
            Some(Drain::Closed) => false,
            Some(Drain::PreemptableOnly) => facts.preemptable,
            None => is_wide || self.now >= worker.wide_only_until,
        };
        let is_struck = self.faults.strikes(FaultKind::AdminDrain, index)
            || (is_wide && self.faults.strikes(FaultKind::WideJobsRefused, index));
        is_open
            && !is_struck
            && !worker.is_down
            && worker.lease.as_ref().is_none_or(|lease| lease.admits(facts, key, self.now))
            && worker.hold_at(self.now).is_none_or(|hold| {
                let sizes = worker.slots.iter().map(|slot| slot.size);
                let in_blocks = sizes.filter(|size| hold.wide.is_met_by(*size)).sum();
                hold.admits(worker.free, in_blocks, key.size, &facts.class, facts.preemptable)
            })
    }

    fn quota_left(&self, class: u32) -> u64 {
        let source = self.classes[class as usize].source;
        self.quotas[source].map_or(u64::MAX, |quota| quota.saturating_sub(self.used_cores[source]))
    }

    /// The free cores that waiting jobs could use now, were nothing held or drained.
    fn cores_kept_idle(&self) -> u64 {
        let mut rooms: Vec<Resources> =
            self.workers.iter().map(|worker| worker.free).filter(|it| it.cores > 0).collect();
        let most_free = rooms.iter().map(|room| room.cores).max().unwrap_or(0);
        let mut groups: Vec<_> =
            self.queue.groups().filter(|(key, _)| key.size.cores <= most_free).collect();
        groups.sort_by_key(|(key, _)| Reverse(key.size.cores));
        let mut cores = 0;
        for (key, group) in groups {
            let mut jobs =
                (group.len() as u64).min(self.quota_left(key.class) / u64::from(key.size.cores));
            for room in rooms.iter_mut().filter(|room| room.cores >= key.size.cores) {
                let placed = u64::from(key.size.times_in(*room)).min(jobs);
                *room -= key.size * placed as u32;
                jobs -= placed;
                cores += placed * u64::from(key.size.cores);
            }
        }
        cores
    }
}
