//! Every job against every slot.

use std::{panic, thread};

use fixedbitset::{Block, FixedBitSet};

use super::Side;
use super::population::{full_set, members_by_class, numbered};
use super::sieve::sift;
use crate::{Ad, Budget};

/// From this size on, the two sides' clauses are sifted at the same time.
const ADS_WORTH_A_THREAD: usize = 400;

/// Which slots each job matches, as [`matches`](crate::matches) would say of each pair.
///
/// Jobs and slots are named by their positions in the slices given to [`MatchTable::new`], and a
/// position past the end panics.
#[derive(Clone, Debug)]
pub struct MatchTable {
    class_of_slot: Vec<usize>,
    classes: Vec<Vec<usize>>,
    /// For each job, the classes that it matches.
    matching: Vec<FixedBitSet>,
    too_costly: FixedBitSet,
}

impl MatchTable {
    pub fn new(jobs: &[Ad], slots: &[Ad], now: i64) -> Self {
        Self::within(Budget::unlimited(jobs.len()), jobs, slots, now)
    }

    /// The jobs' clauses and the slots' may each use the whole budget. A job that needs more
    /// [is too costly](Self::is_too_costly), and matches nothing.
    pub fn within(budget: Budget, jobs: &[Ad], slots: &[Ad], now: i64) -> Self {
        // For each owner of clauses, the ads of the other side that they all accept.
        let accepted_by = |side, owners: &[Ad], others: &[Ad]| {
            let (mut accepted, mut budget) =
                (vec![full_set(others.len()); owners.len()], budget.clone());
            sift(side, owners, others, &mut budget, now, |_, row| {
                row.owners.iter().for_each(|owner| accepted[*owner].intersect_with(&row.accepted));
            });
            (accepted, budget)
        };
        let sift_by_jobs = || {
            let (by_job, budget) = accepted_by(Side::Job, jobs, slots);
            (transposed(&by_job, slots.len()), budget)
        };
        let ((wanted, of_jobs), (mut by_slot, of_slots)) = thread::scope(|scope| {
            let helper = (jobs.len() + slots.len() >= ADS_WORTH_A_THREAD)
                .then(|| thread::Builder::new().spawn_scoped(scope, sift_by_jobs).ok())
                .flatten();
            let by_slots = accepted_by(Side::Slot, slots, jobs);
            let by_jobs = match helper {
                Some(helper) => helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                None => sift_by_jobs(),
            };
            (by_jobs, by_slots)
        });
        let too_costly = of_jobs.spent() | of_slots.spent();
        for (column, wanted_by) in by_slot.iter_mut().zip(wanted) {
            column.intersect_with(&wanted_by);
            column.difference_with(&too_costly);
        }
        let class_of_slot = numbered(by_slot.iter());
        let classes = members_by_class(&class_of_slot);
        let columns: Vec<_> =
            classes.iter().map(|class| std::mem::take(&mut by_slot[class[0]])).collect();
        let matching = transposed(&columns, jobs.len());
        Self { class_of_slot, classes, matching, too_costly }
    }

    pub fn is_too_costly(&self, job: usize) -> bool {
        self.too_costly.contains(job)
    }

    pub fn matches(&self, job: usize, slot: usize) -> bool {
        self.matching[job].contains(self.class_of_slot[slot])
    }

    /// How many slots the job matches.
    pub fn count(&self, job: usize) -> usize {
        self.matching_classes(job).map(|class| self.classes[class].len()).sum()
    }

    /// The slots, in classes that match exactly the same jobs, ordered by their first slots.
    pub fn classes(&self) -> &[Vec<usize>] {
        &self.classes
    }

    /// The position of the slot's class in [`classes`](Self::classes).
    pub fn class_of(&self, slot: usize) -> usize {
        self.class_of_slot[slot]
    }

    /// The classes that the job matches, in rising order.
    pub fn matching_classes(&self, job: usize) -> impl Iterator<Item = usize> {
        self.matching[job].ones()
    }
}

/// Turns rows of `width` bits into `width` columns, a square of words at a time.
fn transposed(rows: &[FixedBitSet], width: usize) -> Vec<FixedBitSet> {
    const BITS: usize = Block::BITS as usize;
    let mut columns = vec![FixedBitSet::with_capacity(rows.len()); width];
    for (row_word, rows) in rows.chunks(BITS).enumerate() {
        for (column_word, columns) in columns.chunks_mut(BITS).enumerate() {
            let mut square: [Block; BITS] =
                std::array::from_fn(|it| rows.get(it).map_or(0, |row| row.as_slice()[column_word]));
            // Swaps the two off-diagonal quarters of ever smaller squares.
            let (mut half, mut low_halves) = (BITS / 2, Block::MAX >> (BITS / 2));
            while half > 0 {
                for upper in (0..BITS).filter(|it| it & half == 0) {
                    let differing = ((square[upper] >> half) ^ square[upper + half]) & low_halves;
                    square[upper] ^= differing << half;
                    square[upper + half] ^= differing;
                }
                half /= 2;
                low_halves ^= low_halves << half;
            }
            for (column, word) in columns.iter_mut().zip(square) {
                column.as_mut_slice()[row_word] = word;
            }
        }
    }
    columns
}
