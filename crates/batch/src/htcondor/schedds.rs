//! The pool's schedds: which there are, which have gone missing, and how to read a queue.

use std::collections::BTreeMap;

use polder_classad::Ads;
use polder_control::{BatchError, BatchErrorKind};
use polder_model::{Gap, Name, Seconds, Timestamp};
use polder_process::in_parallel;

use super::ads::Fields;
use super::attributes::Wanted;
use super::jobs;
use super::tools::{Call, Daemon, Tools};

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
    /// When its ad reached the collector, and how far the collector's clock was ahead of its own.
    heard: Option<(Timestamp, Seconds)>,
}

/// The schedds that the collector lists and the config allows, by name.
pub(super) fn list(tools: &Tools) -> Result<Vec<Schedd>, BatchError> {
    let names = [
        "Name",
        "MyAddress",
        "TotalIdleJobs",
        "EffectiveFlockList",
        "MyCurrentTime",
        "LastHeardFrom",
    ];
    let ads = tools.status(["-schedd"]).only(names).ads()?.ads;
    let chosen = &tools.settings.schedds;
    let is_chosen =
        |name: &Name| chosen.is_empty() || chosen.iter().any(|it| it.eq_ignore_ascii_case(name));
    let by_name = ads.iter().filter_map(|ad| {
        let name = ad.text("Name").filter(is_chosen)?;
        let daemon = Daemon::new(name.clone(), ad);
        let is_flocking = ad.get("EffectiveFlockList").is_some();
        let heard = ad.time("LastHeardFrom").zip(ad.time("MyCurrentTime"));
        let heard = heard.map(|(received, sent)| (received, received - sent));
        Some((
            name,
            Schedd { daemon, advertised_idle: ad.amount("TotalIdleJobs"), is_flocking, heard },
        ))
    });
    Ok(by_name.collect::<BTreeMap<_, _>>().into_values().collect())
}

/// The time by the collector's clock, against which the workers' are checked. No tool gives that, so
/// it follows from the clock of the schedd that the collector has heard from last.
pub(super) fn collector_time(tools: &Tools) -> Option<Timestamp> {
    let tools = tools.impatient();
    let schedd = list(&tools).ok()?.into_iter().max_by_key(|schedd| schedd.heard)?;
    let query = tools.queue(&schedd.daemon).ok()?.args(["-totals", "-long", "-limit", "1"]);
    let totals = query.text().ok()?;
    let time = totals.lines().find_map(|line| line.strip_prefix("ServerTime = ")?.parse().ok())?;
    Some(Timestamp(time) + schedd.heard?.1)
}

/// Whether the collector and these schedds all answer a client that does not say who it is.
pub(super) fn answer_anyone(tools: &Tools, schedds: &[Daemon]) -> bool {
    let tools = tools.impatient();
    let answers = |call: Call| {
        let anonymous = [
            ("SEC_CLIENT_AUTHENTICATION", "OPTIONAL"),
            ("SEC_CLIENT_AUTHENTICATION_METHODS", "ANONYMOUS"),
            ("TOOL.SEC_CLIENT_AUTHENTICATION_METHODS", "ANONYMOUS"),
            // A tool that a master has started could use that one's session.
            ("SEC_USE_FAMILY_SESSION", "false"),
        ];
        call.settings(anonymous).args(["-limit", "1"]).only(["Name"]).ads().is_ok()
    };
    answers(tools.status([]))
        && !in_parallel(schedds, |schedd| tools.queue(schedd).is_ok_and(answers)).contains(&false)
}

/// The names in the config that the collector does not list.
pub(super) fn unlisted<'a>(tools: &'a Tools, listed: &[Schedd]) -> Vec<&'a str> {
    let is_listed = |name: &&str| listed.iter().any(|it| it.daemon.name.eq_ignore_ascii_case(name));
    tools.settings.schedds.iter().map(String::as_str).filter(|name| !is_listed(name)).collect()
}

pub(super) fn source(name: &str) -> Name {
    format!("schedd {name}").into()
}

/// Each schedd, and when it was last listed.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<Name, (Daemon, Timestamp)>);

impl Roster {
    pub fn daemons(&self) -> Vec<Daemon> {
        self.0.values().map(|(daemon, _)| daemon.clone()).collect()
    }

    pub fn missing(&mut self, tools: &Tools, listed: &[Schedd], now: Timestamp) -> Vec<Gap> {
        self.0.retain(|_, (_, seen)| now - *seen < MISSED_FOR);
        let mut missing = self.0.clone();
        for Schedd { daemon, .. } in listed {
            missing.remove(&daemon.name);
            self.0.insert(daemon.name.clone(), (daemon.clone(), now));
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
