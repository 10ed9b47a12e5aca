//! The planner through its public API: short stories, the checker, forecasts and properties.

mod checker;
mod forecasts;
mod holds;
mod limits;
mod properties;
mod world;
