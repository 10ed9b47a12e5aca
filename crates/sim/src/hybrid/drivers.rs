//! The power drivers and the cloud's. They do as they are told, with no look at what is running.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::{Cloud, Power};
use polder_model::{
    Action, CloudError, CloudErrorKind, Instance, Listing, Market, Name, RentOrder, Role, Seconds,
    Timestamp,
};

use super::provider::Life;
use super::view::View;
use crate::FaultKind;
use crate::farm::Rule;

/// Stands between the loop and the drivers, which work beside it.
#[derive(Clone, Default)]
pub(super) struct Mail(Rc<RefCell<Mailbox>>);

#[derive(Default)]
struct Mailbox {
    orders: Vec<Action>,
    listing: Option<(Name, Result<Listing, CloudError>)>,
    failures: Vec<(Action, CloudError)>,
}

impl Power for Mail {
    fn begin(&mut self, action: &Action) {
        self.0.borrow_mut().orders.push(action.clone());
    }

    fn ended(&mut self) -> Vec<(Action, Result<(), String>)> {
        Vec::new()
    }
}

impl Cloud for Mail {
    fn begin_listing(&mut self, _: &str, _: Timestamp) {}

    fn listings(&mut self) -> Vec<(Name, Result<Listing, CloudError>)> {
        self.0.borrow_mut().listing.take().into_iter().collect()
    }

    fn begin(&mut self, _: &str, action: &Action) {
        Power::begin(self, action);
    }

    fn failures(&mut self) -> Vec<(Action, CloudError)> {
        std::mem::take(&mut self.0.borrow_mut().failures)
    }
}

impl View<'_> {
    pub fn post_listing(&self, now: Timestamp) {
        self.mail.0.borrow_mut().listing = self.listing(now);
    }

    fn listing(&self, now: Timestamp) -> Option<(Name, Result<Listing, CloudError>)> {
        let (provider, faults) =
            (self.policy.providers.keys().next()?.clone(), &self.site.farm.faults);
        if faults.has(FaultKind::CloudDown) {
            return Some((
                provider,
                Err(CloudError::new(CloudErrorKind::Unknown, "the cloud is down")),
            ));
        }
        let all =
            self.site.instances.all.values().filter(|_| !faults.has(FaultKind::CloudListEmpty));
        let instances = all.map(|it| Instance {
            name: it.name.clone(),
            id: it.id.clone(),
            zone: it.zone.clone(),
            state: it.state,
            is_ours: true,
            ..Instance::default()
        });
        let mut instances: Vec<_> = instances.collect();
        instances.sort_by(|a, b| a.name.cmp(&b.name));
        Some((provider.clone(), Ok(Listing { provider, taken_at: now, instances })))
    }

    /// Carries out what the loop has begun. Orders that wait for their turn die with it.
    pub fn deliver(&mut self, interval: Seconds) {
        let orders = std::mem::take(&mut self.mail.0.borrow_mut().orders);
        for order in orders {
            match (&order, self.sleeper(&order)) {
                _ if !self.fuse.step() => {}
                (Action::Wake(_), Some(sleeper)) => self.site.wake(sleeper),
                (Action::Sleep(_), Some(sleeper)) => self.site.sleep(sleeper),
                _ => {
                    if let Err((kind, message)) = self.obey(&order, interval) {
                        self.mail
                            .0
                            .borrow_mut()
                            .failures
                            .push((order, CloudError::new(kind, message)));
                    }
                }
            }
        }
    }

    fn obey(
        &mut self,
        action: &Action,
        interval: Seconds,
    ) -> Result<(), (CloudErrorKind, &'static str)> {
        let faults = &self.site.farm.faults;
        let (is_lost, no_answer) =
            (faults.has(FaultKind::RepliesLost), Err((CloudErrorKind::Unknown, "no answer")));
        match action {
            _ if faults.has(FaultKind::CloudDown) || faults.has(FaultKind::OrdersLost) => {
                return no_answer;
            }
            Action::Rent(order) => self
                .rent(order, interval)
                .or_else(|error| if is_lost { Ok(()) } else { Err(error) })?,
            Action::StopInstance(instance) | Action::DeleteInstance(instance) => {
                let ids = instance.ids.iter().filter_map(|id| id.parse().ok());
                ids.for_each(|id| self.site.end(id, matches!(action, Action::StopInstance(_))));
            }
            _ => {}
        }
        if is_lost { no_answer } else { Ok(()) }
    }

    fn rent(
        &mut self,
        order: &RentOrder,
        interval: Seconds,
    ) -> Result<(), (CloudErrorKind, &'static str)> {
        let site = &mut self.site;
        let configured = self.policy.shape(&order.template, &order.shape);
        let (template, shape) =
            configured.ok_or((CloudErrorKind::Invalid, "there is no such shape"))?;
        let zone =
            self.policy.providers[&order.provider].zones().position(|zone| zone == order.zone);
        if site.instances.requests.contains(&order.request_id) {
            return Ok(());
        } else if site.farm.faults.has(FaultKind::QuotaReached) {
            return Err((CloudErrorKind::Quota, "the quota CPUS is exceeded"));
        } else if order.market == Market::Spot
            && site.farm.faults.strikes(FaultKind::StockOut, zone.unwrap_or(0))
        {
            return Err((CloudErrorKind::NoCapacity, "the zone has no such machine"));
        }
        site.instances.requests.insert(order.request_id.clone());
        let mut life = Life::endless(template, order.market, None);
        if let Some(ends_at) = order.ends_at {
            life = Life {
                rule: Some(Rule::Admission(order.admission.clone(), ends_at)),
                last_start: ends_at - order.admission.least_need().unwrap_or_default(),
                idle_time: (order.role != Role::Spare).then(|| template.own_idle_time(interval)),
                ends_at,
                ..life
            };
        }
        let restarts = order.restarts.as_ref().and_then(|id| id.parse().ok());
        site.launch(order.machine.clone(), order.zone.clone(), (template, shape), life, restarts);
        Ok(())
    }
}
