//! Lays results out as text. The wording of reasons belongs to their types, not here.

mod cycle;
mod simulation;

use std::ops::RangeBounds;

use comfy_table::{CellAlignment, Table, presets};
use polder_model::Seconds;

pub use cycle::{doubts, fates, plan, readiness, recent_actions, status};
pub use simulation::{campus, simulation};

/// Columns without borders. Those in `numeric` are set to the right.
pub fn table<const N: usize>(
    header: [&str; N],
    numeric: impl RangeBounds<usize>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// A measured time, without seconds once they no longer matter.
pub fn duration(seconds: f64) -> String {
    let seconds = if seconds < 600.0 { seconds.round() } else { (seconds / 60.0).round() * 60.0 };
    Seconds(seconds as i64).to_string()
}
