//! `polder status`: the running loop's last cycle or, with no loop, a look of its own.

use anyhow::{Result, ensure};
use polder_control::{Batch, Report};
use polder_journal::JournalReader;
use polder_model::{Reason, Seconds};
use polder_plan::Readiness;
use polder_process::{Clock, SystemClock};
use polder_web::Status;
use serde::Serialize;

use crate::cli::SavedOutput;
use crate::config::Config;
use crate::look::Observation;
use crate::output::Output;
use crate::{show, socket};

pub fn run(config: &Config, saved: &SavedOutput, output: Output) -> Result<()> {
    let is_live = saved.nodes.is_none();
    let running = is_live && socket::is_listening(&config.state_dir);
    let journal = if is_live { config.journal_if_any()? } else { None };
    let last = journal.as_ref().map(JournalReader::report).transpose()?.flatten();
    let (report, offset_s) = match last {
        Some(last) if running => {
            let offset_s = last.clock_offset_s;
            (last, offset_s)
        }
        last => (without_loop(config, saved, last, output)?, 0),
    };
    let now = SystemClock.now() + Seconds(offset_s);
    output.print(&Status::new(report, running, journal.as_ref(), now)?, show::status)
}

/// With no loop, the holds that a plan would place do not exist, so only those in force are shown.
fn without_loop(
    config: &Config,
    saved: &SavedOutput,
    last: Option<Report>,
    output: Output,
) -> Result<Report> {
    let (mut report, holds_lapse) = match (Observation::take(config, saved, output), last) {
        (Ok(Observation { controller, cycle, memory }), _) => {
            let mut report = controller.report().clone();
            report.show_only_holds_in_force(&cycle, &memory, controller.policy());
            (report, controller.batch().holds_lapse())
        }
        (Err(error), None) => return Err(error),
        (Err(error), Some(mut last)) => {
            let holds_lapse = config.pool(Default::default()).map_or(true, |it| it.holds_lapse());
            let (now, was_acting) = (SystemClock.now(), last.acting);
            last.holds.retain(|hold| was_acting && (hold.until > now || !holds_lapse));
            last.miss_pool(error);
            (Report { acting: false, actions: Vec::new(), ..last }, holds_lapse)
        }
    };
    let reason = if holds_lapse { Reason::LeftToLapse } else { Reason::LeftInPlace };
    report.holds.iter_mut().for_each(|hold| hold.reason = reason.clone());
    Ok(report)
}

#[derive(Serialize)]
pub struct FarmReadiness {
    pub cores: u32,
    pub nodes: Vec<Readiness>,
}

pub fn readiness(cores: u32, config: &Config, saved: &SavedOutput, output: Output) -> Result<()> {
    let Observation { controller, cycle, .. } = Observation::take(config, saved, output)?;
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
