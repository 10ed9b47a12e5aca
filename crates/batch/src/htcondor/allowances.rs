//! Group quotas and concurrency limits, as allowances that demand is charged against.

use std::collections::{BTreeMap, HashMap};

use polder_classad::{Ad, Expr};
use polder_control::BatchError;
use polder_model::{Allowance, AllowanceKind, Charge, Resources, Seconds, Snapshot, Timestamp};

use super::ads::Fields;
use super::attributes::is_plain;
use super::tools::Tools;
use super::view::View;
use crate::notices::Notices;

/// A negotiator answers only between its cycles, so it is seldom asked.
const LIMITS_LAST: Seconds = Seconds::minutes(5);
const RETRY_AFTER: Seconds = Seconds::minutes(1);
/// HTCondor's default for a limit, which stands for none.
const NO_LIMIT: f64 = 2_308_032.0;

/// Asks only about what some demand is subject to.
pub(super) fn charge(
    tools: &Tools,
    cache: &mut LimitCache,
    view: &mut View,
    notices: &mut Notices,
) -> Result<(), BatchError> {
    if view.evidence.groups.iter().any(|group| group_path(&group.ad).is_some()) {
        charge_quotas(&quotas(tools)?, view);
    }
    if view.evidence.groups.iter().any(|group| !limits_of(&group.ad).is_empty()) {
        cache.refresh(tools, view.snapshot.taken_at, notices);
        charge_limits(tools, &cache.knobs, view)?;
    }
    Ok(())
}

/// Whether a quota or a limit could apply to this job.
pub(super) fn may_apply(job: &Ad) -> bool {
    group_path(job).is_some() || !limits_of(job).is_empty()
}

struct Quota {
    name: String,
    /// For the group and its subgroups together, in slot weight.
    size: f64,
    takes_surplus: bool,
    /// Its jobs are offered whatever is left after all groups have had their turn.
    regroups: bool,
}

/// By name in lower case.
type Quotas = BTreeMap<String, Quota>;

/// The negotiator publishes each group with its dynamic quota worked out. These ads are what
/// condor_userprio shows.
fn quotas(tools: &Tools) -> Result<Quotas, BatchError> {
    let groups = "MyType == \"Accounting\" && IsAccountingGroup =?= true";
    let query = tools.status(["-any", "-constraint", groups]);
    let ads = query.only(["Name", "SubtreeQuota", "SurplusPolicy"]).ads()?.ads;
    let quota = |ad: &Ad| {
        let name = ad.text("Name")?.to_string();
        let size = ad.value("SubtreeQuota").as_real().filter(|size| size.is_finite())?;
        let (takes_surplus, regroups) =
            (!ad.text_is("SurplusPolicy", "no"), ad.text_is("SurplusPolicy", "regroup"));
        Some((name.to_lowercase(), Quota { name, size, takes_surplus, regroups }))
    };
    Ok(ads.iter().filter_map(quota).collect())
}

/// `phys.mc` for `phys.mc.alice`.
fn group_path(job: &Ad) -> Option<String> {
    Some(job.text("AccountingGroup")?.rsplit_once('.')?.0.to_lowercase())
}

/// The groups that a path lies in, outermost first. A part that is no group ends it.
fn lineage<'a>(quotas: &'a Quotas, path: &str) -> Vec<&'a Quota> {
    let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
    ends.map_while(|end| quotas.get(&path[..end])).collect()
}

fn charge_quotas(quotas: &Quotas, view: &mut View) {
    let View { snapshot, evidence, .. } = view;
    let classes = snapshot.job_classes.iter();
    let lineages: Vec<_> = classes.map(|it| lineage(quotas, &it.group.to_lowercase())).collect();
    let mut used_by_class = vec![0.0; lineages.len()];
    let mut example_of_class = BTreeMap::new();
    for (class, slot) in evidence.classes.iter().zip(&evidence.slots) {
        example_of_class.entry(*class).or_insert(slot);
    }
    for (node, slot) in snapshot.nodes.iter().zip(&evidence.slots) {
        let mut weights = Weights::new(slot);
        for (job, class) in node.running.iter().filter_map(|job| Some((job, job.class? as usize))) {
            if !lineages[class].is_empty() {
                used_by_class[class] += weights.of(job.size);
            }
        }
    }
    let mut used = HashMap::<&str, f64>::new();
    for (lineage, amount) in lineages.iter().zip(used_by_class) {
        lineage.iter().for_each(|quota| *used.entry(&quota.name).or_default() += amount);
    }

    let mut ledger = Ledger::new(AllowanceKind::GroupQuota);
    for (position, group) in evidence.groups.iter().enumerate() {
        let lineage = lineage(quotas, &group_path(&group.ad).unwrap_or_default());
        let demand = &snapshot.demand[position];
        let slot = example_of_class.iter().find(|(class, _)| demand.fits.contains(**class));
        let (Some((_, slot)), Some(Quota { regroups: false, .. })) = (slot, lineage.last()) else {
            continue;
        };
        let weight = Weights::new(slot).of(demand.request);
        // Surplus flows only within the nearest group that takes none itself.
        for quota in lineage.iter().rev().filter(|quota| !quota.takes_surplus) {
            let remaining = quota.size - used.get(&*quota.name).copied().unwrap_or(0.0);
            ledger.charge(snapshot, position, &quota.name, remaining, weight);
        }
    }
}

/// What a part of one slot counts for against a quota.
struct Weights<'a> {
    slot: &'a Ad,
    known: BTreeMap<Resources, f64>,
}

impl<'a> Weights<'a> {
    fn new(slot: &'a Ad) -> Self {
        Self { slot, known: BTreeMap::new() }
    }

    fn of(&mut self, size: Resources) -> f64 {
        let size = Resources { disk_mib: 0, ..size };
        *self.known.entry(size).or_insert_with(|| {
            let is_default = |weight: &Expr| weight.to_string().eq_ignore_ascii_case("Cpus");
            if self.slot.get("SlotWeight").is_none_or(is_default) {
                return size.cores.into();
            }
            let mut part = self.slot.clone();
            part.insert_value("Cpus", i64::from(size.cores));
            part.insert_value("Memory", i64::from(size.memory_mib));
            part.insert_value("GPUs", i64::from(size.gpus));
            let weight = part.value("SlotWeight").as_real();
            weight.filter(|it| it.is_finite() && *it >= 0.0).unwrap_or(size.cores.into())
        })
    }
}

/// The negotiator's `*_LIMIT*` knobs, by name in lower case.
#[derive(Default)]
pub(super) struct LimitCache {
    knobs: HashMap<String, f64>,
    good_until: Option<Timestamp>,
}

impl LimitCache {
    fn refresh(&mut self, tools: &Tools, now: Timestamp, notices: &mut Notices) {
        if self.good_until.is_some_and(|until| now < until && until <= now + LIMITS_LAST) {
            return;
        }
        let dump = tools.in_pool("condor_config_val").args(["-negotiator", "-dump", "-expand"]);
        match dump.args(["_LIMIT"]).text() {
            Ok(dump) => {
                *self = Self { knobs: numbers_in(&dump), good_until: Some(now + LIMITS_LAST) }
            }
            Err(error) => {
                self.good_until = Some(now + RETRY_AFTER);
                notices.add(format!(
                    "concurrency limits cannot be read from the negotiator, so only those read \
                     before apply: {error}"
                ));
            }
        }
    }
}

fn numbers_in(dump: &str) -> HashMap<String, f64> {
    let number = |line: &str| {
        let (name, value) = line.split_once('=').filter(|_| !line.starts_with('#'))?;
        let number = Expr::parse(value).ok()?.eval(&Ad::new(), None, 0).as_real()?;
        Some((name.trim().to_lowercase(), number)).filter(|_| number.is_finite())
    };
    dump.lines().filter_map(number).collect()
}

fn size_of_limit(knobs: &HashMap<String, f64>, name: &str) -> Option<f64> {
    let family = name.rsplit_once('.').map(|(set, _)| format!("concurrency_limit_default_{set}"));
    let names = [Some(format!("{name}_limit")), family, Some("concurrency_limit_default".into())];
    let knob = |name: String| knobs.get(&format!("negotiator.{name}")).or_else(|| knobs.get(&name));
    names.into_iter().flatten().find_map(knob).copied().filter(|size| *size < NO_LIMIT)
}

/// What a job or a claim takes of each limit, from a list such as `db, licence.x:2`.
fn limits_of(ad: &Ad) -> BTreeMap<String, f64> {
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

fn charge_limits(
    tools: &Tools,
    knobs: &HashMap<String, f64>,
    view: &mut View,
) -> Result<(), BatchError> {
    // The negotiator too counts what is in use from the claimed slots.
    let claims = tools.status(["-constraint", "isString(ConcurrencyLimits)"]);
    let mut used = HashMap::<String, f64>::new();
    for (name, amount) in claims.only(["ConcurrencyLimits"]).ads()?.ads.iter().flat_map(limits_of) {
        *used.entry(name).or_default() += amount;
    }
    let mut ledger = Ledger::new(AllowanceKind::ConcurrencyLimit);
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

/// Adds each allowance of one kind to a snapshot when it is first charged.
struct Ledger {
    kind: AllowanceKind,
    positions: HashMap<String, u32>,
}

impl Ledger {
    fn new(kind: AllowanceKind) -> Self {
        Self { kind, positions: HashMap::new() }
    }

    fn charge(&mut self, to: &mut Snapshot, demand: usize, name: &str, left: f64, amount: f64) {
        let allowance = *self.positions.entry(name.to_owned()).or_insert_with(|| {
            to.allowances.push(Allowance {
                kind: self.kind,
                name: name.into(),
                remaining: left.max(0.0),
            });
            to.allowances.len() as u32 - 1
        });
        to.demand[demand].charges.push(Charge { allowance, amount });
    }
}
