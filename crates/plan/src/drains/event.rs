//! What an administrator should hear of, once each.

use std::fmt;

use polder_model::{JobClass, Name, Timestamp, a_few, count, printable, short};
use serde::{Deserialize, Serialize};

const MAX_LINES: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum DrainEvent {
    /// Its time has come, and no node that the pool lists has a job.
    DrainDone {
        nodes: Vec<Name>,
        reason: Name,
        unlisted: Vec<Name>,
    },
    /// Before `by`, these jobs are likely to overrun. After it, they have.
    DrainLate {
        nodes: Vec<Name>,
        reason: Name,
        by: Timestamp,
        is_past: bool,
        jobs: Vec<Overrun>,
    },
    RollDone {
        done: u32,
        failed: Vec<(Name, String)>,
    },
    RollStopped {
        failed: Vec<(Name, String)>,
        left: usize,
    },
    RollLate {
        by: Timestamp,
        expected: Timestamp,
    },
    /// Only nodes are left that cannot have their turn.
    RollWaits {
        nodes: Vec<Name>,
    },
    CapMissed {
        max_watts: f64,
        watts: f64,
    },
}

/// A job that is likely to run into a downtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overrun {
    pub node: Name,
    pub job_id: Option<Name>,
    pub class: JobClass,
    pub started: Timestamp,
    pub chance: f64,
}

impl DrainEvent {
    /// As in its JSON.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::DrainDone { .. } => "drain_done",
            Self::DrainLate { .. } => "drain_late",
            Self::RollDone { .. } => "roll_done",
            Self::RollStopped { .. } => "roll_stopped",
            Self::RollLate { .. } => "roll_late",
            Self::RollWaits { .. } => "roll_waits",
            Self::CapMissed { .. } => "cap_missed",
        }
    }

    /// The lines that follow its own.
    pub fn details(&self) -> Vec<String> {
        let mut lines: Vec<String> = match self {
            Self::DrainLate { jobs, .. } => jobs.iter().map(ToString::to_string).collect(),
            Self::DrainDone { unlisted, .. } => {
                let line = |node: &Name| format!("{}: not listed by the pool", printable(node));
                unlisted.iter().map(line).collect()
            }
            Self::RollDone { failed, .. } | Self::RollStopped { failed, .. } => {
                let line = |(node, why): &(Name, String)| {
                    format!("{}: {}", printable(node), printable(why))
                };
                failed.iter().map(line).collect()
            }
            _ => Vec::new(),
        };
        if let more @ 1.. = lines.len().saturating_sub(MAX_LINES) {
            lines.truncate(MAX_LINES);
            lines.push(format!("and {more} more; `polder --json status` lists all"));
        }
        lines
    }
}

impl fmt::Display for DrainEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let drain = |nodes: &[Name], reason: &str| {
            let reason =
                if reason.is_empty() { String::new() } else { format!(" ({})", short(reason)) };
            format!("the drain of {}{reason}", a_few(nodes))
        };
        match self {
            Self::DrainDone { nodes, reason, unlisted } => {
                let empty = count(nodes.len() - unlisted.len(), "node");
                write!(f, "{} is done, with {empty} closed and empty", drain(nodes, reason))
            }
            Self::DrainLate { nodes, reason, by, is_past, jobs } => {
                let (drain, jobs) = (drain(nodes, reason), count(jobs.len(), "job"));
                match is_past {
                    true => write!(f, "{drain} is late, with {jobs} still running after {by}"),
                    false => write!(f, "{drain} will be late, with {jobs} likely to run past {by}"),
                }
            }
            Self::RollDone { done, failed } => {
                write!(
                    f,
                    "the roll has ended, with {} done and {} failed",
                    count(*done, "node"),
                    failed.len()
                )
            }
            Self::RollStopped { failed, left } => write!(
                f,
                "the roll has stopped, with {} failed and {left} to go; `polder roll resume` goes on",
                count(failed.len(), "node")
            ),
            Self::RollLate { by, expected } => {
                write!(f, "the roll should end at about {expected}, and not by {by}")
            }
            Self::RollWaits { nodes } => write!(
                f,
                "the roll waits for {} ({}), down, in use or closed by someone else; `polder roll cancel` ends it",
                count(nodes.len(), "node"),
                a_few(nodes)
            ),
            Self::CapMissed { max_watts, watts } => write!(
                f,
                "the farm draws about {watts:.0} W, over its cap of {max_watts:.0} W, until more jobs have ended and machines have gone to sleep"
            ),
        }
    }
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let job = self.job_id.as_ref().map_or("a job".into(), |id| format!("job {}", short(id)));
        write!(f, "{}: {job} of {}, started {}", printable(&self.node), self.class, self.started)
    }
}
