//! Takes on the instances that the journal does not know: orphans, and required machines that were
//! there before polder.

use polder_model::{
    Instance, Listing, Market, RentOrder, Resources, Role, Seconds, WorkerTemplate,
};

use super::order::size_of;
use super::rental::{Phase, Rental};
use super::rentals::Rentals;

impl Rentals<'_> {
    pub(super) fn adopt(&mut self, listing: &Listing) {
        let now = self.input.now;
        for instance in &listing.instances {
            if let Some(known) = self.memory.rentals.get_mut(&instance.name) {
                if known.phase.is_gone() && listing.taken_at > known.since {
                    (known.phase, known.since) = (Phase::WORKING, now);
                }
                continue;
            }
            let is_it = |it: &&WorkerTemplate| it.required && it.provider == listing.provider;
            let required = self.policy.template(&instance.name).filter(is_it);
            // Under a name that someone has changed, its jobs could not be found.
            let has_its_id = |it: &Rental| {
                it.order.provider == listing.provider && it.ids.contains(&instance.id)
            };
            if (required.is_some() || instance.is_ours)
                && !self.memory.rentals.values().any(has_its_id)
            {
                let rental = self.stray(instance, listing, required);
                self.memory.rentals.insert(instance.name.clone(), rental);
            }
        }
    }

    /// An orphan is taken to be as large, as dear and as long-lived as any of its template, or of
    /// all templates if its name shows none.
    fn stray(
        &self,
        instance: &Instance,
        listing: &Listing,
        required: Option<&WorkerTemplate>,
    ) -> Rental {
        let (now, policy) = (self.input.now, self.policy);
        let middle = instance
            .name
            .strip_prefix(&*policy.prefix)
            .and_then(|it| it.strip_prefix('-')?.rsplit_once('-'));
        let own = required.or_else(|| policy.template(middle?.0));
        let all = policy.templates.iter().filter(|template| !template.required);
        let templates: Vec<_> = own.map_or_else(|| all.collect(), |it| vec![it]);
        let shapes = templates.iter().flat_map(|template| &template.shapes);
        let costs = templates.iter().flat_map(|template| policy.costs(template));
        let lifetime = templates
            .iter()
            .map(|template| template.longest_life())
            .max()
            .unwrap_or(WorkerTemplate::LONGEST_LIFETIME);
        let order = RentOrder {
            machine: instance.name.clone(),
            provider: listing.provider.clone(),
            zone: instance.zone.clone(),
            template: own.map(|it| it.name.clone()).unwrap_or_default(),
            shape: required
                .and_then(|it| it.shapes.first())
                .map(|it| it.name())
                .unwrap_or_default(),
            market: Market::OnDemand,
            role: if required.is_some() { Role::Required } else { Role::Orphan },
            ordered_at: listing.taken_at - Seconds(1),
            ends_at: required.is_none().then(|| now + lifetime),
            ..RentOrder::default()
        };
        Rental {
            order,
            phase: Phase::WORKING,
            since: now,
            size: shapes.map(size_of).max().unwrap_or(Resources::new(1, 0)),
            cost: costs.max_by(|a, b| a.total().total_cmp(&b.total())),
            charged_until: now,
            busy_at: now,
            ..Rental::default()
        }
    }
}
