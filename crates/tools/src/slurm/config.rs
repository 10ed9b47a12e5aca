//! The controller's own settings.

use std::collections::HashMap;

use polder_model::Timestamp;
use polder_process::{CallError, failed};

use crate::Tools;
use polder_formats::slurm::moment;

/// The first line, which ends in the time at which the controller answered.
const HEADING: &str = "Configuration data as of ";

#[derive(Default)]
pub struct Config {
    values: HashMap<String, String>,
    /// By the controller's clock.
    pub read_at: Option<Timestamp>,
}

impl Config {
    pub fn read(tools: &Tools) -> Result<Self, CallError> {
        let text = tools.run("scontrol", &["show", "config"])?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let config = Self {
            values: pairs.map(|(key, value)| (key.trim().into(), value.trim().into())).collect(),
            read_at: text.lines().find_map(|line| moment(line.strip_prefix(HEADING)?.trim())),
        };
        match config.get("SLURM_VERSION") {
            "" => Err(failed(
                "`scontrol show config` names no SLURM_VERSION; check that it is Slurm's own",
            )),
            _ => Ok(config),
        }
    }

    /// Empty if it is not set.
    pub fn get(&self, key: &str) -> &str {
        self.values.get(key).map(String::as_str).filter(|it| *it != "(null)").unwrap_or_default()
    }

    /// Without its unit, as in `30 sec`.
    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key).split(' ').next()?.parse().ok()
    }

    /// The year and the month, as in `(24, 11)`.
    pub fn version(&self) -> (u32, u32) {
        let mut numbers = self.get("SLURM_VERSION").split('.').map(|it| it.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    /// A number among `SchedulerParameters`.
    pub fn scheduler_parameter(&self, name: &str) -> Option<u32> {
        let mut pairs = self.get("SchedulerParameters").split(',');
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }

    pub fn selects(&self, word: &str) -> bool {
        self.get("SelectTypeParameters").to_ascii_uppercase().contains(word)
    }

    /// Otherwise nodes' and jobs' figures for memory mean little: a node has 1 MB by default.
    pub fn counts_memory(&self) -> bool {
        self.selects("MEMORY")
    }

    pub fn gives_whole_nodes(&self) -> bool {
        self.get("SelectType").ends_with("linear")
    }

    pub fn hides(&self, what: &str) -> bool {
        self.get("PrivateData").contains(what)
    }

    pub fn has_power_programs(&self) -> bool {
        !self.get("SuspendProgram").is_empty() && !self.get("ResumeProgram").is_empty()
    }

    pub fn has_database(&self) -> bool {
        self.get("AccountingStorageType").ends_with("slurmdbd")
    }

    /// Every other word of `AccountingStorageEnforce` implies it, and scontrol then shows it too.
    pub fn enforces_associations(&self) -> bool {
        self.has_database() && self.get("AccountingStorageEnforce").contains("associations")
    }

    pub fn jobcomp_file(&self) -> Option<&str> {
        self.get("JobCompType").ends_with("filetxt").then(|| self.get("JobCompLoc"))
    }
}
