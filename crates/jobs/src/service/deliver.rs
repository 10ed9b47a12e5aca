//! Takes each section's archive from where the batch system left it to where its user wants it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use polder_model::Timestamp;

use super::{JobService, Locked};
use crate::backend::STREAM;
use crate::files::{have_same_content, save};
use crate::record::{
    Cause, Failure, Job, JobFolder, LastRecord, Output, Phase, Progress, SectionOutcome,
};
use crate::{Destination, Download, OnFile, Result, archive};

/// After this the job's lock is let go for a moment, so that `kill` need not wait for them all.
const TURN: Duration = Duration::from_secs(2);

impl Output {
    /// A quick test, which reads only the file's end.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|it| it.len() == self.bytes)
            && archive::checksum(path) == self.checksum
    }
}

impl JobFolder {
    /// Puts what a stopped wrapper last sent where its outputs would have come. It gives false if
    /// more may yet arrive.
    fn salvage(&self, attempt: usize, section: u32, is_overdue: bool) -> bool {
        let path = |ending| self.returned(attempt, section, ending);
        let record = LastRecord::read(&path(STREAM)).unwrap_or_default();
        // A queue that does not stream makes no such file.
        if !record.is_final && !is_overdue && path(STREAM).exists() {
            return false;
        }
        // The logs are worth less than the job's going on.
        if !record.archive.is_empty() {
            let _ = fs::write(path("result"), record.result);
            let _ = fs::write(path("tar.gz"), record.archive);
        }
        if !archive::is_intact(&path("tar.gz")) {
            let _ = fs::remove_file(path("tar.gz"));
        }
        true
    }
}

impl JobService {
    /// Gives the archives that are no longer needed once the progress is stored.
    pub(super) fn deliver(
        &self,
        Locked { job, folder, progress, .. }: &mut Locked,
        now: Timestamp,
    ) -> Vec<PathBuf> {
        let (started, mut spent) = (Instant::now(), Vec::new());
        for index in 0..progress.sections.len() {
            let section = &progress.sections[index];
            let is_stopped = section.logs_due.is_some();
            if !(is_stopped || section.phase == Phase::Returned) || started.elapsed() > TURN {
                continue;
            }
            let (number, attempt) = (section.number, section.attempt);
            if section.logs_due.is_some_and(|due| !folder.salvage(attempt, number, now >= due)) {
                continue;
            }
            let read = || SectionOutcome::read(&folder.returned(attempt, number, "result"));
            let mut outcome = read();
            if is_stopped {
                outcome.failure.clone_from(&section.failure);
            } else if outcome.is_absent() {
                // Its wrapper was killed outright.
                folder.salvage(attempt, number, true);
                outcome.usage = read().usage;
            }
            let archive = folder.returned(attempt, number, "tar.gz");
            let (output, trouble) = self.take(job, progress, index, &outcome, &archive);
            if output.is_none_or(|it| it.destination.is_some()) {
                spent.push(archive);
            }
            spent.push(folder.returned(attempt, number, STREAM));
            let section = &mut progress.sections[index];
            (section.phase, section.usage, section.logs_due) = (Phase::Ended, outcome.usage, None);
            section.failure = outcome.failure.or(trouble);
            section.output = output.or(section.output.filter(|earlier| earlier.is_failure));
        }
        if self.is_portal() && progress.kept_bytes() > self.scratch.quota(&job.user) {
            progress.call_off(&Failure::new(Cause::Quota, ""));
        }
        spent
    }

    fn take(
        &self,
        job: &Job,
        progress: &Progress,
        index: usize,
        outcome: &SectionOutcome,
        archive: &Path,
    ) -> (Option<Output>, Option<Failure>) {
        let section = &progress.sections[index];
        let (attempt, is_failure) = (section.attempt, outcome.failure.is_some());

        let is_url = |at: usize| matches!(progress.destinations[at], Destination::Url(_));
        let (own, present) =
            (progress.attempts[attempt].destination, progress.destinations.len() - 1);
        let returned = archive.symlink_metadata().ok().filter(|it| it.is_file() && it.len() > 0);
        let checksum = returned.as_ref().and_then(|_| archive::checksum(archive));
        let kept = |bytes| Output {
            destination: None,
            attempt,
            is_failure,
            is_renamed: false,
            is_fetched: false,
            is_set_aside: false,
            bytes,
            checksum,
        };
        let uploaded = outcome.uploaded_bytes.filter(|_| is_url(own));
        if returned.is_some() || uploaded.is_some() {
            self.discard_earlier(job, progress, index);
        }
        let kept = match (uploaded, returned) {
            (Some(bytes), _) => {
                let is_renamed = outcome.is_renamed;
                return (Some(Output { destination: Some(own), is_renamed, ..kept(bytes) }), None);
            }
            (None, Some(returned)) => kept(returned.len()),
            (None, None) => {
                return (None, Some(Failure::new(Cause::Worker, "no archive came back")));
            }
        };
        let at = if is_url(present) { own } else { present };
        let failed = |cause| (Some(kept), Some(Failure::new(Cause::Destination, cause)));
        if is_url(at) {
            return failed(outcome.upload_error.clone().unwrap_or_default());
        }
        let place = |is_renamed| {
            let output = Output { destination: Some(at), is_renamed, ..kept };
            let name = job.output_name(section.number, output);
            self.place(job, &progress.destinations[at], &name, archive)
                .map(|is_placed| is_placed.then_some(output))
        };
        // A script would take the other file for its result, so the user hears of it first. Only
        // their `retry` brings an archive here a second time.
        let may_rename = section.output.is_some_and(|earlier| earlier.attempt == attempt);
        let placed = match place(false) {
            Ok(None) if may_rename => place(true),
            placed => placed,
        };
        match placed {
            Ok(Some(output)) => (Some(output), None),
            Ok(None) => failed(format!(
                "another {} is already there; unless you move it away, `retry` gives this one another name",
                job.output_name(section.number, kept)
            )),
            Err(error) => failed(error.message),
        }
    }

    /// Removes what an earlier attempt left, unless something else has taken its name since.
    fn discard_earlier(&self, job: &Job, progress: &Progress, index: usize) {
        let section = &progress.sections[index];
        let Some(earlier) = section.output.filter(|it| it.attempt != section.attempt) else {
            return;
        };
        let path = self.place_of(job, progress, section.number, earlier);
        let is_own = |path: &PathBuf| {
            earlier.is_at(path)
                && archive::mark(path).is_none_or(|mark| mark == job.mark(section.number))
                && archive::is_intact(path)
        };
        // One that polder keeps is its own, whatever state it is in.
        let Some(path) = path.filter(|path| earlier.destination.is_none() || is_own(path)) else {
            return;
        };
        match earlier.destination.map(|at| &progress.destinations[at]) {
            Some(Destination::Scratch(folder)) if !earlier.is_set_aside => {
                let name = job.output_name(section.number, earlier);
                let _ = self.scratch.remove(&job.user, &format!("{folder}/{name}"), false);
            }
            _ => drop(fs::remove_file(path)),
        }
    }

    /// It may be repeated, and never replaces another file: it gives false if one has the name.
    fn place(
        &self,
        job: &Job,
        destination: &Destination,
        name: &str,
        archive: &Path,
    ) -> Result<bool> {
        job.check_visible(destination)?;
        let target = self.path_in(job, destination, name).unwrap_or_default();
        let is_taken = || target.symlink_metadata().is_ok();
        if is_taken() {
            return Ok(target.is_file() && have_same_content(archive, &target));
        }
        let Download { bytes, mut content } = Download::of_file(archive)?;
        let stored = match destination {
            Destination::Scratch(folder) => self.scratch.store(
                &job.user,
                &format!("{folder}/{name}"),
                bytes,
                &mut content,
                false,
            ),
            _ => {
                let folder = target.parent().unwrap_or(&target);
                fs::create_dir_all(folder).on_file("make", folder)?;
                save(&mut content, bytes, &target, false)
            }
        };
        match stored {
            Err(_) if is_taken() => Ok(target.is_file() && have_same_content(archive, &target)),
            stored => stored.map(|()| true),
        }
    }

    fn path_in(&self, job: &Job, destination: &Destination, name: &str) -> Option<PathBuf> {
        match destination {
            Destination::Folder(folder) => Some(folder.join(name)),
            Destination::Scratch(folder) => Some(self.scratch.locate(&job.user, folder).join(name)),
            Destination::Url(_) => None,
        }
    }

    /// Where an output should be, unless it went to a URL.
    pub(super) fn place_of(
        &self,
        job: &Job,
        progress: &Progress,
        section: u32,
        output: Output,
    ) -> Option<PathBuf> {
        match output.destination {
            Some(_) if output.is_set_aside => {
                Some(self.store.folder(job.id).set_aside().join(job.output_name(section, output)))
            }
            Some(at) => {
                self.path_in(job, &progress.destinations[at], &job.output_name(section, output))
            }
            None => Some(self.store.folder(job.id).returned(output.attempt, section, "tar.gz")),
        }
    }
}
