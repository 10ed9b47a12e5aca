//! A table with a header, as a spreadsheet saves it: with any separator, and perhaps a title and
//! empty rows above.

use crate::{Cells, Separator, Splitter};

const MAX_ROWS_ABOVE_HEADER: usize = 50;

pub struct Table<'a> {
    text: &'a str,
    pub separator: u8,
    pub header: Row,
}

pub struct Row {
    /// Where it begins, counted from 1.
    pub line: u64,
    pub cells: Vec<String>,
    /// A quotation mark opens in it, and swallows the rest of the text.
    pub has_open_quote: bool,
}

/// Text as any editor saves it, with plain line ends. `None` if it is no text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    (!text.contains('\0')).then_some(text)
}

impl<'a> Table<'a> {
    /// The header is the row, split by whichever of `separators`, with the most known titles, and
    /// at least two.
    pub fn find(text: &'a str, separators: &[u8], is_title: impl Fn(&str) -> bool) -> Option<Self> {
        Self::find_among(text, separators, 2, is_title)
    }

    /// The same, for a header with at least `least` known titles.
    pub fn find_among(
        text: &'a str,
        separators: &[u8],
        least: usize,
        is_title: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let declared = match text.trim_start_matches('"').as_bytes() {
            [b's', b'e', b'p', b'=', separator, ..] if separator.is_ascii() => Some(*separator),
            _ => None,
        };
        let mut best = (least.saturating_sub(1), None);
        for separator in declared.into_iter().chain(separators.iter().copied()) {
            for header in rows(text, separator).take(MAX_ROWS_ABOVE_HEADER + 1) {
                let known = header.cells.iter().filter(|cell| is_title(cell)).count();
                // Split at its spaces, a title's prose or another table's header has known words too.
                let is_prose = separator == b' '
                    && (best.1.is_some()
                        || header.cells.iter().any(|cell| cell.contains([',', ';', '|', '\t'])));
                if known > best.0
                    && (!is_prose
                        || best.1.as_ref().is_some_and(|table: &Self| table.separator == b' '))
                {
                    best = (known, Some(Self { text, separator, header }));
                }
            }
        }
        best.1
    }

    /// Those below the header, but for empty ones, rules and the header's repeats.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.body(rows(self.text, self.separator), 1)
    }

    /// The same, for cells that are passed on as text: their own quotation marks stay, and a lone
    /// sign is no rule.
    pub fn exact_rows(&self) -> impl Iterator<Item = Row> {
        let exact = |cells: &Cells| {
            let cell = |(piece, tidied): (&str, &str)| {
                // Quotes after a space, and a spreadsheet's `="007"`, are not the cell's own.
                let is_wrapped = [" \"", "=\""].iter().any(|start| piece.starts_with(start));
                let is_padding =
                    |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
                if is_wrapped { tidied } else { piece.trim_matches(is_padding) }.to_owned()
            };
            cells.pieces().into_iter().zip(cells.iter()).map(cell).collect()
        };
        self.body(read_rows(self.text, self.separator, exact), 3)
    }

    fn body(
        &self,
        rows: impl Iterator<Item = Row>,
        rule_bytes: usize,
    ) -> impl Iterator<Item = Row> {
        let is_rule = move |row: &Row| {
            row.cells.iter().all(|cell| cell.bytes().all(|byte| b"-+=: ".contains(&byte)))
                && row.cells.iter().any(|cell| cell.len() >= rule_bytes)
        };
        rows.filter(move |row| {
            row.line > self.header.line && row.cells != self.header.cells && !is_rule(row)
        })
    }
}

/// The rows that are not empty.
pub fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    read_rows(text, separator, |cells| cells.iter().map(str::to_owned).collect())
}

fn read_rows(
    text: &str,
    separator: u8,
    read: fn(&Cells) -> Vec<String>,
) -> impl Iterator<Item = Row> {
    let (mut splitter, mut cells) = (Splitter::new(Separator::Quoted(separator)), Cells::default());
    let mut lines = (1..).zip(text.lines());
    let rows = std::iter::from_fn(move || {
        let (line, text) = lines.next()?;
        splitter.split(text, &mut cells);
        while splitter.in_quotes()
            && let Some((_, more)) = lines.next()
        {
            splitter.split(more, &mut cells);
        }
        Some(Row { line, cells: read(&cells), has_open_quote: splitter.in_quotes() })
    });
    rows.filter(|row| row.has_open_quote || row.cells.iter().any(|cell| !cell.is_empty()))
}
