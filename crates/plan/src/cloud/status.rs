//! The rented machines and their money, as people see them.

use polder_model::{
    MachineKind, Market, Money, Name, NotRented, Period, RentalState, Role, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::learned::Performance;
use super::rental::{Phase, Rental};
use super::rentals::Rentals;
use super::spending::Usage;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CloudStatus {
    /// Sorted by name.
    pub rentals: Vec<RentalStatus>,
    pub budgets: Vec<BudgetStatus>,
    pub today: Usage,
    pub this_month: Usage,
    /// The shapes and templates that are not being tried for now.
    pub setbacks: Vec<NotRented>,
    /// For each shape and zone of the config that has had a worker.
    #[serde(default)]
    pub learned: Vec<KindStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KindStatus {
    pub template: Name,
    pub shape: Name,
    pub zone: Name,
    #[serde(flatten)]
    pub expected: Performance,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RentalStatus {
    pub machine: Name,
    pub provider: Name,
    pub zone: Name,
    pub template: Name,
    pub shape: Name,
    pub market: Market,
    pub role: Role,
    pub cores: u32,
    pub usd_per_hour: Option<Money>,
    pub ends_at: Option<Timestamp>,
    pub state: RentalState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetStatus {
    pub period: Period,
    pub limit_usd: Money,
    pub spent_usd: Money,
    /// What the machines could yet cost in this period, if each ran to the end of its life.
    pub committed_usd: Money,
}

impl Rentals<'_> {
    pub(super) fn status(&self) -> CloudStatus {
        let (now, memory) = (self.input.now, &self.memory);
        let rentals = memory.rentals.values().filter(|rental| !rental.phase.is_gone());
        let shortages = memory.back_offs.shortages.iter().filter_map(|shortage| {
            let remaining_s = shortage.back_off.remaining(now)?;
            Some(NotRented::CoolingDown {
                shape: shortage.shape.clone(),
                cause: shortage.cause.clone(),
                remaining_s,
            })
        });
        let pauses = memory.back_offs.templates.iter().filter_map(|(template, it)| {
            let remaining_s = it.back_off.remaining(now)?;
            Some(NotRented::TemplatePaused {
                template: template.clone(),
                cause: it.cause.clone(),
                remaining_s,
            })
        });
        CloudStatus {
            rentals: rentals.map(|rental| self.describe(rental)).collect(),
            budgets: self.budget.status(),
            today: memory.spending.since(Period::Day.around(now).0),
            this_month: memory.spending.since(Period::Month.around(now).0),
            setbacks: shortages.chain(pauses).collect(),
            learned: self.learned(),
        }
    }

    fn learned(&self) -> Vec<KindStatus> {
        let (learned, speeds) = (&self.memory.learned, self.input.outlook.speeds);
        let each = learned.kinds().filter_map(|kind| {
            let MachineKind { template, shape, zone } = kind;
            let (template, _) = self.policy.shape(template, shape).filter(|it| !it.0.required)?;
            let expected = learned.performance((template, kind, template.market()), speeds);
            Some(KindStatus {
                template: template.name.clone(),
                shape: shape.clone(),
                zone: zone.clone(),
                expected,
            })
        });
        each.collect()
    }

    fn describe(&self, rental: &Rental) -> RentalStatus {
        let order = &rental.order;
        let cost = rental.cost.map(|it| if rental.is_stopped { it.when_stopped() } else { it });
        RentalStatus {
            machine: order.machine.clone(),
            provider: order.provider.clone(),
            zone: order.zone.clone(),
            template: order.template.clone(),
            shape: order.shape.clone(),
            market: order.market,
            role: order.role,
            cores: rental.size.cores,
            usd_per_hour: cost.map(|cost| Money(cost.total())),
            ends_at: order.ends_at,
            state: self.state(rental),
        }
    }

    fn state(&self, rental: &Rental) -> RentalState {
        let now = self.input.now;
        let jobs = self.in_pool(rental).map(|(_, node)| node.running.len());
        if rental.ending.is_some() {
            return RentalState::Ending;
        }
        if let Some(since) = rental.unlisted_since {
            return RentalState::NotListed { for_s: now - since };
        }
        match (rental.phase, jobs) {
            (Phase::Ordered { .. }, _) => RentalState::Ordered { for_s: now - rental.since },
            (Phase::Booting, _) => RentalState::Booting { for_s: now - rental.since },
            (Phase::Stopped | Phase::Gone { .. }, _) => RentalState::Stopped,
            _ if rental.order.role == Role::Required => RentalState::Required,
            (Phase::Working { absence, .. }, None) => {
                RentalState::NotInPool { for_s: now - absence.map_or(now, |absence| absence.since) }
            }
            (Phase::Working { retired: true, .. }, Some(jobs)) => RentalState::Retiring { jobs },
            (_, Some(0)) => RentalState::Idle { for_s: now - rental.busy_at },
            (_, Some(jobs)) => RentalState::Busy { jobs },
        }
    }
}
