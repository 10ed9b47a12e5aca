//! Packs waiting jobs into a machine that is not yet in the pool.

use polder_model::{Machine, Offer, Resources};

use crate::demand::{DemandOrder, Ledger, Packed, pack};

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

    /// Takes unmet jobs in the queue's order.
    pub fn fill(&mut self, queue: &mut DemandOrder, ledger: &Ledger) -> Vec<Packed> {
        let mut taken: Vec<Packed> = Vec::new();
        for (offer, room) in self.rooms.iter_mut().filter(|(_, room)| room.cores > 0) {
            let fitting = queue.fitting(offer.class, ledger.demand);
            let unmet = fitting.unmet(ledger).map(|group| {
                let already: u64 = taken
                    .iter()
                    .filter(|packed| packed.group == group)
                    .map(|packed| packed.served)
                    .sum();
                (group, ledger.unmet(group) - already)
            });
            let groups = unmet.filter(|(_, unmet)| *unmet > 0).take(MAX_GROUPS_TRIED);
            let packed = pack(groups, ledger.demand, (offer, room), fitting.smallest, |_| 1);
            taken.extend(packed);
        }
        self.jobs += taken.iter().map(|packed| packed.served).sum::<u64>();
        self.cores += taken.iter().map(|packed| packed.cores).sum::<u64>();
        taken
    }
}
