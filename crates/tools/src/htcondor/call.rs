//! One call of a tool: runs it, and tells an answer from a refusal.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use polder_classad::Ads;
use polder_model::printable;
use polder_process::{
    CallError, Output, Peer, PeerKind, Peers, Runner, failed, why_not_runnable, with_config_advice,
};
use rustix::fs::{MemfdFlags, memfd_create};

use super::ads;

const MAX_COMPLAINT_CHARS: usize = 300;
/// From some 25,000 groups on, a schedd gives some twice. condor_q says so, and shows each once.
const HARMLESS: &str = "two results with the same id";

pub struct Call<'a> {
    tool: &'static str,
    command: Command,
    runner: &'a Runner,
    peers: Option<&'a Peers>,
    peer: Option<Peer>,
    input: Option<Input>,
}

enum Input {
    Lock(std::io::Result<File>),
    Ads(File),
}

impl<'c> Call<'c> {
    pub fn new(
        tool: &'static str,
        command: Command,
        runner: &'c Runner,
        peers: Option<&'c Peers>,
    ) -> Self {
        Self { tool, command, runner, peers, peer: None, input: None }
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Has the tool share a lock, which then lasts as long as the tool does, even if polder dies.
    pub fn holding(self, lock: &File) -> Self {
        Self { input: Some(Input::Lock(lock.try_clone())), ..self }
    }

    /// Names the daemon that the call may have to wait for.
    pub fn to(self, kind: PeerKind, name: &str) -> Self {
        Self { peer: Some(Peer { kind, tool: self.tool, address: name.into() }), ..self }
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

    /// For a query. A startd that has only a token cannot authenticate anybody, so the daemon is left
    /// to say whether it needs to.
    pub fn login_optional(self) -> Self {
        let levels = ["SEC_CLIENT_AUTHENTICATION", "SEC_CLIENT_ENCRYPTION", "SEC_CLIENT_INTEGRITY"];
        self.settings(levels.map(|level| (level, "OPTIONAL")))
    }

    /// For a command whose right comes from the collector, which hands it only to a caller whom it
    /// knows. HTCondor 24 leaves a login optional for queries, and before 24.0.14 the tools then ask
    /// without one. To require it would shut out pools that go by host alone.
    pub fn login_preferred(self) -> Self {
        self.settings([("SEC_CLIENT_AUTHENTICATION", "PREFERRED")])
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
    pub fn ads(self) -> Result<Ads, CallError> {
        let tool = self.tool;
        let output = self.args(["-json"]).succeed()?;
        ads::read(&output.stdout)
            .map_err(|error| failed(format!("the answer of {tool} cannot be read: {error}")))
    }

    pub fn text(self) -> Result<String, CallError> {
        Ok(String::from_utf8_lossy(&self.succeed()?.stdout).into_owned())
    }

    /// Runs a tool that changes something, and that says `confirmation` for each change made.
    pub fn confirm(self, confirmation: &str, changes: usize) -> Result<(), CallError> {
        let (tool, output) = (self.tool, self.succeed()?);
        let said = String::from_utf8_lossy(&output.stdout);
        let confirmed = said.lines().filter(|line| line.contains(confirmation)).count();
        if confirmed >= changes { Ok(()) } else { Err(complaint(tool, &output)) }
    }

    /// For `condor_advertise`, which sends to every collector. One that takes all the ads is enough.
    pub fn send(self, ads: &str) -> Result<(), CallError> {
        let write = || {
            // In memory, so that holds can be released with the disk full.
            let mut file = File::from(memfd_create("ads", MemfdFlags::CLOEXEC)?);
            file.write_all(ads.as_bytes()).map(|()| file)
        };
        let file = write().map_err(|error| failed(format!("cannot pass the ads on: {error}")))?;
        let (tool, output) = (self.tool, Self { input: Some(Input::Ads(file)), ..self }.run()?);
        let is_whole = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            matches!(words[..], ["Sent", sent, "of", all, ..] if sent == all)
        };
        let has_sent = String::from_utf8_lossy(&output.stdout).lines().any(is_whole);
        if has_sent { Ok(()) } else { Err(complaint(tool, &output)) }
    }

    fn succeed(self) -> Result<Output, CallError> {
        let (tool, output) = (self.tool, self.run()?);
        if output.status.success() && !reports_failure(&output.stderr) {
            return Ok(output);
        }
        Err(complaint(tool, &output))
    }

    fn run(self) -> Result<Output, CallError> {
        let Self { mut command, runner, peers, peer, input, .. } = self;
        runner.ensure_not_stopped()?;
        let runner = runner.clone();
        let mut call = move || {
            let mut run =
                || run_once(&runner, &mut command, input.as_ref()).map_err(with_config_advice);
            // A busy daemon may drop a connection during the login. No command has reached it by
            // then, so it is safe to call again.
            let output = run()?;
            let was_dropped = ["SECMAN:2007", "AUTHENTICATE:1003"]
                .iter()
                .any(|code| output.stderr.contains(code));
            if was_dropped { run() } else { Ok(output) }
        };
        match peers.zip(peer) {
            Some((peers, peer)) => peers.call(peer, call),
            None => call(),
        }
    }
}

fn run_once(
    runner: &Runner,
    command: &mut Command,
    input: Option<&Input>,
) -> Result<Output, CallError> {
    match input {
        None => runner.run(command),
        Some(Input::Lock(lock)) => runner.run_holding(command, lock.as_ref().map_err(failed)?),
        Some(Input::Ads(file)) => {
            // A copy shares its position with that of an earlier try.
            let mut copy = file.try_clone().map_err(failed)?;
            copy.rewind().map_err(failed)?;
            runner.run_with_input(command, copy)
        }
    }
}

fn complaint(tool: &str, output: &Output) -> CallError {
    let stdout = String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(4096)]);
    let said = if output.stderr.trim().is_empty() { &*stdout } else { &output.stderr };
    // The tools follow the cause with paragraphs of general advice or their usage.
    let cause = said.split("Extra Info").flat_map(|it| it.split("Usage:")).next().unwrap_or("");
    let words = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    let words: String = words.chars().take(MAX_COMPLAINT_CHARS).collect();
    failed(match &*words {
        "" => format!("{tool} failed without a message ({})", output.status),
        words => format!("{tool} failed: {}", printable(words)),
    })
}

/// Some tools exit with 0 after a refusal or a partial answer, and say so only on stderr.
fn reports_failure(stderr: &str) -> bool {
    const SIGNS: [&str; 5] = ["error", "failed", "denied", "can't", "unable to"];
    let lines = stderr.lines().map(str::to_lowercase);
    lines
        .filter(|line| !line.trim_start().starts_with("warning") && !line.contains(HARMLESS))
        .any(|line| SIGNS.iter().any(|sign| line.contains(sign)))
}
