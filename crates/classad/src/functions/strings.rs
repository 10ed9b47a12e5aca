//! Functions that make, cut and compare strings.

use std::fmt;

use super::{Caller, Function, Returned, any_undefined, boolean, eager, lazy, text_of, text_or};
use crate::eval::Val;
use crate::eval::operators::caseless_order;
use crate::syntax::{Node, Printer, Style};
use crate::time;

pub(super) const FUNCTIONS: &[Function] = &[
    eager("string", 1..=1, |c, v| Some(spell(c, v[0]).map_or(v[0].unusable(), Val::Str))),
    lazy("strcat", 0..=usize::MAX, concatenate),
    lazy("join", 0..=usize::MAX, join),
    eager("substr", 2..=3, substring),
    eager("toUpper", 1..=1, |c, v| change_case(c, v[0], str::to_ascii_uppercase)),
    eager("toLower", 1..=1, |c, v| change_case(c, v[0], str::to_ascii_lowercase)),
    eager("strcmp", 2..=2, |c, v| with_both(c, v, |a, b| Val::Int(a.cmp(b) as i64))),
    eager("stricmp", 2..=2, |c, v| with_both(c, v, |a, b| Val::Int(caseless_order(a, b) as i64))),
    eager("versioncmp", 2..=2, |c, v| with_both(c, v, |a, b| Val::Int(versions(a, b)))),
    eager("versionLT", 2..=2, |c, v| with_both(c, v, |a, b| Val::Bool(versions(a, b) < 0))),
    eager("versionLE", 2..=2, |c, v| with_both(c, v, |a, b| Val::Bool(versions(a, b) <= 0))),
    eager("versionGT", 2..=2, |c, v| with_both(c, v, |a, b| Val::Bool(versions(a, b) > 0))),
    eager("versionGE", 2..=2, |c, v| with_both(c, v, |a, b| Val::Bool(versions(a, b) >= 0))),
    eager("versionEQ", 2..=2, |c, v| with_both(c, v, |a, b| Val::Bool(versions(a, b) == 0))),
    eager("version_in_range", 3..=3, version_in_range),
    eager("split", 1..=2, split),
    eager("splitUserName", 1..=1, |c, v| split_at_sign(c, v[0], |name| (name, ""))),
    eager("splitSlotName", 1..=1, |c, v| split_at_sign(c, v[0], |host| ("", host))),
];

/// Any value but undefined and error as a string.
pub(super) fn spell<'a>(c: &mut Caller<'_, 'a>, value: Val<'a>) -> Option<&'a str> {
    let text = match value {
        Val::Undefined | Val::Error => return None,
        Val::Str(text) => return Some(text),
        Val::AbsTime(seconds, offset) => time::format_absolute(seconds, offset),
        Val::RelTime(seconds) => time::format_relative(time::whole_seconds(seconds).into()),
        Val::List(list) => print(|printer| printer.list(list.items, Printer::node))?,
        _ => print(|printer| printer.value(&c.evaluator.export(value)))?,
    };
    text_of(c.string(&text)?)
}

pub(super) fn print(what: impl FnOnce(&mut Printer) -> fmt::Result) -> Option<String> {
    let mut text = String::new();
    what(&mut Printer::new(&mut text, Style::HtCondor)).ok()?;
    Some(text)
}

fn concatenate<'a>(c: &mut Caller<'_, 'a>, arguments: &'a [Node]) -> Returned<'a> {
    let mut joined = String::new();
    for argument in arguments {
        let value = c.eval(argument);
        let Some(text) = spell(c, value) else { return Some(value.unusable()) };
        joined += text;
    }
    c.string(&joined)
}

/// `join(separator, item, ...)`, `join(separator, list)` or `join(list)`.
fn join<'a>(c: &mut Caller<'_, 'a>, arguments: &'a [Node]) -> Returned<'a> {
    let mut values: Vec<_> = arguments.iter().map(|argument| c.eval(argument)).collect();
    if let [Val::List(list)] | [_, Val::List(list)] = values[..] {
        values = vec![if values.len() == 2 { values[0] } else { Val::Str("") }];
        values.extend(list.items.iter().map(|item| c.eval(item)));
    }
    let (mut separator, mut joined) = ("", None::<String>);
    for (index, value) in values.iter().enumerate().filter(|(_, it)| !it.is_undefined()) {
        let text = spell(c, *value)?;
        if index == 0 {
            separator = text;
            continue;
        }
        c.afford(separator.len())?;
        let joined = joined.get_or_insert_default();
        joined.extend([if joined.is_empty() { "" } else { separator }, text]);
    }
    match joined {
        None if any_undefined(&values) => Some(Val::Undefined),
        _ => c.string(&joined.unwrap_or_default()),
    }
}

fn substring<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    // HTCondor cuts both numbers to 32 bits.
    let (text, offset, length) = match *values {
        _ if any_undefined(values) => return Some(Val::Undefined),
        [Val::Str(text), Val::Int(offset)] => (text, offset as i32, i32::MAX),
        [Val::Str(text), Val::Int(offset), Val::Int(length)] => {
            (text, offset as i32, length as i32)
        }
        _ => return None,
    };
    let from_end = |count: i32| text.len().saturating_sub(count.unsigned_abs() as usize);
    let start = usize::try_from(offset).map_or(from_end(offset), |it| it.min(text.len()));
    let end = usize::try_from(length).map_or(from_end(length), |it| start + it);
    let range = start..end.clamp(start, text.len());
    match text.get(range.clone()) {
        Some(part) => Some(Val::Str(part)),
        None => c.string(&String::from_utf8_lossy(&text.as_bytes()[range])),
    }
}

fn change_case<'a>(c: &mut Caller<'_, 'a>, value: Val<'a>, to: fn(&str) -> String) -> Returned<'a> {
    let Some(text) = spell(c, value) else { return Some(value.unusable()) };
    c.string(&to(text))
}

fn with_both<'a>(
    c: &mut Caller<'_, 'a>,
    values: &[Val<'a>],
    result: fn(&str, &str) -> Val<'a>,
) -> Returned<'a> {
    if any_undefined(values) {
        return Some(Val::Undefined);
    }
    Some(result(spell(c, values[0])?, spell(c, values[1])?))
}

fn version_in_range<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    if any_undefined(&values[1..]) {
        return Some(Val::Undefined);
    }
    let (it, least, most) = (spell(c, values[0])?, spell(c, values[1])?, spell(c, values[2])?);
    boolean(versions(least, it) <= 0 && versions(it, most) <= 0)
}

/// Orders like `strcmp`, but runs of digits compare as numbers, and more leading zeros come first.
fn versions(a: &str, b: &str) -> i64 {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let byte = |text: &[u8]| text.get(common).map_or(0, |it| i64::from(it.cast_signed()));
    let difference = byte(a) - byte(b);
    let start = common - a[..common].iter().rev().take_while(|it| it.is_ascii_digit()).count();
    let number = |text: &[u8]| {
        let digits = text[start..].iter().take_while(|it| it.is_ascii_digit()).count() as i64;
        let zeros = text[start..].iter().take_while(|it| **it == b'0').count() as i64;
        (digits, zeros.min(digits - 1))
    };
    match (number(a), number(b)) {
        ((0, _), _) | (_, (0, _)) => difference,
        ((_, a_zeros), (_, b_zeros)) if a_zeros != b_zeros => b_zeros - a_zeros,
        ((a_digits, 0), (b_digits, _)) if a_digits != b_digits => a_digits - b_digits,
        _ => difference,
    }
}

/// Empty parts are dropped, except where the separator repeats the last one that was not blank.
fn split<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let (text, separators) = (text_of(values[0])?, text_or(values, 1, ", \t")?);
    c.afford(text.len().saturating_mul(separators.len()))?;
    let mut previous = None;
    let pieces = text.split_inclusive(|it| separators.contains(it));
    c.strings(pieces.filter_map(|piece| {
        let separator = piece.chars().next_back().filter(|it| separators.contains(*it));
        let part = &piece[..piece.len() - separator.map_or(0, char::len_utf8)];
        let repeats = separator == previous;
        previous = separator.filter(|it| !it.is_ascii_whitespace()).or(previous);
        (repeats || !part.is_empty()).then_some(part)
    }))
}

fn split_at_sign<'a>(
    c: &mut Caller<'_, 'a>,
    value: Val<'a>,
    without_sign: fn(&str) -> (&str, &str),
) -> Returned<'a> {
    let text = text_of(value)?;
    let (before, after) = text.split_once('@').unwrap_or(without_sign(text));
    c.strings([before, after])
}
