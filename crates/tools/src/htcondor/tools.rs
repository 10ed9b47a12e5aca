//! Finds HTCondor's command-line tools, and points them at the pool and its daemons.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use polder_classad::Ad;
use polder_model::{Name, Seconds};
use polder_process::{
    CallError, MAX_OUTPUT_BYTES, PeerKind, Peers, Runner, failed, why_not_runnable,
};

use super::Settings;
use super::ads::Fields;
use super::call::Call;

/// A host that is off refuses no connection; it just never answers.
const SHORT_TIMEOUT: Seconds = Seconds(10);
const IN_SBIN: [&str; 4] = ["condor_advertise", "condor_drain", "condor_off", "condor_reconfig"];

#[derive(Clone)]
pub struct Tools {
    pub settings: Settings,
    runner: Runner,
    /// Only in the loop, which can ask again.
    peers: Option<Arc<Peers>>,
    collectors: Arc<OnceLock<String>>,
}

/// A schedd, a startd or a negotiator.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Daemon {
    pub name: Name,
    /// Preferred to the name, which the tools would look up in DNS and again in the collector.
    pub address: Option<Name>,
}

impl Daemon {
    pub fn new(name: Name, ad: &Ad) -> Self {
        let is_address = |text: &Name| text.starts_with('<') && text.ends_with('>');
        Self { name, address: ad.text("MyAddress").filter(is_address) }
    }
}

impl Tools {
    pub fn new(settings: Settings, stop: Arc<AtomicBool>) -> Self {
        let runner = Runner { timeout: settings.timeout, max_output_bytes: MAX_OUTPUT_BYTES, stop };
        Self { settings, runner, peers: None, collectors: Arc::default() }
    }

    pub fn outpace_hanging_daemons(&mut self) {
        self.peers = Some(Arc::new(Peers::new(self.runner.stop.clone())));
    }

    /// The same tools, for daemons that may well be dead.
    pub fn impatient(&self) -> Self {
        self.waiting(self.settings.timeout.min(SHORT_TIMEOUT))
    }

    /// The same tools, with another timeout.
    pub fn waiting(&self, timeout: Seconds) -> Self {
        Self { runner: Runner { timeout, ..self.runner.clone() }, ..self.clone() }
    }

    /// The same tools, for a question that is asked only once.
    pub fn patient(&self) -> Self {
        Self { peers: None, ..self.clone() }
    }

    pub fn ensure_not_stopped(&self) -> Result<(), CallError> {
        self.runner.ensure_not_stopped()
    }

    /// The pool's collectors, as a list in HTCondor's config.
    pub fn collectors(&self) -> Result<&str, CallError> {
        if let Some(known) = self.settings.collector.as_ref().or(self.collectors.get()) {
            return Ok(known);
        }
        let configured = self.local("condor_config_val").args(["COLLECTOR_HOST"]).text()?;
        Ok(self.collectors.get_or_init(|| configured))
    }

    /// A call that names no pool and no daemon.
    pub fn local(&self, tool: &'static str) -> Call<'_> {
        let program = match &self.settings.tools_dir {
            Some(folder) => folder.join(tool),
            None => tool.into(),
        };
        // Packages put the tools for administrators in sbin, which a service account's PATH may lack.
        let in_sbin = || match &self.settings.tools_dir {
            Some(folder) => folder.join("../sbin").join(tool),
            None => PathBuf::from("/usr/sbin").join(tool),
        };
        let is_there = |program: &PathBuf| why_not_runnable(program).is_none();
        let other = (IN_SBIN.contains(&tool) && !is_there(&program)).then(in_sbin).filter(is_there);
        Call::new(tool, Command::new(other.unwrap_or(program)), &self.runner, self.peers.as_deref())
    }

    pub fn in_pool(&self, tool: &'static str) -> Call<'_> {
        match &self.settings.collector {
            Some(pool) => self.local(tool).args(["-pool", pool]),
            None => self.local(tool),
        }
    }

    /// A call to the negotiator, which answers only between its cycles.
    pub fn negotiator(&self, tool: &'static str) -> Call<'_> {
        self.in_pool(tool).args(["-negotiator"]).to(PeerKind::Slow, "negotiator")
    }

    /// Sends ads, in the long form, to the collectors.
    pub fn advertise(&self, command: &str, ads: &str) -> Result<(), CallError> {
        let call = self.in_pool("condor_advertise").args(["-multiple", command]);
        call.to(PeerKind::Server, "collector").send(ads)
    }

    /// A call to one daemon.
    pub fn at(&self, daemon: &Daemon, tool: &'static str) -> Result<Call<'_>, CallError> {
        let address_option = match tool {
            "condor_history" | "condor_qusers" => "-name",
            "condor_reconfig" | "condor_vacate_job" => "-addr",
            _ => "-address",
        };
        let call = match &daemon.address {
            Some(address) => self.local(tool).args([address_option, address]),
            None => self.in_pool(tool).args(["-name", name_for(&daemon.name, tool)?]),
        };
        Ok(call.to(PeerKind::Server, &daemon.name))
    }

    /// A query that a startd answers itself.
    pub fn direct(&self, startd: &Daemon) -> Result<Call<'_>, CallError> {
        const TOOL: &str = "condor_status";
        let call = match &startd.address {
            Some(address) => self.local(TOOL).args(["-direct", address]),
            None => self.in_pool(TOOL).args(["-direct", name_for(&startd.name, TOOL)?]),
        };
        Ok(call.login_optional().to(PeerKind::Worker, &startd.name))
    }

    /// Drains the startd of a slot. It goes by name, since the collector then hands an ADMINISTRATOR
    /// of its own the right to do so, which a startd that has only a token could not check itself.
    pub fn drain(&self, slot: &str, arguments: &[&str]) -> Result<(), CallError> {
        let call = self.in_pool("condor_drain").login_preferred().args(arguments.iter().copied());
        call.args([name_for(slot, "condor_drain")?])
            .to(PeerKind::Worker, slot)
            .confirm("Sent request", 1)
    }

    /// A query to the collector.
    pub fn status<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Call<'_> {
        self.in_pool("condor_status").args(arguments)
    }

    /// A query to one schedd about all users' jobs.
    pub fn queue(&self, schedd: &Daemon) -> Result<Call<'_>, CallError> {
        Ok(self.at(schedd, "condor_q")?.args(["-allusers"]))
    }
}

fn name_for<'a>(name: &'a str, tool: &str) -> Result<&'a str, CallError> {
    if name.is_empty() || name.starts_with(['-', '<']) {
        return Err(failed(format!("{tool} would not take {name:?} for a name")));
    }
    Ok(name)
}
