//! The hold lever: keeps room for wide jobs, in blocks, on the nodes where that costs least.
//!
//! Each cycle lays out every hold afresh on a [`HoldLayout`], the most valuable blocks first, so that
//! limits always cut the least valuable. Only the differences from what is in force become actions.

mod backfill;
mod budget;
mod by_node;
mod close;
mod devices;
mod emit;
mod float;
mod gather;
mod inherit;
mod keep;
mod layout;
mod preempt;
mod review;
mod search;
mod several;
mod sticky;
mod worth;

use polder_model::{Demand, PendingReason, Reason, Strategy, host_of};

use crate::demand::Ledger;
use crate::input::PlanInput;
use crate::power::Fleet;
use crate::{Memory, Plan, RollStage};
pub use emit::release_all;
use gather::Gathering;
use layout::HoldLayout;
use search::{Candidate, Search};

/// Brings the memory up to date, and returns the nodes whose free blocks went unused.
pub(crate) fn review(input: &PlanInput, memory: &mut Memory) -> Vec<(usize, Reason)> {
    review::forget_the_past(input, memory);
    if is_active(input, memory) { review::find_unused(input, memory) } else { Vec::new() }
}

fn is_active(input: &PlanInput, memory: &Memory) -> bool {
    input.policy.holds.is_enabled() && !memory.paused
}

/// The block that would cost least for one such job, were nothing else held.
pub(crate) fn offer(input: &PlanInput, memory: &Memory, demand: &Demand) -> Option<Candidate> {
    let layout = HoldLayout::new(input, memory, Vec::new());
    Search::new(&layout).best(&layout, demand, |_| true)
}

/// Adds holds to the plan, and returns the fate of the wide jobs that it says nothing else of.
/// `rented` serves wide jobs from machines that are paid for already, which is better than waiting
/// for a block. `fleet` serves them where waking a machine costs less than a block.
pub(crate) fn plan(
    input: &PlanInput,
    unused: Vec<(usize, Reason)>,
    ledger: &mut Ledger,
    plan: &mut Plan,
    rented: impl FnOnce(&mut Ledger),
    fleet: &mut Fleet,
) -> PendingReason {
    let is_active = is_active(input, &plan.memory);
    let mut layout = HoldLayout::new(input, &plan.memory, unused);

    let unserved = if is_active && input.policy.holds.strategy == Strategy::Forecast {
        follow_demand(&mut layout, ledger, rented, fleet);
        PendingReason::NextCycle
    } else {
        let nodes = &input.snapshot.nodes;
        keep::fill_free_room(ledger, nodes, &Vec::from_iter(0..nodes.len()), |_| true);
        rented(ledger);
        fleet.serve_wide(ledger, |_, _| {});
        if is_active {
            float::run(&mut layout, ledger);
            PendingReason::FloatPool
        } else if plan.memory.paused {
            PendingReason::Paused
        } else {
            PendingReason::HoldsDisabled
        }
    };
    if is_active {
        close::within_idle_limit(&mut layout);
    }
    let planned = layout.finish();
    review::note_free_room(input, ledger, &mut plan.memory);
    emit::emit(input, planned, plan);
    unserved
}

fn follow_demand(
    layout: &mut HoldLayout,
    ledger: &mut Ledger,
    rented: impl FnOnce(&mut Ledger),
    fleet: &mut Fleet,
) {
    let mut search = Search::new(layout);
    keep::free_blocks(layout, ledger);
    rented(ledger);
    // A roll has paid for emptying such a node, so it comes before the blocks that are under way.
    let drains = &layout.memory.drains;
    if drains.roll.is_some() {
        keep::hold_free_room(layout, ledger, |node| {
            drains.stage_of(host_of(&node.name)) == Some(RollStage::Reopening)
        });
    }
    keep::blocks_under_way(layout, ledger, &mut search, fleet);
    layout.freeze_unjustified();
    keep::hold_free_room(layout, ledger, |_| true);
    let mut gathering = Gathering::new(layout, ledger, search);
    fleet.serve_wide(ledger, |fleet, ledger| gathering.instead_of_waking(layout, ledger, fleet));
    layout.note_served_elsewhere(ledger);
    gathering.new_blocks(layout, ledger);
    devices::use_surplus(layout, ledger);
    several::await_other_nodes(layout, ledger);
    sticky::linger(layout, ledger);
    sticky::keep_occupied(layout, ledger);
    preempt::fill_or_vacate(layout);
    backfill::admit_short_jobs(layout, ledger);
}
