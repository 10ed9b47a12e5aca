//! The promises, for downtimes and the commands of a roll.

use polder_model::{Action, DowntimeCause, Lever, Reason, host_of};

use super::{Review, Violation};
use crate::RollStage;

impl Review<'_> {
    pub(super) fn drains(&self) -> Vec<Violation> {
        let decisions = self.plan.decisions.iter().filter(|it| it.action.lever() == Lever::Drains);
        decisions.filter_map(|it| self.drain_action(&it.action, &it.reason).err()).collect()
    }

    fn drain_action(&self, action: &Action, reason: &Reason) -> Result<(), Violation> {
        let (name, before, after) = (action.node(), &self.before.drains, &self.plan.memory.drains);
        let require = |holds, violation| super::require(holds, name, violation);
        let (mut turns, max) =
            (after.turns(), after.roll.as_ref().map_or(0, |roll| roll.order.max));
        match action {
            Action::Run(order) => {
                let is_noted =
                    turns.any(|(_, turn)| turn.run.as_ref().is_some_and(|run| run.0 == order.id));
                require(is_noted, Violation::Unrecorded)?;
                require(before.stage_of(name).is_some(), Violation::TouchesWhatIsNotOurs)?;
                if *reason == Reason::RollHealth {
                    return Ok(());
                }
                require(before.stage_of(name) == Some(RollStage::Emptying), Violation::RunsTwice)?;
                require(!self.before.paused, Violation::ActsWhilePaused)?;
                require(self.snapshot.gaps.is_empty(), Violation::RemovesOnStaleData)?;
                let own = self.snapshot.machine(name).and_then(|machine| machine.presence.as_ref());
                let nodes = self.snapshot.nodes.iter().enumerate();
                let nodes = nodes.filter(|(at, node)| {
                    host_of(&node.name) == &**name || own.is_some_and(|own| own.nodes.contains(at))
                });
                let nodes = Vec::from_iter(nodes.map(|(_, node)| node));
                require(
                    nodes.iter().all(|node| node.running.is_empty()),
                    Violation::ClosesMachineInUse,
                )?;
                let is_closed = nodes.iter().all(|node| {
                    let ours = node.downtimes.iter().filter(|seen| seen.owner == self.policy.owner);
                    ours.flat_map(|seen| &seen.downtimes)
                        .any(|it| it.contains(self.now) && it.until.is_none())
                });
                require(is_closed && !nodes.is_empty(), Violation::DoesNotLookAgain)
            }
            Action::Drain { downtimes, .. } => {
                require(after.downtimes.of(name) == downtimes, Violation::Unrecorded)?;
                let is_new = |cause| {
                    let earlier = || before.sources().filter(|(_, old)| old.cause == cause);
                    let mut of_cause = downtimes.iter().filter(|new| new.cause == cause);
                    of_cause.any(|new| {
                        !before.downtimes.of(name).contains(new)
                            && !earlier().any(|(_, old)| old == *new)
                    })
                };
                let is_unasked = self.before.paused
                    && (is_new(DowntimeCause::Cap) || is_new(DowntimeCause::Roll));
                require(!is_unasked, Violation::ActsWhilePaused)?;
                let is_in_roll =
                    downtimes.iter().any(|downtime| downtime.cause == DowntimeCause::Roll);
                require(!is_in_roll || turns.count() <= max as usize, Violation::RollsTooMany)
            }
            _ => {
                let mut orders =
                    after.orders.iter().filter(|order| !order.downtime.is_over(self.now));
                let is_wanted = after.stage_of(name).is_some()
                    || orders.any(|order| order.hosts.contains(name));
                require(!is_wanted, Violation::Unrecorded)
            }
        }
    }
}
