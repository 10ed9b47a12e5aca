//! Tells a repeated submission from another one with the same key.

use std::path::Path;

use super::{JobService, Locked};
use crate::files::write_atomically;
use crate::package::check_package;
use crate::{JobSpec, Result, refuse};

impl JobService {
    pub(super) fn check_repeat(
        &self,
        locked: &Locked,
        spec: &JobSpec,
        package: &Path,
    ) -> Result<()> {
        let difference = match self.has_same_package(locked, package) {
            true => self.difference(locked, spec)?,
            false => {
                // An empty one stands in for it, so that the request is refused if it comes again.
                write_atomically(package, b"")?;
                Some("had other files in its directory".into())
            }
        };
        match difference {
            Some(it) => {
                refuse!(Conflict, "job {} has that key, and {it}; use a new key", locked.job.id)
            }
            None => Ok(()),
        }
    }

    /// A request that is repeated because its answer was lost comes without a package.
    fn has_same_package(&self, Locked { job, folder, .. }: &Locked, package: &Path) -> bool {
        let most = self.setup.jobs.max_package;
        let digest = |path: &Path| check_package(path, most).ok().map(|it| it.digest);
        let first = || job.package_digest.clone().or_else(|| digest(&folder.package(0)));
        !package.exists() || digest(package).is_some_and(|it| Some(it) == first())
    }

    fn difference(&self, Locked { job, .. }: &Locked, spec: &JobSpec) -> Result<Option<String>> {
        if job.fingerprint != spec.fingerprint() {
            return Ok(Some("had another command, file list or options".into()));
        }
        if !self.is_portal() && job.way != self.way() {
            return Ok(Some(format!("was run {}", job.way)));
        }
        let inputs = self.find_inputs(&job.user, &spec.inputs, spec.sections.as_slice())?;
        // In format 1, it also covered other jobs' archives.
        let is_comparable = job.format > 1 || inputs.jobs.is_empty();
        if is_comparable && job.inputs_digest.as_ref().is_some_and(|it| *it != inputs.digest()) {
            return Ok(Some("its inputs have changed since".into()));
        }
        let Some((then, now)) = job.origin.as_ref().zip(self.origin_for(spec)?) else {
            return Ok(None);
        };
        let pairs = [(&then.options, &now.options), (&then.environment, &now.environment)];
        let changed = pairs.into_iter().find_map(|(then, now)| {
            then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name))
        });
        Ok(changed.map(|name| format!("had another {name}")))
    }
}
