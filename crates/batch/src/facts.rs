//! What can be said of one job: where it runs, why it is not demand, or what keeps it from nodes.

use std::fmt;

use polder_model::{Name, NotDemandCause, Timestamp, a_few, count, printable};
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
        /// On Slurm and PBS, the rest of its nodes.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        other_nodes: Vec<Name>,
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

/// What the batch system itself says of a job that has not started.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SchedulerView {
    /// As in `Slurm`.
    pub system: &'static str,
    pub reason: Option<String>,
    /// The limit that `reason` stands for, with its value and how much of it is used.
    pub limit: Option<String>,
    pub expected_start: Option<Timestamp>,
    pub expected_nodes: Option<String>,
    /// Its partition or queue, its place there by priority from 1, and how many wait there for room.
    pub queue: Option<Name>,
    pub place: Option<u64>,
    pub waiting: Option<u64>,
    /// Those that could take some of it at this moment.
    pub nodes_with_room: Vec<Name>,
}

impl fmt::Display for SchedulerView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = self.system;
        if let Some(reason) = &self.reason {
            writeln!(f, "{system}'s own reason: {}.", printable(reason.trim_end_matches('.')))?;
        }
        if let Some(limit) = &self.limit {
            writeln!(f, "The limit that binds: {}.", printable(limit))?;
        }
        if let Some(start) = self.expected_start {
            let nodes =
                self.expected_nodes.as_ref().map(|nodes| format!(" on {}", printable(nodes)));
            let nodes = nodes.unwrap_or_default();
            writeln!(
                f,
                "{system} expects it to start at {start}{nodes}, if jobs run to their time limits."
            )?;
        }
        if let (Some(queue), Some(place), Some(waiting)) = (&self.queue, self.place, self.waiting) {
            let (waiting, queue) = (count(waiting, "job"), printable(queue));
            writeln!(
                f,
                "By priority it is number {place} of {waiting} waiting for room in {queue}."
            )?;
        }
        if !self.nodes_with_room.is_empty() {
            writeln!(f, "Some or all of it would fit on {}.", a_few(&self.nodes_with_room))?;
        }
        Ok(())
    }
}

impl fmt::Display for JobFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, false, false)
    }
}

impl JobFacts {
    /// With what only a plan tells: whether the job needs several nodes, and more than there are.
    pub fn describe(&self, has_parts: bool, is_too_large: bool) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, has_parts, is_too_large))
    }

    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        has_parts: bool,
        is_too_large: bool,
    ) -> fmt::Result {
        let id = printable(&self.id);
        match &self.state {
            JobState::Unknown => {
                write!(
                    f,
                    "job {id} is in no queue; if it has ended, the batch system's history has it. For a number from `polder job`, run `polder job status {id}`"
                )
            }
            JobState::Ambiguous { schedds } => {
                let ids: Vec<_> =
                    schedds.iter().map(|schedd| format!("{}#{id}", printable(schedd))).collect();
                write!(f, "several schedds have a job {id}; ask for {}", ids.join(" or "))
            }
            JobState::Running { slot: Some(slot), other_nodes } if other_nodes.is_empty() => {
                write!(f, "job {id} is running on {}", printable(slot))
            }
            JobState::Running { slot: Some(slot), other_nodes } => {
                let nodes = count(other_nodes.len() + 1, "node");
                write!(
                    f,
                    "job {id} is running on {nodes}: {}, {}",
                    printable(slot),
                    a_few(other_nodes)
                )
            }
            JobState::Running { slot: None, .. } => write!(f, "job {id} is running"),
            JobState::Ended => write!(f, "job {id} has ended"),
            JobState::NotDemand { cause, detail } => {
                write!(f, "more capacity would not start job {id}, as it is a job {cause}")?;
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
                let state = if is_too_large && *matching_nodes > 0 {
                    "cannot start on this farm"
                } else {
                    "is waiting"
                };
                let it = if has_parts { "one part of it" } else { "it" };
                write!(
                    f,
                    "job {id} {state}; {matching_nodes} of {nodes} would take {it} if empty"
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
