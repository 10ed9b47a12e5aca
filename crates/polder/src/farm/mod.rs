//! Reads the farm that `--farm` gives: a list such as `96x32`, or a file.

mod slurm;
mod table;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use polder_batch::htcondor::machines_in;
use polder_batch::pbs;
use polder_formats::table::decode;
use polder_model::{Name, Resources, Snapshot};
use polder_sim::{FarmNode, Layout};

use crate::files::{MAX_SAVED_OUTPUT_MIB, read_bytes};
use crate::look::read_saved;

const FILES: &str = "a table of nodes with a column `cores`, or saved output of `condor_status -long`, `scontrol show nodes`, \
                     `sinfo -N -o \"%N %c %m %G\"` or `pbsnodes -a`";

/// What an HTCondor machine's static slots count as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StaticSlots {
    /// They do not share their cores.
    NodeEach,
    /// They sleep together.
    OneMachine,
}

pub fn read_farm(farm: &str, static_slots: StaticSlots) -> Result<Layout> {
    let (listed, file) = (farm.parse::<Layout>(), Path::new(farm));
    if listed.is_ok() || !file.exists() {
        return listed.map_err(|error| anyhow!("--farm: {error}; or name a file: {FILES}"));
    }
    let bytes = read_bytes(file, MAX_SAVED_OUTPUT_MIB)?;
    let is_packed = bytes.starts_with(b"\x1f\x8b");
    let text = decode(&bytes).or(is_packed.then(String::new));
    let text =
        text.with_context(|| format!("{farm} is not text; in a spreadsheet, save it as CSV"))?;
    let nodes = if is_packed || text.contains("MyType") {
        of_pool(&read_saved(file, None, Default::default())?, static_slots)
    } else if let Some(nodes) = slurm::saved_nodes(&text)
        .with_context(|| farm.to_owned())?
        .or_else(|| pbs::saved_nodes(&text))
    {
        named(nodes)
    } else if let Some(nodes) = table::read(&text).with_context(|| farm.to_owned())? {
        nodes
    } else if let Some(snapshot) = read_saved(file, None, Default::default())
        .ok()
        .filter(|snapshot| !snapshot.nodes.is_empty())
    {
        of_pool(&snapshot, static_slots)
    } else {
        bail!("{farm} lists no nodes that polder can read; give {FILES}")
    };
    Layout::new(nodes).with_context(|| farm.to_owned())
}

/// Leaves out what jobs do not ask for, and nodes that run none.
pub fn named(nodes: Vec<(Name, Resources)>) -> Vec<FarmNode> {
    // Slurm gives a node 1 MiB if it is told of none, and PBS's adapter the most.
    let memory = |mib: u32| if (2..u32::MAX).contains(&mib) { mib } else { 0 };
    let node = |(name, size): (Name, Resources)| FarmNode {
        name,
        size: Resources { memory_mib: memory(size.memory_mib), disk_mib: 0, ..size },
        idle_watts: None,
    };
    nodes.into_iter().filter(|(_, size)| size.cores > 0).map(node).collect()
}

fn of_pool(snapshot: &Snapshot, static_slots: StaticSlots) -> Vec<FarmNode> {
    if static_slots == StaticSlots::OneMachine {
        return named(machines_in(snapshot));
    }
    let slots = snapshot.nodes.iter().flat_map(|node| {
        let size = node.fixed_slot.unwrap_or(node.total);
        let name = move |slot| {
            if node.fixed_slot.is_some() {
                format!("{slot}@{}", node.name).into()
            } else {
                node.name.clone()
            }
        };
        (0..(node.total.cores / size.cores.max(1)).min(4096)).map(move |slot| (name(slot), size))
    });
    named(slots.collect())
}
