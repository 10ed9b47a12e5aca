//! Jobs that wait for other jobs, and take their outputs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use polder_model::{count, shell_word};

use super::JobService;
use super::inputs::OUTPUTS_SCRIPT;
use crate::files::{PARTIAL, random_hex};
use crate::record::{Job, Phase, Progress};
use crate::{Destination, ErrorKind, Numbers, OnFile, Result, refuse};

/// Why an attempt is not launched.
pub(super) enum Blocker {
    Waits(String),
    Failed(String),
}

impl Progress {
    fn failed(&self) -> Option<Numbers> {
        let failed =
            self.sections.iter().filter(|it| it.phase == Phase::Ended && it.failure.is_some());
        Some(failed.map(|it| it.number).collect::<Numbers>()).filter(|it| !it.as_slice().is_empty())
    }
}

/// The place, among `takers` sections, of the one that gets the output at `index` of `outputs`.
fn taker(index: usize, outputs: usize, takers: usize) -> usize {
    index * takers / outputs
}

impl JobService {
    /// Refuses to follow a job that has failed already.
    pub(super) fn check_earlier(&self, user: &str, id: u64) -> Result<(Job, Progress)> {
        let (job, progress) = (self.store.job_of(user, id)?, self.store.folder(id).progress()?);
        if let Some(failed) = progress.failed().filter(|_| progress.has_ended()) {
            refuse!(
                Conflict,
                "job {id} has no output of {}; `polder job retry {id}` first",
                failed.in_words()
            );
        }
        Ok((job, progress))
    }

    pub(super) fn check_outputs(&self, user: &str, id: u64, sections: usize) -> Result<()> {
        let (job, progress) = self.check_earlier(user, id)?;
        if progress.sections.len() < sections {
            let has = count(progress.sections.len(), "output");
            refuse!(Invalid, "job {id} has {has} to share; give at most that many sections");
        }
        for section in &progress.sections {
            let is_lost = match section
                .output
                .filter(|_| section.failure.is_none() && section.phase == Phase::Ended)
            {
                Some(it) => self
                    .place_of(&job, &progress, section.number, it)
                    .is_none_or(|path| !it.is_at(&path)),
                None => matches!(progress.destinations.last(), Some(Destination::Url(_))),
            };
            if is_lost {
                refuse!(
                    Conflict,
                    "section {} of job {id} has no output in a folder or scratch space; see \
                     `polder job status {id}`",
                    section.number
                );
            }
        }
        Ok(())
    }

    pub(super) fn blocker(
        &self,
        job: &Job,
        progress: &Progress,
        index: usize,
    ) -> Result<Option<Blocker>> {
        if !progress.has_queued(index) {
            return Ok(None);
        }
        let mut waits = None;
        for &id in &job.after {
            match self.store.job_of(&job.user, id) {
                // It was done before it was removed, or this job would have had to go first.
                Err(error) if error.kind == ErrorKind::NotFound && index > 0 => continue,
                Err(error) if error.kind == ErrorKind::NotFound => {
                    return Ok(Some(Blocker::Failed(format!("job {id} is gone"))));
                }
                found => found?,
            };
            let earlier = self.store.folder(id).progress()?;
            match earlier.failed() {
                _ if !earlier.has_ended() => {
                    waits = Some(format!("it starts once job {id} is done"))
                }
                Some(failed) => {
                    let cause = format!("job {id} has no output of {}", failed.in_words());
                    return Ok(Some(Blocker::Failed(cause)));
                }
                None => {}
            }
        }
        // A queue keeps the limit within one launch only.
        if job.max_running.is_some() && (0..index).any(|earlier| progress.has_queued(earlier)) {
            waits = Some(
                "under --max-running, a retry starts once the other sections have ended".into(),
            );
        }
        Ok(waits.map(Blocker::Waits))
    }

    /// The user's jobs that wait for this one, or did.
    pub(super) fn followers(&self, user: &str, id: u64) -> Result<Vec<Job>> {
        let later = self.store.jobs_of(user)?.into_iter().filter(|(other, _)| *other > id);
        let later = later.filter_map(|(other, _)| self.store.job_of(user, other).ok());
        Ok(later.filter(|job| job.after.contains(&id)).collect())
    }

    /// The sections that have started, and not failed, on what an earlier job has since run again.
    pub(super) fn stale(&self, job: &Job, progress: &Progress) -> Numbers {
        let mut stale = Vec::new();
        for id in &job.after {
            let Ok(earlier) = self.store.folder(*id).progress() else { continue };
            // Without --input, any section may have read what any of the other job's wrote.
            let is_shared = job.outputs_of.iter().any(|(other, _)| other == id);
            let shares = if is_shared { progress.sections.len().max(1) } else { 1 };
            let mut newest = vec![0; shares];
            for (index, section) in earlier.sections.iter().enumerate() {
                let share = &mut newest[taker(index, earlier.sections.len(), shares)];
                *share = section.attempt.max(*share);
            }
            for (section, newest) in progress.sections.iter().zip(newest.iter().cycle()) {
                let followed = &progress.attempts[section.attempt].followed;
                let is_behind = followed.iter().any(|(other, seen)| other == id && newest >= seen);
                if is_behind && section.phase != Phase::Waiting && section.failure.is_none() {
                    stale.push(section.number);
                }
            }
        }
        stale.into_iter().collect()
    }

    /// Links each section to its share of the earlier jobs' archives, wherever those are now. It
    /// gives the MiB that any one section needs for them.
    pub(super) fn link_outputs(&self, job: &Job, sections: &[u32]) -> Result<u32> {
        let inputs = self.store.folder(job.id).path.join("inputs");
        let mut shares: BTreeMap<u32, (String, u64)> = BTreeMap::new();
        for (id, pattern) in &job.outputs_of {
            // The links that were made before still say what must arrive.
            let Ok(earlier) = self.store.job_of(&job.user, *id) else { return Ok(0) };
            let progress = self.store.folder(*id).progress()?;
            for (index, section) in progress.sections.iter().enumerate() {
                let number = sections[taker(index, progress.sections.len(), sections.len())];
                let output = section.output.filter(|output| !output.is_failure);
                let name = output.map_or_else(
                    || format!("{}.tar.gz", earlier.stem(section.number)),
                    |output| earlier.output_name(section.number, output),
                );
                let folder = inputs.join(number.to_string());
                let place = output.and_then(|it| {
                    self.place_of(&earlier, &progress, section.number, it)
                        .filter(|path| it.is_at(path))
                });
                match place {
                    Some(place) => {
                        let link = folder.join(format!("{PARTIAL}{}", random_hex(6)?));
                        let linked = symlink(place, &link)
                            .and_then(|()| fs::rename(link, folder.join(&name)));
                        linked.on_file("write to", &folder)?;
                    }
                    None => drop(fs::remove_file(folder.join(&name))),
                }
                let (script, bytes) = shares.entry(number).or_default();
                let name = shell_word(&name);
                *script += &match pattern.as_deref().map(shell_word) {
                    None => {
                        format!("take_input {number} {name}\nset -- \"$@\" \"$top/input/\"{name}\n")
                    }
                    Some(pattern) => format!(
                        "unpack_input {number} {name} {pattern}\n\
                         while IFS= read -r file; do set -- \"$@\" \"$top/$from/${{file#./}}\"; done <found\n"
                    ),
                };
                // Unpacked, an archive needs room again.
                *bytes += output.map_or(0, |it| it.bytes) * if pattern.is_some() { 3 } else { 1 };
            }
        }
        for (number, (script, _)) in &shares {
            let path = inputs.join(number.to_string()).join(OUTPUTS_SCRIPT);
            if fs::read(&path).ok().as_deref() != Some(script.as_bytes()) {
                fs::write(&path, script).on_file("write", &path)?;
            }
        }
        let most = shares.values().map(|(_, bytes)| *bytes).max().unwrap_or(0);
        Ok(u32::try_from(most.div_ceil(1 << 20)).unwrap_or(u32::MAX))
    }
}
