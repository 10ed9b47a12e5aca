//! The sieve's short cut for a comparison.
//!
//! Where one operand depends only on the clause's owner, the other is evaluated once for all
//! owners into a sorted [`Column`], and each owner's row takes a binary search.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::column::Column;
use super::outcomes::{Outcomes, Truth};
use super::population::{NameSet, Partition, Texts};
use super::sieve::{Owner, Sieve};
use crate::Value;
use crate::eval::Val;
use crate::eval::operators::compare;
use crate::syntax::{Comparison, Node};

/// These bound the time spent on searching columns, and their memory.
const MAX_COLUMNS_OF_OPERAND: usize = 256;
const MAX_VALUES_IN_COLUMNS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Columns {
    operands: Texts,
    by_operand: HashMap<usize, Vec<OperandColumn>>,
    values: usize,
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

impl Sieve<'_, '_> {
    /// The outcomes for those of `ads` against which one operand is constant.
    pub(super) fn compare(
        &mut self,
        comparison: Comparison,
        operands: [&Node; 2],
        ads: &FixedBitSet,
        owner: &mut Owner,
    ) -> Outcomes {
        let mut outcomes = Outcomes::default();
        let Some(pivot) = self.pivot(operands, owner) else { return outcomes };
        let Some(fixed) = Val::scalar(&pivot.value) else { return outcomes };
        let test = |value: Val| {
            let (left, right) = if pivot.position == 0 { (fixed, value) } else { (value, fixed) };
            Truth::of(compare(comparison, left, right))
        };
        let index = owner.index;
        let mut missing = pivot.holds_against.clone();
        self.remove_spent(&mut missing);
        let mut apply = |column: &OperandColumn, missing: &mut FixedBitSet| {
            let mut known = FixedBitSet::new();
            for (names, owners, ads) in &column.parts {
                if owners.class_of[index] == owners.class_of[column.owner] {
                    owner.reads.add(names);
                    known.union_with(ads);
                }
            }
            if !known.is_disjoint(missing) {
                outcomes.add(&column.values.outcomes(fixed, test), &(&known & missing));
                missing.difference_with(&known);
            }
        };
        let varying = operands[1 - pivot.position];
        let number = self.columns.operands.number(varying);
        let columns = self.columns.by_operand.entry(number).or_default();
        columns.iter().for_each(|column| apply(column, &mut missing));
        if !missing.is_disjoint(ads) && columns.len() < MAX_COLUMNS_OF_OPERAND {
            let column = self.new_column(varying, index, missing.clone());
            apply(&column, &mut missing);
            if !self.is_spent(index) {
                self.columns.by_operand.entry(number).or_default().push(column);
            }
        }
        outcomes
    }

    fn pivot(&mut self, operands: [&Node; 2], owner: &mut Owner) -> Option<Pivot> {
        let candidates = (0..2).filter_map(|position| {
            let probe = self.probe(operands[position], owner.index, None);
            let holds_against = self.others.lacking(&probe.other_reads);
            Some((Pivot { position, value: probe.value?, holds_against }, probe.owner_reads))
        });
        let (pivot, names) = candidates.max_by_key(|it| it.0.holds_against.count_ones(..))?;
        owner.reads.add(&names);
        Some(pivot).filter(|it| !it.holds_against.is_clear())
    }

    fn new_column(&mut self, operand: &Node, owner: usize, mut ads: FixedBitSet) -> OperandColumn {
        if self.columns.values > MAX_VALUES_IN_COLUMNS {
            (self.columns.by_operand, self.columns.values) = Default::default();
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
        OperandColumn { values: Column::new(entries, size), owner, parts }
    }
}
