//! Everything that follows once the jobs are served: retries, spares, sleep, and each machine's
//! state for people to read.

use std::cmp::Reverse;

use polder_model::{
    Action, Decision, DowntimeCause, MachineState, Reason, Seconds, SleepDriver, StaysAwake,
    Timestamp,
};

use super::fleet::Fleet;
use super::memory::Phase;
use crate::demand::Ledger;
use crate::halt::FEWEST_FAILURES;
use crate::{Halt, MachineStatus, Plan, RollStage};

const CALLS_COUNT_FOR: Seconds = Seconds::hours(1);

impl Fleet<'_> {
    /// Adds the lever's decisions to the plan, and puts its memory back.
    pub fn finish(mut self, ledger: &Ledger, plan: &mut Plan) {
        self.note_offers(ledger);
        let mut spares = self.follow_up();
        let mut staying = vec![None; self.tracked.len()];
        plan.halts.extend(self.halt());
        for index in self.idle_machines() {
            staying[index] = self.rest(index, ledger, plan, &mut spares);
        }
        self.wake_without_jobs(spares);
        self.reopen();

        let machines = &self.input.snapshot.machines;
        let status = |(index, staying): (usize, Option<StaysAwake>)| MachineStatus {
            machine: machines[index].name.clone(),
            personality: self.personality_name(index, machines[index].personality),
            state: self.state(index, staying),
        };
        plan.machines = staying.into_iter().enumerate().map(status).collect();
        let is_restored = |index: usize| {
            let tracked = &self.tracked[index];
            let is_lost = tracked.phase == Phase::Asleep && self.lacks(index).is_some();
            (!tracked.slept_by_us || tracked.is_given_up || is_lost)
                && !matches!(tracked.phase, Phase::Switching { .. })
                && (tracked.phase == Phase::Asleep || !self.is_closed_by_us(index))
        };
        self.memory.restoring &= self.is_paused && !(0..machines.len()).all(is_restored);
        let names = machines.iter().map(|machine| machine.name.clone());
        self.memory.machines = names.zip(self.tracked).collect();
        plan.memory.power = self.memory;
        plan.decisions.append(&mut self.decisions);
    }

    /// Where most calls fail, each further machine that sleeps may be lost too.
    fn halt(&self) -> Option<Halt> {
        let machines = self.tracked.iter().zip(&self.input.snapshot.machines);
        let called =
            machines.filter(|(it, _)| it.ordered_at.is_within(CALLS_COUNT_FOR, self.input.now));
        let awake = called.clone().filter(|(it, _)| it.phase == Phase::Awake).count();
        let failed = called.filter(|(it, _)| it.is_given_up && it.slept_by_us);
        let failed: Vec<_> = failed.map(|(_, machine)| machine.name.clone()).collect();
        (failed.len() >= FEWEST_FAILURES && failed.len() > awake).then_some(Halt::Sleep { failed })
    }

    /// Stops counting on free room that the scheduler leaves unused.
    fn note_offers(&mut self, ledger: &Ledger) {
        let (input, now) = (self.input, self.input.now);
        let patience = input.policy.unused_after(input.snapshot.match_period);
        let mut unused = Vec::new();
        for index in 0..self.tracked.len() {
            let offered = self.node_indices(index).iter().find_map(|node| ledger.offered[*node]);
            let tracked = &mut self.tracked[index];
            tracked.offered_since = offered.map(|_| tracked.offered_since.unwrap_or(now));
            let overdue = tracked.offered_since.take_if(|since| now - *since >= patience);
            if let Some((group, since)) = offered.zip(overdue) {
                tracked.unused_at = Some(now);
                unused.push((ledger.demand[group].class, since));
            }
        }
        self.blame(&unused, patience * 2);
    }

    /// Calls again, or switches, the machines on their way that are still needed. Returns how many
    /// spares each group lacks beside them.
    fn follow_up(&mut self) -> Vec<u64> {
        let mut spares: Vec<u64> = self
            .groups
            .iter()
            .map(|group| match group.policy.sleep {
                // The site's tool would put them back to sleep.
                SleepDriver::Site => 0,
                _ => group.policy.spares.of(group.machines),
            })
            .collect();
        for pending in std::mem::take(&mut self.incoming) {
            let (index, machine) = (pending.machine, self.machine(pending.machine));
            let is_spare = pending.jobs == 0 && spares[machine.group] > 0;
            spares[machine.group] -= u64::from(is_spare);
            match self.tracked[index].phase {
                Phase::Waking { tries, .. } if self.is_overdue(index) => {
                    let is_for_us = pending.jobs > 0
                        || is_spare
                        || self.group(index).stay_awake.is_some()
                        || self.drains.stage_of(&machine.name).is_some();
                    let may_call = !self.is_paused && self.group(index).no_wake.is_none();
                    if !(self.is_owed_a_wake(index) || (is_for_us && may_call)) {
                        self.set_phase(index, Phase::Asleep);
                        self.tracked[index].set_aside.strike(Seconds(0), self.input.now);
                    } else if self.wakes_left > 0 && !self.nodes_are_in_doubt() {
                        self.wake(index, pending.personality, Reason::NoAnswer { tries });
                    }
                }
                Phase::Opening { personality, .. } if personality != machine.personality => {
                    if pending.jobs == 0 {
                        self.set_phase(index, Phase::Awake);
                    } else if self.may_switch(index) {
                        self.switch(index, personality, Reason::JobsWait { jobs: pending.jobs });
                    }
                }
                _ => {}
            }
        }
        spares
    }

    fn is_owed_a_wake(&self, index: usize) -> bool {
        let tracked = &self.tracked[index];
        self.memory.restoring && self.is_paused && tracked.slept_by_us && !tracked.is_given_up
    }

    fn may_switch(&self, index: usize) -> bool {
        !self.is_paused && !self.is_stale() && self.switches_left > 0 && self.is_vacant(index)
    }

    /// The awake machines with no job or person. Those that draw least come first, to be spares.
    fn idle_machines(&self) -> Vec<usize> {
        let is_idle = |index: &usize| {
            let tracked = &self.tracked[*index];
            tracked.phase == Phase::Awake
                && tracked.idle_since.is_some()
                && self.machine(*index).presence.is_some()
        };
        let mut idle: Vec<usize> = (0..self.tracked.len()).filter(is_idle).collect();
        idle.sort_by_key(|index| {
            let (machine, tracked) = (self.machine(*index), &self.tracked[*index]);
            (tracked.unused_at, machine.idle_watts.map(f64::to_bits), Reverse(tracked.idle_since))
        });
        idle
    }

    /// Puts an idle machine to sleep, or into the personality that a calendar asks for, or says why
    /// it stays as it is.
    fn rest(
        &mut self,
        index: usize,
        ledger: &Ledger,
        plan: &Plan,
        spares: &mut [u64],
    ) -> Option<StaysAwake> {
        let (machine, tracked, now) = (self.machine(index), self.tracked[index], self.input.now);
        let is_held = self.nodes(index).any(|node| plan.memory.holds.contains_key(&node.name));
        if let Some(owner) = self.closed_by(index).filter(|_| !self.is_closed_by_us(index)) {
            return Some(StaysAwake::ClosedByAnother { owner: owner.clone() });
        }
        if self.may_hide_person(index) {
            let is_ever_closed = self.group(index).policy.is_ever_closed();
            return Some(if is_ever_closed {
                StaysAwake::MayHidePerson
            } else {
                StaysAwake::SiteSleeps
            });
        }
        let downtime = self.closed_for(index);
        let is_capped = self.drains.is_capped(&machine.name, now);
        let is_in_works =
            self.drains.stage_of(&machine.name).is_some() || (downtime.is_some() && !is_capped);
        if is_held || is_in_works || !self.is_vacant(index) {
            return Some(StaysAwake::DrainedOrHeld);
        }
        let backed_off = tracked.left_alone.remaining(now);
        if let Some((personality, name)) = self.group(index).required
            && personality != machine.personality
            && backed_off.is_none()
            && !is_capped
        {
            if !self.may_switch(index) {
                return Some(StaysAwake::Calendar { name: name.clone() });
            }
            self.switch(index, personality, Reason::Calendar { name: name.clone() });
            return None;
        }
        if self.node_indices(index).iter().any(|node| ledger.offered[*node].is_some()) {
            return Some(StaysAwake::Wanted);
        }
        if spares[machine.group] > 0 && !is_capped {
            spares[machine.group] -= 1;
            return Some(StaysAwake::Spare);
        }

        let group = self.group(index);
        let idle_for = now - tracked.idle_since.unwrap_or(now);
        let up_for = now - tracked.up_since;
        Some(if group.policy.sleep == SleepDriver::Site {
            StaysAwake::SiteSleeps
        } else if let Some(cause) = self.lacks(index) {
            StaysAwake::CannotWake { why: cause }
        } else if tracked.kept_up_until > now {
            StaysAwake::FailedToWake { remaining_s: tracked.kept_up_until - now }
        } else if let Some(name) = group.stay_awake.or(group.no_sleep).filter(|_| !is_capped) {
            StaysAwake::Calendar { name: name.clone() }
        } else if idle_for < group.policy.idle_time && !is_capped {
            StaysAwake::IdleTime { for_s: idle_for, of_s: group.policy.idle_time }
        } else if up_for < group.policy.min_uptime && !is_capped {
            StaysAwake::Uptime { for_s: up_for, of_s: group.policy.min_uptime }
        } else if let Some(remaining_s) = backed_off {
            StaysAwake::FailedToSleep { remaining_s }
        } else if self.is_paused {
            StaysAwake::Paused
        } else if self.is_stale() {
            StaysAwake::StaleData
        } else if plan.halts.iter().any(|halt| matches!(halt, Halt::Sleep { .. })) {
            StaysAwake::OthersFailedToWake
        } else if self.sleeps_left == 0 {
            StaysAwake::RateLimit
        } else {
            self.sleep(
                index,
                downtime
                    .map_or(Reason::Idle { for_s: idle_for }, |cause| Reason::Downtime { cause }),
            );
            return None;
        })
    }

    /// Wakes machines for `polder release`, a roll or a calendar, after a power cap, and as spares.
    fn wake_without_jobs(&mut self, mut spares: Vec<u64>) {
        let is_wanted = |group: &super::fleet::GroupNow| group.stay_awake.is_some();
        if !self.memory.restoring
            && spares.iter().all(|lacking| *lacking == 0)
            && !self.groups.iter().any(is_wanted)
            && self.drains.is_idle()
        {
            return;
        }
        let is_asleep = |index: &usize| self.tracked[*index].phase == Phase::Asleep;
        let mut sleepers: Vec<usize> = (0..self.tracked.len()).filter(is_asleep).collect();
        sleepers.sort_by_key(|index| {
            let watts = self.machine(*index).idle_watts.map(f64::to_bits);
            (self.tracked[*index].set_aside.has_struck(), watts)
        });
        for index in sleepers {
            let machine = self.machine(index);
            let reason = if self.wakes_left == 0 {
                break;
            } else if self.is_owed_a_wake(index) && self.lacks(index).is_none() {
                Reason::Requested
            } else if self.is_paused {
                continue;
            } else if self.drains.stage_of(&machine.name) == Some(RollStage::Emptying)
                && self.lacks(index).is_none()
            {
                Reason::Downtime { cause: DowntimeCause::Roll }
            } else if self.sleeps_on(index).is_some() {
                continue;
            } else if self.tracked[index].slept_for_cap {
                Reason::DowntimeEnded
            } else if let Some(name) = self.group(index).stay_awake {
                Reason::Calendar { name: name.clone() }
            } else if spares[machine.group] > 0 && !self.nodes_are_in_doubt() {
                spares[machine.group] -= 1;
                Reason::Spare
            } else {
                continue;
            };
            self.wake(index, machine.personality, reason);
        }
    }

    /// A drain outlasts a suspend, and one whose sleep failed must end too.
    fn reopen(&mut self) {
        let now = self.input.now;
        for index in 0..self.tracked.len() {
            let (machine, tracked) = (self.machine(index), &self.tracked[index]);
            let is_to_stay = matches!(tracked.phase, Phase::Awake | Phase::Opening { .. })
                && self.bound_for(index) == machine.personality;
            // The pool takes a moment to show it open.
            let is_recent = |at: Timestamp| at.is_within(self.input.policy.interval * 3, now);
            if is_to_stay
                && self.is_closed_by_us(index)
                && now >= tracked.down_by
                && !tracked.reopened_at.is_some_and(is_recent)
            {
                self.tracked[index].reopened_at = Some(now);
                let action = Action::Reopen { machine: machine.name.clone() };
                self.decisions.push(Decision { action, reason: Reason::IsAwake });
            }
        }
    }

    fn state(&self, index: usize, staying: Option<StaysAwake>) -> MachineState {
        let tracked = &self.tracked[index];
        match (tracked.phase, staying) {
            (Phase::Asleep, _) => MachineState::Asleep { why: self.sleeps_on(index) },
            (Phase::Stopping, _) => MachineState::Stopping,
            (Phase::Waking { tries, .. }, _) => {
                MachineState::Booting { for_s: self.input.now - tracked.ordered_at, tries }
            }
            (Phase::Switching { personality, .. }, _) => MachineState::Switching {
                to: self.personality_name(index, personality).unwrap_or_default(),
            },
            _ if self.machine(index).presence.is_none() => MachineState::Unknown,
            (Phase::Opening { .. }, _) => MachineState::Opening,
            (Phase::Awake, Some(why)) => MachineState::Idle { why },
            (Phase::Awake, None) if self.has_person(index) => MachineState::InUse,
            (Phase::Awake, None) => MachineState::Busy,
        }
    }
}
