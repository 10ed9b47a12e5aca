//! The promises, for actions on a machine's power.

use std::collections::BTreeSet;

use polder_model::{Action, CannotHold, Lever, Machine, Name, Seconds, SleepDriver, Timestamp};

use super::{Review, Violation};
use crate::power::Phase;

impl Review<'_> {
    pub(super) fn power(&self) -> Vec<Violation> {
        let mut closed = BTreeSet::new();
        let actions = || self.plan.decisions.iter().map(|decision| &decision.action);
        let mut violations: Vec<_> = actions()
            .filter(|action| action.lever() == Lever::Power)
            .filter_map(|action| self.power_action(action, &mut closed).err())
            .collect();

        let (policy, before) = (&self.policy.power, &self.before.power);
        let count = |is_of_kind: fn(&Action) -> bool| actions().filter(|it| is_of_kind(it)).count();
        let rates = [
            (count(|it| matches!(it, Action::Wake(_))), &before.wakes, policy.max_wakes_per_minute),
            (
                count(|it| matches!(it, Action::Sleep(_))),
                &before.sleeps,
                policy.max_sleeps_per_minute,
            ),
            (
                count(|it| matches!(it, Action::Switch(_))),
                &before.switches,
                policy.max_switches_per_minute,
            ),
        ];
        let window = self.policy.interval.max(Seconds::minutes(1));
        for (new, earlier, per_minute) in rates {
            let is_recent = |at: Timestamp| at <= self.now && self.now - at < window;
            let earlier = earlier.0.iter().filter(|(at, _)| is_recent(*at));
            let used = new as u64 + earlier.map(|(_, count)| u64::from(*count)).sum::<u64>();
            let allowed = u64::from(per_minute) * window.0.unsigned_abs() / 60;
            if new > 0 && used > allowed {
                violations.push(Violation::TooFast { used, allowed });
            }
        }
        violations
    }

    fn power_action<'a>(
        &self,
        action: &'a Action,
        closed: &mut BTreeSet<&'a Name>,
    ) -> Result<(), Violation> {
        let name = action.node();
        let require = |holds, violation| super::require(holds, name, violation);
        let not_ours = || Violation::TouchesWhatIsNotOurs(name.clone());
        let group = self.policy.power.group_of(name).ok_or_else(not_ours)?;
        let machine = self.snapshot.machine(name).ok_or_else(not_ours)?;
        let before = self.before.power.machines.get(name);
        let after = self.plan.memory.power.machines.get(name).map(|it| it.phase);
        match action {
            Action::Reopen { .. } => {
                require(self.is_closed_by_us(machine), Violation::TouchesWhatIsNotOurs)?;
                // A job that landed now could still be caught by the order.
                let may_go_down = before.is_some_and(|it| {
                    it.down_by - it.ordered_at > (self.now - it.ordered_at).max(Seconds(0))
                });
                require(!may_go_down && !closed.contains(name), Violation::DoesNotLookAgain)
            }
            Action::Wake(_) => {
                let is_owed =
                    self.before.power.restoring && before.is_some_and(|it| it.slept_by_us);
                require(!self.before.paused || is_owed, Violation::ActsWhilePaused)?;
                require(matches!(after, Some(Phase::Waking { .. })), Violation::Unrecorded)
            }
            Action::CloseMachine { .. } => {
                require(!self.before.paused, Violation::ActsWhilePaused)?;
                require(self.snapshot.gaps.is_empty(), Violation::RemovesOnStaleData)?;
                let presence = machine.presence.as_ref().ok_or_else(not_ours)?;
                let mut nodes = presence.nodes.iter().map(|node| &self.snapshot.nodes[*node]);
                let is_empty = nodes.clone().all(|node| node.running.is_empty());
                let is_unattended = !presence.has_person && !presence.may_hide_person;
                require(is_empty && is_unattended, Violation::ClosesMachineInUse)?;
                let is_anothers = nodes.any(|node| {
                    let is_drained = matches!(node.barrier, Some(CannotHold::Draining { .. }));
                    (is_drained && !self.is_closed_by_us(machine))
                        || node.holder(self.now).is_some_and(|it| *it != self.policy.owner)
                });
                closed.insert(name);
                require(!is_anothers, Violation::TouchesWhatIsNotOurs)
            }
            _ => {
                require(closed.contains(name), Violation::DoesNotLookAgain)?;
                let is_for_the_site = matches!(action, Action::Sleep(_))
                    && self.policy.power.machines[group].sleep == SleepDriver::Site;
                require(!is_for_the_site, Violation::TouchesWhatIsNotOurs)?;
                let is_noted = matches!(after, Some(Phase::Stopping | Phase::Switching { .. }));
                require(is_noted, Violation::Unrecorded)
            }
        }
    }

    fn is_closed_by_us(&self, machine: &Machine) -> bool {
        machine.presence.as_ref().and_then(|it| it.closed_by.as_ref()) == Some(&self.policy.owner)
    }
}
