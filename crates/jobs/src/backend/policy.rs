//! Who may run how much, and where.

use std::collections::BTreeMap;

use polder_model::{Seconds, Share};
use schemars::JsonSchema;
use serde::Deserialize;

/// All names in it are plain: letters, digits and `_`.
#[derive(Clone, Debug, Default)]
pub struct SectionPolicy {
    /// The shortest first.
    pub classes: Vec<(String, Class)>,
    pub groups: BTreeMap<String, Group>,
    pub sites: BTreeMap<String, Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Class {
    /// The CPU time for each core, from 1 s to 365 days.
    pub cpu: Seconds,
    /// The wall time, from 1 s to 365 days. Classes are ordered by it.
    pub wall: Seconds,
    /// [The cap](portal.md#classes-and-caps) on this class and all longer ones together, of the
    /// farm's cores.
    pub max_share: Option<Share>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// How much of the farm it has priority on. The shares add up to at most 100%.
    pub share: Share,
    /// Users' names.
    pub members: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Site {
    /// Its collector, as `HOST` or `HOST:PORT`.
    ///
    /// Default: none, for the home site.
    pub collector: Option<String>,
}

impl SectionPolicy {
    /// The classes whose caps a section of `class` counts against.
    pub fn caps_of(&self, class: &str) -> Vec<String> {
        let count = self.classes.iter().position(|(name, _)| name == class).map_or(0, |at| at + 1);
        let capped = self.classes[..count].iter().filter(|(_, it)| it.max_share.is_some());
        capped.map(|(name, _)| name.clone()).collect()
    }
}
