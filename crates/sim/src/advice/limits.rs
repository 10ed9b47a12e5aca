//! The cores that inflated time limits leave idle. Backfill goes by the limits, so a job that would
//! have ended in time is kept out of a gap, and nodes are reserved for later than they come free.

use std::collections::BTreeMap;
use std::sync::Arc;

use polder_model::{Name, Seconds, System};
use polder_traces::TraceJob;
use serde::Serialize;

use super::{Figures, Trials};
use crate::workload::Workload;
use crate::{Manager, SimError};

/// Each costs a set of replays.
const MOST_USERS: usize = 5;

/// What honest limits would change, over the later half of the history.
#[derive(Debug, Serialize)]
pub struct InflatedLimits {
    pub everyone: LimitsOf,
    /// Those who declare the most core-hours that they do not use, each judged with the others
    /// unchanged. The largest effect comes first.
    pub users: Vec<LimitsOf>,
}

#[derive(Debug, Serialize)]
pub struct LimitsOf {
    /// `None` for everyone.
    pub user: Option<Name>,
    pub jobs: usize,
    /// Of the core-hours that their limits declare.
    pub used_pct: f64,
    /// How many fewer would be idle while jobs fit them, and on average over the time. `None` where
    /// the replays cannot tell the change from chance.
    pub idle_core_hours: Option<f64>,
    pub idle_cores: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Declared {
    jobs: usize,
    core_seconds: f64,
    used: f64,
    /// Beyond an honest limit.
    excess: f64,
}

/// A quarter more than the job took, and five minutes.
fn honest(job: &TraceJob) -> Seconds {
    Seconds(job.run_time.0 + job.run_time.0 / 4 + Seconds::minutes(5).0)
}

/// `None` unless the scheduler backfills, and some limits are inflated. `today` is with the limits
/// as they are, and with jobs spread or not.
pub(super) fn examine(
    trials: &Trials,
    today: Figures,
    spreads: bool,
) -> Result<Option<InflatedLimits>, SimError> {
    let later = &trials.later;
    let Some(trace) = later.trace().filter(|_| later.scheduler.system == System::Slurm) else {
        return Ok(None);
    };
    let (mut everyone, mut users) = (Declared::default(), BTreeMap::<&Name, Declared>::new());
    for job in trace.jobs.iter().filter(|job| job.submitted >= later.counted.from) {
        let Some(limit) = job.time_limit().map(|limit| limit.max(job.run_time)) else { continue };
        let (cores, user) = (f64::from(job.cores), &trace.classes[job.class as usize].owner);
        for sums in [&mut everyone, users.entry(user).or_default()] {
            sums.jobs += 1;
            sums.core_seconds += cores * limit.0 as f64;
            sums.used += job.core_seconds();
            sums.excess += cores * (limit.0 - honest(job).0).max(0) as f64;
        }
    }
    if everyone.excess <= 0.0 {
        return Ok(None);
    }
    let judge = |user: Option<&Name>, declared: Declared| -> Result<LimitsOf, SimError> {
        let mut setup = later.clone();
        setup.scheduler.spreads = spreads;
        if let Workload::Trace(trace) = &mut setup.workload {
            let is_theirs = |owner: &Name| user.is_none_or(|user| user == owner);
            Arc::make_mut(trace)
                .cap_limits(|job, class| is_theirs(&class.owner).then(|| honest(job)));
        }
        let with =
            trials.play("honest time limits", &setup, &[Manager::default()], trials.replays)?[0];
        let idle_core_hours = today.kept_idle_core_hours.difference(with.kept_idle_core_hours);
        Ok(LimitsOf {
            user: user.cloned(),
            jobs: declared.jobs,
            used_pct: 100.0 * declared.used / declared.core_seconds,
            idle_core_hours,
            idle_cores: idle_core_hours
                .map(|hours| hours * 3600.0 / later.counted().0.max(1) as f64),
        })
    };
    let mut users =
        Vec::from_iter(users.into_iter().filter(|(user, it)| it.excess > 0.0 && !user.is_empty()));
    users.sort_by(|a, b| b.1.excess.total_cmp(&a.1.excess));
    let users =
        users.into_iter().take(MOST_USERS).map(|(user, declared)| judge(Some(user), declared));
    let mut users = users.collect::<Result<Vec<_>, _>>()?;
    users.sort_by(|a, b| {
        b.idle_core_hours.unwrap_or(0.0).total_cmp(&a.idle_core_hours.unwrap_or(0.0))
    });
    Ok(Some(InflatedLimits { everyone: judge(None, everyone)?, users }))
}
