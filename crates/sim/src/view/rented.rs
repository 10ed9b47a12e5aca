//! Rented workers and templates in a snapshot.

use std::collections::BTreeMap;

use polder_model::{
    CannotHold, CloudPolicy, Node, NodeClasses, Offer, RentedWorker, RunningJob, Slot, Snapshot,
};

use super::unmatched_class;
use crate::fault::FaultKind;
use crate::site::{GroupKey, Site};

/// Gives them their classes, by which groups of jobs each would take.
pub(super) fn add(snapshot: &mut Snapshot, site: &Site, cloud: &CloudPolicy) {
    let keys: Vec<GroupKey> = site.queue.groups().map(|(key, _)| key).collect();
    let mut classes = BTreeMap::<Vec<bool>, u32>::new();
    let mut class_of = |takes: &dyn Fn(GroupKey) -> bool| {
        let next = unmatched_class(site) + 1 + classes.len() as u32;
        *classes.entry(keys.iter().map(|key| takes(*key)).collect()).or_insert(next)
    };
    let rented = site.workers.iter().filter(|worker| worker.is_awake());
    let rented: BTreeMap<_, _> = rented
        .filter_map(|worker| Some((&worker.name, (worker, worker.lease.as_ref()?))))
        .collect();
    let (mut workers, is_stale) = (BTreeMap::new(), site.faults.has(FaultKind::CollectorStale));
    for node in &mut snapshot.nodes {
        let Some((worker, lease)) = rented.get(&node.name) else {
            // A stale collector still lists a worker that has gone.
            if is_stale && !site.setup.farm.nodes().iter().any(|own| own.name == node.name) {
                (node.class, node.barrier) = (class_of(&|_| false), Some(CannotHold::Rented));
                workers.insert(node.name.clone(), (site.setup.start, 0, 1.0));
            }
            continue;
        };
        node.class = class_of(&|key| {
            key.request.total.fits_in(worker.total)
                && lease.admits(&site.classes[key.class as usize], key, site.now)
        });
        node.fixed_slot = lease.is_one_slot.then_some(worker.total);
        node.barrier = Some(
            worker
                .drain
                .map_or(CannotHold::Rented, |_| CannotHold::Draining { reason: "polder".into() }),
        );
        workers.insert(node.name.clone(), (site.now, worker.jobs_started, lease.speed));
    }
    for (name, (total, heard_at, was_busy)) in site
        .instances
        .ghosts
        .iter()
        .filter(|_| !is_stale && !site.faults.has(FaultKind::NodeUnlisted))
    {
        let job = RunningJob { size: *total, started: *heard_at, ..RunningJob::default() };
        snapshot.nodes.push(Node {
            name: name.clone(),
            class: class_of(&|_| false),
            total: *total,
            running: Vec::from_iter(was_busy.then_some(job)),
            barrier: Some(CannotHold::Closed { state: "gone".into() }),
            ..Node::default()
        });
        workers.insert(name.clone(), (*heard_at, 0, 1.0));
    }
    if !workers.is_empty() {
        sort_nodes(snapshot);
    }
    let workers = workers.into_iter().filter_map(|(name, (heard_at, jobs_started, speed))| {
        Some(RentedWorker {
            node: snapshot.node_index(&name)?,
            name,
            heard_at,
            jobs_started,
            speed,
            kind: Default::default(),
        })
    });
    snapshot.cloud.workers = workers.collect();

    for template in &cloud.templates {
        let offers = template.shapes.iter().filter(|_| !template.required).map(|shape| {
            let total = shape.room();
            let takes = |key: GroupKey| {
                key.request.total.fits_in(total)
                    && site.classes[key.class as usize].may_be_rented_for(key)
            };
            Offer {
                class: class_of(&takes),
                total,
                fixed_slot: (template.slot == Slot::Whole).then_some(total),
            }
        });
        snapshot.cloud.offers.push(offers.collect());
    }
    for (position, demand) in snapshot.demand.iter_mut().enumerate() {
        let taking = classes.iter().filter(|(takes, _)| takes[position]).map(|(_, class)| *class);
        demand.fits.insert_all(&taking.collect::<NodeClasses>());
    }
}

/// Rented workers were listed after the farm's own, whose machines know them by position.
fn sort_nodes(snapshot: &mut Snapshot) {
    snapshot.nodes.sort_by(|a, b| a.name.cmp(&b.name));
    snapshot.nodes.dedup_by(|a, b| a.name == b.name);
    let mut machines = std::mem::take(&mut snapshot.machines);
    for machine in &mut machines {
        if let Some(presence) = &mut machine.presence {
            presence.nodes = Vec::from_iter(snapshot.node_index(&machine.name));
        }
    }
    snapshot.machines = machines;
}
