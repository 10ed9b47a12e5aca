//! A year of history on a farm of 10,000 nodes: the journal's size, the memory, and each page's time.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use polder_control::{
    Controller, Journal, MemoryJournal, Mode, Recorder, Report, Saved, Settings, State,
};
use polder_journal::{Lock, SqliteJournal};
use polder_model::{HoldPolicy, Policy, Seconds, Timestamp};
use polder_process::{Clock, SystemClock};
use polder_sim::{Levers, Manager, Moment, Scenario, Setup, simulate};
use polder_web::Board;

use crate::clusters;
use crate::cycle::timed;
use crate::process::own_memory;

const YEAR: Seconds = Seconds::days(365);
/// The simulated farm has 36 nodes, so each of its actions is logged this often.
const COPIES: usize = 10_000 / 36;
/// That is enough to fill the audit log, so copies from before would only be deleted again.
const COPIED_FOR: Seconds = Seconds::days(4);
const ROUNDS: usize = 9;
const PAGES: [&str; 13] = [
    "/",
    "/nodes",
    "/nodes?q=n099",
    "/node?name=n00017",
    "/queue",
    "/decisions",
    "/history?span=30d",
    "/history?span=365d",
    "/report?span=365d",
    "/history.csv?span=365d",
    "/metrics",
    "/v1/status",
    "/v1/nodes",
];

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let end = play_year(folder.path())?;
    let board = Board::new(folder.path().into(), None);
    let tools = tempfile::tempdir()?;
    let settings = Settings {
        mode: Mode::Observe,
        interval: Policy::DEFAULT_INTERVAL,
        holds: HoldPolicy::default(),
        power: Default::default(),
        cloud: Default::default(),
        drains: Default::default(),
    };
    let mut controller = Controller::start(
        clusters::prepare("slurm", tools.path())?,
        MemoryJournal(Saved::new("polder")),
        settings,
    )?;
    let cycle = controller.cycle(&SystemClock.now())?;
    let report =
        Report { at: end, fresh_at: Some(end), seen_at: Some(end), ..controller.report().clone() };
    let ((), showing) = timed(|| board.show(&report, controller.policy(), Some(cycle), &[]));
    println!(
        "{} nodes and {} waiting jobs; the loop hands a cycle over in {showing:.1?}",
        report.farm.nodes, report.farm.waiting_jobs
    );

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    polder_web::serve(listener, board)?;
    for path in ["/healthz"].into_iter().chain(PAGES) {
        let mut rounds = (0..ROUNDS).map(|_| fetch(address, path)).collect::<Result<Vec<_>>>()?;
        rounds.sort();
        let ((median, bytes), (slowest, _)) = (rounds[ROUNDS / 2], rounds[ROUNDS - 1]);
        println!(
            "  {path:24} {median:8.1?}   slowest of {ROUNDS}: {slowest:8.1?}   {:5} kB",
            bytes >> 10
        );
    }
    Ok(())
}

fn fetch(address: SocketAddr, path: &str) -> Result<(Duration, usize)> {
    let mut answer = Vec::new();
    let (read, took) = timed(|| {
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())?;
        stream.read_to_end(&mut answer)
    });
    ensure!(answer.starts_with(b"HTTP/1.1 200"), "{path} was refused");
    Ok((took, read?))
}

/// Gives the time of its last cycle.
fn play_year(folder: &Path) -> Result<Timestamp> {
    let scenario = Scenario::built_in("all-levers")
        .context("it is built in")?
        .lasting(Seconds(YEAR.0 - 60), YEAR)?;
    let mut setup = Setup::from_scenario(scenario, &Levers::default());
    setup.plays_every_cycle = true;
    let manager = Manager::polder(setup.levers.clone());
    let mut journal = SqliteJournal::open(Lock::acquire(folder)?, "polder")?.without_syncing()?;
    let mut recorder = Recorder::default();
    let mut record = |moment: &Moment| -> Result<Timestamp> {
        let (report, (cycle, policy)) =
            moment.report.zip(moment.cycle).context("a cycle failed")?;
        let copies = if YEAR.0 - moment.elapsed().0 < COPIED_FOR.0 { COPIES } else { 1 };
        let actions: Vec<_> = (0..copies).flat_map(|_| report.actions.clone()).collect();
        if !actions.is_empty() {
            let intent = journal.intend(report.at, &actions, &State::default())?;
            journal.settle(intent, &vec![Ok(()); actions.len()], &State::default())?;
        }
        for bucket in
            recorder.record(report, Some(cycle), None, cycle.plan.memory.spending(), policy)
        {
            journal.record(&bucket)?;
        }
        let (day, second) =
            ((moment.elapsed().0 + 60) / 86_400, (moment.elapsed().0 + 60) % 86_400);
        if second < 60 && [30, 120, 210, 300, 365].contains(&day) {
            let sizes = fs::read_dir(folder)?.map(|file| Ok(file?.metadata()?.len()));
            println!(
                "{day:3} {:>8} {:6} MB",
                own_memory("VmRSS")?,
                sizes.sum::<Result<u64>>()? >> 20
            );
        }
        Ok(report.at)
    };
    println!("Day   Memory   Journal");
    let mut outcome = Ok(Timestamp::default());
    simulate(&setup, &manager, 1, &mut |moment| {
        if outcome.is_ok() {
            outcome = record(moment);
        }
    })?;
    outcome
}
