//! Bounds what it costs to close a whole node to narrow jobs.
//!
//! An exclusive hold gives a wide job the node's next match. If the scheduler will not start that
//! job, every core that comes free stays idle. So a node is closed only with what the blocks have
//! left of the idle limit, and its rule opens it again at a number of free cores.

use super::board::{Board, Draft};

pub(super) fn within_idle_limit(board: &mut Board) {
    reopen_frozen(board);
    let mut drafts = std::mem::take(&mut board.layout.drafts);
    let (passed_over, fresh): (Vec<_>, Vec<_>) =
        drafts.iter_mut().partition(|(index, draft)| is_passed_over(board, *index, draft));
    for (index, draft) in fresh {
        bound(board, index, draft, false);
    }
    for (index, draft) in passed_over {
        bound(board, index, draft, true);
    }
    board.layout.drafts = drafts;
}

/// Whether the scheduler has had its chance at the node's free block.
fn is_passed_over(board: &Board, index: usize, draft: &Draft) -> bool {
    let scene = board.scene;
    let time = scene.policy.handover_time(scene.snapshot.match_period);
    let since = board.held[index].and_then(|held| held.offered_since);
    draft.is_offered(board.node(index)) && since.is_some_and(|since| scene.now - since >= time)
}

fn bound(board: &mut Board, index: usize, draft: &mut Draft, is_passed_over: bool) {
    let node = board.node(index);
    let limit = board.budget.max_idle.for_blocks_of(draft.hold.block.cores);
    let idle = draft.hold.idle_cores(node, draft.in_blocks);
    let extra = idle.saturating_sub(board.in_handover(index, draft) + board.charged(index, draft));
    if extra > 0 && board.budget.idle + u64::from(extra) > limit {
        draft.hold.exclusive = false;
    } else {
        board.budget.idle += u64::from(extra);
    }
    if !draft.hold.exclusive && !node.closes_whole {
        return;
    }

    // Each change of a rule costs a command, so this figure moves only when it must.
    let (free, total) = (u64::from(node.free.cores), u64::from(node.total.cores));
    let needs_closing =
        draft.hold.closes(node, draft.in_blocks) && draft.pending.cores < node.free.cores;
    let mut most = if needs_closing { limit.max(free) } else { limit };
    // Such a node is likely to idle all that it may, so that is counted before it happens.
    if is_passed_over && !node.closes_whole {
        most = most.min(free + limit.saturating_sub(board.budget.idle));
        board.budget.idle += most.min(total).saturating_sub(free);
    }
    draft.hold.max_closed_cores = (most < total).then_some(most as u32);
}

/// On stale data a hold keeps its blocks, but nothing is lost by opening the rest of its node.
fn reopen_frozen(board: &mut Board) {
    if !board.is_stale() {
        return;
    }
    for index in 0..board.held.len() {
        let (Some(held), node) = (board.held[index], board.node(index)) else { continue };
        if board.layout.drafts.contains(index) || board.barriers[index].is_some() {
            continue;
        }
        let (hold, in_blocks) = (&held.hold, held.hold.in_blocks(node));
        let extra = hold.idle_cores(node, in_blocks) - hold.kept_cores(node, in_blocks);
        let is_over = board.budget.idle > board.budget.max_idle.for_blocks_of(hold.block.cores);
        if is_over && extra > 0 && !node.closes_whole {
            board.budget.idle = board.budget.idle.saturating_sub(extra.into());
            board.layout.reopened.insert(index);
        }
    }
}
