//! The job arrays of one launch: each is submitted once, whatever is cut short.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;

use polder_model::short;
use polder_process::{CallError, CallErrorKind, failed};
use polder_tools::Tools;
use polder_tools::slurm::{Config, Settings, Table};
use serde::{Deserialize, Serialize};

use super::{NEWS, STARTED, request};
use crate::backend::{Launch, Origin, file_error, names_in, replace_file};

const PLAN: &str = "slurm.json";
const FORMAT: u32 = 1;
/// A file for each array: empty from just before sbatch is called, and then with the array's id.
const ARRAYS: &str = "arrays";
const ALWAYS: [&str; 8] = [
    "--parsable",
    "--requeue",
    "--export=NIL",
    "--output=/dev/null",
    "--error=/dev/null",
    "--chdir=/",
    "--nodes=1",
    "--ntasks=1",
];
const ENDED_STATES: [&str; 9] = [
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
];

/// Fixed at submission, so that a monitor with another config or environment goes on alike.
#[derive(Serialize, Deserialize)]
struct Plan {
    format: u32,
    per_array: usize,
    options: Vec<String>,
}

pub(super) struct Arrays<'a> {
    tools: &'a Tools,
    launch: &'a Launch,
    plan: Plan,
}

pub(super) struct Task {
    array_id: u64,
    pub state: String,
    pub reason: String,
}

impl Task {
    pub fn has_ended(&self) -> bool {
        ENDED_STATES.contains(&&*self.state)
    }
}

impl<'a> Arrays<'a> {
    /// Writes all that the workers and the monitor will need.
    pub fn prepare(
        tools: &'a Tools,
        settings: &Settings,
        launch: &'a Launch,
        origin: &Origin,
    ) -> Result<Self, CallError> {
        let config = Config::read(tools)?;
        let most = config.number("MaxArraySize").filter(|most| *most > 0).ok_or_else(|| {
            failed("this Slurm takes no job arrays; ask the administrator to raise MaxArraySize")
        })?;
        let mut parameters = config.get("SchedulerParameters").split(',');
        let most_tasks =
            parameters.find_map(|it| it.strip_prefix("max_array_tasks=")?.parse().ok());
        let limits = [most_tasks, settings.max_array_size.map(usize::from)];
        let per_array = limits.into_iter().flatten().fold(most as usize, usize::min).max(1);
        let options = request::options(tools, &config, launch, &origin.options)?;
        let arrays = Self { tools, launch, plan: Plan { format: FORMAT, per_array, options } };

        for folder in [ARRAYS, NEWS, STARTED].map(|name| launch.folder.join(name)) {
            fs::create_dir_all(&folder).map_err(|error| file_error(&folder, &error))?;
        }
        let numbers: String =
            launch.sections.iter().map(|section| format!("{}\n", section.number)).collect();
        replace_file(&launch.folder.join("numbers"), &numbers)?;
        for array in 0..arrays.count() {
            let script = request::script(settings, launch, origin, arrays.positions(array).start);
            replace_file(&arrays.script(array), &script)?;
        }
        let plan = serde_json::to_string(&arrays.plan).map_err(failed)?;
        replace_file(&launch.folder.join(PLAN), &plan).map(|()| arrays)
    }

    pub fn open(tools: &'a Tools, launch: &'a Launch) -> Result<Self, CallError> {
        let path = launch.folder.join(PLAN);
        let bytes = fs::read(&path).map_err(|error| file_error(&path, &error))?;
        match serde_json::from_slice::<Plan>(&bytes) {
            Ok(plan) if plan.format <= FORMAT && plan.per_array > 0 => {
                Ok(Self { tools, launch, plan })
            }
            _ => Err(failed(format!("{} is damaged, or from a newer polder", path.display()))),
        }
    }

    pub fn options(&self) -> &[String] {
        &self.plan.options
    }

    pub fn count(&self) -> usize {
        self.launch.sections.len().div_ceil(self.plan.per_array)
    }

    pub fn positions(&self, array: usize) -> Range<usize> {
        let first = array.saturating_mul(self.plan.per_array);
        first..first.saturating_add(self.plan.per_array).min(self.launch.sections.len())
    }

    fn script(&self, array: usize) -> PathBuf {
        self.launch.folder.join(format!("{}-{array}.sh", self.launch.tag))
    }

    fn record(&self, array: usize) -> PathBuf {
        self.launch.folder.join(ARRAYS).join(array.to_string())
    }

    pub fn is_submitted(&self, array: usize) -> bool {
        fs::metadata(self.record(array)).is_ok_and(|it| it.len() > 0)
    }

    /// Gives the array's id. sbatch shares `lock`, so no other try starts while it could succeed.
    pub fn submit(&self, array: usize, lock: &File) -> Result<String, CallError> {
        let (record, count) = (self.record(array), self.positions(array).len());
        let earlier = if record.exists() { self.trace_of(array)? } else { None };
        let id = match earlier {
            Some(id) => id,
            None => {
                replace_file(&record, "")?;
                let mut sbatch = self.tools.command("sbatch", &ALWAYS);
                let throttle = self.launch.max_running.map(|most| format!("%{most}"));
                let throttle = throttle.unwrap_or_default();
                sbatch
                    .args(&self.plan.options)
                    .arg(format!("--array=0-{}{throttle}", count.saturating_sub(1)));
                match self.tools.run_holding(sbatch.arg(self.script(array)), lock) {
                    Ok(printed) => short(printed.trim()),
                    // The controller may have taken it, and only its answer been lost.
                    Err(error) => match self.trace_of(array) {
                        Ok(trace) => trace.ok_or_else(|| advised(error, count))?,
                        Err(_) if error.message.contains("timed out") => {
                            return Err(CallError { kind: CallErrorKind::TimedOut, ..error });
                        }
                        Err(_) => return Err(error),
                    },
                }
            }
        };
        // If this is lost, the array is found again by its trace.
        let _ = replace_file(&record, &format!("{id}\n"));
        Ok(id)
    }

    /// Slurm forgets a job minutes after its end, but then a worker has reported it.
    fn trace_of(&self, array: usize) -> Result<Option<String>, CallError> {
        let (positions, tasks) = (self.positions(array), self.list()?);
        if let Some((_, task)) = tasks.range(positions.clone()).next() {
            return Ok(Some(task.array_id.to_string()));
        }
        let folder = &self.launch.folder;
        let reports = [names_in(&folder.join(NEWS))?, names_in(&folder.join(STARTED))?].concat();
        let mut reported = reports.iter().filter_map(|name| name.split('.').next()?.parse().ok());
        Ok(reported.any(|it: usize| positions.contains(&it)).then(|| "ended".into()))
    }

    /// By position, all that Slurm still knows of.
    pub fn list(&self) -> Result<BTreeMap<usize, Task>, CallError> {
        let (table, own) = (Table::default(), format!("/{}-", self.launch.tag));
        let arguments = ["--me", "--array", "--states=all", "--name", &self.launch.name];
        let columns = ["ArrayJobID", "ArrayTaskID", "State", "Reason", "Command"];
        let rows = table.squeue(self.tools, &arguments, &columns)?;
        let mut tasks = BTreeMap::new();
        for row in rows.each() {
            let row @ [id, index, state, reason, script] = row?;
            let Some((_, array)) = script.rsplit_once(&own) else { continue };
            let position = || {
                let mut positions = self.positions(array.strip_suffix(".sh")?.parse().ok()?);
                positions.nth(index.parse().ok()?).zip(id.parse().ok())
            };
            let (position, array_id) = position().ok_or_else(|| rows.unreadable(&row.join("|")))?;
            tasks.insert(position, Task { array_id, state: state.into(), reason: reason.into() });
        }
        Ok(tasks)
    }

    pub fn cancel(&self, positions: Option<&[usize]>) -> Result<(), CallError> {
        let mut tasks = self.list()?;
        tasks.retain(|_, task| !task.has_ended());
        let one =
            |at: &usize| Some(format!("{}_{}", tasks.get(at)?.array_id, at % self.plan.per_array));
        let mut ids: Vec<String> = match positions {
            Some(positions) => positions.iter().filter_map(one).collect(),
            None => tasks.values().map(|task| task.array_id.to_string()).collect(),
        };
        ids.dedup();
        ids.chunks(1000).try_for_each(|ids| {
            self.tools.finish(self.tools.command("scancel", &["--quiet"]).args(ids)).map(drop)
        })
    }
}

fn advised(mut error: CallError, count: usize) -> CallError {
    if count > 1
        && (error.message.contains("MaxSubmit") || error.message.contains("job submit limit"))
    {
        error.message +=
            &format!(". If {count} jobs at once are too many, lower slurm.max_array_size");
    }
    error
}
