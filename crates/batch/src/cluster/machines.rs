//! Which hosts have their power managed, and what must be remembered of them while they are off.

use std::collections::{BTreeMap, HashMap, HashSet};

use polder_control::Remembered;
use polder_model::{
    ListedMachine, Mac, Machine, Name, PowerPolicy, Reach, Seconds, SleepDriver, Timestamp, short,
};
use polder_process::{CallError, failed, in_parallel};
use serde::{Deserialize, Serialize};

use super::marks::is_ours;
use super::{Host, HostState, Listing, Notices, System};

/// By then the cloud lever has cleared every rented host that it knows of.
const FORGOTTEN_AFTER: Seconds = Seconds::hours(2);
/// Slurm lists a node that has just been opened as not responding, until it has pinged it.
const FIRST_ANSWER: Seconds = Seconds::minutes(2);

pub(crate) struct Machines {
    pub policy: PowerPolicy,
    /// Whether the server wakes a host that it needs.
    pub server_wakes: bool,
    /// By the first label of the name, in lower case.
    listed: HashMap<String, Vec<ListedMachine>>,
    records: BTreeMap<Name, Record>,
    news: Vec<Remembered>,
    /// For the rented hosts that have gone silent, when that was first seen.
    silent_since: HashMap<Name, Timestamp>,
    /// The rented hosts that have been seen at work or ready for it.
    have_joined: HashSet<Name>,
}

/// What Torque no longer says of a host that is down.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Record {
    host_format: u32,
    memory_mib: u32,
    mac: Option<Mac>,
}

fn label(name: &str) -> String {
    name.split('.').next().unwrap_or(name).to_ascii_lowercase()
}

impl Machines {
    pub fn new(
        policy: &PowerPolicy,
        machines: Vec<ListedMachine>,
        server_wakes: bool,
    ) -> Result<Self, CallError> {
        if policy.machines.iter().any(|group| group.sleep == SleepDriver::Htcondor) {
            return Err(failed(
                "power.machines has sleep = \"htcondor\", and this is no HTCondor farm; use ipmi, redfish or command",
            ));
        }
        if policy.machines.iter().any(|group| !group.personalities.is_empty()) {
            return Err(failed(
                "power.machines has personalities, which work only on HTCondor; remove them",
            ));
        }
        let mut listed = HashMap::<_, Vec<_>>::new();
        machines
            .into_iter()
            .for_each(|machine| listed.entry(label(&machine.name)).or_default().push(machine));
        let (records, news, silent_since, have_joined) = Default::default();
        Ok(Self {
            policy: policy.clone(),
            server_wakes,
            listed,
            records,
            news,
            silent_since,
            have_joined,
        })
    }

    pub fn group_of(&self, host: &Host) -> Option<usize> {
        self.policy.group_of(&host.name).filter(|_| !host.is_part && host.rented_speed.is_none())
    }

    /// A short name stands for a long one only if there is no other that it could be.
    fn listed(&self, name: &str) -> Option<&ListedMachine> {
        let alike = self.listed.get(&label(name))?;
        let exact = alike.iter().find(|it| it.name.eq_ignore_ascii_case(name));
        let is_short = |it: &&ListedMachine| !it.name.contains('.') || !name.contains('.');
        exact.or(alike.first().filter(|_| alike.len() == 1).filter(is_short))
    }

    pub fn describe(&self, host: &Host) -> Machine {
        let listed = self.listed(&host.name);
        let reach = listed.map(|it| it.reach.clone()).unwrap_or_default();
        Machine {
            name: host.name.clone(),
            reach: Reach { mac: reach.mac.or(host.mac), ..reach },
            idle_watts: listed.and_then(|it| it.idle_watts),
            ..Machine::default()
        }
    }

    /// Remembers what hosts say of themselves, and fills that in for those that are silent.
    pub fn complete(&mut self, hosts: &mut [Host], now: Timestamp, notices: &mut Notices) {
        let silent_since = std::mem::take(&mut self.silent_since);
        let have_joined = std::mem::take(&mut self.have_joined);
        for host in hosts {
            if host.rented_speed.is_some()
                && (host.state == HostState::Up || host.is_busy || have_joined.contains(&host.name))
            {
                self.have_joined.insert(host.name.clone());
            }
            if host.rented_speed.is_some() && host.state == HostState::Silent {
                let since = silent_since.get(&host.name).copied().unwrap_or(now);
                self.silent_since.insert(host.name.clone(), since);
                host.heard_at = Some(since);
                if !self.have_joined.contains(&host.name) && now - since < FIRST_ANSWER {
                    host.state = HostState::Joining;
                }
            }
            if host.is_part && self.policy.group_of(&host.name).is_some() {
                let name = short(&host.name);
                notices.add(format!(
                    "the power of {name} is not managed, as its machine has several vnodes"
                ));
            }
            if self.group_of(host).is_some() {
                self.remember(host);
            }
        }
    }

    fn remember(&mut self, host: &mut Host) {
        let known = self.records.get(&host.name).copied();
        host.mac = host.mac.or(known.and_then(|it| it.mac));
        let record =
            Record { host_format: 1, memory_mib: host.kind.total.memory_mib, mac: host.mac };
        if record.memory_mib == u32::MAX {
            let listed = || self.listed(&host.name)?.memory_mib;
            let memory_mib = known.map(|it| it.memory_mib).or_else(listed).unwrap_or(u32::MAX);
            (host.kind.total.memory_mib, host.free.memory_mib) = (memory_mib, memory_mib);
        } else if known != Some(record)
            && let Ok(text) = serde_json::to_string(&record)
        {
            self.records.insert(host.name.clone(), record);
            self.news.push(Remembered {
                machine: host.name.clone(),
                personality: "".into(),
                record: text,
            });
        }
    }

    /// The records of another batch system's machines are passed over.
    pub fn restore(&mut self, records: Vec<Remembered>) {
        let read = |it: Remembered| Some((it.machine, serde_json::from_str(&it.record).ok()?));
        self.records.extend(records.into_iter().filter_map(read));
    }

    pub fn news(&mut self) -> Vec<Remembered> {
        std::mem::take(&mut self.news)
    }

    /// Keeps the server from waking hosts during `no_wake`, and clears rented ones that never joined.
    pub fn tend(
        &self,
        system: &dyn System,
        listing: &Listing,
        owner: &str,
        is_paused: bool,
    ) -> Vec<CallError> {
        let now = listing.taken_at;
        let to_close = |host: &Host| {
            let group = &self.policy.machines[self.group_of(host)?];
            let is_barred = !is_paused && self.policy.in_force(&group.no_wake, now).is_some();
            let must_change = if is_barred { !host.is_drained } else { is_ours(host, owner) };
            (must_change && host.state == HostState::Asleep { is_on_call: true })
                .then_some(is_barred)
        };
        let changes: Vec<_> =
            listing.hosts.iter().filter_map(|host| Some((host, to_close(host)?))).collect();
        let mut outcomes = in_parallel(&changes, |(host, to_close)| match to_close {
            true => system.close(host, owner),
            false => system.open(host),
        });
        let forgotten = listing.hosts.iter().filter(|host| {
            !host.is_busy
                && self.silent_since.get(&host.name).is_some_and(|it| now - *it > FORGOTTEN_AFTER)
        });
        outcomes.extend(forgotten.filter(|_| !is_paused).map(|host| system.forget(&host.name)));
        outcomes.into_iter().filter_map(Result::err).collect()
    }
}
