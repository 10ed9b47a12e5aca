//! One compressed workload on real HTCondor daemons, beside the simulator's prediction for it.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use polder_lab::{Pool, output_of, sandboxed};
use polder_model::{HoldPolicy, Seconds};
use polder_sim::{Defrag, Manager, Order, Scheduler, Setup, simulate};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const NODES: usize = 3;
const CORES: u32 = 16;
const COUNTED_FROM: i64 = 90;
const END: i64 = 450;
const DEFRAG: Defrag =
    Defrag { interval: Seconds(4), drains_per_hour: 900.0, max_draining: 1, ..Defrag::PUBLISHED };

struct Job {
    at: i64,
    owner: &'static str,
    batch: &'static str,
    cores: u32,
    run_time: i64,
}

/// A deep queue of short and long single-core jobs, and two campaigns of 8-core jobs.
fn workload() -> Vec<Job> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut jobs = Vec::new();
    for _ in 0..1000 {
        let (batch, seconds) =
            if random.random_bool(0.5) { ("short", 6..12) } else { ("long", 40..120) };
        jobs.push(Job {
            at: 0,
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
    jobs
}

/// The idle share of the farm in percent, the mean wait of wide jobs, and how many never started.
type Figures = (f64, f64, u64);

pub fn compare(root: &Path) -> Result<()> {
    let managers = [
        ("none", Manager::None),
        ("defrag", Manager::Defrag(DEFRAG)),
        ("polder", Manager::Polder(HoldPolicy::default().into())),
    ];
    println!("Playing {END} s on three pools of {NODES}x{CORES} at once");
    let program = std::env::current_exe()?;
    let start = |name: &str| {
        sandboxed(root, &program).args(["live-inside", name]).stdout(Stdio::piped()).spawn()
    };
    let pools = managers.iter().map(|(name, _)| start(name)).collect::<Result<Vec<_>, _>>()?;
    let outputs =
        pools.into_iter().map(|pool| pool.wait_with_output()).collect::<Result<Vec<_>, _>>()?;

    println!("  {:8} {:>23} {:>23} {:>23}", "", "waste", "mean wide wait", "never started");
    println!("  {:8}{}", "manager", format!(" {:>11} {:>11}", "real", "simulated").repeat(3));
    let mut idle_with_none = None;
    for ((name, manager), output) in managers.iter().zip(outputs) {
        ensure!(output.status.success(), "the run under {name} failed");
        let (real, predicted): (Figures, Figures) =
            (serde_json::from_slice(&output.stdout)?, predict(manager)?);
        let (real_base, predicted_base) = *idle_with_none.get_or_insert((real.0, predicted.0));
        let (waste, predicted_waste) = (real.0 - real_base, predicted.0 - predicted_base);
        println!(
            "  {name:8} {waste:10.1}% {predicted_waste:10.1}% {:9.0} s {:9.0} s {:11} {:11}",
            real.1, predicted.1, real.2, predicted.2
        );
    }
    let (real, predicted) = idle_with_none.unwrap_or_default();
    println!(
        "  With no manager, {real:.1}% of the real farm and {predicted:.1}% of the simulated one was idle."
    );
    Ok(())
}

fn predict(manager: &Manager) -> Result<Figures> {
    let mut table = "submit,runtime,cores,user,name\n".to_owned();
    for Job { at, owner, batch, cores, run_time } in workload() {
        writeln!(table, "{},{run_time},{cores},{owner},{batch}", 1_800_000_000 + at)?;
    }
    let farm = format!("{NODES}x{CORES}").parse().map_err(|error: String| anyhow!(error))?;
    let trace = polder_traces::read_trace_from(table.as_bytes())?;
    let mut setup = Setup::from_trace(trace, farm)?.counting(Seconds(COUNTED_FROM), Seconds(END));
    setup.scheduler = Scheduler {
        cycle: Seconds(2),
        order: Order::FairShare,
        wide_first: false,
        ..Scheduler::default()
    };
    let measures = simulate(&setup, manager, 0, &mut |_| {})?;
    Ok((measures.idle_pct, measures.wide_wait_mean_s, measures.wide_never_started))
}

/// Runs in the sandbox, and prints the figures as JSON.
pub fn play_on_daemons(manager: &str) -> Result<()> {
    let polder = std::env::current_exe()?.with_file_name("polder");
    let pool = Pool::start(&if manager == "defrag" { defrag_config() } else { String::new() });
    let rule = if manager == "polder" {
        output_of(Command::new(&polder).args(["setup", "worker"]))
    } else {
        String::new()
    };
    for node in 1..=NODES {
        pool.add_worker(
            &format!("n{node}"),
            CORES,
            &format!("MAXJOBRETIREMENTTIME = 3600\n{rule}"),
        );
    }
    pool.wait_for_workers(NODES);
    if manager == "polder" {
        // It ends with the sandbox.
        let arguments = ["run", "--act", "--interval", "2s", "--state-dir", "/tmp/state"];
        Command::new(&polder)
            .args(arguments)
            .env("POLDER_LOG", "warn")
            .stdout(Stdio::null())
            .spawn()?;
    }

    let (clock, start) =
        (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as i64);
    let sleep_until = |at: i64| {
        std::thread::sleep(Duration::from_secs(at.unsigned_abs()).saturating_sub(clock.elapsed()))
    };
    for jobs in workload().chunk_by(|a, b| a.at == b.at) {
        sleep_until(jobs[0].at);
        let rows: String =
            jobs.iter().map(|job| format!("{} {}\n", job.batch, job.run_time)).collect();
        let names = "+JobBatchName = \"$(batch)\"\n+Seconds = $(seconds)\narguments = $(seconds)";
        pool.submit(
            jobs[0].owner,
            &format!(
                "request_cpus = {}\n{names}\nqueue batch,seconds from (\n{rows})",
                jobs[0].cores
            ),
        );
    }
    sleep_until(END);
    ensure!(pool.evictions() == 0, "a job was evicted under {manager}");
    println!("{}", serde_json::to_string(&measure(&pool, start)?)?);
    Ok(())
}

fn defrag_config() -> String {
    let Defrag { width, interval, drains_per_hour, max_draining, max_whole, .. } = DEFRAG;
    format!(
        "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\n\
         DEFRAG_INTERVAL = {}\n\
         DEFRAG_DRAINING_MACHINES_PER_HOUR = {drains_per_hour}\n\
         DEFRAG_MAX_CONCURRENT_DRAINING = {max_draining}\n\
         DEFRAG_MAX_WHOLE_MACHINES = {max_whole}\n\
         DEFRAG_WHOLE_MACHINE_EXPR = Cpus >= {width}\n\
         DEFRAG_RANK = ifThenElse(Cpus >= {width}, -10, (TotalCpus - Cpus) / ({width}.0 - Cpus))\n",
        interval.0
    )
}

fn measure(pool: &Pool, start: i64) -> Result<Figures> {
    let columns = [
        "-af",
        "ClusterId",
        "ProcId",
        "RequestCpus",
        "QDate",
        "Seconds",
        "JobCurrentStartDate ?: 0",
    ];
    // The queue first, so that a job which ends meanwhile is listed twice rather than not at all.
    let mut rows = pool.lines(&[&["condor_q", "-allusers"][..], &columns].concat());
    rows.extend(pool.lines(&[&["condor_history"][..], &columns].concat()));
    rows.sort();
    rows.dedup();
    let (from, end) = (start + COUNTED_FROM, start + END);
    let (mut busy, mut waits, mut never_started) = (0, Vec::new(), 0);
    for row in rows {
        let numbers = row.split(' ').map(str::parse).collect::<Result<Vec<i64>, _>>()?;
        let [_, _, cores, queued, seconds, started] =
            numbers[..].try_into().context("six columns")?;
        let started = if started == 0 { end } else { started.min(end) };
        busy += cores * ((started + seconds).min(end) - started.max(from)).max(0);
        if cores > 1 {
            waits.push(started - queued);
            never_started += u64::from(started == end);
        }
    }
    let capacity = (NODES as i64 * i64::from(CORES) * (end - from)) as f64;
    Ok((
        100.0 - 100.0 * busy as f64 / capacity,
        waits.iter().sum::<i64>() as f64 / waits.len() as f64,
        never_started,
    ))
}
