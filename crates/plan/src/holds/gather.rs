//! Begins new blocks for the wide jobs that nothing on its way will serve soon enough.

use std::collections::BTreeMap;

use polder_model::{CannotHold, Demand, PendingReason};

use super::budget::Expense;
use super::inherit::Inheritance;
use super::layout::{Block, BlockState, HoldLayout};
use super::search::Search;
use crate::demand::Ledger;

/// Bounds a cycle's time when thousands of groups wait. The rest have their turn in the next.
const MAX_SEARCHES: u32 = 1000;

/// Groups take turns, one block each, so that a limit cuts them all alike.
pub(super) fn new_blocks(layout: &mut HoldLayout, ledger: &mut Ledger, search: &mut Search) {
    let mut heirs = Inheritance::new(layout, ledger);
    let mut barriers = None;
    let mut waiting = ledger.wide.order.clone();
    let mut searches = 0;
    while !waiting.is_empty() {
        waiting.retain(|&group| {
            let demand = &layout.input.snapshot.demand[group];
            if ledger.unmet(group) == 0 {
                return false;
            }
            let not_yet = layout
                .min_wait_left(demand)
                .map(|remaining_s| PendingReason::NotWaitedEnough { remaining_s });
            let not_owed =
                || (!ledger.is_owed(group)).then(|| ledger.turns.why_not_owed(layout.input, group));
            if let Some(fate) =
                not_yet.or_else(not_owed).filter(|_| search.has_holdable_node(demand))
            {
                // They may still have any room that is left over.
                if ledger.noted(group).is_none() {
                    ledger.note(group, fate);
                }
                return false;
            }
            let fate = if !search.has_holdable_node(demand) {
                ledger.noted(group).unwrap_or_else(|| {
                    commonest_barrier(
                        barriers.get_or_insert_with(|| count_barriers(layout)),
                        demand,
                    )
                })
            } else if let Err(refusal) = layout.budget.allows(least_expense(demand)) {
                refusal.into()
            } else if searches >= MAX_SEARCHES || !layout.may_hold_more_nodes() {
                PendingReason::NextCycle
            } else {
                searches += 1;
                // All the nodes of a job are found in one turn, so that a limit does not leave many half served.
                let nodes = u64::from(demand.span.nodes);
                let missing = (ledger.unmet(group) - 1) % nodes + 1;
                match (0..missing)
                    .try_for_each(|_| serve_one(layout, ledger, search, &mut heirs, group))
                {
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
        nodes: demand.span.nodes,
        is_new_block: true,
        ..Expense::default()
    }
}

fn serve_one(
    layout: &mut HoldLayout,
    ledger: &mut Ledger,
    search: &mut Search,
    heirs: &mut Inheritance,
    group: usize,
) -> Result<(), PendingReason> {
    let input = layout.input;
    let demand = &input.snapshot.demand[group];
    let is_allowed = |index: usize| {
        let cores = demand.request_on(layout.node(index)).cores.into();
        (layout.budget.allows_node().is_ok() || layout.planned.node_holds.contains(index))
            && layout.budget.allows_held_cores(layout.limits(index, Some(demand)), cores).is_ok()
    };
    let may_use = |index: usize| ledger.may_use(group, index);
    let best = search
        .best(layout, demand, |index| {
            may_use(index) && is_allowed(index) && layout.is_untried(demand, index)
        })
        .or_else(|| search.best(layout, demand, |index| may_use(index) && is_allowed(index)))
        .or_else(|| search.best(layout, demand, may_use))
        .ok_or_else(|| no_node_left(layout))?;

    if let Some((count, within_s)) = heirs.claim(layout, demand, ledger.unmet(group), &best) {
        ledger.strike(group, count, PendingReason::Inherits { within_s });
        return Ok(());
    }

    let price = (best.estimate, input.wait_price(best.size, layout.node(best.node)));
    layout.worth.refusal(input, demand, price, false).map_or(Ok(()), Err)?;
    let wait_s = input.shown_wait(best.estimate.wait_s);
    let state = BlockState::Gathering { wait_s: best.estimate.wait_s };
    layout.add(Block {
        node: best.node,
        group: Some(group),
        wide: best.wide,
        size: best.size,
        state,
        is_new: true,
    })?;
    search.rerank(layout, demand, best.node);
    let fate =
        PendingReason::Gathering { node: layout.node(best.node).name.clone(), ready_in_s: wait_s };
    ledger.give_block(group, best.node, best.size, fate);
    Ok(())
}

/// During a halt the nodes that are already held stay holdable, so they hide the cause.
fn no_node_left(layout: &HoldLayout) -> PendingReason {
    let halt = layout
        .barriers
        .iter()
        .flatten()
        .find(|barrier| matches!(barrier, CannotHold::OthersFailed { .. }));
    halt.map_or(PendingReason::NodesTaken, |barrier| PendingReason::CannotHold {
        barrier: barrier.clone(),
    })
}

/// How many nodes of each class have each barrier.
fn count_barriers(layout: &HoldLayout) -> BTreeMap<(CannotHold, u32), usize> {
    let mut counts = BTreeMap::new();
    for (index, barrier) in layout.barriers.iter().enumerate() {
        if let Some(barrier) = barrier {
            *counts.entry((barrier.clone(), layout.node(index).class)).or_default() += 1;
        }
    }
    counts
}

fn commonest_barrier(
    counts: &BTreeMap<(CannotHold, u32), usize>,
    demand: &Demand,
) -> PendingReason {
    let fitting = counts.iter().filter(|((_, class), _)| demand.fits.contains(*class));
    let commonest = fitting.max_by_key(|(_, count)| **count);
    commonest.map_or(PendingReason::NodesTaken, |((barrier, _), _)| PendingReason::CannotHold {
        barrier: barrier.clone(),
    })
}
