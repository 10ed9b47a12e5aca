//! Joins the lines that are about one machine, and refuses those that disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;

use polder_model::{ListedMachine, Name, Reach, printable};

use super::{Entry, InventoryError};

pub fn merge(entries: &[Entry]) -> Result<Vec<ListedMachine>, InventoryError> {
    let names = full_names(entries);
    refuse_shared(entries, &names, "MAC address", |it| it.reach.mac)?;
    // With the wrong controller, polder would shut down a machine that is running jobs.
    refuse_shared(entries, &names, "BMC", |it| Some(it.reach.bmc.as_ref()?.to_lowercase()))?;
    let mut machines: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    for (entry, name) in entries.iter().zip(&names) {
        machines.entry(name).or_default().push(entry);
    }
    machines.into_iter().map(|(name, lines)| combine(name, &lines)).collect()
}

/// For each entry, the fullest name that any entry gives its machine, in lower case.
fn full_names(entries: &[Entry]) -> Vec<String> {
    let is_address = |name: &str| name.parse::<IpAddr>().is_ok();
    let mut names: Vec<_> = entries.iter().map(|entry| entry.machine.name.to_lowercase()).collect();

    let mut by_label: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for name in names.iter().filter(|name| !is_address(name)) {
        if let Some((label, _)) = name.split_once('.') {
            by_label.entry(label.to_owned()).or_default().insert(name.clone());
        }
    }
    for name in &mut names {
        if let Some(full) = by_label.get(name).filter(|all| all.len() == 1) {
            full.iter().for_each(|full| name.clone_from(full));
        }
    }

    let (mut by_mac, mut by_address) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (entry, name) in entries.iter().zip(&names).filter(|(_, name)| !is_address(name)) {
        let reach = &entry.machine.reach;
        by_mac.extend(reach.mac.map(|mac| (mac, (entry.place.file, name))));
        if let Some(address) = reach.address {
            by_address.entry(address).or_default().insert(name);
        }
    }
    let named = |entry: &Entry| {
        let address = entry.machine.name.parse::<IpAddr>().ok()?;
        // Within one file, a repeated MAC address is more likely a slip.
        let same_mac = entry.machine.reach.mac.and_then(|mac| by_mac.get(&mac));
        let same_mac = same_mac.filter(|(file, _)| *file != entry.place.file);
        let same_address = by_address.get(&address).filter(|all| all.len() == 1);
        same_mac.map(|(_, name)| *name).or_else(|| same_address?.first().copied())
    };
    entries.iter().zip(&names).map(|(entry, name)| named(entry).unwrap_or(name).clone()).collect()
}

fn refuse_shared<T: Ord + Display>(
    entries: &[Entry],
    names: &[String],
    what: &str,
    value: impl Fn(&ListedMachine) -> Option<T>,
) -> Result<(), InventoryError> {
    let mut owners: BTreeMap<T, (&Entry, &String)> = BTreeMap::new();
    for (entry, name) in entries.iter().zip(names) {
        let Some(value) = value(&entry.machine) else { continue };
        if let Some((first, _)) = owners.get(&value).filter(|(_, owner)| *owner != name) {
            return Err(entry.place.error(format!(
                "the {what} {value} of {} is also that of {} ({}); correct one of them",
                entry.machine.name, first.machine.name, first.place
            )));
        }
        owners.entry(value).or_insert((entry, name));
    }
    Ok(())
}

fn combine(name: &str, lines: &[&Entry]) -> Result<ListedMachine, InventoryError> {
    let mut written = lines.iter().map(|entry| &entry.machine.name);
    let written = written.find(|written| written.eq_ignore_ascii_case(name));
    Ok(ListedMachine {
        name: written.cloned().unwrap_or_else(|| Name::from(name)),
        reach: Reach {
            mac: agreed(lines, "MAC address", |it| it.reach.mac)?,
            address: agreed(lines, "IP address", |it| it.reach.address)?,
            bmc: agreed(lines, "BMC", |it| it.reach.bmc.clone())?,
        },
        cores: agreed(lines, "number of cores", |it| it.cores)?,
        memory_mib: agreed(lines, "memory in MiB", |it| it.memory_mib)?,
        gpus: agreed(lines, "number of GPUs", |it| it.gpus)?,
        os: agreed(lines, "operating system", |it| it.os.clone())?,
        idle_watts: agreed(lines, "power in watts", |it| it.idle_watts)?,
    })
}

fn agreed<T: Display>(
    lines: &[&Entry],
    what: &str,
    fact: impl Fn(&ListedMachine) -> Option<T>,
) -> Result<Option<T>, InventoryError> {
    let mut stated = lines.iter().filter_map(|entry| Some((entry, fact(&entry.machine)?)));
    let Some((first, value)) = stated.next() else { return Ok(None) };
    match stated.find(|(_, other)| !other.to_string().eq_ignore_ascii_case(&value.to_string())) {
        None => Ok(Some(value)),
        Some((entry, other)) => Err(entry.place.error(printable(&format!(
            "the {what} of {} is {other} here, but {value} in {}; correct one of them",
            entry.machine.name, first.place
        )))),
    }
}
