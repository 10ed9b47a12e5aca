//! Slurm, through the text output of its command-line tools.

mod backfill;
mod check;
mod details;
mod downtimes;
mod enrol;
mod history;
mod holds;
mod jobs;
mod nodes;
mod opinion;
mod partitions;
mod power;
mod rented;
mod request;
mod reservations;
mod row;
mod setup;
mod survey;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use polder_model::{
    CloudPolicy, Downtime, DrainMethod, FinishedJob, HoldPolicy, ListedMachine, Name, PowerPolicy,
    SchedulerSettings, Timestamp,
};
use polder_process::{CallError, CallResult, failed};
use polder_tools::slurm::{Config, Table};
use polder_tools::{Finding, Tools, plain};

use self::details::KnownDetails;
pub use self::enrol::Enroller;
use self::partitions::Partition;
pub use self::power::{NodeOrder, Program, Waker, orders_for};
pub use self::rented::check_templates;
use self::reservations::Reservation;
pub use self::setup::{program_script, slurm_config};
use crate::cluster::{
    Booking, Enforcement, Host, Job, Kind, Listing, Notices, System, closing_note,
};
use crate::{Cluster, History, SchedulerView};
pub use polder_tools::slurm::Settings;

/// Contacts nothing yet. `listed` are the machines of the power policy's inventory files.
pub fn cluster(
    settings: &Settings,
    holds: &HoldPolicy,
    (power, listed): (&PowerPolicy, Vec<ListedMachine>),
    cloud: &CloudPolicy,
    stop: Arc<AtomicBool>,
) -> Result<Cluster, CallError> {
    let slurm = Slurm {
        tools: settings.tools(stop),
        table: Table::default(),
        holds: holds.is_enabled(),
        cloud: cloud.clone(),
        config: Config::default(),
        reservations: Vec::new(),
        partitions: Vec::new(),
        owners: HashSet::new(),
        node_memories: HashSet::new(),
        details: KnownDetails::default(),
        plans: backfill::Plans::default(),
        partitions_used: HashSet::new(),
        throttles: HashMap::new(),
        has_reserved: false,
    };
    Cluster::new(slurm, power, listed)
}

struct Slurm {
    tools: Tools,
    table: Table,
    holds: bool,
    cloud: CloudPolicy,
    /// These five are as of the last listing.
    config: Config,
    reservations: Vec<Reservation>,
    partitions: Vec<Partition>,
    /// The users for whose jobs alone some node is kept.
    owners: HashSet<Name>,
    /// In MiB, what each size of node has for jobs.
    node_memories: HashSet<u32>,
    details: KnownDetails,
    plans: backfill::Plans,
    /// Those that have been seen to run a job.
    partitions_used: HashSet<String>,
    /// By array. squeue leaves a throttle out once a task has been requeued or changed.
    throttles: HashMap<Name, u64>,
    /// Whether there may be a hold that is newer than `reservations`.
    has_reserved: bool,
}

fn update_node(tools: &Tools, name: &str, changes: &[&str]) -> CallResult {
    let node = format!("nodename={}", plain(name)?);
    tools.run("scontrol", &[&["update", &node], changes].concat()).map(drop)
}

impl System for Slurm {
    fn server(&self) -> &'static str {
        "slurmctld"
    }

    fn hosts(&mut self, now: Timestamp, notices: &mut Notices) -> Result<Vec<Host>, CallError> {
        self.config = Config::read(&self.tools)?;
        self.partitions = partitions::list(&self.tools)?;
        let mut hosts = nodes::list(&self.tools, &self.table, None, &self.cloud, notices)?;
        if hosts.is_empty() && (self.config.hides("nodes") || self.config.hides("partitions")) {
            return Err(failed(
                "sinfo lists no node, and PrivateData may hide them; run polder as SlurmUser",
            ));
        }
        if !self.config.counts_memory() {
            hosts.iter_mut().for_each(nodes::ignore_memory);
        }
        nodes::complete(self, &mut hosts)?;
        self.details.rounds_cpus_up = hosts.iter().any(|host| host.kind.cores_at_a_time > 1);
        self.node_memories = hosts.iter().map(|host| host.kind.total.memory_mib).collect();
        self.owners = hosts.iter().map(|host| host.owner.clone()).collect();
        self.reservations = reservations::list(&self.tools)?;
        reservations::show(&self.reservations, &mut hosts, now);
        Ok(hosts)
    }

    fn jobs(&mut self, notices: &mut Notices) -> Result<Vec<Job>, CallError> {
        jobs::list(self, notices)
    }

    fn look(&self, names: &[&Name]) -> Result<Vec<Host>, CallError> {
        let mut hosts = nodes::look(&self.tools, &self.table, names, &self.cloud)?;
        hosts.iter_mut().for_each(|host| reservations::overlook_downtime(&self.reservations, host));
        Ok(hosts)
    }

    fn close(&self, host: &Host, owner: &str) -> CallResult {
        let reason = format!("reason={}", closing_note("", owner));
        update_node(&self.tools, &host.name, &["state=drain", &reason])
    }

    fn open(&self, host: &Host) -> CallResult {
        update_node(&self.tools, &host.name, &["state=undrain"])
    }

    /// Slurm then runs its SuspendProgram, and ends the drain so that a job can wake the node.
    fn power_down(&self, host: &Host) -> CallResult {
        if !self.config.has_power_programs() {
            return Err(failed(
                "Slurm has no SuspendProgram; install what `polder setup slurm` prints",
            ));
        }
        update_node(&self.tools, &host.name, &["state=power_down"])
    }

    fn forget(&self, name: &str) -> CallResult {
        rented::forget(&self.tools, name)
    }

    fn hold(&mut self, enforcement: &Enforcement) -> Vec<(Name, CallError)> {
        holds::keep(self, enforcement)
    }

    fn drain_method(&self) -> DrainMethod {
        DrainMethod::TimeLimit
    }

    fn bookings(&self, owner: &str) -> Result<Vec<Booking>, CallError> {
        downtimes::bookings(self, owner)
    }

    fn book(
        &self,
        owner: &str,
        downtime: Downtime,
        hosts: &BTreeSet<Name>,
        known: Option<&Booking>,
    ) -> CallResult {
        downtimes::book(self, owner, downtime, hosts, known)
    }

    fn accept_reboot(&self, host: &Host) -> CallResult {
        downtimes::accept_reboot(self, host)
    }

    fn time(&self) -> Option<Timestamp> {
        Config::read(&self.tools).ok()?.read_at
    }

    fn is_public(&self) -> bool {
        let hides_some =
            ["jobs", "nodes", "partitions", "reservations"].map(|it| self.config.hides(it));
        !self.config.get("PrivateData").is_empty() && !hides_some.contains(&true)
    }

    fn wakes_hosts(&self) -> bool {
        true
    }

    fn view_of(&self, job: &Job) -> Result<SchedulerView, CallError> {
        opinion::view_of(self, job)
    }

    fn has_ended(&self, id: &str) -> bool {
        self.config.has_database() && history::has_ended(&self.tools, id)
    }

    fn holds_last(&self) -> bool {
        false
    }

    fn shapes(&self) -> Vec<Vec<Kind>> {
        rented::shapes(self)
    }

    fn scheduler(&self) -> Result<(Option<SchedulerSettings>, Vec<String>), CallError> {
        survey::scheduler(&self.tools)
    }

    fn history(&self, since: Timestamp) -> Result<History, CallError> {
        survey::history(&self.tools, since)
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        history::finished_jobs(&self.tools, since)
    }

    fn check(&mut self, listing: &Listing, power: &PowerPolicy) -> Vec<Finding> {
        check::check(self, listing, power)
    }
}
