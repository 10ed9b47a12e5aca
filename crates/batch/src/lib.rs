//! polder's adapters for batch systems, a module for each.

mod cluster;
mod custom;
mod daemon;
mod facts;
pub mod htcondor;
mod job_classes;
mod not_demand;
mod notices;
pub mod pbs;
pub mod slurm;
mod survey;

use polder_control::Batch;
use polder_model::Timestamp;
use polder_process::CallError;
use polder_tools::Finding;

pub use self::cluster::Cluster;
pub use self::cluster::hostlist::expand as expand_hostlist;
pub use self::facts::{JobFacts, JobState, RuledOut, SchedulerView};
pub use self::survey::{History, Survey};

/// A batch system, with what `polder why` and `polder check` ask of it.
pub trait Adapter: Batch {
    /// What is known of a job, in terms of the last observation.
    fn explain_job(&mut self, id: &str) -> Result<JobFacts, CallError>;

    /// What the batch system itself says of a job that has not started, where it says anything.
    fn scheduler_view(&mut self, _id: &str) -> Result<Option<SchedulerView>, CallError> {
        Ok(None)
    }

    /// Tests the tools, the daemons, polder's rights and the workers. It changes nothing.
    fn check(&mut self) -> Vec<Finding>;

    /// Its nodes and its scheduler's settings. It changes nothing.
    fn survey(&mut self) -> Result<Survey, CallError>;

    /// All users' jobs that have ended since a moment.
    fn history(&mut self, since: Timestamp) -> Result<Vec<History>, CallError>;

    /// For the loop, which can ask again: from now on, one daemon among several is waited for only
    /// a little longer than it usually takes.
    fn outpace_hanging_daemons(&mut self) {}

    /// The changes to nodes that [`Self::check`] saw, which will not lapse and which no loop is
    /// known to look after. `owner` is this installation, and `is_acting` whether its loop acts.
    fn leftovers(&self, _owner: Option<&str>, _is_acting: bool) -> Vec<Finding> {
        Vec::new()
    }
}
