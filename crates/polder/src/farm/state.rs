//! What a listing says of a node's state, and which nodes therefore make up the working farm.

use polder_model::{Name, a_few, count};
use polder_sim::FarmNode;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Working,
    /// Powered down by the batch system, which wakes it for a job.
    Asleep,
    Down,
    Cloud,
}

const BUSY: [&str; 9] = [
    "alloc",
    "allocated",
    "mix",
    "mixed",
    "comp",
    "completing",
    "busy",
    "job-exclusive",
    "job-busy",
];
const CLOSED: [&str; 4] = ["drain", "drained", "offline", "fail"];
#[rustfmt::skip]
const DOWN: [&str; 9] = ["down", "not_responding", "no_respond", "state-unknown", "unresolvable",
    "future", "futr", "inval", "invalid_reg"];

impl State {
    /// Reads Slurm's states and PBS's, such as `IDLE+DRAIN`, `idle~` and `down,offline`.
    pub fn of(text: &str) -> Self {
        let text = text.to_lowercase();
        let has = |wanted: &[&str]| words(&text).any(|word| wanted.contains(&word));
        if has(&["cloud"]) {
            Self::Cloud
        } else if has(&DOWN) || text.contains('*') || has(&CLOSED) && !has(&BUSY) {
            Self::Down
        } else if has(&["powered_down", "sleep"]) || text.contains('~') {
            Self::Asleep
        } else {
            Self::Working
        }
    }

    /// Whether a cell of sinfo's is a state. A partition or a feature may be called `cloud`.
    pub fn is_one(cell: &str) -> bool {
        words(&cell.to_lowercase()).next().is_some_and(|word| {
            [&["idle"][..], &BUSY, &CLOSED, &DOWN].iter().any(|states| states.contains(&word))
        })
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['+', ',', ' ']).map(|word| word.trim_end_matches(|c: char| !c.is_alphabetic()))
}

/// Leaves out the nodes that sleep could save nothing on, and says so.
pub fn working(mut nodes: Vec<(FarmNode, State)>) -> (Vec<FarmNode>, Vec<String>) {
    let mut notes = Vec::new();
    for (state, what) in [(State::Cloud, "in a cloud"), (State::Down, "down or offline")] {
        let Some(which) = which(&nodes, state) else { continue };
        // Such a listing was saved during a downtime, or all that it has is rented.
        if nodes.iter().all(|(_, other)| *other == state) {
            notes.push(format!(
                "Every node is listed as {what}, and is counted as powered all the same."
            ));
        } else {
            notes.push(format!("Left out of the farm, as {what}: {which}."));
            nodes.retain(|(_, other)| *other != state);
        }
    }
    notes.extend(which(&nodes, State::Asleep).map(|which| {
        format!("Listed as powered down: {which}. Sleep is measured against all nodes being on, so part of its saving is yours already.")
    }));
    (nodes.into_iter().map(|(node, _)| node).collect(), notes)
}

fn which(nodes: &[(FarmNode, State)], state: State) -> Option<String> {
    let chosen = nodes.iter().filter(|(_, other)| *other == state);
    let mut names: Vec<Name> = chosen.map(|(node, _)| node.name.clone()).collect();
    if names.iter().any(|name| name.is_empty()) {
        return Some(count(names.len(), "node"));
    }
    // sinfo lists a node in each of its partitions.
    names.sort();
    names.dedup();
    (!names.is_empty()).then(|| format!("{} ({})", count(names.len(), "node"), a_few(&names)))
}
