//! Follows jobs to their end: launches, events, outputs and the mail.

use std::fmt::Write;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use polder_model::{Seconds, shell_word};
use polder_process::{Clock, SystemClock};

use crate::backend::EVENTS;

use super::after::Blocker;
use super::{JOB_TOKEN, JobService, Locked, Role};
use crate::files::{is_older, write_script};
use crate::record::{Cause, Failure, JobFolder, Mail};
use crate::{BackendKind, OnFile, Result, mail};

const POLL: Duration = Duration::from_millis(100);
/// Even without news, since a retry or a test for silence may be due.
const LOOK_AGAIN: Duration = Duration::from_secs(10);
const LOOK_FOR_LOGS: Duration = Duration::from_millis(300);
const TRY_AGAIN: Seconds = Seconds(10);
/// A schedd that lost its queue writes no events, so after this it is asked.
const SILENCE: Seconds = Seconds::minutes(10);
const MAIL_TRIES: u32 = 5;
const MAIL_AGAIN: Seconds = Seconds::minutes(2);
pub(super) const SCRIPT: &str = "tend.sh";
const MONITOR_VARIABLES: [&str; 6] =
    ["PATH", "HOME", "USER", "CONDOR_CONFIG", "SLURM_CONF", "SLURM_CONF_SERVER"];

/// What a monitor remembers of one job between looks.
#[derive(Clone, Default)]
pub struct Watch {
    seen: Option<(Instant, Stamp)>,
    /// A large job is looked at less often, so that tending takes a small part of a core.
    rest: Duration,
    awaited: Awaited,
}

/// News that reaches no event log.
#[derive(Clone, Default)]
struct Awaited {
    /// Of sections that were stopped.
    logs: bool,
    /// The end of any of these.
    jobs: Vec<u64>,
}

impl Watch {
    pub fn after_fault() -> Self {
        Self { seen: Some((Instant::now(), Stamp::default())), rest: LOOK_AGAIN, ..Self::default() }
    }

    pub fn is_resting(&self) -> bool {
        self.seen.is_some_and(|(when, _)| when.elapsed() < self.rest)
    }
}

/// The length of the event logs, and when the record last changed.
type Stamp = (u64, Option<SystemTime>);

impl JobFolder {
    fn stamp(&self) -> Stamp {
        let attempts =
            (0..).map(|attempt| self.attempt(attempt)).take_while(|folder| folder.exists());
        let logs = attempts.filter_map(|folder| fs::metadata(folder.join(EVENTS)).ok());
        let record = fs::metadata(self.path.join("progress.json")).and_then(|it| it.modified());
        (logs.map(|log| log.len()).sum(), record.ok())
    }
}

impl JobService {
    pub fn active_jobs(&self) -> Result<Vec<u64>> {
        self.store.active()
    }

    pub fn purge(&self) -> Result<()> {
        self.store.purge(self.setup.jobs.keep)
    }

    /// The life of a job's own monitor. It returns at once, with false, if the job has one.
    pub fn monitor(&self, id: u64) -> bool {
        let folder = self.store.folder(id);
        // Whoever tests for a monitor holds the job's lock, and so is not taken for one.
        let mut post = folder.lock().and_then(|_lock| folder.try_lock_monitor()).ok().flatten();
        if post.is_none() {
            return false;
        }
        let needs_cron =
            folder.job().is_ok_and(|job| job.is_some_and(|it| it.way != BackendKind::HtCondor));
        let mut watch = Watch::default();
        if needs_cron {
            self.keep_in_crontab(id, true);
        }
        while post.is_some() && folder.path.exists() {
            self.look(id, &mut watch);
            // A retry comes either before this, and is seen, or after, and finds the post free.
            if !self.store.is_active(id) {
                let _lock = folder.lock();
                if !self.store.is_active(id) {
                    if needs_cron {
                        self.keep_in_crontab(id, false);
                    }
                    post = None;
                }
            }
            thread::sleep(POLL);
        }
        if needs_cron && post.is_some() {
            self.keep_in_crontab(id, false);
        }
        self.local.finish();
        true
    }

    pub fn is_due(&self, id: u64, watch: &Watch) -> bool {
        !watch.is_resting()
            && watch.seen.is_none_or(|(when, stamp)| {
                when.elapsed() >= if watch.awaited.logs { LOOK_FOR_LOGS } else { LOOK_AGAIN }
                    || stamp != self.store.folder(id).stamp()
                    || watch.awaited.jobs.iter().any(|job| !self.store.is_active(*job))
            })
    }

    /// Brings a job up to date, if there is news.
    pub fn look(&self, id: u64, watch: &mut Watch) {
        if !self.is_due(id, watch) {
            return;
        }
        let (started, folder) = (Instant::now(), self.store.folder(id));
        let stamp = folder.stamp();
        match self.attend(id, folder) {
            Ok(None) => {}
            Ok(Some(awaited)) => {
                let rest = (started.elapsed() * 2).min(Duration::from_secs(1));
                *watch = Watch { seen: Some((Instant::now(), stamp)), rest, awaited };
            }
            Err(error) => {
                tracing::warn!("job {id}: {error}");
                *watch = Watch::after_fault();
            }
        }
    }

    /// Gives nothing if another was busy with it.
    fn attend(&self, id: u64, folder: JobFolder) -> Result<Option<Awaited>> {
        let Some(job) = folder.job()? else {
            self.store.deactivate(id);
            return Ok(Some(Awaited::default()));
        };
        let Some(lock) = folder.try_lock()? else { return Ok(None) };
        if !self.store.is_listed(&job) {
            // Its submitter died before the job was accepted.
            return self.store.delete(&job).map(|()| Some(Awaited::default()));
        }
        let mut locked = Locked { job, progress: folder.progress()?, folder, lock };
        let jobs =
            locked.job.after.iter().copied().filter(|job| self.store.is_active(*job)).collect();
        self.advance(&mut locked)?;
        let Locked { job, progress, .. } = &locked;
        for attempt in (0..progress.attempts.len()).filter(|attempt| progress.has_queued(*attempt))
        {
            if progress.attempts[attempt].is_launched {
                self.queue(job.way).drive(&self.launch_of(job, progress, attempt));
            }
        }
        self.send_summary(&mut locked)?;
        if locked.progress.is_settled() {
            self.store.deactivate(id);
        }
        let logs = locked.progress.sections.iter().any(|section| section.logs_due.is_some());
        Ok(Some(Awaited { logs, jobs }))
    }

    /// Does all that is due, except what only a monitor may, and stores the result.
    pub(super) fn advance(&self, locked: &mut Locked) -> Result<()> {
        let (before, now) = (locked.progress.clone(), SystemClock.now());
        for index in 0..locked.progress.attempts.len() {
            let attempt = &locked.progress.attempts[index];
            if attempt.is_over
                || (attempt.trouble.is_some() && attempt.heard.is_within(TRY_AGAIN, now))
            {
                continue;
            }
            let trouble = self.follow(locked, index).err().map(|error| error.message);
            let attempt = &mut locked.progress.attempts[index];
            if trouble.is_some() {
                attempt.heard = now;
            }
            attempt.trouble = trouble;
        }
        let spent = self.deliver(locked, now);
        let Locked { job, folder, progress, .. } = locked;
        if progress.ended.is_none() && progress.has_ended() {
            progress.ended = Some(now);
            if job.mail.is_some() {
                progress.mail = Mail::Due { at: now, tries: 0, error: None };
            }
            let _ = fs::remove_file(folder.path.join(JOB_TOKEN));
        }
        if *progress != before {
            folder.write_progress(progress)?;
        }
        // Only now, so that after a crash they are delivered again.
        spent.iter().for_each(|path| drop(fs::remove_file(path)));
        Ok(())
    }

    pub(super) fn follow(&self, locked: &mut Locked, index: usize) -> Result<()> {
        let now = SystemClock.now();
        if !locked.progress.attempts[index].is_launched {
            match self.blocker(&locked.job, &locked.progress, index)? {
                Some(Blocker::Waits(_)) => return Ok(()),
                Some(Blocker::Failed(cause)) => {
                    locked.progress.call_off(&Failure::new(Cause::Dependency, cause))
                }
                None => {}
            }
            self.launch(locked, index)?;
            locked.progress.attempts[index].heard = now;
        }
        let Locked { job, progress, .. } = locked;
        let (launch, queue) = (self.launch_of(job, progress, index), self.queue(job.way));
        let is_silent = !progress.attempts[index].heard.is_within(SILENCE, now);
        let is_gone = is_silent.then(|| queue.find(&launch).map(|found| found.is_none()));
        loop {
            let attempt = &mut progress.attempts[index];
            let (before, events) = (attempt.cursor, queue.events(&launch, &mut attempt.cursor)?);
            if attempt.cursor == before {
                break;
            }
            attempt.heard = now;
            events.into_iter().for_each(|event| progress.apply(index, event));
        }
        if let Some(is_gone) = is_gone.transpose()? {
            progress.attempts[index].heard = now;
            if is_gone {
                progress.give_up(index, "the batch system has lost it");
            }
        }
        let is_wanted = progress.has_queued(index);
        let attempt = &mut progress.attempts[index];
        if !attempt.is_over && attempt.has_kills && (!is_wanted || !attempt.to_remove.is_empty()) {
            queue.remove(&launch, is_wanted.then_some(&attempt.to_remove))?;
        }
        attempt.to_remove.clear();
        attempt.is_over = !is_wanted;
        Ok(())
    }

    fn send_summary(&self, Locked { job, folder, progress, .. }: &mut Locked) -> Result<()> {
        let now = SystemClock.now();
        if progress.mail == Mail::Sending {
            progress.mail = Mail::Failed {
                error: "polder was stopped while sending it; it may have arrived".into(),
            };
            return folder.write_progress(progress);
        }
        let (Mail::Due { at, tries, .. }, Some(address)) = (progress.mail.clone(), &job.mail)
        else {
            return Ok(());
        };
        if at > now && at <= now + MAIL_AGAIN {
            return Ok(());
        }
        progress.mail = Mail::Sending;
        folder.write_progress(progress)?;
        let mut report = self.report(job, progress, false);
        report.mail = None;
        progress.mail =
            match mail::send(&self.setup.mail, address, &report.headline(), &report.to_string()) {
                Ok(()) => Mail::Sent,
                Err(unsent) if unsent.may_try_again && tries + 1 < MAIL_TRIES => {
                    Mail::Due { at: now + MAIL_AGAIN, tries: tries + 1, error: Some(unsent.cause) }
                }
                Err(unsent) => Mail::Failed { error: unsent.cause },
            };
        folder.write_progress(progress)
    }

    /// Starts the job's monitor, unless it has one.
    pub(super) fn summon(&self, Locked { job, folder, progress, .. }: &Locked) -> Result<()> {
        let Role::Personal { monitor, config_file, .. } = &self.setup.role else { return Ok(()) };
        if folder.try_lock_monitor()?.is_none() {
            return Ok(());
        }
        let (script, queue) = (folder.path.join(SCRIPT), self.queue(job.way));
        match job.way {
            _ if self.is_home(job) => {}
            BackendKind::Local => return Err(job.unreachable("polder is not running it there now")),
            BackendKind::Slurm => self.reach(job).and_then(|()| job.check_all_visible(progress))?,
            BackendKind::HtCondor => {
                // The script that was written on the schedd's host has that host's paths.
                write_script(&script, &fs::read_to_string(&script).on_file("read", &script)?)?;
                let kept = queue.keep_running(job.origin.as_ref(), &script);
                return kept.map_err(|error| job.unreachable(error));
            }
        }
        let config = job.config_file.as_ref().filter(|it| it.is_file()).or(config_file.as_ref());
        write_script(&script, &monitor_script(monitor, config.map(PathBuf::as_path), job.id))?;
        if queue.keep_running(job.origin.as_ref(), &script).is_ok() {
            return Ok(());
        }
        let mut command = Command::new("/bin/sh");
        command.arg(SCRIPT).current_dir(&folder.path).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut monitor = command.spawn().on_file("run", &script)?;
        thread::spawn(move || monitor.wait());
        Ok(())
    }

    /// Stands in for a monitor that has died or is yet to start, and calls another.
    pub(super) fn catch_up(&self, user: &str, id: u64) -> Result<()> {
        if self.is_portal() || !self.store.is_active(id) {
            return Ok(());
        }
        let (job, folder) = (self.store.job_of(user, id)?, self.store.folder(id));
        // Their troubles show when they are asked about.
        job.after
            .iter()
            .filter(|earlier| **earlier < id)
            .for_each(|earlier| drop(self.catch_up(user, *earlier)));
        let Some(lock) = folder.try_lock()? else { return Ok(()) };
        if folder.try_lock_monitor()?.is_none() {
            return Ok(());
        }
        let mut locked = Locked { job, progress: folder.progress()?, folder, lock };
        self.reach(&locked.job)?;
        locked.job.check_all_visible(&locked.progress)?;
        self.advance(&mut locked)?;
        if is_older(&locked.folder.path.join(SCRIPT), Seconds(3)) {
            self.summon(&locked)
        } else {
            Ok(())
        }
    }
}

fn monitor_script(command: &[String], config: Option<&Path>, job: u64) -> String {
    let mut text = "#!/bin/sh\n".to_owned();
    for name in MONITOR_VARIABLES {
        if let Ok(value) = std::env::var(name) {
            let _ = writeln!(text, "export {name}={}", shell_word(&value));
        }
    }
    let config = config.map(|file| format!("--config={}", file.display()));
    let words: Vec<_> = command.iter().chain(&config).map(|word| shell_word(word)).collect();
    text + &format!("exec {} {job} >>tend.log 2>&1\n", words.join(" "))
}
