//! The managed machines during one cycle's planning, and the orders that are given to them.

use std::cell::OnceCell;

use polder_model::{
    Action, CannotHold, Decision, DowntimeCause, Machine, MachineGroup, Name, Node, PowerOrder,
    PowerPolicy, Reason, Seconds, StaysAsleep, WakeDriver,
};

use super::memory::{Phase, PowerMemory, Tracked};
use super::offer::Sleepers;
use super::pack::PendingCapacity;
use crate::Memory;
use crate::drains::DrainMemory;
use crate::input::PlanInput;

pub(crate) struct Fleet<'a> {
    pub(super) input: &'a PlanInput<'a>,
    pub(super) is_paused: bool,
    /// Its `machines` are in `tracked` meanwhile, in the snapshot's order.
    pub(super) memory: PowerMemory,
    pub(super) before: &'a PowerMemory,
    pub(super) drains: &'a DrainMemory,
    pub(super) tracked: Vec<Tracked>,
    pub(super) groups: Vec<GroupNow<'a>>,
    /// The machines on their way, and the room on them that no job has been counted against.
    pub(super) incoming: Vec<PendingCapacity>,
    /// As they were before any was woken in this cycle.
    pub(super) sleepers: OnceCell<Vec<Sleepers>>,
    pub(super) wakes_left: u32,
    pub(super) sleeps_left: u32,
    pub(super) switches_left: u32,
    /// Machines woken faster than they can be switched would only stand idle.
    pub(super) wakes_to_switch_left: u32,
    pub(super) decisions: Vec<Decision>,
}

/// A group of machines at this moment: the calendars that apply, and who has which personality.
pub(super) struct GroupNow<'a> {
    pub policy: &'a MachineGroup,
    pub stay_awake: Option<&'a Name>,
    pub no_sleep: Option<&'a Name>,
    pub no_wake: Option<&'a Name>,
    /// The personality that a calendar asks for, with that calendar.
    pub required: Option<(usize, &'a Name)>,
    pub machines: u64,
    /// How many machines have each personality, or are moving to it.
    pub census: Vec<u32>,
}

impl<'a> Fleet<'a> {
    /// Takes the lever's memory, until [`Self::finish`] puts it back.
    pub fn new(input: &'a PlanInput<'a>, before: &'a Memory, memory: &mut Memory) -> Self {
        let (power, interval, now) = (&input.policy.power, input.policy.interval, input.now);
        let group_now = |policy: &'a MachineGroup| GroupNow {
            policy,
            stay_awake: power.in_force(&policy.stay_awake, now),
            no_sleep: power.in_force(&policy.no_sleep, now),
            no_wake: power.in_force(&policy.no_wake, now),
            required: (0..).zip(&policy.personalities).find_map(|(position, personality)| {
                Some((position, power.in_force(&personality.required_during, now)?))
            }),
            machines: 0,
            census: vec![0; policy.personalities.len().max(1)],
        };
        let mut own = std::mem::take(&mut memory.power);
        let switches_left = own.switches.left(power.max_switches_per_minute, interval, now);
        let mut fleet = Fleet {
            input,
            is_paused: memory.paused,
            tracked: Vec::new(),
            groups: power.machines.iter().map(group_now).collect(),
            incoming: Vec::new(),
            sleepers: OnceCell::new(),
            wakes_left: own.wakes.left(power.max_wakes_per_minute, interval, now),
            sleeps_left: own.sleeps.left(power.max_sleeps_per_minute, interval, now),
            switches_left,
            wakes_to_switch_left: switches_left,
            memory: own,
            before: &before.power,
            drains: &before.drains,
            decisions: Vec::new(),
        };
        fleet.review();
        fleet
    }

    pub(super) fn machine(&self, index: usize) -> &'a Machine {
        &self.input.snapshot.machines[index]
    }

    pub(super) fn group(&self, index: usize) -> &GroupNow<'a> {
        &self.groups[self.machine(index).group]
    }

    pub(super) fn node_indices(&self, index: usize) -> &'a [usize] {
        self.machine(index).presence.as_ref().map_or(&[], |presence| &presence.nodes)
    }

    pub(super) fn nodes(&self, index: usize) -> impl Iterator<Item = &'a Node> + use<'a> {
        let nodes = &self.input.snapshot.nodes;
        self.node_indices(index).iter().map(|node| &nodes[*node])
    }

    pub(super) fn is_stale(&self) -> bool {
        !self.input.snapshot.gaps.is_empty()
    }

    pub(super) fn has_jobs(&self, index: usize) -> bool {
        self.nodes(index).any(|node| !node.running.is_empty())
    }

    pub(super) fn has_person(&self, index: usize) -> bool {
        self.machine(index).presence.as_ref().is_some_and(|presence| presence.has_person)
    }

    pub(super) fn may_hide_person(&self, index: usize) -> bool {
        self.machine(index).presence.as_ref().is_some_and(|presence| presence.may_hide_person)
    }

    pub(super) fn closed_by(&self, index: usize) -> Option<&'a Name> {
        self.machine(index).presence.as_ref()?.closed_by.as_ref()
    }

    pub(super) fn is_closed_by_us(&self, index: usize) -> bool {
        self.closed_by(index) == Some(&self.input.policy.owner)
    }

    pub(super) fn is_drained_by_another(&self, index: usize) -> bool {
        let is_drained = |node: &Node| matches!(node.barrier, Some(CannotHold::Draining { .. }));
        !self.is_closed_by_us(index) && self.nodes(index).any(is_drained)
    }

    /// Whether it is listed, and no job, person, hold or drain has any claim on it.
    pub(super) fn is_vacant(&self, index: usize) -> bool {
        let is_ours = self.is_closed_by_us(index);
        let is_vacant = |node: &Node| {
            node.running.is_empty()
                && node.holder(self.input.now).is_none()
                && (is_ours || (node.is_open() && node.free.cores >= node.total.cores))
        };
        !self.node_indices(index).is_empty()
            && !self.has_person(index)
            && !self.may_hide_person(index)
            && self.nodes(index).all(is_vacant)
    }

    pub(super) fn lacks(&self, index: usize) -> Option<StaysAsleep> {
        lacks(self.machine(index), &self.input.policy.power)
    }

    /// What it is closed for just now, if it has a downtime.
    pub(super) fn closed_for(&self, index: usize) -> Option<DowntimeCause> {
        self.drains.closed_for(&self.machine(index).name, self.input.now)
    }

    /// Why a sleeper cannot be woken now, whatever the jobs.
    pub(super) fn sleeps_on(&self, index: usize) -> Option<StaysAsleep> {
        let tracked = &self.tracked[index];
        if let Some(remaining_s) = tracked.set_aside.remaining(self.input.now) {
            Some(StaysAsleep::SetAside { remaining_s })
        } else if let Some(cause) = self.closed_for(index) {
            Some(StaysAsleep::Downtime { cause })
        } else if tracked.was_drained {
            Some(StaysAsleep::WasDrained)
        } else if let Some(name) = self.group(index).no_wake {
            Some(StaysAsleep::Calendar { name: name.clone() })
        } else {
            self.lacks(index)
        }
    }

    /// The personality that a machine has, or is on its way to.
    pub(super) fn bound_for(&self, index: usize) -> usize {
        match self.tracked[index].phase {
            Phase::Waking { personality, .. }
            | Phase::Switching { personality, .. }
            | Phase::Opening { personality, .. } => personality,
            Phase::Asleep | Phase::Awake | Phase::Stopping => self.machine(index).personality,
        }
    }

    pub(super) fn personality_name(&self, index: usize, personality: usize) -> Option<Name> {
        self.group(index).policy.personalities.get(personality).map(|it| it.name.clone())
    }

    pub(super) fn wake(&mut self, index: usize, personality: usize, reason: Reason) {
        let (tries, turn) = match self.tracked[index].phase {
            Phase::Waking { tries, turn, .. } => (tries + 1, turn),
            _ => (1, self.next_turn()),
        };
        self.enter(index, Phase::Waking { personality, turn, tries, has_failed: false });
        self.tracked[index].unused_at = None;
        self.wakes_left -= 1;
        self.memory.wakes.note(self.input.now);
        let action = Action::Wake(self.order(index, personality));
        self.decisions.push(Decision { action, reason });
    }

    pub(super) fn sleep(&mut self, index: usize, reason: Reason) {
        self.close(index, Phase::Stopping, &reason);
        self.tracked[index].slept_by_us = true;
        self.tracked[index].slept_for_cap =
            reason == Reason::Downtime { cause: DowntimeCause::Cap };
        self.sleeps_left -= 1;
        self.memory.sleeps.note(self.input.now);
        let action = Action::Sleep(self.order(index, self.machine(index).personality));
        self.decisions.push(Decision { action, reason });
    }

    pub(super) fn switch(&mut self, index: usize, personality: usize, reason: Reason) {
        self.close(index, Phase::Switching { personality, turn: self.next_turn() }, &reason);
        let tracked = &mut self.tracked[index];
        (tracked.switched_at, tracked.unused_at) = (Some(self.input.now), None);
        self.switches_left -= 1;
        self.memory.switches.note(self.input.now);
        let action = Action::Switch(self.order(index, personality));
        self.decisions.push(Decision { action, reason });
    }

    fn close(&mut self, index: usize, phase: Phase, reason: &Reason) {
        let policy = self.input.policy;
        let time = time_to_go_down(self.group(index).policy, &policy.power);
        self.enter(index, phase);
        self.tracked[index].down_by = self.input.now + time;
        let action = Action::CloseMachine { machine: self.machine(index).name.clone() };
        self.decisions.push(Decision { action, reason: reason.clone() });
    }

    fn enter(&mut self, index: usize, phase: Phase) {
        self.set_phase(index, phase);
        let tracked = &mut self.tracked[index];
        tracked.ordered_at = self.input.now;
        (tracked.offered_since, tracked.reopened_at) = (None, None);
    }

    /// After the review, every change of phase goes through here, to keep the census true.
    pub(super) fn set_phase(&mut self, index: usize, phase: Phase) {
        let before = self.bound_for(index);
        self.tracked[index].phase = phase;
        let (after, group) = (self.bound_for(index), self.machine(index).group);
        let census = &mut self.groups[group].census;
        census[before] -= 1;
        census[after] += 1;
    }

    fn next_turn(&self) -> u32 {
        self.decisions.len() as u32
    }

    fn order(&self, index: usize, personality: usize) -> PowerOrder {
        let machine = self.machine(index);
        PowerOrder {
            machine: machine.name.clone(),
            reach: machine.reach.clone(),
            personality: self.personality_name(index, personality),
        }
    }
}

/// What polder lacks to wake a machine for a job.
pub(crate) fn lacks(machine: &Machine, policy: &PowerPolicy) -> Option<StaysAsleep> {
    let group = &policy.machines[machine.group];
    let has_bmc = machine.reach.bmc.is_some() || group.bmc.address.is_some();
    if policy.max_wakes_per_minute == 0 {
        Some(StaysAsleep::TurnedOff { key: "power.max_wakes_per_minute".into() })
    } else if group.wake == WakeDriver::Wol && machine.reach.mac.is_none() {
        Some(StaysAsleep::NoMac)
    } else if matches!(group.wake, WakeDriver::Ipmi | WakeDriver::Redfish) && !has_bmc {
        Some(StaysAsleep::NoBmc)
    } else if machine.personalities.iter().all(|personality| personality.offers.is_empty()) {
        Some(StaysAsleep::NothingKnown)
    } else {
        None
    }
}

/// The order may wait its turn at the driver, and then take as long again.
pub(crate) fn time_to_go_down(group: &MachineGroup, power: &PowerPolicy) -> Seconds {
    group.shutdown_time.max(power.timeout * 2)
}
