//! The hold lever: keeps room for wide jobs, in blocks, on the nodes where that costs least.
//!
//! Each cycle lays out every hold afresh on a [`Board`], the most valuable blocks first, so that
//! limits always cut the least valuable. Only the differences from what is in force become actions.

mod backfill;
mod board;
mod budget;
mod by_node;
mod close;
mod emit;
mod float;
mod gather;
mod inherit;
mod keep;
mod preempt;
mod review;
mod search;
mod sticky;

use polder_model::{Fate, Reason, Strategy};

use crate::ledger::Ledger;
use crate::scene::Scene;
use crate::{Memory, Plan};
use board::Board;
pub use emit::release_all;
use search::Search;

/// Brings the memory up to date, and returns the nodes whose free blocks went unused.
pub(crate) fn review(scene: &Scene, memory: &mut Memory) -> Vec<(usize, Reason)> {
    review::forget_the_past(scene, memory);
    if is_active(scene, memory) { review::find_unused(scene, memory) } else { Vec::new() }
}

fn is_active(scene: &Scene, memory: &Memory) -> bool {
    scene.policy.holds.is_enabled() && !memory.paused
}

/// Adds holds to the plan, and returns the fate of the wide jobs that it says nothing else of.
/// `rented` serves wide jobs from machines that are paid for already, which is better than waiting
/// for a block; `wake` from sleeping machines, which is better than beginning one.
pub(crate) fn plan(
    scene: &Scene,
    unused: Vec<(usize, Reason)>,
    ledger: &mut Ledger,
    plan: &mut Plan,
    rented: impl FnOnce(&mut Ledger),
    wake: impl FnOnce(&mut Ledger),
) -> Fate {
    let is_active = is_active(scene, &plan.memory);
    let mut board = Board::new(scene, &plan.memory, unused);

    let unserved = if is_active && scene.policy.holds.strategy == Strategy::Forecast {
        follow_demand(&mut board, ledger, rented, wake);
        Fate::NextCycle
    } else {
        for (index, node) in scene.snapshot.nodes.iter().enumerate() {
            ledger.fill_room_with_wide(index, node, |_| true);
        }
        rented(ledger);
        wake(ledger);
        if is_active {
            float::run(&mut board, ledger);
            Fate::FloatPool
        } else if plan.memory.paused {
            Fate::Paused
        } else {
            Fate::HoldsDisabled
        }
    };
    if is_active {
        close::within_idle_limit(&mut board);
    }
    let layout = board.finish();
    review::note_free_room(scene, ledger, &mut plan.memory);
    emit::emit(scene, layout, plan);
    unserved
}

fn follow_demand(
    board: &mut Board,
    ledger: &mut Ledger,
    rented: impl FnOnce(&mut Ledger),
    wake: impl FnOnce(&mut Ledger),
) {
    let mut search = Search::new(board);
    keep::free_blocks(board, ledger);
    rented(ledger);
    keep::blocks_under_way(board, ledger, &mut search);
    board.freeze_unjustified();
    keep::hold_free_room(board, ledger);
    wake(ledger);
    board.note_served_elsewhere(ledger);
    gather::new_blocks(board, ledger, &mut search);
    sticky::linger(board, ledger);
    sticky::keep_occupied(board, ledger);
    preempt::fill_or_vacate(board);
    backfill::admit_short_jobs(board, ledger);
}
