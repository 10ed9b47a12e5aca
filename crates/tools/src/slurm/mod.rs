//! Slurm's tools, and the tables that they print.

mod config;
mod dates;
mod nodes;
mod reasons;
mod settings;
mod table;

pub use self::config::Config;
pub use self::dates::{date, in_utc};
pub use self::nodes::{HARMLESS, total_and_used};
pub use self::reasons::{Verdict, judge};
pub use self::settings::Settings;
pub use self::table::{Rows, Table, pair};
