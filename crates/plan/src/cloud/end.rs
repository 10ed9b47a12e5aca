//! Stops and deletes the machines that are done.

use std::collections::BTreeMap;

use polder_model::{
    Action, CannotHold, Ending, InstanceRef, InstanceState, Name, RELISTING_TIME, Reason, Role,
    Seconds,
};

use super::rental::{Phase, Rental};
use super::rentals::{Rentals, takes_jobs};
use crate::demand::Ledger;

/// Each is a call to a worker within the cycle. The rest have their turn in the next.
const MAX_CLOSED_IN_A_CYCLE: usize = 200;

impl Rentals<'_> {
    pub fn end_workers(&mut self, ledger: &Ledger) {
        let mut rentals = std::mem::take(&mut self.memory.rentals);
        let (mut spares, mut closed) = (BTreeMap::new(), 0);
        // Machines that were rented as spares come first, as they do not end themselves when idle.
        let mut workers: Vec<_> =
            rentals.values_mut().filter(|rental| rental.order.role != Role::Required).collect();
        workers.sort_by_key(|rental| rental.order.role != Role::Spare);
        for rental in workers {
            let why = self.ending(rental, ledger, &mut spares);
            if (why.is_none() && !self.memory.releasing) || !self.may_be_told(rental) {
                continue;
            }
            let is_running = !rental.is_stopped && why != Some(Ending::LifetimeOver);
            if is_running && (self.is_stale() || closed >= MAX_CLOSED_IN_A_CYCLE) {
                continue;
            }
            let machine = rental.order.machine.clone();
            if let Some(why) = why {
                if is_running {
                    closed += 1;
                    self.decide(Action::CloseRental { machine }, Reason::Ends { why });
                }
                self.note_if_failed_boot(rental, "its machines do not join the pool");
                if why == Ending::Idle && self.groups_meant_for(rental).next().is_some() {
                    self.note_use(rental, false);
                }
                if why == Ending::Idle
                    && rental.ending.is_none()
                    && self.input.now < rental.open_until
                {
                    self.memory.learned.note_given_up(&rental.order.template, rental.busy_at);
                }
                self.end(rental, why, rental.is_kept_after(why));
            } else if self.memory.releasing
                && !rental.phase.is_retired()
                && self.in_pool(rental).is_some()
            {
                rental.phase.set_retired(true);
                closed += 1;
                self.decide(
                    Action::RetireRental { machine },
                    Reason::Ends { why: Ending::Requested },
                );
            }
        }
        self.memory.rentals = rentals;
    }

    /// Whether its cloud has just listed it as ours, and no earlier order may still be under way.
    pub(super) fn may_be_told(&self, rental: &Rental) -> bool {
        let Some(listing) = self.input.snapshot.cloud.listing(&rental.order.provider) else {
            return false;
        };
        let instances = listing.named(&rental.order.machine);
        let retry_after = (self.input.policy.interval * 4).max(Seconds(30));
        !rental.phase.is_gone()
            && listing.taken_at > rental.order.ordered_at
            && !instances.is_empty()
            && instances.iter().all(|instance| instance.is_ours)
            && instances.iter().any(|instance| instance.state != InstanceState::Stopping)
            && rental.ending.is_none_or(|(_, at)| !at.is_within(retry_after, self.input.now))
    }

    pub(super) fn end(&mut self, rental: &mut Rental, why: Ending, is_kept: bool) {
        let order = &rental.order;
        let instance = InstanceRef {
            machine: order.machine.clone(),
            provider: order.provider.clone(),
            zone: order.zone.clone(),
            ids: rental.ids.clone(),
        };
        (rental.ending, rental.is_ending_in_doubt) = (Some((why, self.input.now)), false);
        let action =
            if is_kept { Action::StopInstance(instance) } else { Action::DeleteInstance(instance) };
        self.decide(action, Reason::Ends { why });
    }

    /// Why it should go now, if so. `spares` counts those of each shape that are kept idle.
    fn ending(
        &self,
        rental: &Rental,
        ledger: &Ledger,
        spares: &mut BTreeMap<(Name, Name), u32>,
    ) -> Option<Ending> {
        let (now, order) = (self.input.now, &rental.order);
        let configured = || self.policy.shape(&order.template, &order.shape);
        if order.role == Role::Orphan && rental.since.is_within(self.policy.grace, now) {
            return None;
        }
        if rental.phase == Phase::Stopped {
            let is_old = !rental.since.is_within(rental.keep_stopped.unwrap_or_default(), now);
            let endings = [
                (self.memory.releasing, Ending::Requested),
                (configured().is_none(), Ending::NotInConfig),
                (is_old, Ending::KeptLongEnough),
            ];
            return endings.into_iter().find(|ending| ending.0).map(|it| it.1);
        }
        // A restarted machine's ad may look to be from its last life, but its jobs may be real.
        let snapshot = self.input.snapshot;
        let listed =
            snapshot.cloud.worker(&order.machine).and_then(|it| snapshot.nodes.get(it.node));
        let shows_jobs = !rental.is_stopped && listed.is_some_and(|node| !node.running.is_empty());
        if rental.is_incoming() {
            // A worker that began to join at its deadline has had time to get there.
            let is_late = now >= order.join_by + self.input.policy.interval.max(Seconds(30));
            let has_failed = rental.is_stopped && rental.phase == Phase::Booting;
            // With the pool out of sight it may well have joined, but its lifetime binds it still.
            if (self.is_stale() || shows_jobs) && rental.is_over(now) {
                return Some(Ending::LifetimeOver);
            }
            return ((is_late && !shows_jobs) || has_failed).then_some(Ending::NeverJoined);
        }
        if rental.is_stopped {
            return Some(Ending::HasStopped);
        }
        if rental.is_over(now) {
            return Some(Ending::LifetimeOver);
        }
        let Some((worker, node)) = self.in_pool(rental) else {
            let absence = rental.phase.absence().filter(|_| !shows_jobs)?;
            let least = if absence.in_a_crowd { RELISTING_TIME } else { Seconds(0) };
            let is_long = now - absence.since >= self.policy.grace.max(least);
            let why = if order.role == Role::Orphan { Ending::Orphan } else { Ending::LeftPool };
            return is_long.then_some(why);
        };
        // Someone else may have drained it to look at it.
        let is_anothers = matches!(&node.barrier, Some(CannotHold::Draining { reason }) if !reason.ends_with(&*self.input.policy.owner));
        if !node.running.is_empty() || is_anothers {
            return None;
        }
        let (_, shape) = match configured() {
            _ if self.memory.releasing => return Some(Ending::Requested),
            _ if order.role == Role::Orphan => return Some(Ending::Orphan),
            None => return Some(Ending::NotInConfig),
            Some(configured) => configured,
        };
        if !node.is_open() {
            return Some(Ending::Idle);
        }
        let (idle, idle_time) = (now - rental.busy_at, self.expected_of(order)?.idle_time_s);
        if ledger.offered[worker.node].is_some() {
            let unused_after = self.input.policy.match_grace(self.input.snapshot.match_period);
            return (idle >= idle_time.max(unused_after)).then_some(Ending::Idle);
        }
        let kept = spares.entry((order.template.clone(), order.shape.clone())).or_default();
        if *kept < shape.spares && order.role != Role::Test && takes_jobs(rental) && !self.is_paused
        {
            *kept += 1;
            return None;
        }
        (idle >= idle_time).then_some(Ending::Idle)
    }
}
