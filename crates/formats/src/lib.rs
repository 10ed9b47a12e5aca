//! Reads text as users and batch systems write it: tables, numbers, dates, sizes and lists.

pub mod caps;
mod cells;
pub mod jobcomp;
pub mod machines;
mod numbering;
pub mod pairs;
pub mod pbs;
pub mod slurm;
pub mod table;
pub mod value;

pub use cells::{Cells, Separator, Splitter};
pub use numbering::strip_numbering;
