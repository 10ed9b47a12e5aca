//! Saved output of `scontrol show nodes`, and of `sinfo` where it has no header.

use anyhow::{Context, Result, ensure};
use polder_batch::expand_hostlist;
use polder_formats::slurm::{gpus, gres, mib};
use polder_model::{Name, Resources};
use serde_json::Value;

use super::state::State;

type Nodes = Vec<(Name, Resources, State)>;

/// `None` if it is neither.
pub fn saved_nodes(text: &str) -> Result<Option<Nodes>> {
    if let Ok(json) = serde_json::from_str::<Value>(text) {
        return Ok(of_json(&json));
    }
    ensure!(
        !is_slurm_conf(text),
        "this is a slurm.conf, which need not have every node or its real size; save the output of `scontrol show nodes` instead"
    );
    let records: Vec<&str> = text.split("NodeName=").skip(1).collect();
    if records.is_empty() {
        let rows = text.lines().filter(|line| !line.trim().is_empty()).map(of_sinfo_row);
        return Ok(rows
            .collect::<Option<Vec<_>>>()
            .map(|rows| rows.concat())
            .filter(|nodes| !nodes.is_empty()));
    }
    let mut nodes = Nodes::new();
    for record in records {
        // A reason or a comment comes later, and may look like a pair.
        let value = |key: &str| {
            record.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
        };
        let name = record.split_whitespace().next().unwrap_or_default();
        let cores = ["CPUEfctv", "CPUTot"].into_iter().find_map(|key| value(key)?.parse().ok());
        let cores = cores.with_context(|| {
            format!("{name:?} has no CPUTot; save the whole output of `scontrol show nodes`")
        })?;
        let state = value("State").unwrap_or_default();
        if !state.starts_with("FUTURE") {
            let size = size(cores, value("RealMemory").and_then(mib), value("Gres"));
            nodes.push((name.into(), size, State::of(state)));
        }
    }
    Ok(Some(nodes))
}

fn is_slurm_conf(text: &str) -> bool {
    const KEYS: [&str; 5] = ["clustername", "slurmctldhost", "controlmachine", "cpus", "procs"];
    let is_own = |word: &str| {
        word.split_once('=').is_some_and(|(key, value)| {
            KEYS.iter().any(|own| own.eq_ignore_ascii_case(key))
                || key.eq_ignore_ascii_case("NodeName")
                    && (value.contains('[') || value == "DEFAULT")
        })
    };
    !text.contains("CPUTot=") && text.split_whitespace().any(is_own)
}

fn size(cores: u32, memory_mib: Option<u32>, resources: Option<&str>) -> Resources {
    Resources {
        gpus: gpus(&gres(resources.unwrap_or_default())),
        ..Resources::new(cores, memory_mib.unwrap_or(0))
    }
}

/// The CPUs in sinfo's `allocated/idle/other/total`.
pub fn total_cpus(cell: &str) -> Option<u32> {
    let counts: Vec<u32> =
        cell.split('/').map(|count| count.parse().ok()).collect::<Option<_>>()?;
    counts.get(3).copied().filter(|_| counts.len() == 4)
}

/// A row that begins with the node, and has its memory right after its CPUs. Those are known by
/// their four parts, or as the first of two numbers.
fn of_sinfo_row(line: &str) -> Option<Nodes> {
    let cells: Vec<&str> = line.split(['|', ' ']).filter(|cell| !cell.is_empty()).collect();
    let (names, rest) = cells.split_first().filter(|(names, _)| {
        names.starts_with(char::is_alphabetic) && !names.contains([';', '\t', '='])
    })?;
    let plain = || match rest {
        [cpus, memory] | [cpus, memory, _] => {
            cpus.parse().ok().filter(|_| memory.parse::<u32>().is_ok()).map(|cores| (0, cores))
        }
        _ => None,
    };
    let (at, cores) = rest
        .iter()
        .enumerate()
        .find_map(|(at, cell)| Some((at, total_cpus(cell)?)))
        .or_else(plain)?;
    let is_unread = |cell: &&str| cell.parse::<u32>().is_ok();
    if total_cpus(rest[at]).is_none() && rest.get(2).is_some_and(is_unread) {
        return None;
    }
    let size = size(
        cores,
        Some(rest.get(at + 1)?.parse().ok()?),
        rest.iter().copied().find(|cell| cell.contains("gpu:")),
    );
    let names = expand_hostlist(names)
        .ok()
        .filter(|names| names.len() == 1 || total_cpus(rest[at]).is_none())?;
    let state = rest.iter().find(|cell| State::is_one(cell)).map(|cell| State::of(cell));
    Some(names.into_iter().map(|name| (name.into(), size, state.unwrap_or_default())).collect())
}

fn of_json(json: &Value) -> Option<Nodes> {
    let number = |value: &Value| value.as_u64().and_then(|number| u32::try_from(number).ok());
    // Older versions give the flags apart from the state.
    let state = |node: &Value| {
        let parts = [&node["state"], &node["state_flags"]].into_iter();
        let words =
            parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), |list| list));
        State::of(&Vec::from_iter(words.filter_map(Value::as_str)).join("+"))
    };
    let of_scontrol = |node: &Value| {
        let cores = number(&node["effective_cpus"]).or(number(&node["cpus"]))?;
        Some(vec![(
            node["name"].as_str()?.into(),
            size(cores, number(&node["real_memory"]), node["gres"].as_str()),
            state(node),
        )])
    };
    // An entry whose nodes differ says only their least and their most.
    let of_sinfo = |entry: &Value| {
        let cores = number(&entry["cpus"]["minimum"])
            .filter(|_| entry["cpus"]["minimum"] == entry["cpus"]["maximum"])?;
        let size =
            size(cores, number(&entry["memory"]["minimum"]), entry["gres"]["total"].as_str());
        entry["nodes"]["nodes"]
            .as_array()?
            .iter()
            .map(|name| Some((name.as_str()?.into(), size, state(&entry["node"]))))
            .collect()
    };
    let lists: Option<Vec<Nodes>> = match json["sinfo"].as_array() {
        Some(entries) => entries.iter().map(of_sinfo).collect(),
        None => json["nodes"].as_array()?.iter().map(of_scontrol).collect(),
    };
    Some(lists?.concat())
}
