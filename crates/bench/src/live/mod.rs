//! Compressed workloads on real HTCondor and Slurm daemons, beside the simulator's prediction.

pub mod backfill;
mod daemons;

use std::fmt::Write;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use polder_lab::sandboxed;
use polder_model::{SchedulerSettings, Seconds, System};
use polder_sim::{Defrag, Levers, Manager, Setup, SimulateSettings, simulate};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

pub use self::daemons::play_on_daemons;

const NODES: usize = 3;
const CORES: u32 = 16;
const COUNTED_FROM: i64 = 90;
const END: i64 = 450;
const CYCLE: Seconds = Seconds(2);
/// The simulator's delays were chosen on seed 1, which must not be among these.
const SEEDS: [u64; 3] = [2, 3, 4];
const DEFRAG: Defrag =
    Defrag { interval: Seconds(4), drains_per_hour: 900.0, max_draining: 1, ..Defrag::PUBLISHED };
/// Each system's first is what its waste is measured against.
const MANAGERS: [(&str, &str); 5] = [
    ("htcondor", "none"),
    ("htcondor", "defrag"),
    ("htcondor", "polder"),
    ("slurm", "none"),
    ("slurm", "polder"),
];

struct Job {
    at: i64,
    owner: &'static str,
    batch: &'static str,
    cores: u32,
    run_time: i64,
}

impl Job {
    /// Slurm counts in minutes.
    fn time_limit_minutes(&self) -> i64 {
        if self.batch == "long" { 3 } else { 1 }
    }
}

/// More short and long single-core jobs than the farm can take, and two campaigns of 8-core jobs.
/// HTCondor gets the small ones at once. On Slurm the oldest job goes first, so there they keep coming.
fn workload(system: &str, seed: u64) -> Vec<Job> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut jobs = Vec::new();
    let times: Vec<i64> = if system == "slurm" {
        [0; 70].into_iter().chain(1..END - 10).collect()
    } else {
        vec![0; 1000]
    };
    for at in times {
        let (batch, seconds) =
            if random.random_bool(0.5) { ("short", 6..12) } else { ("long", 40..120) };
        jobs.push(Job {
            at,
            owner: "alice",
            batch,
            cores: 1,
            run_time: random.random_range(seconds),
        });
    }
    for at in (100..200).step_by(20).chain((300..380).step_by(20)) {
        jobs.push(Job {
            at,
            owner: "bob",
            batch: "wide",
            cores: 8,
            run_time: random.random_range(25..35),
        });
    }
    jobs.sort_by_key(|job| job.at);
    jobs
}

/// The idle share of the farm in percent, the mean wait of wide jobs, and how many never started.
type Figures = [f64; 3];

pub fn compare(root: &Path) -> Result<()> {
    let mut means = [[Figures::default(); 2]; MANAGERS.len()];
    for seed in SEEDS {
        println!(
            "Playing {END} s of seed {seed} on {} farms of {NODES}x{CORES} at once",
            MANAGERS.len()
        );
        let program = std::env::current_exe()?;
        let start = |(system, manager): &(&str, &str)| {
            sandboxed(root, &program)
                .args(["live-inside", system, manager, &seed.to_string()])
                .stdout(Stdio::piped())
                .spawn()
        };
        let farms = MANAGERS.iter().map(start).collect::<Result<Vec<_>, _>>()?;
        for (((system, manager), farm), means) in MANAGERS.into_iter().zip(farms).zip(&mut means) {
            let output = farm.wait_with_output()?;
            ensure!(output.status.success(), "the run on {system} under {manager} failed");
            let both: [Figures; 2] =
                [serde_json::from_slice(&output.stdout)?, predict(system, manager, seed)?];
            println!(
                "  {system:8} {manager:8} idle, wait and never started: real {:.1?}, simulated {:.1?}",
                both[0], both[1]
            );
            means
                .iter_mut()
                .flatten()
                .zip(both.as_flattened())
                .for_each(|(mean, figure)| *mean += figure / SEEDS.len() as f64);
        }
    }
    println!(
        "{:19} {:>21} {:>21} {:>21} {:>21}",
        "The means", "idle", "waste", "mean wide wait", "never started"
    );
    println!("{:19}{}", "", format!(" {:>10} {:>10}", "real", "simulated").repeat(4));
    let mut unmanaged = [0.0; 2];
    for ((system, manager), [real, simulated]) in MANAGERS.into_iter().zip(means) {
        unmanaged = if manager == "none" { [real[0], simulated[0]] } else { unmanaged };
        let waste = [real[0] - unmanaged[0], simulated[0] - unmanaged[1]];
        println!(
            "  {system:8} {manager:8} {:9.1}% {:9.1}% {:9.1}% {:9.1}% {:8.0} s {:8.0} s {:10.1} {:10.1}",
            real[0], simulated[0], waste[0], waste[1], real[1], simulated[1], real[2], simulated[2]
        );
    }
    Ok(())
}

fn predict(system: &str, manager: &str, seed: u64) -> Result<Figures> {
    let mut table = "submit,runtime,time_limit_min,cores,user,name\n".to_owned();
    for job @ Job { at, owner, batch, cores, run_time } in workload(system, seed) {
        writeln!(
            table,
            "{},{run_time},{},{cores},{owner},{batch}",
            1_800_000_000 + at,
            job.time_limit_minutes()
        )?;
    }
    let system = Some(if system == "slurm" { System::Slurm } else { System::Htcondor });
    let settings = SimulateSettings {
        scheduler: SchedulerSettings { system, cycle: Some(CYCLE), ..Default::default() },
        ..Default::default()
    };
    let levers = Levers::default().with(|levers| levers.holds.enabled = Some(true));
    let setup = Setup::from_trace(
        polder_traces::read_trace_from(table.as_bytes())?,
        format!("{NODES}x{CORES}").parse()?,
        &settings,
        &levers,
    )?;
    let setup = setup.counting(Seconds(COUNTED_FROM), Seconds(END));
    let manager = match manager {
        "polder" => Manager::polder(setup.levers.clone()),
        other => Manager { defrag: (other == "defrag").then_some(DEFRAG), ..Manager::default() },
    };
    let measures = simulate(&setup, &manager, 0, &mut |_| {})?;
    Ok([
        measures.idle_pct,
        measures.waits.wide_wait_mean_s,
        measures.waits.wide_never_started as f64,
    ])
}
