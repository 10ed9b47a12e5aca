//! The farm's state, and the events that change it between negotiations.

mod by_hand;
mod guests;
mod negotiate;
mod queue;
mod view;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use polder_model::{Hold, Name, Resources, Seconds, Timestamp};

use crate::fault::{ActiveFaults, FaultKind};
use crate::tally::Tally;
use crate::workload::{Arrivals, ClassFacts};
use crate::{Measures, Setup};
pub use by_hand::ManualFarm;
pub(crate) use guests::{Lease, Rule, Spell};
pub(crate) use queue::GroupKey;
use queue::{Queue, Queued};

/// Stands in for a node's memory where the layout gives none.
const UNLIMITED_MEMORY: u32 = 1 << 30;

pub(crate) struct Farm<'a> {
    setup: &'a Setup,
    pub now: Timestamp,
    pub workers: Vec<Worker>,
    pub faults: ActiveFaults,
    pub tally: Tally,
    pub classes: Vec<ClassFacts>,
    /// For each class, the number of its owner.
    owners: Vec<u32>,
    accounts: Vec<negotiate::Account>,
    arrivals: Arrivals<'a>,
    queue: Queue,
    next_id: u64,
    /// How many times a job has been queued, started or ended.
    events: u64,
    /// The last negotiation, if it started nothing, and the cores that it left idle.
    fruitless: Option<(negotiate::Circumstances, u64)>,
    /// For each source: its waiting jobs, the cores that it uses, and the most that it may.
    waiting: Vec<u64>,
    used_cores: Vec<u64>,
    quotas: Vec<Option<u64>>,
    /// When each running job ends, with its id and worker.
    ends: BinaryHeap<Reverse<(Timestamp, u64, usize)>>,
    /// Recent finished jobs, kept only if polder will be restarted and ask for them.
    history: Option<Vec<(u32, Timestamp, Seconds)>>,
    /// The jobs that have left rented workers since this was last emptied.
    pub spells: Vec<Spell>,
}

#[derive(Default)]

pub(crate) struct Worker {
    pub name: Name,
    pub class: u32,
    pub total: Resources,
    pub free: Resources,
    /// In the order in which their jobs started.
    pub slots: Vec<Slot>,
    pub hold: Option<(Name, Hold)>,
    /// A baseline's drain: no new job starts, except perhaps preemptable ones.
    pub drain: Option<Drain>,
    /// Until when a baseline lets only wide jobs start.
    pub wide_only_until: Timestamp,
    /// It is asleep, or stands for a rented machine that is not in the pool.
    pub is_down: bool,
    pub lease: Option<Box<Lease>>,
    /// When it last joined the pool, or a job left it.
    pub idle_since: Timestamp,
    pub jobs_started: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drain {
    Closed,
    PreemptableOnly,
}

/// A claim and its job. A reused claim keeps its size, even for a smaller job.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    queued: Queued,
    pub size: Resources,
    pub started: Timestamp,
    ends: Timestamp,
    claimed: Timestamp,
    pub preemptable: bool,
}

impl Slot {
    pub fn job_id(&self) -> u64 {
        self.queued.id
    }
}

impl Worker {
    fn hold_at(&self, now: Timestamp) -> Option<&Hold> {
        self.hold.as_ref().map(|(_, hold)| hold).filter(|hold| hold.until > now)
    }
}

impl<'a> Farm<'a> {
    pub fn new(setup: &'a Setup, seed: u64) -> Self {
        let classes = setup.workload.classes();
        let mut numbers = BTreeMap::new();
        let owners =
            classes.iter().map(|facts| number_of(&mut numbers, &facts.class.owner)).collect();
        let accounts = vec![negotiate::Account::default(); numbers.len()];

        let digits = setup.farm.nodes().len().to_string().len();
        let mut sizes = BTreeMap::new();
        let workers = setup.farm.nodes().iter().enumerate().map(|(index, size)| {
            let memory = if size.memory_mib == 0 { UNLIMITED_MEMORY } else { size.memory_mib };
            let total = Resources::new(size.cores, memory);
            Worker {
                name: format!("node{:0digits$}", index + 1).into(),
                class: number_of(&mut sizes, total),
                total,
                free: total,
                idle_since: setup.start,
                ..Worker::default()
            }
        });
        let quotas = setup.workload.quotas(setup.farm.cores());
        Farm {
            setup,
            now: setup.start,
            workers: workers.collect(),
            faults: ActiveFaults::default(),
            tally: Tally::new(setup.counted_from, setup.end),
            owners,
            accounts,
            classes,
            arrivals: Arrivals::new(&setup.workload, setup.farm.cores(), setup.start, seed),
            queue: Queue::default(),
            next_id: 0,
            events: 0,
            fruitless: None,
            waiting: vec![0; quotas.len()],
            used_cores: vec![0; quotas.len()],
            quotas,
            ends: BinaryHeap::new(),
            history: setup
                .faults
                .iter()
                .any(|fault| {
                    matches!(fault.kind, FaultKind::PolderKilled | FaultKind::PolderCrashes)
                })
                .then(Vec::new),
            spells: Vec::new(),
        }
    }

    /// Plays every arrival and every job's end up to a moment.
    pub fn advance_to(&mut self, moment: Timestamp) {
        while let Some(Reverse((at, id, worker))) =
            self.ends.peek().copied().filter(|end| end.0.0 <= moment)
        {
            self.ends.pop();
            self.now = at;
            self.take_arrivals();
            self.end_job(worker, id);
        }
        self.now = moment;
        self.take_arrivals();
        if !self.setup.faults.is_empty() {
            self.faults = ActiveFaults::at(&self.setup.faults, moment - self.setup.start);
            for (index, worker) in self.workers.iter_mut().enumerate() {
                worker.hold.take_if(|_| self.faults.strikes(FaultKind::HoldsForgotten, index));
            }
        }
    }

    /// If nothing runs or waits, when the trace next has a job.
    pub fn quiet_until(&self) -> Option<Timestamp> {
        self.arrivals.next_replayed().filter(|_| self.ends.is_empty() && self.queue.is_empty())
    }

    fn take_arrivals(&mut self) {
        while let Some(job) = self.arrivals.next(self.now, &self.waiting) {
            self.next_id += 1;
            self.enqueue(Queued { id: self.next_id, job, has_run: false, was_cut_off: false });
        }
    }

    fn enqueue(&mut self, queued: Queued) {
        let class = queued.job.class as usize;
        self.events += 1;
        self.waiting[self.classes[class].source] += 1;
        self.queue.push(self.owners[class], queued);
    }

    fn end_job(&mut self, index: usize, id: u64) {
        // The end that was planned for a preempted job's earlier run is stale.
        let now = self.now;
        let is_ending = |slot: &Slot| slot.queued.id == id && slot.ends == now;
        let Some(slot) = self.take_slot(index, is_ending) else { return };
        let job = slot.queued.job;
        self.tally.ran(&job, slot.started, slot.ends);
        self.note_spell(index, &slot, true);
        if let Some(history) = &mut self.history {
            history.push((job.class, now, job.run_time));
        }

        let worker = &self.workers[index];
        let keeps_claim = now - slot.claimed < self.setup.scheduler.claim_life
            && worker.hold_at(now).is_none()
            && worker.drain.is_none();
        if keeps_claim
            && let Some(key) = self.owners_next(self.owners[job.class as usize], index, slot.size)
        {
            self.start(key, index, slot.size, slot.claimed);
        }
    }

    /// Sends a running job back to the queue. Its work so far is lost.
    pub fn vacate(&mut self, index: usize, id: u64) {
        if let Some(slot) = self.take_slot(index, |slot| slot.queued.id == id && slot.preemptable) {
            self.tally.preempted(&slot.queued.job, slot.started, self.now);
            self.enqueue(Queued { has_run: true, ..slot.queued });
        }
    }

    fn take_slot(&mut self, index: usize, is_it: impl Fn(&Slot) -> bool) -> Option<Slot> {
        let worker = &mut self.workers[index];
        let slot = worker.slots.remove(worker.slots.iter().position(is_it)?);
        worker.free += slot.size;
        worker.idle_since = self.now;
        self.events += 1;
        let (class, cores) = (slot.queued.job.class as usize, u64::from(slot.size.cores));
        self.used_cores[self.classes[class].source] -= cores;
        self.accounts[self.owners[class] as usize].cores -= cores;
        Some(slot)
    }

    fn start(&mut self, key: GroupKey, index: usize, size: Resources, claimed: Timestamp) {
        let Some(queued) = self.queue.pop(key) else { return };
        let facts = &self.classes[key.class as usize];
        self.events += 1;
        self.waiting[facts.source] -= 1;
        self.used_cores[facts.source] += u64::from(size.cores);
        self.accounts[key.owner as usize].cores += u64::from(size.cores);
        if !queued.has_run {
            self.tally.waited(&queued.job, Some(self.now));
        }
        let worker = &mut self.workers[index];
        let speed = worker.lease.as_ref().map_or(1.0, |lease| lease.speed);
        let ends = self.now + Seconds((queued.job.run_time.0 as f64 / speed).ceil() as i64);
        worker.free -= size;
        worker.jobs_started += 1;
        worker.slots.push(Slot {
            queued,
            size,
            started: self.now,
            ends,
            claimed,
            preemptable: facts.preemptable,
        });
        self.ends.push(Reverse((ends, queued.id, index)));
    }

    /// How many jobs of at least this many cores wait, and how many run.
    pub fn count_jobs(&self, cores: u32) -> (u64, u64) {
        let waiting = self.queue.groups().filter(|(key, _)| key.size.cores >= cores);
        let running = self
            .workers
            .iter()
            .flat_map(|worker| &worker.slots)
            .filter(|slot| slot.size.cores >= cores);
        (waiting.map(|(_, group)| group.len() as u64).sum(), running.count() as u64)
    }

    pub fn finish(mut self) -> Measures {
        for slot in self.workers.iter().flat_map(|worker| &worker.slots) {
            self.tally.ran(&slot.queued.job, slot.started, slot.ends);
        }
        for queued in self.queue.groups().flat_map(|(_, group)| group).filter(|it| !it.has_run) {
            self.tally.waited(&queued.job, None);
        }
        self.tally.finish(self.setup.farm.cores())
    }
}

fn number_of<K: Ord>(numbers: &mut BTreeMap<K, u32>, key: K) -> u32 {
    let next = numbers.len() as u32;
    *numbers.entry(key).or_insert(next)
}
