//! A table of nodes: a spreadsheet's, or sinfo's with its header.

use anyhow::{Context, Result, bail, ensure};
use polder_batch::expand_hostlist;
use polder_formats::machines::{Column, MachineTable};
use polder_formats::slurm::{gpus, gres};
use polder_formats::table::{Row, rows};
use polder_model::Resources;
use polder_sim::{FarmNode, Layout, LayoutError};

use super::slurm::total_cpus;
use super::state::State;

const SINFO: &str = "save `sinfo -N -o \"%N %c %m %G\"` or `scontrol show nodes` instead";

/// `None` if the text has no header that is known.
pub fn read(text: &str) -> Result<Option<Vec<(FarmNode, State)>>> {
    let Some(table) = MachineTable::find(text, b",;\t| ") else {
        return Ok(of_alea(text)
            .map(|nodes| nodes.into_iter().map(|node| (node, State::Working)).collect()));
    };
    let is_state =
        |title: &String| ["state", "statecomplete", "status"].contains(&&*title.to_lowercase());
    let state_at = table.header.cells.iter().position(is_state);
    let line = table.header.line;
    let is_sinfo =
        table.header.cells.iter().any(|title| ["NODELIST", "HOSTNAMES"].contains(&&**title));
    let has_list = table.header.cells.iter().any(|title| title == "NODELIST");
    let is_wanted = |column, title: &str| match column {
        // sinfo's CORES are those of one socket, and its NODES may have several counts.
        Column::Cores | Column::Count if is_sinfo => title.starts_with("CPUS") || title == "NODES",
        Column::Name if is_sinfo => title == "NODELIST" || !has_list,
        _ => !matches!(column, Column::Mac | Column::Address | Column::Bmc | Column::Os),
    };
    let table = MachineTable::new(table, is_wanted).with_context(|| format!("line {line}"))?;
    let next_step = if is_sinfo { SINFO } else { "title one \"cores\"" };
    ensure!(
        table.title(Column::Cores).is_some(),
        "line {line}: no column gives each node's cores; {next_step}"
    );
    let mut nodes = Vec::new();
    for row in table.table.rows() {
        let listed =
            of_row(&table, &row, is_sinfo).with_context(|| format!("line {}", row.line))?;
        let state = state_at.and_then(|at| row.cells.get(at)).map(|cell| State::of(cell));
        nodes.extend(listed.into_iter().map(|node| (node, state.unwrap_or_default())));
        ensure!(nodes.len() <= 20 * Layout::MAX_NODES, LayoutError::Size);
    }
    Ok(Some(nodes))
}

fn of_row(table: &MachineTable, row: &Row, is_sinfo: bool) -> Result<Vec<FarmNode>> {
    let cell = |column| table.cell(row, column);
    let is_remark = row.cells.iter().filter(|cell| !cell.is_empty()).count() == 1
        && cell(Column::Cores).is_none_or(|cores| cores.contains(char::is_alphabetic));
    let is_sum = row
        .cells
        .iter()
        .find(|cell| !cell.is_empty())
        .is_some_and(|label| MachineTable::is_sum(label));
    let is_prose = table.table.separator == b' '
        && !is_sinfo
        && !row.cells.iter().any(|cell| cell.parse::<u32>().is_ok());
    if table.is_comment(row)?
        || is_sum
        || is_prose
        || (is_remark && !row.cells.concat().contains([',', ';', '\t', '|']))
    {
        return Ok(Vec::new());
    }
    // A column `nodes` may name them, or count them.
    let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let list = cell(Column::Name)
        .or(cell(Column::Count).filter(|nodes| !is_number(nodes)))
        .unwrap_or_default();
    let count = if cell(Column::Count).is_some_and(is_number) {
        table.count(row, Column::Count)?
    } else {
        None
    };
    let names =
        if list.contains(char::is_whitespace) { Vec::new() } else { expand_hostlist(list)? };
    let count = count.map_or(names.len().max(1), |count| count as usize);
    if count == 0 {
        return Ok(Vec::new());
    }
    let size = if is_sinfo {
        let [cpus, memory] =
            [Column::Cores, Column::Memory].map(|column| cell(column).unwrap_or("0"));
        if cpus.ends_with('+') || memory.ends_with('+') || names.len() != count {
            bail!("this row stands for nodes of several sizes, or is cut short; {SINFO}");
        }
        let cores = total_cpus(cpus).map(|total| total / count as u32).or(cpus.parse().ok());
        let (cores, memory) = cores
            .zip(memory.parse().ok())
            .with_context(|| format!("its CPUS or MEMORY is no number; {SINFO}"))?;
        Resources::new(cores, if memory > 1 { memory } else { 0 })
    } else {
        table.check_width(row)?;
        let cores = table
            .count(row, Column::Cores)?
            .context("this row gives no cores; fill them in, or remove it")?;
        Resources::new(cores, table.memory_mib(row)?.unwrap_or(0))
    };
    let gpus = table
        .count(row, Column::Gpus)?
        .unwrap_or_else(|| gpus(&gres(cell(Column::Gres).unwrap_or_default())));
    let node = FarmNode {
        size: Resources { gpus, ..size },
        idle_watts: table.idle_watts(row)?,
        ..FarmNode::default()
    };
    // With a count, one name is that of a kind of node.
    if names.len() != count {
        return Ok(vec![node; count]);
    }
    Ok(names.into_iter().map(|name| FarmNode { name: name.into(), ..node.clone() }).collect())
}

/// The Alea simulator's list, beside MetaCentrum's traces: id, name, nodes, cores, speed and KiB.
fn of_alea(text: &str) -> Option<Vec<FarmNode>> {
    let mut nodes = Vec::new();
    for row in rows(text, b'\t') {
        let [id, _, count, cores, _, kib] = &row.cells[..] else { return None };
        let [_, count, cores, kib] = [id, count, cores, kib].map(|cell| cell.parse::<u32>().ok());
        let node = FarmNode { size: Resources::new(cores?, kib? / 1024), ..FarmNode::default() };
        nodes.resize((nodes.len() + count? as usize).min(Layout::MAX_NODES + 1), node);
    }
    Some(nodes).filter(|nodes| !nodes.is_empty())
}
