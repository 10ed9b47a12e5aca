//! How long `polder simulate` and `polder advise` take, as a user runs them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::process::{peak_mb, polder_program};
use crate::waste::METACENTRUM_FARM;

const LARGE_FARM: &str = "125x64:256GiB,63x32:128GiB";

pub fn run(metacentrum: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let large = folder.path().join("large.csv");
    write_large_trace(&large)?;
    let (metacentrum, large) = (metacentrum.to_string_lossy(), large.to_string_lossy());
    println!(
        "Each `simulate` plays no manager and polder. {:>24} {:>8} {:>8}",
        "CPU", "Wall", "Memory"
    );
    for (label, arguments) in [
        ("grid-32", &["simulate", "--scenario", "grid-32"][..]),
        ("MetaCentrum", &["simulate", "--trace", &metacentrum, "--farm", METACENTRUM_FARM]),
        (
            "MetaCentrum, on Slurm",
            &[
                "simulate",
                "--trace",
                &metacentrum,
                "--farm",
                METACENTRUM_FARM,
                "--scheduler",
                "slurm",
            ],
        ),
        (
            "A million jobs in 30 days on 10,016 cores",
            &["simulate", "--trace", &large, "--farm", LARGE_FARM],
        ),
        (
            "The same on Slurm",
            &["simulate", "--trace", &large, "--farm", LARGE_FARM, "--scheduler", "slurm"],
        ),
        (
            "`advise` on MetaCentrum",
            &["advise", "--trace", &metacentrum, "--farm", METACENTRUM_FARM],
        ),
    ] {
        let (cpu_s, wall, peak) = measure(arguments, folder.path())?;
        println!("  {label:58} {cpu_s:6.1} s {:6.1} s {:5} MB", wall.as_secs_f64(), peak.round());
    }
    Ok(())
}

/// CPU seconds, wall time and peak memory.
fn measure(arguments: &[&str], folder: &Path) -> Result<(f64, Duration, f64)> {
    let start = Instant::now();
    let mut command = Command::new(polder_program()?);
    let mut child =
        command.args(arguments).arg("--json").current_dir(folder).stdout(Stdio::null()).spawn()?;
    let mut peak = 0.0;
    // A process that has ended has no memory, and keeps its times until it is reaped.
    while let Some(mb) = peak_mb(child.id()) {
        peak = mb;
        std::thread::sleep(Duration::from_millis(20));
    }
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id()))?;
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    ensure!(child.wait()?.success(), "polder {} failed", arguments.join(" "));
    Ok((ticks as f64 / 100.0, start.elapsed(), peak))
}

/// Batches of up to 200 jobs from 60 users, which fill about nine tenths of the farm.
fn write_large_trace(file: &Path) -> Result<()> {
    let (mut file, mut random) =
        (BufWriter::new(File::create(file)?), ChaCha8Rng::seed_from_u64(1));
    writeln!(file, "submit,run_time,time_limit,cores,memory_mb,user,name")?;
    let mut jobs = 0;
    while jobs < 1_000_000 {
        let (at, user, name) = (
            random.random_range(0..30 * 86_400),
            random.random_range(0..60),
            ["fit", "skim", "scan"][random.random_range(0..3)],
        );
        let cores = [1, 1, 1, 1, 1, 1, 1, 4, 8, 8][random.random_range(0..10)];
        let (usual_s, memory) =
            (600.0 * 60_f64.powf(random.random()), cores * 1000 * random.random_range(1..=4));
        for _ in 0..random.random_range(1..=200).min(1_000_000 - jobs) {
            let run_time = usual_s * random.random_range(0.5..1.5);
            writeln!(
                file,
                "{at},{run_time:.0},{:.0},{cores},{memory},user{user},{name}",
                3.0 * usual_s
            )?;
            jobs += 1;
        }
    }
    Ok(file.flush()?)
}
