//! Works out which machines there are, from the pool's hosts and the listed machines.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::net::IpAddr;

use polder_classad::{Ad, Value};
use polder_model::{
    AttributeValue, ListedMachine, MachineGroup, Name, PersonalityPolicy, PowerPolicy, Reach, short,
};
use polder_tools::htcondor::Fields;

use super::{Host, Managed, key_of};
use crate::notices::Notices;

/// The managed machines, sorted by name, with nothing yet of their state.
pub fn call(
    policy: &PowerPolicy,
    listed: &[ListedMachine],
    hosts: &mut BTreeMap<Name, Host>,
    notices: &mut Notices,
) -> Vec<Managed> {
    let mut aliases = Vec::new();
    for (group, settings) in policy.machines.iter().enumerate() {
        let templates =
            settings.personalities.iter().filter_map(|personality| personality.hostname.as_deref());
        aliases.extend(templates.filter_map(Alias::new).map(|alias| (group, alias)));
    }
    let (guests, natives): (Vec<_>, Vec<_>) = hosts
        .iter()
        .partition(|(key, _)| aliases.iter().any(|alias| alias.1.stem_of(key).is_some()));
    let native = |(key, host): (&Name, &Host)| Managed {
        name: host.name.clone(),
        hosts: vec![key.clone()],
        reach: host.reach.clone(),
        ..Managed::default()
    };
    // Those that are not managed count too, or their other names would be taken for machines.
    let mut all: Vec<_> = natives.into_iter().map(native).collect();
    forget_shared_cards(&mut all, notices);
    add_listed(&mut all, listed, notices);

    let keys: Vec<_> =
        all.iter().filter(|_| !guests.is_empty()).map(|it| key_of(&it.name)).collect();
    let by_name = unique(keys.iter().map(|key| Some(&**key)));
    let by_label = unique(keys.iter().map(|key| label(key)));
    let mut unseen = BTreeMap::new();
    for (key, host) in guests {
        let stems = || aliases.iter().filter_map(|(group, it)| Some((*group, it.stem_of(key)?)));
        let known = stems().find_map(|(group, stem)| {
            let position = (*by_name.get(stem).or_else(|| by_label.get(stem))?)?;
            policy.machines[group].names.matches(&all[position].name).then_some(position)
        });
        let selected = stems().find(|(group, stem)| policy.machines[*group].names.matches(stem));
        match (known, selected) {
            (Some(position), _) => all[position].hosts.push(key.clone()),
            (None, Some((_, stem))) => unseen.entry(stem).or_insert(Vec::new()).push(key.clone()),
            (None, None) => all.push(native((key, host))),
        }
    }
    // A label that several machines share does not say whose guest this is.
    let unseen = unseen.into_iter().filter(|(stem, _)| !by_label.contains_key(stem));
    all.extend(unseen.map(|(stem, hosts)| Managed {
        name: stem.into(),
        hosts,
        ..Managed::default()
    }));

    for key in all.iter().filter(|it| it.listed.is_some()).flat_map(|it| &it.hosts) {
        if let Some(host) = hosts.get_mut(key) {
            host.is_listed = true;
        }
    }
    let managed = |it: Managed| Some(Managed { group: policy.group_of(&it.name)?, ..it });
    let mut machines: Vec<_> = all.into_iter().filter_map(managed).collect();
    machines.sort_by(|a, b| a.name.cmp(&b.name));
    machines.dedup_by(|a, b| a.name == b.name);
    machines
}

/// A bridge or a cloned image gives many hosts one MAC address, which would wake none of them.
fn forget_shared_cards(all: &mut [Managed], notices: &mut Notices) {
    let cards = unique(all.iter().map(|it| Some(it.reach.mac?.0)));
    for machine in all {
        if let Some(mac) = machine.reach.mac.take_if(|mac| cards[&mac.0].is_none()) {
            notices.add(format!(
                "several machines advertise the MAC address {mac}; list theirs in power.inventory_files"
            ));
        }
    }
}

/// Gives each listed machine to the host that it stands for, or adds it.
fn add_listed(all: &mut Vec<Managed>, listed: &[ListedMachine], notices: &mut Notices) {
    if listed.is_empty() {
        return;
    }
    let ours: Vec<_> = listed.iter().map(|it| key_of(&it.name)).collect();
    let theirs: Vec<_> = all.iter().map(|it| it.hosts[0].clone()).collect();
    let mut links = Links { all, is_linked: vec![false; listed.len()] };
    let [names, host_names] = [&ours, &theirs].map(|keys| keys.iter().map(Some).collect());
    links.pair(names, host_names, |_, _| true);
    // A wrong link would send one machine's shutdown to another's BMC. Two domains may each have a
    // pc1, and an address may have passed on, so neither joins two full names.
    let may_be_one =
        |position: usize, host: &Managed| !ours[position].contains('.') || !host.name.contains('.');
    let [labels, host_labels] =
        [&ours, &theirs].map(|keys| keys.iter().map(|key| label(key)).collect());
    links.pair(labels, host_labels, may_be_one);
    let addresses = listed.iter().map(|it| it.name.parse::<IpAddr>().ok());
    let host_addresses = links.all.iter().map(|it| it.reach.address).collect();
    links.pair(addresses.collect(), host_addresses, |position, host| {
        listed[position].reach.mac.zip(host.reach.mac).is_none_or(|(a, b)| a == b)
    });
    let host_macs = links.all.iter().map(|it| Some(it.reach.mac?.0)).collect();
    links.pair(listed.iter().map(|it| Some(it.reach.mac?.0)).collect(), host_macs, |_, _| true);

    let Links { all, is_linked } = links;
    let by_label = unique(theirs.iter().map(|key| label(key)));
    for (position, machine) in listed.iter().enumerate().filter(|it| !is_linked[it.0]) {
        if by_label.contains_key(&*ours[position]) {
            notices.add(format!(
                "it is not clear which machine of the pool the inventory means by {}, so that \
                 entry is not used; list it once, by its full name",
                short(&machine.name)
            ));
        } else {
            let namesake = label(&ours[position]).and_then(|label| *by_label.get(label)?);
            if let Some(host) = namesake.map(|it| &all[it]).filter(|it| it.listed.is_none()) {
                notices.add(format!(
    "the inventory's {} is taken to be another machine than the pool's {}; if they are \
                     one, list it by that name", short(&machine.name), short(&host.name)));
            }
            let name = machine.name.clone();
            all.push(Managed { name, listed: Some(position), ..Managed::default() });
        }
    }
    for machine in all {
        if let Some(Reach { mac, address, bmc }) = machine.listed.map(|it| listed[it].reach.clone())
        {
            let seen = &machine.reach;
            machine.reach = Reach { mac: mac.or(seen.mac), address: address.or(seen.address), bmc };
        }
    }
}

struct Links<'a> {
    all: &'a mut Vec<Managed>,
    /// For each listed machine.
    is_linked: Vec<bool>,
}

impl Links<'_> {
    /// Links the listed machines and hosts that are still free, and alone in sharing a mark.
    fn pair<K: Copy + Eq + Hash>(
        &mut self,
        of_listed: Vec<Option<K>>,
        of_hosts: Vec<Option<K>>,
        may_be_one: impl Fn(usize, &Managed) -> bool,
    ) {
        let hosts = unique(of_hosts.into_iter());
        for (mark, position) in unique(of_listed.into_iter()) {
            if let (Some(position), Some(&Some(host))) = (position, hosts.get(&mark))
                && !self.is_linked[position]
                && self.all[host].listed.is_none()
                && may_be_one(position, &self.all[host])
            {
                (self.all[host].listed, self.is_linked[position]) = (Some(position), true);
            }
        }
    }
}

/// The position of each mark, or `None` for one that is there twice.
fn unique<K: Eq + Hash>(marks: impl Iterator<Item = Option<K>>) -> HashMap<K, Option<usize>> {
    let mut positions = HashMap::default();
    for (position, mark) in marks.enumerate().filter_map(|(at, mark)| Some((at, mark?))) {
        positions.entry(mark).and_modify(|known| *known = None).or_insert(Some(position));
    }
    positions
}

fn label(name: &str) -> Option<&str> {
    name.split('.').next().filter(|_| name.parse::<IpAddr>().is_err())
}

/// A personality's `hostname`.
pub struct Alias<'a> {
    before: &'a str,
    after: &'a str,
    /// Whether the machine's first label goes between them, and not its whole name.
    takes_label: bool,
}

impl<'a> Alias<'a> {
    pub fn new(template: &'a str) -> Option<Self> {
        let (before, after) =
            template.split_once("{host}").or_else(|| template.split_once("{name}"))?;
        let alias = Self { before, after, takes_label: template.contains("{host}") };
        [before, after].iter().all(|part| !part.contains(['{', '}'])).then_some(alias)
    }

    pub fn of(&self, machine: &str) -> String {
        let stem = label(machine).filter(|_| self.takes_label).unwrap_or(machine);
        [self.before, stem, self.after].concat()
    }

    fn stem_of<'h>(&self, host: &'h str) -> Option<&'h str> {
        let (before, rest) = host.split_at_checked(self.before.len())?;
        let (stem, after) = rest.split_at_checked(rest.len().checked_sub(self.after.len())?)?;
        let fits =
            before.eq_ignore_ascii_case(self.before) && after.eq_ignore_ascii_case(self.after);
        (fits && !stem.is_empty() && !(self.takes_label && stem.contains('.'))).then_some(stem)
    }
}

/// A machine's name in the pool while it has this personality.
pub fn host_in(personality: Option<&PersonalityPolicy>, machine: &str) -> String {
    let alias = personality.and_then(|it| Alias::new(it.hostname.as_deref()?));
    alias.map_or_else(|| machine.to_owned(), |alias| alias.of(machine))
}

/// The first whose attributes the ad has. Where that leaves a choice, the host's name decides.
pub fn personality_of(group: &MachineGroup, machine: &str, host: &str, slot: &Ad) -> Option<usize> {
    if group.personalities.is_empty() {
        return Some(0);
    }
    let fitting = || {
        let all = group.personalities.iter().enumerate();
        all.filter(|(_, it)| it.attributes.iter().all(|(name, value)| is(&slot.value(name), value)))
    };
    let named = fitting().find(|(_, it)| host_in(Some(it), machine).eq_ignore_ascii_case(host));
    named.or_else(|| fitting().next()).map(|(position, _)| position)
}

pub fn is(value: &Value, expected: &AttributeValue) -> bool {
    match expected {
        AttributeValue::Bool(it) => *value == Value::Bool(*it),
        AttributeValue::Int(it) => value.as_real() == Some(*it as f64),
        AttributeValue::Text(it) => {
            value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(it))
        }
    }
}

pub fn value_of(attribute: &AttributeValue) -> Value {
    match attribute {
        AttributeValue::Bool(it) => (*it).into(),
        AttributeValue::Int(it) => (*it).into(),
        AttributeValue::Text(it) => it.as_str().into(),
    }
}
