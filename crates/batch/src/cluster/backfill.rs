//! Finds the jobs for which the scheduler's backfill keeps room by itself.
//!
//! Backfill takes no notice of a hold, and drains a node of its own choice beside it. That room
//! serves the job unless smaller jobs outrank it, for those are given it as it comes free.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use polder_model::{Demand, NodeClasses, Resources, Timestamp};

use super::{Listing, Stage};

/// Bounds the work. By default, Slurm's backfill looks at no more jobs than this.
const MAX_PLANNED_GROUPS: usize = 500;

/// A job that could take room which is kept for one of lower priority.
struct Rival<'a> {
    priority: i64,
    /// Of each of its nodes.
    size: Resources,
    nodes: usize,
    place: Place<'a>,
}

enum Place<'a> {
    Waits(&'a NodeClasses),
    /// Such a job may never be seen waiting, as the room that is kept lets it start at once.
    Started(Timestamp, u32),
}

pub(super) fn note_room_kept(
    listing: &Listing,
    class_of_host: &[u32],
    group_of_job: &[Option<usize>],
    demand: &mut [Demand],
) {
    let planned = listing.jobs.iter().zip(group_of_job).filter_map(|(job, group)| {
        let Stage::Waiting { is_planned: true, .. } = job.stage else { return None };
        group.map(|group| (Reverse(demand[group].standing.job_priority), group))
    });
    let planned = BTreeSet::from_iter(planned);
    let Some((Reverse(lowest), _)) = planned.iter().take(MAX_PLANNED_GROUPS).next_back() else {
        return;
    };
    let waiting = demand.iter().filter(|demand| demand.count > 0).map(|demand| Rival {
        priority: demand.standing.job_priority,
        size: demand.request,
        nodes: demand.span.nodes as usize,
        place: Place::Waits(&demand.fits),
    });
    let runs = listing.jobs.iter().filter_map(|job| job.run());
    let running = runs.filter(|run| run.priority >= *lowest).flat_map(|run| {
        run.places.iter().filter_map(|(host, size)| {
            let place = Place::Started(run.started, class_of_host[listing.position(host)?]);
            Some(Rival { priority: run.priority, size: *size, nodes: run.places.len(), place })
        })
    });
    let mut rivals = Vec::from_iter(waiting.chain(running));
    rivals.sort_by_key(|rival| Reverse(rival.priority));
    let is_safe = |group: &usize| {
        let job = &demand[*group];
        let mut ahead = rivals.iter().take_while(|it| it.priority >= job.standing.job_priority);
        !ahead.any(|rival| rival.takes_room_from(job))
    };
    let planned = planned.iter().take(MAX_PLANNED_GROUPS).map(|(_, group)| *group);
    for group in Vec::from_iter(planned.filter(is_safe)) {
        demand[group].standing.has_room_kept = true;
    }
}

impl Rival<'_> {
    fn takes_room_from(&self, job: &Demand) -> bool {
        let is_smaller = !job.request.fits_in(self.size) || self.nodes < job.span.nodes as usize;
        is_smaller
            && match self.place {
                Place::Waits(fits) => fits.intersects(&job.fits),
                Place::Started(at, class) => at >= job.waiting_since && job.fits.contains(class),
            }
    }
}
