//! Lets preemptable jobs fill a gathering block, and vacates them once they alone are in its way.

use std::cmp::Reverse;

use polder_model::{Name, Node, Resources, RunningJob, Seconds, Threshold, Timestamp};

use super::board::Board;
use crate::drain::{Drain, Filler, Goal};

pub(super) fn fill_or_vacate(board: &mut Board) {
    if !board.scene.policy.holds.fill_with_preemptable {
        return;
    }
    let mut drafts = std::mem::take(&mut board.layout.drafts);
    for (index, draft) in
        drafts.iter_mut().filter(|(_, it)| it.blocks.ready == 0 && it.pending.cores > 0)
    {
        let goal = board.goal(index, draft.hold.wide, draft.hold.block);
        match in_the_way(board.node(index), goal) {
            Some(jobs) if draft.blocks.gathering > 0 && !board.is_stale() => draft.vacate = jobs,
            _ => draft.hold.fill_with_preemptable = true,
        }
    }
    board.layout.drafts = drafts;
}

/// The node's preemptable jobs that had better be vacated than waited for: those that the hold
/// let in, and those so young that their work is worth less than the wait.
pub(super) fn worth_vacating(board: &Board, index: usize, goal: Goal) -> Option<Filler> {
    let (scene, node) = (board.scene, board.node(index));
    if !scene.policy.holds.fill_with_preemptable
        || node.running.iter().all(|job| job.preemptable.is_none())
    {
        return None;
    }
    let waiting = Drain::new(node, goal, &scene.outlook, 0)
        .estimate()
        .cost(scene.wait_price(goal.block, node));
    let young_since = scene.now - Seconds((waiting / goal.block.cores.max(1) as f32) as i64);
    let began = board.held[index].and_then(|held| held.gathering_since);
    let started_since = began.map_or(young_since, |began| began.min(young_since));

    let mut filler = Filler { started_since, size: Resources::default(), lost_core_s: 0.0 };
    for job in newest_first(node, goal.wide, started_since) {
        if !(goal.block + goal.ahead).fits_in(node.free + filler.size) {
            filler.lost_core_s += (scene.now - job.started).0.max(0) as f32 * job.size.cores as f32;
        }
        filler.size += job.size;
    }
    Some(filler)
}

/// The newest filler, which loses least, that would complete the block.
fn in_the_way(node: &Node, goal: Goal) -> Option<Vec<Name>> {
    let mut free = node.free;
    let mut jobs = Vec::new();
    for job in newest_first(node, goal.wide, goal.filler?.started_since) {
        if goal.block.fits_in(free) {
            break;
        }
        free += job.size;
        jobs.extend(job.preemptable.clone());
    }
    goal.block.fits_in(free).then_some(jobs)
}

fn newest_first(node: &Node, wide: Threshold, since: Timestamp) -> Vec<&RunningJob> {
    let is_filler = |job: &&RunningJob| {
        job.preemptable.is_some() && job.started >= since && !wide.is_met_by(job.size)
    };
    let mut jobs: Vec<_> = node.running.iter().filter(is_filler).collect();
    jobs.sort_by_key(|job| Reverse(job.started));
    jobs
}
