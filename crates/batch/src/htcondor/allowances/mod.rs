//! The pool's own limits on what may start, which demand is charged against, and its fair shares.

mod ceilings;
mod knobs;
mod limits;
mod priorities;
mod quotas;
mod shares;
mod weights;

use std::collections::HashMap;

use polder_classad::Ad;
use polder_model::{Charge, Quota, QuotaKind, Snapshot};
use polder_process::CallError;
use polder_tools::htcondor::{Fields, Tools};

pub(super) use self::knobs::Knobs;
pub(super) use self::priorities::Priorities;
pub(super) use self::shares::equal_shares;
use self::weights::Weights;
use super::jobs;
use super::schedds::{self, Schedd};
use super::view::View;
use crate::notices::Notices;

/// Asks only about what some demand is subject to. It waits for the negotiator only if the policy
/// `needs_priorities`.
pub(super) fn charge(
    tools: &Tools,
    schedds: &[Schedd],
    (knobs, priorities, needs_priorities): (&mut Knobs, &mut Priorities, bool),
    view: &mut View,
    notices: &mut Notices,
) -> Result<(), CallError> {
    if view.evidence.groups.is_empty() {
        return Ok(());
    }
    charge_running_jobs(schedds, view);
    // These ads are what condor_userprio shows.
    let columns = [
        "Name",
        "IsAccountingGroup",
        "SubtreeQuota",
        "EffectiveQuota",
        "SurplusPolicy",
        "Ceiling",
        "Priority",
    ];
    let accounts = tools.status(["-subsystem", "accounting"]).only(columns).ads()?.ads;
    let (groups, mut users): (Vec<_>, Vec<_>) =
        accounts.iter().partition(|ad| ad.is_true("IsAccountingGroup"));
    priorities.take(&users);
    let submitters: Vec<_> =
        view.evidence.groups.iter().map(|group| jobs::submitter(&group.ad)).collect();
    if needs_priorities {
        priorities.complete(tools, &submitters, view.snapshot.taken_at);
    } else if view.snapshot.shares.accounts.len() > 1 {
        priorities.complete(&tools.impatient(), &submitters, view.snapshot.taken_at);
    }
    for (demand, submitter) in view.snapshot.demand.iter_mut().zip(&submitters) {
        demand.standing.user_priority = priorities.of(submitter);
    }
    view.snapshot.shares = shares::shares(&view.snapshot.job_classes, &groups, priorities);

    users.retain(|user| user.int("Ceiling") >= Some(0));
    let mut jobs = view.evidence.groups.iter().map(|group| &group.ad);
    let has_groups = jobs.clone().any(|job| quotas::group_path(job).is_some());
    let has_limits = jobs.any(|job| !limits::limits_of(job).is_empty());
    if has_groups || has_limits || !users.is_empty() {
        knobs.refresh(tools, view.snapshot.taken_at, notices);
    }
    if has_groups || !users.is_empty() {
        let weights = Weights::new(view, knobs.get("negotiator_use_slot_weights") != Some(0.0));
        quotas::charge(&groups, &weights, view);
        ceilings::charge(&users, &weights, view);
    }
    if has_limits { limits::charge(tools, knobs, view) } else { Ok(()) }
}

/// Whether a quota or a limit could apply to this job.
pub(super) fn may_apply(job: &Ad) -> bool {
    quotas::group_path(job).is_some() || !limits::limits_of(job).is_empty()
}

fn charge_running_jobs(schedds: &[Schedd], view: &mut View) {
    let mut ledger = Ledger::new(QuotaKind::RunningJobs);
    let room_of = |schedd: &'_ Schedd| {
        Some((
            schedd.daemon.name.clone(),
            (schedds::source(&schedd.daemon.name), schedd.room_for_jobs?),
        ))
    };
    let rooms: HashMap<_, _> = schedds.iter().filter_map(room_of).collect();
    // With room for a job on every core, the limit decides nothing. A rented machine would change that.
    let cores = view.snapshot.total_cores() + sleeping_cores(&view.snapshot);
    let can_rent = !view.snapshot.cloud.offers.is_empty();
    for (position, group) in view.evidence.groups.iter().enumerate() {
        if let Some((name, room)) =
            rooms.get(&group.schedd).filter(|(_, room)| can_rent || *room <= cores)
        {
            ledger.charge(&mut view.snapshot, position, name, *room as f64, 1.0);
        }
    }
}

fn sleeping_cores(snapshot: &Snapshot) -> u64 {
    let sleepers = snapshot.machines.iter().filter(|machine| machine.presence.is_none());
    let offers = sleepers
        .flat_map(|machine| &machine.personalities)
        .flat_map(|personality| &personality.offers);
    offers.map(|offer| u64::from(offer.total.cores)).sum()
}

/// Adds each allowance of one kind to a snapshot when it is first charged.
struct Ledger {
    kind: QuotaKind,
    positions: HashMap<String, u32>,
}

impl Ledger {
    fn new(kind: QuotaKind) -> Self {
        Self { kind, positions: HashMap::new() }
    }

    fn charge(&mut self, to: &mut Snapshot, demand: usize, name: &str, left: f64, amount: f64) {
        let allowance = *self.positions.entry(name.to_owned()).or_insert_with(|| {
            to.allowances.push(Quota {
                kind: self.kind,
                name: name.into(),
                remaining: left.max(0.0),
            });
            to.allowances.len() as u32 - 1
        });
        to.demand[demand].charges.push(Charge { allowance, amount });
    }
}
