//! The rule that a held node applies to each job that wants to start there.
//!
//! The node enforces the rule by itself between polder's cycles: it opens again the moment a wide
//! job takes its block, and keeps the cores the moment that job ends.

use serde::{Deserialize, Serialize};

use crate::{JobClass, Name, Node, Resources, Timestamp};

/// Room kept on one node for wide jobs. It only turns new jobs away, and lapses by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Which jobs the room is for.
    pub wide: Threshold,
    /// The size of one such job.
    pub block: Resources,
    /// What other jobs must leave. Wide jobs already on the node count towards its cores and
    /// memory; the rest must be left free.
    pub reserve: Resources,
    /// Whether other jobs are refused altogether while a block is free. A scheduler may offer a
    /// node only one job a cycle, and a small job would keep taking that turn.
    pub exclusive: bool,
    /// With more free cores than this, the node is not closed as a whole. Otherwise a wide job that
    /// never starts would empty it.
    #[serde(default)]
    pub max_closed_cores: Option<u32>,
    /// Jobs that may use the reserve while no block is free, since they should end in time.
    pub backfill: Vec<Backfill>,
    /// Whether jobs that declared themselves preemptable may do the same.
    pub fill_with_preemptable: bool,
    /// Whether the room is for a job of several nodes whose others are not ready. Until they are,
    /// only backfill may use it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_other_nodes: bool,
    /// The names of the custom resources, if it is about any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_resources: Vec<Name>,
    pub until: Timestamp,
}

/// A job that is offered to a node.
#[derive(Clone, Copy)]
pub struct OfferedJob<'a> {
    /// Of this node.
    pub request: Resources,
    pub class: &'a JobClass,
    pub is_preemptable: bool,
    pub has_several_nodes: bool,
}

impl Hold {
    /// Whether a node with `free` resources, whose wide jobs use `in_blocks`, takes this job.
    /// Each batch adapter must give its nodes exactly this rule.
    pub fn admits(&self, free: Resources, in_blocks: Resources, job: OfferedJob) -> bool {
        let OfferedJob { request, class, is_preemptable, has_several_nodes } = job;
        if !self.awaits_other_nodes && self.wide.lets_in(request, has_several_nodes) {
            return true;
        }
        let room = free + Resources::new(in_blocks.cores, in_blocks.memory_mib);
        let leaves_reserve = request.fits_in(room - self.reserve);
        if self.is_ready(free) {
            return leaves_reserve && !(self.exclusive && self.may_close(free));
        }
        let may_backfill = |rule: &Backfill| {
            rule.class == *class && request.cores.saturating_add(rule.leave_cores) <= free.cores
        };
        leaves_reserve
            || (is_preemptable && self.fill_with_preemptable)
            || self.backfill.iter().any(may_backfill)
    }

    /// Whether a job that it is for could start on a node with `free` resources.
    pub fn is_ready(&self, free: Resources) -> bool {
        !self.awaits_other_nodes && self.block.fits_in(free)
    }

    /// Whether a node with `free` resources may turn away every narrow job.
    pub fn may_close(&self, free: Resources) -> bool {
        self.max_closed_cores.is_none_or(|most| free.cores <= most)
    }

    /// The free cores of `node` that this hold keeps from narrow jobs, when its wide jobs use
    /// `in_blocks`.
    pub fn idle_cores(&self, node: &Node, in_blocks: Resources) -> u32 {
        let kept = self.kept_cores(node, in_blocks);
        if !self.closes(node, in_blocks) {
            return kept;
        }
        let usable = cores_of_jobs(self.smallest_other_job(node), node.free);
        usable.min(self.max_closed_cores.unwrap_or(u32::MAX)).max(kept)
    }

    /// The part of [`Self::idle_cores`] that the reserve itself costs. Narrow jobs need memory and
    /// disk too, so to keep those can idle more cores than the reserve has.
    pub fn kept_cores(&self, node: &Node, in_blocks: Resources) -> u32 {
        let kept = self.unoccupied(in_blocks);
        if kept.cores >= node.free.cores || kept == Resources::default() {
            return kept.cores.min(node.free.cores);
        }
        let job = self.smallest_other_job(node);
        (cores_of_jobs(job, node.free) - cores_of_jobs(job, node.free - kept)).max(kept.cores)
    }

    /// Whether the hold turns narrow jobs away from all of `node`, [`Self::may_close`] aside.
    pub fn closes(&self, node: &Node, in_blocks: Resources) -> bool {
        (self.exclusive && self.is_ready(node.free))
            || (node.closes_whole && self.unoccupied(in_blocks).cores > 0)
    }

    /// For a node that can only be closed whole: whether that is nearer to this rule than leaving
    /// it open. A full node is closed, as its next cores to come free may be a wide job's block.
    pub fn shuts(&self, free: Resources, in_blocks: Resources) -> bool {
        let kept = self.unoccupied(in_blocks).cores;
        let closes = kept > 0 || (self.exclusive && self.is_ready(free));
        kept >= free.cores || (closes && self.may_close(free))
    }

    /// What the node's wide jobs use.
    pub fn in_blocks(&self, node: &Node) -> Resources {
        node.running.iter().map(|job| job.size).filter(|size| self.wide.is_met_by(*size)).sum()
    }

    /// The part of the reserve that no wide job uses.
    pub fn unoccupied(&self, in_blocks: Resources) -> Resources {
        self.reserve - Resources::new(in_blocks.cores, in_blocks.memory_mib)
    }

    /// Stands for the jobs that the hold turns away.
    fn smallest_other_job(&self, node: &Node) -> Resources {
        let sizes = node.running.iter().map(|job| job.size);
        let others = sizes.filter(|size| size.cores > 0 && !self.wide.is_met_by(*size));
        let one_core = || Resources::new(1, node.total.memory_mib / node.total.cores.max(1));
        others.reduce(Resources::least).unwrap_or_else(one_core)
    }
}

/// The cores that jobs of this size could use in `room`.
fn cores_of_jobs(job: Resources, room: Resources) -> u32 {
    job.times_in(room) * job.cores
}

/// Which jobs a hold is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Threshold {
    /// What they ask of the node, at least.
    #[serde(flatten)]
    pub least: Resources,
    /// Much wider jobs would take the blocks of these, and so get past their own share.
    #[serde(default)]
    pub max_cores: Option<u32>,
    /// How many nodes each of them needs.
    #[serde(default = "one")]
    pub nodes: u32,
    /// Whether those of several nodes take no more of each than its usual small jobs do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_small_parts: bool,
}

fn one() -> u32 {
    1
}

impl Default for Threshold {
    fn default() -> Self {
        Self::from_cores(0)
    }
}

impl Threshold {
    /// Every job of so many cores or more.
    pub const fn from_cores(cores: u32) -> Self {
        Self { least: Resources::new(cores, 0), max_cores: None, nodes: 1, has_small_parts: false }
    }

    /// Whether a job that runs on the node has one of the blocks. A node cannot tell whether its
    /// job has other nodes too, so only its size can set it apart from the small ones.
    #[inline]
    pub fn is_met_by(self, size: Resources) -> bool {
        self.lets_in(size, !self.has_small_parts)
    }

    #[inline]
    pub fn lets_in(self, request: Resources, has_several_nodes: bool) -> bool {
        self.least.fits_in(request)
            && request.cores <= self.max_cores.unwrap_or(u32::MAX)
            && (has_several_nodes || self.nodes <= 1)
    }
}

/// Leave for one class of jobs to use held cores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backfill {
    pub class: JobClass,
    /// How many cores must still be free once such a job has started.
    pub leave_cores: u32,
}
