//! Distrusts answers that succeeded but cannot be the whole, present truth.

use polder_model::{Gap, Policy, RELISTING_TIME, Snapshot, Timestamp};
use serde::{Deserialize, Serialize};

use crate::State;

/// The last size of the farm that was believed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FarmSize {
    nodes: u64,
    at: Timestamp,
}

/// Adds a gap to a snapshot that lists under half of the farm, or took too long to make.
pub(crate) fn mark_doubts(
    snapshot: &mut Snapshot,
    state: &mut State,
    policy: &Policy,
    now: Timestamp,
) {
    // Rented workers come and go by the thousand, and the cloud lever has its own doubts of them.
    let own = snapshot.nodes.len().saturating_sub(snapshot.cloud.workers.len());
    let nodes = (own + state.memory.nodes_at_rest(snapshot)) as u64;
    let size = &mut state.farm_size;
    match *size {
        Some(last) if nodes * 2 < last.nodes && now - last.at < RELISTING_TIME => {
            snapshot.gaps.push(Gap::FarmShrank { nodes, expected: last.nodes });
        }
        _ => *size = Some(FarmSize { nodes, at: now }),
    }
    let took_s = now - snapshot.taken_at;
    if took_s * 2 > policy.lease() {
        snapshot.gaps.push(Gap::TooSlow { took_s });
    }
}
