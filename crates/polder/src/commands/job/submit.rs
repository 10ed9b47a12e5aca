//! `polder job submit`: every test first, and only then anything that is slow.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use polder_jobs::{Accepted, Contents, ErrorKind, JobApi, JobSpec, size_in_words};
use polder_model::{Seconds, count};

use super::packed::{self, Packed};
use super::target::Target;
use super::{Session, merge, request, usual, wait};
use crate::cli::{Results, Submit};

pub fn run(session: &Session, arguments: &Submit) -> Result<ExitCode> {
    let Session { entrance, output, .. } = *session;
    let arguments = &mut arguments.clone();
    usual::add(arguments, entrance.way())?;
    let (api, target) = (entrance.jobs(), Target::of(&arguments.choices, entrance)?);
    let contents = packed::contents(session, &arguments.dir, target.folder())?;
    packed::check(&contents, &arguments.command, arguments.image.as_deref(), output)?;
    let spec = request::spec(session, arguments, &contents, &target)?;
    let terms = api.check(&spec)?;
    contents.check_size(terms.max_package_bytes)?;
    terms.warnings.iter().for_each(|warning| output.warn(polder_model::printable(warning)));
    target.test(output)?;
    if arguments.dry_run {
        let (sections, size) =
            (count(spec.sections.as_slice().len(), "section"), size_in_words(contents.bytes()));
        output.print(&terms, |terms| {
            let limit = time_limit(terms.wall_seconds);
            format!(
                "This would pack {size} and run {sections} in the class {}.{limit}",
                terms.class
            )
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    if let Some(merge) = spec.merge.as_ref().filter(|_| entrance.is_portal()) {
        merge::approve(session, merge)?;
    }
    let accepted = send(api, &spec, &contents, arguments.key.is_some())?;
    if !(arguments.choices.wait && output.json) {
        output.print(&accepted, |accepted| describe(accepted, &spec, arguments.choices.wait))?;
    }
    if arguments.choices.wait {
        let id = accepted.id;
        wait::run(session, id, None, &Results::default()).with_context(|| {
            format!("job {id} was submitted; follow it with `polder job wait {id}`")
        })
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

fn send(
    api: &dyn JobApi,
    spec: &JobSpec,
    contents: &Contents,
    is_key_chosen: bool,
) -> Result<Accepted> {
    let package = Packed::of(contents)?;
    let accepted = api.submit(spec, &|| package.read()).map_err(|error| match error.kind {
        ErrorKind::Unavailable => {
            anyhow!("{error}\nTo submit again with no risk of a second job, add --key {}", spec.key)
        }
        _ => error.into(),
    })?;
    // Another submission with the key may have put its package in the place of this one.
    if is_key_chosen && let Some(theirs) = &accepted.package_digest {
        ensure!(
            package.digest()? == *theirs,
            "job {} has that key, and had other files in its directory; use a new key",
            accepted.id
        );
    }
    Ok(accepted)
}

/// A portal of an earlier release does not say.
fn time_limit(seconds: Option<i64>) -> String {
    seconds.map(|it| format!(" Each section may run for {}.", Seconds(it))).unwrap_or_default()
}

fn describe(accepted: &Accepted, spec: &JobSpec, waits: bool) -> String {
    let Accepted { id, way, class, .. } = accepted;
    let sections = count(accepted.sections.as_slice().len(), "section");
    let start = if accepted.is_new { "Submitted job" } else { "That key was used for job" };
    let fetched =
        spec.download_to.iter().map(|to| format!(", and from there to {to} on `wait` or `fetch`"));
    let outputs = format!("Outputs go to {}{}.", accepted.output, fetched.collect::<String>());
    let next = match waits {
        true => "Ctrl-C stops waiting; the job keeps running.".into(),
        false => format!("Next: `polder job status {id}` or `polder job wait {id}`."),
    };
    format!(
        "{start} {id}: {sections} {way}, class {class}.{}\n{}\n{next}",
        time_limit(accepted.wall_seconds),
        polder_model::printable(&outputs)
    )
}
