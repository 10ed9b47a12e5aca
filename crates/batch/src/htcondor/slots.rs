//! Turns slot ads into nodes, and into the ads that those would have if empty and not held.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use polder_classad::{Ad, Expr, Value};
use polder_model::{CannotHold, Name, Node, Resources, Seconds, SeenHold, Timestamp, short};
use polder_process::{in_parallel, shares};
use polder_tools::htcondor::{Daemon, Fields};

use super::attributes::reaches;
use super::rule::{self, Flaw};
use super::{check, custom, downtimes, empty, parallel, running, static_slots};
use crate::job_classes::JobClasses;
use crate::notices::Notices;

pub(super) const NOT_DYNAMIC: &str = "DynamicSlot =!= true";

/// A tenth of a hold's default life. An ad's trip to the collector can take some seconds.
pub(super) const MAX_CLOCK_SKEW: Seconds = Seconds(60);

pub(super) const CANNOT_FETCH: &str = "it cannot fetch holds from the collector";
pub(super) const SHARES_NAME: &str = "another startd has the same PolderWorker";

const NODES_WORTH_A_THREAD: usize = 250;

/// A node, and what the adapter keeps beside it.
pub(super) struct Worker {
    pub node: Node,
    pub contact: Contact,
    pub empty_slot: Ad,
    /// Why its rule would not work, if it is a partitionable slot.
    pub flaw: Option<Flaw>,
    /// The dedicated scheduler's claims that wait for their jobs' other nodes.
    pub idle_claims: Vec<parallel::IdleClaim>,
}

/// How to reach a node.
#[derive(Clone)]
pub(super) struct Contact {
    pub startd: Daemon,
    /// Absent without the present rule.
    pub slot: Option<rule::Slot>,
    /// The hold on any slot of this machine.
    pub machine_hold: Option<SeenHold>,
}

/// The slots that make one node: one partitionable slot, or static slots of one kind.
struct Parts {
    name: Name,
    startd: Name,
    slots: Vec<Ad>,
    dynamic_slots: Vec<Ad>,
    is_secondary: bool,
}

/// The attribute without which a slot cannot be used, if it lacks one.
pub(super) fn missing_attribute(slot: &Ad) -> Option<&'static str> {
    let lacks = |name: &&str| match *name {
        "Name" => slot.text(name).is_none(),
        "Requirements" => slot.get(name).is_none() && !is_dynamic(slot),
        _ => slot.int(name).is_none(),
    };
    ["Name", "Cpus", "Memory", "Requirements"].into_iter().find(lacks)
}

/// Sorted by name.
pub(super) fn workers(
    ads: Vec<Ad>,
    custom: &[Name],
    classes: &mut JobClasses,
    now: Timestamp,
) -> Vec<Worker> {
    let mut nodes = into_nodes(ads).into_iter();
    let threads = shares(nodes.len(), NODES_WORTH_A_THREAD);
    let length = nodes.len().div_ceil(threads);
    let portions: Vec<Mutex<Vec<_>>> =
        (0..threads).map(|_| Mutex::new(nodes.by_ref().take(length).collect())).collect();
    let done = in_parallel(&portions, |portion| {
        let nodes = std::mem::take(&mut *portion.lock().unwrap_or_else(PoisonError::into_inner));
        let mut own = JobClasses::default();
        (
            nodes.into_iter().map(|parts| worker(parts, custom, &mut own, now)).collect::<Vec<_>>(),
            own,
        )
    });
    let mut all = Vec::new();
    for (mut workers, own) in done {
        let positions: Vec<_> = own.list.iter().map(|class| classes.position(class)).collect();
        for job in workers.iter_mut().flat_map(|worker| &mut worker.node.running) {
            job.class = job.class.map(|class| positions[class as usize]);
        }
        all.append(&mut workers);
    }
    bar_namesakes(&mut all);
    all
}

/// Each would take the other's hold too.
fn bar_namesakes(workers: &mut [Worker]) {
    let mut startds = HashMap::<Name, BTreeSet<Name>>::new();
    for Contact { startd, slot, .. } in workers.iter().map(|worker| &worker.contact) {
        slot.iter().for_each(|slot| {
            _ = startds.entry(slot.worker.clone()).or_default().insert(startd.name.clone())
        });
    }
    for Worker { node, contact, .. } in workers {
        if contact.slot.as_ref().is_some_and(|slot| startds[&slot.worker].len() > 1) {
            node.barrier.get_or_insert(CannotHold::Unholdable { reason: SHARES_NAME.into() });
        }
    }
}

pub(super) fn notice_old_rules(workers: &[Worker], notices: &mut Notices) {
    let is_old = |worker: &&Worker| matches!(worker.flaw, Some(Flaw::Version(..rule::VERSION)));
    let names: Vec<_> =
        workers.iter().filter(is_old).map(|worker| worker.node.name.clone()).collect();
    if !names.is_empty() {
        notices.add(format!(
            "the file from an older `polder setup worker` is on {}, which cannot be held; {}",
            check::nodes(&names),
            check::REPLACE_RULE
        ));
    }
}

pub(super) fn contacts(ads: Vec<Ad>) -> impl Iterator<Item = (Name, Contact)> {
    into_nodes(ads).into_iter().map(|parts| (parts.name.clone(), contact(&parts)))
}

fn into_nodes(ads: Vec<Ad>) -> Vec<Parts> {
    let mut machines = HashMap::<Name, Vec<Ad>>::new();
    // A backfill slot offers the cores of its machine's other slots a second time.
    for slot in ads.into_iter().filter(|slot| !slot.is_true("BackfillSlot")) {
        if let Some(startd) = startd_name(&slot) {
            machines.entry(startd).or_default().push(slot);
        }
    }
    let mut nodes: Vec<_> =
        machines.into_iter().flat_map(|machine| split(machine.0, machine.1)).collect();
    nodes.sort_by(|a, b| (&a.name, &a.startd).cmp(&(&b.name, &b.startd)));
    nodes.dedup_by(|a, b| a.name == b.name);
    nodes
}

/// `n1.test` for `slot1@n1.test` or `slot1_4@n1.test`, whatever the site calls its slots.
pub(super) fn startd_name(slot: &Ad) -> Option<Name> {
    let name = slot.text("Name")?;
    let is_of_slot = |prefix: &str| {
        let id = slot.int("SlotID").unwrap_or(1).to_string();
        let parent = prefix.rsplit_once('_').filter(|_| is_dynamic(slot)).map_or(prefix, |it| it.0);
        let number = parent.trim_start_matches(|c: char| !c.is_ascii_digit());
        parent.starts_with("slot") && number.parse::<u32>().is_ok() || number == id
    };
    Some(match name.split_once('@') {
        Some((prefix, startd)) if is_of_slot(prefix) => startd.into(),
        _ => name,
    })
}

pub(super) fn is_dynamic(slot: &Ad) -> bool {
    slot.is_true("DynamicSlot")
}

fn split(startd: Name, mut slots: Vec<Ad>) -> Vec<Parts> {
    // Saved output may hold a slot twice. The later ad wins.
    slots.sort_by_cached_key(|slot| {
        (slot.int("SlotID"), slot.text("Name"), std::cmp::Reverse(slot.int("LastHeardFrom")))
    });
    slots.dedup_by_key(|slot| slot.text("Name"));
    let mut dynamic = BTreeMap::<_, Vec<_>>::new();
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (position, slot) in slots.into_iter().enumerate() {
        if is_dynamic(&slot) {
            dynamic.entry(slot.int("SlotID")).or_default().push(slot);
        } else {
            let size = Resources { disk_mib: 0, ..total(&slot) };
            let itself = slot.is_true("PartitionableSlot").then_some(std::cmp::Reverse(position));
            kinds
                .entry((itself.is_some(), size, itself, slot.int("SlotTypeID")))
                .or_default()
                .push(slot);
        }
    }
    // In this order the largest partitionable slot comes first.
    let kinds: Vec<_> = kinds.into_values().rev().flat_map(static_slots::by_start).collect();
    let is_alone = kinds.len() == 1;
    let parts = kinds.into_iter().enumerate().map(|(rank, slots)| Parts {
        name: slots[0].text("Name").filter(|_| !is_alone).unwrap_or_else(|| startd.clone()),
        startd: startd.clone(),
        dynamic_slots: dynamic.remove(&slots[0].int("SlotID")).unwrap_or_default(),
        slots,
        is_secondary: rank > 0,
    });
    parts.collect()
}

fn contact(parts: &Parts) -> Contact {
    let slot = &parts.slots[0];
    let until = slot.time("PolderHoldUntil").filter(|until| until.0 > 0);
    let owner = || slot.text("PolderOwner").unwrap_or_default();
    Contact {
        startd: Daemon::new(parts.startd.clone(), slot),
        slot: rule::Slot::of(slot),
        machine_hold: until.map(|until| SeenHold { owner: owner(), until }),
    }
}

fn worker(mut parts: Parts, custom: &[Name], classes: &mut JobClasses, now: Timestamp) -> Worker {
    let contact = contact(&parts);
    for slot in parts.slots.iter_mut().filter(|slot| slot.get("Disk").is_none()) {
        // Saved output may leave it out, and then it rules nothing out.
        slot.insert_value("Disk", 1 << 40);
    }
    let slot = &parts.slots[0];
    let is_held_slot =
        slot.int("PolderSlotId").is_none_or(|id| id == slot.int("SlotID").unwrap_or(1));
    let mut node = Node {
        name: parts.name.clone(),
        hold: contact.machine_hold.clone().filter(|_| is_held_slot),
        barrier: closure(&parts.slots),
        withheld_cores: 0,
        has_owner: slot.text_is("State", "Owner"),
        started: slot.time("DaemonStartTime"),
        downtimes: downtimes::shown(slot),
        cannot_drain: contact.slot.is_none(),
        ..Node::default()
    };
    let is_partitionable = slot.is_true("PartitionableSlot");
    if is_partitionable {
        let from_slots = |classes: &mut JobClasses| {
            parts.dynamic_slots.iter().map(|slot| running::from_slot(slot, classes, now)).collect()
        };
        node.running =
            running::from_lists(slot, classes, now).unwrap_or_else(|| from_slots(classes));
        node.free = unused(slot);
        node.total = match slot.get("TotalSlotCpus") {
            Some(_) => total(slot),
            None => node.running.iter().map(|job| job.size).sum::<Resources>() + node.free,
        };
        let jobs = parts.dynamic_slots.iter().filter(|_| slot.get("ChildCpus").is_none());
        custom::add_to_node(&mut node, slot, &Vec::from_iter(jobs), custom);
        node.free = node.free.least(node.total);
    } else {
        let size = parts.slots.iter().map(unused).reduce(Resources::least).unwrap_or_default();
        let is_free = |slot: &&Ad| slot.text("State").is_none_or(|state| &*state == "Unclaimed");
        let taken = parts.slots.iter().filter(|slot| is_taken(slot));
        node.running = taken.clone().map(|slot| running::from_slot(slot, classes, now)).collect();
        node.fixed_slot = Some(size);
        node.total = size * parts.slots.len() as u32;
        node.free = size * parts.slots.iter().filter(is_free).count() as u32;
        custom::add_to_node(&mut node, slot, &Vec::from_iter(taken), custom);
    }
    if slot.is_true("Offline") {
        (node.free, node.running) = Default::default();
    }

    let skew = slot.time("MyCurrentTime").zip(slot.time("LastHeardFrom")).map(|it| it.0 - it.1);
    let skew = skew.map(|skew| Seconds(skew.0.saturating_abs())).filter(|it| *it > MAX_CLOCK_SKEW);
    // A fetch may fail once, as while the collector restarts, and the hold then stays.
    let deafness = slot
        .text("PolderFetchError")
        .filter(|error| !error.is_empty() && node.holder(now).is_none());
    let dedicated = parts.slots.iter().filter(|slot| slot.get("DedicatedScheduler").is_some());
    let idle_claims = dedicated.flat_map(parallel::idle_claims).collect();
    let advertised_flaw = rule::advertised_flaw(slot);
    let empty_slot =
        empty::emptied(parts.slots.swap_remove(0), node.fixed_slot.unwrap_or(node.total));
    node.cannot_drain |=
        node.is_open() && !reaches(&empty_slot, "Requirements", "PolderDrainAdmit");
    // A drain replaces START for its duration.
    let flaw = advertised_flaw
        .or_else(|| (node.is_open() && !rule::is_in_start(&empty_slot)).then_some(Flaw::NotInStart))
        .or_else(|| (!rule::is_in_claim_worklife(&empty_slot)).then_some(Flaw::NotInClaimWorklife))
        .filter(|_| is_partitionable);
    node.barrier = node.barrier.or(match flaw {
        _ if !is_partitionable => Some(CannotHold::FixedSlots),
        _ if parts.is_secondary => Some(CannotHold::SecondarySlot),
        Some(Flaw::Version(version)) => Some(CannotHold::UnknownRule { version }),
        Some(_) => Some(CannotHold::NotSetUp),
        None => skew.map(|by_s| CannotHold::ClockIsOff { by_s }).or_else(|| {
            let reason = format!("{CANNOT_FETCH}: {}", short(&deafness?));
            Some(CannotHold::Unholdable { reason: reason.into() })
        }),
    });
    Worker { node, contact, empty_slot, flaw, idle_claims }
}

/// Why the node takes no jobs, if so.
fn closure(slots: &[Ad]) -> Option<CannotHold> {
    let slot = &slots[0];
    let closed = |state: &str| Some(CannotHold::Closed { state: state.into() });
    if slot.is_true("Offline") {
        closed("it is offline")
    } else if is_draining(slot) {
        Some(CannotHold::Draining { reason: slot.text("DrainReason").unwrap_or_default() })
    } else if slots.iter().all(|slot| slot.text_is("State", "Owner")) {
        closed("it is in the Owner state")
    } else if slots.iter().all(|slot| refuses_all(slot) && !slot.text_is("State", "Matched")) {
        closed("its Requirements are false, as when it shuts down")
    } else {
        None
    }
}

pub(super) fn is_taken(slot: &Ad) -> bool {
    matches!(slot.text("State").as_deref(), Some("Claimed" | "Matched" | "Preempting"))
}

pub(super) fn is_draining(slot: &Ad) -> bool {
    slot.is_true("Draining") || slot.text_is("State", "Drained")
}

pub(super) fn refuses_all(slot: &Ad) -> bool {
    slot.get("Requirements").and_then(Expr::as_literal) == Some(&Value::Bool(false))
}

const RESOURCES: [&str; 4] = ["Cpus", "Memory", "Disk", "GPUs"];
const TOTALS: [&str; 4] = ["TotalSlotCpus", "TotalSlotMemory", "TotalSlotDisk", "TotalSlotGPUs"];

fn unused(slot: &Ad) -> Resources {
    running::size(RESOURCES.map(|name| slot.value(name)).each_ref())
}

fn total(slot: &Ad) -> Resources {
    let total = |index: usize| match slot.value(TOTALS[index]) {
        Value::Undefined => slot.value(RESOURCES[index]),
        total => total,
    };
    running::size(std::array::from_fn(total).each_ref())
}
