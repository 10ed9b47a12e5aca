//! Finds which ads of the other side each clause accepts, with few evaluations.
//!
//! An evaluation records the attributes that it looked up in either ad. Its result then holds for
//! every pair of ads that define those attributes alike, so one evaluation settles a whole class of
//! ads, and one finished row settles a whole class of the clause's owners.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::column::Column;
use super::population::{Class, NameSet, Partition, Population};
use crate::eval::operators::compare;
use crate::eval::{Arena, Evaluator, Val};
use crate::syntax::{Binary, Node, Step};
use crate::{Ad, Value};

/// A comparison that this many evaluations have not settled is worth a sorted column.
const EVALUATIONS_BEFORE_COLUMN: usize = 4;

pub(super) struct Sieve<'p, 'a> {
    owners: &'p mut Population<'a>,
    others: &'p mut Population<'a>,
    now: i64,
    empty: Ad,
    columns: HashMap<String, Rc<OtherSideColumn>>,
}

/// The ads of the other side that a clause accepts, and the owners for which that is so.
pub(super) struct Row {
    pub accepted: FixedBitSet,
    pub owners: Vec<usize>,
}

/// The values of a reference as an owner without attributes sees them.
struct OtherSideColumn {
    values: Column,
    /// Ads, by the names that an owner must lack for their values to hold for it.
    holds_without: HashMap<NameSet, FixedBitSet>,
}

struct Probe {
    /// `None` for a list, an ad or an evaluation that gave up.
    value: Option<Value>,
    owner_reads: NameSet,
    other_reads: NameSet,
}

impl<'p, 'a> Sieve<'p, 'a> {
    pub fn new(owners: &'p mut Population<'a>, others: &'p mut Population<'a>, now: i64) -> Self {
        Self { owners, others, now, empty: Ad::new(), columns: HashMap::default() }
    }

    pub fn rows(&mut self, clause: &Node, owners: &[usize]) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        let mut known: Vec<(Rc<Partition>, HashMap<usize, usize>)> = Vec::new();
        for &owner in owners {
            let row = known.iter().find_map(|(classes, rows)| rows.get(&classes.class_of[owner]));
            if let Some(&row) = row {
                rows[row].owners.push(owner);
                continue;
            }
            let (accepted, reads) = self.accepted(clause, owner);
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

    /// What the clause accepts for one owner, and the owner's attributes that decided it.
    fn accepted(&mut self, clause: &Node, owner: usize) -> (FixedBitSet, NameSet) {
        let mut pending = self.others.everyone();
        let mut accepted = FixedBitSet::with_capacity(pending.len());
        let mut reads = NameSet::default();
        let mut evaluations = 0;
        while let Some((probe, classes, other)) =
            self.settle_next(clause, Some(owner), &mut pending)
        {
            if probe.value.and_then(|it| it.as_bool()) == Some(true) {
                classes.class(other).add_to(&mut accepted);
            }
            reads.add(&probe.owner_reads);
            evaluations += 1;
            if evaluations == EVALUATIONS_BEFORE_COLUMN
                && let Some((settled, passed)) = self.compare_at_once(clause, owner, &mut reads)
            {
                pending.difference_with(&settled);
                accepted.union_with(&passed);
            }
        }
        (accepted, reads)
    }

    /// Evaluates `node` for the first pending ad, and takes its whole class out of `pending`.
    fn settle_next(
        &mut self,
        node: &Node,
        owner: Option<usize>,
        pending: &mut FixedBitSet,
    ) -> Option<(Probe, Rc<Partition>, usize)> {
        let other = pending.minimum()?;
        let probe = self.probe(node, owner, Some(other));
        let classes = self.others.partition(&probe.other_reads);
        classes.class(other).remove_from(pending);
        Some((probe, classes, other))
    }

    /// For a comparison between a reference into the other ad and something that depends on the
    /// owner alone: the ads for which it is so, and those of them that pass.
    fn compare_at_once(
        &mut self,
        clause: &Node,
        owner: usize,
        reads: &mut NameSet,
    ) -> Option<(FixedBitSet, FixedBitSet)> {
        let Node::Chain(left, rest) = clause else { return None };
        let [(Binary::Compare(comparison), right)] = &**rest else { return None };
        let readings = [(&**left, right, false), (right, &**left, true)];
        readings.into_iter().filter(|it| is_reference(it.0)).find_map(
            |(varying, fixed, swapped)| {
                let probe = self.probe(fixed, Some(owner), None);
                let pivot = Val::scalar(probe.value.as_ref()?)?;
                let pivot_holds =
                    Some(self.others.lacking(&probe.other_reads)).filter(|it| !it.is_clear())?;
                let column = self.column(varying);
                reads.add(&probe.owner_reads);
                let mut settled = FixedBitSet::new();
                for (names, ads) in
                    column.holds_without.iter().filter(|it| self.owners.lacks(owner, it.0))
                {
                    reads.add(names);
                    settled.union_with(ads);
                }
                settled.intersect_with(&pivot_holds);
                let mut passed = column.values.select(pivot, |value| {
                    let (left, right) = if swapped { (pivot, value) } else { (value, pivot) };
                    compare(*comparison, left, right).truth() == Some(true)
                });
                passed.intersect_with(&settled);
                (!settled.is_clear()).then_some((settled, passed))
            },
        )
    }

    fn column(&mut self, reference: &Node) -> Rc<OtherSideColumn> {
        let text = reference.to_string();
        if let Some(known) = self.columns.get(&text) {
            return Rc::clone(known);
        }
        let mut pending = self.others.everyone();
        let size = pending.len();
        let (mut entries, mut holds_without) = (Vec::new(), HashMap::default());
        while let Some((probe, classes, other)) = self.settle_next(reference, None, &mut pending) {
            if let Some(value) = probe.value {
                let class: &Class = classes.class(other);
                let ads = holds_without.entry(probe.owner_reads);
                class.add_to(ads.or_insert_with(|| FixedBitSet::with_capacity(size)));
                entries.push((value, class.members.clone()));
            }
        }
        let column = Rc::new(OtherSideColumn { values: Column::new(entries, size), holds_without });
        self.columns.insert(text, Rc::clone(&column));
        column
    }

    /// Evaluates for one pair. `None` stands for an ad without attributes.
    fn probe(&self, node: &Node, owner: Option<usize>, other: Option<usize>) -> Probe {
        let owner = owner.map_or(&self.empty, |it| &self.owners.ads[it]);
        let other = other.map_or(&self.empty, |it| &self.others.ads[it]);
        let arena = Arena::new(owner, Some(other));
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

/// Only plain references get columns, which keeps their number small.
fn is_reference(node: &Node) -> bool {
    match node.without_parentheses() {
        Node::Path(base, steps) => {
            matches!((&**base, &**steps), (Node::Attribute(_), [Step::Select(_)]))
        }
        other => matches!(other, Node::Attribute(_)),
    }
}
