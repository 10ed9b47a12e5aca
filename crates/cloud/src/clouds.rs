//! Every provider of the config, behind the loop's trait.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use polder_control::{Cloud, Enrolment};
use polder_model::{
    Action, CloudError, CloudPolicy, Listing, Name, Problem, Provider, Timestamp, WorkerTemplate,
    printable,
};
use polder_process::Runner;

use crate::command::Commands;
use crate::driver::Driver;
use crate::ec2::Ec2;
use crate::gce::Gce;
use crate::openstack::{LockoutGuard, OpenStack};
use crate::provider_queue::ProviderQueue;
use crate::rate_limiter::{Paces, Withdrawals};

/// A listing that takes longer serves the next cycle.
const USUAL_PATIENCE: Duration = Duration::from_secs(2);
/// An order that is still under way after this has been sent, and is past withdrawing.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_millis(500);
const MAX_COMMAND_OUTPUT_BYTES: usize = 64 << 20;

pub struct Clouds {
    provider_queues: BTreeMap<Name, Arc<ProviderQueue>>,
    patience: Duration,
    listing_began: Instant,
}

impl Clouds {
    /// Contacts nothing yet. Setting `stop` ends the calls that wait for their turn.
    pub fn new(
        policy: &CloudPolicy,
        enrolment: impl Enrolment + 'static,
        state_dir: &Path,
        stop: Arc<AtomicBool>,
    ) -> Result<Self, String> {
        let (shared, enrolment) = (Arc::new(policy.clone()), Arc::new(enrolment));
        let provider_queues = policy.providers.iter().map(|(name, provider)| {
            let withdrawals = Withdrawals::default();
            let provider_queue = ProviderQueue {
                provider: name.clone(),
                driver: driver(
                    (name, provider),
                    &policy.templates,
                    state_dir,
                    &stop,
                    withdrawals.clone(),
                )
                .map_err(|cause| format!("cloud.providers.{name}: {cause}"))?,
                policy: shared.clone(),
                enrolment: enrolment.clone(),
                stop: stop.clone(),
                withdrawals,
                state: Default::default(),
                changed: Default::default(),
            };
            Ok((name.clone(), Arc::new(provider_queue)))
        });
        Ok(Self {
            provider_queues: provider_queues.collect::<Result<_, String>>()?,
            patience: USUAL_PATIENCE,
            listing_began: Instant::now(),
        })
    }

    /// For a command that has only one cycle, and so must wait for its listings.
    pub fn patient(mut self) -> Self {
        let providers = self
            .provider_queues
            .values()
            .flat_map(|provider_queue| provider_queue.policy.providers.values());
        self.patience = providers.map(|it| it.timeout.to_std() * 2).max().unwrap_or_default();
        self
    }

    /// Asks a provider for what its templates name, and rents nothing.
    pub fn check(&self, provider: &str) -> Vec<Problem> {
        let Some(queue) = self.provider_queues.get(provider) else { return Vec::new() };
        let templates = queue.policy.templates.iter().filter(|it| *it.provider == *provider);
        let problems = queue.driver.check(&templates.collect::<Vec<_>>()).into_iter();
        problems
            .map(|it| Problem {
                what: printable(&it.what).into(),
                mend: printable(&it.mend).into(),
                ..it
            })
            .collect()
    }
}

impl Cloud for Clouds {
    fn begin_listing(&mut self, owner: &str, now: Timestamp) {
        self.listing_began = Instant::now();
        self.provider_queues
            .values()
            .for_each(|provider_queue| provider_queue.begin_listing(owner, now));
    }

    fn listings(&mut self) -> Vec<(Name, Result<Listing, CloudError>)> {
        let deadline = self.listing_began + self.patience;
        let provider_queues = self.provider_queues.iter();
        provider_queues
            .filter_map(|(name, provider_queue)| {
                Some((name.clone(), provider_queue.take_listing(deadline)?))
            })
            .collect()
    }

    fn begin(&mut self, owner: &str, action: &Action) {
        if let Some(provider_queue) =
            action.provider().and_then(|provider| self.provider_queues.get(provider))
        {
            provider_queue.begin(owner, action);
        }
    }

    fn withdraw_orders(&mut self) {
        self.provider_queues.values().for_each(|provider_queue| provider_queue.withdraw_orders());
        let deadline = Instant::now() + WITHDRAWAL_PATIENCE;
        self.provider_queues
            .values()
            .for_each(|provider_queue| provider_queue.wait_for_rents(deadline));
    }

    fn failures(&mut self) -> Vec<(Action, CloudError)> {
        self.provider_queues
            .values()
            .flat_map(|provider_queue| provider_queue.take_failures())
            .collect()
    }
}

impl Drop for Clouds {
    /// After a reload, nothing could withdraw what the old config's queues still held.
    fn drop(&mut self) {
        self.provider_queues.values().for_each(|provider_queue| provider_queue.close());
    }
}

fn driver(
    (name, provider): (&str, &Provider),
    templates: &[WorkerTemplate],
    state_dir: &Path,
    stop: &Arc<AtomicBool>,
    withdrawals: Withdrawals,
) -> Result<Box<dyn Driver>, String> {
    let runner = Runner {
        timeout: provider.timeout,
        max_output_bytes: MAX_COMMAND_OUTPUT_BYTES,
        stop: stop.clone(),
    };
    let paces = Paces::new(provider.calls_per_second(), stop, withdrawals);
    Ok(match provider.driver.ok_or("it names no driver")? {
        polder_model::Driver::Gce => Box::new(Gce::new(provider, paces, runner)?),
        polder_model::Driver::Ec2 => Box::new(Ec2::new(provider, paces, runner)?),
        polder_model::Driver::Openstack => {
            Box::new(OpenStack::new(provider, templates, LockoutGuard::new(state_dir, name), paces))
        }
        polder_model::Driver::Command => {
            Box::new(Commands { provider: provider.clone(), paces, runner })
        }
    })
}
