//! Tables with a row for each job: CSV with named columns, and sacct's output in all its forms.

mod cells;
mod columns;
mod header;
mod row;

pub use header::{Header, Layout, recognise};

use crate::collect::{Collector, MAX_RECORDS, Tally, ZONELESS_NOTE};
use crate::detect::is_title;
use crate::source::{Lines, MAX_LINE_BYTES};
use crate::{Format, Problem, TraceError};
use cells::{Cells, Separator, Splitter};
use columns::{Column, Field};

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
            table.add_row(&mut cells, row_line, line.has_end, jobs)?;
        } else if cells.bytes() > MAX_LINE_BYTES {
            break;
        }
    }
    if splitter.in_quotes() {
        return Err(Problem::OpenQuote.at(row_line));
    }
    table.finish(jobs)
}

struct Table {
    layout: Layout,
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
        let (last_job_id, steps, waiting) = Default::default();
        Self { layout, has_rows: false, last_job_id, steps, waiting }
    }

    fn add_row(
        &mut self,
        cells: &mut Cells,
        line: u64,
        has_end: bool,
        jobs: &mut Collector,
    ) -> Result<(), TraceError> {
        let is_rule = |cell: &str| cell.bytes().all(|byte| b"-+=: ".contains(&byte));
        if cells.iter().all(is_rule) || self.is_header_again(cells, line)? {
            return Ok(());
        }
        if !self.align(cells, has_end) {
            let is_comment = cells.get(0).starts_with('#');
            return if is_comment { Ok(()) } else { jobs.incomplete(line, has_end) };
        }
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
        if self.layout.position_of(Field::Submit).is_none() {
            jobs.note("No column gives the submit time, so the start time stands in for it.");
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
        let time = columns.iter().find(|column| column.field != Field::Id);
        let has = |column: &&Column| cells.iter().any(|cell| cell == column.title);
        if !time.as_ref().is_some_and(has) || columns.iter().filter(has).count() < 3 {
            return Ok(false);
        }
        let same =
            self.layout.columns.iter().all(|column| cells.get(column.position) == column.title);
        if same { Ok(true) } else { Err(Problem::SecondHeader.at(line)) }
    }

    /// Whether the row has one cell for each title, once sacct's quirks are allowed for.
    fn align(&self, cells: &mut Cells, has_end: bool) -> bool {
        let width = self.layout.titles.len();
        if let Separator::Fixed(spans) = &self.layout.separator {
            // Editors strip the padding of empty last columns.
            let is_full = spans.last().is_some_and(|span| cells.bytes() >= span.end);
            return is_full || has_end && cells.len() > 1;
        }
        if cells.len() < width + usize::from(self.layout.ends_in_separator && !has_end) {
            return false;
        }
        if cells.iter().skip(width).all(str::is_empty) {
            return true;
        }
        // sacct does not escape a bar in a job's name.
        match (&self.layout.separator, self.layout.position_of(Field::Name)) {
            (Separator::Bar, Some(name)) => {
                cells.join_surplus(name, width + usize::from(self.layout.ends_in_separator));
                true
            }
            _ => false,
        }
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
