//! When waiting jobs should start, as ranges that are meant to hold four times in five.
//!
//! A job that has room, a block or a machine starts when that is ready. Any other starts once both
//! its nodes and its account's share have turned over enough for it and for the jobs ahead of it.

use std::collections::BTreeMap;
use std::fmt;

use polder_model::{
    Amounts, NodeClasses, PendingReason, Policy, QuotaKind, Resources, Seconds, Snapshot, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::demand::{Turns, size_of};
use crate::forecast::{Forecasts, HORIZONS, LANES, Lanes, SPANS};
use crate::input::PlanInput;
use crate::{DemandOutcome, Plan};

/// The ends of a range, as multiples of the forecast. They were fitted on real traces.
const AROUND_A_BLOCK: (f32, f32) = (0.1, 3.0);
const AROUND_A_TURN: (f32, f32) = (0.1, 2.5);
/// Luck evens out over many jobs. Behind this many, the early end is half of the way to its most.
const MANY_JOBS: (f32, f32) = (30.0, 0.35);
const AROUND_A_BOOT: (f32, f32) = (0.0, 1.5);
/// At most this many times the jobs that wait now go ahead of any of them.
const WITH_LATER_JOBS: f32 = 3.0;
/// Until a machine has been seen to boot.
const USUAL_BOOT: Seconds = Seconds::minutes(3);
/// Bounds the work. The jobs of further sets of nodes are taken to fit the whole farm.
const MAX_NODE_SETS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartRange {
    pub earliest_s: Seconds,
    pub latest_s: Seconds,
}

impl StartRange {
    /// The least range that holds both.
    pub fn and(self, other: Self) -> Self {
        Self {
            earliest_s: self.earliest_s.min(other.earliest_s),
            latest_s: self.latest_s.max(other.latest_s),
        }
    }
}

impl fmt::Display for StartRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [earliest, latest] = [self.earliest_s, self.latest_s].map(rounded);
        match earliest < Seconds::minutes(1) || earliest == latest {
            true => write!(f, "within {latest}"),
            false => write!(f, "in {earliest} to {latest}"),
        }
    }
}

/// More figures would claim more than is known.
fn rounded(time: Seconds) -> Seconds {
    let units = [Seconds::hours(24), Seconds::hours(1), Seconds::minutes(10), Seconds::minutes(1)];
    let unit = units.iter().map(|unit| unit.0).find(|unit| time.0 >= 3 * unit).unwrap_or(10);
    Seconds(time.0.saturating_add(unit / 2) / unit * unit)
}

/// When some jobs that are alike should start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// Of the first, among the jobs of its account that want the same nodes. The next to start has 1.
    pub place: u64,
    pub first: StartRange,
    pub last: StartRange,
}

impl Start {
    /// Of the job that has `ahead` of these `jobs` before it.
    pub fn of_job(&self, ahead: u64, jobs: u64) -> (u64, StartRange) {
        let part = ahead.min(jobs) as f64 / jobs.saturating_sub(1).max(1) as f64;
        let between = |first: Seconds, last: Seconds| {
            Seconds(first.0 + (part.min(1.0) * (last.0 - first.0) as f64) as i64)
        };
        let range = StartRange {
            earliest_s: between(self.first.earliest_s, self.last.earliest_s),
            latest_s: between(self.first.latest_s, self.last.latest_s),
        };
        (self.place.saturating_add(ahead), range)
    }

    pub fn of_all(&self) -> StartRange {
        self.first.and(self.last)
    }
}

/// One for each of the plan's outcomes. `None` where nothing in sight would start those jobs, or
/// where it depends on run times and none is known yet.
pub fn starts(
    snapshot: &Snapshot,
    plan: &Plan,
    forecasts: &Forecasts,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Option<Start>> {
    if plan.outcomes.is_empty() {
        return Vec::new();
    }
    let input = PlanInput::new(snapshot, &plan.memory, forecasts, policy, now);
    let mut in_line = Vec::from_iter(snapshot.demand.iter().map(|demand| demand.count));
    for outcome in plan.outcomes.iter().filter(|outcome| outcome.fate.can_never_fit()) {
        in_line[outcome.demand] = 0;
    }
    let turns = Turns::new(&input, &in_line, None);
    let mut farm = Farm::new(&input, plan, turns);
    let mut starts = Vec::with_capacity(plan.outcomes.len());
    for group in plan.outcomes.chunk_by(|a, b| a.demand == b.demand) {
        let mut ahead = 0_u64;
        for outcome in group {
            let place = farm.turns.turns[outcome.demand].jobs_ahead.saturating_add(ahead);
            let first = farm.range(outcome, ahead);
            ahead = ahead.saturating_add(outcome.count);
            let both = first.zip(farm.range(outcome, ahead.saturating_sub(1)));
            let place = place.saturating_add(1);
            starts.push(both.map(|(first, last)| Start { place, first, last }));
        }
    }
    starts
}

/// Some capacity, and how much of it running jobs will have given back by each horizon.
#[derive(Clone, Copy, Default)]
struct Turnover {
    total: f32,
    used: f32,
    freed: Lanes,
    largest_node: f32,
}

impl Turnover {
    fn add(&mut self, other: &Self) {
        (self.total, self.used) = (self.total + other.total, self.used + other.used);
        self.largest_node = self.largest_node.max(other.largest_node);
        self.freed.iter_mut().zip(other.freed).for_each(|(sum, freed)| *sum += freed);
    }

    /// Until jobs of this mean run time have started on `amount`, one after another where need be.
    fn time_to_start(&self, amount: f32, run_time: f32) -> Option<f32> {
        let (mut again, mut before) = (0.0, (0.0, self.total - self.used));
        if before.1 >= amount {
            return Some(0.0);
        }
        for lane in 0..LANES {
            let room = self.total - self.used + self.freed[lane];
            let started = room + again;
            if started >= amount {
                let part = (amount - before.1) / (started - before.1);
                return Some(before.0 + part * (HORIZONS[lane] - before.0));
            }
            before = (HORIZONS[lane], started);
            again += room.max(0.0) * SPANS[lane] / run_time;
        }
        (self.total > 0.0).then(|| before.0 + (amount - before.1) * run_time / self.total)
    }
}

/// For one resource: by class of node, and by account.
type Turnovers = (BTreeMap<u32, Turnover>, Vec<Turnover>);

struct Farm<'a> {
    input: &'a PlanInput<'a>,
    plan: &'a Plan,
    turns: Turns<'a>,
    waiting: Amounts<f32>,
    by_resource: BTreeMap<usize, Turnovers>,
    by_node_set: BTreeMap<(usize, Option<&'a NodeClasses>), Turnover>,
}

impl<'a> Farm<'a> {
    fn new(input: &'a PlanInput<'a>, plan: &'a Plan, turns: Turns<'a>) -> Self {
        Self {
            input,
            plan,
            turns,
            waiting: input.waiting(),
            by_resource: BTreeMap::new(),
            by_node_set: BTreeMap::new(),
        }
    }

    /// For the job that has `ahead` of its group before it.
    fn range(&mut self, outcome: &DemandOutcome, ahead: u64) -> Option<StartRange> {
        let (snapshot, memory) = (self.input.snapshot, &self.plan.memory);
        let around = |time: f32, (least, most): (f32, f32)| (time * least, time * most);
        let (earliest, latest) = match &outcome.fate {
            PendingReason::NoMatch
            | PendingReason::TooFewNodes { .. }
            | PendingReason::NodesClosed
            | PendingReason::CannotHold { .. }
            | PendingReason::Unused { .. }
            | PendingReason::OverLimit { allowed: 0, .. } => return None,
            // Such a limit may be 0, and its account's other jobs need not count against it.
            PendingReason::PastAllowance {
                allowance: QuotaKind::ConcurrencyLimit | QuotaKind::RunningJobs,
                ..
            } if self.is_first_of_its_class(outcome) => return None,
            PendingReason::FreeRoom | PendingReason::BlockReady { .. } => (0.0, 0.0),
            PendingReason::Gathering { ready_in_s, .. } => {
                around(ready_in_s.as_ref()?.0 as f32, AROUND_A_BLOCK)
            }
            PendingReason::Booting { machine, .. } => around(
                memory.power.boot_time(machine).unwrap_or(USUAL_BOOT).0 as f32,
                AROUND_A_BOOT,
            ),
            PendingReason::Renting { machine } => {
                let order = &memory.cloud.rentals.get(machine)?.order;
                let (policy, speeds) = (self.input.policy, self.input.outlook.speeds);
                let expected = memory.cloud.learned.of_order(order, policy, speeds)?;
                around(expected.boot_time_s.0 as f32, AROUND_A_BOOT)
            }
            PendingReason::Inherits { within_s } => {
                let (least, likely) = self.time_to_turn(outcome, ahead).unwrap_or((0.0, f32::MAX));
                self.around_a_turn(outcome, ahead, (least, likely.min(within_s.0 as f32)))
            }
            _ => {
                let times = self.time_to_turn(outcome, ahead)?;
                self.around_a_turn(outcome, ahead, times)
            }
        };
        let to_match = snapshot.match_period.unwrap_or(Seconds::minutes(1)) * 2;
        Some(StartRange {
            earliest_s: Seconds(earliest as i64),
            latest_s: Seconds((latest as i64).saturating_add(to_match.0)),
        })
    }

    /// Whether none of its class runs, and none of its group is about to.
    fn is_first_of_its_class(&self, outcome: &DemandOutcome) -> bool {
        let demand = &self.input.snapshot.demand[outcome.demand];
        outcome.count == demand.count
            && self.input.running.get(demand.class as usize).is_none_or(|usage| usage.jobs == 0)
    }

    /// The early end leaves shares out, since others often stop asking for theirs.
    fn around_a_turn(
        &self,
        outcome: &DemandOutcome,
        ahead: u64,
        (least, likely): (f32, f32),
    ) -> (f32, f32) {
        let jobs = self.turns.turns[outcome.demand].jobs_ahead as f32 + ahead as f32;
        let early = AROUND_A_TURN.0 + MANY_JOBS.1 * jobs / (jobs + MANY_JOBS.0);
        (least.min(likely) * early, likely * AROUND_A_TURN.1)
    }

    /// If its account had the nodes to itself, and with things as they are.
    fn time_to_turn(&mut self, outcome: &DemandOutcome, ahead: u64) -> Option<(f32, f32)> {
        let (input, group) = (self.input, outcome.demand);
        let demand = &input.snapshot.demand[group];
        let run_time = input.outlook.of_class(Some(demand.class)).curve.mean_run_time().max(1.0);
        let size = size_of(demand);
        let needed: Amounts<f32> = std::array::from_fn(|resource| {
            self.turns.turns[group].ahead[resource] + size[resource] * (ahead as f32 + 1.0)
        });
        let account = self.turns.shares.account_of(demand.class);
        let (mut alone, mut longest) = (0.0_f32, 0.0_f32);
        for resource in (0..size.len()).filter(|at| size[*at] > 0.0 && *at != Resources::DISK) {
            let nodes = self.of_nodes(resource, &demand.fits);
            let mut share = self.by_resource[&resource].1[account];
            share.total = match outcome.fate {
                PendingReason::PastAllowance { .. } => share.used,
                _ => self.turns.shares.share[account][resource].min(nodes.total + share.used),
            };
            let mut time = nodes.time_to_start(needed[resource], run_time)?;
            alone = alone.max(time);
            let mut in_turn = share.time_to_start(needed[resource], run_time)?;
            // However small its share, its turn comes when the others have nothing left.
            if !matches!(outcome.fate, PendingReason::PastAllowance { .. }) {
                let all = WITH_LATER_JOBS * self.waiting[resource];
                in_turn = in_turn.min(nodes.time_to_start(all, run_time)?);
            }
            time = time.max(in_turn);
            // Its room must come free on one node. The best of them needs about half as long as most.
            if input.is_starved[group] {
                let part = demand.request.amounts()[resource] as f32 / nodes.largest_node;
                let busy = Turnover { total: nodes.used, ..nodes };
                time += busy
                    .time_to_start(nodes.used * part.min(1.0) / 2.0, f32::MAX)?
                    .min(run_time * 10.0);
            }
            longest = longest.max(time);
        }
        input.outlook.has_history().then_some((alone, longest))
    }

    fn of_nodes(&mut self, resource: usize, fits: &'a NodeClasses) -> Turnover {
        if !self.by_resource.contains_key(&resource) {
            self.by_resource.insert(resource, self.turnovers(resource));
        }
        let is_kept = self.by_node_set.len() < MAX_NODE_SETS
            || self.by_node_set.contains_key(&(resource, Some(fits)));
        let fits = is_kept.then_some(fits);
        *self.by_node_set.entry((resource, fits)).or_insert_with(|| {
            let mut sum = Turnover::default();
            for (class, turnover) in &self.by_resource[&resource].0 {
                if fits.is_none_or(|fits| fits.contains(*class)) {
                    sum.add(turnover);
                }
            }
            sum
        })
    }

    fn turnovers(&self, resource: usize) -> Turnovers {
        let (input, shares) = (self.input, &self.turns.shares);
        let (mut classes, mut accounts): Turnovers =
            (BTreeMap::new(), vec![Turnover::default(); shares.used.len()]);
        for node in &input.snapshot.nodes {
            let total = node.total.amounts()[resource] as f32;
            let mut of_node = Turnover { total, largest_node: total, ..Turnover::default() };
            for job in &node.running {
                let used = job.size.amounts()[resource] as f32;
                if used > 0.0 {
                    let freed = input.outlook.ended_by(job).map(|chance| chance * used);
                    let of_job = Turnover { used, freed, ..Turnover::default() };
                    of_node.add(&of_job);
                    accounts[shares.account_of(job.class.unwrap_or(u32::MAX))].add(&of_job);
                }
            }
            if node.is_open() {
                classes.entry(node.class).or_default().add(&of_node);
            }
        }
        (classes, accounts)
    }
}
