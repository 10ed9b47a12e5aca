//! `polder run`: the daemon. It runs a cycle at each interval, and answers requests between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use anyhow::{Context, Result};
use polder_batch::Adapter;
use polder_batch::slurm::Waker;
use polder_control::{BatchErrorKind, Controller, CycleError, Mode, SystemClock};
use polder_journal::{Lock, SqliteJournal};
use polder_model::{MachineState, Seconds, count};
use polder_power::Drivers;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::{info, warn};

use super::requests;
use crate::config::{BatchSystem, Config};
use crate::output::start_log;
use crate::socket::{Call, Server};

pub type Loop = Controller<Box<dyn Adapter>, SqliteJournal>;

enum Event {
    Call(Call),
    Stop,
}

pub fn run(mut config: Config, act: bool, interval: Option<Seconds>) -> Result<()> {
    config.interval = interval.unwrap_or(config.interval);
    // With half of its drivers working, polder could put machines to sleep and never wake them.
    if act && let Some(fault) = config.problems().find(|it| it.1.is_fault).map(|it| it.1) {
        anyhow::bail!("{}; {}", fault.what, fault.mend);
    }
    start_log();
    let stop = Arc::new(AtomicBool::new(false));
    let (sender, events) = mpsc::channel();
    watch_signals(stop.clone(), sender.clone())?;
    let mut controller =
        open_loop(&config, if act { Mode::Act } else { Mode::Observe }, stop.clone())?;
    let _server =
        Server::start(&config.state_dir, move |call| drop(sender.send(Event::Call(call))))?;

    let (owner, folder) = (&controller.policy().owner, config.state_dir.display());
    if act {
        info!("acting every {} as {owner}; the journal is in {folder}", config.interval);
    } else {
        info!(
            "observing every {}; nothing changes without --act; the journal is in {folder}",
            config.interval
        );
    }
    if act && let Err(error) = controller.end_lasting_holds() {
        warn!("cannot end what an earlier run may have left held: {error}");
    }
    let mut has_seen_pool = false;
    while !stop.load(Ordering::Relaxed) {
        let next_cycle = Instant::now() + config.interval.to_std();
        match controller.cycle(&SystemClock) {
            // Waiting mends a pool that is down, but not tools that were never there.
            Err(CycleError::Batch(error))
                if error.kind == BatchErrorKind::NotInstalled && !has_seen_pool =>
            {
                return Err(error.into());
            }
            Ok(_) if !has_seen_pool => {
                has_seen_pool = true;
                greet(&controller);
            }
            // The loop has logged it, and the next cycle tries again.
            Ok(_) | Err(_) => {}
        }
        while let Ok(Event::Call(call)) =
            events.recv_timeout(next_cycle.saturating_duration_since(Instant::now()))
        {
            let reply = requests::carry_out(&mut controller, call.request);
            call.reply(&reply);
            if controller.is_restoring() {
                break;
            }
        }
    }

    if let Err(error) = controller.save_forecasts() {
        warn!("{error}");
    }
    // The flag would end the very calls that clear up.
    stop.store(false, Ordering::Relaxed);
    let ended = if act { controller.end_lasting_holds() } else { Ok(false) };
    stop.store(true, Ordering::Relaxed);
    match controller.report().holds.len() {
        _ if ended == Ok(true) => {
            info!("stopped; the nodes that it held have their properties back")
        }
        holds if act && holds > 0 && ended.is_ok() => info!(
            "stopped; {} will lapse within {} unless a restart adopts them",
            count(holds, "hold"),
            controller.policy().lease()
        ),
        _ => info!("stopped"),
    }
    let machines = controller.report().machines.iter();
    let asleep = machines.filter(|it| matches!(it.state, MachineState::Asleep { .. })).count();
    if act && asleep > 0 && config.batch_system()? != BatchSystem::Slurm {
        info!(
            "nothing wakes the {} now; `polder release` wakes those that polder put to sleep",
            count(asleep, "sleeping machine")
        );
    }
    match controller.report().cloud.as_ref().map_or(0, |cloud| cloud.rentals.len()) {
        rented if act && rented > 0 => info!(
            "{} left; workers end themselves, and a restart or `polder release` deletes what remains",
            count(rented, "rented machine")
        ),
        _ => {}
    }
    ended
        .map(drop)
        .context("nodes may still be held, and that does not lapse; run `polder release`")
}

/// Takes the state folder's lock, and recovers what the last run left there.
pub fn open_loop(config: &Config, mode: Mode, stop: Arc<AtomicBool>) -> Result<Loop> {
    let system = config.batch_system()?;
    let (pool, clouds) = (config.pool(stop.clone())?, config.clouds(system, stop.clone())?);
    let journal = SqliteJournal::open(Lock::acquire(&config.state_dir)?)?;
    let controller =
        Controller::start(pool, journal, config.loop_settings(system, mode))?.with_cloud(clouds);
    Ok(match system {
        BatchSystem::Slurm => controller.with_power(Waker::new(&config.slurm, stop)),
        _ => controller.with_power(Drivers::new(&config.power, stop)),
    })
}

fn watch_signals(stop: Arc<AtomicBool>, events: Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("cannot handle signals")?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            // The flag also ends any tool that the loop is waiting for.
            stop.store(true, Ordering::Relaxed);
            let _ = events.send(Event::Stop);
        }
    });
    Ok(())
}

fn greet(controller: &Loop) {
    let report = controller.report();
    let farm = &report.farm;
    let waiting = count(farm.waiting_jobs, "job");
    info!(
        "the pool has {} with {}; {waiting} waiting",
        count(farm.nodes, "node"),
        count(farm.cores, "core")
    );
    if report.paused {
        warn!("polder is paused; run `polder resume` to let it act");
    }
}
