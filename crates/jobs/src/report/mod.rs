//! A job as its user sees it.

mod failures;
mod text;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::failures::{FailureGroup, FailureGroups, Fault};
pub(crate) use self::text::stale_in_words;
use crate::record::Usage;
use crate::{BackendKind, Cause, Merge, Numbers, SiteOptions};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobReport {
    pub id: u64,
    pub name: String,
    pub user: String,
    pub way: BackendKind,
    pub state: JobState,
    /// In seconds since 1970, as is `ended_at`.
    pub submitted_at: i64,
    pub ended_at: Option<i64>,
    pub command: Vec<String>,
    /// This, the memory and the time are those of the last retry, if there was one.
    pub class: String,
    pub group: Option<String>,
    pub cores: u32,
    pub memory_mib: u32,
    /// The longest that each section may run.
    pub wall_seconds: Option<i64>,
    pub output: String,
    /// The archives whose usual names other files had.
    pub renamed: Option<Renamed>,
    pub download_to: Option<String>,
    pub counts: Counts,
    pub why_waiting: Option<String>,
    /// Why this host cannot follow the job, of which the report may then be out of date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreachable: Option<String>,
    pub failures: Vec<FailureGroup>,
    pub measured: Option<Measures>,
    /// What became of the mail with the summary.
    pub mail: Option<MailReport>,
    /// Only if asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sections: Vec<SectionReport>,
    #[serde(default)]
    pub site: SiteOptions,
    /// The jobs that must be done first.
    #[serde(default)]
    pub after: Vec<u64>,
    pub max_running: Option<u32>,
    /// Of the directory: the submission's, and one for each retry that brought another.
    #[serde(default)]
    pub versions: Vec<VersionReport>,
    /// The sections that were started more than once, as after a preemption.
    #[serde(default)]
    pub restarted: Numbers,
    #[serde(default)]
    pub most_starts: u32,
    /// The done sections whose archives have since been moved or deleted.
    #[serde(default)]
    pub gone: Numbers,
    /// The sections that started before a job that they follow was retried.
    #[serde(default)]
    pub stale: Numbers,
    pub unpack_in: Option<String>,
    pub merge: Option<Merge>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VersionReport {
    pub digest: Option<String>,
    /// Where the client packed it from.
    pub directory: Option<String>,
    /// Those whose last run was of this version.
    pub sections: Numbers,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Renamed {
    pub sections: Numbers,
    /// What their names have in place of `NAME-JOB`.
    pub prefix: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobList {
    pub jobs: Vec<JobReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Waiting,
    Running,
    /// Every section has its output.
    Done,
    Failed,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SectionState {
    Waiting,
    Running,
    Done,
    Failed,
    Killed,
    /// It was done, but its output has changed.
    Missing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub total: u64,
    pub waiting: u64,
    pub running: u64,
    pub done: u64,
    pub failed: u64,
    pub killed: u64,
    pub missing: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SectionReport {
    pub number: u32,
    pub state: SectionState,
    pub host: Option<String>,
    /// Above 1 if it was preempted.
    pub starts: u32,
    /// Of the directory, from 1.
    pub version: Option<usize>,
    /// Its cells of the table.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub row: BTreeMap<String, String>,
    pub cause: Option<Cause>,
    pub exit_code: Option<u8>,
    pub usage: Option<Usage>,
    pub output: Option<OutputFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputFile {
    pub name: String,
    pub bytes: u64,
    /// The last 8 bytes in hexadecimal: gzip's CRC-32 and length. Absent for one at a URL.
    pub checksum: Option<String>,
    /// The comment in the gzip header of this section's archives, and of no other's.
    pub mark: Option<String>,
    /// Absent if it could not be delivered, and polder keeps it.
    pub destination: Option<String>,
    /// Whether it has since been moved or deleted from there.
    #[serde(default)]
    pub is_gone: bool,
    #[serde(default)]
    pub is_fetched: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MailReport {
    pub to: String,
    pub state: MailState,
    /// Of the last attempt.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MailState {
    Pending,
    Sent,
    Failed,
}

/// Over the sections that have ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Measures {
    pub count: usize,
    pub median: Usage,
    pub most: Usage,
    pub total_cpu_seconds: f64,
}

impl JobReport {
    /// The one on the user's machine to which its outputs go.
    pub fn folder(&self) -> Option<std::path::PathBuf> {
        let own = self.output.starts_with('/').then_some(&self.output);
        self.download_to.as_ref().or(own).map(Into::into)
    }
}

impl JobState {
    pub fn of(counts: &Counts) -> Self {
        match counts {
            Counts { running: 1.., .. } => Self::Running,
            Counts { waiting: 1.., .. } => Self::Waiting,
            Counts { failed: 1.., .. } | Counts { missing: 1.., .. } => Self::Failed,
            Counts { killed: 1.., .. } => Self::Killed,
            _ => Self::Done,
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl Counts {
    pub fn add(&mut self, state: SectionState) {
        self.total += 1;
        *match state {
            SectionState::Waiting => &mut self.waiting,
            SectionState::Running => &mut self.running,
            SectionState::Done => &mut self.done,
            SectionState::Failed => &mut self.failed,
            SectionState::Killed => &mut self.killed,
            SectionState::Missing => &mut self.missing,
        } += 1;
    }
}

impl Measures {
    pub fn of(usages: impl Iterator<Item = Usage>) -> Option<Self> {
        fn median_and_most<T: Copy + PartialOrd>(
            values: impl Iterator<Item = T>,
        ) -> Option<[T; 2]> {
            let mut values: Vec<T> = values.collect();
            values
                .sort_by(|one, other| one.partial_cmp(other).unwrap_or(std::cmp::Ordering::Equal));
            Some([*values.get(values.len() / 2)?, *values.last()?])
        }
        let usages: Vec<_> = usages.collect();
        let wall = median_and_most(usages.iter().map(|usage| usage.wall_seconds))?;
        let cpu = median_and_most(usages.iter().map(|usage| usage.cpu_seconds))?;
        let memory = median_and_most(usages.iter().filter_map(|usage| usage.memory_mib));
        let [median, most] = [0, 1].map(|at| Usage {
            wall_seconds: wall[at],
            cpu_seconds: cpu[at],
            memory_mib: memory.map(|it| it[at]),
        });
        let total_cpu_seconds = usages.iter().map(|usage| usage.cpu_seconds).sum();
        Some(Self { count: usages.len(), median, most, total_cpu_seconds })
    }
}
