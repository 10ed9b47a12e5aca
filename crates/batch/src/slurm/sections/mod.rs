//! Runs a launch as job arrays. Slurm moves no files, so the workers must see the launch's folder.

mod arrays;
mod follow;
mod request;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use polder_control::{BatchError, BatchErrorKind, failed};
use polder_model::{CloudPolicy, Name, Resources, Seconds};

use self::arrays::Arrays;
use super::config::Config;
use super::reasons::{Verdict, judge};
use super::table::Table;
use super::{Settings, nodes};
use crate::cluster::{HostState, Notices, Tools, short};
use crate::sections::{
    EVENTS, Event, Launch, LogWriters, Origin, OwnLog, Queue, Refusal, Room, Variables, variables,
};

/// Workers write `POSITION.started` and `POSITION.ended` here, and the tender takes them away.
const NEWS: &str = "news";
/// By position, the job id, node and folder of a section's last start.
const STARTED: &str = "started";
/// Why an array could not be submitted or listed, for as long as that lasts.
const TROUBLE: &str = "trouble";

pub struct SlurmQueue {
    settings: Settings,
    tools: Tools,
    writers: LogWriters,
}

impl SlurmQueue {
    pub fn new(settings: Settings) -> Self {
        Self { tools: settings.tools(Arc::default()), settings, writers: LogWriters::default() }
    }

    fn arrays<'a>(&'a self, launch: &'a Launch) -> Result<Arrays<'a>, BatchError> {
        Arrays::open(&self.tools, launch)
    }

    fn lookup(&self) -> Variables {
        let mut lookup = variables(&["SLURM_CONF", "SLURM_CONF_SERVER"]);
        let folder = self.settings.tools_dir.iter().map(|it| it.display().to_string());
        lookup.extend(folder.map(|folder| ("slurm.tools_dir".into(), folder)));
        lookup
    }

    fn cluster_name(&self) -> Result<String, BatchError> {
        Ok(Config::read(&self.tools)?.get("ClusterName").into())
    }

    fn partitions(&self, origin: Option<&Origin>) -> Result<Vec<request::Partition>, BatchError> {
        let chosen =
            origin.map_or_else(|| request::chosen(&self.settings), |it| it.options.clone());
        request::partitions(&self.tools, &chosen)
    }
}

impl Queue for SlurmQueue {
    fn origin(&self) -> Result<Origin, BatchError> {
        Ok(Origin {
            queue: self.cluster_name()?,
            lookup: self.lookup(),
            options: request::chosen(&self.settings),
            ..Origin::of_this_host().with_environment()
        })
    }

    fn recover_origin(&self, first: &Launch) -> Result<Option<Origin>, BatchError> {
        let Ok(arrays) = self.arrays(first) else { return Ok(None) };
        let options = request::chosen_before(&self.settings, arrays.options());
        Ok(Some(Origin { options, ..self.origin()? }))
    }

    fn is_home(&self, origin: &Origin) -> bool {
        origin.is_this_host() && origin.lookup == self.lookup()
    }

    fn reach(&self, origin: &Origin) -> Result<(), BatchError> {
        match self.cluster_name()? {
            name if name == origin.queue => Ok(()),
            name => Err(failed(format!("Slurm's commands here go to the cluster {name}"))),
        }
    }

    fn max_wall(&self, origin: Option<&Origin>) -> Result<Option<(Seconds, String)>, BatchError> {
        let partitions = self.partitions(origin)?;
        let names = partitions.iter().map(|it| &*it.name).collect::<Vec<_>>().join(",");
        Ok(request::max_time(&partitions).map(|time| (time, format!("Slurm's partition {names}"))))
    }

    fn machines(&self, origin: Option<&Origin>) -> Result<Vec<Room>, BatchError> {
        let counts_memory = Config::read(&self.tools)?.counts_memory();
        let partitions = self.partitions(origin)?;
        let is_open = |name: &Name| partitions.iter().any(|it| it.name == **name);
        let (table, cloud) = (Table::new(), CloudPolicy::default());
        let mut hosts = nodes::list(&self.tools, &table, None, &cloud, &mut Notices::default())?;
        // Slurm wakes a node for a job, and queues jobs for one that is down.
        hosts.retain(|host| host.kind.queues.iter().flatten().any(is_open));
        let untracked = |it: Resources| Resources {
            memory_mib: if counts_memory { it.memory_mib } else { u32::MAX },
            disk_mib: Resources::MOST.disk_mib,
            ..it
        };
        let rooms = hosts.iter().map(|host| {
            let is_open = host.state == HostState::Up && !host.is_drained;
            let free = if is_open { untracked(host.free) } else { Resources::default() };
            Room { total: untracked(host.kind.total), free, ..Room::default() }
        });
        Ok(rooms.collect())
    }

    /// Only the first array is submitted here. The rest follow as Slurm's limits let them.
    fn submit(&self, launch: &Launch, lock: &File) -> Result<String, BatchError> {
        let origin = launch.origin.clone().map_or_else(|| self.origin(), Ok)?;
        let arrays = Arrays::prepare(&self.tools, &self.settings, launch, &origin)?;
        OwnLog(launch).begin()?;
        arrays.submit(0, lock).inspect_err(|error| {
            if error.kind != BatchErrorKind::TimedOut {
                let _ = fs::remove_file(launch.folder.join(EVENTS));
            }
        })
    }

    fn find(&self, launch: &Launch) -> Result<Option<String>, BatchError> {
        Ok(OwnLog(launch).is_open()?.then(|| launch.name.clone()))
    }

    fn events(&self, launch: &Launch, cursor: &mut u64) -> Result<Vec<Event>, BatchError> {
        OwnLog(launch).read(cursor)
    }

    fn remove(&self, launch: &Launch, positions: Option<&[usize]>) -> Result<(), BatchError> {
        // A task that is submitted after this finds the mark, and ends at once.
        OwnLog(launch).ask_removal(positions)?;
        match launch.folder.join(EVENTS).exists() {
            true => self.arrays(launch)?.cancel(positions),
            false => Ok(()),
        }
    }

    fn refusal(&self, launch: &Launch) -> Result<Option<Refusal>, BatchError> {
        if let Ok(trouble) = fs::read_to_string(launch.folder.join(TROUBLE)) {
            return Ok(Some(Refusal::Other(trouble)));
        }
        let tasks = self.arrays(launch)?.list()?;
        let first = tasks.values().find(|task| task.state == "PENDING");
        let hindered = first.filter(|task| judge(&task.reason) != Verdict::Demand);
        Ok(hindered.map(|task| Refusal::Other(short(&task.reason))))
    }

    fn shell(
        &self,
        launch: &Launch,
        position: usize,
        script: &str,
        has_terminal: bool,
    ) -> Result<Command, BatchError> {
        let start = Start::read(&launch.folder.join(STARTED).join(position.to_string()))
            .ok_or_else(|| failed("its worker has not said where it runs; try again shortly"))?;
        let (job, folder) = (format!("--jobid={}", start.job), format!("--chdir={}", start.folder));
        let step = ["--overlap", "--nodes=1", "--ntasks=1", "--quiet", &job, &folder];
        let mut command = self.tools.command("srun", &step);
        // From inside another job, these would describe the wrong one.
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in inherited.filter(|it| it.starts_with("SLURM_") && !it.starts_with("SLURM_CONF"))
        {
            command.env_remove(name);
        }
        command.env_remove("_CONDOR_JOB_PIDS").args(has_terminal.then_some("--pty"));
        command.args(["/bin/sh", "-c", script]);
        Ok(command)
    }

    fn keep_running(&self, _: Option<&Origin>, _script: &Path) -> Result<(), BatchError> {
        Err(failed("Slurm runs nothing on a login node"))
    }

    fn drive(&self, launch: &Launch) {
        let tools = self.tools.clone();
        self.writers.start(launch, move |launch| follow::to_the_end(&tools, launch));
    }
}

/// What a worker says when it starts a section.
struct Start {
    job: u64,
    node: String,
    folder: String,
}

impl Start {
    fn read(path: &Path) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        let (job, rest) = text.split_once(' ')?;
        let (node, folder) = rest.split_once(' ')?;
        Some(Self { job: job.parse().ok()?, node: short(node), folder: folder.into() })
    }
}
