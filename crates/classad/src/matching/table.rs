//! Every job against every slot.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{panic, thread};

use fixedbitset::{Block, FixedBitSet};
use foldhash::HashMap;

use super::clauses;
use super::population::{Population, Texts, full_set, members_by_class, numbered};
use super::sieve::{Row, Sieve};
use crate::Ad;
use crate::syntax::Node;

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
    clauses: Vec<String>,
    /// For each job, those of its clauses that refuse any slots, and how many.
    job_refusals: Vec<Vec<(usize, usize)>>,
    slot_refusals: Vec<SlotRefusal>,
}

/// A clause of `Requirements` that keeps a job from some slots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub clause: String,
    pub side: Side,
    /// How many slots this clause rules out, whether or not others do too.
    pub slots: usize,
}

/// Whose `Requirements` a clause belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Job,
    Slot,
}

/// A clause by which a number of slots each refuse the same jobs.
#[derive(Clone, Debug)]
struct SlotRefusal {
    clause: usize,
    accepted_jobs: FixedBitSet,
    slots: usize,
}

impl MatchTable {
    pub fn new(jobs: &[Ad], slots: &[Ad], now: i64) -> Self {
        let mut texts = Texts::default();
        let [of_jobs, of_slots] = [jobs, slots].map(|ads| shared_clauses(ads, &mut texts));
        let sift_by_jobs = || {
            let mut refusals = vec![Vec::new(); jobs.len()];
            let by_job = sift(&of_jobs, jobs, slots, now, |clause, row| {
                let refused = row.accepted.count_zeroes(..);
                row.owners.iter().for_each(|job| refusals[*job].push((clause, refused)));
            });
            (transposed(&by_job, slots.len()), refusals)
        };
        let mut alike = HashMap::default();
        let ((wanted, job_refusals), mut by_slot) = thread::scope(|scope| {
            let helper = (jobs.len() + slots.len() >= ADS_WORTH_A_THREAD)
                .then(|| thread::Builder::new().spawn_scoped(scope, sift_by_jobs).ok())
                .flatten();
            let by_slot = sift(&of_slots, slots, jobs, now, |clause, row| {
                *alike.entry((clause, row.accepted)).or_default() += row.owners.len();
            });
            let by_jobs = match helper {
                Some(helper) => helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                None => sift_by_jobs(),
            };
            (by_jobs, by_slot)
        });
        let slot_refusals = alike
            .into_iter()
            .map(|((clause, accepted_jobs), slots)| SlotRefusal { clause, accepted_jobs, slots })
            .collect();

        for (column, wanted_by) in by_slot.iter_mut().zip(wanted) {
            column.intersect_with(&wanted_by);
        }
        let class_of_slot = numbered(by_slot.iter());
        let classes = members_by_class(&class_of_slot);
        let columns: Vec<_> =
            classes.iter().map(|it| std::mem::take(&mut by_slot[it[0]])).collect();
        let matching = transposed(&columns, jobs.len());
        let clauses = texts.texts.into_iter().collect();
        Self { class_of_slot, classes, matching, clauses, job_refusals, slot_refusals }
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

    /// The clauses that keep the job from any slot, those that rule out most first.
    pub fn refusals(&self, job: usize) -> Vec<Refusal> {
        let mut counts = BTreeMap::new();
        counts.extend(self.job_refusals[job].iter().map(|&(it, slots)| ((Side::Job, it), slots)));
        for refusal in self.slot_refusals.iter().filter(|it| !it.accepted_jobs.contains(job)) {
            *counts.entry((Side::Slot, refusal.clause)).or_default() += refusal.slots;
        }
        let mut refusals: Vec<_> = counts
            .into_iter()
            .map(|((side, it), slots)| Refusal { clause: self.clauses[it].clone(), side, slots })
            .collect();
        refusals.sort_by_key(|it| Reverse(it.slots));
        refusals
    }
}

/// Each distinct clause by its number, with the ads that have it.
type SharedClauses<'a> = BTreeMap<usize, (&'a Node, Vec<usize>)>;

fn shared_clauses<'a>(ads: &'a [Ad], texts: &mut Texts) -> SharedClauses<'a> {
    let mut shared = SharedClauses::new();
    for (owner, ad) in ads.iter().enumerate() {
        for clause in clauses::of(ad) {
            let (_, owners) = shared.entry(texts.number(clause)).or_insert((clause, Vec::new()));
            owners.extend((owners.last() != Some(&owner)).then_some(owner));
        }
    }
    shared
}

/// For each owner, the others that its clauses accept. Reports each row that refuses any.
fn sift(
    clauses: &SharedClauses,
    owners: &[Ad],
    others: &[Ad],
    now: i64,
    mut refuses: impl FnMut(usize, Row),
) -> Vec<FixedBitSet> {
    let mut accepted = vec![full_set(others.len()); owners.len()];
    let (mut owners, mut others) = (Population::new(owners), Population::new(others));
    let mut sieve = Sieve::new(&mut owners, &mut others, now);
    for (number, (clause, owners)) in clauses {
        for row in sieve.rows(clause, owners).into_iter().filter(|it| !it.accepted.is_full()) {
            row.owners.iter().for_each(|owner| accepted[*owner].intersect_with(&row.accepted));
            refuses(*number, row);
        }
    }
    accepted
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
