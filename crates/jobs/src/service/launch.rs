//! Hands an attempt to the queue, exactly once, with the script and settings that its sections run by.

use std::fmt::Write;

use polder_model::shell_word;
use polder_process::{CallErrorKind, Clock, SystemClock};

use crate::backend::{Launch, Placement, RETURNED, WRAPPER};

use super::{JOB_TOKEN, JOB_TOKEN_START, JobService, Locked, Role};
use crate::files::{make_private, random_hex, write_atomically, write_script};
use crate::peek::TREE_SCRIPT;
use crate::record::{Job, JobFolder, Progress};
use crate::{Destination, Result, UrlAccess, url};

pub(super) const PACKAGE: &str = "package.tar.gz";
const SECTION_SCRIPT: &str = include_str!("../scripts/section.sh");
const SCRATCH_SCRIPT: &str = include_str!("../scripts/polder-scratch.sh");
const SETTINGS: &str = "settings.sh";
/// The wrapper stops a section just short of its memory, since the kernel would end the wrapper
/// too, and no log would come back.
const MEMORY_PERCENT: u64 = 97;

impl JobFolder {
    pub(super) fn write_access(&self, destination: usize, access: &UrlAccess) -> Result<()> {
        let folder = self.path.join(format!("access-{destination}"));
        let _ = std::fs::remove_dir_all(&folder);
        make_private(&folder)?;
        url::write_access(access, &folder)
    }
}

impl JobService {
    /// It only describes the attempt.
    pub(super) fn launch_of(&self, job: &Job, progress: &Progress, index: usize) -> Launch {
        let (attempt, folder) = (&progress.attempts[index], self.store.folder(job.id));
        let access = url::ACCESS_FILES.map(|name| format!("access-{}/{name}", attempt.destination));
        let shared =
            [PACKAGE, JOB_TOKEN, "polder-scratch", "portal-ca"].map(str::to_owned).into_iter();
        let shared = shared.chain(access).chain(job.has_common_inputs.then(|| "inputs/all".into()));
        let shared = shared.filter(|name| folder.path.join(name).exists());
        let placement = |number: &u32| {
            let sites = progress.index_of(*number).map(|at| progress.sections[at].sites.clone());
            Placement { number: *number, sites: sites.unwrap_or_default() }
        };
        Launch {
            tag: format!("{}r{index}", job.nonce),
            origin: job.origin.clone(),
            folder: folder.attempt(index),
            name: format!("{}-{}", job.name, job.id),
            class: attempt.limits.class.clone(),
            caps: attempt
                .limits
                .caps
                .clone()
                .unwrap_or_else(|| self.policy.caps_of(&attempt.limits.class)),
            group: job.group.clone(),
            user: job.user.clone(),
            needs_slot_user: self.needs_slot_users(),
            request: attempt.limits.request(job.least_disk_mib),
            wall: attempt.limits.wall,
            cpu: attempt.limits.cpu,
            is_wall_chosen: attempt.limits.is_wall_chosen,
            max_output_mib: self.max_output_mib(job),
            avoid_rented: job.avoid_rented,
            avoid_spot: job.avoid_spot,
            files: shared.map(|name| format!("../{name}")).chain([SETTINGS.into()]).collect(),
            own_files: job.has_own_inputs.then(|| "../inputs".into()),
            sections: attempt.sections.as_slice().iter().map(placement).collect(),
        }
    }

    fn max_output_mib(&self, job: &Job) -> u64 {
        job.max_output_mib.unwrap_or(self.setup.jobs.max_output.0)
    }

    /// An error means that nothing was queued. Where that is in doubt, the monitor finds out.
    pub(super) fn launch_first(&self, locked: &mut Locked) -> Result<()> {
        let (launch, queue) = (self.prepare(locked, 0)?, self.queue(locked.job.way));
        let attempt = &mut locked.progress.attempts[0];
        attempt.heard = SystemClock.now();
        match queue.submit(&launch, &locked.lock) {
            Ok(_) => attempt.is_launched = true,
            Err(error) => match self.has_traces(&locked.job, &launch) {
                Ok(true) => attempt.is_launched = true,
                Err(_) if error.kind == CallErrorKind::TimedOut => {
                    attempt.trouble = Some(error.message)
                }
                _ => return Err(error.into()),
            },
        }
        // If this is lost, the monitor finds the traces.
        let _ = locked.folder.write_progress(&locked.progress);
        Ok(())
    }

    /// Launches an attempt, unless an attempt that was cut short did.
    pub(super) fn launch(&self, locked: &mut Locked, index: usize) -> Result<()> {
        let launch = self.launch_of(&locked.job, &locked.progress, index);
        if !(launch.folder.exists() && self.has_traces(&locked.job, &launch)?)
            && locked.progress.has_queued(index)
        {
            self.queue(locked.job.way).submit(&self.prepare(locked, index)?, &locked.lock)?;
        }
        locked.progress.attempts[index].is_launched = true;
        Ok(())
    }

    /// What has left the queue by the time that it is asked has reached the log.
    fn has_traces(&self, job: &Job, launch: &Launch) -> Result<bool> {
        let queue = self.queue(job.way);
        let found = queue.find(launch);
        Ok(!queue.events(launch, &mut 0)?.is_empty() || found?.is_some())
    }

    fn prepare(
        &self,
        Locked { job, folder, progress, .. }: &Locked,
        index: usize,
    ) -> Result<Launch> {
        let attempt = folder.attempt(index);
        make_private(&attempt.join(RETURNED))?;
        let wrapper = format!("#!/bin/sh\n{TREE_SCRIPT}\n{}\n{SECTION_SCRIPT}", url::SCRIPT);
        write_script(&attempt.join(WRAPPER), &wrapper)?;
        write_atomically(&attempt.join(SETTINGS), self.settings(job, progress, index).as_bytes())?;
        if let Role::Portal { url, authority, .. } = &self.setup.role {
            if !folder.path.join(JOB_TOKEN).exists() {
                let token = format!("{JOB_TOKEN_START}{}_{}", job.id, random_hex(32)?);
                write_atomically(&folder.path.join(JOB_TOKEN), token.as_bytes())?;
            }
            let helper = format!("#!/bin/sh\nportal={}\n{SCRATCH_SCRIPT}", shell_word(url));
            write_script(&folder.path.join("polder-scratch"), &helper)?;
            if let Some(authority) = authority {
                write_atomically(&folder.path.join("portal-ca"), authority.as_bytes())?;
            }
        }
        Ok(self.launch_of(job, progress, index))
    }

    /// A user's text goes here and in `.files.sh`, always as quoted words.
    fn settings(&self, job: &Job, progress: &Progress, index: usize) -> String {
        let attempt = &progress.attempts[index];
        let limits = &attempt.limits;
        let mut text = format!(
            "prefix={} other_prefix={} mark={} digits={} is_retry={}\n\
             max_wall={} max_cpu={} max_memory_kib={} max_disk_kib={} max_output_bytes={}\n\
             export POLDER_JOB={} POLDER_SECTIONS={} POLDER_CORES={}\n",
            shell_word(&format!("{}-{}", job.name, job.id)),
            shell_word(&job.other_prefix()),
            shell_word(&job.mark_start()),
            job.digits,
            if index > 0 { "1" } else { "" },
            limits.wall.0,
            limits.cpu.0,
            u64::from(limits.memory_mib) * 1024 * MEMORY_PERCENT / 100,
            limits.disk_mib.map_or(String::new(), |mib| (u64::from(mib) * 1024).to_string()),
            self.max_output_mib(job) << 20,
            job.id,
            progress.sections.len(),
            limits.cores,
        );
        match &progress.destinations[attempt.destination] {
            Destination::Url(url) => text += &url::settings(url),
            _ => text += "scheme=\n",
        }
        if let Role::Portal { url, .. } = &self.setup.role {
            let _ = writeln!(text, "export POLDER_PORTAL={}", shell_word(url));
        }
        let words: Vec<_> = job.command.iter().map(|word| filled_in(word)).collect();
        let _ = writeln!(text, "run() {{\nset -- $detach {}", words.join(" "));
        if !job.env.is_empty() {
            // One command, so that a variable named `section` cannot change the others.
            let variable = |(name, value): (_, &String)| format!("{name}={}", with_places(value));
            let _ = writeln!(
                text,
                "export {}",
                job.env.iter().map(variable).collect::<Vec<_>>().join(" ")
            );
        }
        text + "exec \"$@\"\n}\n"
    }
}

fn filled_in(word: &str) -> String {
    if word == "{files}" { "\"$@\"".into() } else { with_places(word) }
}

fn with_places(text: &str) -> String {
    // `${section}` belongs to a shell. Empty quotes hide it here, and vanish there.
    shell_word(text)
        .replace("${", "${''")
        .replace("{section}", "'\"$section\"'")
        .replace("{list}", "'\"$list\"'")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn only_the_placeholders_of_an_argument_change(word in r#"(\{section\}|\$\(id\)|[ '"\\\n`*;${}é-]){0,12}"#) {
            let script = format!("section=7; printf %s {}", filled_in(&word));
            let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            prop_assert_eq!(String::from_utf8(printed).unwrap(), word.replace("${", "\0").replace("{section}", "7").replace('\0', "${"));
        }
    }
}
