//! Reads the slots, and on a large pool only those whose ads have changed since the last cycle.
//!
//! The collector stamps each ad as it arrives. A listing of the stamps costs it and the tool a sixth
//! of what the ads do, and most ads are minutes old.

use std::collections::BTreeSet;

use polder_classad::{Ad, Ads};
use polder_model::{Name, Timestamp};
use polder_process::CallError;
use polder_tools::htcondor::{Fields, Tools};

use super::slots::NOT_DYNAMIC;

/// Below this, a second query costs more than it saves.
const FEWEST_SLOTS: usize = 500;
/// An ad that is advertised by hand may bring its old stamp along.
const MOST_READS_OF_CHANGES: u32 = 20;
/// The collector itself sets the last two when an ad expires.
const STAMP: [&str; 4] = ["Name", "LastHeardFrom", "Offline", "Absent"];

type Stamp = (Option<Name>, Option<Timestamp>, [bool; 2]);

#[derive(Default)]
pub(super) struct SlotCache {
    attributes: BTreeSet<String>,
    ads: Vec<Ad>,
    /// The newest of their stamps. An ad with that one may have been replaced within the same second.
    sure_before: Option<Timestamp>,
    reads_of_changes: u32,
}

impl SlotCache {
    /// Every slot that is not dynamic.
    pub fn read(&mut self, tools: &Tools, attributes: BTreeSet<&str>) -> Result<Ads, CallError> {
        let query = |constraint: &str| {
            tools
                .status(["-constraint", constraint])
                .only(attributes.iter().copied().chain(STAMP))
                .ads()
        };
        let Self { attributes: earlier, ads: mut kept, sure_before, reads_of_changes } =
            std::mem::take(self);
        let is_usable = kept.len() >= FEWEST_SLOTS
            && reads_of_changes < MOST_READS_OF_CHANGES
            && earlier.iter().eq(attributes.iter());
        let answer = match sure_before.filter(|_| is_usable) {
            None => query(NOT_DYNAMIC)?,
            Some(sure_before) => {
                let listed = tools.status(["-constraint", NOT_DYNAMIC]).only(STAMP).ads()?.ads;
                let (listed, known): (BTreeSet<_>, BTreeSet<_>) =
                    (listed.iter().map(stamp).collect(), kept.iter().map(stamp).collect());
                let changed =
                    listed.difference(&known).map(|(_, heard, _)| heard.unwrap_or_default());
                let since = changed.fold(sure_before, Timestamp::min);
                let mut fresh =
                    query(&format!("{NOT_DYNAMIC} && (LastHeardFrom ?: 0) >= {}", since.0))?;
                let replaced: BTreeSet<_> = fresh.ads.iter().map(identity).collect();
                kept.retain(|slot| {
                    let stamp = stamp(slot);
                    stamp.1.is_some_and(|heard| heard < since)
                        && listed.contains(&stamp)
                        && !replaced.contains(&identity(slot))
                });
                fresh.ads.append(&mut kept);
                fresh
            }
        };
        *self = Self {
            attributes: attributes.iter().map(|name| (*name).to_owned()).collect(),
            sure_before: answer.ads.iter().filter_map(|slot| slot.time("LastHeardFrom")).max(),
            ads: answer.ads.clone(),
            reads_of_changes: if is_usable { reads_of_changes + 1 } else { 0 },
        };
        Ok(answer)
    }
}

fn stamp(slot: &Ad) -> Stamp {
    (
        slot.text("Name"),
        slot.time("LastHeardFrom"),
        ["Offline", "Absent"].map(|name| slot.is_true(name)),
    )
}

fn identity(slot: &Ad) -> [Option<Name>; 2] {
    ["Name", "MyAddress"].map(|name| slot.text(name))
}
