//! Who may run how much, and where.

use std::collections::BTreeMap;

use polder_model::{Seconds, Share};
use serde::Deserialize;

/// All names in it are plain: letters, digits and `_`.
#[derive(Clone, Debug, Default)]
pub struct SectionPolicy {
    /// The shortest first.
    pub classes: Vec<(String, Class)>,
    pub groups: BTreeMap<String, Group>,
    pub sites: BTreeMap<String, Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    /// For each core.
    pub cpu: Seconds,
    pub wall: Seconds,
    /// Of the farm's cores, for this class and all longer ones together.
    pub max_share: Option<Share>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// How much of the farm it has first pick of.
    pub share: Share,
    pub members: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    /// Its collector. The home site has none.
    pub pool: Option<String>,
}

impl SectionPolicy {
    /// The classes whose caps a section of `class` counts against.
    pub fn caps_of<'a>(&'a self, class: &str) -> Vec<&'a str> {
        let count = self.classes.iter().position(|(name, _)| name == class).map_or(0, |at| at + 1);
        let capped = self.classes[..count].iter().filter(|(_, it)| it.max_share.is_some());
        capped.map(|(name, _)| name.as_str()).collect()
    }
}
