//! What one cycle saw and decided.

use polder_model::{Policy, Snapshot, Timestamp};
use polder_plan::{Memory, Plan, held_cores};

#[derive(Clone)]
pub struct Cycle {
    pub snapshot: Snapshot,
    pub plan: Plan,
    pub now: Timestamp,
    /// Whether the plan was carried out. If not, it only supposes.
    pub is_done: bool,
    /// For each node, the cores that really stand idle because of a hold.
    pub held_cores: Vec<u32>,
}

impl Cycle {
    /// `real` is the memory of what has really been done, this plan included if it `is_done`.
    pub fn new(
        snapshot: Snapshot,
        mut plan: Plan,
        is_done: bool,
        real: &Memory,
        policy: &Policy,
        now: Timestamp,
    ) -> Self {
        let held_cores = held_cores(&snapshot, real, policy, now);
        if is_done {
            plan.holds.retain_mut(|hold| {
                let Some(index) = snapshot.node_index(&hold.node) else { return true };
                hold.idle_cores = held_cores[index];
                real.has_hold_on(&snapshot.nodes[index], policy, now)
            });
        }
        Self { snapshot, plan, now, is_done, held_cores }
    }
}
