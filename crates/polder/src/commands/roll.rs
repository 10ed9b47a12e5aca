//! `polder roll`, and the commands that it runs for the loop.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use polder_control::Commands;
use polder_model::{Placeholder, RunOrder, Seconds, Template, short};
use polder_plan::{DrainRequest, RollOrder, RollStatus, RunState};
use polder_process::{CallResult, Once, Progress, failed, folder_of, names_in, why_not_runnable};
use serde::Serialize;

use super::drain::{coming_time, drainable_hosts};
use super::requests::ask_for_drains;
use crate::cli::{Roll, RollTask, SavedOutput};
use crate::config::Config;
use crate::look::Observation;
use crate::output::Output;
use crate::{show, socket};

const LOGS_OF_ROLLS_KEPT: usize = 10;
const LONGEST_STEP: Seconds = Seconds::days(7);

#[derive(Serialize)]
pub struct Rolled {
    pub dry_run: bool,
    /// Whether an acting loop is there to carry it out.
    pub acting: bool,
    pub at: polder_model::Timestamp,
    pub logs: PathBuf,
    #[serde(flatten)]
    pub roll: RollStatus,
}

pub fn run(arguments: &Roll, load: &dyn Fn() -> Result<Config>, output: Output) -> Result<()> {
    let (request, state, said) = match &arguments.task {
        None => return begin(arguments, &load()?, output),
        Some(RollTask::Supervise { log, timeout, command }) => {
            let mut command = match command.split_first() {
                Some((program, arguments)) => {
                    let mut command = Command::new(program);
                    command.args(arguments);
                    command
                }
                None => Command::new("true"),
            };
            return Ok(Once { log: log.clone() }.supervise(&mut command, *timeout)?);
        }
        Some(RollTask::Pause) => (
            DrainRequest::PauseRoll,
            "paused",
            "The roll is paused until `polder roll resume`. Nodes whose command has begun finish their turn.",
        ),
        Some(RollTask::Resume) => (
            DrainRequest::ResumeRoll,
            "going",
            "The roll goes on. Nodes that have failed stay closed until `polder undrain`.",
        ),
        Some(RollTask::Cancel) => (
            DrainRequest::CancelRoll,
            "cancelled",
            "The roll is cancelled. Nodes whose command has begun finish their turn, and those that have failed stay closed until `polder undrain`.",
        ),
    };
    ask_for_drains(request, &load()?)?;
    output.print(&serde_json::json!({ "state": state }), |_| said)
}

fn begin(arguments: &Roll, config: &Config, output: Output) -> Result<()> {
    let Roll { timeout, settle, dry_run, .. } = *arguments;
    let health = arguments.health.as_deref().map(|text| {
        let words = shlex::split(text).filter(|words| !words.is_empty());
        let words = words.with_context(|| {
            format!("--health {:?} is empty, or has a quote that is not closed", short(text))
        })?;
        let is_for_shell =
            |word: &&String| ["&&", "||", "|", ";", ">", "<"].contains(&word.as_str());
        if let Some(word) = words.iter().find(is_for_shell) {
            bail!("--health has {word}, and no shell reads it; put it in a script");
        }
        checked(words).context("--health")
    });
    let (health, command) =
        (health.transpose()?.unwrap_or_default(), checked(arguments.command.clone())?);
    ensure!(
        (Seconds(1)..=LONGEST_STEP).contains(&timeout) && settle <= LONGEST_STEP,
        "--timeout must be from 1s to {LONGEST_STEP}, and --settle at most that"
    );
    let max = arguments
        .max
        .filter(|max| max.of(1 << 20) > 0)
        .context("--max must be at least 1 node, or a share above 0%")?;

    let look = Observation::take(config, &SavedOutput::default(), output)?;
    let now = look.cycle.now;
    let by = arguments.by.as_deref().map(|text| coming_time("--by", text, now)).transpose()?;
    let hosts = drainable_hosts(&arguments.nodes, &look)?;
    // A name goes into a command line and a file's name, and any worker can choose its own.
    hosts.iter().try_for_each(|host| polder_tools::plain(host).map(drop))?;
    let order = RollOrder {
        max: RollOrder::max_of(max, hosts.len()),
        by,
        command,
        health,
        max_failures: arguments.max_failures,
        timeout_s: timeout,
        settle_s: settle,
    };
    let request = DrainRequest::Roll { hosts, order };
    let status = look.controller.foresee(request.clone(), &look.cycle.snapshot, &now)?;
    let roll = status.and_then(|status| status.roll).context("the roll has no node")?;
    let last = config.journal_if_any().ok().flatten().and_then(|journal| journal.report().ok()?);
    let is_running = socket::is_listening(&config.state_dir);
    let acting = is_running && last.is_some_and(|last| last.acting && !last.paused);
    if !dry_run {
        ask_for_drains(request, config)?;
    }
    output.print(
        &Rolled { dry_run, acting, at: now, logs: logs(&config.state_dir), roll },
        show::rolled,
    )
}

/// The loop runs in another folder, and may have another `PATH`.
fn checked(mut words: Vec<String>) -> Result<Vec<String>> {
    for (position, word) in words.iter().enumerate() {
        let unknown = || {
            anyhow!(
                "{:?} has braces that are neither {{name}} nor {{host}}; double a brace to keep it",
                short(word)
            )
        };
        let template: Template = word.parse().map_err(|_| unknown())?;
        ensure!(
            template.placeholders().all(|it| matches!(it, Placeholder::Name | Placeholder::Host)),
            unknown()
        );
        ensure!(
            position > 0 || template.placeholders().next().is_none(),
            "a placeholder can only be in an argument"
        );
    }
    let Some(program) = words.first_mut() else { return Ok(words) };
    if let Some((cause, _)) = why_not_runnable(Path::new(program)) {
        bail!(
            "{cause}; give the program and its arguments as separate words, since no shell reads them"
        );
    }
    if program.contains('/') {
        let whole = std::path::absolute(&*program)?.into_os_string().into_string();
        let whole = whole.map_err(|path| anyhow!("{path:?} is not UTF-8; rename it"))?;
        *program = whole.replace('{', "{{").replace('}', "}}");
    }
    Ok(words)
}

fn logs(state_dir: &Path) -> PathBuf {
    state_dir.join("rolls")
}

/// Runs each under a process of its own, so that it goes on if the loop dies.
pub struct Supervisor {
    logs: PathBuf,
}

impl Supervisor {
    pub fn new(config: &Config) -> Self {
        Self { logs: logs(&config.state_dir) }
    }

    fn once(&self, id: &str) -> Once {
        Once { log: self.logs.join(format!("{id}.log")) }
    }

    fn forget_old_rolls(&self) {
        let mut rolls = names_in(&self.logs).unwrap_or_default();
        rolls.sort();
        rolls
            .iter()
            .rev()
            .skip(LOGS_OF_ROLLS_KEPT)
            .for_each(|roll| drop(fs::remove_dir_all(self.logs.join(roll))));
    }
}

impl Commands for Supervisor {
    fn begin(&mut self, order: &RunOrder) -> CallResult {
        let once = self.once(&order.id);
        let folder = folder_of(&once.log);
        if !folder.exists() {
            self.forget_old_rolls();
        }
        // The program's own file may have been replaced by an upgrade.
        let mut supervisor = Command::new("/proc/self/exe");
        supervisor
            .arg0("polder")
            .args(["roll", "supervise"])
            .arg(&once.log)
            .arg(order.timeout_s.0.to_string());
        supervisor.arg("--").args(&order.command).env_remove("NOTIFY_SOCKET");
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.and_then(|()| once.begin(&mut supervisor))
            .map_err(|error| failed(format!("{}: {error}", once.log.display())))
    }

    fn state(&mut self, id: &str) -> RunState {
        let once = self.once(id);
        match once.progress() {
            Ok(Progress::NotBegun) => RunState::NotBegun,
            Ok(Progress::Running) => RunState::Running,
            Ok(Progress::Ended(Ok(()))) => RunState::Succeeded,
            Ok(Progress::Ended(Err(why))) => {
                RunState::Failed(format!("{why}; see {}", once.log.display()))
            }
            Err(error) => {
                RunState::Failed(format!("cannot be followed in {}: {error}", once.log.display()))
            }
        }
    }
}
