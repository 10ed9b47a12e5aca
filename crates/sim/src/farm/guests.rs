//! Workers that come and go: the farm's own as they sleep and wake, and rented ones.

use std::sync::Arc;

use polder_model::{Admission, JobHints, Market, Name, Resources, Timestamp};

use super::queue::{GroupKey, Queued};
use super::{Farm, Slot, Worker};
use crate::workload::ClassFacts;

/// What sets a rented worker apart.
#[derive(Clone)]
pub(crate) struct Lease {
    pub speed: f64,
    pub market: Market,
    pub open_until: Timestamp,
    pub is_one_slot: bool,
    pub rule: Rule,
}

#[derive(Clone)]
pub(crate) enum Rule {
    /// As in GCPM's images.
    ExactCores(u32),
    /// With the end of its life.
    Admission(Arc<Admission>, Timestamp),
}

/// A job's time on a rented worker.
pub(crate) struct Spell {
    pub class: u32,
    pub cores: u32,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub speed: f64,
    pub has_finished: bool,
}

impl Lease {
    pub fn admits(&self, facts: &ClassFacts, key: GroupKey, now: Timestamp) -> bool {
        now <= self.open_until
            && match &self.rule {
                Rule::ExactCores(cores) => key.size.cores == *cores,
                Rule::Admission(admission, ends_at) => admission.admits(
                    &facts.class,
                    facts.wishes(key),
                    (self.market, self.speed),
                    *ends_at - now,
                ),
            }
    }
}

impl ClassFacts {
    pub fn wishes(&self, key: GroupKey) -> JobHints {
        JobHints {
            output_mib: self.mean_output_mib,
            has_run: key.was_cut_off,
            ..JobHints::default()
        }
    }
}

impl Farm<'_> {
    /// They come first, in order of name.
    pub fn own_workers(&self) -> &[Worker] {
        &self.workers[..self.setup.farm.nodes().len()]
    }

    /// Each group of waiting jobs with its size, in the order of a snapshot's demand.
    pub fn waiting_groups(&self) -> impl Iterator<Item = (GroupKey, usize)> {
        self.queue.groups().map(|(key, group)| (key, group.len()))
    }

    /// Adds a rented worker, and returns its position.
    pub fn admit(&mut self, name: Name, total: Resources, lease: Lease) -> usize {
        let worker = Worker {
            name,
            total,
            free: total,
            lease: Some(lease.into()),
            idle_since: self.now,
            ..Worker::default()
        };
        let vacant =
            self.workers.iter().position(|worker| worker.is_down && worker.lease.is_some());
        let index = vacant.unwrap_or_else(|| {
            self.workers.push(Worker::default());
            self.workers.len() - 1
        });
        self.workers[index] = worker;
        self.events += 1;
        index
    }

    pub fn bring_up(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        (worker.is_down, worker.free, worker.idle_since) = (false, worker.total, self.now);
        self.events += 1;
    }

    /// Takes a worker out of the pool whatever is on it, and returns how many jobs must run again.
    pub fn take_down(&mut self, index: usize) -> usize {
        let mut jobs = 0;
        while let Some(slot) = self.take_slot(index, |_| true) {
            self.tally.preempted(&slot.queued.job, slot.started, self.now);
            self.note_spell(index, &slot, false);
            self.enqueue(Queued { has_run: true, was_cut_off: true, ..slot.queued });
            jobs += 1;
        }
        let worker = &mut self.workers[index];
        (worker.is_down, worker.free, worker.hold) = (true, Resources::default(), None);
        self.events += 1;
        jobs
    }

    /// Something that the negotiator cannot see by itself has changed.
    pub fn stir(&mut self) {
        self.events += 1;
    }

    pub(super) fn note_spell(&mut self, index: usize, slot: &Slot, has_finished: bool) {
        if let Some(lease) = &self.workers[index].lease {
            let (job, started) = (slot.queued.job, slot.started);
            self.spells.push(Spell {
                class: job.class,
                cores: job.size.cores,
                started,
                ended: self.now,
                speed: lease.speed,
                has_finished,
            });
        }
    }
}
