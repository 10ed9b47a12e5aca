//! What the listing shows of the plans of the scheduler's backfill.

use polder_model::{Demand, StartedJob};

use super::{Listing, Stage};

pub(super) fn note_room_kept(
    listing: &Listing,
    class_of_host: &[u32],
    group_of_job: &[Option<usize>],
    demand: &mut [Demand],
) {
    let planned = listing.jobs.iter().zip(group_of_job).filter_map(|(job, group)| {
        group.filter(|_| matches!(job.stage, Stage::Waiting { is_planned: true, .. }))
    });
    let running = listing.jobs.iter().filter_map(|job| job.run()).flat_map(|run| {
        run.places.iter().filter_map(|(host, size)| {
            Some(StartedJob {
                priority: run.priority,
                size: *size,
                nodes: run.places.len(),
                started: run.started,
                node_class: class_of_host[listing.position(host)?],
            })
        })
    });
    polder_model::note_room_kept(demand, planned, running);
}
