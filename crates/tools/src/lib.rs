//! Calls the batch systems' command-line tools, for the capacity adapters and for sectioned jobs.

mod cluster;
mod finding;
pub mod htcondor;
pub mod slurm;

use polder_model::Seconds;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use self::cluster::{Tools, plain};
pub use self::finding::{Finding, SAMPLE, Severity};

/// Reads a `timeout` of the config.
pub fn not_zero<'de, D: Deserializer<'de>>(source: D) -> Result<Seconds, D::Error> {
    match Seconds::deserialize(source)? {
        Seconds(0) => Err(D::Error::custom("must be at least 1s, or every call would fail")),
        timeout => Ok(timeout),
    }
}
