//! Splits `Requirements` into clauses, all of which must be true.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::REQUIREMENTS;
use crate::Ad;
use crate::name::{Keyword, Name};
use crate::syntax::{Binary, Node, Step};

/// What lies deeper stays one clause.
const MAX_SPLIT_DEPTH: usize = 32;

/// Follows `&&` and references within the ad, such as `START` and `WithinResourceLimits`.
pub(super) fn of(ad: &Ad) -> Vec<&Node> {
    let mut splitter = Splitter { ad, clauses: Vec::new(), followed: HashMap::default() };
    match splitter.definition(&REQUIREMENTS) {
        Some(requirements) => splitter.split(requirements, 0),
        None => splitter.clauses.push(&REQUIREMENTS),
    }
    splitter.clauses
}

struct Splitter<'a> {
    ad: &'a Ad,
    clauses: Vec<&'a Node>,
    /// The definitions met so far, and whether their splitting has finished.
    followed: HashMap<*const Node, bool>,
}

impl<'a> Splitter<'a> {
    fn split(&mut self, node: &'a Node, depth: usize) {
        match (node.without_parentheses(), self.definition(node)) {
            (node, _) if depth == MAX_SPLIT_DEPTH => self.clauses.push(node),
            (Node::Chain(first, rest), _) if matches!(rest.first(), Some((Binary::And, _))) => {
                self.split(first, depth + 1);
                rest.iter().for_each(|(_, operand)| self.split(operand, depth + 1));
            }
            // `START` explains a refusal better than `false` does.
            (node, None | Some(Node::Literal(_))) => self.clauses.push(node),
            (node, Some(definition)) => match self.followed.entry(definition) {
                Entry::Vacant(entry) => {
                    entry.insert(false);
                    self.split(definition, depth + 1);
                    self.followed.insert(definition, true);
                }
                Entry::Occupied(finished) if *finished.get() => {}
                // A cycle, which is left for the evaluator to judge.
                Entry::Occupied(_) => self.clauses.push(node),
            },
        }
    }

    fn definition(&self, reference: &Node) -> Option<&'a Node> {
        own_definition(self.ad, reference).map(|(definition, _)| definition)
    }
}

/// The expression of `ad` that a reference stands for, and the names that decide so.
pub(super) fn own_definition<'a, 'r>(
    ad: &'a Ad,
    reference: &'r Node,
) -> Option<(&'a Node, impl Iterator<Item = &'r Name> + use<'r>)> {
    let attributes = ad.attributes();
    let (scope, name) = match reference.without_parentheses() {
        Node::Attribute(name) | Node::RootAttribute(name) => (None, name),
        Node::Path(base, steps) => match (&**base, &**steps) {
            (Node::Attribute(scope), [Step::Select(name)])
                if scope.keyword() == Some(Keyword::My) && !attributes.contains_key(scope) =>
            {
                (Some(scope), name)
            }
            _ => return None,
        },
        _ => return None,
    };
    Some((attributes.get(name)?.node(), scope.into_iter().chain([name])))
}
