//! Reports on jobs: where each section stands, why any waits, and what has come back.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::thread::sleep;
use std::time::{Duration, Instant};

use polder_model::count;

use crate::backend::Rejection;

use super::after::Blocker;
use super::{ANSWERS_LAST, JobService};
use crate::record::{Cause, Failure, Job, Mail, Phase, Progress, Section, SectionOutcome};
use crate::report::{
    FailureGroups, MailReport, MailState, Measures, OutputFile, Renamed, VersionReport,
};
use crate::{
    BackendKind, Counts, Download, ErrorKind, JobReport, JobState, Numbers, Peek, Result,
    SectionReport, SectionState, Stream, Sweep, peek, refuse,
};

/// HTCondor needs some 10 s to let anyone into a new job, and a killed one may take 20 s to end.
const PEEK_TRIES: u32 = 25;

pub(super) fn index_of(id: u64, progress: &Progress, section: u32) -> Result<usize> {
    progress.index_of(section).ok_or_else(|| {
        let all = progress.attempts[0].sections.in_words();
        ErrorKind::NotFound.saying(format!("job {id} has no section {section}; it has {all}"))
    })
}

impl JobService {
    pub fn list(&self, user: &str, most: usize) -> Result<Vec<JobReport>> {
        let ids = self.ids(user)?;
        Ok(self.reports(user, &ids[ids.len().saturating_sub(most)..]))
    }

    /// Those of all of a user's jobs, the oldest first.
    pub fn ids(&self, user: &str) -> Result<Vec<u64>> {
        Ok(self.store.jobs_of(user)?.into_iter().map(|(id, _)| id).collect())
    }

    /// Without their sections.
    pub fn reports(&self, user: &str, ids: &[u64]) -> Vec<JobReport> {
        let report = |id: &u64| match self.read(user, *id) {
            Ok((job, progress, unreachable)) => {
                Some(JobReport { unreachable, ..self.report(&job, &progress, false) })
            }
            // It has been purged, or turned down by the batch system, meanwhile.
            Err(error) if error.kind == ErrorKind::NotFound => None,
            Err(error) => {
                tracing::warn!("job {id} is left out: {error}");
                None
            }
        };
        ids.iter().filter_map(report).collect()
    }

    pub fn status(&self, user: &str, id: u64, with_sections: bool) -> Result<JobReport> {
        let (job, progress, unreachable) = self.read(user, id)?;
        let why_waiting =
            unreachable.is_none().then(|| self.why_waiting(&job, &progress)).flatten();
        Ok(JobReport { why_waiting, unreachable, ..self.report(&job, &progress, with_sections) })
    }

    pub fn output(&self, user: &str, id: u64, section: u32) -> Result<Download> {
        let (job, progress, _) = self.read(user, id)?;
        Download::of_file(&self.archive(&job, &progress, index_of(id, &progress, section)?)?)
    }

    pub fn peek(&self, user: &str, id: u64, section: u32, peek: &Peek) -> Result<Stream> {
        // A section cannot be entered in its first moments, nor read in its last.
        for _ in 0..PEEK_TRIES {
            match self.peek_once(user, id, section, peek) {
                Err(error) if error.kind == ErrorKind::Unavailable => sleep(Duration::from_secs(1)),
                outcome => return outcome,
            }
        }
        self.peek_once(user, id, section, peek)
    }

    fn peek_once(&self, user: &str, id: u64, section: u32, peek: &Peek) -> Result<Stream> {
        let (job, progress, _) = self.read(user, id)?;
        let index = index_of(id, &progress, section)?;
        peek.validate(self.is_portal())?;
        match progress.sections[index].phase {
            Phase::Running if job.way == BackendKind::Local && job.is_of_another_host() => {
                Err(job.unreachable("its processes cannot be seen from here"))
            }
            Phase::Running => {
                self.reach(&job)?;
                let attempt = progress.sections[index].attempt;
                let position = progress.attempts[attempt].position_of(section).unwrap_or_default();
                let (launch, script) =
                    (self.launch_of(&job, &progress, attempt), peek.script(&job.stem(section))?);
                let command =
                    self.queue(job.way).shell(&launch, position, &script, peek.is_interactive())?;
                peek::running(command, peek)
            }
            Phase::Ended if progress.sections[index].logs_due.is_none() => {
                peek::in_archive(&self.archive(&job, &progress, index)?, peek)
            }
            Phase::Returned | Phase::Ended => {
                refuse!(Unavailable, "section {section} has just ended; try again in a moment")
            }
            Phase::Waiting | Phase::Held => {
                refuse!(
                    Conflict,
                    "section {section} is not running; `polder job status {id}` says why"
                )
            }
        }
    }

    /// It also says why, if this host cannot follow the job.
    fn read(&self, user: &str, id: u64) -> Result<(Job, Progress, Option<String>)> {
        let job = self.store.job_of(user, id)?;
        let trouble = self.catch_up(user, id).err();
        trouble.iter().for_each(|error| tracing::warn!("job {id}: {error}"));
        let progress = self.store.folder(id).progress()?;
        let untended = trouble.filter(|_| !progress.has_ended() && !self.is_home(&job));
        let unreachable = job.check_all_visible(&progress).err().or(untended);
        Ok((job, progress, unreachable.map(|error| error.message)))
    }

    fn archive(&self, job: &Job, progress: &Progress, index: usize) -> Result<std::path::PathBuf> {
        let Section { number, output, .. } = progress.sections[index];
        let next = format!("see `polder job status {}`", job.id);
        let Some(output) = output else {
            refuse!(NotFound, "section {number} has sent nothing back; {next}")
        };
        output
            .destination
            .iter()
            .try_for_each(|at| job.check_visible(&progress.destinations[*at]))?;
        match self.place_of(job, progress, number, output) {
            Some(path) if output.is_at(&path) => Ok(path),
            Some(_) => {
                refuse!(NotFound, "the output of section {number} is no longer there; {next}")
            }
            None => {
                let (url, name) = (
                    &progress.destinations[output.destination.unwrap_or(0)],
                    job.output_name(number, output),
                );
                refuse!(
                    NotFound,
                    "section {number} sent its output to {url}/{name}; fetch it from there"
                )
            }
        }
    }

    pub(super) fn is_there(&self, job: &Job, progress: &Progress, section: &Section) -> bool {
        section.output.is_some_and(|output| {
            let place = self.place_of(job, progress, section.number, output);
            let is_hidden = |at: usize| job.check_visible(&progress.destinations[at]).is_err();
            place.is_none_or(|path| output.is_at(&path))
                || output.destination.is_some_and(is_hidden)
        })
    }

    /// Whether its output was delivered, and its user has since moved or deleted it.
    fn is_gone(&self, job: &Job, progress: &Progress, section: &Section) -> bool {
        let delivered = section.output.filter(|output| output.destination.is_some());
        let place =
            delivered.and_then(|output| self.place_of(job, progress, section.number, output));
        section.phase == Phase::Ended
            && place.is_some_and(|path| path.symlink_metadata().is_err())
            && !self.is_there(job, progress, section)
    }

    /// Why a section that has ended has no accepted output.
    pub(super) fn failure_of(
        &self,
        job: &Job,
        progress: &Progress,
        section: &Section,
    ) -> Option<Failure> {
        if section.phase != Phase::Ended {
            return None;
        }
        let is_missing =
            || !self.is_there(job, progress, section) && !self.is_gone(job, progress, section);
        section.failure.clone().or_else(|| is_missing().then(|| Failure::new(Cause::Missing, "")))
    }

    pub(super) fn report(&self, job: &Job, progress: &Progress, with_sections: bool) -> JobReport {
        let (mut counts, mut sections) = (Counts::default(), Vec::new());
        let mut failures = FailureGroups::default();
        let folder = self.store.folder(job.id);
        let table =
            (with_sections && !job.columns.is_empty()).then(|| std::fs::read(folder.table()));
        let table: Option<Sweep> =
            table.and_then(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
        for section in &progress.sections {
            let failure = self.failure_of(job, progress, section);
            let state = state_of(section, failure.as_ref());
            counts.add(state);
            if with_sections {
                let cells =
                    table.as_ref().and_then(|it| it.row(section.number)).unwrap_or_default();
                let row = job.columns.iter().cloned().zip(cells.iter().cloned()).collect();
                let report = self.section_report(job, progress, section, state, failure.as_ref());
                sections.push(SectionReport { row, ..report });
            }
            if let Some(failure) = failure {
                let result = folder.returned(section.attempt, section.number, "result");
                let limits = &progress.attempts[section.attempt].limits;
                failures.add(section.number, failure, limits, || {
                    SectionOutcome::read(&result).log_tail
                });
            }
        }
        let limits = &progress.attempts[progress.attempts.len() - 1].limits;
        let those = |is_one: &dyn Fn(&Section) -> bool| -> Numbers {
            progress.sections.iter().filter(|it| is_one(it)).map(|it| it.number).collect()
        };
        let renamed = those(&|it| it.output.is_some_and(|it| it.is_renamed));
        let first = (job.package_digest.clone(), job.directory.clone());
        let later =
            progress.versions.iter().map(|it| (Some(it.digest.clone()), it.directory.clone()));
        let versions =
            [first].into_iter().chain(later).enumerate().map(|(at, (digest, directory))| {
                let sections = those(&|it| progress.attempts[it.attempt].version == at);
                VersionReport { digest, directory, sections }
            });
        let is_tidied = |it: &Section| {
            it.failure.is_none()
                && it.output.is_some_and(|it| !it.is_set_aside)
                && self.is_gone(job, progress, it)
        };
        JobReport {
            id: job.id,
            name: job.name.clone(),
            user: job.user.clone(),
            way: job.way,
            state: JobState::of(&counts),
            submitted_at: job.submitted.0,
            ended_at: progress.ended.map(|ended| ended.0),
            command: job.command.clone(),
            class: limits.class.clone(),
            group: job.group.clone(),
            cores: limits.cores,
            memory_mib: limits.memory_mib,
            wall_seconds: Some(limits.wall.0),
            renamed: (!renamed.as_slice().is_empty())
                .then(|| Renamed { sections: renamed, prefix: job.other_prefix() }),
            output: progress.destinations.last().map(ToString::to_string).unwrap_or_default(),
            download_to: progress.download_to.clone(),
            counts,
            why_waiting: None,
            unreachable: None,
            failures: failures.in_words(job.id),
            measured: Measures::of(progress.sections.iter().filter_map(|section| section.usage)),
            mail: job.mail.as_ref().and_then(|address| mail_report(address, progress)),
            sections,
            site: job.site.clone(),
            after: job.after.clone(),
            max_running: job.max_running,
            versions: versions.collect(),
            restarted: those(&|it| it.starts > 1),
            most_starts: progress.sections.iter().map(|it| it.starts).max().unwrap_or(0),
            gone: those(&is_tidied),
            stale: self.stale(job, progress),
            unpack_in: job.unpack_in.clone(),
            merge: job.merge.clone(),
        }
    }

    fn section_report(
        &self,
        job: &Job,
        progress: &Progress,
        section: &Section,
        state: SectionState,
        failure: Option<&Failure>,
    ) -> SectionReport {
        let is_gone = self.is_gone(job, progress, section);
        let is_there = section.phase == Phase::Ended && self.is_there(job, progress, section);
        let output = section.output.filter(|_| is_there || is_gone);
        SectionReport {
            number: section.number,
            state,
            host: section.host.clone(),
            starts: section.starts,
            version: Some(progress.attempts[section.attempt].version + 1),
            row: BTreeMap::new(),
            cause: failure.map(|it| it.cause),
            exit_code: failure.and_then(|it| it.exit_code),
            usage: section.usage,
            output: output.map(|output| OutputFile {
                name: job.output_name(section.number, output),
                bytes: output.bytes,
                is_gone,
                is_fetched: output.is_fetched,
                checksum: output.checksum.map(|it| format!("{it:016x}")),
                mark: Some(job.mark(section.number)),
                destination: output.destination.map(|at| progress.destinations[at].to_string()),
            }),
        }
    }

    fn why_waiting(&self, job: &Job, progress: &Progress) -> Option<String> {
        let first = |phase| progress.sections.iter().find(|section| section.phase == phase);
        let Some(section) = first(Phase::Waiting) else {
            let reason = &first(Phase::Held)?.failure.as_ref()?.detail;
            return Some(format!("the batch system holds it: {reason}"));
        };
        if let Some(trouble) = &progress.attempts[section.attempt].trouble {
            return Some(format!("polder keeps trying to reach the batch system: {trouble}"));
        }
        if !progress.attempts[section.attempt].is_launched
            && let Ok(Some(Blocker::Waits(why))) = self.blocker(job, progress, section.attempt)
        {
            return Some(why);
        }
        let running = progress.sections.iter().filter(|it| it.phase == Phase::Running).count();
        if let Some(most) = job.max_running.filter(|most| running >= *most as usize) {
            return Some(format!("--max-running lets {most} run at once"));
        }
        if job.way == BackendKind::Local {
            return Some("each section starts once this machine has a core free for it".into());
        }
        let reasons = || self.reasons.lock().unwrap_or_else(PoisonError::into_inner);
        reasons().retain(|_, (when, _)| when.elapsed() < ANSWERS_LAST);
        let known = reasons().get(&job.id).map(|(_, reason)| reason.clone());
        Some(known.unwrap_or_else(|| {
            let reason = self.ask_why(job, progress, section);
            let reason =
                reason.unwrap_or_else(|error| format!("the batch system does not answer: {error}"));
            reasons().insert(job.id, (Instant::now(), reason.clone()));
            reason
        }))
    }

    fn ask_why(&self, job: &Job, progress: &Progress, section: &Section) -> Result<String> {
        let launch = self.launch_of(job, progress, section.attempt);
        let (request, class) = (launch.request, &launch.class);
        self.reach(job)?;
        let mut rooms = self.open_machines(job.way, job.origin.as_ref(), &section.sites)?;
        rooms.retain(|room| request.fits_in(room.total));
        let at = if section.sites.is_empty() {
            String::new()
        } else {
            format!(" at {}", section.sites.join(" or "))
        };
        if rooms.is_empty() {
            return Ok(format!("no machine{at} that is up could give it {request}"));
        }
        Ok(match self.queue(job.way).refusal(&launch)? {
            Some(Rejection::ClassIsFull) => {
                format!(
                    "the class {class} has all the cores that it may; a shorter class would start sooner"
                )
            }
            _ if !rooms.iter().any(|room| request.fits_in(room.free)) => format!(
                "{}{at} could give it {request} once free; sections start in fair-share order as other jobs end",
                count(rooms.len(), "machine")
            ),
            Some(Rejection::Other(words)) => words,
            None => "the batch system has yet to match it with a free machine".into(),
        })
    }
}

fn state_of(section: &Section, failure: Option<&Failure>) -> SectionState {
    match (section.phase, failure.map(|it| it.cause)) {
        (Phase::Waiting | Phase::Held, _) => SectionState::Waiting,
        (Phase::Running | Phase::Returned, _) => SectionState::Running,
        (Phase::Ended, None) => SectionState::Done,
        (Phase::Ended, Some(Cause::Killed)) => SectionState::Killed,
        (Phase::Ended, Some(Cause::Missing)) => SectionState::Missing,
        (Phase::Ended, Some(_)) => SectionState::Failed,
    }
}

fn mail_report(address: &str, progress: &Progress) -> Option<MailReport> {
    let (state, error) = match &progress.mail {
        Mail::None => return None,
        Mail::Due { error, .. } => (MailState::Pending, error.clone()),
        Mail::Sending => (MailState::Pending, None),
        Mail::Sent => (MailState::Sent, None),
        Mail::Failed { error } => (MailState::Failed, Some(error.clone())),
    };
    Some(MailReport { to: address.to_owned(), state, error })
}
