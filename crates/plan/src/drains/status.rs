//! Says how each drain, the roll and the caps stand. It reads a finished plan, and changes nothing.

use polder_model::{
    Downtime, DowntimeCause, DrainMethod, Name, Policy, RunTimes, Seconds, Snapshot, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::hosts::{Host, Hosts};
use super::memory::{DrainOrder, Roll, RollOrder, RollStage, RollState};
use super::{CapStatus, DrainCosts, Overrun};
use crate::input::PlanInput;
use crate::{Forecasts, Memory};

/// The moments at which idle cores are summed.
const STEPS: i64 = 24;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DrainsStatus {
    pub drains: Vec<DrainStatus>,
    pub roll: Option<RollStatus>,
    pub caps: Vec<CapStatus>,
    /// Whether the config has any, which may all be over.
    pub has_caps: bool,
    /// Each machine that is chosen for a cap, with its next downtime.
    pub capped: Vec<(Name, Downtime)>,
    pub costs: DrainCosts,
    pub method: DrainMethod,
    /// Whether the forecasts rest on this farm's jobs, rather than on an assumed eight hours each.
    pub from_history: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainStatus {
    pub by: Timestamp,
    pub until: Option<Timestamp>,
    pub reason: Name,
    pub nodes: Vec<HostOutlook>,
    /// The jobs that are more likely than not to run past `by`.
    pub overruns: Vec<Overrun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostOutlook {
    pub node: Name,
    pub is_listed: bool,
    /// Whether the batch system shows the drain, and so keeps it by itself.
    pub is_in_force: bool,
    pub running_jobs: usize,
    /// Absent if it is empty, and takes no more jobs.
    pub empty_at: Option<Timestamp>,
    /// From now until `by`, if jobs like the present ones keep coming.
    pub idle_core_hours: f64,
}

impl HostOutlook {
    /// Whether it is in the pool, and starts jobs as if it had no drain.
    pub fn is_unaware(&self) -> bool {
        self.is_listed && !self.is_in_force
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollStatus {
    pub state: RollState,
    #[serde(flatten)]
    pub order: RollOrder,
    pub began: Timestamp,
    pub done: u32,
    pub waiting: Vec<Name>,
    pub turns: Vec<TurnStatus>,
    pub failed: Vec<(Name, String)>,
    /// When it ended, or should.
    pub ends_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnStatus {
    pub node: Name,
    pub stage: RollStage,
    /// What is run for it.
    pub command: Vec<String>,
    pub is_asleep: bool,
    pub running_jobs: usize,
    pub empty_at: Timestamp,
    /// Until when a restart is waited for, if it is up and has had none.
    pub settles_at: Option<Timestamp>,
    pub last_error: Option<String>,
}

impl TurnStatus {
    /// To follow the node's name and "is".
    pub fn describe(&self, now: Timestamp) -> String {
        let about = |moment: Timestamp| Seconds::about((moment - now).0 as f64);
        match (self.stage, self.settles_at, &self.last_error) {
            (RollStage::Emptying, ..) if self.is_asleep => "being woken for its turn".into(),
            (RollStage::Emptying, ..) if self.running_jobs == 0 => "empty, and closing".into(),
            (RollStage::Emptying, ..) => format!(
                "being emptied, which should take about {} ({} running)",
                about(self.empty_at),
                self.running_jobs
            ),
            (RollStage::Command, ..) => "closed, while the command runs".into(),
            (RollStage::Reopening, ..) => "healthy, and about to reopen".into(),
            (.., Some(error)) => {
                format!("closed, and tested again since {}", polder_model::printable(error))
            }
            (RollStage::Returning, Some(moment), _) => {
                format!(
                    "closed for {} more, in case the command has set off a restart (--settle)",
                    about(moment)
                )
            }
            (RollStage::Returning, ..) => "closed, until it is back in the pool".into(),
            (RollStage::Health, ..) => "closed, while its health is tested".into(),
        }
    }
}

impl DrainsStatus {
    /// What this lever does with a host, each to follow its name and "is".
    pub fn verdicts(
        &self,
        host: &str,
        now: Timestamp,
        show: impl Fn(Timestamp) -> String,
    ) -> Vec<String> {
        let span = |from: Timestamp, until: Option<Timestamp>| {
            let until = until.map_or("`polder undrain`".into(), &show);
            match from <= now {
                true => format!("closed until {until}"),
                false => format!("to be empty by {}, and closed until {until}", show(from)),
            }
        };
        let of_drains = self.drains.iter().filter_map(|drain| {
            let outlook = drain.nodes.iter().find(|outlook| *outlook.node == *host)?;
            let reason = if drain.reason.is_empty() { "a drain" } else { &drain.reason };
            let late = drain.overruns.iter().filter(|job| *job.node == *host).count();
            let late = (late > 0)
                .then(|| format!("; {} likely to overrun", polder_model::count(late, "job")));
            let (closing, unaware) = match (outlook.is_unaware(), drain.by <= now) {
                (false, _) => ("", ""),
                (true, false) => ("", "; the batch system does not show this yet"),
                (true, true) => ("closing, and will stay ", "; jobs may still start meanwhile"),
            };
            Some(format!(
                "{closing}{}: {}{}{unaware}",
                span(drain.by, drain.until),
                polder_model::short(reason),
                late.unwrap_or_default()
            ))
        });
        let of_roll = self.roll.iter().filter_map(|roll| {
            let turn = roll.turns.iter().find(|turn| *turn.node == *host);
            let waits = roll.state != RollState::Cancelled
                && roll.waiting.iter().any(|name| **name == *host);
            let failed = roll.failed.iter().find(|(name, _)| **name == *host && roll.ends_at > now);
            let words = turn
                .map(|turn| turn.describe(now))
                .or(waits.then(|| "waiting for its turn".into()))
                .or(failed.map(|(_, why)| format!("and failed: {}", polder_model::printable(why))));
            let state = match roll.state {
                RollState::Paused => "; the roll is paused until `polder roll resume`",
                RollState::Stopped => {
                    "; the roll has stopped for its failures, until `polder roll resume`"
                }
                _ => "",
            };
            Some(format!("in the roll, {}{state}", words?))
        });
        let capped = self.capped.iter().filter(|(name, _)| **name == *host);
        let of_caps =
            capped.map(|(_, next)| format!("{}, for a power cap", span(next.from, next.until)));
        of_drains.chain(of_roll).chain(of_caps).collect()
    }
}

/// `None` where nothing is or was drained. `memory` and `caps` are a plan's.
pub fn drains(
    snapshot: &Snapshot,
    (memory, caps): (&Memory, &[CapStatus]),
    forecasts: &Forecasts,
    policy: &Policy,
    now: Timestamp,
) -> Option<DrainsStatus> {
    let drains = &*memory.drains;
    if drains.orders.is_empty() && drains.roll.is_none() && policy.power.caps.is_empty() {
        return None;
    }
    let input = PlanInput::new(snapshot, memory, forecasts, policy, now);
    let hosts = Hosts::new(&input);
    let fillers = fillers(&input, drains.downtimes.run_times_for(DowntimeCause::Drain));
    let next = drains.capped.iter().filter_map(|(name, downtimes)| {
        Some((name.clone(), *downtimes.iter().find(|downtime| !downtime.is_over(now))?))
    });
    Some(DrainsStatus {
        drains: drains.orders.iter().map(|order| of_order(&hosts, order, &fillers)).collect(),
        roll: drains.roll.as_ref().map(|roll| of_roll(&hosts, roll)),
        caps: caps.to_vec(),
        has_caps: !policy.power.caps.is_empty(),
        capped: next.collect(),
        costs: drains.costs,
        method: snapshot.drain_method,
        from_history: input.outlook.has_history(),
    })
}

/// For each class of job, the time that it must have before a downtime.
fn fillers(input: &PlanInput, times: &RunTimes) -> Vec<Seconds> {
    let snapshot = input.snapshot;
    let mut limits = vec![None::<Seconds>; snapshot.job_classes.len()];
    for job in snapshot.nodes.iter().flat_map(|node| &node.running) {
        let limit = job.class.and_then(|class| limits.get_mut(class as usize));
        limit
            .into_iter()
            .for_each(|limit| *limit = job.ends_by.map(|end| end - job.started).max(*limit));
    }
    let classes = snapshot.job_classes.iter().zip(limits);
    classes.map(|(class, limit)| snapshot.drain_method.run_time(times, class, limit)).collect()
}

fn of_order(hosts: &Hosts, order: &DrainOrder, needs: &[Seconds]) -> DrainStatus {
    let Downtime { from: by, until, .. } = order.downtime;
    let outlook = |name: &Name| {
        let host = hosts.get(name).filter(|host| host.is_listed());
        let (empty_at, idle_core_hours) =
            host.map_or((None, 0.0), |host| foresee(hosts, host, by, needs));
        HostOutlook {
            node: name.clone(),
            is_listed: host.is_some(),
            is_in_force: host.is_some_and(|host| host.shows(&order.downtime)),
            running_jobs: host.map_or(0, |host| host.jobs().count()),
            empty_at,
            idle_core_hours,
        }
    };
    let known =
        order.hosts.iter().filter_map(|name| hosts.get(name).filter(|_| order.has_deadline));
    DrainStatus {
        by,
        until,
        reason: order.reason.clone(),
        nodes: order.hosts.iter().map(outlook).collect(),
        overruns: known.flat_map(|host| host.overruns(by)).collect(),
    }
}

/// When a host should be empty, and the core-hours that it should idle before `by`. It is taken to
/// stay as busy as jobs can keep it, until the shortest class that waits for it is turned away.
fn foresee(
    hosts: &Hosts,
    host: &Host,
    by: Timestamp,
    needs: &[Seconds],
) -> (Option<Timestamp>, f64) {
    let (input, now) = (hosts.input, hosts.input.now);
    let waiting = input
        .snapshot
        .demand
        .iter()
        .filter(|jobs| host.nodes().any(|node| jobs.fits.contains(node.class)));
    let waiting = Vec::from_iter(waiting.map(|jobs| jobs.class));
    let is_wanted =
        !waiting.is_empty() || input.snapshot.demand.iter().any(|jobs| jobs.drained_nodes > 0);
    let classes = waiting.into_iter().chain(host.jobs().filter_map(|job| job.class));
    let filler = classes.filter_map(|class| Some((*needs.get(class as usize)?, class))).min();
    let filler = filler.filter(|(need, _)| now + *need < by);
    let last_start = filler.map_or(now, |(need, _)| by - need);
    let forecast = filler.map(|(_, class)| input.outlook.of_class(Some(class)));
    let cores = f64::from(if is_wanted { host.cores() } else { host.busy_cores() });
    let busy_at = |moment: Timestamp| -> f64 {
        let still = |job: &polder_model::RunningJob| {
            f64::from(job.size.cores) * (1.0 - input.outlook.chance_to_end(job, moment))
        };
        host.jobs().map(still).sum()
    };
    // The last fillers are of all ages when the host closes to them.
    let refilled = (cores - busy_at(last_start)).max(0.0);
    let filling_at = |moment: Timestamp| {
        forecast.map_or(0.0, |forecast| {
            let age = Seconds(forecast.curve.mean_run_time() as i64 / 2);
            refilled * forecast.curve.outlasting(Seconds(age.0 + (moment - last_start).0))
                / forecast.curve.outlasting(age)
        })
    };
    let step = (by - last_start).0.max(0) as f64 / STEPS as f64;
    let moments =
        (0..STEPS).map(|number| last_start + Seconds((step * (number as f64 + 0.5)) as i64));
    let idle: f64 =
        moments.map(|moment| (cores - busy_at(moment) - filling_at(moment)).max(0.0) * step).sum();
    let of_fillers =
        filler.zip(forecast).filter(|_| refilled >= 1.0).map(|((_, class), forecast)| {
            let jobs = (refilled
                / f64::from(input.snapshot.job_classes[class as usize].cores.max(1)))
            .max(1.0);
            (last_start + Seconds(forecast.ended_within(0.5_f64.powf(1.0 / jobs) as f32) as i64))
                .min(by)
        });
    let of_running = (!host.is_empty()).then(|| host.empty_at(0.5, Timestamp(i64::MAX)));
    (of_running.max(of_fillers), idle / 3600.0)
}

fn of_roll(hosts: &Hosts, roll: &Roll) -> RollStatus {
    let now = hosts.input.now;
    let turns = roll.turns.iter().map(|(name, turn)| {
        let (host, settles_at) = (hosts.get(name), turn.command_ended + roll.order.settle_s);
        TurnStatus {
            node: name.clone(),
            stage: turn.stage,
            command: super::roll::fill(&roll.order.command, name),
            is_asleep: host.is_some_and(Host::is_asleep),
            running_jobs: host.map_or(0, |host| host.jobs().count()),
            empty_at: host.map_or(now, |host| host.empty_at(0.5, Timestamp(i64::MAX))),
            settles_at: Some(settles_at).filter(|moment| *moment > now && !turn.was_down),
            last_error: turn.last_error.clone(),
        }
    });
    RollStatus {
        state: roll.state,
        order: roll.order.clone(),
        began: roll.began,
        done: roll.done,
        waiting: roll.waiting.iter().cloned().collect(),
        turns: turns.collect(),
        failed: Vec::from_iter(roll.failed.clone()),
        ends_at: roll.ended.unwrap_or_else(|| roll.expected_end(now)),
    }
}
