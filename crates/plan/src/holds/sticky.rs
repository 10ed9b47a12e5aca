//! Keeps blocks that were costly to gather: for the next wide job, and through gaps in demand.

use std::collections::BTreeMap;

use polder_model::{LimitKind, Node, PendingReason, Reason, RunningJob, Threshold};

use super::layout::{Block, BlockState, HoldLayout, NodeHold};
use crate::demand::Ledger;
use crate::forecast::value_at;

/// A node that was not held gets a hold once one of its wide jobs has this chance of ending
/// within a lease.
const CHANCE_WORTH_A_HOLD: f32 = 0.02;
/// Bounds the work for one node. Those in turn come first, so later groups are seldom owed anything.
const MAX_HEIRS: usize = 8;

/// Keeps blocks that no job waits for just now, in case the next comes soon.
pub(super) fn linger(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let (input, linger) = (layout.input, layout.input.policy.linger());
    let time_to_show = input.policy.handover_time(input.snapshot.match_period);
    for (index, held) in layout.held_nodes() {
        let (node, wide, size) = (layout.node(index), held.hold.wide, held.hold.block);
        let heirs = heirs(layout, ledger, index, wide);
        let is_wanted = !heirs.is_empty();
        let wanted_at = if is_wanted { input.now } else { held.wanted_at };
        let is_recent = |since| input.now - since < linger;
        if layout.is_stale() || !is_recent(wanted_at) || !held.free_since.is_none_or(is_recent) {
            continue;
        }
        // Jobs wait that may have no block, and they would take this one.
        let is_refused = |group: &usize| ledger.unmet(*group) > 0 && !ledger.is_tolerated(*group);
        if (is_wanted && heirs.iter().all(is_refused)) || wide.nodes > 1 {
            layout.planned.dropped.entry(index).or_insert(if is_wanted {
                Reason::NotOwed
            } else {
                Reason::NotNeeded
            });
            continue;
        }
        while (layout.pending(index) + size).cores <= layout.cores_carried_over(index)
            && layout.has_space(index, wide, size)
        {
            // Half a block is kept only through a gap. While jobs wait, they have better ones,
            // unless those turn out to be taken.
            let room = node.free - layout.pending(index);
            let is_in_doubt = || {
                held.lingering_since.is_none_or(|since| input.now - since < time_to_show)
                    && counts_on_free_room(ledger, node, wide)
            };
            let is_worth_keeping =
                size.fits_in(room) || (room.cores > 0 && (!is_wanted || is_in_doubt()));
            let block = Block {
                node: index,
                group: None,
                wide,
                size,
                state: BlockState::Lingering,
                is_new: false,
            };
            if !is_worth_keeping || layout.add(block).is_err() {
                break;
            }
            ledger.room[index] -= size;
        }
        if let Some(node_hold) = layout.planned.node_holds.get_mut(index) {
            node_hold.is_wanted |= is_wanted;
        }
    }
}

/// Whether a job of this kind was counted against room that is free now. A job that has just
/// started leaves the queue before its node shows it, so that room may be gone already.
fn counts_on_free_room(ledger: &Ledger, node: &Node, wide: Threshold) -> bool {
    ledger.outcomes().iter().any(|outcome| {
        matches!(outcome.fate, PendingReason::FreeRoom | PendingReason::BlockReady { .. })
            && wide.is_met_by(ledger.demand[outcome.demand].request_on(node))
    })
}

/// Holds the cores of running wide jobs, so that the next wide job inherits them. Where their account
/// has more than its share, or wide jobs more than theirs, the excess is let go.
pub(super) fn keep_occupied(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let mut node_holds: Vec<(usize, (NodeHold, Vec<usize>))> = (0..layout.held.len())
        .filter(|index| !layout.input.large_jobs[*index].is_empty())
        .filter(|index| layout.is_holdable(*index) && !layout.planned.node_holds.contains(*index))
        .filter_map(|index| Some((index, sticky_draft(layout, ledger, index)?)))
        .collect();
    // The width with the most gives way first. Among equals, the holds in force stay.
    node_holds.sort_by_key(|(index, (node_hold, _))| {
        (
            std::cmp::Reverse(layout.budget.used_by(node_hold.hold.block.cores)),
            layout.held[*index].is_some(),
        )
    });
    let all = node_holds
        .iter()
        .map(|(index, (node_hold, _))| (*index, node_hold))
        .chain(layout.planned.node_holds.iter());
    let reserved = all.map(|(index, node_hold)| {
        layout.input.width(node_hold.in_blocks + node_hold.pending, layout.node(index))
    });
    let mut excess = reserved.sum::<u64>().saturating_sub(layout.budget.max_wide());
    let (mut kept, mut succession) = (Vec::new(), Succession::default());
    for (index, (mut node_hold, heirs)) in node_holds {
        let (wide, mut keep, mut why) = (node_hold.hold.wide, node_hold.in_blocks, Reason::NotOwed);
        for job in layout.input.large_jobs[index].iter().filter(|job| wide.is_met_by(job.size)) {
            if excess > 0 {
                why = layout.budget.over_share().into();
            } else if succession.passes_on(job, &heirs, ledger) {
                continue;
            }
            excess = excess.saturating_sub(layout.input.width(job.size, layout.node(index)));
            keep -= job.size;
            node_hold.blocks.occupied -= 1;
        }
        let heir = heirs.first().map(|group| &ledger.demand[*group]);
        match layout.budget.allows_held_cores(layout.limits(index, heir), 0) {
            Err(refusal) => _ = layout.planned.dropped.insert(index, refusal.into()),
            Ok(()) if node_hold.blocks.occupied == 0 => {
                _ = layout.planned.dropped.insert(index, why)
            }
            Ok(()) => kept.push((index, node_hold, keep)),
        }
    }
    let mut idle = layout.budget.idle as f32;
    for (index, node_hold, keep) in kept.into_iter().rev() {
        let soon_idle = idle_by_next_cycle(layout, index, &node_hold);
        let allowed = layout.budget.max_idle.for_hold(&node_hold.hold);
        if soon_idle > 0.0 && idle + soon_idle > allowed as f32 {
            layout
                .planned
                .dropped
                .insert(index, Reason::OverLimit { limit: LimitKind::IdleCores, allowed });
            continue;
        }
        idle += soon_idle;
        if layout.held[index].is_some() || layout.may_hold_more_nodes() {
            layout.add_sticky(index, node_hold, keep);
        }
    }
}

/// The blocks of running jobs that have been let go, or promised to another account.
#[derive(Default)]
struct Succession {
    /// By account.
    let_go: BTreeMap<usize, i64>,
    /// By group.
    promised: BTreeMap<usize, i64>,
}

impl Succession {
    /// Whether one of `heirs` should have the job's block when it ends. With none, it is kept through the gap.
    fn passes_on(&mut self, job: &RunningJob, heirs: &[usize], ledger: &Ledger) -> bool {
        let shares = &ledger.turns.shares;
        let account = shares.account_of(job.class.unwrap_or(u32::MAX));
        let let_go = self.let_go.entry(account).or_default();
        let passes_on = heirs.is_empty()
            || heirs.iter().any(|&group| {
                // In blocks, so that those of one job go or stay together.
                let nodes = ledger.demand[group].span.nodes;
                let owed = ledger.turns.turns[group].owed.saturating_mul(nodes.into());
                if shares.account_of(ledger.demand[group].class) == account {
                    return owed.saturating_add(*let_go) >= 0;
                }
                let promised = self.promised.entry(group).or_default();
                *promised += 1;
                *promised <= owed
            });
        *let_go += i64::from(!passes_on);
        passes_on
    }
}

/// A full node that closes whole keeps its wide jobs' cores only by keeping every core that comes
/// free until the next cycle.
fn idle_by_next_cycle(layout: &HoldLayout, index: usize, node_hold: &NodeHold) -> f32 {
    let (input, node) = (layout.input, layout.node(index));
    if !node.closes_whole || node.free.cores > 0 {
        return 0.0;
    }
    let interval = input.policy.interval.0 as f32;
    let others = node.running.iter().filter(|job| !node_hold.hold.wide.is_met_by(job.size));
    others.map(|job| value_at(&input.outlook.ended_by(job), interval) * job.size.cores as f32).sum()
}

/// A hold for the node's wide jobs, and the groups that would inherit from them.
fn sticky_draft(
    layout: &HoldLayout,
    ledger: &mut Ledger,
    index: usize,
) -> Option<(NodeHold, Vec<usize>)> {
    let (input, node) = (layout.input, layout.node(index));
    if let Some(held) = layout.held[index] {
        let heirs = heirs(layout, ledger, index, held.hold.wide);
        let is_wanted = !heirs.is_empty();
        let lingers = !layout.is_stale() && input.now - held.wanted_at < input.policy.linger();
        let node_hold = layout.blank_draft(index, held.hold.wide, held.hold.block);
        return (node_hold.blocks.occupied > 0 && (is_wanted || lingers))
            .then_some((NodeHold { is_wanted, ..node_hold }, heirs));
    }
    if !layout.may_hold_more_nodes() || ledger.wide.order.is_empty() {
        return None;
    }
    let lease = input.policy.lease().0 as f32;
    let ending = input.large_jobs[index].iter().filter(|job| {
        !input.outlook.of_class(job.class).trusted
            || value_at(&input.outlook.ended_by(job), lease) >= CHANCE_WORTH_A_HOLD
    });
    ending.map(|job| input.threshold(job.size, 1, node)).find_map(|wide| {
        let heirs = heirs(layout, ledger, index, wide);
        let request = ledger.demand[*heirs.first()?].request_on(node);
        Some((NodeHold { is_wanted: true, ..layout.blank_draft(index, wide, request) }, heirs))
    })
}

/// The first few groups in turn that a hold with this threshold is for. Jobs past a quota count,
/// since the job that frees a block also frees its quota.
fn heirs(layout: &HoldLayout, ledger: &mut Ledger, index: usize, wide: Threshold) -> Vec<usize> {
    let (node, demand) = (layout.node(index), &layout.input.snapshot.demand);
    let fitting = ledger.wide.of_width(wide.least.cores, demand).fitting(node.class, demand);
    let is_heir = |group: &usize| {
        let demand = &demand[*group];
        !layout.is_served_elsewhere(*group)
            && layout.backed_off_for(demand).is_none()
            && layout.left_alone(demand).is_none()
            && layout.input.threshold_for(demand, node) == wide
    };
    fitting.all.iter().copied().filter(is_heir).take(MAX_HEIRS).collect()
}
