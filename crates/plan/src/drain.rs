//! How soon a node's running jobs will free a block, and how many cores idle meanwhile.

use polder_model::{Node, Resources, RunningJob, Threshold, Timestamp};

use crate::forecast::{LANES, Lanes, Outlook, over_time};

/// Bounds the work on very large nodes; a block that needs more is counted in coarser steps.
const MAX_STEPS: u32 = 256;
/// Memory and disk come in any amount, so nothing is gained by finer steps than these.
const STEPS_OF_MEMORY: u32 = 32;

/// The expected price of freeing one block.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Estimate {
    pub wait_s: f32,
    pub idle_core_s: f32,
}

impl Estimate {
    /// The whole price, where a second of waiting is worth `wait_price` idle core-seconds.
    pub fn cost(self, wait_price: f32) -> f32 {
        self.idle_core_s + wait_price * self.wait_s
    }

    /// Rounded, for people to read.
    pub fn idle_core_hours(self) -> f64 {
        (f64::from(self.idle_core_s) / 3.6).round() / 1000.0
    }
}

/// A block wanted on a node, after `ahead` has gone to earlier blocks.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub block: Resources,
    pub ahead: Resources,
    /// Jobs that meet this keep their cores for the next wide job, so they free nothing.
    pub wide: Threshold,
    pub filler: Option<Filler>,
}

/// The preemptable jobs that would be vacated rather than waited for.
#[derive(Clone, Copy)]
pub(crate) struct Filler {
    pub started_since: Timestamp,
    pub size: Resources,
    pub lost_core_s: f32,
}

impl Goal {
    fn free(&self, node: &Node) -> Resources {
        node.free + self.filler.map(|filler| filler.size).unwrap_or_default()
    }

    /// The resource that the largest part of the node's jobs must free, that part, and the amount.
    fn shortage(&self, node: &Node) -> (usize, f32, u32) {
        let free = self.free(node);
        let short = self.block + self.ahead - free;
        let mut parts = short.shares_of(node.total - free);
        // Where cores and memory go together, it is cheaper to count cores.
        parts[Resources::CORES] *= 1.05;
        let resource =
            (1..parts.len()).fold(0, |most, at| if parts[at] > parts[most] { at } else { most });
        (resource, short.shares_of(node.total - free)[resource].min(1.0), short.amounts()[resource])
    }

    /// The cores that must still be freed, if each busy core had an equal part of what is short.
    fn cores_short(&self, node: &Node) -> u32 {
        match self.shortage(node) {
            (Resources::CORES, _, cores) => cores,
            (_, part, _) => (part * (node.total - node.free).cores as f32).ceil() as u32,
        }
    }

    fn idle_now(&self, node: &Node) -> f32 {
        node.free.cores as f32 - self.ahead.cores as f32
    }

    fn lost_core_s(&self) -> f32 {
        self.filler.map_or(0.0, |filler| filler.lost_core_s)
    }

    fn frees(&self, job: &RunningJob) -> bool {
        let counts_as_free = job.preemptable.is_some()
            && self.filler.is_some_and(|it| job.started >= it.started_since);
        !self.wide.is_met_by(job.size) && !counts_as_free
    }
}

/// The distribution, at each horizon, of what a node's jobs have freed of the resource that is short.
#[derive(Clone)]
pub(crate) struct Drain {
    /// `freed[n]` is the chance that exactly `n` steps are free; more than it lists is enough.
    freed: Vec<Lanes>,
    /// No more than this many entries of `freed` are above zero.
    reach: usize,
    resource: usize,
    per_step: u32,
    /// A step counts as its part of the node's cores.
    cores_per_step: f32,
    /// Negative where there is room to spare.
    steps_short: i64,
    idle_now: f32,
    /// What stands idle once the block is free, and the chance that the job's other nodes are not.
    others: Option<(f32, Lanes)>,
    lost_core_s: f32,
}

impl Drain {
    /// `backfill` is the most that [`Self::start`] will later be asked to take.
    pub fn new(node: &Node, goal: Goal, outlook: &Outlook, backfill: Resources) -> Self {
        Self::of_resource(goal.shortage(node).0, node, goal, outlook, backfill)
    }

    /// The same, whichever resource is shortest.
    pub fn of_resource(
        resource: usize,
        node: &Node,
        goal: Goal,
        outlook: &Outlook,
        backfill: Resources,
    ) -> Self {
        let short = (goal.block + goal.ahead - goal.free(node)).amounts()[resource];
        let amount = |size: Resources| size.amounts()[resource];
        let span = short.saturating_add(amount(backfill)).max(1);
        let is_countable = resource == Resources::CORES || Resources::DEVICES.contains(&resource);
        let per_step = span.div_ceil(if is_countable { MAX_STEPS } else { STEPS_OF_MEMORY });
        let in_cores = node.total.cores as f32 / amount(node.total).max(1) as f32;
        let mut freed = vec![[0.0; LANES]; span.div_ceil(per_step) as usize];
        freed[0] = [1.0; LANES];
        let mut drain = Self {
            freed,
            reach: 1,
            resource,
            per_step,
            cores_per_step: per_step as f32 * in_cores,
            steps_short: 0,
            idle_now: (amount(node.free) as f32 - amount(goal.ahead) as f32) * in_cores,
            others: None,
            lost_core_s: goal.lost_core_s(),
        };
        let mut can_free = 0;
        for job in node.running.iter().filter(|job| goal.frees(job) && amount(job.size) > 0) {
            can_free += drain.add(job.size, &outlook.ended_by(job));
        }
        let spare = amount(node.free - goal.ahead - goal.block) / per_step;
        drain.steps_short = i64::from(short.div_ceil(per_step)).min(can_free) - i64::from(spare);
        drain
    }

    /// Makes this one node of several, whose others are all ready by each horizon with this chance.
    pub fn beside(self, ready: &Lanes) -> Self {
        let block = self.idle_now + self.steps_short as f32 * self.cores_per_step;
        Self { others: Some((block, ready.map(|chance| 1.0 - chance))), ..self }
    }

    /// Supposes that a job starts now on free room.
    pub fn start(&mut self, size: Resources, ended_by: &Lanes) {
        let steps = self.add(size, ended_by);
        self.steps_short += steps;
        self.idle_now -= steps as f32 * self.cores_per_step;
    }

    /// Supposes that some more cores were free.
    pub fn grant(&mut self, cores: u32) {
        let steps = if self.resource == Resources::CORES { cores / self.per_step } else { 0 };
        self.steps_short -= i64::from(steps);
        self.idle_now += steps as f32 * self.cores_per_step;
    }

    /// Returns the steps that the job frees.
    fn add(&mut self, size: Resources, ended_by: &Lanes) -> i64 {
        let steps = (size.amounts()[self.resource].saturating_add(self.per_step / 2)
            / self.per_step) as usize;
        self.reach = self.reach.saturating_add(steps).min(self.freed.len());
        for total in (0..self.reach).rev() {
            let before = total.checked_sub(steps).map_or([0.0; LANES], |fewer| self.freed[fewer]);
            let chance = &mut self.freed[total];
            for lane in 0..LANES {
                // The tiny term keeps products from becoming subnormal, which is very slow.
                chance[lane] += (before[lane] - chance[lane]) * ended_by[lane] + 1e-20;
            }
        }
        steps as i64
    }

    /// At each horizon, the chance that the block is not free yet, and the cores that then idle.
    fn course(&self) -> (Lanes, Lanes) {
        let (mut waiting, mut idle) = ([0.0; LANES], [0.0; LANES]);
        for (steps, chance) in self.freed.iter().enumerate().take(self.steps_short.max(0) as usize)
        {
            let idle_cores = (self.idle_now + steps as f32 * self.cores_per_step).max(0.0);
            for lane in 0..LANES {
                waiting[lane] += chance[lane];
                idle[lane] += chance[lane] * idle_cores;
            }
        }
        (waiting, idle)
    }

    pub fn ready_by(&self) -> Lanes {
        self.course().0.map(|waiting| (1.0 - waiting).max(0.0))
    }

    pub fn estimate(&self) -> Estimate {
        let (mut waiting, mut idle) = self.course();
        if let Some((block, others_wait)) = &self.others {
            for lane in 0..LANES {
                let waits_for_others = (1.0 - waiting[lane]) * others_wait[lane];
                waiting[lane] += waits_for_others;
                idle[lane] += waits_for_others * block;
            }
        }
        Estimate { wait_s: over_time(&waiting), idle_core_s: over_time(&idle) + self.lost_core_s }
    }
}

/// The mean and variance of the cores that a node's narrow jobs free. It is much cheaper than a
/// [`Drain`], and good enough to pick the few nodes that deserve one.
#[derive(Clone)]
pub(crate) struct Sketch {
    mean: Lanes,
    variance: Lanes,
}

impl Sketch {
    pub fn new<'a>(jobs: impl Iterator<Item = &'a RunningJob>, outlook: &Outlook) -> Self {
        let mut sketch = Self { mean: [0.0; LANES], variance: [0.0; LANES] };
        jobs.for_each(|job| sketch.add(job, outlook));
        sketch
    }

    #[inline]
    pub fn add(&mut self, job: &RunningJob, outlook: &Outlook) {
        let (cores, ended_by) = (job.size.cores as f32, outlook.ended_by(job));
        for ((mean, variance), ended) in self.mean.iter_mut().zip(&mut self.variance).zip(ended_by)
        {
            *mean += cores * ended;
            *variance += cores * cores * ended * (1.0 - ended);
        }
    }

    pub fn estimate(&self, node: &Node, goal: Goal) -> Estimate {
        let short = goal.cores_short(node) as f32;
        if short == 0.0 {
            return Estimate { wait_s: 0.0, idle_core_s: goal.lost_core_s() };
        }
        let idle_now = goal.idle_now(node);
        let (mut waiting, mut idle) = ([0.0; LANES], [0.0; LANES]);
        for lane in 0..LANES {
            // A straight ramp stands in for the normal distribution's curve.
            let deviations = (short - 0.5 - self.mean[lane]) / (self.variance[lane] + 0.01).sqrt();
            waiting[lane] = (0.5 + 0.3 * deviations).clamp(0.0, 1.0);
            idle[lane] = waiting[lane] * (idle_now + self.mean[lane].min(short - 1.0)).max(0.0);
        }
        Estimate { wait_s: over_time(&waiting), idle_core_s: over_time(&idle) + goal.lost_core_s() }
    }
}
