//! The built-in functions. Their treatment of odd arguments is HTCondor's, however uneven.

mod control;
mod lists;
mod numbers;
mod pattern_size;
mod patterns;
mod string_lists;
mod strings;
mod times;

use std::ops::RangeInclusive;

use crate::eval::{Evaluator, Frame, Val};
use crate::syntax::Node;

pub(crate) fn find(name: &str) -> Option<&'static Function> {
    let families = [
        control::FUNCTIONS,
        string_lists::FUNCTIONS,
        strings::FUNCTIONS,
        lists::FUNCTIONS,
        numbers::FUNCTIONS,
        patterns::FUNCTIONS,
        times::FUNCTIONS,
    ];
    families.into_iter().flatten().find(|it| it.name.eq_ignore_ascii_case(name))
}

pub(crate) struct Function {
    name: &'static str,
    arity: RangeInclusive<usize>,
    body: Body,
}

/// `None` stands for error, so that a body can use `?`.
type Returned<'a> = Option<Val<'a>>;
type Eager = for<'a> fn(&mut Caller<'_, 'a>, &[Val<'a>]) -> Returned<'a>;
type Lazy = for<'a> fn(&mut Caller<'_, 'a>, &'a [Node]) -> Returned<'a>;

enum Body {
    /// Is given the values of its arguments, of which there are at most four.
    Eager(Eager),
    /// Evaluates what it needs.
    Lazy(Lazy),
}

const fn eager(name: &'static str, arity: RangeInclusive<usize>, body: Eager) -> Function {
    Function { name, arity, body: Body::Eager(body) }
}

const fn lazy(name: &'static str, arity: RangeInclusive<usize>, body: Lazy) -> Function {
    Function { name, arity, body: Body::Lazy(body) }
}

impl Function {
    pub fn call<'a>(
        &self,
        evaluator: &mut Evaluator<'a>,
        arguments: &'a [Node],
        frame: &'a Frame<'a>,
    ) -> Val<'a> {
        if !self.arity.contains(&arguments.len()) {
            return Val::Error;
        }
        let mut caller = Caller { evaluator, frame };
        let outcome = match self.body {
            Body::Lazy(body) => body(&mut caller, arguments),
            Body::Eager(body) => {
                let mut values = [Val::Undefined; 4];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = caller.eval(argument);
                }
                body(&mut caller, &values[..arguments.len()])
            }
        };
        outcome.unwrap_or(Val::Error)
    }
}

/// The evaluation in which a function was called.
struct Caller<'e, 'a> {
    evaluator: &'e mut Evaluator<'a>,
    frame: &'a Frame<'a>,
}

impl<'a> Caller<'_, 'a> {
    /// Evaluates an argument or a list's item. A function may take time in proportion to the
    /// strings that it gets, so their length is counted here.
    fn eval(&mut self, node: &'a Node) -> Val<'a> {
        let value = self.evaluator.eval(node, self.frame);
        let bytes = if let Val::Str(text) = value { text.len() } else { 0 };
        if self.evaluator.afford(bytes) { value } else { Val::Error }
    }

    fn afford(&mut self, bytes: usize) -> Option<()> {
        self.evaluator.afford(bytes).then_some(())
    }

    fn string(&mut self, text: &str) -> Returned<'a> {
        Some(self.evaluator.string(text))
    }

    fn strings<'s>(&mut self, texts: impl IntoIterator<Item = &'s str>) -> Returned<'a> {
        Some(self.evaluator.list(texts.into_iter().map(Into::into), self.frame))
    }
}

fn any_undefined(values: &[Val]) -> bool {
    values.iter().any(|it| it.is_undefined())
}

/// Error if any value is, and otherwise undefined if any value is.
fn exceptional<'a>(values: &[Val<'a>]) -> Option<Val<'a>> {
    let error = values.iter().find(|it| it.is_error());
    error.or_else(|| values.iter().find(|it| it.is_undefined())).copied()
}

fn text_of(value: Val<'_>) -> Option<&str> {
    if let Val::Str(text) = value { Some(text) } else { None }
}

/// A string argument that may be left out.
fn text_or<'a>(values: &[Val<'a>], index: usize, default: &'a str) -> Option<&'a str> {
    values.get(index).map_or(Some(default), |it| text_of(*it))
}

fn boolean(truth: bool) -> Returned<'static> {
    Some(Val::Bool(truth))
}
