//! What waking a machine could do for a job, to set beside what a hold could.

use std::collections::BTreeMap;

use polder_model::{Demand, Name, Offer, Seconds};

use super::fleet::Fleet;
use super::memory::Phase;
use super::supply::without_disk;
use crate::demand::taken_by_each;
use crate::drain::Estimate;

/// Machines that are alike, and could be woken as they are.
pub(crate) struct Sleepers {
    /// The first of them.
    pub machine: Name,
    /// Those that are not being woken already.
    count: u32,
    /// Unknown until it, or another, has been seen to boot.
    pub boot_time: Option<Seconds>,
    offer: Offer,
}

impl Sleepers {
    /// A machine draws power while it boots, so its cores count as idle for that time.
    pub fn estimate(&self) -> Option<Estimate> {
        let wait_s = self.boot_time?.0 as f32;
        Some(Estimate { wait_s, idle_core_s: wait_s * self.offer.total.cores as f32 })
    }
}

impl Fleet<'_> {
    /// The quickest to boot of the sleepers that these jobs fit.
    pub fn offer(&self, demand: &Demand) -> Option<&Sleepers> {
        let all = self.sleepers.get_or_init(|| self.find_sleepers());
        all.iter().find(|sleepers| taken_by_each(demand, &sleepers.offer).is_some())
    }

    /// The same, if one may be woken for them now.
    pub fn firm_offer(&self, demand: &Demand) -> Option<&Sleepers> {
        self.offer(demand)
            .filter(|sleepers| self.to_be_had(sleepers) > 0 && self.not_worth_it(demand).is_none())
    }

    pub fn to_be_had(&self, sleepers: &Sleepers) -> u32 {
        sleepers.count.min(self.wakes_left)
    }

    fn find_sleepers(&self) -> Vec<Sleepers> {
        let mut kinds = BTreeMap::<_, Sleepers>::new();
        for (index, tracked) in self.tracked.iter().enumerate() {
            let machine = self.machine(index);
            if !matches!(tracked.phase, Phase::Asleep | Phase::Waking { .. })
                || tracked.is_doubtful()
                || self.sleeps_on(index).is_some()
                || self.keeps_personality(index, machine.personality).is_some()
            {
                continue;
            }
            for offer in &machine.personalities[machine.personality].offers {
                let first = || Sleepers {
                    machine: machine.name.clone(),
                    count: 0,
                    boot_time: self.before.boot_time(&machine.name),
                    offer: *offer,
                };
                kinds.entry((machine.group, without_disk(offer))).or_insert_with(first).count +=
                    u32::from(tracked.phase == Phase::Asleep);
            }
        }
        let mut kinds = Vec::from_iter(kinds.into_values());
        kinds.sort_by_key(|sleepers| (sleepers.boot_time.is_none(), sleepers.boot_time));
        kinds
    }
}
