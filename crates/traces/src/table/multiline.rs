//! Finds the lines that make one row of sacct's output, where users' text holds line breaks.

use polder_formats::Cells;

use super::columns::Field;
use super::header::Layout;
use crate::source::MAX_LINE_BYTES;

/// A script in `sbatch --wrap` is shorter.
const MAX_LINES: usize = 1000;
/// How far back the start or the end of a row is looked for.
const LINES_TRIED: usize = 16;

pub struct SplitLine {
    pub cells: Cells,
    pub number: u64,
    pub has_end: bool,
}

/// A quick test that rules out all but a few lines.
pub fn may_continue(layout: &Layout, row: &[SplitLine], line: &SplitLine) -> bool {
    let width = layout.titles.len() + layout.empty_tail;
    row.first().is_some_and(|first| first.cells.len() < width || line.cells.len() != width)
        && layout.is_sacct
        && layout.may_join_cells()
        && row.len() < MAX_LINES
        && row.iter().map(|line| line.cells.bytes()).sum::<usize>() < MAX_LINE_BYTES
}

/// Where a second row begins, if the last line shows that one does.
pub fn next_row(layout: &Layout, lines: &[SplitLine]) -> Option<usize> {
    let tries = if layout.shapes.has_text_first() { LINES_TRIED } else { 1 };
    let mut starts = (1..lines.len()).rev().take(tries);
    starts.find(|start| layout.shapes.begins_row(&joined(&lines[*start..]).pieces()))
}

/// The row that two or more of the first lines make, and the lines that are left.
pub fn join<'a>(
    layout: &Layout,
    lines: &'a [SplitLine],
) -> Option<(Vec<Option<String>>, &'a [SplitLine])> {
    (2..=lines.len()).rev().take(LINES_TRIED).find_map(|count| {
        let row = layout.align(&joined(&lines[..count]))?;
        // After a last column of names, a line is more likely damage than more of the name.
        let has_stray_line = layout.position_of(Field::Name) == Some(row.len() - 1)
            && row.last()?.as_ref().is_some_and(|name| name.contains('\n'));
        (!has_stray_line).then_some((row, &lines[count..]))
    })
}

fn joined(lines: &[SplitLine]) -> Cells {
    let mut cells = lines.first().map(|line| line.cells.clone()).unwrap_or_default();
    lines.iter().skip(1).for_each(|line| cells.continue_with(&line.cells));
    cells
}
