//! The limits on holds, and how much of each a layout has used.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Hold, HoldPolicy, LimitKind, PendingReason, Reason};

use crate::input::PlanInput;

/// The limit on idle cores, for a farm whose blocks are those of `hold`.
pub(super) fn idle_limit(input: &PlanInput, hold: &Hold) -> u64 {
    IdleLimit::new(input).for_hold(hold)
}

#[derive(Clone, Copy)]
pub(super) struct IdleLimit {
    cores: u64,
    is_default: bool,
}

impl IdleLimit {
    fn new(input: &PlanInput) -> Self {
        let (set, cores) = (input.policy.holds.max_idle_cores, input.snapshot.total_cores());
        let default = HoldPolicy::DEFAULT_IDLE_SHARE.of(cores);
        Self { cores: set.map_or(default, |limit| limit.of(cores)), is_default: set.is_none() }
    }

    pub fn for_hold(self, hold: &Hold) -> u64 {
        self.at_least(always_allowed(hold.block.cores, hold.wide.nodes))
    }

    fn at_least(self, cores: u64) -> u64 {
        if self.is_default { self.cores.max(cores) } else { self.cores }
    }
}

/// However small the farm, the default limit allows all the blocks of one job, and one more.
fn always_allowed(block_cores: u32, nodes: u32) -> u64 {
    u64::from(block_cores) * (u64::from(nodes.max(1)) + 1)
}

/// The limit that a block would overstep.
#[derive(Clone, Copy, Debug)]
pub(super) struct OverLimit {
    limit: LimitKind,
    allowed: u64,
}

impl From<OverLimit> for PendingReason {
    fn from(OverLimit { limit, allowed }: OverLimit) -> PendingReason {
        PendingReason::OverLimit { limit, allowed }
    }
}

impl From<OverLimit> for Reason {
    fn from(OverLimit { limit, allowed }: OverLimit) -> Reason {
        Reason::OverLimit { limit, allowed }
    }
}

/// What one more block takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Expense {
    /// The cores of the job that it is for, which tell one width from another.
    pub cores: u32,
    /// The part of the farm that it gives to wide jobs, in cores.
    pub width: u64,
    /// The cores that it leaves idle now; `None` while it passes from one wide job to the next.
    pub idle: Option<u64>,
    /// The cores that it idles by its size, which the default limit always has room for.
    pub block_cores: u32,
    /// The nodes of its job.
    pub nodes: u32,
    /// A bit for each of `[[holds.limits]]` that covers it.
    pub limits: u64,
    pub held_cores: u64,
    pub is_new_block: bool,
    /// Whether it is free already, so that it will idle no more than it does now.
    pub is_free: bool,
    /// Short jobs fill its cores while devices are awaited, so nothing is set by for those.
    pub is_for_devices: bool,
    /// The devices that it may come to idle, in cores.
    pub idle_devices: u64,
    pub is_new_node: bool,
}

pub(super) struct Budget {
    pub max_idle: IdleLimit,
    pub idle: u64,
    /// Blocks that are gathering are, on average, half idle; that much is set by for each.
    idle_in_flight: u64,
    blocks_in_flight: u32,
    /// The same for the devices of the blocks that await some. They have the limit to themselves.
    devices_in_flight: u64,
    device_blocks_in_flight: u32,
    always_allowed: u64,
    /// For each of `[[holds.limits]]`, the cores that it allows and those held.
    limits: Vec<(u64, u64)>,
    max_nodes: u64,
    nodes: u64,
    max_wide: u64,
    wide: u64,
    wide_by_cores: BTreeMap<u32, u64>,
    /// When the share is used up, one block at a time may still go to each width that has less than
    /// its part. Otherwise a flood of 8-core jobs would shut out every whole-node job.
    widths_past_share: BTreeSet<u32>,
    widths: u64,
}

impl Budget {
    pub fn new(input: &PlanInput) -> Self {
        let policy = &input.policy.holds;
        let cores = input.snapshot.total_cores();
        let mut wide_by_cores = BTreeMap::<u32, u64>::new();
        for node in input.snapshot.nodes.iter().filter(|_| policy.max_wide_share.is_some()) {
            for size in input.starvation.starved_among(node) {
                *wide_by_cores.entry(size.cores).or_default() += input.width(size, node);
            }
        }
        let waiting = input
            .snapshot
            .demand
            .iter()
            .zip(&input.is_starved)
            .filter(|(_, is_starved)| **is_starved);
        let widths: BTreeSet<u32> = waiting
            .map(|(demand, _)| demand.request.cores)
            .chain(wide_by_cores.keys().copied())
            .collect();
        Self {
            max_idle: IdleLimit::new(input),
            idle: 0,
            idle_in_flight: 0,
            blocks_in_flight: 0,
            devices_in_flight: 0,
            device_blocks_in_flight: 0,
            always_allowed: 0,
            limits: policy.limits.iter().map(|limit| (limit.max_cores.of(cores), 0)).collect(),
            max_nodes: policy
                .max_nodes
                .map_or(u64::MAX, |it| it.of(input.snapshot.nodes.len() as u64)),
            nodes: 0,
            max_wide: policy.max_wide_share.map_or(u64::MAX / 4, |share| share.of(cores)),
            wide: wide_by_cores.values().sum(),
            wide_by_cores,
            widths_past_share: BTreeSet::new(),
            widths: widths.len().max(1) as u64,
        }
    }

    pub fn allows(&self, expense: Expense) -> Result<(), OverLimit> {
        if self.wide + expense.width > self.max_wide && !self.evens_out(expense) {
            return Err(self.over_share());
        }
        if expense.is_new_node {
            self.allows_node()?;
        }
        self.allows_held_cores(expense.limits, expense.held_cores)?;
        let Some(idle) = expense.idle else { return Ok(()) };
        let allowed = self.max_idle.cores;
        let idles_too_many_devices = expense.is_new_block
            && expense.idle_devices > 0
            && self.device_blocks_in_flight >= expense.nodes
            && self.devices_in_flight + expense.idle_devices > allowed;
        let within_idle_limit = match (expense.is_new_block, expense.is_free) {
            (true, false) if expense.is_for_devices => {
                self.idle + idle.max(expense.width) <= allowed
            }
            (true, false) => self.idle_in_flight + idle.max(expense.width) <= allowed,
            (true, true) => self.idle + idle <= allowed,
            (false, _) => idle == 0 || self.idle + idle <= allowed,
        };
        let at_least = self.always_allowed.max(always_allowed(expense.block_cores, expense.nodes));
        let is_exempt = self.max_idle.is_default
            && (self.blocks_in_flight <= expense.nodes.max(1) || expense.is_for_devices)
            && self.idle + idle <= self.max_idle.at_least(at_least);
        if (within_idle_limit || is_exempt) && !idles_too_many_devices {
            Ok(())
        } else {
            Err(OverLimit { limit: LimitKind::IdleCores, allowed })
        }
    }

    pub fn allows_held_cores(&self, limits: u64, cores: u64) -> Result<(), OverLimit> {
        let covering =
            self.limits.iter().enumerate().filter(|(position, _)| limits >> position & 1 == 1);
        let mut broken =
            covering.filter(|(_, (allowed, held))| *allowed == 0 || held + cores > *allowed);
        broken.next().map_or(Ok(()), |(_, (allowed, _))| {
            Err(OverLimit { limit: LimitKind::HeldCores, allowed: *allowed })
        })
    }

    pub fn allows_node(&self) -> Result<(), OverLimit> {
        if self.nodes < self.max_nodes {
            Ok(())
        } else {
            Err(OverLimit { limit: LimitKind::HeldNodes, allowed: self.max_nodes })
        }
    }

    fn evens_out(&self, expense: Expense) -> bool {
        // Far past the share, it is the scheduler that favours wide jobs, and not our holds. Then
        // any wider job makes room for this one when it ends.
        let is_far_past = self.wide > self.max_wide + self.max_wide / 2;
        let widest = if is_far_past { u32::MAX } else { expense.cores };
        let has: u64 =
            self.wide_by_cores.range(expense.cores..=widest).map(|(_, cores)| cores).sum();
        let is_first = has == 0 && expense.width <= self.max_wide;
        !self.widths_past_share.contains(&expense.cores)
            && (is_first || has + expense.width <= self.max_wide / self.widths)
    }

    pub fn spend(&mut self, expense: Expense) {
        self.wide += expense.width;
        *self.wide_by_cores.entry(expense.cores).or_default() += expense.width;
        if self.wide > self.max_wide && expense.width > 0 {
            self.widths_past_share.insert(expense.cores);
        }
        self.nodes += u64::from(expense.is_new_node);
        for (position, (_, held)) in self.limits.iter_mut().enumerate() {
            *held += (expense.limits >> position & 1) * expense.held_cores;
        }
        if let Some(idle) = expense.idle {
            self.idle += idle;
            self.idle_in_flight +=
                if expense.is_for_devices { idle } else { idle.max(expense.width / 2) };
            self.blocks_in_flight += 1;
            self.devices_in_flight += expense.idle_devices / 2;
            self.device_blocks_in_flight += u32::from(expense.idle_devices > 0);
            self.always_allowed =
                self.always_allowed.max(always_allowed(expense.block_cores, expense.nodes));
        }
    }

    pub fn spend_node(&mut self) {
        self.nodes += 1;
    }

    pub fn max_wide(&self) -> u64 {
        self.max_wide
    }

    pub fn used_by(&self, cores: u32) -> u64 {
        self.wide_by_cores.get(&cores).copied().unwrap_or(0)
    }

    pub fn over_share(&self) -> OverLimit {
        OverLimit { limit: LimitKind::WideShare, allowed: self.max_wide }
    }
}
