//! A queue on this machine. The job's monitor runs its sections, as many at once as there are cores.
//!
//! It writes the same events as a batch system would, so everything else works alike.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use polder_model::Resources;
use polder_process::{CallError, failed, why_not_runnable};

use crate::backend::{
    Backend, Change, Event, Launch, LogWriters, MAX_STARTS, OUTPUTS, Origin, OwnLog, RETURNED,
    Rejection, Room, STREAM, WRAPPER,
};
use rustix::process::{Pid, Signal, kill_process};

use crate::files::{make_private, try_lock};
use crate::{JobSpec, refuse};

const POLL: Duration = Duration::from_millis(25);
/// How the wrapper exits after a SIGTERM, as when the machine shuts down.
const STOPPED: i32 = 143;

pub struct LocalBackend {
    /// Holds a lock file for each core, which all of a user's jobs share.
    cores_folder: PathBuf,
    drivers: LogWriters,
}

impl LocalBackend {
    pub fn new(state_dir: &Path) -> Self {
        Self { cores_folder: state_dir.join("sections/cores"), drivers: LogWriters::default() }
    }

    pub fn finish(&self) {
        self.drivers.finish();
    }
}

fn cores() -> u32 {
    thread::available_parallelism().map_or(1, |it| it.get() as u32)
}

fn sandbox(launch: &Launch, position: usize) -> PathBuf {
    launch.folder.join("running").join(position.to_string())
}

impl Backend for LocalBackend {
    fn origin(&self) -> Result<Origin, CallError> {
        Ok(Origin::of_this_host().with_environment())
    }

    fn take_options(&self, spec: &JobSpec, _: Option<&mut Origin>) -> crate::Result<()> {
        if let Some((_, option)) = spec.site.given().iter().find(|(name, _)| name != "image") {
            refuse!(Invalid, "{option} needs a batch system, and this job runs here; leave it out");
        }
        let is_absent = |tool: &&str| why_not_runnable(Path::new(tool)).is_some();
        if spec.site.image.is_some() && ["apptainer", "singularity"].iter().all(is_absent) {
            refuse!(
                Invalid,
                "--image needs apptainer on your PATH; install it, as from conda-forge"
            );
        }
        Ok(())
    }

    fn machines(&self, _: Option<&Origin>) -> Result<Vec<Room>, CallError> {
        let memory = fs::read_to_string("/proc/meminfo").ok().and_then(|text| {
            let kib = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
            u32::try_from(kib.trim_end_matches("kB").trim().parse::<u64>().ok()? / 1024).ok()
        });
        let total = Resources {
            cores: cores(),
            memory_mib: memory.unwrap_or(u32::MAX),
            gpus: 0,
            ..Resources::MOST
        };
        Ok(vec![Room { total, ..Room::default() }])
    }

    fn submit(&self, launch: &Launch, _lock: &File) -> Result<String, CallError> {
        OwnLog(launch).begin().map(|()| "local".into())
    }

    fn find(&self, launch: &Launch) -> Result<Option<String>, CallError> {
        Ok(OwnLog(launch).is_open()?.then(|| "local".into()))
    }

    fn events(&self, launch: &Launch, cursor: &mut u64) -> Result<Vec<Event>, CallError> {
        OwnLog(launch).read(cursor)
    }

    fn remove(&self, launch: &Launch, positions: Option<&[usize]>) -> Result<(), CallError> {
        OwnLog(launch).ask_removal(positions)
    }

    fn refusal(&self, _launch: &Launch) -> Result<Option<Rejection>, CallError> {
        Ok(None)
    }

    fn shell(
        &self,
        launch: &Launch,
        position: usize,
        script: &str,
        _: bool,
    ) -> Result<Command, CallError> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", script])
            .current_dir(sandbox(launch, position))
            .env_remove("_CONDOR_JOB_PIDS");
        Ok(command)
    }

    fn keep_running(&self, _: Option<&Origin>, _script: &Path) -> Result<(), CallError> {
        Err(failed("this machine has no daemon to do that"))
    }

    fn drive(&self, launch: &Launch) {
        let cores_folder = self.cores_folder.clone();
        self.drivers.start(launch, |launch| {
            if let Err(error) = (Driver { launch, cores_folder }).run() {
                tracing::error!("cannot run the sections in {}: {error}", launch.folder.display());
            }
        });
    }
}

struct Driver<'a> {
    launch: &'a Launch,
    cores_folder: PathBuf,
}

impl Driver<'_> {
    fn run(&self) -> io::Result<()> {
        let mut waiting = self.unfinished().map_err(io::Error::other)?;
        let mut running: BTreeMap<usize, (Child, Vec<File>)> = BTreeMap::new();
        let (mut signalled, mut stops) = (BTreeSet::new(), BTreeMap::new());
        while !waiting.is_empty() || !running.is_empty() {
            let removals = OwnLog(self.launch).removals().map_err(io::Error::other)?;
            let is_removed = |position: &usize| removals.has(*position);
            let removal =
                |position| Event::Section(position, Change::Removed { reason: "killed".into() });
            self.log(waiting.extract_if(.., is_removed).map(removal))?;
            for (position, (child, _)) in running.iter().filter(|(it, _)| is_removed(it)) {
                if signalled.insert(*position) {
                    let _ = kill_process(Pid::from_child(child), Signal::TERM);
                }
            }
            let has_ended =
                |_: &usize, (child, _): &mut (Child, _)| !matches!(child.try_wait(), Ok(None));
            for (position, (mut child, _cores)) in running.extract_if(.., has_ended) {
                let stops = stops.entry(position).or_insert(0);
                if is_removed(&position) {
                    self.log([removal(position)])?;
                } else if child.wait()?.code() == Some(STOPPED) && *stops + 1 < MAX_STARTS {
                    *stops += 1;
                    waiting.insert(position);
                    self.log([Event::Section(position, Change::Requeued)])?;
                } else {
                    self.collect(position)?;
                }
                let _ = fs::remove_dir_all(sandbox(self.launch, position));
            }
            while let Some(&position) = waiting.first()
                && self.launch.max_running.is_none_or(|most| running.len() < most as usize)
                && let Some(cores) = self.take_cores()
            {
                waiting.remove(&position);
                let change = match self.start(position) {
                    Ok(child) => {
                        running.insert(position, (child, cores));
                        Change::Started { host: "this machine".into() }
                    }
                    Err(error) => {
                        Change::Removed { reason: format!("it could not be started: {error}") }
                    }
                };
                self.log([Event::Section(position, change)])?;
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// What an earlier monitor was running died with it, and is run again.
    fn unfinished(&self) -> Result<BTreeSet<usize>, CallError> {
        let last = OwnLog(self.launch).unfinished()?;
        let started = last.iter().filter(|(_, change)| matches!(change, Change::Started { .. }));
        OwnLog(self.launch).append(started.map(|(at, _)| Event::Section(*at, Change::Requeued)))?;
        Ok(last.into_keys().collect())
    }

    fn take_cores(&self) -> Option<Vec<File>> {
        make_private(&self.cores_folder).ok()?;
        let wanted = self.launch.request.cores.min(cores()) as usize;
        let free = (0..cores())
            .filter_map(|core| try_lock(&self.cores_folder.join(core.to_string())).ok()?);
        Some(free.take(wanted).collect::<Vec<_>>()).filter(|taken| taken.len() == wanted)
    }

    fn start(&self, position: usize) -> io::Result<Child> {
        let Launch { folder, files, own_files, sections, .. } = self.launch;
        let (sandbox, number) =
            (sandbox(self.launch, position), sections[position].number.to_string());
        let _ = fs::remove_dir_all(&sandbox);
        fs::create_dir_all(&sandbox)?;
        let own = own_files.iter().map(|own| format!("{own}/{number}"));
        for file in files.iter().cloned().chain(own) {
            symlink(folder.join(&file), sandbox.join(file.rsplit('/').next().unwrap_or(&file)))?;
        }
        let origin = self.launch.origin.clone();
        let kept = origin.unwrap_or_else(|| Origin::default().with_environment()).environment;
        let stream = File::create(folder.join(RETURNED).join(format!("{number}.{STREAM}")))?;
        let mut wrapper = Command::new("/bin/sh");
        wrapper.arg(folder.join(WRAPPER)).arg(number).current_dir(&sandbox).env_clear().envs(kept);
        wrapper.env("POLDER_TENDER", std::process::id().to_string());
        wrapper.stdin(Stdio::null()).stdout(stream).stderr(Stdio::null()).process_group(0).spawn()
    }

    fn collect(&self, position: usize) -> io::Result<()> {
        let (sandbox, number) =
            (sandbox(self.launch, position), self.launch.sections[position].number);
        for (file, ending) in OUTPUTS {
            let returned = self.launch.folder.join(RETURNED).join(format!("{number}.{ending}"));
            // What is missing is reported as such.
            let _ = fs::rename(sandbox.join(file), returned);
        }
        self.log([Event::Section(position, Change::Ended)])
    }

    fn log(&self, events: impl IntoIterator<Item = Event>) -> io::Result<()> {
        OwnLog(self.launch).append(events).map_err(io::Error::other)
    }
}
