//! Bounds what it costs to close a whole node to narrow jobs.
//!
//! An exclusive hold gives a wide job the node's next match. If the scheduler will not start that
//! job, every core that comes free stays idle. So a node is closed only with what the blocks have
//! left of the idle limit, and its rule opens it again at a number of free cores.

use super::layout::{HoldLayout, NodeHold};

pub(super) fn within_idle_limit(layout: &mut HoldLayout) {
    reopen_frozen(layout);
    let mut node_holds = std::mem::take(&mut layout.planned.node_holds);
    let (passed_over, fresh): (Vec<_>, Vec<_>) = node_holds
        .iter_mut()
        .partition(|(index, node_hold)| is_passed_over(layout, *index, node_hold));
    for (index, node_hold) in fresh {
        bound(layout, index, node_hold, false);
    }
    for (index, node_hold) in passed_over {
        bound(layout, index, node_hold, true);
    }
    layout.planned.node_holds = node_holds;
}

/// Whether the scheduler has had its chance at the node's free block.
fn is_passed_over(layout: &HoldLayout, index: usize, node_hold: &NodeHold) -> bool {
    let input = layout.input;
    let time = input.policy.handover_time(input.snapshot.match_period);
    let since = layout.held[index].and_then(|held| held.offered_since);
    node_hold.is_offered(layout.node(index)) && since.is_some_and(|since| input.now - since >= time)
}

fn bound(layout: &mut HoldLayout, index: usize, node_hold: &mut NodeHold, is_passed_over: bool) {
    let node = layout.node(index);
    let limit = layout.budget.max_idle.for_hold(&node_hold.hold);
    let idle = node_hold.hold.idle_cores(node, node_hold.in_blocks);
    let extra = idle
        .saturating_sub(layout.in_handover(index, node_hold) + layout.charged(index, node_hold));
    if extra > 0 && layout.budget.idle + u64::from(extra) > limit {
        node_hold.hold.exclusive = false;
    } else {
        layout.budget.idle += u64::from(extra);
    }
    if !node_hold.hold.exclusive && !node.closes_whole {
        return;
    }

    // Each change of a rule costs a command, so this figure moves only when it must.
    let (free, total) = (u64::from(node.free.cores), u64::from(node.total.cores));
    let needs_closing = node_hold.hold.closes(node, node_hold.in_blocks)
        && node_hold.pending.cores < node.free.cores;
    let mut most = if needs_closing { limit.max(free) } else { limit };
    // Such a node is likely to idle all that it may, so that is counted before it happens.
    if is_passed_over && !node.closes_whole {
        most = most.min(free + limit.saturating_sub(layout.budget.idle));
        layout.budget.idle += most.min(total).saturating_sub(free);
    }
    node_hold.hold.max_closed_cores = (most < total).then_some(most as u32);
}

/// On stale data a hold keeps its blocks, but nothing is lost by opening the rest of its node.
fn reopen_frozen(layout: &mut HoldLayout) {
    if !layout.is_stale() {
        return;
    }
    for index in 0..layout.held.len() {
        let (Some(held), node) = (layout.held[index], layout.node(index)) else { continue };
        if layout.planned.node_holds.contains(index) || layout.barriers[index].is_some() {
            continue;
        }
        let (hold, in_blocks) = (&held.hold, held.hold.in_blocks(node));
        let extra = hold.idle_cores(node, in_blocks) - hold.kept_cores(node, in_blocks);
        let is_over = layout.budget.idle > layout.budget.max_idle.for_hold(hold);
        if is_over && extra > 0 && !node.closes_whole {
            layout.budget.idle = layout.budget.idle.saturating_sub(extra.into());
            layout.planned.reopened.insert(index);
        }
    }
}
