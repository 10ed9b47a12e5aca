//! A parsed expression, and what it names.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::name::{Keyword, Name};
use crate::syntax::{self, Escapes, Node, ParseError, Step};
use crate::{Ad, Value, eval};

/// A ClassAd expression. Clones share the tree. It displays as text that parses back to it, and
/// two expressions are equal if they display alike.
#[derive(Clone)]
pub struct Expr(Arc<Tree>);

struct Tree {
    root: Node,
    /// Kept, because thousands of ads share one tree and each is asked in every cycle.
    names: OnceLock<Box<Names>>,
}

struct Names {
    references: Vec<Reference>,
    unknown_functions: Vec<String>,
}

/// An attribute that an expression refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub scope: Scope,
    /// As first spelled in the expression.
    pub name: String,
}

/// Where a name is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    My,
    Target,
    /// In the expression's own ad, and failing that in the other.
    Unscoped,
}

impl Expr {
    /// Parses an expression whose strings use C's escapes, as [`quote`](crate::quote) writes them.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        syntax::parse(text, Escapes::New).map(Self::from_node)
    }

    /// The value that this expression has as an attribute of `my`, in a match with `target`.
    pub fn eval(&self, my: &Ad, target: Option<&Ad>, now: i64) -> Value {
        eval::evaluate(self.node(), my, target, now)
    }

    /// The value, if the expression is a constant and no list.
    pub fn as_literal(&self) -> Option<&Value> {
        if let Node::Literal(value) = self.node() { Some(value) } else { None }
    }

    /// The attributes that this expression itself names, each once. Names inside a constant
    /// string given to `eval` count; names that are computed while evaluating cannot.
    pub fn references(&self) -> Vec<Reference> {
        self.names().map_or_else(Vec::new, |it| it.references.clone())
    }

    /// The values in `my` of the largest parts of this expression that name some attribute, and
    /// only those that `is_chosen` takes. Ads that agree on these agree on all that it makes of them.
    pub fn parts_naming(&self, is_chosen: impl Fn(&Reference) -> bool, my: &Ad) -> Vec<Value> {
        let (mut values, mut nodes) = (Vec::new(), self.node().descendants());
        while let Some(node) = nodes.next() {
            let names = references(node);
            let chosen = names.iter().filter(|name| is_chosen(name)).count();
            if chosen == names.len() && chosen > 0 {
                values.push(eval::evaluate(node, my, None, 0));
            }
            if chosen == names.len() || chosen == 0 {
                nodes.by_ref().take(node.descendants().count() - 1).for_each(drop);
            }
        }
        values
    }

    /// The functions, in lower case, that this expression calls and this crate lacks.
    /// A call to one evaluates to error, as it does in HTCondor.
    pub fn unknown_functions(&self) -> BTreeSet<String> {
        self.unknown_calls().cloned().collect()
    }

    pub(crate) fn unknown_calls(&self) -> impl Iterator<Item = &String> {
        self.names().into_iter().flat_map(|name| &name.unknown_functions)
    }

    /// `None` for a constant that can name nothing.
    fn names(&self) -> Option<&Names> {
        let find = || {
            let unknown = self.node().descendants().filter_map(|node| match node {
                Node::Call(call) if call.function.is_none() => Some(call.name.to_lowercase()),
                _ => None,
            });
            let unknown_functions = unknown.collect();
            Box::new(Names { references: references(self.node()), unknown_functions })
        };
        let is_scalar = self.as_literal().is_some_and(|it| it.as_ad().is_none());
        (!is_scalar).then(|| &**self.0.names.get_or_init(find))
    }

    pub(crate) fn from_node(root: Node) -> Self {
        Self(Arc::new(Tree { root, names: OnceLock::new() }))
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0.root
    }
}

pub(crate) fn references(root: &Node) -> Vec<Reference> {
    let mut found = indexmap::IndexSet::new();
    collect_references(root, true, &mut found);
    let reference = |(scope, name): (_, Name)| Reference { scope, name: name.as_str().into() };
    found.into_iter().map(reference).collect()
}

fn collect_references(
    root: &Node,
    enter_eval: bool,
    found: &mut indexmap::IndexSet<(Scope, Name)>,
) {
    for node in root.descendants() {
        match node {
            Node::Attribute(name)
                if matches!(name.keyword(), None | Some(Keyword::CurrentTime)) =>
            {
                found.insert((Scope::Unscoped, name.clone()));
            }
            Node::RootAttribute(name) => {
                found.insert((Scope::My, name.clone()));
            }
            Node::Path(base, steps) => {
                let Node::Attribute(base) = base.without_parentheses() else { continue };
                let scope = match base.keyword() {
                    Some(Keyword::Target) => Scope::Target,
                    Some(Keyword::My | Keyword::Parent | Keyword::Root) => Scope::My,
                    _ => continue,
                };
                found.extend(match steps.first() {
                    Some(Step::Select(name)) => Some((scope, name.clone())),
                    Some(Step::Index(Node::Literal(Value::Str(it)))) => {
                        Some((scope, Name::new(it)))
                    }
                    _ => None,
                });
            }
            Node::Call(call) if enter_eval && call.name.eq_ignore_ascii_case("eval") => {
                if let [Node::Literal(Value::Str(text))] = &*call.arguments
                    && let Ok(inner) = syntax::parse(text, Escapes::New)
                {
                    collect_references(&inner, false, found);
                }
            }
            _ => {}
        }
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        Self::from_node(Node::from(value))
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.to_string() == other.to_string()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.node(), f)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
