//! `polder job fetch`. It can be run again, and then copies only what is new.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use polder_jobs::files::{check_writable, save};
use polder_jobs::unpack::{MERGE_LOG, Unpacked, unpack};
use polder_jobs::{Download, JobReport, JobState, Numbers, OutputFile, archive, job_name};
use polder_model::{count, printable};
use serde::Serialize;

use super::{Session, exit_code, merge, wait};
use crate::cli::Results;
use crate::show::transfer_bar;

const FAILED: &str = ".failed.tar.gz";
/// Keeps failed sections from matching a pattern for the results.
const FAILED_FOLDER: &str = "failed";

#[derive(Default)]
pub struct Wanted<'a> {
    pub sections: Option<&'a Numbers>,
    pub to: Option<&'a Path>,
    pub force: bool,
    pub results: Results,
    /// Whether nobody watches, so that a merge prints to a file.
    pub is_unattended: bool,
}

#[derive(Serialize)]
pub struct Fetched {
    folder: String,
    copied: usize,
    already_there: usize,
    /// The sections of which the folder has no accepted output.
    lacking: Numbers,
    /// Of the sections that are done: their archives, or the files unpacked from those.
    pub files: Vec<PathBuf>,
    /// How many sections have a folder, of the done and of the failed.
    #[serde(skip)]
    unpacked: Option<(usize, usize)>,
    /// What became of a merge.
    #[serde(skip)]
    merge: Option<String>,
    pub is_merged: bool,
}

pub struct SectionFiles {
    pub folder: PathBuf,
    pub unpacked: Unpacked,
}

pub fn run(session: &Session, job: u64, wanted: &Wanted) -> Result<ExitCode> {
    ensure!(
        wanted.sections.is_none() || wanted.results.merge.is_none(),
        "--merge takes all of a job's sections; leave out the list"
    );
    // Sections that have just been killed are yet to send their logs.
    let is_settled =
        |it: &JobReport| !it.state.has_ended() || it.ended_at.is_some() || it.unreachable.is_some();
    let report = wait::until(session, session.api().status(job, true)?, true, is_settled)?;
    if let Some(cause) = report.unreachable.as_ref().filter(|_| wanted.to.is_none()) {
        bail!("{cause}, or give --to");
    }
    report.stale_in_words().iter().for_each(|stale| session.output.warn(stale));
    let fetched = collect(session, &report, wanted)?;
    session.output.print(&fetched, |fetched| {
        let (done, lacking) = (fetched.in_words(), fetched.lacking.in_words());
        match fetched.lacking.as_slice() {
            [] => done,
            _ if report.ended_at.is_none() => {
                format!("{done}\nThere is no result of {lacking} yet; see `polder job wait {job}`.")
            }
            _ => format!("{done}\nThere is no result of {lacking}; see `polder job status {job}`."),
        }
    })?;
    Ok(exit_code(fetched.lacking.as_slice().is_empty()))
}

/// Copies the archives, and then unpacks and merges them as the job or this command asks.
pub fn collect(session: &Session, report: &JobReport, wanted: &Wanted) -> Result<Fetched> {
    let folder = wanted.to.map_or_else(|| usual_folder(report), Path::to_owned);
    let given = wanted.results.merge.as_deref().map(merge::here).transpose()?;
    let unpacks = wanted.results.unpack || given.is_some() || report.unpack_in.is_some();
    if !unpacks && !has_outdated_files(report, &folder) {
        return copy(session, report, wanted.sections, &folder, wanted.force);
    }
    let lock = merge::lock_file(session, report, merge::UNPACKING)?;
    lock.lock()?;
    let mut fetched = copy(session, report, wanted.sections, &folder, wanted.force)?;
    let (done, failed) = unpack_all(session, report, wanted.sections, &folder)?;
    fetched.unpacked = Some((done.len(), failed));
    fetched.files = done
        .iter()
        .flat_map(|it| it.unpacked.files.iter().map(|file| it.folder.join(file)))
        .collect();
    if let Some(merge) =
        given.as_ref().or(report.merge.as_ref()).filter(|_| wanted.sections.is_none())
    {
        // The job's own command runs once for any one set of results. One that is given always runs.
        let earlier = merge::earlier(session, report).filter(|_| given.is_none());
        if wanted.is_unattended && earlier.is_some() {
            return Ok(fetched);
        }
        let mut merged = earlier.filter(|it| !it.has_failed);
        if merged.is_none() && report.state == JobState::Done && done.len() == report.sections.len()
        {
            if given.is_none() {
                merge::check_approved(session, merge)?;
            }
            let log = wanted
                .is_unattended
                .then(|| folder.join(format!("{}{MERGE_LOG}", name_of(report))));
            merged = Some(merge::run(session, report, merge, &done, log.as_deref())?);
        }
        fetched.is_merged = merged.is_some();
        fetched.merge = Some(match merged {
            Some(outcome) => outcome.in_words(report.id),
            None => format!(
                "Nothing is merged until every section has its result.{}",
                merge::out_of_date(session, report)
            ),
        });
    }
    Ok(fetched)
}

fn name_of(report: &JobReport) -> String {
    format!("{}-{}", job_name(&report.name), report.id)
}

pub fn usual_folder(report: &JobReport) -> PathBuf {
    let here = Path::new(report.unpack_in.as_deref().unwrap_or_default());
    report.folder().unwrap_or_else(|| here.join(name_of(report)))
}

/// Whether `folder` has a section's files from before its retry. They would pass for the result.
pub fn has_outdated_files(report: &JobReport, folder: &Path) -> bool {
    report.sections.iter().filter_map(|section| section.output.as_ref()).any(|file| {
        let has_files = |place: &PathBuf| Unpacked::of(place, file.mark.as_deref()).is_some();
        folders_of(folder, file).iter().any(has_files) && unpacked_before(folder, file).is_none()
    })
}

fn stem_of(file: &OutputFile) -> &str {
    file.name.strip_suffix(FAILED).unwrap_or(file.name.trim_end_matches(".tar.gz"))
}

/// Where a section's files go, and where those of its other outcome would.
fn folders_of(folder: &Path, file: &OutputFile) -> [PathBuf; 2] {
    let stem = stem_of(file);
    let (done, failed) = (folder.join(stem), folder.join(FAILED_FOLDER).join(stem));
    if file.name.ends_with(FAILED) { [failed, done] } else { [done, failed] }
}

fn is_same(checksum: Option<u64>, file: &OutputFile) -> bool {
    checksum.map(|it| format!("{it:016x}")) == file.checksum
}

fn unpacked_before(folder: &Path, file: &OutputFile) -> Option<Unpacked> {
    Unpacked::of(&folders_of(folder, file)[0], file.mark.as_deref())
        .filter(|it| is_same(it.checksum, file))
}

/// Gives the sections that are done, and how many others it unpacked.
fn unpack_all(
    session: &Session,
    report: &JobReport,
    chosen: Option<&Numbers>,
    folder: &Path,
) -> Result<(Vec<SectionFiles>, usize)> {
    let (mut done, mut failed) = (Vec::new(), 0);
    let sections =
        report.sections.iter().filter(|it| chosen.is_none_or(|all| all.contains(it.number)));
    for file in sections.filter_map(|section| section.output.as_ref()) {
        let ([place, other], archive) = (folders_of(folder, file), folder.join(&file.name));
        let unpacked = match unpacked_before(folder, file) {
            Some(unpacked) => unpacked,
            None if file.checksum.is_some() && is_same(archive::checksum(&archive), file) => {
                unpack(&archive, &place)?
            }
            None => continue,
        };
        if let Some(first) = unpacked.skipped.first() {
            session.output.warn(format_args!(
                "{} stayed in {archive:?}, such as {first:?}: only files, and links among them, are unpacked",
                count(unpacked.skipped.len(), "name")
            ));
        }
        if let Some(earlier) = Unpacked::of(&other, file.mark.as_deref()) {
            earlier.remove(&other);
            let _ = fs::remove_dir(folder.join(FAILED_FOLDER));
        }
        match file.name.ends_with(FAILED) {
            true => failed += 1,
            false => done.push(SectionFiles { folder: place, unpacked }),
        }
    }
    Ok((done, failed))
}

pub fn copy(
    session: &Session,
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
    let (mut copied, mut already_there, mut here) = (0, 0, Vec::new());
    for (number, file) in files.iter().filter(|(_, file)| !is_at_url(file)) {
        ensure!(
            !file.name.contains('/')
                && !file.name.starts_with('.')
                && file.name.ends_with(".tar.gz"),
            "{:?} is not an output's name",
            file.name
        );
        let (path, is_failure) = (folder.join(&file.name), file.name.ends_with(FAILED));
        let size = path.metadata().ok().map(|it| it.len());
        let is_there = size == Some(file.bytes) && is_same(archive::checksum(&path), file);
        if is_there || (file.is_gone && unpacked_before(folder, file).is_some()) {
            already_there += 1;
            here.push((*number, *file));
            bar.inc(file.bytes);
            continue;
        }
        if file.is_gone {
            continue;
        }
        // Only an earlier archive of this very section makes way by itself.
        let is_own = |path: &Path| {
            file.mark.is_some() && archive::mark(path) == file.mark && archive::is_intact(path)
        };
        let makes_way = is_own(&path);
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
        let Download { bytes, content } = session.api().output(report.id, *number)?;
        save(&mut bar.wrap_read(content), bytes, &path, may_replace)?;
        let stem = stem_of(file);
        let other = folder.join(format!("{stem}{}", if is_failure { ".tar.gz" } else { FAILED }));
        if is_own(&other) {
            let _ = fs::remove_file(other);
        }
        copied += 1;
        here.push((*number, *file));
    }
    let new: Numbers = here.iter().filter(|(_, file)| !file.is_fetched).map(|it| it.0).collect();
    if !new.as_slice().is_empty()
        && let Err(error) = session.api().note_fetched(report.id, &new)
    {
        session.output.warn(format_args!("the job does not know of these copies: {error}"));
    }
    here.retain(|(_, file)| !file.name.ends_with(FAILED));
    let at_url = files.iter().filter(|(_, file)| is_at_url(file) && !file.name.ends_with(FAILED));
    let whole: Numbers = here.iter().chain(at_url).map(|(number, _)| *number).collect();
    Ok(Fetched {
        folder: folder.display().to_string(),
        copied,
        already_there,
        lacking: sections.map(|it| it.number).filter(|number| !whole.contains(*number)).collect(),
        files: here
            .iter()
            .map(|(_, file)| folder.join(&file.name))
            .filter(|it| it.exists())
            .collect(),
        unpacked: None,
        merge: None,
        is_merged: false,
    })
}

impl Fetched {
    pub fn in_words(&self) -> String {
        let there = if self.already_there > 0 {
            format!(", which had {} already", self.already_there)
        } else {
            String::new()
        };
        let folder = printable(&self.folder);
        let copied = format!("Copied {} to {folder}{there}.", count(self.copied, "archive"));
        let unpacked = self.unpacked.map(|(done, failed)| {
            let apart = if failed > 0 {
                format!(", and {failed} in {folder}/{FAILED_FOLDER}")
            } else {
                String::new()
            };
            format!("Unpacked {} in {folder}{apart}.", count(done, "section"))
        });
        let copied = (self.copied > 0 || unpacked.is_none()).then_some(copied);
        [copied, unpacked, self.merge.clone()].into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// Whether a merge was asked for, and has not run.
    pub fn is_unmerged(&self) -> bool {
        self.merge.is_some() && !self.is_merged
    }
}
