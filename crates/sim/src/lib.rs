//! A simulated farm that runs polder's real loop, and the tools that it is compared with.
//!
//! The farm is a discrete-event model on virtual time, and a seed fixes every draw. It matches jobs
//! to nodes with its own code, so the planner does not mark its own work, and it shows the loop
//! only what a real pool would: never how long a job will run.

mod baseline;
pub mod campus;
mod compare;
pub mod cost;
mod farm;
mod fault;
pub mod hybrid;
mod layout;
mod manager;
mod run;
mod scenario;
mod sweep;
mod tally;
mod workload;

pub use baseline::{Defrag, RalScript};
pub use compare::{Entrant, Played, Run, compare, is_outdone, waste_at_wait};
pub use farm::ManualFarm;
pub use fault::{Fault, FaultKind};
pub use layout::Layout;
pub use manager::Manager;
pub use run::{Moment, Setup, SimError, simulate};
pub use scenario::{Order, Scenario, ScenarioError, Scheduler};
pub use sweep::entrants;
pub use tally::{Measures, WidthMeasures};
