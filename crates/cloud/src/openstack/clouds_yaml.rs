//! Reads one cloud's entry from a clouds.yaml, and from the secure.yaml beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use polder_process::{folder_of, read_small};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::http;
use crate::secret::MAX_CREDENTIALS_BYTES;

/// Where and how to sign in. It holds a secret, so there is no `Debug`.
pub struct Account {
    /// Keystone's, without a version.
    pub auth_url: String,
    /// The body of a request for a token.
    pub login: Value,
    pub region: Option<String>,
    pub interface: String,
    pub ca_file: Option<PathBuf>,
    pub verifies: bool,
}

#[derive(Default, Deserialize)]
struct File {
    clouds: Option<BTreeMap<String, Option<Keys>>>,
}

/// OpenStack's own tools take the keys of `auth` one level up too. Each is typed as text, so that a
/// password such as `007` or `1e5` is not read as a number.
#[derive(Default, Deserialize, Serialize)]
struct Keys {
    auth: Option<Box<Keys>>,
    auth_type: Option<String>,
    auth_url: Option<String>,
    application_credential_id: Option<String>,
    application_credential_name: Option<String>,
    application_credential_secret: Option<String>,
    #[serde(alias = "user_name")]
    username: Option<String>,
    user_id: Option<String>,
    password: Option<String>,
    #[serde(alias = "tenant_id")]
    project_id: Option<String>,
    #[serde(alias = "tenant_name")]
    project_name: Option<String>,
    user_domain_id: Option<String>,
    user_domain_name: Option<String>,
    project_domain_id: Option<String>,
    project_domain_name: Option<String>,
    #[serde(alias = "default_domain", alias = "default_domain_id")]
    domain_id: Option<String>,
    #[serde(alias = "default_domain_name")]
    domain_name: Option<String>,
    region_name: Option<String>,
    regions: Option<Value>,
    #[serde(alias = "endpoint_type")]
    interface: Option<String>,
    cacert: Option<String>,
    cert: Option<String>,
    verify: Option<String>,
    insecure: Option<String>,
    profile: Option<String>,
}

pub fn secure_file(clouds_yaml: &Path) -> Option<PathBuf> {
    let beside = ["secure.yaml", "secure.yml"].map(|name| clouds_yaml.with_file_name(name));
    beside.into_iter().find(|path| path.exists())
}

pub fn read(path: &Path, wanted: Option<&str>) -> Result<Account, String> {
    let (mut clouds, file) = (entries(path)?, path.display());
    let names = clouds.keys().cloned().collect::<Vec<_>>().join(", ");
    let (name, entry) = match (wanted, clouds.len()) {
        (_, 0) => Err(format!("{file} has no entry under `clouds:`; {WHERE_FROM}")),
        (Some(name), _) => clouds.remove_entry(name).ok_or_else(|| {
            format!("{file} has no cloud {name:?}; set credentials.cloud to one of: {names}")
        }),
        (None, count) => clouds.pop_first().filter(|_| count == 1).ok_or_else(|| {
            format!("{file} has several clouds; set credentials.cloud to one of: {names}")
        }),
    }?;
    let secrets = secure_file(path).map(|path| entries(&path)).transpose()?;
    let secrets = secrets.and_then(|mut clouds| clouds.remove(&name)).flatten();
    let entry = Entry([json!(secrets), json!(entry)]);
    entry.account(folder_of(path)).map_err(|cause| format!("the cloud {name:?} in {file} {cause}"))
}

const WHERE_FROM: &str = "download a clouds.yaml from Horizon's page of application credentials";

fn entries(path: &Path) -> Result<BTreeMap<String, Option<Keys>>, String> {
    let bytes = read_small(path, MAX_CREDENTIALS_BYTES)?;
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|cause| format!("{} {cause}", path.display()))
}

fn parse(text: &str) -> Result<BTreeMap<String, Option<Keys>>, String> {
    let error = match serde_saphyr::from_str::<Option<File>>(text) {
        Ok(file) => return Ok(file.unwrap_or_default().clouds.unwrap_or_default()),
        Err(error) => error,
    };
    // The parser's own words may quote a password.
    let line = error.location().map(|it| format!(" at line {}", it.line())).unwrap_or_default();
    Err(match error.without_snippet() {
        _ if text.contains("export OS_") => format!("is an openrc script; {WHERE_FROM}"),
        serde_saphyr::Error::DuplicateMappingKey { .. } => {
            format!("repeats a key{line}; write `clouds:` once, and give each cloud its own name")
        }
        _ => format!(
            "is not a valid clouds.yaml{line}; indent with spaces, and put a password in quotes"
        ),
    })
}

/// A cloud's keys in secure.yaml, which go first, and in clouds.yaml.
struct Entry([Value; 2]);

impl Entry {
    fn account(&self, folder: &Path) -> Result<Account, String> {
        let auth_url = self.get("auth_url").ok_or_else(|| match self.get("profile") {
            Some(_) => "has only a profile, which polder does not read; add its auth_url",
            None => "lacks auth_url",
        })?;
        let auth_url = auth_url.trim().trim_end_matches('/').trim_end_matches("/auth/tokens");
        let auth_url = auth_url.trim_end_matches("/v3").trim_end_matches("/v2.0");
        if !http::is_safe_endpoint(auth_url) {
            return Err("needs an auth_url with https://, or with http:// on this host".into());
        }
        if self.get("cert").is_some() {
            return Err("has a client certificate (cert), which polder cannot use".into());
        }
        let only_region = match self.0[1]["regions"].as_array().map(Vec::as_slice) {
            Some([region]) => region.as_str().or(region["name"].as_str()),
            _ => None,
        };
        let ca_file = self.get("cacert").map(|path| {
            let at_home = path.strip_prefix("~/").zip(std::env::home_dir());
            at_home.map_or_else(|| folder.join(path), |(path, home)| home.join(path))
        });
        Ok(Account {
            auth_url: auth_url.into(),
            login: json!({ "auth": self.login()? }),
            region: self.get("region_name").or(only_region).map(str::to_owned),
            interface: self
                .get("interface")
                .unwrap_or("public")
                .trim_end_matches("URL")
                .to_lowercase(),
            ca_file,
            verifies: self.flag("verify")? != Some(false) && self.flag("insecure")? != Some(true),
        })
    }

    fn login(&self) -> Result<Value, String> {
        let has_credential =
            self.reference("application_credential_id", "application_credential_name").is_some();
        let usual = if has_credential { "v3applicationcredential" } else { "password" };
        match self.get("auth_type").unwrap_or(usual) {
            "v3applicationcredential" => self.login_by_credential(),
            "password" | "v3password" => self.login_by_password(),
            other => Err(format!("has auth_type {other:?}, which polder lacks; {WHERE_FROM}")),
        }
    }

    /// An application credential has its project in it, and Keystone refuses a scope beside it.
    fn login_by_credential(&self) -> Result<Value, String> {
        let mut credential = self
            .reference("application_credential_id", "application_credential_name")
            .ok_or("lacks application_credential_id")?;
        if credential["id"].is_null() {
            credential["user"] = self.user()?;
        }
        credential["secret"] = self.secret("application_credential_secret")?;
        let methods = ["application_credential"];
        Ok(json!({ "identity": { "methods": methods, "application_credential": credential } }))
    }

    fn login_by_password(&self) -> Result<Value, String> {
        let mut user = self.user()?;
        user["password"] = self.secret("password")?;
        let project = self.in_domain("project", "project_name").ok_or("lacks project_id")?;
        Ok(json!({
            "identity": { "methods": ["password"], "password": { "user": user } },
            "scope": { "project": project },
        }))
    }

    fn user(&self) -> Result<Value, &'static str> {
        self.in_domain("user", "username")
            .ok_or("has neither application_credential_id nor username")
    }

    /// A user or a project. Its name, unlike its id, means something only within a domain.
    fn in_domain(&self, kind: &str, name_key: &str) -> Option<Value> {
        let mut found = self.reference(&format!("{kind}_id"), name_key)?;
        if found["id"].is_null() {
            let domain = [&format!("{kind}_domain"), "domain", "user_domain"]
                .into_iter()
                .find_map(|key| self.reference(&format!("{key}_id"), &format!("{key}_name")));
            found["domain"] = domain.unwrap_or_else(|| json!({ "id": "default" }));
        }
        Some(found)
    }

    fn reference(&self, id_key: &str, name_key: &str) -> Option<Value> {
        let by_id = self.get(id_key).map(|id| json!({ "id": id }));
        by_id.or_else(|| Some(json!({ "name": self.get(name_key)? })))
    }

    fn secret(&self, key: &str) -> Result<Value, String> {
        self.get(key).map(Value::from).ok_or_else(|| {
            format!("lacks {key}; add it under `auth:`, there or in a secure.yaml beside it")
        })
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        match self.get(key).map(str::to_lowercase).as_deref() {
            None => Ok(None),
            Some("true" | "yes" | "on") => Ok(Some(true)),
            Some("false" | "no" | "off") => Ok(Some(false)),
            Some(_) => Err(format!("needs true or false for {key}; a CA's file goes in cacert")),
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        let places = self.0.iter().flat_map(|keys| [&keys["auth"][key], &keys[key]]);
        places.filter_map(Value::as_str).find(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests;
