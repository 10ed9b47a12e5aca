//! An ad: a set of named expressions.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::BuildHasherDefault;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::name::{Key, Name, StoredHash};
use crate::syntax::{Node, ParseError, Printer, Style};
use crate::{Expr, Value, eval};

pub(crate) type Attributes = IndexMap<Name, Expr, BuildHasherDefault<StoredHash>>;

/// A ClassAd. Names ignore letter case and keep their order. Clones share storage until changed.
#[derive(Clone, Default, PartialEq)]
pub struct Ad(Arc<Attributes>);

impl Ad {
    pub fn new() -> Self {
        Self::default()
    }

    /// Parses `[ Name = expression; ... ]`, the form in which an ad displays.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        match Expr::parse(text)?.node() {
            Node::Literal(Value::Ad(ad)) => Ok(ad.clone()),
            _ => Err(ParseError::Syntax { column: 1, expected: "an ad in square brackets" }),
        }
    }

    /// The attribute's value in a match with `target`, or undefined if this ad lacks it.
    pub fn eval(&self, name: &str, target: Option<&Ad>, now: i64) -> Value {
        self.get(name).map_or(Value::Undefined, |it| eval::evaluate(it.node(), self, target, now))
    }

    pub fn get(&self, name: &str) -> Option<&Expr> {
        self.0.get(&Key(name))
    }

    /// Adds or replaces an attribute.
    pub fn insert(&mut self, name: &str, expr: Expr) {
        let attributes = Arc::make_mut(&mut self.0);
        match attributes.get_mut(&Key(name)) {
            Some(old) => *old = expr,
            None => drop(attributes.insert(Name::new(name), expr)),
        }
    }

    /// Adds or replaces an attribute with a constant.
    pub fn insert_value(&mut self, name: &str, value: impl Into<Value>) {
        self.insert(name, Expr::from(value.into()));
    }

    pub fn remove(&mut self, name: &str) -> Option<Expr> {
        Arc::make_mut(&mut self.0).shift_remove(&Key(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Expr)> {
        self.0.iter().map(|(name, expr)| (name.as_str(), expr))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(Name::as_str)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the two have the same names in the same order, and share every expression that is no
    /// constant, as ads from one answer do. They then name the same attributes. It may miss that.
    pub fn is_shaped_like(&self, other: &Self) -> bool {
        let is_constant =
            |expr: &Expr| expr.as_literal().is_some_and(|value| value.as_ad().is_none());
        self.len() == other.len()
            && self.0.iter().zip(other.0.iter()).all(|((name, own), (other_name, other))| {
                name == other_name
                    && (std::ptr::eq(own.node(), other.node())
                        || is_constant(own) && is_constant(other))
            })
    }

    /// The functions, in lower case, that any attribute calls and this crate lacks.
    pub fn unknown_functions(&self) -> BTreeSet<String> {
        self.0.values().flat_map(Expr::unknown_calls).cloned().collect()
    }

    pub(crate) fn from_attributes(attributes: Attributes) -> Self {
        Self(Arc::new(attributes))
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        &self.0
    }
}

impl fmt::Display for Ad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(f, Style::Exact).ad(self)
    }
}

impl fmt::Debug for Ad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
