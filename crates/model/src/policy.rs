//! What the site allows. The `[holds]` table of the config is read straight into these types.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Calendar, CloudPolicy, DrainPolicy, Hold, Limit, Megabytes, Name, PowerPolicy, Resources,
    Seconds, Share, Timestamp,
};

/// Everything that the planner is told, apart from what it sees and remembers.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The name on this installation's holds.
    pub owner: Name,
    /// The time between cycles.
    pub interval: Seconds,
    pub holds: HoldPolicy,
    pub power: PowerPolicy,
    pub cloud: CloudPolicy,
    pub drains: DrainPolicy,
}

impl Policy {
    pub const DEFAULT_INTERVAL: Seconds = Seconds(30);

    /// How long a hold lasts unless it is renewed.
    pub fn lease(&self) -> Seconds {
        self.interval * 20
    }

    /// Whether a hold is at its end anyway, so that to replace it takes nothing away.
    pub fn lapses_soon(&self, hold: &Hold, now: Timestamp) -> bool {
        hold.until - now <= self.interval * 2
    }

    pub fn linger(&self) -> Seconds {
        self.holds.linger.unwrap_or(self.interval * 10)
    }

    /// How long a free block may go unused, given the time between the scheduler's cycles.
    pub fn unused_after(&self, match_period: Option<Seconds>) -> Seconds {
        let default = (self.interval * 20).max(match_period.unwrap_or_default() * 3);
        self.holds.unused_after.unwrap_or(default)
    }

    /// How long the cores of a wide job that has ended may wait for the next. Any freed core waits
    /// that long for the scheduler, so they are not yet polder's waste.
    pub fn handover_time(&self, match_period: Option<Seconds>) -> Seconds {
        self.interval.max(match_period.unwrap_or_default()) * 2
    }

    /// How long a change may take to show in the pool, and the scheduler to act on it.
    pub fn match_grace(&self, match_period: Option<Seconds>) -> Seconds {
        (self.interval * 5).max(match_period.unwrap_or_default() * 2)
    }
}

/// The settings of the hold lever. A limit left unset has a default that always allows a block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HoldPolicy {
    /// `false` releases every hold and places none. On PBS, holds also need [two
    /// properties](#pbs).
    ///
    /// Default: `true`, except on Slurm, whose own backfill is usually enough.
    pub enabled: Option<bool>,
    /// [How nodes are chosen](holds.md): blocks placed by forecasts, or Nikhef's float.
    pub strategy: Strategy,
    /// No job of fewer cores gets a hold for its cores.
    #[serde(deserialize_with = "at_least_two")]
    #[schemars(range(min = 2))]
    pub min_cores: u32,
    /// A job gets a hold for its memory from this much.
    ///
    /// Default: wherever smaller jobs keep memory short.
    pub min_memory: Option<Megabytes>,
    /// No job gets a hold until it has waited this long.
    pub min_wait: Seconds,
    /// The free cores that holds may keep from narrow jobs; see [limits](holds.md#limits).
    ///
    /// Default: 10%, and at least two blocks.
    pub max_idle_cores: Option<Limit>,
    /// The most nodes with a hold.
    pub max_nodes: Option<Limit>,
    /// The most cores for running wide jobs, with those held for more.
    ///
    /// Default: only [fair share](holds.md#fair-share) limits them.
    pub max_wide_share: Option<Share>,
    /// [Further limits](holds.md#limits), by group, by node and by calendar.
    #[serde(deserialize_with = "not_too_many")]
    pub limits: Vec<HoldLimit>,
    /// Nodes never to hold.
    #[schemars(extend("default" = []))]
    pub exclude: NodePatterns,
    /// How many idle cores it is worth to spare one core of a wide job its wait. Higher starts wide
    /// jobs sooner, and leaves more cores idle.
    #[serde(deserialize_with = "positive")]
    #[schemars(range(min = 0.001, max = 1000))]
    pub urgency: f64,
    /// How long blocks are kept when no job waits for them.
    ///
    /// Default: 10 intervals.
    pub linger: Option<Seconds>,
    /// How long a free block may go unused while a job waits.
    ///
    /// Default: 20 intervals, or 3 negotiation cycles if longer.
    pub unused_after: Option<Seconds>,
    /// Let jobs that should end in time use held cores.
    pub backfill: bool,
    /// Let preemptable jobs use held cores too, and vacate those jobs.
    pub fill_with_preemptable: bool,
    /// The constants of `strategy = "float"`.
    pub float: FloatPolicy,
}

impl HoldPolicy {
    pub const DEFAULT_IDLE_SHARE: Share = Share::percent(10.0);
    pub const MAX_LIMITS: usize = 64;
    /// Where the site gives none, this sorts jobs into wide and narrow for figures and charts.
    const MUCH_MEMORY: Megabytes = Megabytes(16 * 1024);

    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    /// The same where nodes cannot judge each job by themselves, as only HTCondor's can.
    pub fn on_whole_hosts(&self, is_enabled_unless_set: bool) -> Self {
        let enabled = self.enabled.or(Some(is_enabled_unless_set));
        Self { enabled, backfill: false, fill_with_preemptable: false, ..self.clone() }
    }

    /// For figures and charts. The planner judges each job by those that it competes with.
    #[inline]
    pub fn is_wide(&self, size: Resources) -> bool {
        size.cores >= self.min_cores
            || u64::from(size.memory_mib) >= self.min_memory.unwrap_or(Self::MUCH_MEMORY).0
    }
}

impl Default for HoldPolicy {
    fn default() -> Self {
        Self {
            enabled: None,
            strategy: Strategy::Forecast,
            min_cores: 2,
            min_memory: None,
            min_wait: Seconds(0),
            max_idle_cores: None,
            max_nodes: None,
            max_wide_share: None,
            limits: Vec::new(),
            exclude: NodePatterns::default(),
            urgency: 0.25,
            linger: None,
            unused_after: None,
            backfill: true,
            fill_with_preemptable: false,
            float: FloatPolicy::default(),
        }
    }
}

/// A limit on the holds that meet all of its conditions.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldLimit {
    /// The most cores in blocks that no job has taken yet. With 0, nothing is held.
    pub max_cores: Limit,
    /// For the jobs of these accounting groups, Slurm accounts or PBS queues, and their subgroups.
    ///
    /// Default: all jobs.
    #[serde(default)]
    pub groups: Vec<String>,
    /// On these nodes.
    ///
    /// Default: all nodes.
    #[serde(default)]
    pub nodes: NodePatterns,
    /// At these times.
    ///
    /// Default: always.
    pub calendar: Option<Calendar>,
}

impl HoldLimit {
    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.calendar.as_ref().is_none_or(|calendar| calendar.contains(now))
    }

    pub fn covers_node(&self, name: &str) -> bool {
        self.nodes.is_empty() || self.nodes.matches(name)
    }

    pub fn covers_group(&self, group: &str) -> bool {
        let mut lineage =
            std::iter::successors(Some(group), |group| Some(group.rsplit_once('.')?.0));
        self.groups.is_empty()
            || lineage.any(|group| self.groups.iter().any(|name| name.eq_ignore_ascii_case(group)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Blocks sized to demand, placed and backfilled by run-time forecasts.
    Forecast,
    /// Nikhef's published mcfloat policy: whole nodes move in and out of a multi-core pool.
    Float,
}

/// The float's constants. The defaults are Nikhef's for 32-core nodes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FloatPolicy {
    /// The cores of the jobs that the pool takes.
    #[serde(deserialize_with = "at_least_two")]
    #[schemars(range(min = 2))]
    pub width: u32,
    /// The soft limit: no node joins the pool while this many are draining. Nikhef used 16 on
    /// 8-core nodes.
    pub max_draining: u32,
    /// The hard limit: above it, nodes are handed back.
    pub max_unused_cores: u32,
    /// The time between the float's steps.
    pub period: Seconds,
}

impl Default for FloatPolicy {
    fn default() -> Self {
        Self { width: 8, max_draining: 7, max_unused_cores: 49, period: Seconds::minutes(10) }
    }
}

/// Shell-style patterns for node names, in any letter case.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>", title = "patterns")]
pub struct NodePatterns(GlobSet);

impl NodePatterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The pattern that matches just this name.
    pub fn escape(name: &str) -> String {
        globset::escape(name).replace(|c: char| c.is_whitespace() || c == ',' || c == '\\', "?")
    }

    /// Whether a pattern matches the name, its host (after any `slot1@`), or the host's first label.
    pub fn matches(&self, name: &str) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let host = name.rsplit('@').next().unwrap_or(name);
        let label = host.split('.').next().unwrap_or(host);
        [name, host, label].iter().any(|form| self.0.is_match(form))
    }
}

impl TryFrom<Vec<String>> for NodePatterns {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            // Such a pattern would match nothing, and leave a node unprotected without a word.
            if pattern.contains(char::is_whitespace)
                || (pattern.contains(',') && !pattern.contains('{'))
            {
                return Err(format!(
                    "{pattern:?} is not one name; write a list such as [\"a\", \"b*\"]"
                ));
            }
            let glob = GlobBuilder::new(pattern).case_insensitive(true).build();
            set.add(glob.map_err(|error| error.to_string())?);
        }
        set.build().map(NodePatterns).map_err(|error| error.to_string())
    }
}

fn at_least_two<'de, D: Deserializer<'de>>(source: D) -> Result<u32, D::Error> {
    match u32::deserialize(source)? {
        cores @ 2.. => Ok(cores),
        _ => Err(serde::de::Error::custom("must be 2 or more; single-core jobs need no hold")),
    }
}

fn not_too_many<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<HoldLimit>, D::Error> {
    let most = HoldPolicy::MAX_LIMITS;
    Some(Vec::deserialize(source)?).filter(|limits| limits.len() <= most).ok_or_else(|| {
        serde::de::Error::custom(format!("may have at most {most} entries; merge some"))
    })
}

fn positive<'de, D: Deserializer<'de>>(source: D) -> Result<f64, D::Error> {
    match f64::deserialize(source)? {
        number if (0.001..=1000.0).contains(&number) => Ok(number),
        _ => Err(serde::de::Error::custom("must be from 0.001 to 1000")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_any_form_of_a_nodes_name() {
        let patterns = NodePatterns::try_from(vec!["GPU*".to_owned(), "n1".to_owned()]).unwrap();
        for name in ["gpu07.example.org", "slot2@gpu07.example.org", "n1.example.org"] {
            assert!(patterns.matches(name), "{name}");
        }
        assert!(!patterns.matches("n10.example.org"));
        assert!(NodePatterns::try_from(vec!["n1, n2".to_owned()]).is_err());
    }
}
