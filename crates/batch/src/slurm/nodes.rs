//! Reads nodes from sinfo.

use std::collections::{BTreeMap, HashSet};

use polder_formats::slurm::{gres, mib, moment, without_id};
use polder_model::{CloudPolicy, Name, Resources, short};
use polder_process::CallError;
use polder_tools::slurm::{HARMLESS, Table, pair, total_and_used};
use polder_tools::{Tools, plain};

use super::rented::{self, JOINING};
use super::{Slurm, partitions};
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
pub(super) const MAINTENANCE: &str = "maintenance";
const CLOSING: [&str; 3] = ["drain", "fail", "power_down"];
const UNUSABLE: [&str; 10] = [
    "down",
    "not_responding",
    "unknown",
    "error",
    MAINTENANCE,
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

/// Adds what only scontrol tells: what the system keeps of each node, how its CPUs are given out,
/// and whose jobs alone it takes. `hosts` are sorted by name.
pub(super) fn complete(slurm: &Slurm, hosts: &mut [Host]) -> Result<(), CallError> {
    let text = slurm.tools.run("scontrol", &["-a", "-o", "show", "node"])?;
    let (by_core, by_socket) = (slurm.config.selects("CR_CORE"), slurm.config.selects("CR_SOCKET"));
    for host in &mut *hosts {
        host.kind.queue_caps = caps(slurm, host.kind.queues.as_deref().unwrap_or_default());
    }
    for line in text.lines().filter(|line| line.starts_with("NodeName=")) {
        let name = pair(line, "NodeName");
        let Ok(position) = hosts.binary_search_by(|host| (*host.name).cmp(name)) else { continue };
        let (host, number) = (&mut hosts[position], |key| pair(line, key).parse::<u32>().ok());
        let cpus = host.kind.total.cores;
        let per_socket = cpus / number("Sockets").unwrap_or(cpus).max(1);
        let threads = (per_socket / number("CoresPerSocket").unwrap_or(1).max(1)).max(1);
        let kept = match number("CPUEfctv") {
            Some(usable) => cpus.saturating_sub(usable),
            None => number("CoreSpecCount").unwrap_or(0).saturating_mul(threads),
        };
        host.kind.system_cores = kept;
        let kept = Resources::new(kept, number("MemSpecLimit").unwrap_or(0));
        (host.kind.total, host.free) = (host.kind.total - kept, host.free - kept);
        // A rented node must be of the same kind as its shape, in which these are unset.
        let over_one = |count: u32| if count > 1 { count } else { 0 };
        host.kind.threads = over_one(threads);
        host.kind.cores_at_a_time = over_one(if by_socket {
            per_socket
        } else if by_core {
            threads
        } else {
            1
        });
        host.started = moment(pair(line, "SlurmdStartTime"));
        host.owner = match (pair(line, "Owner"), pair(line, "MCS_label")) {
            ("" | "N/A", "" | "N/A") => Name::default(),
            ("" | "N/A", label) => format!("the label {label}").into(),
            (owner, _) => without_id(owner).into(),
        };
    }
    Ok(())
}

/// `MaxCPUsPerNode` of those of these partitions that have it.
pub(super) fn caps(slurm: &Slurm, names: &[Name]) -> Vec<(Name, u32)> {
    let found = names.iter().filter_map(|name| partitions::find(&slurm.partitions, name));
    found
        .filter_map(|partition| Some((partition.name.clone(), partition.max_cpus_per_node?)))
        .collect()
}

pub(super) fn ignore_memory(host: &mut Host) {
    host.kind.unscheduled_memory_mib = host.kind.total.memory_mib;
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
    let hindrance = flags.iter().filter(|flag| !HARMLESS.contains(flag) && !CLOSING.contains(flag));
    // It may be only polder's own downtime, so any other comes first.
    let hindrance = hindrance.min_by_key(|flag| **flag == MAINTENANCE);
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
        kind: Kind {
            total,
            features,
            gres: gres(resources),
            disk_mib: mib(disk)?,
            ..Kind::default()
        },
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
