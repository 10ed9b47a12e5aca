//! What bears on whether waiting jobs are worth a machine: their priorities, and flocking.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Name, Seconds, Timestamp};
use polder_process::{CallError, in_parallel};
use polder_tools::htcondor::{Daemon, Fields, Tools};

use super::Power;
use crate::htcondor::schedds::Schedd;
use crate::htcondor::view::View;

const ASK_SCHEDDS_EVERY: Seconds = Seconds::minutes(10);
/// After an answer that failed.
const ASK_AGAIN: Seconds = Seconds(20);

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

    /// Whether no machine may be woken for a user whose priority is unknown.
    pub fn needs_priorities(&self) -> bool {
        self.has_machines() && self.policy.wake.max_user_priority.is_some()
    }

    /// Adds what only the schedds can tell.
    pub fn ask_about_flocking(&mut self, tools: &Tools, schedds: &[Schedd], view: &mut View) {
        if !self.has_machines() {
            return;
        }
        let waiting: BTreeSet<_> = view.evidence.groups.iter().map(|group| &group.schedd).collect();
        let schedds: Vec<_> =
            schedds.iter().filter(|schedd| waiting.contains(&schedd.daemon.name)).collect();
        self.flocking.refresh(tools, &schedds, view.snapshot.taken_at);
        for (demand, group) in view.snapshot.demand.iter_mut().zip(&view.evidence.groups) {
            demand.standing.can_flock |=
                self.flocking.0.get(&group.schedd).is_some_and(|(flocks, _)| *flocks == Some(true));
        }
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
