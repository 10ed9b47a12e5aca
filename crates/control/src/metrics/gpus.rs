//! What the pool's GPUs are doing.

use polder_model::Snapshot;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpus {
    pub busy: u64,
    pub idle: u64,
    /// By the jobs that wait for room.
    pub wanted: u64,
}

impl Gpus {
    pub fn of_pool(snapshot: &Snapshot) -> Self {
        let mut gpus = Self::default();
        for node in &snapshot.nodes {
            let all = u64::from(node.total.gpus);
            let busy =
                node.running.iter().map(|job| u64::from(job.size.gpus)).sum::<u64>().min(all);
            gpus.add(Self { busy, idle: all - busy, wanted: 0 }, 1);
        }
        for demand in &snapshot.demand {
            let wanted = u64::from(demand.request.gpus) * u64::from(demand.span.nodes);
            gpus.add(Self { wanted, ..Self::default() }, demand.count);
        }
        gpus
    }

    pub fn total(self) -> u64 {
        self.busy.saturating_add(self.idle)
    }

    pub fn add(&mut self, other: Self, times: u64) {
        let Self { busy, idle, wanted } = self;
        for (ours, theirs) in [(busy, other.busy), (idle, other.idle), (wanted, other.wanted)] {
            *ours = ours.saturating_add(theirs.saturating_mul(times));
        }
    }
}

#[cfg(test)]
mod tests {
    use polder_model::{Demand, Node, Resources, RunningJob};

    use super::*;

    #[test]
    fn gpus_are_busy_idle_or_wanted() {
        let with = |gpus| Resources { gpus, ..Resources::new(1, 0) };
        let running = vec![RunningJob { size: with(1), ..RunningJob::default() }];
        let snapshot = Snapshot {
            nodes: vec![Node { total: with(4), running, ..Node::default() }],
            demand: vec![Demand { request: with(2), count: 5, ..Demand::default() }],
            ..Snapshot::default()
        };
        assert_eq!(Gpus::of_pool(&snapshot), Gpus { busy: 1, idle: 3, wanted: 10 });
    }
}
