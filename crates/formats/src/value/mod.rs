//! Numbers, sizes, durations and dates, as programs and spreadsheets write them.

mod date;
mod local;
mod number;
mod quantity;

pub use date::moment;
pub use local::{TimeError, local_moment, show_moment, time_or_duration};
pub use number::number;
pub use quantity::{MIB_PER_BYTE, duration, memory_mib, mib_in, seconds_in};

/// What the values so far have shown about how a column is written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    decimal_mark: Option<char>,
    pub day_first: Option<bool>,
    /// A number has appeared that cannot be a spreadsheet's count of days.
    counts_seconds: bool,
    /// `12:30` is minutes and seconds.
    short_clock_is_minutes: bool,
    pub saw_zoneless_time: bool,
}

impl Style {
    /// For numbers that have not shown their decimal mark.
    pub fn assume_decimal_point(&mut self) {
        self.decimal_mark.get_or_insert('.');
    }

    /// How batch systems write, whatever the locale.
    pub fn of_programs() -> Self {
        Self { decimal_mark: Some('.'), short_clock_is_minutes: true, ..Self::default() }
    }
}

/// Why text gave no value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    Unreadable,
    /// It has two readings. Later values may settle which.
    Ambiguous {
        readings: &'static str,
        next_step: &'static str,
    },
    /// It is written in another way than earlier values.
    Inconsistent(&'static str),
}

/// Records what a value has shown, unless an earlier one showed the opposite.
fn settle<T: PartialEq>(
    known: &mut Option<T>,
    shown: T,
    conflict: &'static str,
) -> Result<(), Doubt> {
    if known.as_ref().is_some_and(|known| *known != shown) {
        return Err(Doubt::Inconsistent(conflict));
    }
    *known = Some(shown);
    Ok(())
}
