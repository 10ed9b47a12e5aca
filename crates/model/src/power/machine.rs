//! A machine whose power polder manages, awake or not.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Name, Resources, Timestamp, UnitError};

/// A machine that the config selects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: Name,
    /// A position in [`crate::PowerPolicy::machines`].
    pub group: usize,
    pub reach: Reach,
    /// One for each personality of its group, in that order; just one if the group lists none.
    pub personalities: Vec<Personality>,
    /// The personality that it has now or, asleep, had when last seen.
    pub personality: usize,
    /// What the pool shows of it. An offline ad, or one that has gone silent, is no presence.
    pub presence: Option<Presence>,
    /// Its own idle power, where the inventory gives one.
    pub idle_watts: Option<f64>,
}

/// What a machine offers when it is awake in one operating system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Personality {
    /// One for each node that it would add to the pool. Empty if nothing is known of it.
    pub offers: Vec<Offer>,
}

/// A node as it would be when empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offer {
    /// Numbered together with [`crate::Node::class`].
    pub class: u32,
    pub total: Resources,
    pub fixed_slot: Option<Resources>,
}

/// A machine as the pool lists it. A sleeper's last ad can linger, so `heard_at` matters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    /// Positions in [`crate::Snapshot::nodes`].
    pub nodes: Vec<usize>,
    /// When the pool last heard from it.
    pub heard_at: Timestamp,
    /// When a job or claim was last on it, as far as the batch system tells.
    pub busy_at: Option<Timestamp>,
    /// Whether a person is using it.
    pub has_person: bool,
    /// Whether a person could be using it without that showing.
    pub may_hide_person: bool,
    /// The installation of polder that has closed it, if any has.
    pub closed_by: Option<Name>,
}

/// What a driver needs to find one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    pub mac: Option<Mac>,
    pub address: Option<IpAddr>,
    /// Its management controller, where the inventory names one.
    pub bmc: Option<Name>,
}

/// One machine of an inventory file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedMachine {
    pub name: Name,
    pub reach: Reach,
    pub cores: Option<u32>,
    pub memory_mib: Option<u32>,
    pub gpus: Option<u32>,
    /// As written, such as `Linux` or `Windows 11`.
    pub os: Option<Name>,
    pub idle_watts: Option<f64>,
}

/// The hardware address of a network card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mac(pub [u8; 6]);

impl FromStr for Mac {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let written = text.trim();
        let groups = |separator, count, lengths: &[usize]| {
            let groups: Vec<_> = written.split(separator).collect();
            let fits = |group: &&str| {
                lengths.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_hexdigit())
            };
            let digits = || groups.iter().map(|group| format!("{group:0>2}")).collect::<String>();
            (groups.len() == count && groups.iter().all(fits)).then(digits)
        };
        let digits = [':', '-'].into_iter().find_map(|separator| groups(separator, 6, &[1, 2]));
        let digits = digits.or_else(|| groups('.', 3, &[4])).or_else(|| groups(':', 1, &[12]));
        match digits.and_then(|digits| u64::from_str_radix(&digits, 16).ok()) {
            Some(0 | 0xffff_ffff_ffff) => Err(UnitError::new(text, "the MAC address of one card")),
            Some(number) => {
                let [_, _, bytes @ ..] = number.to_be_bytes();
                Ok(Mac(bytes))
            }
            None if written.replace(',', ".").parse::<f64>().is_ok_and(|it| it >= 1e6) => {
                Err(UnitError::new(
                    text,
                    "a MAC address: a spreadsheet seems to have turned it into a number and lost \
                     digits; format the column as text and enter it again",
                ))
            }
            None => Err(UnitError::new(text, "a MAC address such as 52:54:00:12:34:56")),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl TryFrom<String> for Mac {
    type Error = UnitError;

    fn try_from(text: String) -> Result<Self, UnitError> {
        text.parse()
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> String {
        mac.to_string()
    }
}
