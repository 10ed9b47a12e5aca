//! Type tests, and the functions that decide what is evaluated and where.

use std::collections::BTreeMap;

use super::{Caller, Function, Returned, boolean, eager, lazy, patterns, strings, text_of};
use crate::eval::{Frame, Val};
use crate::syntax::{Escapes, Node, Step, parse};

pub(super) const FUNCTIONS: &[Function] = &[
    lazy("ifThenElse", 3..=3, |c, parts| Some(c.evaluator.choose(parts, c.frame))),
    eager("isUndefined", 1..=1, |_, v| boolean(v[0].is_undefined())),
    eager("isError", 1..=1, |_, v| boolean(v[0].is_error())),
    eager("isString", 1..=1, |_, v| boolean(matches!(v[0], Val::Str(_)))),
    eager("isInteger", 1..=1, |_, v| boolean(matches!(v[0], Val::Int(_)))),
    eager("isReal", 1..=1, |_, v| boolean(matches!(v[0], Val::Real(_)))),
    eager("isBoolean", 1..=1, |_, v| boolean(matches!(v[0], Val::Bool(_)))),
    eager("isList", 1..=1, |_, v| boolean(matches!(v[0], Val::List(_)))),
    eager("isClassAd", 1..=1, |_, v| boolean(matches!(v[0], Val::Ad(_)))),
    eager("isAbsTime", 1..=1, |_, v| boolean(matches!(v[0], Val::AbsTime(..)))),
    eager("isRelTime", 1..=1, |_, v| boolean(matches!(v[0], Val::RelTime(_)))),
    eager("debug", 1..=1, |_, v| Some(v[0])),
    eager("eval", 1..=1, eval),
    lazy("unparse", 1..=1, unparse),
    lazy("unresolved", 1..=2, unresolved),
    lazy("evalInEachContext", 2..=2, eval_in_each_context),
    lazy("countMatches", 2..=2, count_matches),
];

/// Parsing a byte costs about as much as this many bytes of other work, and keeps as much memory.
const PARSE_COST: usize = 32;

fn eval<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let text = strings::spell(c, values[0])?;
    c.afford(text.len().saturating_mul(PARSE_COST))?;
    let node = c.evaluator.keep(vec![parse(text, Escapes::New).ok()?]).first()?;
    Some(c.eval(node))
}

fn is_reference(node: &Node) -> bool {
    match node {
        Node::Path(_, steps) => matches!(steps.last(), Some(Step::Select(_))),
        _ => matches!(node, Node::Attribute(_) | Node::RootAttribute(_)),
    }
}

fn unparse<'a>(c: &mut Caller<'_, 'a>, arguments: &'a [Node]) -> Returned<'a> {
    let definition = match &arguments[0] {
        Node::Attribute(name) => c.evaluator.own(name, c.frame),
        other if is_reference(other) => None,
        _ => return None,
    };
    let text = strings::print(|printer| definition.map_or(Ok(()), |it| printer.node(it)))?;
    c.string(&text)
}

/// The names that an attribute needs from outside its ad, or whether any matches a pattern.
fn unresolved<'a>(c: &mut Caller<'_, 'a>, arguments: &'a [Node]) -> Returned<'a> {
    is_reference(&arguments[0]).then_some(())?;
    let Some((definition, home)) = c.evaluator.definition(&arguments[0], c.frame) else {
        return Some(Val::Undefined);
    };
    let ad = c.evaluator.whole_ad(home);
    let has_target = c.evaluator.top(1).is_some();
    let (mut pending, mut outside) = (vec![definition], BTreeMap::new());
    let mut followed = foldhash::HashSet::default();
    while let Some(node) = pending.pop() {
        c.afford(node.descendants().count() * PARSE_COST)?;
        for reference in crate::expr::references(node) {
            let key = reference.name.to_ascii_lowercase();
            match ad.get(&key).filter(|_| reference.scope != crate::Scope::Target) {
                Some(own) => pending.extend(followed.insert(key).then(|| own.node())),
                None if has_target && reference.scope == crate::Scope::Target => {}
                None => drop(outside.insert(key, reference.name)),
            }
        }
    }
    let names: Vec<_> = outside.into_values().collect();
    let Some(pattern) = arguments.get(1) else { return c.string(&names.join(",")) };
    let pattern = text_of(c.eval(pattern))?;
    patterns::any_match(c, pattern, "i", names.iter().map(String::as_str)).map(Val::Bool)
}

fn eval_in_each_context<'a>(c: &mut Caller<'_, 'a>, arguments: &'a [Node]) -> Returned<'a> {
    let mut values = Vec::new();
    let found = in_each_context(c, arguments, &mut |c, it| values.push(c.evaluator.export(it)))?;
    Some(if found { c.evaluator.list(values, c.frame) } else { Val::Undefined })
}

fn count_matches<'a>(c: &mut Caller<'_, 'a>, arguments: &'a [Node]) -> Returned<'a> {
    let mut count = 0;
    in_each_context(c, arguments, &mut |_, it| count += i64::from(it.truth() == Some(true)))?;
    Some(Val::Int(count))
}

/// Evaluates the first argument inside each ad of the second, and says whether that is defined.
fn in_each_context<'a>(
    c: &mut Caller<'_, 'a>,
    arguments: &'a [Node],
    each: &mut dyn FnMut(&mut Caller<'_, 'a>, Val<'a>),
) -> Option<bool> {
    // HTCondor goes on in the ad where it found the expression.
    let (node, frame) =
        c.evaluator.definition(&arguments[0], c.frame).unwrap_or((&arguments[0], c.frame));
    let c = &mut Caller { evaluator: c.evaluator, frame };
    let list = match c.eval(&arguments[1]) {
        Val::List(list) => list,
        other => return other.is_undefined().then_some(false),
    };
    for item in list.items {
        let value = match c.evaluator.eval(item, list.frame_for(item, frame)) {
            Val::Ad(frame) => {
                let context = c.evaluator.frame(Frame { falls_back: true, ..*frame });
                c.evaluator.eval(node, context)
            }
            other => other.unusable(),
        };
        each(c, value);
        c.afford(0)?;
    }
    Some(true)
}
