//! The holds that are really in force, and the cores that stand idle because of them.

use polder_model::{Node, Policy, Resources, Snapshot, Timestamp};

use crate::Memory;

impl Memory {
    /// Whether one of our holds is in force on this node, as far as is known.
    pub fn has_hold_on(&self, node: &Node, policy: &Policy, now: Timestamp) -> bool {
        let was_sent =
            self.holds.get(&node.name).is_some_and(|it| !it.in_doubt && it.hold.until > now);
        let is_shown =
            node.holder(now) == Some(&policy.owner) && !self.released.contains_key(&node.name);
        was_sent || is_shown
    }
}

/// For each node, the free cores that stand idle because of a hold.
///
/// That is more than the hold's rule keeps. A held node reuses no claim, and one that has just been
/// released fills only as the scheduler comes round, so their other free cores count too if jobs
/// wait for them.
pub fn held_cores(
    snapshot: &Snapshot,
    memory: &Memory,
    policy: &Policy,
    now: Timestamp,
) -> Vec<u32> {
    let mut waiting: Vec<u64> = snapshot.demand.iter().map(|demand| demand.count).collect();
    let grace = policy.match_grace(snapshot.match_period);
    let held_on = |node: &Node| {
        let is_held = memory.has_hold_on(node, policy, now);
        let was_held = memory.released.get(&node.name).is_some_and(|at| at.is_within(grace, now));
        if !node.is_open() || !(is_held || was_held) {
            return 0;
        }
        let kept = match memory.holds.get(&node.name).map(|held| &held.hold) {
            _ if !is_held => 0,
            Some(hold) => hold.idle_cores(node, hold.in_blocks(node)).min(node.free.cores),
            None => node.free.cores,
        };
        let mut room = Resources { cores: node.free.cores - kept, ..node.free };
        for (demand, left) in snapshot.demand.iter().zip(&mut waiting) {
            if room.cores == 0 {
                break;
            }
            if demand.fits.contains(node.class) {
                let request = demand.request_on(node);
                let jobs = u64::from(request.times_in(room)).min(*left);
                *left -= jobs;
                room -= request * jobs as u32;
            }
        }
        node.free.cores - room.cores
    };
    snapshot.nodes.iter().map(held_on).collect()
}
