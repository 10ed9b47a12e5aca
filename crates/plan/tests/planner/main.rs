//! The planner through its public API: short stories, the checker, forecasts and properties.

mod campus;
mod checker;
mod cloud;
mod cloud_properties;
mod drains;
mod forecasts;
mod halts;
mod holds;
mod idle_limit;
mod limits;
mod power;
mod power_properties;
mod properties;
mod recorded;
mod sky;
mod world;
