//! Chooses how a user's command reaches its jobs: here, on this host's batch system, or through a portal.

use std::env;
use std::path::{Path, PathBuf, absolute};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use polder_jobs::backend::{HtCondorBackend, SlurmBackend};
use polder_jobs::{
    BackendKind, JobApi, JobService, LocalClient, Role, ScratchApi, ScratchConfig, Setup,
    check_user, job_name,
};
use polder_portal::{Client, ClientSettings};
use polder_process::why_not_runnable;

use crate::cli::Where;
use crate::config::{BatchSystem, Config};
use crate::files::read_text;

pub enum Entrance {
    Portal(Client),
    Own(Box<LocalClient>),
}

impl Entrance {
    /// Only a new job needs to know the batch system. Every other has it in its record.
    pub fn choose(place: &Where, config: &Config, is_for_new_job: bool) -> Result<Self> {
        let portal = place.portal.as_ref().or(config.jobs.portal.as_ref());
        if let Some(url) = portal.filter(|url| !url.is_empty() && !place.local && !place.direct) {
            let authority = env::var_os("POLDER_PORTAL_CA_FILE")
                .map(PathBuf::from)
                .or(config.jobs.portal_ca_file.clone());
            let authority = authority.as_deref().map(read_text).transpose()?;
            return Ok(Self::Portal(Client::new(ClientSettings {
                url: url.clone(),
                authority,
                token: token()?,
            })?));
        }
        let way = if is_for_new_job && !place.local {
            way_of(place, config)?
        } else {
            BackendKind::Local
        };
        Ok(Self::Own(Box::new(LocalClient { service: config.own_desk(way)?, user: account()? })))
    }

    pub fn is_portal(&self) -> bool {
        matches!(self, Self::Portal(_))
    }

    /// That of a new job.
    pub fn way(&self) -> BackendKind {
        match self {
            Self::Portal(_) => BackendKind::HtCondor,
            Self::Own(local_client) => local_client.service.way(),
        }
    }

    pub fn jobs(&self) -> &dyn JobApi {
        match self {
            Self::Portal(client) => client,
            Self::Own(local_client) => &**local_client,
        }
    }

    pub fn scratch(&self) -> &dyn ScratchApi {
        match self {
            Self::Portal(client) => client,
            Self::Own(local_client) => &**local_client,
        }
    }
}

/// A login node must not fill with sections that its user meant for the farm.
fn way_of(place: &Where, config: &Config) -> Result<BackendKind> {
    let is_installed = |tool: &&str| why_not_runnable(Path::new(tool)).is_none();
    let refuse = |what: &str| {
        bail!("{what}, but `polder job` runs only on HTCondor and Slurm; to run here, give --local")
    };
    if config.candidates().is_empty() && !place.direct {
        return match ["sbatch", "qsub"].into_iter().find(is_installed) {
            Some("sbatch") => Ok(BackendKind::Slurm),
            Some(tool) => refuse(&format!("this host has {tool}")),
            None => Ok(BackendKind::Local),
        };
    }
    match config.batch_system()? {
        BatchSystem::Htcondor => Ok(BackendKind::HtCondor),
        BatchSystem::Slurm => Ok(BackendKind::Slurm),
        other => refuse(&format!("this farm runs {other}")),
    }
}

fn token() -> Result<Option<String>> {
    let usual = || Some(env::home_dir()?.join(".config/polder/token")).filter(|file| file.exists());
    let token = match env::var("POLDER_TOKEN").ok().filter(|token| !token.is_empty()) {
        Some(token) => Some(token),
        None => env::var_os("POLDER_TOKEN_FILE")
            .map(PathBuf::from)
            .or_else(usual)
            .as_deref()
            .map(read_text)
            .transpose()?,
    };
    Ok(token.map(|token| token.trim().to_owned()))
}

/// The name by which the batch system knows this process's user.
pub fn account() -> Result<String> {
    let name = polder_process::account_name().context("cannot tell who you are; set USER")?;
    Ok(if check_user(&name).is_ok() { name } else { job_name(&name) })
}

impl Config {
    pub fn queue(&self) -> HtCondorBackend {
        HtCondorBackend::new(self.htcondor.clone(), self.jobs.policy())
    }

    pub fn own_desk(&self, way: BackendKind) -> Result<JobService> {
        let state_dir =
            self.own_state_dir.as_ref().context("you have no home folder; give --state-dir")?;
        let program = Config::default().command(Some(state_dir))?;
        let monitor = [program, vec!["job".into(), "tend".into()]].concat();
        let config_file = self.file.as_deref().map(absolute).transpose()?;
        // The volumes are the portal's.
        let scratch = ScratchConfig { volumes: Vec::new(), ..self.scratch.clone() };
        self.service(state_dir, scratch, Role::Personal { way, monitor, config_file })
    }

    pub fn portal_state_dir(&self) -> Result<PathBuf> {
        Ok(absolute(
            self.portal.state_dir.clone().unwrap_or_else(|| self.state_dir.join("portal")),
        )?)
    }

    pub fn portal_desk(&self, url: String) -> Result<JobService> {
        let authority = self.jobs.portal_ca_file.as_deref().map(read_text).transpose()?;
        if authority.as_ref().is_some_and(|pem| pem.contains("PRIVATE KEY")) {
            bail!(
                "jobs.portal_ca_file is sent to every job, and holds a private key; name a file with certificates only"
            );
        }
        let role = Role::Portal {
            url,
            authority,
            needs_slot_users: self.portal.require_slot_users,
            allowed: self.portal.allow.clone(),
        };
        self.service(&self.portal_state_dir()?, self.scratch.clone(), role)
    }

    fn service(&self, state_dir: &Path, scratch: ScratchConfig, role: Role) -> Result<JobService> {
        Ok(JobService::new(Setup {
            state_dir: absolute(state_dir)?,
            jobs: self.jobs.clone(),
            mail: self.mail.clone(),
            scratch,
            htcondor: Arc::new(self.queue()),
            slurm: Arc::new(SlurmBackend::new(self.slurm.clone())),
            farm_may_grow: !self.power.machines.is_empty() || !self.cloud.templates.is_empty(),
            role,
        }))
    }
}
