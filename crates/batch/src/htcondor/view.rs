//! Matches the queue against the farm, and puts both into a snapshot.

use std::collections::HashMap;
use std::sync::LazyLock;

use polder_classad::{Ad, Expr, MatchTable};
use polder_model::{
    Charge, Demand, Machine, Name, NotDemandCause, Offer, Quota, QuotaKind, Resources, Snapshot,
    Span, Timestamp, short,
};

use super::jobs::{self, Group, ScheddQueue};
use super::shapes::Shapes;
use super::slots::{self, Contact};

use super::{allowances, class, custom, parallel};
use crate::job_classes::JobClasses;
use crate::notices::Notices;

pub(super) struct View {
    pub snapshot: Snapshot,
    pub contacts: HashMap<Name, Contact>,
    pub evidence: Evidence,
}

/// The ads behind a snapshot.
#[derive(Default)]
pub(super) struct Evidence {
    /// For each node and then each kind of offer: its ad when empty, the most that one job can
    /// have of it, and its class.
    pub slots: Vec<Ad>,
    pub sizes: Vec<Resources>,
    pub classes: Vec<u32>,
    pub nodes: usize,
    /// The nodes that take no jobs just now.
    pub closed: Vec<usize>,
    /// For each entry of demand.
    pub groups: Vec<Group>,
    /// The groups whose first job has slots claimed for it, and how many more that job needs.
    pub with_claims: Vec<(Group, u32)>,
}

/// The managed machines and the templates of rented ones, with the ads of what they offer.
#[derive(Default)]
pub(super) struct Offered {
    /// So far, the class of each offer is a position in `ads` and `sizes`.
    pub machines: Vec<Machine>,
    pub templates: Vec<Vec<Offer>>,
    pub ads: Vec<Ad>,
    pub sizes: Vec<Resources>,
}

pub(super) fn build(
    mut slot_ads: Vec<Ad>,
    offered: Offered,
    mut queue: ScheddQueue,
    now: Timestamp,
    notices: &mut Notices,
) -> View {
    slot_ads.retain(|slot| {
        let missing = slots::missing_attribute(slot);
        missing.inspect(|name| notices.add(format!("slots without {name} are left out"))).is_none()
    });
    let mut classes = JobClasses::default();
    let mut snapshot = Snapshot { taken_at: now, ..Snapshot::default() };
    let (mut contacts, mut evidence) = (HashMap::new(), Evidence::default());
    let examples = slot_ads.chunk_by(Ad::is_shaped_like).map(|alike| &alike[0]).chain(&offered.ads);
    let custom = custom::names(examples, &queue.groups, notices);
    let workers = slots::workers(slot_ads, &custom, &mut classes, now);
    let mut idle_claims = HashMap::new();
    slots::notice_old_rules(&workers, notices);
    for worker in workers {
        worker
            .idle_claims
            .into_iter()
            .for_each(|claim| *idle_claims.entry(claim).or_insert(0) += 1);
        evidence.closed.extend((!worker.node.is_open()).then_some(snapshot.nodes.len()));
        contacts.insert(worker.node.name.clone(), worker.contact);
        evidence.slots.push(worker.empty_slot);
        evidence.sizes.push(worker.node.fixed_slot.unwrap_or(worker.node.total));
        snapshot.nodes.push(worker.node);
    }
    evidence.nodes = snapshot.nodes.len();
    evidence.slots.extend(offered.ads);
    evidence.sizes.extend(offered.sizes);
    snapshot.machines = offered.machines;
    snapshot.cloud.offers = offered.templates;

    let groups = std::mem::take(&mut queue.groups);
    let job_ads: Vec<_> =
        groups.iter().map(|group| bound_by_size(with_stand_ins(group, now))).collect();
    notices.unknown_functions(evidence.slots.iter().chain(&job_ads));
    let budget = jobs::budget(&job_ads);
    let table = MatchTable::within(budget.clone(), &job_ads, &evidence.slots, now.0);
    evidence.classes = (0..evidence.slots.len()).map(|slot| table.class_of(slot) as u32).collect();
    for (node, class) in snapshot.nodes.iter_mut().zip(&evidence.classes) {
        node.class = *class;
    }
    let personalities = snapshot.machines.iter_mut().flat_map(|machine| &mut machine.personalities);
    let of_sleepers = personalities.flat_map(|personality| &mut personality.offers);
    for offer in of_sleepers.chain(snapshot.cloud.offers.iter_mut().flatten()) {
        custom::add_to_offer(
            offer,
            &evidence.slots[evidence.nodes + offer.class as usize],
            &custom,
        );
        offer.class = evidence.classes[evidence.nodes + offer.class as usize];
    }
    let mut shapes = Shapes::new(&table, &evidence, budget, now);
    let has_several_schedds = groups.iter().any(|group| group.schedd != groups[0].schedd);
    let (mut waiting, mut with_claims) = (Vec::new(), Vec::new());
    for (position, group) in groups.into_iter().enumerate() {
        let fits: Vec<_> = table.matching_classes(position).collect();
        let request = (!table.is_too_costly(position))
            .then(|| shapes.request(position, &job_ads[position], &fits));
        let Some(request) = request.filter(|_| !shapes.budget.is_spent(position)) else {
            queue.set_aside_as_too_costly(&group.ad, group.count);
            continue;
        };
        let Some((request, whole_node)) = request else {
            queue.set_aside(NotDemandCause::BadRequest, &group.ad, group.count);
            continue;
        };
        let prefix = if has_several_schedds { format!("{}#", group.schedd) } else { String::new() };
        let demand = Demand {
            jobs: format!("{prefix}{}", group.ids).into(),
            job_name: None,
            class: classes.position(&class::of_job(&group.ad, request.cores)),
            count: group.count,
            request: Resources { custom: custom::request(&group.ad, &custom), ..request },
            span: parallel::span(&group.ad),
            whole_node,
            waiting_since: group
                .queued
                .unwrap_or(now)
                .max(jobs::may_start_at(&group.ad, now).unwrap_or_default()),
            fits: fits.into_iter().map(|class| class as u32).collect(),
            charges: factory_limit(&group, &prefix, &mut snapshot.allowances),
            standing: Default::default(),
            wishes: Default::default(),
            drained_nodes: 0,
            drained_for: None,
        };
        // A dedicated scheduler's claims are for its oldest job, which comes first here.
        let claims = parallel::take_claims(&mut idle_claims, &group.ad, request.cores);
        let span = Span { nodes: demand.span.nodes.saturating_sub(claims), ..demand.span };
        let first = u64::from(claims > 0).min(demand.count);
        if first > 0 {
            with_claims.push((group.clone(), span.nodes));
            if span.nodes == 0 {
                queue.set_aside(NotDemandCause::Other, &group.ad, 1);
            }
        }
        for (count, span) in [(first, span), (demand.count - first, demand.span)]
            .into_iter()
            .filter(|(count, span)| *count > 0 && span.nodes > 0)
        {
            snapshot.demand.push(Demand { count, span, ..demand.clone() });
            waiting.push(group.clone());
        }
    }
    (evidence.groups, evidence.with_claims) = (waiting, with_claims);
    for owner in &queue.costly_owners {
        notices.add(format!(
            "the expressions of some jobs of {} take too long to evaluate, so polder does nothing for those; \
             look for a regular expression that backtracks",
            short(owner)
        ));
    }
    (snapshot.job_classes, snapshot.custom_resources) = (classes.list, custom);
    snapshot.shares = allowances::equal_shares(&snapshot.job_classes);
    snapshot.not_demand = queue.not_demand.into_list();
    View { snapshot, contacts, evidence }
}

/// `max_materialize` limits how many of a cluster's jobs run at once, whatever room there is.
fn factory_limit(group: &Group, prefix: &str, allowances: &mut Vec<Quota>) -> Vec<Charge> {
    let Some(jobs::Factory { cluster, room: Some(room), .. }) = group.factory else {
        return Vec::new();
    };
    allowances.push(Quota {
        kind: QuotaKind::ConcurrencyLimit,
        name: format!("max_materialize of cluster {prefix}{cluster}").into(),
        remaining: room as f64,
    });
    vec![Charge { allowance: allowances.len() as u32 - 1, amount: 1.0 }]
}

/// A group has no id or date of its own, and a START that names one must still get an answer.
fn with_stand_ins(group: &Group, now: Timestamp) -> Ad {
    let mut ad = group.ad.clone();
    let (cluster, proc) = jobs::id(&ad);
    let queued = group.queued.unwrap_or(now).0;
    let numbers = [
        ("QDate", queued),
        ("EnteredCurrentStatus", queued),
        ("ClusterId", cluster),
        ("ProcId", proc),
    ];
    for (name, number) in numbers.into_iter().filter(|(name, _)| group.ad.get(name).is_none()) {
        ad.insert_value(name, number);
    }
    if ad.get("GlobalJobId").is_none() {
        ad.insert_value("GlobalJobId", &*format!("{}#{cluster}.{proc}#{queued}", group.schedd));
    }
    ad
}

/// Users can write `Requirements` that leave size out, and old static slots do not check it. A
/// parallel job runs only where its dedicated scheduler is named.
fn bound_by_size(mut job: Ad) -> Ad {
    static BOUNDED: LazyLock<Expr> = LazyLock::new(|| {
        let text = "MY.PolderOwnRequirements && TARGET.Cpus >= (MY.RequestCpus ?: 1) \
            && TARGET.Memory >= (MY.RequestMemory ?: 0) && TARGET.Disk >= (MY.RequestDisk ?: 0) \
            && (TARGET.GPUs ?: 0) >= (MY.RequestGPUs ?: 0) \
            && (MY.JobUniverse =!= 11 || TARGET.DedicatedScheduler == MY.Scheduler)";
        Expr::parse(text).expect("the expression is valid")
    });
    if let Some(own) = job.get("Requirements").cloned() {
        job.insert("PolderOwnRequirements", own);
        job.insert("Requirements", BOUNDED.clone());
    }
    job
}
