//! Typed access to the attributes of an ad.

use polder_classad::{Ad, Value};
use polder_model::{Name, Timestamp};

pub(super) trait Fields {
    /// An attribute that depends on neither a match nor the time.
    fn value(&self, name: &str) -> Value;

    fn text(&self, name: &str) -> Option<Name> {
        if let Value::Str(text) = self.value(name) { Some(text) } else { None }
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.value(name).as_int()
    }

    fn time(&self, name: &str) -> Option<Timestamp> {
        self.int(name).map(Timestamp)
    }

    /// A number of things, which is zero if the attribute is missing or negative.
    fn amount(&self, name: &str) -> u64 {
        self.int(name).map_or(0, |number| number.max(0).unsigned_abs())
    }

    fn is_true(&self, name: &str) -> bool {
        self.value(name).as_bool() == Some(true)
    }

    fn text_is(&self, name: &str, expected: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case(expected))
    }
}

impl Fields for Ad {
    fn value(&self, name: &str) -> Value {
        let Some(expr) = self.get(name) else { return Value::Undefined };
        expr.as_literal().cloned().unwrap_or_else(|| expr.eval(self, None, 0))
    }
}

/// A figure from outside, brought within the range of polder's own.
pub(super) fn clamped(number: i64) -> u32 {
    u32::try_from(number.max(0)).unwrap_or(u32::MAX)
}
