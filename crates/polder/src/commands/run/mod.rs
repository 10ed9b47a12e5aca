//! `polder run`: the daemon. It runs a cycle at each interval, and answers requests between them.

mod service;
mod words;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use polder_batch::Adapter;
use polder_batch::slurm::Waker;
use polder_cloud::Clouds;
use polder_control::{BatchErrorKind, Controller, CycleError, Mode, Recorder, SystemClock};
use polder_journal::{Lock, SqliteJournal};
use polder_power::Drivers;
use polder_web::Board;
use sd_notify::NotifyState;
use tracing::{error, info, warn};

pub use self::service::{stop_flag, tell};
use super::{requests, why};
use crate::cli::Run;
use crate::config::{BatchSystem, Config};
use crate::output::{Output, start_log};
use crate::socket::{Call, Server};

pub type Loop = Controller<Box<dyn Adapter>, SqliteJournal>;

enum Event {
    Call(Call),
    Reload,
    Stop,
}

struct Daemon<'a> {
    arguments: &'a Run,
    load: &'a dyn Fn() -> Result<Config>,
    /// The dashboard reads it too, to ask about jobs.
    config: Arc<Mutex<Arc<Config>>>,
    stop: Arc<AtomicBool>,
    board: Arc<Board>,
    recorder: Recorder,
    has_seen_pool: bool,
}

pub fn run(arguments: &Run, load: &dyn Fn() -> Result<Config>, output: Output) -> Result<()> {
    let config = Arc::new(prepare(load()?, arguments)?);
    start_log(output);
    let (stop, (sender, events)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    service::watch_signals(stop.clone(), sender.clone())?;
    let mut controller = open_loop(&config, mode(arguments), stop.clone())?;
    let listener = config
        .dashboard
        .listen
        .0
        .map(polder_web::listen)
        .transpose()
        .map_err(anyhow::Error::msg)?;
    let _server =
        Server::start(&config.state_dir, move |call| drop(sender.send(Event::Call(call))))?;

    let shared = Arc::new(Mutex::new(config.clone()));
    let for_dashboard = shared.clone();
    let explain = move |job: &str| {
        why::in_words(job, &current(&for_dashboard)).map_err(|it| format!("{it:#}"))
    };
    let board = Board::new(config.state_dir.clone(), Some(Box::new(explain)));
    words::started(&controller, &config, arguments.act);
    if let Some(listener) = listener {
        info!("the dashboard is at http://{}/", listener.local_addr()?);
        polder_web::serve(listener, board.clone()).context("cannot start the dashboard")?;
    }
    tell(&[NotifyState::Ready]);
    if arguments.act
        && let Err(error) = controller.end_lasting_holds()
    {
        warn!("cannot end what an earlier run may have left held: {error}");
    }

    let mut daemon = Daemon {
        arguments,
        load,
        config: shared,
        stop,
        board,
        recorder: Recorder::default(),
        has_seen_pool: false,
    };
    while !daemon.stop.load(Ordering::Relaxed) {
        let next_cycle = Instant::now() + controller.policy().interval.to_std();
        daemon.cycle(&mut controller)?;
        if let Some(Event::Reload) = wait(&mut controller, &events, next_cycle) {
            controller = daemon.reload(controller)?;
        }
    }
    daemon.finish(controller)
}

fn mode(arguments: &Run) -> Mode {
    if arguments.act { Mode::Act } else { Mode::Observe }
}

fn current(config: &Mutex<Arc<Config>>) -> Arc<Config> {
    config.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

fn prepare(mut config: Config, arguments: &Run) -> Result<Config> {
    config.interval = arguments.interval.unwrap_or(config.interval);
    config.dashboard.listen = arguments.listen.unwrap_or(config.dashboard.listen);
    // With half of its drivers working, polder could put machines to sleep and never wake them.
    if arguments.act
        && let Some((_, fault)) = config.problems().find(|it| it.1.is_fault)
    {
        bail!("{}; {}", fault.what, fault.mend);
    }
    Ok(config)
}

/// Answers requests until the next cycle is due, or something else happens.
fn wait(controller: &mut Loop, events: &Receiver<Event>, next_cycle: Instant) -> Option<Event> {
    loop {
        let left = next_cycle.saturating_duration_since(Instant::now());
        match events.recv_timeout(left.min(service::feed_watchdog())) {
            Ok(Event::Call(call)) => {
                let reply = requests::carry_out(controller, call.request);
                call.reply(&reply);
                if controller.is_restoring() {
                    return None;
                }
            }
            Ok(other) => return Some(other),
            Err(_) if Instant::now() >= next_cycle => return None,
            Err(_) => {}
        }
    }
}

impl Daemon<'_> {
    fn cycle(&mut self, controller: &mut Loop) -> Result<()> {
        let cycle = match controller.cycle(&SystemClock) {
            // Waiting mends a pool that is down, but not tools that were never there.
            Err(CycleError::Batch(error))
                if error.kind == BatchErrorKind::NotInstalled && !self.has_seen_pool =>
            {
                return Err(error.into());
            }
            // The loop has logged any other error, and the next cycle tries again.
            outcome => outcome.ok(),
        };
        let stretch = cycle
            .as_ref()
            .map(|it| self.recorder.record(it, controller.report(), controller.policy()));
        // A journal that cannot be written stops the next cycle, and is reported then.
        let _ = stretch.as_ref().map(|stretch| controller.journal_mut().record(stretch));
        self.board.show(controller.report(), controller.policy(), cycle.zip(stretch.as_ref()));
        if stretch.is_some() && !std::mem::replace(&mut self.has_seen_pool, true) {
            words::first_look(controller);
        }
        Ok(())
    }

    /// The new loop takes over from the journal, as after a restart, so holds and machines stay.
    fn reload(&mut self, mut controller: Loop) -> Result<Loop> {
        let now = NotifyState::monotonic_usec_now().into_iter();
        tell(&now.chain([NotifyState::Reloading]).collect::<Vec<_>>());
        let old = current(&self.config);
        let attempt = (self.load)().and_then(|new| {
            let mut new = prepare(new, self.arguments)?;
            new.batch = new.batch.or(old.batch_system().ok());
            // With other properties, nodes that are held could not be moved back.
            let fixed = |it: &Config| {
                let properties = (it.pbs.ordinary_property.clone(), it.pbs.wide_property.clone(), it.pbs.resource.clone());
                (it.state_dir.clone(), it.dashboard.listen, it.batch_system().ok(), properties)
            };
            ensure!(fixed(&new) == fixed(&old), "state_dir, batch, dashboard.listen and the properties under [pbs] change only at a restart");
            let parts = Parts::new(&new, self.stop.clone())?;
            controller.save_forecasts()?;
            Ok((parts, new))
        });
        match attempt {
            Ok((parts, new)) => {
                controller = parts.start(&new, controller.into_parts().1, mode(self.arguments))?;
                *self.config.lock().unwrap_or_else(PoisonError::into_inner) = new.into();
                info!("the config has been read again");
            }
            Err(cause) => error!("the old config stays, since the new one is wrong: {cause:#}"),
        }
        tell(&[NotifyState::Ready]);
        Ok(controller)
    }

    fn finish(self, mut controller: Loop) -> Result<()> {
        tell(&[NotifyState::Stopping]);
        if let Err(error) = controller.save_forecasts() {
            warn!("{error}");
        }
        if self.arguments.act {
            // The flag would end the very calls that clear up.
            self.stop.store(false, Ordering::Relaxed);
            let ended = controller.end_lasting_holds();
            self.stop.store(true, Ordering::Relaxed);
            words::left_behind(&controller, current(&self.config).batch_system()?);
            if ended
                .context("nodes may still be held, and that does not lapse; run `polder release`")?
            {
                info!("the nodes that were held have their properties back");
            }
        }
        info!("stopped");
        Ok(())
    }
}

/// All of a loop that a wrong config could keep from being made.
struct Parts {
    system: BatchSystem,
    pool: Box<dyn Adapter>,
    clouds: Clouds,
    stop: Arc<AtomicBool>,
}

impl Parts {
    fn new(config: &Config, stop: Arc<AtomicBool>) -> Result<Self> {
        let system = config.batch_system()?;
        Ok(Self {
            system,
            pool: config.pool(stop.clone())?,
            clouds: config.clouds(system, stop.clone())?,
            stop,
        })
    }

    fn start(self, config: &Config, journal: SqliteJournal, mode: Mode) -> Result<Loop> {
        let Self { system, pool, clouds, stop } = self;
        let controller = Controller::start(pool, journal, config.loop_settings(system, mode))?
            .with_cloud(clouds);
        Ok(match system {
            BatchSystem::Slurm => controller.with_power(Waker::new(&config.slurm, stop)),
            _ => controller.with_power(Drivers::new(&config.power, stop)),
        })
    }
}

/// Takes the state folder's lock, and recovers what the last run left there.
pub fn open_loop(config: &Config, mode: Mode, stop: Arc<AtomicBool>) -> Result<Loop> {
    let parts = Parts::new(config, stop)?;
    parts.start(config, SqliteJournal::open(Lock::acquire(&config.state_dir)?)?, mode)
}
