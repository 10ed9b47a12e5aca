//! What is stored about a job.

mod outcome;
mod progress;
mod store;

use std::collections::BTreeMap;

use polder_model::{Seconds, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::outcome::{Cause, Failure, Outcome, Usage};
pub use self::progress::{Mail, Output, Phase, Progress, Round, Section};
pub use self::store::{JobFolder, Store};

/// What never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub format: u32,
    pub id: u64,
    pub user: String,
    pub key: String,
    pub fingerprint: String,
    /// Tells its launches from those of any other store on the same queue.
    pub nonce: String,
    pub way: Way,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    Local,
    HtCondor,
    Slurm,
}

/// What each section of a round may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub class: String,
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

    /// A failure has a name of its own, so that nobody takes it for a result.
    pub fn output_name(&self, section: u32, is_failure: bool) -> String {
        format!("{}{}.tar.gz", self.stem(section), if is_failure { ".failed" } else { "" })
    }
}
