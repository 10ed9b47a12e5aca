//! Slurm's backfill. In order of priority, each job starts now or reserves whole nodes from when it
//! could, going by the time limits that jobs declare. No later job may delay a reservation.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use polder_model::{Resources, Seconds, Timestamp};

use crate::site::{GroupKey, Site, Worker};

/// Slurm's `bf_max_job_array_resv`, which keeps one long array from hiding all other jobs.
const RESERVATIONS_FOR_A_GROUP: u64 = 20;

#[derive(Clone, Copy)]
struct Waiting {
    key: GroupKey,
    id: u64,
    time_limit: Seconds,
}

/// One node's future.
#[derive(Clone, Default)]
struct Timeline {
    /// What is free from each moment on, if running jobs end at their limits. Made when first needed.
    free: Option<Vec<(Timestamp, Resources)>>,
    /// In order of time.
    reservations: Vec<(Timestamp, Timestamp)>,
}

impl Timeline {
    /// When the running jobs will have left room for `size`.
    fn has_room_at(
        &mut self,
        worker: &Worker,
        size: Resources,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if size.fits_in(worker.free) {
            return Some(now);
        }
        let steps = self.free.get_or_insert_with(|| {
            let ends = worker.slots.iter().map(|slot| {
                let end =
                    if slot.is_spent { now } else { slot.begins + slot.queued.job.time_limit };
                (end.max(now + Seconds(1)), slot.size)
            });
            let mut steps: Vec<_> = ends.collect();
            steps.sort_unstable_by_key(|(end, _)| *end);
            let mut free = worker.free;
            for (_, size) in &mut steps {
                free += *size;
                *size = free;
            }
            steps
        });
        steps.get(steps.partition_point(|(_, free)| !size.fits_in(*free))).map(|(at, _)| *at)
    }

    /// The first moment from `from` on at which the node is unreserved for so long.
    fn first_gap(&self, from: Timestamp, length: Seconds) -> Timestamp {
        self.reservations.iter().fold(from, |start, (begins, ends)| {
            if start + length <= *begins { start } else { start.max(*ends) }
        })
    }
}

impl Site<'_> {
    pub(super) fn backfill(&mut self) {
        let pending = self.scheduling.main_pass;
        self.start_in_order();
        self.scheduling.main_pass = pending;
        let mut open = self.open_workers();
        if open.is_empty() {
            return;
        }
        let mut timelines = vec![Timeline::default(); self.workers.len()];
        let mut jobs = self.first_in_line(&open);
        let (mut position, mut room_times) = (0, BTreeMap::new());
        loop {
            // A reservation matters only to a later job that could start now.
            while jobs.len() > position
                && self.place_now(jobs[jobs.len() - 1], &open, &timelines).is_none()
            {
                jobs.pop();
            }
            let Some(&job) = jobs.get(position) else { return };
            position += 1;
            if let Some(nodes) = self.place_now(job, &open, &timelines) {
                self.start(job.key, job.id, &nodes);
                nodes.into_iter().for_each(|index| timelines[index].free = None);
                room_times.clear();
                open.retain(|index| self.workers[*index].free.cores > 0);
                self.sort_for_filling(&mut open);
            } else if self.is_within_quota(job.key) {
                let times = room_times
                    .entry(job.key)
                    .or_insert_with(|| self.room_times(job.key, &mut timelines));
                self.reserve(job, times, &mut timelines);
            }
        }
    }

    /// The jobs that one pass looks at, in order.
    fn first_in_line(&mut self, open: &[usize]) -> Vec<Waiting> {
        let free: u64 = open.iter().map(|index| u64::from(self.workers[*index].free.cores)).sum();
        let firsts = self.first_turns().into_iter();
        let mut turns: BinaryHeap<_> =
            firsts.map(|Reverse((turn, key))| Reverse((turn, key, 0))).collect();
        let mut jobs = Vec::new();
        while let Some(Reverse((_, key, position))) =
            turns.pop().filter(|_| jobs.len() < self.setup.scheduler.backfill_jobs)
        {
            let Some(queued) = self.queue.get(key, position).filter(|_| self.is_within_quota(key))
            else {
                continue;
            };
            jobs.push(Waiting { key, id: queued.id, time_limit: queued.job.time_limit });
            let most = free / u64::from(key.request.total.cores) + RESERVATIONS_FOR_A_GROUP;
            let next = self.queue.get(key, position + 1).filter(|_| (position as u64) < most);
            turns.extend(next.map(|next| Reverse((self.turn_of(key, next), key, position + 1))));
        }
        jobs
    }

    fn place_now(
        &self,
        job: Waiting,
        open: &[usize],
        timelines: &[Timeline],
    ) -> Option<Vec<usize>> {
        let is_unreserved = |index: &usize| {
            timelines[*index]
                .reservations
                .first()
                .is_none_or(|(begins, _)| self.now + job.time_limit <= *begins)
        };
        self.place(job.key, open.iter().copied().filter(is_unreserved))
            .filter(|_| self.is_within_quota(job.key))
    }

    /// When each node that would take such a job has room for it, the earliest first.
    fn room_times(&self, key: GroupKey, timelines: &mut [Timeline]) -> Vec<(Timestamp, usize)> {
        let (facts, part) = (&self.classes[key.class as usize], key.request.part(0));
        let takers = self.workers.iter().enumerate().filter(|(index, worker)| {
            part.fits_in(worker.total) && self.is_usable(*index) && self.admits(*index, key)
        });
        let times = takers.filter_map(|(index, worker)| {
            let at = timelines[index].has_room_at(worker, worker.size_for(facts, part), self.now);
            Some((at?, index))
        });
        let mut times: Vec<_> = times.collect();
        times.sort_unstable();
        times
    }

    fn reserve(&self, job: Waiting, room_times: &[(Timestamp, usize)], timelines: &mut [Timeline]) {
        let (nodes, time_limit) = (job.key.request.nodes as usize, job.time_limit);
        if room_times.len() < nodes {
            return;
        }
        // The last of the earliest nodes sets the start, which the others may no longer suit.
        let (mut start, mut earliest) = (self.now, BinaryHeap::with_capacity(nodes + 1));
        loop {
            earliest.clear();
            for &(at, index) in room_times {
                if earliest.len() == nodes && earliest.peek() < Some(&(at, index)) {
                    break;
                }
                earliest.push((timelines[index].first_gap(start.max(at), time_limit), index));
                if earliest.len() > nodes {
                    earliest.pop();
                }
            }
            let latest = earliest.peek().map_or(start, |(at, _)| *at);
            if std::mem::replace(&mut start, latest) == latest || nodes == 1 {
                break;
            }
        }
        if self.setup.scheduler.backfill_window.is_none_or(|window| start - self.now <= window) {
            for (_, index) in &earliest {
                let reservations = &mut timelines[*index].reservations;
                reservations.insert(
                    reservations.partition_point(|(begins, _)| *begins < start),
                    (start, start + time_limit),
                );
            }
        }
    }
}
