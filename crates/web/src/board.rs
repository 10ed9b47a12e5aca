//! What the loop last showed, for requests to read.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use polder_control::{Cycle, MetricsBucket, NodeCores, Report};
use polder_journal::{ActionFilter, History, JournalReader, LoggedAction};
use polder_model::{Policy, Seconds, Timestamp};
use polder_process::{Clock, SystemClock};
use serde::Serialize;

use crate::{Audience, charts};

const RECENT_ACTIONS: u32 = 10;

/// Asks the batch system about a job, and answers in words.
pub type Explain = Box<dyn Fn(&str) -> Result<String, String> + Send>;

pub struct Board {
    state_dir: PathBuf,
    /// Absent for a simulated farm. It is locked while it runs, so only one question is ever open.
    pub(crate) explain: Option<Mutex<Explain>>,
    latest: Mutex<Option<Arc<Shown>>>,
    audience: Mutex<Audience>,
}

pub(crate) struct Shown {
    pub report: Report,
    pub policy: Policy,
    /// The last cycle that saw the farm, and its nodes.
    pub cycle: Option<Arc<Cycle>>,
    pub nodes: Arc<Vec<NodeCores>>,
    /// Since this process started.
    pub totals: MetricsBucket,
    pub is_simulated: bool,
}

/// A part of the audit log, the oldest first.
#[derive(Serialize)]
pub(crate) struct Actions {
    pub actions: Vec<LoggedAction>,
    /// The `before` that gives the next part, if there is one.
    pub older: Option<i64>,
}

/// What `polder status` prints, and `/v1/status` gives.
#[derive(Serialize)]
pub struct Status {
    /// Whether a loop is running with this state folder.
    pub running: bool,
    /// The time since the cycle that is shown.
    pub age_s: Seconds,
    #[serde(flatten)]
    pub report: Report,
    pub recent_actions: Vec<LoggedAction>,
}

impl Status {
    pub fn new(
        mut report: Report,
        running: bool,
        journal: Option<&JournalReader>,
        now: Timestamp,
    ) -> Result<Self, polder_control::JournalError> {
        let age_s = now - report.at;
        if running && let Some(stall) = stall(&report, now) {
            report.stale = true;
            report.faults.push(stall);
        }
        let recent_actions =
            journal.map(|it| it.recent_actions(None, RECENT_ACTIONS)).transpose()?;
        Ok(Self { running, age_s, report, recent_actions: recent_actions.unwrap_or_default() })
    }
}

fn stall(report: &Report, now: Timestamp) -> Option<String> {
    let age = now - report.at;
    (age > (report.interval_s * 5).max(Seconds(30)))
        .then(|| format!("the loop has recorded no cycle for {age}; see its log"))
}

impl Board {
    /// Without `explain` the farm is a simulated one, whose time is that of its last cycle.
    pub fn new(state_dir: PathBuf, explain: Option<Explain>) -> Arc<Self> {
        let audience =
            Mutex::new(Audience { is_everyone: explain.is_none(), accounts: Vec::new() });
        let (explain, latest) = (explain.map(Mutex::new), Mutex::default());
        Arc::new(Self { state_dir, explain, latest, audience })
    }

    /// Says who may see the jobs and nodes of a real farm.
    pub fn admit(&self, audience: Audience) {
        *self.audience.lock().unwrap_or_else(PoisonError::into_inner) = audience;
    }

    pub(crate) fn audience(&self) -> Audience {
        self.audience.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// `seen` is absent if the cycle failed, and then the nodes of the one before stay.
    pub fn show(
        &self,
        report: &Report,
        policy: &Policy,
        seen: Option<Cycle>,
        news: &[MetricsBucket],
    ) {
        let last = self.latest();
        let mut shown = Shown {
            report: report.clone(),
            policy: policy.clone(),
            cycle: last.as_ref().and_then(|it| it.cycle.clone()),
            nodes: last.as_ref().map(|it| it.nodes.clone()).unwrap_or_default(),
            totals: last.map(|it| it.totals.clone()).unwrap_or_default(),
            is_simulated: self.explain.is_none(),
        };
        news.iter().for_each(|bucket| shown.totals.add(bucket));
        if let Some(cycle) = seen {
            (shown.nodes, shown.cycle) = (NodeCores::of(&cycle).into(), Some(cycle.into()));
        }
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(shown.into());
    }

    pub(crate) fn latest(&self) -> Option<Arc<Shown>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn journal(&self) -> Result<JournalReader, String> {
        let journal = JournalReader::open(&self.state_dir).map_err(|error| error.to_string())?;
        journal.ok_or_else(|| "the journal has gone from the state folder".into())
    }

    pub(crate) fn history(&self, span: Seconds, shown: &Shown) -> Result<History, String> {
        self.journal()?.history(span, shown.now()).map_err(|error| error.to_string())
    }

    /// A journal that is younger than the span is read in the finer steps that suit its age.
    pub(crate) fn history_to_draw(&self, span: Seconds, shown: &Shown) -> Result<History, String> {
        let mut history = self.history(span, shown)?;
        let age = history.buckets.first().map(|first| history.until - first.start);
        if let Some(age) = age.filter(|age| *age * 2 < span) {
            let finer = self.history(age, shown)?;
            // Fine steps are not kept for as long.
            if MetricsBucket::sum(&finer.buckets).seen_s
                >= MetricsBucket::sum(&history.buckets).seen_s
            {
                history = History { from: history.from, ..finer };
            }
        }
        Ok(charts::for_drawing(&history))
    }

    pub(crate) fn actions(&self, filter: ActionFilter, most: u32) -> Result<Actions, String> {
        let found = self.journal()?.find_actions(filter, most + 1);
        let mut actions = found.map_err(|error| error.to_string())?;
        let left_out = (actions.len() > most as usize).then(|| actions.remove(0));
        Ok(Actions { actions, older: left_out.map(|newest| newest.id + 1) })
    }
}

impl Shown {
    pub fn now(&self) -> Timestamp {
        if self.is_simulated { self.report.at } else { SystemClock.now() }
    }

    /// Why the figures cannot be trusted. It is empty if they can.
    pub fn doubts(&self) -> Vec<String> {
        let stall = stall(&self.report, self.now());
        stall.into_iter().chain(self.report.gaps.iter().map(ToString::to_string)).collect()
    }
}
