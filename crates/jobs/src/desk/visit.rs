//! A desk in the user's own process.

use super::Desk;
use crate::{
    Accepted, Changed, Door, Download, Entry, JobReport, JobSpec, Numbers, Peek, Result, Retry,
    ScratchDoor, ScratchInfo, Source, Stream, Terms,
};

pub struct Visit {
    pub desk: Desk,
    pub user: String,
}

impl Door for Visit {
    fn check(&self, spec: &JobSpec) -> Result<Terms> {
        self.desk.check(&self.user, spec)
    }

    fn submit(&self, spec: &JobSpec, package: Source) -> Result<Accepted> {
        let Download { bytes, mut content } = package()?;
        self.desk.receive_package(&self.user, &spec.key, bytes, &mut content)?;
        self.desk
            .accept(&self.user, spec)
            .inspect_err(|_| self.desk.drop_package(&self.user, &spec.key))
    }

    fn list(&self, count: usize) -> Result<Vec<JobReport>> {
        self.desk.list(&self.user, count)
    }

    fn status(&self, job: u64, with_sections: bool) -> Result<JobReport> {
        self.desk.status(&self.user, job, with_sections)
    }

    fn kill(&self, job: u64, sections: Option<&Numbers>) -> Result<Changed> {
        self.desk.kill(&self.user, job, sections)
    }

    fn retry(&self, job: u64, retry: &Retry) -> Result<Changed> {
        self.desk.retry(&self.user, job, retry)
    }

    fn output(&self, job: u64, section: u32) -> Result<Download> {
        self.desk.output(&self.user, job, section)
    }

    fn peek(&self, job: u64, section: u32, peek: &Peek) -> Result<Stream> {
        self.desk.peek(&self.user, job, section, peek)
    }
}

impl ScratchDoor for Visit {
    fn info(&self) -> Result<ScratchInfo> {
        self.desk.scratch.info(&self.user)
    }

    fn entries(&self, path: &str, is_recursive: bool) -> Result<Vec<Entry>> {
        self.desk.scratch.entries(&self.user, path, is_recursive)
    }

    fn get(&self, path: &str) -> Result<Download> {
        self.desk.scratch.get(&self.user, path)
    }

    fn put(&self, path: &str, content: Source) -> Result<()> {
        let Download { bytes, mut content } = content()?;
        self.desk.scratch.put(&self.user, path, bytes, &mut content)
    }

    fn remove(&self, path: &str, is_recursive: bool) -> Result<()> {
        self.desk.scratch.remove(&self.user, path, is_recursive)
    }
}
