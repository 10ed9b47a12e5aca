//! The ceilings that `condor_userprio -setceiling` gives users.

use std::collections::HashMap;

use polder_classad::Ad;
use polder_model::QuotaKind;
use polder_tools::htcondor::Fields;

use super::{Ledger, Weights};
use crate::htcondor::view::View;
use crate::htcondor::{class, jobs};

/// `accounts` are those of the users with a ceiling. The collector has them while they run a job.
pub(super) fn charge(
    accounts: &[&Ad],
    weights: &Weights,
    View { snapshot, evidence, .. }: &mut View,
) {
    let ceiling = |account: &&Ad| {
        let name = class::without_domain(&account.text("Name")?).to_lowercase();
        Some((name, account.int("Ceiling").filter(|ceiling| *ceiling >= 0)? as f64))
    };
    let mut left: HashMap<_, _> = accounts.iter().filter_map(ceiling).collect();
    if left.is_empty() {
        return;
    }
    for (class, used) in snapshot.job_classes.iter().zip(&weights.running) {
        let names = if class.group.is_empty() {
            vec![class.owner.to_string()]
        } else {
            class::accounting_groups(class)
        };
        let name =
            names.into_iter().map(|name| name.to_lowercase()).find(|name| left.contains_key(name));
        name.and_then(|name| left.get_mut(&name)).into_iter().for_each(|left| *left -= used);
    }
    let mut ledger = Ledger::new(QuotaKind::UserCeiling);
    for (position, (group, weight)) in evidence.groups.iter().zip(&weights.waiting).enumerate() {
        let name = jobs::submitter(&group.ad);
        let Some((left, weight)) = left.get(&name).map(|left| left.ceil()).zip(*weight) else {
            continue;
        };
        // The negotiator starts jobs while any is left, so the last may go past the ceiling.
        let amount = if left > 0.0 && weight > 0.0 { left / (left / weight).ceil() } else { 1.0 };
        ledger.charge(snapshot, position, &name, left, amount);
    }
}
