//! The trace readers, from the outside.

mod bad_input;
mod corpus;
mod fit;
mod formats;
mod pool;
mod tables;
mod users_text;

use polder_traces::{SkipReason, Trace, read_trace_from};

/// The same four records in each format: three jobs that ran, and one that never started.
const SAMPLES: [(&str, &str); 9] = [
    ("csv", include_str!("samples/jobs.csv")),
    ("swf", include_str!("samples/jobs.swf")),
    ("sacct", include_str!("samples/sacct.txt")),
    ("sacct-table", include_str!("samples/sacct-table.txt")),
    ("jobcomp", include_str!("samples/jobcomp.txt")),
    ("torque", include_str!("samples/torque.log")),
    ("long", include_str!("samples/history.long")),
    ("json", include_str!("samples/history.json")),
    ("xml", include_str!("samples/history.xml")),
];

/// The samples' jobs, as [`figures`] gives them.
const JOBS: [(i64, i64, u32, u32); 3] = [
    (1_706_691_600, 5400, 8, 16_384),
    (1_706_692_200, 93_784, 8, 16_384),
    (1_706_778_000, 0, 1, 2048),
];

fn sample(name: &str) -> &'static str {
    SAMPLES.iter().find(|sample| sample.0 == name).expect("there is such a sample").1
}

#[track_caller]
fn read(text: impl AsRef<[u8]>) -> Trace {
    read_trace_from(text.as_ref()).expect("the trace is readable")
}

#[track_caller]
fn error(text: impl AsRef<[u8]>) -> String {
    read_trace_from(text.as_ref()).expect_err("the trace is refused").to_string()
}

/// Submit time, run time, cores and memory.
fn figures(trace: &Trace) -> Vec<(i64, i64, u32, u32)> {
    trace
        .jobs
        .iter()
        .map(|job| (job.submitted.0, job.run_time.0, job.cores, job.memory_mib))
        .collect()
}

/// Reason, count and first line.
fn skips(trace: &Trace) -> Vec<(SkipReason, u64, u64)> {
    let skips = trace.skipped.reasons().iter();
    skips
        .map(|skip| (skip.reason, skip.count, skip.first_line.expect("it came from a file")))
        .collect()
}

fn has_note(trace: &Trace, words: &str) -> bool {
    trace.notes.iter().any(|note| note.contains(words))
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(text, flate2::Compression::fast());
    std::io::copy(&mut encoder, &mut packed).expect("memory is writable");
    packed
}
