//! Takes jobs, runs them on a queue, and answers for them.

mod admit;
mod after;
mod deliver;
mod inputs;
mod key;
mod launch;
mod local_client;
mod monitor;
mod reach;
mod reboot;
mod retry;
mod status;
mod submit;
mod tidy;

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::backend::{Backend, Origin, Room, SectionPolicy};

pub use self::local_client::LocalClient;
pub use self::monitor::Watch;
use crate::backend::local::LocalBackend;
use crate::record::{Job, JobFolder, Progress, Store};
use crate::{BackendKind, JobsConfig, MailConfig, Result, Scratch, ScratchConfig};

/// How long an answer of the batch system serves, so that many askers cost it little.
const ANSWERS_LAST: Duration = Duration::from_secs(20);
const JOB_TOKEN: &str = "job-token";
const JOB_TOKEN_START: &str = "polder_job_";

pub struct Setup {
    /// An absolute path.
    pub state_dir: PathBuf,
    pub jobs: JobsConfig,
    pub mail: MailConfig,
    pub scratch: ScratchConfig,
    pub htcondor: Arc<dyn Backend>,
    pub slurm: Arc<dyn Backend>,
    /// Whether machines may be woken or rented, which the batch system cannot show now.
    pub farm_may_grow: bool,
    pub role: Role,
}

pub enum Role {
    /// One user's own jobs. Each has a monitor: a process that follows it to its end.
    Personal {
        /// For new jobs.
        way: BackendKind,
        /// The command that starts a monitor, less the job's id and config.
        monitor: Vec<String>,
        /// An absolute path.
        config_file: Option<PathBuf>,
    },
    /// Many users' jobs, all monitored by this process.
    Portal {
        /// As workers reach it.
        url: String,
        /// PEM certificates by which workers can trust it.
        authority: Option<String>,
        needs_slot_users: bool,
        /// The site options that its users may give.
        allowed: Vec<String>,
    },
}

pub struct JobService {
    setup: Setup,
    policy: SectionPolicy,
    store: Store,
    scratch: Scratch,
    local: LocalBackend,
    origin: OnceLock<Origin>,
    machines: Mutex<Option<Survey>>,
    reasons: Mutex<HashMap<u64, (Instant, String)>>,
    /// Whether the queue took the last launch.
    was_launched: AtomicBool,
}

/// How busy the farm is.
pub struct QueueState {
    pub cores: u64,
    pub free_cores: u64,
    /// Of all this job service's users.
    pub active_jobs: u64,
}

struct Survey {
    way: BackendKind,
    origin: Option<Origin>,
    taken: Instant,
    rooms: Arc<Vec<Room>>,
}

/// A job whose lock is held.
struct Locked {
    job: Job,
    folder: JobFolder,
    progress: Progress,
    lock: File,
}

impl JobService {
    /// Touches and contacts nothing yet.
    pub fn new(setup: Setup) -> Self {
        Self {
            policy: setup.jobs.policy(),
            store: Store::new(&setup.state_dir),
            scratch: Scratch::new(&setup.state_dir, setup.scratch.clone()),
            local: LocalBackend::new(&setup.state_dir),
            origin: OnceLock::new(),
            machines: Mutex::default(),
            reasons: Mutex::default(),
            was_launched: AtomicBool::new(false),
            setup,
        }
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// The user and the job that a job's own token stands for, until that job ends.
    pub fn bearer_of(&self, token: &str) -> Option<(String, u64)> {
        let id = token.strip_prefix(JOB_TOKEN_START)?.split_once('_')?.0.parse().ok()?;
        let folder = self.store.folder(id);
        let real = fs::read(folder.path.join(JOB_TOKEN)).ok()?;
        aws_lc_rs::constant_time::verify_slices_are_equal(&real, token.as_bytes()).ok()?;
        Some((folder.job().ok()??.user, id))
    }

    pub fn queue_state(&self) -> Result<QueueState> {
        let rooms = self.machines(self.way(), None)?;
        Ok(QueueState {
            cores: rooms.iter().map(|room| u64::from(room.total.cores)).sum(),
            free_cores: rooms.iter().map(|room| u64::from(room.free.cores)).sum(),
            active_jobs: self.active_jobs()?.len() as u64,
        })
    }

    /// That of a new job.
    pub fn way(&self) -> BackendKind {
        match self.setup.role {
            Role::Personal { way, .. } => way,
            Role::Portal { .. } => BackendKind::HtCondor,
        }
    }

    fn queue(&self, way: BackendKind) -> &dyn Backend {
        match way {
            BackendKind::Local => &self.local,
            BackendKind::HtCondor => &*self.setup.htcondor,
            BackendKind::Slurm => &*self.setup.slurm,
        }
    }

    fn is_portal(&self) -> bool {
        matches!(self.setup.role, Role::Portal { .. })
    }

    fn needs_slot_users(&self) -> bool {
        matches!(self.setup.role, Role::Portal { needs_slot_users: true, .. })
    }

    fn machines(&self, way: BackendKind, origin: Option<&Origin>) -> Result<Arc<Vec<Room>>> {
        if way == BackendKind::Local {
            return Ok(self.local.machines(origin)?.into());
        }
        let mut known = self.machines.lock().unwrap_or_else(PoisonError::into_inner);
        let is_fresh = |it: &&Survey| {
            it.way == way && it.origin.as_ref() == origin && it.taken.elapsed() < ANSWERS_LAST
        };
        if let Some(survey) = known.as_ref().filter(is_fresh) {
            return Ok(survey.rooms.clone());
        }
        let rooms = Arc::new(self.queue(way).machines(origin)?);
        *known = Some(Survey {
            way,
            origin: origin.cloned(),
            taken: Instant::now(),
            rooms: rooms.clone(),
        });
        Ok(rooms)
    }

    fn lock_job(&self, user: &str, id: u64) -> Result<Locked> {
        let (job, folder) = (self.store.job_of(user, id)?, self.store.folder(id));
        let lock = folder.lock()?;
        Ok(Locked { job, progress: folder.progress()?, folder, lock })
    }
}
