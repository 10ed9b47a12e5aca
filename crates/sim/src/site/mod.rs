//! The simulated site on virtual time: its nodes, its queue, and the events that change them.

mod by_hand;
mod drains;
mod jobs;
mod power;
mod provider;
mod queue;
mod worker;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use polder_model::{Name, Resources, Seconds, System, Timestamp};
use rand::rngs::ChaCha8Rng;

pub use self::by_hand::ManualFarm;
use self::drains::Drains;
pub(crate) use self::provider::{Instances, Life};
pub(crate) use self::queue::{GroupKey, Queue, Queued};
pub(crate) use self::worker::{Drain, PowerState, Rule, Slot, Worker};
use crate::fault::{ActiveFaults, FaultKind};
use crate::measures::{Bill, Meter, Tally};
use crate::random::Stream;
use crate::scheduler::Scheduling;
use crate::workload::{Arrivals, ClassFacts};
use crate::{Measures, Setup};

/// Stands in for a node's memory where the layout gives none.
const UNLIMITED_MEMORY: u32 = 1 << 30;

pub(crate) struct Site<'a> {
    pub setup: &'a Setup,
    pub now: Timestamp,
    /// The farm's own, in order of name, and then rented ones.
    pub workers: Vec<Worker>,
    /// The different sizes of the farm's own nodes.
    pub sizes: Vec<Resources>,
    pub classes: Vec<ClassFacts>,
    pub queue: Queue,
    pub scheduling: Scheduling,
    pub instances: Instances,
    pub faults: ActiveFaults,
    pub drains: Drains,
    /// When each command of a roll ends.
    pub commands: BTreeMap<Name, Timestamp>,
    /// How long after a boot, or an owner's visit, a node begins to take jobs.
    pub start_delay: Seconds,
    /// Counts up with all that a scheduler or a manager could notice.
    pub changes: u64,
    /// The class, end and run time of finished jobs, if polder will be restarted and ask for them.
    pub history: Option<Vec<(u32, Timestamp, Seconds)>>,
    pub random: ChaCha8Rng,
    pub tally: Tally,
    pub meter: Meter,
    pub bill: Bill,
    arrivals: Arrivals<'a>,
    next_id: u64,
    events: BinaryHeap<Reverse<(Timestamp, Event)>>,
}

/// Each is for the worker at a position. What was due may since have been called off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    JobEnds {
        id: u64,
        worker: usize,
    },
    SlotFreed {
        id: u64,
        worker: usize,
    },
    ComesUp(usize),
    OwnerGoes(usize),
    OwnerComes(usize),
    /// A restriction on some node runs out.
    Lapse,
    /// Slurm's main scheduler has its turn.
    Schedule,
}

impl<'a> Site<'a> {
    /// Every node begins awake and empty.
    pub fn new(setup: &'a Setup, seed: u64) -> Self {
        let (classes, now) = (setup.workload.classes(&setup.farm), setup.start);
        let limited = |size: &Resources| match size.memory_mib {
            0 => Resources { memory_mib: UNLIMITED_MEMORY, ..*size },
            _ => *size,
        };
        let mut sizes: Vec<Resources> = setup.farm.sizes().map(|size| limited(&size)).collect();
        sizes.sort();
        sizes.dedup();
        let workers = setup.farm.nodes().iter().map(|node| {
            let total = limited(&node.size);
            Worker {
                name: node.name.clone(),
                size_class: sizes.partition_point(|size| *size < total) as u32,
                total,
                free: total,
                can_sleep: setup.levers.power.group_of(&node.name).is_some(),
                joined: now,
                booted: now,
                ..Worker::default()
            }
        });
        let restarts = [FaultKind::PolderKilled, FaultKind::PolderCrashes];
        let mut site = Site {
            setup,
            now,
            workers: workers.collect(),
            sizes,
            queue: Queue::default(),
            scheduling: Scheduling::new(setup, &classes),
            instances: Instances::default(),
            faults: ActiveFaults::default(),
            drains: Drains::new(setup.scheduler.system),
            commands: BTreeMap::new(),
            start_delay: Seconds(0),
            changes: 0,
            history: setup.faults.iter().any(|fault| restarts.contains(&fault.kind)).then(Vec::new),
            random: Stream::Cloud.seeded(seed),
            tally: Tally::new(setup.counted, &classes),
            meter: Meter::new(setup),
            bill: Bill::new(setup.counted),
            arrivals: Arrivals::new(setup, seed),
            classes,
            next_id: 0,
            events: BinaryHeap::new(),
        };
        site.set_up_desktops(seed);
        (0..site.workers.len()).for_each(|index| site.note_change(index));
        site
    }

    pub fn system(&self) -> System {
        self.setup.scheduler.system
    }

    pub fn own_workers(&self) -> &[Worker] {
        &self.workers[..self.setup.farm.nodes().len()]
    }

    /// Plays every arrival and event up to a moment.
    pub fn advance_to(&mut self, moment: Timestamp) {
        let is_slurm = self.system() == System::Slurm;
        loop {
            // HTCondor sees an arrival only when a job ends, or in its next cycle.
            let arrival = if is_slurm { self.arrivals.next_time() } else { None };
            let event = self.events.peek().map(|Reverse((at, _))| *at);
            let Some(at) = arrival.into_iter().chain(event).min().filter(|at| *at <= moment) else {
                break;
            };
            self.now = self.now.max(at);
            self.take_arrivals();
            if event == Some(at)
                && let Some(Reverse((_, event))) = self.events.pop()
            {
                self.handle(event);
            }
            if is_slurm {
                self.ask_for_scheduling();
            }
        }
        self.now = moment;
        self.take_arrivals();
        self.meter.follow_tariff(&self.setup.levers.power, moment);
        if !self.setup.faults.is_empty() {
            self.changes += 1;
            self.faults = ActiveFaults::at(&self.setup.faults, moment - self.setup.start);
            for (index, worker) in self.workers.iter_mut().enumerate() {
                worker.hold.take_if(|_| self.faults.strikes(FaultKind::HoldsForgotten, index));
            }
        }
        self.advance_instances();
    }

    pub fn expect(&mut self, at: Timestamp, event: Event) {
        self.events.push(Reverse((at, event)));
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::JobEnds { id, worker } => self.end_job(worker, id),
            Event::SlotFreed { id, worker } => self.free_spent_slot(worker, id),
            Event::ComesUp(worker) => self.come_up(worker),
            Event::OwnerComes(worker) => self.owner_comes(worker),
            Event::OwnerGoes(worker) => self.owner_goes(worker),
            Event::Lapse => self.changes += 1,
            Event::Schedule => self.start_in_order(),
        }
    }

    fn take_arrivals(&mut self) {
        while let Some(job) = self.arrivals.next(self.now, &self.scheduling.shares) {
            self.submit(job);
        }
    }

    /// Follows every change to a worker.
    pub fn note_change(&mut self, index: usize) {
        self.changes += 1;
        self.meter.update(index, &self.workers[index], self.now);
    }

    /// A manager has changed what a worker takes.
    pub fn note_command(&mut self) {
        self.changes += 1;
        self.tally.count(self.now, |measures| measures.commands += 1);
    }

    pub fn finish(mut self) -> Measures {
        let slots = self.workers.iter().flat_map(|worker| &worker.slots);
        slots.filter(|slot| !slot.is_spent).for_each(|slot| self.tally.ran(slot));
        for queued in self.queue.groups().flat_map(|(_, group)| group) {
            self.tally.waited(&queued.job, queued.waited_by(self.now), queued.has_run);
        }
        self.close_accounts();
        let mut measures = self.tally.finish(self.setup.farm.cores());
        self.meter.finish(self.now, &mut measures);
        self.bill.finish(self.setup.levers.cloud.budget, &mut measures);
        measures
    }
}
