//! polder's loop, and the traits through which it sees and acts.
//!
//! One [`Controller::cycle`] observes, plans, checks the plan, journals its intent and acts. The
//! daemon, `polder plan` and the simulator all run that same cycle; only what is behind the traits
//! differs.

mod act;
mod announce;
mod batch;
mod cloud;
mod commands;
mod controller;
mod cycle;
mod freshness;
mod journal;
mod metrics;
mod power;
mod report;

pub use batch::{Batch, Remembered};
pub use cloud::{Cloud, Enrolment, WorkerCommands};
pub use commands::Commands;
pub use controller::{Controller, CycleError, Mode, Released, RequestError, Settings};
pub use cycle::Cycle;
pub use journal::{Intent, Journal, JournalError, MemoryJournal, Saved, State};
pub use metrics::{Cores, Gpus, MetricsBucket, NodeCores, Recorder, WIDTHS, WidthSums, width_of};
pub use power::Power;
pub use report::{FarmSummary, Report, Waiting};
