//! The plans of Slurm's backfill, as `squeue` would show them.

use polder_model::{Demand, Resources, Seconds, StartedJob};

use super::node_class;
use crate::site::{Site, Worker};

/// A job has a plan if the running jobs' time limits leave room for it within backfill's window.
pub(super) fn note_room_kept(site: &Site, demand: &mut [Demand]) {
    let scheduler = &site.setup.scheduler;
    // A scheduler that looks only at the first job does no backfill.
    if scheduler.backfill_jobs <= 1 {
        return;
    }
    let rooms = Vec::from_iter(site.workers.iter().map(|worker| {
        scheduler.backfill_window.map_or(worker.total, |window| room_within(window, worker, site))
    }));
    let has_plan = |group: &usize| {
        let Demand { request, span, .. } = &demand[*group];
        let nodes = span.nodes as usize;
        rooms.iter().filter(|room| request.fits_in(**room)).take(nodes).count() == nodes
    };
    let planned = Vec::from_iter((0..demand.len()).filter(has_plan));
    let running = site.workers.iter().flat_map(|worker| {
        worker.slots.iter().map(|slot| StartedJob {
            priority: slot.priority,
            size: slot.size,
            nodes: slot.queued.job.request.nodes as usize,
            started: slot.started,
            node_class: node_class(worker, worker.os),
        })
    });
    polder_model::note_room_kept(demand, planned.into_iter(), running);
}

fn room_within(window: Seconds, worker: &Worker, site: &Site) -> Resources {
    let ending = worker.slots.iter().filter(|slot| {
        slot.is_spent || slot.begins + slot.queued.job.time_limit <= site.now + window
    });
    worker.free + ending.map(|slot| slot.size).sum::<Resources>()
}
