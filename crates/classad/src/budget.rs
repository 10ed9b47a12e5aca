//! Bounds the work that jobs' own expressions may cause, so that one user cannot stall the rest.

use std::hash::Hash;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;

use crate::eval::{Arena, Evaluator, Meter};
use crate::{Ad, Value};

// In the evaluator's steps, of which a core does about 70 million a second.
/// What every job may use, whatever else its owner has queued. Ordinary ones need a tenth of it.
const FOR_EACH_JOB: usize = 2_000;
/// Shared equally between the owners, so that several costly ones cannot take all.
const FOR_ALL_OWNERS: usize = 40_000_000;
/// For whoever needs more, in turn.
const COMMON: usize = 80_000_000;
const MOST_OF_COMMON_FOR_AN_OWNER: usize = 20_000_000;
/// Enough to try a pattern on the names of 10,000 nodes, and leaves its owner's other jobs some.
const MOST_FOR_A_JOB: usize = 15_000_000;
/// What it takes to begin an evaluation.
const OVERHEAD: usize = 50;

/// The work that is left for each job, by position. A job that needs more is spent, and from then
/// on no result for it counts.
#[derive(Clone, Debug)]
pub struct Budget {
    jobs: Vec<Job>,
    owners: Vec<Owner>,
    common: usize,
    most_for_a_job: usize,
    spent: FixedBitSet,
}

#[derive(Clone, Copy, Debug)]
struct Job {
    owner: usize,
    used: usize,
}

#[derive(Clone, Copy, Debug)]
struct Owner {
    share: usize,
    /// How much more of the common part it may take.
    of_common: usize,
}

impl Budget {
    /// Takes the owner of each job.
    pub fn new<K: Hash + Eq>(owners: impl IntoIterator<Item = K>) -> Self {
        let mut known = IndexSet::<K, foldhash::fast::RandomState>::default();
        let job = |owner| Job { owner: known.insert_full(owner).0, used: 0 };
        let jobs: Vec<_> = owners.into_iter().map(job).collect();
        let share = (FOR_ALL_OWNERS / known.len().max(1)).min(MOST_OF_COMMON_FOR_AN_OWNER);
        Self {
            spent: FixedBitSet::with_capacity(jobs.len()),
            jobs,
            owners: vec![Owner { share, of_common: MOST_OF_COMMON_FOR_AN_OWNER }; known.len()],
            common: COMMON,
            most_for_a_job: MOST_FOR_A_JOB,
        }
    }

    /// Only the limit on each single evaluation applies.
    pub fn unlimited(jobs: usize) -> Self {
        let owners = vec![Owner { share: usize::MAX / 2, of_common: 0 }];
        Self { owners, most_for_a_job: usize::MAX, ..Self::new(vec![(); jobs]) }
    }

    pub fn is_spent(&self, job: usize) -> bool {
        self.spent.contains(job)
    }

    /// As [`Ad::eval`] for `ad`, at the cost of `job`. It is an error if that is spent.
    pub fn eval(
        &mut self,
        job: usize,
        ad: &Ad,
        name: &str,
        target: Option<&Ad>,
        now: i64,
    ) -> Value {
        let Some(expr) = ad.get(name) else { return Value::Undefined };
        if let Some(value) = expr.as_literal() {
            return value.clone();
        }
        let arena = Arena::new(ad, target);
        let mut evaluator = Evaluator::new(&arena, now);
        evaluator.meter = Some(self.meter(job, 0));
        let value = evaluator.run(expr.node(), 0);
        let value = evaluator.metered(|it| it.export(value));
        self.settle(job, evaluator.meter);
        if evaluator.gave_up() || self.is_spent(job) { Value::Error } else { value }
    }

    pub(crate) fn spent(&self) -> &FixedBitSet {
        &self.spent
    }

    /// For one evaluation, in which the job's ad is on `side`.
    pub(crate) fn meter(&self, job: usize, side: usize) -> Meter {
        Meter::new(side, self.left(job))
    }

    pub(crate) fn settle(&mut self, job: usize, meter: Option<Meter>) {
        let Some(Meter { used: used @ 1.., has_run_out, .. }) = meter else { return };
        self.charge(job, used.saturating_add(OVERHEAD));
        self.spent.set(job, self.is_spent(job) || has_run_out);
    }

    pub(crate) fn charge(&mut self, job: usize, steps: usize) {
        let left = self.left(job);
        self.spent.set(job, self.is_spent(job) || steps > left);
        let (steps, Job { owner, used }) = (steps.min(left), &mut self.jobs[job]);
        let beyond_own = steps.saturating_sub(FOR_EACH_JOB.saturating_sub(*used));
        *used += steps;
        let owner = &mut self.owners[*owner];
        let of_common = beyond_own.saturating_sub(owner.share);
        owner.share -= beyond_own - of_common;
        owner.of_common -= of_common;
        self.common -= of_common;
    }

    fn left(&self, job: usize) -> usize {
        if self.is_spent(job) {
            return 0;
        }
        let Job { owner, used } = self.jobs[job];
        let Owner { share, of_common } = self.owners[owner];
        let all = FOR_EACH_JOB.saturating_sub(used) + share + of_common.min(self.common);
        all.min(self.most_for_a_job - used)
    }
}
