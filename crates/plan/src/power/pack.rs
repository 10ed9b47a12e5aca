//! Packs waiting jobs into a machine that is not yet in the pool.

use polder_model::{Demand, Machine, Offer, Resources};

use crate::ledger::Ledger;
use crate::queue::DemandOrder;

/// Bounds the work for one machine when thousands of groups wait.
const MAX_GROUPS_TRIED: usize = 256;

/// A machine in one personality, with the room that no job has been counted against.
#[derive(Clone)]
pub(super) struct PendingCapacity {
    pub machine: usize,
    pub personality: usize,
    rooms: Vec<(Offer, Resources)>,
    pub jobs: u64,
    pub cores: u64,
}

impl PendingCapacity {
    pub fn new(machine: &Machine, index: usize, personality: usize) -> Self {
        let offers = &machine.personalities[personality].offers;
        let rooms = offers.iter().map(|offer| (*offer, offer.total)).collect();
        Self { machine: index, personality, rooms, jobs: 0, cores: 0 }
    }

    /// Takes unmet jobs in the queue's order, and returns how many of each group.
    pub fn fill(&mut self, queue: &mut DemandOrder, ledger: &Ledger) -> Vec<(usize, u64)> {
        let mut taken: Vec<(usize, u64)> = Vec::new();
        for (offer, room) in self.rooms.iter_mut().filter(|(_, room)| room.cores > 0) {
            let fitting = queue.fitting(offer.class, ledger.demand);
            let groups = fitting.unmet(ledger).filter(|group| ledger.unmet(*group) > 0);
            for group in groups.take(MAX_GROUPS_TRIED) {
                if !fitting.smallest.fits_in(*room) {
                    break;
                }
                let Some(each) = taken_by_each(&ledger.demand[group], offer) else { continue };
                let already: u64 = taken.iter().filter(|it| it.0 == group).map(|it| it.1).sum();
                let count = u64::from(each.times_in(*room)).min(ledger.unmet(group) - already);
                if count > 0 {
                    *room -= each * count as u32;
                    self.jobs += count;
                    self.cores += count * u64::from(each.cores);
                    taken.push((group, count));
                }
            }
        }
        taken
    }
}

/// What one such job would take of a node, if it fits there at all.
pub(crate) fn taken_by_each(demand: &Demand, offer: &Offer) -> Option<Resources> {
    let whole = offer.fixed_slot.unwrap_or(offer.total);
    let cores = if demand.whole_node { whole.cores } else { demand.request.cores };
    let request = Resources { cores: cores.max(1), ..demand.request };
    (demand.fits.contains(offer.class) && request.fits_in(whole))
        .then(|| offer.fixed_slot.unwrap_or(request))
}
