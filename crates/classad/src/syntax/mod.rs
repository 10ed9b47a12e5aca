//! The syntax tree, and the way to it from text and back.

mod lexer;
mod parser;
mod printer;

pub(crate) use lexer::Escapes;
pub(crate) use parser::parse;
pub use printer::quote;
pub(crate) use printer::{Printer, Style};

use crate::Value;
use crate::functions::Function;
use crate::name::Name;

/// The deepest nesting that parses. It keeps every recursion within a 2 MB stack.
pub const MAX_NESTING: usize = 200;
/// The longest expression that parses.
pub const MAX_EXPRESSION_BYTES: usize = 4 << 20;

/// Why some text is not an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    #[error("expected {expected} at column {column}")]
    Syntax { column: usize, expected: &'static str },
    #[error("the expression is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("the expression is longer than {} MB", MAX_EXPRESSION_BYTES >> 20)]
    TooLong,
}

/// Runs of operators and of selections are flat, so that their length costs no stack.
pub(crate) enum Node {
    /// Never a list.
    Literal(Value),
    List(Box<[Node]>),
    Attribute(Name),
    /// `.name`
    RootAttribute(Name),
    Path(Box<Node>, Box<[Step]>),
    Parentheses(Box<Node>),
    Unary(Unary, Box<Node>),
    /// Operators of one precedence, applied from left to right.
    Chain(Box<Node>, Box<[(Binary, Node)]>),
    Elvis(Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Call(Box<Call>),
}

pub(crate) enum Step {
    Select(Name),
    Index(Node),
}

pub(crate) struct Call {
    pub name: Box<str>,
    pub function: Option<&'static Function>,
    pub arguments: Box<[Node]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unary {
    Plus,
    Minus,
    Not,
    Complement,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binary {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Compare(Comparison),
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Is,
    Isnt,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Binary {
    fn precedence(self) -> u8 {
        use Comparison::{Equal, Is, Isnt, NotEqual};
        match self {
            Self::Or => 1,
            Self::And => 2,
            Self::BitOr => 3,
            Self::BitXor => 4,
            Self::BitAnd => 5,
            Self::Compare(Equal | NotEqual | Is | Isnt) => 6,
            Self::Compare(_) => 7,
            Self::ShiftLeft | Self::ShiftRight | Self::ShiftRightUnsigned => 8,
            Self::Add | Self::Subtract => 9,
            Self::Multiply | Self::Divide | Self::Remainder => 10,
        }
    }
}

impl Node {
    pub fn without_parentheses(&self) -> &Self {
        let mut node = self;
        while let Self::Parentheses(inner) = node {
            node = inner;
        }
        node
    }

    /// This node and all below it, in the order of the text.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            let children_start = pending.len();
            match node {
                Self::Literal(Value::Ad(ad)) => pending.extend(ad.iter().map(|it| it.1.node())),
                Self::Literal(_) | Self::Attribute(_) | Self::RootAttribute(_) => {}
                Self::List(items) => pending.extend(items),
                Self::Path(base, steps) => {
                    pending.push(base);
                    pending.extend(steps.iter().filter_map(|step| match step {
                        Step::Index(index) => Some(index),
                        Step::Select(_) => None,
                    }));
                }
                Self::Parentheses(inner) | Self::Unary(_, inner) => pending.push(inner),
                Self::Chain(first, rest) => {
                    pending.push(first);
                    pending.extend(rest.iter().map(|it| &it.1));
                }
                Self::Elvis(parts) => pending.extend(parts.iter()),
                Self::Conditional(parts) => pending.extend(parts.iter()),
                Self::Call(call) => pending.extend(&call.arguments),
            }
            pending[children_start..].reverse();
            Some(node)
        })
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::List(items) => Self::List(items.iter().cloned().map(Self::from).collect()),
            other => Self::Literal(other),
        }
    }
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Printer::new(f, Style::Exact).node(self)
    }
}
