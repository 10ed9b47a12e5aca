//! Begins new blocks for the wide jobs that nothing on its way will serve soon enough.

use std::collections::BTreeMap;

use polder_model::{Barrier, Demand, Fate};

use super::board::{Block, BlockState, Board};
use super::budget::Expense;
use super::inherit::Inheritance;
use super::search::Search;
use crate::ledger::Ledger;

/// Bounds a cycle's time when thousands of groups wait. The rest have their turn in the next.
const MAX_SEARCHES: u32 = 1000;

/// Groups take turns, one block each, so that a limit cuts them all alike.
pub(super) fn new_blocks(board: &mut Board, ledger: &mut Ledger, search: &mut Search) {
    let mut heirs = Inheritance::new(board, ledger);
    let mut barriers = None;
    let mut waiting = ledger.wide.order.clone();
    let mut searches = 0;
    while !waiting.is_empty() {
        waiting.retain(|&group| {
            let demand = &board.scene.snapshot.demand[group];
            if ledger.unmet(group) == 0 {
                return false;
            }
            let fate = if !search.has_holdable_node(demand) {
                ledger.noted(group).unwrap_or_else(|| {
                    commonest_barrier(barriers.get_or_insert_with(|| count_barriers(board)), demand)
                })
            } else if let Err(refusal) = board.budget.allows(least_expense(demand)) {
                refusal.into()
            } else if searches >= MAX_SEARCHES || !board.may_hold_more_nodes() {
                Fate::NextCycle
            } else {
                searches += 1;
                match serve_one(board, ledger, search, &mut heirs, group) {
                    Ok(()) => return true,
                    Err(fate) => fate,
                }
            };
            ledger.strike_rest(group, fate);
            false
        });
    }
}

/// No block for these jobs costs less than this, wherever it is.
fn least_expense(demand: &Demand) -> Expense {
    let cores = demand.request.cores;
    Expense {
        cores,
        width: cores.into(),
        idle: Some(0),
        block_cores: cores,
        is_new_block: true,
        ..Expense::default()
    }
}

fn serve_one(
    board: &mut Board,
    ledger: &mut Ledger,
    search: &mut Search,
    heirs: &mut Inheritance,
    group: usize,
) -> Result<(), Fate> {
    let scene = board.scene;
    let demand = &scene.snapshot.demand[group];
    let has_allowance =
        |index: usize| board.budget.allows_node().is_ok() || board.layout.drafts.contains(index);
    let best = search
        .best(board, demand, |index| has_allowance(index) && board.is_untried(demand, index))
        .or_else(|| search.best(board, demand, |_| true))
        .ok_or_else(|| no_node_left(board))?;

    if let Some((count, within_s)) = heirs.claim(board, demand, ledger.unmet(group), &best) {
        ledger.strike(group, count, Fate::Inherits { within_s });
        return Ok(());
    }

    let wait_s = scene.shown_wait(best.estimate.wait_s);
    let state = BlockState::Gathering { wait_s: best.estimate.wait_s };
    board.add(Block { node: best.node, wide: best.wide, size: best.size, state, is_new: true })?;
    search.rerank(board, demand, best.node);
    ledger.room[best.node] -= best.size;
    ledger.strike(
        group,
        1,
        Fate::Gathering { node: board.node(best.node).name.clone(), ready_in_s: wait_s },
    );
    Ok(())
}

/// During a halt the nodes that are already held stay holdable, so they hide the cause.
fn no_node_left(board: &Board) -> Fate {
    let halt = board
        .barriers
        .iter()
        .flatten()
        .find(|barrier| matches!(barrier, Barrier::OthersFailed { .. }));
    halt.map_or(Fate::NodesTaken, |barrier| Fate::CannotHold { barrier: barrier.clone() })
}

/// How many nodes of each class have each barrier.
fn count_barriers(board: &Board) -> BTreeMap<(Barrier, u32), usize> {
    let mut counts = BTreeMap::new();
    for (index, barrier) in board.barriers.iter().enumerate() {
        if let Some(barrier) = barrier {
            *counts.entry((barrier.clone(), board.node(index).class)).or_default() += 1;
        }
    }
    counts
}

fn commonest_barrier(counts: &BTreeMap<(Barrier, u32), usize>, demand: &Demand) -> Fate {
    let fitting = counts.iter().filter(|((_, class), _)| demand.fits.contains(*class));
    let commonest = fitting.max_by_key(|(_, count)| **count);
    commonest
        .map_or(Fate::NodesTaken, |((barrier, _), _)| Fate::CannotHold { barrier: barrier.clone() })
}
