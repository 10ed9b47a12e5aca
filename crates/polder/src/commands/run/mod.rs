//! `polder run`: the daemon. It runs a cycle at each interval, and cuts one short for a request.

mod history;
mod privacy;
mod service;
mod words;

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use polder_batch::Adapter;
use polder_batch::slurm::Waker;
use polder_cloud::Clouds;
use polder_control::{Controller, CycleError, Mode};
use polder_journal::SqliteJournal;
use polder_power::Drivers;
use polder_process::{CallErrorKind, SystemClock};
use polder_web::Board;
use sd_notify::NotifyState;
use tracing::{error, info, warn};

pub use self::history::History;
use self::privacy::Privacy;
pub use self::service::{Flags, stop_flag, tell};
use super::roll::Supervisor;
use super::{requests, why};
use crate::cli::Run;
use crate::config::{BatchSystem, Config};
use crate::notify::Notifier;
use crate::output::{Output, start_log};
use crate::socket::{Reply, Request, Server};

pub type Loop = Controller<Box<dyn Adapter>, SqliteJournal>;

enum Event {
    Call(Request, Sender<Reply>),
    Reload,
    Stop,
}

struct Daemon<'a> {
    arguments: &'a Run,
    load: &'a dyn Fn() -> Result<Config>,
    /// The dashboard reads it too, to ask about jobs.
    config: Arc<Mutex<Arc<Config>>>,
    flags: Flags,
    board: Arc<Board>,
    history: History,
    privacy: Privacy,
    notifier: Notifier,
    events: Sender<Event>,
    server: Option<Server>,
    has_seen_pool: bool,
}

pub fn run(arguments: &Run, load: &dyn Fn() -> Result<Config>, output: Output) -> Result<()> {
    let config = Arc::new(prepare(load()?, arguments)?);
    start_log(output);
    let (flags, (sender, events)) = (Flags::default(), mpsc::channel());
    service::watch_signals(flags.clone(), sender.clone())?;
    let privacy = Privacy::new(&config)?;
    let mut controller = open_loop(&config, mode(arguments), flags.clone())?;
    note_config(&mut controller, &config, arguments)?;
    ensure_all_is_managed(&controller, &config)?;
    let listener = config
        .dashboard
        .listen
        .0
        .map(polder_web::listen)
        .transpose()
        .map_err(anyhow::Error::msg)?;
    let server = listen(&config, &sender, &flags)?;

    let shared = Arc::new(Mutex::new(config.clone()));
    let for_dashboard = shared.clone();
    let explain = move |job: &str| {
        why::in_words(job, &current(&for_dashboard)).map_err(|it| format!("{it:#}"))
    };
    let board = Board::new(config.state_dir.clone(), Some(Box::new(explain)));
    privacy.enforce(&mut controller, &board);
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
        flags,
        board,
        history: History::resume(&mut controller)?,
        privacy,
        notifier: Notifier::start(&config.state_dir),
        events: sender,
        server: Some(server),
        has_seen_pool: false,
    };
    while !daemon.flags.stop.load(Ordering::Relaxed) {
        let next_cycle = Instant::now() + controller.policy().interval.to_std();
        if let Err(error) = daemon.keep_state_folder(&mut controller) {
            // Whoever has the folder now has the holds too.
            return Err(error.context("polder stops, as it could no longer keep its limits"));
        }
        daemon.cycle(&mut controller)?;
        if let Some(Event::Reload) = wait(&mut controller, &events, &daemon.flags, next_cycle) {
            controller = daemon.reload(controller)?;
        }
    }
    daemon.finish(controller)
}

fn listen(config: &Config, events: &Sender<Event>, flags: &Flags) -> Result<Server> {
    let (events, interrupt) = (events.clone(), flags.interrupt.clone());
    Server::start(&config.state_dir, move |request| {
        interrupt.fetch_or(matches!(request, Request::Pause | Request::Release), Ordering::SeqCst);
        let (sender, reply) = mpsc::channel();
        drop(events.send(Event::Call(request, sender)));
        reply.recv().unwrap_or_else(|_| Err("the loop is stopping; run this again".into()))
    })
}

/// A loop that lost its config would act on the defaults, which may turn on what was off.
fn note_config(controller: &mut Loop, config: &Config, arguments: &Run) -> Result<()> {
    let journal = controller.journal_mut();
    match &config.file {
        Some(file) if !config.is_blank() => {
            journal.save_config_file(&std::path::absolute(file)?)?
        }
        _ => {
            if let Some(last) = journal.config_file()?.filter(|_| arguments.act) {
                bail!(
                    "the last run with this state folder had the config {}, and this one has none, or an \
                     empty one; give it with --config or, to act on the defaults, write one with `polder init`",
                    last.display()
                );
            }
        }
    }
    Ok(())
}

/// A loop forgets what its config does not name, which would then stay rented or asleep for good.
pub fn ensure_all_is_managed(controller: &Loop, config: &Config) -> Result<()> {
    let memory = &controller.state().memory;
    if let Some((provider, machine)) = memory.abandoned_rental(&config.cloud) {
        bail!(
            "polder still rents {machine} at {provider}, which the config lacks; put that provider \
             back, and remove it once `polder release` has ended its machines"
        );
    }
    if let Some(machine) = memory.abandoned_sleeper(&config.power) {
        bail!(
            "polder put {machine} to sleep, and no power group names it now; put it back until \
             `polder release` has woken it, or list it in power.exclude to leave it off"
        );
    }
    Ok(())
}

fn mode(arguments: &Run) -> Mode {
    if arguments.act { Mode::Act } else { Mode::Observe }
}

fn current(config: &Mutex<Arc<Config>>) -> Arc<Config> {
    config.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

fn prepare(mut config: Config, arguments: &Run) -> Result<Config> {
    config.may_have_missed_file()?;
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
fn wait(
    controller: &mut Loop,
    events: &Receiver<Event>,
    flags: &Flags,
    next_cycle: Instant,
) -> Option<Event> {
    loop {
        let left = next_cycle.saturating_duration_since(Instant::now());
        match events.recv_timeout(left.min(service::feed_watchdog())) {
            Ok(Event::Call(request, reply)) => {
                flags.end_interruption();
                let is_for_drains = matches!(request, Request::Drains { .. });
                drop(reply.send(requests::carry_out(controller, request)));
                if controller.is_restoring() || is_for_drains {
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
    /// Without its folder, a second polder could start beside this one, and a restart would forget
    /// every limit.
    fn keep_state_folder(&mut self, controller: &mut Loop) -> Result<()> {
        let config = current(&self.config);
        if controller.journal_mut().put_back()? {
            error!(
                "files in the state folder {} were deleted or emptied while polder ran; it has put them back",
                config.state_dir.display()
            );
            self.privacy.enforce(controller, &self.board);
        }
        if self.server.take_if(|server| !server.is_in_place()).is_some() {
            self.server = Some(listen(&config, &self.events, &self.flags)?);
        }
        Ok(())
    }

    fn cycle(&mut self, controller: &mut Loop) -> Result<()> {
        let config = current(&self.config);
        controller.set_cap_table(config.cap_table());
        let cycle = match controller.cycle(&SystemClock) {
            // Waiting mends a pool that is down, but not tools that were never there.
            Err(CycleError::Batch(error))
                if error.kind == CallErrorKind::NotInstalled && !self.has_seen_pool =>
            {
                return Err(error.into());
            }
            Err(CycleError::Batch(error)) if error.kind == CallErrorKind::Cancelled => {
                return Ok(());
            }
            // The loop has logged any other error, and the next cycle tries again.
            outcome => outcome.ok(),
        };
        let events = controller.take_drain_events();
        self.notifier.follow(controller.report(), &events, (&config.notify, &config.mail));
        let buckets = self.history.record(controller, cycle.as_ref());
        self.privacy.follow(controller, &self.board, &self.flags);
        let has_seen_pool = cycle.is_some();
        self.board.show(controller.report(), controller.policy(), cycle, &buckets);
        if has_seen_pool && !std::mem::replace(&mut self.has_seen_pool, true) {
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
            if let Some(file) = &old.file {
                let name = file.display();
                ensure!(new.file == old.file, "{name} has gone, or another file now comes first; put it back");
                ensure!(old.is_blank() || !new.is_blank(), "{name} is empty; for the defaults, leave a comment in it");
            }
            let mut new = prepare(new, self.arguments)?;
            new.batch = new.batch.or(old.batch_system().ok());
            // With other properties, nodes that are held could not be moved back.
            let fixed = |it: &Config| {
                let properties = (it.pbs.ordinary_property.clone(), it.pbs.wide_property.clone(), it.pbs.resource.clone());
                (it.state_dir.clone(), it.dashboard.listen, it.batch_system().ok(), properties)
            };
            ensure!(fixed(&new) == fixed(&old), "state_dir, batch, dashboard.listen and the properties under [pbs] change only at a restart");
            let parts = Parts::new(&new, self.flags.clone())?;
            let privacy = Privacy::new(&new)?;
            ensure_all_is_managed(&controller, &new)?;
            controller.save_forecasts()?;
            controller.withdraw_orders(&SystemClock)?;
            note_config(&mut controller, &new, self.arguments)?;
            Ok((parts, privacy, new))
        });
        match attempt {
            Ok((parts, privacy, new)) => {
                controller = parts.start(&new, controller.into_parts().1, mode(self.arguments))?;
                self.privacy = privacy;
                self.privacy.enforce(&mut controller, &self.board);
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
        if let Err(error) =
            controller.save_forecasts().and(controller.withdraw_orders(&SystemClock))
        {
            warn!("{error}");
        }
        if self.arguments.act {
            // The flag would end the very calls that clear up.
            self.flags.interrupt.store(false, Ordering::Relaxed);
            let ended = controller.end_lasting_holds();
            self.flags.interrupt.store(true, Ordering::Relaxed);
            words::left_behind(&controller, current(&self.config).batch_system()?);
            if ended.context(
                "nodes may still be held, and that does not expire; run `polder release`",
            )? {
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
    flags: Flags,
}

impl Parts {
    fn new(config: &Config, flags: Flags) -> Result<Self> {
        let system = config.batch_system()?;
        let mut pool = config.pool(flags.interrupt.clone())?;
        pool.outpace_hanging_daemons();
        Ok(Self { system, pool, clouds: config.clouds(system, flags.stop.clone())?, flags })
    }

    fn start(self, config: &Config, journal: SqliteJournal, mode: Mode) -> Result<Loop> {
        let Self { system, pool, clouds, flags: Flags { stop, .. } } = self;
        let controller = Controller::start(pool, journal, config.loop_settings(system, mode))?
            .with_cloud(clouds)
            .with_commands(Supervisor::new(config));
        Ok(match system {
            BatchSystem::Slurm => controller.with_power(Waker::new(&config.slurm, stop)),
            _ => controller.with_power(Drivers::new(&config.power, stop)),
        })
    }
}

/// Takes the state folder's lock, and recovers what the last run left there.
pub fn open_loop(config: &Config, mode: Mode, flags: Flags) -> Result<Loop> {
    let parts = Parts::new(config, flags)?;
    parts.start(config, config.open_journal()?, mode)
}
