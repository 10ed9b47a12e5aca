//! Tells apart the static slots of one machine whose START would take different jobs.

use std::collections::BTreeSet;

use polder_classad::{Ad, Reference, Scope};

use super::attributes::is_among;
use super::empty::OF_ITS_JOB;

/// How the names begin of what differs between like slots only for the moment.
const PASSING: [&str; 16] = [
    "activ",
    "clientmachine",
    "condorloadavg",
    "consoleidle",
    "cpubusy",
    "cpuisbusy",
    "currentrank",
    "disk",
    "entered",
    "job",
    "keyboardidle",
    "lastheardfrom",
    "loadavg",
    "mycurrenttime",
    "remote",
    "state",
];

/// Takes slots of one size, and keeps their order.
pub(super) fn by_start(slots: Vec<Ad>) -> Vec<Vec<Ad>> {
    if slots.len() == 1 {
        return vec![slots];
    }
    let names = named_by_start(&slots);
    let differs = |name: &&String| slots.iter().any(|slot| slot.get(name) != slots[0].get(name));
    let is_passing = |name: &str| {
        PASSING.iter().any(|start| name.starts_with(start)) || is_among(name, &OF_ITS_JOB)
    };
    let differing: Vec<&str> =
        names.iter().filter(differs).map(String::as_str).filter(|name| !is_passing(name)).collect();
    // polder's own rule compares SlotID with PolderSlotId, and never holds a static slot.
    let is_chosen = |reference: &Reference| {
        reference.scope != Scope::Target
            && (is_among(&reference.name, &differing)
                || reference.name.eq_ignore_ascii_case("PolderSlotId"))
    };
    let mut kinds = Vec::<(_, Vec<Ad>)>::new();
    for slot in slots {
        let mut unheld = slot.clone();
        unheld.remove("PolderSlotId");
        let expressions = names.iter().filter_map(|name| Some((name, slot.get(name)?)));
        let expressions =
            expressions.filter(|(name, expr)| *name == "start" || expr.as_literal().is_none());
        let key: Vec<_> = expressions
            .map(|(_, expr)| (expr.clone(), expr.parts_naming(is_chosen, &unheld)))
            .collect();
        match kinds.iter_mut().find(|(known, _)| *known == key) {
            Some((_, alike)) => alike.push(slot),
            None => kinds.push((key, vec![slot])),
        }
    }
    kinds.into_iter().map(|(_, slots)| slots).collect()
}

/// START, and the attributes of its own slot that it depends on, in lower case.
fn named_by_start(slots: &[Ad]) -> BTreeSet<String> {
    let (mut names, mut pending) = (BTreeSet::new(), vec!["start".to_owned()]);
    while let Some(name) = pending.pop() {
        let mut definitions: Vec<_> = slots.iter().filter_map(|slot| slot.get(&name)).collect();
        if !definitions.is_empty() && names.insert(name) {
            definitions.dedup();
            let references = definitions.into_iter().flat_map(|expr| expr.references());
            let own = references.filter(|reference| reference.scope != Scope::Target);
            pending.extend(own.map(|reference| reference.name.to_ascii_lowercase()));
        }
    }
    names
}
