//! One provider's orders and listings, carried out beside the loop.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use polder_control::Enrolment;
use polder_model::{
    Action, CloudError, CloudErrorKind, CloudPolicy, Listing, Name, RentOrder, Role, Timestamp,
};
use polder_process::{Clock, SystemClock};

use crate::driver::{Driver, Request, invalid, unknown};
use crate::rate_limiter::Withdrawals;
use crate::script;
use crate::secret::for_display;

/// Enough to keep to the pace when each call takes a second or two.
const MAX_THREADS: usize = 16;
/// The loop repeats a stop or a delete by itself.
const TRIES_WHEN_THROTTLED: usize = 8;

pub struct ProviderQueue {
    pub provider: Name,
    pub driver: Box<dyn Driver>,
    pub policy: Arc<CloudPolicy>,
    pub enrolment: Arc<dyn Enrolment>,
    pub stop: Arc<AtomicBool>,
    pub withdrawals: Withdrawals,
    pub state: Mutex<State>,
    /// Notified when a listing or an order ends.
    pub changed: Condvar,
}

#[derive(Default)]
pub struct State {
    waiting: VecDeque<Action>,
    under_way: Vec<Action>,
    threads: usize,
    is_listing: bool,
    is_closed: bool,
    listing: Option<Result<Listing, CloudError>>,
    failures: Vec<(Action, CloudError)>,
}

impl ProviderQueue {
    pub fn begin_listing(self: &Arc<Self>, owner: &str, now: Timestamp) {
        let mut state = self.lock();
        if state.is_listing {
            return;
        }
        let (provider_queue, owner) = (self.clone(), owner.to_owned());
        let list = move || {
            let listing = guarded(|| provider_queue.list(&owner, now))
                .map_err(|error| for_display(error, None));
            let instances = listing.as_ref().ok().map(|listing| listing.instances.clone());
            let mut state = provider_queue.lock();
            (state.listing, state.is_listing) = (Some(listing), false);
            drop(state);
            provider_queue.changed.notify_all();
            // Only now, since after a stock-out this takes many calls.
            for (order, error) in
                instances.iter().flat_map(|instance| provider_queue.driver.late_failures(instance))
            {
                provider_queue.fail(Action::Rent(order.into()), error);
            }
        };
        state.is_listing = thread::Builder::new().spawn(list).is_ok();
    }

    pub fn list(&self, owner: &str, now: Timestamp) -> Result<Listing, CloudError> {
        let required = self
            .policy
            .templates
            .iter()
            .filter(|template| template.required && template.provider == self.provider);
        let statics = self.policy.join.allow_list.iter().flat_map(|list| &list.static_workers);
        let names: Vec<Name> = required.map(|it| &it.name).chain(statics).cloned().collect();
        let mut instances = self.driver.list(owner, &names)?;
        instances.retain(|instance| instance.is_ours || names.contains(&instance.name));
        instances.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        instances.dedup_by(|a, b| a.name == b.name && a.id == b.id);
        Ok(Listing { provider: self.provider.clone(), taken_at: now, instances })
    }

    /// Waits until `deadline` for a listing that is under way.
    pub fn take_listing(&self, deadline: Instant) -> Option<Result<Listing, CloudError>> {
        let wait = deadline.saturating_duration_since(Instant::now());
        let is_due = |state: &mut State| state.is_listing && state.listing.is_none();
        let waited = self.changed.wait_timeout_while(self.lock(), wait, is_due);
        waited.unwrap_or_else(PoisonError::into_inner).0.listing.take()
    }

    pub fn begin(self: &Arc<Self>, owner: &str, action: &Action) {
        let mut state = self.lock();
        let is_same = |other: &Action| {
            other.node() == action.node()
                && std::mem::discriminant(other) == std::mem::discriminant(action)
        };
        if state.waiting.iter().chain(&state.under_way).any(is_same) {
            return;
        }
        // What saves money goes before what spends it.
        match action {
            Action::Rent(_) => state.waiting.push_back(action.clone()),
            _ => state.waiting.push_front(action.clone()),
        }
        let (provider_queue, owner) = (self.clone(), owner.to_owned());
        if state.threads < MAX_THREADS
            && thread::Builder::new().spawn(move || provider_queue.work(&owner)).is_ok()
        {
            state.threads += 1;
        }
    }

    pub fn withdraw_orders(&self) {
        let State { waiting, failures, .. } = &mut *self.lock();
        self.withdrawals.add();
        let (rents, others): (VecDeque<_>, _) =
            waiting.drain(..).partition(|it| matches!(it, Action::Rent(_)));
        *waiting = others;
        failures.extend(rents.into_iter().map(|rent| (rent, Withdrawals::error())));
    }

    /// Waits until `deadline` for the orders to rent that threads have taken.
    pub fn wait_for_rents(&self, deadline: Instant) {
        let wait = deadline.saturating_duration_since(Instant::now());
        let has_rents =
            |state: &mut State| state.under_way.iter().any(|it| matches!(it, Action::Rent(_)));
        drop(self.changed.wait_timeout_while(self.lock(), wait, has_rents));
    }

    /// Sends nothing more.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.withdrawals.add();
    }

    pub fn take_failures(&self) -> Vec<(Action, CloudError)> {
        std::mem::take(&mut self.lock().failures)
    }

    fn work(&self, owner: &str) {
        loop {
            let mut state = self.lock();
            let is_open = !state.is_closed && !self.stop.load(Ordering::Relaxed);
            let Some(action) = is_open.then(|| state.waiting.pop_front()).flatten() else {
                state.threads -= 1;
                return;
            };
            state.under_way.push(action.clone());
            let withdrawals = self.withdrawals.count();
            drop(state);
            if let Err(error) = guarded(|| self.carry_out(owner, &action, withdrawals)) {
                self.fail(action.clone(), error);
            }
            self.lock().under_way.retain(|other| *other != action);
            self.changed.notify_all();
        }
    }

    fn carry_out(&self, owner: &str, action: &Action, withdrawals: u64) -> Result<(), CloudError> {
        let mut outcome = Err(CloudError::new(CloudErrorKind::Throttled, "its turn came too late"));
        for tries in 0.. {
            let is_throttled =
                outcome.as_ref().is_err_and(|it| it.kind == CloudErrorKind::Throttled);
            outcome = match action {
                _ if !is_throttled || self.is_stopping() => break,
                Action::Rent(_) if self.withdrawals.count() != withdrawals => {
                    return Err(Withdrawals::error());
                }
                Action::Rent(order) if SystemClock.now() <= order.send_by() => {
                    self.rent(owner, order)
                }
                Action::StopInstance(instance) if tries < TRIES_WHEN_THROTTLED => {
                    self.driver.stop(owner, instance)
                }
                Action::DeleteInstance(instance) if tries < TRIES_WHEN_THROTTLED => {
                    self.driver.delete(owner, instance)
                }
                _ => break,
            };
        }
        outcome
    }

    fn rent(&self, owner: &str, order: &RentOrder) -> Result<(), CloudError> {
        let configured = self.policy.shape(&order.template, &order.shape);
        let (template, shape) =
            configured.ok_or_else(|| invalid("its shape is no longer in the config"))?;
        let worker = (order.role != Role::Required).then(|| self.enrolment.commands(order));
        let (worker, ending) =
            (worker.transpose().map_err(invalid)?, self.driver.before_poweroff(order, template));
        let script = script::startup(order, template, shape, worker, ending);
        self.driver.rent(&Request { owner, order, template, shape, script })
    }

    fn fail(&self, action: Action, error: CloudError) {
        let error = for_display(error, Some(action.node()));
        self.lock().failures.push((action, error));
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || self.lock().is_closed
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Work that never ended would block its provider for good.
fn guarded<T>(work: impl FnOnce() -> Result<T, CloudError>) -> Result<T, CloudError> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(unknown("its driver crashed; please report this")))
}
