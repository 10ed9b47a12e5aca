//! A scenario's `[machines]` and `[owners]`, which are a campus's desktops, and its `[sleepers]`,
//! which are servers.

use polder_model::{
    MachineGroup, Money, PowerPolicy, Seconds, Share, SleepDriver, Tariff, Timestamp, Watts,
};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand_distr::Exp1;
use serde::Deserialize;

use super::{MAX_DRAWS, Validation, require};
use crate::Layout;
use crate::levers::{every_node, exactly};
use crate::random::Stream;

const DAY: Seconds = Seconds::days(1);
/// Scenarios begin on a Thursday, and Monday is 0.
const FIRST_WEEKDAY: i64 = 3;
/// The commands are never run.
const PERSONALITIES: &str = r#"
personalities = [
  { name = "windows", attributes = { OpSys = "WINDOWS" }, switch_command = ["stop-vm", "{name}"] },
  { name = "linux", attributes = { OpSys = "LINUX" }, switch_command = ["start-vm", "{name}"] },
]"#;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Machines {
    pub watts: Watts,
    pub boot_time: Seconds,
    pub switch_time: Seconds,
    /// Those that ignore the network's call. Their owner's button still works.
    #[serde(default = "none")]
    pub never_wake: Share,
    /// Those that begin in Linux, and stay there under a manager that cannot switch.
    pub linux: Share,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Owners {
    /// Counted from Monday.
    pub days_a_week: u8,
    pub hours: Hours,
    pub in_use: Share,
    pub mean_visit: Seconds,
}

/// A part of a day, as times since midnight.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Hours {
    pub from: Seconds,
    pub until: Seconds,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sleepers {
    /// How many of the farm's nodes, from its last.
    pub nodes: usize,
    pub boot_time: Seconds,
    /// For every node of the farm.
    pub watts: Watts,
    pub price_per_kwh: Money,
}

/// In the order of polder's personalities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Os {
    Windows,
    #[default]
    Linux,
}

impl Os {
    pub const BOTH: [Os; 2] = [Os::Windows, Os::Linux];

    pub fn name(self) -> &'static str {
        ["windows", "linux"][self as usize]
    }

    pub fn other(self) -> Os {
        Self::BOTH[1 - self as usize]
    }
}

pub(super) fn none() -> Share {
    Share::percent(0.0)
}

impl Machines {
    pub(super) fn validate(&self) -> Validation {
        for (key, delay) in
            [("machines.boot_time", self.boot_time), ("machines.switch_time", self.switch_time)]
        {
            require((Seconds(1)..=DAY).contains(&delay), key, "must be from 1s to 1d")?;
        }
        require(
            self.watts.asleep <= self.watts.idle,
            "machines.watts",
            "needs asleep to be at most idle",
        )
    }

    /// A site's timings, limits and calendars, for these machines.
    pub(super) fn power(&self, config: &PowerPolicy) -> PowerPolicy {
        let own: MachineGroup =
            toml::from_str(PERSONALITIES).expect("every test of a campus reads it");
        let group = MachineGroup {
            names: every_node(),
            wake: own.wake,
            sleep: SleepDriver::Command,
            personalities: own.personalities,
            watts: Some(self.watts),
            ..config.machines.first().cloned().unwrap_or_default()
        };
        PowerPolicy { machines: vec![group], exclude: Default::default(), ..config.clone() }
    }

    /// The positions of those that ignore the network's call.
    pub fn deaf(&self, nodes: usize, seed: u64) -> Vec<usize> {
        let mut deaf: Vec<usize> = (0..nodes).collect();
        deaf.shuffle(&mut Stream::Deafness.seeded(seed));
        deaf.truncate(self.never_wake.of(nodes as u64) as usize);
        deaf
    }
}

impl Sleepers {
    pub(super) fn validate(&self, farm: &Layout) -> Validation {
        require(
            self.nodes <= farm.nodes().len(),
            "sleepers.nodes",
            "must be at most the farm's nodes",
        )
    }

    pub(super) fn power(&self, farm: &Layout) -> PowerPolicy {
        let group = MachineGroup {
            names: exactly(farm.nodes().iter().rev().take(self.nodes).map(|node| &*node.name)),
            sleep: SleepDriver::Command,
            keyboard_idle: Seconds(0),
            watts: Some(self.watts),
            ..MachineGroup::default()
        };
        let tariff = Tariff { price_per_kwh: self.price_per_kwh.0, ..Tariff::default() };
        PowerPolicy {
            machines: vec![group],
            tariffs: vec![tariff],
            currency: "USD".into(),
            ..PowerPolicy::default()
        }
    }
}

impl Owners {
    pub(super) fn validate(&self, farm: &Layout, days: f64) -> Validation {
        require(self.days_a_week <= 7, "owners.days_a_week", "must be from 0 to 7")?;
        let is_sensible = (Seconds::minutes(1)..=DAY).contains(&self.mean_visit);
        require(is_sensible, "owners.mean_visit", "must be from 1m to 1d")?;
        let open_s = (self.hours.until.0 - self.hours.from.0) as f64;
        let daily = 1.0 + open_s * self.in_use.fraction() / self.mean_visit.0 as f64;
        require(
            daily * days * farm.nodes().len() as f64 <= MAX_DRAWS,
            "owners",
            "would make over 5 million visits; shorten the run or shrink the farm",
        )
    }

    /// Each visit's node, and when it begins and ends. `start` is a midnight.
    pub fn visits(
        self,
        nodes: usize,
        start: Timestamp,
        end: Timestamp,
        seed: u64,
    ) -> Vec<(usize, Timestamp, Timestamp)> {
        let (mut visits, mut random) = (Vec::new(), Stream::Owners.seeded(seed));
        for day in (0..=(end - start).0 / DAY.0)
            .filter(|day| (day + FIRST_WEEKDAY) % 7 < self.days_a_week.into())
        {
            for node in 0..nodes {
                let spans = self.day_of_visits(start + DAY * day, &mut random).into_iter();
                visits.extend(
                    spans
                        .filter(|(from, until)| from < until)
                        .map(|(from, until)| (node, from, until)),
                );
            }
        }
        visits
    }

    /// One PC's visits in one day. Visits and gaps are exponential, so a PC that is taken at opening
    /// time with the chance `in_use` is in use with that chance at every moment until closing time.
    fn day_of_visits(
        self,
        midnight: Timestamp,
        random: &mut ChaCha8Rng,
    ) -> Vec<(Timestamp, Timestamp)> {
        let (opens, closes) = (midnight + self.hours.from, midnight + self.hours.until);
        let (share, visit_s) = (self.in_use.fraction(), self.mean_visit.0 as f64);
        if share == 1.0 {
            return vec![(opens, closes)];
        }
        let (mut visits, mut at, mut is_in_use) = (Vec::new(), opens, random.random_bool(share));
        while at < closes {
            let mean_s = if is_in_use { visit_s } else { visit_s * (1.0 - share) / share };
            let until = at + Seconds(((mean_s * random.sample::<f64, _>(Exp1)) as i64).max(1));
            if is_in_use {
                visits.push((at, until.min(closes)));
            }
            (at, is_in_use) = (until, !is_in_use);
        }
        visits
    }
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = |text: &str| {
            let (hour, minute) = text.trim().split_once(':')?;
            let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
            (minute < 60).then(|| Seconds::minutes(i64::from(hour) * 60 + i64::from(minute)))
        };
        text.split_once(['-', '–'])
            .and_then(|(from, until)| Some(Hours { from: time(from)?, until: time(until)? }))
            .filter(|hours| hours.from < hours.until && hours.until <= DAY)
            .ok_or_else(|| format!("{text:?} is not a part of one day, such as \"09:00-18:00\""))
    }
}
