//! A trace once it is read, and fitting it to a farm.

use std::fmt;

use polder_model::{JobClass, Resources, Seconds, Timestamp};
use serde::Serialize;

use crate::{Problem, SkipReason, Skipped, TraceError};

/// The finished jobs of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub format: Format,
    /// By submit time, then in the order of the file.
    pub jobs: Vec<TraceJob>,
    /// In the order of their first jobs.
    pub classes: Vec<JobClass>,
    pub skipped: Skipped,
    /// What the reader assumed or could not tell, as sentences for the user.
    pub notes: Vec<String>,
}

/// A job that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceJob {
    pub submitted: Timestamp,
    pub run_time: Seconds,
    /// On all its nodes together.
    pub cores: u32,
    /// For the whole job; 0 if unknown.
    pub memory_mib: u32,
    /// A position in [`Trace::classes`].
    pub class: u32,
}

/// The kind of file that a trace came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    Swf,
    MetacentrumSwf,
    /// `condor_history -long`, or the history file itself.
    HtcondorLong,
    HtcondorJson,
    HtcondorXml,
    Sacct,
    SlurmJobcomp,
    PbsAccounting,
    Csv,
}

impl Trace {
    /// Skips the jobs that none of `nodes` could run. A node with no memory figure has no limit.
    ///
    /// If no job would be left, this fails and leaves the trace as it was.
    pub fn fit_to(&mut self, nodes: &[Resources]) -> Result<(), TraceError> {
        let mut sizes = nodes.to_vec();
        sizes.sort_unstable_by_key(|node| (node.cores, memory_limit(node)));
        let largest_node = *sizes.last().ok_or(Problem::NoNodes)?;
        // Each entry comes to hold the most memory on any node at least that wide.
        let mut most_memory = 0;
        for size in sizes.iter_mut().rev() {
            most_memory = most_memory.max(memory_limit(size));
            size.memory_mib = most_memory;
        }
        let obstacle = |job: &TraceJob| match sizes
            .get(sizes.partition_point(|size| size.cores < job.cores))
        {
            None => Some(SkipReason::TooWide),
            Some(size) if size.memory_mib < job.memory_mib => Some(SkipReason::TooMuchMemory),
            Some(_) => None,
        };

        if self.jobs.iter().all(|job| obstacle(job).is_some()) {
            let narrowest =
                self.jobs.iter().map(|job| Resources::new(job.cores, job.memory_mib)).min();
            return Err(match narrowest {
                Some(narrowest_job) => Problem::NothingFits { narrowest_job, largest_node }.into(),
                None => Problem::NoJobs(Box::new(self.skipped.clone())).into(),
            });
        }
        self.jobs.retain(|job| {
            obstacle(job).inspect(|&reason| self.skipped.add_for_size(reason, job)).is_none()
        });
        self.renumber_classes();
        Ok(())
    }

    /// Drops classes that have no job, and orders the rest by their first jobs.
    pub(crate) fn renumber_classes(&mut self) {
        let old = std::mem::take(&mut self.classes);
        let mut new_numbers = vec![None; old.len()];
        for job in &mut self.jobs {
            let old_number = job.class as usize;
            job.class = *new_numbers[old_number].get_or_insert_with(|| {
                self.classes.push(old[old_number].clone());
                self.classes.len() as u32 - 1
            });
        }
    }
}

fn memory_limit(node: &Resources) -> u32 {
    if node.memory_mib == 0 { u32::MAX } else { node.memory_mib }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Swf => "SWF",
            Self::MetacentrumSwf => "SWF (MetaCentrum)",
            Self::HtcondorLong => "HTCondor history",
            Self::HtcondorJson => "HTCondor history (JSON)",
            Self::HtcondorXml => "HTCondor history (XML)",
            Self::Sacct => "sacct",
            Self::SlurmJobcomp => "Slurm jobcomp",
            Self::PbsAccounting => "Torque or PBS accounting log",
            Self::Csv => "CSV",
        })
    }
}
