//! `polder job`.

mod fetch;
mod kill;
mod merge;
mod packed;
mod peek;
mod request;
mod retry;
mod start;
mod submit;
mod target;
mod usual;
mod wait;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use polder_jobs::{JobApi, JobList, Peek};

use crate::apis::Entrance;
use crate::cli::{Job, JobRef, Where};
use crate::config::Config;
use crate::output::{Output, start_log};
use crate::show;

const LISTED: usize = 30;

/// What every command works with.
struct Session<'a> {
    entrance: &'a Entrance,
    config: &'a Config,
    output: Output,
}

impl Session<'_> {
    fn api(&self) -> &dyn JobApi {
        self.entrance.jobs()
    }

    fn number(&self, job: JobRef) -> Result<u64> {
        match job {
            JobRef::Number(number) => Ok(number),
            JobRef::Last => {
                Ok(self.api().list(1)?.pop().context("you have no jobs, so none is `last`")?.id)
            }
        }
    }
}

/// For a command that itself worked, when some section has no accepted output.
fn exit_code(is_whole: bool) -> ExitCode {
    if is_whole { ExitCode::SUCCESS } else { ExitCode::from(3) }
}

pub fn run(command: &Job, place: &Where, config: &Config, output: Output) -> Result<ExitCode> {
    let here = Where { local: true, ..Where::default() };
    let place = if matches!(command, Job::Tend { .. }) { &here } else { place };
    let entrance = Entrance::choose(place, config, matches!(command, Job::Submit(_)))?;
    if let (Job::Submit(_), Some(flag)) = (command, unusual_flag(place, config)) {
        output.warn(format_args!("give {flag} to every command for this job"));
    }
    let session = &Session { entrance: &entrance, config, output };
    let api = session.api();
    let look = |job: &JobRef, section: &u32, peek| {
        peek::run(session, session.number(*job)?, *section, &peek)
    };
    match command {
        Job::Submit(arguments) => return submit::run(session, arguments),
        Job::Retry(arguments) => return retry::run(session, arguments),
        Job::Wait { job, timeout, results } => {
            return wait::run(session, session.number(*job)?, *timeout, results);
        }
        Job::Fetch { job, sections, to, force, results } => {
            let (sections, to, results) = (sections.as_ref(), to.as_deref(), results.clone());
            let wanted =
                fetch::Wanted { sections, to, force: *force, results, is_unattended: false };
            return fetch::run(session, session.number(*job)?, &wanted);
        }
        Job::List { all } => {
            let jobs = api.list(if *all { u32::MAX as usize } else { LISTED })?;
            jobs.iter().filter_map(|job| job.unreachable.as_ref()).for_each(|it| output.warn(it));
            output.print(&JobList { jobs }, |list| show::jobs(&list.jobs))
        }
        Job::Status { job, sections, start } => {
            ensure!(
                !(*start && (entrance.is_portal() || output.json)),
                "--start works without --json, on the batch system's own host; leave it out"
            );
            let report = api.status(session.number(*job)?, *sections)?;
            output.print(&report, |report| {
                let unknown = || "There is no estimate of its start yet.".into();
                let start = start.then(|| start::in_words(report, config).unwrap_or_else(unknown));
                let lines = [
                    Some(show::job(report).trim_end().to_owned()),
                    merge::in_words(session, report),
                    start,
                ];
                lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
            })?;
            let fail = |cause| Output { json: false }.fail(&anyhow::Error::msg(cause));
            return Ok(report.unreachable.map_or(ExitCode::SUCCESS, fail));
        }
        Job::Kill { job: Some(job), sections, .. } => {
            kill::one(session, session.number(*job)?, sections.as_ref())
        }
        Job::Kill { job: None, .. } => kill::all(session),
        Job::Rm { jobs, force } => {
            let jobs = jobs.iter().map(|job| session.number(*job)).collect::<Result<_>>()?;
            kill::remove(session, jobs, *force)
        }
        Job::Ls { job, section, path } => {
            look(job, section, Peek::Ls { path: path.clone().unwrap_or_default() })
        }
        Job::Tail { job, section, path, lines, follow } => look(
            job,
            section,
            Peek::Tail { path: path.clone().unwrap_or_default(), lines: *lines, follow: *follow },
        ),
        Job::Top { job, section } => look(job, section, Peek::Top),
        Job::Debug { job, section, pid, commands, interactive } => look(
            job,
            section,
            Peek::Debug { pid: *pid, commands: commands.clone(), interactive: *interactive },
        ),
        Job::Tend { job } => {
            start_log(output);
            match &entrance {
                Entrance::Own(own) if own.service.monitor(*job) => {
                    wait::in_the_users_absence(session, *job)
                }
                _ => Ok(()),
            }
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The flag without which a later command would look elsewhere, and perhaps find another job.
fn unusual_flag(place: &Where, config: &Config) -> Option<&'static str> {
    let usual = std::env::var("POLDER_PORTAL").ok().or_else(|| config.jobs.portal.clone());
    match usual.filter(|url| !url.is_empty()) {
        Some(_) if place.local => Some("--local"),
        Some(_) if place.direct => Some("--direct"),
        _ if place.local || place.direct => None,
        usual => {
            let given = place.portal.as_ref().filter(|url| !url.is_empty());
            given.is_some_and(|url| Some(url) != usual.as_ref()).then_some("the same --portal")
        }
    }
}
