//! What the drainers share. Their drains are kinder than HTCondor's default: no job is evicted.

use crate::site::{Drain, Site, Worker};

/// Starts up to `most` drains by RAL's rank: the busy cores of a node over the cores that it must
/// still free. `free_cores` is what counts as free on a node.
pub(super) fn start_drains(
    site: &mut Site,
    most: usize,
    width: u32,
    drain: Drain,
    free_cores: impl Fn(&Worker) -> u32,
) {
    let candidates = site.workers.iter().enumerate().filter(|(_, worker)| {
        // A site would leave out the nodes that are too small ever to take the job.
        is_its(worker)
            && worker.drain.is_none()
            && worker.total.cores >= width
            && free_cores(worker) < width
    });
    let rank = |(index, worker): (usize, &Worker)| {
        let free = free_cores(worker);
        (f64::from(worker.total.cores - free) / f64::from(width - free), index)
    };
    let mut ranked: Vec<(f64, usize)> = candidates.map(rank).collect();
    // condor_defrag shuffles before it sorts; a rotation breaks ties as evenly, and needs no seed.
    let turn = site.now.0.unsigned_abs().wrapping_mul(0x9E37_79B9) as usize % ranked.len().max(1);
    ranked.rotate_left(turn);
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, index) in ranked.into_iter().take(most) {
        site.workers[index].drain = Some(drain);
        site.note_command();
    }
}

/// A site would keep its drainer off the machines that it rents.
pub(super) fn is_its(worker: &Worker) -> bool {
    worker.is_awake() && worker.lease.is_none()
}

pub(super) fn count_draining(site: &Site) -> usize {
    site.workers.iter().filter(|worker| worker.drain.is_some()).count()
}
