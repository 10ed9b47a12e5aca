//! What bears on whether waiting jobs are worth a machine: their priorities, and flocking.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polder_model::{Name, ObservationFailure, Seconds, Timestamp};
use polder_process::{CallError, in_parallel};
use polder_tools::htcondor::{Daemon, Fields, Tools};

use super::Power;
use crate::htcondor::class::without_domain;
use crate::htcondor::jobs;
use crate::htcondor::schedds::Schedd;
use crate::htcondor::view::View;

const ASK_SCHEDDS_EVERY: Seconds = Seconds::minutes(10);
/// A negotiator answers only between its cycles. It learns of a new user in the next one.
const ASK_NEGOTIATOR_EVERY: Seconds = Seconds::minutes(5);
/// After an answer that failed or lacked something.
const ASK_AGAIN: Seconds = Seconds(20);

/// Each user's effective priority.
#[derive(Clone, Default)]
pub struct Priorities {
    by_user: HashMap<String, f64>,
    asked_at: Option<Timestamp>,
    failure: Option<String>,
}

/// Whether each schedd is configured to flock, if it answered, and when it was asked.
/// Its ad says so only once its jobs have waited long enough to be offered elsewhere.
#[derive(Clone, Default)]
pub struct Flocking(BTreeMap<Name, (Option<bool>, Timestamp)>);

impl Power {
    pub(super) fn read_standing(&self, view: &mut View) {
        for (demand, group) in view.snapshot.demand.iter_mut().zip(&view.evidence.groups) {
            let priority = self.policy.wake.min_job_priority.and(group.ad.int("JobPrio"));
            demand.standing.job_priority = priority.unwrap_or(0);
            let pools = group.ad.text("FlockTo");
            demand.standing.can_flock = pools.is_some_and(|pools| !pools.trim().is_empty());
        }
    }

    /// Adds what only the daemons can tell. Unknown priorities are a gap if the policy needs them.
    pub fn ask_standing(
        &mut self,
        tools: &Tools,
        schedds: &[Schedd],
        view: &mut View,
    ) -> Option<ObservationFailure> {
        if !self.has_machines() || view.snapshot.demand.is_empty() {
            return None;
        }
        let waiting: BTreeSet<_> = view.evidence.groups.iter().map(|group| &group.schedd).collect();
        let schedds: Vec<_> =
            schedds.iter().filter(|schedd| waiting.contains(&schedd.daemon.name)).collect();
        self.flocking.refresh(tools, &schedds, view.snapshot.taken_at);
        let users: Vec<_> =
            view.evidence.groups.iter().map(|group| jobs::submitter(&group.ad)).collect();
        let is_needed = self.policy.wake.max_user_priority.is_some();
        let impatient = tools.impatient();
        let now = view.snapshot.taken_at;
        self.priorities.refresh(if is_needed { tools } else { &impatient }, &users, now);
        let groups = view.evidence.groups.iter().zip(users);
        for (demand, (group, user)) in view.snapshot.demand.iter_mut().zip(groups) {
            demand.standing.can_flock |=
                self.flocking.0.get(&group.schedd).is_some_and(|it| it.0 == Some(true));
            demand.standing.user_priority = self.priorities.by_user.get(&user).copied();
        }
        let error = self.priorities.failure.clone().filter(|_| is_needed)?;
        Some(ObservationFailure::NoAnswer { source: "the negotiator".into(), error })
    }
}

impl Priorities {
    fn refresh(&mut self, tools: &Tools, users: &[String], now: Timestamp) {
        let knows_all = users.iter().all(|user| self.by_user.contains_key(user));
        let wait = if knows_all { ASK_NEGOTIATOR_EVERY } else { ASK_AGAIN };
        if self.asked_at.is_some_and(|asked| asked.is_within(wait, now)) {
            return;
        }
        self.asked_at = Some(now);
        (self.by_user, self.failure) = match user_priorities(tools) {
            Ok(by_user) => (by_user, None),
            Err(error) => (HashMap::new(), Some(error.message)),
        };
    }
}

impl Flocking {
    fn refresh(&mut self, tools: &Tools, schedds: &[&Schedd], now: Timestamp) {
        self.0.retain(|_, (answer, asked)| {
            asked.is_within(if answer.is_some() { ASK_SCHEDDS_EVERY } else { ASK_AGAIN }, now)
        });
        let flocking = schedds.iter().filter(|schedd| schedd.is_flocking);
        self.0.extend(flocking.map(|schedd| (schedd.daemon.name.clone(), (Some(true), now))));
        let unknown: Vec<_> =
            schedds.iter().filter(|schedd| !self.0.contains_key(&schedd.daemon.name)).collect();
        let tools = tools.impatient();
        let ask =
            |schedd: &&&Schedd| knob(&tools, &schedd.daemon, "-schedd", "FLOCK_COLLECTOR_HOSTS");
        for (schedd, answer) in unknown.iter().zip(in_parallel(&unknown, ask)) {
            self.0.insert(
                schedd.daemon.name.clone(),
                (answer.ok().map(|pools| pools.is_some()), now),
            );
        }
    }
}

/// A value in a daemon's config, unless it has none. `kind` is `-schedd` or the like.
pub fn knob(
    tools: &Tools,
    daemon: &Daemon,
    kind: &str,
    name: &str,
) -> Result<Option<String>, CallError> {
    const UNSET: &str = "Not defined";
    match tools.at(daemon, "condor_config_val")?.args([kind, name]).login_optional().text() {
        Ok(text) => {
            Ok(Some(text.trim().to_owned()).filter(|it| !it.is_empty() && !it.starts_with(UNSET)))
        }
        Err(error) if error.message.contains(UNSET) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The collector has these figures only for users who have a job running.
fn user_priorities(tools: &Tools) -> Result<HashMap<String, f64>, CallError> {
    let query = ["-allusers", "-af", "Name", "Priority"];
    let answer = tools.negotiator("condor_userprio").args(query).text()?;
    let entry = |line: &str| {
        let (name, priority) = line.trim().rsplit_once(' ')?;
        let priority = priority.parse().ok().filter(|it: &f64| it.is_finite())?;
        // A name without a domain is a group's.
        name.contains('@').then(|| (account(name), priority))
    };
    let mut priorities = HashMap::new();
    for (user, priority) in answer.lines().filter_map(entry) {
        // Groups of jobs do not say their domain, so a name that is in two gets the better figure.
        priorities
            .entry(user)
            .and_modify(|known| *known = priority.min(*known))
            .or_insert(priority);
    }
    Ok(priorities)
}

/// The negotiator spells a group as its own config does.
fn account(name: &str) -> String {
    without_domain(name).to_lowercase()
}
