//! Moves each rental on by what its cloud and the pool show of it, and charges for it.

use polder_model::{
    Action, CloudPolicy, Demand, Ending, Instance, InstanceState, Listing, Market, Reason, Role,
    Seconds, WorkerTemplate,
};

use super::rental::{Absence, Phase, Rental};
use super::rentals::Rentals;

/// By then a collector has dropped a dead worker's ad by itself.
const AD_LINGERS: Seconds = Seconds::minutes(20);
/// For so long, a cloud may leave out a new machine that it has already listed.
const LIST_LAGS: Seconds = Seconds(20);
/// Fewer than this many workers can go missing together by chance.
const CROWD: usize = 3;

impl Rentals<'_> {
    pub(super) fn review(&mut self) {
        let now = self.input.now;
        self.memory.back_offs.forget_the_past(self.policy, now);
        self.memory.spending.forget_the_past();
        self.input.snapshot.cloud.listings.iter().for_each(|listing| self.adopt(listing));
        let mut rentals = std::mem::take(&mut self.memory.rentals);
        let may_run = |rental: &&Rental| {
            rental.phase.runs()
                || (rental.phase == Phase::Gone { may_be_alive: true } && !rental.is_stopped)
        };
        self.has_several = rentals.values().filter(may_run).nth(1).is_some();
        rentals.retain(|_, rental| self.follow(rental));

        let working =
            rentals.values().filter(|rental| rental.phase.is_working() && rental.ending.is_none());
        let absent = working.clone().filter(|it| it.phase.absence().is_some()).count();
        if self.is_stale() || (absent >= CROWD && absent * 2 > working.count()) {
            for rental in rentals.values_mut() {
                if let Phase::Working { absence: Some(absence), .. } = &mut rental.phase {
                    absence.in_a_crowd = true;
                }
            }
        }
        self.memory.rentals = rentals;
        if !self.is_stale() {
            self.memory.reviewed_at = now;
        }
    }

    /// Whether so many workers are missing that the pool's list must be incomplete.
    pub(super) fn misses_a_crowd(&self) -> bool {
        self.memory.rentals.values().filter(|rental| rental.phase.is_absent_in_a_crowd()).count()
            >= CROWD
    }

    /// Returns whether it is still worth remembering.
    fn follow(&mut self, rental: &mut Rental) -> bool {
        let now = self.input.now;
        if let Phase::Gone { may_be_alive: was_doubted } = rental.phase {
            let listing = self.input.snapshot.cloud.listing(&rental.order.provider);
            let may_be_alive = was_doubted
                && listing.is_none_or(|it| it.instances.is_empty())
                && rental.since.is_within(Rental::DOUBTED_FOR, now);
            if was_doubted && !may_be_alive {
                self.memory.spending.doubt(rental, now);
            }
            rental.phase = Phase::Gone { may_be_alive };
            return may_be_alive
                || (self.in_pool(rental).is_some() && rental.since.is_within(AD_LINGERS, now));
        }
        if rental.is_anothers && !self.is_required(rental) {
            return false;
        }
        // The config may have been given its price since.
        rental.cost = rental.cost.or_else(|| {
            let (template, shape) =
                self.policy.shape(&rental.order.template, &rental.order.shape)?;
            self.policy.cost(template, shape, rental.order.market)
        });
        if !rental.phase.is_ordered() {
            self.memory.spending.charge(rental, now.min(rental.paid_until()), now);
        }
        if self.shows_preemptions(rental) {
            self.memory.learned.note_spot(&rental.order, 0, now - self.memory.reviewed_at);
        }
        self.follow_in_pool(rental);
        let listing = self.input.snapshot.cloud.listing(&rental.order.provider);
        let Some(listing) = listing.filter(|it| it.taken_at > rental.order.ordered_at) else {
            // Nothing will ever tell of the machines of a provider that has left the config.
            let is_configured = self.policy.providers.contains_key(&rental.order.provider);
            return is_configured || (rental.order.ends_at.is_some() && now < rental.paid_until());
        };
        let may_be_it = |it: &&Instance| it.is_ours || rental.order.role == Role::Required;
        let instances: Vec<_> =
            listing.named(&rental.order.machine).iter().filter(may_be_it).collect();
        match instances.iter().max_by_key(|instance| instance.state) {
            Some(liveliest) => {
                rental.ids = instances.iter().map(|instance| instance.id.clone()).collect();
                rental.is_anothers = !liveliest.is_ours;
                self.follow_listed(rental, liveliest);
                true
            }
            None => self.follow_unlisted(rental, listing),
        }
    }

    fn follow_in_pool(&mut self, rental: &mut Rental) {
        let now = self.input.now;
        let in_pool = self.in_pool(rental);
        if let Phase::Working { absence, .. } = &mut rental.phase {
            let is_absent = in_pool.is_none() && rental.order.role != Role::Required;
            *absence =
                is_absent.then(|| absence.unwrap_or(Absence { since: now, in_a_crowd: false }));
        }
        let Some((worker, node)) = in_pool else { return };
        if rental.is_incoming() {
            self.note_up(rental);
        }
        // The count shows the jobs that came and went between two cycles.
        if !node.running.is_empty() || worker.jobs_started > rental.jobs_started {
            if self.has_watched() && rental.order.role != Role::Spare {
                self.memory.learned.note_gap(&rental.order.template, now - rental.busy_at);
            }
            (rental.busy_at, rental.jobs_started) = (now, worker.jobs_started);
            rental.ending.take_if(|(why, _)| !node.running.is_empty() && *why == Ending::Idle);
            self.note_use(rental, true);
        } else if rental.meant_for.is_some() && node.is_open() {
            // The real image refuses what its template matched, so to wait would only rent more.
            let mut groups = self.groups_meant_for(rental).peekable();
            if groups.peek().is_some() && groups.all(|demand| !demand.fits.contains(node.class)) {
                drop(groups);
                self.note_use(rental, false);
            }
        }
    }

    pub(super) fn groups_meant_for<'r>(
        &'r self,
        rental: &'r Rental,
    ) -> impl Iterator<Item = &'r Demand> {
        let snapshot = self.input.snapshot;
        snapshot.demand.iter().filter(move |demand| {
            let class = snapshot.job_classes.get(demand.class as usize);
            demand.count > 0 && class.is_some() && class == rental.meant_for.as_ref()
        })
    }

    pub(super) fn note_use(&mut self, rental: &mut Rental, was_used: bool) {
        if let Some(class) = rental.meant_for.take() {
            let now = self.input.now;
            self.memory.back_offs.note_use(&rental.order, &class, was_used, self.policy, now);
        }
    }

    fn note_up(&mut self, rental: &mut Rental) {
        let now = self.input.now;
        (rental.phase, rental.since, rental.busy_at) = (Phase::WORKING, now, now);
        let template = self.policy.template(&rental.order.template);
        let timer = template.and_then(|template| Some(now + template.off_timer?));
        rental.open_until = rental.order.last_start().into_iter().chain(timer).min().unwrap_or(now);
        if self.has_watched() && rental.order.restarts.is_none() {
            self.memory.learned.note_boot(&rental.order, now);
        }
        (rental.order.admission, rental.ending) = Default::default();
        self.memory.back_offs.note_boot(&rental.order);
    }

    fn follow_listed(&mut self, rental: &mut Rental, instance: &Instance) {
        let now = self.input.now;
        let is_stopped = instance.state == InstanceState::Stopped;
        let is_restarting = rental.phase.is_ordered() && rental.order.restarts.is_some();
        if is_stopped && is_restarting && now < rental.order.join_by {
            return self.repeat_if_in_doubt(rental);
        }
        self.memory.spending.charge(rental, now.min(rental.paid_until()), now);
        let has_just_stopped = is_stopped && !rental.is_stopped;
        (rental.is_stopped, rental.unlisted_since) = (is_stopped, None);
        self.memory.spending.charge(rental, now, now);
        rental.order.zone = instance.zone.clone();
        let is_external = self.policy.join.allow_list.as_ref().is_some_and(|it| it.external);
        let address =
            if is_external { instance.external_address } else { instance.internal_address };
        rental.address = address.or(rental.address);

        let is_required = rental.order.role == Role::Required;
        let is_kept = rental.is_kept_after(rental.ending.map_or(Ending::Idle, |(why, _)| why));
        match (rental.phase, instance.state) {
            (Phase::Ordered { .. } | Phase::Booting, InstanceState::Running) if is_required => {
                self.note_up(rental);
            }
            (Phase::Ordered { .. }, _) => rental.phase = Phase::Booting,
            (Phase::Stopped, InstanceState::Running) => {
                (rental.phase, rental.since, rental.busy_at) = (Phase::WORKING, now, now);
                rental.order.ends_at = rental.order.ends_at.map(|end| end.max(now));
            }
            _ => {}
        }
        if has_just_stopped && rental.phase.is_working() {
            self.clear_from_pool(rental);
        }
        if is_stopped && rental.phase != Phase::Stopped {
            if is_required || (rental.phase.is_working() && is_kept) {
                self.note_if_failed_boot(rental, "it stopped before it was up");
                (rental.phase, rental.since, rental.ending) = (Phase::Stopped, now, None);
            } else if rental.phase.is_working() {
                rental.phase = Phase::WORKING;
            }
        }
    }

    /// Returns whether it is still worth remembering.
    fn follow_unlisted(&mut self, rental: &mut Rental, listing: &Listing) -> bool {
        let now = self.input.now;
        if rental.is_incoming() && rental.ending.is_none() {
            // A list can lag, so a machine counts for a while, though no job waits for it. One that has
            // never been listed counts until its deadline.
            let has_vanished = rental.phase == Phase::Booting
                && listing.taken_at - *rental.unlisted_since.get_or_insert(now)
                    >= LIST_LAGS.max(self.input.policy.interval * 2);
            if listing.taken_at < rental.order.join_by && !has_vanished {
                self.repeat_if_in_doubt(rental);
                return true;
            }
            // It may have run unseen while polder was down.
            self.memory.spending.charge(rental, now.min(rental.paid_until()), now);
            if rental.phase.is_ordered() && rental.unlisted_since.is_none() {
                self.note_if_failed_boot(rental, "its cloud never listed it");
            } else if has_vanished {
                self.note_if_failed_boot(rental, "its machines vanish before they join the pool");
            }
            return self.take_for_gone(rental, listing);
        }

        // A worker that the pool still hears from is alive, whatever the list says.
        let heard_at = self.in_pool(rental).map(|(worker, _)| worker.heard_at);
        let since = rental.unlisted_since.unwrap_or(now).max(heard_at.unwrap_or_default().min(now));
        rental.unlisted_since = Some(since);
        let patience = match heard_at {
            _ if rental.ending.is_some() || rental.is_over(now) => Seconds(0),
            _ if self.is_stale() || rental.phase.is_absent_in_a_crowd() => self.policy.grace,
            None if rental.order.role == Role::Required => self.policy.grace,
            Some(_) => CloudPolicy::heartbeat(self.input.policy.interval) * 3,
            None => Seconds(1),
        };
        if now - since < patience {
            return true;
        }
        self.clear_from_pool(rental);
        self.take_for_gone(rental, listing) || heard_at.is_some()
    }

    /// Returns whether it may be alive all the same.
    fn take_for_gone(&self, rental: &mut Rental, listing: &Listing) -> bool {
        let now = self.input.now;
        let was_deleted = rental
            .ending
            .is_some_and(|(why, _)| !rental.is_ending_in_doubt && !rental.is_kept_after(why));
        // A worker that has been closed ends itself, whatever became of the order to its cloud.
        let was_closed =
            rental.ending.is_some_and(|(why, _)| matches!(why, Ending::Idle | Ending::Requested));
        // When several go at once, a collector that has frozen is as likely as their end.
        let fell_silent = self.in_pool(rental).is_some() && !self.is_stale() && !self.has_several;
        // One that is surely off may still have its disk.
        let is_off = rental.is_stopped || was_closed || fell_silent || rental.is_over(now);
        let may_cost = !is_off || rental.cost.is_some_and(|cost| cost.disk > 0.0);
        let may_be_alive = listing.instances.is_empty()
            && may_cost
            && !was_deleted
            && rental.order.role != Role::Required;
        rental.is_stopped |= may_be_alive && is_off;
        (rental.phase, rental.since) = (Phase::Gone { may_be_alive }, now);
        may_be_alive
    }

    /// Whether it is a spot worker that would not end of its own accord now.
    fn shows_preemptions(&self, rental: &Rental) -> bool {
        let (now, order) = (self.input.now, &rental.order);
        let idles_for =
            |template: &WorkerTemplate| template.own_idle_time(self.input.policy.interval);
        let has_idled = || {
            self.policy
                .template(&order.template)
                .is_none_or(|it| now - rental.busy_at >= idles_for(it))
        };
        order.market == Market::Spot
            && rental.phase.is_working()
            && !(rental.phase.is_retired() || rental.ending.is_some())
            && now < rental.open_until
            && self.has_watched()
            && (order.role == Role::Spare || !has_idled())
    }

    /// For a machine that is no longer running. One that ends by itself, or is given notice, withdraws its
    /// ad first. So an ad that lingers shows that it was cut off.
    fn clear_from_pool(&mut self, rental: &Rental) {
        let (now, lingers) = (self.input.now, self.in_pool(rental).is_some());
        let why = match rental.ending {
            Some((why, _)) => why,
            None if rental.is_over(now) => Ending::LifetimeOver,
            None if rental.order.market == Market::Spot => Ending::Preempted,
            None => Ending::Vanished,
        };
        let is_untimely = self.shows_preemptions(rental);
        if is_untimely {
            self.memory.learned.note_spot(&rental.order, 1, Seconds(0));
        }
        // Its ad may take several tries to clear.
        if why == Ending::Preempted && !rental.phase.is_gone() && (lingers || is_untimely) {
            self.memory.spending.count_preemption(now);
        }
        if lingers {
            let machine = rental.order.machine.clone();
            self.decide(Action::UnlistRental { machine }, Reason::Ends { why });
        }
    }

    fn repeat_if_in_doubt(&mut self, rental: &mut Rental) {
        if matches!(rental.phase, Phase::Ordered { in_doubt: true })
            && !self.is_paused
            && self.input.now < rental.order.send_by()
        {
            (rental.phase, rental.order.is_repeat) = (Phase::Ordered { in_doubt: false }, true);
            self.decide(Action::Rent(rental.order.clone().into()), Reason::InDoubt);
        }
    }

    pub(super) fn note_if_failed_boot(&mut self, rental: &Rental, cause: &str) {
        let now = self.input.now;
        if rental.is_incoming() && rental.ending.is_none() && self.has_watched() {
            self.memory.back_offs.note_failed_boot(&rental.order, cause, self.policy, now);
        }
    }
}
