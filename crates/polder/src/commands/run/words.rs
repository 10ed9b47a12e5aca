//! What the daemon says as it starts and stops.

use polder_control::Batch;
use polder_model::{MachineState, count};
use tracing::{info, warn};

use super::Loop;
use crate::config::{BatchSystem, Config};

pub fn started(controller: &Loop, config: &Config, act: bool) {
    let (owner, folder, interval) =
        (&controller.policy().owner, config.state_dir.display(), config.interval);
    if act {
        info!("acting every {interval} as {owner}; the journal is in {folder}");
    } else {
        info!(
            "observing every {interval}; nothing changes without --act; the journal is in {folder}"
        );
    }
}

pub fn first_look(controller: &Loop) {
    let report = controller.report();
    let farm = &report.farm;
    let waiting = match report.sees_all_jobs() {
        true => format!("{} waiting", count(farm.waiting_jobs, "job")),
        false => "part of the queue cannot be seen".into(),
    };
    info!(
        "the pool has {} with {}; {waiting}",
        count(farm.nodes, "node"),
        count(farm.cores.own() - farm.cores.asleep + farm.cores.rented, "core")
    );
    if report.paused {
        warn!("polder is paused; run `polder resume` to let it act");
    }
}

/// What an acting loop leaves behind.
pub fn left_behind(controller: &Loop, system: BatchSystem) {
    let report = controller.report();
    if !report.holds.is_empty() && controller.batch().holds_lapse() {
        let (holds, lease) = (count(report.holds.len(), "hold"), controller.policy().lease());
        info!("{holds} will lapse within {lease} unless a restart adopts them");
    }
    let asleep = report
        .machines
        .iter()
        .filter(|machine| matches!(machine.state, MachineState::Asleep { .. }))
        .count();
    if asleep > 0 && system != BatchSystem::Slurm {
        info!(
            "nothing wakes the {} now; `polder release` wakes those that polder put to sleep",
            count(asleep, "sleeping machine")
        );
    }
    if let rented @ 1.. = report.cloud.as_ref().map_or(0, |cloud| cloud.rentals.len()) {
        info!(
            "{} left; workers end themselves, and a restart or `polder release` deletes what remains",
            count(rented, "rented machine")
        );
    }
}
