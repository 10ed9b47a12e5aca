//! Turns the difference between a layout and the holds in force into actions.

use polder_model::{
    Action, Decision, Hold, Name, Node, Policy, Reason, Resources, Snapshot, Timestamp,
};

use super::layout::{NodeHold, PlannedHolds};
use crate::input::PlanInput;
use crate::memory::{Held, Memory};
use crate::{HoldStatus, Plan};

pub(super) fn emit(input: &PlanInput, mut planned: PlannedHolds, plan: &mut Plan) {
    let may_remove = input.snapshot.gaps.is_empty() && !plan.memory.paused;
    if planned.float_ran {
        plan.memory.float_ran_at = Some(input.now);
    }
    for (index, node) in input.snapshot.nodes.iter().enumerate() {
        let node_hold = planned.node_holds.remove(index);
        let held = plan.memory.holds.get(&node.name);
        let takes_away = |node_hold: &NodeHold| {
            held.is_some_and(|it| {
                node_hold.hold.wide != it.hold.wide
                    || (node_hold.hold.reserve.cores < it.hold.reserve.cores
                        && !input.policy.lapses_soon(&it.hold, input.now))
            })
        };
        match (node_hold.filter(|node_hold| may_remove || !takes_away(node_hold)), held) {
            (Some(node_hold), _) => place(input, node, node_hold, plan),
            (None, Some(_)) if !may_remove => leave(node, planned.reopened.contains(&index), plan),
            (None, held) => {
                let is_shown = node.holder(input.now) == Some(&input.policy.owner)
                    && !plan.memory.released.contains_key(&node.name);
                if may_remove && (held.is_some() || is_shown) {
                    let is_taken = held.is_some_and(|held| held.is_taken(node));
                    let otherwise = if is_taken { Reason::Taken } else { Reason::NotNeeded };
                    let reason = planned.dropped.remove(&index).unwrap_or(otherwise);
                    release(&node.name, reason, input.now, plan);
                }
            }
        }
    }
}

/// Leaves a hold to lapse when it would have anyway.
fn leave(node: &Node, reopens: bool, plan: &mut Plan) {
    let Some(Held { hold, .. }) = plan.memory.holds.get_mut(&node.name) else { return };
    if reopens {
        (hold.exclusive, hold.max_closed_cores) = (false, None);
        let action = Action::Hold { node: node.name.clone(), hold: hold.clone() };
        plan.decisions.push(Decision { action, reason: Reason::LeftToLapse });
    }
    plan.holds.push(status(node, hold, hold.in_blocks(node), Reason::LeftToLapse));
}

fn place(input: &PlanInput, node: &Node, node_hold: NodeHold, plan: &mut Plan) {
    let (now, policy) = (input.now, input.policy);
    let grace = policy.match_grace(input.snapshot.match_period);
    let is_new = !plan.memory.holds.contains_key(&node.name);
    let held = plan.memory.holds.entry(node.name.clone()).or_default();
    remember(held, &node_hold, node, now);
    let reason = match node_hold.float_runs_unneeded {
        Some(_) => Reason::InFloatPool,
        None => Reason::Room(node_hold.blocks),
    };

    let mut hold = Hold { until: held.hold.until, ..node_hold.hold };
    let has_changed = is_new || hold != held.hold;
    // A restarted worker forgets its hold.
    let is_shown =
        node.hold.as_ref().is_some_and(|it| it.owner == policy.owner && it.until == hold.until);
    let is_missing = held.in_doubt || (!is_shown && now - held.sent_at >= grace);
    // A lease that is too long was given under a longer interval, or before the clock was set back.
    let is_due = (hold.until - now) * 2 <= policy.lease() || hold.until > now + policy.lease();
    if has_changed || is_missing || is_due {
        hold.until = now + policy.lease();
        (held.hold, held.sent_at, held.in_doubt) = (hold.clone(), now, false);
        let reason = if has_changed { reason.clone() } else { Reason::Renewal };
        plan.decisions
            .push(Decision { action: Action::Hold { node: node.name.clone(), hold }, reason });
        plan.memory.released.remove(&node.name);
    }
    if !node_hold.vacate.is_empty() && held.vacated_at.is_none_or(|at| now - at >= grace) {
        held.vacated_at = Some(now);
        let action = Action::Vacate { node: node.name.clone(), job_ids: node_hold.vacate };
        plan.decisions.push(Decision { action, reason: Reason::FillerInTheWay });
    }
    plan.holds.push(status(node, &held.hold, node_hold.in_blocks, reason));
}

fn remember(held: &mut Held, node_hold: &NodeHold, node: &Node, now: Timestamp) {
    let since = |began: Option<Timestamp>, goes_on: bool| goes_on.then(|| began.unwrap_or(now));
    let has_free_block = node_hold.pending.cores > 0 && node_hold.hold.is_ready(node.free);
    let is_gathering = node_hold.pending.cores > 0 && !has_free_block;
    if node_hold.is_wanted {
        held.wanted_at = now;
    }
    held.was_gathered = has_free_block && (held.was_gathered || held.gathering_since.is_some());
    held.free_since = since(held.free_since, has_free_block);
    held.offered_since = since(held.offered_since, node_hold.is_offered(node));
    held.lingering_since = since(held.lingering_since, node_hold.blocks.lingering > 0);
    held.promised_cores = node_hold.promised_cores;
    held.occupied_cores = node_hold.in_blocks.cores;
    held.gathering_since = since(held.gathering_since, is_gathering);
    held.backfill_until = held.backfill_until.or(node_hold.backfill_until).filter(|_| is_gathering);
    held.backfill_weighed_at = if node_hold.backfill_was_weighed {
        Some(now)
    } else {
        held.backfill_weighed_at.filter(|_| is_gathering)
    };
    held.runs_unneeded = node_hold.float_runs_unneeded.unwrap_or(0);
}

fn status(node: &Node, hold: &Hold, in_blocks: Resources, reason: Reason) -> HoldStatus {
    HoldStatus {
        node: node.name.clone(),
        reason,
        idle_cores: hold.idle_cores(node, in_blocks),
        backfill_classes: hold.backfill.len(),
        until: hold.until,
    }
}

fn release(node: &Name, reason: Reason, now: Timestamp, plan: &mut Plan) {
    plan.memory.holds.remove(node);
    plan.memory.released.insert(node.clone(), now);
    plan.decisions.push(Decision { action: Action::Release { node: node.clone() }, reason });
}

/// Plans the end of every hold of ours, and a pause so that none comes back. An administrator has
/// asked for it, so it needs no fresh data: what is remembered is released too. The cycles that
/// follow wake the machines that polder put to sleep, and end those that it rents.
pub fn release_all(snapshot: &Snapshot, memory: &Memory, policy: &Policy, now: Timestamp) -> Plan {
    let mut plan = Plan { memory: Memory { paused: true, ..memory.clone() }, ..Plan::default() };
    let holder = |name: &Name| snapshot.node(name).and_then(|node| node.holder(now));
    let shown = snapshot.nodes.iter().map(|node| &node.name).filter(|name| holder(name).is_some());
    let remembered = memory.holds().filter(|(_, hold)| hold.until > now).map(|(name, _)| name);
    let ours =
        shown.chain(remembered).filter(|name| holder(name).is_none_or(|it| *it == policy.owner));
    for node in ours.collect::<std::collections::BTreeSet<_>>() {
        release(node, Reason::Requested, now, &mut plan);
    }
    plan.memory.holds.clear();
    plan.memory.lift_caps();
    plan.memory.power.begin_restoring();
    plan.memory.cloud_mut().begin_releasing();
    plan
}
