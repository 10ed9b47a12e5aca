//! `polder pause`, `resume` and `release`, and the requests of `drain` and `roll`. Only a loop acts: the running one is asked, and if there
//! is none, one is opened for the moment that it takes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use polder_control::{Mode, Released};
use polder_model::{Action, MachineState, Seconds, StaysAsleep, count};
use polder_plan::{DrainRequest, MachineStatus};
use polder_process::SystemClock;
use serde::Serialize;
use tracing::info;

use super::run::{History, Loop, ensure_all_is_managed, open_loop};
use crate::config::{BatchSystem, Config};
use crate::output::{Output, start_log};
use crate::socket::{self, Reply, Request};

const MAX_FAILURES_SHOWN: usize = 5;

#[derive(Serialize)]
struct Done {
    paused: bool,
    /// Whether a running loop took the request; otherwise it holds from the next start.
    running: bool,
    released: usize,
    /// Whether the running loop has machines left to wake, reopen or end.
    restoring: bool,
    /// The drains that stay in force.
    drains: usize,
}

/// Has the loop store a drain or a roll, and put it in force.
pub fn ask_for_drains(drains: DrainRequest, config: &Config) -> Result<()> {
    let request = Request::Drains { drains };
    let reply = match socket::ask(&config.state_dir, &request)? {
        Some(reply) => reply,
        None => carry_out(&mut stand_in(config)?, request),
    };
    let failures = reply.map_err(|error| anyhow!(error))?.failures;
    ensure!(
        failures.is_empty(),
        "the request is stored, and a running loop tries again in each cycle, but it is not yet in force; run `polder check`:\n  {}",
        failures[..failures.len().min(MAX_FAILURES_SHOWN)].join("\n  ")
    );
    Ok(())
}

fn stand_in(config: &Config) -> Result<Loop> {
    // Making a journal here would report success while the real loop, elsewhere, carried on.
    config.journal()?;
    open_loop(config, Mode::Act, Default::default())
}

pub fn send(request: Request, config: &Config, output: Output) -> Result<()> {
    let folder = &config.state_dir;
    let (reply, running) = match socket::ask(folder, &request)? {
        Some(reply) => (reply, true),
        None => {
            let mut controller = stand_in(config)?;
            let mut reply = carry_out(&mut controller, request.clone());
            if let Ok(released @ Released { restoring: true, .. }) = &mut reply {
                ensure_all_is_managed(&controller, config).context("the holds are released")?;
                start_log(output);
                info!(
                    "waking sleepers and ending rented machines; one that is still booting is waited for until its boot_timeout"
                );
                restore(&mut controller)?;
                released.restoring = false;
            }
            (reply, false)
        }
    };
    let Released { released, failures, restoring, drains, has_roll } =
        reply.map_err(|error| anyhow!(error))?;
    ensure!(
        failures.is_empty(),
        "polder is paused and released {}, but these {}:\n  {}",
        count(released, "hold"),
        match config.batch_system() {
            Ok(BatchSystem::Pbs) => "stay until it can end them; run this again",
            _ => "are left to lapse by themselves",
        },
        failures.join("\n  ")
    );
    output.print(&Done { paused: request != Request::Resume, running, released, restoring, drains }, |done| {
        let what = match request {
            Request::Pause if !running && config.batch_system().ok() == Some(BatchSystem::Pbs) => {
                "Paused. Any holds stay in force until `polder release` ends them.".to_owned()
            }
            Request::Pause => {
                "Paused. Holds in force will lapse; `polder release` ends them now.".to_owned()
            }
            Request::Release => {
                format!(
                    "Released {}. polder is paused until `polder resume`.",
                    count(done.released, "hold")
                )
            }
            _ => "Resumed.".to_owned(),
        };
        let drains = (drains > 0).then(|| format!("\nThis does not cancel {} in force; `polder undrain` does.", count(drains, "drain")));
        let roll = has_roll.then_some("\nThe roll waits, and is not cancelled; `polder roll cancel` ends it.");
        let what = what + &drains.unwrap_or_default() + roll.unwrap_or_default();
        if done.restoring {
            format!("{what}\nSleeping machines are being woken, and rented ones ended as they empty; see `polder status`.")
        } else if done.running || request == Request::Release {
            what
        } else {
            format!("{what}\n`polder run` is not running; this applies when it next starts.")
        }
    })
}

/// Runs the loop until every machine that polder put to sleep is awake and open, or set aside,
/// and every rented worker is gone or takes no more jobs.
fn restore(controller: &mut Loop) -> Result<()> {
    let power = &controller.policy().power;
    let rented = controller.policy().cloud.templates.iter().map(|template| template.boot_timeout);
    let slowest = power
        .machines
        .iter()
        .map(|group| group.boot_timeout)
        .chain(rented)
        .max()
        .unwrap_or_default();
    let patience =
        (slowest * (i64::from(power.wake.max_tries) + 1)).to_std() + Duration::from_secs(60);
    let pause = controller.policy().interval.min(Seconds(5)).to_std();
    let unfinished = "the holds are released, but not every machine is awake and open, or ended; \
                      `polder run`, or this command again, carries on";
    let mut deadline = Instant::now() + patience;
    let mut history = History::resume(controller)?;
    loop {
        let cycle = controller.cycle(&SystemClock);
        history.record(controller, cycle.as_ref().ok());
        let cycle = cycle.context(unfinished)?;
        if !controller.is_restoring() {
            let is_set_aside = |it: &&MachineStatus| {
                matches!(it.state, MachineState::Asleep { why: Some(StaysAsleep::SetAside { .. }) })
            };
            let dead = cycle.plan.machines.iter().filter(is_set_aside).count();
            ensure!(
                dead == 0,
                "{} did not come up; `polder status` lists them",
                count(dead, "machine")
            );
            if let rented @ 1.. = cycle.plan.cloud.map_or(0, |cloud| cloud.rentals.len()) {
                info!(
                    "{} left; workers power off after their last jobs, and this command again deletes what remains",
                    count(rented, "rented machine")
                );
            }
            return Ok(());
        }
        if cycle.plan.decisions.iter().any(|decision| matches!(decision.action, Action::Wake(_))) {
            deadline = Instant::now() + patience;
        }
        ensure!(Instant::now() < deadline, unfinished);
        std::thread::sleep(pause);
    }
}

pub fn carry_out(controller: &mut Loop, request: Request) -> Reply {
    let what = match &request {
        Request::Drains { drains: DrainRequest::Drain { .. } } => "drain".into(),
        Request::Drains { drains: DrainRequest::Undrain { .. } } => "undrain".into(),
        Request::Drains { drains: DrainRequest::Roll { .. } } => "roll".into(),
        Request::Drains { drains: DrainRequest::PauseRoll } => "pause the roll".into(),
        Request::Drains { drains: DrainRequest::ResumeRoll } => "resume the roll".into(),
        Request::Drains { drains: DrainRequest::CancelRoll } => "cancel the roll".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    info!("asked to {what}");
    match request {
        Request::Drains { drains } => match controller.request(drains, &SystemClock) {
            Ok(failures) => Ok(Released { failures, ..Released::default() }),
            Err(error) => Err(error.to_string()),
        },
        Request::Release => controller.release(&SystemClock).map_err(|error| error.to_string()),
        Request::Pause | Request::Resume => controller
            .set_paused(request == Request::Pause, &SystemClock)
            .map(|()| {
                if request == Request::Pause {
                    controller.what_stays()
                } else {
                    Released::default()
                }
            })
            .map_err(|error| format!("that was done, but will be forgotten at a restart: {error}")),
    }
}
