//! Serves wide jobs from what is there already: free room, and blocks that are under way.

use std::collections::BTreeMap;

use polder_model::{Demand, Node, PendingReason, Reason, Resources, Threshold};

use super::layout::{Block, BlockState, HoldLayout, MAX_BLOCKS_PER_NODE};
use super::review;
use super::search::Search;
use crate::drain::{Drain, Estimate};
use crate::ledger::Ledger;
use crate::queue::Fitting;

/// A block moves to a node that costs less than this part of what is left to pay where it is.
const MUCH_BETTER: f32 = 0.4;
/// With more holds than this, their order matters little, and rough estimates save much time.
const MAX_NODES_ESTIMATED_EXACTLY: usize = 500;

/// Gives waiting jobs the free blocks on held nodes, then the room that no narrow job wants.
pub(super) fn free_blocks(layout: &mut HoldLayout, ledger: &mut Ledger) {
    for (index, held) in layout.held_nodes() {
        let most_cores =
            if layout.is_stale() { layout.cores_carried_over(index) } else { u32::MAX };
        loop {
            let mut room = ledger.room[index];
            room.cores = room.cores.min(most_cores.saturating_sub(layout.pending(index).cores));
            if room.cores < held.hold.wide.cores {
                break;
            }
            let fits = |_: &Demand, request: Resources| {
                let wide = held.hold.wide;
                wide.is_met_by(request)
                    && request.fits_in(room)
                    && layout.has_space(index, wide, request)
            };
            let Some(demand) = first_unmet(layout, ledger, index, room, fits) else { break };
            if !add_ready(layout, ledger, demand, index, held.hold.wide, false) {
                break;
            }
        }
    }
    let contested = ledger.contested_classes();
    let passed_over = review::passed_over(layout.input, layout.memory);
    let demand = ledger.demand;
    for (index, node) in layout.input.snapshot.nodes.iter().enumerate() {
        let is_unheld = layout.held[index].is_none() && node.holder(layout.input.now).is_none();
        if is_unheld && (node.fixed_slot.is_some() || !contested.contains(node.class)) {
            ledger.fill_room_with_wide(index, node, |it| !passed_over.contains(&demand[it].class));
        }
    }
}

/// Holds free room that narrow jobs would otherwise take first.
pub(super) fn hold_free_room(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let input = layout.input;
    for (index, node) in input.snapshot.nodes.iter().enumerate() {
        while ledger.room[index].cores > 0
            && layout.is_holdable(index)
            && layout.may_hold_more_nodes()
        {
            let room = ledger.room[index].least(node.free - layout.pending(index));
            let fits = |demand: &Demand, request: Resources| {
                request.fits_in(room)
                    && layout.is_untried(demand, index)
                    && layout.has_space(index, input.threshold(request, node), request)
            };
            let Some(demand) = first_unmet(layout, ledger, index, room, fits) else { break };
            let wide = input.threshold(input.snapshot.demand[demand].request_on(node), node);
            if !add_ready(layout, ledger, demand, index, wide, true) {
                break;
            }
        }
    }
}

fn add_ready(
    layout: &mut HoldLayout,
    ledger: &mut Ledger,
    demand: usize,
    index: usize,
    wide: Threshold,
    is_new: bool,
) -> bool {
    let node = layout.node(index);
    let size = layout.input.snapshot.demand[demand].request_on(node);
    let added =
        layout.add(Block { node: index, wide, size, state: BlockState::Ready, is_new }).is_ok();
    if added {
        ledger.room[index] -= size;
        ledger.strike(demand, 1, PendingReason::BlockReady { node: node.name.clone() });
    }
    added
}

/// The first group with unmet jobs that match the node, and whose request `accepts` takes.
fn first_unmet(
    layout: &HoldLayout,
    ledger: &mut Ledger,
    index: usize,
    room: Resources,
    accepts: impl Fn(&Demand, Resources) -> bool,
) -> Option<usize> {
    let (node, demand) = (layout.node(index), &layout.input.snapshot.demand);
    let fitting = ledger.wide.fitting(node.class, demand);
    if !fitting.smallest.fits_in(room) {
        return None;
    }
    first_of(&fitting, ledger, node, accepts)
}

fn first_of(
    fitting: &Fitting,
    ledger: &Ledger,
    node: &Node,
    accepts: impl Fn(&Demand, Resources) -> bool,
) -> Option<usize> {
    let (demand, mut groups) = (ledger.demand, fitting.unmet(ledger));
    groups.find(|it| ledger.unmet(*it) > 0 && accepts(&demand[*it], demand[*it].request_on(node)))
}

/// A block that an earlier cycle began.
struct UnderWay {
    node: usize,
    wide: Threshold,
    estimate: Estimate,
    cost: f32,
}

/// Keeps as many of the blocks under way as there are jobs for, those nearest to done first.
/// They are never ranked against new nodes on equal terms: forecasts are noisy, and every change
/// of mind throws away the cores gathered so far.
pub(super) fn blocks_under_way(layout: &mut HoldLayout, ledger: &mut Ledger, search: &mut Search) {
    let mut under_way = list_under_way(layout, search);
    under_way.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let worst: BTreeMap<_, _> = under_way.iter().map(|it| it.wide).zip(0..).collect();
    for (rank, block) in under_way.into_iter().enumerate() {
        let (input, node) = (layout.input, layout.node(block.node));
        let fits = |_: &Demand, request: Resources| {
            input.threshold(request, node) == block.wide
                && layout.has_space(block.node, block.wide, request)
        };
        let fitting = ledger
            .wide
            .of_width(block.wide.cores, ledger.demand)
            .fitting(node.class, ledger.demand);
        let Some(demand) = first_of(&fitting, ledger, node, fits) else {
            continue;
        };
        if worst.get(&block.wide) == Some(&rank)
            && let Some(better) = much_better_node(layout, search, demand, &block)
        {
            layout.drop_hold(block.node, Reason::BetterElsewhere { node: better.name.clone() });
            continue;
        }
        let size = input.snapshot.demand[demand].request_on(node);
        let wait_s = input.shown_wait(block.estimate.wait_s);
        let state = BlockState::Gathering { wait_s: block.estimate.wait_s };
        if layout
            .add(Block { node: block.node, wide: block.wide, size, state, is_new: false })
            .is_ok()
        {
            ledger.room[block.node] -= size;
            ledger.strike(
                demand,
                1,
                PendingReason::Gathering { node: node.name.clone(), ready_in_s: wait_s },
            );
        }
    }
}

fn list_under_way(layout: &HoldLayout, search: &mut Search) -> Vec<UnderWay> {
    let (mut under_way, held_nodes) = (Vec::new(), layout.held_nodes());
    let is_exact = held_nodes.len() <= MAX_NODES_ESTIMATED_EXACTLY;
    for (index, held) in held_nodes {
        let (node, hold) = (layout.node(index), &held.hold);
        let mut goal = layout.goal(index, hold.wide, hold.block);
        let cores =
            layout.cores_carried_over(index).min(node.total.cores).saturating_sub(goal.ahead.cores);
        let mut cost = 0.0_f32;
        for _ in 0..(cores / hold.block.cores.max(1)).min(MAX_BLOCKS_PER_NODE) {
            let estimate = if is_exact {
                Drain::new(node, goal, &layout.input.outlook, 0).estimate()
            } else {
                search.rough_estimate(layout, index, goal)
            };
            // A node's second block is no use without its first.
            cost = cost.max(estimate.cost(layout.input.wait_price(hold.block, node)));
            under_way.push(UnderWay { node: index, wide: hold.wide, estimate, cost });
            goal.ahead += hold.block;
        }
    }
    under_way
}

/// A way out for a block that is stuck behind a job which has outlived its forecast.
fn much_better_node<'a>(
    layout: &HoldLayout<'a>,
    search: &mut Search,
    demand: usize,
    block: &UnderWay,
) -> Option<&'a Node> {
    let input = layout.input;
    let began = layout.held[block.node]?.gathering_since?;
    let is_settling = input.now - began < input.policy.lease();
    if is_settling
        || layout.is_stale()
        || !input.outlook.has_history()
        || layout.pending(block.node).cores > 0
    {
        return None;
    }
    let is_fresh = |index: usize| layout.cores_carried_over(index) == 0;
    let best = search.best(layout, &input.snapshot.demand[demand], is_fresh)?;
    (best.cost < MUCH_BETTER * block.cost).then(|| layout.node(best.node))
}
