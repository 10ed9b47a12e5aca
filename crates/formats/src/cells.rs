//! Splits a line of a table into cells.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

/// How the cells of a line are told apart.
#[derive(Clone, Debug)]
pub enum Separator {
    /// With CSV's quotes. A run of spaces is one separator.
    Quoted(u8),
    /// sacct's `|`, which knows no quoting.
    Bar,
    /// Positions in bytes, which is how sacct pads.
    Fixed(Vec<Range<usize>>),
}

/// The cells of one row, without their padding.
#[derive(Clone, Default)]
pub struct Cells {
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
}

pub struct Splitter {
    separator: Separator,
    /// Made when the first quote appears, since that takes longer than reading a row.
    csv: Option<Reader>,
    quote: u8,
    in_quotes: bool,
}

impl Separator {
    pub fn of(mark: u8) -> Self {
        if mark == b'|' { Self::Bar } else { Self::Quoted(mark) }
    }

    pub fn mark(&self) -> Option<char> {
        match self {
            Self::Quoted(mark) => Some(char::from(*mark)),
            Self::Bar => Some('|'),
            Self::Fixed(_) => None,
        }
    }
}

impl Splitter {
    pub fn new(separator: Separator) -> Self {
        Self { separator, csv: None, quote: b'"', in_quotes: false }
    }

    /// For cells in other quotation marks than CSV's.
    pub fn quoted_by(self, quote: u8) -> Self {
        Self { quote, ..self }
    }

    /// Splits `line` into `cells`. If a quote is still open, the row goes on in the next line.
    pub fn split(&mut self, line: &str, cells: &mut Cells) {
        let line = line.as_bytes();
        if !self.in_quotes {
            cells.text.clear();
            cells.spans.clear();
        }
        match self.separator {
            Separator::Fixed(ref spans) => {
                cells.text.extend_from_slice(line);
                let present = spans.iter().take_while(|span| span.start < line.len());
                cells.spans.extend(present.map(|span| span.start..span.end.min(line.len())));
            }
            Separator::Bar => cells.split_at(b'|', line),
            Separator::Quoted(mark) => {
                if self.in_quotes || line.contains(&self.quote) {
                    let csv = self.csv.get_or_insert_with(|| {
                        ReaderBuilder::new().delimiter(mark).quote(self.quote).build()
                    });
                    cells.read_csv(csv, line);
                    self.in_quotes = !cells.read_csv(csv, b"\n");
                } else {
                    cells.split_at(mark, line);
                }
                if mark == b' ' && !self.in_quotes {
                    cells.spans.retain(|span| !span.is_empty());
                }
            }
        }
    }

    pub fn in_quotes(&self) -> bool {
        self.in_quotes
    }
}

impl Cells {
    pub fn of(line: &str, separator: &Separator) -> Self {
        let mut cells = Self::default();
        Splitter::new(separator.clone()).split(line, &mut cells);
        cells
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether no cell has any text.
    pub fn is_empty(&self) -> bool {
        self.iter().all(str::is_empty)
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The cell at `position`, which is empty if the row is shorter.
    pub fn get(&self, position: usize) -> &str {
        let bytes = self.spans.get(position).map_or(&[][..], |span| &self.text[span.clone()]);
        // A fixed width can end inside a character.
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let is_padding =
            |c: char| c.is_whitespace() || matches!(c, '"' | '\0' | '\u{200b}' | '\u{feff}');
        let text = text.trim_matches(is_padding);
        // `'x` and `="x"` keep a spreadsheet from making a number.
        let is_guarded = text.starts_with('\'') && !text.ends_with('\'');
        text.strip_prefix("=\"").unwrap_or(&text[usize::from(is_guarded)..])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The cells with their padding.
    pub fn pieces(&self) -> Vec<&str> {
        let piece = |span: &Range<usize>| str::from_utf8(&self.text[span.clone()]);
        self.spans.iter().map(|span| piece(span).unwrap_or_default()).collect()
    }

    /// Goes on in another line, whose first cell is more of the last one here.
    pub fn continue_with(&mut self, next: &Self) {
        self.text.push(b'\n');
        let offset = self.text.len();
        self.text.extend_from_slice(&next.text);
        let mut spans = next.spans.iter().map(|span| span.start + offset..span.end + offset);
        if let Some((last, first)) = self.spans.last_mut().zip(spans.next()) {
            last.end = first.end;
        }
        self.spans.extend(spans);
    }

    fn split_at(&mut self, mark: u8, line: &[u8]) {
        self.text.extend_from_slice(line);
        let mut start = 0;
        for end in memchr::memchr_iter(mark, line).chain([line.len()]) {
            self.spans.push(start..end);
            start = end + 1;
        }
    }

    /// Returns whether the row ended.
    fn read_csv(&mut self, csv: &mut Reader, mut input: &[u8]) -> bool {
        let mut output = [0; 256];
        while !input.is_empty() {
            let (result, read, written) = csv.read_field(input, &mut output);
            input = &input[read..];
            self.text.extend_from_slice(&output[..written]);
            if let ReadFieldResult::Field { record_end } = result {
                let start = self.spans.last().map_or(0, |span| span.end);
                self.spans.push(start..self.text.len());
                if record_end {
                    return true;
                }
            }
        }
        false
    }
}

impl<'a> FromIterator<&'a str> for Cells {
    fn from_iter<I: IntoIterator<Item = &'a str>>(texts: I) -> Self {
        let mut cells = Self::default();
        for text in texts {
            cells.spans.push(cells.text.len()..cells.text.len() + text.len());
            cells.text.extend_from_slice(text.as_bytes());
        }
        cells
    }
}
