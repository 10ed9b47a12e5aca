//! Finds which ads of the other side each clause accepts, with few evaluations.
//!
//! An evaluation records the attributes that it looked up in either ad. Its result then holds for
//! every pair of ads that define those attributes alike, so one evaluation settles a whole class of
//! ads, and one finished row settles a whole class of the clause's owners.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::column::Column;
use super::population::{NameSet, Partition, Population};
use crate::eval::operators::compare;
use crate::eval::{Arena, Evaluator, Val};
use crate::syntax::{Binary, Comparison, Node};
use crate::{Ad, Value};

/// A comparison that this many evaluations have not settled is worth a sorted column.
const EVALUATIONS_BEFORE_COLUMN: usize = 8;
/// These bound the time spent on searching columns, and their memory.
const MAX_COLUMNS_OF_OPERAND: usize = 256;
const MAX_VALUES_IN_COLUMNS: usize = 1 << 20;

pub(super) struct Sieve<'p, 'a> {
    owners: &'p mut Population<'a>,
    others: &'p mut Population<'a>,
    now: i64,
    empty: Ad,
    /// By the operand's text.
    columns: HashMap<String, Vec<OperandColumn>>,
    values_in_columns: usize,
}

/// The ads of the other side that a clause accepts, and the owners for which that is so.
pub(super) struct Row {
    pub accepted: FixedBitSet,
    pub owners: Vec<usize>,
}

/// An operand's values against ads of the other side.
struct OperandColumn {
    values: Column,
    /// The owner for which they were computed.
    owner: usize,
    /// The ads, by what their values took from the owner, and the owners' classes in that respect.
    parts: Vec<(NameSet, Rc<Partition>, FixedBitSet)>,
}

/// A clause that is one comparison, with the text of each operand.
struct Compared<'n> {
    comparison: Comparison,
    operands: [(&'n Node, String); 2],
}

/// The operand of a comparison that depends on the owner alone, against most ads.
struct Pivot {
    position: usize,
    value: Value,
    holds_against: FixedBitSet,
}

/// A row in the making.
struct Progress {
    accepted: FixedBitSet,
    pending: FixedBitSet,
    /// The owner's attributes that have decided it so far.
    reads: NameSet,
}

struct Probe {
    /// `None` for a list, an ad or an evaluation that gave up.
    value: Option<Value>,
    owner_reads: NameSet,
    other_reads: NameSet,
}

impl<'p, 'a> Sieve<'p, 'a> {
    pub fn new(owners: &'p mut Population<'a>, others: &'p mut Population<'a>, now: i64) -> Self {
        Self {
            owners,
            others,
            now,
            empty: Ad::new(),
            columns: HashMap::default(),
            values_in_columns: 0,
        }
    }

    pub fn rows(&mut self, clause: &Node, owners: &[usize]) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        let mut known: Vec<(Rc<Partition>, HashMap<usize, usize>)> = Vec::new();
        let compared = Compared::of(clause);
        for &owner in owners {
            let row = known.iter().find_map(|(classes, rows)| rows.get(&classes.class_of[owner]));
            if let Some(&row) = row {
                rows[row].owners.push(owner);
                continue;
            }
            let Progress { accepted, reads, .. } = self.row(clause, compared.as_ref(), owner);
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

    fn row(&mut self, clause: &Node, compared: Option<&Compared>, owner: usize) -> Progress {
        let pending = self.others.everyone();
        let accepted = FixedBitSet::with_capacity(pending.len());
        let mut row = Progress { accepted, pending, reads: NameSet::default() };
        let has_column =
            |it: &&Compared| it.operands.iter().any(|it| self.columns.contains_key(&it.1));
        if let Some(compared) = compared.filter(has_column) {
            self.compare_at_once(compared, owner, None, &mut row);
        }
        let uncovered = row.pending.clone();
        let mut evaluations = 0;
        while let Some((probe, classes, other)) = self.settle_next(clause, owner, &mut row.pending)
        {
            if probe.value.and_then(|it| it.as_bool()) == Some(true) {
                classes.class(other).add_to(&mut row.accepted);
            }
            row.reads.add(&probe.owner_reads);
            evaluations += 1;
            if let (EVALUATIONS_BEFORE_COLUMN, Some(compared)) = (evaluations, compared) {
                self.compare_at_once(compared, owner, Some(&uncovered), &mut row);
            }
        }
        row
    }

    /// Evaluates `node` for the first pending ad, and takes its whole class out of `pending`.
    fn settle_next(
        &mut self,
        node: &Node,
        owner: usize,
        pending: &mut FixedBitSet,
    ) -> Option<(Probe, Rc<Partition>, usize)> {
        let other = pending.minimum()?;
        let probe = self.probe(node, owner, &self.others.ads[other]);
        let classes = self.others.partition(&probe.other_reads);
        classes.class(other).remove_from(pending);
        Some((probe, classes, other))
    }

    /// Settles the ads whose operand is in a column, after adding a column for `uncovered`.
    fn compare_at_once(
        &mut self,
        compared: &Compared,
        owner: usize,
        uncovered: Option<&FixedBitSet>,
        row: &mut Progress,
    ) {
        let Some(pivot) = self.pivot(compared, owner, &mut row.reads) else { return };
        let Some(fixed) = Val::scalar(&pivot.value) else { return };
        let (varying, text) = &compared.operands[1 - pivot.position];
        if let Some(uncovered) = uncovered {
            self.add_column(varying, text, owner, uncovered & &pivot.holds_against);
        }
        for column in self.columns.get(text).into_iter().flatten() {
            let mut settled = FixedBitSet::new();
            for (names, owners, ads) in &column.parts {
                if owners.class_of[owner] == owners.class_of[column.owner] {
                    row.reads.add(names);
                    settled.union_with(ads);
                }
            }
            settled.intersect_with(&pivot.holds_against);
            if !settled.is_disjoint(&row.pending) {
                let mut passed = column.values.select(fixed, |value| {
                    let (a, b) = if pivot.position == 0 { (fixed, value) } else { (value, fixed) };
                    compare(compared.comparison, a, b).truth() == Some(true)
                });
                passed.intersect_with(&settled);
                row.accepted.union_with(&passed);
                row.pending.difference_with(&settled);
            }
        }
    }

    fn pivot(&mut self, compared: &Compared, owner: usize, reads: &mut NameSet) -> Option<Pivot> {
        let candidates = (0..2).filter_map(|position| {
            let probe = self.probe(compared.operands[position].0, owner, &self.empty);
            let holds_against = self.others.lacking(&probe.other_reads);
            Some((Pivot { position, value: probe.value?, holds_against }, probe.owner_reads))
        });
        let (pivot, names) = candidates.max_by_key(|it| it.0.holds_against.count_ones(..))?;
        reads.add(&names);
        Some(pivot).filter(|it| !it.holds_against.is_clear())
    }

    fn add_column(&mut self, operand: &Node, text: &str, owner: usize, mut ads: FixedBitSet) {
        if self.values_in_columns > MAX_VALUES_IN_COLUMNS {
            (self.columns, self.values_in_columns) = Default::default();
        }
        if self.columns.get(text).is_some_and(|it| it.len() == MAX_COLUMNS_OF_OPERAND) {
            return;
        }
        let size = ads.len();
        let (mut entries, mut parts) = (Vec::new(), HashMap::default());
        while let Some((probe, classes, other)) = self.settle_next(operand, owner, &mut ads) {
            if let Some(value) = probe.value {
                let class = classes.class(other);
                let part = parts.entry(probe.owner_reads);
                class.add_to(part.or_insert_with(|| FixedBitSet::with_capacity(size)));
                self.values_in_columns += class.members.len();
                entries.push((value, class.members.clone()));
            }
        }
        let with_classes =
            |(names, ads): (NameSet, _)| (names.clone(), self.owners.partition(&names), ads);
        let parts = parts.into_iter().map(with_classes).collect();
        let column = OperandColumn { values: Column::new(entries, size), owner, parts };
        self.columns.entry(text.into()).or_default().push(column);
    }

    fn probe(&self, node: &Node, owner: usize, other: &Ad) -> Probe {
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

impl<'n> Compared<'n> {
    fn of(clause: &'n Node) -> Option<Self> {
        let Node::Chain(left, rest) = clause else { return None };
        let [(Binary::Compare(comparison), right)] = &**rest else { return None };
        Some(Self {
            comparison: *comparison,
            operands: [&**left, right].map(|it| (it, it.to_string())),
        })
    }
}
