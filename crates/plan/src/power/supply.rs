//! Serves jobs from machines: those on their way, then the cheapest to wake or switch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use polder_model::{Demand, Offer, PendingReason, Reason, Resources, StaysAsleep};

use super::fleet::Fleet;
use super::memory::Phase;
use super::pack::PendingCapacity;
use crate::demand::{DemandOrder, Ledger, Packed, taken_by_each};

/// Where no figure is given all machines count alike, so that the fewest are woken.
const ASSUMED_WATTS: f64 = 100.0;

/// The ways to get a machine, the most desirable first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Wake,
    Switch,
    WakeThenSwitch,
    /// A machine that has failed before is tried only when no other will do.
    WakeDoubtful,
}

/// Machines that differ in nothing but their disks, as candidates for one personality.
struct Kind {
    way: Order,
    personality: usize,
    /// The best is last.
    machines: Vec<usize>,
}

/// A machine, and what ordering it would bring.
struct Choice {
    way: Order,
    watts_per_core: f64,
    pending: PendingCapacity,
    taken: Vec<Packed>,
}

impl Fleet<'_> {
    /// Keeps the ledger from counting on machines that will take no job.
    pub fn withhold_room(&self, ledger: &mut Ledger) {
        for (index, tracked) in self.tracked.iter().enumerate() {
            if tracked.phase != Phase::Awake || tracked.unused_at.is_some() {
                for node in self.node_indices(index) {
                    ledger.room[*node] = Resources::default();
                }
            }
        }
    }

    /// Serves wide jobs. `cheaper` has its turn after the machines on their way, and before any more.
    pub fn serve_wide(&mut self, ledger: &mut Ledger, cheaper: impl FnOnce(&Self, &mut Ledger)) {
        if self.tracked.is_empty() {
            return;
        }
        // Even free room that could not be held is better than more machines.
        let (nodes, now) = (&self.input.snapshot.nodes, self.input.now);
        let managed = (0..self.tracked.len()).flat_map(|index| self.node_indices(index));
        for &node in managed.filter(|node| nodes[**node].holder(now).is_none()) {
            ledger.fill_room_with_wide(node, &nodes[node], |_| true);
        }
        // A job of several nodes may have some of them among those that never sleep.
        if !self.input.policy.holds.is_enabled() {
            for (index, node) in nodes.iter().enumerate() {
                ledger.fill_room_with_wide(index, node, Demand::has_several_nodes);
            }
        }
        self.serve(ledger.wide.order.clone(), true, ledger, cheaper);
    }

    pub fn serve_rest(&mut self, ledger: &mut Ledger) {
        if !self.tracked.is_empty() {
            // Starved jobs have had their turn.
            let rest = ledger.all.order.iter().filter(|group| !self.input.is_starved[**group]);
            self.serve(rest.copied().collect(), false, ledger, |_, _| {});
        }
    }

    fn serve(
        &mut self,
        mut groups: Vec<usize>,
        are_wide: bool,
        ledger: &mut Ledger,
        cheaper: impl FnOnce(&Self, &mut Ledger),
    ) {
        groups.retain(|group| ledger.unmet(*group) > 0);
        if groups.is_empty() {
            return;
        }
        let demand = ledger.demand;
        let is_worth_it = |group: &usize| self.not_worth_it(&demand[*group]).is_none();
        let (worthy, others): (Vec<_>, Vec<_>) = groups.into_iter().partition(is_worth_it);
        let mut queue = DemandOrder::new(worthy.clone());
        let mut incoming = std::mem::take(&mut self.incoming);
        for pending in &mut incoming {
            let taken = pending.fill(&mut queue, ledger);
            self.promise(pending, &taken, ledger);
        }
        self.incoming = incoming;
        cheaper(self, ledger);
        if others.is_empty() && worthy.iter().all(|group| ledger.unmet(*group) == 0) {
            return;
        }

        let (mut kinds, refusals) = self.candidates(are_wide, ledger);
        for &group in &worthy {
            while ledger.unmet(group) > 0 && self.serve_one(group, &mut kinds, &mut queue, ledger) {
            }
        }
        for group in worthy.into_iter().chain(others) {
            if ledger.unmet(group) > 0 {
                self.explain(group, &kinds, &refusals, ledger);
            }
        }
    }

    /// Orders the machine that does the most for its power, of those that the group's jobs fit.
    fn serve_one(
        &mut self,
        group: usize,
        kinds: &mut [Kind],
        queue: &mut DemandOrder,
        ledger: &mut Ledger,
    ) -> bool {
        let mut best: Option<Choice> = None;
        if self.wakes_left == 0 && self.switches_left == 0 {
            return false;
        }
        for kind in kinds {
            if best.as_ref().is_some_and(|best| best.way < kind.way) {
                break;
            }
            while kind.machines.last().is_some_and(|index| !self.is_still_free(*index, kind)) {
                kind.machines.pop();
            }
            let Some(index) = self.first_fitting(kind, &ledger.demand[group]) else { continue };
            let left = match kind.way {
                Order::Switch => self.switches_left,
                Order::WakeThenSwitch => self.wakes_left.min(self.wakes_to_switch_left),
                Order::Wake | Order::WakeDoubtful => self.wakes_left,
            };
            if left == 0 {
                return false;
            }
            let mut pending = PendingCapacity::new(self.machine(index), index, kind.personality);
            let taken = pending.fill(queue, ledger);
            let watts_per_core = self.watts_per_core(&pending);
            if pending.jobs > 0 && best.as_ref().is_none_or(|it| watts_per_core < it.watts_per_core)
            {
                best = Some(Choice { way: kind.way, watts_per_core, pending, taken });
            }
        }
        let Some(Choice { way, pending, taken, .. }) = best else { return false };
        let reason = Reason::JobsWait { jobs: pending.jobs };
        match way {
            Order::Switch => {
                self.switch(pending.machine, pending.personality, reason);
                let nodes = self.node_indices(pending.machine);
                nodes.iter().for_each(|node| ledger.room[*node] = Resources::default());
            }
            _ => self.wake(pending.machine, pending.personality, reason),
        }
        self.wakes_to_switch_left -= u32::from(way == Order::WakeThenSwitch);
        self.promise(&pending, &taken, ledger);
        self.incoming.push(pending);
        true
    }

    fn is_still_free(&self, index: usize, kind: &Kind) -> bool {
        let phase = if kind.way == Order::Switch { Phase::Awake } else { Phase::Asleep };
        self.tracked[index].phase == phase
            && self.keeps_personality(index, kind.personality).is_none()
    }

    fn first_fitting(&self, kind: &Kind, demand: &Demand) -> Option<usize> {
        let index = *kind.machines.last()?;
        let offers = &self.machine(index).personalities[kind.personality].offers;
        offers.iter().any(|offer| taken_by_each(demand, offer).is_some()).then_some(index)
    }

    fn watts_per_core(&self, pending: &PendingCapacity) -> f64 {
        let watts = self.group(pending.machine).policy.watts;
        let idle = self.machine(pending.machine).idle_watts.or(watts.map(|it| it.idle - it.asleep));
        idle.unwrap_or(ASSUMED_WATTS) / pending.cores.max(1) as f64
            + watts.map_or(0.0, |it| it.per_busy_core)
    }

    fn promise(&self, pending: &PendingCapacity, taken: &[Packed], ledger: &mut Ledger) {
        let machine = self.machine(pending.machine);
        let switch_to = self
            .personality_name(pending.machine, pending.personality)
            .filter(|_| pending.personality != machine.personality);
        for &Packed { group, served, .. } in taken {
            let fate = PendingReason::Booting {
                machine: machine.name.clone(),
                switch_to: switch_to.clone(),
            };
            ledger.strike(group, served, fate);
        }
    }

    /// Why a machine may not be had in this personality.
    pub(super) fn keeps_personality(&self, index: usize, wanted: usize) -> Option<StaysAsleep> {
        let (own, group) = (self.machine(index).personality, self.group(index));
        if let Some((_, name)) = group.required.filter(|(required, _)| *required != wanted) {
            return Some(StaysAsleep::Calendar { name: name.clone() });
        }
        if wanted == own {
            return None;
        }
        if self.input.policy.power.max_switches_per_minute == 0 {
            return Some(StaysAsleep::TurnedOff { key: "power.max_switches_per_minute".into() });
        }
        if group.required.is_some() {
            return self.is_stale().then_some(StaysAsleep::StaleData);
        }
        let tracked = &self.tracked[index];
        let settled_at = tracked.switched_at.map(|at| at + group.policy.min_personality_time);
        let free_at = settled_at.unwrap_or_default().max(tracked.left_alone.until);
        let personality = &group.policy.personalities[own];
        if free_at > self.input.now {
            Some(StaysAsleep::JustSwitched { remaining_s: free_at - self.input.now })
        } else if group.census[own] <= personality.reserve {
            Some(StaysAsleep::Reserve { personality: personality.name.clone() })
        } else {
            self.is_stale().then_some(StaysAsleep::StaleData)
        }
    }

    /// The kinds of machine that can be had, the most desirable way first and then the smallest;
    /// and for each offer that cannot, a reason.
    fn candidates(&self, are_wide: bool, ledger: &Ledger) -> (Vec<Kind>, Refusals) {
        // Narrow jobs have yet to be counted against the free room.
        let contested = if are_wide { ledger.contested_classes() } else { Default::default() };
        let is_unwanted = |node: &usize| {
            ledger.offered[*node].is_none()
                && !contested.contains(self.input.snapshot.nodes[*node].class)
        };
        let (mut alike, mut refusals) = (BTreeMap::<_, Vec<_>>::new(), Refusals::new());
        for (index, tracked) in self.tracked.iter().enumerate().rev() {
            let machine = self.machine(index);
            let refusal = match tracked.phase {
                Phase::Asleep => self.sleeps_on(index),
                Phase::Stopping => Some(StaysAsleep::StillStopping),
                Phase::Awake
                    if machine.personalities.len() > 1
                        && self.is_vacant(index)
                        && self.node_indices(index).iter().all(is_unwanted) =>
                {
                    None
                }
                _ => continue,
            };
            for (personality, details) in machine.personalities.iter().enumerate() {
                let way = match (tracked.phase, personality == machine.personality) {
                    (Phase::Awake, true) => continue,
                    (Phase::Awake, false) => Order::Switch,
                    _ if tracked.is_doubtful() => Order::WakeDoubtful,
                    (_, true) => Order::Wake,
                    (_, false) => Order::WakeThenSwitch,
                };
                let offers = details.offers.iter().map(without_disk);
                match refusal.clone().or_else(|| self.keeps_personality(index, personality)) {
                    Some(refusal) => refusals.extend(offers.map(|offer| (offer, refusal.clone()))),
                    None => {
                        let sizes: Vec<_> = offers.map(|it| (it.total, it)).collect();
                        let watts = machine.idle_watts.map(f64::to_bits);
                        let key = (way, sizes, machine.group, personality, watts);
                        alike.entry(key).or_default().push(index);
                    }
                }
            }
        }
        let kinds = alike.into_iter().map(|((way, _, _, personality, _), mut machines)| {
            // Whatever fits any of them then fits the first.
            machines.sort_by_key(|index| {
                let offers = &self.machine(*index).personalities[personality].offers;
                let disk = offers.iter().map(|offer| offer.total.disk_mib).max();
                (Reverse(self.tracked[*index].set_aside.until), disk)
            });
            Kind { way, personality, machines }
        });
        (kinds.collect(), refusals)
    }

    /// Says why jobs that fit some sleeper get none. Where that will soon pass they are struck
    /// out, so that no hold is begun for them meanwhile.
    fn explain(&self, group: usize, kinds: &[Kind], refusals: &Refusals, ledger: &mut Ledger) {
        let demand = &ledger.demand[group];
        let could_be_had = kinds.iter().any(|kind| self.first_fitting(kind, demand).is_some());
        let why = if could_be_had {
            Some(self.not_worth_it(demand).unwrap_or(StaysAsleep::RateLimit))
        } else {
            let mut fitting =
                refusals.iter().filter(|refusal| taken_by_each(demand, refusal.0).is_some());
            fitting.next().map(|(_, why)| self.not_worth_it(demand).unwrap_or_else(|| why.clone()))
        };
        match why {
            Some(why @ (StaysAsleep::RateLimit | StaysAsleep::NotWaitedEnough { .. }))
                if could_be_had =>
            {
                ledger.strike_rest(group, PendingReason::NotWoken { why });
            }
            Some(why) => ledger.note(group, PendingReason::NotWoken { why }),
            None => {}
        }
    }
}

type Refusals = BTreeMap<Offer, StaysAsleep>;

/// No two machines have quite the same free disk.
pub(super) fn without_disk(offer: &Offer) -> Offer {
    let fixed_slot = offer.fixed_slot.map(with_any_disk);
    Offer { class: offer.class, total: with_any_disk(offer.total), fixed_slot }
}

fn with_any_disk(size: Resources) -> Resources {
    Resources { disk_mib: u32::MAX, ..size }
}
