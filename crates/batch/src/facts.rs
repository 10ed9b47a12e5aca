//! What can be said of one job: where it runs, why it is not demand, or what keeps it from nodes.

use std::fmt;

use polder_model::{Name, NotDemandCause, count, printable};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JobFacts {
    /// For an HTCondor cluster, the job that stands for it: a waiting one, if there is any.
    pub id: String,
    pub schedd: Option<Name>,
    #[serde(flatten)]
    pub state: JobState,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum JobState {
    Unknown,
    Ambiguous {
        schedds: Vec<Name>,
    },
    Running {
        slot: Option<Name>,
    },
    /// It has completed or was removed, and is about to leave the queue.
    Ended,
    NotDemand {
        cause: NotDemandCause,
        detail: Option<String>,
    },
    Waiting {
        /// A position in the last snapshot's demand, unless the job came or changed since.
        #[serde(skip)]
        demand: Option<usize>,
        /// How many of its group were queued before it.
        #[serde(skip)]
        alike_ahead: u64,
        nodes: usize,
        /// How many of those would take the job if they were empty and not held.
        matching_nodes: usize,
        /// The managed machines that are asleep, and how many of them would take it.
        sleepers: usize,
        matching_sleepers: usize,
        ruled_out: Vec<RuledOut>,
    },
}

/// One thing that keeps a job from some nodes, whether or not others do too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RuledOut {
    pub nodes: usize,
    /// Whether `nodes` counts sleeping machines.
    pub asleep: bool,
    pub why: String,
}

impl fmt::Display for JobFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = printable(&self.id);
        match &self.state {
            JobState::Unknown => {
                write!(
                    f,
                    "job {id} is in no queue; if it has ended, the batch system's history has it"
                )
            }
            JobState::Ambiguous { schedds } => {
                let ids: Vec<_> =
                    schedds.iter().map(|schedd| format!("{}#{id}", printable(schedd))).collect();
                write!(f, "several schedds have a job {id}; ask for {}", ids.join(" or "))
            }
            JobState::Running { slot: Some(slot) } => {
                write!(f, "job {id} is running on {}", printable(slot))
            }
            JobState::Running { slot: None } => write!(f, "job {id} is running"),
            JobState::Ended => write!(f, "job {id} has ended"),
            JobState::NotDemand { cause, detail } => {
                write!(f, "job {id} is not demand, being a job {cause}")?;
                detail.as_ref().map_or(Ok(()), |detail| write!(f, ": {}", printable(detail)))
            }
            JobState::Waiting {
                nodes,
                matching_nodes,
                sleepers,
                matching_sleepers,
                ruled_out,
                ..
            } => {
                let nodes = count(*nodes, "node");
                write!(
                    f,
                    "job {id} is waiting; {matching_nodes} of {nodes} would take it if empty"
                )?;
                if *sleepers > 0 {
                    let sleepers = count(*sleepers, "sleeping machine");
                    write!(f, ", and {matching_sleepers} of {sleepers} if woken")?;
                }
                ruled_out.iter().try_for_each(|RuledOut { nodes, asleep, why }| {
                    let noun = if *asleep { "sleeping machine" } else { "node" };
                    write!(f, "\n  {} ruled out by {why}", count(*nodes, noun))
                })
            }
        }
    }
}
