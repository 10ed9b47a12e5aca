//! Lets preemptable jobs fill a gathering block, and vacates them once they alone are in its way.

use std::cmp::Reverse;

use polder_model::{Name, Node, Resources, RunningJob, Seconds, Threshold, Timestamp};

use super::layout::HoldLayout;
use crate::drain::{Drain, Filler, Goal};

pub(super) fn fill_or_vacate(layout: &mut HoldLayout) {
    if !layout.input.policy.holds.fill_with_preemptable {
        return;
    }
    let mut node_holds = std::mem::take(&mut layout.planned.node_holds);
    for (index, node_hold) in node_holds
        .iter_mut()
        .filter(|(_, it)| it.blocks.ready == 0 && it.pending.cores > 0 && it.hold.wide.nodes == 1)
    {
        let goal = layout.goal(index, node_hold.hold.wide, node_hold.hold.block);
        match in_the_way(layout.node(index), goal) {
            Some(jobs) if node_hold.blocks.gathering > 0 && !layout.is_stale() => {
                node_hold.vacate = jobs
            }
            _ => node_hold.hold.fill_with_preemptable = true,
        }
    }
    layout.planned.node_holds = node_holds;
}

/// The node's preemptable jobs that had better be vacated than waited for: those that the hold
/// let in, and those so young that their work is worth less than the wait.
pub(super) fn worth_vacating(layout: &HoldLayout, index: usize, goal: Goal) -> Option<Filler> {
    let (input, node) = (layout.input, layout.node(index));
    if !input.policy.holds.fill_with_preemptable
        || node.running.iter().all(|job| job.preemptable.is_none())
    {
        return None;
    }
    let waiting = Drain::new(node, goal, &input.outlook, Resources::default())
        .estimate()
        .cost(input.wait_price(goal.block, node));
    let young_since = input.now - Seconds((waiting / goal.block.cores.max(1) as f32) as i64);
    let began = layout.held[index].and_then(|held| held.gathering_since);
    let started_since = began.map_or(young_since, |began| began.min(young_since));

    let mut filler = Filler { started_since, size: Resources::default(), lost_core_s: 0.0 };
    for job in newest_first(node, goal.wide, started_since) {
        if !(goal.block + goal.ahead).fits_in(node.free + filler.size) {
            filler.lost_core_s += (input.now - job.started).0.max(0) as f32 * job.size.cores as f32;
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
