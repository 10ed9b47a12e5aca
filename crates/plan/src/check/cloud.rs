//! The promises, for actions on rented machines.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    Action, InstanceRef, InstanceState, Lever, Name, RentOrder, Role, Seconds, Timestamp,
};

use super::{Review, Violation, require};
use crate::cloud::Rental;

impl Review<'_> {
    pub(super) fn cloud(&self) -> Vec<Violation> {
        let actions = self
            .plan
            .decisions
            .iter()
            .map(|decision| &decision.action)
            .filter(|it| it.lever() == Lever::Cloud);
        let (mut shut, mut rented) = (BTreeSet::new(), BTreeSet::new());
        let outcomes = actions.clone().map(|action| match action {
            Action::Rent(order) if !rented.insert(&order.machine) => {
                Err(Violation::RentsTwice(order.machine.clone()))
            }
            Action::Rent(order) => self.rent(order),
            Action::StopInstance(instance) | Action::DeleteInstance(instance) => {
                self.end(instance, &shut)
            }
            Action::CloseRental { machine } | Action::RetireRental { machine } => {
                if matches!(action, Action::CloseRental { .. }) {
                    shut.insert(machine);
                }
                require(self.snapshot.gaps.is_empty(), machine, Violation::RemovesOnStaleData)?;
                require(self.rental(machine).is_some(), machine, Violation::TouchesWhatIsNotOurs)
            }
            _ => Ok(()),
        });
        let mut violations: Vec<_> = outcomes.filter_map(Result::err).collect();
        let new = actions.filter_map(|action| match action {
            Action::Rent(order) if !order.is_repeat => self.rental(&order.machine),
            _ => None,
        });
        let new: Vec<_> = new.collect();
        if !new.is_empty() {
            violations.extend(self.machine_limits(&new).err());
            violations.extend(self.budgets(&new).err());
        }
        violations
    }

    fn rental(&self, machine: &Name) -> Option<&Rental> {
        self.plan.memory.cloud.rentals.get(machine)
    }

    fn rent(&self, order: &RentOrder) -> Result<(), Violation> {
        let (name, policy) = (&order.machine, &self.policy.cloud);
        require(!self.before.paused, name, Violation::ActsWhilePaused)?;
        require(
            self.rental(name).is_some_and(|it| it.order == *order),
            name,
            Violation::Unrecorded,
        )?;
        let before = self.before.cloud.rentals.get(name);
        if order.is_repeat {
            let is_same = before.is_some_and(|it| it.order.request_id == order.request_id);
            return require(is_same, name, Violation::RentsTwice);
        }
        let listing = self.snapshot.cloud.listing(&order.provider);
        require(
            listing.is_some() && self.snapshot.gaps.is_empty(),
            name,
            Violation::RentsOnStaleData,
        )?;
        let mut namesakes = listing.iter().flat_map(|listing| listing.named(name));
        let is_free =
            namesakes.all(|it| it.state == InstanceState::Stopped && order.restarts.is_some());
        require(is_free, name, Violation::RentsTwice)?;
        let template = policy
            .template(&order.template)
            .ok_or(Violation::TouchesWhatIsNotOurs(name.clone()))?;
        let ends_in_time =
            order.ends_at.is_some_and(|end| end - self.now <= template.longest_life());
        require(ends_in_time || template.required, name, Violation::NeverEnds)
    }

    fn end(&self, instance: &InstanceRef, shut: &BTreeSet<&Name>) -> Result<(), Violation> {
        let name = &instance.machine;
        let listing = self.snapshot.cloud.listing(&instance.provider);
        let listed = listing.ok_or(Violation::RemovesOnStaleData(name.clone()))?.named(name);
        let is_ours = |id: &Name| listed.iter().any(|it| it.id == *id && it.is_ours);
        require(
            !instance.ids.is_empty() && instance.ids.iter().all(is_ours),
            name,
            Violation::TouchesWhatIsNotOurs,
        )?;
        let rental = self.rental(name).ok_or(Violation::Unrecorded(name.clone()))?;
        let runs_no_job = listed.iter().all(|it| it.state == InstanceState::Stopped)
            || rental.order.role == Role::Required;
        if runs_no_job || rental.order.ends_at.is_some_and(|end| end <= self.now) {
            return Ok(());
        }
        let node = self.snapshot.cloud.worker(name).and_then(|it| self.snapshot.nodes.get(it.node));
        require(
            node.is_none_or(|node| node.running.is_empty()),
            name,
            Violation::ClosesMachineInUse,
        )?;
        require(shut.contains(name), name, Violation::DoesNotLookAgain)
    }

    fn machine_limits(&self, new: &[&Rental]) -> Result<(), Violation> {
        let policy = &self.policy.cloud;
        let (mut cores, mut machines) = (0, BTreeMap::<_, u32>::new());
        for rental in self.plan.memory.cloud.rentals.values() {
            let order = &rental.order;
            if rental.phase.runs() && order.role != Role::Required {
                cores += u64::from(rental.size.cores);
                *machines.entry((&order.template, &order.shape)).or_default() +=
                    u32::from(order.role != Role::Test);
            }
        }
        new.iter().map(|it| &it.order).filter(|it| it.role != Role::Required).try_for_each(
            |order| {
                let most = policy
                    .shape(&order.template, &order.shape)
                    .and_then(|(_, shape)| shape.max_machines);
                let count = machines.get(&(&order.template, &order.shape)).copied().unwrap_or(0);
                let is_within = policy.max_cores.is_none_or(|most| cores <= most.into())
                    && (order.role == Role::Test || most.is_none_or(|most| count <= most));
                require(is_within, &order.machine, Violation::RentsTooMuch)
            },
        )
    }

    /// Sums, for this period and the next, what is spent and what every machine can yet cost.
    fn budgets(&self, new: &[&Rental]) -> Result<(), Violation> {
        let memory = &self.plan.memory.cloud;
        for (period, limit) in self.policy.cloud.budget.limits() {
            new.iter().try_for_each(|it| {
                require(it.cost.is_some(), &it.order.machine, Violation::RentsTooMuch)
            })?;
            let current = period.around(self.now);
            let spent = memory.spending.spent_in(period, self.now);
            for (window, spent) in [(current, spent), (period.around(current.1), 0.0)] {
                let to_come: f64 =
                    memory.rentals.values().map(|rental| yet_to_cost(rental, window)).sum();
                let adds = new.iter().any(|rental| yet_to_cost(rental, window) > 0.0);
                if adds && spent + to_come > limit.0 * (1.0 + 1e-9) + 1e-6 {
                    return Err(Violation::OverBudget(period));
                }
            }
        }
        Ok(())
    }
}

fn yet_to_cost(rental: &Rental, (start, end): (Timestamp, Timestamp)) -> f64 {
    let time = end.min(rental.order.ends_at.unwrap_or(end)) - start.max(rental.charged_until);
    let runs = rental.phase.runs() && time > Seconds(0);
    rental.cost.filter(|_| runs).map_or(0.0, |cost| cost.total() * time.0 as f64 / 3600.0)
}
