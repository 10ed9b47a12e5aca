//! The drainers that sites use today, modelled from their source and published settings.
//!
//! Their drains are kinder here than by default: jobs are always given time to finish.

mod defrag;
mod ral;

pub use defrag::Defrag;
pub(crate) use defrag::DefragState;
pub use ral::RalScript;
pub(crate) use ral::RalState;

use crate::farm::{Drain, Farm};

/// Starts up to `most` drains by RAL's rank: the busy cores of a node over the cores that it must
/// still free. `free_cores` is what counts as free on a node.
fn start_drains(
    farm: &mut Farm,
    most: usize,
    width: u32,
    drain: Drain,
    free_cores: impl Fn(&crate::farm::Worker) -> u32,
) {
    let candidates = farm.workers.iter().enumerate().filter(|(_, worker)| {
        // A site would leave out the nodes that are too small ever to take the job.
        is_its(worker)
            && worker.drain.is_none()
            && worker.total.cores >= width
            && free_cores(worker) < width
    });
    let rank = |(index, worker): (usize, &crate::farm::Worker)| {
        let free = free_cores(worker);
        (f64::from(worker.total.cores - free) / f64::from(width - free), index)
    };
    let mut ranked: Vec<(f64, usize)> = candidates.map(rank).collect();
    // condor_defrag shuffles before it sorts; a rotation breaks ties as evenly, and needs no seed.
    let turn = farm.now.0.unsigned_abs().wrapping_mul(0x9E37_79B9) as usize % ranked.len().max(1);
    ranked.rotate_left(turn);
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, index) in ranked.into_iter().take(most) {
        farm.workers[index].drain = Some(drain);
        farm.tally.commands += 1;
    }
}

/// A site would keep its drainer off the machines that it rents.
fn is_its(worker: &crate::farm::Worker) -> bool {
    !worker.is_down && worker.lease.is_none()
}

fn count_draining(farm: &Farm) -> usize {
    farm.workers.iter().filter(|worker| worker.drain.is_some()).count()
}
