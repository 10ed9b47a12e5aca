//! polder's adapters for batch systems, a module for each.

pub mod htcondor;
pub mod sections;
