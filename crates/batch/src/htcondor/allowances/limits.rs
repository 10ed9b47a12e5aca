//! Concurrency limits.

use std::collections::{BTreeMap, HashMap};

use polder_classad::Ad;
use polder_model::QuotaKind;
use polder_process::CallError;
use polder_tools::htcondor::{Fields, Tools};

use super::{Knobs, Ledger};
use crate::htcondor::attributes::is_plain;
use crate::htcondor::view::View;

/// HTCondor's default for a limit, which stands for none.
const NO_LIMIT: f64 = 2_308_032.0;

pub(super) fn charge(tools: &Tools, knobs: &Knobs, view: &mut View) -> Result<(), CallError> {
    // The negotiator too counts what is in use from the claimed slots.
    let claims = tools.status(["-constraint", "isString(ConcurrencyLimits)"]);
    let mut used = HashMap::<String, f64>::new();
    for (name, amount) in claims.only(["ConcurrencyLimits"]).ads()?.ads.iter().flat_map(limits_of) {
        *used.entry(name).or_default() += amount;
    }
    let mut ledger = Ledger::new(QuotaKind::ConcurrencyLimit);
    for (position, group) in view.evidence.groups.iter().enumerate() {
        for (name, amount) in limits_of(&group.ad) {
            if let Some(size) = size_of_limit(knobs, &name) {
                let remaining = size - used.get(&name).copied().unwrap_or(0.0);
                ledger.charge(&mut view.snapshot, position, &name, remaining, amount);
            }
        }
    }
    Ok(())
}

fn size_of_limit(knobs: &Knobs, name: &str) -> Option<f64> {
    let family = name.rsplit_once('.').map(|(set, _)| format!("concurrency_limit_default_{set}"));
    let names = [Some(format!("{name}_limit")), family, Some("concurrency_limit_default".into())];
    names.into_iter().flatten().find_map(|name| knobs.get(&name)).filter(|size| *size < NO_LIMIT)
}

/// What a job or a claim takes of each limit, from a list such as `db, licence.x:2`.
pub(super) fn limits_of(ad: &Ad) -> BTreeMap<String, f64> {
    let mut limits = BTreeMap::new();
    let list = ad.text("ConcurrencyLimits").unwrap_or_default().to_lowercase();
    for item in list.split([',', ' ', '\t']).filter(|item| !item.is_empty()) {
        let (name, weight) = item.split_once(':').unwrap_or((item, "1"));
        let weight = weight.parse().ok().filter(|weight: &f64| *weight > 0.0);
        // The negotiator ignores other names.
        if name.splitn(2, '.').all(is_plain) {
            *limits.entry(name.to_owned()).or_default() += weight.unwrap_or(1.0).min(NO_LIMIT);
        }
    }
    limits
}
