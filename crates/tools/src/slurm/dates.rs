//! Dates in the arguments of Slurm's tools.

use polder_model::Timestamp;
use polder_process::CallError;

use crate::Tools;

/// A moment for a tool that runs [`in_utc`]. The word `now` would be read by this
/// machine's clock, which may be wrong; polder's own follows the controller's.
pub fn date(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_second(time.0).unwrap_or_default();
    time.strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// Runs a tool whose arguments have a [`date`].
pub fn in_utc(tools: &Tools, tool: &str, arguments: &[&str]) -> Result<String, CallError> {
    tools.finish(tools.command(tool, arguments).env("TZ", "UTC0"))
}
