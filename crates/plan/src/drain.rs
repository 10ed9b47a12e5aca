//! How soon a node's running jobs will free a block, and how many cores idle meanwhile.

use polder_model::{Node, Resources, RunningJob, Threshold, Timestamp};

use crate::forecast::{LANES, Lanes, Outlook, over_time};

/// Bounds the work on very large nodes; a block that needs more is counted in coarser steps.
const MAX_STEPS: u32 = 256;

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
    /// The cores that must still be freed. A shortage of memory, disk or GPUs is turned into
    /// cores by assuming that each busy core uses an equal part.
    fn cores_short(&self, node: &Node) -> u32 {
        let free = node.free + self.filler.map(|it| it.size).unwrap_or_default();
        let (short, used) = (self.block + self.ahead - free, node.total - free);
        let in_cores = |(short, used_of_it): (u32, u32)| {
            (u64::from(short) * u64::from(used.cores)).div_ceil(u64::from(used_of_it.max(1)))
        };
        let most = short.amounts().into_iter().zip(used.amounts()).map(in_cores).max();
        most.unwrap_or(0).min(used.cores.into()) as u32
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

/// The distribution, at each horizon, of the cores that a node's jobs have freed.
#[derive(Clone)]
pub(crate) struct Drain {
    /// `freed[n]` is the chance that exactly `n` steps are free; more than it lists is enough.
    freed: Vec<Lanes>,
    /// No more than this many entries of `freed` are above zero.
    reach: usize,
    cores_per_step: u32,
    cores_short: u32,
    idle_now: f32,
    lost_core_s: f32,
}

impl Drain {
    /// `backfill_cores` is the most that [`Self::start`] will later be asked to take.
    pub fn new(node: &Node, goal: Goal, outlook: &Outlook, backfill_cores: u32) -> Self {
        let freeing = || node.running.iter().filter(|job| goal.frees(job));
        let can_free = freeing().fold(0_u32, |sum, job| sum.saturating_add(job.size.cores));
        let cores_short = goal.cores_short(node).min(can_free);
        let span = cores_short.saturating_add(backfill_cores).max(1);
        let cores_per_step = span.div_ceil(MAX_STEPS);
        let mut freed = vec![[0.0; LANES]; span.div_ceil(cores_per_step) as usize];
        freed[0] = [1.0; LANES];
        let mut drain = Self {
            freed,
            reach: 1,
            cores_per_step,
            cores_short,
            idle_now: goal.idle_now(node),
            lost_core_s: goal.lost_core_s(),
        };
        freeing().for_each(|job| drain.add(job.size.cores, outlook.ended_by(job)));
        drain
    }

    /// Supposes that a job starts now on free cores.
    pub fn start(&mut self, cores: u32, ended_by: &Lanes) {
        self.cores_short = self.cores_short.saturating_add(cores);
        self.idle_now -= cores as f32;
        self.add(cores, ended_by);
    }

    /// Supposes that some more cores were free.
    pub fn grant(&mut self, cores: u32) {
        self.cores_short = self.cores_short.saturating_sub(cores);
        self.idle_now += cores as f32;
    }

    fn add(&mut self, cores: u32, ended_by: &Lanes) {
        let steps = cores.div_ceil(self.cores_per_step).max(1) as usize;
        self.reach = self.reach.saturating_add(steps).min(self.freed.len());
        for total in (0..self.reach).rev() {
            let before = total.checked_sub(steps).map_or([0.0; LANES], |fewer| self.freed[fewer]);
            let chance = &mut self.freed[total];
            for lane in 0..LANES {
                // The tiny term keeps products from becoming subnormal, which is very slow.
                chance[lane] += (before[lane] - chance[lane]) * ended_by[lane] + 1e-20;
            }
        }
    }

    pub fn estimate(&self) -> Estimate {
        let steps_short = self.cores_short.div_ceil(self.cores_per_step) as usize;
        let (mut waiting, mut idle) = ([0.0; LANES], [0.0; LANES]);
        for (steps, chance) in self.freed.iter().enumerate().take(steps_short) {
            let idle_cores = (self.idle_now + steps as f32 * self.cores_per_step as f32).max(0.0);
            for lane in 0..LANES {
                waiting[lane] += chance[lane];
                idle[lane] += chance[lane] * idle_cores;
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
