//! Reads nodes from sinfo.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use polder_formats::slurm::{gres, mib};
use polder_model::{CloudPolicy, Name, short};
use polder_process::CallError;
use polder_tools::slurm::{HARMLESS, Table, total_and_used};
use polder_tools::{Tools, plain};

use super::Slurm;
use super::rented::{self, JOINING};
use crate::cluster::{Host, HostState, Kind, Notices, hostlist};

const COLUMNS: [&str; 11] = [
    "NodeList",
    "Partition",
    "StateComplete",
    "CPUsState",
    "Memory",
    "AllocMem",
    "Disk",
    "Features",
    "Gres",
    "GresUsed",
    "Reason",
];
const CLOSING: [&str; 3] = ["drain", "fail", "power_down"];
const UNUSABLE: [&str; 10] = [
    "down",
    "not_responding",
    "unknown",
    "error",
    "maintenance",
    "invalid_reg",
    "reboot_requested",
    "reboot_issued",
    "blocked",
    "external",
];
/// With any other reason, a node is down because somebody wants it so.
const SLURMS_OWN_REASONS: [&str; 2] = ["Not responding", "ResumeTimeout reached"];
/// Linux allows 128 kB for one argument.
const NAMES_AT_ONCE: usize = 400;

/// All nodes, or those in a host list.
pub(super) fn list(
    tools: &Tools,
    table: &Table,
    only: Option<&str>,
    cloud: &CloudPolicy,
    notices: &mut Notices,
) -> Result<Vec<Host>, CallError> {
    let arguments = only.map_or(vec!["-N"], |names| vec!["-N", "-n", names]);
    let rows = table.sinfo(tools, &arguments, &COLUMNS)?;
    // There is a row for each node in each partition.
    let mut hosts = BTreeMap::<&str, Host>::new();
    for row in rows.each() {
        let row: [&str; 11] = row?;
        let [name, partition, state, ..] = row;
        if state.starts_with("future") {
            continue;
        }
        if !hosts.contains_key(name) {
            let host = read(row, cloud, notices).ok_or_else(|| rows.unreadable(&row.join("|")))?;
            hosts.insert(name, host);
        }
        let partitions = hosts.get_mut(name).map(|host| host.kind.queues.get_or_insert_default());
        if let Some(partitions) = partitions {
            partitions.push(partition.trim_end_matches('*').into());
            partitions.sort();
        }
    }
    Ok(hosts.into_values().collect())
}

/// A suspended job has no cores, so only the queue shows that a node is truly empty.
pub(super) fn look(
    tools: &Tools,
    table: &Table,
    names: &[&Name],
    cloud: &CloudPolicy,
) -> Result<Vec<Host>, CallError> {
    let names: Vec<&str> = names.iter().filter_map(|name| plain(name).ok()).collect();
    let mut all = Vec::new();
    for names in names.chunks(NAMES_AT_ONCE) {
        let mut hosts = list(tools, table, Some(&names.join(",")), cloud, &mut Notices::default())?;
        let empty: Vec<&str> =
            hosts.iter().filter(|host| !host.is_busy).map(|it| &*it.name).collect();
        if !empty.is_empty() {
            let mut taken = HashSet::new();
            for row in table.squeue(tools, &["-w", &empty.join(",")], &["NodeList"])?.each() {
                let [nodes] = row?;
                taken.extend(hostlist::expand(nodes)?);
            }
            hosts.iter_mut().for_each(|host| host.is_busy |= taken.contains(&*host.name));
        }
        all.append(&mut hosts);
    }
    Ok(all)
}

/// How many CPUs a job of one core gets, on each kind of node. Slurm counts hyperthreads as CPUs,
/// and may give out only whole cores.
pub(super) fn cpus_per_core(slurm: &Slurm) -> Result<BTreeSet<u32>, CallError> {
    if !slurm.config.selects("CR_CORE") {
        return Ok([1].into());
    }
    let rows = slurm.table.sinfo(&slurm.tools, &["-e"], &["CPUs", "Sockets", "Cores"])?;
    let read = |row: [&str; 3]| {
        let [cpus, sockets, cores] = row.map(|cell| cell.parse::<u32>().ok());
        cpus?.checked_div(sockets?.checked_mul(cores?)?)
    };
    let kinds = rows.each().filter_map(|row| row.map(read).transpose());
    kinds.filter(|cpus| *cpus != Ok(0)).collect()
}

pub(super) fn ignore_memory(host: &mut Host) {
    (host.kind.total.memory_mib, host.free.memory_mib) = (0, 0);
}

fn read(row: [&str; 11], cloud: &CloudPolicy, notices: &mut Notices) -> Option<Host> {
    let [
        name,
        _,
        state,
        cpus,
        memory,
        memory_used,
        disk,
        features,
        resources,
        resources_used,
        reason,
    ] = row;
    let (total, used) = total_and_used([cpus, memory, memory_used, resources, resources_used])?;
    let mut features: Vec<Name> =
        features.split(',').filter(|it| !it.is_empty()).map(Name::from).collect();
    features.sort();

    let state = state.to_ascii_lowercase();
    let flags: Vec<&str> = state.split('+').collect();
    let has = |flag: &str| flags.contains(&flag);
    let is_busy = used.cores > 0 || ["mixed", "allocated", "completing"].into_iter().any(has);
    let is_meant_down = has("down") && !SLURMS_OWN_REASONS.iter().any(|it| reason.starts_with(it));
    let rented_speed = rented::speed(&features, cloud).filter(|_| state.contains("dynamic"));
    let hindrance = flags.iter().find(|flag| !HARMLESS.contains(flag) && !CLOSING.contains(flag));
    let state = match hindrance {
        _ if has("powering_up") || has("power_up") => HostState::Booting,
        _ if has("powered_down") || has("powering_down") => {
            HostState::Asleep { is_on_call: !has("down") }
        }
        _ if has("power_down") && !is_busy => HostState::Asleep { is_on_call: false },
        _ if rented_speed.is_some() && (has("down") || has("not_responding")) => HostState::Silent,
        _ if rented_speed.is_some() && has("drain") && reason == JOINING => HostState::Joining,
        Some(flag) => {
            if !UNUSABLE.contains(flag) {
                notices.add(format!("nodes in the unknown state {:?} are left alone", short(flag)));
            }
            HostState::Unusable((*flag).into())
        }
        None => HostState::Up,
    };
    Some(Host {
        name: name.into(),
        kind: Kind { total, queues: None, features, gres: gres(resources), disk_mib: mib(disk)? },
        free: total - used,
        gres_used: gres(resources_used),
        is_busy,
        state,
        is_drained: has("drain") || has("fail") || is_meant_down,
        note: if reason == "none" { "" } else { reason }.into(),
        rented_speed,
        ..Host::default()
    })
}
