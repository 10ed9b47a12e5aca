//! Walks the syntax tree, within limits on depth and work.

mod lookup;
mod meter;
pub(crate) mod operators;
mod val;

use std::cell::OnceCell;

use bumpalo::Bump;
use foldhash::HashMap;
pub(crate) use lookup::Reads;
pub(crate) use meter::Meter;
pub(crate) use val::{Frame, List, Val};

use crate::syntax::{Binary, Node};
use crate::{Ad, Value};

/// The deepest evaluation, through references. Any deeper could overflow a 2 MB stack.
const MAX_DEPTH: u32 = 500;
/// The most work in one evaluation. A step is one node, or `BYTES_PER_STEP` bytes of text.
const MAX_STEPS: usize = 1_000_000;
pub(crate) const BYTES_PER_STEP: usize = 16;

pub(crate) fn evaluate(node: &Node, my: &Ad, target: Option<&Ad>, now: i64) -> Value {
    match node {
        Node::Literal(value) => value.clone(),
        Node::List(items) => constant_list(items).unwrap_or_else(|| walk(node, my, target, now)),
        _ => walk(node, my, target, now),
    }
}

/// A list of constants that is well within the limit on work. Its strings are shared, not copied.
fn constant_list(items: &[Node]) -> Option<Value> {
    let steps = items.iter().map(|item| match item {
        Node::Literal(Value::Str(text)) => Some(1 + text.len() / BYTES_PER_STEP),
        Node::Literal(Value::Ad(_)) => None,
        Node::Literal(_) => Some(1),
        _ => None,
    });
    let value = |item: &Node| if let Node::Literal(it) = item { it.clone() } else { Value::Error };
    let is_short = steps.sum::<Option<usize>>()? < MAX_STEPS / 2;
    is_short.then(|| Value::List(items.iter().map(value).collect()))
}

fn walk(node: &Node, my: &Ad, target: Option<&Ad>, now: i64) -> Value {
    let arena = Arena::new(my, target);
    let mut evaluator = Evaluator::new(&arena, now);
    let result = evaluator.run(node, 0);
    let value = evaluator.export(result);
    if evaluator.gave_up() { Value::Error } else { value }
}

/// Owns what the values of one evaluation borrow.
pub(crate) struct Arena<'a> {
    my: Frame<'a>,
    target: Option<Frame<'a>>,
    plain: Bump,
    nodes: OnceCell<typed_arena::Arena<Node>>,
}

impl<'a> Arena<'a> {
    pub fn new(my: &'a Ad, target: Option<&'a Ad>) -> Self {
        let frame = |ad, side| Frame { ad, parent: None, side, falls_back: true };
        let target = target.map(|ad| frame(ad, 1));
        Self { my: frame(my, 0), target, plain: Bump::new(), nodes: OnceCell::new() }
    }
}

pub(crate) struct Evaluator<'a> {
    arena: &'a Arena<'a>,
    pub now: i64,
    depth: u32,
    steps: usize,
    max_steps: usize,
    pub meter: Option<Meter>,
    remembered: Option<HashMap<(*const Node, *const Frame<'a>), Val<'a>>>,
    /// If set, collects what is looked up in the ad of each side.
    pub reads: Option<[Reads<'a>; 2]>,
}

impl<'a> Evaluator<'a> {
    pub fn new(arena: &'a Arena<'a>, now: i64) -> Self {
        Self {
            arena,
            now,
            depth: 0,
            steps: 0,
            max_steps: MAX_STEPS,
            meter: None,
            remembered: None,
            reads: None,
        }
    }

    /// Evaluates an expression of the ad on `side`, with the limits counted afresh.
    pub fn run(&mut self, node: &'a Node, side: usize) -> Val<'a> {
        (self.steps, self.remembered) = (0, None);
        let Some(frame) = self.top(side) else { return Val::Undefined };
        let value = self.eval_for_side(node, frame);
        if self.gave_up() { Val::Error } else { value }
    }

    /// Evaluates at the cost of the side whose expression it is.
    #[inline]
    fn eval_for_side(&mut self, node: &'a Node, frame: &'a Frame<'a>) -> Val<'a> {
        match self.meter {
            Some(Meter { side, .. }) if side == frame.side => {
                self.metered(|it| it.eval(node, frame))
            }
            _ => self.eval(node, frame),
        }
    }

    /// Whether the whole evaluation is an error, which even `isError` cannot catch.
    pub fn gave_up(&self) -> bool {
        self.steps > self.max_steps
    }

    pub fn give_up(&mut self) -> Val<'a> {
        self.waive(MAX_STEPS.saturating_sub(self.steps));
        self.steps = self.steps.max(MAX_STEPS + 1);
        Val::Error
    }

    /// Counts work on `bytes` of text, and says whether it may go ahead.
    pub fn afford(&mut self, bytes: usize) -> bool {
        match self.steps.checked_add(bytes / BYTES_PER_STEP) {
            Some(steps) if steps <= self.max_steps => self.steps = steps,
            _ => _ = self.give_up(),
        }
        !self.gave_up()
    }

    #[inline]
    pub fn eval(&mut self, node: &'a Node, frame: &'a Frame<'a>) -> Val<'a> {
        match node {
            Node::Literal(value) => self.literal(value, frame),
            _ => self.nested(|it| it.compound(node, frame)),
        }
    }

    /// Every recursion passes through here.
    fn nested(&mut self, part: impl FnOnce(&mut Self) -> Val<'a>) -> Val<'a> {
        self.steps += 1;
        if self.depth == MAX_DEPTH || self.gave_up() {
            return self.give_up();
        }
        self.depth += 1;
        let value = part(self);
        self.depth -= 1;
        value
    }

    fn compound(&mut self, node: &'a Node, frame: &'a Frame<'a>) -> Val<'a> {
        match node.without_parentheses() {
            Node::Attribute(name) => self.attribute(name, frame),
            Node::Path(base, steps) => self.path(base, steps, frame),
            Node::Chain(first, rest) => self.chain(first, rest, frame),
            Node::RootAttribute(name) => self.root_attribute(name, frame),
            Node::List(items) => {
                Val::List(self.arena.plain.alloc(List { items, home: frame, computed: false }))
            }
            Node::Unary(operator, operand) => {
                operators::unary(*operator, self.eval(operand, frame))
            }
            Node::Elvis(parts) => match self.eval(&parts[0], frame) {
                Val::Undefined => self.eval(&parts[1], frame),
                value => value,
            },
            Node::Conditional(parts) => self.choose(&**parts, frame),
            Node::Call(call) => match call.function {
                Some(function) => function.call(self, &call.arguments, frame),
                None => Val::Error,
            },
            inner @ (Node::Literal(_) | Node::Parentheses(_)) => self.eval(inner, frame),
        }
    }

    #[inline]
    fn literal(&mut self, value: &'a Value, frame: &'a Frame<'a>) -> Val<'a> {
        self.steps += 1;
        match value {
            Value::Ad(ad) => {
                Val::Ad(self.frame(Frame { ad, parent: Some(frame), falls_back: false, ..*frame }))
            }
            _ => Val::scalar(value).unwrap_or(Val::Error),
        }
    }

    fn chain(&mut self, first: &'a Node, rest: &'a [(Binary, Node)], at: &'a Frame<'a>) -> Val<'a> {
        let mut left = self.eval(first, at);
        for (operator, operand) in rest {
            match (operator, left.truth()) {
                (Binary::And, Some(false)) => return Val::Bool(false),
                (Binary::Or, Some(true)) => return Val::Bool(true),
                (Binary::And | Binary::Or, None) if left.is_error() => return Val::Error,
                _ => {}
            }
            let right = self.eval(operand, at);
            left = self.operate(*operator, left, right);
        }
        left
    }

    #[inline]
    fn operate(&mut self, operator: Binary, left: Val<'a>, right: Val<'a>) -> Val<'a> {
        if let (Val::Str(a), Val::Str(b)) = (left, right)
            && !self.afford(a.len().min(b.len()))
        {
            return Val::Error;
        }
        operators::binary(operator, left, right)
    }

    /// Evaluates a condition and one of the two branches that follow it.
    pub fn choose(&mut self, parts: &'a [Node], frame: &'a Frame<'a>) -> Val<'a> {
        let condition = self.eval(&parts[0], frame);
        match condition.truth() {
            Some(truth) => self.eval(&parts[if truth { 1 } else { 2 }], frame),
            None => condition.unusable(),
        }
    }

    pub fn string(&mut self, text: &str) -> Val<'a> {
        if self.afford(text.len()) {
            Val::Str(self.arena.plain.alloc_str(text))
        } else {
            Val::Error
        }
    }

    pub fn frame(&self, frame: Frame<'a>) -> &'a Frame<'a> {
        self.arena.plain.alloc(frame)
    }

    pub fn keep(&self, nodes: Vec<Node>) -> &'a [Node] {
        self.arena.nodes.get_or_init(typed_arena::Arena::new).alloc_extend(nodes)
    }

    pub fn list(&mut self, values: impl IntoIterator<Item = Value>, at: &'a Frame<'a>) -> Val<'a> {
        let affordable = values.into_iter().take_while(|_| self.afford(size_of::<Node>()));
        let nodes = affordable.map(Node::from).collect();
        Val::List(self.arena.plain.alloc(List {
            items: self.keep(nodes),
            home: at,
            computed: true,
        }))
    }

    /// Makes a value that outlives the evaluation, evaluating the items of lists.
    pub fn export(&mut self, value: Val<'a>) -> Value {
        match value {
            Val::Undefined => Value::Undefined,
            Val::Error => Value::Error,
            Val::Bool(it) => Value::Bool(it),
            Val::Int(it) => Value::Int(it),
            Val::Real(it) => Value::Real(it),
            Val::Str(it) if self.afford(it.len()) => Value::from(it),
            Val::Str(_) => Value::Error,
            Val::List(list) => {
                let mut values = Vec::new();
                self.nested(|evaluator| {
                    for item in list.items {
                        let value = evaluator.eval(item, list.home);
                        values.push(evaluator.export(value));
                        if evaluator.gave_up() {
                            break;
                        }
                    }
                    value
                });
                Value::List(values.into())
            }
            Val::Ad(frame) => Value::Ad(self.whole_ad(frame).clone()),
            Val::AbsTime(seconds, offset) => Value::AbsTime { seconds, offset },
            Val::RelTime(it) => Value::RelTime(it),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Expr;

    #[test]
    fn the_short_cut_for_lists_agrees_with_the_walk() {
        let ad = Ad::parse("[ A = 1 ]").unwrap();
        let texts =
            ["{}", r#"{ 1, -2.5, "a", undefined, error, true }"#, "{ 1, A }", "{ {1}, [] }"];
        let text = Value::from(&*"x".repeat(999 * BYTES_PER_STEP));
        let long =
            [499, 999, 1000].map(|count| Value::List(vec![text.clone(); count].into()).into());
        let mut errors = 0;
        for list in texts.map(|it| Expr::parse(it).unwrap()).into_iter().chain(long) {
            let value = evaluate(list.node(), &ad, None, 0);
            assert!(value == walk(list.node(), &ad, None, 0));
            errors += usize::from(value == Value::Error);
        }
        assert_eq!(errors, 1, "only the longest is past the limit");
    }
}
