//! Stops a lever from touching more nodes when those that it has touched fail.

use std::collections::BTreeMap;
use std::fmt;

use polder_model::{
    CannotHold, Name, Node, ObservationFailure, Seconds, Timestamp, count, printable,
};
use serde::{Deserialize, Serialize};

use crate::input::PlanInput;
use crate::memory::{BackOff, Memory};

/// One failure may be chance.
pub(crate) const FEWEST_FAILURES: usize = 2;
/// On a large farm, so may a few among many.
const ONE_IN: usize = 10;
/// A later failure is not blamed on the hold.
const SOON: Seconds = Seconds::minutes(10);
const FIRST_HALT: Seconds = Seconds::minutes(30);
/// A worker fetches its hold at least once a minute.
const TIME_TO_SHOW: Seconds = Seconds::minutes(2);
const NAMES_SHOWN: usize = 5;

/// A lever that touches no more nodes for now, and the nodes whose failure is the cause.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Holds { failed: Vec<Name>, until: Timestamp },
    Sleep { failed: Vec<Name> },
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Holds { failed, .. } | Self::Sleep { failed }) = self;
        let names = failed.iter().take(NAMES_SHOWN).map(|name| printable(name));
        let names: Vec<_> =
            names.chain((failed.len() > NAMES_SHOWN).then_some("...".into())).collect();
        let nodes = format!("{} ({})", count(failed.len(), "node"), names.join(", "));
        match self {
            Self::Holds { until, .. } => write!(
                f,
                "{nodes} went down, restarted or stopped answering soon after polder held them, so it \
                 holds no further node until {until}; read their logs, and run `polder resume` to go on sooner"
            ),
            Self::Sleep { .. } => write!(
                f,
                "{nodes} that polder put to sleep did not wake, so it puts no more to sleep for now; \
                 check the wake driver"
            ),
        }
    }
}

/// The nodes that were newly held a short while ago.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Watch {
    held_at: BTreeMap<Name, Timestamp>,
    failed_at: BTreeMap<Name, Timestamp>,
    back_off: BackOff,
    /// The nodes that began the back-off.
    causes: Vec<Name>,
}

impl Watch {
    pub fn note_held(&mut self, node: &Name, now: Timestamp) {
        self.held_at.insert(node.clone(), now);
    }

    /// For how much longer no further node is held.
    pub fn remaining(&self, now: Timestamp) -> Option<Seconds> {
        self.back_off.remaining(now)
    }

    pub fn halt(&self, now: Timestamp) -> Option<Halt> {
        let halt = || Halt::Holds { failed: self.causes.clone(), until: self.back_off.until };
        self.remaining(now).map(|_| halt())
    }
}

/// Sets aside the nodes that do not show their holds, and halts if too many have failed.
pub(crate) fn watch_holds(input: &PlanInput, memory: &mut Memory) {
    let Memory { holds, watch, nodes_set_aside, .. } = memory;
    let (snapshot, now) = (input.snapshot, input.now);
    watch.held_at.retain(|_, at| at.is_within(SOON, now));
    watch.failed_at.retain(|_, at| at.is_within(SOON, now));
    if watch.back_off.is_forgiven(now) {
        (watch.back_off, watch.causes) = Default::default();
    }
    let patience = TIME_TO_SHOW.max(input.policy.match_grace(snapshot.match_period));
    let is_listing_whole =
        !snapshot.gaps.iter().any(|gap| matches!(gap, ObservationFailure::FarmShrank { .. }));
    for (name, held) in holds.iter_mut().filter(|(_, held)| held.hold.until > now) {
        let node = snapshot.node(name);
        let shown = node.and_then(|node| node.hold.as_ref()).map(|hold| hold.until);
        held.awaited.take_if(|(until, _)| node.is_none() || shown >= Some(*until));
        let is_deaf = held.awaited.take_if(|(_, since)| now - *since > patience).is_some();
        if is_deaf {
            nodes_set_aside.entry(name.clone()).or_default().strike(input.policy.lease(), now);
        }
        let Some(held_at) = watch.held_at.get(name).copied() else { continue };
        if is_deaf || node.map_or(is_listing_whole, |node| has_failed_since(node, held_at)) {
            watch.failed_at.entry(name.clone()).or_insert(now);
        }
    }
    let failures = watch.failed_at.len();
    if failures >= FEWEST_FAILURES && failures * ONE_IN >= watch.held_at.len() {
        if watch.remaining(now).is_none() {
            watch.back_off.strike(FIRST_HALT, now);
            watch.causes = watch.failed_at.keys().cloned().collect();
        }
        (watch.held_at, watch.failed_at) = Default::default();
    }
}

fn has_failed_since(node: &Node, held_at: Timestamp) -> bool {
    let is_down = matches!(node.barrier, Some(CannotHold::Closed { .. })) && !node.has_owner;
    is_down || node.started > Some(held_at)
}
