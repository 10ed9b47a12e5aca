//! Slurm, through the text output of its command-line tools.

mod check;
mod config;
mod enrol;
mod history;
mod holds;
mod jobs;
mod nodes;
mod notation;
mod power;
mod reasons;
mod rented;
mod reservations;
mod sections;
mod setup;
mod table;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use polder_control::{BatchError, Outcome, failed};
use polder_model::{
    CloudPolicy, Endpoint, FinishedJob, HoldPolicy, ListedMachine, Name, PowerPolicy, Seconds,
    Timestamp,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::config::Config;
pub use self::enrol::Enroller;
pub use self::power::{NodeOrder, Program, Waker, orders_for};
pub use self::rented::check_templates;
use self::reservations::Reservation;
pub use self::sections::SlurmQueue;
pub use self::setup::{program_script, slurm_config};
use self::table::Table;
use crate::cluster::{
    Host, Job, Kind, Listing, Notices, Round, System, Tools, closing_note, plain,
};
use crate::{Cluster, Finding};

/// The `[slurm]` table of the config.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder of `squeue` and the other tools.
    ///
    /// Default: `PATH`.
    pub tools_dir: Option<PathBuf>,
    /// For each call of a tool.
    #[serde(deserialize_with = "crate::not_zero")]
    pub timeout: Seconds,
    /// `HOST` or `HOST:PORT`, from which rented machines fetch slurm.conf if their image has none.
    pub conf_server: Option<Endpoint>,
    /// The partition for `polder job`.
    ///
    /// Default: Slurm's default.
    pub partition: Option<String>,
    /// A feature that all of the farm's own nodes have, and no rented one.
    pub own_feature: Option<String>,
    /// The most sections in one array. Lower it where users may submit fewer jobs than that.
    ///
    /// Default: Slurm's own limit.
    pub max_array_size: Option<std::num::NonZeroUsize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tools_dir: None,
            timeout: Seconds(30),
            conf_server: None,
            partition: None,
            own_feature: None,
            max_array_size: None,
        }
    }
}

impl Settings {
    fn tools(&self, stop: Arc<AtomicBool>) -> Tools {
        Tools::new(self.tools_dir.clone(), self.timeout, stop)
    }

    pub fn is_installed(&self) -> bool {
        self.tools(Arc::default()).is_installed("sinfo")
    }

    /// Succeeds if a controller answers.
    pub fn ping(&self) -> Result<(), BatchError> {
        Config::read(&self.tools(Arc::default())).map(drop)
    }

    /// Contacts nothing yet. `listed` are the machines of the power policy's inventory files.
    pub fn cluster(
        &self,
        holds: &HoldPolicy,
        (power, listed): (&PowerPolicy, Vec<ListedMachine>),
        cloud: &CloudPolicy,
        stop: Arc<AtomicBool>,
    ) -> Result<Cluster, BatchError> {
        let slurm = Slurm {
            tools: self.tools(stop),
            table: Table::new(),
            holds: holds.is_enabled(),
            cloud: cloud.clone(),
            config: Config::default(),
            reservations: Vec::new(),
            rented_partitions: Vec::new(),
            throttles: HashMap::new(),
            has_reserved: false,
        };
        Cluster::new(slurm, power, listed)
    }
}

struct Slurm {
    tools: Tools,
    table: Table,
    holds: bool,
    cloud: CloudPolicy,
    /// These three are as of the last listing.
    config: Config,
    reservations: Vec<Reservation>,
    rented_partitions: Vec<Name>,
    /// By array. squeue leaves a throttle out once a task has been requeued or changed.
    throttles: HashMap<Name, u64>,
    /// Whether there may be a hold that is newer than `reservations`.
    has_reserved: bool,
}

fn update_node(tools: &Tools, name: &str, changes: &[&str]) -> Outcome {
    let node = format!("nodename={}", plain(name)?);
    tools.run("scontrol", &[&["update", &node], changes].concat()).map(drop)
}

impl System for Slurm {
    fn server(&self) -> &'static str {
        "slurmctld"
    }

    fn hosts(&mut self, now: Timestamp, notices: &mut Notices) -> Result<Vec<Host>, BatchError> {
        self.config = Config::read(&self.tools)?;
        if !self.cloud.templates.is_empty() {
            self.rented_partitions = rented::partitions(&self.tools)?;
        }
        let mut hosts = nodes::list(&self.tools, &self.table, None, &self.cloud, notices)?;
        if hosts.is_empty() && (self.config.hides("nodes") || self.config.hides("partitions")) {
            return Err(failed(
                "sinfo lists no node, and PrivateData may hide them; run polder as SlurmUser",
            ));
        }
        if !self.config.counts_memory() {
            hosts.iter_mut().for_each(nodes::ignore_memory);
        }
        self.reservations = reservations::list(&self.tools)?;
        reservations::show(&self.reservations, &mut hosts, now);
        Ok(hosts)
    }

    fn jobs(&mut self, notices: &mut Notices) -> Result<Vec<Job>, BatchError> {
        jobs::list(self, notices)
    }

    fn look(&self, names: &[&Name]) -> Result<Vec<Host>, BatchError> {
        nodes::look(&self.tools, &self.table, names, &self.cloud)
    }

    fn close(&self, host: &Host, owner: &str) -> Outcome {
        let reason = format!("reason={}", closing_note("", owner));
        update_node(&self.tools, &host.name, &["state=drain", &reason])
    }

    fn open(&self, host: &Host) -> Outcome {
        update_node(&self.tools, &host.name, &["state=undrain"])
    }

    /// Slurm then runs its SuspendProgram, and ends the drain so that a job can wake the node.
    fn power_down(&self, host: &Host) -> Outcome {
        if !self.config.has_power_programs() {
            return Err(failed(
                "Slurm has no SuspendProgram; install what `polder setup slurm` prints",
            ));
        }
        update_node(&self.tools, &host.name, &["state=power_down"])
    }

    fn forget(&self, name: &str) -> Outcome {
        rented::forget(&self.tools, name)
    }

    fn hold(&mut self, round: &Round) -> Vec<(Name, BatchError)> {
        holds::keep(self, round)
    }

    fn time(&self) -> Option<Timestamp> {
        Config::read(&self.tools).ok()?.read_at
    }

    fn is_public(&self) -> bool {
        let hides_some =
            ["jobs", "nodes", "partitions", "reservations"].map(|it| self.config.hides(it));
        !self.config.get("PrivateData").is_empty() && !hides_some.contains(&true)
    }

    fn holds_last(&self) -> bool {
        false
    }

    fn shapes(&self) -> Vec<Vec<Kind>> {
        rented::shapes(self)
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, BatchError> {
        history::finished_jobs(&self.tools, since)
    }

    fn check(&mut self, listing: &Listing, power: &PowerPolicy) -> Vec<Finding> {
        check::check(self, listing, power)
    }
}
