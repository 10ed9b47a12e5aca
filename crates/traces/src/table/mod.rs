//! Tables with a row for each job: CSV with named columns, and sacct's output in all its forms.

mod columns;
mod header;
mod multiline;
mod row;
mod unquoted;

pub use header::{Header, Layout, recognise};

use polder_formats::{Cells, Separator, Splitter};

use crate::collect::{Collector, MAX_RECORDS, Tally, ZONELESS_NOTE};
use crate::detect::is_title;
use crate::error::excerpt;
use crate::source::{Lines, MAX_LINE_BYTES};
use crate::{Format, Problem, SkipReason, TraceError};
use columns::{Column, Field};
use multiline::SplitLine;

pub fn read(
    layout: Layout,
    lines: &mut Lines<'_>,
    jobs: &mut Collector,
) -> Result<Format, TraceError> {
    let mut splitter = Splitter::new(layout.separator.clone());
    let mut table = Table::new(layout);
    let mut cells = Cells::default();
    let mut header = None;
    let mut row_line = 0;
    while let Some(line) = lines.next()? {
        if line.number == table.layout.line && table.layout.has_header {
            header = Some(line.text.into_owned());
            continue;
        }
        if line.number < table.layout.line && (table.layout.has_header || is_title(&line.text)) {
            continue;
        }
        if let Some(header) = header.take()
            && let Some(fixed) = header::ruler(&line.text)
        {
            let titles = Cells::of(&header, &fixed).iter().map(str::to_owned).collect();
            let layout = Layout::new(table.layout.line, fixed.clone(), titles);
            // Dashes that were not lined up with the titles are only decoration.
            if layout.columns.len() >= table.layout.columns.len() {
                splitter = Splitter::new(fixed);
                table = Table::new(layout);
            }
            continue;
        }
        if !splitter.in_quotes() {
            row_line = line.number;
        }
        splitter.split(&line.text, &mut cells);
        if !splitter.in_quotes() {
            let line = SplitLine { cells: cells.clone(), number: row_line, has_end: line.has_end };
            table.add_line(line, jobs)?;
        } else if cells.bytes() > MAX_LINE_BYTES {
            break;
        }
    }
    table.end_row(table.lines.len(), jobs)?;
    if splitter.in_quotes() {
        return Err(Problem::OpenQuote.at(row_line));
    }
    table.finish(jobs)
}

struct Table {
    layout: Layout,
    /// The last line that began a row, and those since.
    lines: Vec<SplitLine>,
    multiline_rows: Tally,
    unclear_names: Tally,
    has_rows: bool,
    last_job_id: String,
    steps: Tally,
    waiting: Waiting,
}

/// The first row with an ambiguous value, and all after it, so that they stay in order.
#[derive(Default)]
struct Waiting {
    lines: Vec<u64>,
    /// The cells of the known columns, each followed by a carriage return, which none contains.
    cells: String,
}

impl Table {
    fn new(layout: Layout) -> Self {
        let (lines, multiline_rows, unclear_names, last_job_id, steps, waiting) =
            Default::default();
        let has_rows = false;
        Self { layout, lines, multiline_rows, unclear_names, has_rows, last_job_id, steps, waiting }
    }

    fn add_line(&mut self, line: SplitLine, jobs: &mut Collector) -> Result<(), TraceError> {
        let is_header = || !matches!(self.is_header_again(&line.cells, line.number), Ok(false));
        let may_continue =
            multiline::may_continue(&self.layout, &self.lines, &line) && !is_header();
        self.lines.push(line);
        let next_row = match may_continue {
            true => multiline::next_row(&self.layout, &self.lines),
            false => Some(self.lines.len() - 1),
        };
        next_row.map_or(Ok(()), |count| self.end_row(count, jobs))
    }

    /// Reads the first `count` lines as one row, and each that is no part of it by itself.
    fn end_row(&mut self, count: usize, jobs: &mut Collector) -> Result<(), TraceError> {
        let mut lines = std::mem::take(&mut self.lines);
        let mut single = &lines[..count];
        if let Some((row, rest)) = multiline::join(&self.layout, single) {
            self.multiline_rows.add(lines[0].number);
            self.add_aligned(&row, lines[0].number, jobs)?;
            single = rest;
        }
        single.iter().try_for_each(|line| self.add_single_line(line, jobs))?;
        lines.drain(..count);
        self.lines = lines;
        Ok(())
    }

    fn add_single_line(
        &mut self,
        line: &SplitLine,
        jobs: &mut Collector,
    ) -> Result<(), TraceError> {
        let SplitLine { ref cells, number, has_end } = *line;
        let is_rule = |cell: &str| cell.bytes().all(|byte| b"-+=: ".contains(&byte));
        if cells.iter().all(is_rule) || self.is_header_again(cells, number)? {
            return Ok(());
        }
        let has_surplus = cells.len() > self.layout.titles.len() + self.layout.empty_tail;
        let is_whole = self.is_whole(cells, has_end);
        // Surplus cells that are empty may be padding, or empty columns that were pushed along.
        let is_padded = is_whole && !(self.layout.is_sacct && self.layout.may_join_cells());
        let changes_figures = |row: &[Option<String>]| {
            let mut figures = self.layout.columns.iter().filter(|column| !column.field.is_name());
            figures.any(|it| {
                row[it.position].as_deref().map(str::trim) != Some(cells.get(it.position))
            })
        };
        match has_surplus.then(|| self.layout.align(cells)).flatten() {
            Some(row) if is_padded && changes_figures(&row) => {
                jobs.skip(number, SkipReason::Ambiguous)
            }
            Some(row) if !is_padded && self.layout.may_join_cells() => {
                self.add_aligned(&row, number, jobs)
            }
            _ if is_whole => self.add_row(cells, number, jobs),
            _ if cells.get(0).starts_with('#') => Ok(()),
            _ => jobs.incomplete(number, has_end),
        }
    }

    fn add_aligned(
        &mut self,
        row: &[Option<String>],
        line: u64,
        jobs: &mut Collector,
    ) -> Result<(), TraceError> {
        let mut unclear =
            self.layout.columns.iter().filter(|column| row[column.position].is_none());
        if unclear.clone().any(|column| !column.field.is_name()) {
            return jobs.skip(line, SkipReason::Ambiguous);
        }
        if unclear.next().is_some() {
            self.unclear_names.add(line);
        }
        let cells = row.iter().map(|cell| cell.as_deref().unwrap_or("unknown")).collect();
        self.add_row(&cells, line, jobs)
    }

    fn add_row(
        &mut self,
        cells: &Cells,
        line: u64,
        jobs: &mut Collector,
    ) -> Result<(), TraceError> {
        if !std::mem::replace(&mut self.has_rows, true) && self.take_units(cells) {
            return Ok(());
        }
        if self.is_step(cells) {
            self.steps.add(line);
            return Ok(());
        }

        let columns = &mut self.layout.columns;
        let known: Vec<_> = columns.iter().map(|column| cells.get(column.position)).collect();
        match row::record(columns, known.iter().copied()) {
            Ok(record) if self.waiting.lines.is_empty() => return jobs.add(line, &record),
            Ok(_) | Err(Problem::Ambiguous { .. }) => {}
            Err(problem) => return Err(problem.at(line)),
        }
        if self.waiting.lines.len() as u64 >= MAX_RECORDS {
            return Err(Problem::TooManyJobs.at(line));
        }
        self.waiting.lines.push(line);
        self.waiting.cells.extend(known.iter().flat_map(|&cell| [cell, "\r"]));
        Ok(())
    }

    fn finish(mut self, jobs: &mut Collector) -> Result<Format, TraceError> {
        let columns = &mut self.layout.columns;
        let mut cells = self.waiting.cells.split('\r');
        for &line in &self.waiting.lines {
            let row = cells.by_ref().take(columns.len());
            jobs.add(line, &row::record(columns, row).map_err(|problem| problem.at(line))?)?;
        }

        jobs.note_tally("Job steps are not counted as jobs", &self.steps);
        jobs.note_tally("Line breaks were taken to be inside users' text", &self.multiline_rows);
        jobs.note_tally(
            "An owner, group or name is left unknown where a separator in users' text hides which it is",
            &self.unclear_names,
        );
        if self.layout.position_of(Field::Submit).is_none() {
            jobs.note("No column gives the submit time, so the start time stands in for it.");
        }
        let gives_gpus = [Field::Gpus, Field::Gres, Field::Tres]
            .into_iter()
            .any(|field| self.layout.position_of(field).is_some());
        let of_gpus = self.layout.titles.iter().find(|title| title.to_lowercase().contains("gpu"));
        if let Some(title) = of_gpus.filter(|_| !gives_gpus) {
            jobs.note(format!(
                "The column {:?} is not read, so no job has a GPU. If it counts each job's GPUs, name it gpus.",
                excerpt(title)
            ));
        }
        if self.layout.columns.iter().any(|column| column.style.saw_zoneless_time) {
            jobs.note(ZONELESS_NOTE);
        }
        Ok(if self.layout.is_sacct { Format::Sacct } else { Format::Csv })
    }

    /// Whether a row is the header of another export, joined on below the first.
    fn is_header_again(&self, cells: &Cells, line: u64) -> Result<bool, TraceError> {
        // A user may be called "user", but no value is called "submit" or "start".
        let columns = &self.layout.columns;
        let time =
            columns.iter().find(|column| !matches!(column.field, Field::Id | Field::CondorId));
        let has = |column: &&Column| cells.iter().any(|cell| cell == column.title);
        if !time.as_ref().is_some_and(has) || columns.iter().filter(has).count() < 3 {
            return Ok(false);
        }
        let same =
            self.layout.columns.iter().all(|column| cells.get(column.position) == column.title);
        if same { Ok(true) } else { Err(Problem::SecondHeader.at(line)) }
    }

    /// Whether the row has a cell for each title, and nothing in any further ones.
    fn is_whole(&self, cells: &Cells, has_end: bool) -> bool {
        let width = self.layout.titles.len();
        if let Separator::Fixed(spans) = &self.layout.separator {
            // Editors strip the padding of empty last columns.
            let is_full = spans.last().is_some_and(|span| cells.bytes() >= span.end);
            return is_full || has_end && cells.len() > 1;
        }
        cells.len() >= width + usize::from(self.layout.empty_tail > 0 && !has_end)
            && cells.iter().skip(width).all(str::is_empty)
    }

    /// Takes a row of units, such as `s` and `MB`, below the header.
    fn take_units(&mut self, cells: &Cells) -> bool {
        let columns = &mut self.layout.columns;
        let text_of = |position| cells.get(position).trim_matches(['(', ')', '[', ']']);
        let is_units =
            columns.iter().any(|column| column.field.unit(text_of(column.position)).is_some())
                && !columns.iter().any(|column| {
                    text_of(column.position).starts_with(|c: char| c.is_ascii_digit())
                });
        if is_units {
            for column in columns {
                column.unit = column.field.unit(text_of(column.position)).or(column.unit);
            }
        }
        is_units
    }

    fn is_step(&mut self, cells: &Cells) -> bool {
        let cell = |field| self.layout.position_of(field).map(|position| cells.get(position));
        let is_step_name = |name| matches!(name, "batch" | "extern" | "interactive");
        let id = cell(Field::Id).unwrap_or_default();
        if let Some((job, step)) = id.split_once('.') {
            // Other systems have dots in the ids of jobs.
            return self.layout.is_sacct || job == self.last_job_id || is_step_name(step);
        }
        id.clone_into(&mut self.last_job_id);
        // The id is absent, or was cut short before its dot. sacct gives a step no user.
        self.layout.is_sacct
            && (id.is_empty() || id.ends_with('+'))
            && cell(Field::Owner)
                .map_or_else(|| cell(Field::Name).is_some_and(is_step_name), str::is_empty)
    }
}
