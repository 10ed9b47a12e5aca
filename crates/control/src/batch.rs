//! What the loop needs from a batch system.

use polder_model::{Action, Downtimes, FinishedJob, Hold, Name, Snapshot, Timestamp};
use polder_process::{CallError, failed};

/// A batch system. Every call has a deadline, so one dead host stalls nothing for long.
pub trait Batch {
    /// Looks at the farm and its queue, and changes nothing.
    ///
    /// A part that cannot be seen is a gap in the snapshot, never an empty part. An error means
    /// that not even the nodes could be listed.
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError>;

    /// Carries out actions in the name of `owner`, and gives an outcome for each, in order.
    ///
    /// Actions on one node happen in order, and stop at its first failure. Any action may be
    /// repeated. After a failure the action may or may not have taken effect.
    ///
    /// For `Sleep` and `Switch`, the batch system's part is the second look: it asks the machine
    /// itself, and fails unless that is closed by `owner`, empty and unattended. Where the batch
    /// system does the sleeping, it then starts that too. It is never given a `Wake`.
    ///
    /// `CloseRental` is the second look at a rented machine. It succeeds only if the machine itself
    /// closes while empty or, where the pool does not list it, if no queue has a job on it. The
    /// actions that are for a cloud never come here.
    ///
    /// `Run` is the second look at a host in a roll. It fails unless the host answers, is empty, and
    /// is in a downtime of `owner`'s. `Drain` and `Undrain` never come here.
    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<Result<(), CallError>>;

    /// Recent jobs that ended after `since`, in any order. It may leave out the older ones.
    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError>;

    /// The cores of each job that has started since the last call, by its own date, even if it has
    /// ended again. The first call only begins the count. `None` if only snapshots can tell.
    fn job_starts(&mut self, _now: Timestamp) -> Option<Vec<u32>> {
        None
    }

    /// The time by the batch system's own clock, by which holds lapse and jobs are dated. `None` if
    /// it does not tell, or not just now.
    fn time(&mut self) -> Option<Timestamp> {
        None
    }

    /// Whether it is known to show every job and node to every account.
    fn is_public(&mut self) -> bool {
        false
    }

    /// Whether holds end by themselves when polder is gone.
    fn holds_lapse(&self) -> bool {
        true
    }

    /// Takes back what [`Self::inventory_news`] gave in earlier runs, oldest first.
    fn restore_inventory(&mut self, _records: Vec<Remembered>) {}

    /// What has been learned of machines since the last call, for the journal to keep.
    fn inventory_news(&mut self) -> Vec<Remembered> {
        Vec::new()
    }

    /// Takes over the holds that an earlier run may have left in force.
    fn adopt_holds(&mut self, _owner: &str, _holds: Vec<(Name, Hold)>) {}

    /// Does what nodes do by themselves elsewhere: applies each hold's rule to the last
    /// observation, and ends those that have lapsed. An acting loop calls it once in each cycle.
    fn uphold(&mut self, _owner: &str, _is_paused: bool) -> Vec<CallError> {
        Vec::new()
    }

    /// Makes these the downtimes of `owner`'s on each host that they name, for the batch system to
    /// keep by itself, and gives the hosts where that failed. It is called in each cycle.
    fn keep_downtimes(&mut self, _owner: &str, downtimes: &Downtimes) -> Vec<(Name, CallError)> {
        downtimes.hosts.keys().map(|host| (host.clone(), failed("it cannot be drained"))).collect()
    }

    /// Ends every hold of `owner`'s, if this system's cannot lapse. `None` if they can.
    fn end_lasting_holds(&mut self, _owner: &str) -> Option<Result<(), CallError>> {
        None
    }
}

impl<B: Batch + ?Sized> Batch for Box<B> {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        (**self).observe(now)
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        (**self).apply(owner, actions)
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        (**self).finished_jobs(since)
    }

    fn job_starts(&mut self, now: Timestamp) -> Option<Vec<u32>> {
        (**self).job_starts(now)
    }

    fn time(&mut self) -> Option<Timestamp> {
        (**self).time()
    }

    fn is_public(&mut self) -> bool {
        (**self).is_public()
    }

    fn holds_lapse(&self) -> bool {
        (**self).holds_lapse()
    }

    fn restore_inventory(&mut self, records: Vec<Remembered>) {
        (**self).restore_inventory(records);
    }

    fn inventory_news(&mut self) -> Vec<Remembered> {
        (**self).inventory_news()
    }

    fn adopt_holds(&mut self, owner: &str, holds: Vec<(Name, Hold)>) {
        (**self).adopt_holds(owner, holds);
    }

    fn uphold(&mut self, owner: &str, is_paused: bool) -> Vec<CallError> {
        (**self).uphold(owner, is_paused)
    }

    fn keep_downtimes(&mut self, owner: &str, downtimes: &Downtimes) -> Vec<(Name, CallError)> {
        (**self).keep_downtimes(owner, downtimes)
    }

    fn end_lasting_holds(&mut self, owner: &str) -> Option<Result<(), CallError>> {
        (**self).end_lasting_holds(owner)
    }
}

/// What an adapter needs to match jobs against a machine that is asleep. A later record replaces
/// an earlier one of the same machine and personality.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remembered {
    pub machine: Name,
    /// Empty if the machine's group lists no personalities.
    pub personality: Name,
    /// In the adapter's own format, which says its version.
    pub record: String,
}
