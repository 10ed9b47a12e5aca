//! Reads the ad that a site gives for a personality that no machine has had yet.

use std::path::Path;

use polder_classad::{Ad, Expr, read_ads};
use polder_model::{PersonalityPolicy, short};
use polder_process::read_small;
use polder_tools::htcondor::Fields;

use super::store::{Store, Templates};
use super::{fresh, roll};
use crate::htcondor::slots;

/// Room for the ads of 500 static slots.
const MAX_BYTES: u64 = 4 << 20;
const HOW: &str = "save the output of `condor_status -long MACHINE`";

/// The error is the cause, with the next step.
pub fn read(
    path: &Path,
    personality: &PersonalityPolicy,
    store: &mut Store,
) -> Result<Templates, String> {
    let bytes = read_small(path, MAX_BYTES).map_err(|cause| format!("{cause}; {HOW}"))?;
    let file = read_ads(&bytes).map_err(|error| error.to_string())?;
    if let Some(problem) = file.problems.first() {
        return Err(short(&problem.to_string()));
    }
    let mut ads = file.ads;
    ads.retain(|slot| !slots::is_dynamic(slot));
    for (position, slot) in ads.iter_mut().enumerate() {
        complete(slot, position, personality)?;
    }
    let mut machines = fresh::templates(ads, store).into_values();
    match (machines.next(), machines.next()) {
        (Some(templates), None) => Ok(templates),
        (None, _) => Err(format!("it holds no slot's ad; {HOW}")),
        _ => Err(format!("it holds the ads of several machines; {HOW}")),
    }
}

/// Fills in what an ad that was written by hand may leave out.
fn complete(slot: &mut Ad, position: usize, personality: &PersonalityPolicy) -> Result<(), String> {
    for (name, expected) in &personality.attributes {
        let value = roll::value_of(expected);
        match slot.get(name) {
            None => slot.insert_value(name, value),
            Some(_) if roll::is(&slot.value(name), expected) => {}
            Some(other) => {
                let (other, value) = (short(&other.to_string()), short(&value.to_string()));
                return Err(format!("its {name} is {other}, but the personality's is {value}"));
            }
        }
    }
    if slot.get("Name").is_none() {
        let host = slot.text("Machine").unwrap_or_else(|| "machine".into());
        slot.insert_value("Name", &*format!("slot{}@{host}", position + 1));
    }
    if slot.get("Requirements").is_none() {
        slot.insert("Requirements", Expr::parse("MY.Start").expect("it is valid"));
    }
    if slot.get("Start").is_none() {
        slot.insert_value("Start", true);
    }
    match slots::missing_attribute(slot) {
        Some(name) => Err(format!("its ad lacks a usable {name}; {HOW}")),
        None => Ok(()),
    }
}
