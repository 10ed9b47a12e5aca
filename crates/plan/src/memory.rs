//! What the planner carries from one cycle to the next. The journal stores it as it is.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Action, Hold, JobClass, Name, Seconds, Timestamp};
use serde::{Deserialize, Serialize};

/// A command may fail once by bad luck; a second failure in a row sets the node aside.
const FAILURES_TO_SET_ASIDE: u32 = 2;
const LONGEST_BACK_OFF: Seconds = Seconds::hours(4);

/// The planner's memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// While paused, nothing is started or renewed.
    pub paused: bool,
    /// Every hold that may be in force.
    pub(crate) holds: BTreeMap<Name, Held>,
    /// Recent releases, which the batch system may not show yet.
    pub(crate) released: BTreeMap<Name, Timestamp>,
    pub(crate) nodes_set_aside: BTreeMap<Name, BackOff>,
    pub(crate) demand_backed_off: Vec<DemandBackOff>,
    pub(crate) float_ran_at: Option<Timestamp>,
}

impl Memory {
    /// The holds that may be in force, by node.
    pub fn holds(&self) -> impl Iterator<Item = (&Name, &Hold)> {
        self.holds.iter().map(|(node, held)| (node, &held.hold))
    }

    /// Notes that an action may not have taken effect, so that the next plan repeats it if it is
    /// still wanted.
    pub fn doubt(&mut self, action: &Action) {
        self.released.remove(action.node());
        if let Some(held) = self.holds.get_mut(action.node()) {
            held.in_doubt = true;
        }
    }

    /// Notes the outcome of an action. `back_off` is the first wait for a node that keeps failing.
    pub fn record(&mut self, action: &Action, succeeded: bool, back_off: Seconds, now: Timestamp) {
        // A failed release needs no note: it is repeated while the node shows the hold.
        let Some(held) = self.holds.get_mut(action.node()) else { return };
        match action {
            Action::Hold { .. } if succeeded => held.failures = 0,
            Action::Hold { node, .. } => {
                held.in_doubt = true;
                held.failures += 1;
                if held.failures >= FAILURES_TO_SET_ASIDE {
                    self.nodes_set_aside.entry(node.clone()).or_default().strike(back_off, now);
                }
            }
            _ => {}
        }
    }
}

/// One of our holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Held {
    /// The rule as it was last sent.
    pub hold: Hold,
    pub sent_at: Timestamp,
    pub in_doubt: bool,
    pub failures: u32,
    /// When a job that it serves was last seen to wait or start.
    pub wanted_at: Timestamp,
    /// Since when a block has been free.
    pub free_since: Option<Timestamp>,
    /// Since when a block has been free with a job waiting for it.
    pub offered_since: Option<Timestamp>,
    /// When the block that is being freed was begun, and when its backfill must stop.
    pub gathering_since: Option<Timestamp>,
    pub backfill_until: Option<Timestamp>,
    /// When its preemptable jobs were last told to go.
    pub vacated_at: Option<Timestamp>,
    /// For the float: in how many runs in a row it had a block free and no job waited.
    pub runs_unneeded: u32,
}

/// Jobs that the scheduler passed over although a block was free for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DemandBackOff {
    pub class: JobClass,
    pub back_off: BackOff,
    /// The fault may lie with these nodes, so the next try prefers others.
    pub unused_on: BTreeSet<Name>,
}

/// A wait that doubles with each failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BackOff {
    pub until: Timestamp,
    strikes: u32,
}

impl BackOff {
    pub fn strike(&mut self, first_wait: Seconds, now: Timestamp) {
        let wait = first_wait * (1 << self.strikes.min(16));
        self.until = now + wait.min(LONGEST_BACK_OFF.max(first_wait));
        self.strikes = self.strikes.saturating_add(1);
    }

    pub fn remaining(&self, now: Timestamp) -> Option<Seconds> {
        (self.until > now).then(|| self.until - now)
    }

    /// Whether the last failure is so long ago that it no longer counts.
    pub fn is_forgiven(&self, now: Timestamp) -> bool {
        now - self.until > LONGEST_BACK_OFF
    }
}
