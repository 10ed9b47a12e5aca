//! Redfish. Every request carries the password, so none may leave the configured controller.

use std::error::Error;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use polder_model::{Bmc, Endpoint, Tls};
use polder_process::{read_at_most, read_small, root_cause};
use reqwest::blocking::{Client, Response};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Certificate, StatusCode, Url, redirect};
use serde_json::{Value, json};

use crate::Wanted;
use crate::command::quoted;
use crate::deadline::Deadline;
use crate::login::Login;

/// A system's description takes some tens of kilobytes.
const MAX_ANSWER_BYTES: u64 = 1 << 20;
const MAX_CA_FILE_BYTES: u64 = 4 << 20;
const MAX_REDIRECTS: usize = 3;
/// How rustls tells of a server that takes none of its ciphers or versions. Some just hang up.
const NO_COMMON_TLS: [&str; 5] = [
    "HandshakeFailure",
    "InsufficientSecurity",
    "ProtocolVersion",
    "peer is incompatible",
    "handshake eof",
];

/// The client of one group. It is made when first needed, since it has a thread of its own.
#[derive(Default)]
pub struct Redfish(Mutex<Option<Client>>);

impl Redfish {
    pub fn set(
        &self,
        bmc: &Bmc,
        at: &Endpoint,
        system: Option<&str>,
        wanted: Wanted,
        deadline: &Deadline,
    ) -> Result<(), String> {
        let scheme = if bmc.tls == Tls::Off { "http" } else { "https" };
        let host = if at.host.contains(':') { format!("[{}]", at.host) } else { at.host.clone() };
        let port = at.port.map(|port| format!(":{port}")).unwrap_or_default();
        let systems = Url::parse(&format!("{scheme}://{host}{port}/redfish/v1/Systems"))
            .map_err(|error| format!("this is not a usable address: {error}"))?;
        let session =
            Session { systems, login: Login::read(bmc)?, client: self.client(bmc)?, deadline };
        session.reset(session.find_system(system)?, wanted)
    }

    fn client(&self, bmc: &Bmc) -> Result<Client, String> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*made {
            Some(client) => Ok(client.clone()),
            None => Ok(made.insert(new_client(bmc)?).clone()),
        }
    }
}

pub fn new_client(bmc: &Bmc) -> Result<Client, String> {
    let builder = Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        // A controller has few connections to give, and a farm has thousands of controllers.
        .pool_max_idle_per_host(0)
        .http1_title_case_headers();
    let builder = match (bmc.tls, &bmc.ca_file) {
        (Tls::Verified, None) => builder,
        (Tls::Verified, Some(path)) => builder.tls_certs_only(certificates(path)?),
        (Tls::Unverified, _) => builder.tls_danger_accept_invalid_certs(true),
        (Tls::Off, _) => builder.tls_certs_only([]),
    };
    builder.build().map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))
}

fn certificates(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem = read_small(path, MAX_CA_FILE_BYTES)?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("{} holds no certificate in PEM form", path.display()))
}

struct Session<'a> {
    client: Client,
    systems: Url,
    login: Login,
    deadline: &'a Deadline,
}

impl Session<'_> {
    fn find_system(&self, id: Option<&str>) -> Result<Url, String> {
        let mut url = self.systems.clone();
        if let Some(id) = id {
            url.path_segments_mut().map_err(|()| "this is not a usable address")?.push(id);
            return Ok(url);
        }
        let list = self.get(url)?;
        let members = list["Members"].as_array().into_iter().flatten();
        let links: Vec<_> = members.map(|it| it["@odata.id"].as_str().unwrap_or("")).collect();
        match links[..] {
            [] | [""] => Err("it lists no system".into()),
            [only] if list["Members@odata.nextLink"].is_null() => self.link(&self.systems, only),
            _ => {
                let ids =
                    links.iter().filter_map(|link| link.trim_end_matches('/').rsplit('/').next());
                let ids = self.quoted(&ids.collect::<Vec<_>>().join(", "));
                Err(format!("it has several systems{ids}; name the right one as bmc.system"))
            }
        }
    }

    fn reset(&self, url: Url, wanted: Wanted) -> Result<(), String> {
        let system = self.get(url.clone())?;
        let kind = match (wanted, system["PowerState"].as_str()) {
            (Wanted::On, Some("On" | "PoweringOn")) => return Ok(()),
            (Wanted::Off, Some("Off" | "PoweringOff")) => return Ok(()),
            (Wanted::On, _) => "On",
            (Wanted::Off, _) => "GracefulShutdown",
        };
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let allowed = action["ResetType@Redfish.AllowableValues"].as_array();
        let is_offered = allowed.is_none_or(|allowed| allowed.iter().any(|it| it == kind));
        let target = action["target"].as_str().filter(|_| is_offered).ok_or_else(|| {
            format!("it does not offer the reset type {kind}; use IPMI or a command instead")
        })?;
        self.call(self.link(&url, target)?, Some(json!({ "ResetType": kind }))).map(drop)
    }

    fn get(&self, url: Url) -> Result<Value, String> {
        let body = self.body_of(self.call(url, None)?)?;
        serde_json::from_slice(&body).map_err(|_| "its answer is not Redfish's JSON".into())
    }

    /// Posts if there is a body. Only success is `Ok`.
    fn call(&self, mut url: Url, body: Option<Value>) -> Result<Response, String> {
        for _ in 0..=MAX_REDIRECTS {
            let request = match &body {
                Some(body) => {
                    let request = self.client.post(url.clone());
                    request.header(CONTENT_TYPE, "application/json").body(body.to_string())
                }
                None => self.client.get(url.clone()),
            };
            let response = request
                .basic_auth(&self.login.user, Some(&self.login.password))
                .header(ACCEPT, "application/json")
                .timeout(self.deadline.left()?)
                .send()
                .map_err(|error| self.broken(&error))?;
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            url = match (response.status().as_u16(), location) {
                (200..=299, _) => return Ok(response),
                (301 | 302 | 307 | 308, Some(location)) => self.link(&url, location)?,
                _ => return Err(self.refusal(response)),
            };
        }
        Err("it redirects without end".into())
    }

    fn link(&self, from: &Url, link: &str) -> Result<Url, String> {
        from.join(link).ok().filter(|url| url.origin() == self.systems.origin()).ok_or_else(|| {
            format!("it points elsewhere, where the password is not sent{}", self.quoted(link))
        })
    }

    fn body_of(&self, response: Response) -> Result<Vec<u8>, String> {
        let body = read_at_most(response, MAX_ANSWER_BYTES).map_err(|error| self.broken(&error))?;
        body.ok_or_else(|| format!("its answer is larger than {MAX_ANSWER_BYTES} bytes"))
    }

    fn refusal(&self, response: Response) -> String {
        let status = response.status();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return format!("it answered {status}; check bmc.user, its password and its rights");
        }
        let path = self.quoted(response.url().path());
        let body = self.body_of(response).unwrap_or_default();
        let error = &serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"];
        let detail = error["@Message.ExtendedInfo"][0]["Message"].as_str();
        let detail = detail.or(error["message"].as_str()).unwrap_or_default();
        format!("it answered {status}{path}{}", self.quoted(detail))
    }

    fn broken(&self, error: &dyn Error) -> String {
        if self.deadline.from.elapsed() >= self.deadline.timeout.to_std() {
            return format!("it gave no answer within {}", self.deadline.timeout);
        }
        match self.quoted(&root_cause(error)) {
            cause if cause.contains("certificate") => format!(
                "it is not trusted{cause}; name its authority's certificate as bmc.ca_file, or \
                 accept any with bmc.tls = \"unverified\""
            ),
            cause if NO_COMMON_TLS.iter().any(|sign| cause.contains(sign)) => format!(
                "it broke off the TLS handshake{cause}; polder needs TLS 1.2 or later with an ECDHE \
                 cipher and AES-GCM or ChaCha20, so turn one on there, update its firmware, or use \
                 IPMI or a command instead"
            ),
            cause => format!("the connection failed{cause}"),
        }
    }

    fn quoted(&self, said: &str) -> String {
        quoted(said, Some(&self.login.password))
    }
}
