//! Reads a row in which users' text holds the separator or a line break, as sacct prints it.
//!
//! Only a column of free text can have taken the surplus pieces. Every way to share them out is
//! tried against what the other columns must look like, and a cell is known if all ways agree.

use polder_formats::value::{Doubt, Style, duration, moment, number};

use super::columns::{Column, Field};
use crate::record::EARLIEST_UNIX_TIME;

/// Columns times surplus pieces. All of sacct's columns with 8,000 bars in a row are within it.
const MAX_STATES: usize = 1 << 20;

/// What a column's cells look like.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    JobId,
    Time,
    Duration,
    Count,
    State,
    Tres,
    Word,
    /// Anything that is one piece.
    Other,
    Text,
    Path,
    CommandLine,
}

/// By title in lower case, for columns that give nothing of a job but show where the others are.
#[rustfmt::skip]
const SHAPES: &[(Shape, &[&str])] = &[
    (Shape::Text, &["admincomment", "comment", "constraints", "container", "extra", "licenses", "stderr",
        "stdin", "stdout", "systemcomment", "wckey", "args", "arguments", "cmd", "command"]),
    (Shape::Path, &["workdir"]),
    (Shape::CommandLine, &["submitline"]),
    (Shape::Time, &["eligible"]),
    (Shape::Duration, &["cputime", "suspended", "systemcpu", "totalcpu", "usercpu"]),
    (Shape::Count, &["cputimeraw", "reqnodes"]),
    (Shape::Word, &["cluster", "derivedexitcode", "exitcode", "gid", "qos"]),
];

/// The shape of each column of a table.
#[derive(Debug)]
pub struct Shapes {
    columns: Vec<Shape>,
    is_sacct: bool,
}

impl Shapes {
    pub fn new(titles: &[String], known: &[Column], is_sacct: bool) -> Self {
        let by_title = |title: &String| {
            let listed = SHAPES.iter().find(|(_, titles)| titles.contains(&&*title.to_lowercase()));
            listed.map_or(Shape::Other, |(shape, _)| *shape)
        };
        let mut columns: Vec<_> = titles.iter().map(by_title).collect();
        for column in known {
            columns[column.position] = match column.field {
                Field::Name => Shape::Text,
                Field::Submit | Field::Start | Field::FirstStart | Field::End => Shape::Time,
                Field::RunTime if column.alias == "elapsedraw" => Shape::Count,
                Field::RunTime | Field::TotalTime => Shape::Duration,
                Field::Cores | Field::Nodes => Shape::Count,
                Field::Tres => Shape::Tres,
                Field::Id if is_sacct => Shape::JobId,
                Field::State if is_sacct => Shape::State,
                Field::Owner | Field::Group if is_sacct => Shape::Word,
                _ => Shape::Other,
            };
        }
        Self { columns, is_sacct }
    }

    pub fn has_text(&self) -> bool {
        self.columns.iter().any(|shape| shape.is_text())
    }

    /// Whether a row's first line can end before any cell that shows it to be a row.
    pub fn has_text_first(&self) -> bool {
        self.columns.iter().take_while(|shape| !shape.is_distinctive()).any(|shape| shape.is_text())
    }

    /// A cell for each column, or `None` for one that has several readings.
    pub fn align(&self, pieces: &[&str], separator: char) -> Option<Vec<Option<String>>> {
        let on_paths = [true, false].into_iter().find_map(|is_strict| {
            shifts(&self.columns, pieces, |shape, piece| {
                self.fits(shape, piece) && (!is_strict || shape.is_usual(piece))
            })
        })?;
        let cell = |column: usize| {
            let (starts, ends) = (&on_paths[column], &on_paths[column + 1]);
            let first = column + starts[0];
            if self.columns[column].is_text() {
                let text = || pieces[first..=column + ends[0]].join(&separator.to_string());
                return (starts.len() == 1 && ends.len() == 1).then(text);
            }
            let is_agreed = starts.iter().all(|shift| pieces[column + shift] == pieces[first]);
            is_agreed.then(|| pieces[first].to_owned())
        };
        Some((0..self.columns.len()).map(cell).collect())
    }

    /// Whether a line is the start of a row, and not more of the text in the row above.
    pub fn begins_row(&self, pieces: &[&str]) -> bool {
        let Some(anchor) = self.columns.iter().position(|shape| shape.is_distinctive()) else {
            return true;
        };
        let text = self.columns.iter().skip(anchor).position(|shape| shape.is_text());
        let mut head = self.columns[..text.map_or(self.columns.len(), |it| anchor + it)].to_vec();
        // A row that was cut short is still a row, and its last piece may be anything.
        if !head.iter().any(|shape| shape.is_text()) {
            head.truncate((anchor + 1).max(pieces.len().saturating_sub(1)));
        }
        if head.len() < self.columns.len() {
            head.push(Shape::Text);
        }
        shifts(&head, pieces, |shape, piece| self.fits(shape, piece)).is_some()
    }

    fn fits(&self, shape: Shape, piece: &str) -> bool {
        let cell = piece.trim();
        let style = &mut if self.is_sacct { Style::of_programs() } else { Style::default() };
        let is_missing = || matches!(cell, "None" | "Unknown" | "INVALID" | "undefined");
        let is_read = |doubt: Option<Doubt>| doubt != Some(Doubt::Unreadable);
        let begins_with_digit = cell.starts_with(|c: char| c.is_ascii_digit());
        match shape {
            Shape::Text | Shape::Path | Shape::CommandLine => true,
            _ if piece.contains('\n') => false,
            Shape::Other => true,
            Shape::Word => !cell.contains(' '),
            Shape::JobId => begins_with_digit && !cell.contains(' '),
            Shape::State => cell.is_empty() || cell.starts_with(|c: char| c.is_ascii_uppercase()),
            Shape::Tres => cell.is_empty() || cell.contains("cpu="),
            _ if is_missing() || cell.is_empty() && !self.is_sacct => true,
            Shape::Time if self.is_sacct => {
                moment(cell, None, style).is_ok_and(|time| time >= EARLIEST_UNIX_TIME)
            }
            Shape::Time => is_read(moment(cell, None, style).err()),
            Shape::Duration => {
                (cell.contains(':') || !self.is_sacct) && is_read(duration(cell, None, style).err())
            }
            Shape::Count => is_read(number(cell.trim_end_matches('K'), style).err()),
        }
    }
}

impl Shape {
    fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Path | Self::CommandLine)
    }

    fn is_distinctive(self) -> bool {
        matches!(self, Self::JobId | Self::Time | Self::Duration | Self::Count)
    }

    /// Whether a cell commonly begins so. It decides between readings that all fit.
    fn is_usual(self, piece: &str) -> bool {
        let program = || piece.split([' ', '\n']).next().and_then(|word| word.rsplit('/').next());
        match self {
            Self::Text => true,
            Self::Path => piece.is_empty() || piece.starts_with('/'),
            Self::CommandLine => {
                piece.is_empty() || matches!(program(), Some("sbatch" | "srun" | "salloc"))
            }
            _ => piece.trim() == piece,
        }
    }
}

/// For each column, and for the row's end, how many surplus pieces can lie before it in a reading
/// of the whole row. `None` if there is no reading.
fn shifts(
    columns: &[Shape],
    pieces: &[&str],
    fits: impl Fn(Shape, &str) -> bool,
) -> Option<Vec<Vec<usize>>> {
    let surplus = pieces.len().checked_sub(columns.len())?;
    if surplus.saturating_mul(columns.len()) > MAX_STATES {
        return None;
    }
    let (mut shifts, mut reached) = (Vec::new(), vec![0]);
    for (column, &shape) in columns.iter().enumerate() {
        reached.retain(|shift| fits(shape, pieces[column + shift]));
        let least = *reached.first()?;
        let next = if shape.is_text() { (least..=surplus).collect() } else { reached.clone() };
        shifts.push(std::mem::replace(&mut reached, next));
    }
    shifts.push(reached.contains(&surplus).then(|| vec![surplus])?);
    // Backwards, drop those from which the end is not reached.
    for (column, shape) in columns.iter().enumerate().rev() {
        let next = shifts[column + 1].clone();
        shifts[column].retain(|shift| match shape.is_text() {
            true => Some(shift) <= next.last(),
            false => next.binary_search(shift).is_ok(),
        });
    }
    Some(shifts)
}
