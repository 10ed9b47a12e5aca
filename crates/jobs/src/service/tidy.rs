//! Frees the room of outputs that have been fetched, and of jobs that are no longer wanted.

use std::fs;

use super::{JobService, Locked};
use crate::files::{make_private, save};
use crate::record::{JOB_FORMAT, Job, Output, Phase, Progress};
use crate::{Destination, Download, Numbers, Result, refuse};

impl JobService {
    /// Archives that only passed through scratch space, on their way to the client's folder, leave
    /// it. They stay beside the package for as long as that does, for `tail` and later jobs.
    pub fn note_fetched(&self, user: &str, id: u64, sections: &Numbers) -> Result<()> {
        let Locked { job, folder, mut progress, lock: _lock } = self.lock_job(user, id)?;
        let mut moved = Vec::new();
        for index in 0..progress.sections.len() {
            let (number, section) = (progress.sections[index].number, &progress.sections[index]);
            let is_chosen = sections.contains(number) && section.phase == Phase::Ended;
            let Some(mut output) = section.output.filter(|_| is_chosen) else { continue };
            output.is_fetched = true;
            if progress.download_to.is_some()
                && let Some(path) = self.in_own_scratch(&job, &progress, number, output)
            {
                make_private(&folder.set_aside())?;
                let source = self.scratch.locate(user, &path);
                let target = folder.set_aside().join(job.output_name(number, output));
                if fs::hard_link(&source, &target).is_err() {
                    let Download { bytes, mut content } = Download::of_file(&source)?;
                    save(&mut content, bytes, &target, true)?;
                }
                (output.is_set_aside, progress.format) = (true, JOB_FORMAT);
                moved.push(path);
            }
            progress.sections[index].output = Some(output);
        }
        folder.write_progress(&progress)?;
        if moved.is_empty() {
            return Ok(());
        }
        for follower in self.followers(user, id)? {
            // One that is being launched may have linked to the old place.
            let Locked { progress: theirs, lock: _lock, .. } = self.lock_job(user, follower.id)?;
            if theirs.attempts[0].is_launched {
                self.link_outputs(&follower, theirs.attempts[0].sections.as_slice())?;
            }
        }
        self.clear_scratch(&job, &moved)?;
        self.thin_packages(user);
        Ok(())
    }

    /// Outputs in a folder that the user chose are theirs, and stay.
    pub fn remove(&self, user: &str, id: u64, force: bool) -> Result<()> {
        let Locked { job, progress, lock: _lock, .. } = self.lock_job(user, id)?;
        if !progress.has_ended() || !progress.attempts.iter().all(|attempt| attempt.is_over) {
            refuse!(
                Conflict,
                "job {id} has not ended; `polder job kill {id}` first, and wait for it"
            );
        }
        let is_open =
            |job: &&Job| self.store.folder(job.id).progress().is_ok_and(|it| !it.has_ended());
        if let Some(follower) = self.followers(user, id)?.iter().find(is_open) {
            refuse!(Conflict, "job {} needs job {id}; wait for it, or kill it", follower.id);
        }
        let (mut paths, mut only_copies) = (Vec::new(), Vec::new());
        for (number, output) in
            progress.sections.iter().filter_map(|it| Some((it.number, it.output?)))
        {
            let path = self.in_own_scratch(&job, &progress, number, output);
            if (path.is_some() || output.destination.is_none())
                && !output.is_failure
                && !output.is_fetched
            {
                only_copies.push(number);
            }
            paths.extend(path);
        }
        if !only_copies.is_empty() && !force {
            refuse!(
                Conflict,
                "the results of {} of job {id} were never fetched; `polder job fetch {id}` first, or give --force",
                Numbers::from_iter(only_copies).in_words()
            );
        }
        self.clear_scratch(&job, &paths)?;
        self.store.delete(&job)
    }

    /// Its path in scratch space, if it lies unchanged in the folder that polder made for the job.
    fn in_own_scratch(
        &self,
        job: &Job,
        progress: &Progress,
        section: u32,
        output: Output,
    ) -> Option<String> {
        let own = Destination::Scratch(String::new()).for_job(job.id);
        let is_there = progress.destinations[output.destination?] == own
            && !output.is_set_aside
            && output.is_at(&self.place_of(job, progress, section, output)?);
        is_there.then(|| format!("jobs/{}/{}", job.id, job.output_name(section, output)))
    }

    fn clear_scratch(&self, job: &Job, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.scratch.remove(&job.user, path, false))?;
        if !paths.is_empty() {
            // It stays if it holds anything else.
            let _ = self.scratch.remove(&job.user, &format!("jobs/{}", job.id), false);
        }
        Ok(())
    }
}
