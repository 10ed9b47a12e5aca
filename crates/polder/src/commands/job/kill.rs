//! `polder job kill` and `rm`.

use anyhow::{Result, bail};
use polder_jobs::{Changed, Numbers};
use polder_model::printable;
use serde_json::json;

use super::{Session, merge};

pub fn one(session: &Session, job: u64, sections: Option<&Numbers>) -> Result<()> {
    session.output.print(&kill(session, job, sections)?, |changed| in_words(job, changed))
}

/// The newest first, so that none is called off for the end of an earlier one.
pub fn all(session: &Session) -> Result<()> {
    let jobs = session.api().list(u32::MAX as usize)?;
    let unfinished = jobs.iter().rev().filter(|job| !job.state.has_ended());
    each(session, unfinished.map(|job| job.id), "You have no unfinished job.", |job| {
        Ok(in_words(job, &kill(session, job, None)?))
    })
}

pub fn remove(session: &Session, jobs: Vec<u64>, force: bool) -> Result<()> {
    each(session, jobs.into_iter(), "", |job| {
        let report = session.api().status(job, false);
        session.api().remove_job(job, force)?;
        report.iter().for_each(|report| merge::forget(session, report));
        Ok(format!("Removed job {job}."))
    })
}

/// One that fails does not spare the others.
fn each(
    session: &Session,
    jobs: impl Iterator<Item = u64>,
    if_none: &str,
    act: impl Fn(u64) -> Result<String>,
) -> Result<()> {
    let (mut done, mut lines, mut troubles) = (Vec::new(), Vec::new(), Vec::new());
    for job in jobs {
        match act(job) {
            Ok(line) => {
                done.push(job);
                lines.push(line);
            }
            Err(error) => troubles.push(error),
        }
    }
    let Some(last) = troubles.pop() else {
        let text = if lines.is_empty() { if_none.into() } else { lines.join("\n") };
        return session.output.print(&json!({ "jobs": done }), |_| text);
    };
    if !session.output.json && !lines.is_empty() {
        session.output.print(&(), |()| lines.join("\n"))?;
    }
    troubles.iter().for_each(|error| session.output.warn(format_args!("{error:#}")));
    Err(last)
}

fn kill(session: &Session, job: u64, sections: Option<&Numbers>) -> Result<Changed> {
    let changed = session.api().kill(job, sections)?;
    if let Some(trouble) = changed.notes.first() {
        let (sections, trouble) = (changed.sections.in_words(), printable(trouble));
        bail!("the kill of {sections} of job {job} is stored, but {trouble}");
    }
    Ok(changed)
}

fn in_words(job: u64, changed: &Changed) -> String {
    match changed.sections.as_slice() {
        [] => format!("Nothing was killed: those sections of job {job} have already ended."),
        _ => format!("Killed {} of job {job}.", changed.sections.in_words()),
    }
}
