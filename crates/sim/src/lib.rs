//! A simulated site that runs polder's real loop, and the tools that it is compared with.
//!
//! The site is a discrete-event model on virtual time, and a seed fixes every draw. It matches jobs
//! to nodes with its own code, so the planner does not mark its own work, and it shows the loop
//! only what a real pool would: never how long a job will run.

pub mod advice;
mod compare;
pub mod cost;
mod fault;
mod layout;
mod levers;
mod manager;
mod measures;
mod random;
mod rivals;
mod run;
mod scenario;
mod scheduler;
mod setup;
mod site;
mod starts;
mod sweep;
mod view;
mod workload;
mod works;

pub use compare::{Entrant, Estimate, Run, compare, disagree, is_outdone, waste_at, waste_at_wait};
pub use fault::{Fault, FaultKind};
pub use layout::{FarmNode, Layout, LayoutError};
pub use levers::Levers;
pub use manager::Manager;
pub use measures::{Energy, Measures, OwnerWaits, Ranges, Waits, WidthWaits};
pub use rivals::{Defrag, Drainer, Gcpm, Huddersfield, NextNode, RalScript, Rooster, Ties};
pub use run::{Moment, simulate};
pub use scenario::{Scenario, ScenarioError, with_random_faults};
pub use scheduler::Scheduler;
pub use setup::{Focus, Setup, SimError, SimulateSettings};
pub use site::ManualFarm;
pub use starts::{Foretold, foretell_starts};
pub use sweep::{entrants, standard_entrants};
pub use works::{Works, WorksOutcome, play_works};
