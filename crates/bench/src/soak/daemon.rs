//! The `polder run` under test, through all its lives.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use anyhow::{Context, Result, bail, ensure};
use polder_lab::{as_service, wait_for};

use crate::process::{peak_mb, polder_program};

pub const CONFIG: &str = "/tmp/polder.toml";
pub const STATE: &str = "/tmp/state";
const METRICS: &str = "http://127.0.0.1:8441/metrics";

pub struct Polder {
    program: PathBuf,
    log: PathBuf,
    process: Option<Child>,
    /// Where the log of its present life begins.
    log_start: usize,
    pub peak_mb: f64,
}

impl Polder {
    pub fn new(log: PathBuf) -> Result<Self> {
        let program = polder_program()?;
        Ok(Self { program, log, process: None, log_start: 0, peak_mb: 0.0 })
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = as_service(&self.program);
        command.args(["--config", CONFIG, "--state-dir", STATE]).args(arguments.split(' '));
        command
    }

    /// Runs another of its commands, and returns what that printed.
    pub fn ask(&self, arguments: &str) -> Result<String> {
        printed_by(&mut self.command(arguments))
    }

    pub fn start(&mut self) -> Result<()> {
        self.log_start = self.log().len();
        let log = File::options().create(true).append(true).open(&self.log)?;
        self.process = Some(self.command("run --act").stderr(log).spawn()?);
        Ok(())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Whether it has got as far as handling signals and requests.
    pub fn is_ready(&self) -> bool {
        self.has_logged("the dashboard is at")
    }

    /// Until its first cycle, it answers 503.
    pub fn has_metrics(&self) -> bool {
        self.has_logged("the pool has")
    }

    fn has_logged(&self, words: &str) -> bool {
        self.process.is_some()
            && self.log().get(self.log_start..).is_some_and(|it| it.contains(words))
    }

    /// Fails if it has ended by itself, and notes its memory.
    pub fn check(&mut self) -> Result<()> {
        let Some(process) = &mut self.process else { return Ok(()) };
        if let Some(status) = process.try_wait()? {
            bail!("polder ended by itself ({status})");
        }
        self.peak_mb = self.peak_mb.max(peak_mb(process.id()).unwrap_or_default());
        Ok(())
    }

    /// Returns whether it was running.
    pub fn kill(&mut self) -> Result<bool> {
        self.check()?;
        let Some(mut process) = self.process.take() else { return Ok(false) };
        process.kill()?;
        process.wait()?;
        Ok(true)
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        let process = self.process.as_ref().context("polder is not running")?;
        printed_by(Command::new("kill").args(["-s", name, &process.id().to_string()])).map(drop)
    }

    pub fn fetch_metrics(&self) -> Result<()> {
        let text = printed_by(Command::new("curl").args(["-fsS", "--max-time", "20", METRICS]))?;
        ensure!(
            text.lines().any(|line| line.starts_with("polder_")),
            "these are no metrics: {text}"
        );
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.check()?;
        self.signal("TERM")?;
        let mut process = self.process.take().context("polder is not running")?;
        wait_for("polder to stop", 60, || !matches!(process.try_wait(), Ok(None)));
        let status = process.wait()?;
        ensure!(status.success(), "polder failed at SIGTERM ({status})");
        Ok(())
    }
}

/// An error and not a panic, so that the logs are still kept.
pub fn printed_by(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
