//! The time and memory of one cycle on a very large pool, from saved tool output.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use polder_batch::htcondor::{SavedPower, snapshot_from_saved};
use polder_model::{Action, FinishedJob, HoldPolicy, Policy, PowerPolicy, Seconds, Snapshot};
use polder_plan::{Forecasts, Memory, check, plan};

use crate::process::own_memory;

/// Holds are placed a hundred to a cycle, so it takes this many for the planner to carry its most.
const CYCLES: usize = 120;

/// Every machine is managed and none comes up, so wakes, retries and back-offs pile up.
const SLEEPERS: &str =
    r#"machines = [{ names = ["*"], sleep = "htcondor", watts = { idle = 200 } }]"#;

pub fn run(folder: &Path, is_asleep: bool) -> Result<()> {
    let power: PowerPolicy = toml::from_str(if is_asleep { SLEEPERS } else { "" })?;
    let managed = SavedPower::new(&power, Vec::new(), Vec::new())?;
    let (status, queue) =
        (std::fs::read(folder.join("status.json"))?, std::fs::read(folder.join("queue.json"))?);
    let (snapshot, reading) = timed(|| snapshot_from_saved(&status, &queue, None, managed));
    let mut snapshot = snapshot?;
    let mut forecasts = trained(&snapshot);
    let policy = Policy {
        cloud: Default::default(),
        drains: Default::default(),
        owner: "bench".into(),
        interval: Policy::DEFAULT_INTERVAL,
        holds: HoldPolicy::default(),
        power,
    };

    let mut memory = Memory::default();
    let mut wakes = 0;
    let (mut planning, mut rest) = (Vec::new(), Vec::new());
    for _ in 0..CYCLES {
        snapshot.taken_at = snapshot.taken_at + policy.interval;
        let now = snapshot.taken_at;
        let ((), learning) = timed(|| forecasts.learn(&snapshot, Seconds::hours(1)));
        let (plan, took) = timed(|| plan(&snapshot, &memory, &forecasts, &policy, now));
        let (violations, checking) = timed(|| check(&snapshot, &memory, &plan, &policy, now));
        ensure!(violations.is_empty(), "a plan broke a promise: {violations:?}");
        wakes += plan
            .decisions
            .iter()
            .filter(|decision| matches!(decision.action, Action::Wake(_)))
            .count();
        memory = plan.memory;
        planning.push(took);
        rest.push(learning + checking);
    }
    let peak = own_memory("VmHWM")?;
    // Last, so that its memory is not counted.
    let (parsed, baseline) = timed(|| {
        [&status, &queue].map(|bytes| serde_json::from_slice::<serde_json::Value>(bytes).is_ok())
    });
    ensure!(parsed == [true; 2], "the input is not JSON");

    planning.sort();
    rest.sort();
    let (median, slowest) = (planning[CYCLES / 2], planning[CYCLES - 1]);
    let jobs: u64 = snapshot.demand.iter().map(|demand| demand.count).sum();
    println!(
        "{} nodes, {} cores, {} managed machines, {jobs} idle jobs in {} groups; {} MB of JSON; \
         {wakes} wakes, and {} holds at the end",
        snapshot.nodes.len(),
        snapshot.total_cores(),
        snapshot.machines.len(),
        snapshot.demand.len(),
        (status.len() + queue.len()) >> 20,
        memory.holds().count()
    );
    println!(
        "  parse and match   {reading:8.2?}   (serde_json alone takes {baseline:.2?} to parse it)"
    );
    println!(
        "  plan              {median:8.1?}   (median of {CYCLES} cycles; the slowest took {slowest:.1?})"
    );
    println!("  learn and check   {:8.1?}", rest[CYCLES / 2]);
    println!(
        "  one cycle         {:8.2?}   peak memory {peak}",
        reading + median + rest[CYCLES / 2]
    );
    Ok(())
}

/// Forecasts for every class, from minutes to hours, so that backfill is planned too.
pub fn trained(snapshot: &Snapshot) -> Forecasts {
    let history = snapshot.job_classes.iter().enumerate().flat_map(|(index, class)| {
        let typical = 300 << (index % 7);
        let run_times = (30..70).map(move |step| Seconds(typical * step / 50));
        run_times.map(|run_time| FinishedJob {
            class: class.clone(),
            ended: snapshot.taken_at,
            run_time,
        })
    });
    let mut forecasts = Forecasts::default();
    forecasts.learn_history(&history.collect::<Vec<_>>(), snapshot);
    forecasts
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
