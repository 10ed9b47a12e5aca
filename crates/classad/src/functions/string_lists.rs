//! Functions of strings that hold lists, such as `"a, b, c"`.

use foldhash::HashSet;

use super::numbers::{leading_real, truncate};
use super::{Caller, Function, Returned, boolean, eager, exceptional, patterns, text_of, text_or};
use crate::eval::Val;

pub(super) const FUNCTIONS: &[Function] = &[
    eager("stringListMember", 2..=3, |c, v| member(c, v, |a, b| a == b)),
    eager("stringListIMember", 2..=3, |c, v| member(c, v, str::eq_ignore_ascii_case)),
    eager("stringListSubsetMatch", 2..=3, |c, v| subset(c, v, str::to_owned)),
    eager("stringListISubsetMatch", 2..=3, |c, v| subset(c, v, str::to_ascii_lowercase)),
    eager("stringListsIntersect", 2..=3, intersect),
    eager("stringList_regexpMember", 2..=4, regexp_member),
    eager("stringListSize", 1..=2, size),
    eager("stringListSum", 1..=2, |c, v| summarize(c, v, Val::Real(0.0), |it| it.iter().sum())),
    eager("stringListAvg", 1..=2, |c, v| summarize(c, v, Val::Real(0.0), average)),
    eager("stringListMin", 1..=2, |c, v| summarize(c, v, Val::Undefined, least)),
    eager("stringListMax", 1..=2, |c, v| summarize(c, v, Val::Undefined, greatest)),
];

const DELIMITERS: &str = ", ";

/// The parts between delimiters that are not empty, untrimmed.
fn parts<'t>(
    c: &mut Caller,
    list: &'t str,
    delimiters: &'t str,
) -> Option<impl Iterator<Item = &'t str> + use<'t>> {
    c.afford(list.len().saturating_mul(delimiters.len()))?;
    Some(list.split(|it| delimiters.chars().any(|mark| mark == it)).filter(|it| !it.is_empty()))
}

fn items<'t>(
    c: &mut Caller,
    list: &'t str,
    delimiters: &'t str,
) -> Option<impl Iterator<Item = &'t str> + use<'t>> {
    Some(parts(c, list, delimiters)?.map(str::trim_ascii).filter(|it| !it.is_empty()))
}

/// The arguments of a membership test, in which one undefined string counts as empty.
fn test_arguments<'a>(values: &[Val<'a>]) -> Option<[&'a str; 3]> {
    let text = |index: usize, default| match values.get(index) {
        None | Some(Val::Undefined) => Some(default),
        Some(value) => text_of(*value),
    };
    Some([text(0, "")?, text(1, "")?, text(2, DELIMITERS)?])
}

fn member<'a>(c: &mut Caller, values: &[Val<'a>], same: fn(&str, &str) -> bool) -> Returned<'a> {
    let [wanted, list, delimiters] = test_arguments(values)?;
    if let [Val::Undefined, Val::Undefined, ..] = values {
        return Some(Val::Undefined);
    }
    boolean(items(c, list, delimiters)?.any(|it| same(it, wanted)))
}

fn subset<'a>(c: &mut Caller, values: &[Val<'a>], key: fn(&str) -> String) -> Returned<'a> {
    let [wanted, list, delimiters] = test_arguments(values)?;
    if let [Val::Undefined, Val::Undefined, ..] = values {
        return Some(Val::Undefined);
    }
    let present: HashSet<_> = items(c, list, delimiters)?.map(key).collect();
    let found = items(c, wanted, delimiters)?.map(|it| present.contains(&key(it)));
    boolean(found.reduce(|a, b| a && b).unwrap_or(wanted.is_empty()))
}

fn intersect<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    if let Some(value) = exceptional(values) {
        return Some(value);
    }
    let delimiters = Some(text_or(values, 2, "")?).filter(|it| !it.is_empty());
    let delimiters = delimiters.unwrap_or(DELIMITERS);
    let present: HashSet<_> = parts(c, text_of(values[0])?, delimiters)?.collect();
    boolean(parts(c, text_of(values[1])?, delimiters)?.any(|it| present.contains(it)))
}

fn regexp_member<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let mut items = items(c, text_of(values[1])?, text_or(values, 2, DELIMITERS)?)?.peekable();
    let is_empty = items.peek().is_none();
    let options = text_or(values, 3, "")?.to_ascii_lowercase();
    let found = patterns::any_match(c, text_of(values[0])?, &options, items)?;
    Some(if is_empty { Val::Undefined } else { Val::Bool(found) })
}

fn size<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let count = items(c, text_of(values[0])?, text_or(values, 1, DELIMITERS)?)?.count();
    count.try_into().ok().map(Val::Int)
}

/// The result is an integer if every item is written as one.
fn summarize<'a>(
    c: &mut Caller,
    values: &[Val<'a>],
    if_empty: Val<'a>,
    summary: fn(&[f64]) -> f64,
) -> Returned<'a> {
    let (mut numbers, mut whole) = (Vec::new(), true);
    for item in items(c, text_of(values[0])?, text_or(values, 1, DELIMITERS)?)? {
        numbers.push(leading_real(item)?);
        whole &= item.bytes().all(|byte| byte.is_ascii_digit() || byte == b'+' || byte == b'-');
    }
    Some(match summary(&numbers) {
        _ if numbers.is_empty() => if_empty,
        result if whole => Val::Int(truncate(result)),
        result => Val::Real(result),
    })
}

fn average(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

fn least(numbers: &[f64]) -> f64 {
    numbers.iter().copied().fold(f32::MAX.into(), f64::min)
}

/// HTCondor starts from the least positive float, so the result is never negative.
fn greatest(numbers: &[f64]) -> f64 {
    numbers.iter().copied().fold(f32::MIN_POSITIVE.into(), f64::max)
}
