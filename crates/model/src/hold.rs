//! The rule that a held node applies to each job that wants to start there.
//!
//! The node enforces the rule by itself between polder's cycles: it opens again the moment a wide
//! job takes its block, and keeps the cores the moment that job ends.

use serde::{Deserialize, Serialize};

use crate::{JobClass, Node, Resources, Timestamp};

/// Room kept on one node for wide jobs. It only turns new jobs away, and lapses by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Which jobs the room is for.
    pub wide: Threshold,
    /// The size of one such job.
    pub block: Resources,
    /// What other jobs must leave. Wide jobs already on the node count towards its cores and
    /// memory; its disk and GPUs must be left free.
    pub reserve: Resources,
    /// Whether other jobs are refused altogether while a block is free. A scheduler may offer a
    /// node only one job a cycle, and a small job would keep taking that turn.
    pub exclusive: bool,
    /// Jobs that may use the reserve while no block is free, since they should end in time.
    pub backfill: Vec<Backfill>,
    /// Whether jobs that declared themselves preemptable may do the same.
    pub fill_with_preemptable: bool,
    pub until: Timestamp,
}

impl Hold {
    /// Whether a node with `free` resources, whose wide jobs use `in_blocks`, takes this job.
    /// Each batch adapter must give its nodes exactly this rule.
    pub fn admits(
        &self,
        free: Resources,
        in_blocks: Resources,
        request: Resources,
        class: &JobClass,
        preemptable: bool,
    ) -> bool {
        if self.wide.is_met_by(request) {
            return true;
        }
        let room = free + Resources::new(in_blocks.cores, in_blocks.memory_mib);
        let leaves_reserve = request.fits_in(room - self.reserve);
        if self.block.fits_in(free) {
            return leaves_reserve && !self.exclusive;
        }
        let may_backfill = |rule: &Backfill| {
            rule.class == *class && request.cores.saturating_add(rule.leave_cores) <= free.cores
        };
        leaves_reserve
            || (preemptable && self.fill_with_preemptable)
            || self.backfill.iter().any(may_backfill)
    }

    /// The free cores of `node` that this hold keeps from narrow jobs, when its wide jobs use
    /// `in_blocks`. Narrow jobs need memory and disk too, so keeping all of either keeps every core.
    pub fn idle_cores(&self, node: &Node, in_blocks: Resources) -> u32 {
        let kept = self.reserve - Resources::new(in_blocks.cores, in_blocks.memory_mib);
        let closed = self.exclusive && self.block.fits_in(node.free);
        let keeps_all = |kept: u32, free: u32| kept > 0 && kept >= free;
        if closed
            || keeps_all(kept.memory_mib, node.free.memory_mib)
            || keeps_all(kept.disk_mib, node.free.disk_mib)
        {
            node.free.cores
        } else {
            node.free.cores.min(kept.cores)
        }
    }
}

/// What a job must ask for to count as wide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Threshold {
    pub cores: u32,
    pub memory_mib: u32,
    #[serde(default)]
    pub gpus: u32,
    /// Much wider jobs would take the blocks of these, and so get past their own share.
    #[serde(default)]
    pub max_cores: Option<u32>,
}

impl Threshold {
    /// Every job of so many cores or more.
    pub const fn from_cores(cores: u32) -> Self {
        Self { cores, memory_mib: 0, gpus: 0, max_cores: None }
    }

    #[inline]
    pub fn is_met_by(self, size: Resources) -> bool {
        (self.cores..=self.max_cores.unwrap_or(u32::MAX)).contains(&size.cores)
            && size.memory_mib >= self.memory_mib
            && size.gpus >= self.gpus
    }
}

/// Leave for one class of jobs to use held cores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backfill {
    pub class: JobClass,
    /// How many cores must still be free once such a job has started.
    pub leave_cores: u32,
}
