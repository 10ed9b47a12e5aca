//! Builds the syntax tree by precedence climbing.

use super::lexer::{Escapes, Lexer, Token};
use super::{Binary, Call, MAX_EXPRESSION_BYTES, MAX_NESTING, Node, ParseError, Step, Unary};
use crate::ad::Attributes;
use crate::name::Name;
use crate::{Ad, Expr, Value, functions, time};

type Parsed<T = Node> = Result<T, ParseError>;

pub(crate) fn parse(text: &str, escapes: Escapes) -> Parsed {
    if text.len() > MAX_EXPRESSION_BYTES {
        return Err(ParseError::TooLong);
    }
    let mut lexer = Lexer::new(text, escapes);
    let mut parser = Parser { token: lexer.next_token()?, lexer, depth: 0 };
    let node = parser.conditional()?;
    if parser.token != Token::End {
        return Err(parser.lexer.expected("an operator or the end"));
    }
    Ok(node)
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    token: Token<'t>,
    depth: usize,
}

impl<'t> Parser<'t> {
    fn advance(&mut self) -> Parsed<Token<'t>> {
        Ok(std::mem::replace(&mut self.token, self.lexer.next_token()?))
    }

    fn accept(&mut self, mark: u8) -> Parsed<bool> {
        let found = self.token == Token::Mark(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn require(&mut self, mark: u8, expected: &'static str) -> Parsed<()> {
        if self.accept(mark)? { Ok(()) } else { Err(self.lexer.expected(expected)) }
    }

    fn name(&mut self) -> Parsed<Name> {
        let Token::Name(text) = &self.token else { return Err(self.lexer.expected("a name")) };
        let name = Name::new(text);
        self.advance()?;
        Ok(name)
    }

    /// Every recursion passes through here.
    fn nested(&mut self, part: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_NESTING {
            return Err(ParseError::TooDeep);
        }
        self.depth += 1;
        let node = part(self);
        self.depth -= 1;
        node
    }

    fn expression(&mut self) -> Parsed {
        self.nested(Self::conditional)
    }

    fn conditional(&mut self) -> Parsed {
        let condition = self.binary(0)?;
        if self.token == Token::Mark(b'?') { self.branches(condition) } else { Ok(condition) }
    }

    fn branches(&mut self, condition: Node) -> Parsed {
        self.advance()?;
        let then = self.expression()?;
        self.require(b':', "`:`")?;
        Ok(Node::Conditional(Box::new([condition, then, self.expression()?])))
    }

    /// Parses operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Parsed {
        let mut left = self.unary()?;
        while let Token::Operator(operator) = self.token
            && operator.precedence() > floor
        {
            left = self.chain(left, operator.precedence())?;
        }
        Ok(left)
    }

    fn chain(&mut self, first: Node, precedence: u8) -> Parsed {
        let mut rest = Vec::new();
        while let Token::Operator(operator) = self.token
            && operator.precedence() == precedence
        {
            self.advance()?;
            rest.push((operator, self.nested(|it| it.binary(precedence))?));
        }
        Ok(Node::Chain(Box::new(first), rest.into()))
    }

    fn unary(&mut self) -> Parsed {
        let operator = match self.token {
            Token::Operator(Binary::Add) => Unary::Plus,
            Token::Operator(Binary::Subtract) => Unary::Minus,
            Token::Mark(b'!') => Unary::Not,
            Token::Mark(b'~') => Unary::Complement,
            _ => return self.postfix(),
        };
        self.advance()?;
        Ok(Node::Unary(operator, Box::new(self.nested(Self::unary)?)))
    }

    fn postfix(&mut self) -> Parsed {
        let mut node = self.primary()?;
        if matches!(self.token, Token::Mark(b'.' | b'[')) {
            node = self.path(node)?;
        }
        // `?:` binds as tightly as a subscript in current HTCondor; in 23.9 it binds as `? :` does.
        if self.token == Token::Elvis { self.elvis(node) } else { Ok(node) }
    }

    fn elvis(&mut self, first: Node) -> Parsed {
        self.advance()?;
        Ok(Node::Elvis(Box::new([first, self.nested(Self::unary)?])))
    }

    fn path(&mut self, base: Node) -> Parsed {
        let mut steps = Vec::new();
        loop {
            if self.accept(b'.')? {
                steps.push(Step::Select(self.name()?));
            } else if self.accept(b'[')? {
                steps.push(Step::Index(self.expression()?));
                self.require(b']', "`]`")?;
            } else {
                return Ok(Node::Path(Box::new(base), steps.into()));
            }
        }
    }

    fn primary(&mut self) -> Parsed {
        if !matches!(
            self.token,
            Token::Literal(_) | Token::Name(_) | Token::Mark(b'(' | b'{' | b'[' | b'.')
        ) {
            return Err(self.lexer.expected("a value"));
        }
        match self.advance()? {
            Token::Literal(value) => Ok(Node::Literal(value)),
            Token::Name(name) if self.token == Token::Mark(b'(') => self.call(&name),
            Token::Name(name) => Ok(Node::Attribute(Name::new(&name))),
            Token::Mark(b'(') => self.parentheses(),
            Token::Mark(b'{') => self.items(b'}', "`,` or `}`").map(Node::List),
            Token::Mark(b'[') => self.ad(),
            _ => self.name().map(Node::RootAttribute),
        }
    }

    fn parentheses(&mut self) -> Parsed {
        let inner = self.expression()?;
        self.require(b')', "`)`")?;
        Ok(Node::Parentheses(Box::new(inner)))
    }

    fn call(&mut self, name: &str) -> Parsed {
        self.advance()?;
        let arguments = self.items(b')', "`,` or `)`")?;
        if let Some(time) = time_literal(name, &arguments) {
            return time
                .map(Node::Literal)
                .ok_or_else(|| self.lexer.expected("a valid time before"));
        }
        let function = functions::find(name);
        Ok(Node::Call(Box::new(Call { name: name.into(), function, arguments })))
    }

    fn items(&mut self, close: u8, expected: &'static str) -> Parsed<Box<[Node]>> {
        let mut items = Vec::new();
        while !self.accept(close)? {
            let may_follow =
                items.is_empty() || self.accept(b',')? || (close == b')' && self.accept(b';')?);
            if !may_follow {
                return Err(self.lexer.expected(expected));
            }
            items.push(self.expression()?);
        }
        Ok(items.into())
    }

    fn ad(&mut self) -> Parsed {
        let mut attributes = Attributes::default();
        while !self.accept(b']')? {
            if !self.accept(b';')? {
                let name = self.name()?;
                self.require(b'=', "`=`")?;
                attributes.insert(name, Expr::from_node(self.expression()?));
                if !matches!(self.token, Token::Mark(b';' | b']')) {
                    return Err(self.lexer.expected("`;` or `]`"));
                }
            }
        }
        Ok(Node::Literal(Value::Ad(Ad::from_attributes(attributes))))
    }
}

/// `absTime("...")` and `relTime("...")` are constants, and a faulty one is a syntax error.
fn time_literal(function: &str, arguments: &[Node]) -> Option<Option<Value>> {
    let [Node::Literal(Value::Str(text))] = arguments else { return None };
    if function.eq_ignore_ascii_case("absTime") {
        Some(time::parse_absolute(text).map(|(seconds, offset)| Value::AbsTime { seconds, offset }))
    } else if function.eq_ignore_ascii_case("relTime") {
        // HTCondor makes a plain number of it, though its manual says otherwise.
        Some(time::parse_relative(text).map(Value::Real))
    } else {
        None
    }
}
