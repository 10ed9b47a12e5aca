//! Chooses the driver for each order, and gives it its time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use polder_control::Power;
use polder_model::{
    Action, MachineGroup, PowerPolicy, Route, Seconds, SiteCommand, SleepDriver, WakeDriver,
};

use crate::deadline::Deadline;
use crate::details::Details;
use crate::queue::{DriverResult, OrderQueue, Step, ThreadPool};
use crate::redfish::Redfish;
use crate::{Wanted, command, ipmi, wol};

/// How long a stopping polder waits for its commands to be killed.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// Carries out orders in the background. Each call to `begin` gives one entry in `ended`.
pub struct Drivers {
    policy: PowerPolicy,
    /// One for each group.
    redfish: Vec<Arc<Redfish>>,
    stop: Arc<AtomicBool>,
    /// Shared with the orders so far, and set when those are withdrawn.
    is_withdrawn: Arc<AtomicBool>,
    queue: OrderQueue,
}

type Work = Box<dyn FnOnce(&Deadline) -> DriverResult + Send>;

impl Drivers {
    /// Once `stop` is set, commands are killed and nothing more is sent.
    pub fn new(policy: &PowerPolicy, stop: Arc<AtomicBool>) -> Self {
        let redfish = policy.machines.iter().map(|_| Arc::default()).collect();
        Self {
            policy: policy.clone(),
            redfish,
            stop,
            is_withdrawn: Arc::default(),
            queue: OrderQueue::default(),
        }
    }

    /// Waits until every order has ended. `ended` then has them all.
    pub fn wait(&self) {
        self.queue.wait_until_idle(Duration::MAX);
    }

    fn steps(&self, action: &Action) -> Result<Vec<Step>, String> {
        let (Action::Wake(order) | Action::Sleep(order) | Action::Switch(order)) = action else {
            return Err("this is not an order for a power driver".into());
        };
        let position = self.policy.group_of(&order.machine);
        let position = position.ok_or("no group of power.machines manages it")?;
        let group = &self.policy.machines[position];
        let details = Details { order, bmc: &group.bmc };
        let call = |work: Result<Work, String>| Ok(vec![(ThreadPool::Calls, work?)]);
        let redfish = |wanted| call(by_redfish(self.redfish[position].clone(), &details, wanted));
        let site = |command: Option<&SiteCommand>, key| {
            call(by_command(command.ok_or(format!("its group has no {key}"))?, &details))
        };
        let ways = match (action, group.wake, group.sleep) {
            (Action::Wake(_), WakeDriver::Wol, _) => self.by_magic_packet(&details),
            (Action::Wake(_), WakeDriver::Ipmi, _) => call(by_ipmi(&details, Wanted::On)),
            (Action::Wake(_), WakeDriver::Redfish, _) => redfish(Wanted::On),
            (Action::Wake(_), WakeDriver::Command, _) => {
                site(group.wake_command.as_ref(), "wake_command")
            }
            (Action::Switch(_), ..) => {
                let mut personalities = group.personalities.iter();
                let wanted = personalities.find(|it| Some(&it.name) == order.personality.as_ref());
                site(wanted.map(|it| &it.switch_command), "such personality")
            }
            (.., SleepDriver::Site) => Err("its group leaves sleeping to the site".into()),
            // The batch adapter has done it.
            (.., SleepDriver::Htcondor) => Ok(Vec::new()),
            (.., SleepDriver::Ipmi) => call(by_ipmi(&details, Wanted::Off)),
            (.., SleepDriver::Redfish) => redfish(Wanted::Off),
            (.., SleepDriver::Command) => site(group.sleep_command.as_ref(), "sleep_command"),
        }?;
        Ok(ways
            .into_iter()
            .map(|(thread_pool, work)| self.timed(action, group, thread_pool, work))
            .collect())
    }

    /// A late `Sleep` or `Switch` could kill a job, so its time runs from now. A late `Wake` is
    /// harmless, so it may wait for as long as the loop waits for the machine.
    fn timed(
        &self,
        action: &Action,
        group: &MachineGroup,
        thread_pool: ThreadPool,
        work: Work,
    ) -> Step {
        let (timeout, is_wake) = (self.policy.timeout, matches!(action, Action::Wake(_)));
        let patience: Seconds = if is_wake { timeout.max(group.boot_timeout) } else { timeout };
        let mut deadline =
            Deadline { from: Instant::now(), timeout: patience, stop: self.stop.clone() };
        let is_withdrawn = self.is_withdrawn.clone();
        let run = move || {
            if !is_wake && is_withdrawn.load(Ordering::Relaxed) {
                return Err("polder was paused or reloaded before its turn".into());
            }
            deadline.left()?;
            if is_wake {
                deadline = Deadline { from: Instant::now(), timeout, ..deadline };
            }
            work(&deadline)
        };
        Step { thread_pool, run: Box::new(run) }
    }

    fn by_magic_packet(&self, details: &Details) -> Result<Vec<(ThreadPool, Work)>, String> {
        let mac = details.mac()?;
        let way = |(subnet, route): (usize, &Route)| -> (ThreadPool, Work) {
            match *route {
                Route::Target(target) => {
                    (ThreadPool::Packets, Box::new(move |_| wol::send(mac, target)))
                }
                Route::Relay(ref relay) => {
                    // One relay that cannot be called must not stop the other ways.
                    let work = by_command(relay, details);
                    (ThreadPool::Relay(subnet), Box::new(|deadline| work?(deadline)))
                }
            }
        };
        let routes = wol::routes(&self.policy.subnets, details.order.reach.address);
        Ok(routes.into_iter().map(way).collect())
    }
}

fn by_command(site: &SiteCommand, details: &Details) -> Result<Work, String> {
    let mut command = command::prepare(site, details)?;
    Ok(Box::new(move |deadline| command::run(&mut command, deadline, None).map(drop)))
}

fn by_ipmi(details: &Details, wanted: Wanted) -> Result<Work, String> {
    let (bmc, at) = (details.bmc.clone(), details.controller()?);
    Ok(Box::new(move |deadline| {
        ipmi::set(&bmc, &at, wanted, deadline).map_err(|cause| format!("BMC {}: {cause}", at.host))
    }))
}

fn by_redfish(redfish: Arc<Redfish>, details: &Details, wanted: Wanted) -> Result<Work, String> {
    let (bmc, at) = (details.bmc.clone(), details.controller()?);
    let system = bmc.system.as_ref().map(|system| details.fill(system)).transpose()?;
    Ok(Box::new(move |deadline| {
        let outcome = redfish.set(&bmc, &at, system.as_deref(), wanted, deadline);
        outcome.map_err(|cause| format!("BMC {}: {cause}", at.host))
    }))
}

impl Power for Drivers {
    fn begin(&mut self, action: &Action) {
        self.queue.add(action.clone(), self.steps(action));
    }

    fn withdraw_orders(&mut self) {
        std::mem::take(&mut self.is_withdrawn).store(true, Ordering::Relaxed);
    }

    fn ended(&mut self) -> Vec<(Action, Result<(), String>)> {
        self.queue.take_ended()
    }
}

impl Drop for Drivers {
    /// A command that outlived polder would have no deadline.
    fn drop(&mut self) {
        if self.stop.load(Ordering::Relaxed) {
            self.queue.wait_until_idle(STOP_GRACE);
        }
    }
}
