//! Splits an expression into tokens.

use std::borrow::Cow;

use super::{Binary, Comparison, ParseError};
use crate::Value;

/// How a backslash in a string is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Escapes {
    /// As in C.
    New,
    /// As in `-long` output: it stands for itself, except before a quote that does not end the line.
    Old,
}

#[derive(PartialEq)]
pub(super) enum Token<'t> {
    Literal(Value),
    Name(Cow<'t, str>),
    Operator(Binary),
    Elvis,
    Mark(u8),
    End,
}

pub(super) struct Lexer<'t> {
    text: &'t str,
    escapes: Escapes,
    position: usize,
    token_start: usize,
    /// Decides whether a minus sign subtracts or starts a number.
    after_operand: bool,
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t str, escapes: Escapes) -> Self {
        Self { text, escapes, position: 0, token_start: 0, after_operand: false }
    }

    pub fn next_token(&mut self) -> Result<Token<'t>, ParseError> {
        self.skip_blanks()?;
        let token = match self.rest() {
            [] => Token::End,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            [b'-', b'0'..=b'9', ..] | [b'-', b'.', b'0'..=b'9', ..] if !self.after_operand => {
                self.number()?
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => self.word(),
            [b'"', ..] => Token::Literal(Value::from(&*self.quoted(b'"')?)),
            [b'\'', ..] => Token::Name(self.quoted(b'\'')?),
            _ => self.punctuation()?,
        };
        self.after_operand =
            matches!(token, Token::Literal(_) | Token::Name(_) | Token::Mark(b')' | b']' | b'}'));
        Ok(token)
    }

    /// An error at the start of the latest token.
    pub fn expected(&self, expected: &'static str) -> ParseError {
        ParseError::Syntax { column: self.text[..self.token_start].chars().count() + 1, expected }
    }

    fn rest(&self) -> &'t [u8] {
        &self.text.as_bytes()[self.position..]
    }

    fn skip_while(&mut self, wanted: impl Fn(&u8) -> bool) -> usize {
        let count = self.rest().iter().take_while(|it| wanted(it)).count();
        self.position += count;
        count
    }

    fn skip_one_of(&mut self, wanted: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|it| wanted.contains(it));
        self.position += usize::from(found);
        found
    }

    fn skip_blanks(&mut self) -> Result<(), ParseError> {
        loop {
            self.skip_while(u8::is_ascii_whitespace);
            self.token_start = self.position;
            self.position += match self.rest() {
                [b'/', b'/', ..] => memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()),
                [b'/', b'*', comment @ ..] => match memchr::memmem::find(comment, b"*/") {
                    Some(length) => length + 4,
                    None => return Err(self.expected("an end to the comment")),
                },
                _ => return Ok(()),
            };
        }
    }

    fn number(&mut self) -> Result<Token<'t>, ParseError> {
        self.skip_one_of(b"-");
        self.skip_while(u8::is_ascii_digit);
        let integer_end = self.position;
        if self.skip_one_of(b".") && self.skip_while(u8::is_ascii_digit) == 0 {
            return Err(self.expected("digits after the point"));
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.skip_while(u8::is_ascii_digit);
        }
        let text = &self.text[self.token_start..self.position];
        let value = if self.position > integer_end {
            Value::Real(text.parse().map_err(|_| self.expected("a number"))?)
        } else if text.len() > 1 && text.starts_with('0') {
            return Err(self.expected("a number without a leading zero"));
        } else {
            // HTCondor reads an integer that does not fit in 64 bits as zero.
            Value::Int(text.parse().unwrap_or(0))
        };
        Ok(Token::Literal(value))
    }

    fn word(&mut self) -> Token<'t> {
        self.skip_while(|it| it.is_ascii_alphanumeric() || *it == b'_');
        let word = &self.text[self.token_start..self.position];
        reserved_word(word).unwrap_or(Token::Name(word.into()))
    }

    fn quoted(&mut self, quote: u8) -> Result<Cow<'t, str>, ParseError> {
        let mut bytes = Vec::new();
        self.position += 1;
        loop {
            let Some(length) = memchr::memchr2(quote, b'\\', self.rest()) else {
                return Err(self.expected("a closing quote for the text that starts"));
            };
            bytes.extend(&self.rest()[..length]);
            self.position += length;
            if self.skip_one_of(b"\\") {
                bytes.push(self.escape(quote)?);
                continue;
            }
            self.position += 1;
            self.skip_while(u8::is_ascii_whitespace);
            // As in C, adjacent strings are one.
            if self.escapes == Escapes::Old || !self.skip_one_of(&[quote]) {
                let text = String::from_utf8(bytes)
                    .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
                return Ok(text.into());
            }
        }
    }

    /// The byte meant by the backslash just read and what follows it.
    fn escape(&mut self, quote: u8) -> Result<u8, ParseError> {
        let rest = self.rest();
        let (byte, length) = match (self.escapes, rest) {
            (Escapes::Old, [next, _, ..]) if *next == quote => (quote, 1),
            (Escapes::Old, _) | (_, []) => (b'\\', 0),
            (_, [first @ b'0'..=b'7', ..]) => {
                let digits = rest.iter().take(if *first <= b'3' { 3 } else { 2 });
                let digits = digits.take_while(|it| matches!(it, b'0'..=b'7'));
                digits.fold((0, 0), |(byte, length), it| (byte * 8 + (it - b'0'), length + 1))
            }
            (_, [b'a', ..]) => (7, 1),
            (_, [b'b', ..]) => (8, 1),
            (_, [b't', ..]) => (9, 1),
            (_, [b'n', ..]) => (10, 1),
            (_, [b'v', ..]) => (11, 1),
            (_, [b'f', ..]) => (12, 1),
            (_, [b'r', ..]) => (13, 1),
            (_, [same, ..]) => (*same, 1),
        };
        self.position += length;
        if byte == 0 { Err(self.expected("text without a zero byte")) } else { Ok(byte) }
    }

    fn punctuation(&mut self) -> Result<Token<'t>, ParseError> {
        let (operator, length) = match self.rest() {
            [b'|', b'|', ..] => (Binary::Or, 2),
            [b'&', b'&', ..] => (Binary::And, 2),
            [b'=', b'?', b'=', ..] => (Binary::Compare(Comparison::Is), 3),
            [b'=', b'!', b'=', ..] => (Binary::Compare(Comparison::Isnt), 3),
            [b'=', b'=', ..] => (Binary::Compare(Comparison::Equal), 2),
            [b'!', b'=', ..] => (Binary::Compare(Comparison::NotEqual), 2),
            [b'>', b'>', b'>', ..] => (Binary::ShiftRightUnsigned, 3),
            [b'>', b'>', ..] => (Binary::ShiftRight, 2),
            [b'<', b'<', ..] => (Binary::ShiftLeft, 2),
            [b'<', b'=', ..] => (Binary::Compare(Comparison::LessOrEqual), 2),
            [b'>', b'=', ..] => (Binary::Compare(Comparison::GreaterOrEqual), 2),
            [b'<', ..] => (Binary::Compare(Comparison::Less), 1),
            [b'>', ..] => (Binary::Compare(Comparison::Greater), 1),
            [b'|', ..] => (Binary::BitOr, 1),
            [b'^', ..] => (Binary::BitXor, 1),
            [b'&', ..] => (Binary::BitAnd, 1),
            [b'+', ..] => (Binary::Add, 1),
            [b'-', ..] => (Binary::Subtract, 1),
            [b'*', ..] => (Binary::Multiply, 1),
            [b'/', ..] => (Binary::Divide, 1),
            [b'%', ..] => (Binary::Remainder, 1),
            [b'?', ..] => {
                self.position += 1;
                self.skip_while(u8::is_ascii_whitespace);
                return Ok(if self.skip_one_of(b":") { Token::Elvis } else { Token::Mark(b'?') });
            }
            [mark, ..] if b"()[]{},;:.=!~".contains(mark) => {
                self.position += 1;
                return Ok(Token::Mark(*mark));
            }
            _ => return Err(self.expected("a name, a value or an operator")),
        };
        self.position += length;
        Ok(Token::Operator(operator))
    }
}

pub(super) fn reserved_word(word: &str) -> Option<Token<'static>> {
    let is = |reserved: &str| word.eq_ignore_ascii_case(reserved);
    Some(match word.len() {
        2 if is("is") => Token::Operator(Binary::Compare(Comparison::Is)),
        4 if is("isnt") => Token::Operator(Binary::Compare(Comparison::Isnt)),
        4 if is("true") => Token::Literal(Value::Bool(true)),
        5 if is("false") => Token::Literal(Value::Bool(false)),
        5 if is("error") => Token::Literal(Value::Error),
        9 if is("undefined") => Token::Literal(Value::Undefined),
        _ => return None,
    })
}
