//! The event log of a launch whose queue keeps none. A thread of the job's monitor writes it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use polder_process::CallError;

use super::{Change, EVENTS, Event, Launch, file_error};

const OVER: &str = "over";
/// Holds an empty file for each position that is to be ended, or one named `all`.
const REMOVED: &str = "removed";

#[derive(Clone, Copy)]
pub struct OwnLog<'a>(pub &'a Launch);

/// The positions that are to be ended.
pub struct Removals {
    is_all: bool,
    positions: HashSet<usize>,
}

impl Removals {
    pub fn has(&self, position: usize) -> bool {
        self.is_all || self.positions.contains(&position)
    }
}

impl OwnLog<'_> {
    /// Queues every section.
    pub fn begin(self) -> Result<(), CallError> {
        let queued = (0..self.0.sections.len()).map(|at| Event::Section(at, Change::Queued));
        replace_file(&self.0.folder.join(EVENTS), &lines(queued))
    }

    pub fn is_open(self) -> Result<bool, CallError> {
        let folder = &self.0.folder;
        let has = |name| folder.join(name).try_exists().map_err(|it| file_error(folder, &it));
        Ok(has(EVENTS)? && !has(OVER)?)
    }

    pub fn read(self, cursor: &mut u64) -> Result<Vec<Event>, CallError> {
        let log = self.0.read_log(cursor, "\n")?;
        Ok(log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    pub fn append(self, events: impl IntoIterator<Item = Event>) -> Result<(), CallError> {
        let (path, lines) = (self.0.folder.join(EVENTS), lines(events));
        if lines.is_empty() {
            return Ok(());
        }
        let log = File::options().append(true).open(&path);
        log.and_then(|mut log| log.write_all(lines.as_bytes())).map_err(|it| file_error(&path, &it))
    }

    /// The last change of each section that has not ended.
    pub fn unfinished(self) -> Result<BTreeMap<usize, Change>, CallError> {
        let (mut last, mut cursor) = (BTreeMap::new(), 0);
        while let events = self.read(&mut cursor)?
            && !events.is_empty()
        {
            for event in events {
                match event {
                    Event::Section(at, Change::Ended | Change::Removed { .. }) => last.remove(&at),
                    Event::Section(at, change) => last.insert(at, change),
                    Event::Over => None,
                };
            }
        }
        Ok(last)
    }

    pub fn ask_removal(self, positions: Option<&[usize]>) -> Result<(), CallError> {
        let folder = self.0.folder.join(REMOVED);
        let names =
            positions.map_or(vec!["all".into()], |it| it.iter().map(usize::to_string).collect());
        let mark = |name: &String| fs::write(folder.join(name), "");
        let marked = fs::create_dir_all(&folder).and_then(|()| names.iter().try_for_each(mark));
        marked.map_err(|error| file_error(&folder, &error))
    }

    pub fn removals(self) -> Result<Removals, CallError> {
        let names = names_in(&self.0.folder.join(REMOVED))?;
        Ok(Removals {
            is_all: names.iter().any(|name| name == "all"),
            positions: names.iter().filter_map(|name| name.parse().ok()).collect(),
        })
    }
}

/// The threads that write logs, by the tag of their launch.
#[derive(Default)]
pub struct LogWriters(Mutex<HashMap<String, JoinHandle<()>>>);

impl LogWriters {
    /// Does nothing if the launch has had one. The log is closed when `follow` returns.
    pub fn start(&self, launch: &Launch, follow: impl FnOnce(&Launch) + Send + 'static) {
        let mut writers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        writers.entry(launch.tag.clone()).or_insert_with(|| {
            let launch = launch.clone();
            thread::spawn(move || {
                follow(&launch);
                let _ = fs::write(launch.folder.join(OVER), "");
                let _ = OwnLog(&launch).append([Event::Over]);
            })
        });
    }

    /// Gives them a moment to clear up after sections that were killed.
    pub fn finish(&self) {
        let (writers, started) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        while started.elapsed() < Duration::from_secs(5)
            && !writers.values().all(JoinHandle::is_finished)
        {
            thread::sleep(Duration::from_millis(25));
        }
    }
}

fn lines(events: impl IntoIterator<Item = Event>) -> String {
    let line = |event| Some(serde_json::to_string(&event).ok()? + "\n");
    events.into_iter().filter_map(line).collect()
}

pub(crate) fn replace_file(path: &Path, text: &str) -> Result<(), CallError> {
    polder_process::replace_file(path, text.as_bytes()).map_err(|error| file_error(path, &error))
}

pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>, CallError> {
    polder_process::names_in(folder).map_err(|error| file_error(folder, &error))
}
