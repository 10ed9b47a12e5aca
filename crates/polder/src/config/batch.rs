//! Finds out which batch system this is, and makes the parts that differ by system.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use polder_batch::htcondor::{self, HtCondor};
use polder_batch::{Adapter, pbs, slurm};
use polder_cloud::Clouds;
use polder_control::{Enrolment, Mode, Settings};
use polder_model::{HoldPolicy, Mistake};
use polder_process::{CallError, in_parallel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["htcondor", "slurm", "pbs", "torque", "openpbs"]))]
pub enum BatchSystem {
    Htcondor,
    Slurm,
    #[serde(alias = "torque", alias = "openpbs")]
    #[value(aliases = ["torque", "openpbs"])]
    Pbs,
}

impl BatchSystem {
    const ALL: [Self; 3] = [Self::Htcondor, Self::Slurm, Self::Pbs];

    /// As the config and `--batch` spell it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Htcondor => "htcondor",
            Self::Slurm => "slurm",
            Self::Pbs => "pbs",
        }
    }
}

impl fmt::Display for BatchSystem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Htcondor => "HTCondor",
            Self::Slurm => "Slurm",
            Self::Pbs => "Torque or OpenPBS",
        })
    }
}

impl Config {
    /// The systems that this could be, without asking any: the one that is named, else those that
    /// the config has settings for, else those whose tools are installed.
    pub fn candidates(&self) -> Vec<BatchSystem> {
        let has_settings = |system: &BatchSystem| match system {
            BatchSystem::Htcondor => self.htcondor != htcondor::Settings::default(),
            BatchSystem::Slurm => self.slurm != slurm::Settings::default(),
            BatchSystem::Pbs => self.pbs != pbs::Settings::default(),
        };
        let is_installed = |system: &BatchSystem| match system {
            BatchSystem::Htcondor => self.htcondor.is_installed(),
            BatchSystem::Slurm => self.slurm.is_installed(),
            BatchSystem::Pbs => self.pbs.is_installed(),
        };
        let configured: Vec<_> = BatchSystem::ALL.into_iter().filter(has_settings).collect();
        match self.batch {
            Some(named) => vec![named],
            None if configured.len() == 1 => configured,
            None => BatchSystem::ALL.into_iter().filter(is_installed).collect(),
        }
    }

    /// Of several candidates, it is the one that answers.
    pub fn batch_system(&self) -> Result<BatchSystem> {
        if let Some(found) = self.found_batch.get() {
            return Ok(*found);
        }
        let found = match &self.candidates()[..] {
            [] => bail!(
                "there is no batch system here: condor_status was not found, nor Slurm's sinfo, nor \
                 PBS's pbsnodes; put its tools on PATH, or name their folder as tools_dir under \
                 [htcondor], [slurm] or [pbs]"
            ),
            [only] => *only,
            several => self.answering(several)?,
        };
        self.validate_for(found)?;
        Ok(*self.found_batch.get_or_init(|| found))
    }

    fn answering(&self, candidates: &[BatchSystem]) -> Result<BatchSystem> {
        let answers = in_parallel(candidates, |system| (*system, self.ping(*system)));
        let answering: Vec<_> =
            answers.iter().filter(|answer| answer.1.is_ok()).map(|it| it.0).collect();
        let choices = |systems: &[BatchSystem]| {
            let flags: Vec<_> =
                systems.iter().map(|system| format!("--batch {}", system.key())).collect();
            format!("choose one with {}, or as `batch` in the config", flags.join(" or "))
        };
        match &answering[..] {
            [only] => Ok(*only),
            [] => {
                let said = |(system, answer): &(_, Result<(), CallError>)| {
                    Some(format!("\n  {system}: {}", answer.as_ref().err()?))
                };
                let said: String = answers.iter().filter_map(said).collect();
                bail!(
                    "no batch system answers this account; start yours, let this account read it (HTCondor may need a token), or {}{said}",
                    choices(candidates)
                )
            }
            several => {
                let names: Vec<_> = several.iter().map(BatchSystem::to_string).collect();
                bail!("{} each answer here; {}", names.join(" and "), choices(several))
            }
        }
    }

    /// For `init`, which can do without one.
    pub fn batch_system_if_any(&self) -> Result<Option<BatchSystem>> {
        let candidates = self.candidates();
        let answers = || in_parallel(&candidates, |it| self.ping(*it).is_ok()).contains(&true);
        (candidates.len() == 1 || answers()).then(|| self.batch_system()).transpose()
    }

    fn ping(&self, system: BatchSystem) -> Result<(), CallError> {
        match system {
            BatchSystem::Htcondor => self.htcondor.ping(),
            BatchSystem::Slurm => self.slurm.ping(),
            BatchSystem::Pbs => self.pbs.ping(),
        }
    }

    /// How rented machines join depends on the system.
    pub(super) fn validate_for(&self, system: BatchSystem) -> Result<()> {
        let cloud = &self.cloud;
        let outcome = match system {
            BatchSystem::Htcondor => {
                polder_cloud::validate_join(cloud).and_then(|()| htcondor::check_templates(cloud))
            }
            BatchSystem::Slurm => slurm::check_templates(cloud),
            BatchSystem::Pbs => Mistake::unless(
                cloud.templates.is_empty(),
                "templates.0",
                "polder rents no machines for Torque or OpenPBS; remove the templates",
            ),
        };
        outcome.map_err(|mistake| self.explain("cloud", mistake))
    }

    /// The farm's adapter, with the inventory files read.
    pub fn pool(&self, stop: Arc<AtomicBool>) -> Result<Box<dyn Adapter>> {
        let system = self.batch_system()?;
        let power = (&self.power, polder_power::read_inventory(&self.power.inventory_files)?);
        let holds = self.holds_on(system);
        Ok(match system {
            BatchSystem::Htcondor => {
                let pool = HtCondor::new(self.htcondor.clone(), stop)
                    .with_holds(&holds, self.interval)
                    .with_power(power.0, power.1)?;
                Box::new(pool.with_cloud(&self.cloud).map_err(|it| anyhow!(it.message))?)
            }
            BatchSystem::Slurm => {
                Box::new(slurm::cluster(&self.slurm, &holds, power, &self.cloud, stop)?)
            }
            BatchSystem::Pbs => Box::new(self.pbs.cluster(&holds, power, stop)?),
        })
    }

    /// The clouds' drivers. They contact nothing yet.
    pub fn clouds(&self, system: BatchSystem, stop: Arc<AtomicBool>) -> Result<Clouds> {
        let (policy, interval) = (self.cloud.clone(), self.interval);
        let conf_server = self.slurm.conf_server.clone();
        let enroller: Box<dyn Enrolment> = match system {
            BatchSystem::Slurm => Box::new(slurm::Enroller { policy, interval, conf_server }),
            _ => Box::new(htcondor::Enroller { policy, interval }),
        };
        Clouds::new(&self.cloud, enroller, &self.state_dir, stop).map_err(|cause| anyhow!(cause))
    }

    pub fn loop_settings(&self, system: BatchSystem, mode: Mode) -> Settings {
        let (holds, power, cloud) = (self.holds_on(system), self.power.clone(), self.cloud.clone());
        Settings { mode, interval: self.interval, holds, power, cloud, drains: self.drains.clone() }
    }

    fn holds_on(&self, system: BatchSystem) -> HoldPolicy {
        match system {
            BatchSystem::Htcondor => {
                HoldPolicy { enabled: Some(self.holds.is_enabled()), ..self.holds.clone() }
            }
            other => self.holds.on_whole_hosts(other != BatchSystem::Slurm),
        }
    }
}
