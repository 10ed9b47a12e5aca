//! Reads nodes from pbsnodes.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use polder_formats::pbs::cores_in;
use polder_formats::slurm::gpu;
use polder_model::{Name, Resources, Timestamp, short};
use polder_process::{CallError, failed};

use super::Pbs;
use super::forms::Form;
use super::records::{Record, mib};
use super::request::{NO_MULTINODE_JOBS, Site};
use super::resources::{Definitions, Meaning, checked_by_scheduler};
use super::server::Flavour;
use crate::cluster::{Exclusivity, Host, HostState, Kind, Notices};

pub(super) const RESERVED: &str = "resv-exclusive";
const HARMLESS: [&str; 7] =
    ["free", "job-exclusive", "job-sharing", "job-busy", "busy", "offline", "mom-list-not-sent"];
const SILENT: [&str; 3] = ["down", "state-unknown", "unresolvable"];
const UNUSABLE: [&str; 8] = [
    "reserve",
    RESERVED,
    "stale",
    "provisioning",
    "wait-provisioning",
    "maintenance",
    "sleep",
    "offline_by_mom",
];

#[derive(Default)]
pub(super) struct PbsNode {
    /// Its features lack the properties so far.
    pub host: Host,
    pub properties: Vec<String>,
    /// Whether its own daemon last named a job. That lags, but includes suspended ones.
    pub reports_jobs: bool,
    /// Whether the server lists a job on it.
    pub has_jobs: bool,
    /// Whether it takes no more jobs, whatever it has free.
    pub is_full: bool,
    pub is_reserved: bool,
}

pub(super) fn list(pbs: &Pbs, notices: &mut Notices) -> Result<(Vec<PbsNode>, Site), CallError> {
    let (mut records, flavour) = (pbs.server.nodes()?, pbs.server.flavour()?);
    // The scheduler's default order.
    records.sort_by_key(|record| Reverse(record.get("Priority").parse::<i64>().unwrap_or(0)));
    let mut site = Site::default();
    if flavour == Flavour::OpenPbs {
        site.definitions.checked = checked_by_scheduler();
        if pbs.server.tools.is_installed("qmgr")
            && records.iter().any(|record| Definitions::are_needed(record, &pbs.settings.resource))
        {
            let known = pbs.server.resources()?.into_iter();
            site.definitions.known = known.map(|record| (record.name.clone(), record)).collect();
        }
    }
    let mut vnodes = HashMap::<&str, usize>::new();
    records.iter().for_each(|record| *vnodes.entry(record.get("Mom")).or_default() += 1);
    let mut nodes = Vec::new();
    for (rank, record) in records.iter().enumerate() {
        let node = match flavour {
            Flavour::Torque => of_torque(record),
            Flavour::OpenPbs => of_openpbs(record, &site.definitions, &pbs.settings.resource),
        };
        let is_whole = !record.name.is_empty() && !record.get("state").is_empty();
        let mut node = node.filter(|_| is_whole).ok_or_else(|| {
            failed(format!(
                "pbsnodes describes {:?} in a way that polder cannot read",
                short(&record.name)
            ))
        })?;
        node.host.name = record.name.as_str().into();
        node.host.is_part = !record.get("Mom").is_empty() && vnodes[record.get("Mom")] > 1;
        node.host.rank = rank;
        read_state(record, &mut node, notices);
        super::downtimes::read_mark(&mut node.host);
        let host = record.get("resources_available.host").to_ascii_lowercase();
        if !host.is_empty() && host != record.name && !node.host.is_part {
            site.node_of_host.insert(host, node.host.name.clone());
        }
        site.has_single_node_hosts |= is_true(record.get(NO_MULTINODE_JOBS));
        // The parent of several vnodes has no cores of its own.
        nodes.extend((node.host.kind.total.cores > 0).then_some(node));
    }
    if nodes.iter().any(|node| node.host.is_part) {
        site.largest_vnode = nodes.iter().map(|node| node.host.kind.total.cores).max();
    }
    Ok((nodes, site))
}

/// A queue that has nodes of its own uses no others.
pub(super) fn keep_for_other_queues(nodes: &mut [PbsNode], queues: &[Record]) {
    let tied =
        BTreeSet::from_iter(nodes.iter().flat_map(|node| node.host.kind.queues.clone()).flatten());
    let others =
        queues.iter().map(|queue| Name::from(&*queue.name)).filter(|name| !tied.contains(name));
    let others = Vec::from_iter(others);
    for node in nodes.iter_mut().filter(|_| !tied.is_empty()) {
        node.host.kind.queues.get_or_insert_with(|| others.clone());
    }
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

/// The nodes in saved `pbsnodes` output of either system, in any form, each with its state. `None` if
/// it is no such thing.
pub fn saved_nodes(text: &str) -> Option<Vec<(Name, Resources, String)>> {
    let form = match text.trim_start().chars().next()? {
        '<' => Form::Xml { name_key: "name" },
        '{' => Form::Json { section: "nodes" },
        _ => Form::Text { heading: "" },
    };
    let nodes = form.read(text, |(): &mut (), record| {
        let node = if record.get("np").is_empty() {
            of_openpbs(record, &Definitions::default(), "")
        } else {
            of_torque(record)
        };
        Some((record.name.as_str().into(), node?.host.kind.total, record.get("state").to_owned()))
    });
    let mut nodes: Vec<(Name, Resources, String)> = nodes?.into_iter().collect::<Option<_>>()?;
    nodes.retain(|(_, size, _)| size.cores > 0);
    Some(nodes).filter(|nodes| !nodes.is_empty())
}

fn read_state(record: &Record, node: &mut PbsNode, notices: &mut Notices) {
    let host = &mut node.host;
    let state = record.get("state").to_ascii_lowercase();
    let flags: Vec<&str> = items(&state).collect();
    let is_off = !["", "Running"].contains(&record.get("power_state"));
    host.is_drained = flags.contains(&"offline");
    host.state = match flags.iter().find(|flag| !HARMLESS.contains(flag)) {
        _ if is_off || flags.iter().any(|flag| SILENT.contains(flag)) => HostState::Silent,
        Some(flag) => {
            if !UNUSABLE.contains(flag) {
                notices.add(format!("nodes in the unknown state {:?} are left alone", short(flag)));
            }
            HostState::Unusable((*flag).into())
        }
        None => HostState::Up,
    };
    node.is_full |= flags.contains(&"job-exclusive");
    if node.is_full {
        (host.free.cores, host.is_busy) = (0, true);
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

/// The cores in use, from either `0/12.srv, 1/12.srv` or `0-1,3/12.srv,2/13.srv`.
fn cores_in_use(jobs: &str) -> Option<u32> {
    let cores = |piece: &str| cores_in(piece.split('/').next()?);
    items(jobs).try_fold(0u32, |sum, piece| sum.checked_add(cores(piece)?))
}

fn of_torque(record: &Record) -> Option<PbsNode> {
    let status = |key: &str| {
        items(record.get("status")).find_map(|it| it.strip_prefix(key)?.strip_prefix('='))
    };
    let memory_mib = status("physmem").and_then(mib).unwrap_or(u32::MAX);
    let gpus = record.get("gpus").parse().unwrap_or(0);
    let total = Resources { gpus, ..Resources::new(record.get("np").parse().ok()?, memory_mib) };
    let used = cores_in_use(record.get("jobs"))?;
    let host = Host {
        kind: Kind { total, gres: Vec::from_iter(gpu(gpus.into())), ..Kind::default() },
        free: total - Resources::new(used, 0),
        is_busy: used > 0,
        note: record.get("note").into(),
        heard_at: status("rectime")
            .and_then(|it| it.parse::<u32>().ok())
            .map(|it| Timestamp(it.into())),
        mac: status("macaddr").and_then(|it| it.parse().ok()),
        ..Host::default()
    };
    let properties = items(record.get("properties")).map(str::to_owned).collect();
    Some(PbsNode {
        host,
        properties,
        reports_jobs: status("jobs").is_some_and(|it| !it.is_empty()),
        ..PbsNode::default()
    })
}

fn of_openpbs(record: &Record, definitions: &Definitions, resource: &str) -> Option<PbsNode> {
    let amounts = |group: &str, unknown_mib: u32| {
        let get =
            |name: &str| Some(record.get(&format!("{group}.{name}"))).filter(|it| !it.is_empty());
        // `@n1` stands for what it shares with another vnode.
        let own = |name: &str| get(name).filter(|it| !it.starts_with('@'));
        let count = |name: &str| own(name).map_or(Some(0), |it| it.parse::<u32>().ok());
        let memory_mib = own("mem").map_or(Some(unknown_mib), mib)?;
        Some(Resources { gpus: count("ngpus")?, ..Resources::new(count("ncpus")?, memory_mib) })
    };
    let (total, used) =
        (amounts("resources_available", u32::MAX)?, amounts("resources_assigned", 0)?);
    let (mut features, mut properties, mut gres) = (Vec::<Name>::new(), Vec::new(), Vec::new());
    for (name, values) in record.under("resources_available.") {
        if name == resource {
            properties.extend(items(values).map(str::to_owned));
            continue;
        }
        for value in items(values) {
            match definitions.meaning(name, value) {
                Meaning::Choice(feature) if !feature.starts_with('!') => {
                    features.push(feature.into())
                }
                Meaning::Amount(amount) if amount.count > 0 => gres.push(amount),
                _ => {}
            }
        }
    }
    features.extend(is_true(record.get(NO_MULTINODE_JOBS)).then(|| NO_MULTINODE_JOBS.into()));
    let gres_used = record.under("resources_assigned.").filter_map(|(name, value)| {
        if let Meaning::Amount(amount) = definitions.meaning(name, value) {
            Some(amount)
        } else {
            None
        }
    });
    let exclusivity = match record.get("sharing") {
        "force_excl" | "force_exclhost" => Exclusivity::Always,
        "default_excl" | "default_exclhost" => Exclusivity::UnlessShared,
        "ignore_excl" => Exclusivity::Never,
        _ => Exclusivity::AsAsked,
    };
    let queues = Some(record.get("queue")).filter(|it| !it.is_empty()).map(|it| vec![it.into()]);
    let jobs =
        BTreeSet::from_iter(items(record.get("jobs")).filter_map(|job| job.split('/').next()));
    let host = Host {
        kind: Kind { total, queues, features, gres, exclusivity, ..Kind::default() },
        free: total - used,
        gres_used: gres_used.filter(|amount| amount.count > 0).collect(),
        is_busy: used.cores > 0 || !jobs.is_empty(),
        note: record.get("comment").into(),
        ..Host::default()
    };
    Some(PbsNode {
        host,
        properties,
        reports_jobs: false,
        has_jobs: !jobs.is_empty(),
        is_full: record
            .get("max_running")
            .parse()
            .is_ok_and(|most| jobs.len() >= usize::max(most, 1)),
        is_reserved: !record.get("resv").is_empty(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_dialects_of_a_nodes_jobs_are_counted() {
        let lists = [
            "",
            "0/12.srv, 1/12.srv",
            "0-7/123.srv",
            "1/136.srv,2/137.srv,0,3/138.srv",
            "0,2-3/9[1].srv",
            "x/1",
        ];
        assert_eq!(lists.map(cores_in_use), [Some(0), Some(2), Some(8), Some(4), Some(3), None]);
    }
}
