//! `polder job fetch`. It can be run again, and then copies only what is new.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use polder_jobs::files::{check_writable, save};
use polder_jobs::{Download, JobApi, JobReport, Numbers, OutputFile, archive};
use polder_model::{count, printable};
use serde::Serialize;

use super::exit_code;
use crate::output::Output;
use crate::show::transfer_bar;

const FAILED: &str = ".failed.tar.gz";

#[derive(Serialize)]
pub struct Fetched {
    folder: String,
    copied: usize,
    already_there: usize,
    /// The sections of which the folder has no accepted output.
    lacking: Numbers,
}

pub fn run(
    api: &dyn JobApi,
    job: u64,
    sections: Option<&Numbers>,
    to: Option<&Path>,
    force: bool,
    output: Output,
) -> Result<ExitCode> {
    let report = api.status(job, true)?;
    if let Some(cause) = report.unreachable.as_ref().filter(|_| to.is_none()) {
        bail!("{cause}, or give --to");
    }
    let usual = || {
        let folder = report
            .download_to
            .clone()
            .or_else(|| report.output.starts_with('/').then(|| report.output.clone()));
        PathBuf::from(
            folder.unwrap_or_else(|| format!("{}-{job}", polder_jobs::job_name(&report.name))),
        )
    };
    let fetched = copy(api, &report, sections, &to.map_or_else(usual, Path::to_owned), force)?;
    output.print(&fetched, |fetched| match fetched.lacking.as_slice() {
        [] => fetched.in_words(),
        _ if report.ended_at.is_none() => format!(
            "{}\nThere is no result of {} yet; see `polder job wait {job}`.",
            fetched.in_words(),
            fetched.lacking.in_words()
        ),
        _ => format!(
            "{}\nThere is no result of {}; see `polder job status {job}`.",
            fetched.in_words(),
            fetched.lacking.in_words()
        ),
    })?;
    Ok(exit_code(fetched.lacking.as_slice().is_empty()))
}

pub fn copy(
    api: &dyn JobApi,
    report: &JobReport,
    chosen: Option<&Numbers>,
    folder: &Path,
    force: bool,
) -> Result<Fetched> {
    let all: Numbers = report.sections.iter().map(|section| section.number).collect();
    if let Some(unknown) =
        chosen.and_then(|it| it.as_slice().iter().find(|number| !all.contains(**number)))
    {
        bail!("job {} has no section {unknown}; it has {}", report.id, all.in_words());
    }
    let sections = report
        .sections
        .iter()
        .filter(|section| chosen.is_none_or(|chosen| chosen.contains(section.number)));
    let is_at_url = |file: &OutputFile| {
        file.destination.as_ref().is_some_and(|at| at.contains("://") && !at.starts_with('/'))
    };
    let files: Vec<_> =
        sections.clone().filter_map(|it| Some((it.number, it.output.as_ref()?))).collect();
    if let Some((_, file)) = files.first().filter(|_| files.iter().all(|(_, file)| is_at_url(file)))
    {
        bail!(
            "the outputs went to {}; fetch them from there",
            file.destination.as_deref().unwrap_or_default()
        );
    }
    check_writable(folder)?;
    let bar = transfer_bar("fetching", files.iter().map(|(_, file)| file.bytes).sum());
    let (mut copied, mut already_there) = (0, 0);
    for (number, file) in files.iter().filter(|(_, file)| !is_at_url(file)) {
        ensure!(
            !file.name.contains('/') && file.name.ends_with(".tar.gz"),
            "{:?} is not an output's name",
            file.name
        );
        let (path, is_failure) = (folder.join(&file.name), file.name.ends_with(FAILED));
        let size = path.metadata().ok().map(|it| it.len());
        let checksum = archive::checksum(&path).map(|it| format!("{it:016x}"));
        if size == Some(file.bytes) && checksum == file.checksum {
            already_there += 1;
            bar.inc(file.bytes);
            continue;
        }
        // Only an earlier failure of this very section makes way by itself.
        let is_own = |path: &Path| {
            file.mark.is_some() && archive::mark(path) == file.mark && archive::is_intact(path)
        };
        let makes_way = is_failure && is_own(&path);
        let may_replace = force || makes_way;
        let is_anothers = |found: fs::Metadata| found.uid() != rustix::process::geteuid().as_raw();
        ensure!(
            makes_way || !path.symlink_metadata().is_ok_and(is_anothers),
            "{path:?} is another user's file, which not even --force replaces; give --to"
        );
        ensure!(
            may_replace || path.symlink_metadata().is_err(),
            "another {path:?} is there, which may be another job's result; give --to, or --force to replace every such file"
        );
        let Download { bytes, content } = api.output(report.id, *number)?;
        save(&mut bar.wrap_read(content), bytes, &path, may_replace)?;
        if let Some(stem) = file.name.strip_suffix(".tar.gz").filter(|_| !is_failure) {
            let failed = folder.join(format!("{stem}{FAILED}"));
            if is_own(&failed) {
                let _ = fs::remove_file(failed);
            }
        }
        copied += 1;
    }
    let lacking =
        sections.filter(|it| it.output.as_ref().is_none_or(|file| file.name.ends_with(FAILED)));
    let lacking = lacking.map(|section| section.number).collect();
    Ok(Fetched { folder: folder.display().to_string(), copied, already_there, lacking })
}

impl Fetched {
    pub fn in_words(&self) -> String {
        let there = if self.already_there > 0 {
            format!(", which had {} already", self.already_there)
        } else {
            String::new()
        };
        format!("Copied {} to {}{there}.", count(self.copied, "archive"), printable(&self.folder))
    }
}
