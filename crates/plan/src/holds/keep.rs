//! Serves wide jobs from what is there already: free room, and blocks that are under way.

use std::collections::BTreeMap;

use polder_model::{Demand, Fate, Node, Reason, Resources, Threshold};

use super::board::{Block, BlockState, Board, MAX_BLOCKS_PER_NODE};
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
pub(super) fn free_blocks(board: &mut Board, ledger: &mut Ledger) {
    for (index, held) in board.held_nodes() {
        let most_cores = if board.is_stale() { board.cores_carried_over(index) } else { u32::MAX };
        loop {
            let mut room = ledger.room[index];
            room.cores = room.cores.min(most_cores.saturating_sub(board.pending(index).cores));
            if room.cores < held.hold.wide.cores {
                break;
            }
            let fits = |_: &Demand, request: Resources| {
                let wide = held.hold.wide;
                wide.is_met_by(request)
                    && request.fits_in(room)
                    && board.has_space(index, wide, request)
            };
            let Some(demand) = first_unmet(board, ledger, index, room, fits) else { break };
            if !add_ready(board, ledger, demand, index, held.hold.wide, false) {
                break;
            }
        }
    }
    let contested = ledger.contested_classes();
    let passed_over = review::passed_over(board.scene, board.memory);
    let demand = ledger.demand;
    for (index, node) in board.scene.snapshot.nodes.iter().enumerate() {
        let is_unheld = board.held[index].is_none() && node.holder(board.scene.now).is_none();
        if is_unheld && (node.fixed_slot.is_some() || !contested.contains(node.class)) {
            ledger.fill_room_with_wide(index, node, |it| !passed_over.contains(&demand[it].class));
        }
    }
}

/// Holds free room that narrow jobs would otherwise take first.
pub(super) fn hold_free_room(board: &mut Board, ledger: &mut Ledger) {
    let scene = board.scene;
    for (index, node) in scene.snapshot.nodes.iter().enumerate() {
        while ledger.room[index].cores > 0
            && board.is_holdable(index)
            && board.may_hold_more_nodes()
        {
            let room = ledger.room[index].least(node.free - board.pending(index));
            let fits = |demand: &Demand, request: Resources| {
                request.fits_in(room)
                    && board.is_untried(demand, index)
                    && board.has_space(index, scene.threshold(request, node), request)
            };
            let Some(demand) = first_unmet(board, ledger, index, room, fits) else { break };
            let wide = scene.threshold(scene.snapshot.demand[demand].request_on(node), node);
            if !add_ready(board, ledger, demand, index, wide, true) {
                break;
            }
        }
    }
}

fn add_ready(
    board: &mut Board,
    ledger: &mut Ledger,
    demand: usize,
    index: usize,
    wide: Threshold,
    is_new: bool,
) -> bool {
    let node = board.node(index);
    let size = board.scene.snapshot.demand[demand].request_on(node);
    let added =
        board.add(Block { node: index, wide, size, state: BlockState::Ready, is_new }).is_ok();
    if added {
        ledger.room[index] -= size;
        ledger.strike(demand, 1, Fate::BlockReady { node: node.name.clone() });
    }
    added
}

/// The first group with unmet jobs that match the node, and whose request `accepts` takes.
fn first_unmet(
    board: &Board,
    ledger: &mut Ledger,
    index: usize,
    room: Resources,
    accepts: impl Fn(&Demand, Resources) -> bool,
) -> Option<usize> {
    let (node, demand) = (board.node(index), &board.scene.snapshot.demand);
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
pub(super) fn blocks_under_way(board: &mut Board, ledger: &mut Ledger, search: &mut Search) {
    let mut under_way = list_under_way(board, search);
    under_way.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let worst: BTreeMap<_, _> = under_way.iter().map(|it| it.wide).zip(0..).collect();
    for (rank, block) in under_way.into_iter().enumerate() {
        let (scene, node) = (board.scene, board.node(block.node));
        let fits = |_: &Demand, request: Resources| {
            scene.threshold(request, node) == block.wide
                && board.has_space(block.node, block.wide, request)
        };
        let fitting = ledger
            .wide
            .of_width(block.wide.cores, ledger.demand)
            .fitting(node.class, ledger.demand);
        let Some(demand) = first_of(&fitting, ledger, node, fits) else {
            continue;
        };
        if worst.get(&block.wide) == Some(&rank)
            && let Some(better) = much_better_node(board, search, demand, &block)
        {
            board.drop_hold(block.node, Reason::BetterElsewhere { node: better.name.clone() });
            continue;
        }
        let size = scene.snapshot.demand[demand].request_on(node);
        let wait_s = scene.shown_wait(block.estimate.wait_s);
        let state = BlockState::Gathering { wait_s: block.estimate.wait_s };
        if board
            .add(Block { node: block.node, wide: block.wide, size, state, is_new: false })
            .is_ok()
        {
            ledger.room[block.node] -= size;
            ledger.strike(
                demand,
                1,
                Fate::Gathering { node: node.name.clone(), ready_in_s: wait_s },
            );
        }
    }
}

fn list_under_way(board: &Board, search: &mut Search) -> Vec<UnderWay> {
    let (mut under_way, held_nodes) = (Vec::new(), board.held_nodes());
    let is_exact = held_nodes.len() <= MAX_NODES_ESTIMATED_EXACTLY;
    for (index, held) in held_nodes {
        let (node, hold) = (board.node(index), &held.hold);
        let mut goal = board.goal(index, hold.wide, hold.block);
        let cores =
            board.cores_carried_over(index).min(node.total.cores).saturating_sub(goal.ahead.cores);
        let mut cost = 0.0_f32;
        for _ in 0..(cores / hold.block.cores.max(1)).min(MAX_BLOCKS_PER_NODE) {
            let estimate = if is_exact {
                Drain::new(node, goal, &board.scene.outlook, 0).estimate()
            } else {
                search.rough_estimate(board, index, goal)
            };
            // A node's second block is no use without its first.
            cost = cost.max(estimate.cost(board.scene.wait_price(hold.block, node)));
            under_way.push(UnderWay { node: index, wide: hold.wide, estimate, cost });
            goal.ahead += hold.block;
        }
    }
    under_way
}

/// A way out for a block that is stuck behind a job which has outlived its forecast.
fn much_better_node<'a>(
    board: &Board<'a>,
    search: &mut Search,
    demand: usize,
    block: &UnderWay,
) -> Option<&'a Node> {
    let scene = board.scene;
    let began = board.held[block.node]?.gathering_since?;
    let is_settling = scene.now - began < scene.policy.lease();
    if is_settling
        || board.is_stale()
        || !scene.outlook.has_history()
        || board.pending(block.node).cores > 0
    {
        return None;
    }
    let is_fresh = |index: usize| board.cores_carried_over(index) == 0;
    let best = search.best(board, &scene.snapshot.demand[demand], is_fresh)?;
    (best.cost < MUCH_BETTER * block.cost).then(|| board.node(best.node))
}
