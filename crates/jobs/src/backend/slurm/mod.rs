//! Runs a launch as job arrays. Slurm moves no files, so the workers must see the launch's folder.

mod arrays;
mod follow;
mod options;
mod request;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use polder_model::{Resources, Seconds, short};
use polder_process::{CallError, CallErrorKind, failed};
use polder_tools::Tools;
use polder_tools::slurm::{Config, HARMLESS, Settings, Table, Verdict, judge, total_and_used};

use self::arrays::Arrays;
use crate::JobSpec;
use crate::backend::{
    Backend, EVENTS, Event, Launch, LogWriters, Origin, OwnLog, Rejection, Room, Variables,
    variables,
};

/// Workers write `POSITION.started-N` and `POSITION.ended` here, and the monitor takes them away.
const NEWS: &str = "news";
/// By position, the job id, node and folder of a section's last start.
const STARTED: &str = "started";
/// Why an array could not be submitted or listed, for as long as that lasts.
const TROUBLE: &str = "trouble";

pub struct SlurmBackend {
    settings: Settings,
    tools: Tools,
    writers: LogWriters,
}

impl SlurmBackend {
    pub fn new(settings: Settings) -> Self {
        Self { tools: settings.tools(Arc::default()), settings, writers: LogWriters::default() }
    }

    fn arrays<'a>(&'a self, launch: &'a Launch) -> Result<Arrays<'a>, CallError> {
        Arrays::open(&self.tools, launch)
    }

    fn lookup(&self) -> Variables {
        let mut lookup = variables(&["SLURM_CONF", "SLURM_CONF_SERVER"]);
        let folder = self.settings.tools_dir.iter().map(|it| it.display().to_string());
        lookup.extend(folder.map(|folder| ("slurm.tools_dir".into(), folder)));
        lookup
    }

    fn cluster_name(&self) -> Result<String, CallError> {
        Ok(Config::read(&self.tools)?.get("ClusterName").into())
    }

    fn partitions(&self, origin: Option<&Origin>) -> Result<Vec<request::Partition>, CallError> {
        let chosen =
            origin.map_or_else(|| options::chosen(&self.settings), |it| it.options.clone());
        request::partitions(&self.tools, &chosen)
    }
}

impl Backend for SlurmBackend {
    fn origin(&self) -> Result<Origin, CallError> {
        Ok(Origin {
            queue: self.cluster_name()?,
            lookup: self.lookup(),
            options: options::chosen(&self.settings),
            ..Origin::of_this_host().with_environment()
        })
    }

    fn take_options(&self, spec: &JobSpec, origin: Option<&mut Origin>) -> crate::Result<()> {
        options::check_environment(spec)?;
        origin.map_or(Ok(()), |origin| options::add(spec, &mut origin.options))
    }

    fn recover_origin(&self, first: &Launch) -> Result<Option<Origin>, CallError> {
        let Ok(arrays) = self.arrays(first) else { return Ok(None) };
        let options = options::chosen_before(&self.settings, arrays.options());
        Ok(Some(Origin { options, ..self.origin()? }))
    }

    fn is_home(&self, origin: &Origin) -> bool {
        origin.is_this_host() && origin.lookup == self.lookup()
    }

    fn reach(&self, origin: &Origin) -> Result<(), CallError> {
        match self.cluster_name()? {
            name if name == origin.queue => Ok(()),
            name => Err(failed(format!("Slurm's commands here go to the cluster {name}"))),
        }
    }

    fn max_wall(&self, origin: Option<&Origin>) -> Result<Option<(Seconds, String)>, CallError> {
        let partitions = self.partitions(origin)?;
        let names =
            partitions.iter().map(|partition| &*partition.name).collect::<Vec<_>>().join(",");
        Ok(request::max_time(&partitions).map(|time| (time, format!("Slurm's partition {names}"))))
    }

    fn machines(&self, origin: Option<&Origin>) -> Result<Vec<Room>, CallError> {
        let counts_memory = Config::read(&self.tools)?.counts_memory();
        let partitions = self.partitions(origin)?;
        let table = Table::default();
        let columns = [
            "NodeList",
            "Partition",
            "StateComplete",
            "CPUsState",
            "Memory",
            "AllocMem",
            "Gres",
            "GresUsed",
        ];
        let rows = table.sinfo(&self.tools, &["-N"], &columns)?;
        let untracked = |it: Resources| Resources {
            memory_mib: if counts_memory { it.memory_mib } else { u32::MAX },
            disk_mib: Resources::MOST.disk_mib,
            ..it
        };
        // Slurm wakes a node for a job, and queues jobs for one that is down.
        let mut rooms = std::collections::BTreeMap::new();
        for row in rows.each() {
            let row: [&str; 8] = row?;
            let [name, partition, state, sizes @ ..] = row;
            let is_offered = partitions.iter().any(|it| it.name == partition.trim_end_matches('*'));
            if is_offered && !state.starts_with("future") {
                let (total, used) =
                    total_and_used(sizes).ok_or_else(|| rows.unreadable(&row.join("|")))?;
                let is_open =
                    state.to_ascii_lowercase().split('+').all(|flag| HARMLESS.contains(&flag));
                let free = if is_open { untracked(total - used) } else { Resources::default() };
                rooms.insert(name, Room { total: untracked(total), free, ..Room::default() });
            }
        }
        Ok(rooms.into_values().collect())
    }

    /// Only the first array is submitted here. The rest follow as Slurm's limits let them.
    fn submit(&self, launch: &Launch, lock: &File) -> Result<String, CallError> {
        let origin = launch.origin.clone().map_or_else(|| self.origin(), Ok)?;
        let arrays = Arrays::prepare(&self.tools, &self.settings, launch, &origin)?;
        OwnLog(launch).begin()?;
        arrays.submit(0, lock).inspect_err(|error| {
            if error.kind != CallErrorKind::TimedOut {
                let _ = fs::remove_file(launch.folder.join(EVENTS));
            }
        })
    }

    fn find(&self, launch: &Launch) -> Result<Option<String>, CallError> {
        Ok(OwnLog(launch).is_open()?.then(|| launch.name.clone()))
    }

    fn events(&self, launch: &Launch, cursor: &mut u64) -> Result<Vec<Event>, CallError> {
        OwnLog(launch).read(cursor)
    }

    fn remove(&self, launch: &Launch, positions: Option<&[usize]>) -> Result<(), CallError> {
        // A task that is submitted after this finds the mark, and ends at once.
        OwnLog(launch).ask_removal(positions)?;
        match launch.folder.join(EVENTS).exists() {
            true => self.arrays(launch)?.cancel(positions),
            false => Ok(()),
        }
    }

    fn refusal(&self, launch: &Launch) -> Result<Option<Rejection>, CallError> {
        if let Ok(trouble) = fs::read_to_string(launch.folder.join(TROUBLE)) {
            return Ok(Some(Rejection::Other(trouble)));
        }
        let tasks = self.arrays(launch)?.list()?;
        let first = tasks.values().find(|task| task.state == "PENDING");
        let hindered = first.filter(|task| judge(&task.reason) != Verdict::Demand);
        Ok(hindered.map(|task| Rejection::Other(short(&task.reason))))
    }

    fn shell(
        &self,
        launch: &Launch,
        position: usize,
        script: &str,
        has_terminal: bool,
    ) -> Result<Command, CallError> {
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

    fn keep_running(&self, _: Option<&Origin>, _script: &Path) -> Result<(), CallError> {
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
