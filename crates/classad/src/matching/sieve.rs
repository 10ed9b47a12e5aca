//! Finds which ads of the other side each clause accepts, with few evaluations.
//!
//! An evaluation records the attributes that it looked up in either ad. Its result then holds for
//! every pair of ads that define those attributes alike, so one evaluation settles a whole class of
//! ads, and one finished row settles a whole class of the clause's owners.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::comparisons::Columns;
use super::outcomes::{Outcomes, Truth};
use super::population::{NameSet, Partition, Population, Texts};
use super::{Side, clauses};
use crate::eval::{Arena, Evaluator, Val};
use crate::syntax::Node;
use crate::{Ad, Budget, Value};

/// A condition that this many evaluations have not settled is hard, and is taken apart.
const EVALUATIONS_BEFORE_HARD: usize = 8;

/// Reports each row that refuses any ad, for every clause of the `owners`, which are of `side`.
/// The rows say nothing true of jobs that are spent.
pub(super) fn sift(
    side: Side,
    owners: &[Ad],
    others: &[Ad],
    budget: &mut Budget,
    now: i64,
    mut refuses: impl FnMut(&Node, Row),
) {
    let (mut texts, mut shared) = (Texts::default(), BTreeMap::new());
    for (owner, ad) in owners.iter().enumerate() {
        for clause in clauses::of(ad) {
            let (_, owners) = shared.entry(texts.number(clause)).or_insert((clause, Vec::new()));
            owners.extend((owners.last() != Some(&owner)).then_some(owner));
        }
    }
    let mut sieve = Sieve {
        owners: &mut Population::new(owners),
        others: &mut Population::new(others),
        columns: Columns::default(),
        hard: HashMap::default(),
        is_shared: false,
        side,
        budget,
        now,
        empty: Ad::new(),
    };
    for (clause, owners) in shared.into_values() {
        let rows = sieve.rows(clause, &owners).into_iter();
        rows.filter(|row| !row.accepted.is_full()).for_each(|row| refuses(clause, row));
    }
}

pub(super) struct Sieve<'p, 'a> {
    pub owners: &'p mut Population<'a>,
    pub others: &'p mut Population<'a>,
    pub columns: Columns,
    /// The hard parts of the current clause, each with the outcomes that had to be evaluated.
    hard: HashMap<*const Node, ByOwnerClass<Outcomes>>,
    /// Whether the current clause has several owners, so that results are worth keeping.
    is_shared: bool,
    /// That of the owners.
    side: Side,
    budget: &'p mut Budget,
    now: i64,
    empty: Ad,
}

/// The ads of the other side that a clause accepts, and the owners for which that is so.
pub(super) struct Row {
    pub accepted: FixedBitSet,
    pub owners: Vec<usize>,
    /// An ad against which the clause is undefined.
    pub first_undefined: Option<usize>,
}

/// The ad whose row is in the making.
pub(super) struct Owner {
    pub index: usize,
    /// Its attributes that have decided the row so far.
    pub reads: NameSet,
    /// How far into the clause the sieve has gone.
    pub depth: usize,
    /// How many of its attributes the sieve has gone into.
    pub followed: usize,
}

/// Results that hold for every owner that agrees, on certain names, with the one that got them.
#[derive(Default)]
struct ByOwnerClass<T>(HashMap<NameSet, (Rc<Partition>, HashMap<usize, T>)>);

impl<T: Default> ByOwnerClass<T> {
    fn of(&self, owner: usize) -> impl Iterator<Item = (&NameSet, &T)> {
        self.0.iter().filter_map(move |(names, (classes, results))| {
            Some((names, results.get(&classes.class_of[owner])?))
        })
    }

    fn entry(&mut self, owners: &mut Population, owner: usize, names: NameSet) -> &mut T {
        let (classes, results) =
            self.0.entry(names).or_insert_with_key(|it| (owners.partition(it), HashMap::default()));
        results.entry(classes.class_of[owner]).or_default()
    }
}

/// The result of one evaluation, and what it depended on.
pub(super) struct Probe {
    /// `None` for a list, an ad or an evaluation that gave up.
    pub value: Option<Value>,
    pub owner_reads: NameSet,
    pub other_reads: NameSet,
}

impl Probe {
    fn truth(&self) -> Truth {
        self.value.as_ref().and_then(Val::scalar).map_or(Truth::Error, Truth::of)
    }
}

impl Sieve<'_, '_> {
    fn rows(&mut self, clause: &Node, owners: &[usize]) -> Vec<Row> {
        (self.hard, self.is_shared) = (HashMap::default(), owners.len() > 1);
        let (mut rows, mut known) = (Vec::<Row>::new(), ByOwnerClass::<usize>::default());
        for &index in owners {
            if self.is_spent(index) {
                continue;
            }
            if let Some((_, &row)) = known.of(index).next() {
                rows[row].owners.push(index);
                continue;
            }
            let mut owner = Owner { index, reads: NameSet::default(), depth: 0, followed: 0 };
            let mut outcomes = self.outcomes(clause, self.others.everyone(), &mut owner);
            let mut accepted = std::mem::take(&mut outcomes[Truth::True]);
            accepted.grow(self.others.ads.len());
            if self.is_shared && !self.is_spent(index) {
                *known.entry(self.owners, index, owner.reads) = rows.len();
            }
            let first_undefined = outcomes[Truth::Undefined].minimum();
            rows.push(Row { accepted, owners: vec![index], first_undefined });
            if self.side == Side::Job {
                self.budget.charge(index, self.owners.take_work() + self.others.take_work());
            }
        }
        rows
    }

    pub fn is_spent(&self, owner: usize) -> bool {
        self.side == Side::Job && self.budget.is_spent(owner)
    }

    /// Takes the jobs that are spent out of a set of the other side's ads.
    pub fn remove_spent(&self, others: &mut FixedBitSet) {
        if self.side == Side::Slot {
            others.difference_with(self.budget.spent());
        }
    }

    /// What a condition comes to against the `pending` ads, and perhaps against more.
    pub fn outcomes(
        &mut self,
        node: &Node,
        mut pending: FixedBitSet,
        owner: &mut Owner,
    ) -> Outcomes {
        let node = node.without_parentheses();
        let key = std::ptr::from_ref(node);
        let mut outcomes = Outcomes::default();
        for _ in 0..if self.hard.contains_key(&key) { 0 } else { EVALUATIONS_BEFORE_HARD } {
            let Some((probe, classes, other)) = self.settle_next(node, owner.index, &mut pending)
            else {
                return outcomes;
            };
            classes.class(other).add_to(&mut outcomes[probe.truth()]);
            owner.reads.add(&probe.owner_reads);
        }
        for (names, known) in self.hard.entry(key).or_default().of(owner.index) {
            owner.reads.add(names);
            outcomes.add(known, &pending);
            known.remove_from(&mut pending);
        }
        if !pending.is_clear() {
            let parts = self.by_parts(node, &pending, owner);
            outcomes.add(&parts, &pending);
            parts.remove_from(&mut pending);
        }
        while let Some((probe, classes, other)) = self.settle_next(node, owner.index, &mut pending)
        {
            let (class, truth) = (classes.class(other), probe.truth());
            class.add_to(&mut outcomes[truth]);
            owner.reads.add(&probe.owner_reads);
            if self.is_shared {
                let known = self.hard.entry(key).or_default();
                class.add_to(&mut known.entry(self.owners, owner.index, probe.owner_reads)[truth]);
            }
        }
        outcomes
    }

    /// Evaluates `node` for the first pending ad, and takes its whole class out of `pending`.
    pub fn settle_next(
        &mut self,
        node: &Node,
        owner: usize,
        pending: &mut FixedBitSet,
    ) -> Option<(Probe, Rc<Partition>, usize)> {
        while !self.is_spent(owner) {
            let other = pending.minimum()?;
            let job = if self.side == Side::Job { owner } else { other };
            let probe = (!self.budget.is_spent(job)).then(|| self.probe(node, owner, Some(other)));
            // What was cut short says nothing of the rest of the class.
            let Some(probe) = probe.filter(|_| !self.budget.is_spent(job)) else {
                self.remove_spent(pending);
                continue;
            };
            let classes = self.others.partition(&probe.other_reads);
            classes.class(other).remove_from(pending);
            return Some((probe, classes, other));
        }
        None
    }

    /// Evaluates for one pair. `None` stands for an ad without attributes.
    pub fn probe(&mut self, node: &Node, owner: usize, other: Option<usize>) -> Probe {
        let job = if self.side == Side::Job { Some(owner) } else { other };
        let other = other.map_or(&self.empty, |it| &self.others.ads[it]);
        let arena = Arena::new(&self.owners.ads[owner], Some(other));
        let mut evaluator = Evaluator::new(&arena, self.now);
        evaluator.reads = Some(Default::default());
        evaluator.meter = job.map(|job| self.budget.meter(job, self.side as usize));
        let value = match evaluator.run(node, 0) {
            Val::List(_) | Val::Ad(_) => None,
            scalar => Some(evaluator.export(scalar)).filter(|_| !evaluator.gave_up()),
        };
        job.into_iter().for_each(|job| self.budget.settle(job, evaluator.meter));
        let [owner_reads, other_reads] = evaluator.reads.unwrap_or_default();
        Probe {
            value,
            owner_reads: self.owners.name_set(&owner_reads),
            other_reads: self.others.name_set(&other_reads),
        }
    }
}
