//! `polder job`.

mod fetch;
mod peek;
mod start;
mod submit;
mod wait;

use std::process::ExitCode;

use anyhow::{Result, bail};
use polder_jobs::{BackendKind, JobList, Peek};

use crate::apis::Entrance;
use crate::cli::{Job, Where};
use crate::config::Config;
use crate::output::{Output, start_log};
use crate::show;

const LISTED: usize = 30;

/// For a command that itself worked, when some section has no accepted output.
fn exit_code(is_whole: bool) -> ExitCode {
    if is_whole { ExitCode::SUCCESS } else { ExitCode::from(3) }
}

pub fn run(command: &Job, place: &Where, config: &Config, output: Output) -> Result<ExitCode> {
    if let Job::Tend { job } = command {
        start_log(output);
        config.own_desk(BackendKind::Local)?.monitor(*job);
        return Ok(ExitCode::SUCCESS);
    }
    let entrance = Entrance::choose(place, config, matches!(command, Job::Submit(_)))?;
    if let (Job::Submit(_), Some(flag)) = (command, unusual_flag(place, config)) {
        output.warn(format_args!("give {flag} to every command for this job"));
    }
    let api = entrance.jobs();
    let look = |job: &u64, section: &u32, peek| peek::run(api, *job, *section, &peek, output);
    match command {
        Job::Submit(arguments) => return submit::submit(&entrance, arguments, config, output),
        Job::Retry(arguments) => return submit::retry(&entrance, arguments, output),
        Job::Wait { job } => return wait::run(api, *job, output),
        Job::Fetch { job, sections, to, force } => {
            return fetch::run(api, *job, sections.as_ref(), to.as_deref(), *force, output);
        }
        Job::List { all } => {
            let jobs = api.list(if *all { u32::MAX as usize } else { LISTED })?;
            jobs.iter().filter_map(|job| job.unreachable.as_ref()).for_each(|it| output.warn(it));
            output.print(&JobList { jobs }, |list| show::jobs(&list.jobs))
        }
        Job::Status { job, sections } => {
            let report = api.status(*job, *sections)?;
            let is_own = matches!(entrance, Entrance::Own(_));
            output.print(&report, |report| {
                let start = is_own.then(|| start::in_words(report, config)).flatten();
                format!("{}\n{}", show::job(report).trim_end(), start.unwrap_or_default())
            })?;
            let fail = |cause| Output { json: false }.fail(&anyhow::Error::msg(cause));
            return Ok(report.unreachable.map_or(ExitCode::SUCCESS, fail));
        }
        Job::Kill { job, sections } => {
            let changed = api.kill(*job, sections.as_ref())?;
            if let Some(trouble) = changed.notes.first() {
                let (sections, trouble) =
                    (changed.sections.in_words(), polder_model::printable(trouble));
                bail!("the kill of {sections} of job {job} is stored, but {trouble}");
            }
            output.print(&changed, |changed| match changed.sections.as_slice() {
                [] => format!("Nothing of that was left to kill in job {job}."),
                _ => format!("Killed {} of job {job}.", changed.sections.in_words()),
            })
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
        Job::Tend { .. } => Ok(()),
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
