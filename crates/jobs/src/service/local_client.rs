//! A job service in the user's own process.

use super::JobService;
use crate::{
    Accepted, Changed, Download, Entry, JobApi, JobReport, JobSpec, Numbers, Peek, Result, Retry,
    ScratchApi, ScratchInfo, Source, Stream, Terms,
};

pub struct LocalClient {
    pub service: JobService,
    pub user: String,
}

impl JobApi for LocalClient {
    fn check(&self, spec: &JobSpec) -> Result<Terms> {
        self.service.check(&self.user, spec)
    }

    fn submit(&self, spec: &JobSpec, package: Source) -> Result<Accepted> {
        let Download { bytes, mut content } = package()?;
        self.service.receive_package(&self.user, &spec.key, bytes, &mut content)?;
        self.service
            .accept(&self.user, spec, false)
            .inspect_err(|_| self.service.drop_package(&self.user, &spec.key))
    }

    fn list(&self, count: usize) -> Result<Vec<JobReport>> {
        self.service.list(&self.user, count)
    }

    fn status(&self, job: u64, with_sections: bool) -> Result<JobReport> {
        self.service.status(&self.user, job, with_sections)
    }

    fn kill(&self, job: u64, sections: Option<&Numbers>) -> Result<Changed> {
        self.service.kill(&self.user, job, sections)
    }

    fn retry(&self, job: u64, retry: &Retry, package: Option<Source>) -> Result<Changed> {
        if let Some(package) = package {
            let Download { bytes, mut content } = package()?;
            self.service.receive_package(&self.user, &retry.key, bytes, &mut content)?;
        }
        self.service.retry(&self.user, job, retry)
    }

    fn note_fetched(&self, job: u64, sections: &Numbers) -> Result<()> {
        self.service.note_fetched(&self.user, job, sections)
    }

    fn remove_job(&self, job: u64, force: bool) -> Result<()> {
        self.service.remove(&self.user, job, force)
    }

    fn output(&self, job: u64, section: u32) -> Result<Download> {
        self.service.output(&self.user, job, section)
    }

    fn peek(&self, job: u64, section: u32, peek: &Peek) -> Result<Stream> {
        self.service.peek(&self.user, job, section, peek)
    }
}

impl ScratchApi for LocalClient {
    fn info(&self) -> Result<ScratchInfo> {
        self.service.scratch.info(&self.user)
    }

    fn entries(&self, path: &str, is_recursive: bool) -> Result<Vec<Entry>> {
        self.service.scratch.entries(&self.user, path, is_recursive)
    }

    fn get(&self, path: &str) -> Result<Download> {
        self.service.scratch.get(&self.user, path)
    }

    fn put(&self, path: &str, content: Source) -> Result<()> {
        let Download { bytes, mut content } = content()?;
        self.service.scratch.put(&self.user, path, bytes, &mut content)
    }

    fn remove(&self, path: &str, is_recursive: bool) -> Result<()> {
        self.service.scratch.remove(&self.user, path, is_recursive)
    }
}
