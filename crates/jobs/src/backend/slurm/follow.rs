//! Writes a launch's event log, from what its workers report and, less often, from squeue.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::thread;
use std::time::{Duration, Instant};

use polder_model::{NotDemandCause, short};
use polder_process::CallError;
use polder_tools::Tools;
use polder_tools::slurm::{Verdict, judge};

use super::arrays::{Arrays, Task};
use super::{NEWS, STARTED, Start, TROUBLE};
use crate::backend::{Change, Event, Launch, Overrun, OwnLog, file_error, names_in, replace_file};

const POLL: Duration = Duration::from_millis(200);
/// squeue costs the controller, so it is asked less as a launch gets older.
const ASK_AT_LEAST: Duration = Duration::from_secs(3);
const ASK_AT_MOST: Duration = Duration::from_secs(60);
/// NFS shows another host's new file up to a minute late.
const REPORT_GRACE: Duration = Duration::from_secs(90);

struct Follower<'a> {
    launch: &'a Launch,
    arrays: Arrays<'a>,
    /// The last change of each section that has not ended.
    open: BTreeMap<usize, Change>,
    /// When Slurm was first seen to be done with a section whose worker has reported no end.
    unreported: HashMap<usize, Instant>,
}

/// No error ends it, since the sections run on regardless.
pub(super) fn to_the_end(tools: &Tools, launch: &Launch) {
    let began = Instant::now();
    while !is_gone(launch)
        && let Err(error) = Follower::new(tools, launch).and_then(|it| it.run(began))
    {
        note(launch, Err(error));
        thread::sleep(ASK_AT_LEAST);
    }
}

/// A shared file system can fail to answer for a moment.
fn is_gone(launch: &Launch) -> bool {
    launch.folder.try_exists().is_ok_and(|exists| !exists)
}

fn note(launch: &Launch, outcome: Result<(), CallError>) {
    let path = launch.folder.join(TROUBLE);
    match outcome {
        Ok(()) => drop(fs::remove_file(path)),
        Err(error) => drop(replace_file(&path, &error.message)),
    }
}

impl<'a> Follower<'a> {
    fn new(tools: &'a Tools, launch: &'a Launch) -> Result<Self, CallError> {
        let (arrays, open) = (Arrays::open(tools, launch)?, OwnLog(launch).unfinished()?);
        Ok(Self { launch, arrays, open, unreported: HashMap::new() })
    }

    fn run(mut self, began: Instant) -> Result<(), CallError> {
        let mut next_ask = Instant::now();
        while !self.open.is_empty() && !is_gone(self.launch) {
            self.take_news()?;
            if Instant::now() >= next_ask {
                self.end_removed()?;
                let submitted = self.submit_rest();
                note(self.launch, self.ask_slurm().and(submitted));
                next_ask = Instant::now() + (began.elapsed() / 10).clamp(ASK_AT_LEAST, ASK_AT_MOST);
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// The one who asked for a removal may have failed to reach Slurm.
    fn end_removed(&mut self) -> Result<(), CallError> {
        let removals = OwnLog(self.launch).removals()?;
        let removed: Vec<_> = self.open.keys().copied().filter(|at| removals.has(*at)).collect();
        if !removed.is_empty() {
            self.arrays.cancel(Some(&removed))?;
        }
        let killed = |at| (at, Change::Removed { reason: "killed".into() });
        self.log(removed.into_iter().map(killed).collect())
    }

    fn log(&mut self, changes: Vec<(usize, Change)>) -> Result<(), CallError> {
        OwnLog(self.launch)
            .append(changes.iter().map(|(at, it)| Event::Section(*at, it.clone())))?;
        for (position, change) in changes {
            match change {
                Change::Ended | Change::Removed { .. } => self.open.remove(&position),
                change => self.open.insert(position, change),
            };
        }
        Ok(())
    }

    /// Gives the positions that had any.
    fn take_news(&mut self) -> Result<HashSet<usize>, CallError> {
        let folder = self.launch.folder.join(NEWS);
        let read = |name: String| {
            let (position, kind) = name.split_once('.')?;
            Some((position.parse::<usize>().ok()?, kind == "ended", folder.join(&name)))
        };
        let mut news: Vec<_> = names_in(&folder)?.into_iter().filter_map(read).collect();
        news.sort();
        let mut changes = Vec::new();
        for (position, is_end, path) in news.iter().filter(|it| self.open.contains_key(&it.0)) {
            let host = || Start::read(path).map(|start| start.node).unwrap_or_default();
            changes.push((
                *position,
                if *is_end { Change::Ended } else { Change::Started { host: host() } },
            ));
        }
        // Starts are filed first, so that a section that shows as running can be reached. Ends
        // go last, so that a crash loses none.
        for (position, _, path) in news.iter().filter(|(_, is_end, _)| !is_end) {
            let filed = self.launch.folder.join(STARTED).join(position.to_string());
            fs::rename(path, filed).map_err(|error| file_error(path, &error))?;
        }
        self.log(changes)?;
        news.iter().filter(|(_, is_end, _)| *is_end).for_each(|it| drop(fs::remove_file(&it.2)));
        Ok(news.into_iter().map(|(position, ..)| position).collect())
    }

    fn submit_rest(&self) -> Result<(), CallError> {
        let is_wanted =
            |array: &usize| self.open.range(self.arrays.positions(*array)).next().is_some();
        // Slurm throttles each array by itself.
        let at_once = if self.launch.max_running.is_some() { 1 } else { usize::MAX };
        for array in (0..self.arrays.count()).filter(is_wanted).take(at_once) {
            if !self.arrays.is_submitted(array) {
                let path = self.launch.folder.join("submitting");
                let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
                self.arrays.submit(array, &lock.map_err(|error| file_error(&path, &error))?)?;
            }
        }
        Ok(())
    }

    fn ask_slurm(&mut self) -> Result<(), CallError> {
        if self.open.is_empty() {
            return Ok(());
        }
        let tasks = self.arrays.list()?;
        // What a worker said meanwhile is newer than the list.
        let newer = self.take_news()?;
        let mut changes = Vec::new();
        for array in (0..self.arrays.count()).filter(|array| self.arrays.is_submitted(*array)) {
            let open = self.open.range(self.arrays.positions(array));
            for (&position, last) in open.filter(|(position, _)| !newer.contains(position)) {
                let task = tasks.get(&position);
                if task.is_none_or(|task| task.state == "COMPLETED") {
                    let since = self.unreported.entry(position).or_insert_with(Instant::now);
                    if since.elapsed() > REPORT_GRACE {
                        let reason = "it left Slurm's queue, and its worker reported no end".into();
                        changes.push((position, Change::Removed { reason }));
                    }
                } else if let Some(task) = task {
                    self.unreported.remove(&position);
                    changes.extend(self.changes(task, last).into_iter().map(|it| (position, it)));
                }
            }
        }
        self.log(changes)
    }

    fn changes(&self, task: &Task, last: &Change) -> Vec<Change> {
        let removed = |reason: String| Change::Removed { reason };
        let overrun = |limit, reason: &str| {
            vec![Change::Held { limit: Some(limit), reason: reason.into() }, removed(reason.into())]
        };
        let is_held = judge(&task.reason) == Verdict::Not(NotDemandCause::Held);
        match (&*task.state, last) {
            ("PENDING", Change::Held { .. }) if is_held => Vec::new(),
            ("PENDING", _) if is_held => {
                vec![Change::Held { limit: None, reason: short(&task.reason) }]
            }
            ("PENDING", Change::Started { .. } | Change::Held { .. }) => vec![Change::Requeued],
            ("TIMEOUT", _) => overrun(Overrun::WallTime, "it reached Slurm's time limit"),
            ("OUT_OF_MEMORY", _) => overrun(Overrun::Memory, "it passed Slurm's memory limit"),
            ("CANCELLED", _) => vec![removed("it was cancelled in Slurm".into())],
            ("FAILED", _) => vec![removed(format!(
                "its worker could not use its temporary folder or {}; workers must share that folder (--state-dir)",
                self.launch.folder.display()
            ))],
            (state, _) if task.has_ended() => vec![removed(format!("Slurm ended it as {state}"))],
            _ => Vec::new(),
        }
    }
}
