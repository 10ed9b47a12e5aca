//! Values during an evaluation. They borrow from the ads, so that matching allocates nothing.

use crate::syntax::Node;
use crate::{Ad, Value};

#[derive(Clone, Copy)]
pub(crate) enum Val<'a> {
    Undefined,
    Error,
    Bool(bool),
    Int(i64),
    Real(f64),
    Str(&'a str),
    List(&'a List<'a>),
    Ad(&'a Frame<'a>),
    AbsTime(i64, i32),
    RelTime(f64),
}

/// As in HTCondor, a list's items are evaluated only when they are used.
pub(crate) struct List<'a> {
    pub items: &'a [Node],
    pub home: &'a Frame<'a>,
    /// Made by a function. HTCondor's `is` takes such a list for a type of its own.
    pub computed: bool,
}

impl<'a> List<'a> {
    /// Where to evaluate an item for `user`. HTCondor looks names up from the ad that uses the
    /// list, but an ad written inside the list lies within the list's own.
    pub fn frame_for(&self, item: &Node, user: &'a Frame<'a>) -> &'a Frame<'a> {
        if let Node::Literal(_) = item { self.home } else { user }
    }
}

/// An ad in which names are looked up.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub ad: &'a Ad,
    pub parent: Option<&'a Frame<'a>>,
    /// Which of the match's two ads this is, or lies within.
    pub side: usize,
    /// Whether unscoped names that it lacks are looked up on the other side.
    pub falls_back: bool,
}

impl<'a> Val<'a> {
    /// Borrows any value but a list or an ad.
    pub fn scalar(value: &'a Value) -> Option<Self> {
        Some(match *value {
            Value::Undefined => Self::Undefined,
            Value::Error => Self::Error,
            Value::Bool(it) => Self::Bool(it),
            Value::Int(it) => Self::Int(it),
            Value::Real(it) => Self::Real(it),
            Value::Str(ref it) => Self::Str(it),
            Value::AbsTime { seconds, offset } => Self::AbsTime(seconds, offset),
            Value::RelTime(it) => Self::RelTime(it),
            Value::List(_) | Value::Ad(_) => return None,
        })
    }

    /// The value as a condition.
    pub fn truth(self) -> Option<bool> {
        match self {
            Self::Bool(it) => Some(it),
            Self::Int(it) => Some(it != 0),
            Self::Real(it) => Some(it != 0.0),
            _ => None,
        }
    }

    /// The value as an operand of arithmetic.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Real(it) => Some(it),
            _ => self.whole_number().map(|it| it as f64),
        }
    }

    pub fn whole_number(self) -> Option<i64> {
        match self {
            Self::Bool(it) => Some(it.into()),
            Self::Int(it) => Some(it),
            _ => None,
        }
    }

    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Undefined)
    }

    pub fn is_error(self) -> bool {
        matches!(self, Self::Error)
    }

    /// The result of an operation that cannot use this value: undefined stays undefined.
    pub fn unusable(self) -> Self {
        if self.is_undefined() { Self::Undefined } else { Self::Error }
    }
}
