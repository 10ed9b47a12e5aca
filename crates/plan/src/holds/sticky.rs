//! Keeps blocks that were costly to gather: for the next wide job, and through gaps in demand.

use polder_model::{Fate, LimitKind, Node, Reason, Resources, Threshold};

use super::board::{Block, BlockState, Board, Draft};
use crate::forecast::value_at;
use crate::ledger::Ledger;

/// A node that was not held gets a hold once one of its wide jobs has this chance of ending
/// within a lease.
const CHANCE_WORTH_A_HOLD: f32 = 0.02;

/// Keeps blocks that no job waits for just now, in case the next comes soon.
pub(super) fn linger(board: &mut Board, ledger: &mut Ledger) {
    let (scene, linger) = (board.scene, board.scene.policy.linger());
    let time_to_show = scene.policy.handover_time(scene.snapshot.match_period);
    for (index, held) in board.held_nodes() {
        let (node, wide, size) = (board.node(index), held.hold.wide, held.hold.block);
        let is_wanted = waiting_request(board, ledger, index, wide).is_some();
        let wanted_at = if is_wanted { scene.now } else { held.wanted_at };
        let is_recent = |since| scene.now - since < linger;
        if board.is_stale() || !is_recent(wanted_at) || !held.free_since.is_none_or(is_recent) {
            continue;
        }
        while (board.pending(index) + size).cores <= board.cores_carried_over(index)
            && board.has_space(index, wide, size)
        {
            // Half a block is kept only through a gap. While jobs wait, they have better ones,
            // unless those turn out to be taken.
            let room = node.free - board.pending(index);
            let is_in_doubt = || {
                held.lingering_since.is_none_or(|since| scene.now - since < time_to_show)
                    && counts_on_free_room(ledger, node, wide)
            };
            let is_worth_keeping =
                size.fits_in(room) || (room.cores > 0 && (!is_wanted || is_in_doubt()));
            let block =
                Block { node: index, wide, size, state: BlockState::Lingering, is_new: false };
            if !is_worth_keeping || board.add(block).is_err() {
                break;
            }
            ledger.room[index] -= size;
        }
        if let Some(draft) = board.layout.drafts.get_mut(index) {
            draft.is_wanted |= is_wanted;
        }
    }
}

/// Whether a job of this kind was counted against room that is free now. A job that has just
/// started leaves the queue before its node shows it, so that room may be gone already.
fn counts_on_free_room(ledger: &Ledger, node: &Node, wide: Threshold) -> bool {
    ledger.outcomes().iter().any(|outcome| {
        matches!(outcome.fate, Fate::FreeRoom | Fate::BlockReady { .. })
            && wide.is_met_by(ledger.demand[outcome.demand].request_on(node))
    })
}

/// Holds the cores of running wide jobs, so that the next wide job inherits them. Where wide jobs
/// have more than their share, the excess is let go.
pub(super) fn keep_occupied(board: &mut Board, ledger: &mut Ledger) {
    let mut drafts: Vec<(usize, Draft)> = (0..board.held.len())
        .filter(|index| !board.scene.wide_jobs[*index].is_empty())
        .filter(|index| board.is_holdable(*index) && !board.layout.drafts.contains(*index))
        .filter_map(|index| Some((index, sticky_draft(board, ledger, index)?)))
        .collect();
    // The width with the most gives way first. Among equals, the holds in force stay.
    drafts.sort_by_key(|(index, draft)| {
        (
            std::cmp::Reverse(board.budget.used_by(draft.hold.block.cores)),
            board.held[*index].is_some(),
        )
    });
    let all = drafts.iter().map(|(index, draft)| (*index, draft)).chain(board.layout.drafts.iter());
    let reserved = all.map(|(index, draft)| {
        board.scene.width(draft.in_blocks + draft.pending, board.node(index))
    });
    let mut excess = reserved.sum::<u64>().saturating_sub(board.budget.max_wide());
    let mut kept = Vec::new();
    for (index, mut draft) in drafts {
        let (block, mut keep) = (draft.hold.block, draft.in_blocks);
        let width = board.scene.width(block, board.node(index));
        while excess > 0
            && draft.blocks.occupied > 0
            && board.budget.has_several(block.cores, width)
        {
            excess = excess.saturating_sub(width);
            keep -= block;
            draft.blocks.occupied -= 1;
        }
        if draft.blocks.occupied == 0 {
            board.layout.dropped.insert(index, board.budget.over_share().into());
        } else {
            kept.push((index, draft, keep));
        }
    }
    let mut idle = board.budget.idle as f32;
    for (index, draft, keep) in kept.into_iter().rev() {
        let soon_idle = idle_by_next_cycle(board, index, &draft);
        let allowed = board.budget.max_idle.for_blocks_of(draft.hold.block.cores);
        if soon_idle > 0.0 && idle + soon_idle > allowed as f32 {
            board
                .layout
                .dropped
                .insert(index, Reason::OverLimit { limit: LimitKind::IdleCores, allowed });
            continue;
        }
        idle += soon_idle;
        if board.held[index].is_some() || board.may_hold_more_nodes() {
            board.add_sticky(index, draft, keep);
        }
    }
}

/// A full node that closes whole keeps its wide jobs' cores only by keeping every core that comes
/// free until the next cycle.
fn idle_by_next_cycle(board: &Board, index: usize, draft: &Draft) -> f32 {
    let (scene, node) = (board.scene, board.node(index));
    if !node.closes_whole || node.free.cores > 0 {
        return 0.0;
    }
    let interval = scene.policy.interval.0 as f32;
    let others = node.running.iter().filter(|job| !draft.hold.wide.is_met_by(job.size));
    others.map(|job| value_at(scene.outlook.ended_by(job), interval) * job.size.cores as f32).sum()
}

fn sticky_draft(board: &Board, ledger: &mut Ledger, index: usize) -> Option<Draft> {
    let (scene, node) = (board.scene, board.node(index));
    if let Some(held) = board.held[index] {
        let is_wanted = waiting_request(board, ledger, index, held.hold.wide).is_some();
        let lingers = !board.is_stale() && scene.now - held.wanted_at < scene.policy.linger();
        let draft = board.blank_draft(index, held.hold.wide, held.hold.block);
        return (draft.wide_jobs > 0 && (is_wanted || lingers))
            .then_some(Draft { is_wanted, ..draft });
    }
    if !board.may_hold_more_nodes() {
        return None;
    }
    let lease = scene.policy.lease().0 as f32;
    let ending = scene.wide_jobs[index].iter().filter(|job| {
        !scene.outlook.of_class(job.class).trusted
            || value_at(scene.outlook.ended_by(job), lease) >= CHANCE_WORTH_A_HOLD
    });
    ending.map(|job| scene.threshold(job.size, node)).find_map(|wide| {
        let request = waiting_request(board, ledger, index, wide)?;
        Some(Draft { is_wanted: true, ..board.blank_draft(index, wide, request) })
    })
}

/// The request of a waiting job that a hold with this threshold is for. Jobs past a quota count,
/// since the job that frees a block also frees its quota.
fn waiting_request(
    board: &Board,
    ledger: &mut Ledger,
    index: usize,
    wide: Threshold,
) -> Option<Resources> {
    let (node, demand) = (board.node(index), &board.scene.snapshot.demand);
    let fitting = ledger.wide.of_width(wide.cores, demand).fitting(node.class, demand);
    let mut groups =
        fitting.all.iter().filter(|it| !board.is_served_elsewhere(**it)).map(|it| &demand[*it]);
    groups.find_map(|demand| {
        let request = demand.request_on(node);
        let is_served =
            board.scene.threshold(request, node) == wide && board.backed_off_for(demand).is_none();
        is_served.then_some(request)
    })
}
