//! Functions of lists.

use super::{Caller, Function, Returned, any_undefined, boolean, eager};
use crate::eval::Val;
use crate::eval::operators::{binary, compare};
use crate::syntax::{Binary, Comparison};

pub(super) const FUNCTIONS: &[Function] = &[
    eager("member", 2..=2, |c, v| member(c, v, Comparison::Equal)),
    eager("identicalMember", 2..=2, |c, v| member(c, v, Comparison::Is)),
    eager("size", 1..=1, size),
    eager("sum", 1..=1, |c, v| summarize(c, v[0], |numbers| total(numbers))),
    eager("avg", 1..=1, |c, v| summarize(c, v[0], average)),
    eager("min", 1..=1, |c, v| summarize(c, v[0], |it| extreme(it, Comparison::Less))),
    eager("max", 1..=1, |c, v| summarize(c, v[0], |it| extreme(it, Comparison::Greater))),
    eager("anyCompare", 3..=3, |c, v| compare_each(c, v, true)),
    eager("allCompare", 3..=3, |c, v| compare_each(c, v, false)),
];

fn member<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>], test: Comparison) -> Returned<'a> {
    let strict = test == Comparison::Equal;
    if any_undefined(if strict { values } else { &values[1..] }) {
        return Some(Val::Undefined);
    }
    let (wanted, Val::List(list)) = (values[0], values[1]) else { return None };
    if matches!(wanted, Val::List(_) | Val::Ad(_)) || (strict && wanted.is_error()) {
        return None;
    }
    for item in list.items {
        if let Val::Bool(true) = compare(test, c.eval(item), wanted) {
            return boolean(true);
        }
        c.afford(0)?;
    }
    boolean(false)
}

fn size<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let size = match values[0] {
        Val::Str(text) => text.len(),
        Val::List(list) => list.items.len(),
        Val::Ad(frame) => c.evaluator.whole_ad(frame).len(),
        other => return Some(other.unusable()),
    };
    size.try_into().ok().map(Val::Int)
}

/// Applies `summary` to a list's numbers. Undefined items are left out.
fn summarize<'a>(
    c: &mut Caller<'_, 'a>,
    list: Val<'a>,
    summary: fn(&[Val<'a>]) -> Val<'a>,
) -> Returned<'a> {
    let Val::List(list) = list else { return Some(list.unusable()) };
    let mut numbers = Vec::with_capacity(list.items.len().min(64));
    for item in list.items {
        let value = c.eval(item);
        if !value.is_undefined() {
            numbers.push(value.number().and(Some(value))?);
        }
    }
    Some(summary(&numbers))
}

fn total<'a>(numbers: &[Val<'a>]) -> Val<'a> {
    numbers.iter().copied().reduce(|a, b| binary(Binary::Add, a, b)).unwrap_or(Val::Int(0))
}

fn average<'a>(numbers: &[Val<'a>]) -> Val<'a> {
    match numbers.len() {
        0 => Val::Int(0),
        count => binary(Binary::Divide, total(numbers), Val::Real(count as f64)),
    }
}

/// As in arithmetic, one real among the numbers makes the result real.
fn extreme<'a>(numbers: &[Val<'a>], beats: Comparison) -> Val<'a> {
    let better = |best: Val<'a>, it: Val<'a>| {
        let winner = if compare(beats, it, best).truth() == Some(true) { it } else { best };
        match (best, it) {
            (Val::Real(_), _) | (_, Val::Real(_)) => winner.number().map_or(winner, Val::Real),
            _ => winner.whole_number().map_or(winner, Val::Int),
        }
    };
    numbers.iter().copied().reduce(better).unwrap_or(Val::Undefined)
}

/// Compares items until one gives `decisive`.
fn compare_each<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>], decisive: bool) -> Returned<'a> {
    let comparison = match values[0] {
        Val::Str("<") => Comparison::Less,
        Val::Str("<=") => Comparison::LessOrEqual,
        Val::Str(">") => Comparison::Greater,
        Val::Str(">=") => Comparison::GreaterOrEqual,
        Val::Str("==") => Comparison::Equal,
        Val::Str("!=") => Comparison::NotEqual,
        Val::Str("is") => Comparison::Is,
        Val::Str("isnt") => Comparison::Isnt,
        other => return Some(other.unusable()),
    };
    let Val::List(list) = values[1] else { return Some(values[1].unusable()) };
    for item in list.items {
        match compare(comparison, c.eval(item), values[2]) {
            Val::Bool(it) if it == decisive => return boolean(decisive),
            Val::Bool(_) => c.afford(0)?,
            Val::Undefined => return boolean(false),
            _ => return None,
        }
    }
    boolean(!decisive)
}
