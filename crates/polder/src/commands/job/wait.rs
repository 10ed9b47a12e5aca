//! `polder job wait`, and what a job's monitor does when nobody waits.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use polder_jobs::{ErrorKind, JobReport, JobState, MailState, Numbers, SectionState};
use polder_model::{Seconds, printable};
use serde::Serialize;

use super::fetch::{self, Wanted};
use super::merge::{self, WAITING};
use super::{Session, exit_code};
use crate::cli::Results;
use crate::output::Output;
use crate::show;

/// How long the summary is put off, so that it can say whether its mail left.
const MAIL_PATIENCE: Duration = Duration::from_secs(5);
/// For a portal that has not answered yet, whose address may be wrong.
const FIRST_PATIENCE: Duration = Duration::from_secs(120);
/// Between lines of progress where there is no terminal, and between copies of finished outputs.
const NOW_AND_THEN: Duration = Duration::from_secs(10);
const TIMED_OUT: u8 = 4;

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    report: &'a JobReport,
    files: Vec<PathBuf>,
    is_merged: bool,
}

pub fn run(
    session: &Session,
    job: u64,
    timeout: Option<Seconds>,
    results: &Results,
) -> Result<ExitCode> {
    let (output, started) = (session.output, Instant::now());
    results.merge.as_deref().map(merge::here).transpose()?;
    let is_late = || timeout.is_some_and(|timeout| started.elapsed() >= timeout.to_std());
    let first =
        patiently(session, job, false, &|| is_late() || started.elapsed() > FIRST_PATIENCE)?;
    let waiting =
        first.unpack_in.as_ref().map(|_| merge::lock_file(session, &first, WAITING)).transpose()?;
    waiting.iter().try_for_each(|lock| lock.lock_shared())?;

    let (mut meter, mut ended, mut copied) = (Meter::new()?, None::<Instant>, (0, started));
    let deadline = timeout.and_then(|timeout| started.checked_add(timeout.to_std()));
    let report = until_by(session, first, false, deadline, |report| {
        meter.show(report);
        if report.counts.done > copied.0 && copied.1.elapsed() > NOW_AND_THEN {
            copy_finished(session, report);
            copied = (report.counts.done, Instant::now());
        }
        let mail = report.mail.as_ref();
        let is_mailing =
            mail.is_some_and(|it| it.state == MailState::Pending && it.error.is_none());
        report.state.has_ended()
            && report.ended_at.is_some()
            && (!is_mailing || ended.get_or_insert_with(Instant::now).elapsed() > MAIL_PATIENCE)
    });
    meter.bar.finish_and_clear();
    let report = report?;
    if !report.state.has_ended() {
        output.print(&Summary { report: &report, files: Vec::new(), is_merged: false }, |_| {
            show::job(&report)
        })?;
        output.warn(format_args!("the time is up, and job {job} goes on"));
        return Ok(ExitCode::from(TIMED_OUT));
    }
    if !output.json {
        // A merge prints too, and may take long.
        output.print(&report, show::job)?;
    }
    let whole = patiently(session, job, true, &is_late)?;
    let is_wanted = results.unpack
        || results.merge.is_some()
        || fetch::has_outdated_files(&whole, &fetch::usual_folder(&whole));
    let wanted = Wanted { results: results.clone(), ..Wanted::default() };
    let fetched = (is_wanted || whole.download_to.is_some() || whole.unpack_in.is_some())
        .then(|| fetch::collect(session, &whole, &wanted))
        .transpose();
    let own = fetched.as_ref().ok().and_then(Option::as_ref);
    if output.json || own.is_some() {
        let files = own.map_or_else(|| archives(&whole), |it| it.files.clone());
        let summary =
            Summary { report: &report, files, is_merged: own.is_some_and(|it| it.is_merged) };
        output.print(&summary, |_| {
            own.map(|it| format!("\n{}", it.in_words())).unwrap_or_default()
        })?;
    }
    Ok(match &fetched {
        Ok(_) => {
            exit_code(report.state == JobState::Done && !own.is_some_and(|it| it.is_unmerged()))
        }
        Err(error) => Output { json: false }.fail(&anyhow::anyhow!(
            "{error:#}\nThe outputs are safe, and `polder job fetch {job} --to DIR` gets them."
        )),
    })
}

/// Where those of the done sections are: each a path, `scratch:PATH` or a URL.
fn archives(report: &JobReport) -> Vec<PathBuf> {
    let done = report.sections.iter().filter(|section| section.state == SectionState::Done);
    let files = done.filter_map(|section| section.output.as_ref()).filter(|file| !file.is_gone);
    files
        .filter_map(|file| Some(format!("{}/{}", file.destination.as_ref()?, file.name).into()))
        .collect()
}

/// Makes room in scratch space for the sections that are yet to end. The last copy reports any trouble.
fn copy_finished(session: &Session, report: &JobReport) {
    let Some(folder) = report.download_to.as_ref().filter(|_| !report.state.has_ended()) else {
        return;
    };
    if let Ok(whole) = session.api().status(report.id, true) {
        let new =
            whole.sections.iter().filter(|it| it.output.as_ref().is_some_and(|it| !it.is_fetched));
        let new: Numbers = new.map(|section| section.number).collect();
        let _ = fetch::copy(session, &whole, Some(&new), folder.as_ref(), false);
    }
}

/// Unpacks and merges a job that asked for it, unless a `wait` will, in the user's own shell.
pub fn in_the_users_absence(session: &Session, job: u64) -> Result<()> {
    let report = session.api().status(job, true)?;
    if report.unpack_in.is_some() && merge::lock_file(session, &report, WAITING)?.try_lock().is_ok()
    {
        fetch::collect(session, &report, &Wanted { is_unattended: true, ..Wanted::default() })?;
    }
    Ok(())
}

/// Outlasts the portal's being down.
fn patiently(
    session: &Session,
    job: u64,
    with_sections: bool,
    is_late: &dyn Fn() -> bool,
) -> Result<JobReport> {
    let mut has_warned = false;
    loop {
        match session.api().poll(job, with_sections) {
            Err(error) if error.kind == ErrorKind::Unavailable && !is_late() => {
                if !std::mem::replace(&mut has_warned, true) {
                    session.output.warn(format!("still waiting: {error}"));
                }
                sleep(Duration::from_secs(1));
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// Asks ever less often.
pub fn until(
    session: &Session,
    first: JobReport,
    with_sections: bool,
    is_reached: impl FnMut(&JobReport) -> bool,
) -> Result<JobReport> {
    until_by(session, first, with_sections, None, is_reached)
}

/// At the deadline it gives the last report that it had.
fn until_by(
    session: &Session,
    mut report: JobReport,
    with_sections: bool,
    deadline: Option<Instant>,
    mut is_reached: impl FnMut(&JobReport) -> bool,
) -> Result<JobReport> {
    let started = Instant::now();
    let left = || deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
    while !is_reached(&report) && !left().is_zero() {
        if let Some(cause) = report.unreachable {
            bail!(cause);
        }
        sleep((started.elapsed() / 50).clamp(Duration::from_millis(100), NOW_AND_THEN).min(left()));
        match patiently(session, report.id, with_sections, &|| left().is_zero()) {
            Err(_) if left().is_zero() => break,
            news => report = news?,
        }
    }
    Ok(report)
}

/// A bar on a terminal, and elsewhere a line when there is news.
struct Meter {
    bar: ProgressBar,
    said: (String, Instant),
}

impl Meter {
    fn new() -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:20} {elapsed} {wide_msg}")?;
        Ok(Self {
            bar: ProgressBar::new(0).with_style(style),
            said: (String::new(), Instant::now()),
        })
    }

    fn show(&mut self, report: &JobReport) {
        let counts = report.counts;
        let mut text = counts.to_string();
        match (&report.why_waiting, report.measured, counts.running) {
            (Some(why), _, 0) => text += &format!(": {}", printable(why)),
            // Failures may take no time at all, so they must not decide the median.
            (_, Some(measured), 1..) if counts.done > counts.failed + counts.killed => {
                // Those that run are half done, on average, and the others follow as many at once.
                let rounds = counts.waiting as f64 / counts.running as f64 + 0.5;
                let left = rounds * measured.median.wall_seconds.max(1) as f64;
                text += &format!("; about {} left", Seconds(left.ceil() as i64));
            }
            _ => {}
        }
        self.bar.set_length(counts.total);
        self.bar.set_position(counts.total.saturating_sub(counts.waiting + counts.running));
        self.bar.set_message(text.clone());
        let pause = if self.said.0.is_empty() { Duration::from_secs(2) } else { NOW_AND_THEN };
        let is_news =
            text != self.said.0 && self.said.1.elapsed() > pause && !report.state.has_ended();
        if is_news && !std::io::stderr().is_terminal() {
            let _ = writeln!(std::io::stderr(), "{text}");
            self.said = (text, Instant::now());
        }
    }
}
