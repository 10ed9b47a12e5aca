//! polder at full size on a real collector and schedd. Each part runs in a sandbox of its own.

mod clones;
mod cycles;
mod holds;

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use polder_lab::Pool;

pub fn run(part: &str) -> Result<()> {
    ensure!(polder_lab::is_inside(), "run this through `cargo xtask bench site`");
    match part {
        "cycles" => cycles::run(),
        "holds" => holds::with_hanging_workers(),
        "delay" => holds::delay(),
        _ => bail!("there is no part {part:?}"),
    }
}

/// The CPU seconds of a process, with those of its children that have ended.
fn cpu_seconds(process: u32) -> Result<f64> {
    sum_of_times(process, 4)
}

fn own_cpu_seconds(process: u32) -> Result<f64> {
    sum_of_times(process, 2)
}

/// The kernel gives user and system time, and then the same for the children.
fn sum_of_times(process: u32, times: usize) -> Result<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit_once(") ").context("the status has no name")?.1.split(' ');
    let ticks = fields.skip(11).take(times).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / TICKS_A_SECOND)
}

/// The collector with its shared port, and the schedd.
fn daemons_cpu(pool: &Pool) -> Result<[f64; 2]> {
    let of = |daemon| cpu_seconds(pool.daemon_pid("central", daemon));
    Ok([of("condor_collector")? + of("condor_shared_port")?, of("condor_schedd")?])
}
