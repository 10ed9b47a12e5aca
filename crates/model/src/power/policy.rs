//! The `[power]` table of the config. With no group of machines in it, the lever does nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Bmc, Calendar, SiteCommand, SleepDriver, Subnet, WakeDriver};
use crate::{Limit, Machine, Name, NodePatterns, Seconds, Timestamp};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PowerPolicy {
    /// Groups of machines that are managed alike.
    pub machines: Vec<MachineGroup>,
    /// Machines that no group manages.
    #[schemars(extend("default" = []))]
    pub exclude: NodePatterns,
    /// [Ethers or CSV files](power-drivers.md#inventory-files), read at the start and at a reload.
    pub inventory_files: Vec<PathBuf>,
    /// [Where magic packets go](power-drivers.md#wake-on-lan).
    pub subnets: Vec<Subnet>,
    /// [Stretches of local time](power-drivers.md#calendars). Each needs `hours` or `dates`.
    pub calendars: BTreeMap<Name, Calendar>,
    /// Which waiting jobs are worth a machine.
    pub wake: WakePolicy,
    /// The rate of wakes; 0 stops them.
    pub max_wakes_per_minute: u32,
    /// The rate of sleeps; 0 stops them.
    pub max_sleeps_per_minute: u32,
    /// The rate of switches of personality; 0 stops them.
    pub max_switches_per_minute: u32,
    /// A machine with no job that the pool has not heard from for this long is asleep.
    pub silent_after: Seconds,
    /// How long a driver may take over one order, up to 10 minutes.
    pub timeout: Seconds,
    /// The price and carbon of electricity. The first tariff that applies is used.
    pub tariffs: Vec<Tariff>,
    /// Shown after sums of money.
    pub currency: Name,
    /// [Limits on what the farm draws](drains.md#power-caps). Where several apply, the lowest does.
    pub caps: Vec<PowerCap>,
    /// What counts towards a cap beside the machines that have `watts`.
    ///
    /// Default: the pool's other nodes, at those machines' mean watts for a core.
    #[serde(deserialize_with = "large_amount")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub unmanaged_watts: Option<f64>,
}

impl Default for PowerPolicy {
    fn default() -> Self {
        Self {
            machines: Vec::new(),
            exclude: NodePatterns::default(),
            inventory_files: Vec::new(),
            subnets: Vec::new(),
            calendars: BTreeMap::new(),
            wake: WakePolicy::default(),
            max_wakes_per_minute: 100,
            max_sleeps_per_minute: 100,
            max_switches_per_minute: 50,
            silent_after: Seconds::minutes(11),
            timeout: Seconds(30),
            tariffs: Vec::new(),
            currency: "".into(),
            caps: Vec::new(),
            unmanaged_watts: None,
        }
    }
}

impl PowerPolicy {
    /// The position of the group that manages this machine, if any does.
    pub fn group_of(&self, machine: &str) -> Option<usize> {
        let group = self.machines.iter().position(|group| group.names.matches(machine));
        group.filter(|_| !self.exclude.matches(machine))
    }

    /// What a managed machine draws, if that is known.
    pub fn watts_of(&self, machine: &Machine) -> Option<Watts> {
        let of_group = self.machines[machine.group].watts;
        let idle = machine.idle_watts.or(of_group.map(|watts| watts.idle))?;
        Some(Watts { idle, ..of_group.unwrap_or_default() })
    }

    pub fn tariff_at(&self, moment: Timestamp) -> Option<&Tariff> {
        self.tariffs.iter().find(|tariff| {
            tariff.during.is_empty() || self.in_force(&tariff.during, moment).is_some()
        })
    }

    /// The first of these calendars that contains the moment.
    pub fn in_force<'a>(&self, calendars: &'a [Name], moment: Timestamp) -> Option<&'a Name> {
        calendars
            .iter()
            .find(|name| self.calendars.get(*name).is_some_and(|it| it.contains(moment)))
    }
}

/// Which waiting jobs are worth a machine.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WakePolicy {
    /// How long jobs must have waited.
    pub after: Seconds,
    /// How long jobs that can flock to another pool must have waited.
    pub after_if_flocking: Seconds,
    /// Jobs below it wake nothing.
    pub min_job_priority: Option<i64>,
    /// Jobs of users above it wake nothing. It is as `condor_userprio` shows it, where larger is
    /// worse.
    pub max_user_priority: Option<f64>,
    /// Calls before a machine is set aside.
    #[schemars(range(min = 1))]
    pub max_tries: u32,
}

impl Default for WakePolicy {
    fn default() -> Self {
        Self {
            after: Seconds(0),
            after_if_flocking: Seconds::minutes(10),
            min_job_priority: None,
            max_user_priority: None,
            max_tries: 3,
        }
    }
}

/// Machines that are managed alike.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["names"]))]
pub struct MachineGroup {
    /// A machine belongs to the first group that names it.
    pub names: NodePatterns,
    /// The [driver](power-drivers.md#drivers) that wakes them.
    pub wake: WakeDriver,
    /// The driver that puts them to sleep. With `"site"`, polder only wakes them.
    pub sleep: SleepDriver,
    /// [Wakes a machine](power-drivers.md#commands).
    ///
    /// Required for `wake = "command"`.
    pub wake_command: Option<SiteCommand>,
    /// Puts a machine to sleep.
    ///
    /// Required for `sleep = "command"`.
    pub sleep_command: Option<SiteCommand>,
    /// The login for [IPMI and Redfish](power-drivers.md#ipmi-and-redfish).
    pub bmc: Bmc,
    /// How long a machine must be idle before it may sleep.
    pub idle_time: Seconds,
    /// How long a machine must be up before it may sleep.
    pub min_uptime: Seconds,
    /// How long after a key press a person still counts as there.
    pub keyboard_idle: Seconds,
    /// Idle machines to keep awake: a number, or a share of the group. Not with `sleep = "site"`.
    #[schemars(extend("default" = 0))]
    pub spares: Limit,
    /// How long a machine may take to join the pool, after a wake or a switch.
    pub boot_timeout: Seconds,
    /// How long it may take to go down. If twice `power.timeout` is longer, that is used. Until then
    /// it is neither woken nor given jobs.
    pub shutdown_time: Seconds,
    /// Calendars during which all are kept awake.
    pub stay_awake: Vec<Name>,
    /// Calendars during which none is put to sleep.
    pub no_sleep: Vec<Name>,
    /// Calendars during which none is woken.
    pub no_wake: Vec<Name>,
    /// What one machine draws.
    pub watts: Option<Watts>,
    /// The operating systems that these machines can run.
    pub personalities: Vec<PersonalityPolicy>,
    /// The least time between one machine's switches.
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
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["name", "attributes", "switch_command"]))]
pub struct PersonalityPolicy {
    /// Its own name within the group.
    pub name: Name,
    /// The values by which its ads are known, such as `OpSys = "LINUX"`.
    #[serde(default)]
    pub attributes: BTreeMap<String, AttributeValue>,
    /// Its name in the pool, from `{name}` or `{host}`, such as `{host}-vm.example.org`.
    ///
    /// Default: the machine's.
    pub hostname: Option<String>,
    /// Its ad, until a machine has been seen in it.
    pub ad_file: Option<PathBuf>,
    /// Moves a machine into this personality.
    pub switch_command: SiteCommand,
    /// This many machines are never switched away from it.
    #[serde(default)]
    pub reserve: u32,
    /// Calendars during which idle machines are moved to it, and none away from it.
    #[serde(default)]
    pub required_during: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "text, a whole number, true or false")]
pub enum AttributeValue {
    Bool(bool),
    Int(i64),
    Text(String),
}

/// What one machine draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watts {
    /// While it sleeps.
    #[serde(default, deserialize_with = "amount")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub asleep: f64,
    /// While it is awake with no job.
    #[serde(deserialize_with = "amount")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub idle: f64,
    /// What each busy core adds.
    #[serde(default, deserialize_with = "amount")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub per_busy_core: f64,
    /// While it boots; never counted as less than `idle`.
    #[serde(default, deserialize_with = "amount")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub booting: f64,
}

impl Watts {
    /// While it is awake.
    pub fn with_busy(self, cores: f64) -> f64 {
        self.idle + self.per_busy_core * cores
    }
}

/// A limit by calendar, or a table of limits.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PowerCap {
    /// The most that the farm may draw.
    ///
    /// Required without `file`.
    #[serde(deserialize_with = "large_amount")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub max_watts: Option<f64>,
    /// The calendars during which `max_watts` applies.
    pub during: Vec<Name>,
    /// A [table of times and limits](drains.md#a-table-of-limits), read again in each cycle.
    pub file: Option<PathBuf>,
}

/// A stretch of time with one limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CapPeriod {
    pub from: Timestamp,
    pub until: Timestamp,
    pub max_watts: f64,
    /// In place of the tariff's, for what the cap saves.
    pub price_per_kwh: Option<f64>,
    pub co2_kg_per_kwh: Option<f64>,
}

fn large_amount<'de, D: Deserializer<'de>>(source: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(source)? {
        number if (0.0..=1e9).contains(&number) => Ok(Some(number)),
        _ => Err(serde::de::Error::custom("must be from 0 to 1000000000")),
    }
}

/// The price and the carbon of a kilowatt-hour.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tariff {
    /// The calendars during which it applies.
    ///
    /// Default: always.
    pub during: Vec<Name>,
    /// The price of a kilowatt-hour.
    #[serde(deserialize_with = "amount")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub price_per_kwh: f64,
    /// The carbon of a kilowatt-hour.
    #[serde(deserialize_with = "amount")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub co2_kg_per_kwh: f64,
}

fn amount<'de, D: Deserializer<'de>>(source: D) -> Result<f64, D::Error> {
    match f64::deserialize(source)? {
        number if (0.0..=1e6).contains(&number) => Ok(number),
        _ => Err(serde::de::Error::custom("must be from 0 to 1000000")),
    }
}
