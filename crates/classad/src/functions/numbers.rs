//! Conversions to numbers and booleans, and arithmetic functions.

use super::{Caller, Function, Returned, boolean, eager};
use crate::eval::Val;
use crate::time::whole_seconds;

pub(super) const FUNCTIONS: &[Function] = &[
    eager("int", 1..=1, |_, v| Some(to_int(v[0]).map_or(v[0].unusable(), Val::Int))),
    eager("real", 1..=1, |_, v| Some(to_real(v[0]).map_or(v[0].unusable(), Val::Real))),
    eager("bool", 1..=1, |_, v| to_bool(v[0])),
    eager("floor", 1..=1, |_, v| round(v[0], f64::floor)),
    eager("ceil", 1..=1, |_, v| round(v[0], f64::ceil)),
    eager("ceiling", 1..=1, |_, v| round(v[0], f64::ceil)),
    eager("round", 1..=1, |_, v| round(v[0], f64::round_ties_even)),
    eager("pow", 2..=2, |_, v| pow(v[0], v[1])),
    eager("quantize", 2..=2, quantize),
    eager("random", 0..=1, random),
];

pub(super) fn to_int(value: Val) -> Option<i64> {
    value.whole_number().or_else(|| to_real(value).map(truncate))
}

fn to_real(value: Val) -> Option<f64> {
    match value {
        Val::Str(text) => leading_real(text),
        Val::AbsTime(seconds, _) => Some(seconds as f64),
        Val::RelTime(seconds) => Some(whole_seconds(seconds).into()),
        _ => value.number(),
    }
}

/// C's cast on x86-64, which gives the least integer for anything out of range.
pub(super) fn truncate(real: f64) -> i64 {
    if real < -(i64::MIN as f64) { real as i64 } else { i64::MIN }
}

/// The number at the start of the text, as C's `strtod` finds it.
pub(super) fn leading_real(text: &str) -> Option<f64> {
    let text = text.trim_ascii_start();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let starts =
        |word: &str| unsigned.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    if starts("inf") || starts("nan") {
        return Some(sign * if starts("inf") { f64::INFINITY } else { f64::NAN });
    } else if starts("0x") {
        let digits = unsigned[2..].chars().map_while(|it| it.to_digit(16));
        return Some(sign * digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit)));
    }
    let bytes = unsigned.as_bytes();
    let past =
        |at: usize, any: &[u8]| at + usize::from(bytes.get(at).is_some_and(|it| any.contains(it)));
    let past_digits =
        |at: usize| at + bytes[at..].iter().take_while(|it| it.is_ascii_digit()).count();
    let mantissa_end = past_digits(past(past_digits(0), b"."));
    let exponent_end = past_digits(past(past(mantissa_end, b"eE"), b"+-"));
    let number = [exponent_end, mantissa_end].iter().find_map(|end| unsigned[..*end].parse().ok());
    number.filter(|_| mantissa_end > 0).map(|it: f64| sign * it)
}

fn to_bool(value: Val) -> Returned {
    match value {
        Val::Str(text) if text.eq_ignore_ascii_case("true") => boolean(true),
        Val::Str(text) if text.eq_ignore_ascii_case("false") => boolean(false),
        Val::Str(_) | Val::Undefined => Some(Val::Undefined),
        Val::RelTime(seconds) => boolean(seconds.trunc() != 0.0),
        _ => value.truth().map(Val::Bool),
    }
}

fn round(value: Val, how: fn(f64) -> f64) -> Returned {
    if let Val::Int(_) = value {
        Some(value)
    } else {
        Some(Val::Int(truncate(how(to_real(value)?))))
    }
}

fn pow<'a>(base: Val, exponent: Val) -> Returned<'a> {
    let power = to_real(base)?.powf(to_real(exponent)?);
    Some(match (base, exponent) {
        // HTCondor's rounding, which makes pow(-2, 3) come out as -7.
        (Val::Int(_), Val::Int(0..)) => Val::Int(truncate(power + 0.5)),
        _ => Val::Real(power),
    })
}

fn quantize<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let (value, mut step) = (values[0], values[1]);
    let real = to_real(value)?;
    if let Val::List(list) = step {
        step = Val::Int(0);
        for item in list.items {
            step = c.eval(item);
            if to_real(step)? >= real {
                return Some(step);
            }
        }
    }
    let real_step = to_real(step)?;
    Some(match (value, step) {
        _ if real_step.abs() <= 1e-8 => value,
        (Val::Int(it), Val::Int(step)) => {
            Val::Int(it.wrapping_add(step).wrapping_sub(1).wrapping_div(step).wrapping_mul(step))
        }
        _ => Val::Real((real / real_step).ceil() * real_step),
    })
}

/// Always the middle of the range, so that the same ads always give the same matches.
fn random<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    match *values.first().unwrap_or(&Val::Real(1.0)) {
        Val::Int(end @ 1..) => Some(Val::Int(end / 2)),
        Val::Real(end) if end > 0.0 => Some(Val::Real(end / 2.0)),
        Val::Int(_) | Val::Real(_) => Some(c.evaluator.give_up()),
        _ => None,
    }
}
