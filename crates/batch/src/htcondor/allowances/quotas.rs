//! Group quotas.

use std::collections::{BTreeMap, HashMap};

use polder_classad::Ad;
use polder_model::QuotaKind;
use polder_tools::htcondor::Fields;

use super::{Ledger, Weights};
use crate::htcondor::view::View;

struct GroupQuota {
    name: String,
    /// For the group and its subgroups together, in slot weight.
    size: f64,
    takes_surplus: bool,
    /// Its jobs are offered whatever is left after all groups have had their turn.
    regroups: bool,
}

/// By name in lower case.
type GroupQuotas = BTreeMap<String, GroupQuota>;

/// `accounts` are those of the groups, each with its dynamic quota worked out.
pub(super) fn charge(
    accounts: &[&Ad],
    weights: &Weights,
    View { snapshot, evidence, .. }: &mut View,
) {
    let quotas: GroupQuotas = accounts.iter().filter_map(|account| quota(account)).collect();
    let mut used = HashMap::<&str, f64>::new();
    for (class, amount) in snapshot.job_classes.iter().zip(&weights.running) {
        for quota in lineage(&quotas, &class.group.to_lowercase()) {
            *used.entry(&quota.name).or_default() += amount;
        }
    }
    let mut ledger = Ledger::new(QuotaKind::GroupQuota);
    for (position, (group, weight)) in evidence.groups.iter().zip(&weights.waiting).enumerate() {
        let lineage = lineage(&quotas, &group_path(&group.ad).unwrap_or_default());
        let (Some(weight), Some(GroupQuota { regroups: false, .. })) = (weight, lineage.last())
        else {
            continue;
        };
        // Surplus flows only within the nearest group that takes none itself.
        for quota in lineage.iter().rev().filter(|quota| !quota.takes_surplus) {
            let remaining = quota.size - used.get(&*quota.name).copied().unwrap_or(0.0);
            ledger.charge(snapshot, position, &quota.name, remaining, *weight);
        }
    }
}

fn quota(account: &Ad) -> Option<(String, GroupQuota)> {
    let name = account.text("Name")?.to_string();
    let size = account.value("SubtreeQuota").as_real().filter(|size| size.is_finite())?;
    let (takes_surplus, regroups) =
        (!account.text_is("SurplusPolicy", "no"), account.text_is("SurplusPolicy", "regroup"));
    Some((name.to_lowercase(), GroupQuota { name, size, takes_surplus, regroups }))
}

/// `phys.mc` for `phys.mc.alice`.
pub(super) fn group_path(job: &Ad) -> Option<String> {
    Some(job.text("AccountingGroup")?.rsplit_once('.')?.0.to_lowercase())
}

/// The groups that a path lies in, outermost first. A part that is no group ends it.
fn lineage<'a>(quotas: &'a GroupQuotas, path: &str) -> Vec<&'a GroupQuota> {
    let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
    ends.map_while(|end| quotas.get(&path[..end])).collect()
}
