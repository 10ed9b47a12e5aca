//! Serves wide jobs from what is there already: free room, and blocks that are under way.

use std::collections::BTreeMap;

use polder_model::{Demand, Node, PendingReason, Reason, Resources, Threshold};

use super::layout::{Block, BlockState, HoldLayout, MAX_BLOCKS_PER_NODE};
use super::review;
use super::search::Search;
use crate::demand::Fitting;
use crate::demand::Ledger;
use crate::drain::{Drain, Estimate};
use crate::power::Fleet;

/// A block moves to a node, awake or asleep, that costs less than this part of what is left to pay where it is.
const MUCH_BETTER: f32 = 0.4;
/// With more holds than this, their order matters little, and rough estimates save much time.
const MAX_NODES_ESTIMATED_EXACTLY: usize = 500;

/// Gives waiting jobs the free blocks on held nodes, then the room that no other job wants.
pub(super) fn free_blocks(layout: &mut HoldLayout, ledger: &mut Ledger) {
    for (index, held) in layout.held_nodes() {
        let most_cores =
            if layout.is_stale() { layout.cores_carried_over(index) } else { u32::MAX };
        let wide = held.hold.wide;
        loop {
            let mut room = ledger.room[index];
            room.cores = room.cores.min(most_cores.saturating_sub(layout.pending(index).cores));
            if !wide.least.fits_in(room) {
                break;
            }
            let fits = |demand: &Demand, request: Resources| {
                demand.span.nodes == wide.nodes
                    && wide.lets_in(request, true)
                    && request.fits_in(room)
                    && layout.has_space(index, wide, request)
            };
            let was_begun = layout.pending(index).cores < held.promised_cores;
            let Some(group) = first_fitting(layout, ledger, (index, was_begun), room, fits) else {
                break;
            };
            if !add_ready(layout, ledger, group, index, wide, false) {
                break;
            }
        }
    }
    let (nodes, contested) = (&layout.input.snapshot.nodes, ledger.contested_classes());
    let passed_over = review::passed_over(layout.input, layout.memory);
    let is_uncontested = |index: &usize| {
        let node = &nodes[*index];
        let is_unheld = layout.held[*index].is_none() && node.holder(layout.input.now).is_none();
        is_unheld && (node.fixed_slot.is_some() || !contested.contains(node.class))
    };
    let uncontested: Vec<usize> = (0..nodes.len()).filter(is_uncontested).collect();
    fill_free_room(ledger, nodes, &uncontested, |demand| !passed_over.contains(&demand.class));
}

/// Counts starved jobs against the free room of these nodes, and holds nothing.
pub(super) fn fill_free_room(
    ledger: &mut Ledger,
    nodes: &[Node],
    usable: &[usize],
    accepts: impl Fn(&Demand) -> bool,
) {
    ledger.fill_room_with_whole_jobs(nodes, usable, &accepts);
    for &index in usable {
        ledger.fill_room_with_wide(index, &nodes[index], |demand| {
            !demand.has_several_nodes() && accepts(demand)
        });
    }
}

/// Holds free room on these nodes that other jobs would otherwise take first.
pub(super) fn hold_free_room(
    layout: &mut HoldLayout,
    ledger: &mut Ledger,
    is_chosen: impl Fn(&Node) -> bool,
) {
    let input = layout.input;
    for (index, node) in input.snapshot.nodes.iter().enumerate().filter(|(_, node)| is_chosen(node))
    {
        while ledger.room[index].cores > 0
            && layout.is_holdable(index)
            && layout.may_hold_more_nodes()
        {
            let room = ledger.room[index].least(node.free - layout.pending(index));
            let fits = |demand: &Demand, request: Resources| {
                request.fits_in(room)
                    && layout.is_untried(demand, index)
                    && layout.has_space(index, input.threshold_for(demand, node), request)
            };
            let Some(group) = first_fitting(layout, ledger, (index, false), room, fits) else {
                break;
            };
            let wide = input.threshold_for(&input.snapshot.demand[group], node);
            if !add_ready(layout, ledger, group, index, wide, true) {
                break;
            }
        }
    }
}

fn add_ready(
    layout: &mut HoldLayout,
    ledger: &mut Ledger,
    group: usize,
    index: usize,
    wide: Threshold,
    is_new: bool,
) -> bool {
    let node = layout.node(index);
    let size = layout.input.snapshot.demand[group].request_on(node);
    let block =
        Block { node: index, group: Some(group), wide, size, state: BlockState::Ready, is_new };
    let added = layout.add(block).is_ok();
    if added {
        ledger.give_block(
            group,
            index,
            size,
            PendingReason::BlockReady { node: node.name.clone() },
        );
    }
    added
}

fn first_fitting(
    layout: &HoldLayout,
    ledger: &mut Ledger,
    place: (usize, bool),
    room: Resources,
    accepts: impl Fn(&Demand, Resources) -> bool,
) -> Option<usize> {
    let fitting = ledger.tolerated.fitting(layout.node(place.0).class, ledger.demand);
    fitting.smallest.fits_in(room).then(|| first_of(&fitting, layout, ledger, place, accepts))?
}

/// The first group in turn that may have a block on a node, and whose request `accepts` takes.
fn first_of(
    fitting: &Fitting,
    layout: &HoldLayout,
    ledger: &Ledger,
    (index, was_begun): (usize, bool),
    accepts: impl Fn(&Demand, Resources) -> bool,
) -> Option<usize> {
    fitting.unmet(ledger).find(|&group| {
        let demand = &ledger.demand[group];
        let request = demand.request_on(layout.node(index));
        (if was_begun { ledger.is_tolerated(group) } else { ledger.is_owed(group) })
            && ledger.may_use(group, index)
            && layout.left_alone(demand).is_none()
            && accepts(demand, request)
            && (was_begun
                || layout
                    .budget
                    .allows_held_cores(layout.limits(index, Some(demand)), request.cores.into())
                    .is_ok())
    })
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
pub(super) fn blocks_under_way(
    layout: &mut HoldLayout,
    ledger: &mut Ledger,
    search: &mut Search,
    fleet: &Fleet,
) {
    let mut left_to_sleepers = 0;
    let mut under_way = list_under_way(layout, search);
    under_way.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let worst: BTreeMap<_, _> = under_way.iter().map(|it| it.wide).zip(0..).collect();
    for (rank, block) in under_way.into_iter().enumerate() {
        let (input, node) = (layout.input, layout.node(block.node));
        let fits = |demand: &Demand, request: Resources| {
            input.threshold_for(demand, node) == block.wide
                && layout.has_space(block.node, block.wide, request)
        };
        let fitting = ledger
            .tolerated
            .of_width(block.wide.least.cores, ledger.demand)
            .fitting(node.class, ledger.demand);
        let was_begun = layout.held[block.node]
            .is_some_and(|held| layout.pending(block.node).cores < held.promised_cores);
        let Some(demand) = first_of(&fitting, layout, ledger, (block.node, was_begun), fits) else {
            continue;
        };
        if worst.get(&block.wide) == Some(&rank)
            && let Some(better) = much_better_node(layout, ledger, search, demand, &block)
        {
            layout.drop_hold(block.node, Reason::BetterElsewhere { node: better.name.clone() });
            continue;
        }
        let size = input.snapshot.demand[demand].request_on(node);
        let price = (block.estimate, input.wait_price(size, node));
        if block.wide.nodes == 1
            && layout.pending(block.node).cores == 0
            && !layout.is_stale()
            && let Some(sleepers) = fleet.firm_offer(&ledger.demand[demand])
            && left_to_sleepers < fleet.to_be_had(sleepers)
            && sleepers.estimate().is_some_and(|it| it.cost(price.1) < MUCH_BETTER * block.cost)
        {
            left_to_sleepers += 1;
            layout
                .drop_hold(block.node, Reason::BetterElsewhere { node: sleepers.machine.clone() });
            continue;
        }
        if layout.worth.refusal(input, &ledger.demand[demand], price, true).is_some() {
            layout.planned.dropped.entry(block.node).or_insert(Reason::TooCostly);
            continue;
        }
        let wait_s = input.shown_wait(block.estimate.wait_s);
        let state = BlockState::Gathering { wait_s: block.estimate.wait_s };
        if layout
            .add(Block {
                node: block.node,
                group: Some(demand),
                wide: block.wide,
                size,
                state,
                is_new: false,
            })
            .is_ok()
        {
            let fate = PendingReason::Gathering { node: node.name.clone(), ready_in_s: wait_s };
            ledger.give_block(demand, block.node, size, fate);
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
                Drain::new(node, goal, &layout.input.outlook, Resources::default()).estimate()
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
    ledger: &Ledger,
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
    let is_fresh =
        |index: usize| layout.cores_carried_over(index) == 0 && ledger.may_use(demand, index);
    let best = search.best(layout, &input.snapshot.demand[demand], is_fresh)?;
    (best.cost < MUCH_BETTER * block.cost).then(|| layout.node(best.node))
}
