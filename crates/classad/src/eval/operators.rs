//! What each operator makes of the values of its operands.

use std::cmp::Ordering;

use super::Val;
use crate::syntax::{Binary, Comparison, Unary};

#[inline]
pub(crate) fn binary<'a>(operator: Binary, left: Val<'a>, right: Val<'a>) -> Val<'a> {
    match (operator, left, right) {
        (Binary::Compare(comparison), ..) => compare(comparison, left, right),
        (Binary::And, ..) => logical(false, left, right),
        (Binary::Or, ..) => logical(true, left, right),
        (_, Val::Error, _) | (_, _, Val::Error) => Val::Error,
        (_, Val::Undefined, _) | (_, _, Val::Undefined) => Val::Undefined,
        (_, Val::Int(a), Val::Int(b)) => integer(operator, a, b),
        (
            Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide | Binary::Remainder,
            ..,
        ) => mixed(operator, left, right),
        _ => Val::Error,
    }
}

pub(super) fn unary(operator: Unary, operand: Val) -> Val {
    match (operator, operand) {
        (Unary::Not, _) => operand.truth().map_or(operand.unusable(), |it| Val::Bool(!it)),
        (Unary::Plus, Val::Int(_) | Val::Real(_) | Val::RelTime(_)) => operand,
        (Unary::Minus, Val::Int(it)) => Val::Int(it.wrapping_neg()),
        (Unary::Minus, Val::Real(it)) => Val::Real(-it),
        (Unary::Minus, Val::RelTime(it)) => Val::RelTime(-it),
        (Unary::Complement, Val::Int(it)) => Val::Int(!it),
        _ => operand.unusable(),
    }
}

/// `||` when `decisive` is true, and `&&` when it is false.
fn logical<'a>(decisive: bool, left: Val<'a>, right: Val<'a>) -> Val<'a> {
    match (left.truth(), right.truth()) {
        (Some(it), _) if it == decisive => Val::Bool(decisive),
        (None, _) if !left.is_undefined() => Val::Error,
        (_, None) => right.unusable(),
        (None, Some(it)) if it != decisive => Val::Undefined,
        (_, Some(it)) => Val::Bool(it),
    }
}

pub(crate) fn compare(comparison: Comparison, left: Val, right: Val) -> Val<'static> {
    if let Comparison::Is | Comparison::Isnt = comparison {
        let wanted = comparison == Comparison::Is;
        return identical(left, right).map_or(Val::Error, |it| Val::Bool(it == wanted));
    }
    let order = match (left, right) {
        (Val::Int(a), Val::Int(b)) | (Val::AbsTime(a, _), Val::AbsTime(b, _)) => Some(a.cmp(&b)),
        (Val::Str(a), Val::Str(b)) => Some(caseless_order(a, b)),
        (Val::Error, _) | (_, Val::Error) => return Val::Error,
        (Val::Undefined, _) | (_, Val::Undefined) => return Val::Undefined,
        (Val::RelTime(a), Val::RelTime(b)) => a.partial_cmp(&b),
        _ => match (left.number(), right.number()) {
            (Some(a), Some(b)) => a.partial_cmp(&b),
            _ => return Val::Error,
        },
    };
    Val::Bool(match comparison {
        Comparison::Equal | Comparison::Is => order == Some(Ordering::Equal),
        Comparison::NotEqual | Comparison::Isnt => order != Some(Ordering::Equal),
        Comparison::Less => order.is_some_and(Ordering::is_lt),
        Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
        Comparison::Greater => order.is_some_and(Ordering::is_gt),
        Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
    })
}

/// Two lists, or two ads, cannot be compared.
fn identical(left: Val, right: Val) -> Option<bool> {
    Some(match (left, right) {
        (Val::Undefined, Val::Undefined) | (Val::Error, Val::Error) => true,
        (Val::Bool(a), Val::Bool(b)) => a == b,
        (Val::Int(a), Val::Int(b)) => a == b,
        (Val::Real(a), Val::Real(b)) | (Val::RelTime(a), Val::RelTime(b)) => a == b,
        (Val::Str(a), Val::Str(b)) => a == b,
        (Val::AbsTime(a, a_offset), Val::AbsTime(b, b_offset)) => (a, a_offset) == (b, b_offset),
        (Val::List(a), Val::List(b)) if a.computed == b.computed => return None,
        (Val::Ad(_), Val::Ad(_)) => return None,
        _ => false,
    })
}

pub(crate) fn caseless_order(a: &str, b: &str) -> Ordering {
    let lower = |it: u8| it.to_ascii_lowercase();
    a.bytes().map(lower).cmp(b.bytes().map(lower))
}

fn integer(operator: Binary, a: i64, b: i64) -> Val<'static> {
    Val::Int(match operator {
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide if b != 0 => a.saturating_div(b),
        Binary::Remainder if b != 0 => a.wrapping_rem(b),
        Binary::BitOr => a | b,
        Binary::BitXor => a ^ b,
        Binary::BitAnd => a & b,
        // Counts outside 0..64 do what they do in HTCondor on x86-64.
        Binary::ShiftLeft => a.wrapping_shl(b as u32),
        Binary::ShiftRight if a < 0 => a >> b.clamp(0, 63),
        Binary::ShiftRightUnsigned if a < 0 => {
            (a >> 1 & i64::MAX).wrapping_shr(b.wrapping_sub(1) as u32)
        }
        Binary::ShiftRight | Binary::ShiftRightUnsigned => a.wrapping_shr(b as u32),
        _ => return Val::Error,
    })
}

fn mixed<'a>(operator: Binary, left: Val<'a>, right: Val<'a>) -> Val<'a> {
    if let (Some(a), Some(b)) = (left.whole_number(), right.whole_number()) {
        return integer(operator, a, b);
    }
    let (Some(a), Some(b)) = (left.number(), right.number()) else {
        return times(operator, left, right).unwrap_or(Val::Error);
    };
    let result = match operator {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        _ => return Val::Error,
    };
    // HTCondor lets NaN and negative infinity through.
    if result == f64::INFINITY { Val::Error } else { Val::Real(result) }
}

fn times<'a>(operator: Binary, left: Val<'a>, right: Val<'a>) -> Option<Val<'a>> {
    use Val::{AbsTime, RelTime};
    Some(match (operator, left, right) {
        (_, Val::Bool(_), _) | (_, _, Val::Bool(_)) => return None,
        (Binary::Add, AbsTime(at, offset), RelTime(span))
        | (Binary::Add, RelTime(span), AbsTime(at, offset)) => {
            AbsTime(at.checked_add(span as i64)?, offset)
        }
        (Binary::Subtract, AbsTime(at, offset), RelTime(span)) => {
            AbsTime(at.checked_sub(span as i64)?, offset)
        }
        (Binary::Subtract, AbsTime(a, _), AbsTime(b, _)) => RelTime(a.checked_sub(b)? as f64),
        (Binary::Add, RelTime(a), RelTime(b)) => RelTime(a + b),
        (Binary::Subtract, RelTime(a), RelTime(b)) => RelTime(a - b),
        (Binary::Multiply, RelTime(span), factor) | (Binary::Multiply, factor, RelTime(span)) => {
            RelTime(span * factor.number()?)
        }
        (Binary::Divide, RelTime(span), divisor) => RelTime(span / divisor.number()?),
        _ => return None,
    })
}
