//! The planner's inputs for one cycle, with the facts that several passes derive from them.

use std::collections::BTreeMap;

use polder_model::{
    CannotHold, Demand, Node, Policy, Resources, RunningJob, Seconds, Snapshot, Threshold,
    Timestamp,
};

use crate::forecast::{Forecasts, Outlook};
use crate::memory::Memory;

pub(crate) struct PlanInput<'a> {
    pub snapshot: &'a Snapshot,
    pub policy: &'a Policy,
    pub now: Timestamp,
    pub outlook: Outlook<'a>,
    /// For each node, the wide jobs that run there.
    pub wide_jobs: Vec<Vec<&'a RunningJob>>,
    /// For each node, what would be free once every job had ended. A node's disk can fill up, or a
    /// GPU fail, with no job to blame.
    pub attainable: Vec<Resources>,
    /// The cores of running wide jobs, by width.
    pub wide_cores: BTreeMap<u32, u64>,
    /// For each job class, when one of its running wide jobs last started.
    pub last_wide_start: Vec<Timestamp>,
    /// The fewest cores and the least memory of any running or waiting job.
    smallest: Resources,
}

impl<'a> PlanInput<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        forecasts: &'a Forecasts,
        policy: &'a Policy,
        now: Timestamp,
    ) -> Self {
        let waiting = snapshot.demand.iter().map(|demand| demand.request);
        let mut smallest = waiting.fold(Resources::new(u32::MAX, u32::MAX), Resources::least);
        let mut attainable = Vec::with_capacity(snapshot.nodes.len());
        let large_jobs = snapshot.nodes.iter().map(|node| {
            let mut all = node.free;
            let jobs = node.running.iter().inspect(|job| {
                smallest = smallest.least(job.size);
                all += job.size;
            });
            let large = jobs.filter(|job| policy.holds.is_wide(job.size)).collect();
            attainable.push(all.least(node.total));
            large
        });
        let mut wide_jobs: Vec<Vec<&RunningJob>> = large_jobs.collect();
        let mut input = PlanInput {
            snapshot,
            policy,
            now,
            outlook: forecasts.outlook(snapshot, now),
            wide_jobs: Vec::new(),
            attainable,
            wide_cores: BTreeMap::new(),
            last_wide_start: vec![Timestamp::default(); snapshot.job_classes.len()],
            smallest,
        };
        for (node, jobs) in snapshot.nodes.iter().zip(&mut wide_jobs) {
            jobs.retain(|job| input.is_wide(job.size));
            for job in jobs {
                *input.wide_cores.entry(job.size.cores).or_default() += input.width(job.size, node);
                let last =
                    job.class.and_then(|class| input.last_wide_start.get_mut(class as usize));
                if let Some(last) = last {
                    *last = job.started.max(*last);
                }
            }
        }
        input.wide_jobs = wide_jobs;
        input
    }

    /// Only smaller jobs can starve a job, so the farm's smallest jobs are never wide.
    #[inline]
    pub fn is_wide(&self, size: Resources) -> bool {
        let least_memory = self.policy.holds.min_memory.0;
        self.is_wide_by_cores(size)
            || (u64::from(size.memory_mib) >= least_memory
                && u64::from(self.smallest.memory_mib) < least_memory)
    }

    #[inline]
    fn is_wide_by_cores(&self, size: Resources) -> bool {
        size.cores >= self.policy.holds.min_cores && size.cores > self.smallest.cores
    }

    /// The part of the farm that a wide job takes, in cores. For a job that is wide only in
    /// memory, that is the cores whose memory it uses.
    pub fn width(&self, size: Resources, node: &Node) -> u64 {
        if self.is_wide_by_cores(size) {
            return size.cores.into();
        }
        let by_memory = u64::from(size.memory_mib) * u64::from(node.total.cores);
        (by_memory / u64::from(node.total.memory_mib.max(1))).max(size.cores.into())
    }

    /// Which jobs a hold for this request must let in. Memory is part of that only where it is the
    /// harder thing to find, so that jobs of one width can share blocks.
    pub fn threshold(&self, request: Resources, node: &Node) -> Threshold {
        let memory_share = u64::from(request.memory_mib) * u64::from(node.total.cores);
        let core_share = u64::from(request.cores) * u64::from(node.total.memory_mib);
        let by_memory = !self.is_wide_by_cores(request) || memory_share / 2 >= core_share;
        Threshold {
            cores: request.cores,
            memory_mib: if by_memory { request.memory_mib } else { 0 },
            gpus: request.gpus,
            max_cores: Some(request.cores.saturating_mul(2).saturating_sub(1).max(1)),
        }
    }

    /// What a second of waiting by one such job is worth, in idle core-seconds.
    pub fn wait_price(&self, request: Resources, node: &Node) -> f32 {
        self.policy.holds.urgency as f32 * self.width(request, node) as f32
    }

    /// A forecast wait for people to read, if it rests on more than assumption.
    pub fn shown_wait(&self, wait_s: f32) -> Option<Seconds> {
        self.outlook.has_history().then_some(Seconds(wait_s as i64))
    }

    pub fn last_start(&self, demand: &Demand) -> Timestamp {
        self.last_wide_start.get(demand.class as usize).copied().unwrap_or_default()
    }
}

/// Why a node cannot be held now, if so.
pub(crate) fn barrier(
    node: &Node,
    memory: &Memory,
    policy: &Policy,
    now: Timestamp,
) -> Option<CannotHold> {
    if let Some(owner) = node.holder(now).filter(|owner| **owner != policy.owner) {
        return Some(CannotHold::HeldByAnother { owner: owner.clone() });
    }
    if policy.holds.exclude.matches(&node.name) {
        return Some(CannotHold::Excluded);
    }
    let set_aside = || memory.nodes_set_aside.get(&node.name)?.remaining(now);
    let halted = || memory.watch.remaining(now).filter(|_| !memory.holds.contains_key(&node.name));
    node.barrier
        .clone()
        .or_else(|| node.fixed_slot.map(|_| CannotHold::FixedSlots))
        .or_else(|| set_aside().map(|remaining_s| CannotHold::SetAside { remaining_s }))
        .or_else(|| halted().map(|remaining_s| CannotHold::OthersFailed { remaining_s }))
}
