//! The layout of holds that one cycle builds up, block by block, within the budget.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    Blocks, CannotHold, Demand, Hold, HoldLimit, Name, Node, PendingReason, Reason, Resources,
    RunningJob, Seconds, Threshold, Timestamp,
};

use super::budget::{Budget, Expense, OverLimit};
use super::by_node::ByNode;
use super::devices::idle_devices;
use super::worth::Worth;
use crate::demand::Ledger;
use crate::drain::Goal;
use crate::forecast::Lanes;
use crate::input::{PlanInput, barrier};
use crate::memory::{DemandBackOff, Held, Memory};

/// Each new hold costs two commands, so this bounds how long acting on one plan can take.
const MAX_NEW_NODES: u32 = 100;
/// Far above any real need; it bounds the work that one absurd node can cause.
pub(super) const MAX_BLOCKS_PER_NODE: u32 = 128;

pub(super) struct HoldLayout<'a> {
    pub input: &'a PlanInput<'a>,
    pub memory: &'a Memory,
    pub budget: Budget,
    pub worth: Worth,
    pub planned: PlannedHolds,
    /// For each node, our hold there as the last plan left it.
    pub held: Vec<Option<&'a Held>>,
    pub barriers: Vec<Option<CannotHold>>,
    /// Each block that a waiting job has been promised, with its wait.
    pub promised: Vec<(Block, f32)>,
    /// For each node and for each job class, a bit for each of `[[holds.limits]]` that covers it now.
    node_limits: Vec<u64>,
    class_limits: Vec<u64>,
    limits_of_all_jobs: u64,
    /// Nodes that take no further block in this cycle, whatever their barrier.
    settled: Vec<bool>,
    /// For each job class, its back-off, past or present.
    back_offs: Vec<Option<&'a DemandBackOff>>,
    /// For each group of demand, whether machines are woken for all of it.
    served_elsewhere: Vec<bool>,
    new_nodes: u32,
}

/// The holds that should be in force, and why others should not, by node position.
#[derive(Default)]
pub(super) struct PlannedHolds {
    pub node_holds: ByNode<NodeHold>,
    pub dropped: BTreeMap<usize, Reason>,
    /// Holds that stale data leaves in force, but that may no longer close their nodes.
    pub reopened: BTreeSet<usize>,
    pub float_ran: bool,
}

/// One node's hold, with what the next cycle must know of it.
#[derive(Clone, Default)]
pub(super) struct NodeHold {
    pub hold: Hold,
    pub blocks: Blocks,
    /// What the node's wide jobs use.
    pub in_blocks: Resources,
    /// The blocks that no job occupies yet.
    pub pending: Resources,
    /// The cores of those that are for a waiting job.
    pub promised_cores: u32,
    pub is_wanted: bool,
    pub vacate: Vec<Name>,
    pub backfill_until: Option<Timestamp>,
    pub backfill_was_weighed: bool,
    /// For a job of several nodes: the chance that its others are ready by each horizon.
    pub others_ready_by: Option<Box<Lanes>>,
    pub float_runs_unneeded: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockState {
    Ready,
    Gathering { wait_s: f32 },
    Lingering,
}

/// A block that a pass wants on a node.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub node: usize,
    /// The group that it is for, if one waits.
    pub group: Option<usize>,
    pub wide: Threshold,
    pub size: Resources,
    pub state: BlockState,
    pub is_new: bool,
}

impl<'a> HoldLayout<'a> {
    pub fn new(input: &'a PlanInput<'a>, memory: &'a Memory, unused: Vec<(usize, Reason)>) -> Self {
        let nodes = &input.snapshot.nodes;
        let back_offs: BTreeMap<_, _> =
            memory.demand_backed_off.iter().map(|it| (&it.class, it)).collect();
        let limits = input.policy.holds.limits.iter().enumerate();
        let limits: Vec<_> = limits.filter(|(_, limit)| limit.is_in_force(input.now)).collect();
        let bits = |covers: &dyn Fn(&HoldLimit) -> bool| {
            limits
                .iter()
                .fold(0, |bits, (position, limit)| bits | u64::from(covers(limit)) << position)
        };
        let classes = input.snapshot.job_classes.iter();
        let mut layout = HoldLayout {
            node_limits: nodes
                .iter()
                .map(|node| bits(&|limit| limit.covers_node(&node.name)))
                .collect(),
            class_limits: classes
                .map(|class| bits(&|limit| limit.covers_group(&class.group)))
                .collect(),
            limits_of_all_jobs: bits(&|limit| limit.groups.is_empty()),
            input,
            memory,
            budget: Budget::new(input),
            worth: Worth::new(input),
            planned: PlannedHolds::default(),
            held: vec![None; nodes.len()],
            barriers: nodes
                .iter()
                .map(|node| barrier(node, memory, input.policy, input.now))
                .collect(),
            promised: Vec::new(),
            settled: vec![false; nodes.len()],
            back_offs: input
                .snapshot
                .job_classes
                .iter()
                .map(|class| back_offs.get(class).copied())
                .collect(),
            served_elsewhere: Vec::new(),
            new_nodes: 0,
        };
        for (name, held) in &memory.holds {
            let index = input.snapshot.node_index(name);
            if index.is_none() || layout.is_stale() {
                layout.budget.spend_node();
            }
            match index {
                Some(index) => layout.held[index] = Some(held),
                // It cannot be seen, but may still be in force.
                None => layout.spend_unchanged(&held.hold, held.hold.reserve.cores, 0, 0),
            }
            if let Some((index, barrier)) =
                index.and_then(|it| Some((it, layout.barriers[it].clone()?)))
            {
                layout.drop_hold(index, Reason::CannotHold { barrier });
            }
        }
        unused.into_iter().for_each(|(index, reason)| layout.drop_hold(index, reason));
        layout
    }

    pub fn node(&self, index: usize) -> &'a Node {
        &self.input.snapshot.nodes[index]
    }

    pub fn is_stale(&self) -> bool {
        !self.input.snapshot.gaps.is_empty()
    }

    pub fn is_holdable(&self, index: usize) -> bool {
        self.barriers[index].is_none() && !self.settled[index]
    }

    /// Our holds that may be kept, by node position.
    pub fn held_nodes(&self) -> Vec<(usize, &'a Held)> {
        let held = self.held.iter().enumerate().filter_map(|(index, held)| Some((index, (*held)?)));
        held.filter(|(index, _)| self.is_holdable(*index)).collect()
    }

    /// The limits that cover a block on this node for these jobs.
    pub fn limits(&self, index: usize, demand: Option<&Demand>) -> u64 {
        let of_jobs =
            demand.and_then(|demand| self.class_limits.get(demand.class as usize).copied());
        self.node_limits[index] & of_jobs.unwrap_or(self.limits_of_all_jobs)
    }

    /// Why these jobs are left to the scheduler for now, if they are.
    pub fn left_alone(&self, demand: &Demand) -> Option<PendingReason> {
        if demand.standing.has_room_kept {
            return Some(PendingReason::LeftToBackfill);
        }
        let waited = (self.input.now - demand.waiting_since).max(Seconds(0));
        let remaining_s = Seconds(self.input.policy.holds.min_wait.0 - waited.0);
        (remaining_s.0 > 0).then_some(PendingReason::NotWaitedEnough { remaining_s })
    }

    pub fn back_off(&self, demand: &Demand) -> Option<&'a DemandBackOff> {
        self.back_offs.get(demand.class as usize).copied().flatten()
    }

    /// Whether a block for these jobs has not yet gone unused on the node.
    pub fn is_untried(&self, demand: &Demand, index: usize) -> bool {
        self.back_off(demand).is_none_or(|it| !it.unused_on.contains(&self.node(index).name))
    }

    pub fn backed_off_for(&self, demand: &Demand) -> Option<Seconds> {
        self.back_off(demand)?.back_off.remaining(self.input.now)
    }

    /// Notes the groups that have been left to the power lever, so that nothing is kept for them.
    pub fn note_served_elsewhere(&mut self, ledger: &Ledger) {
        let mut jobs = vec![0; ledger.demand.len()];
        for outcome in ledger.outcomes() {
            if matches!(
                outcome.fate,
                PendingReason::Booting { .. }
                    | PendingReason::NotWoken { .. }
                    | PendingReason::Renting { .. }
            ) {
                jobs[outcome.demand] += outcome.count;
            }
        }
        self.served_elsewhere = ledger
            .demand
            .iter()
            .zip(jobs)
            .map(|(demand, requests)| requests / u64::from(demand.span.nodes) >= demand.count)
            .collect();
    }

    pub fn is_served_elsewhere(&self, group: usize) -> bool {
        self.served_elsewhere.get(group) == Some(&true)
    }

    pub fn may_hold_more_nodes(&self) -> bool {
        self.new_nodes < MAX_NEW_NODES
    }

    pub fn drop_hold(&mut self, index: usize, reason: Reason) {
        self.settled[index] = true;
        self.planned.dropped.insert(index, reason);
    }

    /// What the node's jobs that meet the threshold use, and how many they are.
    pub fn in_blocks(&self, index: usize, wide: Threshold) -> (Resources, u32) {
        let add = |(sum, count): (Resources, u32), job: &RunningJob| {
            if wide.is_met_by(job.size) { (sum + job.size, count + 1) } else { (sum, count) }
        };
        if wide.least.cores > 1 || wide.least.has_devices() {
            self.input.large_jobs[index].iter().copied().fold(Default::default(), add)
        } else {
            self.node(index).running.iter().fold(Default::default(), add)
        }
    }

    pub fn pending(&self, index: usize) -> Resources {
        self.planned
            .node_holds
            .get(index)
            .map_or_else(Resources::default, |node_hold| node_hold.pending)
    }

    /// The cores of the blocks that the last plan left unoccupied, less those taken since.
    pub fn cores_carried_over(&self, index: usize) -> u32 {
        let Some(held) = self.held[index] else { return 0 };
        held.hold.reserve.cores.saturating_sub(self.in_blocks(index, held.hold.wide).0.cores)
    }

    /// Whether a node can take one more such block, limits aside.
    pub fn has_space(&self, index: usize, wide: Threshold, size: Resources) -> bool {
        let (kind, taken) = match self.planned.node_holds.get(index) {
            Some(node_hold)
                if node_hold.blocks.ready
                    + node_hold.blocks.gathering
                    + node_hold.blocks.lingering
                    >= MAX_BLOCKS_PER_NODE =>
            {
                return false;
            }
            Some(node_hold) => (Some(node_hold.hold.wide), node_hold.in_blocks + node_hold.pending),
            // Changing whom a hold is for would take something away.
            None => (
                self.held[index].filter(|_| self.is_stale()).map(|it| it.hold.wide),
                self.in_blocks(index, wide).0,
            ),
        };
        self.is_holdable(index)
            && kind.is_none_or(|it| it == wide)
            && (taken + size).fits_in(self.input.attainable[index])
    }

    /// The next block of this size on a node.
    pub fn goal(&self, index: usize, wide: Threshold, block: Resources) -> Goal {
        let goal = Goal { block, ahead: self.pending(index), wide, filler: None };
        Goal { filler: super::preempt::worth_vacating(self, index, goal), ..goal }
    }

    /// Adds a block, unless that would overstep a limit.
    pub fn add(&mut self, block: Block) -> Result<(), OverLimit> {
        let node = self.node(block.node);
        let before = self.planned.node_holds.get(block.node);
        let (idle_before, kept_before) = before.map_or((0, 0), |node_hold| {
            (
                self.charged(block.node, node_hold),
                node_hold.hold.kept_cores(node, node_hold.in_blocks),
            )
        });
        let is_new_node = before.is_none() && self.counts_as_new_node(block.node);
        let mut node_hold =
            before.cloned().unwrap_or_else(|| self.blank_draft(block.node, block.wide, block.size));
        node_hold.add(block, node);

        let idle = self.charged(block.node, &node_hold).saturating_sub(idle_before);
        let kept = node_hold.hold.kept_cores(node, node_hold.in_blocks).saturating_sub(kept_before);
        let is_free = block.state == BlockState::Ready;
        let is_handed_over =
            is_free && !block.is_new && idle == 0 && self.in_handover(block.node, &node_hold) > 0;
        let expense = Expense {
            cores: block.wide.least.cores,
            width: self.input.width(block.size, node),
            idle: (!is_handed_over).then_some(idle.into()),
            block_cores: node_hold.hold.block.cores.max(kept),
            nodes: block.wide.nodes,
            limits: self
                .limits(block.node, block.group.map(|group| &self.input.snapshot.demand[group])),
            held_cores: block.size.cores.into(),
            is_new_block: block.is_new,
            is_free,
            is_for_devices: block.size.has_devices(),
            idle_devices: if is_free { 0 } else { idle_devices(node, block.size) },
            is_new_node,
        };
        if let Err(refusal) = self.budget.allows(expense) {
            self.planned.dropped.entry(block.node).or_insert(refusal.into());
            return Err(refusal);
        }
        self.budget.spend(expense);
        match block.state {
            BlockState::Ready => self.promised.push((block, 0.0)),
            BlockState::Gathering { wait_s } => {
                node_hold.blocks.ready_in_s = self.input.shown_wait(wait_s);
                self.promised.push((block, wait_s));
            }
            BlockState::Lingering => {}
        }
        self.put(block.node, node_hold);
        Ok(())
    }

    /// The idle cores that a hold's blocks cost. Whether an exclusive hold may idle more is left
    /// to the last pass, except where a node cannot be held without being closed.
    pub fn charged(&self, index: usize, node_hold: &NodeHold) -> u32 {
        let node = self.node(index);
        let idle = match node.closes_whole {
            true => node_hold.hold.idle_cores(node, node_hold.in_blocks),
            false => node_hold.hold.kept_cores(node, node_hold.in_blocks),
        };
        idle.saturating_sub(self.in_handover(index, node_hold))
    }

    /// The cores that are passing from one wide job to the next. Not to one of several nodes, of
    /// which it is known only later whether it can start.
    pub fn in_handover(&self, index: usize, node_hold: &NodeHold) -> u32 {
        let handover = self.held[index]
            .and_then(|held| held.handover)
            .filter(|_| node_hold.hold.wide.nodes <= 1);
        handover.filter(|_| node_hold.is_offered(self.node(index))).map_or(0, |(cores, _)| cores)
    }

    /// Holds a node only so that its wide jobs' cores, up to `keep`, pass to the next wide job.
    pub fn add_sticky(&mut self, index: usize, mut node_hold: NodeHold, keep: Resources) {
        if self.counts_as_new_node(index) {
            if let Err(refusal) = self.budget.allows_node() {
                self.planned.dropped.insert(index, refusal.into());
                return;
            }
            self.budget.spend_node();
        }
        node_hold.hold.reserve = Resources::new(keep.cores, keep.memory_mib);
        node_hold.hold.exclusive = !node_hold.hold.block.fits_in(self.node(index).free);
        self.put(index, node_hold);
    }

    pub fn blank_draft(&self, index: usize, wide: Threshold, block: Resources) -> NodeHold {
        let (in_blocks, wide_jobs) = self.in_blocks(index, wide);
        let has_custom = block.custom != Resources::default().custom;
        let names =
            || if has_custom { self.input.snapshot.custom_resources.clone() } else { Vec::new() };
        NodeHold {
            hold: Hold { wide, block, custom_resources: names(), ..Hold::default() },
            blocks: Blocks {
                size: block,
                custom_resources: names(),
                occupied: wide_jobs,
                ..Blocks::default()
            },
            in_blocks,
            ..NodeHold::default()
        }
    }

    fn put(&mut self, index: usize, node_hold: NodeHold) {
        let is_first = !self.planned.node_holds.contains(index);
        self.planned.node_holds.insert(index, node_hold);
        self.new_nodes += u32::from(is_first && self.held[index].is_none());
    }

    /// On stale data every hold stays, so all were counted from the start.
    fn counts_as_new_node(&self, index: usize) -> bool {
        !self.is_stale() || self.held[index].is_none()
    }

    /// On stale data, a hold that the visible demand does not justify is left as it is until it
    /// lapses, so it must count against the limits before anything new is added.
    pub fn freeze_unjustified(&mut self) {
        if !self.is_stale() {
            return;
        }
        for index in 0..self.held.len() {
            let Some(held) = self.held[index] else { continue };
            let cores = self.cores_carried_over(index).saturating_sub(self.pending(index).cores);
            let idle =
                held.hold.idle_cores(self.node(index), self.in_blocks(index, held.hold.wide).0);
            let is_partly_justified = self.planned.node_holds.contains(index);
            if is_partly_justified
                && (cores == 0 || self.input.policy.lapses_soon(&held.hold, self.input.now))
            {
                continue;
            }
            if cores > 0 || idle > 0 {
                self.spend_unchanged(&held.hold, cores, idle, self.limits(index, None));
            }
            if cores > 0 {
                self.planned.node_holds.remove(index);
                self.drop_hold(index, Reason::LeftToLapse);
            }
        }
    }

    fn spend_unchanged(&mut self, hold: &Hold, cores: u32, idle: u32, limits: u64) {
        self.budget.spend(Expense {
            cores: hold.wide.least.cores,
            width: cores.into(),
            idle: Some(idle.into()),
            block_cores: hold.block.cores,
            nodes: hold.wide.nodes,
            limits,
            held_cores: cores.into(),
            ..Expense::default()
        });
    }

    pub fn finish(self) -> PlannedHolds {
        self.planned
    }
}

impl NodeHold {
    /// Whether a block is free with a job waiting for it.
    pub fn is_offered(&self, node: &Node) -> bool {
        !self.hold.awaits_other_nodes
            && (self.blocks.ready > 0
                || (self.blocks.gathering > 0 && self.hold.block.fits_in(node.free)))
    }

    fn add(&mut self, block: Block, node: &Node) {
        match block.state {
            BlockState::Ready => self.blocks.ready += 1,
            BlockState::Gathering { .. } => self.blocks.gathering += 1,
            BlockState::Lingering => self.blocks.lingering += 1,
        }
        self.is_wanted |= block.state != BlockState::Lingering;
        self.promised_cores += if block.group.is_some() { block.size.cores } else { 0 };
        self.pending += block.size;
        self.hold.reserve =
            Resources::new(self.in_blocks.cores, self.in_blocks.memory_mib) + self.pending;
        // With no job waiting for a free block, shutting out the others would empty the node.
        self.hold.exclusive = self.blocks.ready > 0 || !self.hold.block.fits_in(node.free);
    }
}
