//! Keeps blocks that were costly to gather: for the next wide job, and through gaps in demand.

use polder_model::{LimitKind, Node, PendingReason, Reason, Resources, Threshold};

use super::layout::{Block, BlockState, HoldLayout, NodeHold};
use crate::forecast::value_at;
use crate::ledger::Ledger;

/// A node that was not held gets a hold once one of its wide jobs has this chance of ending
/// within a lease.
const CHANCE_WORTH_A_HOLD: f32 = 0.02;

/// Keeps blocks that no job waits for just now, in case the next comes soon.
pub(super) fn linger(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let (input, linger) = (layout.input, layout.input.policy.linger());
    let time_to_show = input.policy.handover_time(input.snapshot.match_period);
    for (index, held) in layout.held_nodes() {
        let (node, wide, size) = (layout.node(index), held.hold.wide, held.hold.block);
        let is_wanted = waiting_request(layout, ledger, index, wide).is_some();
        let wanted_at = if is_wanted { input.now } else { held.wanted_at };
        let is_recent = |since| input.now - since < linger;
        if layout.is_stale() || !is_recent(wanted_at) || !held.free_since.is_none_or(is_recent) {
            continue;
        }
        while (layout.pending(index) + size).cores <= layout.cores_carried_over(index)
            && layout.has_space(index, wide, size)
        {
            // Half a block is kept only through a gap. While jobs wait, they have better ones,
            // unless those turn out to be taken.
            let room = node.free - layout.pending(index);
            let is_in_doubt = || {
                held.lingering_since.is_none_or(|since| input.now - since < time_to_show)
                    && counts_on_free_room(ledger, node, wide)
            };
            let is_worth_keeping =
                size.fits_in(room) || (room.cores > 0 && (!is_wanted || is_in_doubt()));
            let block =
                Block { node: index, wide, size, state: BlockState::Lingering, is_new: false };
            if !is_worth_keeping || layout.add(block).is_err() {
                break;
            }
            ledger.room[index] -= size;
        }
        if let Some(node_hold) = layout.planned.node_holds.get_mut(index) {
            node_hold.is_wanted |= is_wanted;
        }
    }
}

/// Whether a job of this kind was counted against room that is free now. A job that has just
/// started leaves the queue before its node shows it, so that room may be gone already.
fn counts_on_free_room(ledger: &Ledger, node: &Node, wide: Threshold) -> bool {
    ledger.outcomes().iter().any(|outcome| {
        matches!(outcome.fate, PendingReason::FreeRoom | PendingReason::BlockReady { .. })
            && wide.is_met_by(ledger.demand[outcome.demand].request_on(node))
    })
}

/// Holds the cores of running wide jobs, so that the next wide job inherits them. Where wide jobs
/// have more than their share, the excess is let go.
pub(super) fn keep_occupied(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let mut node_holds: Vec<(usize, NodeHold)> = (0..layout.held.len())
        .filter(|index| !layout.input.wide_jobs[*index].is_empty())
        .filter(|index| layout.is_holdable(*index) && !layout.planned.node_holds.contains(*index))
        .filter_map(|index| Some((index, sticky_draft(layout, ledger, index)?)))
        .collect();
    // The width with the most gives way first. Among equals, the holds in force stay.
    node_holds.sort_by_key(|(index, node_hold)| {
        (
            std::cmp::Reverse(layout.budget.used_by(node_hold.hold.block.cores)),
            layout.held[*index].is_some(),
        )
    });
    let all = node_holds
        .iter()
        .map(|(index, node_hold)| (*index, node_hold))
        .chain(layout.planned.node_holds.iter());
    let reserved = all.map(|(index, node_hold)| {
        layout.input.width(node_hold.in_blocks + node_hold.pending, layout.node(index))
    });
    let mut excess = reserved.sum::<u64>().saturating_sub(layout.budget.max_wide());
    let mut kept = Vec::new();
    for (index, mut node_hold) in node_holds {
        let (block, mut keep) = (node_hold.hold.block, node_hold.in_blocks);
        let width = layout.input.width(block, layout.node(index));
        while excess > 0
            && node_hold.blocks.occupied > 0
            && layout.budget.has_several(block.cores, width)
        {
            excess = excess.saturating_sub(width);
            keep -= block;
            node_hold.blocks.occupied -= 1;
        }
        if node_hold.blocks.occupied == 0 {
            layout.planned.dropped.insert(index, layout.budget.over_share().into());
        } else {
            kept.push((index, node_hold, keep));
        }
    }
    let mut idle = layout.budget.idle as f32;
    for (index, node_hold, keep) in kept.into_iter().rev() {
        let soon_idle = idle_by_next_cycle(layout, index, &node_hold);
        let allowed = layout.budget.max_idle.for_blocks_of(node_hold.hold.block.cores);
        if soon_idle > 0.0 && idle + soon_idle > allowed as f32 {
            layout
                .planned
                .dropped
                .insert(index, Reason::OverLimit { limit: LimitKind::IdleCores, allowed });
            continue;
        }
        idle += soon_idle;
        if layout.held[index].is_some() || layout.may_hold_more_nodes() {
            layout.add_sticky(index, node_hold, keep);
        }
    }
}

/// A full node that closes whole keeps its wide jobs' cores only by keeping every core that comes
/// free until the next cycle.
fn idle_by_next_cycle(layout: &HoldLayout, index: usize, node_hold: &NodeHold) -> f32 {
    let (input, node) = (layout.input, layout.node(index));
    if !node.closes_whole || node.free.cores > 0 {
        return 0.0;
    }
    let interval = input.policy.interval.0 as f32;
    let others = node.running.iter().filter(|job| !node_hold.hold.wide.is_met_by(job.size));
    others.map(|job| value_at(input.outlook.ended_by(job), interval) * job.size.cores as f32).sum()
}

fn sticky_draft(layout: &HoldLayout, ledger: &mut Ledger, index: usize) -> Option<NodeHold> {
    let (input, node) = (layout.input, layout.node(index));
    if let Some(held) = layout.held[index] {
        let is_wanted = waiting_request(layout, ledger, index, held.hold.wide).is_some();
        let lingers = !layout.is_stale() && input.now - held.wanted_at < input.policy.linger();
        let node_hold = layout.blank_draft(index, held.hold.wide, held.hold.block);
        return (node_hold.wide_jobs > 0 && (is_wanted || lingers))
            .then_some(NodeHold { is_wanted, ..node_hold });
    }
    if !layout.may_hold_more_nodes() {
        return None;
    }
    let lease = input.policy.lease().0 as f32;
    let ending = input.wide_jobs[index].iter().filter(|job| {
        !input.outlook.of_class(job.class).trusted
            || value_at(input.outlook.ended_by(job), lease) >= CHANCE_WORTH_A_HOLD
    });
    ending.map(|job| input.threshold(job.size, node)).find_map(|wide| {
        let request = waiting_request(layout, ledger, index, wide)?;
        Some(NodeHold { is_wanted: true, ..layout.blank_draft(index, wide, request) })
    })
}

/// The request of a waiting job that a hold with this threshold is for. Jobs past a quota count,
/// since the job that frees a block also frees its quota.
fn waiting_request(
    layout: &HoldLayout,
    ledger: &mut Ledger,
    index: usize,
    wide: Threshold,
) -> Option<Resources> {
    let (node, demand) = (layout.node(index), &layout.input.snapshot.demand);
    let fitting = ledger.wide.of_width(wide.cores, demand).fitting(node.class, demand);
    let mut groups =
        fitting.all.iter().filter(|it| !layout.is_served_elsewhere(**it)).map(|it| &demand[*it]);
    groups.find_map(|demand| {
        let request = demand.request_on(node);
        let is_served = layout.input.threshold(request, node) == wide
            && layout.backed_off_for(demand).is_none();
        is_served.then_some(request)
    })
}
