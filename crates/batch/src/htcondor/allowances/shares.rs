//! The negotiator's accounts: groups by their quotas, and within each its users by their priorities.

use std::collections::HashMap;

use polder_classad::Ad;
use polder_model::{JobClass, Shares};
use polder_tools::htcondor::Fields;

use super::priorities::Priorities;
use crate::htcondor::class;

/// The group of the jobs that are in no other.
const NO_GROUP: &str = "<none>";

/// Where nothing is known of the negotiator, every submitter counts alike.
pub(in crate::htcondor) fn equal_shares(classes: &[JobClass]) -> Shares {
    shares(classes, &[], &Priorities::default())
}

pub(super) fn shares(classes: &[JobClass], groups: &[&Ad], priorities: &Priorities) -> Shares {
    let mut shares = Shares::default();
    let mut groups: Vec<_> =
        groups.iter().filter_map(|group| Some((group.text("Name")?, group))).collect();
    groups.sort_by_key(|(name, _)| name.len());
    // For each group: the account of its whole subtree, and that of its own users.
    let mut known = HashMap::<String, (u32, u32)>::new();
    for (name, group) in groups {
        let [subtree, own] = ["SubtreeQuota", "EffectiveQuota"]
            .map(|quota| group.value(quota).as_real().unwrap_or(0.0));
        let parent = nearest(&known, name.rsplit_once('.').map_or("", |(parent, _)| parent));
        let all = shares.add(
            name.clone(),
            parent.map(|(all, _)| all),
            if *name == *NO_GROUP { own } else { subtree },
        );
        known.insert(name.to_lowercase(), (all, shares.add(name, Some(all), own)));
    }
    let mut users = HashMap::new();
    for class in classes {
        let name = submitter(class, priorities, |group| known.contains_key(&group.to_lowercase()));
        let account = *users.entry(name.to_lowercase()).or_insert_with_key(|key| {
            let group = nearest(&known, &class.group).or_else(|| known.get(NO_GROUP).copied());
            shares.add(
                name.as_str().into(),
                group.map(|(_, own)| own),
                1.0 / priorities.or_usual(key),
            )
        });
        shares.of_class.push(account);
    }
    shares
}

/// The innermost group that a dotted name lies in.
fn nearest(known: &HashMap<String, (u32, u32)>, path: &str) -> Option<(u32, u32)> {
    let path = path.to_lowercase();
    let mut lineage = std::iter::successors(Some(&*path), |name| Some(name.rsplit_once('.')?.0));
    lineage.find_map(|name| known.get(name).copied())
}

/// A class keeps `phys` of alice's `phys.alice`, but all of her `phys.ann`.
fn submitter(class: &JobClass, priorities: &Priorities, is_group: impl Fn(&str) -> bool) -> String {
    if class.group.is_empty() {
        return class.owner.to_string();
    }
    let mut names = class::accounting_groups(class);
    let known = names.iter().position(|name| priorities.of(&name.to_lowercase()).is_some());
    let is_whole = class.group.contains('.') && !is_group(&class.group);
    names.swap_remove(known.unwrap_or(if is_whole { names.len() - 1 } else { 0 }))
}
