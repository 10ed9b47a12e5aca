//! When a job's waiting sections should start, as `polder why` would say of each.

use polder_control::Waiting;
use polder_jobs::{BackendKind, JobReport};

use crate::cli::SavedOutput;
use crate::config::Config;
use crate::look::Observation;

/// Nothing where this account cannot see the whole farm, or no start can be foretold.
pub fn in_words(job: &JobReport, config: &Config) -> Option<String> {
    if job.why_waiting.is_none() || job.way == BackendKind::Local {
        return None;
    }
    let look = Observation::take_with(config, &SavedOutput::default(), &|_| {}).ok()?;
    let report = Some(look.controller.report()).filter(|report| report.sees_all_jobs())?;
    let batch = format!("{}-{}", job.name, job.id);
    let is_its = |row: &&Waiting| *row.class.owner == job.user && *row.class.batch == batch;
    let rows = Vec::from_iter(report.waiting.iter().filter(is_its));
    let (next, last) = (rows.first()?.start?.first, rows.last()?.start?.last);
    Some(match next.to_string() == last.to_string() {
        true => format!("Its waiting sections should start {next}."),
        false => format!("Its next section should start {next}, and its last {last}."),
    })
}
