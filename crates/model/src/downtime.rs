//! Times at which a host is to run no job, and the rule by which it takes jobs until then.
//!
//! Drains, rolls and power caps all come down to this. The batch system keeps the rule by itself,
//! so it holds whatever becomes of polder.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{ClassRule, JobClass, Name, Seconds, Share, Timestamp};

/// The `[drains]` table of the config.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DrainPolicy {
    /// A draining node takes a job only if at least this share of such jobs would end in time. From 50% to
    /// 99.999%.
    #[serde(deserialize_with = "confidence")]
    #[schemars(extend("default" = "99.9%"))]
    pub confidence: Share,
}

impl Default for DrainPolicy {
    fn default() -> Self {
        Self { confidence: Share::percent(99.9) }
    }
}

fn confidence<'de, D: Deserializer<'de>>(source: D) -> Result<Share, D::Error> {
    Some(Share::deserialize(source)?)
        .filter(|share| (0.5..=0.999_991).contains(&share.fraction()))
        .ok_or_else(|| serde::de::Error::custom("must be from 50% to 99.999%"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DowntimeCause {
    Drain,
    Roll,
    Cap,
}

impl DowntimeCause {
    pub const ALL: [Self; 3] = [Self::Drain, Self::Roll, Self::Cap];

    pub fn word(self) -> &'static str {
        ["drain", "roll", "cap"][self as usize]
    }
}

impl fmt::Display for DowntimeCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Drain => "a drain",
            Self::Roll => "a roll",
            Self::Cap => "a power cap",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Downtime {
    pub from: Timestamp,
    /// Without it, until it is ended.
    pub until: Option<Timestamp>,
    pub cause: DowntimeCause,
}

impl Downtime {
    pub fn is_over(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    pub fn contains(&self, moment: Timestamp) -> bool {
        self.from <= moment && !self.is_over(moment)
    }

    /// What a host with these is closed for. A cap comes last, as it alone puts the host to sleep.
    pub fn cause_at<'a>(
        all: impl Iterator<Item = &'a Self>,
        moment: Timestamp,
    ) -> Option<DowntimeCause> {
        all.filter(|it| it.contains(moment)).map(|it| it.cause).min()
    }

    /// Whether a job that starts now, and runs for so long, keeps out of it.
    pub fn admits(&self, run_time: Seconds, now: Timestamp) -> bool {
        self.is_over(now) || now + run_time < self.from
    }

    /// As a batch system stores it, in a reservation's name or an attribute.
    pub fn label(&self) -> String {
        let cause = self.cause.word();
        format!("{cause}_{}_{}", self.from.0.max(0), self.until.map_or(0, |until| until.0.max(1)))
    }

    /// Reads a text that ends in a label, and gives too what stands before the `_` in front of it.
    pub fn from_label(text: &str) -> Option<(&str, Self)> {
        let mut parts = text.rsplitn(4, '_');
        let mut moment = || parts.next()?.parse().ok().map(Timestamp);
        let (until, from, word) = (moment()?, moment()?, parts.next()?);
        let cause = DowntimeCause::ALL.into_iter().find(|cause| cause.word() == word)?;
        let until = Some(until).filter(|until| until.0 > 0);
        Some((parts.next().unwrap_or_default(), Self { from, until, cause }))
    }
}

/// How much time each class of job must have before a downtime.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunTimes {
    pub rules: Vec<ClassRule>,
    pub others_s: Seconds,
}

impl RunTimes {
    pub fn of(&self, class: &JobClass) -> Seconds {
        let rule = self.rules.iter().find(|rule| rule.names(class));
        rule.and_then(|rule| rule.needs_s).unwrap_or(self.others_s)
    }

    pub fn longest(&self) -> Seconds {
        self.rules.iter().filter_map(|rule| rule.needs_s).fold(self.others_s, Seconds::max)
    }
}

/// All that the batch system is to keep in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Downtimes {
    /// In order of time. A host with none has had some, which are to be ended.
    pub hosts: BTreeMap<Name, Vec<Downtime>>,
    /// For each cause, in the order of [`DowntimeCause::ALL`]. An overrun costs each something else.
    pub run_times: [RunTimes; 3],
}

impl Downtimes {
    pub fn of(&self, node: &str) -> &[Downtime] {
        self.hosts.get(host_of(node)).map_or(&[], Vec::as_slice)
    }

    pub fn run_times_for(&self, cause: DowntimeCause) -> &RunTimes {
        &self.run_times[cause as usize]
    }

    /// Whether a node takes a job, which may have a time limit that is enforced. Each batch adapter
    /// must give its nodes exactly this rule.
    pub fn admits(
        &self,
        node: &str,
        method: DrainMethod,
        (class, time_limit): (&JobClass, Option<Seconds>),
        now: Timestamp,
    ) -> bool {
        self.of(node).iter().all(|downtime| {
            downtime
                .admits(method.run_time(self.run_times_for(downtime.cause), class, time_limit), now)
        })
    }
}

/// What a batch system can go by, to keep jobs out of a downtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DrainMethod {
    /// polder's forecast for the job's class, or its time limit if that is shorter.
    #[default]
    Forecast,
    /// Only the job's time limit, by a reservation.
    TimeLimit,
    /// Nothing: polder must close the whole node in time for the longest class.
    Offline,
}

impl DrainMethod {
    pub fn run_time(self, times: &RunTimes, class: &JobClass, limit: Option<Seconds>) -> Seconds {
        let limit = limit.unwrap_or(Seconds(i64::MAX));
        match self {
            Self::Forecast => times.of(class).min(limit),
            Self::TimeLimit => limit,
            Self::Offline => times.longest(),
        }
    }
}

/// The downtimes that a node shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenDowntimes {
    pub owner: Name,
    pub downtimes: Vec<Downtime>,
}

/// A command that a roll runs for one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunOrder {
    pub host: Name,
    /// A relative path. No two orders with the same are both carried out.
    pub id: Name,
    /// With none, the second look is all that is wanted.
    pub command: Vec<String>,
    pub timeout_s: Seconds,
}

/// `n1` for `n1`, HTCondor's `slot2@n1`, or PBS's vnode `n1[0]`.
pub fn host_of(node: &str) -> &str {
    let host = node.rsplit('@').next().unwrap_or(node);
    host.split('[').next().unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_label_is_read_back_after_any_owner(
            owner in "[a-z_0-9-]{1,12}",
            (from, until) in (0..i64::MAX, prop::option::of(1..i64::MAX)),
            cause in prop::sample::select(&DowntimeCause::ALL[..]),
        ) {
            let downtime = Downtime { from: Timestamp(from), until: until.map(Timestamp), cause };
            let name = format!("{owner}_{}", downtime.label());
            prop_assert_eq!(Downtime::from_label(&name), Some((&*owner, downtime)));
            let longer = name + "x";
            prop_assert_eq!(Downtime::from_label(&longer), None);
        }
    }
}
