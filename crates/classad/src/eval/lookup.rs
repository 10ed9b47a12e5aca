//! Finds what a name or a subscript refers to.

use super::{Evaluator, Frame, List, Val};
use crate::Ad;
use crate::name::{Keyword, Name};
use crate::syntax::{Node, Step};

/// Past this many steps, each attribute is evaluated only once, so that `A = B + B; B = C + C; ...`
/// takes linear time. Ordinary matches end sooner and do not pay for the table.
const REMEMBER_AFTER_STEPS: usize = 2000;

/// All that an evaluation learned from one ad. Any ad that agrees on it gives the same result.
#[derive(Default)]
pub(crate) struct Reads<'a> {
    /// The names looked up, whether or not they were there.
    pub names: Vec<&'a Name>,
    pub everything: bool,
}

/// The meaning of a name.
enum Found<'a> {
    Definition(&'a Node, &'a Frame<'a>),
    Value(Val<'a>),
}

impl<'a> Evaluator<'a> {
    pub(super) fn attribute(&mut self, name: &'a Name, frame: &'a Frame<'a>) -> Val<'a> {
        let found = self.find_unscoped(name, frame);
        self.value_of(found)
    }

    pub(super) fn root_attribute(&mut self, name: &'a Name, frame: &'a Frame<'a>) -> Val<'a> {
        let found = self.top(frame.side).and_then(|top| self.find(name, top));
        self.value_of(found)
    }

    pub(super) fn path(&mut self, base: &'a Node, steps: &'a [Step], at: &'a Frame<'a>) -> Val<'a> {
        let mut value = match base {
            Node::Attribute(name) => self.attribute(name, at),
            _ => self.eval(base, at),
        };
        for step in steps {
            self.steps += 1;
            value = match step {
                Step::Select(name) => self.select(value, name, at),
                Step::Index(index) => {
                    let index = self.eval(index, at);
                    self.index(value, index)
                }
            };
        }
        value
    }

    /// The expression that an attribute reference stands for, and the ad that holds it.
    pub fn definition(
        &mut self,
        reference: &'a Node,
        at: &'a Frame<'a>,
    ) -> Option<(&'a Node, &'a Frame<'a>)> {
        let found = match reference {
            Node::Attribute(name) => self.find_unscoped(name, at),
            Node::Path(base, steps) => {
                let (Step::Select(name), before) = steps.split_last()? else { return None };
                let Val::Ad(frame) = self.path(base, before, at) else { return None };
                self.find(name, frame)
            }
            _ => None,
        };
        if let Some(Found::Definition(node, frame)) = found { Some((node, frame)) } else { None }
    }

    /// The ad itself, for an operation that looks at more than single attributes.
    pub fn whole_ad(&mut self, frame: &'a Frame<'a>) -> &'a Ad {
        if let (Some(reads), None) = (&mut self.reads, frame.parent) {
            reads[frame.side].everything = true;
        }
        frame.ad
    }

    /// Looks in this one ad only.
    #[inline]
    pub fn own(&mut self, name: &'a Name, frame: &'a Frame<'a>) -> Option<&'a Node> {
        if let (Some(reads), None) = (&mut self.reads, frame.parent) {
            reads[frame.side].names.push(name);
        }
        frame.ad.attributes().get(name).map(|it| it.node())
    }

    pub fn top(&self, side: usize) -> Option<&'a Frame<'a>> {
        if side == 0 { Some(&self.arena.my) } else { self.arena.target.as_ref() }
    }

    #[inline]
    fn find_unscoped(&mut self, name: &'a Name, frame: &'a Frame<'a>) -> Option<Found<'a>> {
        self.find(name, frame).or_else(|| {
            let other = self.top(1 - frame.side).filter(|_| frame.falls_back)?;
            self.find(name, other)
        })
    }

    /// Looks in an ad and in those around it.
    #[inline]
    fn find(&mut self, name: &'a Name, mut frame: &'a Frame<'a>) -> Option<Found<'a>> {
        if !self.afford(name.as_str().len()) {
            return None;
        }
        loop {
            if let Some(node) = self.own(name, frame) {
                return Some(Found::Definition(node, frame));
            }
            let meant = match (name.keyword(), frame.parent) {
                (None | Some(Keyword::Target), Some(parent)) => {
                    frame = parent;
                    continue;
                }
                (None, None) => None,
                (Some(Keyword::CurrentTime), _) => return Some(Found::Value(Val::Int(self.now))),
                (Some(Keyword::My), _) => Some(frame),
                (Some(Keyword::Target), None) => self.top(1 - frame.side),
                (Some(Keyword::Parent), parent) => parent,
                (Some(Keyword::Root), _) => self.top(frame.side),
            };
            return meant.map(|it| Found::Value(Val::Ad(it)));
        }
    }

    #[inline]
    fn value_of(&mut self, found: Option<Found<'a>>) -> Val<'a> {
        match found {
            None => Val::Undefined,
            Some(Found::Value(value)) => value,
            Some(Found::Definition(Node::Literal(value), frame)) => self.literal(value, frame),
            Some(Found::Definition(node, frame)) if self.steps > REMEMBER_AFTER_STEPS => {
                self.eval_once(node, frame)
            }
            Some(Found::Definition(node, frame)) => self.eval_for_side(node, frame),
        }
    }

    #[cold]
    fn eval_once(&mut self, node: &'a Node, frame: &'a Frame<'a>) -> Val<'a> {
        let key = (std::ptr::from_ref(node), std::ptr::from_ref(frame));
        if let Some(value) = self.remembered.get_or_insert_default().get(&key) {
            return *value;
        }
        let value = self.eval_for_side(node, frame);
        self.remembered.get_or_insert_default().insert(key, value);
        value
    }

    fn select(&mut self, from: Val<'a>, name: &'a Name, at: &'a Frame<'a>) -> Val<'a> {
        match from {
            Val::Ad(frame) => {
                let found = self.find(name, frame);
                self.value_of(found)
            }
            Val::List(list) => self.nested(|it| it.select_from_each(list, name, at)),
            other => other.unusable(),
        }
    }

    fn select_from_each(
        &mut self,
        list: &'a List<'a>,
        name: &'a Name,
        at: &'a Frame<'a>,
    ) -> Val<'a> {
        let mut values = Vec::new();
        for item in list.items {
            let item = self.eval(item, list.frame_for(item, at));
            let value = self.select(item, name, at);
            values.push(self.export(value));
            if self.gave_up() {
                break;
            }
        }
        match self.list(values, at) {
            Val::List(list) => Val::List(self.arena.plain.alloc(List { computed: false, ..*list })),
            other => other,
        }
    }

    fn index(&mut self, from: Val<'a>, index: Val<'a>) -> Val<'a> {
        match (from, index) {
            (Val::Error, _) | (_, Val::Error) => Val::Error,
            (Val::Undefined, _) | (_, Val::Undefined) => Val::Undefined,
            (Val::List(list), Val::Int(index)) => {
                // HTCondor cuts the subscript to 32 bits.
                let item = usize::try_from(index as i32).ok().and_then(|it| list.items.get(it));
                item.map_or(Val::Error, |item| self.eval(item, list.home))
            }
            (Val::Ad(frame), Val::Str(name)) if self.afford(name.len()) => {
                let found = match self.keep(vec![Node::Attribute(Name::new(name))]) {
                    [Node::Attribute(name)] => self.own(name, frame),
                    _ => None,
                };
                self.value_of(found.map(|node| Found::Definition(node, frame)))
            }
            _ => Val::Error,
        }
    }
}
