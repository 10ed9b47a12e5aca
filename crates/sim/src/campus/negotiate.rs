//! A campus's negotiator: the tightest fit first, and a match claims all that is left of its PC.

use polder_model::Resources;

use super::diary::Kind;
use super::pool::{Pool, State};
use crate::FaultKind;

impl Pool {
    pub fn negotiate(&mut self) {
        for kind in self.kinds_in_order() {
            let mut takers: Vec<usize> =
                (0..self.pcs.len()).filter(|index| self.takes(*index, kind)).collect();
            takers.sort_by_key(|index| self.pcs[*index].free.cores);
            for index in takers {
                while !self.queues[kind.index()].is_empty() && self.takes(index, kind) {
                    self.start(index, kind, self.now);
                }
            }
        }
    }

    /// Matches the jobs that still wait with offline `ads`, in order, which only marks those PCs.
    pub fn match_offline_ads(&mut self, mut ads: Vec<usize>, depth_first: bool) {
        for kind in self.kinds_in_order() {
            let mut jobs = self.queues[kind.index()].len();
            ads.retain(|&index| {
                let is_matched = jobs > 0 && self.pcs[index].os == kind.os;
                if is_matched {
                    let fitting = self.size_on(index, kind).times_in(self.pcs[index].total);
                    jobs = jobs.saturating_sub(if depth_first { fitting as usize } else { 1 });
                    self.pcs[index].is_wanted = true;
                }
                !is_matched
            });
        }
    }

    pub fn takes(&self, index: usize, kind: Kind) -> bool {
        let pc = &self.pcs[index];
        pc.state == State::Awake
            && pc.os == kind.os
            && !pc.has_owner
            && pc.closed_by.is_none()
            && self.size_on(index, kind).fits_in(pc.free)
            && self.now - pc.booted.max(pc.owner_left.unwrap_or_default()) >= self.start_delay
            && !self.faults.strikes(FaultKind::AdminDrain, index)
    }

    pub fn size_on(&self, index: usize, kind: Kind) -> Resources {
        if kind.is_whole { self.pcs[index].total } else { self.campus.job_size() }
    }

    /// The kinds that have jobs waiting, in the order in which they are served.
    fn kinds_in_order(&self) -> Vec<Kind> {
        let oldest = |kind: &Kind| self.queues[kind.index()].first();
        let mut kinds: Vec<Kind> =
            Kind::ALL.into_iter().filter(|it| oldest(it).is_some()).collect();
        kinds
            .sort_by_key(|kind| (self.campus.scheduler.wide_first && !kind.is_whole, oldest(kind)));
        kinds
    }
}
