//! Finds the jobs for which the scheduler's backfill keeps room by itself.
//!
//! Backfill takes no notice of a hold, and drains a node of its own choice beside it. That room
//! serves the job unless smaller jobs outrank it, for those are given it as it comes free.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::{Demand, NodeClasses, Resources, Timestamp};

/// Bounds the work. By default, Slurm's backfill looks at no more jobs than this.
const MAX_PLANNED_GROUPS: usize = 500;

/// A running job, on one of its nodes. It may never have been seen waiting, as room that is kept
/// for a job of lower priority lets it start at once.
pub struct StartedJob {
    pub priority: i64,
    pub size: Resources,
    pub nodes: usize,
    pub started: Timestamp,
    pub node_class: u32,
}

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
    Started(Timestamp, u32),
}

/// `planned` are the positions of the groups with a job for which backfill has planned nodes.
pub fn note_room_kept(
    demand: &mut [Demand],
    planned: impl Iterator<Item = usize>,
    running: impl Iterator<Item = StartedJob>,
) {
    let planned = planned.map(|group| (Reverse(demand[group].standing.job_priority), group));
    let planned = Vec::from_iter(BTreeSet::from_iter(planned).into_iter().take(MAX_PLANNED_GROUPS));
    let Some(&(Reverse(lowest), _)) = planned.last() else { return };
    let waiting = demand.iter().filter(|demand| demand.count > 0).map(|demand| Rival {
        priority: demand.standing.job_priority,
        size: demand.request,
        nodes: demand.span.nodes as usize,
        place: Place::Waits(&demand.fits),
    });
    let running = running.filter(|job| job.priority >= lowest).map(|job| Rival {
        priority: job.priority,
        size: job.size,
        nodes: job.nodes,
        place: Place::Started(job.started, job.node_class),
    });
    let mut rivals = Vec::from_iter(waiting.chain(running));
    rivals.sort_by_key(|rival| Reverse(rival.priority));
    let is_safe = |group: &usize| {
        let job = &demand[*group];
        let mut ahead = rivals.iter().take_while(|it| it.priority >= job.standing.job_priority);
        !ahead.any(|rival| rival.takes_room_from(job))
    };
    for group in Vec::from_iter(planned.iter().map(|(_, group)| *group).filter(is_safe)) {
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
