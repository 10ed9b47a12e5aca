//! `polder pause`, `resume` and `release`. Only a loop acts: the running one is asked, and if there
//! is none, one is opened for the moment that it takes.

use anyhow::{Result, anyhow, ensure};
use polder_control::{Mode, Released, SystemClock};
use polder_journal::JournalReader;
use polder_model::count;
use serde::Serialize;
use tracing::info;

use super::run::{Loop, open_loop};
use crate::config::Config;
use crate::output::Output;
use crate::socket::{self, Reply, Request};

#[derive(Serialize)]
struct Done {
    paused: bool,
    /// Whether a running loop took the request; otherwise it holds from the next start.
    running: bool,
    released: usize,
}

pub fn send(request: Request, config: &Config, output: Output) -> Result<()> {
    let folder = &config.state_dir;
    let (reply, running) = match socket::ask(folder, request)? {
        Some(reply) => (reply, true),
        None => {
            // Making a journal here would report success while the real loop, elsewhere, carried on.
            ensure!(
                JournalReader::open(folder)?.is_some(),
                "polder has never run with the state folder {}; give the --state-dir of `polder run`",
                folder.display()
            );
            let mut controller = open_loop(config, Mode::Act, Default::default())?;
            (carry_out(&mut controller, request), false)
        }
    };
    let Released { released, failures } = reply.map_err(|error| anyhow!(error))?;
    ensure!(
        failures.is_empty(),
        "polder is paused and released {}, but these are left to lapse by themselves:\n  {}",
        count(released, "hold"),
        failures.join("\n  ")
    );
    output.print(&Done { paused: request != Request::Resume, running, released }, |done| {
        let what = match request {
            Request::Pause => {
                "Paused. Holds in force will lapse; `polder release` ends them now.".to_owned()
            }
            Request::Resume => "Resumed.".to_owned(),
            Request::Release => {
                format!(
                    "Released {}. polder is paused until `polder resume`.",
                    count(done.released, "hold")
                )
            }
        };
        if done.running {
            what
        } else {
            format!("{what}\nNo loop is running; this applies when it next starts.")
        }
    })
}

pub fn carry_out(controller: &mut Loop, request: Request) -> Reply {
    info!("asked to {}", format!("{request:?}").to_lowercase());
    match request {
        Request::Release => controller.release(&SystemClock).map_err(|error| error.to_string()),
        Request::Pause | Request::Resume => controller
            .set_paused(request == Request::Pause, &SystemClock)
            .map(|()| Released::default())
            .map_err(|error| format!("that was done, but will be forgotten at a restart: {error}")),
    }
}
