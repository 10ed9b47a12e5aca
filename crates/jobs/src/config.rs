//! The `[jobs]`, `[mail]` and `[scratch]` tables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::backend::{Class, Group, SectionPolicy, Site};
use bytesize::ByteSize;
use polder_model::{Megabytes, Mistake, Seconds, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::names::{check_user, is_plain};
use crate::numbers::MAX_SECTIONS;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobsConfig {
    /// The portal that `job` and `scratch` use: `https://HOST[:PORT]`, or `http://` on loopback.
    pub portal: Option<String>,
    /// A PEM file with the authority that signed the portal's certificate.
    ///
    /// Default: the system's authorities.
    pub portal_ca_file: Option<PathBuf>,
    /// For a job without `--memory`.
    #[schemars(extend("default" = "2000MiB"))]
    pub memory_per_core: Megabytes,
    /// In one job, up to 100,000.
    #[schemars(range(min = 1, max = MAX_SECTIONS))]
    pub max_sections: usize,
    /// Unfinished ones, for each user.
    pub max_jobs: usize,
    /// A job's directory, before compression.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Megabytes", extend("default" = "1GB"))]
    pub max_package: u64,
    /// A section's archive, after compression.
    #[schemars(extend("default" = "10GiB"))]
    pub max_output: Megabytes,
    /// How long [a finished job is kept](portal.md#what-is-stored); at least 1 h.
    pub keep: Seconds,
    /// Whether HTCondor [streams the logs](jobs.md#when-a-section-is-stopped) that a killed section
    /// would lose. Turn it off where the schedd forbids `stream_output`.
    pub stream_logs: bool,
    /// Limits on a section's time. Naming any replaces all three. Names have letters, digits and
    /// `_`.
    ///
    /// Default: [`small`, `medium` and `large`](jobs.md#classes-and-limits).
    pub classes: BTreeMap<String, Class>,
    /// Users who have priority on a part of the farm. Names have letters, digits and `_`.
    pub groups: BTreeMap<String, Group>,
    /// The pools that jobs may run in. Names have letters, digits, `_`, `-` and `.`.
    pub sites: BTreeMap<String, Site>,
}

impl Default for JobsConfig {
    fn default() -> Self {
        let class = |name: &str, cpu, wall, share: Option<f64>| {
            let (cpu, wall) = (Seconds::hours(cpu), Seconds::hours(wall));
            (name.to_owned(), Class { cpu, wall, max_share: share.map(Share::percent) })
        };
        Self {
            portal: None,
            portal_ca_file: None,
            memory_per_core: Megabytes(2000),
            max_sections: 20_000,
            max_jobs: 100,
            max_package: 1_000_000_000,
            max_output: Megabytes(10 << 10),
            keep: Seconds::days(30),
            stream_logs: true,
            classes: BTreeMap::from([
                class("small", 2, 4, None),
                class("medium", 8, 16, Some(90.0)),
                class("large", 24, 48, Some(60.0)),
            ]),
            groups: BTreeMap::new(),
            sites: BTreeMap::new(),
        }
    }
}

impl JobsConfig {
    pub fn policy(&self) -> SectionPolicy {
        let mut classes: Vec<_> = self.classes.clone().into_iter().collect();
        classes.sort_by_key(|(_, class)| (class.wall, class.cpu));
        SectionPolicy { classes, groups: self.groups.clone(), sites: self.sites.clone() }
    }

    pub fn validate(&self) -> Result<(), Mistake> {
        const PLAIN: &str = "the name may have only letters, digits and _";
        let is_in_range = (1..=MAX_SECTIONS).contains(&self.max_sections);
        Mistake::unless(is_in_range, "max_sections", "must be from 1 to 100000")?;
        Mistake::unless(self.memory_per_core.0 > 0, "memory_per_core", "must be above 0")?;
        Mistake::unless(self.max_output.0 < 1 << 30, "max_output", "must be below 1 PiB")?;
        Mistake::unless(self.keep >= Seconds::hours(1), "keep", "must be at least 1h")?;
        Mistake::unless(!self.classes.is_empty(), "classes", "there must be at least one")?;
        for (name, class) in &self.classes {
            let place = format!("classes.{name}");
            let is_sane = |limit| (Seconds(1)..=Seconds::days(365)).contains(&limit);
            Mistake::unless(is_plain(name, ""), &place, PLAIN)?;
            let are_sane = is_sane(class.cpu) && is_sane(class.wall);
            Mistake::unless(are_sane, &place, "cpu and wall must be from 1s to 365d")?;
        }
        for (name, group) in &self.groups {
            let place = format!("groups.{name}");
            Mistake::unless(is_plain(name, ""), &place, PLAIN)?;
            let are_users = group.members.iter().all(|member| check_user(member).is_ok());
            Mistake::unless(are_users, &format!("{place}.members"), "each must be a user's name")?;
        }
        let shares: f64 = self.groups.values().map(|group| group.share.fraction()).sum();
        Mistake::unless(shares < 1.0001, "groups", "the shares add up to more than 100%")?;
        for (name, site) in &self.sites {
            let place = format!("sites.{name}");
            Mistake::unless(
                is_plain(name, "-."),
                &place,
                "the name may have only letters, digits and _ - .",
            )?;
            let is_address = |c: char| c.is_ascii_alphanumeric() || ".-_:[]?=".contains(c);
            let is_collector = site
                .collector
                .iter()
                .all(|it| !it.is_empty() && !it.starts_with('-') && it.chars().all(is_address));
            Mistake::unless(
                is_collector,
                &format!("{place}.collector"),
                "must be HOST or HOST:PORT",
            )?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MailConfig {
    /// `smtp://HOST`, `smtp://HOST?tls=required` or `smtps://HOST`, each with an optional port.
    pub smtp: Option<String>,
    /// The SMTP login, only with TLS. Give both it and `password_file`, or neither.
    pub user: Option<String>,
    /// A file with that user's password.
    pub password_file: Option<PathBuf>,
    /// The program to use in place of `smtp`.
    ///
    /// Default: `"/usr/sbin/sendmail"`.
    pub sendmail: Option<PathBuf>,
    /// The sender.
    ///
    /// Default: `polder@` and `domain`, or else the recipient's address.
    pub from: Option<String>,
    /// Mails each summary by default, to `USER@DOMAIN`, or to a user's name that has an `@`.
    pub domain: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScratchConfig {
    /// The folders for [the portal's users](portal.md#scratch-volumes); with none, the state
    /// folder. Local and direct jobs never use them.
    pub volumes: Vec<PathBuf>,
    /// For each user.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Megabytes", extend("default" = "50GB"))]
    pub quota: u64,
    /// Exceptions, as in `{ alice = "2TB" }`.
    #[serde(deserialize_with = "bytes_by_name")]
    #[schemars(with = "BTreeMap<String, Megabytes>")]
    pub quotas: BTreeMap<String, u64>,
}

impl Default for ScratchConfig {
    fn default() -> Self {
        Self { volumes: Vec::new(), quota: 50_000_000_000, quotas: BTreeMap::new() }
    }
}

/// Exact to the byte, where [`Megabytes`] would round 50GB up.
struct Bytes(u64);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let text = String::deserialize(source)?;
        text.parse::<Megabytes>().map_err(serde::de::Error::custom)?;
        text.trim().parse().map(|size: ByteSize| Bytes(size.0)).map_err(serde::de::Error::custom)
    }
}

fn bytes<'de, D: Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    Bytes::deserialize(source).map(|size| size.0)
}

fn bytes_by_name<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<String, u64>, D::Error> {
    let sizes = BTreeMap::<String, Bytes>::deserialize(source)?;
    Ok(sizes.into_iter().map(|(name, size)| (name, size.0)).collect())
}

/// `1.5 GB`.
pub fn size_in_words(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}
