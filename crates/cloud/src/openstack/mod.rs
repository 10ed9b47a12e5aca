//! OpenStack, through the REST APIs of Keystone, Nova, Glance and Neutron.

mod answers;
mod api;
mod body;
mod check;
mod clouds_yaml;
mod lockout;
mod lookup;
mod session;

use std::collections::BTreeMap;
use std::mem::replace;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use polder_model::{
    CloudError, CloudErrorKind, Instance, InstanceRef, Name, Problem, Provider, RentOrder,
    WorkerTemplate,
};
use polder_process::{Clock, SystemClock};
use reqwest::Method;
use serde_json::{Value, json};

use self::answers::Server;
use self::api::{Api, unreadable};
pub use self::body::Extra;
pub use self::clouds_yaml::secure_file;
pub use self::lockout::LockoutGuard;
use self::session::Service;
use crate::driver::{Driver, Request, invalid, unknown};
use crate::rate_limiter::Paces;
use crate::secret::Cached;

/// An order that fails only after this long has timed out, here or at a proxy.
const SLOW: Duration = Duration::from_secs(20);

pub struct OpenStack {
    api: Api,
    /// By template and shape. They lapse, since an image's name may pass to a newer one.
    bodies: BTreeMap<(Name, Name), Cached<Value>>,
    /// By request id, until each order's deadline.
    sent: Mutex<BTreeMap<Name, Sent>>,
}

/// Nova accepts an order before it looks for a host, and shows a stock-out only as a server in
/// ERROR. The driver deletes that and reports a refusal, so the loop sees what other clouds show.
#[derive(Default)]
struct Sent {
    order: RentOrder,
    /// It timed out, so it may still be waiting for one of Nova's workers.
    may_be_queued: bool,
    /// The servers that the last listing showed in ERROR.
    unbuilt: Vec<Name>,
    has_waited_for_cause: bool,
    is_reported: bool,
}

impl Driver for OpenStack {
    fn list(&self, owner: &str, names: &[Name]) -> Result<Vec<Instance>, CloudError> {
        // With any filter, Nova would leave out the servers of a cell that is down.
        let mut servers: Vec<Server> = self.api.list(Service::Nova, "servers/detail", &[])?;
        servers.retain(|server| !(server.is_of(owner) && self.note_if_failed(server)));
        let mut instances = Vec::new();
        for server in servers {
            instances.extend(server.into_instance(owner)?);
        }
        instances.retain(|it| it.is_ours || names.contains(&it.name));
        // A zone is spelled as in its order.
        if self.api.provider.zones.is_empty() {
            instances.iter_mut().for_each(|it| it.zone = Name::default());
        }
        Ok(instances)
    }

    fn rent(&self, request: &Request) -> Result<(), CloudError> {
        let Request { owner, order, template, shape, .. } = *request;
        if let Some(id) = &order.restarts {
            return self.start(owner, id);
        }
        let may_be_queued =
            self.sent().get(&order.request_id).is_some_and(|sent| sent.may_be_queued);
        let sent = Sent { order: order.clone(), may_be_queued, ..Sent::default() };
        self.sent().insert(order.request_id.clone(), sent);
        // Nova has no idempotency key, and lets two servers have one name.
        if order.is_repeat {
            let query = [("name", &*order.machine)];
            let named: Vec<Server> = self.api.list(Service::Nova, "servers/detail", &query)?;
            if named.iter().any(|it| it.request_id() == Some(&order.request_id)) {
                return Ok(());
            }
            if may_be_queued {
                return Err(unknown(
                    "Nova may still be working on this order, so it is not sent again",
                ));
            }
        }
        let cached = self.bodies.get(&(order.template.clone(), order.shape.clone()));
        cached.ok_or_else(|| invalid("its template belongs to another provider"))?.renewed_on(
            CloudErrorKind::Invalid,
            || body::of_shape(&self.api, template, shape),
            |common| self.create(order, &body::of_order(common.clone(), request)?),
        )
    }

    fn stop(&self, _owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        instance.ids.iter().try_for_each(|id| match self.server(id)? {
            Some(server) if server.status != "SHUTOFF" && !server.is_being_stopped() => {
                self.act(id, "os-stop")
            }
            _ => Ok(()),
        })
    }

    fn delete(&self, _owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        instance.ids.iter().try_for_each(|id| self.delete_server(id))
    }

    fn late_failures(&self, _listed: &[Instance]) -> Vec<(RentOrder, CloudError)> {
        let (now, mut unbuilt) = (SystemClock.now(), Vec::new());
        self.sent().retain(|request_id, sent| {
            unbuilt.extend(sent.unbuilt.drain(..).map(|id| (request_id.clone(), id)));
            now < sent.order.join_by
        });
        unbuilt.iter().filter_map(|(request_id, id)| self.clear_away(request_id, id)).collect()
    }

    fn check(&self, templates: &[&WorkerTemplate]) -> Vec<Problem> {
        check::check(&self.api, templates)
    }
}

impl OpenStack {
    pub fn new(
        provider: &Provider,
        templates: &[WorkerTemplate],
        guard: LockoutGuard,
        paces: Paces,
    ) -> Self {
        let shapes = templates.iter().flat_map(|template| {
            template.shapes.iter().map(|shape| (template.name.clone(), shape.name()))
        });
        Self {
            api: Api::new(provider, guard, paces),
            bodies: shapes.map(|key| (key, Cached::new())).collect(),
            sent: Mutex::default(),
        }
    }

    fn create(&self, order: &RentOrder, body: &Value) -> Result<(), CloudError> {
        let began = Instant::now();
        let outcome = self.api.call(Service::Nova, Method::POST, "servers", Some(body), &[]);
        if let (Err(error), Some(sent)) = (&outcome, self.sent().get_mut(&order.request_id)) {
            sent.may_be_queued = error.kind == CloudErrorKind::Unknown
                && began.elapsed() >= SLOW.min(self.api.provider.timeout.to_std());
        }
        outcome.map(drop)
    }

    /// Returns whether it is the remains of an order that this driver sent. Any other server that
    /// was never built is listed as stopped, and the loop deletes it.
    fn note_if_failed(&self, server: &Server) -> bool {
        let mut orders = self.sent();
        let sent = server.request_id().and_then(|id| orders.get_mut(id));
        let Some(sent) = sent.filter(|_| server.is_unbuilt()) else { return false };
        sent.unbuilt.extend((!server.is_being_deleted()).then(|| server.id.clone()));
        true
    }

    /// Deletes a server that was never built, and gives its cause once. If a call fails, the next
    /// listing notes the server again, and after its order's deadline shows it to the loop.
    fn clear_away(&self, request_id: &str, id: &str) -> Option<(RentOrder, CloudError)> {
        // A list leaves out the fault of a server that found no host.
        let server = self.server(id).ok()??;
        let mut orders = self.sent();
        let sent = orders.get_mut(request_id)?;
        // Nova writes the fault just after the status.
        if !server.has_fault() && !replace(&mut sent.has_waited_for_cause, true) {
            return None;
        }
        let is_new = !replace(&mut sent.is_reported, true);
        let failure = is_new.then(|| (sent.order.clone(), server.build_failure()));
        drop(orders);
        let _ = self.delete_server(id);
        failure
    }

    fn start(&self, owner: &str, id: &str) -> Result<(), CloudError> {
        let server = self.server(id)?.ok_or_else(|| invalid("the stopped server is gone"))?;
        // It can never start, and would stand in the way of a new one.
        if server.is_unbuilt() && server.is_of(owner) {
            return self.delete_server(id).and(Err(server.build_failure()));
        }
        match &*server.status {
            _ if server.is_being_started() => Ok(()),
            "ACTIVE" => Ok(()),
            "SHELVED" | "SHELVED_OFFLOADED" => self.act(id, "unshelve"),
            "SUSPENDED" => self.act(id, "resume"),
            _ => self.act(id, "os-start"),
        }
    }

    fn server(&self, id: &str) -> Result<Option<Server>, CloudError> {
        let found = self.api.get(Service::Nova, &format!("servers/{id}"))?;
        found.map(|it| serde_json::from_value(it["server"].clone()).map_err(unreadable)).transpose()
    }

    fn act(&self, id: &str, action: &str) -> Result<(), CloudError> {
        let (path, body) = (format!("servers/{id}/action"), json!({ action: null }));
        self.api.call(Service::Nova, Method::POST, &path, Some(&body), &[]).map(drop)
    }

    fn delete_server(&self, id: &str) -> Result<(), CloudError> {
        let path = format!("servers/{id}");
        self.api.call(Service::Nova, Method::DELETE, &path, None, &[404]).map(drop)
    }

    fn sent(&self) -> MutexGuard<'_, BTreeMap<Name, Sent>> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
