//! Finds the header of a table, or the columns of sacct output that has none.

use polder_formats::slurm::SACCT_COLUMNS;
use polder_formats::value::Style;
use polder_formats::{Cells, Separator};

use super::columns::{Column, Field, check, known_columns};
use super::unquoted::Shapes;
use crate::Problem;

/// Exports that are made with no header: Open XDMoD's, `sacct -c`, and the recommended one
/// without its time limit.
const HEADERLESS: [&str; 3] = [
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,\
     ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName",
    "JobID,User,JobName,Partition,NCPUS,NNodes,NodeList,State,Start,End",
    "JobID,User,Account,Partition,Submit,Start,End,Elapsed,State,AllocCPUS,AllocTRES,NodeList,JobName",
];

/// Where a table begins and what its columns are.
#[derive(Debug)]
pub struct Layout {
    /// The line of the header or, if there is none, of the first row.
    pub line: u64,
    pub has_header: bool,
    pub separator: Separator,
    /// How many empty cells follow the last column, as one does with `sacct --parsable`.
    pub empty_tail: usize,
    pub titles: Vec<String>,
    pub columns: Vec<Column>,
    pub shapes: Shapes,
    pub is_sacct: bool,
}

pub enum Header {
    Complete(Layout),
    /// It resembles the start of a table, but cannot be used.
    Faulty {
        known_columns: usize,
        problem: Problem,
    },
    None,
}

/// Judges whether a table begins at this line.
pub fn recognise(text: &str, line: u64) -> Header {
    // Wider than an export of every attribute, and it bounds the work on a file that is no table.
    const LONGEST_HEADER: usize = 64 << 10;
    if text.len() > LONGEST_HEADER {
        return Header::None;
    }
    if let Some(layout) = headerless(text, line) {
        return Header::Complete(layout);
    }
    if resembles_sacct_row(text) {
        return Header::Faulty { known_columns: 0, problem: Problem::UnknownSacctColumns };
    }
    let separators = [b' ', b'|', b'\t', b';', b','].into_iter();
    // SWF comments begin with a semicolon, and may list column names.
    let layouts = separators
        .filter(|&mark| text.contains(char::from(mark)) && (mark == b';' || !text.starts_with(';')))
        .map(|mark| {
            let separator = Separator::of(mark);
            let text = if mark == b' ' { text.trim_start_matches('#') } else { text };
            let titles = Cells::of(text, &separator).iter().map(str::to_owned).collect();
            Layout::new(line, separator, titles)
        });
    let Some(layout) = layouts.max_by_key(|layout| layout.columns.len()) else {
        return Header::None;
    };
    let known_columns = layout.columns.len();
    // Prose has words such as "name" and "user" too, but among many others.
    let is_prose = matches!(layout.separator, Separator::Quoted(b' '))
        && known_columns * 3 < layout.titles.len();
    match check(&layout.columns, layout.is_sacct) {
        Ok(()) => Header::Complete(layout),
        Err(problem) if known_columns >= 2 && !is_prose => {
            Header::Faulty { known_columns, problem }
        }
        Err(_) => Header::None,
    }
}

/// The columns that a line of dashes under a header marks out.
pub fn ruler(text: &str) -> Option<Separator> {
    if !text.contains("- -") || !text.bytes().all(|byte| b"- ".contains(&byte)) {
        return None;
    }
    let mut start = 0;
    let spans = text.split(' ').map(|dashes| {
        let span = start..start + dashes.len();
        start = span.end + 1;
        span
    });
    Some(Separator::Fixed(spans.filter(|span| !span.is_empty()).collect()))
}

impl Layout {
    pub fn new(line: u64, separator: Separator, mut titles: Vec<String>) -> Self {
        const SLURM_ONLY: [&str; 5] =
            ["jobidraw", "alloccpus", "alloctres", "reqtres", "elapsedraw"];
        let empty_tail = titles.iter().rev().take_while(|title| title.is_empty()).count();
        titles.truncate(titles.len() - empty_tail);
        let mut columns = known_columns(titles.iter().map(String::as_str));
        let is_as_printed =
            matches!(separator, Separator::Bar | Separator::Fixed(_) | Separator::Quoted(b' '));
        let is_sacct = columns.iter().any(|column| {
            SLURM_ONLY.contains(&column.alias)
                || is_as_printed && ["JobID", "NCPUS"].contains(&&*column.title)
        });
        if is_sacct && is_as_printed {
            columns.iter_mut().for_each(|column| column.style = Style::of_programs());
        }
        let shapes = Shapes::new(&titles, &columns, is_sacct);
        Self { line, has_header: true, separator, empty_tail, titles, columns, shapes, is_sacct }
    }

    /// A comma or a space may as well be part of a number or a date.
    pub fn may_join_cells(&self) -> bool {
        self.shapes.has_text() && matches!(self.separator.mark(), Some('|' | ';' | '\t'))
    }

    /// A cell for each column, from a row whose text may hold separators and line breaks. `None`
    /// stands for a cell with several readings.
    pub fn align(&self, cells: &Cells) -> Option<Vec<Option<String>>> {
        let pieces = cells.pieces();
        let empty = pieces.iter().rev().take(self.empty_tail).take_while(|it| it.trim().is_empty());
        self.shapes.align(&pieces[..pieces.len() - empty.count()], self.separator.mark()?)
    }

    pub fn position_of(&self, field: Field) -> Option<usize> {
        self.columns.iter().find(|column| column.field == field).map(|column| column.position)
    }
}

fn resembles_sacct_row(text: &str) -> bool {
    const STATES: [&str; 6] = ["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "RUNNING", "PENDING"];
    text.trim_start().starts_with(|c: char| c.is_ascii_digit())
        && (text.matches('|').count() >= 3 || text.split(' ').any(|word| STATES.contains(&word)))
}

fn headerless(text: &str, line: u64) -> Option<Layout> {
    if !text.trim_start_matches([' ', '"']).starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    // A comma comes last, since node and TRES lists are full of them.
    let mark =
        [b'|', b'\t', b';', b','].into_iter().find(|&mark| text.contains(char::from(mark)))?;
    let cells = Cells::of(text, &Separator::of(mark));
    HEADERLESS.into_iter().chain([SACCT_COLUMNS]).find_map(|titles| {
        let titles: Vec<_> = titles.split(',').map(str::to_owned).collect();
        let layout = Layout::new(line, Separator::of(mark), titles);
        let layout = Layout {
            has_header: false,
            empty_tail: usize::from(text.ends_with(char::from(mark))),
            shapes: Shapes::new(&layout.titles, &layout.columns, true),
            is_sacct: true,
            ..layout
        };
        // The same number of columns is no proof, so the values must be of the right kinds too.
        layout.align(&cells).is_some().then_some(layout)
    })
}
