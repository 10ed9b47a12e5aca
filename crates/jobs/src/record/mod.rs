//! What is stored about a job.

mod outcome;
mod progress;
mod store;
mod stream;

use std::collections::BTreeMap;
use std::path::PathBuf;

use polder_model::{Seconds, Timestamp};

use crate::backend::Origin;
use crate::{Merge, SiteOptions};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::outcome::{Cause, Failure, SectionOutcome, Usage};
pub use self::progress::{Attempt, Mail, Output, Phase, Progress, Section, Version};
pub use self::store::{JobFolder, Store};
pub use self::stream::LastRecord;

/// Of `job.json` and `progress.json`. Format 2 only adds fields, which a reader of 1 would ignore.
pub const JOB_FORMAT: u32 = 2;

/// What never changes. An optional field may also be absent because the record is older than it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub format: u32,
    pub id: u64,
    pub user: String,
    pub key: String,
    /// Of the request, less its directory and its inputs' files.
    pub fingerprint: String,
    pub package_digest: Option<String>,
    pub inputs_digest: Option<String>,
    /// This and the next two are absent for a portal's job, which follows the portal's config.
    pub origin: Option<Origin>,
    pub config_file: Option<PathBuf>,
    pub max_output_mib: Option<u64>,
    /// Tells its launches from those of any other store on the same queue.
    pub nonce: String,
    pub way: BackendKind,
    pub submitted: Timestamp,
    pub name: String,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub group: Option<String>,
    pub mail: Option<String>,
    pub avoid_rented: bool,
    pub avoid_spot: bool,
    /// Whether each section has a folder of its own in `inputs`.
    pub has_own_inputs: bool,
    pub has_common_inputs: bool,
    /// What each section needs to unpack the package and take its inputs.
    pub least_disk_mib: u32,
    /// Of the section numbers in the outputs' names.
    pub digits: usize,
    /// Of its table, if it has one.
    #[serde(default)]
    pub columns: Vec<String>,
    #[serde(default)]
    pub keep: Vec<String>,
    /// The jobs that must be done first, with those of `outputs_of`.
    #[serde(default)]
    pub after: Vec<u64>,
    /// The jobs whose archives its sections share, each with any pattern for the files in them.
    #[serde(default)]
    pub outputs_of: Vec<(u64, Option<String>)>,
    pub max_running: Option<u32>,
    #[serde(default)]
    pub site: SiteOptions,
    pub python_env: Option<String>,
    pub directory: Option<String>,
    pub unpack_in: Option<String>,
    pub merge: Option<Merge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Way)]
pub enum BackendKind {
    Local,
    HtCondor,
    Slurm,
}

/// What each section of an attempt may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub class: String,
    /// The classes whose caps it counts against. With none, the config says.
    pub caps: Option<Vec<String>>,
    pub cores: u32,
    pub memory_mib: u32,
    pub disk_mib: Option<u32>,
    #[serde(rename = "wall_seconds")]
    pub wall: Seconds,
    pub is_wall_chosen: bool,
    /// For all its cores together.
    #[serde(rename = "cpu_seconds")]
    pub cpu: Seconds,
}

impl Job {
    /// The folder inside a section's archive, and the start of that archive's name.
    pub fn stem(&self, section: u32) -> String {
        format!("{}-{}-{section:0digits$}", self.name, self.id, digits = self.digits)
    }

    /// In the gzip header of each of a section's archives, and of no other file.
    pub fn mark(&self, section: u32) -> String {
        format!("{}{section}", self.mark_start())
    }

    pub fn mark_start(&self) -> String {
        format!("polder-{}-", self.nonce)
    }

    /// Goes into an archive's name where another file has the usual one. It stands before the job's
    /// number, so that a pattern for the usual names does not match.
    pub fn other_prefix(&self) -> String {
        format!("{}-{}-{}", self.name, self.nonce.get(..10).unwrap_or(&self.nonce), self.id)
    }

    /// A failure has a name of its own, so that nobody takes it for a result.
    pub fn output_name(&self, section: u32, output: Output) -> String {
        let stem = match output.is_renamed {
            true => format!("{}-{section:0digits$}", self.other_prefix(), digits = self.digits),
            false => self.stem(section),
        };
        format!("{stem}{}.tar.gz", if output.is_failure { ".failed" } else { "" })
    }
}
