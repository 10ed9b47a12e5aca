//! polder's adapters for batch systems, a module for each.

mod cluster;
mod facts;
mod finding;
pub mod htcondor;
mod job_classes;
mod notices;
pub mod pbs;
pub mod sections;
pub mod slurm;

use polder_control::{Batch, BatchError};
use polder_model::Seconds;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use self::cluster::Cluster;
pub use self::facts::{JobFacts, JobState, RuledOut};
pub use self::finding::{Finding, Severity};

/// A batch system, with what `polder why` and `polder check` ask of it.
pub trait Adapter: Batch {
    /// What is known of a job, in terms of the last observation.
    fn explain_job(&mut self, id: &str) -> Result<JobFacts, BatchError>;

    /// Tests the tools, the daemons, polder's rights and the workers. It changes nothing.
    fn check(&mut self) -> Vec<Finding>;

    /// For the loop, which can ask again: from now on, one daemon among several is waited for only
    /// a little longer than it usually takes.
    fn outpace_hanging_daemons(&mut self) {}

    /// The changes to nodes that [`Self::check`] saw, which will not lapse and which no loop is
    /// known to look after. `owner` is this installation, and `is_acting` whether its loop acts.
    fn leftovers(&self, _owner: Option<&str>, _is_acting: bool) -> Vec<Finding> {
        Vec::new()
    }
}

fn not_zero<'de, D: Deserializer<'de>>(source: D) -> Result<Seconds, D::Error> {
    match Seconds::deserialize(source)? {
        Seconds(0) => Err(D::Error::custom("must be at least 1s, or every call would fail")),
        timeout => Ok(timeout),
    }
}
