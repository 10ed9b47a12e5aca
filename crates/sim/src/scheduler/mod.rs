//! What decides which job starts where: HTCondor's negotiator, or Slurm's backfill.

mod backfill;
mod negotiator;
mod priority;
mod settings;
mod shares;

use std::cmp::Reverse;

use polder_model::{OfferedJob, Resources, System, Timestamp};

pub use self::settings::Scheduler;
pub(crate) use self::shares::Shares;
use crate::Setup;
use crate::fault::FaultKind;
use crate::site::{Drain, GroupKey, PowerState, Site};
use crate::workload::ClassFacts;

/// What the scheduler keeps between its cycles.
pub(crate) struct Scheduling {
    pub shares: Shares,
    pub priorities: priority::Priorities,
    /// When Slurm's main scheduler last ran or next will, and the site's changes that it has seen.
    main_pass: (Timestamp, u64),
    /// The site's changes when a cycle last started nothing, and the cores and GPUs that it left idle.
    fruitless: Option<(u64, [u64; 2])>,
}

impl Scheduling {
    pub fn new(setup: &Setup, classes: &[ClassFacts]) -> Self {
        Self {
            shares: Shares::new(setup, classes),
            priorities: priority::Priorities::new(setup),
            main_pass: (setup.start - setup.scheduler.cycle, 0),
            fruitless: None,
        }
    }
}

impl Site<'_> {
    /// One negotiation, or one pass of backfill.
    pub fn schedule(&mut self) {
        if self.queue.is_empty() {
            return;
        }
        let before = self.changes;
        let kept_idle = match self.scheduling.fruitless {
            Some((changes, kept_idle)) if changes == before => kept_idle,
            _ => {
                match self.system() {
                    System::Htcondor => self.negotiate(),
                    System::Slurm => self.backfill(),
                }
                [self.cores_kept_idle(false), self.gpus_left_idle()]
            }
        };
        self.scheduling.fruitless = (self.changes == before).then_some((before, kept_idle));
        self.tally.kept_idle(kept_idle, self.now, self.setup.scheduler.cycle);
    }

    /// Whether the scheduler may put a job on a worker at all. Slurm wakes one that sleeps.
    fn is_usable(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        let is_up = match worker.power {
            PowerState::Awake => true,
            PowerState::Asleep | PowerState::Booting { .. } => {
                self.system() == System::Slurm && worker.can_sleep && !worker.is_deaf
            }
            PowerState::Switching { .. } => false,
        };
        is_up
            && !worker.has_owner
            && worker.closed_by.is_none()
            && self.now - worker.booted.max(worker.owner_left.unwrap_or_default())
                >= self.start_delay
            && !self.faults.strikes(FaultKind::AdminDrain, index)
    }

    /// The usable workers with a free core, in the order in which the scheduler fills them.
    fn open_workers(&self) -> Vec<usize> {
        let is_open = |index: &usize| self.workers[*index].free.cores > 0 && self.is_usable(*index);
        let mut open: Vec<usize> = (0..self.workers.len()).filter(is_open).collect();
        self.sort_for_filling(&mut open);
        open
    }

    fn sort_for_filling(&self, workers: &mut [usize]) {
        let sign = if self.setup.scheduler.spreads { -1 } else { 1 };
        workers.sort_by_key(|index| {
            let worker = &self.workers[*index];
            (
                worker.power == PowerState::Asleep,
                !worker.is_awake(),
                sign * i64::from(worker.free.cores),
            )
        });
    }

    /// Whether a usable worker would take a part of such a job into `room`.
    #[inline]
    fn takes(&self, index: usize, key: GroupKey, room: Resources) -> bool {
        let (worker, facts) = (&self.workers[index], &self.classes[key.class as usize]);
        let part = key.request.part(0);
        part.fits_in(room) && worker.size_for(facts, part).fits_in(room) && self.admits(index, key)
    }

    /// The same, if it had the room.
    fn admits(&self, index: usize, key: GroupKey) -> bool {
        let (worker, facts) = (&self.workers[index], &self.classes[key.class as usize]);
        let part = key.request.part(0);
        let is_open = match worker.drain {
            Some(Drain::Closed) => false,
            Some(Drain::PreemptableOnly) => facts.preemptable,
            None => part.cores > 1 || self.now >= worker.wide_only_until,
        };
        is_open
            && self.ends_in_time(index, key)
            && facts.runs_in(worker.os)
            && !(part.cores > 1 && self.faults.strikes(FaultKind::WideJobsRefused, index))
            && worker.lease.as_ref().is_none_or(|lease| lease.admits(facts, key, self.now))
            && worker.hold_at(self.now).is_none_or(|hold| {
                let (request, has_several_nodes) =
                    (worker.size_for(facts, part), key.request.nodes > 1);
                let job = OfferedJob {
                    request,
                    class: &facts.class,
                    is_preemptable: facts.preemptable,
                    has_several_nodes,
                };
                match self.system() {
                    System::Htcondor => hold.admits(worker.free, worker.in_blocks(hold), job),
                    System::Slurm => {
                        !worker.is_shut || hold.wide.lets_in(request, has_several_nodes)
                    }
                }
            })
    }

    fn is_within_quota(&self, key: GroupKey) -> bool {
        u64::from(key.request.total.cores) <= self.scheduling.shares.cores_allowed(key.class)
    }

    /// A worker for each part of such a job, the earliest of `candidates` first. HTCondor may put
    /// several parts on one.
    fn place(&self, key: GroupKey, candidates: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
        let takers = candidates.filter(|index| self.takes(*index, key, self.workers[*index].free));
        let may_share = self.system() == System::Htcondor && key.request.nodes > 1;
        let parts_on = |index: usize| {
            if may_share { key.request.part(0).times_in(self.workers[index].free) } else { 1 }
        };
        let parts = takers.flat_map(|index| std::iter::repeat_n(index, parts_on(index) as usize));
        let nodes: Vec<usize> = parts.take(key.request.nodes as usize).collect();
        (nodes.len() == key.request.nodes as usize).then_some(nodes)
    }

    /// The free GPUs that waiting jobs could use, were there cores and memory beside them.
    fn gpus_left_idle(&self) -> u64 {
        let wanting = self.queue.groups().filter(|(key, _)| key.request.total.gpus > 0);
        let (mut wanted, mut fewest) = (0, u32::MAX);
        for (key, group) in wanting {
            wanted += group.len() as u64 * u64::from(key.request.total.gpus);
            fewest = fewest.min(key.request.part(0).gpus);
        }
        let usable = self
            .workers
            .iter()
            .filter(|worker| wanted > 0 && worker.is_awake() && worker.free.gpus >= fewest);
        usable.map(|worker| u64::from(worker.free.gpus)).sum::<u64>().min(wanted)
    }

    /// The same as [`Self::cores_kept_idle`], with those of the nodes that sleep.
    pub fn cores_kept_from_jobs(&self) -> u64 {
        if self.queue.is_empty() { 0 } else { self.cores_kept_idle(true) }
    }

    /// The free cores that waiting jobs could use now, were nothing held, drained or reserved.
    fn cores_kept_idle(&self, counts_sleepers: bool) -> u64 {
        let open = self.workers.iter().filter(|worker| {
            worker.free.cores > 0 && (counts_sleepers || worker.is_awake()) && !worker.has_owner
        });
        let mut rooms: Vec<_> = open.map(|worker| (worker, worker.free)).collect();
        let most_free = rooms.iter().map(|(_, room)| room.cores).max().unwrap_or(0);
        let mut groups: Vec<_> =
            self.queue.groups().filter(|(key, _)| key.request.part(0).cores <= most_free).collect();
        groups.sort_by_key(|(key, _)| Reverse(key.request.total.cores));
        let mut cores = 0;
        for (key, group) in groups {
            let (facts, part) = (&self.classes[key.class as usize], key.request.part(0));
            let allowed = self.scheduling.shares.cores_allowed(key.class)
                / u64::from(key.request.total.cores);
            let nodes = u64::from(key.request.nodes);
            let mut parts = (group.len() as u64).min(allowed) * nodes;
            rooms.retain(|(_, room)| room.cores > 0);
            if nodes > 1 {
                let room: u64 = rooms.iter().map(|(_, room)| u64::from(part.times_in(*room))).sum();
                parts = parts.min(room / nodes * nodes);
            }
            for (worker, room) in &mut rooms {
                let size = worker.size_for(facts, part);
                if parts > 0 && size.fits_in(*room) && facts.runs_in(worker.os) {
                    let placed = u64::from(size.times_in(*room)).min(parts);
                    *room -= size * placed as u32;
                    parts -= placed;
                    cores += placed * u64::from(size.cores);
                }
            }
        }
        cores
    }
}
