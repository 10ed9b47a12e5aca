//! Distrusts answers that succeeded but cannot be the whole, present truth.

use std::collections::BTreeSet;

use polder_model::{
    ObservationFailure, Policy, RELISTING_TIME, Seconds, Snapshot, Timestamp, short,
};
use polder_process::ClockState;
use serde::{Deserialize, Serialize};

use crate::State;

/// From here on, tokens and clouds begin to refuse a host.
const NOTABLE_OFFSET_S: u64 = 60;
const MAX_MANAGERS: usize = 5;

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
            snapshot.gaps.push(ObservationFailure::FarmShrank { nodes, expected: last.nodes });
        }
        _ => *size = Some(FarmSize { nodes, at: now }),
    }
    let took_s = now - snapshot.taken_at;
    if took_s * 2 > policy.lease() {
        snapshot.gaps.push(ObservationFailure::TooSlow { took_s });
    }
}

/// Adds a notice for each other manager that holds nodes, since its rules are not known here.
pub(crate) fn mark_others_holds(snapshot: &mut Snapshot, owner: &str, now: Timestamp) {
    let holders = snapshot.nodes.iter().filter_map(|node| node.holder(now));
    let others = BTreeSet::from_iter(holders.filter(|holder| ***holder != *owner));
    snapshot.notices.extend(others.into_iter().take(MAX_MANAGERS).map(|other| {
        format!(
            "a polder with another state folder, {:?}, holds nodes; their free cores count as room here, but jobs may be kept off them",
            short(other)
        )
    }));
}

/// Adds a gap while a jump of the clock is in doubt, and a notice if this host's clock is off.
pub(crate) fn mark_clock(snapshot: &mut Snapshot, time: ClockState) {
    if let Some(jump) = time.doubted_jump {
        let error = format!(
            "it has jumped ahead by {}, and polder keeps its own time until that has lasted",
            Seconds::about(jump.0 as f64)
        );
        snapshot.gaps.push(ObservationFailure::NoAnswer { source: "the clock".into(), error });
    } else if time.offset_s.unsigned_abs() >= NOTABLE_OFFSET_S {
        let minutes = (time.offset_s.saturating_abs() as f64 / 60.0).round() as i64;
        let way = if time.offset_s > 0 { "behind" } else { "ahead of" };
        snapshot.notices.push(format!(
            "this host's clock is about {} {way} the batch system's, which polder goes by; set it right",
            Seconds::minutes(minutes)
        ));
    }
}
