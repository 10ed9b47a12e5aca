//! `match JOBS SLOTS UNIX_TIME` prints, for each job ad, the number of Machine ads that it matches.

mod common;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use polder_classad::{Ad, MatchTable};

fn main() -> ExitCode {
    let Err(error) = print_counts() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn print_counts() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [jobs, slots, now] = &arguments[..] else { bail!("usage: match JOBS SLOTS UNIX_TIME") };
    let now =
        now.parse().with_context(|| format!("{now:?} is not a time in seconds since 1970"))?;
    let (jobs, slots) = (common::read_file(jobs)?, common::read_slots(slots)?);
    let unknown: BTreeSet<_> = jobs.iter().chain(&slots).flat_map(Ad::unknown_functions).collect();
    for function in unknown {
        eprintln!("warning: the function {function} is unknown, so it evaluates to error");
    }
    let table = MatchTable::new(&jobs, &slots, now);
    match (0..jobs.len()).try_for_each(|job| writeln!(io::stdout(), "{}", table.count(job))) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => Ok(other?),
    }
}
