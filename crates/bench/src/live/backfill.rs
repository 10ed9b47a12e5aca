//! Real Slurm with wide jobs ranked first, alone and with polder, for honest and inflated time limits.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use polder_lab::sandboxed;

use super::daemons::{measure, on_slurm};
use super::{END, Figures, Job, SEEDS, workload};

/// Backfill's resolution shrinks with the workload.
const WIDE_FIRST: &str = "PriorityType=priority/multifactor\nPriorityWeightJobSize=100000\n\
    SchedulerParameters=bf_interval=2,sched_interval=2,batch_sched_delay=0,bf_resolution=5";
const INFLATED_MINUTES: i64 = 30;
/// Slurm counts a job's launch against its limit, and would kill one that only just fits.
const LAUNCH_SECONDS: i64 = 5;
const RUNS: [(&str, &str); 4] =
    [("honest", "none"), ("honest", "polder"), ("inflated", "none"), ("inflated", "polder")];

pub fn compare(root: &Path) -> Result<()> {
    let (program, mut means) = (std::env::current_exe()?, [Figures::default(); RUNS.len()]);
    for seed in SEEDS {
        println!("Playing {END} s of seed {seed} on {} clusters at once", RUNS.len());
        let start = |(limits, manager): &(&str, &str)| {
            let arguments = ["backfill-inside", limits, manager, &seed.to_string()];
            sandboxed(root, &program).args(arguments).stdout(Stdio::piped()).spawn()
        };
        let clusters = RUNS.iter().map(start).collect::<Result<Vec<_>, _>>()?;
        for (((limits, manager), cluster), means) in RUNS.into_iter().zip(clusters).zip(&mut means)
        {
            let output = cluster.wait_with_output()?;
            ensure!(output.status.success(), "the run with {limits} limits under {manager} failed");
            let figures: Figures = serde_json::from_slice(&output.stdout)?;
            println!("  {limits:8} {manager:8} idle, wait and never started: {figures:.1?}");
            means
                .iter_mut()
                .zip(figures)
                .for_each(|(mean, figure)| *mean += figure / SEEDS.len() as f64);
        }
    }
    println!("{:19} {:>10} {:>15} {:>14}", "The means", "idle", "mean wide wait", "never started");
    for ((limits, manager), [idle, wait, never]) in RUNS.into_iter().zip(means) {
        println!("  {limits:8} {manager:8} {idle:9.1}% {wait:13.0} s {never:14.1}");
    }
    Ok(())
}

/// Prints the figures as JSON.
pub fn play(limits: &str, manager: &str, seed: u64) -> Result<()> {
    let minutes = |job: &Job| {
        if limits == "honest" { (job.run_time + LAUNCH_SECONDS) / 60 + 1 } else { INFLATED_MINUTES }
    };
    let (start, rows) = on_slurm(manager, &workload("slurm", seed), (WIDE_FIRST, minutes))?;
    println!("{}", serde_json::to_string(&measure(start, &rows))?);
    Ok(())
}
