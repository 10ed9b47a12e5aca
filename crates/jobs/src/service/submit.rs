//! Accepts a job: whole or not at all, and once for each key.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use polder_model::Seconds;
use polder_process::{Clock, SystemClock, sync_folder};

use super::admit::Admitted;
use super::{JobService, Locked, Role};
use crate::files::{is_older, names_in, random_hex, save, write_record};
use crate::names::check_key;
use crate::package::{Package, check_package};
use crate::record::{Attempt, JOB_FORMAT, Job, JobFolder, Progress, Section, Version};
use crate::{
    Accepted, Destination, ErrorKind, JobSpec, OnFile, Result, Terms, refuse, size_in_words,
};

/// Packages that one user has sent and not yet made jobs of. Abandoned ones make way.
const MAX_UPLOADS: usize = 16;
/// How many times `max_package` a user's stored packages may add up to.
const PACKAGES_KEPT: u64 = 20;

impl JobService {
    pub fn check(&self, user: &str, spec: &JobSpec) -> Result<Terms> {
        let Admitted { limits, warnings, .. } = self.admit(user, spec)?;
        Ok(Terms {
            max_package_bytes: self.setup.jobs.max_package,
            class: limits.class,
            wall_seconds: Some(limits.wall.0),
            warnings,
        })
    }

    pub(super) fn upload_path(&self, user: &str, key: &str) -> Result<PathBuf> {
        check_key(key)?;
        Ok(self.store.path("incoming")?.join(format!("{user}+{key}")))
    }

    /// Stores the package for the job that will have this key.
    pub fn receive_package(
        &self,
        user: &str,
        key: &str,
        bytes: u64,
        content: &mut dyn Read,
    ) -> Result<()> {
        let (path, most) = (self.upload_path(user, key)?, self.setup.jobs.max_package);
        // Headers, and data that does not compress, make a package larger than its files.
        if bytes > most.saturating_add(most / 8).saturating_add(1 << 20) {
            refuse!(TooLarge, "a package may hold {}; leave large files out", size_in_words(most));
        }
        let incoming = self.store.path("incoming")?;
        let is_theirs =
            |name: &String| name.split_once('+').is_some_and(|(owner, _)| owner == user);
        let mut waiting: Vec<_> = names_in(&incoming)?.into_iter().filter(is_theirs).collect();
        waiting.retain(|name| {
            let is_stale = is_older(&incoming.join(name), Seconds::minutes(10));
            !(is_stale && fs::remove_file(incoming.join(name)).is_ok()
                || is_empty(&incoming.join(name)))
        });
        if waiting.len() >= MAX_UPLOADS {
            refuse!(
                TooFast,
                "you have {MAX_UPLOADS} packages that no job uses yet; try again in 10 minutes"
            );
        }
        save(content, bytes, &path, true)
    }

    /// Makes a job of the package that was received under the spec's key. With `is_crowded`, others
    /// wait behind this caller.
    pub fn accept(&self, user: &str, spec: &JobSpec, is_crowded: bool) -> Result<Accepted> {
        let package = self.upload_path(user, &spec.key)?;
        let _one_at_a_time = self.store.lock_user(user)?;
        let earlier = self.store.jobs_of(user)?.into_iter().find(|(_, key)| *key == spec.key);
        let outcome = match earlier {
            Some((id, _)) => self.accepted_before(user, id, spec, &package),
            None => self.accept_new(user, spec, &package, is_crowded),
        };
        // After a passing fault the client asks again, and need not send the package again.
        let is_passing = outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable);
        if !is_passing && !is_empty(&package) {
            self.drop_package(user, &spec.key);
        }
        outcome
    }

    pub(super) fn drop_package(&self, user: &str, key: &str) {
        let _ = self.upload_path(user, key).map(fs::remove_file);
    }

    fn accepted_before(
        &self,
        user: &str,
        id: u64,
        spec: &JobSpec,
        package: &Path,
    ) -> Result<Accepted> {
        let locked = self.lock_job(user, id)?;
        self.check_repeat(&locked, spec, package)?;
        if self.store.is_active(id) {
            self.summon(&locked)?;
        }
        Ok(accepted(&locked, false))
    }

    fn accept_new(
        &self,
        user: &str,
        spec: &JobSpec,
        package: &Path,
        is_crowded: bool,
    ) -> Result<Accepted> {
        let admitted = self.admit(user, spec)?;
        let version = self.check_version(package, spec.disk_mib, spec.directory.clone())?;
        let mut locked = self.put_together(user, spec, &admitted, package, version)?;

        // The schedd takes one at a time. A plain request would fare as the last did, so in a crowd
        // its user need not wait to hear of that, and the monitor launches it.
        let is_plain = spec.site.is_empty() && spec.group.is_none();
        let launch = |locked: &mut Locked| {
            if is_crowded && is_plain && self.was_launched.load(Ordering::Relaxed) {
                return Ok(());
            }
            self.launch_first(locked)
        };
        // The monitor comes first, so that no job is ever accepted without one.
        let id = locked.job.id;
        let outcome = (self.store.activate(id))
            .and_then(|()| self.summon(&locked))
            .and_then(|()| self.store.list(&locked.job))
            .and_then(|()| launch(&mut locked));
        if outcome.is_err() {
            self.store.delete(&locked.job)?;
        }
        self.thin_packages(user);
        if !self.is_portal() {
            let _ = self.store.purge(self.setup.jobs.keep);
        }
        outcome.map(|()| accepted(&locked, true))
    }

    pub(super) fn check_version(
        &self,
        package: &Path,
        disk_mib: Option<u32>,
        directory: Option<String>,
    ) -> Result<Version> {
        if !package.exists() {
            refuse!(NotFound, "no package has that key; send it first");
        }
        let Package { bytes: unpacked, digest } =
            check_package(package, self.setup.jobs.max_package)?;
        if disk_mib.is_some_and(|mib| unpacked > u64::from(mib) << 20) {
            refuse!(
                Invalid,
                "the directory alone holds {}; give a larger --disk",
                size_in_words(unpacked)
            );
        }
        let packed = fs::metadata(package).on_file("read", package)?.len();
        let disk_mib = u32::try_from((unpacked + packed).div_ceil(1 << 20)).unwrap_or(u32::MAX);
        Ok(Version { digest, directory, disk_mib })
    }

    /// Those of the oldest finished jobs make way, as do the copies of what was fetched. Their
    /// records and outputs stay.
    pub(super) fn thin_packages(&self, user: &str) {
        let mut room = self.setup.jobs.max_package.saturating_mul(PACKAGES_KEPT);
        for (id, _) in self.store.jobs_of(user).unwrap_or_default().into_iter().rev() {
            let folder = self.store.folder(id);
            let later = (1..).map(|version| folder.package(version));
            let later: Vec<_> =
                later.take_while(|it| it.parent().is_some_and(Path::exists)).collect();
            let copies = names_in(&folder.set_aside()).unwrap_or_default();
            let copies = copies.iter().map(|name| folder.set_aside().join(name));
            for path in later.into_iter().rev().chain([folder.package(0)]).chain(copies) {
                let Ok(file) = fs::metadata(&path) else { continue };
                let is_needed = || {
                    let followers = self.followers(user, id).unwrap_or_default();
                    self.store.is_active(id)
                        || followers.iter().any(|it| self.store.is_active(it.id))
                };
                if file.len() > room
                    && let Ok(Some(_lock)) = folder.try_lock()
                    && !is_needed()
                {
                    let _ = fs::remove_file(path);
                }
                room = room.saturating_sub(file.len());
            }
        }
    }

    fn put_together(
        &self,
        user: &str,
        spec: &JobSpec,
        admitted: &Admitted,
        package: &Path,
        version: Version,
    ) -> Result<Locked> {
        let Admitted { limits, origin, destination, mail, parts, inputs, .. } = admitted;
        let (numbers, incoming) = (spec.sections.as_slice(), self.store.path("incoming")?);
        let draft = tempfile::tempdir_in(&incoming).on_file("write to", &incoming)?;
        let folder = JobFolder { path: draft.path().to_owned() };
        fs::hard_link(package, folder.package(0))
            .or_else(|_| fs::rename(package, folder.package(0)))
            .on_file("move", package)?;
        inputs.write(&folder.path.join("inputs"), numbers, parts, spec.table.as_ref())?;
        spec.table.iter().try_for_each(|table| write_record(&folder.table(), table))?;
        folder.write_access(0, &spec.output_access)?;
        let job = Job {
            format: JOB_FORMAT,
            id: self.store.next_id()?,
            user: user.to_owned(),
            key: spec.key.clone(),
            fingerprint: spec.fingerprint(),
            package_digest: Some(version.digest),
            inputs_digest: Some(inputs.digest()),
            origin: origin.clone(),
            config_file: match &self.setup.role {
                Role::Personal { config_file, .. } => config_file.clone(),
                Role::Portal { .. } => None,
            },
            max_output_mib: (!self.is_portal()).then_some(self.setup.jobs.max_output.0),
            nonce: random_hex(10)?,
            way: self.way(),
            submitted: SystemClock.now(),
            name: spec.name.clone(),
            command: spec.command.clone(),
            env: spec.env.clone(),
            group: spec.group.clone(),
            mail: mail.clone(),
            avoid_rented: spec.avoid_rented,
            avoid_spot: spec.avoid_spot,
            has_own_inputs: inputs.has_own() || !parts.is_empty() || spec.table.is_some(),
            has_common_inputs: inputs.has_common(),
            least_disk_mib: version.disk_mib.saturating_add(inputs.most_mib()),
            digits: numbers.last().map_or(1, |last| last.to_string().len()),
            columns: spec.table.iter().flat_map(|table| table.columns.clone()).collect(),
            keep: spec.keep.clone(),
            after: spec
                .after
                .iter()
                .copied()
                .chain(inputs.jobs.iter().map(|(id, _)| *id))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            outputs_of: inputs.jobs.clone(),
            max_running: spec.max_running,
            site: spec.site.clone(),
            python_env: spec.python_env.clone(),
            directory: version.directory,
            unpack_in: spec.unpack_in.clone(),
            merge: spec.merge.clone(),
        };
        let section = |(index, number): (usize, &u32)| {
            let sites = parts.get(index).map(|part| part.sites.clone()).unwrap_or_default();
            Section { number: *number, sites, ..Section::default() }
        };
        let progress = Progress {
            format: JOB_FORMAT,
            attempts: vec![Attempt::new(spec.sections.clone(), limits.clone(), 0)],
            sections: numbers.iter().enumerate().map(section).collect(),
            destinations: vec![destination.clone().for_job(job.id)],
            download_to: spec.download_to.clone(),
            ..Progress::default()
        };
        folder.write_job(&job)?;
        folder.write_progress(&progress)?;
        let (lock, place) = (folder.lock()?, self.store.folder(job.id));
        if job.has_own_inputs {
            // One call for thousands of small files.
            rustix::fs::syncfs(&lock).on_file("write to", &folder.path)?;
        }
        let jobs = self.store.path("jobs")?;
        fs::rename(&folder.path, &place.path)
            .and_then(|()| sync_folder(&jobs))
            .on_file("write to", &jobs)?;
        Ok(Locked { job, folder: place, progress, lock })
    }
}

impl Destination {
    pub(super) fn for_job(self, id: u64) -> Self {
        match self {
            Self::Scratch(path) if path.is_empty() => Self::Scratch(format!("jobs/{id}")),
            other => other,
        }
    }
}

/// Such an upload stands for one that was refused for its key.
fn is_empty(upload: &Path) -> bool {
    upload.metadata().is_ok_and(|it| it.len() == 0)
}

fn accepted(Locked { job, progress, .. }: &Locked, is_new: bool) -> Accepted {
    let first = &progress.attempts[0];
    Accepted {
        id: job.id,
        way: job.way,
        sections: first.sections.clone(),
        class: first.limits.class.clone(),
        wall_seconds: Some(first.limits.wall.0),
        package_digest: job.package_digest.clone(),
        output: progress.destinations[first.destination].to_string(),
        is_new,
    }
}
