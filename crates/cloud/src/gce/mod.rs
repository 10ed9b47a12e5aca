//! Google Compute Engine, through its REST API.

mod answers;
mod auth;
mod body;
mod ending;
mod machine_type;

use std::sync::{Mutex, PoisonError};

use polder_model::{
    CloudError, Instance, InstanceRef, InstanceState, Name, Provider, RentOrder, Role,
    WorkerTemplate,
};
use polder_process::Runner;
use reqwest::Method;
use reqwest::blocking::Client;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::answers::{Operation, Page};
pub use self::body::forbidden_extra;
pub use self::ending::has_service_account;
pub use self::machine_type::check_machine_type;
use crate::driver::{Driver, OWNER_LABEL, Request, unknown};
use crate::http::{self, MAX_PAGES};
use crate::rate_limiter::Paces;
use crate::secret::Cached;

const ENDPOINT: &str = "https://compute.googleapis.com";
/// Without this each instance comes with its whole start-up script.
const LISTED_FIELDS: &str = "kind,nextPageToken,unreachables,items/*/warning/code,\
    items/*/instances(id,name,zone,status,labels,networkInterfaces(networkIP,accessConfigs/natIP))";
/// Each call may wait two minutes.
const MAX_WAITS: usize = 3;

pub struct Gce {
    provider: Provider,
    /// Up to and with the project.
    base: String,
    client: Client,
    token: Cached<String>,
    paces: Paces,
    runner: Runner,
    /// Orders that were accepted, with their operations. A stock-out shows only in those.
    pending: Mutex<Vec<(RentOrder, String)>>,
}

impl Driver for Gce {
    fn list(&self, owner: &str, names: &[Name]) -> Result<Vec<Instance>, CloudError> {
        let mut instances =
            self.list_where(&format!("labels.{OWNER_LABEL} = \"{owner}\""), owner)?;
        let names = names.iter().filter(|name| is_resource_name(name));
        let named: Vec<_> = names.map(|name| format!("(name = \"{name}\")")).collect();
        for some in named.chunks(20) {
            instances.extend(self.list_where(&some.join(" OR "), owner)?);
        }
        Ok(instances)
    }

    fn rent(&self, request: &Request) -> Result<(), CloudError> {
        let order = request.order;
        let instances = format!("zones/{}/instances", order.zone);
        let once = [("requestId", &*order.request_id)];
        let accepted: Option<Operation> = match &order.restarts {
            None => {
                self.call(Method::POST, &instances, &once, Some(&body::instance(request)), &[409])?
            }
            Some(id) => {
                let instance = format!("{instances}/{id}");
                if order.role != Role::Required && !self.renew(&instance, request)? {
                    return Ok(());
                }
                self.call(Method::POST, &format!("{instance}/start"), &once, None, &[])?
            }
        };
        // A conflict means that the machine is there, whoever asked for it.
        let Some(operation) = accepted else { return Ok(()) };
        if operation.outcome().transpose()?.is_none() {
            self.pending
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((order.clone(), operation.name));
        }
        Ok(())
    }

    fn stop(&self, _owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        self.call_on_each(instance, Method::POST, "/stop", &[("discardLocalSsd", "true")])
    }

    fn delete(&self, _owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        self.call_on_each(instance, Method::DELETE, "", &[])
    }

    fn before_poweroff(&self, order: &RentOrder, template: &WorkerTemplate) -> Option<String> {
        ending::before_poweroff(&self.base, order, template)
    }

    fn late_failures(&self, listed: &[Instance]) -> Vec<(RentOrder, CloudError)> {
        let lock = || self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        let (pending, mut failures) = (std::mem::take(&mut *lock()), Vec::new());
        for (order, name) in pending {
            let state = listed
                .binary_search_by(|it| it.name.cmp(&order.machine))
                .ok()
                .map(|it| listed[it].state);
            let path = format!("zones/{}/operations/{name}", order.zone);
            let outcome = match state {
                Some(InstanceState::Running) => Some(Ok(())),
                Some(InstanceState::Starting) => None,
                _ => match self.call::<Operation>(Method::GET, &path, &[], None, &[404]) {
                    Ok(operation) => operation.map_or(Some(Ok(())), |it| it.outcome()),
                    Err(_) => None,
                },
            };
            match outcome {
                Some(Err(error)) => failures.push((order, error)),
                None if body::now() < order.join_by => lock().push((order, name)),
                _ => {}
            }
        }
        failures
    }
}

impl Gce {
    pub fn new(provider: &Provider, paces: Paces, runner: Runner) -> Result<Self, String> {
        let endpoint = provider.endpoint.as_deref().unwrap_or(ENDPOINT).trim_end_matches('/');
        let project = provider.project.as_ref().ok_or("it names no project")?;
        Ok(Self {
            provider: provider.clone(),
            base: format!("{endpoint}/compute/v1/projects/{project}"),
            client: http::client(endpoint, provider.timeout)?,
            token: Cached::new(),
            paces,
            runner,
            pending: Mutex::default(),
        })
    }

    /// Over every zone, so that one that has left the config hides nothing.
    fn list_where(&self, filter: &str, owner: &str) -> Result<Vec<Instance>, CloudError> {
        let (mut instances, mut token) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let mut query =
                vec![("filter", filter), ("maxResults", "500"), ("fields", LISTED_FIELDS)];
            query.extend(token.as_deref().map(|token| ("pageToken", token)));
            let page: Option<Page> =
                self.call(Method::GET, "aggregated/instances", &query, None, &[])?;
            token = page.ok_or_else(|| unknown("no list"))?.add_to(
                &mut instances,
                owner,
                &self.provider.zones,
            )?;
            if token.is_none() {
                return Ok(instances);
            }
        }
        Err(unknown("the list of instances does not end"))
    }

    /// Gives a stopped worker its new script and lifetime. Returns whether it is still stopped.
    fn renew(&self, instance: &str, request: &Request) -> Result<bool, CloudError> {
        let found: Value = self.call(Method::GET, instance, &[], None, &[])?.unwrap_or_default();
        if found["status"] != "TERMINATED" {
            return Ok(false);
        }
        let mut wanted = body::instance(request);
        wanted["metadata"]["fingerprint"] = found["metadata"]["fingerprint"].clone();
        for (verb, part) in [("setMetadata", "metadata"), ("setScheduling", "scheduling")] {
            let operation = self.call(
                Method::POST,
                &format!("{instance}/{verb}"),
                &[],
                Some(&wanted[part]),
                &[],
            )?;
            self.wait_for(operation, &request.order.zone)?;
        }
        Ok(true)
    }

    fn wait_for(&self, mut operation: Option<Operation>, zone: &str) -> Result<(), CloudError> {
        for _ in 0..MAX_WAITS {
            let Some(current) = operation.as_ref().filter(|it| it.outcome().is_none()) else {
                break;
            };
            operation = self.call(
                Method::POST,
                &format!("zones/{zone}/operations/{}/wait", current.name),
                &[],
                None,
                &[],
            )?;
        }
        let outcome = operation.and_then(|last| last.outcome());
        outcome.unwrap_or_else(|| Err(unknown("a change to a stopped instance has not ended")))
    }

    /// An id names one incarnation, where a name might since have passed to another.
    fn call_on_each(
        &self,
        instance: &InstanceRef,
        method: Method,
        verb: &str,
        query: &[(&str, &str)],
    ) -> Result<(), CloudError> {
        instance.ids.iter().try_for_each(|id| {
            let path = format!("zones/{}/instances/{id}{verb}", instance.zone);
            let operation: Option<Operation> =
                self.call(method.clone(), &path, query, None, &[404])?;
            operation.and_then(|it| it.outcome()).unwrap_or(Ok(()))
        })
    }

    /// `None` for a status that is `harmless`.
    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
        harmless: &[u16],
    ) -> Result<Option<T>, CloudError> {
        let url = format!("{}/{path}?{}", self.base, http::encoded(query.iter().copied()));
        let rate_limiter =
            if method == Method::GET { &self.paces.reads } else { &self.paces.writes };
        let send = |token: &String| {
            let request = self.client.request(method.clone(), &url).bearer_auth(token);
            let request = match body {
                Some(body) => http::with_json(request, body),
                // Google refuses a POST with no length.
                None if method == Method::POST => request.header("Content-Length", "0"),
                None => request,
            };
            let answer = http::send(request)?;
            match answer.status {
                status if harmless.contains(&status) => Ok(None),
                200 => serde_json::from_str(&answer.body)
                    .map(Some)
                    .map_err(|error| unknown(format!("Google's answer cannot be read: {error}"))),
                _ => Err(answers::refusal(&answer)),
            }
        };
        self.token.with(
            || auth::token(&self.provider, &self.runner),
            |token| rate_limiter.call(|| send(token)),
        )
    }
}

/// Google's rule for the names of instances, images and zones.
pub fn is_resource_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with('-')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}
