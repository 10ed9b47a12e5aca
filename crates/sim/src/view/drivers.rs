//! The power drivers and the clouds'. They do as they are told, with no look at what is running.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use polder_control::{Cloud, Commands, Power};
use polder_model::{
    Action, CloudError, CloudErrorKind, CloudPolicy, Instance, Lever, Listing, Market, Name,
    RentOrder, Role, RunOrder, Timestamp,
};
use polder_plan::RunState;
use polder_process::{CallResult, failed};

use super::View;
use super::apply::reach;
use crate::FaultKind;
use crate::scenario::Os;
use crate::site::{Life, Rule, Site};

/// They work beside the loop, so it only leaves them orders and collects their news.
#[derive(Clone, Default)]
pub(crate) struct Drivers(Rc<RefCell<Exchange>>);

#[derive(Default)]
struct Exchange {
    orders: Vec<Action>,
    ended: Vec<(Action, Result<(), String>)>,
    listings: Vec<(Name, Result<Listing, CloudError>)>,
    failures: Vec<(Action, CloudError)>,
    /// The commands of a roll that have been begun, and whether each has ended.
    commands: BTreeMap<Name, bool>,
}

impl Commands for Drivers {
    fn begin(&mut self, order: &RunOrder) -> CallResult {
        Power::begin(self, &Action::Run(order.clone().into()));
        Ok(())
    }

    fn state(&mut self, id: &str) -> RunState {
        match self.0.borrow().commands.get(id) {
            None => RunState::NotBegun,
            Some(false) => RunState::Running,
            Some(true) => RunState::Succeeded,
        }
    }
}

impl Power for Drivers {
    fn begin(&mut self, action: &Action) {
        self.0.borrow_mut().orders.push(action.clone());
    }

    fn ended(&mut self) -> Vec<(Action, Result<(), String>)> {
        std::mem::take(&mut self.0.borrow_mut().ended)
    }
}

impl Cloud for Drivers {
    fn begin_listing(&mut self, _: &str, _: Timestamp) {}

    fn listings(&mut self) -> Vec<(Name, Result<Listing, CloudError>)> {
        std::mem::take(&mut self.0.borrow_mut().listings)
    }

    fn begin(&mut self, _: &str, action: &Action) {
        Power::begin(self, action);
    }

    fn failures(&mut self) -> Vec<(Action, CloudError)> {
        std::mem::take(&mut self.0.borrow_mut().failures)
    }
}

impl Drivers {
    /// A command's record outlasts polder, so the site keeps it.
    pub(crate) fn post_commands(&self, site: &Site) {
        let commands = site.commands.iter().map(|(id, ends)| (id.clone(), *ends <= site.now));
        self.0.borrow_mut().commands = commands.collect();
    }

    pub(super) fn post_listings(&self, site: &Site, cloud: &CloudPolicy) {
        let listings =
            cloud.providers.keys().map(|provider| (provider.clone(), listing(site, provider)));
        self.0.borrow_mut().listings = listings.collect();
    }
}

fn listing(site: &Site, provider: &Name) -> Result<Listing, CloudError> {
    if site.faults.has(FaultKind::CloudDown) {
        return Err(CloudError::new(CloudErrorKind::Unknown, "the cloud is down"));
    }
    let all = site.instances.all.values().filter(|_| !site.faults.has(FaultKind::CloudListEmpty));
    let instances =
        all.filter(|instance| instance.provider == *provider).map(|instance| Instance {
            name: instance.name.clone(),
            id: instance.id.clone(),
            zone: instance.zone.clone(),
            state: instance.state,
            is_ours: true,
            ..Instance::default()
        });
    let mut instances: Vec<_> = instances.collect();
    instances.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Listing { provider: provider.clone(), taken_at: site.now, instances })
}

impl View<'_> {
    /// Carries out what the loop has begun. Orders that wait for their turn die with it.
    pub fn deliver(&self) {
        let (site, exchange) = (&mut *self.site.borrow_mut(), &mut *self.drivers.0.borrow_mut());
        for order in std::mem::take(&mut exchange.orders).into_iter().filter(|_| self.fuse.step()) {
            if let Action::Run(run) = &order {
                if let Ok(index) = reach(site, &order) {
                    site.run_command(index, &run.id, !run.command.is_empty());
                }
            } else if order.lever() == Lever::Power {
                let outcome = drive_power(site, &order).map_err(|error| error.message);
                exchange.ended.push((order, outcome));
            } else if let Err(error) = call_cloud(site, &self.levers.cloud, &order) {
                exchange.failures.push((order, error));
            }
        }
    }
}

fn drive_power(site: &mut Site, order: &Action) -> CallResult {
    let index = reach(site, order)?;
    match order {
        // A node comes back in the system that it slept in, whichever is wanted.
        Action::Wake(_) => site.wake(index),
        _ if !site.workers[index].is_awake() => return Err(failed("it is not awake")),
        Action::Sleep(_) => site.sleep(index),
        Action::Switch(order) => {
            let is_wanted = |os: &Os| order.personality.as_deref() == Some(os.name());
            site.switch(
                index,
                Os::BOTH
                    .into_iter()
                    .find(is_wanted)
                    .ok_or_else(|| failed("it has no such system"))?,
            );
        }
        _ => return Err(failed("that is no order for a driver")),
    }
    Ok(())
}

fn call_cloud(site: &mut Site, cloud: &CloudPolicy, order: &Action) -> Result<(), CloudError> {
    let no_answer = || Err(CloudError::new(CloudErrorKind::Unknown, "no answer"));
    let outcome = match order {
        _ if site.faults.has(FaultKind::CloudDown) || site.faults.has(FaultKind::OrdersLost) => {
            no_answer()
        }
        Action::Rent(order) => rent(site, cloud, order),
        Action::StopInstance(instance) | Action::DeleteInstance(instance) => {
            let ids = instance.ids.iter().filter_map(|id| id.parse().ok());
            ids.for_each(|id| site.end(id, matches!(order, Action::StopInstance(_))));
            Ok(())
        }
        _ => Ok(()),
    };
    if site.faults.has(FaultKind::RepliesLost) { no_answer() } else { outcome }
}

fn rent(site: &mut Site, cloud: &CloudPolicy, order: &RentOrder) -> Result<(), CloudError> {
    let refuse = |kind, message| Err(CloudError::new(kind, message));
    let Some((template, shape)) = cloud.shape(&order.template, &order.shape) else {
        return refuse(CloudErrorKind::Invalid, "there is no such shape");
    };
    let zone = cloud.providers[&order.provider].zones().position(|zone| zone == order.zone);
    if site.instances.requests.contains(&order.request_id) {
        return Ok(());
    } else if site.faults.has(FaultKind::QuotaReached) {
        return refuse(CloudErrorKind::Quota, "the quota CPUS is exceeded");
    } else if order.market == Market::Spot
        && site.faults.strikes(FaultKind::StockOut, zone.unwrap_or(0))
    {
        return refuse(CloudErrorKind::NoCapacity, "the zone has no such machine");
    }
    site.instances.requests.insert(order.request_id.clone());
    let mut life = Life::endless(template, order.market, None);
    if let Some((ends_at, jobs_end_by)) = order.ends_at.zip(order.jobs_end_by()) {
        life = Life {
            rule: Some(Rule::Admission(order.admission.clone(), jobs_end_by)),
            last_start: order.last_start().unwrap_or(jobs_end_by),
            idle_time: (order.role != Role::Spare)
                .then(|| template.own_idle_time(site.setup.scheduler.cycle)),
            ends_at,
            ..life
        };
    }
    let restarts = order.restarts.as_ref().and_then(|id| id.parse().ok());
    site.launch(
        order.machine.clone(),
        order.zone.clone(),
        (cloud, template, shape),
        life,
        restarts,
    );
    Ok(())
}
