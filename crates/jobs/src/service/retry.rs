//! Ends sections, and runs again those that could now do better.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;

use polder_model::Seconds;
use polder_process::{Clock, SystemClock, sync_folder};

use crate::backend::Origin;

use super::admit::Requested;
use super::{JobService, Locked};
use crate::files::make_private;
use crate::names::check_key;
use crate::record::{Cause, JOB_FORMAT, Limits, Mail, Phase, Progress};
use crate::report::stale_in_words;
use crate::{BackendKind, Changed, Destination, ErrorKind, Numbers, OnFile, Result, Retry, refuse};

impl JobService {
    pub fn kill(&self, user: &str, id: u64, chosen: Option<&Numbers>) -> Result<Changed> {
        let mut locked = self.lock_job(user, id)?;
        check_chosen(id, &locked.progress, chosen)?;
        if !locked.progress.has_ended() {
            self.reach(&locked.job)?;
        }
        let is_visible = locked.job.check_all_visible(&locked.progress).is_ok();
        if is_visible && locked.progress.attempts.iter().all(|attempt| attempt.is_launched) {
            // What has just finished keeps its output.
            self.advance(&mut locked)?;
        }
        self.check_in_this_queue(&locked)?;
        let sections = locked.progress.kill(chosen, SystemClock.now());
        if sections.as_slice().is_empty() {
            return Ok(Changed::default());
        }
        if self.is_home(&locked.job) {
            self.summon_for_change(&locked)?;
            return self.carry_out(&mut locked, sections);
        }
        // Nothing here would keep trying, so the kill is stored only once the queue has been told.
        for index in 0..locked.progress.attempts.len() {
            if !locked.progress.attempts[index].is_over {
                self.follow(&mut locked, index).map_err(|error| locked.job.unreachable(error))?;
            }
        }
        locked.folder.write_progress(&locked.progress)?;
        // The sections have ended in any case. A monitor has only the rest to see to.
        let _ = self.summon(&locked);
        Ok(Changed { sections, notes: Vec::new() })
    }

    /// For a record that does not name its schedd.
    fn check_in_this_queue(&self, Locked { job, progress, .. }: &Locked) -> Result<()> {
        if job.origin.is_some() || job.way != BackendKind::HtCondor || self.is_portal() {
            return Ok(());
        }
        for index in (0..progress.attempts.len()).filter(|it| progress.has_queued(*it)) {
            let launch = self.launch_of(job, progress, index);
            if progress.attempts[index].is_launched && self.queue(job.way).find(&launch)?.is_none()
            {
                return Err(job.unreachable("this host's schedd does not have it"));
            }
        }
        Ok(())
    }

    pub fn retry(&self, user: &str, id: u64, retry: &Retry) -> Result<Changed> {
        let outcome = self.retry_sections(user, id, retry, None);
        if !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            self.drop_package(user, &retry.key);
        }
        let mut changed = outcome?;
        if retry.has_package {
            self.thin_packages(user);
        }
        if !changed.sections.as_slice().is_empty() {
            self.resume_followers(user, id, &retry.key, &mut changed.notes)?;
        }
        Ok(changed)
    }

    /// Those that were called off for this job's failure wait for it again. Of those that have run,
    /// the user is told, since a result is replaced only when asked.
    fn resume_followers(
        &self,
        user: &str,
        id: u64,
        key: &str,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let again = Retry { key: key.to_owned(), ..Retry::default() };
        for follower in self.followers(user, id)? {
            if let Ok(progress) = self.store.folder(follower.id).progress() {
                notes.extend(stale_in_words(follower.id, &self.stale(&follower, &progress)));
            }
            match self.retry_sections(user, follower.id, &again, Some(Cause::Dependency)) {
                Ok(changed) if changed.sections.as_slice().is_empty() => {}
                Ok(_) => self.resume_followers(user, follower.id, key, notes)?,
                Err(error) => {
                    notes.push(format!("job {} needs a retry of its own: {error}", follower.id))
                }
            }
        }
        Ok(())
    }

    fn retry_sections(
        &self,
        user: &str,
        id: u64,
        retry: &Retry,
        only: Option<Cause>,
    ) -> Result<Changed> {
        check_key(&retry.key)?;
        retry.output_access.validate()?;
        let mut locked = self.lock_job(user, id)?;
        if let Some((_, sections)) =
            locked.progress.last_retry.as_ref().filter(|(key, _)| *key == retry.key)
        {
            let first = locked.progress.last_retry_fingerprint.as_ref();
            if first.is_some_and(|it| *it != retry.fingerprint()) {
                refuse!(Conflict, "another retry of job {id} has that key; use a new key");
            }
            return Ok(Changed { sections: sections.clone(), notes: Vec::new() });
        }
        check_chosen(id, &locked.progress, retry.sections.as_ref())?;
        self.settle_origin(&mut locked, retry)?;
        self.reach(&locked.job)?;
        locked.job.check_all_visible(&locked.progress)?;
        self.advance(&mut locked)?;
        let Locked { job, folder, progress, .. } = &mut locked;
        let (way, origin) = (job.way, job.origin.as_ref());
        let present = progress.destinations.last().map(ToString::to_string).unwrap_or_default();
        // What a section left when it failed for another cause is replaced, so it need not fit.
        let undelivered = progress.sections.iter().filter(|section| {
            self.failure_of(job, progress, section).is_some_and(|it| it.cause == Cause::Destination)
        });
        let kept = undelivered.filter_map(|it| it.output.filter(|it| it.destination.is_none()));
        let least_bytes = kept.map(|output| output.bytes).min().unwrap_or(1);
        let destination =
            self.check_destination(user, retry.output.as_ref().unwrap_or(&present), least_bytes)?;
        let is_url = matches!(destination, Destination::Url(_));

        let package = self.upload_path(user, &retry.key)?;
        let disk_mib =
            retry.disk_mib.or(progress.attempts.last().and_then(|it| it.limits.disk_mib));
        let check = || self.check_version(&package, disk_mib, retry.directory.clone());
        let latest = progress.versions.last().map(|it| &it.digest).or(job.package_digest.as_ref());
        let is_kept = folder.package(progress.versions.len()).exists();
        let version = retry.has_package.then(check).transpose()?;
        let version = version.filter(|version| Some(&version.digest) != latest || !is_kept);

        let mut attempts: Vec<(Limits, Vec<u32>)> = Vec::new();
        let mut new_limits = BTreeMap::new();
        let (mut redelivered, mut held_back) = (Vec::new(), BTreeMap::<_, Vec<u32>>::new());
        for section in &progress.sections {
            let is_chosen = retry.sections.as_ref().is_none_or(|it| it.contains(section.number));
            let cause = match self.failure_of(job, progress, section) {
                Some(failure) => failure.cause,
                None if section.phase != Phase::Ended || retry.sections.is_none() || !is_chosen => {
                    continue;
                }
                None if retry.force || !self.is_there(job, progress, section) => Cause::Missing,
                None => {
                    held_back
                        .entry("ran well; give --force to replace the output")
                        .or_default()
                        .push(section.number);
                    continue;
                }
            };
            if !is_chosen || only.is_some_and(|only| only != cause) {
                continue;
            }
            let before = &progress.attempts[section.attempt].limits;
            if cause == Cause::Destination && !is_url {
                redelivered.push(section.number);
                continue;
            }
            let limits = match new_limits.entry(section.attempt) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.within_queue(
                    way,
                    origin,
                    self.changed_limits(before, retry)?,
                )?),
            }
            .clone();
            // Other code may keep within the same limits.
            let is_mended = cause != Cause::Destination
                && (version.is_some()
                    || progress.attempts[section.attempt].version < progress.versions.len());
            if let Some(need) =
                need(cause, before, &limits, retry).filter(|_| !retry.force && !is_mended)
            {
                held_back.entry(need).or_default().push(section.number);
            } else if let Some((_, numbers)) = attempts.iter_mut().find(|(same, _)| *same == limits)
            {
                numbers.push(section.number);
            } else {
                self.check_machines(
                    way,
                    origin,
                    limits.request(job.disk_mib(progress, progress.versions.len()), job.site.gpus),
                    &section.sites,
                )?;
                attempts.push((limits, vec![section.number]));
            }
        }
        let note = |(need, numbers): (&str, Vec<u32>)| {
            format!("{} {need}", Numbers::from_iter(numbers).in_words())
        };
        let notes: Vec<_> = held_back.into_iter().map(note).collect();
        let sections: Numbers =
            attempts.iter().flat_map(|(_, it)| it).chain(&redelivered).copied().collect();
        if sections.as_slice().is_empty() {
            return Ok(Changed { sections, notes });
        }

        match version.filter(|_| !attempts.is_empty()) {
            Some(version) => {
                let place = folder.package(progress.versions.len() + 1);
                let holder = polder_process::folder_of(&place);
                make_private(holder)?;
                let _ = fs::remove_file(&place);
                fs::hard_link(&package, &place)
                    .or_else(|_| fs::rename(&package, &place))
                    .and_then(|()| sync_folder(holder))
                    .on_file("move", &package)?;
                progress.versions.push(version);
                progress.format = JOB_FORMAT;
            }
            None if !attempts.is_empty() && !is_kept => refuse!(
                Conflict,
                "the directory of job {id} has made way for newer ones; give it again with --dir"
            ),
            None => {}
        }
        if retry.output.is_some() {
            folder.write_access(progress.destinations.len(), &retry.output_access)?;
            progress.destinations.push(destination.for_job(id));
            progress.download_to.clone_from(&retry.download_to);
        }
        for (limits, numbers) in attempts {
            progress.requeue(numbers.into_iter().collect(), limits);
        }
        for section in progress
            .sections
            .iter_mut()
            .filter(|section| redelivered.binary_search(&section.number).is_ok())
        {
            (section.phase, section.failure) = (Phase::Returned, None);
        }
        progress.last_retry = Some((retry.key.clone(), sections.clone()));
        progress.last_retry_fingerprint = Some(retry.fingerprint());
        (progress.ended, progress.mail) = (None, Mail::None);
        self.summon_for_change(&locked)?;
        let mut changed = self.carry_out(&mut locked, sections)?;
        changed.notes.extend(notes);
        Ok(changed)
    }

    /// Gives an origin to a record that has none. A local job that has ended moves to this host if
    /// its user insists, since a host's name can change for good.
    fn settle_origin(&self, locked: &mut Locked, retry: &Retry) -> Result<()> {
        let Locked { job, folder, progress, .. } = locked;
        match &job.origin {
            None => {
                job.origin =
                    self.queue(job.way).recover_origin(&self.launch_of(job, progress, 0))?
            }
            Some(origin) if job.way == BackendKind::Local && !origin.is_this_host() => {
                if folder.try_lock_monitor()?.is_none() {
                    return Ok(());
                }
                if !(retry.force && progress.has_ended()) {
                    return Err(job.unreachable("once it has ended, `retry --force` moves it here"));
                }
                job.origin = Some(Origin { host: Origin::of_this_host().host, ..origin.clone() });
            }
            Some(_) => return Ok(()),
        }
        folder.write_job(job)
    }

    fn summon_for_change(&self, locked: &Locked) -> Result<()> {
        let (id, was_active) = (locked.job.id, self.store.is_active(locked.job.id));
        self.store.activate(id)?;
        self.summon(locked).inspect_err(|_| {
            if !was_active {
                self.store.deactivate(id);
            }
        })
    }

    /// Stores a change before acting on it, and leaves the rest to a monitor.
    fn carry_out(&self, locked: &mut Locked, sections: Numbers) -> Result<Changed> {
        locked.progress.attempts.iter_mut().for_each(|attempt| attempt.trouble = None);
        locked.folder.write_progress(&locked.progress)?;
        self.advance(locked)?;
        let troubles =
            locked.progress.attempts.iter().filter_map(|attempt| attempt.trouble.as_ref());
        let note = |trouble| {
            format!("the batch system has yet to be told, and polder keeps trying: {trouble}")
        };
        Ok(Changed { sections, notes: troubles.take(1).map(note).collect() })
    }

    fn changed_limits(&self, before: &Limits, retry: &Retry) -> Result<Limits> {
        let (class, wall) = (retry.class.as_deref(), retry.wall_seconds.map(Seconds));
        let mut wishes = Requested {
            class,
            wall,
            cores: before.cores,
            memory_mib: retry.memory_mib.unwrap_or(before.memory_mib),
            disk_mib: retry.disk_mib.or(before.disk_mib),
        };
        if class.is_none() && wall.is_none() {
            // This command may have found another config than the submission did.
            if !self.is_portal() {
                let Requested { memory_mib, disk_mib, .. } = wishes;
                return wishes.validate().map(|()| Limits {
                    memory_mib,
                    disk_mib,
                    ..before.clone()
                });
            }
            (wishes.class, wishes.wall) =
                (Some(&*before.class), before.is_wall_chosen.then_some(before.wall));
        }
        self.limits(&wishes)
    }
}

/// What must change before a section that failed in this way could do better.
fn need(cause: Cause, before: &Limits, after: &Limits, retry: &Retry) -> Option<&'static str> {
    let (is_unchanged, need) = match cause {
        Cause::Memory => {
            (after.memory_mib <= before.memory_mib, "ran out of memory; give a larger --memory")
        }
        Cause::Disk => (after.disk_mib <= before.disk_mib, "ran out of disk; give a larger --disk"),
        Cause::WallTime => {
            (after.wall <= before.wall, "ran out of time; give a longer --time or --class")
        }
        Cause::CpuTime => (after.cpu <= before.cpu, "ran out of CPU time; give a longer --class"),
        Cause::OutputSize => {
            (true, "left too much to send back; fix it to leave less, and give --dir")
        }
        Cause::Destination => {
            (retry.output.is_none(), "could not write to the URL; give an --output that works")
        }
        _ => return None,
    };
    is_unchanged.then_some(need)
}

fn check_chosen(id: u64, progress: &Progress, chosen: Option<&Numbers>) -> Result<()> {
    let mut numbers = chosen.into_iter().flat_map(Numbers::as_slice);
    numbers.try_for_each(|number| super::status::index_of(id, progress, *number).map(drop))
}
