//! Takes out of a plan the actions that would break a promise, so that the rest can go ahead.

use polder_model::{Action, Lever, Name, Policy, Snapshot, Timestamp};

use super::{Violation, check};
use crate::{Memory, Plan};

/// Drops each action that would break a promise, with all others on its node, and returns why.
pub fn keep_promises(
    snapshot: &Snapshot,
    before: &Memory,
    plan: &mut Plan,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Violation> {
    let mut found = Vec::new();
    // What is dropped may have made room for something else, such as a release for a new hold.
    loop {
        let violations = check(snapshot, before, plan, policy, now);
        let is_at_fault =
            |action: &Action| violations.iter().any(|violation| violation.blames(action));
        let actions = plan.decisions.iter().map(|decision| &decision.action);
        let nodes: Vec<Name> = actions
            .filter(|action| is_at_fault(action))
            .map(|action| action.node().clone())
            .collect();
        found.extend(
            violations
                .into_iter()
                .filter(|violation| !found.contains(violation))
                .collect::<Vec<_>>(),
        );
        if nodes.is_empty() {
            return found;
        }
        let dropped: Vec<_> = plan
            .decisions
            .extract_if(.., |decision| nodes.contains(decision.action.node()))
            .collect();
        dropped.iter().for_each(|decision| take_back(&decision.action, before, plan));
    }
}

impl Violation {
    /// As the administrator is told of it.
    pub fn as_fault(&self) -> String {
        format!(
            "a part of the plan was dropped because {self}; this is a fault in polder, please report it"
        )
    }

    fn blames(&self, action: &Action) -> bool {
        match self {
            Self::ActsWhilePaused(node)
            | Self::KillsJob(node)
            | Self::RemovesOnStaleData(node)
            | Self::TouchesWhatIsNotOurs(node)
            | Self::OutlivesPolder(node)
            | Self::Unrecorded(node)
            | Self::ClosesMachineInUse(node)
            | Self::DoesNotLookAgain(node)
            | Self::RentsTwice(node)
            | Self::RentsOnStaleData(node)
            | Self::RunsTwice(node)
            | Self::RollsTooMany(node)
            | Self::NeverEnds(node) => action.node() == node,
            // No one action is to blame for a total, so none of its kind is taken. Holds then lapse.
            Self::OverLimit { .. } => matches!(action, Action::Hold { .. }),
            Self::TooFast { .. } => action.order().is_some(),
            Self::RentsTooMuch(_) | Self::OverBudget(_) => {
                matches!(action, Action::Rent(order) if !order.is_repeat)
            }
        }
    }
}

/// Makes the plan remember a node as it was.
fn take_back(action: &Action, before: &Memory, plan: &mut Plan) {
    let (node, memory) = (action.node(), &mut plan.memory);
    match action.lever() {
        Lever::Holds => {
            memory.holds.remove(node);
            memory.holds.extend(before.holds.get(node).map(|held| (node.clone(), held.clone())));
            memory.released.remove(node);
            plan.holds.retain(|hold| hold.node != *node || before.holds.contains_key(node));
        }
        Lever::Power => memory.power.take_back(action),
        Lever::Cloud => memory.cloud_mut().restore(action, &before.cloud),
        // The other hosts' changes then count as unrecorded, and are dropped in turn.
        Lever::Drains => memory.drains.clone_from(&before.drains),
    }
}
