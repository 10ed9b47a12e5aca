//! A table of machines: an inventory, or a farm to simulate.

mod columns;

use std::collections::BTreeMap;

pub use self::columns::Column;
use self::columns::Title;
use crate::table::{Row, Table};
use crate::value::{Doubt, Style, memory_mib, number};

pub struct MachineTable<'a> {
    pub table: Table<'a>,
    /// The position and the title of each column that is read.
    columns: BTreeMap<Column, (usize, Title)>,
}

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("the columns {0:?} and {1:?} mean the same; rename the one to be ignored")]
    SameColumns(String, String),
    #[error("a quotation mark opens here and swallows later rows; close it")]
    OpenQuote,
    #[error("this row has more cells than the header; put quotes around any with {0:?} in it")]
    SurplusCells(char),
    #[error("under {title:?}, {cell:?} {fault}")]
    Cell { title: String, cell: String, fault: CellFault },
}

#[derive(Debug, thiserror::Error)]
pub enum CellFault {
    #[error("is not a number")]
    NotANumber,
    #[error(
        "could have decimals or thousands; write it without the mark, or give it more or fewer than three decimals"
    )]
    Ambiguous,
    #[error("is not a whole number up to a million")]
    NotACount,
    #[error(
        "has no known unit; write it as in \"16 GB\", or title the column \"Memory (GB)\" or \"Memory (MB)\""
    )]
    NoUnit,
    #[error("comes to {0} MiB, which no machine has; check its unit")]
    NoMemorySize(f64),
}

impl From<Doubt> for CellFault {
    fn from(doubt: Doubt) -> Self {
        if doubt == Doubt::Unreadable { Self::NotANumber } else { Self::Ambiguous }
    }
}

impl<'a> MachineTable<'a> {
    pub fn find(text: &'a str, separators: &[u8]) -> Option<Table<'a>> {
        Table::find(text, separators, |cell| Title::of(cell).is_some())
    }

    /// Columns that are not `wanted` are passed over.
    pub fn new(
        table: Table<'a>,
        wanted: impl Fn(Column, &str) -> bool,
    ) -> Result<Self, TableError> {
        let cells = &table.header.cells;
        let titles = cells.iter().enumerate().filter_map(|(at, cell)| {
            Some((at, Title::of(cell).filter(|title| wanted(title.column, cell))?))
        });
        let mut titles: Vec<_> = titles.collect();
        titles.sort_by_key(|(_, title)| title.is_vague);
        let mut columns = BTreeMap::new();
        for (at, title) in titles {
            let (first_at, first) = *columns.entry(title.column).or_insert((at, title));
            if first_at != at && first.is_vague == title.is_vague {
                return Err(TableError::SameColumns(cells[first_at].clone(), cells[at].clone()));
            }
        }
        Ok(Self { table, columns })
    }

    pub fn title(&self, column: Column) -> Option<&str> {
        self.columns.get(&column).map(|(at, _)| &*self.table.header.cells[*at])
    }

    /// Nothing, for a cell that only says that nothing is known.
    pub fn cell<'r>(&self, row: &'r Row, column: Column) -> Option<&'r str> {
        const BLANKS: [&str; 13] = [
            "", "-", "--", "\u{2013}", "\u{2014}", "?", "n/a", "#n/a", "na", "none", "null",
            "(null)", "unknown",
        ];
        let cell = row.cells.get(self.columns.get(&column)?.0)?;
        (!BLANKS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))).then_some(cell)
    }

    pub fn is_comment(&self, row: &Row) -> Result<bool, TableError> {
        if row.has_open_quote {
            return Err(TableError::OpenQuote);
        }
        Ok(row.cells[0].starts_with('#') && Title::of(&self.table.header.cells[0]).is_some())
    }

    /// Whether a label is that of a row of sums.
    pub fn is_sum(label: &str) -> bool {
        let label = label.trim_end_matches(':').to_lowercase();
        ["total", "totals", "subtotal", "grand total", "sum"].contains(&label.as_str())
    }

    pub fn check_width(&self, row: &Row) -> Result<(), TableError> {
        let has_surplus =
            row.cells.iter().skip(self.table.header.cells.len()).any(|cell| !cell.is_empty());
        if has_surplus {
            Err(TableError::SurplusCells(self.table.separator.into()))
        } else {
            Ok(())
        }
    }

    pub fn count(&self, row: &Row, column: Column) -> Result<Option<u32>, TableError> {
        self.read(row, column, |cell| match number(cell, &mut Style::default())? {
            count if count.fract() == 0.0 && (0.0..=1e6).contains(&count) => Ok(count as u32),
            _ => Err(CellFault::NotACount),
        })
    }

    pub fn idle_watts(&self, row: &Row) -> Result<Option<f64>, TableError> {
        self.read(row, Column::Watts, |cell| {
            let cell = cell.to_lowercase();
            let figure = ["watts", "watt", "w"]
                .iter()
                .find_map(|unit| cell.strip_suffix(unit))
                .unwrap_or(&cell);
            let watts = number(figure.trim_end(), &mut Style::default())?;
            if (0.0..=1e6).contains(&watts) { Ok(watts) } else { Err(CellFault::NotANumber) }
        })
    }

    pub fn memory_mib(&self, row: &Row) -> Result<Option<u32>, TableError> {
        let unit = self.columns.get(&Column::Memory).and_then(|(_, title)| title.unit);
        self.read(row, Column::Memory, |cell| {
            let is_bare = unit.is_none() && !cell.ends_with(char::is_alphabetic);
            match memory_mib(cell, unit, &mut Style::default()).map(f64::round) {
                Ok(mib @ 128.0..=1e8) => Ok(mib as u32),
                Ok(mib) => Err(CellFault::NoMemorySize(mib)),
                Err(_) if is_bare => Err(CellFault::NoUnit),
                Err(doubt) => Err(doubt.into()),
            }
        })
    }

    fn read<T>(
        &self,
        row: &Row,
        column: Column,
        read: impl FnOnce(&str) -> Result<T, CellFault>,
    ) -> Result<Option<T>, TableError> {
        let Some(cell) = self.cell(row, column) else { return Ok(None) };
        let title = || self.title(column).unwrap_or_default().to_owned();
        read(cell).map(Some).map_err(|fault| TableError::Cell {
            title: title(),
            cell: cell.to_owned(),
            fault,
        })
    }
}
