//! Assembles ads, sharing each name and expression among all the ads that spell it alike.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::Problem;
use super::plain::PlainLists;
use crate::ad::Attributes;
use crate::name::{Key, Name};
use crate::syntax::{Node, ParseError};
use crate::{Ad, Expr, Value};

const MAX_PROBLEMS: usize = 10_000;
/// The tables start afresh at this size, so that an endless file takes bounded memory.
const MAX_SHARED_BYTES: usize = 32 << 20;
/// Roughly what an entry takes beside its text.
const ENTRY_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Builder {
    wanted: Option<IndexSet<Name, foldhash::fast::RandomState>>,
    /// Holds `None` for a name that is not wanted.
    names: HashMap<Box<[u8]>, Option<Name>>,
    expressions: HashMap<Box<[u8]>, Expr>,
    /// The hashes of the plain lists met so far. Most are met once, and are not worth keeping.
    seen_lists: HashSet<u64>,
    plain_lists: PlainLists,
    shared_bytes: usize,
    attributes: Vec<(Name, Expr)>,
    first_line: usize,
    problems: Vec<Problem>,
}

impl Builder {
    pub fn keep_only<S: AsRef<str>>(&mut self, names: impl IntoIterator<Item = S>) {
        self.wanted = Some(names.into_iter().map(|name| Name::new(name.as_ref())).collect());
        self.names.clear();
    }

    pub fn begin(&mut self, line: usize) {
        self.first_line = line;
    }

    /// The name, if the attribute is wanted.
    pub fn name(&mut self, bytes: &[u8]) -> Option<Name> {
        if let Some(known) = self.names.get(bytes) {
            return known.clone();
        }
        let text = String::from_utf8_lossy(bytes);
        let is_wanted = self.wanted.as_ref().is_none_or(|it| it.contains(&Key(&text)));
        let name = is_wanted.then(|| Name::new(&text));
        self.make_room(bytes.len());
        self.names.insert(bytes.into(), name.clone());
        name
    }

    /// Adds an attribute, calling `parse` only if its text is new.
    pub fn add(
        &mut self,
        line: impl FnOnce() -> usize,
        name: Name,
        text: &[u8],
        parse: impl FnOnce(&str) -> Result<Node, ParseError>,
    ) {
        if let Some(known) = self.expressions.get(text) {
            return self.attributes.push((name, known.clone()));
        }
        let expr = match parse(&String::from_utf8_lossy(text)) {
            Ok(node) => self.share(text, node),
            Err(error) => {
                self.report(line(), &name, format!("{error}, so it evaluates to error"));
                Expr::from(Value::Error)
            }
        };
        self.attributes.push((name, expr));
    }

    /// Adds an attribute if `json` is an array that [`PlainLists`] reads, and says whether it is.
    pub fn add_plain_list(&mut self, name: &Name, json: &str) -> bool {
        let text = json.as_bytes();
        let expr = if let Some(known) = self.expressions.get(text) {
            known.clone()
        } else {
            let Some(node) = self.plain_lists.read(json) else { return false };
            self.make_room(0);
            let is_new = self.seen_lists.insert(self.expressions.hasher().hash_one(text));
            if is_new { Expr::from_node(node) } else { self.share(text, node) }
        };
        self.attributes.push((name.clone(), expr));
        true
    }

    pub fn report(&mut self, line: usize, name: &Name, cause: String) {
        if self.problems.len() < MAX_PROBLEMS {
            let attribute = name.as_str().into();
            self.problems.push(Problem { line, attribute, cause });
        }
    }

    pub fn finish(&mut self) -> Ad {
        Ad::from_attributes(self.attributes.drain(..).collect::<Attributes>())
    }

    pub fn first_line(&self) -> usize {
        self.first_line
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        std::mem::take(&mut self.problems)
    }

    fn share(&mut self, text: &[u8], node: Node) -> Expr {
        let expr = Expr::from_node(node);
        self.make_room(text.len());
        self.expressions.insert(text.into(), expr.clone());
        expr
    }

    fn make_room(&mut self, bytes: usize) {
        if self.shared_bytes > MAX_SHARED_BYTES {
            self.names.clear();
            self.expressions.clear();
            self.seen_lists.clear();
            self.shared_bytes = 0;
        }
        self.shared_bytes += bytes + ENTRY_BYTES;
    }
}
