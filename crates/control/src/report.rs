//! One cycle as people see it. `plan` and `status` print this, as text or as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::discriminant;

use polder_model::{
    Action, Decision, JobClass, MachineState, Name, NotDemand, NotRented, ObservationFailure,
    PendingReason, Policy, Reason, Resources, Seconds, Span, StaysAsleep, StaysAwake, Timestamp,
};
use polder_plan::{
    CloudStatus, DrainsStatus, Energy, Forecasts, HoldStatus, MachineStatus, Memory, Start,
    StartRange, drains, starts,
};
use serde::{Deserialize, Serialize};

use crate::{Cores, Cycle};

const POOL: &str = "the pool";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// When the cycle ran.
    pub at: Timestamp,
    /// When the farm was last seen whole.
    pub fresh_at: Option<Timestamp>,
    /// When the figures of the farm and its queue were taken. Without it, they are unknown.
    pub seen_at: Option<Timestamp>,
    pub interval_s: Seconds,
    /// How far these times are ahead of the clock of polder's host.
    pub clock_offset_s: i64,
    /// Whether the actions were carried out, or only listed.
    pub acting: bool,
    pub paused: bool,
    pub stale: bool,
    pub gaps: Vec<ObservationFailure>,
    /// What stopped this cycle's actions, or made some fail.
    pub faults: Vec<String>,
    pub notices: Vec<String>,
    pub farm: FarmSummary,
    pub actions: Vec<Decision>,
    pub holds: Vec<HoldStatus>,
    pub machines: Vec<MachineStatus>,
    /// Absent where no machine is managed.
    pub energy: Option<Energy>,
    /// Absent where there is no cloud.
    pub cloud: Option<CloudStatus>,
    /// Absent where there is no drain, roll or power cap.
    pub drains: Option<DrainsStatus>,
    pub waiting: Vec<Waiting>,
    pub not_demand: Vec<NotDemand>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FarmSummary {
    /// Those in the pool, rented or not.
    pub nodes: u64,
    pub cores: Cores,
    /// What the holds of a plan that is not carried out would keep idle.
    pub supposed_held_cores: u64,
    pub running_jobs: u64,
    pub waiting_jobs: u64,
}

/// Some waiting jobs that are alike, and what becomes of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// The ids of the whole group that these jobs are of.
    pub job_ids: Name,
    /// The first one's name, where `class` has it without its numbering.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_name: Option<Name>,
    pub class: JobClass,
    /// Of each of a job's nodes.
    pub request: Resources,
    #[serde(default)]
    pub span: Span,
    /// The names of the amounts in `request.custom`, if it asks for any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_resources: Vec<Name>,
    pub count: u64,
    pub fate: PendingReason,
    /// Why no machine is rented for them, where there is a cloud and they have no room.
    #[serde(default)]
    pub not_rented: Option<NotRented>,
    /// Absent where it cannot be foretold.
    #[serde(default)]
    pub start: Option<Start>,
}

impl Waiting {
    /// Their owner, group and name, as their user knows them.
    pub fn whose(&self) -> String {
        let batch = self.job_name.as_ref().unwrap_or(&self.class.batch).clone();
        JobClass { batch, ..self.class.clone() }.to_string()
    }

    pub fn each_needs(&self) -> String {
        let request = self.request.named(&self.custom_resources);
        match self.span.nodes {
            1 => request.to_string(),
            parts if self.span.may_share_hosts => format!("{parts} parts, each with {request}"),
            nodes => format!("{nodes} nodes, each with {request}"),
        }
    }

    /// The place in line and the start of the job that has `ahead` of its group before it.
    pub fn start_of_job(group: &[Waiting], mut ahead: u64) -> Option<(u64, StartRange)> {
        let (last, earlier) = group.split_last()?;
        let row = earlier
            .iter()
            .find(|row| ahead.checked_sub(row.count).inspect(|left| ahead = *left).is_none());
        let row = row.unwrap_or(last);
        Some(row.start?.of_job(ahead, row.count))
    }

    /// The fates of one group, with those that differ only in their node put together.
    pub fn fates(group: &[Waiting]) -> Vec<(u64, String, Option<StartRange>)> {
        let mut kinds: Vec<(u64, &Waiting, usize, Option<StartRange>)> = Vec::new();
        for row in group {
            let names_node = row.fate.names_its_node();
            let is_alike = |fate: &PendingReason| {
                *fate == row.fate || (names_node && discriminant(fate) == discriminant(&row.fate))
            };
            let start = row.start.map(|start| start.of_all());
            match kinds.iter_mut().find(|(_, first, ..)| is_alike(&first.fate)) {
                Some((jobs, _, others, range)) => {
                    (*jobs, *others) = (*jobs + row.count, *others + usize::from(names_node));
                    *range = range.zip(start).map(|(range, start)| range.and(start));
                }
                None => kinds.push((row.count, row, 0, start)),
            }
        }
        let describe = |(jobs, first, others, start): (u64, &Waiting, usize, _)| {
            let likewise = match others > 0 {
                true => " (and others on other machines)",
                false if first.span.nodes > 1 && first.fate.names_its_node() => {
                    "; the other parts are no later"
                }
                false => "",
            };
            let words = match (&first.fate, &first.not_rented) {
                (PendingReason::NoMatch, Some(why)) if why.is_a_limit() => {
                    format!("only a rented worker can run them; no more are rented, as {why}")
                }
                (fate, Some(why)) => format!("{fate}{likewise}; nothing is rented, as {why}"),
                (fate, None) => format!("{fate}{likewise}"),
            };
            (jobs, words, start)
        };
        kinds.into_iter().map(describe).collect()
    }
}

impl Report {
    /// The rows of each group of jobs. Those that need a lever come first, the widest before others.
    pub fn waiting_groups(&self) -> Vec<&[Waiting]> {
        let is_ordinary = |row: &Waiting| {
            matches!(row.fate, PendingReason::OrdinaryTurn | PendingReason::FreeRoom)
        };
        let same_group = |a: &Waiting, b: &Waiting| {
            (&a.job_ids, &a.class, a.request) == (&b.job_ids, &b.class, b.request)
        };
        let mut groups: Vec<&[Waiting]> = self.waiting.chunk_by(same_group).collect();
        groups
            .sort_by_key(|group| (group.iter().all(is_ordinary), Reverse(group[0].request.cores)));
        groups
    }

    /// Whether this very cycle saw the pool, if only in part.
    pub fn sees_pool(&self) -> bool {
        self.seen_at.is_some()
            && !self
                .gaps
                .iter()
                .any(|gap| matches!(gap, ObservationFailure::NoAnswer { source, .. } if &**source == POOL))
    }

    /// Whether the jobs that are counted are all that there are. If not, there are at least so many.
    pub fn sees_all_jobs(&self) -> bool {
        self.sees_pool() && self.gaps.is_empty()
    }

    /// Fills in all that follows from a cycle, but for the cloud. Of a plan that was not carried
    /// out, only the actions, the holds and the jobs' fates are supposed; every figure is real.
    pub fn describe(&mut self, cycle: &Cycle) {
        let Cycle { snapshot, plan, is_done, .. } = cycle;
        let planned = plan.holds.iter().map(|hold| u64::from(hold.idle_cores));
        self.seen_at = Some(self.at);
        self.farm = FarmSummary {
            nodes: snapshot.nodes.len() as u64,
            cores: Cores::of_farm(cycle),
            supposed_held_cores: if *is_done { 0 } else { planned.sum() },
            running_jobs: snapshot.nodes.iter().map(|node| node.running.len() as u64).sum(),
            waiting_jobs: snapshot.demand.iter().fold(0, |sum, it| sum.saturating_add(it.count)),
        };
        let waiting = plan.outcomes.iter().map(|outcome| {
            let demand = &snapshot.demand[outcome.demand];
            Waiting {
                job_ids: demand.jobs.clone(),
                job_name: demand.job_name.clone(),
                class: snapshot.job_classes.get(demand.class as usize).cloned().unwrap_or_default(),
                request: demand.request,
                span: demand.span,
                custom_resources: match demand.request.custom.iter().any(|amount| *amount > 0) {
                    true => snapshot.custom_resources.clone(),
                    false => Vec::new(),
                },
                start: None,
                count: outcome.count,
                fate: outcome.fate.clone(),
                not_rented: outcome.not_rented.clone(),
            }
        });
        self.waiting = waiting.collect();
        self.actions.clone_from(&plan.decisions);
        self.holds.clone_from(&plan.holds);
        self.machines.clone_from(&plan.machines);
        if !is_done {
            self.take_back_orders();
        }
        self.not_demand.clone_from(&snapshot.not_demand);
        self.notices.clone_from(&snapshot.notices);
        self.set_gaps(snapshot.gaps.clone());
    }

    /// Says when the jobs of the cycle that was described last should start, and its drained nodes be empty.
    pub fn add_forecasts(&mut self, cycle: &Cycle, forecasts: &Forecasts, policy: &Policy) {
        self.drains = drains(
            &cycle.snapshot,
            (&cycle.plan.memory, &cycle.plan.caps),
            forecasts,
            policy,
            cycle.now,
        );
        let starts = starts(&cycle.snapshot, &cycle.plan, forecasts, policy, cycle.now);
        self.waiting.iter_mut().zip(starts).for_each(|(row, start)| row.start = start);
    }

    /// For a cycle whose plan nothing carries out: lists the holds that there are, in place of those
    /// that it planned.
    pub fn show_only_holds_in_force(&mut self, cycle: &Cycle, real: &Memory, policy: &Policy) {
        let nodes = cycle.snapshot.nodes.iter().zip(&cycle.held_cores);
        let held = nodes.filter(|(node, _)| real.has_hold_on(node, policy, cycle.now));
        let until: BTreeMap<_, _> = real.holds().map(|(node, hold)| (node, hold.until)).collect();
        let holds = held.filter_map(|(node, idle_cores)| {
            let shown = node.hold.as_ref().map(|hold| hold.until);
            Some(HoldStatus {
                node: node.name.clone(),
                reason: Reason::LeftToLapse,
                idle_cores: *idle_cores,
                backfill_classes: 0,
                until: shown.or(until.get(&node.name).copied())?,
            })
        });
        (self.holds, self.farm.supposed_held_cores) = (holds.collect(), 0);
        self.actions.clear();
    }

    fn take_back_orders(&mut self) {
        for Decision { action, .. } in &self.actions {
            let state = match action {
                Action::Wake(_) => MachineState::Asleep { why: Some(StaysAsleep::NoLoop) },
                Action::Sleep(_) | Action::Switch(_) => {
                    MachineState::Idle { why: StaysAwake::NoLoop }
                }
                _ => continue,
            };
            if let Ok(index) = self.machines.binary_search_by(|it| it.machine.cmp(action.node())) {
                self.machines[index].state = state;
            }
        }
    }

    /// Notes that the pool did not answer at all. Its figures stay as they were last seen.
    pub fn miss_pool(&mut self, error: impl ToString) {
        let error = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        self.set_gaps(vec![ObservationFailure::NoAnswer { source: POOL.into(), error }]);
    }

    fn set_gaps(&mut self, gaps: Vec<ObservationFailure>) {
        self.stale = !gaps.is_empty();
        self.gaps = gaps;
        if !self.stale {
            self.fresh_at = Some(self.at);
        }
    }
}
