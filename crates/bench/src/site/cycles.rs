//! The CPU that one cycle takes: in polder, its tools and the daemons that answer them.

use std::fs::File;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use polder_lab::{Pool, as_service, output_of, wait_for};
use serde_json::Value;

use super::clones::{Clones, NODES};
use super::{cpu_seconds, daemons_cpu, own_cpu_seconds};
use crate::process::polder_program;

const JOBS: u64 = 50_000;
const INTERVAL_S: u64 = 15;
const ADDRESS: &str = "<127.0.0.1:1>";
/// In 30 s, a tenth of the nodes send their periodic update, and jobs of two hours end on 100 more.
const UPDATES_A_CYCLE: usize = 400;
const CYCLES: u32 = 4;

pub fn run() -> Result<()> {
    let clones = Clones::start(ADDRESS)?;
    let pool = &clones.pool;
    println!(
        "{NODES} nodes of 8 dynamic slots, and {JOBS} waiting jobs. CPU seconds for each cycle:"
    );
    println!(
        "  {:34} {:>8} {:>8} {:>10} {:>8} {:>8} {:>10}",
        "", "polder", "tools", "collector", "schedd", "all", "jobs seen"
    );
    let requests = "request_cpus = $INT(cores)\nrequest_memory = $INT(memory)";
    let shapes = [
        ("A few shapes", "1 + 7 * ($(Process) % 2)", "1000 + 500 * ($(Process) % 5)", "1024"),
        (
            "Each of its own shape",
            "1 + 7 * ($(Process) % 2)",
            "1000 + $(Process) % 1000",
            "1024 * (1 + $(Process) / 1000)",
        ),
    ];
    for (title, cores, memory, disk) in shapes {
        let sizes =
            format!("cores = {cores}\nmemory = {memory}\ndisk = {disk}\nrequest_disk = $INT(disk)");
        let cluster =
            pool.submit("bob", &format!("arguments = 60\n{sizes}\n{requests}\nqueue {JOBS}"));
        measure_polder(&clones, title)?;
        measure_plain_tools(pool)?;
        pool.run(&["condor_rm", &cluster.to_string()]);
        wait_for("the jobs to leave", 900, || {
            pool.lines(&["condor_q", "bob", "-af", "ProcId", "-limit", "1"]).is_empty()
        });
    }
    Ok(())
}

fn measure_polder(clones: &Clones, title: &str) -> Result<()> {
    let pool = &clones.pool;
    let polder = || -> Result<Command> {
        let mut command = as_service(polder_program()?);
        command.args([
            "--batch",
            "htcondor",
            "--state-dir",
            &format!("/tmp/state-{}", title.len()),
        ]);
        Ok(command)
    };
    let log = File::create("/tmp/polder.log")?;
    let mut daemon = polder()?
        .args(["run", "--act", "--interval", &format!("{INTERVAL_S}s")])
        .stderr(log)
        .spawn()?;
    let cpu = || -> Result<[f64; 4]> {
        let [collector, schedd] = daemons_cpu(pool)?;
        let (own, with_tools) = (own_cpu_seconds(daemon.id())?, cpu_seconds(daemon.id())?);
        Ok([own, with_tools - own, collector, schedd])
    };
    // The first cycles learn what to ask for. Each count then spans one cycle, and leaves out the
    // updates that come between two.
    let (started, mut each) = (Instant::now(), [0.0; 4]);
    let wait_until =
        |seconds: u64| sleep(Duration::from_secs(seconds).saturating_sub(started.elapsed()));
    for cycle in 3..3 + u64::from(CYCLES) {
        wait_until(cycle * INTERVAL_S - 4);
        let nodes =
            (0..UPDATES_A_CYCLE).map(|number| (cycle as usize * UPDATES_A_CYCLE + number) % NODES);
        clones.advertise(&nodes.map(|node| clones.slot(node, "")).collect::<String>())?;
        wait_until(cycle * INTERVAL_S - 1);
        let before = cpu()?;
        wait_until((cycle + 1) * INTERVAL_S - 4);
        let spent = cpu()?.into_iter().zip(before).map(|(after, before)| after - before);
        each.iter_mut().zip(spent).for_each(|(mean, spent)| *mean += spent / f64::from(CYCLES));
    }
    let status: Value = serde_json::from_str(&output_of(polder()?.args(["--json", "status"])))?;
    daemon.kill()?;
    daemon.wait()?;
    ensure!(status["stale"] == false, "polder's data was stale: {}", status["gaps"]);
    print_row(title, each, &status["farm"]["waiting_jobs"].to_string());
    Ok(())
}

/// What a script would pay that only listed the slots and the jobs, with the fewest attributes.
fn measure_plain_tools(pool: &Pool) -> Result<()> {
    let cpu = || -> Result<[f64; 4]> {
        let [collector, schedd] = daemons_cpu(pool)?;
        Ok([
            0.0,
            cpu_seconds(std::process::id())? - own_cpu_seconds(std::process::id())?,
            collector,
            schedd,
        ])
    };
    let before = cpu()?;
    for _ in 0..CYCLES {
        pool.run(&[
            "condor_status",
            "-constraint",
            "PartitionableSlot",
            "-af",
            "Name",
            "Cpus",
            "Memory",
        ]);
        pool.run(&[
            "condor_q",
            "-allusers",
            "-constraint",
            "JobStatus == 1",
            "-af",
            "RequestCpus",
            "RequestMemory",
        ]);
    }
    sleep(Duration::from_secs(1));
    let after = cpu()?;
    print_row(
        "  condor_status and condor_q alone",
        std::array::from_fn(|part| (after[part] - before[part]) / f64::from(CYCLES)),
        "",
    );
    Ok(())
}

fn print_row(title: &str, parts @ [polder, tools, collector, schedd]: [f64; 4], jobs: &str) {
    let all: f64 = parts.iter().sum();
    println!(
        "  {title:34} {polder:8.2} {tools:8.2} {collector:10.2} {schedd:8.2} {all:8.2} {jobs:>10}"
    );
}
