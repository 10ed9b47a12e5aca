//! One attribute's value in every ad of a side, sorted, so that comparing them all with one value
//! takes a binary search. Without it, `TARGET.Disk >= RequestDisk` would cost jobs times slots.

use std::cmp::Ordering;
use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::outcomes::{Outcomes, Truth};
use crate::Value;
use crate::eval::Val;
use crate::eval::operators::{caseless_order, compare};
use crate::syntax::Comparison;

const CHECKPOINT_EVERY: usize = 128;

pub(super) struct Column {
    /// Sorted by kind, then by value.
    values: Vec<Value>,
    /// The ads of `values[i]` are `ads[starts[i]..starts[i + 1]]`.
    starts: Vec<usize>,
    ads: Vec<usize>,
    /// The sets of the first 0, `CHECKPOINT_EVERY`, ... of `ads`.
    checkpoints: Vec<FixedBitSet>,
}

/// Within each kind but the last, the order is that of the `<` operator.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Int,
    Real,
    Str,
    Unordered,
}

impl Column {
    pub fn new(mut entries: Vec<(Value, Vec<usize>)>, population: usize) -> Self {
        entries.sort_by(|a, b| order(&a.0, &b.0));
        let (mut values, mut starts, mut ads) = (Vec::new(), vec![0], Vec::new());
        for (value, members) in entries {
            values.push(value);
            ads.extend(members);
            starts.push(ads.len());
        }
        let mut so_far = FixedBitSet::with_capacity(population);
        let mut checkpoints = vec![so_far.clone()];
        for chunk in ads.chunks_exact(CHECKPOINT_EVERY) {
            so_far.extend(chunk.iter().copied());
            checkpoints.push(so_far.clone());
        }
        Self { values, starts, ads, checkpoints }
    }

    /// What `test`, which must be a comparison with `pivot`, gives for each ad.
    pub fn outcomes(&self, pivot: Val, test: impl Fn(Val) -> Truth) -> Outcomes {
        let mut outcomes = Outcomes::default();
        let mut try_run = |run: Range<usize>| {
            if let Some(value) = self.values[run.clone()].first().and_then(Val::scalar) {
                self.add(self.starts[run.start]..self.starts[run.end], &mut outcomes[test(value)]);
            }
        };
        let mut start = 0;
        for wanted in [Kind::Int, Kind::Real, Kind::Str] {
            let end = self.values.partition_point(|it| kind(it) <= wanted);
            let first_that_fails = |comparison| {
                let passes = |it: Val| compare(comparison, it, pivot).truth() == Some(true);
                start
                    + self.values[start..end]
                        .partition_point(|it| Val::scalar(it).is_some_and(passes))
            };
            let equal =
                first_that_fails(Comparison::Less)..first_that_fails(Comparison::LessOrEqual);
            try_run(start..equal.start);
            try_run(equal.end..end);
            // `is` tells apart values that `==` does not.
            equal.for_each(|it| try_run(it..it + 1));
            start = end;
        }
        (start..self.values.len()).for_each(|it| try_run(it..it + 1));
        outcomes
    }

    fn add(&self, range: Range<usize>, set: &mut FixedBitSet) {
        set.grow(self.checkpoints[0].len());
        let (first, last) = (range.start.div_ceil(CHECKPOINT_EVERY), range.end / CHECKPOINT_EVERY);
        if first >= last {
            return set.extend(self.ads[range].iter().copied());
        }
        let mut middle = self.checkpoints[last].clone();
        middle.difference_with(&self.checkpoints[first]);
        set.union_with(&middle);
        set.extend(self.ads[range.start..first * CHECKPOINT_EVERY].iter().copied());
        set.extend(self.ads[last * CHECKPOINT_EVERY..range.end].iter().copied());
    }
}

fn kind(value: &Value) -> Kind {
    match value {
        Value::Int(_) => Kind::Int,
        Value::Real(it) if !it.is_nan() => Kind::Real,
        Value::Str(_) => Kind::Str,
        _ => Kind::Unordered,
    }
}

fn order(a: &Value, b: &Value) -> Ordering {
    kind(a).cmp(&kind(b)).then_with(|| match (kind(a), a, b) {
        (Kind::Int, Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Kind::Real, Value::Real(a), Value::Real(b)) => a.total_cmp(b),
        (Kind::Str, Value::Str(a), Value::Str(b)) => caseless_order(a, b),
        _ => Ordering::Equal,
    })
}
