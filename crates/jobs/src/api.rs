//! What one user can do, whether in this process or through the portal.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BackendKind, Entry, JobReport, JobSpec, Numbers, OnFile, Peek, Result, Retry, ScratchInfo,
    Stream,
};

/// Gives a file's content from its start, each time that it is called.
pub type Source<'a> = &'a dyn Fn() -> Result<Download>;

pub trait JobApi: Sync {
    /// Refuses what could not run, before anything is packed or sent.
    fn check(&self, spec: &JobSpec) -> Result<Terms>;
    /// The package is a .tar.gz of the directory.
    fn submit(&self, spec: &JobSpec, package: Source) -> Result<Accepted>;
    /// The newest `count`, oldest first, without their sections.
    fn list(&self, count: usize) -> Result<Vec<JobReport>>;
    fn status(&self, job: u64, with_sections: bool) -> Result<JobReport>;
    /// As `status`, but it does not wait for a portal to come back, so that the caller chooses how long to.
    fn poll(&self, job: u64, with_sections: bool) -> Result<JobReport> {
        self.status(job, with_sections)
    }
    fn kill(&self, job: u64, sections: Option<&Numbers>) -> Result<Changed>;
    /// With a package, the sections run that version of the directory.
    fn retry(&self, job: u64, retry: &Retry, package: Option<Source>) -> Result<Changed>;
    /// Says that the client has its own copy of these sections' archives.
    fn note_fetched(&self, job: u64, sections: &Numbers) -> Result<()>;
    /// Forgets a job that has ended. Only with `force` may that lose a result.
    fn remove_job(&self, job: u64, force: bool) -> Result<()>;
    fn output(&self, job: u64, section: u32) -> Result<Download>;
    fn peek(&self, job: u64, section: u32, peek: &Peek) -> Result<Stream>;
}

pub trait ScratchApi: Sync {
    fn info(&self) -> Result<ScratchInfo>;
    /// A folder's entries, or the one for a file.
    fn entries(&self, path: &str, is_recursive: bool) -> Result<Vec<Entry>>;
    fn get(&self, path: &str) -> Result<Download>;
    fn put(&self, path: &str, content: Source) -> Result<()>;
    fn remove(&self, path: &str, is_recursive: bool) -> Result<()>;
}

pub struct Download {
    pub bytes: u64,
    pub content: Box<dyn Read + Send>,
}

/// What a request would get.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    /// For the directory's files, before compression.
    pub max_package_bytes: u64,
    pub class: String,
    /// The longest that each section may run.
    pub wall_seconds: Option<i64>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    pub id: u64,
    pub way: BackendKind,
    pub sections: Numbers,
    pub class: String,
    /// The longest that each section may run.
    pub wall_seconds: Option<i64>,
    /// The same for any two packages with the same files.
    pub package_digest: Option<String>,
    pub output: String,
    /// False if the key had been used before, and this is that job.
    pub is_new: bool,
}

/// The outcome of `kill` or `retry`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    pub sections: Numbers,
    /// About those that were left as they were, and why.
    pub notes: Vec<String>,
}

impl Download {
    pub fn of_file(path: &Path) -> Result<Self> {
        let file = File::open(path).on_file("read", path)?;
        Ok(Self { bytes: file.metadata().on_file("read", path)?.len(), content: Box::new(file) })
    }
}
