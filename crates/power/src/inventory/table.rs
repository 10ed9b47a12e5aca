//! A table with a header, which may have a title and empty rows above it.

use std::collections::BTreeMap;
use std::path::Path;

use polder_model::{ListedMachine, Mac};

use super::columns::{Column, Title};
use super::{Entry, InventoryError, Place, cells};

const MAX_ROWS_ABOVE_HEADER: usize = 50;

pub struct Layout {
    separator: u8,
    header: Row,
}

struct Row {
    line: u64,
    cells: Vec<String>,
    has_open_quote: bool,
}

/// The position and the title of each column that is read.
type Columns = BTreeMap<Column, (usize, Title)>;

impl Layout {
    /// The header is the row, split in whichever way, that names the most columns.
    pub fn find(text: &str) -> Option<Self> {
        let declared = match text.trim_start_matches('"').as_bytes() {
            [b's', b'e', b'p', b'=', separator, ..] if separator.is_ascii() => Some(*separator),
            _ => None,
        };
        let mut best = (1, None);
        for separator in declared.into_iter().chain(*b",;\t|") {
            for header in rows(text, separator).take(MAX_ROWS_ABOVE_HEADER + 1) {
                let known = header.cells.iter().filter_map(|cell| Title::of(cell)).count();
                if known > best.0 {
                    best = (known, Some(Self { separator, header }));
                }
            }
        }
        best.1
    }

    pub fn read<'a>(&self, file: &'a Path, text: &str) -> Result<Vec<Entry<'a>>, InventoryError> {
        let columns =
            self.columns().map_err(|it| Place { file, line: self.header.line }.error(it))?;
        let mut entries = Vec::new();
        for row in rows(text, self.separator).filter(|row| row.line > self.header.line) {
            let place = Place { file, line: row.line };
            let machine = self.machine(&columns, &row).map_err(|cause| place.error(cause))?;
            entries.extend(machine.map(|machine| Entry { place, machine }));
        }
        Ok(entries)
    }

    fn columns(&self) -> Result<Columns, String> {
        let cells = &self.header.cells;
        let titles = cells.iter().enumerate().filter_map(|(at, it)| Some((at, Title::of(it)?)));
        let mut titles: Vec<_> = titles.collect();
        titles.sort_by_key(|(_, title)| title.is_vague);
        let mut columns = Columns::new();
        for (at, title) in titles {
            let (first_at, first) = *columns.entry(title.column).or_insert((at, title));
            if first_at != at && first.is_vague == title.is_vague {
                return Err(format!(
                    "the columns {:?} and {:?} mean the same; rename the one to be ignored",
                    cells[first_at], cells[at]
                ));
            }
        }
        if !columns.contains_key(&Column::Name) && !columns.contains_key(&Column::Address) {
            return Err("no column names the machines; title one \"name\"".into());
        }
        Ok(columns)
    }

    /// Nothing, for a row that is not about a machine.
    fn machine(&self, columns: &Columns, row: &Row) -> Result<Option<ListedMachine>, String> {
        if row.has_open_quote {
            return Err("a quotation mark opens here and swallows later rows; close it".into());
        }
        let cell = |column| {
            let (at, _) = columns.get(&column)?;
            row.cells.get(*at).map(String::as_str).filter(|cell| !cells::is_blank(cell))
        };
        let is_comment =
            row.cells[0].starts_with('#') && Title::of(&self.header.cells[0]).is_some();
        let is_reachable =
            [Column::Mac, Column::Address, Column::Bmc].into_iter().any(|it| cell(it).is_some());
        let is_remark = !is_reachable && cell(Column::Name).is_none_or(|it| row.is_remark(it));
        if is_comment || is_remark || row.cells == self.header.cells {
            return Ok(None);
        }
        if row.cells.iter().skip(self.header.cells.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "this row has more cells than the header; put quotes around any with {:?} in it",
                char::from(self.separator)
            ));
        }
        let name = cell(Column::Name).or(cell(Column::Address));
        let name = cells::name(name.ok_or("this machine has no name; give it one")?)?;
        let mut machine = ListedMachine::default();
        machine.reach.address = name.parse().ok();
        machine.name = name;
        for (column, (at, title)) in columns {
            if let Some(cell) = cell(*column) {
                set(&mut machine, *title, cell)
                    .map_err(|cause| format!("under {:?}, {cause}", self.header.cells[*at]))?;
            }
        }
        Ok(Some(machine))
    }
}

fn set(machine: &mut ListedMachine, title: Title, cell: &str) -> Result<(), String> {
    let reach = &mut machine.reach;
    match title.column {
        Column::Name => {}
        Column::Mac => reach.mac = Some(cell.parse::<Mac>().map_err(|it| it.to_string())?),
        Column::Address => reach.address = Some(cells::address(cell)?),
        Column::Bmc => reach.bmc = Some(cells::controller(cell)?),
        Column::Cores => machine.cores = Some(cells::count(cell)?),
        Column::Memory => machine.memory_mib = Some(cells::memory_mib(cell, title.unit)?),
        Column::Gpus => machine.gpus = Some(cells::count(cell)?),
        Column::Os => machine.os = Some(cell.into()),
        Column::Watts => machine.idle_watts = Some(cells::watts(cell)?),
    }
    Ok(())
}

impl Row {
    /// A sum, or a heading or note on its own. A row that has another separator than the header
    /// is neither.
    fn is_remark(&self, name: &str) -> bool {
        let is_alone = self.cells.iter().filter(|cell| !cell.is_empty()).count() == 1;
        let has_mac = name.split([' ', ',', ';', '\t', '|']).any(|it| it.parse::<Mac>().is_ok());
        let label = name.trim_end_matches(':').to_lowercase();
        ["total", "totals", "subtotal", "grand total", "sum"].contains(&label.as_str())
            || (is_alone && name.contains(' ') && !has_mac)
    }
}

/// The rows that are not empty.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut record = csv::StringRecord::new();
    let rows = std::iter::from_fn(move || {
        let start = reader.position().clone();
        // Text in memory, with rows of any length, gives the reader nothing to fail on.
        reader.read_record(&mut record).ok().filter(|has_row| *has_row)?;
        let written = text.get(start.byte() as usize..reader.position().byte() as usize)?;
        let empty_lines = written.bytes().take_while(|byte| *byte == b'\n').count();
        Some(Row {
            line: start.line() + empty_lines as u64,
            cells: record.iter().map(|cell| unwrap(cell).to_owned()).collect(),
            has_open_quote: written.trim().contains('\n') && written.matches('"').count() % 2 == 1,
        })
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

/// Without padding, and without the `'x` or `="x"` that keeps a spreadsheet from making a number.
fn unwrap(cell: &str) -> &str {
    let cell = cell.trim_matches(|it: char| it.is_whitespace() || "\u{200b}\u{feff}".contains(it));
    let quoted = cell.trim_start_matches('=').strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    quoted.or(cell.strip_prefix('\'')).unwrap_or(cell)
}
