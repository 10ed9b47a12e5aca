//! Calls to OpenStack's services, with a token that is renewed when it is refused.

use std::sync::Arc;

use polder_model::{CloudError, Provider};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::answers;
use super::lockout::LockoutGuard;
use super::session::{Service, Session};
use crate::driver::unknown;
use crate::http::{self, MAX_PAGES};
use crate::rate_limiter::Paces;
use crate::secret::Cached;

/// Stein's. It is the first to show the servers of a cell that is down, where earlier ones leave
/// them out without a word.
const MICROVERSION: &str = "compute 2.69";

pub struct Api {
    pub provider: Provider,
    session: Cached<Arc<Session>>,
    guard: LockoutGuard,
    paces: Paces,
}

impl Api {
    pub fn new(provider: &Provider, guard: LockoutGuard, paces: Paces) -> Self {
        Self { provider: provider.clone(), session: Cached::new(), guard, paces }
    }

    pub fn project(&self) -> Result<String, CloudError> {
        self.with_session(|session| Ok(session.project.clone()))
    }

    /// `None` if there is no such thing.
    pub fn get(&self, service: Service, path: &str) -> Result<Option<Value>, CloudError> {
        let body = self.call(service, Method::GET, path, None, &[404])?;
        body.map(|body| serde_json::from_str(&body).map_err(unreadable)).transpose()
    }

    /// Every page of a collection, which is named as the first part of `path` is.
    pub fn list<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, CloudError> {
        let key = path.split('/').next().unwrap_or(path).replace('-', "_");
        let (mut items, mut marker) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let from = marker.as_deref().map(|id| ("marker", id));
            let query = http::encoded(query.iter().copied().chain(from));
            let body = self.call(service, Method::GET, &format!("{path}?{query}"), None, &[])?;
            let page: Value =
                serde_json::from_str(&body.unwrap_or_default()).map_err(unreadable)?;
            items.extend(
                <Vec<T> as serde::Deserialize>::deserialize(&page[&key]).map_err(unreadable)?,
            );
            // The link itself is not followed: behind a proxy it often names an inner host.
            let mut links = page[format!("{key}_links")].as_array().into_iter().flatten();
            let has_more = page["next"].is_string() || links.any(|link| link["rel"] == "next");
            match page[&key].as_array().and_then(|it| it.last()).filter(|_| has_more) {
                Some(last) => marker = last["id"].as_str().map(str::to_owned),
                None => return Ok(items),
            }
        }
        Err(unknown(format!("the list of {key} does not end")))
    }

    /// The answer's body, or `None` for a status that is `harmless`.
    pub fn call(
        &self,
        service: Service,
        method: Method,
        path: &str,
        body: Option<&Value>,
        harmless: &[u16],
    ) -> Result<Option<String>, CloudError> {
        let pace = if method == Method::GET { &self.paces.reads } else { &self.paces.writes };
        let send = |session: &Session| {
            let url = format!("{}/{path}", session.address(service)?);
            let request = (session.client.request(method.clone(), url))
                .header("X-Auth-Token", &session.token)
                .header("Accept", "application/json")
                .header("OpenStack-API-Version", MICROVERSION);
            let answer = http::send(body.into_iter().fold(request, http::with_json))?;
            match answer.status {
                200..=299 => Ok(Some(answer.body)),
                status if harmless.contains(&status) => Ok(None),
                _ => Err(answers::refusal(&answer)),
            }
        };
        self.with_session(|session| pace.call(|| send(session)))
    }

    fn with_session<T>(
        &self,
        call: impl Fn(&Session) -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let open =
            || self.paces.reads.call(|| Session::open(&self.provider, &self.guard)).map(Arc::new);
        self.session.with(open, |session| call(session))
    }
}

pub fn unreadable(error: serde_json::Error) -> CloudError {
    unknown(format!("OpenStack's answer cannot be read: {error}"))
}
