//! The jobs that more room could start: those that match, and that no quota keeps back.

use polder_model::{Demand, Offer, PendingReason, Quota, Snapshot};

use super::taken_by_each;
use crate::DemandOutcome;

pub(super) struct Eligible<'a> {
    demand: &'a [Demand],
    /// For each group.
    pub jobs: Vec<u64>,
    /// What becomes of the others.
    pub outcomes: Vec<DemandOutcome>,
}

impl<'a> Eligible<'a> {
    pub fn new(demand: &'a [Demand]) -> Self {
        Self {
            demand,
            jobs: demand.iter().map(|demand| demand.count).collect(),
            outcomes: Vec::new(),
        }
    }

    /// Gives all of a group's jobs but so many this fate.
    pub fn keep(&mut self, group: usize, jobs: u64, fate: PendingReason) {
        if let count @ 1.. = self.jobs[group].saturating_sub(jobs) {
            self.jobs[group] = jobs;
            self.outcomes.push(DemandOutcome { demand: group, count, fate, not_rented: None });
        }
    }

    /// Strikes out the jobs past a quota. Groups take turns, with ever larger helpings, so that the
    /// first cannot have it all.
    pub fn share_out(&mut self, mut groups: Vec<usize>, quotas: &[Quota], left: &mut [f64]) {
        let demand = self.demand;
        groups.retain(|group| !demand[*group].charges.is_empty());
        groups.sort_by_key(|group| demand[*group].waiting_since);
        let mut granted: Vec<(usize, u64)> = groups.into_iter().map(|group| (group, 0)).collect();
        while !granted.is_empty() {
            granted.retain_mut(|(group, granted)| {
                let charges = demand[*group].charges.iter();
                let charges = charges.filter(|charge| {
                    charge.amount > 0.0 && (charge.allowance as usize) < quotas.len()
                });
                let covered = charges.clone().map(|charge| {
                    let position = charge.allowance as usize;
                    ((left[position] / charge.amount + 1e-6) as u64, position)
                });
                let Some((covered, tightest)) = covered.min() else { return false };
                let wanted = (self.jobs[*group] - *granted).min(granted.saturating_add(1));
                for charge in charges {
                    left[charge.allowance as usize] -= charge.amount * wanted.min(covered) as f64;
                }
                *granted += wanted.min(covered);
                if covered < wanted {
                    let Quota { kind, name, .. } = &quotas[tightest];
                    self.keep(
                        *group,
                        *granted,
                        PendingReason::PastAllowance { allowance: *kind, name: name.clone() },
                    );
                }
                *granted < self.jobs[*group]
            });
        }
    }
}

/// Whether one such job could have all its nodes, were they empty and awake.
pub(super) fn has_enough_nodes(demand: &Demand, snapshot: &Snapshot) -> bool {
    let places = |offer: Offer| match taken_by_each(demand, &offer) {
        Some(each) if demand.span.may_share_hosts => u64::from(each.times_in(offer.total)),
        each => each.is_some().into(),
    };
    let nodes = snapshot.nodes.iter().map(Offer::from);
    let sleepers = snapshot.machines.iter().filter(|machine| machine.presence.is_none());
    let asleep = sleepers
        .flat_map(|machine| &machine.personalities)
        .flat_map(|personality| &personality.offers);
    let mut missing = u64::from(demand.span.nodes);
    snapshot.cloud.offers.iter().flatten().any(|offer| places(*offer) > 0)
        || nodes.chain(asleep.copied()).any(|offer| {
            missing = missing.saturating_sub(places(offer));
            missing == 0
        })
}
