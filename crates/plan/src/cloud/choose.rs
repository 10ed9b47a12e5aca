//! The machines that can be rented, and what stands in the way of each.

use std::collections::BTreeMap;

use polder_model::{
    HourlyCost, JobClass, MachineKind, Market, Name, NotRented, Offer, Provider, Role, Seconds,
    Shape, WorkerTemplate,
};

use super::back_offs::Failures;
use super::learned::Performance;
use super::rental::Rental;
use super::rentals::Rentals;

/// One shape of one template, in one market.
pub(super) struct Candidate<'a> {
    pub template: &'a WorkerTemplate,
    pub shape: &'a Shape,
    pub name: Name,
    pub provider: &'a Provider,
    pub market: Market,
    pub offer: Offer,
    pub cost: Option<HourlyCost>,
    /// The first zone that has not lately refused it.
    pub zone: Result<Name, NotRented>,
    pub expected: Performance,
}

impl Candidate<'_> {
    pub fn has(&self, rental: &Rental) -> bool {
        rental.order.template == self.template.name && rental.order.shape == self.name
    }
}

/// What is in flight, in the terms of the limits.
#[derive(Default)]
pub(super) struct InFlightCounts {
    cores: u64,
    /// By template and shape.
    machines: BTreeMap<(Name, Name), u32>,
    /// By provider, the orders that it has yet to list.
    orders: BTreeMap<Name, u32>,
    /// By template, with the jobs that each came for, the machines that have not shown their worth.
    untried: BTreeMap<(Name, Option<JobClass>), u32>,
    misses_a_crowd: bool,
    /// A machine that is running with no price, so that no budget can be known to hold.
    unpriced: Option<Name>,
}

impl InFlightCounts {
    pub fn add(&mut self, rental: &Rental) {
        let order = &rental.order;
        if rental.takes_up_room() {
            self.cores += u64::from(rental.size.cores) * u64::from(rental.copies());
            if order.role != Role::Test {
                *self.machines.entry((order.template.clone(), order.shape.clone())).or_default() +=
                    1;
            }
            if rental.meant_for.is_some() {
                *self
                    .untried
                    .entry((order.template.clone(), rental.meant_for.clone()))
                    .or_default() += 1;
            }
        }
        if rental.cost.is_none() && rental.phase.runs() {
            self.unpriced = Some(order.machine.clone());
        }
        if rental.is_incoming() {
            *self.untried.entry((order.template.clone(), None)).or_default() += 1;
        }
        if rental.phase.is_ordered() {
            *self.orders.entry(order.provider.clone()).or_default() += 1;
        }
    }
}

impl<'a> Rentals<'a> {
    pub(super) fn census(&self) -> InFlightCounts {
        let mut census =
            InFlightCounts { misses_a_crowd: self.misses_a_crowd(), ..InFlightCounts::default() };
        self.memory.rentals.values().for_each(|rental| census.add(rental));
        census
    }

    pub(super) fn candidates(&self) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for (position, template) in self.policy.templates.iter().enumerate() {
            let Some(provider) = self.policy.providers.get(&template.provider) else { continue };
            let offers = self.input.snapshot.cloud.offers.get(position);
            for (number, shape) in template.shapes.iter().enumerate() {
                let offer = offers.and_then(|offers| offers.get(number)).copied();
                let Some(offer) = offer.or(template.required.then(Offer::default)) else {
                    continue;
                };
                let in_market = |market| {
                    let (name, speeds) = (shape.name(), self.input.outlook.speeds);
                    let zone = self.zone(template, provider, &name, market);
                    let kind = MachineKind {
                        template: template.name.clone(),
                        shape: name.clone(),
                        zone: zone.clone().unwrap_or_default(),
                    };
                    let expected =
                        self.memory.learned.performance((template, &kind, market), speeds);
                    let cost = self.policy.cost(template, shape, market);
                    Candidate {
                        template,
                        shape,
                        name,
                        provider,
                        market,
                        offer,
                        cost,
                        zone,
                        expected,
                    }
                };
                let usual = in_market(template.market());
                let falls_back = self.has_been_short(&usual);
                candidates.push(usual);
                candidates.extend(falls_back.then(|| in_market(Market::OnDemand)));
            }
        }
        candidates
    }

    fn zone(
        &self,
        template: &WorkerTemplate,
        provider: &Provider,
        shape: &Name,
        market: Market,
    ) -> Result<Name, NotRented> {
        let shortages = self.memory.back_offs.shortages.iter();
        let shortages = shortages.filter(|it| it.is_of(&template.provider, shape, market));
        let waits = shortages.filter_map(|it| Some((it.back_off.remaining(self.input.now)?, it)));
        let waits: Vec<_> = waits.collect();
        let zone = provider.zones().find(|zone| waits.iter().all(|(_, it)| it.zone != *zone));
        zone.ok_or_else(|| {
            let soonest = waits.iter().min_by_key(|(remaining, _)| *remaining);
            let (remaining_s, cause) =
                soonest.map(|it| (it.0, it.1.cause.clone())).unwrap_or_default();
            NotRented::CoolingDown { shape: shape.clone(), cause, remaining_s }
        })
    }

    /// Whether every zone has been refusing this spot shape for as long as its template bears.
    fn has_been_short(&self, candidate: &Candidate) -> bool {
        let Some(patience) = candidate.template.on_demand_after else { return false };
        let shortages = self.memory.back_offs.shortages.iter();
        let mut own = shortages
            .filter(|it| it.is_of(&candidate.template.provider, &candidate.name, Market::Spot));
        candidate.market == Market::Spot
            && candidate.zone.is_err()
            && own.any(|shortage| self.input.now - shortage.since >= patience)
    }

    /// The role in which one more such machine may be had for jobs of this class, money aside.
    pub(super) fn clearance(
        &self,
        candidate: &Candidate,
        class: Option<&JobClass>,
        census: &InFlightCounts,
    ) -> Result<Role, NotRented> {
        let (policy, template) = (self.policy, candidate.template);
        let refuse_if =
            |is_so: bool, why: &dyn Fn() -> NotRented| if is_so { Err(why()) } else { Ok(()) };
        refuse_if(self.is_paused, &|| NotRented::Paused)?;
        refuse_if(self.is_stale() || census.misses_a_crowd, &|| NotRented::StaleData)?;
        let is_unknown = self.input.snapshot.cloud.listing(&template.provider).is_none();
        refuse_if(is_unknown, &|| NotRented::CloudUnknown { provider: template.provider.clone() })?;
        let unpriced =
            candidate.cost.is_none().then_some(&candidate.name).or(census.unpriced.as_ref());
        if let Some(name) = unpriced.filter(|_| policy.budget.is_set()) {
            return Err(NotRented::NoPrice { of: name.clone() });
        }
        self.past_failures(template, class, census)?;
        candidate.zone.as_ref().map_err(Clone::clone)?;
        if template.required {
            return Ok(Role::Required);
        }
        if let Some(allowed) = policy.max_cores {
            let cores = census.cores + u64::from(candidate.shape.cores);
            refuse_if(cores > allowed.into(), &|| NotRented::MaxCores { allowed })?;
        }
        // Few enough that the driver sends them all long before they are due.
        let window = Seconds(template.boot_timeout.0 / 4).min(Seconds::minutes(2));
        let most_orders = (candidate.provider.calls_per_second() * window.0 as f64).max(1.0);
        let orders = census.orders.get(&template.provider).copied().unwrap_or(0);
        refuse_if(f64::from(orders) >= most_orders, &|| NotRented::RateLimit)?;

        // An orphan's shape is not known, so it counts as each of its template's.
        let of_shape = |shape: Name| {
            census.machines.get(&(template.name.clone(), shape)).copied().unwrap_or(0)
        };
        let machines = of_shape(candidate.name.clone()) + of_shape(Name::default());
        let may_test = |class: &JobClass| {
            !policy.primary_accounts.is_empty() && !policy.is_primary(&class.owner)
        };
        match candidate.shape.max_machines.filter(|most| machines >= *most) {
            None if class.is_none() => Ok(Role::Spare),
            None => Ok(Role::Worker),
            Some(_) if class.is_some_and(may_test) => Ok(Role::Test),
            Some(allowed) => Err(NotRented::ShapeLimit { shape: candidate.name.clone(), allowed }),
        }
    }

    fn past_failures(
        &self,
        template: &WorkerTemplate,
        class: Option<&JobClass>,
        census: &InFlightCounts,
    ) -> Result<(), NotRented> {
        let (back_offs, name) = (&self.memory.back_offs, &template.name);
        let unused = back_offs.unused.iter().find(|it| it.0 == *name && Some(&it.1) == class);
        let records = [(back_offs.templates.get(name), None), (unused.map(|it| &it.2), class)];
        for (failures, class) in records {
            let is_many = |it: &&Failures| it.in_a_row >= self.policy.max_failures;
            let Some(failures) = failures.filter(is_many) else { continue };
            let template = name.clone();
            match (failures.back_off.remaining(self.input.now), class) {
                (Some(remaining_s), Some(_)) => {
                    return Err(NotRented::Unused { template, remaining_s });
                }
                (Some(remaining_s), None) => {
                    let cause = failures.cause.clone();
                    return Err(NotRented::TemplatePaused { template, cause, remaining_s });
                }
                (None, _) if census.untried.contains_key(&(name.clone(), class.cloned())) => {
                    return Err(NotRented::Probing { template });
                }
                (None, _) => {}
            }
        }
        Ok(())
    }
}
