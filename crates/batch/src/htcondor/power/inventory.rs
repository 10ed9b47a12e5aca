//! Remembers each machine's whole ads, since a job that comes later may name any attribute.

use std::collections::BTreeMap;

use polder_classad::{Ad, quote};
use polder_control::Remembered;
use polder_model::{Name, Reach, Seconds, Timestamp, short};
use polder_process::CallError;
use polder_tools::htcondor::{Fields, Tools};

use super::last_seen::{Edition, LastSeenAd, host_of};
use super::record::Record;
use super::store::Templates;
use super::survey::Latest;
use super::{Host, Managed, Power, fresh, key_of, roll};
use crate::htcondor::slots;
use crate::notices::Notices;

/// A whole ad is about 7 kB, and the collector compares each of its ads with each name asked for.
const MAX_MACHINES_FETCHED: usize = 200;
const MAX_SLOTS_FETCHED: usize = 2000;
/// A startd's own probes can change its ad without a restart or a reconfig.
const FETCH_EVERY: Seconds = Seconds::hours(6);

/// One host in one personality.
#[derive(Clone)]
pub struct Memory {
    pub templates: Templates,
    seen_at: Timestamp,
    /// The addresses in its record. Until it has one, the templates are made of the few attributes
    /// that each cycle reads.
    recorded: Option<Reach>,
    fetched: Option<(Edition, Timestamp)>,
}

impl Memory {
    pub fn is_whole(&self) -> bool {
        self.recorded.is_some()
    }
}

impl Power {
    pub fn restore(&mut self, records: Vec<Remembered>, notices: &mut Notices) {
        for Remembered { machine, personality, record } in records {
            let Some(Record { host: name, seen_at, reach, templates }) =
                Record::read(&record, &mut self.store)
            else {
                notices.add(format!(
                    "the journal's record of {} is damaged or from a later polder, so it is not \
                     used; it is written anew when the machine is next awake",
                    short(&machine)
                ));
                continue;
            };
            let host = self.hosts.entry(key_of(&name)).or_insert(Host { name, ..Host::default() });
            if host.memories.values().all(|other| other.seen_at <= seen_at) {
                host.reach = reach.clone();
            }
            let recorded = Some(reach);
            host.memories
                .insert(personality, Memory { templates, seen_at, recorded, fetched: None });
        }
    }

    pub fn news(&mut self) -> Vec<Remembered> {
        let news = std::mem::take(&mut self.news);
        let write = |((machine, personality), host): ((Name, Name), Name)| {
            let host = self.hosts.get(&host)?;
            let memory = host.memories.get(&personality)?;
            let (templates, reach) = (memory.templates.clone(), memory.recorded.clone()?);
            let record =
                Record { host: host.name.clone(), seen_at: memory.seen_at, reach, templates };
            Some(Remembered { machine, personality, record: record.write(&self.store) })
        };
        news.into_iter().filter_map(write).collect()
    }

    pub(super) fn memory(&self, machine: &Managed, personality: usize) -> Option<&Memory> {
        let name = self.personality_name(machine.group, personality);
        let memories =
            machine.hosts.iter().filter_map(|host| self.hosts.get(host)?.memories.get(&name));
        memories.max_by_key(|memory| memory.seen_at)
    }

    /// When it was last seen, and in which personality.
    pub(super) fn last_personality(&self, machine: &Managed) -> Option<(Timestamp, usize)> {
        let personalities = 0..self.policy.machines[machine.group].personalities.len();
        personalities.filter_map(|it| Some((self.memory(machine, it)?.seen_at, it))).max()
    }

    pub(super) fn learn(
        &mut self,
        latest: Vec<Latest>,
        tools: Option<&Tools>,
        now: Timestamp,
        notices: &mut Notices,
    ) {
        let has_switched = |it: &&Latest| {
            let last = self.last_personality(&self.machines[it.machine]);
            last.is_some_and(|(_, personality)| Some(personality) != it.last_seen.personality)
        };
        let switched: Vec<_> = latest.iter().filter(has_switched).map(|it| it.machine).collect();
        if let Some(tools) = tools {
            let due = self.due(&latest, now);
            if let Err(error) = self.fetch(tools, &due, now) {
                notices.add(format!("the whole ads of some machines cannot be read: {error}"));
            }
        }
        let is_unknown =
            |it: &&Latest| !self.memory_of(it.machine, &it.last_seen).is_some_and(Memory::is_whole);
        let ads = latest.iter().filter(is_unknown).flat_map(|it| it.ads.iter().copied().cloned());
        let mut partial = fresh::templates(ads.collect(), &mut self.store);
        for Latest { machine, last_seen, .. } in &latest {
            let key = self.news_key(*machine, last_seen);
            let Some(host) = self.hosts.get_mut(&last_seen.host) else { continue };
            if let Some(templates) = partial.remove(&last_seen.host) {
                let memory = Memory { templates, seen_at: now, recorded: None, fetched: None };
                host.memories.insert(key.1.clone(), memory);
            }
            let Some(memory) = host.memories.get_mut(&key.1) else { continue };
            memory.seen_at = last_seen.heard_at;
            if let Some(reach) = &mut memory.recorded
                && (*reach != host.reach || switched.binary_search(machine).is_ok())
            {
                *reach = host.reach.clone();
                self.news.insert(key, last_seen.host.clone());
            }
        }
    }

    /// Those never fetched come first, and among them the ones that could go to sleep.
    fn due<'a>(&self, latest: &'a [Latest], now: Timestamp) -> Vec<(usize, &'a LastSeenAd)> {
        let urgency = |Latest { machine, last_seen, ads }: &'a Latest| {
            let memory = self.memory_of(*machine, last_seen).filter(|it| it.is_whole());
            let fetched = memory.and_then(|it| it.fetched);
            let is_fresh = fetched.is_some_and(|(edition, at)| {
                edition == last_seen.edition && (!last_seen.is_awake || now - at < FETCH_EVERY)
            });
            let is_due = match memory {
                Some(_) => !is_fresh && !last_seen.is_draining,
                None => !ads.iter().any(|slot| hides_start(slot)),
            };
            let order =
                (memory.is_some(), !last_seen.is_awake, last_seen.has_jobs, fetched.map(|it| it.1));
            is_due.then_some((order, (*machine, last_seen)))
        };
        let mut due: Vec<_> = latest.iter().filter_map(urgency).collect();
        due.sort_by_key(|(order, _)| *order);
        let mut slots = 0;
        let has_room = |(_, last_seen): &(usize, &LastSeenAd)| {
            slots += last_seen.slots.len();
            slots - last_seen.slots.len() < MAX_SLOTS_FETCHED
        };
        due.into_iter().map(|(_, it)| it).take(MAX_MACHINES_FETCHED).take_while(has_room).collect()
    }

    /// Reads and remembers the whole ads of these hosts, each of a different machine.
    pub(super) fn fetch(
        &mut self,
        tools: &Tools,
        hosts: &[(usize, &LastSeenAd)],
        now: Timestamp,
    ) -> Result<(), CallError> {
        for hosts in hosts.chunks(MAX_MACHINES_FETCHED) {
            let names: Vec<_> = hosts.iter().map(|(_, it)| quote(&it.host)).collect();
            let constraint =
                format!("member(Machine, {{{}}}) && {}", names.join(","), slots::NOT_DYNAMIC);
            let mut by_host = BTreeMap::<_, Vec<_>>::new();
            for slot in tools.status(["-constraint", &constraint]).ads()?.ads {
                by_host.entry(host_of(&slot).as_ref().map(key_of)).or_default().push(slot);
            }
            let mut usable = Vec::new();
            for (machine, last_seen) in hosts {
                let ads = by_host.remove(&Some(last_seen.host.clone())).unwrap_or_default();
                usable.extend(self.usable(*machine, last_seen, ads));
            }
            let mut templates = fresh::templates(usable, &mut self.store);
            for (machine, last_seen) in hosts {
                if let Some(templates) = templates.remove(&last_seen.host) {
                    self.remember(*machine, last_seen, templates, now);
                }
            }
        }
        Ok(())
    }

    /// The host may have changed since it was sighted. All of its slots are used, or none.
    fn usable(&self, machine: usize, last_seen: &LastSeenAd, mut ads: Vec<Ad>) -> Vec<Ad> {
        let is_known = self.memory_of(machine, last_seen).is_some_and(Memory::is_whole);
        let Managed { name, group, .. } = &self.machines[machine];
        let group = &self.policy.machines[*group];
        ads.retain(|slot| {
            slot.text("Name").is_some_and(|name| last_seen.slots.contains(&name))
                && roll::personality_of(group, name, &last_seen.host, slot) == last_seen.personality
        });
        // A drained ad's Requirements must be rebuilt, which is only better than knowing nothing.
        let is_spoiled = |slot: &Ad| hides_start(slot) || (is_known && slots::is_draining(slot));
        if ads.len() < last_seen.slots.len() || ads.iter().any(is_spoiled) {
            Vec::new()
        } else {
            ads
        }
    }

    fn remember(
        &mut self,
        machine: usize,
        last_seen: &LastSeenAd,
        templates: Templates,
        now: Timestamp,
    ) {
        let key = self.news_key(machine, last_seen);
        let Some(host) = self.hosts.get_mut(&last_seen.host) else { return };
        let is_good = |old: &Memory| {
            old.is_whole() && fresh::are_alike(&old.templates, &templates, &self.store)
        };
        let (seen_at, fetched) = (last_seen.heard_at, Some((last_seen.edition, now)));
        let memory = match host.memories.remove(&key.1).filter(is_good) {
            Some(old) => Memory { fetched, ..old },
            None => {
                self.news.insert(key.clone(), last_seen.host.clone());
                Memory { templates, seen_at, recorded: Some(host.reach.clone()), fetched }
            }
        };
        host.memories.insert(key.1, memory);
    }

    pub(super) fn memory_of(&self, machine: usize, last_seen: &LastSeenAd) -> Option<&Memory> {
        let name = self.personality_name(self.machines[machine].group, last_seen.personality?);
        self.hosts.get(&last_seen.host)?.memories.get(&name)
    }

    fn news_key(&self, machine: usize, last_seen: &LastSeenAd) -> (Name, Name) {
        let Managed { name, group, .. } = &self.machines[machine];
        (name.clone(), self.personality_name(*group, last_seen.personality.unwrap_or_default()))
    }
}

/// A drain that admits jobs puts its own expression in the place of START.
fn hides_start(slot: &Ad) -> bool {
    slots::is_draining(slot) && !slots::refuses_all(slot)
}
