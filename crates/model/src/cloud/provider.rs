//! A `[cloud.providers.NAME]` table: one account at one cloud.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Money, Name, Rate, Seconds, SiteCommand};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["driver"]))]
pub struct Provider {
    /// See [cloud drivers](cloud-drivers.md).
    pub driver: Option<Driver>,
    /// [Their source](cloud-drivers.md#credentials). polder never goes looking for any.
    ///
    /// Required for `gce`, `ec2` and `openstack`.
    pub credentials: Option<Credentials>,
    /// The Google project's id.
    ///
    /// Required for `gce`.
    pub project: Option<String>,
    /// The AWS region, or an OpenStack region in place of the one in clouds.yaml.
    ///
    /// Required for `ec2`.
    pub region: Option<String>,
    /// The most wanted first.
    ///
    /// Required for `gce`.
    pub zones: Vec<Name>,
    /// An `https://` address, or `http://` on loopback.
    ///
    /// Default: the cloud's own.
    pub endpoint: Option<String>,
    /// [Creates a machine](cloud-drivers.md#your-own-commands).
    ///
    /// Required for `command`.
    pub create_command: Option<SiteCommand>,
    /// Lists the machines.
    ///
    /// Required for `command`.
    pub list_command: Option<SiteCommand>,
    /// Deletes a machine.
    ///
    /// Required for `command`.
    pub delete_command: Option<SiteCommand>,
    /// Stops a machine, for `keep_stopped`.
    pub stop_command: Option<SiteCommand>,
    /// Starts a stopped machine.
    pub start_command: Option<SiteCommand>,
    /// The rate of calls to the cloud.
    ///
    /// Default: `10` for `gce`, otherwise `2`.
    #[schemars(range(min = 0.1, max = 1000))]
    pub max_calls_per_second: Option<f64>,
    /// For one call, up to 10 minutes.
    pub timeout: Seconds,
    /// For shapes that have no price of their own, and for disks and traffic.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    Gce,
    Ec2,
    Openstack,
    Command,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(tag = "source", rename_all = "snake_case", deny_unknown_fields)]
pub enum Credentials {
    /// A Google service account's key, an AWS credentials file, or OpenStack's clouds.yaml.
    File {
        /// Where the file is.
        path: PathBuf,
        /// The profile in an AWS file.
        profile: Option<String>,
        /// The entry of a clouds.yaml.
        ///
        /// Default: its only one.
        cloud: Option<String>,
    },
    /// A command prints a Google access token, or what AWS's `credential_process` does.
    Command {
        /// The program to run, and its arguments.
        command: SiteCommand,
    },
    /// AWS's usual variables.
    Environment {},
    /// The service account of the Google machine that polder runs on.
    Metadata {
        /// The metadata server, as `HOST` or `HOST:PORT`.
        ///
        /// Default: Google's own.
        host: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    /// The rates for spot machines. They count only with `disk_gib`.
    pub spot: Option<UnitPrices>,
    /// The rates for on-demand machines. They count only with `disk_gib`.
    pub on_demand: Option<UnitPrices>,
    /// For a GiB of disk.
    pub disk_gib: Option<Rate>,
    /// For a GiB that is sent out.
    pub egress_gib: Money,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnitPrices {
    /// For a core.
    pub core: Rate,
    /// For a GiB of memory.
    pub memory_gib: Rate,
    /// For a GPU.
    pub gpu: Option<Rate>,
}
