//! What polder can do to a farm.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Hold, Name, Reason, count, printable};

/// One change. It names everything, so an adapter makes no choice, and it is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Places a hold, or replaces ours.
    Hold { node: Name, hold: Hold },
    /// Ends our hold now.
    Release { node: Name },
    /// Sends jobs that declared themselves preemptable back to the queue.
    Vacate { node: Name, jobs: Vec<Name> },
}

impl Action {
    pub fn node(&self) -> &Name {
        match self {
            Action::Hold { node, .. } | Action::Release { node } | Action::Vacate { node, .. } => {
                node
            }
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = printable(self.node());
        match self {
            Action::Hold { hold, .. } => {
                write!(f, "hold {} on {node}", count(hold.reserve.cores, "core"))
            }
            Action::Release { .. } => write!(f, "release {node}"),
            Action::Vacate { jobs, .. } => {
                write!(f, "vacate {} on {node}", count(jobs.len(), "preemptable job"))
            }
        }
    }
}

/// An action with its reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    #[serde(flatten)]
    pub action: Action,
    pub reason: Reason,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.action, self.reason)
    }
}
