//! Nikhef's float, following its published policy: whole nodes move in and out of a pool that
//! takes only wide jobs. It asks whether any wide job waits, not how many.

use std::cmp::Reverse;

use polder_model::{Demand, LimitKind, Reason, Resources, Threshold};

use super::layout::{Block, BlockState, HoldLayout};
use crate::demand::Ledger;

/// A node is noted on its first run with a block free and no job waiting, and marked on the next.
const RUNS_TO_MARK: u32 = 2;

struct Member {
    node: usize,
    runs_unneeded: u32,
    is_new: bool,
}

pub(super) fn run(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let input = layout.input;
    let float = &input.policy.holds.float;
    let wide = Threshold::from_cores(float.width);
    let waiting = ledger.wide.order.iter().filter(|group| ledger.unmet(**group) > 0);
    let waiting: Vec<&Demand> = waiting
        .map(|group| &input.snapshot.demand[*group])
        .filter(|demand| wide.is_met_by(demand.request))
        .collect();
    let held = layout.held_nodes().into_iter();
    let mut pool: Vec<Member> = held
        .map(|(node, held)| Member { node, runs_unneeded: held.runs_unneeded, is_new: false })
        .collect();

    if layout.is_stale() {
        // Nothing moves, and the pool lapses unless wide jobs are seen to need it.
        if waiting.is_empty() {
            return;
        }
    } else if layout.memory.float_ran_at.is_none_or(|last| input.now - last >= float.period) {
        layout.planned.float_ran = true;
        if waiting.is_empty() {
            ebb(layout, &mut pool);
        } else {
            fill(layout, &mut pool, wide, &waiting);
        }
    }

    // The site's limits apply here too, and cut the nodes with the fewest wide jobs first.
    pool.sort_by_key(|it| {
        (
            it.is_new,
            Reverse(layout.in_blocks(it.node, wide).1),
            Reverse(layout.node(it.node).free.cores),
        )
    });
    for member in pool {
        let rest = layout
            .node(member.node)
            .total
            .cores
            .saturating_sub(layout.in_blocks(member.node, wide).0.cores);
        let (size, state) = (Resources::new(rest, 0), BlockState::Lingering);
        if layout
            .add(Block { node: member.node, group: None, wide, size, state, is_new: member.is_new })
            .is_ok()
            && let Some(node_hold) = layout.planned.node_holds.get_mut(member.node)
        {
            node_hold.hold.block = Resources::new(float.width, 0);
            node_hold.hold.reserve = Resources::new(node_hold.hold.reserve.cores, 0);
            node_hold.hold.exclusive = true;
            node_hold.float_runs_unneeded = Some(member.runs_unneeded);
            ledger.room[member.node] = Resources::default();
        }
    }
}

/// While wide jobs wait: add a node under both limits, and hand nodes back over the hard one.
fn fill(layout: &mut HoldLayout, pool: &mut Vec<Member>, wide: Threshold, waiting: &[&Demand]) {
    let float = &layout.input.policy.holds.float;
    let nodes = &layout.input.snapshot.nodes;
    let is_draining =
        |index: usize| nodes[index].running.iter().any(|job| !wide.is_met_by(job.size));
    pool.iter_mut().for_each(|member| member.runs_unneeded = 0);
    let mut unused: u64 = pool.iter().map(|member| u64::from(nodes[member.node].free.cores)).sum();
    let allowed = u64::from(float.max_unused_cores);

    if unused > allowed {
        // The nodes that have drained least go first, as in mcfloat's later revisions.
        pool.sort_by_key(|member| {
            (layout.in_blocks(member.node, wide).1, nodes[member.node].free.cores)
        });
        pool.retain(|member| {
            let free = u64::from(nodes[member.node].free.cores);
            let stays = unused <= allowed || free == 0;
            if !stays {
                unused -= free;
                layout.drop_hold(
                    member.node,
                    Reason::OverLimit { limit: LimitKind::IdleCores, allowed },
                );
            }
            stays
        });
    } else if pool.iter().filter(|member| is_draining(member.node)).count()
        < float.max_draining as usize
    {
        let outside = (0..nodes.len()).filter(|index| {
            layout.is_holdable(*index)
                && layout.held[*index].is_none()
                && waiting.iter().any(|demand| demand.fits.contains(nodes[*index].class))
        });
        let progress =
            |index: &usize| (nodes[*index].free + layout.in_blocks(*index, wide).0).cores;
        let joining = outside.max_by_key(|index| (progress(index), nodes[*index].running.len()));
        pool.extend(joining.map(|node| Member { node, runs_unneeded: 0, is_new: true }));
    }
}

/// When none waits: hand back half of the nodes that have had a block free for two runs.
fn ebb(layout: &mut HoldLayout, pool: &mut Vec<Member>) {
    let width = layout.input.policy.holds.float.width;
    for member in pool.iter_mut() {
        let has_block = layout.node(member.node).free.cores >= width;
        member.runs_unneeded = if has_block { member.runs_unneeded.saturating_add(1) } else { 0 };
    }
    let is_marked = |member: &Member| member.runs_unneeded >= RUNS_TO_MARK;
    let mut leaving = pool.iter().filter(|member| is_marked(member)).count().div_ceil(2);
    pool.retain(|member| {
        let leaves = leaving > 0 && is_marked(member);
        if leaves {
            leaving -= 1;
            layout.drop_hold(member.node, Reason::NotNeeded);
        }
        !leaves
    });
}
