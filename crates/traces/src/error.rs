//! Why a trace cannot be used, and what to do about it.

use std::fmt;
use std::io;
use std::path::PathBuf;

use polder_model::{Megabytes, Resources, count, printable};

use crate::Skipped;
use crate::collect::MAX_RECORDS;
use crate::slurm::sacct_command;
use crate::source::{MAX_LINE_BYTES, MAX_TEXT_BYTES};

/// A problem, with its place where that is known.
#[derive(Debug, thiserror::Error)]
pub struct TraceError {
    pub file: Option<PathBuf>,
    pub line: Option<u64>,
    pub problem: Problem,
}

/// What is wrong. Each message gives the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error("cannot be read: {0}. Check the path and its permissions")]
    Io(io::Error),
    #[error("the file is empty. Check that the export succeeded and that its period holds jobs")]
    Empty,
    #[error(
        "{start:?} begins no known trace format. Give SWF, condor_history (-long, -json, -xml or \
         the history file), sacct, Slurm's jobcomp file, a Torque or PBS accounting log, or CSV \
         with named columns; see docs/traces.md"
    )]
    UnknownFormat { start: String },
    #[error("this is {kind}, not text. {next_step}")]
    NotText { kind: &'static str, next_step: &'static str },
    #[error("this file lists machines, not jobs. Give the batch system's job history instead")]
    Machines,
    #[error(
        "no record here has a QDate, so this is no HTCondor job history. Give the output of `condor_history -long`, or another format of docs/traces.md"
    )]
    NoJobAds,
    #[error("the gzip data stops early, so the file is truncated. Copy or compress it again")]
    CutGzip,
    #[error("the gzip data is damaged ({0}). Copy or compress the file again")]
    DamagedGzip(io::Error),
    #[error(
        "the last record is incomplete, so the file is truncated. Copy or export it again, or \
         delete that record"
    )]
    CutRecord,
    #[error(
        "a quote opens here and is never closed. Close it or, if the file is truncated, export it again"
    )]
    OpenQuote,
    #[error("{}", printable(.0))]
    BadAd(String),
    #[error("no column gives {missing}. {next_step}")]
    MissingColumn { missing: &'static str, next_step: String },
    #[error("two columns are named {0:?}. Rename or remove one")]
    RepeatedColumn(String),
    #[error(
        "a second header names other columns than the first. Export both parts with the same columns"
    )]
    SecondHeader,
    #[error(
        "this looks like sacct output with no header, in an order of columns that is not known. \
         Add a header line, or export with `{}`",
        sacct_command()
    )]
    UnknownSacctColumns,
    #[error(
        "{value:?} in column {column:?} could be {readings}, and the rest of the column does not settle it. {next_step}"
    )]
    Ambiguous { column: String, value: String, readings: &'static str, next_step: &'static str },
    #[error("{value:?} in column {column:?} {conflict}. Write the whole column one way")]
    Inconsistent { column: String, value: String, conflict: &'static str },
    #[error("the record is longer than the limit of {} MiB. Check that this is a text trace with line ends", MAX_LINE_BYTES >> 20)]
    LongLine,
    #[error("the text is larger than the limit of {} GiB. Export a shorter period", MAX_TEXT_BYTES >> 30)]
    TooLarge,
    #[error(
        "there are more than {MAX_RECORDS} job records, which is the limit. Export a shorter period"
    )]
    TooManyJobs,
    #[error("{}", no_jobs(.0))]
    NoJobs(Box<Skipped>),
    #[error("the farm has no nodes. Give it at least one")]
    NoNodes,
    #[error(
        "no job fits the farm: the narrowest job needs {} and the largest node has {}. Give a \
         farm with larger nodes",
        size(.narrowest_job),
        size(.largest_node)
    )]
    NothingFits { narrowest_job: Resources, largest_node: Resources },
}

impl Problem {
    pub(crate) fn at(self, line: u64) -> TraceError {
        TraceError { file: None, line: Some(line), problem: self }
    }
}

impl From<Problem> for TraceError {
    fn from(problem: Problem) -> Self {
        Self { file: None, line: None, problem }
    }
}

impl fmt::Display for TraceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            let after = if self.line.is_some() { "," } else { ":" };
            write!(f, "{}{after} ", printable(&file.to_string_lossy()))?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        self.problem.fmt(f)
    }
}

/// The start of a user's text, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn no_jobs(skipped: &Skipped) -> String {
    if skipped.total() == 0 {
        return "the trace holds no jobs. Export a period in which jobs finished".to_owned();
    }
    format!("every record was skipped: {skipped}. Export finished jobs, as docs/traces.md shows")
}

fn size(resources: &Resources) -> String {
    let memory = (resources.memory_mib > 0)
        .then(|| format!(" with {}", Megabytes(resources.memory_mib.into())));
    let gpus = (resources.gpus > 0).then(|| format!(" and {}", count(resources.gpus, "GPU")));
    [Some(count(resources.cores, "core")), memory, gpus].into_iter().flatten().collect()
}
