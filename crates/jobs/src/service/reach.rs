//! Commands for a job that was submitted on another host with the same home folder.

use std::fmt::Display;

use crate::backend::Origin;

use super::JobService;
use crate::record::{Job, Progress};
use crate::{BackendKind, Destination, Error, ErrorKind, Result};

impl JobService {
    /// That of a new job. A portal has one schedd and one config, so its jobs need none.
    pub(super) fn origin(&self) -> Result<Option<&Origin>> {
        if self.origin.get().is_none() && !self.is_portal() {
            let _ = self.origin.set(self.queue(self.way()).origin()?);
        }
        Ok(self.origin.get())
    }

    pub(super) fn is_home(&self, job: &Job) -> bool {
        job.origin.as_ref().is_none_or(|origin| self.queue(job.way).is_home(origin))
    }

    /// Refuses if calls from here would go to another queue than the job's, or to none.
    pub(super) fn reach(&self, job: &Job) -> Result<()> {
        match job.origin.as_ref().filter(|_| !self.is_home(job)) {
            Some(origin) => self.queue(job.way).reach(origin).map_err(|it| job.unreachable(it)),
            None => Ok(()),
        }
    }
}

impl Job {
    pub(super) fn is_of_another_host(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| !origin.is_this_host())
    }

    pub(super) fn unreachable(&self, cause: impl Display) -> Error {
        let Origin { host, queue, .. } = self.origin.clone().unwrap_or_default();
        let place = match self.way {
            BackendKind::Local => format!("the host {host}"),
            BackendKind::HtCondor => format!("the schedd {queue}"),
            BackendKind::Slurm => format!("the Slurm cluster {queue}"),
        };
        let host = if host.is_empty() { "the host that submitted it".into() } else { host };
        ErrorKind::Conflict.saying(format!(
            "cannot reach job {} on {}: {cause}. Run this on {host}, as the job was submitted",
            self.id,
            place.trim_end()
        ))
    }

    /// A folder may be on its host's own disk. It was made there when the job was submitted.
    pub(super) fn check_visible(&self, destination: &Destination) -> Result<()> {
        match destination {
            Destination::Folder(folder) if !folder.is_dir() && self.is_of_another_host() => {
                Err(self.unreachable(format!("this host has no folder {}", folder.display())))
            }
            _ => Ok(()),
        }
    }

    /// Of the folders that hold outputs, and of the one where the next will go.
    pub(super) fn check_all_visible(&self, progress: &Progress) -> Result<()> {
        let is_used = |at: usize| {
            at + 1 == progress.destinations.len()
                || progress
                    .sections
                    .iter()
                    .any(|it| it.output.and_then(|it| it.destination) == Some(at))
        };
        let used = progress.destinations.iter().enumerate().filter(|(at, _)| is_used(*at));
        used.map(|(_, destination)| destination).try_for_each(|it| self.check_visible(it))
    }
}
