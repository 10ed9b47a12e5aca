//! Whose turn it is: the one order of demand, and how many starved jobs each account is owed.
//!
//! A job is owed room if its account's share covers it, after what the account runs and what waits
//! ahead of it there. Where the share covers only a part of a job, the account earns credit while
//! it has less than its share and spends it while it has more, so that it is right on average.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use polder_model::{
    Amounts, Demand, Name, NodeClasses, PendingReason, Resources, Seconds, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::shares::{FairShares, add};
use crate::input::PlanInput;

/// At least this part of an account's smaller jobs should end while a block is freed, so their room
/// may be promised already. It is more for a block that is more of a node.
const ENDING_SOON: f32 = 0.25;
/// Bounds the work for one account. Further sets of nodes are counted with the last.
const MAX_NODE_SETS: usize = 32;
/// Rounding must not cost a job that fits its share exactly.
const SLACK: f32 = 0.01;

/// For each account with starved jobs: for how long it has been one such job short of its share,
/// less the time for which it has had one too many.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Credits {
    at: Timestamp,
    seconds: BTreeMap<Name, f32>,
}

pub(crate) struct Turns<'a> {
    pub shares: FairShares<'a>,
    /// The groups that have jobs to serve, the first in turn first.
    pub order: Vec<usize>,
    /// For each group.
    pub turns: Vec<Turn>,
    pub credits: Credits,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Turn {
    /// The waiting jobs of its account that come first and compete for its nodes.
    pub jobs_ahead: u64,
    pub ahead: Amounts<f32>,
    /// How many of its jobs may have a block begun. If negative, so many of its account's must end
    /// before any block passes to it.
    pub owed: i64,
    /// How many may keep a block that has been begun. Shares move all the time, and to drop a block
    /// throws away the cores gathered so far.
    pub tolerated: i64,
    /// The resource whose share binds, and whether it would even with no job ahead.
    resource: usize,
    is_past_share: bool,
}

/// The jobs of one account that have been passed so far, for one set of node classes.
struct Line {
    fits: NodeClasses,
    jobs: u64,
    all: Amounts<f32>,
    starved: Amounts<f32>,
}

impl<'a> Turns<'a> {
    /// `jobs` is how many of each group may be served at all.
    pub fn new(input: &PlanInput<'a>, jobs: &[u64], credits: Option<&Credits>) -> Self {
        let demand = &input.snapshot.demand;
        let mut order: Vec<usize> =
            (0..demand.len()).filter(|group| demand[*group].count > 0).collect();
        let mut requests = vec![0.0; demand.len()];
        for &group in &order {
            let Demand { request, fits, span, .. } = &demand[group];
            requests[group] =
                input.starvation.room_for(*request, fits, jobs[group] as f32 * span.nodes as f32);
        }
        let shares = FairShares::new(
            input.snapshot,
            &input.running,
            demand.iter().zip(requests.iter().copied()),
        );
        order.sort_by_cached_key(|group| {
            let Demand { class, standing, waiting_since, request, .. } = &demand[*group];
            let size = (input.is_starved[*group], request.gpus, *request);
            (
                shares.account_of(*class),
                Reverse(standing.job_priority),
                *waiting_since,
                Reverse(size),
            )
        });
        let mut turns = Self {
            shares,
            order: Vec::new(),
            turns: vec![Turn::default(); demand.len()],
            credits: Credits::default(),
        };
        let mut classes = vec![Vec::new(); turns.shares.used.len()];
        if credits.is_some() && input.is_starved.contains(&true) {
            (0..input.running.len() as u32)
                .for_each(|class| classes[turns.shares.account_of(class)].push(class));
        }
        let accounts: Vec<usize> =
            demand.iter().map(|demand| turns.shares.account_of(demand.class)).collect();
        let mut places = vec![0.0; demand.len()];
        for groups in order.chunk_by(|a, b| accounts[*a] == accounts[*b]) {
            let account = accounts[groups[0]];
            let starved_ahead = turns.count_ahead(input, groups, jobs);
            let mut cores = f64::from(turns.shares.used[account][Resources::CORES]) + 1.0;
            for &group in groups {
                places[group] = cores / turns.shares.weight[account];
                cores += f64::from(requests[group]) * f64::from(demand[group].request.cores);
            }
            if let Some(credits) =
                credits.filter(|_| groups.iter().any(|group| input.is_starved[*group]))
            {
                let running = Running::new(input, &classes[account], turns.shares.capacity);
                turns.settle(
                    input,
                    account,
                    groups.iter().copied().zip(starved_ahead),
                    &running,
                    credits,
                );
            }
        }
        order.sort_by(|a, b| places[*a].total_cmp(&places[*b]));
        Self { order, ..turns }
    }

    /// Notes what is ahead of each of one account's groups. Returns the part of that which is starved.
    fn count_ahead(
        &mut self,
        input: &PlanInput,
        groups: &[usize],
        jobs: &[u64],
    ) -> Vec<Amounts<f32>> {
        let mut lines: Vec<Line> = Vec::new();
        let mut count = |group: usize| {
            let (demand, turn, mut starved) =
                (&input.snapshot.demand[group], &mut self.turns[group], Amounts::default());
            for line in lines.iter().filter(|line| line.fits.intersects(&demand.fits)) {
                turn.jobs_ahead = turn.jobs_ahead.saturating_add(line.jobs);
                add(&mut turn.ahead, line.all, 1.0);
                add(&mut starved, line.starved, 1.0);
            }
            if !is_stuck(input, group) {
                let known = lines.iter().position(|line| line.fits == demand.fits);
                if known.is_none() && lines.len() < MAX_NODE_SETS {
                    lines.push(Line {
                        fits: NodeClasses::default(),
                        jobs: 0,
                        all: [0.0; _],
                        starved: [0.0; _],
                    });
                }
                let last = lines.len() - 1;
                let line = &mut lines[known.unwrap_or(last)];
                line.fits.insert_all(&demand.fits);
                line.jobs = line.jobs.saturating_add(jobs[group]);
                add(&mut line.all, size_of(demand), jobs[group] as f32);
                add(
                    &mut line.starved,
                    size_of(demand),
                    if input.is_starved[group] { jobs[group] as f32 } else { 0.0 },
                );
            }
            starved
        };
        groups.iter().map(|group| count(*group)).collect()
    }

    /// Works out what one account's starved groups are owed, and its credit.
    fn settle(
        &mut self,
        input: &PlanInput,
        account: usize,
        groups: impl Iterator<Item = (usize, Amounts<f32>)>,
        running: &Running,
        credits: &Credits,
    ) {
        let (used, share) = (self.shares.used[account], self.shares.share[account]);
        let (name, mut credit) = (self.shares.name(account).cloned().unwrap_or_default(), None);
        for (group, starved_ahead) in groups.filter(|(group, _)| input.is_starved[*group]) {
            let (demand, turn) = (&input.snapshot.demand[group], &mut self.turns[group]);
            let (size, smaller) = (size_of(demand), running.smaller_than(input, demand));
            let ending_soon = (input.starvation.part_of_node(demand)).max(ENDING_SOON);
            // In jobs of this group.
            let room = |resource: usize, ahead: &Amounts<f32>| {
                let ending =
                    smaller[resource].min(size[resource].max(ending_soon * smaller[resource]));
                (share[resource] - used[resource] + ending - ahead[resource]) / size[resource]
            };
            // A device would stand idle if its job had to wait for a share of the cores too.
            let resources = match demand.request.has_devices() {
                true => Resources::DEVICES,
                false => {
                    Resources::CORES..Resources::MEMORY + usize::from(self.shares.is_memory_short)
                }
            };
            let resources = resources.filter(|resource| size[*resource] > 0.0);
            let Some(resource) =
                resources.min_by(|a, b| room(*a, &turn.ahead).total_cmp(&room(*b, &turn.ahead)))
            else {
                continue;
            };
            let run_time = input.outlook.of_class(Some(demand.class)).curve.mean_run_time();
            let credit = *credit.get_or_insert_with(|| {
                let elapsed = (input.now - credits.at).clamp(Seconds(0), input.policy.lease());
                let short_by = (share[resource] - used[resource]) / size[resource];
                let earned = credits
                    .seconds
                    .get(&name)
                    .map_or(0.0, |credit| credit + short_by * elapsed.0 as f32);
                earned.min(run_time).max(-run_time)
            });
            let jobs = room(resource, &turn.ahead) + SLACK;
            // The last job may overdraw by half of itself, and repay that later. More is earned first.
            let has_earned_it = jobs - jobs.floor() > 2.0 * SLACK
                && credit >= (jobs.ceil() - jobs - 0.5).max(0.0) * run_time;
            turn.owed = (jobs.floor() as i64).saturating_add(has_earned_it.into());
            turn.tolerated = turn.owed.max((room(resource, &starved_ahead) - SLACK).ceil() as i64);
            turn.resource = resource;
            turn.is_past_share = room(resource, &[0.0; _]) - jobs < 0.5;
        }
        self.credits.at = input.now;
        self.credits.seconds.extend(credit.map(|credit| (name, credit)));
    }

    /// Why no more blocks are begun for a group that has had all that it is owed.
    pub fn why_not_owed(&self, input: &PlanInput, group: usize) -> PendingReason {
        let Turn { jobs_ahead, resource, is_past_share, .. } = self.turns[group];
        let account = self.shares.account_of(input.snapshot.demand[group].class);
        let Some(name) = self.shares.name(account).filter(|_| is_past_share) else {
            return match jobs_ahead {
                0 => PendingReason::NodesTaken,
                jobs => PendingReason::JobsAhead { jobs },
            };
        };
        let custom =
            || input.snapshot.custom_resources.get(resource - Resources::GPUS - 1).cloned();
        let (unit, per_unit) = match resource {
            Resources::CORES => ("cores".into(), 1.0),
            Resources::MEMORY => ("GiB".into(), 1024.0),
            Resources::GPUS => ("GPUs".into(), 1.0),
            _ => (custom().unwrap_or_default(), 1.0),
        };
        let [used, share] = [&self.shares.used, &self.shares.share]
            .map(|amounts| (amounts[account][resource] / per_unit).round() as u64);
        PendingReason::PastShare { account: name.clone(), resource: unit, used, share }
    }
}

/// Over all of a job's nodes.
pub(crate) fn size_of(demand: &Demand) -> Amounts<f32> {
    demand.request.amounts().map(|amount| amount as f32 * demand.span.nodes as f32)
}

/// Small jobs that are first in line start all the time. If none of these runs, something that
/// polder cannot see keeps them back, and they are in nobody's way.
fn is_stuck(input: &PlanInput, group: usize) -> bool {
    let demand = &input.snapshot.demand[group];
    !input.is_starved[group]
        && input.running.get(demand.class as usize).is_none_or(|usage| usage.jobs == 0)
        && input.now - demand.waiting_since > input.policy.unused_after(input.snapshot.match_period)
}

/// One account's running jobs, the smallest first.
struct Running {
    capacity: Amounts<f32>,
    /// For each class, the size of one job, and what it and all smaller ones have together.
    sums: Vec<(f32, Amounts<f32>)>,
}

impl Running {
    fn new(input: &PlanInput, classes: &[u32], capacity: Amounts<f32>) -> Self {
        let usages = classes
            .iter()
            .map(|class| input.running[*class as usize])
            .filter(|usage| usage.jobs > 0);
        let mut sums: Vec<_> = usages
            .map(|usage| {
                (largest_share(usage.amounts, capacity) / usage.jobs as f32, usage.amounts)
            })
            .collect();
        sums.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut so_far = Amounts::default();
        for (_, amounts) in &mut sums {
            add(&mut so_far, *amounts, 1.0);
            *amounts = so_far;
        }
        Self { capacity, sums }
    }

    fn smaller_than(&self, input: &PlanInput, demand: &Demand) -> Amounts<f32> {
        let size = 0.99 * largest_share(size_of(demand), self.capacity);
        let smaller = self.sums.partition_point(|(other, _)| *other < size);
        let mut amounts = smaller.checked_sub(1).map_or([0.0; _], |last| self.sums[last].1);
        // A running job of several nodes looks like as many small ones.
        if let Some(own) =
            input.running.get(demand.class as usize).filter(|_| demand.has_several_nodes())
        {
            add(&mut amounts, own.amounts, -1.0);
        }
        amounts.map(|amount| amount.max(0.0))
    }
}

fn largest_share(amounts: Amounts<f32>, capacity: Amounts<f32>) -> f32 {
    let shares = amounts
        .iter()
        .zip(capacity)
        .filter(|(_, all)| *all > 0.0)
        .map(|(amount, all)| amount / all);
    shares.fold(0.0, f32::max)
}
