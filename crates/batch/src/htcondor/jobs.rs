//! Sorts a queue's ads into groups of waiting jobs, and jobs that capacity would not start.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use polder_classad::{Ad, Budget, Expr, Value};
use polder_model::{Name, NotDemandCause, Timestamp};
use polder_tools::htcondor::Fields;

use super::attributes::Wanted;
use super::dates::waiting_since;
use super::parallel;
use crate::not_demand::NotDemandTally;

pub(super) const IDLE: i64 = 1;
pub(super) const REMOVED: i64 = 3;
pub(super) const COMPLETED: i64 = 4;
pub(super) const HELD: i64 = 5;

/// Standard, vanilla, java, parallel and vm. Docker and container jobs are vanilla.
const WORKER_UNIVERSES: [i64; 5] = [1, 5, 10, parallel::UNIVERSE, 13];
/// The pause code of a factory that has made all its jobs.
const NO_MORE_ITEMS: i64 = 2;

/// Waiting jobs that are alike.
#[derive(Clone)]
pub(super) struct Group {
    pub ad: Ad,
    pub schedd: Name,
    pub ids: String,
    pub count: u64,
    /// Since when the oldest has waited, if that is known.
    pub queued: Option<Timestamp>,
    pub factory: Option<Factory>,
}

/// A cluster's jobs that the schedd has not made yet.
#[derive(Clone)]
pub(super) struct Factory {
    pub cluster: i64,
    /// How many more `max_materialize` lets into the queue, if it is set.
    pub room: Option<u64>,
}

#[derive(Default)]
pub(super) struct ScheddQueue {
    pub groups: Vec<Group>,
    pub not_demand: NotDemandTally,
    pub costly_owners: BTreeSet<Name>,
}

impl ScheddQueue {
    /// Takes any mix of a schedd's groups, single jobs and factories.
    pub fn add(&mut self, schedd: &Name, ads: &[Ad], wanted: &Wanted, now: Timestamp) {
        let mut alike = HashMap::<String, Vec<&Ad>>::new();
        let mut factories = BTreeMap::<_, Vec<&Ad>>::new();
        let mut budget = budget(ads);
        for (position, ad) in ads.iter().enumerate() {
            if is_too_costly(&mut budget, position, ad, now) {
                let count = if is_group(ad) { ad.amount("JobCount") } else { 1 };
                self.set_aside_as_too_costly(
                    ad,
                    if matches!(status(ad), IDLE | HELD) { count } else { 0 },
                );
                continue;
            }
            if is_group(ad) {
                let ids = ad.text("JobIds").unwrap_or_default().to_string();
                self.add_jobs(group(schedd, ad, ids, ad.amount("JobCount")), now);
                continue;
            }
            if ad.get("JobMaterializeNextProcId").is_some() {
                factories.entry((home(ad), ad.int("ClusterId"))).or_default().push(ad);
            }
            if !is_factory(ad) && matches!(status(ad), IDLE | HELD) {
                alike.entry(signature(ad, wanted)).or_default().push(ad);
            }
        }
        let mut alike: Vec<_> = alike.into_iter().collect();
        alike.iter_mut().for_each(|(_, jobs)| jobs.sort_by_cached_key(|job| id(job)));
        alike.sort_by_cached_key(|(signature, jobs)| (id(jobs[0]), signature.clone()));
        for (_, jobs) in alike {
            let ids = id_range(id(jobs[0]), id(jobs[jobs.len() - 1]), jobs.len() as u64);
            let queued = jobs.iter().filter_map(|job| waiting_since(job)).min();
            self.add_jobs(Group { queued, ..group(schedd, jobs[0], ids, jobs.len() as u64) }, now);
        }
        for ads in factories.values() {
            self.add_factory(schedd, ads, now);
        }
    }

    pub fn set_aside(&mut self, cause: NotDemandCause, job: &Ad, count: u64) {
        self.not_demand.add(cause, &super::class::as_written(job), count);
    }

    pub fn set_aside_as_too_costly(&mut self, job: &Ad, count: u64) {
        if count > 0 {
            self.set_aside(NotDemandCause::TooCostly, job, count);
            self.costly_owners.insert(owner(job).unwrap_or("nobody").into());
        }
    }

    fn add_jobs(&mut self, jobs: Group, now: Timestamp) {
        if jobs.count > 0 && (jobs.factory.is_some() || matches!(status(&jobs.ad), IDLE | HELD)) {
            match why_not_demand(&jobs.ad, now) {
                Some(cause) => self.set_aside(cause, &jobs.ad, jobs.count),
                None => self.groups.push(jobs),
            }
        }
    }

    /// `ads` are the factory's own, or those of its jobs, which repeat its attributes.
    fn add_factory(&mut self, schedd: &Name, ads: &[&Ad], now: Timestamp) {
        let own = ads.iter().find(|ad| is_factory(ad));
        let mut ad = (*own.unwrap_or(&ads[ads.len() - 1])).clone();
        let (held, present) = match own {
            Some(own) => {
                let counts = ["JobsHeld", "JobsIdle", "JobsRunning"].map(|name| own.amount(name));
                (counts[0], counts.into_iter().fold(0, u64::saturating_add))
            }
            None => (ads.iter().filter(|job| status(job) == HELD).count() as u64, ads.len() as u64),
        };
        let [next, total] =
            ["JobMaterializeNextProcId", "TotalSubmitProcs"].map(|it| ad.amount(it));
        if total <= next || pause_codes(&ad).contains(&NO_MORE_ITEMS) {
            return;
        }
        let is_held = is_paused(&ad) || (held > 0 && held == present);
        ad.insert_value("JobStatus", if is_held { HELD } else { IDLE });
        let (cluster, procs) = (id(&ad).0, next as i64..total as i64);
        let ids = id_range((cluster, procs.start), (cluster, procs.end - 1), total - next);
        let limit = ad.int("JobMaterializeLimit").filter(|limit| *limit < procs.end);
        let room = limit.map(|_| ad.amount("JobMaterializeLimit").saturating_sub(present));
        let factory = Some(Factory { cluster, room });
        self.add_jobs(Group { factory, ..group(schedd, &ad, ids, total - next) }, now);
    }
}

/// The work that these jobs may cause in one pass over them.
pub(super) fn budget(jobs: &[Ad]) -> Budget {
    Budget::new(jobs.iter().map(owner))
}

fn owner(job: &Ad) -> Option<&str> {
    job.get("Owner").and_then(Expr::as_literal).and_then(Value::as_str)
}

/// Tries every attribute on its own, so that they can be read later without a budget.
pub(super) fn is_too_costly(
    budget: &mut Budget,
    position: usize,
    job: &Ad,
    now: Timestamp,
) -> bool {
    let computed = job.iter().filter(|(_, expr)| expr.as_literal().is_none());
    for (name, _) in computed.filter(|(name, _)| !name.eq_ignore_ascii_case("Requirements")) {
        budget.eval(position, job, name, None, now.0);
    }
    budget.is_spent(position)
}

/// The name under which the negotiator accounts for the job, in lower case and without a domain.
pub(super) fn submitter(job: &Ad) -> String {
    if parallel::is_parallel(job) {
        return parallel::SUBMITTER.to_lowercase();
    }
    let name = job.text("AccountingGroup").filter(|group| !group.is_empty());
    name.or_else(|| job.text("Owner")).unwrap_or_default().to_lowercase()
}

fn group(schedd: &Name, ad: &Ad, ids: String, count: u64) -> Group {
    Group {
        ad: ad.clone(),
        schedd: schedd.clone(),
        ids,
        count,
        queued: waiting_since(ad).filter(|_| !is_group(ad)),
        factory: None,
    }
}

/// Whether this is an answer to `-group-by` or `-autocluster`.
pub(super) fn is_group(ad: &Ad) -> bool {
    ad.get("JobCount").is_some() && ad.get("JobIds").is_some()
}

pub(super) fn is_factory(ad: &Ad) -> bool {
    ad.get("JobMaterializeNextProcId").is_some() && ad.int("ProcId").is_none_or(|proc| proc < 0)
}

fn pause_codes(factory: &Ad) -> [i64; 2] {
    ["JobMaterializePaused", "JobFactoryPaused"].map(|name| factory.int(name).unwrap_or(0))
}

/// If all of a factory's jobs so far are held, the next will be too.
pub(super) fn is_paused(factory: &Ad) -> bool {
    let [held, idle, running] =
        ["JobsHeld", "JobsIdle", "JobsRunning"].map(|it| factory.amount(it));
    pause_codes(factory) != [0, 0] || (held > 0 && idle == 0 && running == 0)
}

/// Autoclusters do not say, and are taken to wait.
pub(super) fn status(ad: &Ad) -> i64 {
    ad.int("JobStatus").unwrap_or(IDLE)
}

pub(super) fn has_idle_job(ads: &[Ad]) -> bool {
    ads.iter().any(|ad| !is_factory(ad) && status(ad) == IDLE)
}

pub(super) fn runs_on_a_worker(job: &Ad) -> bool {
    job.int("JobUniverse").is_none_or(|universe| WORKER_UNIVERSES.contains(&universe))
}

pub(super) fn why_not_demand(job: &Ad, now: Timestamp) -> Option<NotDemandCause> {
    if status(job) == HELD {
        Some(NotDemandCause::Held)
    } else if !runs_on_a_worker(job) {
        Some(NotDemandCause::RunsElsewhere)
    } else {
        deferred_until(job, now).map(|_| NotDemandCause::Deferred)
    }
}

/// When the schedd will begin to look for a slot, if that is still to come.
pub(super) fn deferred_until(job: &Ad, now: Timestamp) -> Option<Timestamp> {
    may_start_at(job, now).filter(|time| *time > now)
}

/// The end of its deferral or its cooling down, if it has either.
pub(super) fn may_start_at(job: &Ad, now: Timestamp) -> Option<Timestamp> {
    let seconds = |name| job.eval(name, None, now.0).as_int();
    let lead = ["DeferralPrepTime", "ScheddInterval"].into_iter().filter_map(seconds);
    let deferral = seconds("DeferralTime").map(|time| lead.fold(time, i64::saturating_sub));
    deferral.max(seconds("JobCoolDownExpiration")).map(Timestamp)
}

/// Cluster and proc.
pub(super) type JobId = (i64, i64);

pub(super) fn parse_id(text: &str) -> Option<JobId> {
    let (cluster, proc) = text.split_once('.')?;
    cluster.parse().ok().zip(proc.parse().ok())
}

/// For a group, that of its first job.
pub(super) fn id(job: &Ad) -> JobId {
    let listed = job.text("JobIds").and_then(|ids| parse_id(ids.split(' ').next()?));
    listed.unwrap_or_else(|| (job.int("ClusterId").unwrap_or(0), job.int("ProcId").unwrap_or(0)))
}

/// Saved output may mix schedds, whose clusters have the same numbers.
fn home(job: &Ad) -> Option<String> {
    job.text("GlobalJobId").and_then(|id| id.split('#').next().map(str::to_owned))
}

/// As a schedd abbreviates them.
fn id_range(first: JobId, last: JobId, count: u64) -> String {
    let [first, last] = [first, last].map(|(cluster, proc)| format!("{cluster}.{proc}"));
    match count {
        1 => first,
        2 => format!("{first} {last}"),
        _ => format!("{first} ... {last}"),
    }
}

/// Equal for jobs that a schedd would put in one group.
pub(super) fn signature(job: &Ad, wanted: &Wanted) -> String {
    let mut signature = String::new();
    for name in wanted.grouping_of(job) {
        if let Some(expr) = job.get(&name) {
            let _ = writeln!(signature, "{name}={expr}");
        }
    }
    signature
}
