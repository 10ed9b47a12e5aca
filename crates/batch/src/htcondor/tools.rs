//! Calls HTCondor's command-line tools, and reads their answers.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use polder_classad::{Ad, Ads};
use polder_control::{BatchError, failed};
use polder_model::{Name, Seconds, printable};
use polder_process::{MAX_OUTPUT_BYTES, Output, Runner, why_not_runnable, with_config_advice};

use super::Settings;
use super::ads::{self, Fields};

const MAX_COMPLAINT_CHARS: usize = 300;
/// A host that is off refuses no connection; it just never answers.
const SHORT_TIMEOUT: Seconds = Seconds(10);

pub(super) struct Tools {
    pub settings: Settings,
    runner: Runner,
}

/// A schedd or a startd.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Daemon {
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
        Self { settings, runner }
    }

    /// The same tools, for daemons that may well be dead.
    pub fn impatient(&self) -> Self {
        let timeout = self.settings.timeout.min(SHORT_TIMEOUT);
        Self::new(Settings { timeout, ..self.settings.clone() }, self.runner.stop.clone())
    }

    /// A call that names no pool and no daemon.
    pub fn local(&self, tool: &'static str) -> Call<'_> {
        let folder = self.settings.tools_dir.as_ref();
        let command = Command::new(folder.map_or_else(|| tool.into(), |folder| folder.join(tool)));
        Call { tool, command, runner: &self.runner, lock: None }
    }

    pub fn in_pool(&self, tool: &'static str) -> Call<'_> {
        match &self.settings.collector {
            Some(pool) => self.local(tool).args(["-pool", pool]),
            None => self.local(tool),
        }
    }

    /// A call to one daemon.
    pub fn at(&self, daemon: &Daemon, tool: &'static str) -> Result<Call<'_>, BatchError> {
        let address_option = match tool {
            "condor_history" => "-name",
            "condor_reconfig" | "condor_vacate_job" => "-addr",
            _ => "-address",
        };
        match &daemon.address {
            Some(address) => Ok(self.local(tool).args([address_option, address])),
            None => Ok(self.in_pool(tool).args(["-name", name_for(daemon, tool)?])),
        }
    }

    /// A call to a tool that takes a startd's address or name as its last argument.
    pub fn ending_in(
        &self,
        startd: &Daemon,
        tool: &'static str,
        arguments: &[&str],
    ) -> Result<Call<'_>, BatchError> {
        let (call, target) = match &startd.address {
            Some(address) => (self.local(tool), &**address),
            None => (self.in_pool(tool), name_for(startd, tool)?),
        };
        Ok(call.args(arguments.iter().copied()).args([target]))
    }

    /// A query to the collector.
    pub fn status<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Call<'_> {
        self.in_pool("condor_status").args(arguments)
    }

    /// A query to one schedd about all users' jobs.
    pub fn queue(&self, schedd: &Daemon) -> Result<Call<'_>, BatchError> {
        Ok(self.at(schedd, "condor_q")?.args(["-allusers"]))
    }
}

fn name_for<'a>(daemon: &'a Daemon, tool: &str) -> Result<&'a str, BatchError> {
    if daemon.name.is_empty() || daemon.name.starts_with('-') {
        return Err(failed(format!(
            "{:?} advertises no address, and {tool} would not take that for a name",
            daemon.name
        )));
    }
    Ok(&daemon.name)
}

pub(super) struct Call<'a> {
    tool: &'static str,
    command: Command,
    runner: &'a Runner,
    lock: Option<&'a File>,
}

impl<'c> Call<'c> {
    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Has the tool share a lock, which then lasts as long as the tool does, even if polder dies.
    pub fn holding(self, lock: &'c File) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// For a caller that streams the output, and keeps the deadline itself.
    pub fn into_command(self) -> Command {
        self.command
    }

    pub fn args<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Overrides HTCondor's config for this call alone.
    pub fn settings<'a>(mut self, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.command
            .envs(settings.into_iter().map(|(name, value)| (format!("_CONDOR_{name}"), value)));
        self
    }

    pub fn is_installed(&self) -> bool {
        why_not_runnable(Path::new(self.command.get_program())).is_none()
    }

    /// Asks for these attributes only.
    pub fn only<'a>(self, attributes: impl IntoIterator<Item = &'a str>) -> Self {
        let list = attributes.into_iter().collect::<Vec<_>>().join(",");
        self.args(["-attributes", &list])
    }

    /// Reads the answer as JSON, the form in which a missing end is noticed.
    pub fn ads(self) -> Result<Ads, BatchError> {
        let tool = self.tool;
        let output = self.args(["-json"]).succeed()?;
        ads::read(&output.stdout)
            .map_err(|error| failed(format!("the answer of {tool} cannot be read: {error}")))
    }

    pub fn text(self) -> Result<String, BatchError> {
        Ok(String::from_utf8_lossy(&self.succeed()?.stdout).into_owned())
    }

    /// Runs a tool that changes something, and that says `confirmation` for each change made.
    pub fn confirm(mut self, confirmation: &str, changes: usize) -> Result<(), BatchError> {
        let output = self.run()?;
        let said = String::from_utf8_lossy(&output.stdout);
        let confirmed = said.lines().filter(|line| line.contains(confirmation)).count();
        if output.status.success() && !reports_failure(&output.stderr) && confirmed >= changes {
            return Ok(());
        }
        Err(self.complaint(&output))
    }

    fn succeed(mut self) -> Result<Output, BatchError> {
        let output = self.run()?;
        if output.status.success() && !reports_failure(&output.stderr) {
            return Ok(output);
        }
        Err(self.complaint(&output))
    }

    /// A busy daemon may drop a connection during the login. No command has reached it by then, so
    /// it is safe to call again.
    fn run(&mut self) -> Result<Output, BatchError> {
        let output = self.run_once()?;
        let was_dropped =
            ["SECMAN:2007", "AUTHENTICATE:1003"].iter().any(|code| output.stderr.contains(code));
        if was_dropped { self.run_once() } else { Ok(output) }
    }

    fn run_once(&mut self) -> Result<Output, BatchError> {
        let output = match self.lock {
            Some(lock) => self.runner.run_holding(&mut self.command, lock),
            None => self.runner.run(&mut self.command),
        };
        output.map_err(with_config_advice)
    }

    fn complaint(&self, output: &Output) -> BatchError {
        let stdout = String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(4096)]);
        let said = if output.stderr.trim().is_empty() { &*stdout } else { &output.stderr };
        // The tools follow the cause with paragraphs of general advice or their usage.
        let cause = said.split("Extra Info").flat_map(|it| it.split("Usage:")).next().unwrap_or("");
        let words = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        let words: String = words.chars().take(MAX_COMPLAINT_CHARS).collect();
        failed(match &*words {
            "" => format!("{} failed without a message ({})", self.tool, output.status),
            words => format!("{} failed: {}", self.tool, printable(words)),
        })
    }
}

/// Some tools exit with 0 after a refusal or a partial answer, and say so only on stderr.
fn reports_failure(stderr: &str) -> bool {
    const SIGNS: [&str; 5] = ["error", "failed", "denied", "can't", "unable to"];
    let lines = stderr.lines().map(str::to_lowercase);
    lines
        .filter(|line| !line.trim_start().starts_with("warning"))
        .any(|line| SIGNS.iter().any(|sign| line.contains(sign)))
}
