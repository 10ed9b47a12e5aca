//! The planner's inputs for one cycle, with the facts that several passes derive from them.

use polder_model::{
    Amounts, CannotHold, Demand, Node, Policy, Resources, RunningJob, Seconds, Snapshot, Threshold,
    Timestamp,
};

use crate::demand::{Starvation, Usage, size_of};
use crate::forecast::{Forecasts, Outlook};
use crate::memory::Memory;

pub(crate) struct PlanInput<'a> {
    pub snapshot: &'a Snapshot,
    pub policy: &'a Policy,
    pub now: Timestamp,
    pub outlook: Outlook<'a>,
    pub starvation: Starvation<'a>,
    /// For each group of demand.
    pub is_starved: Vec<bool>,
    /// For each node, the jobs that a hold could be for: all but the small ones of one core.
    pub large_jobs: Vec<Vec<&'a RunningJob>>,
    /// For each node, what would be free once every job had ended. A node's disk can fill up, or a
    /// GPU fail, with no job to blame.
    pub attainable: Vec<Resources>,
    /// What runs of each job class, and last of none.
    pub running: Vec<Usage>,
    /// For each job class, when one of its running jobs last started.
    pub last_start: Vec<Timestamp>,
}

impl<'a> PlanInput<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        memory: &Memory,
        forecasts: &'a Forecasts,
        policy: &'a Policy,
        now: Timestamp,
    ) -> Self {
        let starvation = Starvation::new(snapshot, memory, &policy.holds);
        let classes = snapshot.job_classes.len();
        let (mut running, mut last_start) =
            (vec![Usage::default(); classes + 1], vec![Timestamp::default(); classes + 1]);
        let (mut large_jobs, mut attainable) = (Vec::new(), Vec::new());
        for node in &snapshot.nodes {
            let (mut all, mut large) = (node.free, Vec::new());
            let small = Resources { cores: 1, ..starvation.small_job(node.class) }
                - Resources::MOST.devices();
            for job in &node.running {
                let class = job.class.map_or(classes, |class| classes.min(class as usize));
                running[class].add(job.size, 1);
                last_start[class] = job.started.max(last_start[class]);
                all += job.size;
                if !job.size.fits_in(small) {
                    large.push(job);
                }
            }
            large_jobs.push(large);
            attainable.push(all.least(node.total));
        }
        last_start.pop();
        PlanInput {
            snapshot,
            policy,
            now,
            outlook: forecasts.outlook(snapshot, now),
            is_starved: snapshot.demand.iter().map(|demand| starvation.starves(demand)).collect(),
            starvation,
            large_jobs,
            attainable,
            running,
            last_start,
        }
    }

    /// The cores that a job keeps from others: its own, or those whose memory it takes if it has one core.
    pub fn width(&self, size: Resources, node: &Node) -> u64 {
        let by_memory = size.shares_of(node.total)[Resources::MEMORY] * node.total.cores as f32;
        if size.cores > 1 { size.cores.into() } else { (by_memory as u64).max(1) }
    }

    /// Which jobs a hold for this request must let in. It names only what is hard to find, so that
    /// jobs which are alike in that can share blocks.
    pub fn threshold(&self, request: Resources, nodes: u32, node: &Node) -> Threshold {
        let shares = request.shares_of(node.total);
        let devices = shares[Resources::DEVICES].iter().copied().fold(0.0, f32::max);
        let by_cores = nodes > 1 || !request.has_devices() || shares[Resources::CORES] > devices;
        let lacks = self.starvation.lacks(request, node.class);
        let is_otherwise_wide = nodes > 1 || request.has_devices() || lacks[Resources::CORES];
        let if_hard = |resource: usize| match is_otherwise_wide {
            true if shares[resource] < 2.0 * devices.max(shares[Resources::CORES]) => 0,
            false if !lacks[resource] => 0,
            _ => request.amounts()[resource],
        };
        let least = Resources {
            cores: if by_cores { request.cores } else { 0 },
            memory_mib: if_hard(Resources::MEMORY),
            disk_mib: if lacks[Resources::DISK] { if_hard(Resources::DISK) } else { 0 },
            ..request
        };
        let max_cores = by_cores.then(|| request.cores.saturating_mul(2).saturating_sub(1).max(1));
        Threshold { least, max_cores, nodes, has_small_parts: nodes > 1 && !lacks.contains(&true) }
    }

    /// The same for one of these jobs.
    pub fn threshold_for(&self, demand: &Demand, node: &Node) -> Threshold {
        self.threshold(demand.request_on(node), demand.span.nodes, node)
    }

    /// What a second of waiting by one such job is worth, in idle core-seconds. A device counts as
    /// its part of the node's cores.
    pub fn wait_price(&self, request: Resources, node: &Node) -> f32 {
        let devices =
            request.shares_of(node.total)[Resources::DEVICES].iter().copied().fold(0.0, f32::max);
        self.policy.holds.urgency as f32
            * (self.width(request, node) as f32).max(devices * node.total.cores as f32)
    }

    /// A forecast wait for people to read, if it rests on more than assumption.
    pub fn shown_wait(&self, wait_s: f32) -> Option<Seconds> {
        self.outlook.has_history().then_some(Seconds(wait_s as i64))
    }

    /// What the waiting jobs that match some node ask for, all together.
    pub fn waiting(&self) -> Amounts<f32> {
        let groups = self.snapshot.demand.iter().filter(|demand| !demand.fits.is_empty());
        groups.fold(Amounts::default(), |sums, demand| {
            let size = size_of(demand);
            std::array::from_fn(|resource| sums[resource] + demand.count as f32 * size[resource])
        })
    }

    pub fn last_start(&self, demand: &Demand) -> Timestamp {
        self.last_start.get(demand.class as usize).copied().unwrap_or_default()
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
