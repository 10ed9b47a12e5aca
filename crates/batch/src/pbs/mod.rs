//! Torque and OpenPBS, through their command-line tools.

mod accounting;
mod check;
mod downtimes;
mod forms;
mod holds;
mod home;
mod jobs;
mod nodes;
mod records;
mod request;
mod reservations;
mod resources;
mod server;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use polder_model::{
    Downtime, DrainMethod, FinishedJob, HoldPolicy, ListedMachine, Mistake, Name, PowerPolicy,
    SchedulerSettings, Seconds, Timestamp,
};
use polder_process::{CallError, CallResult, Clock, SystemClock};
use polder_tools::{Finding, Tools, plain};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::nodes::saved_nodes;
use self::records::Record;
use self::request::Site;
use self::server::{Flavour, Server};
use crate::cluster::{
    Booking, Enforcement, Host, Job, Leftover, Listing, Notices, System, closing_note, own_note,
};
use crate::{Cluster, History, SchedulerView};

/// The `[pbs]` table of the config.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder of `qstat`, `pbsnodes` and `qmgr`.
    ///
    /// Default: `PATH`.
    pub tools_dir: Option<PathBuf>,
    /// For each call of a tool.
    #[serde(deserialize_with = "polder_tools::not_zero")]
    pub timeout: Seconds,
    /// The node property that ordinary queues ask for. Give both it and `wide_property`, or neither; without
    /// them, no node is held.
    pub ordinary_property: Option<String>,
    /// The node property that the multi-core queue asks for.
    pub wide_property: Option<String>,
    /// On OpenPBS, the string-array resource whose values stand for properties.
    pub resource: String,
}

impl Default for Settings {
    fn default() -> Self {
        let (timeout, resource) = (Seconds(60), "qlist".into());
        Self { tools_dir: None, timeout, ordinary_property: None, wide_property: None, resource }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<(), Mistake> {
        let Self { ordinary_property: ordinary, wide_property: wide, resource, .. } = self;
        for (key, name) in [
            ("ordinary_property", ordinary.as_ref()),
            ("wide_property", wide.as_ref()),
            ("resource", Some(resource)),
        ] {
            let is_usable =
                name.is_none_or(|it| plain(it).is_ok() && holds::marker_owner(it).is_none());
            Mistake::unless(
                is_usable,
                key,
                "must be a plain name, such as \"el9\", that does not begin with \"polder\"",
            )?;
        }
        let given = if ordinary.is_some() { "ordinary_property" } else { "wide_property" };
        Mistake::unless(
            ordinary.is_some() == wide.is_some(),
            given,
            "holds need both `ordinary_property` and `wide_property`",
        )?;
        Mistake::unless(
            wide.is_none() || ordinary != wide,
            "wide_property",
            "must differ from `ordinary_property`",
        )
    }

    fn tools(&self, stop: Arc<AtomicBool>) -> Tools {
        Tools::new(self.tools_dir.clone(), self.timeout, stop)
    }

    pub fn is_installed(&self) -> bool {
        self.tools(Arc::default()).is_installed("pbsnodes")
    }

    /// Succeeds if a server answers.
    pub fn ping(&self) -> Result<(), CallError> {
        Server::new(self.tools(Arc::default())).settings().map(drop)
    }

    /// Contacts nothing yet. `listed` are the machines of the power policy's inventory files.
    pub fn cluster(
        &self,
        holds: &HoldPolicy,
        (power, listed): (&PowerPolicy, Vec<ListedMachine>),
        stop: Arc<AtomicBool>,
    ) -> Result<Cluster, CallError> {
        let pbs = Pbs {
            server: Server::new(self.tools(stop)),
            settings: self.clone(),
            holds: holds.clone(),
            properties: HashMap::new(),
            queues: Vec::new(),
            reservations: Vec::new(),
            site: Site::default(),
        };
        Cluster::new(pbs, power, listed)
    }

    /// The ordinary property and the wide one.
    fn sides(&self) -> Option<(&str, &str)> {
        self.ordinary_property.as_deref().zip(self.wide_property.as_deref())
    }
}

struct Pbs {
    server: Server,
    settings: Settings,
    holds: HoldPolicy,
    /// Each node's, as last listed or changed.
    properties: HashMap<Name, Vec<String>>,
    /// These three are as last listed.
    queues: Vec<Record>,
    reservations: Vec<Record>,
    site: Site,
}

impl Pbs {
    /// Whether polder may move a node that has these properties.
    fn may_move(&self, name: &str, properties: &[String]) -> bool {
        let Some((ordinary, _)) = self.settings.sides() else { return false };
        self.holds.is_enabled()
            && !self.holds.exclude.matches(name)
            && properties
                .iter()
                .any(|property| property == ordinary || holds::marker_owner(property).is_some())
    }

    /// Left there, such a note would make the next offline mark of anyone's look like polder's.
    fn remove_old_notes(&self, enforcement: &Enforcement) {
        let note = closing_note("", enforcement.owner);
        let is_old = |host: &&Host| !host.is_drained && host.note.ends_with(&note);
        let names: Vec<_> =
            enforcement.listing.hosts.iter().filter(is_old).map(|it| &it.name).collect();
        // polder may have closed one again since the listing.
        let hosts = (!names.is_empty()).then(|| self.look(&names).ok()).flatten();
        for host in hosts.iter().flatten().filter(is_old) {
            // The next cycle tries again.
            let _ = self.server.mark(&host.name, None, &without_old_note(host));
        }
    }
}

impl System for Pbs {
    fn server(&self) -> &'static str {
        "pbs_server"
    }

    fn hosts(&mut self, now: Timestamp, notices: &mut Notices) -> Result<Vec<Host>, CallError> {
        let mut nodes;
        (nodes, self.site) = nodes::list(self, notices)?;
        if nodes.iter().any(|node| node.host.kind.queues.is_some()) {
            nodes::keep_for_other_queues(&mut nodes, &self.server.queues()?);
        }
        let are_reserved = nodes.iter().any(|node| node.is_reserved);
        self.reservations = if are_reserved { self.server.reservations()? } else { Vec::new() };
        reservations::show(&self.reservations, &mut nodes, now);
        self.properties =
            nodes.iter().map(|node| (node.host.name.clone(), node.properties.clone())).collect();
        Ok(nodes.into_iter().map(|node| holds::show(self, node, now)).collect())
    }

    fn jobs(&mut self, notices: &mut Notices) -> Result<Vec<Job>, CallError> {
        self.queues = self.server.queues()?;
        jobs::list(self, notices)
    }

    fn look(&self, names: &[&Name]) -> Result<Vec<Host>, CallError> {
        let names: std::collections::HashSet<_> = names.iter().collect();
        let mut nodes = nodes::list(self, &mut Notices::default())?.0;
        nodes.retain(|node| names.contains(&&node.host.name));
        if nodes.iter().any(|node| node.is_reserved) {
            reservations::show(&self.server.reservations()?, &mut nodes, SystemClock.now());
            for node in nodes.iter_mut().filter(|node| node.host.downtimes.is_some()) {
                node.is_reserved =
                    node.host.reservations.iter().any(|reserved| !reserved.is_downtime);
            }
        }
        Ok(nodes
            .into_iter()
            .map(|it| Host {
                is_busy: it.host.is_busy || it.reports_jobs || it.is_reserved,
                ..it.host
            })
            .collect())
    }

    fn close(&self, host: &Host, owner: &str) -> CallResult {
        let before = without_old_note(host);
        self.server.mark(&host.name, Some(true), &closing_note(&before, owner))
    }

    fn open(&self, host: &Host) -> CallResult {
        self.server.mark(&host.name, Some(false), &without_old_note(host))?;
        self.server.start_a_cycle();
        Ok(())
    }

    fn hold(&mut self, enforcement: &Enforcement) -> Vec<(Name, CallError)> {
        self.remove_old_notes(enforcement);
        holds::keep(self, enforcement)
    }

    fn drain_method(&self) -> DrainMethod {
        if self.server.flavour() == Ok(Flavour::Torque) {
            DrainMethod::Offline
        } else {
            DrainMethod::TimeLimit
        }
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

    fn is_public(&self) -> bool {
        self.server.settings().is_ok_and(|settings| shows_all_jobs(&settings))
    }

    fn scheduler(&self) -> Result<(Option<SchedulerSettings>, Vec<String>), CallError> {
        Ok((None, vec!["The simulator has no model of PBS's own schedulers. Add --scheduler slurm if yours backfills.".into()]))
    }

    fn history(&self, since: Timestamp) -> Result<History, CallError> {
        accounting::history(since)
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        let site = (&self.site, &*self.settings.resource);
        Ok(accounting::finished_jobs(self.server.flavour()?, site, since))
    }

    fn wakes_hosts(&self) -> bool {
        false
    }

    fn view_of(&self, job: &Job) -> Result<SchedulerView, CallError> {
        jobs::view_of(self, job)
    }

    fn has_ended(&self, id: &str) -> bool {
        self.server.has_finished(id) || accounting::has_ended(id)
    }

    fn holds_last(&self) -> bool {
        true
    }

    fn lasting_changes(&self) -> Vec<Leftover> {
        holds::moved(self)
    }

    fn check(&mut self, listing: &Listing, power: &PowerPolicy) -> Vec<Finding> {
        check::check(self, listing, power)
    }
}

fn shows_all_jobs(settings: &Record) -> bool {
    settings.get("query_other_jobs").eq_ignore_ascii_case("true")
}

/// The site's part of a host's note. polder's part stays behind if someone else clears the mark.
fn without_old_note(host: &Host) -> String {
    let marked = Host { note: host.note.clone(), is_drained: true, ..Host::default() };
    own_note(&marked).map_or(&*host.note, |(before, _)| before).to_owned()
}
