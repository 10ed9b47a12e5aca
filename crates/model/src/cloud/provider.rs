//! A `[cloud.providers.NAME]` table: one account at one cloud.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{Money, Name, Rate, Seconds, SiteCommand};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub driver: Option<Driver>,
    /// There is no default, so that polder never goes looking for any.
    pub credentials: Option<Credentials>,
    pub project: Option<String>,
    pub region: Option<String>,
    /// The most wanted first.
    pub zones: Vec<Name>,
    pub endpoint: Option<String>,
    pub create_command: Option<SiteCommand>,
    pub list_command: Option<SiteCommand>,
    pub delete_command: Option<SiteCommand>,
    pub stop_command: Option<SiteCommand>,
    pub start_command: Option<SiteCommand>,
    pub max_calls_per_second: Option<f64>,
    /// How long one call may take.
    pub timeout: Seconds,
    pub prices: Prices,
}

impl Default for Provider {
    fn default() -> Self {
        Self {
            driver: None,
            credentials: None,
            project: None,
            region: None,
            zones: Vec::new(),
            endpoint: None,
            create_command: None,
            list_command: None,
            delete_command: None,
            stop_command: None,
            start_command: None,
            max_calls_per_second: None,
            timeout: Seconds(60),
            prices: Prices::default(),
        }
    }
}

impl Provider {
    /// EC2 refills its allowance of launches at two a second. Google counts by the minute, and
    /// gives a new project at least 1,200 calls of each kind.
    pub fn calls_per_second(&self) -> f64 {
        let default = if self.driver == Some(Driver::Gce) { 10.0 } else { 2.0 };
        self.max_calls_per_second.unwrap_or(default)
    }

    /// A cloud without zones has one, with no name.
    pub fn zones(&self) -> impl Iterator<Item = Name> {
        self.zones.iter().cloned().chain(self.zones.is_empty().then(Name::default))
    }

    /// Takes relative paths to start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        let commands = [
            &mut self.create_command,
            &mut self.list_command,
            &mut self.delete_command,
            &mut self.stop_command,
            &mut self.start_command,
        ];
        commands.into_iter().flatten().for_each(|command| command.resolve_paths(folder));
        match &mut self.credentials {
            Some(Credentials::File { path, .. }) => *path = folder.join(&path),
            Some(Credentials::Command { command }) => command.resolve_paths(folder),
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Gce,
    Ec2,
    Command,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case", deny_unknown_fields)]
pub enum Credentials {
    /// A Google service account's key, or an AWS credentials file.
    File { path: PathBuf, profile: Option<String> },
    /// It prints a Google access token, or what AWS's `credential_process` does.
    Command { command: SiteCommand },
    /// AWS's usual variables.
    Environment {},
    /// The service account of the Google machine that polder runs on.
    Metadata { host: Option<String> },
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    pub spot: Option<UnitPrices>,
    pub on_demand: Option<UnitPrices>,
    pub disk_gib: Option<Rate>,
    pub egress_gib: Money,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnitPrices {
    pub core: Rate,
    pub memory_gib: Rate,
    pub gpu: Option<Rate>,
}
