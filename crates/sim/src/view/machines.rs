//! The machines whose power polder manages. It knows all that each can be, as from an inventory.

use polder_model::{Mac, Machine, Offer, Personality, PowerPolicy, Presence, Reach, System};

use super::{View, node_class, unmatched_class};
use crate::scenario::Os;
use crate::site::{PowerState, Site, Worker};

pub(super) fn managed(site: &Site, power: &PowerPolicy) -> Vec<(usize, Machine)> {
    let machines = site.own_workers().iter().enumerate().filter_map(|(index, worker)| {
        let group = power.group_of(&worker.name)?;
        let systems = if power.machines[group].personalities.is_empty() {
            &[worker.os][..]
        } else {
            &Os::BOTH
        };
        let personality = |os: &Os| Personality {
            offers: vec![Offer {
                class: node_class(worker, *os),
                total: worker.total,
                fixed_slot: None,
            }],
        };
        let [a, b, c, d] = (index as u32 + 1).to_be_bytes();
        let machine = Machine {
            name: worker.name.clone(),
            group,
            reach: Reach {
                mac: Some(Mac([2, 0, a, b, c, d])),
                bmc: Some(worker.name.clone()),
                address: None,
            },
            personalities: systems.iter().map(personality).collect(),
            ..Machine::default()
        };
        Some((index, machine))
    });
    machines.collect()
}

impl View<'_> {
    /// `positions` has each worker's among the snapshot's nodes, if it is listed.
    pub(super) fn machines(&self, site: &Site, positions: &[Option<usize>]) -> Vec<Machine> {
        let machines = self.machines.iter().map(|(index, asleep)| {
            let (worker, mut machine) = (&site.workers[*index], asleep.clone());
            // Until a switch has ended, the pool has seen only the system that it left.
            let is_switching = matches!(worker.power, PowerState::Switching { .. });
            let os = if is_switching { worker.os.other() } else { worker.os };
            machine.personality = os as usize % machine.personalities.len();
            machine.presence = positions[*index].map(|node| Presence {
                nodes: vec![node],
                heard_at: site.now,
                busy_at: if worker.slots.is_empty() { worker.job_left } else { Some(site.now) },
                has_person: self.has_person(site, worker),
                may_hide_person: false,
                closed_by: worker.closed_by.clone(),
            });
            // Slurm wakes a node for a job by itself.
            if site.system() == System::Slurm && machine.presence.is_none() {
                let offers = machine
                    .personalities
                    .iter_mut()
                    .flat_map(|personality| &mut personality.offers);
                offers.for_each(|offer| offer.class = unmatched_class(site));
            }
            machine
        });
        machines.collect()
    }

    pub(super) fn has_person(&self, site: &Site, worker: &Worker) -> bool {
        let power = &self.levers.power;
        let is_recent = |left| {
            power
                .group_of(&worker.name)
                .is_some_and(|group| site.now - left < power.machines[group].keyboard_idle)
        };
        worker.has_owner || worker.owner_left.is_some_and(is_recent)
    }
}
