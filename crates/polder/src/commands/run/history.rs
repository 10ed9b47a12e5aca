//! Adds each cycle to the farm's history.

use anyhow::Result;
use polder_control::{Batch, Cycle, MetricsBucket, Recorder};

use super::Loop;

pub struct History(Recorder);

impl History {
    pub fn resume(controller: &mut Loop) -> Result<Self> {
        let days = controller.journal_mut().days()?;
        Ok(Self(Recorder::resume(&controller.state().energy, &days)))
    }

    /// Records the cycle that has just ended. `seen` is absent if it failed.
    pub fn record(&mut self, controller: &mut Loop, seen: Option<&Cycle>) -> Vec<MetricsBucket> {
        let whole = seen.filter(|_| controller.report().sees_all_jobs());
        let starts = whole.and_then(|cycle| controller.batch_mut().job_starts(cycle.now));
        let (report, spending) = (controller.report(), controller.state().memory.spending());
        let buckets = self.0.record(report, seen, starts, spending, controller.policy());
        for bucket in &buckets {
            // A journal that cannot be written stops the next cycle, and is reported then.
            let _ = controller.journal_mut().record(bucket);
        }
        buckets
    }
}
