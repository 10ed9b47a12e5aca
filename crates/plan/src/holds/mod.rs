//! The hold lever: keeps room for wide jobs, in blocks, on the nodes where that costs least.
//!
//! Each cycle lays out every hold afresh on a [`Board`], the most valuable blocks first, so that
//! limits always cut the least valuable. Only the differences from what is in force become actions.

mod backfill;
mod board;
mod budget;
mod emit;
mod float;
mod gather;
mod inherit;
mod keep;
mod preempt;
mod review;
mod search;
mod sticky;

use polder_model::{Fate, Strategy};

use crate::Plan;
use crate::ledger::Ledger;
use crate::scene::Scene;
use board::Board;
pub use emit::release_all;
use search::Search;

/// Adds holds to the plan, and returns the fate of the wide jobs that it says nothing else of.
pub(crate) fn plan(scene: &Scene, ledger: &mut Ledger, plan: &mut Plan) -> Fate {
    review::forget_the_past(scene, &mut plan.memory);
    let is_active = scene.policy.holds.enabled && !plan.memory.paused;
    let unused = if is_active { review::find_unused(scene, &mut plan.memory) } else { Vec::new() };
    let mut board = Board::new(scene, &plan.memory, unused);

    let unserved = if !is_active {
        keep::fill_free_room(ledger, scene, |_| true);
        if plan.memory.paused { Fate::Paused } else { Fate::HoldsDisabled }
    } else if scene.policy.holds.strategy == Strategy::Float {
        keep::fill_free_room(ledger, scene, |_| true);
        float::run(&mut board, ledger);
        Fate::FloatPool
    } else {
        follow_demand(&mut board, ledger);
        Fate::NextCycle
    };
    let layout = board.finish();
    emit::emit(scene, layout, plan);
    unserved
}

fn follow_demand(board: &mut Board, ledger: &mut Ledger) {
    let mut search = Search::new(board);
    keep::free_blocks(board, ledger);
    keep::blocks_under_way(board, ledger, &mut search);
    board.freeze_unjustified();
    keep::hold_free_room(board, ledger);
    gather::new_blocks(board, ledger, &mut search);
    sticky::linger(board, ledger);
    sticky::keep_occupied(board, ledger);
    preempt::fill_or_vacate(board);
    backfill::admit_short_jobs(board, ledger);
}
