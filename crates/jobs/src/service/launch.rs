//! Hands an attempt to the queue, exactly once, with the script and settings that its sections run by.

use std::fmt::Write;
use std::sync::atomic::Ordering;

use polder_model::shell_word;
use polder_process::{CallError, CallErrorKind, Clock, SystemClock};

use crate::backend::{Launch, Placement, RETURNED, WRAPPER};

use super::{JOB_TOKEN, JOB_TOKEN_START, JobService, Locked, Role};
use crate::files::{make_private, random_hex, write_atomically, write_script};
use crate::peek::TREE_SCRIPT;
use crate::record::{Job, JobFolder, Progress};
use crate::template::filled_in;
use crate::{Destination, Result, UrlAccess, url};

const SECTION_SCRIPT: &str = concat!(
    include_str!("../scripts/environment.sh"),
    include_str!("../scripts/results.sh"),
    include_str!("../scripts/section.sh")
);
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

impl Job {
    /// What a section needs before its command writes anything.
    pub(super) fn disk_mib(&self, progress: &Progress, version: usize) -> u32 {
        let package = version.checked_sub(1).map_or(0, |later| progress.versions[later].disk_mib);
        self.least_disk_mib.saturating_add(package).saturating_add(progress.outputs_mib)
    }
}

impl JobService {
    /// It only describes the attempt.
    pub(super) fn launch_of(&self, job: &Job, progress: &Progress, index: usize) -> Launch {
        let (attempt, folder) = (&progress.attempts[index], self.store.folder(job.id));
        let access = url::ACCESS_FILES.map(|name| format!("access-{}/{name}", attempt.destination));
        let package = JobFolder::package_name(attempt.version);
        let shared =
            [&*package, JOB_TOKEN, "polder-scratch", "portal-ca"].map(str::to_owned).into_iter();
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
            request: attempt.limits.request(job.disk_mib(progress, attempt.version), job.site.gpus),
            wall: attempt.limits.wall,
            is_wall_chosen: attempt.limits.is_wall_chosen,
            max_output_mib: self.max_output_mib(job),
            avoid_rented: job.avoid_rented,
            avoid_spot: job.avoid_spot,
            site: job.site.clone(),
            max_running: job.max_running,
            is_by_proxy: self.is_portal(),
            streams: self.setup.jobs.stream_logs,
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
        if self.blocker(&locked.job, &locked.progress, 0)?.is_some() {
            return Ok(());
        }
        let launch = self.prepare(locked, 0)?;
        let submitted = self.submit(locked, &launch);
        let attempt = &mut locked.progress.attempts[0];
        attempt.heard = SystemClock.now();
        match submitted {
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
            let launch = self.prepare(locked, index)?;
            self.submit(locked, &launch)?;
        }
        locked.progress.attempts[index].is_launched = true;
        Ok(())
    }

    fn submit(&self, locked: &Locked, launch: &Launch) -> Result<String, CallError> {
        let outcome = self.queue(locked.job.way).submit(launch, &locked.lock);
        self.was_launched.store(outcome.is_ok(), Ordering::Relaxed);
        outcome
    }

    /// What has left the queue by the time that it is asked has reached the log.
    fn has_traces(&self, job: &Job, launch: &Launch) -> Result<bool> {
        let queue = self.queue(job.way);
        let found = queue.find(launch);
        Ok(!queue.events(launch, &mut 0)?.is_empty() || found?.is_some())
    }

    fn prepare(
        &self,
        Locked { job, folder, progress, .. }: &mut Locked,
        index: usize,
    ) -> Result<Launch> {
        let outputs_mib = self.link_outputs(job, progress.attempts[0].sections.as_slice())?;
        progress.outputs_mib = progress.outputs_mib.max(outputs_mib);
        let attempts_of =
            |id: &u64| Some((*id, self.store.folder(*id).progress().ok()?.attempts.len()));
        progress.attempts[index].followed = job.after.iter().filter_map(attempts_of).collect();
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
        text + &command_settings(job)
    }
}

fn command_settings(job: &Job) -> String {
    let word = |text: &Option<String>| shell_word(text.as_deref().unwrap_or_default());
    let flag = |is_set: bool| if is_set { "1" } else { "" };
    let argument = |word: &String| match &**word {
        "{files}" => "\"$@\"".into(),
        word => filled_in(word, &job.columns),
    };
    let variable =
        |(name, value): (_, &String)| format!(" {name}={}", filled_in(value, &job.columns));
    // A name alone is found at any depth, and a folder stands for all in it.
    let test = |pattern: &String| {
        let pattern = pattern.trim_end_matches('/');
        let inner = shell_word(pattern.trim_start_matches("./"));
        match pattern.contains('/') {
            true => format!("-path \"$stem/work/\"{inner} -o -path \"$stem/work/\"{inner}'/*'"),
            false => format!("-name {inner} -o -path \"$stem/work/\"{inner}'/*'"),
        }
    };
    // The user's variables are set last and in one command, since they may have the wrapper's names.
    format!(
        "image={} python_env={} users_path={} has_gpus={} has_keep={}\n\
         find_kept() {{ find \"$stem/work\" \\( -type f -o -type l \\) \\( {} \\) -print0; }}\n\
         run() {{\nset -- {}\nactivate \"$1\"\nwrap \"$@\"\n}}\n\
         launch() {{\nexport POLDER_JOB{}\nexec \"$@\"\n}}\n",
        word(&job.site.image),
        word(&job.python_env),
        word(&job.env.get("PATH").cloned()),
        flag(job.site.gpus > 0),
        flag(!job.keep.is_empty()),
        job.keep.iter().map(test).collect::<Vec<_>>().join(" -o "),
        job.command.iter().map(argument).collect::<Vec<_>>().join(" "),
        job.env.iter().map(variable).collect::<String>(),
    )
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_part_of_the_wrapper_replaces_a_function_of_another() {
        let lines = [TREE_SCRIPT, url::SCRIPT, SECTION_SCRIPT].into_iter().flat_map(str::lines);
        let mut seen = HashSet::new();
        for (name, _) in lines.filter_map(|line| line.split_once("() ")) {
            assert!(name.starts_with(' ') || seen.insert(name), "{name} is defined twice");
        }
        assert!(seen.contains("deliver"));
    }
}
