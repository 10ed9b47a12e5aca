//! Reads the farm that `--farm` gives: a list such as `96x32`, or a file.

mod slurm;
mod state;
mod table;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use polder_batch::htcondor::machines_in;
use polder_batch::pbs;
use polder_formats::table::decode;
use polder_model::{CannotHold, Name, Resources, Snapshot};
use polder_sim::{FarmNode, Layout};

use self::state::State;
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

/// Every node that is listed, whatever its state.
pub fn read_farm(farm: &str, static_slots: StaticSlots) -> Result<Layout> {
    let Some(file) = file_of(farm) else { return of_list(farm) };
    let nodes = read_file(file, farm, static_slots)?.into_iter().map(|(node, _)| node);
    Layout::new(nodes.collect()).with_context(|| farm.to_owned())
}

/// The site's own machines that are in service, with notes on the rest.
pub fn read_working_farm(farm: &str) -> Result<(Layout, Vec<String>)> {
    let Some(file) = file_of(farm) else { return Ok((of_list(farm)?, Vec::new())) };
    let (nodes, notes) = state::working(read_file(file, farm, StaticSlots::OneMachine)?);
    Ok((Layout::new(nodes).with_context(|| farm.to_owned())?, notes))
}

fn file_of(farm: &str) -> Option<&Path> {
    Some(Path::new(farm)).filter(|file| farm.parse::<Layout>().is_err() && file.exists())
}

fn of_list(farm: &str) -> Result<Layout> {
    farm.parse().map_err(|error| anyhow!("--farm: {error}; or name a file: {FILES}"))
}

fn read_file(file: &Path, farm: &str, static_slots: StaticSlots) -> Result<Vec<(FarmNode, State)>> {
    let of_pool = |snapshot: &Snapshot| {
        let offline = offline_machines(snapshot);
        let with_state = |node: FarmNode| {
            let state = if offline.contains(&*node.name) { State::Asleep } else { State::Working };
            (node, state)
        };
        of_pool(snapshot, static_slots).into_iter().map(with_state).collect()
    };
    let of_pbs = |(name, size, state): (_, _, String)| (name, size, State::of(&state));
    let bytes = read_bytes(file, MAX_SAVED_OUTPUT_MIB)?;
    let text = decode(&bytes)
        .with_context(|| format!("{farm} is not text; in a spreadsheet, save it as CSV"))?;
    let nodes = if text.contains("MyType") {
        of_pool(&read_saved(file, None, Default::default())?)
    } else if let Some(nodes) = slurm::saved_nodes(&text)
        .with_context(|| farm.to_owned())?
        .or_else(|| Some(pbs::saved_nodes(&text)?.into_iter().map(of_pbs).collect()))
    {
        nodes
            .into_iter()
            .filter_map(|(name, size, state)| Some((node(name, size)?, state)))
            .collect()
    } else if let Some(nodes) = table::read(&text).with_context(|| farm.to_owned())? {
        nodes
    } else if let Some(snapshot) = read_saved(file, None, Default::default())
        .ok()
        .filter(|snapshot| !snapshot.nodes.is_empty())
    {
        of_pool(&snapshot)
    } else {
        bail!("{farm} lists no nodes that polder can read; give {FILES}")
    };
    Ok(nodes)
}

pub fn named(nodes: Vec<(Name, Resources)>) -> Vec<FarmNode> {
    nodes.into_iter().filter_map(|(name, size)| node(name, size)).collect()
}

/// Leaves out what jobs do not ask for, and a node that runs none.
fn node(name: Name, size: Resources) -> Option<FarmNode> {
    // Slurm gives a node 1 MiB if it is told of none, and PBS's adapter the most.
    let memory_mib = if (2..u32::MAX).contains(&size.memory_mib) { size.memory_mib } else { 0 };
    let size = Resources { memory_mib, disk_mib: 0, ..size };
    (size.cores > 0).then_some(FarmNode { name, size, idle_watts: None })
}

/// HTCondor keeps an offline ad for a machine that hibernates.
fn offline_machines(snapshot: &Snapshot) -> HashSet<&str> {
    let offline = snapshot.nodes.iter().filter(|node| {
        matches!(&node.barrier, Some(CannotHold::Closed { state }) if state.contains("offline"))
    });
    offline.filter_map(|node| node.name.rsplit('@').next()).collect()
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
