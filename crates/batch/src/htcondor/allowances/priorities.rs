//! Each submitter's effective priority, as `condor_userprio` shows it.

use std::collections::HashMap;

use polder_classad::Ad;
use polder_model::{SchedulerSettings, Seconds, Timestamp};
use polder_process::CallError;
use polder_tools::htcondor::{Fields, Tools};

use crate::htcondor::class::without_domain;

/// A negotiator answers only between its cycles. It learns of a new user in the next one.
const ASK_EVERY: Seconds = Seconds::minutes(5);
/// After an answer that failed or lacked somebody.
const ASK_AGAIN: Seconds = Seconds(20);
/// Nobody's real priority is better, however little they have used.
const BEST_REAL_PRIORITY: f64 = 0.5;

/// By name in lower case, without a domain.
#[derive(Default)]
pub(in crate::htcondor) struct Priorities {
    /// The collector has these in every cycle, but only for those who have a job running.
    advertised: HashMap<String, f64>,
    told: HashMap<String, f64>,
    asked_at: Option<Timestamp>,
    pub failure: Option<String>,
}

impl Priorities {
    pub fn of(&self, submitter: &str) -> Option<f64> {
        self.advertised.get(submitter).or_else(|| self.told.get(submitter)).copied()
    }

    /// One whom the negotiator does not know yet has used nothing.
    pub(super) fn or_usual(&self, submitter: &str) -> f64 {
        self.of(submitter).unwrap_or(BEST_REAL_PRIORITY * SchedulerSettings::DEFAULT_FACTOR)
    }

    pub(super) fn take(&mut self, accounts: &[&Ad]) {
        let entry = |account: &&Ad| account.text("Name").zip(account.value("Priority").as_real());
        self.advertised = by_submitter(accounts.iter().filter_map(entry));
    }

    /// Asks the negotiator if the collector lacks any of these submitters.
    pub(super) fn complete(&mut self, tools: &Tools, submitters: &[String], now: Timestamp) {
        let mut lacking =
            submitters.iter().filter(|name| !self.advertised.contains_key(*name)).peekable();
        if lacking.peek().is_none() {
            self.failure = None;
            return;
        }
        let wait =
            if lacking.all(|name| self.told.contains_key(name)) { ASK_EVERY } else { ASK_AGAIN };
        if self.asked_at.is_some_and(|asked| asked.is_within(wait, now)) {
            return;
        }
        self.asked_at = Some(now);
        self.failure = ask(tools).map(|told| self.told = told).err().map(|error| error.message);
    }
}

fn ask(tools: &Tools) -> Result<HashMap<String, f64>, CallError> {
    let answer = tools
        .negotiator("condor_userprio")
        .args(["-allusers", "-af", "Name", "Priority"])
        .text()?;
    let entries = answer.lines().filter_map(|line| line.trim().rsplit_once(' '));
    Ok(by_submitter(entries.filter_map(|(name, priority)| Some((name, priority.parse().ok()?)))))
}

fn by_submitter(entries: impl Iterator<Item = (impl AsRef<str>, f64)>) -> HashMap<String, f64> {
    let mut priorities = HashMap::<String, f64>::new();
    // A name without a domain is a group's.
    for (name, priority) in
        entries.filter(|(name, priority)| name.as_ref().contains('@') && priority.is_normal())
    {
        // Groups of jobs do not say their domain, so a name that is in two gets the better figure.
        let known =
            priorities.entry(without_domain(name.as_ref()).to_lowercase()).or_insert(priority);
        *known = priority.min(*known);
    }
    priorities
}
