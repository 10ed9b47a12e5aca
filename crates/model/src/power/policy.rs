//! The `[power]` table of the config. With no group of machines in it, the lever does nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use super::{Bmc, Calendar, SiteCommand, SleepDriver, Subnet, WakeDriver};
use crate::{Limit, Name, NodePatterns, Seconds, Timestamp};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PowerPolicy {
    /// A machine belongs to the first group that names it.
    pub machines: Vec<MachineGroup>,
    pub exclude: NodePatterns,
    /// Ethers or CSV files.
    pub inventory: Vec<PathBuf>,
    pub subnets: Vec<Subnet>,
    pub calendars: BTreeMap<Name, Calendar>,
    pub wake: WakePolicy,
    pub max_sleeps_per_minute: u32,
    pub max_switches_per_minute: u32,
    /// A machine that the pool has not heard from for this long counts as asleep.
    pub silent_after: Seconds,
    /// How long a driver may take over one order.
    pub timeout: Seconds,
    /// The first that applies at a moment sets the price.
    pub tariffs: Vec<Tariff>,
    pub currency: Name,
}

impl Default for PowerPolicy {
    fn default() -> Self {
        Self {
            machines: Vec::new(),
            exclude: NodePatterns::default(),
            inventory: Vec::new(),
            subnets: Vec::new(),
            calendars: BTreeMap::new(),
            wake: WakePolicy::default(),
            max_sleeps_per_minute: 100,
            max_switches_per_minute: 50,
            silent_after: Seconds::minutes(11),
            timeout: Seconds(30),
            tariffs: Vec::new(),
            currency: "".into(),
        }
    }
}

impl PowerPolicy {
    /// The position of the group that manages this machine, if any does.
    pub fn group_of(&self, machine: &str) -> Option<usize> {
        let group = self.machines.iter().position(|group| group.names.matches(machine));
        group.filter(|_| !self.exclude.matches(machine))
    }

    /// The first of these calendars that contains the moment.
    pub fn in_force<'a>(&self, calendars: &'a [Name], moment: Timestamp) -> Option<&'a Name> {
        calendars
            .iter()
            .find(|name| self.calendars.get(*name).is_some_and(|it| it.contains(moment)))
    }
}

/// Which waiting jobs are worth a machine, and how fast machines are woken.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WakePolicy {
    /// How long jobs must have waited.
    pub after: Seconds,
    /// The same, for jobs that can flock to another pool.
    pub after_if_flocking: Seconds,
    pub min_job_priority: Option<i64>,
    /// In HTCondor a larger figure is a worse priority.
    pub max_user_priority: Option<f64>,
    pub max_per_minute: u32,
    /// How often a machine is called before it is set aside.
    pub tries: u32,
}

impl Default for WakePolicy {
    fn default() -> Self {
        Self {
            after: Seconds(0),
            after_if_flocking: Seconds::minutes(10),
            min_job_priority: None,
            max_user_priority: None,
            max_per_minute: 100,
            tries: 3,
        }
    }
}

/// Machines that are managed alike.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MachineGroup {
    pub names: NodePatterns,
    pub wake: WakeDriver,
    pub sleep: SleepDriver,
    pub wake_command: Option<SiteCommand>,
    pub sleep_command: Option<SiteCommand>,
    pub bmc: Bmc,
    pub idle_time: Seconds,
    pub min_uptime: Seconds,
    /// How long after its last key press a person still counts as using a machine.
    pub keyboard_idle: Seconds,
    /// How many idle machines are kept awake.
    pub spares: Limit,
    /// How long a machine may take to join the pool, after a wake or a switch.
    pub boot_timeout: Seconds,
    /// How long it may take to go down. Until then it is neither woken nor given jobs.
    pub shutdown_time: Seconds,
    /// Calendars during which all are kept awake, none is put to sleep, and none is woken.
    pub stay_awake: Vec<Name>,
    pub no_sleep: Vec<Name>,
    pub no_wake: Vec<Name>,
    pub watts: Option<Watts>,
    pub personalities: Vec<PersonalityPolicy>,
    /// How long a machine keeps a personality before it may be switched again.
    pub min_personality_time: Seconds,
}

impl MachineGroup {
    /// Whether polder puts these machines to sleep or switches them.
    pub fn is_ever_closed(&self) -> bool {
        self.sleep != SleepDriver::Site || self.personalities.len() > 1
    }
}

impl Default for MachineGroup {
    fn default() -> Self {
        Self {
            names: NodePatterns::default(),
            wake: WakeDriver::default(),
            sleep: SleepDriver::default(),
            wake_command: None,
            sleep_command: None,
            bmc: Bmc::default(),
            idle_time: Seconds::minutes(5),
            min_uptime: Seconds::minutes(15),
            keyboard_idle: Seconds::minutes(15),
            spares: Limit::Count(0),
            boot_timeout: Seconds::minutes(10),
            shutdown_time: Seconds::minutes(2),
            stay_awake: Vec::new(),
            no_sleep: Vec::new(),
            no_wake: Vec::new(),
            watts: None,
            personalities: Vec::new(),
            min_personality_time: Seconds::minutes(30),
        }
    }
}

/// One operating system that a group's machines can run.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PersonalityPolicy {
    pub name: Name,
    /// The attributes by which its ads are known, such as `OpSys = "LINUX"`.
    #[serde(default)]
    pub attributes: BTreeMap<String, AttributeValue>,
    /// Its name in the pool where that is not the machine's, such as `{host}-vm.example.org`.
    pub hostname: Option<String>,
    /// Its ad, for as long as no machine has been seen in it.
    pub ad_file: Option<PathBuf>,
    /// Moves a machine into it.
    pub switch_command: SiteCommand,
    /// This many machines are never switched away from it.
    #[serde(default)]
    pub reserve: u32,
    /// Calendars during which idle machines are moved to it, and none away from it.
    #[serde(default)]
    pub required_during: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "text, a whole number, true or false")]
pub enum AttributeValue {
    Bool(bool),
    Int(i64),
    Text(String),
}

/// What one machine draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watts {
    #[serde(default, deserialize_with = "amount")]
    pub asleep: f64,
    #[serde(deserialize_with = "amount")]
    pub idle: f64,
    #[serde(default, deserialize_with = "amount")]
    pub per_busy_core: f64,
    /// Never counted as less than `idle`.
    #[serde(default, deserialize_with = "amount")]
    pub booting: f64,
}

/// The price and the carbon of a kilowatt-hour.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tariff {
    /// The calendars during which it applies; always, if there are none.
    pub during: Vec<Name>,
    #[serde(deserialize_with = "amount")]
    pub price_per_kwh: f64,
    #[serde(deserialize_with = "amount")]
    pub co2_kg_per_kwh: f64,
}

fn amount<'de, D: Deserializer<'de>>(source: D) -> Result<f64, D::Error> {
    match f64::deserialize(source)? {
        number if (0.0..=1e6).contains(&number) => Ok(number),
        _ => Err(serde::de::Error::custom("must be from 0 to 1000000")),
    }
}
