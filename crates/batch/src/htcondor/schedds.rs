//! The pool's schedds: which there are, which have gone missing, and how to read a queue.

use std::collections::BTreeMap;

use polder_classad::Ads;
use polder_control::{BatchError, BatchErrorKind};
use polder_model::{Gap, Name, Seconds, Timestamp};

use super::ads::Fields;
use super::attributes::Wanted;
use super::jobs;
use super::tools::{Daemon, Tools};

/// How long a collector keeps an ad by default, so that a restarted one has heard from everybody.
const MISSED_FOR: Seconds = Seconds::minutes(15);
/// An ad lags behind its queue, so a few advertised jobs may really have gone.
const MANY_IDLE_JOBS: u64 = 100;

const WAITING_OR_HELD: &str = "JobStatus == 1 || JobStatus == 5";

pub(super) struct Schedd {
    pub daemon: Daemon,
    pub advertised_idle: u64,
    /// Whether it is offering jobs to another pool just now.
    pub is_flocking: bool,
}

/// The schedds that the collector lists and the config allows, by name.
pub(super) fn list(tools: &Tools) -> Result<Vec<Schedd>, BatchError> {
    let names = ["Name", "MyAddress", "TotalIdleJobs", "EffectiveFlockList"];
    let ads = tools.status(["-schedd"]).only(names).ads()?.ads;
    let chosen = &tools.settings.schedds;
    let is_chosen =
        |name: &Name| chosen.is_empty() || chosen.iter().any(|it| it.eq_ignore_ascii_case(name));
    let by_name = ads.iter().filter_map(|ad| {
        let name = ad.text("Name").filter(is_chosen)?;
        let daemon = Daemon::new(name.clone(), ad);
        let is_flocking = ad.get("EffectiveFlockList").is_some();
        Some((name, Schedd { daemon, advertised_idle: ad.amount("TotalIdleJobs"), is_flocking }))
    });
    Ok(by_name.collect::<BTreeMap<_, _>>().into_values().collect())
}

/// The names in the config that the collector does not list.
pub(super) fn unlisted<'a>(tools: &'a Tools, listed: &[Schedd]) -> Vec<&'a str> {
    let is_listed = |name: &&str| listed.iter().any(|it| it.daemon.name.eq_ignore_ascii_case(name));
    tools.settings.schedds.iter().map(String::as_str).filter(|name| !is_listed(name)).collect()
}

pub(super) fn source(name: &str) -> Name {
    format!("schedd {name}").into()
}

/// When each schedd was last listed.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<Name, Timestamp>);

impl Roster {
    pub fn missing(&mut self, tools: &Tools, listed: &[Schedd], now: Timestamp) -> Vec<Gap> {
        self.0.retain(|_, seen| now - *seen < MISSED_FOR);
        let mut missing = self.0.clone();
        for Schedd { daemon, .. } in listed {
            missing.remove(&daemon.name);
            self.0.insert(daemon.name.clone(), now);
        }
        let mut sources: Vec<_> = match &*tools.settings.schedds {
            [] => missing.keys().map(|name| source(name)).collect(),
            _ => unlisted(tools, listed).into_iter().map(source).collect(),
        };
        if listed.is_empty() && sources.is_empty() {
            sources.push("a schedd".into());
        }
        sources.into_iter().map(|source| Gap::QueueMissing { source }).collect()
    }
}

impl Schedd {
    /// Its waiting and held jobs, and its factories.
    pub fn read(&self, tools: &Tools, wanted: &Wanted) -> Result<Ads, BatchError> {
        let query = |options: &[&str], attributes| {
            tools.queue(&self.daemon)?.args(options.iter().copied()).only(attributes).ads()
        };
        let grouped = query(&["-group-by", "-constraint", WAITING_OR_HELD], wanted.of_job_groups());
        let mut jobs = match grouped {
            Err(error) if is_unsupported(&error) => {
                query(&["-constraint", WAITING_OR_HELD], wanted.of_single_jobs())?
            }
            grouped => grouped?,
        };
        let factories = match query(&["-factory"], wanted.of_single_jobs()) {
            Err(error) if is_unsupported(&error) => Ads::default(),
            factories => factories?,
        };
        // A schedd that does not know of factories answers with its jobs.
        jobs.ads.extend(factories.ads.into_iter().filter(jobs::is_factory));
        jobs.problems.extend(factories.problems);
        Ok(jobs)
    }

    /// Why its answer cannot be taken for its whole queue, if so.
    pub fn gap(&self, answer: &Result<Ads, BatchError>) -> Option<Gap> {
        let (source, advertised) = (source(&self.daemon.name), self.advertised_idle);
        match answer {
            Err(error) => Some(Gap::NoAnswer { source, error: error.message.clone() }),
            Ok(answer) if advertised >= MANY_IDLE_JOBS && !jobs::has_idle_job(&answer.ads) => {
                Some(Gap::QueueSuddenlyEmpty { source, advertised })
            }
            Ok(_) => None,
        }
    }
}

/// `-group-by` is not in the manual, so any release may drop it.
fn is_unsupported(error: &BatchError) -> bool {
    let signs = ["unrecognized", "unknown option", "not support", "unsupported"];
    let message = error.message.to_lowercase();
    error.kind == BatchErrorKind::Failed && signs.iter().any(|sign| message.contains(sign))
}
