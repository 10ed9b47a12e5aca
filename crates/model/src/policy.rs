//! What the site allows. The `[holds]` table of the config is read straight into these types.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    CloudPolicy, Hold, Limit, Megabytes, Name, PowerPolicy, Resources, Seconds, Share, Timestamp,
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
    /// Default: `true`, except on Slurm, whose own backfill usually serves.
    pub enabled: Option<bool>,
    /// [How nodes are chosen](holds.md): blocks placed by forecasts, or Nikhef's float.
    pub strategy: Strategy,
    /// A job is wide from this many cores, or from `min_memory`.
    #[serde(deserialize_with = "at_least_two")]
    #[schemars(range(min = 2))]
    pub min_cores: u32,
    /// A job is wide from this much memory, or from `min_cores`.
    #[schemars(extend("default" = "16GiB"))]
    pub min_memory: Megabytes,
    /// The free cores that holds may keep from narrow jobs; see [limits](holds.md#limits).
    ///
    /// Default: 10%, and at least two blocks.
    pub max_idle_cores: Option<Limit>,
    /// The most nodes with a hold.
    pub max_nodes: Option<Limit>,
    /// The most cores for running wide jobs, with those held for more.
    ///
    /// Default: 50%, and at least one block.
    pub max_wide_share: Option<Share>,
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
    pub const DEFAULT_WIDE_SHARE: Share = Share::percent(50.0);

    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    /// The same where nodes cannot judge each job by themselves, as only HTCondor's can.
    pub fn on_whole_hosts(&self, is_enabled_unless_set: bool) -> Self {
        let enabled = self.enabled.or(Some(is_enabled_unless_set));
        Self { enabled, backfill: false, fill_with_preemptable: false, ..self.clone() }
    }

    #[inline]
    pub fn is_wide(&self, size: Resources) -> bool {
        size.cores >= self.min_cores || u64::from(size.memory_mib) >= self.min_memory.0
    }
}

impl Default for HoldPolicy {
    fn default() -> Self {
        Self {
            enabled: None,
            strategy: Strategy::Forecast,
            min_cores: 2,
            min_memory: Megabytes(16 * 1024),
            max_idle_cores: None,
            max_nodes: None,
            max_wide_share: None,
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
