//! The rented machines in one cycle, and the order of the cloud lever's passes.

use std::collections::BTreeMap;

use polder_model::{
    Action, CloudPolicy, Decision, Name, Node, NotRented, PendingReason, Policy, Reason, RentOrder,
    RentedWorker, Resources, Role,
};

use super::budget::RentBudget;
use super::learned::Performance;
use super::memory::CloudMemory;
use super::rental::Rental;
use crate::demand::Ledger;
use crate::input::PlanInput;
use crate::{Memory, Plan};

pub(crate) struct Rentals<'a> {
    pub(super) input: &'a PlanInput<'a>,
    pub(super) policy: &'a CloudPolicy,
    pub(super) memory: CloudMemory,
    pub(super) is_paused: bool,
    /// Whether more than one machine may have been running before this cycle.
    pub(super) has_several: bool,
    pub(super) budget: RentBudget,
    /// For each class of job, the age of the oldest that runs, in the farm's own seconds.
    pub(super) oldest_running: Vec<f64>,
    pub(super) decisions: Vec<Decision>,
    /// The room on each machine on its way that no job has been counted against.
    pub(super) pending_capacity: Vec<(Name, Resources)>,
    /// Why nothing is rented for some groups.
    pub(super) refusals: BTreeMap<usize, NotRented>,
}

impl<'a> Rentals<'a> {
    /// Brings every rental up to date. `None` where there is no cloud.
    pub fn new(input: &'a PlanInput<'a>, memory: &Memory) -> Option<Self> {
        let policy = &input.policy.cloud;
        if !Self::are_any(input.policy, memory) {
            return None;
        }
        let mut rentals = Self {
            input,
            policy,
            memory: CloudMemory::clone(&memory.cloud),
            is_paused: memory.paused,
            has_several: false,
            budget: RentBudget::new(Default::default(), &CloudMemory::default(), input.now),
            oldest_running: oldest_running(input),
            decisions: Vec::new(),
            pending_capacity: Vec::new(),
            refusals: BTreeMap::new(),
        };
        rentals.memory.releasing &= memory.paused;
        rentals.review();
        rentals.budget = RentBudget::new(policy.budget, &rentals.memory, input.now);
        Some(rentals)
    }

    pub fn are_any(policy: &Policy, memory: &Memory) -> bool {
        !policy.cloud.providers.is_empty() || !memory.cloud.rentals.is_empty()
    }

    /// Keeps the ledger from counting on machines that will take no job, and makes ready to count
    /// on those that will.
    pub fn open(&mut self, ledger: &mut Ledger) {
        for worker in &self.input.snapshot.cloud.workers {
            if self.memory.rentals.get(&worker.name).is_some_and(|it| !takes_jobs(it)) {
                ledger.room[worker.node] = Resources::default();
            }
        }
        let incoming = self.memory.rentals.iter().filter(|(_, it)| will_take_jobs(it));
        self.pending_capacity = incoming.map(|(name, _)| (name.clone(), Resources::MOST)).collect();
    }

    /// Ends what is done, and concludes.
    pub fn finish(mut self, ledger: &Ledger, plan: &mut Plan) -> BTreeMap<usize, NotRented> {
        self.end_workers(ledger);
        self.end_required_machines();
        self.update_allow_list();
        self.conclude(plan)
    }

    /// Puts all that was decided into the plan, and returns why nothing is rented for some groups.
    pub fn conclude(mut self, plan: &mut Plan) -> BTreeMap<usize, NotRented> {
        plan.cloud = Some(self.status());
        plan.decisions.append(&mut self.decisions);
        plan.memory.cloud = self.memory.into();
        self.refusals
    }

    /// Gives jobs that only a template matches their true fate on the farm.
    pub fn note_misfits(&self, ledger: &mut Ledger) {
        let snapshot = self.input.snapshot;
        let sleepers = snapshot.machines.iter().flat_map(|machine| &machine.personalities);
        let offers = sleepers.flat_map(|personality| &personality.offers).map(|offer| offer.class);
        let on_the_farm = snapshot.nodes.iter().map(|node| node.class).chain(offers).collect();
        for group in self.refusals.keys().copied() {
            if !ledger.demand[group].fits.intersects(&on_the_farm) {
                ledger.take_over(group, u64::MAX, self.policy.max_wait, PendingReason::NoMatch);
            }
        }
    }

    pub(super) fn decide(&mut self, action: Action, reason: Reason) {
        self.decisions.push(Decision { action, reason });
    }

    pub(super) fn expected_of(&self, order: &RentOrder) -> Option<Performance> {
        self.memory.learned.of_order(order, self.input.policy, self.input.outlook.speeds)
    }

    /// While polder was away, or the pool out of sight, a machine may have joined, worked and left unseen.
    pub(super) fn has_watched(&self) -> bool {
        !self.is_stale()
            && self.memory.reviewed_at.is_within(self.input.policy.lease(), self.input.now)
    }

    pub(super) fn is_stale(&self) -> bool {
        !self.input.snapshot.gaps.is_empty()
    }

    /// The pool's view of it. A restarted machine's ad may be from its last life.
    pub(super) fn in_pool(&self, rental: &Rental) -> Option<(&'a RentedWorker, &'a Node)> {
        let (snapshot, order) = (self.input.snapshot, &rental.order);
        let worker = snapshot.cloud.worker(&order.machine);
        let worker =
            worker.filter(|it| order.restarts.is_none() || it.heard_at > order.ordered_at)?;
        Some((worker, snapshot.nodes.get(worker.node)?))
    }
}

pub(super) fn takes_jobs(rental: &Rental) -> bool {
    rental.phase.is_working() && is_sound(rental)
}

pub(super) fn will_take_jobs(rental: &Rental) -> bool {
    rental.is_incoming() && is_sound(rental) && rental.order.role != Role::Required
}

fn is_sound(rental: &Rental) -> bool {
    rental.ending.is_none() && rental.unlisted_since.is_none() && !rental.phase.is_retired()
}

fn oldest_running(input: &PlanInput) -> Vec<f64> {
    let mut oldest = vec![0.0_f64; input.snapshot.job_classes.len()];
    for (node, speed) in input.snapshot.nodes.iter().zip(input.snapshot.speeds()) {
        for job in &node.running {
            if let Some(oldest) = job.class.and_then(|class| oldest.get_mut(class as usize)) {
                *oldest = oldest.max((input.now - job.started).0 as f64 * speed);
            }
        }
    }
    oldest
}
