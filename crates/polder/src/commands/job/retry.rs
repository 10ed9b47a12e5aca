//! `polder job retry`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use polder_jobs::files::random_hex;
use polder_jobs::{Contents, JobReport, Retry, Source};
use polder_model::{printable, shell_word};

use super::packed::{self, Packed};
use super::request::mib;
use super::target::Target;
use super::{Session, exit_code, wait};
use crate::cli;

pub fn run(session: &Session, arguments: &cli::Retry) -> Result<ExitCode> {
    let Session { entrance, output, .. } = *session;
    let (job, choices) = (session.number(arguments.job)?, &arguments.choices);
    ensure!(
        choices.wait || !(choices.results.unpack || choices.results.merge.is_some()),
        "with `retry`, --unpack and --merge need --wait; those given to `submit` still apply"
    );
    ensure!(
        arguments.table.is_none() && arguments.split.is_none(),
        "in a retry, each section keeps its row and its files; for mended rows, submit a new job \
         with --table and such as --sections 3-3, and for other files, one with a list of only those"
    );
    let target = Target::of(choices, entrance)?;
    target.test(output)?;
    let report = session.api().status(job, true)?;
    let contents = |dir: &Path| packed::contents(session, dir, report.folder().as_deref());
    let mended = arguments.dir.as_deref().map(contents).transpose()?;
    if let Some(contents) = &mended {
        packed::check(contents, &report.command, report.site.image.as_deref(), output)?;
    }
    let package = mended.as_ref().map(Packed::of).transpose()?;
    let retry = Retry {
        key: random_hex(12)?,
        sections: arguments.sections.clone(),
        memory_mib: mib(choices.memory),
        disk_mib: mib(choices.disk),
        wall_seconds: choices.time.map(|time| time.0),
        class: choices.class.clone(),
        output: target.output,
        output_access: target.access,
        download_to: target.download_to,
        force: arguments.force,
        has_package: package.is_some(),
        directory: mended.and_then(|it| it.folder().to_str().map(str::to_owned)),
    };
    let source = package.as_ref().map(|package| || package.read());
    let changed = session.api().retry(job, &retry, source.as_ref().map(|it| it as Source))?;
    changed.notes.iter().for_each(|note| output.warn(printable(note)));

    let is_idle = changed.sections.as_slice().is_empty();
    let digest = report.versions.last().and_then(|version| version.digest.as_ref());
    let mut version = String::new();
    match &package {
        Some(_) if is_idle => {}
        Some(package) if Some(&package.digest()?) == digest => {
            output.warn("the directory is as it was last packed, so the same files run again")
        }
        Some(_) => {
            version = format!(", with version {} of the directory", report.versions.len() + 1)
        }
        None if is_idle && changed.notes.is_empty() => {}
        None => warn_of_changes(session, &report, &contents),
    }
    let has_rows = report.sections.iter().any(|section| !section.row.is_empty());
    let rows = if has_rows { " The table is not read again." } else { "" };
    if !(choices.wait && output.json) {
        output.print(&changed, |changed| match (is_idle, &changed.notes[..]) {
            (true, []) => format!("Nothing was retried: no such section of job {job} has failed."),
            (true, _) => "Nothing was retried. With --force, sections run again unchanged.".into(),
            _ => format!("Retrying {} of job {job}{version}.{rows}", changed.sections.in_words()),
        })?;
    }
    if choices.wait {
        return wait::run(session, job, None, &choices.results);
    }
    Ok(exit_code(changed.notes.is_empty() || !is_idle))
}

/// A directory that this machine lacks, or cannot pack, has nothing to tell.
fn warn_of_changes(
    session: &Session,
    report: &JobReport,
    contents: &dyn Fn(&Path) -> Result<Contents>,
) {
    let last = report.versions.last();
    let Some((dir, digest)) = last.and_then(|it| it.directory.as_ref().zip(it.digest.as_ref()))
    else {
        return;
    };
    let now = || Packed::of(&contents(Path::new(dir))?)?.digest();
    if now().is_ok_and(|now| now != *digest) {
        let (job, dir) = (report.id, printable(dir));
        session.output.warn(format_args!(
            "{dir} has changed since it was packed, and this retry runs the files as they were; \
             `polder job retry {job} --dir {}` runs them as they are now",
            shell_word(&dir)
        ));
    }
}
