//! Begins new blocks for the wide jobs that nothing on its way will serve soon enough.

use std::collections::BTreeMap;

use polder_model::{CannotHold, Demand, PendingReason};

use super::budget::Expense;
use super::inherit::Inheritance;
use super::layout::{Block, BlockState, HoldLayout};
use super::search::{Candidate, Search};
use crate::demand::Ledger;
use crate::power::{Fleet, Sleepers};

/// Bounds a cycle's time when thousands of groups wait. The rest have their turn in the next.
const MAX_SEARCHES: u32 = 1000;

pub(super) struct Gathering {
    search: Search,
    heirs: Inheritance,
    searches: u32,
}

impl Gathering {
    pub fn new(layout: &HoldLayout, ledger: &Ledger, search: Search) -> Self {
        Self { search, heirs: Inheritance::new(layout, ledger), searches: 0 }
    }

    /// Begins the blocks that cost less than the machines that would otherwise be woken.
    pub fn instead_of_waking(
        &mut self,
        layout: &mut HoldLayout,
        ledger: &mut Ledger,
        fleet: &Fleet,
    ) {
        let input = layout.input;
        if !input.outlook.has_history() {
            return;
        }
        for group in ledger.wide.order.clone() {
            let demand = &input.snapshot.demand[group];
            // The rest of such a job's nodes would have to be woken all the same.
            while !demand.has_several_nodes()
                && ledger.is_owed(group)
                && layout.left_alone(demand).is_none()
                && self.searches < MAX_SEARCHES / 2
                && layout.may_hold_more_nodes()
                && let Some(waking) = fleet.firm_offer(demand).and_then(Sleepers::estimate)
                && let Some(best) = self.find(layout, ledger, group)
                && best.cost < waking.cost(input.wait_price(best.size, layout.node(best.node)))
                && self.begin(layout, ledger, group, best).is_ok()
            {}
        }
    }

    /// Groups take turns, one block each, so that a limit cuts them all alike.
    pub fn new_blocks(&mut self, layout: &mut HoldLayout, ledger: &mut Ledger) {
        let mut barriers = None;
        let mut waiting = ledger.wide.order.clone();
        while !waiting.is_empty() {
            waiting.retain(|&group| {
                let demand = &layout.input.snapshot.demand[group];
                if ledger.unmet(group) == 0 {
                    return false;
                }
                let not_yet = layout.left_alone(demand);
                let not_owed = || {
                    (!ledger.is_owed(group)).then(|| ledger.turns.why_not_owed(layout.input, group))
                };
                let has_holdable_node = self.search.has_holdable_node(demand);
                if let Some(fate) = not_yet.or_else(not_owed).filter(|_| has_holdable_node) {
                    // They may still have any room that is left over.
                    if ledger.noted(group).is_none() {
                        ledger.note(group, fate);
                    }
                    return false;
                }
                let fate = if !has_holdable_node {
                    ledger.noted(group).unwrap_or_else(|| {
                        commonest_barrier(
                            barriers.get_or_insert_with(|| count_barriers(layout)),
                            demand,
                        )
                    })
                } else if let Err(refusal) = layout.budget.allows(least_expense(demand)) {
                    refusal.into()
                } else if self.searches >= MAX_SEARCHES || !layout.may_hold_more_nodes() {
                    PendingReason::NextCycle
                } else if let Err(fate) = self.serve_job(layout, ledger, group) {
                    fate
                } else {
                    return true;
                };
                ledger.strike_rest(group, fate);
                false
            });
        }
    }

    /// All the nodes of a job are found in one turn, so that a limit does not leave many half served.
    fn serve_job(
        &mut self,
        layout: &mut HoldLayout,
        ledger: &mut Ledger,
        group: usize,
    ) -> Result<(), PendingReason> {
        let nodes = u64::from(ledger.demand[group].span.nodes);
        (0..(ledger.unmet(group) - 1) % nodes + 1).try_for_each(|_| {
            let best = self.find(layout, ledger, group).ok_or_else(|| no_node_left(layout))?;
            self.begin(layout, ledger, group, best)
        })
    }

    fn find(&mut self, layout: &HoldLayout, ledger: &Ledger, group: usize) -> Option<Candidate> {
        let (demand, search) = (&ledger.demand[group], &mut self.search);
        self.searches += 1;
        let is_allowed = |index: usize| {
            let cores = demand.request_on(layout.node(index)).cores.into();
            (layout.budget.allows_node().is_ok() || layout.planned.node_holds.contains(index))
                && layout
                    .budget
                    .allows_held_cores(layout.limits(index, Some(demand)), cores)
                    .is_ok()
        };
        let may_use = |index: usize| ledger.may_use(group, index);
        search
            .best(layout, demand, |index| {
                may_use(index) && is_allowed(index) && layout.is_untried(demand, index)
            })
            .or_else(|| search.best(layout, demand, |index| may_use(index) && is_allowed(index)))
            .or_else(|| search.best(layout, demand, may_use))
    }

    fn begin(
        &mut self,
        layout: &mut HoldLayout,
        ledger: &mut Ledger,
        group: usize,
        best: Candidate,
    ) -> Result<(), PendingReason> {
        let (input, demand) = (layout.input, &layout.input.snapshot.demand[group]);
        if let Some((count, within_s)) =
            self.heirs.claim(layout, demand, ledger.unmet(group), &best)
        {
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
        self.search.rerank(layout, demand, best.node);
        let fate = PendingReason::Gathering {
            node: layout.node(best.node).name.clone(),
            ready_in_s: wait_s,
        };
        ledger.give_block(group, best.node, best.size, fate);
        Ok(())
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
        is_for_devices: demand.request.has_devices(),
        ..Expense::default()
    }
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
