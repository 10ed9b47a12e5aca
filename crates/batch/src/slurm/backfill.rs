//! Remembers for which waiting jobs Slurm's backfill has planned nodes.

use std::collections::HashMap;

use polder_model::{Seconds, Timestamp};
use polder_tools::slurm::Config;

use super::partitions::{self, Partition};
use super::row::Row;

/// The default of `bf_interval`.
const USUAL_INTERVAL: u32 = 30;
/// Each pass forgets every plan as it begins, and may last an interval. So a job has none only once
/// it has gone without for this many.
const INTERVALS_WITHOUT: i64 = 3;

#[derive(Default)]
pub(super) struct Plans {
    /// By job id, when it was last seen to have one.
    seen_at: HashMap<u32, Timestamp>,
    /// Zero without backfill.
    patience: Seconds,
    top_tier: u32,
}

impl Plans {
    /// Before each listing.
    pub fn renew(&mut self, config: &Config, partitions: &[Partition], now: Timestamp) {
        let backfills = config.get("SchedulerType").ends_with("backfill");
        let interval = config.scheduler_parameter("bf_interval").unwrap_or(USUAL_INTERVAL);
        self.patience =
            Seconds(if backfills { INTERVALS_WITHOUT * i64::from(interval) } else { 0 });
        self.top_tier = partitions.iter().map(|partition| partition.tier).max().unwrap_or(0);
        self.seen_at.retain(|_, seen_at| now - *seen_at < self.patience);
    }

    /// The jobs of a higher `PriorityTier` come first whatever their priority, so a plan in a lower
    /// one does not count.
    pub fn has_one_for(
        &mut self,
        row: &Row,
        partitions: &[Partition],
        (since, now): (Timestamp, Timestamp),
    ) -> bool {
        let Ok(id) = row.id.parse() else { return false };
        if !row.planned_nodes.is_empty() {
            self.seen_at.insert(id, now);
        }
        let mut own = row.partitions.split(',').filter_map(|it| partitions::find(partitions, it));
        (self.seen_at.contains_key(&id) || now - since < self.patience)
            && own.any(|partition| partition.tier == self.top_tier)
    }
}
