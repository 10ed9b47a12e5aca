//! Keeps many whole ads in little memory: each distinct attribute is parsed and held once.

use std::collections::HashMap;
use std::sync::Arc;

use polder_classad::{Ad, Expr, Scope, Value};
use polder_model::Resources;

use super::fresh::{self, Role};

/// A node as it would be just after a boot.
#[derive(Clone)]
pub struct Template {
    /// Sorted by name, each name once.
    pub attributes: Box<[Arc<Attribute>]>,
    /// The most that one job can have of it.
    pub size: Resources,
    /// How many there are, if its slots are static.
    pub slots: Option<u32>,
}

/// The nodes of one machine in one personality.
pub type Templates = Arc<[Template]>;

/// Equal attributes are the same allocation.
pub struct Attribute {
    /// A position among the store's names.
    pub name: usize,
    pub expr: Expr,
}

#[derive(Clone, Default)]
pub struct Store {
    names: Vec<Column>,
    /// By each spelling that was met, and in lower case.
    positions: HashMap<Box<str>, usize>,
    added_since_sweep: usize,
}

#[derive(Clone)]
struct Column {
    name: Box<str>,
    role: Role,
    by_text: HashMap<Box<str>, Arc<Attribute>>,
    /// Neighbouring ads mostly agree, and comparing with this spares printing the expression.
    latest: Option<(Expr, Arc<Attribute>)>,
}

/// Which names a match can reach, by position.
pub struct Reachable(Vec<bool>);

const ADDITIONS_WORTH_A_SWEEP: usize = 100_000;

impl Template {
    /// Of several attributes with one name, the last stays.
    pub fn new(mut attributes: Vec<Arc<Attribute>>, size: Resources, slots: Option<u32>) -> Self {
        attributes.reverse();
        attributes.sort_by_key(|attribute| attribute.name);
        attributes.dedup_by_key(|attribute| attribute.name);
        Self { attributes: attributes.into(), size, slots }
    }

    pub fn total(&self) -> Resources {
        self.size * self.slots.unwrap_or(1)
    }
}

impl Store {
    pub fn position(&mut self, name: &str) -> usize {
        if let Some(known) = self.positions.get(name) {
            return *known;
        }
        let position =
            *self.positions.entry(name.to_ascii_lowercase().into()).or_insert_with(|| {
                let (role, by_text) = (fresh::role(name), HashMap::default());
                self.names.push(Column { name: name.into(), role, by_text, latest: None });
                self.names.len() - 1
            });
        self.positions.insert(name.into(), position);
        position
    }

    pub fn name(&self, position: usize) -> &str {
        &self.names[position].name
    }

    pub fn role(&self, position: usize) -> Role {
        self.names[position].role
    }

    pub fn add(&mut self, name: usize, expr: &Expr) -> Arc<Attribute> {
        let column = &mut self.names[name];
        let is_same = |other: &Expr| match (other.as_literal(), expr.as_literal()) {
            (None, None) => other == expr,
            (ours, theirs) => ours == theirs,
        };
        if let Some((_, attribute)) = column.latest.as_ref().filter(|it| is_same(&it.0)) {
            return attribute.clone();
        }
        let attribute = column.by_text.entry(expr.to_string().into()).or_insert_with(|| {
            self.added_since_sweep += 1;
            Arc::new(Attribute { name, expr: expr.clone() })
        });
        column.latest = Some((expr.clone(), attribute.clone()));
        attribute.clone()
    }

    pub fn add_value(&mut self, name: &str, value: impl Into<Value>) -> Arc<Attribute> {
        let name = self.position(name);
        self.add(name, &value.into().into())
    }

    /// `None` if the text is no expression.
    pub fn add_text(&mut self, name: &str, text: &str) -> Option<Arc<Attribute>> {
        let name = self.position(name);
        match self.names[name].by_text.get(text) {
            Some(known) => Some(known.clone()),
            None => Some(self.add(name, &Expr::parse(text).ok()?)),
        }
    }

    /// An attribute that is a constant.
    pub fn value<'a>(&self, template: &'a Template, name: &str) -> Option<&'a Value> {
        let name = self.find(name)?;
        let place = template.attributes.binary_search_by_key(&name, |it| it.name).ok()?;
        template.attributes[place].expr.as_literal()
    }

    /// The roots, and all that they name in any ad.
    pub fn reachable<'a>(&self, roots: impl Iterator<Item = &'a str>) -> Reachable {
        let mut reached = vec![false; self.names.len()];
        let mut pending: Vec<_> = roots.filter_map(|name| self.find(name)).collect();
        while let Some(name) = pending.pop() {
            if !std::mem::replace(&mut reached[name], true) {
                let named = self.names[name].by_text.values().flat_map(|it| it.expr.references());
                let own = named.filter(|reference| reference.scope != Scope::Target);
                pending.extend(own.filter_map(|reference| self.find(&reference.name)));
            }
        }
        Reachable(reached)
    }

    pub fn ad<'a>(&self, attributes: impl Iterator<Item = &'a Arc<Attribute>>) -> Ad {
        let mut ad = Ad::new();
        attributes.for_each(|it| ad.insert(self.name(it.name), it.expr.clone()));
        ad
    }

    /// Now and then, forgets the attributes that no template has any longer.
    pub fn sweep(&mut self) {
        if self.added_since_sweep >= ADDITIONS_WORTH_A_SWEEP {
            self.added_since_sweep = 0;
            for column in &mut self.names {
                column.latest = None;
                column.by_text.retain(|_, attribute| Arc::strong_count(attribute) > 1);
            }
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.positions
            .get(name)
            .or_else(|| self.positions.get(&*name.to_ascii_lowercase()))
            .copied()
    }
}

impl Reachable {
    pub fn of<'a>(&'a self, template: &'a Template) -> impl Iterator<Item = &'a Arc<Attribute>> {
        template.attributes.iter().filter(|attribute| self.0[attribute.name])
    }
}
