//! The pool's schedds: which there are, which have gone missing, and how to read a queue.

use std::collections::{BTreeMap, BTreeSet};

use polder_classad::Ads;
use polder_model::{Name, ObservationFailure, Seconds, Timestamp};
use polder_process::{CallError, CallErrorKind, in_parallel};
use polder_tools::htcondor::{Call, Daemon, Fields, Tools};

use super::attributes::Wanted;
use super::{class, jobs};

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
    /// If it is another pool's: the submitters whose waiting jobs it offers to this one.
    pub guests: Option<BTreeSet<String>>,
    /// The jobs that it may still start, by `MAX_JOBS_RUNNING`.
    pub room_for_jobs: Option<u64>,
    may_have_factories: bool,
    /// When its ad reached the collector, and how far the collector's clock was ahead of its own.
    heard: Option<(Timestamp, Seconds)>,
}

/// The schedds that the collector lists and the config allows, by name.
pub(super) fn list(tools: &Tools) -> Result<Vec<Schedd>, CallError> {
    let names = [
        "Name",
        "MyAddress",
        "TotalIdleJobs",
        "EffectiveFlockList",
        "MyCurrentTime",
        "LastHeardFrom",
        "CollectorHost",
        "MaxJobsRunning",
        "ShadowsRunning",
        "JobsUnmaterialized",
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
        let room_for_jobs = ad
            .int("MaxJobsRunning")
            .map(|_| ad.amount("MaxJobsRunning").saturating_sub(ad.amount("ShadowsRunning")));
        let names_other_pool = ad
            .text("CollectorHost")
            .zip(tools.collectors().ok())
            .is_some_and(|(its, ours)| hosts(&its).is_disjoint(&hosts(ours)));
        let (advertised_idle, guests) =
            (ad.amount("TotalIdleJobs"), names_other_pool.then(BTreeSet::new));
        Some((
            name,
            Schedd {
                daemon,
                advertised_idle,
                is_flocking,
                guests,
                room_for_jobs,
                may_have_factories: ad.int("JobsUnmaterialized") != Some(0),
                heard,
            },
        ))
    });
    let mut by_name: BTreeMap<_, _> = by_name.collect();
    if by_name.values().any(|schedd| schedd.guests.is_some()) {
        find_guests(tools, &mut by_name)?;
    }
    Ok(by_name.into_values().collect())
}

fn hosts(collectors: &str) -> BTreeSet<String> {
    let hosts =
        collectors.split(|c: char| c == ',' || c.is_whitespace()).filter(|host| !host.is_empty());
    hosts.map(|host| host.trim_end_matches(":9618").to_lowercase()).collect()
}

/// A schedd that may flock here always sends its own ad, but a submitter's only while that one's jobs
/// do flock, and with a tag. One without a tag shows that the schedd only spells this pool otherwise.
fn find_guests(tools: &Tools, schedds: &mut BTreeMap<Name, Schedd>) -> Result<(), CallError> {
    let query =
        tools.status(["-submitters"]).only(["Name", "ScheddName", "SubmitterTag", "IdleJobs"]);
    for submitter in query.ads()?.ads {
        let Some(schedd) = submitter.text("ScheddName").and_then(|name| schedds.get_mut(&name))
        else {
            continue;
        };
        if submitter.text("SubmitterTag").is_none_or(|tag| tag.is_empty()) {
            schedd.guests = None;
        } else if let Some(guests) =
            schedd.guests.as_mut().filter(|_| submitter.amount("IdleJobs") > 0)
        {
            guests.extend(
                submitter.text("Name").map(|name| class::without_domain(&name).to_lowercase()),
            );
        }
    }
    Ok(())
}

/// The time by the collector's clock, against which the workers' are checked. No tool gives that, so
/// it follows from the clock of the schedd that the collector has heard from last.
pub(super) fn collector_time(tools: &Tools) -> Option<Timestamp> {
    let tools = tools.impatient();
    let own = list(&tools).ok()?.into_iter().filter(|schedd| schedd.guests.is_none());
    let schedd = own.max_by_key(|schedd| schedd.heard)?;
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

/// Each of the pool's own schedds, and when it was last listed.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<Name, (Daemon, Timestamp)>);

impl Roster {
    pub fn daemons(&self) -> Vec<Daemon> {
        self.0.values().map(|(daemon, _)| daemon.clone()).collect()
    }

    pub fn missing(
        &mut self,
        tools: &Tools,
        listed: &[Schedd],
        now: Timestamp,
    ) -> Vec<ObservationFailure> {
        self.0.retain(|_, (_, seen)| now - *seen < MISSED_FOR);
        let mut missing = self.0.clone();
        for Schedd { daemon, guests, .. } in listed {
            missing.remove(&daemon.name);
            match guests {
                None => self.0.insert(daemon.name.clone(), (daemon.clone(), now)),
                Some(_) => self.0.remove(&daemon.name),
            };
        }
        let mut sources: Vec<_> = match &*tools.settings.schedds {
            [] => missing.keys().map(|name| source(name)).collect(),
            _ => unlisted(tools, listed).into_iter().map(source).collect(),
        };
        if listed.is_empty() && sources.is_empty() {
            sources.push("a schedd".into());
        }
        sources.into_iter().map(|source| ObservationFailure::QueueMissing { source }).collect()
    }
}

impl Schedd {
    /// Its waiting and held jobs, and its factories.
    pub fn read(&self, tools: &Tools, wanted: &Wanted) -> Result<Ads, CallError> {
        if self.guests.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(Ads::default());
        }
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
        let factories =
            match self.may_have_factories.then(|| query(&["-factory"], wanted.of_single_jobs())) {
                Some(Err(error)) if is_unsupported(&error) => Ads::default(),
                factories => factories.transpose()?.unwrap_or_default(),
            };
        // A schedd that does not know of factories answers with its jobs.
        jobs.ads.extend(factories.ads.into_iter().filter(jobs::is_factory));
        jobs.problems.extend(factories.problems);
        if let Some(guests) = &self.guests {
            jobs.ads.retain(|job| {
                jobs::status(job) != jobs::HELD && guests.contains(&jobs::submitter(job))
            });
        }
        Ok(jobs)
    }

    /// Why its answer cannot be taken for its whole queue, if so.
    pub fn gap(&self, answer: &Result<Ads, CallError>) -> Option<ObservationFailure> {
        let (source, advertised) = (source(&self.daemon.name), self.advertised_idle);
        match answer {
            // Another site may never let polder read, and a gap would stop every release here.
            _ if self.guests.is_some() => None,
            Err(error) => {
                Some(ObservationFailure::NoAnswer { source, error: error.message.clone() })
            }
            Ok(answer) if advertised >= MANY_IDLE_JOBS && !jobs::has_idle_job(&answer.ads) => {
                Some(ObservationFailure::QueueSuddenlyEmpty { source, advertised })
            }
            Ok(_) => None,
        }
    }
}

/// `-group-by` is not in the manual, so any release may drop it.
fn is_unsupported(error: &CallError) -> bool {
    let signs = ["unrecognized", "unknown option", "not support", "unsupported"];
    let message = error.message.to_lowercase();
    error.kind == CallErrorKind::Failed && signs.iter().any(|sign| message.contains(sign))
}
