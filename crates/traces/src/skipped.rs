//! The count of job records that were left out, by reason.

use std::fmt;

use polder_model::{Resources, count};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::TraceJob;
use crate::error::excerpt;

/// Every job record that is not among a trace's jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skipped {
    skips: Vec<Skip>,
    /// Jobs carry no line, so this finds the example when a farm rules out a size later.
    first_line_by_size: FxHashMap<(Resources, u32), u64>,
    /// The work of the jobs that did not fit a farm.
    unfit_core_seconds: f64,
}

/// The records that were left out for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Skip {
    pub reason: SkipReason,
    pub count: u64,
    /// Where the first of them begins. Only jobs that came from no file have no line.
    pub first_line: Option<u64>,
    /// A value that could not be read.
    #[serde(skip)]
    pub example: Option<String>,
}

/// Why a record was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    Malformed,
    Ambiguous,
    Unfinished,
    NeverStarted,
    NotOnWorker,
    BadSubmitTime,
    BadRunTime,
    BadCores,
    TooWide,
    TooMuchMemory,
    TooManyGpus,
    Duplicate,
}

impl Skipped {
    pub fn total(&self) -> u64 {
        self.skips.iter().map(|skip| skip.count).sum()
    }

    /// The reasons that occurred, in a fixed order.
    pub fn reasons(&self) -> &[Skip] {
        &self.skips
    }

    pub fn unfit_core_seconds(&self) -> f64 {
        self.unfit_core_seconds
    }

    pub(crate) fn add(&mut self, reason: SkipReason, first_line: Option<u64>) {
        self.add_many(Skip { reason, count: 1, first_line, example: None });
    }

    /// Keeps the first value that is given for a reason that has occurred.
    pub(crate) fn give_example(&mut self, reason: SkipReason, value: &str) {
        let skip = self.skips.iter_mut().find(|skip| skip.reason == reason);
        if let Some(skip) = skip.filter(|_| !value.is_empty()) {
            skip.example.get_or_insert_with(|| excerpt(value));
        }
    }

    fn add_many(&mut self, more: Skip) {
        match self.skips.binary_search_by_key(&more.reason, |skip| skip.reason) {
            Ok(found) => {
                let skip = &mut self.skips[found];
                skip.count += more.count;
                skip.first_line = skip.first_line.into_iter().chain(more.first_line).min();
                skip.example = skip.example.take().or(more.example);
            }
            Err(place) => self.skips.insert(place, more),
        }
    }

    pub(crate) fn merge(&mut self, other: Skipped) {
        other.skips.into_iter().for_each(|skip| self.add_many(skip));
        for (size, line) in other.first_line_by_size {
            self.first_line_by_size.entry(size).or_insert(line);
        }
    }

    pub(crate) fn remember_line(&mut self, job: &TraceJob, line: u64) {
        self.first_line_by_size.entry((job.size(), job.nodes)).or_insert(line);
    }

    pub(crate) fn add_for_size(&mut self, reason: SkipReason, job: &TraceJob) {
        self.unfit_core_seconds += job.core_seconds();
        self.add(reason, self.first_line_by_size.get(&(job.size(), job.nodes)).copied());
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.skips.split_first() else { return f.write_str("none") };
        first.fmt(f)?;
        rest.iter().try_for_each(|skip| write!(f, "; {skip}"))
    }
}

/// `never started (2 records, first at line 7)`.
impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)?;
        self.example.iter().try_for_each(|value| write!(f, ", such as {value:?}"))?;
        write!(f, " ({}", count(self.count, "record"))?;
        match self.first_line {
            Some(line) => write!(f, ", first at line {line})"),
            None => f.write_str(")"),
        }
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "not laid out like the other records",
            Self::Ambiguous => "has several readings, since a name or other text holds the separator; export without that column",
            Self::Unfinished => "still queued or running",
            Self::NeverStarted => "never started",
            Self::NotOnWorker => "ran on the submit host or at another site",
            Self::BadSubmitTime => "submit time missing or unreadable",
            Self::BadRunTime => "run time missing, unreadable or out of range",
            Self::BadCores => "cores missing, unreadable or out of range",
            Self::TooWide => "wider than any node, or than the nodes that it may span",
            Self::TooMuchMemory => "needs more memory than any node that is wide enough",
            Self::TooManyGpus => "needs more GPUs than any node that is large enough; a farm with GPUs is written as 5x128:8gpu",
            Self::Duplicate => "also in an earlier file",
        })
    }
}
