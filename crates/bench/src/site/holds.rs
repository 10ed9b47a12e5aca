//! Holds at full size: with workers that hang, their load on the collector, and their delay.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use polder_batch::Adapter;
use polder_batch::htcondor::{HtCondor, Settings, worker_config};
use polder_control::{Batch, Controller, MemoryJournal, Mode, Saved};
use polder_lab::{Pool, SERVICE_TOOLS, output_of};
use polder_model::{Action, Hold, HoldPolicy, Policy, Seconds};
use polder_process::{Clock, SystemClock};

use super::clones::{self, Clones, NODES};
use super::daemons_cpu;
use crate::cycle::timed;

const HOLDS: usize = 200;
const INTERVAL: Seconds = Seconds(5);
/// More than a hold's lease of 20 intervals.
const CYCLES: usize = 30;
const FETCHES: u32 = 2000;

fn adapter(policy: &HoldPolicy, interval: Seconds) -> HtCondor {
    let settings = Settings { tools_dir: Some(SERVICE_TOOLS.into()), ..Settings::default() };
    let mut pool = HtCondor::new(settings, Default::default()).with_holds(policy, interval);
    pool.outpace_hanging_daemons();
    pool
}

pub fn with_hanging_workers() -> Result<()> {
    // Every copy's address takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let address = format!("<{}>", silent.local_addr()?);
    let clones = Clones::start(&address)?;
    clones.pool.submit(
        "bob",
        &format!(
            "arguments = 60\nrequest_cpus = 8\nrequirements = Machine != \"model.test\"\nqueue {}",
            HOLDS * 5
        ),
    );
    let holds: HoldPolicy =
        toml::from_str(&format!("max_nodes = {HOLDS}\nmax_idle_cores = '100%'"))?;
    let settings = polder_control::Settings {
        mode: Mode::Act,
        interval: INTERVAL,
        holds,
        power: Default::default(),
        cloud: Default::default(),
        drains: Default::default(),
    };
    let mut controller = Controller::start(
        adapter(&settings.holds, INTERVAL),
        MemoryJournal(Saved::new("bench")),
        settings,
    )?;
    let (mut slowest, is_over) = (Duration::ZERO, AtomicBool::new(false));
    let (healthy, lapses) = thread::scope(|scope| {
        let workers = scope.spawn(|| play_workers(&clones, &is_over));
        for number in 0..CYCLES {
            let (outcome, took) = timed(|| controller.cycle(&SystemClock));
            slowest = slowest.max(took);
            if let Err(error) = outcome {
                println!("  cycle {number} failed: {error}");
            }
            sleep(INTERVAL.to_std().saturating_sub(took));
        }
        is_over.store(true, Ordering::Relaxed);
        workers.join().map_err(|_| anyhow::anyhow!("the workers failed"))?
    })?;
    println!(
        "{HOLDS} holds on {NODES} nodes, of which every second hangs, for {CYCLES} cycles of {INTERVAL}:"
    );
    println!(
        "  the slowest cycle took {slowest:.1?}; {lapses} of {healthy} healthy holds lapsed or were dropped"
    );
    controller.report().faults.iter().for_each(|fault| println!("  polder says: {fault}"));
    collector_load(&clones.pool)
}

/// Stands in for the fetch script of every second copy that gets one of the first holds. Returns how
/// many those were, and how many of their holds were ever missing or lapsed.
fn play_workers(clones: &Clones, is_over: &AtomicBool) -> Result<(usize, usize)> {
    let key = |number: usize| {
        format!(
            "Hold_{}",
            format!("@{}", clones::name(number))
                .bytes()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        )
    };
    let numbers: BTreeMap<_, _> = (0..NODES).map(|number| (key(number), number)).collect();
    let (mut is_healthy, mut shown, mut lapsed) =
        (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    while !is_over.load(Ordering::Relaxed) {
        let ad = clones.pool.run(&["condor_status", "-subsystem", "PolderHolds", "-long"]);
        let records = ad.lines().filter_map(|line| line.split_once(" = \""));
        let records: BTreeMap<_, _> =
            records.filter_map(|(key, record)| Some((*numbers.get(key)?, record))).collect();
        let mut ads = String::new();
        for (number, record) in &records {
            let next = is_healthy.len();
            if *is_healthy.entry(*number).or_insert(next % 2 == 0 && next < HOLDS)
                && shown.insert(*number, record.to_string()).as_deref() != Some(record)
            {
                let settings = record.trim_end_matches('"').replace("\\\"", "\"");
                let settings: Vec<_> = settings.split(';').skip(1).collect();
                ads += &clones.slot(*number, &(settings.join("\n") + "\n"));
            }
        }
        let until = |number| records.get(number)?.split(' ').next()?.parse::<i64>().ok();
        lapsed.extend(
            shown.keys().filter(|number| until(*number) <= Some(SystemClock.now().0)).copied(),
        );
        if !ads.is_empty() {
            clones.advertise(&ads)?;
        }
        sleep(Duration::from_secs(1));
    }
    Ok((shown.len(), lapsed.len()))
}

/// Two cores cannot run the tools of 3,000 workers at their true rate, so one fetch is timed.
fn collector_load(pool: &Pool) -> Result<()> {
    let mut condor = adapter(&HoldPolicy::default(), Policy::DEFAULT_INTERVAL);
    let until = condor.observe(SystemClock.now())?.taken_at + Seconds(900);
    let hold = |number| Action::Hold {
        node: clones::name(NODES - 1 - number).into(),
        hold: Hold { until, ..Hold::default() },
    };
    condor
        .apply("bench", &(0..HOLDS).map(hold).collect::<Vec<_>>())
        .into_iter()
        .collect::<Result<(), _>>()?;
    let ad = pool.run(&["condor_status", "-subsystem", "PolderHolds", "-long"]);
    let interval_of = |start: &str| -> Result<f64> {
        let record =
            ad.lines().find(|line| line.starts_with(start)).context("the ad lacks a record")?;
        Ok(record.split([' ', ';']).nth(3).context("the record has no interval")?.parse()?)
    };
    let rate =
        (NODES - HOLDS) as f64 / interval_of("Others")? + HOLDS as f64 / interval_of("Hold_")?;
    println!(
        "The collector's load from {NODES} workers, {HOLDS} of them held, at {rate:.0} fetches a second:"
    );
    let anonymous = ["NEGOTIATION", "AUTHENTICATION", "ENCRYPTION", "INTEGRITY"]
        .map(|level| (format!("_CONDOR_SEC_CLIENT_{level}"), "NEVER"));
    for (title, settings) in
        [("where anyone may read", &anonymous[..]), ("where reading needs a login", &[])]
    {
        let mut fetch = Command::new("condor_status");
        fetch
            .args(["-subsystem", "PolderHolds", "-limit", "9", "-af", "Hold_00 ?: Others ?: \"\""])
            .envs(settings.iter().cloned());
        let before = daemons_cpu(pool)?[0];
        (0..FETCHES).try_for_each(|_| {
            output_of(&mut fetch).starts_with("0 ").then_some(()).context("a fetch failed")
        })?;
        let each = (daemons_cpu(pool)?[0] - before) / f64::from(FETCHES);
        println!("  {title:28} {:.2} ms each, {:.3} of a core", each * 1000.0, each * rate);
    }
    Ok(())
}

pub fn delay() -> Result<()> {
    const WORKERS: usize = 8;
    let pool = Pool::start("");
    let rule = format!("POLDER_FETCH_INTERVAL = 25\nUPDATE_INTERVAL = 300\n{}", worker_config());
    (0..WORKERS).for_each(|number| pool.add_worker(&format!("n{number}"), 4, &rule));
    pool.wait_for_workers(WORKERS);
    let mut condor = adapter(&HoldPolicy::default(), Policy::DEFAULT_INTERVAL);
    let (mut placing, mut releasing) = (Vec::new(), Vec::new());
    for round in 0..3 {
        sleep(Duration::from_secs(1 + round * 7));
        let seen = condor.observe(SystemClock.now())?;
        let hold = Hold { until: seen.taken_at + Seconds(600), ..Hold::default() };
        let nodes = || seen.nodes.iter().map(|node| node.name.clone());
        let holds: Vec<_> = nodes().map(|node| Action::Hold { node, hold: hold.clone() }).collect();
        let releases: Vec<_> = nodes().map(|node| Action::Release { node }).collect();
        for (actions, shows_it, delays) in [
            (holds, "PolderHoldUntil > 0", &mut placing),
            (releases, "PolderHoldUntil == 0", &mut releasing),
        ] {
            let (began, earlier) = (Instant::now(), delays.len());
            condor.apply("bench", &actions).into_iter().collect::<Result<(), _>>()?;
            while delays.len() < earlier + WORKERS {
                ensure!(
                    began.elapsed() < Duration::from_secs(120),
                    "a worker never showed its hold"
                );
                let shown =
                    pool.lines(&["condor_status", "-constraint", shows_it, "-af", "Name"]).len();
                delays.resize(earlier + shown.max(delays.len() - earlier), began.elapsed());
                sleep(Duration::from_millis(100));
            }
        }
    }
    println!(
        "From a decision until the worker has applied it and told the collector, at an interval of {}:",
        Policy::DEFAULT_INTERVAL
    );
    for (title, mut delays) in [("a new hold", placing), ("a release", releasing)] {
        delays.sort();
        println!(
            "  {title:12} median {:.1?}, longest {:.1?}, of {}",
            delays[delays.len() / 2],
            delays[delays.len() - 1],
            delays.len()
        );
    }
    Ok(())
}
