//! The sieve's short cut for a clause that is a comparison, or a list of them joined by `||`.
//!
//! Where one operand depends only on the clause's owner, the other is evaluated once for all
//! owners into a sorted [`Column`], and each owner's row takes a binary search.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::column::Column;
use super::population::{NameSet, Partition};
use super::sieve::{Progress, Sieve};
use crate::Value;
use crate::eval::Val;
use crate::eval::operators::compare;
use crate::syntax::{Binary, Comparison, Node};

/// These bound the time spent on searching columns, and their memory.
const MAX_COLUMNS_OF_OPERAND: usize = 256;
const MAX_VALUES_IN_COLUMNS: usize = 1 << 20;

/// One comparison, with the text of each operand.
pub(super) struct Term<'n> {
    comparison: Comparison,
    operands: [(&'n Node, String); 2],
}

/// The clause's alternatives, or none unless all are comparisons.
pub(super) fn terms(clause: &Node) -> Vec<Term<'_>> {
    let (mut terms, mut pending) = (Vec::new(), vec![clause]);
    while let Some(node) = pending.pop() {
        let Node::Chain(first, rest) = node.without_parentheses() else { return Vec::new() };
        match &**rest {
            [(Binary::Or, _), ..] => {
                pending.extend(rest.iter().rev().map(|it| &it.1).chain([&**first]))
            }
            [(Binary::Compare(comparison), second)] => {
                let operands = [&**first, second].map(|it| (it, it.to_string()));
                terms.push(Term { comparison: *comparison, operands });
            }
            _ => return Vec::new(),
        }
    }
    terms
}

#[derive(Default)]
pub(super) struct Columns {
    by_operand: HashMap<String, Vec<OperandColumn>>,
    values: usize,
}

impl Columns {
    pub fn has_one_for(&self, term: &Term) -> bool {
        term.operands.iter().any(|(_, text)| self.by_operand.contains_key(text))
    }
}

/// An operand's values against ads of the other side.
struct OperandColumn {
    values: Column,
    /// The owner for which they were computed.
    owner: usize,
    /// The ads, by what their values took from the owner, and the owners' classes in that respect.
    parts: Vec<(NameSet, Rc<Partition>, FixedBitSet)>,
}

/// The operand that depends on the owner alone, and the ads against which that is so.
struct Pivot {
    position: usize,
    value: Value,
    holds_against: FixedBitSet,
}

/// The ads for which a term's value is known, and among them those where it is true or an error.
#[derive(Default)]
struct Verdicts {
    known: FixedBitSet,
    passed: FixedBitSet,
    failed: FixedBitSet,
}

impl Sieve<'_, '_> {
    /// Settles what columns can, adding those that are missing if `may_add`.
    pub(super) fn compare_at_once(&mut self, terms: &[Term], row: &mut Progress, may_add: bool) {
        let mut undecided = row.pending.clone();
        for (index, term) in terms.iter().enumerate() {
            let Some(pivot) = self.pivot(term, row) else { return };
            // An error ends an `||`, and so differs from false anywhere but at the end.
            let errors_matter = index + 1 < terms.len();
            let mut verdicts = self.verdicts(term, &pivot, errors_matter, row);
            let mut missing = pivot.holds_against.clone();
            missing.difference_with(&verdicts.known);
            if may_add && !missing.is_disjoint(&undecided) {
                self.add_column(&term.operands[1 - pivot.position], row.owner, missing);
                verdicts = self.verdicts(term, &pivot, errors_matter, row);
            }
            undecided.intersect_with(&verdicts.known);
            verdicts.passed.intersect_with(&undecided);
            verdicts.failed.intersect_with(&undecided);
            row.accepted.union_with(&verdicts.passed);
            for decided in [verdicts.passed, verdicts.failed] {
                row.pending.difference_with(&decided);
                undecided.difference_with(&decided);
            }
        }
        row.pending.difference_with(&undecided);
    }

    fn pivot(&mut self, term: &Term, row: &mut Progress) -> Option<Pivot> {
        let candidates = (0..2).filter_map(|position| {
            let probe = self.probe(term.operands[position].0, row.owner, None);
            let holds_against = self.others.lacking(&probe.other_reads);
            Some((Pivot { position, value: probe.value?, holds_against }, probe.owner_reads))
        });
        let (pivot, names) = candidates.max_by_key(|it| it.0.holds_against.count_ones(..))?;
        row.reads.add(&names);
        Some(pivot).filter(|it| !it.holds_against.is_clear())
    }

    fn verdicts(&self, term: &Term, pivot: &Pivot, errors: bool, row: &mut Progress) -> Verdicts {
        let mut verdicts = Verdicts::default();
        let Some(fixed) = Val::scalar(&pivot.value) else { return verdicts };
        let result = |value: Val| match pivot.position {
            0 => compare(term.comparison, fixed, value),
            _ => compare(term.comparison, value, fixed),
        };
        let columns = self.columns.by_operand.get(&term.operands[1 - pivot.position].1);
        for column in columns.into_iter().flatten() {
            let mut known = FixedBitSet::new();
            for (names, owners, ads) in &column.parts {
                if owners.class_of[row.owner] == owners.class_of[column.owner] {
                    row.reads.add(names);
                    known.union_with(ads);
                }
            }
            known.intersect_with(&pivot.holds_against);
            if known.is_subset(&verdicts.known) {
                continue;
            }
            let select = |wanted: fn(Val) -> bool| {
                &column.values.select(fixed, |it| wanted(result(it))) & &known
            };
            verdicts.passed.union_with(&select(|it| it.truth() == Some(true)));
            if errors {
                verdicts.failed.union_with(&select(|it| it.is_error()));
            }
            verdicts.known.union_with(&known);
        }
        verdicts
    }

    fn add_column(
        &mut self,
        (operand, text): &(&Node, String),
        owner: usize,
        mut ads: FixedBitSet,
    ) {
        if self.columns.values > MAX_VALUES_IN_COLUMNS {
            self.columns = Columns::default();
        }
        if self.columns.by_operand.get(text).is_some_and(|it| it.len() == MAX_COLUMNS_OF_OPERAND) {
            return;
        }
        let size = ads.len();
        let (mut entries, mut parts) = (Vec::new(), HashMap::default());
        while let Some((probe, classes, other)) = self.settle_next(operand, owner, &mut ads) {
            if let Some(value) = probe.value {
                let class = classes.class(other);
                let part = parts.entry(probe.owner_reads);
                class.add_to(part.or_insert_with(|| FixedBitSet::with_capacity(size)));
                self.columns.values += class.members.len();
                entries.push((value, class.members.clone()));
            }
        }
        let with_classes =
            |(names, ads): (NameSet, _)| (names.clone(), self.owners.partition(&names), ads);
        let parts = parts.into_iter().map(with_classes).collect();
        let column = OperandColumn { values: Column::new(entries, size), owner, parts };
        self.columns.by_operand.entry(text.clone()).or_default().push(column);
    }
}
