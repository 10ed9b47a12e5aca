//! A campus of PCs that sleep, wake and change their operating system, for the power lever.
//!
//! A seed fixes the jobs and the owners' visits before a run begins, so every manager meets the
//! same ones. The baselines work the PCs directly; polder has only the traits of a real pool.

mod baseline;
mod diary;
mod manager;
mod meter;
mod negotiate;
mod pool;
mod run;
mod scenario;
mod sweep;
mod view;

pub use baseline::{Huddersfield, Rooster, Ties};
pub use manager::Manager;
pub use meter::Measures;
pub use run::{Moment, Run, compare, simulate};
pub use scenario::Campus;
pub use sweep::{entrants, standard_entrants};
