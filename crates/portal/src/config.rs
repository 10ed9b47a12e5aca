//! The `[portal]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use polder_model::Mistake;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::client::checked_url;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PortalConfig {
    /// An IP address and port. Beyond loopback it needs `url`, `certificate_file` and `key_file`.
    pub listen: SocketAddr,
    /// As users and workers reach it.
    ///
    /// Default: `localhost`, at the port of `listen`.
    pub url: Option<String>,
    /// Where its jobs, tokens and scratch space are recorded.
    ///
    /// Default: `portal` in the state folder.
    pub state_dir: Option<PathBuf>,
    /// A PEM file, with its chain. With `key_file`, it turns TLS on.
    pub certificate_file: Option<PathBuf>,
    /// A PEM file with the certificate's key.
    pub key_file: Option<PathBuf>,
    /// Holds the key of `HTTP/HOST`, and turns [Kerberos](portal.md#signing-in) on.
    pub keytab_file: Option<PathBuf>,
    /// Who may sign in, by name without a realm.
    ///
    /// Default: anyone with a ticket or a token.
    pub users: Option<Vec<String>>,
    /// The account that it runs as, which alone may charge jobs to other users.
    pub account: Option<String>,
    /// Whether its jobs run only on workers that [keep jobs apart](portal.md#isolation), with an
    /// account for each.
    pub require_slot_users: bool,
    /// [What its users may ask for](portal.md#what-users-may-ask-for): `"gpus"`, `"image"`,
    /// `"account"`, and `"attr:NAME"` for each attribute.
    pub allow: Vec<String>,
}

impl Default for PortalConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8440).into(),
            url: None,
            state_dir: None,
            certificate_file: None,
            key_file: None,
            keytab_file: None,
            users: None,
            account: None,
            require_slot_users: true,
            allow: Vec::new(),
        }
    }
}

impl PortalConfig {
    pub fn validate(&self) -> Result<(), Mistake> {
        let has_tls = self.certificate_file.is_some();
        Mistake::unless(
            has_tls == self.key_file.is_some(),
            "key_file",
            "certificate_file and key_file go together",
        )?;
        let is_private = self.listen.ip().is_loopback();
        Mistake::unless(
            has_tls || is_private,
            "listen",
            "without TLS the portal listens only on loopback; set portal.certificate_file and portal.key_file",
        )?;
        Mistake::unless(
            is_private || self.url.is_some(),
            "url",
            "set portal.url to https://HOST:PORT, as workers reach it",
        )?;
        let is_url = self.url.iter().all(|url| checked_url(url).is_ok());
        Mistake::unless(is_url, "url", "must be https://HOST or https://HOST:PORT")?;
        let are_users = self.users.iter().flatten().all(|it| polder_jobs::check_user(it).is_ok());
        Mistake::unless(are_users, "users", "each must be a user's name, without a realm")?;
        let is_option =
            |it: &String| ["gpus", "image", "account"].contains(&&**it) || it.starts_with("attr:");
        Mistake::unless(
            self.allow.iter().all(is_option),
            "allow",
            "each must be gpus, image, account or attr:NAME",
        )?;
        let is_account = self.account.iter().all(|it| polder_jobs::check_user(it).is_ok());
        Mistake::unless(is_account, "account", "must be an account's name")
    }
}
