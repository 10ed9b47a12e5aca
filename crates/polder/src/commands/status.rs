//! `polder status`: the running loop's last cycle or, with no loop, a look of its own.

use anyhow::{Result, ensure};
use polder_control::{Clock, Cores, Report, SystemClock};
use polder_journal::JournalReader;
use polder_model::{Action, Gap, MachineState, Reason, StaysAsleep, StaysAwake};
use polder_plan::{CloudStatus, HoldStatus, Readiness};
use polder_web::Status;
use serde::Serialize;

use crate::cli::SavedOutput;
use crate::config::Config;
use crate::look::Look;
use crate::output::Output;
use crate::{show, socket};

pub fn run(config: &Config, saved: &SavedOutput, output: Output) -> Result<()> {
    let is_live = saved.nodes.is_none();
    let running = is_live && socket::is_listening(&config.state_dir);
    let journal = if is_live { JournalReader::open(&config.state_dir)? } else { None };
    let last = journal.as_ref().map(JournalReader::report).transpose()?.flatten();
    let report = match last {
        Some(last) if running => last,
        last => match (Look::take(config, saved, output), last) {
            (Ok(look), _) => without_loop(&look),
            (Err(error), None) => return Err(error),
            (Err(error), Some(last)) => {
                let gap = Gap::NoAnswer { source: "the pool".into(), error: error.to_string() };
                Report { acting: false, actions: Vec::new(), stale: true, gaps: vec![gap], ..last }
            }
        },
    };
    output.print(&Status::new(report, running, journal.as_ref(), SystemClock.now())?, show::status)
}

/// With no loop, the holds that a plan would place do not exist, so only those in force are shown.
fn without_loop(look: &Look) -> Report {
    let mut report = look.controller.report().clone();
    let (snapshot, owner) = (&look.cycle.snapshot, &look.controller.policy().owner);
    let in_force = snapshot.nodes.iter().filter(|node| node.holder(look.cycle.now) == Some(owner));
    let holds = in_force.filter_map(|node| {
        let planned = report.holds.iter().find(|status| status.node == node.name);
        Some(HoldStatus {
            node: node.name.clone(),
            reason: Reason::LeftToLapse,
            idle_cores: planned.map_or(node.free.cores, |status| status.idle_cores),
            backfill_classes: 0,
            until: node.hold.as_ref()?.until,
        })
    });
    report.holds = holds.collect();
    let cores = report.farm.cores.without_holds();
    let held = cores.free.min(report.holds.iter().map(|hold| u64::from(hold.idle_cores)).sum());
    report.farm.cores = Cores { held, free: cores.free - held, ..cores };
    // Nor has any order been given.
    let rentals: Vec<_> = report.real_rentals().cloned().collect();
    report.cloud = report.cloud.map(|cloud| CloudStatus { rentals, ..cloud });
    for decision in std::mem::take(&mut report.actions) {
        let state = match decision.action {
            Action::Wake(_) => MachineState::Asleep { why: Some(StaysAsleep::NoLoop) },
            Action::Sleep(_) | Action::Switch(_) => MachineState::Idle { why: StaysAwake::NoLoop },
            _ => continue,
        };
        let machine = report.machines.iter_mut().find(|it| it.machine == *decision.action.node());
        machine.into_iter().for_each(|machine| machine.state = state.clone());
    }
    report
}

#[derive(Serialize)]
pub struct FarmReadiness {
    pub cores: u32,
    pub nodes: Vec<Readiness>,
}

pub fn readiness(cores: u32, config: &Config, saved: &SavedOutput, output: Output) -> Result<()> {
    let Look { controller, cycle, .. } = Look::take(config, saved, output)?;
    let nodes = polder_plan::readiness(
        cores,
        &cycle.snapshot,
        controller.forecasts(),
        controller.policy(),
        cycle.now,
    );
    let slots = cycle.snapshot.nodes.iter().filter(|node| node.is_open());
    let largest = slots.map(|node| node.fixed_slot.unwrap_or(node.total).cores).max().unwrap_or(0);
    ensure!(
        !nodes.is_empty(),
        "no open node can run a job of {cores} cores; the largest takes {largest}"
    );
    output.print(&FarmReadiness { cores, nodes }, show::readiness)
}
