//! The folder that holds job records.
//!
//! ```text
//! jobs/ID/            a job's record, package and inputs, and a folder for each attempt
//! index/USER/ID-KEY   makes it a job: what has no entry here was never accepted
//! active/ID           it needs tending
//! incoming/           uploads and jobs that are being put together
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use polder_model::Seconds;

use super::{JOB_FORMAT, Job, Progress};
use crate::files::{
    self, is_older, make_private, names_in, read_record_up_to, write_atomically, write_record,
};
use crate::{Error, ErrorKind, OnFile, Result};

const ABANDONED_AFTER: Seconds = Seconds::hours(6);

pub struct Store {
    root: PathBuf,
}

/// Only whoever holds its lock changes it.
#[derive(Clone)]
pub struct JobFolder {
    pub path: PathBuf,
}

impl Store {
    /// Makes nothing until it is written to.
    pub fn new(state_dir: &Path) -> Self {
        Self { root: state_dir.join("sections") }
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        let folder = self.root.join(name);
        make_private(&folder).map(|()| folder)
    }

    pub fn folder(&self, id: u64) -> JobFolder {
        JobFolder { path: self.root.join("jobs").join(id.to_string()) }
    }

    /// Another user's job looks exactly like none.
    pub fn job_of(&self, user: &str, id: u64) -> Result<Job> {
        let job = self.folder(id).job()?.filter(|job| job.user == user && self.is_listed(job));
        job.ok_or_else(|| no_such_job(id))
    }

    /// Each with its key, oldest first.
    pub fn jobs_of(&self, user: &str) -> Result<Vec<(u64, String)>> {
        let entry = |name: &String| {
            let (id, key) = name.split_once('-')?;
            Some((id.parse().ok()?, key.to_owned()))
        };
        let mut jobs: Vec<_> =
            names_in(&self.root.join("index").join(user))?.iter().filter_map(entry).collect();
        jobs.sort();
        Ok(jobs)
    }

    /// Keeps a user's submissions in line, so that one key makes one job.
    pub fn lock_user(&self, user: &str) -> Result<File> {
        files::lock(&self.path("locks")?.join(user))
    }

    /// An id is never given twice, even after its job was purged.
    pub fn next_id(&self) -> Result<u64> {
        let jobs = self.path("jobs")?;
        let _lock = files::lock(&self.root.join("ids.lock"))?;
        let counter = self.root.join("last-id");
        let last = fs::read_to_string(&counter).ok().and_then(|it| it.trim().parse().ok());
        let last = last.map_or_else(|| Ok::<_, Error>(ids_in(&jobs)?.pop().unwrap_or(0)), Ok)?;
        let id = last.saturating_add(1);
        write_atomically(&counter, id.to_string().as_bytes()).map(|()| id)
    }

    fn index_entry(&self, job: &Job) -> PathBuf {
        self.root.join("index").join(&job.user).join(format!("{}-{}", job.id, job.key))
    }

    pub fn is_listed(&self, job: &Job) -> bool {
        !matches!(self.index_entry(job).try_exists(), Ok(false))
    }

    /// The moment at which a job is accepted.
    pub fn list(&self, job: &Job) -> Result<()> {
        self.path(&format!("index/{}", job.user))?;
        write_atomically(&self.index_entry(job), b"")
    }

    pub fn active(&self) -> Result<Vec<u64>> {
        ids_in(&self.root.join("active"))
    }

    pub fn is_active(&self, id: u64) -> bool {
        self.root.join("active").join(id.to_string()).exists()
    }

    pub fn activate(&self, id: u64) -> Result<()> {
        write_atomically(&self.path("active")?.join(id.to_string()), b"")
    }

    pub fn deactivate(&self, id: u64) {
        let _ = fs::remove_file(self.root.join("active").join(id.to_string()));
    }

    pub fn delete(&self, job: &Job) -> Result<()> {
        if self.is_listed(job) {
            let entry = self.index_entry(job);
            fs::remove_file(&entry).on_file("remove", &entry)?;
        }
        let bin = self.path("incoming")?.join(format!(".deleted-{}", job.nonce));
        let folder = self.folder(job.id).path;
        fs::rename(&folder, &bin).on_file("remove", &folder)?;
        self.deactivate(job.id);
        fs::remove_dir_all(&bin).on_file("remove", &bin)
    }

    /// Removes abandoned uploads, and jobs that ended over `keep` ago. A job whose result has been
    /// delivered nowhere else stays three times as long.
    pub fn purge(&self, keep: Seconds) -> Result<()> {
        let incoming = self.root.join("incoming");
        for path in names_in(&incoming)?.iter().map(|name| incoming.join(name)) {
            if is_older(&path, ABANDONED_AFTER) {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
        for id in ids_in(&self.root.join("jobs"))? {
            let folder = self.folder(id);
            if self.is_spent(id, keep)
                && let Ok(Some(_lock)) = folder.try_lock()
                && let Ok(Some(job)) = folder.job()
                && self.is_spent(id, keep)
            {
                self.delete(&job)?;
            }
        }
        Ok(())
    }

    fn is_spent(&self, id: u64, keep: Seconds) -> bool {
        let folder = self.folder(id);
        if self.is_active(id) {
            // Its submitter died before it was accepted, and before it had a monitor.
            return folder.job().is_ok_and(|job| job.is_some_and(|job| !self.is_listed(&job)));
        }
        let has_all_left = |progress: Progress| {
            let mut outputs = progress.sections.iter().filter_map(|section| section.output);
            outputs.all(|output| output.destination.is_some() || output.is_failure)
        };
        let record = folder.path.join("progress.json");
        is_older(&record, keep)
            && folder.progress().is_ok_and(|it| has_all_left(it) || is_older(&record, keep * 3))
    }
}

fn ids_in(folder: &Path) -> Result<Vec<u64>> {
    let mut ids: Vec<_> = names_in(folder)?.iter().filter_map(|name| name.parse().ok()).collect();
    ids.sort();
    Ok(ids)
}

fn no_such_job(id: u64) -> Error {
    ErrorKind::NotFound.saying(format!("you have no job {id}; `polder job list` shows yours"))
}

impl JobFolder {
    pub fn lock(&self) -> Result<File> {
        files::lock(&self.path.join("lock"))
    }

    pub fn try_lock(&self) -> Result<Option<File>> {
        files::try_lock(&self.path.join("lock"))
    }

    /// Held by the job's monitor for as long as it lives.
    pub fn try_lock_monitor(&self) -> Result<Option<File>> {
        files::try_lock(&self.path.join("tender.lock"))
    }

    pub fn job(&self) -> Result<Option<Job>> {
        read_record_up_to(JOB_FORMAT, &self.path.join("job.json"))
    }

    pub fn write_job(&self, job: &Job) -> Result<()> {
        write_record(&self.path.join("job.json"), job)
    }

    pub fn progress(&self) -> Result<Progress> {
        let path = self.path.join("progress.json");
        let progress: Option<Progress> = read_record_up_to(JOB_FORMAT, &path)?;
        let is_sound = |it: &Progress| {
            let has = |destination: usize| destination < it.destinations.len();
            !it.attempts.is_empty()
                && it
                    .attempts
                    .iter()
                    .all(|attempt| has(attempt.destination) && attempt.version <= it.versions.len())
                && it.sections.iter().all(|section| section.attempt < it.attempts.len())
                && it.sections.iter().filter_map(|section| section.output?.destination).all(has)
        };
        let damaged = || {
            ErrorKind::Failed
                .saying(format!("{} is missing or damaged; submit the job again", path.display()))
        };
        progress.filter(is_sound).ok_or_else(damaged)
    }

    pub fn write_progress(&self, progress: &Progress) -> Result<()> {
        let kept = self.path.join("kept-bytes");
        // Beside the record, so that a user's jobs can be summed without reading each.
        let _ = match progress.kept_bytes() {
            0 => fs::remove_file(kept),
            bytes => fs::write(kept, bytes.to_string()),
        };
        write_record(&self.path.join("progress.json"), progress)
    }

    pub fn kept_bytes(&self) -> u64 {
        fs::read_to_string(self.path.join("kept-bytes"))
            .ok()
            .and_then(|it| it.parse().ok())
            .unwrap_or(0)
    }

    /// Relative to the folder. Each has the name by which the wrapper knows it.
    pub fn package_name(version: usize) -> String {
        match version {
            0 => "package.tar.gz".into(),
            _ => format!("version-{}/package.tar.gz", version + 1),
        }
    }

    pub fn package(&self, version: usize) -> PathBuf {
        self.path.join(Self::package_name(version))
    }

    pub fn table(&self) -> PathBuf {
        self.path.join("table.json")
    }

    /// Holds the archives that have left scratch space.
    pub fn set_aside(&self) -> PathBuf {
        self.path.join("fetched")
    }

    pub fn attempt(&self, attempt: usize) -> PathBuf {
        self.path.join(format!("round-{}", attempt + 1))
    }

    /// Where the batch system puts what a section's wrapper left.
    pub fn returned(&self, attempt: usize, section: u32, ending: &str) -> PathBuf {
        self.attempt(attempt).join(crate::backend::RETURNED).join(format!("{section}.{ending}"))
    }
}
