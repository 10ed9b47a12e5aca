//! Finds which ads of the other side each clause accepts, with few evaluations.
//!
//! An evaluation records the attributes that it looked up in either ad. Its result then holds for
//! every pair of ads that define those attributes alike, so one evaluation settles a whole class of
//! ads, and one finished row settles a whole class of the clause's owners.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::comparisons::{self, Columns, Term};
use super::population::{NameSet, Partition, Population};
use crate::eval::{Arena, Evaluator, Val};
use crate::syntax::Node;
use crate::{Ad, Value};

/// A comparison that this many evaluations have not settled is worth a sorted column.
const EVALUATIONS_BEFORE_COLUMN: usize = 8;

pub(super) struct Sieve<'p, 'a> {
    pub owners: &'p mut Population<'a>,
    pub others: &'p mut Population<'a>,
    pub columns: Columns,
    now: i64,
    empty: Ad,
}

/// The ads of the other side that a clause accepts, and the owners for which that is so.
pub(super) struct Row {
    pub accepted: FixedBitSet,
    pub owners: Vec<usize>,
}

/// A row in the making.
pub(super) struct Progress {
    pub owner: usize,
    pub accepted: FixedBitSet,
    pub pending: FixedBitSet,
    /// The owner's attributes that have decided it so far.
    pub reads: NameSet,
}

/// The result of one evaluation, and what it depended on.
pub(super) struct Probe {
    /// `None` for a list, an ad or an evaluation that gave up.
    pub value: Option<Value>,
    pub owner_reads: NameSet,
    pub other_reads: NameSet,
}

impl<'p, 'a> Sieve<'p, 'a> {
    pub fn new(owners: &'p mut Population<'a>, others: &'p mut Population<'a>, now: i64) -> Self {
        Self { owners, others, columns: Columns::default(), now, empty: Ad::new() }
    }

    pub fn rows(&mut self, clause: &Node, owners: &[usize]) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        let mut known: Vec<(Rc<Partition>, HashMap<usize, usize>)> = Vec::new();
        let terms = comparisons::terms(clause);
        for &owner in owners {
            let row = known.iter().find_map(|(classes, rows)| rows.get(&classes.class_of[owner]));
            if let Some(&row) = row {
                rows[row].owners.push(owner);
                continue;
            }
            let Progress { accepted, reads, .. } = self.row(clause, &terms, owner);
            if owners.len() > 1 {
                let classes = self.owners.partition(&reads);
                let place = known.iter().position(|it| Rc::ptr_eq(&it.0, &classes));
                let place = place.unwrap_or_else(|| {
                    known.push((Rc::clone(&classes), HashMap::default()));
                    known.len() - 1
                });
                known[place].1.insert(classes.class_of[owner], rows.len());
            }
            rows.push(Row { accepted, owners: vec![owner] });
        }
        rows
    }

    fn row(&mut self, clause: &Node, terms: &[Term], owner: usize) -> Progress {
        let pending = self.others.everyone();
        let accepted = FixedBitSet::with_capacity(pending.len());
        let mut row = Progress { owner, accepted, pending, reads: NameSet::default() };
        if terms.first().is_some_and(|it| self.columns.has_one_for(it)) {
            self.compare_at_once(terms, &mut row, false);
        }
        let mut evaluations = 0;
        while let Some((probe, classes, other)) = self.settle_next(clause, owner, &mut row.pending)
        {
            if probe.value.and_then(|it| it.as_bool()) == Some(true) {
                classes.class(other).add_to(&mut row.accepted);
            }
            row.reads.add(&probe.owner_reads);
            evaluations += 1;
            if evaluations == EVALUATIONS_BEFORE_COLUMN && !terms.is_empty() {
                self.compare_at_once(terms, &mut row, true);
            }
        }
        row
    }

    /// Evaluates `node` for the first pending ad, and takes its whole class out of `pending`.
    pub fn settle_next(
        &mut self,
        node: &Node,
        owner: usize,
        pending: &mut FixedBitSet,
    ) -> Option<(Probe, Rc<Partition>, usize)> {
        let other = pending.minimum()?;
        let probe = self.probe(node, owner, Some(other));
        let classes = self.others.partition(&probe.other_reads);
        classes.class(other).remove_from(pending);
        Some((probe, classes, other))
    }

    /// Evaluates for one pair. `None` stands for an ad without attributes.
    pub fn probe(&self, node: &Node, owner: usize, other: Option<usize>) -> Probe {
        let other = other.map_or(&self.empty, |it| &self.others.ads[it]);
        let arena = Arena::new(&self.owners.ads[owner], Some(other));
        let mut evaluator = Evaluator::new(&arena, self.now);
        evaluator.reads = Some(Default::default());
        let value = match evaluator.run(node, 0) {
            Val::List(_) | Val::Ad(_) => None,
            scalar => Some(evaluator.export(scalar)).filter(|_| !evaluator.gave_up()),
        };
        let [owner_reads, other_reads] = evaluator.reads.unwrap_or_default();
        Probe {
            value,
            owner_reads: self.owners.name_set(&owner_reads),
            other_reads: self.others.name_set(&other_reads),
        }
    }
}
