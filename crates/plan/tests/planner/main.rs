//! The planner through its public API: short stories, the checker, forecasts and properties.

mod campus;
mod checker;
mod forecasts;
mod holds;
mod limits;
mod power;
mod power_properties;
mod properties;
mod world;
