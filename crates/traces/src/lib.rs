//! Reads finished jobs from traces and batch logs, for forecasts and for the simulator.
//!
//! The format is recognised by content. Each format's reader turns its records into one common
//! `Record`, and one place decides whether a record is a job or is skipped, and why.

mod collect;
mod condor;
mod detect;
mod error;
mod fit;
mod jobcomp;
mod pbs;
mod record;
mod skipped;
mod slurm;
mod source;
mod swf;
mod table;
mod trace;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use error::{Problem, TraceError};
pub use record::EARLIEST_UNIX_TIME;
pub use skipped::{Skip, SkipReason, Skipped};
pub use trace::{Format, Trace, TraceJob};

use collect::Collector;
use detect::Detected;
use source::{Lines, Source};

/// Reads the trace in a file, plain or gzipped. Errors name the file.
pub fn read_trace(path: &Path) -> Result<Trace, TraceError> {
    let trace =
        File::open(path).map_err(|error| Problem::Io(error).into()).and_then(read_trace_from);
    trace.map_err(|error| TraceError { file: Some(path.to_owned()), ..error })
}

/// Reads a trace from a stream, plain or gzipped, in one pass.
pub fn read_trace_from(input: impl Read) -> Result<Trace, TraceError> {
    let source = Source::open(input)?;
    let mut jobs = Collector::default();
    let format = match detect::detect(source.head())? {
        Detected::Ads(form) => condor::read(source, form, &mut jobs)?,
        Detected::Swf => by_line(source, &mut jobs, swf::read)?,
        Detected::Jobcomp => by_line(source, &mut jobs, jobcomp::read)?,
        Detected::Pbs => by_line(source, &mut jobs, pbs::read)?,
        Detected::Table(layout) => {
            by_line(source, &mut jobs, |lines, jobs| table::read(layout, lines, jobs))?
        }
    };
    jobs.finish(format)
}

fn by_line(
    source: Source<'_>,
    jobs: &mut Collector,
    read: impl FnOnce(&mut Lines<'_>, &mut Collector) -> Result<Format, TraceError>,
) -> Result<Format, TraceError> {
    let mut lines = Lines::new(source);
    let format = read(&mut lines, jobs)?;
    if lines.ended_mid_line() {
        jobs.note("The last line has no line end. If the file was cut there, its last value may be short.");
    }
    Ok(format)
}
