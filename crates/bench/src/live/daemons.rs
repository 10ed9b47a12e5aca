//! Plays a workload on real daemons, inside the sandbox.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use polder_lab::{Pool, SIGNING_KEY, Slurm, output_of};
use polder_sim::Defrag;

use super::{CORES, COUNTED_FROM, CYCLE, DEFRAG, END, Figures, Job, NODES, workload};
use crate::process::polder_program;

/// A job's cores, when it was queued, its run time, and when it started or else 0.
type Row = [i64; 4];

/// Prints the figures as JSON.
pub fn play_on_daemons(system: &str, manager: &str, seed: u64) -> Result<()> {
    let jobs = workload(system, seed);
    let (start, rows) = if system == "slurm" {
        on_slurm(manager, &jobs, ("", Job::time_limit_minutes))
    } else {
        on_htcondor(manager, &jobs)
    }?;
    println!("{}", serde_json::to_string(&measure(start, &rows))?);
    Ok(())
}

fn polder() -> Result<Command> {
    Ok(Command::new(polder_program()?))
}

/// Submits the jobs on time, waits for the end, and gives the time of the start.
fn play(manager: &str, system: &str, jobs: &[Job], submit: impl Fn(&[Job])) -> Result<i64> {
    if manager == "polder" {
        std::fs::write(
            "/tmp/polder.toml",
            format!("batch = '{system}'\ninterval = '{CYCLE}'\nholds.enabled = true"),
        )?;
        // It ends with the sandbox.
        polder()?
            .args(["run", "--act", "--config", "/tmp/polder.toml", "--state-dir", "/tmp/state"])
            .env("POLDER_LOG", "warn")
            .stdout(Stdio::null())
            .spawn()?;
    }
    let (clock, start) =
        (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as i64);
    let sleep_until = |at: i64| {
        std::thread::sleep(Duration::from_secs(at.unsigned_abs()).saturating_sub(clock.elapsed()))
    };
    for jobs in jobs.chunk_by(|a, b| a.at == b.at) {
        sleep_until(jobs[0].at);
        submit(jobs);
    }
    sleep_until(END);
    Ok(start)
}

fn on_htcondor(manager: &str, jobs: &[Job]) -> Result<(i64, Vec<Row>)> {
    let pool = Pool::start(&if manager == "defrag" { defrag_config() } else { String::new() });
    let rule = match manager {
        "polder" => output_of(polder()?.args(["setup", "worker"])),
        // condor_defrag connects to the worker, which needs the key to check its token.
        "defrag" => SIGNING_KEY.to_owned(),
        _ => String::new(),
    };
    for node in 1..=NODES {
        pool.add_worker(
            &format!("n{node}"),
            CORES,
            &format!("MAXJOBRETIREMENTTIME = 3600\n{rule}"),
        );
    }
    pool.wait_for_workers(NODES);
    let start = play(manager, "htcondor", jobs, |jobs| {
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
    })?;
    ensure!(pool.evictions() == 0, "a job was evicted under {manager}");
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
    let mut lines = pool.lines(&[&["condor_q", "-allusers"][..], &columns].concat());
    lines.extend(pool.lines(&[&["condor_history"][..], &columns].concat()));
    lines.sort();
    lines.dedup();
    Ok((start, lines.iter().map(|line| row(line.split(' ').skip(2))).collect::<Result<_>>()?))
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

pub(super) fn on_slurm(
    manager: &str,
    jobs: &[Job],
    (config, minutes): (&str, impl Fn(&Job) -> i64),
) -> Result<(i64, Vec<Row>)> {
    let slurm = Slurm::start(&[CORES; NODES], &format!("MinJobAge=3600\n{config}"));
    let start = play(manager, "slurm", jobs, |jobs| {
        for job @ Job { owner, batch, cores, run_time, .. } in jobs {
            slurm.submit(
                owner,
                &format!("-J {batch} -c {cores} -t {} --comment {run_time}", minutes(job)),
                *run_time as u32,
            );
        }
    })?;
    let listing = slurm.run("SLURM_TIME_FORMAT=%s squeue -h -t all -o '%T %C %V %k %S'");
    let read = |line: &str| {
        let cells: Vec<&str> = line.split(' ').collect();
        let [state, cores, queued, seconds, started] =
            cells[..].try_into().context("five columns")?;
        ensure!(
            ["PENDING", "RUNNING", "COMPLETING", "COMPLETED"].contains(&state),
            "a job is {state} under {manager}"
        );
        row([cores, queued, seconds, if state == "PENDING" { "0" } else { started }].into_iter())
    };
    Ok((start, listing.lines().map(read).collect::<Result<_>>()?))
}

fn row<'a>(cells: impl Iterator<Item = &'a str>) -> Result<Row> {
    cells.map(str::parse).collect::<Result<Vec<i64>, _>>()?[..].try_into().context("four numbers")
}

pub(super) fn measure(start: i64, rows: &[Row]) -> Figures {
    let (from, end) = (start + COUNTED_FROM, start + END);
    let (mut busy, mut waits, mut never_started) = (0, Vec::new(), 0);
    for &[cores, queued, seconds, started] in rows {
        let started = if started == 0 { end } else { started.min(end) };
        busy += cores * ((started + seconds).min(end) - started.max(from)).max(0);
        if cores > 1 {
            waits.push(started - queued);
            never_started += u32::from(started == end);
        }
    }
    let capacity = (NODES as i64 * i64::from(CORES) * (end - from)) as f64;
    [
        100.0 - 100.0 * busy as f64 / capacity,
        waits.iter().sum::<i64>() as f64 / waits.len() as f64,
        never_started.into(),
    ]
}
