//! Calls the command-line tools of Slurm or PBS.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use polder_model::{Seconds, short};
use polder_process::{
    CallError, MAX_OUTPUT_BYTES, Output, Runner, failed, why_not_runnable, with_config_advice,
};

/// A user's own defaults for these tools would filter or reshape their answers without a word.
const PERSONAL_VARIABLES: [&str; 7] =
    ["SBATCH_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_", "SACCT_", "SLURM_CLUSTERS"];

#[derive(Clone)]
pub struct Tools {
    folder: Option<PathBuf>,
    runner: Arc<Runner>,
}

impl Tools {
    pub fn new(folder: Option<PathBuf>, timeout: Seconds, stop: Arc<AtomicBool>) -> Self {
        Self {
            folder,
            runner: Arc::new(Runner { timeout, max_output_bytes: MAX_OUTPUT_BYTES, stop }),
        }
    }

    /// The same tools, with another timeout.
    pub fn waiting(&self, timeout: Seconds) -> Self {
        Self::new(self.folder.clone(), timeout, self.runner.stop.clone())
    }

    pub fn is_stopping(&self) -> bool {
        self.runner.stop.load(Ordering::Relaxed)
    }

    fn path(&self, tool: &str) -> PathBuf {
        self.folder.as_deref().unwrap_or(Path::new("")).join(tool)
    }

    pub fn is_installed(&self, tool: &str) -> bool {
        why_not_runnable(&self.path(tool)).is_none()
    }

    pub fn command(&self, tool: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.path(tool));
        for (name, _) in std::env::vars_os() {
            if PERSONAL_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.args(arguments).env("SLURM_TIME_FORMAT", "%s").env("SLURM_BITSTR_LEN", "0");
        command
    }

    /// What the tool prints, if it succeeds.
    pub fn run(&self, tool: &str, arguments: &[&str]) -> Result<String, CallError> {
        self.finish(&mut self.command(tool, arguments))
    }

    pub fn finish(&self, command: &mut Command) -> Result<String, CallError> {
        printed(self.runner.run(command), command)
    }

    pub fn output(&self, tool: &str, arguments: &[&str]) -> Result<Output, CallError> {
        self.runner.run(&mut self.command(tool, arguments)).map_err(with_config_advice)
    }

    /// Has the tool share a lock, which then lasts as long as the tool does, even if polder dies.
    pub fn run_holding(&self, command: &mut Command, lock: &File) -> Result<String, CallError> {
        printed(self.runner.run_holding(command, lock), command)
    }
}

fn printed(output: Result<Output, CallError>, command: &Command) -> Result<String, CallError> {
    let output = output.map_err(with_config_advice)?;
    let tool = command.get_program().display();
    let text = String::from_utf8(output.stdout)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    if output.status.success() {
        return Ok(text);
    }
    // The last lines name the cause; those before them are mostly about the config.
    let said = if output.stderr.trim().is_empty() { &text } else { &output.stderr };
    let mut lines: Vec<_> = said.trim().lines().rev().take(2).map(short).collect();
    lines.reverse();
    Err(failed(format!("{tool} failed ({}): {}", output.status, lines.join("; "))))
}

/// A name that no tool would take for an option, a list or more than one word.
pub fn plain(name: &str) -> Result<&str, CallError> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !name.eq_ignore_ascii_case("all");
    match is_plain {
        true => Ok(name),
        false => {
            Err(failed(format!("{:?} is not a name that polder can put in a command", short(name))))
        }
    }
}
