//! What the site allows. The `[holds]` table of the config is read straight into these types.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Deserializer};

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

    /// How long any freed core may wait for the scheduler, so that it is not yet polder's waste.
    pub fn match_grace(&self, match_period: Option<Seconds>) -> Seconds {
        (self.interval * 5).max(match_period.unwrap_or_default() * 2)
    }
}

/// The settings of the hold lever. A limit left unset has a default that always allows a block.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HoldPolicy {
    pub enabled: bool,
    pub strategy: Strategy,
    /// A job is wide from this many cores, or from `min_memory`.
    #[serde(deserialize_with = "at_least_two")]
    pub min_cores: u32,
    pub min_memory: Megabytes,
    pub max_idle_cores: Option<Limit>,
    pub max_nodes: Option<Limit>,
    pub max_wide_share: Option<Share>,
    pub exclude: NodePatterns,
    /// How many idle cores it is worth to spare one core of a wide job its wait.
    #[serde(deserialize_with = "positive")]
    pub urgency: f64,
    pub linger: Option<Seconds>,
    pub unused_after: Option<Seconds>,
    pub backfill: bool,
    pub fill_with_preemptable: bool,
    pub float: FloatPolicy,
}

impl HoldPolicy {
    pub const DEFAULT_IDLE_SHARE: Share = Share::percent(10.0);
    pub const DEFAULT_WIDE_SHARE: Share = Share::percent(50.0);

    #[inline]
    pub fn is_wide(&self, size: Resources) -> bool {
        size.cores >= self.min_cores || u64::from(size.memory_mib) >= self.min_memory.0
    }
}

impl Default for HoldPolicy {
    fn default() -> Self {
        Self {
            enabled: true,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Blocks sized to demand, placed and backfilled by run-time forecasts.
    Forecast,
    /// Nikhef's published mcfloat policy: whole nodes move in and out of a multi-core pool.
    Float,
}

/// The float's constants. The defaults are Nikhef's for 32-core nodes.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FloatPolicy {
    #[serde(deserialize_with = "at_least_two")]
    pub width: u32,
    /// The soft limit: no node joins the pool while this many are draining.
    pub max_draining: u32,
    /// The hard limit: above it, nodes are handed back.
    pub max_unused_cores: u32,
    pub period: Seconds,
}

impl Default for FloatPolicy {
    fn default() -> Self {
        Self { width: 8, max_draining: 7, max_unused_cores: 49, period: Seconds::minutes(10) }
    }
}

/// Shell-style patterns for node names, in any letter case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct NodePatterns(GlobSet);

impl NodePatterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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
