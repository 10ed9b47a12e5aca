//! Lays results out as text. The wording of reasons belongs to their types, not here.

mod advice;
mod cloud;
mod columns;
mod cost;
mod cycle;
mod drains;
mod jobs;
mod power;
pub mod sheets;
mod simulation;

use std::ops::RangeBounds;

use comfy_table::{CellAlignment, Table, presets};
use polder_model::Seconds;

pub use advice::advice;
pub use cloud::rental;
pub use cost::costs;
pub use cycle::{doubts, plan, readiness, recent_actions, status};
pub use drains::{drained, moment, rolled};
pub use jobs::{entries, job, jobs, quota, scratch_users, transfer_bar};
pub use simulation::simulation;

/// More than this would scroll the rest away; `--json` has everything.
const MAX_ROWS: usize = 40;

/// Columns without borders. Those in `numeric` are set to the right.
pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    numeric: impl RangeBounds<usize>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(Vec::from_iter(header))
        .add_rows(rows.into_iter().map(Vec::from_iter));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

pub fn duration(seconds: f64) -> String {
    Seconds::about(seconds).to_string()
}

/// A table under a title, or nothing if it has no rows.
fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    numeric: std::ops::Range<usize>,
    mut rows: Vec<[String; N]>,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let more = match rows.len().saturating_sub(MAX_ROWS) {
        0 => String::new(),
        hidden => format!("  ... and {hidden} more; --json lists them all.\n"),
    };
    rows.truncate(MAX_ROWS);
    format!("\n{title}:\n{}{more}", table(header, numeric, rows))
}
