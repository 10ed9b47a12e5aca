//! A short cut for JSON arrays of constants, such as a slot's `Child*` lists, which make up most of
//! a large pool's ads.

use std::sync::Arc;

use foldhash::HashSet;

use crate::Value;
use crate::syntax::{MAX_EXPRESSION_BYTES, Node};

/// Any integer this long fits in 64 bits.
const MAX_DIGITS: usize = 18;
/// These bound the memory of the shared strings.
const MAX_SHARED_STRINGS: usize = 1 << 16;
const MAX_SHARED_STRING_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct PlainLists {
    /// A few users and groups fill the lists of thousands of slots.
    strings: HashSet<Arc<str>>,
    items: Vec<Node>,
}

impl PlainLists {
    /// Reads valid JSON if it is an array of only integers, nulls and strings without escapes.
    pub fn read(&mut self, json: &str) -> Option<Node> {
        let mut rest = json.strip_prefix('[').filter(|_| json.len() <= MAX_EXPRESSION_BYTES)?;
        if memchr::memchr(b'\\', json.as_bytes()).is_some() {
            return None;
        }
        self.items.clear();
        loop {
            rest = rest.trim_ascii_start();
            let (value, length) = match rest.as_bytes() {
                [b']'] => return Some(Node::List(self.items.drain(..).collect())),
                [b'"', text @ ..] => {
                    let length = memchr::memchr(b'"', text)?;
                    (Value::Str(self.shared(&rest[1..=length])), length + 2)
                }
                [b'n', ..] => (Value::Undefined, "null".len()),
                other => integer(other)?,
            };
            self.items.push(Node::Literal(value));
            rest = rest.get(length..)?.trim_ascii_start();
            // Anything else, such as a real's fraction, is refused as the start of the next item.
            rest = rest.strip_prefix(',').unwrap_or(rest);
        }
    }

    fn shared(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.strings.get(text) {
            return Arc::clone(known);
        }
        if self.strings.len() == MAX_SHARED_STRINGS {
            self.strings.clear();
        }
        let new = Arc::from(text);
        self.strings.extend((text.len() <= MAX_SHARED_STRING_BYTES).then(|| Arc::clone(&new)));
        new
    }
}

/// The integer at the start, and its length.
fn integer(text: &[u8]) -> Option<(Value, usize)> {
    let (sign, start) = if text.starts_with(b"-") { (-1, 1) } else { (1, 0) };
    let (mut number, mut digits) = (0, 0);
    for digit in text[start..].iter().take_while(|it| it.is_ascii_digit()) {
        if digits == MAX_DIGITS {
            return None;
        }
        (number, digits) = (number * 10 + i64::from(digit - b'0'), digits + 1);
    }
    (digits > 0).then_some((Value::Int(sign * number), start + digits))
}
