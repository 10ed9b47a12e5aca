//! What a condition comes to against each of a set of ads.

use std::ops::{Index, IndexMut};

use fixedbitset::FixedBitSet;

use crate::eval::Val;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Truth {
    True,
    False,
    Undefined,
    /// Also any value that is no condition, such as a string.
    Error,
}

impl Truth {
    pub const ALL: [Self; 4] = [Self::True, Self::False, Self::Undefined, Self::Error];

    pub fn of(value: Val) -> Self {
        match value.truth() {
            Some(true) => Self::True,
            Some(false) => Self::False,
            None if value.is_undefined() => Self::Undefined,
            None => Self::Error,
        }
    }

    pub fn value(self) -> Val<'static> {
        [Val::Bool(true), Val::Bool(false), Val::Undefined, Val::Error][self as usize]
    }
}

/// A set of ads for each [`Truth`]. The sets grow as needed.
#[derive(Default)]
pub(super) struct Outcomes([FixedBitSet; 4]);

impl Outcomes {
    /// Adds those of `other`'s ads that are `among` the given ones.
    pub fn add(&mut self, other: &Self, among: &FixedBitSet) {
        for truth in Truth::ALL {
            self.add_common(truth, &other[truth], among);
        }
    }

    /// Adds the ads that are in both sets.
    pub fn add_common(&mut self, truth: Truth, a: &FixedBitSet, b: &FixedBitSet) {
        if !a.is_disjoint(b) {
            self[truth].union_with(&(a & b));
        }
    }

    pub fn remove_from(&self, ads: &mut FixedBitSet) {
        self.0.iter().for_each(|it| ads.difference_with(it));
    }
}

impl Index<Truth> for Outcomes {
    type Output = FixedBitSet;

    fn index(&self, truth: Truth) -> &FixedBitSet {
        &self.0[truth as usize]
    }
}

impl IndexMut<Truth> for Outcomes {
    fn index_mut(&mut self, truth: Truth) -> &mut FixedBitSet {
        &mut self.0[truth as usize]
    }
}
