//! Signs in to Keystone, and finds the other services in its catalog.

use std::collections::BTreeSet;
use std::path::Path;

use polder_model::{CloudError, CloudErrorKind, Credentials, Provider};
use polder_process::read_small;
use reqwest::Certificate;
use reqwest::blocking::Client;
use serde::Deserialize;

use super::answers;
use super::clouds_yaml::{self, Account};
use super::lockout::LockoutGuard;
use crate::driver::{denied, invalid, unknown};
use crate::http;
use crate::secret::MAX_CREDENTIALS_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Nova,
    Glance,
    Neutron,
}

impl Service {
    /// Its type in the catalog, and the version that an address there may or may not end in.
    fn kind_and_version(self) -> (&'static str, &'static str) {
        match self {
            Service::Nova => ("compute", ""),
            Service::Glance => ("image", "/v2"),
            Service::Neutron => ("network", "/v2.0"),
        }
    }
}

/// It holds a secret, so there is no `Debug`.
pub struct Session {
    pub token: String,
    pub project: String,
    pub client: Client,
    catalog: Vec<Listed>,
    region: Option<String>,
    interface: String,
    is_plain_http: bool,
}

#[derive(Deserialize)]
struct Issued {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    project: Project,
    catalog: Vec<Listed>,
}

#[derive(Deserialize)]
struct Project {
    id: String,
}

#[derive(Deserialize)]
struct Listed {
    r#type: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    url: String,
}

pub fn account(provider: &Provider) -> Result<Account, String> {
    match &provider.credentials {
        Some(Credentials::File { path, cloud, .. }) => clouds_yaml::read(path, cloud.as_deref()),
        _ => Err("the config names no clouds.yaml".into()),
    }
}

impl Session {
    pub fn open(provider: &Provider, guard: &LockoutGuard) -> Result<Self, CloudError> {
        let account = account(provider).map_err(denied)?;
        let client = client(&account, provider).map_err(denied)?;
        let send = || request_token(&client, &account);
        let has_password = account.login["auth"]["identity"]["password"].is_object();
        let (token, Token { project, catalog }) = match &provider.credentials {
            Some(Credentials::File { path, .. }) if has_password => guard.sign_in(path, send)?,
            _ => send()?,
        };
        let mut session = Self {
            token,
            project: project.id,
            client,
            catalog,
            region: provider.region.clone().or(account.region),
            interface: account.interface,
            is_plain_http: account.auth_url.starts_with("http:"),
        };
        session.region = session.choose_region()?;
        Ok(session)
    }

    pub fn address(&self, service: Service) -> Result<String, CloudError> {
        let ((kind, version), interface) = (service.kind_and_version(), &self.interface);
        let endpoint = self.endpoints(service).find(|it| it.region_id == self.region);
        let url = &endpoint.ok_or_else(|| self.lacks(kind))?.url;
        // The client for plain HTTP trusts no certificate, and the other may use a proxy.
        if !http::is_safe_endpoint(url) || url.starts_with("http:") != self.is_plain_http {
            return Err(denied(format!(
                "the catalog's {interface} {kind} service is at {url}, but it and auth_url must \
                 both be https://, or both be on this host; choose another interface in clouds.yaml"
            )));
        }
        Ok(format!("{}{version}", url.trim_end_matches('/').trim_end_matches(version)))
    }

    /// To guess among regions could rent in the wrong country.
    fn choose_region(&self) -> Result<Option<String>, CloudError> {
        let regions: BTreeSet<_> = self.endpoints(Service::Nova).map(|it| &it.region_id).collect();
        let names = regions.iter().flat_map(|it| it.as_deref()).collect::<Vec<_>>().join(", ");
        match (&self.region, regions.first()) {
            (_, None) => Err(self.lacks("compute")),
            (None, Some(&only)) if regions.len() == 1 => Ok(only.clone()),
            (None, _) => Err(invalid(format!(
                "the cloud has several regions; set the provider's region to one of: {names}"
            ))),
            (Some(_), _) if regions.contains(&self.region) => Ok(self.region.clone()),
            (Some(region), _) => {
                Err(invalid(format!("the cloud has no region {region:?}; it has: {names}")))
            }
        }
    }

    fn endpoints(&self, service: Service) -> impl Iterator<Item = &Endpoint> {
        let listed =
            self.catalog.iter().filter(move |it| it.r#type == service.kind_and_version().0);
        listed.flat_map(|it| &it.endpoints).filter(|it| it.interface == self.interface)
    }

    fn lacks(&self, kind: &str) -> CloudError {
        invalid(format!(
            "the catalog has no {kind} service with the interface {:?}; check interface in clouds.yaml",
            self.interface
        ))
    }
}

fn request_token(client: &Client, account: &Account) -> Result<(String, Token), CloudError> {
    let request = client.post(format!("{}/v3/auth/tokens", account.auth_url));
    let answer = http::send(http::with_json(request, &account.login)).map_err(|error| {
        let advice = match error.message.contains("certificate") {
            true => "name its authority's certificate as cacert in clouds.yaml",
            false => "check auth_url in clouds.yaml",
        };
        unknown(format!("{error}; {advice}"))
    })?;
    let token = answer.headers.get("x-subject-token").and_then(|it| it.to_str().ok());
    let issued = serde_json::from_str::<Issued>(&answer.body).ok();
    let (token, issued) = token.zip(issued).ok_or_else(|| refusal(account, &answer))?;
    Ok((token.into(), issued.token))
}

fn client(account: &Account, provider: &Provider) -> Result<Client, String> {
    let builder = http::builder(&account.auth_url, provider.timeout);
    http::build(match &account.ca_file {
        _ if !account.verifies => builder.tls_danger_accept_invalid_certs(true),
        Some(path) => builder.tls_certs_only(authorities(path)?),
        None => builder,
    })
}

fn authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let advice = "correct cacert in clouds.yaml";
    let pem = read_small(path, MAX_CREDENTIALS_BYTES).map_err(|it| format!("{it}; {advice}"))?;
    match Certificate::from_pem_bundle(&pem) {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(format!("{} holds no certificate in PEM form; {advice}", path.display())),
    }
}

/// Keystone's own words are left out, since those for a malformed request quote it.
fn refusal(account: &Account, answer: &http::Answer) -> CloudError {
    let is_keystones = answers::message(answer).is_some();
    match answer.status {
        429 => CloudError::new(CloudErrorKind::Throttled, "Keystone asks for fewer calls"),
        500.. => unknown(format!("Keystone answered with status {}", answer.status)),
        // An application credential that has been deleted gives 404.
        400 | 401 | 403 | 404 if is_keystones => denied(
            "Keystone refuses the credentials in clouds.yaml, which may have expired; \
             check them and their project, or make a new application credential",
        ),
        status => denied(format!(
            "{} gave no token for a project (status {status}); auth_url must be Keystone's \
             address, as on Horizon's page \"API Access\"",
            account.auth_url
        )),
    }
}
