//! How a site reaches the power of its machines. These are settings only; `polder-power` acts.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeDriver {
    /// Wake-on-LAN.
    #[default]
    Wol,
    Ipmi,
    Redfish,
    Command,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SleepDriver {
    /// The site's own tool puts machines to sleep, and polder only wakes them.
    #[default]
    Site,
    /// The batch system's own hibernation.
    Htcondor,
    Ipmi,
    Redfish,
    Command,
}

/// A program and its arguments, in which `{name}` and the like stand for one machine's details.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct SiteCommand(pub Vec<String>);

/// How to log in to the management controllers of a group of machines.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bmc {
    pub address: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
}

/// Where the magic packets for one subnet go.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subnet {
    pub network: String,
    pub target: Option<String>,
    pub relay: Option<SiteCommand>,
}
