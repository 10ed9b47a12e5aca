//! Counts the queued jobs that more room would not start.

use std::collections::BTreeMap;

use polder_model::{JobClass, NotDemand, NotDemandCause};

#[derive(Default)]
pub(crate) struct NotDemandTally(BTreeMap<NotDemandCause, BTreeMap<JobClass, u64>>);

impl NotDemandTally {
    pub fn add(&mut self, cause: NotDemandCause, class: &JobClass, jobs: u64) {
        if jobs > 0 {
            let class = JobClass { cores: 0, ..class.clone() };
            let total = self.0.entry(cause).or_default().entry(class).or_default();
            *total = total.saturating_add(jobs);
        }
    }

    pub fn into_list(self) -> Vec<NotDemand> {
        let of_cause = |(cause, classes): (_, BTreeMap<_, u64>)| NotDemand {
            cause,
            count: classes.values().copied().fold(0, u64::saturating_add),
            by_class: classes.into_iter().collect(),
        };
        self.0.into_iter().map(of_cause).collect()
    }
}
