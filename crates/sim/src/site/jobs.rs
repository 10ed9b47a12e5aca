//! A job's way from the queue to its nodes, and off them again.

use polder_model::{Resources, Seconds, System, Timestamp};

use super::{Event, GroupKey, PowerState, Queued, Site, Slot};
use crate::workload::{ClassFacts, Job};

impl Site<'_> {
    pub fn submit(&mut self, job: Job) {
        self.next_id += 1;
        let (id, since, waited) = (self.next_id, job.submitted, Seconds(0));
        self.enqueue(Queued { id, job, since, waited, has_run: false, was_cut_off: false });
    }

    fn enqueue(&mut self, queued: Queued) {
        self.changes += 1;
        let account = self.scheduling.shares.note_queued(&queued.job);
        self.queue.push(account, queued, self.drains.limit_of(&queued.job));
    }

    /// Starts a waiting job, with a part on each of `nodes`. Those that sleep are woken for it.
    pub fn start(&mut self, key: GroupKey, id: u64, nodes: &[usize]) {
        let facts = &self.classes[key.class as usize];
        let size = |(part, index): (u32, &usize)| {
            (*index, self.workers[*index].size_for(facts, key.request.part(part)))
        };
        let parts: Vec<_> = (0..).zip(nodes).map(size).collect();
        self.run(key, id, &parts, self.now);
    }

    fn run(&mut self, key: GroupKey, id: u64, parts: &[(usize, Resources)], claimed: Timestamp) {
        let Some(mut queued) = self.queue.take(key, id) else { return };
        let (started, mut ready, mut speed) = (self.now, self.now, 1.0);
        for (index, _) in parts {
            if self.workers[*index].power == PowerState::Asleep {
                self.wake(*index);
            }
            if let PowerState::Booting { until } = self.workers[*index].power {
                ready = ready.max(until);
            }
            speed = self.workers[*index].lease.as_ref().map_or(speed, |lease| lease.speed);
        }
        let begins = ready + self.setup.scheduler.start_time;
        let ends = begins + Seconds((queued.job.run_time.0 as f64 / speed).ceil() as i64);
        (queued.waited, queued.has_run) = (queued.waited_by(begins), true);
        self.scheduling.shares.note_unqueued(&queued.job);
        let priority = self.job_priority(key, &queued);
        let ClassFacts { preemptable, whole_node, .. } = self.classes[key.class as usize];
        for (part, &(index, size)) in parts.iter().enumerate() {
            let (is_first, is_spent) = (part == 0, false);
            let worker = &mut self.workers[index];
            let used_cores =
                if whole_node { size.cores } else { key.request.part(part as u32).cores };
            let is_rented = worker.lease.is_some();
            worker.free -= size;
            worker.jobs_started += 1;
            worker.slots.push(Slot {
                queued,
                priority,
                size,
                used_cores,
                is_rented,
                claimed,
                started,
                begins,
                ends,
                preemptable,
                is_first,
                is_spent,
            });
            self.scheduling.shares.charge(key.class, size.cores.into(), started);
            self.expect(ends, Event::JobEnds { id, worker: index });
            self.note_change(index);
        }
    }

    pub(super) fn end_job(&mut self, index: usize, id: u64) {
        // The end that was planned for a preempted job's earlier run is stale.
        let (now, scheduler) = (self.now, &self.setup.scheduler);
        let is_ending = |slot: &Slot| slot.queued.id == id && slot.ends == now && !slot.is_spent;
        let Some(position) = self.workers[index].slots.iter().position(is_ending) else { return };
        let slot = self.take_slot(index, position);
        let job = slot.queued.job;
        self.tally.ran(&slot);
        self.bill_work(index, &slot, true);
        if let Some(history) = self.history.as_mut().filter(|_| slot.is_first) {
            history.push((job.class, now, job.run_time));
        }

        let worker = &self.workers[index];
        let keeps_claim = scheduler.system == System::Htcondor
            && job.request.nodes == 1
            && now - slot.claimed < scheduler.claim_life
            && worker.hold_at(now).is_none()
            && worker.drain.is_none();
        let account = self.scheduling.shares.account_of(job.class);
        if keeps_claim && let Some((key, id)) = self.next_of(account, index, slot.size, u64::MAX) {
            self.run(key, id, &[(index, slot.size)], slot.claimed);
        } else if scheduler.lag > Seconds(0) {
            let worker = &mut self.workers[index];
            worker.free -= slot.size;
            worker.slots.insert(position, Slot { is_spent: true, ..slot });
            self.scheduling.shares.charge(job.class, slot.size.cores.into(), now);
            self.expect(now + scheduler.lag, Event::SlotFreed { id, worker: index });
            self.note_change(index);
        }
    }

    pub(super) fn free_spent_slot(&mut self, index: usize, id: u64) {
        let is_it = |slot: &Slot| slot.queued.id == id && slot.is_spent;
        if let Some(position) = self.workers[index].slots.iter().position(is_it) {
            self.take_slot(index, position);
        }
    }

    /// Sends a job that allows it back to the queue. Its work so far is lost.
    pub fn vacate(&mut self, index: usize, id: u64) {
        let is_it = |slot: &Slot| slot.queued.id == id && slot.preemptable;
        if let Some(position) = self.workers[index].slots.iter().position(is_it) {
            self.requeue(index, position);
        }
    }

    /// Sends all of a worker's jobs back to the queue, to run again from their start, and counts them.
    pub(super) fn evict(&mut self, index: usize) -> u64 {
        let mut jobs = 0;
        while !self.workers[index].slots.is_empty() {
            jobs += u64::from(self.requeue(index, 0));
        }
        jobs
    }

    /// Returns whether the slot still had a job.
    fn requeue(&mut self, index: usize, position: usize) -> bool {
        let slot = self.take_slot(index, position);
        if slot.is_spent {
            return false;
        }
        self.tally.preempted(&slot, self.now);
        self.bill_work(index, &slot, false);
        let others = if slot.queued.job.request.nodes > 1 { self.workers.len() } else { 0 };
        for other in 0..others {
            let is_part = |part: &Slot| part.queued.id == slot.queued.id;
            while let Some(position) = self.workers[other].slots.iter().position(is_part) {
                let part = self.take_slot(other, position);
                self.tally.preempted(&part, self.now);
            }
        }
        let was_cut_off = slot.queued.was_cut_off || slot.is_rented;
        self.enqueue(Queued { since: self.now.max(slot.begins), was_cut_off, ..slot.queued });
        true
    }

    fn take_slot(&mut self, index: usize, position: usize) -> Slot {
        let worker = &mut self.workers[index];
        let slot = worker.slots.remove(position);
        worker.free += slot.size;
        worker.job_left = Some(self.now);
        self.scheduling.shares.charge(slot.queued.job.class, -i64::from(slot.size.cores), self.now);
        self.note_change(index);
        slot
    }

    fn bill_work(&mut self, index: usize, slot: &Slot, has_finished: bool) {
        if let Some(lease) = &self.workers[index].lease {
            let output = self.classes[slot.queued.job.class as usize].output_mib_per_core_hour;
            let egress = lease.usd_per_gib_sent * output / 1024.0 * lease.speed;
            self.bill.work(slot, self.now, has_finished.then_some(egress));
        }
    }

    /// How many jobs of at least this many cores wait, and how many run.
    pub fn count_jobs(&self, cores: u32) -> (u64, u64) {
        let waiting = self.queue.groups().filter(|(key, _)| key.request.total.cores >= cores);
        let slots = self.workers.iter().flat_map(|worker| &worker.slots);
        let running = slots.filter(|slot| slot.is_first && slot.size.cores >= cores);
        (waiting.map(|(_, group)| group.len() as u64).sum(), running.count() as u64)
    }
}
