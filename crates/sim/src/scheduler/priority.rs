//! Slurm's multifactor priority, and its main scheduler, which starts jobs strictly in that order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use polder_model::{Seconds, System, Timestamp, Weights};

use crate::Setup;
use crate::site::{Event, GroupKey, Queued, Site};

/// Slurm's `PriorityMaxAge`, `PriorityCalcPeriod` and `batch_sched_delay`.
const FULL_AGE: Seconds = Seconds::days(7);
const RECALCULATED_AFTER: Seconds = Seconds::minutes(5);
const BETWEEN_MAIN_PASSES: Seconds = Seconds(3);

/// All waiting jobs age alike, so the other factors count as a head start in seconds.
pub(crate) struct Priorities {
    pub weights: Weights,
    farm_cores: f64,
    /// For each account, from 1 for one that has used nothing towards 0.
    fair_shares: Vec<f64>,
    calculated_at: Option<Timestamp>,
}

/// Lower is served sooner. It ends in the job's id.
pub(super) type Turn = (Reverse<u32>, i64, u64);

impl Priorities {
    pub fn new(setup: &Setup) -> Self {
        let (weights, farm_cores) = (setup.scheduler.weights, setup.farm.cores() as f64);
        Self { weights, farm_cores, fair_shares: Vec::new(), calculated_at: None }
    }

    fn head_start(&self, key: GroupKey) -> i64 {
        let Weights { fair_share, job_size, .. } = self.weights;
        let share = self.fair_shares.get(key.account as usize).copied().unwrap_or(1.0);
        let size = f64::from(key.request.total.cores) / self.farm_cores;
        let weighted = f64::from(fair_share) * share + f64::from(job_size) * size;
        (weighted / self.per_second()) as i64
    }

    /// Slurm's own number for a job of this age, head start included. polder takes users' shares
    /// to be in proportion to it, so its origin matters as well as its order.
    fn weighted(&self, age_s: i64) -> u32 {
        ((age_s as f64 * self.per_second()) as u32).max(1)
    }

    fn per_second(&self) -> f64 {
        f64::from(self.weights.age).max(1e-3) / FULL_AGE.0 as f64
    }
}

impl Site<'_> {
    /// Slurm's main scheduler runs soon after each submission and each job's end.
    pub fn ask_for_scheduling(&mut self) {
        let (last, seen) = self.scheduling.main_pass;
        if seen != self.changes && seen != u64::MAX && !self.queue.is_empty() {
            let pause = BETWEEN_MAIN_PASSES.min(Seconds(self.setup.scheduler.cycle.0 / 4));
            let at = self.now.max(last + pause);
            self.scheduling.main_pass = (at, u64::MAX);
            self.expect(at, Event::Schedule);
        }
    }

    /// Starts jobs until the first that must wait.
    pub fn start_in_order(&mut self) {
        let mut open = self.open_workers();
        if !open.is_empty() {
            self.serve_holds();
            let mut turns = self.first_turns();
            while let Some(Reverse(((.., id), key))) = turns.pop() {
                if !self.is_within_quota(key) {
                    continue;
                }
                let Some(nodes) = self.place(key, open.iter().copied()) else { break };
                self.start(key, id, &nodes);
                open.retain(|index| self.workers[*index].free.cores > 0);
                self.sort_for_filling(&mut open);
                turns.extend(
                    self.queue.get(key, 0).map(|next| Reverse((self.turn_of(key, next), key))),
                );
            }
        }
        self.scheduling.main_pass = (self.now, self.changes);
    }

    /// polder puts a waiting wide job into each hold's reservation, and Slurm serves those first.
    fn serve_holds(&mut self) {
        for index in 0..self.workers.len() {
            let worker = &self.workers[index];
            let Some(hold) =
                worker.hold_at(self.now).filter(|hold| hold.block.fits_in(worker.free))
            else {
                continue;
            };
            let is_served = |key: GroupKey| {
                key.request.nodes == hold.wide.nodes
                    && hold.wide.lets_in(key.request.part(0), true)
                    && self.is_within_quota(key)
                    && self.takes(index, key, worker.free)
            };
            let served = self.queue.groups().filter(|(key, _)| is_served(*key));
            let first = served.map(|(key, group)| (self.turn_of(key, &group[0]), key)).min();
            let Some(((.., id), key)) = first.filter(|_| self.is_usable(index)) else { continue };
            let others = self.open_workers().into_iter().filter(|other| *other != index);
            if let Some(nodes) = self.place(key, std::iter::once(index).chain(others)) {
                self.start(key, id, &nodes);
            }
        }
    }

    /// The turn of each group's first job.
    pub(super) fn first_turns(&mut self) -> BinaryHeap<Reverse<(Turn, GroupKey)>> {
        self.recalculate_fair_shares();
        self.queue
            .groups()
            .map(|(key, group)| Reverse((self.turn_of(key, &group[0]), key)))
            .collect()
    }

    pub(super) fn turn_of(&self, key: GroupKey, queued: &Queued) -> Turn {
        let head_start = self.scheduling.priorities.head_start(key);
        (self.width_first(key), queued.job.submitted.0.saturating_sub(head_start), queued.id)
    }

    /// As the scheduler would show it, where larger is sooner and equals go by age.
    pub fn job_priority(&self, key: GroupKey, queued: &Queued) -> i64 {
        let (Reverse(width), turn, _) = self.turn_of(key, queued);
        let weighted = match self.system() {
            System::Htcondor => 0,
            System::Slurm => self.scheduling.priorities.weighted(self.now.0.saturating_sub(turn)),
        };
        (i64::from(width) << 40) + i64::from(weighted)
    }

    /// The classic formula: a half for each share's worth of recent use.
    fn recalculate_fair_shares(&mut self) {
        let (shares, priorities) = (&self.scheduling.shares, &mut self.scheduling.priorities);
        let is_fresh =
            priorities.calculated_at.is_some_and(|at| self.now - at < RECALCULATED_AFTER);
        if priorities.weights.fair_share == 0 || is_fresh {
            return;
        }
        let usages: Vec<f64> =
            (0..shares.accounts.len()).map(|account| shares.usage(account, self.now)).collect();
        let all_usage = usages.iter().sum::<f64>().max(1e-9);
        let all_shares: f64 = shares.accounts.iter().map(|account| 1.0 / account.factor).sum();
        let factors = usages
            .iter()
            .zip(&shares.accounts)
            .map(|(usage, account)| (-usage / all_usage * all_shares * account.factor).exp2());
        (priorities.fair_shares, priorities.calculated_at) = (factors.collect(), Some(self.now));
    }
}
