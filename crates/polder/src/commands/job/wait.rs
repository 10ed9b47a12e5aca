//! `polder job wait`.

use std::path::Path;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use polder_jobs::{ErrorKind, JobApi, JobReport, JobState, MailState};
use polder_model::printable;

use super::{exit_code, fetch};
use crate::output::Output;
use crate::show;

/// How long the summary is put off, so that it can say whether its mail left.
const MAIL_PATIENCE: Duration = Duration::from_secs(5);

pub fn run(api: &dyn JobApi, job: u64, output: Output) -> Result<ExitCode> {
    let bar = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{bar:20} {elapsed} {wide_msg}")?);
    let mut ended: Option<Instant> = None;
    let report = until(api, job, false, output, |report| {
        let counts = report.counts;
        bar.set_length(counts.total);
        bar.set_position(counts.total.saturating_sub(counts.waiting + counts.running));
        let why = report.why_waiting.iter().filter(|_| counts.running == 0);
        bar.set_message(
            why.fold(counts.to_string(), |text, why| format!("{text}: {}", printable(why))),
        );
        let is_mailing = report
            .mail
            .as_ref()
            .is_some_and(|it| it.state == MailState::Pending && it.error.is_none());
        report.state.has_ended()
            && (!is_mailing || ended.get_or_insert_with(Instant::now).elapsed() > MAIL_PATIENCE)
    });
    bar.finish_and_clear();
    let report = report?;
    let to = report.download_to.as_deref().map(Path::new);
    let fetched =
        to.map(|to| fetch::copy(api, &api.status(job, true)?, None, to, false)).transpose();
    output.print(&report, |report| {
        let fetched = fetched.iter().flatten().map(|it| format!("\n{}", it.in_words()));
        show::job(report) + &fetched.collect::<String>()
    })?;
    Ok(match fetched {
        Ok(_) => exit_code(report.state == JobState::Done),
        Err(error) => Output { json: false }.fail(&error.context(format!(
            "the outputs are safe, and `polder job fetch {job} --to DIR` gets them"
        ))),
    })
}

/// Asks ever less often. Once the portal has answered, it outlasts the portal's being down.
pub fn until(
    api: &dyn JobApi,
    job: u64,
    with_sections: bool,
    output: Output,
    mut is_reached: impl FnMut(&JobReport) -> bool,
) -> Result<JobReport> {
    let started = Instant::now();
    let mut report = api.status(job, with_sections)?;
    while !is_reached(&report) {
        if let Some(cause) = report.unreachable {
            bail!(cause);
        }
        sleep((started.elapsed() / 50).clamp(Duration::from_millis(100), Duration::from_secs(10)));
        match api.status(job, with_sections) {
            Ok(news) => report = news,
            Err(error) if error.kind == ErrorKind::Unavailable => {
                output.warn(format!("still waiting: {error}"))
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(report)
}
