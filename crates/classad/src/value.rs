//! The result of evaluating an expression.

use std::fmt;
use std::sync::Arc;

use crate::Ad;
use crate::syntax::{Printer, Style};

/// A ClassAd value. It displays in ClassAd syntax.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Undefined,
    Error,
    Bool(bool),
    Int(i64),
    Real(f64),
    Str(Arc<str>),
    List(Arc<[Value]>),
    Ad(Ad),
    /// Seconds since 1970, and the zone's offset east of UTC in seconds.
    AbsTime {
        seconds: i64,
        offset: i32,
    },
    /// A span in seconds.
    RelTime(f64),
}

impl Value {
    /// A boolean, or whether a number is not zero, as HTCondor reads a condition.
    pub fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Bool(it) => Some(it),
            _ => self.as_real().map(|it| it != 0.0),
        }
    }

    /// An integer, or a finite real cut towards zero.
    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(it) => Some(it),
            Self::Real(it) if it.is_finite() => Some(it as i64),
            _ => None,
        }
    }

    /// A real or an integer.
    pub fn as_real(&self) -> Option<f64> {
        match *self {
            Self::Int(it) => Some(it as f64),
            Self::Real(it) => Some(it),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(it) = self { Some(it) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(it) = self { Some(it) } else { None }
    }

    pub fn as_ad(&self) -> Option<&Ad> {
        if let Self::Ad(it) = self { Some(it) } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(f, Style::Exact).value(self)
    }
}

impl From<bool> for Value {
    fn from(it: bool) -> Self {
        Self::Bool(it)
    }
}

impl From<i64> for Value {
    fn from(it: i64) -> Self {
        Self::Int(it)
    }
}

impl From<f64> for Value {
    fn from(it: f64) -> Self {
        Self::Real(it)
    }
}

impl From<&str> for Value {
    fn from(it: &str) -> Self {
        Self::Str(it.into())
    }
}
