//! Makes a record of one row's cells.

use polder_formats::slurm::{tres, without_id};
use polder_formats::value::{Doubt, duration, memory_mib, moment, number};

use super::columns::{Column, Field};
use crate::Problem;
use crate::error::excerpt;
use crate::record::{
    Memory, Record, group_without_owner, host_of, is_queued_status, is_slotless_universe,
};
use crate::slurm::{is_no_node, requested_memory, tres_gpus, tres_memory};

/// Reads a row, given one cell for each of `columns`, and updates what is known of their styles.
///
/// After [`Problem::Ambiguous`], the same row may be readable once later rows have been seen.
pub fn record<'a>(
    columns: &mut [Column],
    cells: impl Iterator<Item = &'a str>,
) -> Result<Record<'a>, Problem> {
    let mut row = Row::default();
    let mut ambiguity = None;
    // All dates of a file are written one way.
    let mut day_first = columns.iter().find_map(|column| column.style.day_first);
    for (column, cell) in columns.iter_mut().zip(cells) {
        column.style.day_first = day_first;
        let place = |column: &Column| (column.title.clone(), excerpt(cell));
        let outcome = row.take(column, cell);
        row.keep_text(column.field, cell, outcome.is_err());
        match outcome {
            Ok(()) | Err(Doubt::Unreadable) => {}
            Err(Doubt::Ambiguous { readings, next_step }) => {
                let (column, value) = place(column);
                ambiguity.get_or_insert(Problem::Ambiguous { column, value, readings, next_step });
            }
            Err(Doubt::Inconsistent(conflict)) => {
                let (column, value) = place(column);
                return Err(Problem::Inconsistent { column, value, conflict });
            }
        }
        day_first = column.style.day_first;
    }
    ambiguity.map_or_else(|| Ok(row.finish()), Err)
}

#[derive(Default)]
struct Row<'a> {
    record: Record<'a>,
    max_hosts: Option<f64>,
    /// Beside a run time, `walltime` is what the job asked for.
    walltime: Option<f64>,
    has_submit_column: bool,
    /// What the node list or the count of starts says, which outweighs the rest.
    was_placed: Option<bool>,
    has_blank_start: bool,
    was_cancelled: bool,
}

impl<'a> Row<'a> {
    /// Takes in one cell, unless a preferred column has given its field already.
    fn take(&mut self, column: &mut Column, cell: &'a str) -> Result<(), Doubt> {
        let Column { field, unit, ref mut style, .. } = *column;
        let record = &mut self.record;
        self.has_submit_column |= field == Field::Submit;
        if matches!(field, Field::Start | Field::FirstStart) {
            self.has_blank_start |= is_blank(cell) || cell == "0" && record.submit != Some(0);
        }
        if is_blank(cell) && field != Field::NodeList {
            return Ok(());
        }
        match field {
            Field::Id | Field::CondorId if record.id.is_empty() => record.id = cell,
            Field::Id | Field::CondorId => {}
            Field::Submit => fill(&mut record.submit, || moment(cell, unit, style))?,
            Field::Start => fill(&mut record.start, || moment(cell, unit, style))?,
            Field::FirstStart => fill(&mut record.first_start, || moment(cell, unit, style))?,
            Field::End => fill(&mut record.end, || moment(cell, unit, style))?,
            Field::RunTime => fill(&mut record.run_time, || duration(cell, unit, style))?,
            Field::TotalTime => {
                fill(&mut record.total_time, || duration(cell, unit, style))?;
                self.walltime = record.total_time.filter(|_| column.alias == "walltime");
            }
            Field::Wait => fill(&mut record.wait, || duration(cell, unit, style))?,
            Field::TimeLimit => fill(&mut record.time_limit, || duration(cell, unit, style))?,
            Field::Cores => fill(&mut record.cores, || number(cell, style))?,
            Field::Nodes => fill(&mut record.nodes, || number(cell, style))?,
            Field::MaxHosts => self.max_hosts = Some(number(cell, style)?.max(1.0)),
            Field::Gpus if !cell.contains(':') => {
                let outcome = fill(&mut record.gpus, || number(cell, style));
                record.has_unclear_gpus = outcome.is_err();
                outcome?;
            }
            Field::Gpus | Field::Gres => record.gpus = record.gpus.or(tres_gpus(cell)),
            Field::Host if record.host.is_empty() => record.host = host_of(cell),
            Field::Host => {}
            Field::Tres
            | Field::SlurmMemory
            | Field::CondorMemory
            | Field::Memory
            | Field::MemoryPerCore => {
                self.take_resources(column, cell)?;
            }
            Field::Owner if record.owner.is_empty() => record.owner = without_id(cell),
            Field::Group if record.group.is_empty() => {
                record.group = group_without_owner(cell, record.owner)
            }
            Field::Name if record.name.is_empty() => record.name = cell,
            Field::Owner | Field::Group | Field::Name => {}
            Field::CondorStatus if let Ok(status) = number(cell, style) => {
                record.unfinished |= is_queued_status(status)
            }
            Field::State | Field::CondorStatus => {
                let word = cell.split([' ', '+', '.']).next().unwrap_or(cell);
                record.unfinished |= is_any(word, &UNFINISHED);
                self.was_cancelled |= is_any(word, &["cancelled", "canceled", "ca", "removed"]);
            }
            Field::Universe => record.not_on_worker = is_slotless_universe(number(cell, style)?),
            Field::Starts => self.was_placed = Some(number(cell, style)? > 0.0),
            Field::NodeList if cell.is_empty() => {}
            Field::NodeList => (self.was_placed, record.host) = (Some(!is_no_node(cell)), cell),
        }
        Ok(())
    }

    fn keep_text(&mut self, field: Field, cell: &'a str, is_unread: bool) {
        let text = match field {
            Field::Submit => &mut self.record.submit_text,
            Field::Start | Field::FirstStart if !self.has_submit_column => {
                &mut self.record.submit_text
            }
            Field::Start | Field::End if is_unread => &mut self.record.run_time_text,
            Field::RunTime | Field::TotalTime => &mut self.record.run_time_text,
            Field::Cores => &mut self.record.cores_text,
            _ => return,
        };
        if text.is_empty() {
            *text = cell;
        }
    }

    fn take_resources(&mut self, column: &mut Column, cell: &str) -> Result<(), Doubt> {
        let record = &mut self.record;
        if column.field == Field::Tres {
            record.cores = record.cores.or_else(|| tres(cell, "cpu")?.parse().ok());
            record.nodes = record.nodes.or_else(|| tres(cell, "node")?.parse().ok());
            record.gpus = record.gpus.or_else(|| tres_gpus(cell));
        }
        if matches!(record.memory, Memory::PerJob(_) | Memory::PerCore(_)) {
            return Ok(());
        }
        let style = &mut column.style;
        let memory = match (column.field, column.unit) {
            // A fixed-width table ends a list that it has cut with a plus.
            (Field::Tres, _) if cell.ends_with('+') => Ok(Memory::Unclear),
            (Field::Tres, _) => Ok(tres_memory(cell)),
            (Field::SlurmMemory, None) => Ok(requested_memory(cell, record.nodes)),
            (Field::CondorMemory, unit) => {
                memory_mib(cell, unit.or(Some(1.0)), style).map(Memory::PerJob)
            }
            (Field::MemoryPerCore, unit) => memory_mib(cell, unit, style).map(Memory::PerCore),
            (_, unit) => memory_mib(cell, unit, style).map(Memory::PerJob),
        };
        if memory != Ok(Memory::NotGiven) {
            record.memory = memory.unwrap_or(Memory::Unclear);
        }
        memory.map(drop)
    }

    fn finish(self) -> Record<'a> {
        let mut record = self.record;
        let start = record.first_start.or(record.start);
        record.time_limit =
            record.time_limit.or(self.walltime.filter(|_| record.run_time.is_some()));
        if let Some(hosts) = self.max_hosts {
            [record.cores, record.gpus] =
                [record.cores, record.gpus].map(|each| Some(each? * hosts));
            record.nodes = Some(hosts);
            if let Memory::PerJob(mib) = &mut record.memory {
                *mib *= hosts;
            }
        }
        if !self.has_submit_column {
            record.lacks_submit = true;
            record.submit = start.or(record.end.filter(|_| self.has_blank_start));
        }
        let never_started = self.has_blank_start && start.is_none_or(|start| start == 0);
        // sacct gives a job that was cancelled in the queue the same start and end.
        record.no_sign_of_start =
            self.was_placed.map_or(never_started || self.was_cancelled, |placed| !placed);
        record
    }
}

#[rustfmt::skip]
const UNFINISHED: [&str; 11] =
    ["pending", "running", "suspended", "configuring", "completing", "idle", "held", "queued", "pd", "r", "q"];

fn fill<T>(slot: &mut Option<T>, read: impl FnOnce() -> Result<T, Doubt>) -> Result<(), Doubt> {
    if slot.is_none() {
        *slot = Some(read()?);
    }
    Ok(())
}

fn is_blank(cell: &str) -> bool {
    is_any(
        cell,
        &[
            "",
            "-",
            "-1",
            "none",
            "null",
            "(null)",
            "unknown",
            "undefined",
            "na",
            "n/a",
            "nan",
            "nat",
        ],
    )
}

fn is_any(word: &str, choices: &[&str]) -> bool {
    choices.iter().any(|choice| choice.eq_ignore_ascii_case(word))
}
