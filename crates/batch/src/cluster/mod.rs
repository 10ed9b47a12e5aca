//! What Slurm and PBS have in common: one server lists whole hosts and single jobs, and no host
//! can apply a rule by itself. Each of them is a [`System`]; the rest is here.

mod backfill;
mod check;
mod downtimes;
mod explain;
mod fit;
mod holds;
pub(crate) mod hostlist;
mod leftovers;
mod listing;
mod machines;
mod marks;
mod needs;
mod placement;
mod rooms;
mod shape;
mod starts;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use polder_control::{Batch, Remembered};
use polder_model::{
    Action, Downtime, Downtimes, DrainMethod, FinishedJob, Hold, Lever, ListedMachine, Name,
    ObservationFailure, PowerPolicy, Resources, SchedulerSettings, Snapshot, Timestamp,
};
use polder_process::{CallError, CallErrorKind, CallResult, Clock, SystemClock, failed};
use polder_tools::Finding;

pub(crate) use self::downtimes::{Booking, LONGEST_DOWNTIME};
pub(crate) use self::holds::{Enforcement, Gate, Waiter};
pub(crate) use self::leftovers::Leftover;
pub(crate) use self::listing::{
    Ask, Classifier, Exclusivity, Host, HostState, Job, Kind, Listing, Reserved, Run, Stage,
    runs_past,
};
pub(crate) use self::machines::Machines;
pub(crate) use self::marks::{closing_note, own_note};
pub(crate) use self::needs::{Alike, Memory, Needs, Parts, Sharing, Threads};
pub(crate) use crate::notices::Notices;
use crate::{Adapter, History, JobFacts, SchedulerView, Survey};

/// One batch system's commands.
pub(crate) trait System: Send + Sync {
    /// What the server is called, as in `slurmctld`.
    fn server(&self) -> &'static str;

    /// Every host, in any order.
    fn hosts(&mut self, now: Timestamp, notices: &mut Notices) -> Result<Vec<Host>, CallError>;

    /// Every job. It is asked right after [`Self::hosts`], which may then be asked again.
    fn jobs(&mut self, notices: &mut Notices) -> Result<Vec<Job>, CallError>;

    /// The present `state`, `note` and `is_busy` of these hosts. One that is unknown is left out.
    fn look(&self, names: &[&Name]) -> Result<Vec<Host>, CallError>;

    /// Stops a host taking jobs, with a note that names `owner`.
    fn close(&self, host: &Host, owner: &str) -> CallResult;

    fn open(&self, host: &Host) -> CallResult;

    /// The server's part in putting a closed and empty host to sleep.
    fn power_down(&self, _host: &Host) -> CallResult {
        Ok(())
    }

    /// Takes a rented host that is gone off the list.
    fn forget(&self, _name: &str) -> CallResult {
        Err(failed("this batch system has no rented machines"))
    }

    /// Makes these the only holds of their owner, and gives the hosts where that failed. It
    /// may be called twice for one listing.
    fn hold(&mut self, enforcement: &Enforcement) -> Vec<(Name, CallError)>;

    fn drain_method(&self) -> DrainMethod;

    /// The downtimes that the server has of `owner`'s at this moment.
    fn bookings(&self, owner: &str) -> Result<Vec<Booking>, CallError>;

    /// Gives a downtime just these hosts, in place of those that it is `known` to have. With none, it ends.
    fn book(
        &self,
        owner: &str,
        downtime: Downtime,
        hosts: &BTreeSet<Name>,
        known: Option<&Booking>,
    ) -> CallResult;

    /// Returns a host in a roll to service, if the server has taken it out only for its reboot.
    fn accept_reboot(&self, _host: &Host) -> CallResult {
        Ok(())
    }

    /// The time by the server's own clock, if it tells.
    fn time(&self) -> Option<Timestamp> {
        None
    }

    /// Whether it is known to show every job and host to every account.
    fn is_public(&self) -> bool;

    /// Whether it wakes a sleeping host that it needs.
    fn wakes_hosts(&self) -> bool;

    /// What its scheduler says of a job that has not started. The place in the queue is left open.
    fn view_of(&self, job: &Job) -> Result<SchedulerView, CallError>;

    /// Whether its history has the end of a job that it no longer lists.
    fn has_ended(&self, id: &str) -> bool;

    /// Whether its holds stay in force when polder is gone.
    fn holds_last(&self) -> bool;

    /// The hosts of the last listing that some polder has changed for a hold, and that stay so.
    fn lasting_changes(&self) -> Vec<Leftover> {
        Vec::new()
    }

    /// For each template, the hosts that its shapes would be.
    fn shapes(&self) -> Vec<Vec<Kind>> {
        Vec::new()
    }

    fn finished_jobs(&mut self, _since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        Ok(Vec::new())
    }

    /// How it chooses jobs, if the simulator has a model of that, and notes on it.
    fn scheduler(&self) -> Result<(Option<SchedulerSettings>, Vec<String>), CallError>;

    fn history(&self, since: Timestamp) -> Result<History, CallError>;

    /// The tests that are its own, given a server that answers.
    fn check(&mut self, listing: &Listing, power: &PowerPolicy) -> Vec<Finding>;
}

/// One Slurm, Torque or OpenPBS farm.
pub struct Cluster {
    system: Box<dyn System>,
    machines: machines::Machines,
    /// What polder keeps in force from cycle to cycle, each with its owner.
    holds: BTreeMap<Name, (Name, Hold)>,
    starts: starts::Starts,
    last: Listing,
    evidence: view::Evidence,
    /// Whether the holds have been brought into line with `last` and `is_paused`.
    is_upheld: bool,
    /// As the loop last said.
    is_paused: bool,
}

impl Cluster {
    pub(crate) fn new(
        system: impl System + 'static,
        power: &PowerPolicy,
        listed: Vec<ListedMachine>,
    ) -> Result<Self, CallError> {
        Ok(Self {
            machines: machines::Machines::new(power, listed, system.wakes_hosts())?,
            system: Box::new(system),
            holds: BTreeMap::new(),
            starts: starts::Starts::default(),
            last: Listing::default(),
            evidence: view::Evidence::default(),
            is_upheld: false,
            is_paused: true,
        })
    }

    /// Reads both sides into `last`, as they were at one moment. No server lists both at once,
    /// and jobs start and end meanwhile.
    fn read(
        &mut self,
        now: Timestamp,
        notices: &mut Notices,
    ) -> Result<Vec<ObservationFailure>, CallError> {
        let known = self.last.unexplained();
        for is_last_try in [false, true] {
            let mut hosts = self.system.hosts(now, notices)?;
            hosts.sort_by(|a, b| a.name.cmp(&b.name));
            hosts.dedup_by(|a, b| a.name == b.name);
            self.machines.complete(&mut hosts, now, notices);
            self.last = Listing { taken_at: now, hosts, ..Listing::default() };
            match self.system.jobs(notices) {
                Ok(jobs) => self.last.jobs = jobs,
                Err(error) if error.kind == CallErrorKind::Cancelled => return Err(error),
                Err(error) => return Ok(no_queue(error.message)),
            }
            self.last.divide_uneven_jobs();
            let later = match self.last.unexplained().is_empty() {
                true => Vec::new(),
                false => self.system.hosts(now, notices)?,
            };
            self.last.reconcile(&later);
            // One job may have ended and the next begun. On a held host, that could cost its block.
            let is_news = |(host, excess): (&Name, &Resources)| {
                self.holds.contains_key(host) && known.get(host) != Some(excess)
            };
            let is_settled = is_last_try || !self.last.unexplained().iter().any(is_news);
            if is_settled && !self.last.hides_jobs() {
                self.last.is_whole = true;
                return Ok(Vec::new());
            }
        }
        let doubt = "it lists no job on most of the busy nodes; let polder's user see all jobs";
        Ok(no_queue(doubt.into()))
    }
}

fn no_queue(error: String) -> Vec<ObservationFailure> {
    vec![ObservationFailure::NoAnswer { source: "the queue".into(), error }]
}

impl Batch for Cluster {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        let mut notices = Notices::default();
        self.is_upheld = false;
        let gaps = self.read(now, &mut notices).inspect_err(|_| self.last = Listing::default())?;
        self.last.withhold();
        self.last.count_custom_resources(&mut notices);
        let (mut snapshot, evidence) =
            view::build(&self.last, &self.system.shapes(), &self.machines, &mut notices);
        self.evidence = evidence;
        self.show_holds(&mut snapshot);
        let drain_method = self.system.drain_method();
        Ok(Snapshot { gaps, drain_method, notices: notices.into_list(), ..snapshot })
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<CallResult> {
        let is_hold = |action: &&Action| action.lever() == Lever::Holds;
        let (of_holds, of_hosts): (Vec<_>, Vec<_>) = actions.iter().partition(is_hold);
        let mut of_holds = self.apply_holds(owner, &of_holds).into_iter();
        let mut of_hosts = marks::apply(&*self.system, &self.last, owner, &of_hosts).into_iter();
        let next = |it: &Action| if is_hold(&it) { of_holds.next() } else { of_hosts.next() };
        actions.iter().filter_map(next).collect()
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        let mut jobs = self.system.finished_jobs(since)?;
        jobs.retain(|job| job.ended > since);
        Ok(jobs)
    }

    fn job_starts(&mut self, _now: Timestamp) -> Option<Vec<u32>> {
        self.last.is_whole.then(|| self.starts.news(&self.last.jobs))
    }

    fn time(&mut self) -> Option<Timestamp> {
        self.system.time()
    }

    fn is_public(&mut self) -> bool {
        self.system.is_public()
    }

    fn holds_lapse(&self) -> bool {
        !self.system.holds_last()
    }

    fn restore_inventory(&mut self, records: Vec<Remembered>) {
        self.machines.restore(records);
    }

    fn inventory_news(&mut self) -> Vec<Remembered> {
        self.machines.news()
    }

    fn adopt_holds(&mut self, owner: &str, holds: Vec<(Name, Hold)>) {
        self.holds.extend(holds.into_iter().map(|(node, hold)| (node, (owner.into(), hold))));
    }

    fn uphold(&mut self, owner: &str, is_paused: bool) -> Vec<CallError> {
        self.is_upheld &= std::mem::replace(&mut self.is_paused, is_paused) == is_paused;
        if self.last.hosts.is_empty()
            && self.system.holds_last()
            && self.observe(SystemClock.now()).is_err()
        {
            return vec![failed("the nodes cannot be listed, so some may still be held")];
        }
        let failures = if self.is_upheld { Vec::new() } else { self.enforce(owner) };
        let of_holds = failures.into_iter().map(|(_, error)| error);
        let of_hosts = self.machines.tend(&*self.system, &self.last, owner, is_paused);
        let mut errors: Vec<_> = of_holds.chain(of_hosts).collect();
        errors.dedup();
        errors
    }

    fn keep_downtimes(&mut self, owner: &str, downtimes: &Downtimes) -> Vec<(Name, CallError)> {
        downtimes::keep(&*self.system, &self.last, owner, downtimes)
    }

    fn end_lasting_holds(&mut self, owner: &str) -> Option<CallResult> {
        self.system.holds_last().then(|| {
            (self.holds, self.is_paused) = (BTreeMap::new(), true);
            self.observe(SystemClock.now())?;
            self.enforce(owner).into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
        })
    }
}

impl Adapter for Cluster {
    fn explain_job(&mut self, id: &str) -> Result<JobFacts, CallError> {
        explain::explain_job(self, id)
    }

    fn scheduler_view(&mut self, id: &str) -> Result<Option<SchedulerView>, CallError> {
        explain::scheduler_view(self, id)
    }

    fn check(&mut self) -> Vec<Finding> {
        check::check(self)
    }

    fn survey(&mut self) -> Result<Survey, CallError> {
        let hosts = self.system.hosts(SystemClock.now(), &mut Notices::default())?;
        let own = hosts.into_iter().filter(|host| host.rented_speed.is_none());
        let (scheduler, notes) = self.system.scheduler()?;
        Ok(Survey {
            nodes: own.map(|host| (host.name, host.kind.total)).collect(),
            scheduler,
            notes,
        })
    }

    fn history(&mut self, since: Timestamp) -> Result<Vec<History>, CallError> {
        Ok(vec![self.system.history(since)?])
    }

    fn leftovers(&self, owner: Option<&str>, is_acting: bool) -> Vec<Finding> {
        leftovers::findings(self, owner, is_acting)
    }
}
