//! What workers need around them: the required machines, and their place on the allow list.

use std::collections::BTreeSet;

use polder_model::{Action, Ending, InstanceState, Name, NotRented, Reason, Role, Seconds};

use super::choose::{Candidate, InFlightCounts};
use super::rental::{Phase, Rental};
use super::rentals::Rentals;

/// A restarted collector forgets the list.
const ALLOW_LIST_IS_SENT_EVERY: Seconds = Seconds::minutes(5);

impl Rentals<'_> {
    /// Orders the required machines that are down, and fails unless all are up.
    pub(super) fn have_required_up(
        &mut self,
        candidates: &[Candidate],
        census: &mut InFlightCounts,
    ) -> Result<(), NotRented> {
        let mut outcome = Ok(());
        for candidate in candidates.iter().filter(|candidate| candidate.template.required) {
            let machine = &candidate.template.name;
            let listing = self.input.snapshot.cloud.listing(&candidate.template.provider);
            let instances = listing.map(|listing| listing.named(machine)).unwrap_or_default();
            if instances.iter().any(|instance| instance.state == InstanceState::Running) {
                continue;
            }
            let known = self.memory.rentals.get(machine);
            if known.map_or(instances.is_empty(), |it| self.can_be_restarted(it)) {
                let role = self.clearance(candidate, None, census)?;
                self.book(candidate, role, None, None, census)?;
                self.decide(
                    Action::Rent(self.memory.rentals[machine].order.clone().into()),
                    Reason::Required,
                );
            }
            outcome = Err(NotRented::RequiredNotUp { machine: machine.clone() });
        }
        outcome
    }

    pub(super) fn is_required(&self, rental: &Rental) -> bool {
        let template = self.policy.template(&rental.order.machine);
        template.is_some_and(|it| it.required && it.provider == rental.order.provider)
    }

    /// Those that polder made are stopped by `polder release`, and deleted once the config lacks
    /// them, but only after the last worker.
    pub(super) fn end_required_machines(&mut self) {
        let mut rentals = std::mem::take(&mut self.memory.rentals);
        let has_workers = rentals.values().any(|rental| rental.takes_up_room());
        for rental in rentals.values_mut().filter(|rental| rental.order.role == Role::Required) {
            if has_workers || self.is_stale() || !self.may_be_told(rental) {
                continue;
            }
            if !self.is_required(rental) {
                self.end(rental, Ending::NotInConfig, false);
            } else if self.memory.releasing && !rental.is_stopped {
                self.end(rental, Ending::Requested, true);
            }
        }
        self.memory.rentals = rentals;
    }

    pub(super) fn update_allow_list(&mut self) {
        let Some(list) = &self.policy.join.allow_list else { return };
        let (view, now) = (&self.input.snapshot.cloud, self.input.now);
        if self.policy.providers.keys().any(|provider| view.listing(provider).is_none()) {
            return;
        }
        let address_of = |name: &Name| {
            let mut instances = view.listings.iter().flat_map(|listing| listing.named(name));
            let address = instances.find_map(|it| {
                if list.external { it.external_address } else { it.internal_address }
            });
            address.map_or_else(|| name.clone(), |address| address.to_string().into())
        };
        // A worker that has gone stays for as long as the pool lists it.
        let workers = self.memory.rentals.values().filter(|rental| {
            rental.order.role != Role::Required
                && rental.phase != Phase::Stopped
                && (!rental.phase.is_gone() || self.in_pool(rental).is_some())
        });
        let rented = workers.filter_map(|rental| Some(Name::from(rental.address?.to_string())));
        let addresses: BTreeSet<Name> =
            list.static_workers.iter().map(address_of).chain(rented).collect();
        let addresses: Vec<Name> = addresses.into_iter().collect();
        let reason = match &self.memory.allowed {
            Some((sent, at))
                if *sent == addresses && at.is_within(ALLOW_LIST_IS_SENT_EVERY, now) =>
            {
                return;
            }
            Some((sent, _)) if *sent == addresses => Reason::Renewal,
            _ => Reason::WorkersChanged,
        };
        self.memory.allowed = Some((addresses.clone(), now));
        self.decide(Action::Allow { setting: list.setting.clone(), addresses }, reason);
    }
}
