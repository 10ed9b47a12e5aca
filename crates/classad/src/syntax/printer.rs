//! Writes expressions and values in ClassAd syntax.

use std::fmt::{self, Result, Write};

use super::lexer::reserved_word;
use super::{Binary, Comparison, Node, Step, Unary};
use crate::{Ad, Value, time};

/// A string literal, on one line, that [`Expr::parse`](crate::Expr::parse) reads back as `text`.
///
/// A zero byte, which no ClassAd can hold, becomes U+FFFD. This is no protection in an HTCondor
/// config value, where `$(...)` is expanded inside strings too and escapes are the `-long` form's.
pub fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// Parses back to the same tree.
    Exact,
    /// As HTCondor's `string()` spells things, which expressions can observe.
    HtCondor,
}

pub(crate) struct Printer<'w> {
    out: &'w mut dyn Write,
    style: Style,
}

impl<'w> Printer<'w> {
    pub fn new(out: &'w mut dyn Write, style: Style) -> Self {
        Self { out, style }
    }

    pub fn node(&mut self, node: &Node) -> Result {
        match node {
            Node::Literal(value) => self.value(value),
            Node::List(items) => self.list(items, Self::node),
            Node::Attribute(name) => self.name(name.as_str()),
            Node::RootAttribute(name) => self.text(".").and_then(|()| self.name(name.as_str())),
            Node::Path(base, steps) => self.path(base, steps),
            Node::Parentheses(inner) => self.between("(", inner, ")"),
            Node::Unary(operator, operand) => self.unary(*operator, operand),
            Node::Chain(first, rest) => self.chain(first, rest),
            Node::Elvis(parts) => self.separated(&**parts, " ?: ", Self::node),
            Node::Conditional(parts) => {
                self.node(&parts[0])?;
                self.between(" ? ", &parts[1], " : ")?;
                self.node(&parts[2])
            }
            Node::Call(call) => {
                self.name(&call.name)?;
                self.text("(")?;
                self.separated(&call.arguments, self.comma(), Self::node)?;
                self.text(")")
            }
        }
    }

    pub fn value(&mut self, value: &Value) -> Result {
        match value {
            Value::Undefined => self.text("undefined"),
            Value::Error => self.text("error"),
            Value::Bool(it) => write!(self.out, "{it}"),
            Value::Int(it) => write!(self.out, "{it}"),
            Value::Real(it) => self.real(*it),
            Value::Str(it) => self.quoted(it, '"'),
            Value::List(items) => self.list(items, Self::value),
            Value::Ad(ad) => self.ad(ad),
            Value::AbsTime { seconds, offset } => {
                write!(self.out, "absTime(\"{}\")", time::format_absolute(*seconds, *offset))
            }
            Value::RelTime(it) => write!(self.out, "relTime(\"{}\")", time::format_relative(*it)),
        }
    }

    pub fn ad(&mut self, ad: &Ad) -> Result {
        let mut attributes: Vec<_> = ad.iter().collect();
        if self.style == Style::HtCondor {
            attributes.sort_by_cached_key(|(name, _)| (name.len(), name.to_ascii_lowercase()));
        }
        self.text("[ ")?;
        self.separated(&attributes, "; ", |printer, (name, expr)| {
            printer.name(name)?;
            printer.between(" = ", expr.node(), "")
        })?;
        self.text(" ]")
    }

    fn text(&mut self, text: &str) -> Result {
        self.out.write_str(text)
    }

    fn between(&mut self, before: &str, node: &Node, after: &str) -> Result {
        self.text(before)?;
        self.node(node)?;
        self.text(after)
    }

    fn comma(&self) -> &'static str {
        if self.style == Style::Exact { ", " } else { "," }
    }

    fn separated<T>(&mut self, items: &[T], by: &str, item: fn(&mut Self, &T) -> Result) -> Result {
        for (index, it) in items.iter().enumerate() {
            self.text(if index == 0 { "" } else { by })?;
            item(self, it)?;
        }
        Ok(())
    }

    pub fn list<T>(&mut self, items: &[T], item: fn(&mut Self, &T) -> Result) -> Result {
        self.text("{ ")?;
        self.separated(items, self.comma(), item)?;
        self.text(" }")
    }

    fn path(&mut self, base: &Node, steps: &[Step]) -> Result {
        self.node(base)?;
        if is_number(base) && self.style == Style::Exact {
            self.text(" ")?;
        }
        steps.iter().try_for_each(|step| match step {
            Step::Select(name) => self.text(".").and_then(|()| self.name(name.as_str())),
            Step::Index(index) => self.between("[", index, "]"),
        })
    }

    fn unary(&mut self, operator: Unary, operand: &Node) -> Result {
        self.text(if self.style == Style::HtCondor { " " } else { "" })?;
        let sign = match operator {
            Unary::Plus => "+",
            // Without the space, the sign would become part of the number.
            Unary::Minus if self.style == Style::Exact && is_number(operand) => "- ",
            Unary::Minus => "-",
            Unary::Not => "!",
            Unary::Complement => "~",
        };
        self.between(sign, operand, "")
    }

    fn chain(&mut self, first: &Node, rest: &[(Binary, Node)]) -> Result {
        self.node(first)?;
        for (operator, operand) in rest {
            self.between(self.operator(*operator), operand, "")?;
        }
        Ok(())
    }

    fn operator(&self, operator: Binary) -> &'static str {
        match operator {
            Binary::Or => " || ",
            Binary::And => " && ",
            Binary::BitOr => " | ",
            Binary::BitXor => " ^ ",
            Binary::BitAnd => " & ",
            Binary::Compare(Comparison::Equal) => " == ",
            Binary::Compare(Comparison::NotEqual) => " != ",
            Binary::Compare(Comparison::Is) if self.style == Style::HtCondor => " is ",
            Binary::Compare(Comparison::Isnt) if self.style == Style::HtCondor => " isnt ",
            Binary::Compare(Comparison::Is) => " =?= ",
            Binary::Compare(Comparison::Isnt) => " =!= ",
            Binary::Compare(Comparison::Less) => " < ",
            Binary::Compare(Comparison::LessOrEqual) => " <= ",
            Binary::Compare(Comparison::Greater) => " > ",
            Binary::Compare(Comparison::GreaterOrEqual) => " >= ",
            Binary::ShiftLeft => " << ",
            Binary::ShiftRight => " >> ",
            Binary::ShiftRightUnsigned => " >>> ",
            Binary::Add => " + ",
            Binary::Subtract => " - ",
            Binary::Multiply => " * ",
            Binary::Divide => " / ",
            Binary::Remainder => " % ",
        }
    }

    fn real(&mut self, real: f64) -> Result {
        if real.is_nan() {
            self.text("real(\"NaN\")")
        } else if real.is_infinite() {
            self.text(if real > 0.0 { "real(\"INF\")" } else { "real(\"-INF\")" })
        } else if self.style == Style::Exact || real == 0.0 {
            write!(self.out, "{real:?}")
        } else {
            let text = format!("{real:.15E}");
            let (digits, exponent) = text.split_once('E').ok_or(fmt::Error)?;
            write!(self.out, "{digits}E{:+03}", exponent.parse::<i32>().map_err(|_| fmt::Error)?)
        }
    }

    fn name(&mut self, name: &str) -> Result {
        let is_plain = name.starts_with(|it: char| !it.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && reserved_word(name).is_none();
        if is_plain { self.text(name) } else { self.quoted(name, '\'') }
    }

    fn quoted(&mut self, text: &str, quote: char) -> Result {
        self.out.write_char(quote)?;
        for it in text.chars() {
            match it {
                '\0' => self.out.write_char(char::REPLACEMENT_CHARACTER),
                '\x07'..='\r' => write!(self.out, "\\{}", char::from(b"abtnvfr"[it as usize - 7])),
                _ if it == quote || it == '\\' => write!(self.out, "\\{it}"),
                _ if it.is_control() || (!it.is_ascii() && self.style == Style::HtCondor) => it
                    .encode_utf8(&mut [0; 4])
                    .bytes()
                    .try_for_each(|byte| write!(self.out, "\\{byte:03o}")),
                _ => self.out.write_char(it),
            }?;
        }
        self.out.write_char(quote)
    }
}

/// Whether the text of an operand starts with a number.
fn is_number(node: &Node) -> bool {
    match node {
        Node::Path(base, _) => is_number(base),
        Node::Elvis(parts) => is_number(&parts[0]),
        Node::Literal(Value::Real(real)) => real.is_finite(),
        _ => matches!(node, Node::Literal(Value::Int(_))),
    }
}
