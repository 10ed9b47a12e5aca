//! `load_trace FILE` prints what a trace holds. Notes and the time taken go to stderr.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use polder_traces::{Trace, TraceJob, read_trace};

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [path] = &arguments[..] else {
        eprintln!("usage: load_trace FILE");
        return ExitCode::from(2);
    };
    let started = Instant::now();
    match read_trace(path) {
        Ok(trace) => {
            eprintln!("loaded in {:.3} s", started.elapsed().as_secs_f64());
            print(&trace);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn print(trace: &Trace) {
    println!("format: {}", trace.format);
    println!("jobs: {}", trace.jobs.len());
    println!("classes: {}", trace.classes.len());
    println!("skipped: {}", trace.skipped.total());
    for skip in trace.skipped.reasons() {
        println!("  {}: {}", skip.reason, skip.count);
        eprintln!("skipped: {skip}");
    }
    let first = trace.jobs.first().map(|job| job.submitted).unwrap_or_default();
    let sum = |of: &dyn Fn(&TraceJob) -> i64| trace.jobs.iter().map(of).sum::<i64>();
    println!("first submitted: {first}");
    println!("sum of cores: {}", sum(&|job| job.cores.into()));
    println!("sum of memory: {} MiB", sum(&|job| job.memory_mib.into()));
    println!("sum of run times: {} s", sum(&|job| job.run_time.0));
    println!("sum of submit offsets: {} s", sum(&|job| (job.submitted - first).0));
    for note in &trace.notes {
        eprintln!("note: {note}");
    }
}
