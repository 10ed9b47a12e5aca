//! Sorts one look at the slots into machines that are awake and machines that are not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use polder_classad::Ad;
use polder_model::{Name, Timestamp, short};
use polder_tools::htcondor::{Fields, Tools};

use super::last_seen::{self, LastSeenAd, host_of};
use super::{Host, Managed, Power, key_of, roll};
use crate::htcondor::slots;
use crate::notices::Notices;

/// The host of a machine that was heard from last, awake or not.
pub struct Latest<'a> {
    /// A position among the machines.
    pub machine: usize,
    pub last_seen: LastSeenAd,
    pub ads: Vec<&'a Ad>,
}

impl Power {
    /// Learns from the slots, and removes those of managed machines that are not awake. With
    /// `tools`, it also fetches some whole ads.
    pub fn survey(
        &mut self,
        slots: &mut Vec<Ad>,
        tools: Option<&Tools>,
        now: Timestamp,
        notices: &mut Notices,
    ) {
        let mut by_host = self.note_hosts(slots);
        let mut machines = roll::call(&self.policy, &self.listed, &mut self.hosts, notices);
        let (mut latest, mut left_out) = (Vec::new(), HashSet::new());
        for (position, machine) in machines.iter_mut().enumerate() {
            let mut seen = Vec::new();
            for host in &machine.hosts {
                let ads = by_host.remove(host).unwrap_or_default();
                left_out.extend(ads.iter().map(|slot| std::ptr::from_ref(*slot)));
                seen.extend(self.sightings(machine, host, ads, now));
            }
            let current = self.settle(machine, &mut seen, now);
            for (last_seen, ads) in &seen {
                // A host that has handed over to another may linger, and takes no more jobs.
                if last_seen.has_jobs || (last_seen.is_awake && machine.awake.is_empty()) {
                    ads.iter().for_each(|slot| _ = left_out.remove(&std::ptr::from_ref(*slot)));
                }
                machine.awake.extend(last_seen.is_awake.then(|| last_seen.clone()));
            }
            match seen.into_iter().next().filter(|_| current) {
                Some((LastSeenAd { personality: None, .. }, _)) => notices.add(format!(
                    "{} has the attributes of none of its personalities, so it is not put to sleep",
                    short(&machine.name)
                )),
                Some((last_seen, ads)) => latest.push(Latest { machine: position, last_seen, ads }),
                None => {}
            }
        }
        (self.machines, self.surveyed_at) = (machines, Some(now));
        self.learn(latest, tools, now, notices);
        self.choose_templates();
        self.store.sweep();
        let is_left_out: Vec<_> =
            slots.iter().map(|slot| left_out.contains(&std::ptr::from_ref(slot))).collect();
        let mut is_left_out = is_left_out.into_iter();
        slots.retain(|_| is_left_out.next() != Some(true));
    }

    /// Gives each host's slots, by its key.
    fn note_hosts<'a>(&mut self, slots: &'a [Ad]) -> BTreeMap<Name, Vec<&'a Ad>> {
        let mut by_host = BTreeMap::<_, Vec<_>>::new();
        for slot in slots.iter().filter(|slot| !slots::is_dynamic(slot)) {
            if let Some(name) = host_of(slot) {
                by_host.entry(key_of(&name)).or_default().push(slot);
            }
        }
        for (key, ads) in &by_host {
            let Some(slot) = ads.iter().max_by_key(|slot| last_seen::heard_at(slot)) else {
                continue;
            };
            let host = self.hosts.entry(key.clone()).or_insert_with(|| Host {
                name: host_of(slot).unwrap_or_default(),
                ..Host::default()
            });
            let seen = last_seen::reach(slot);
            host.reach.mac = seen.mac.or(host.reach.mac);
            host.reach.address = seen.address.or(host.reach.address);
        }
        self.hosts.retain(|key, host| {
            host.is_listed || !host.memories.is_empty() || by_host.contains_key(key)
        });
        by_host
    }

    /// After a dual boot, one host can be listed in two personalities.
    fn sightings<'a>(
        &self,
        machine: &Managed,
        host: &Name,
        ads: Vec<&'a Ad>,
        now: Timestamp,
    ) -> Vec<(LastSeenAd, Vec<&'a Ad>)> {
        let group = &self.policy.machines[machine.group];
        let mut by_personality = BTreeMap::<_, Vec<_>>::new();
        for slot in ads.into_iter().filter(|slot| slot.text("Name").is_some()) {
            let personality = roll::personality_of(group, &machine.name, host, slot);
            by_personality.entry(personality).or_default().push(slot);
        }
        let before = self.position_of(&machine.name).map(|it| &self.machines[it].awake[..]);
        let limits = [self.policy.silent_after, group.keyboard_idle];
        let sight = |(personality, mut ads)| {
            let mut last_seen = LastSeenAd::new(host.clone(), personality, &mut ads, limits, now);
            if let Some(earlier) = before.unwrap_or_default().iter().find(|it| it.host == *host) {
                last_seen.follow(earlier);
            }
            (last_seen, ads)
        };
        by_personality.into_iter().map(sight).collect()
    }

    /// Sets the machine's personality, and puts first the sighting that tells its state. Says
    /// whether there is such a one.
    fn settle(
        &self,
        machine: &mut Managed,
        seen: &mut [(LastSeenAd, Vec<&Ad>)],
        now: Timestamp,
    ) -> bool {
        seen.sort_by_key(|(it, _)| Reverse((it.heard_at, it.edition.started)));
        let remembered = self.last_personality(machine);
        // A host that shuts down cleanly withdraws its ads, and may uncover an older one's.
        let is_outdated = |it: &LastSeenAd| {
            remembered.is_some_and(|(seen_at, personality)| {
                it.personality != Some(personality) && it.heard_at < seen_at.min(now)
            })
        };
        // A closed host goes on reporting beside the VM that was started in its place.
        if seen.first().is_some_and(|(it, _)| it.closed_by.is_some())
            && let Some(open) =
                seen.iter().position(|(it, _)| it.is_awake && !it.is_draining && !is_outdated(it))
        {
            seen[..=open].rotate_right(1);
        }
        let mut is_current = seen.first().is_some_and(|(it, _)| !is_outdated(it));
        if !(is_current && seen[0].0.is_awake) {
            match seen.iter().position(|(it, _)| it.has_jobs) {
                Some(busy) => {
                    seen.swap(0, busy);
                    is_current = true;
                }
                None => seen.iter_mut().for_each(|(it, _)| it.is_awake = false),
            }
        }
        let shown = seen.first().filter(|_| is_current).and_then(|(it, _)| it.personality);
        machine.personality = shown
            .or(remembered.map(|(_, personality)| personality))
            .unwrap_or_else(|| self.listed_personality(machine));
        is_current
    }
}
