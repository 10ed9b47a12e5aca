//! A pool's own resources, such as those of `MACHINE_RESOURCE_FPGA`.

use std::collections::BTreeMap;

use polder_classad::{Ad, Value};
use polder_model::{CUSTOM_RESOURCES, Name, Node, Offer};
use polder_tools::htcondor::{Fields, clamped};

use super::attributes::{after, is_among, is_plain};
use super::jobs::Group;
use super::running::number;
use crate::custom::most_wanted;
use crate::notices::Notices;

const STANDARD: [&str; 5] = ["Cpus", "Memory", "Disk", "GPUs", "Swap"];

type Custom = [u32; CUSTOM_RESOURCES];

pub(super) fn names<'a>(
    slots: impl Iterator<Item = &'a Ad>,
    groups: &[Group],
    notices: &mut Notices,
) -> Vec<Name> {
    let mut names = BTreeMap::new();
    for slot in slots {
        let totals = slot.iter().filter_map(|(name, _)| after("TotalSlot", name));
        let own = totals.filter(|name| {
            is_plain(name) && !is_among(name, &STANDARD) && slot.get(name).is_some()
        });
        names.extend(own.map(|name| (name.to_ascii_lowercase(), Name::from(name))));
    }
    let is_wanted =
        |name: &str| groups.iter().any(|group| group.ad.amount(&format!("Request{name}")) > 0);
    most_wanted(names.into_values().collect(), is_wanted, notices)
}

fn amounts(names: &[Name], value_of: impl Fn(&str) -> Value) -> Custom {
    std::array::from_fn(|at| {
        names.get(at).and_then(|name| number(&value_of(name))).map_or(0, clamped)
    })
}

pub(super) fn request(job: &Ad, names: &[Name]) -> Custom {
    amounts(names, |name| job.value(&format!("Request{name}")))
}

/// `slot` is the node's first, and `jobs` has an ad for each of its jobs unless it lists them itself.
pub(super) fn add_to_node(node: &mut Node, slot: &Ad, jobs: &[&Ad], names: &[Name]) {
    if names.is_empty() {
        return;
    }
    let free = amounts(names, |name| slot.value(name));
    match &mut node.fixed_slot {
        Some(each) => {
            let [all, unclaimed] =
                [node.total, node.free].map(|size| size.cores / each.cores.max(1));
            each.custom = free;
            (node.total.custom, node.free.custom) =
                ((*each * all).custom, (*each * unclaimed).custom);
        }
        None => {
            (node.total.custom, node.free.custom) =
                (amounts(names, |name| slot.value(&format!("TotalSlot{name}"))), free)
        }
    }
    for (position, job) in node.running.iter_mut().enumerate() {
        job.size.custom = amounts(names, |name| match jobs.get(position) {
            Some(own) => own.value(name),
            None => {
                let list = slot.value(&format!("Child{name}"));
                list.as_list()
                    .and_then(|list| list.get(position).cloned())
                    .unwrap_or(Value::Undefined)
            }
        });
    }
}

/// `slot` is the ad that one of its slots would have.
pub(super) fn add_to_offer(offer: &mut Offer, slot: &Ad, names: &[Name]) {
    let slots = offer.fixed_slot.map_or(1, |each| offer.total.cores / each.cores.max(1));
    let each = amounts(names, |name| slot.value(name));
    offer.fixed_slot.iter_mut().for_each(|slot| slot.custom = each);
    offer.total.custom = each.map(|amount| amount.saturating_mul(slots));
}
