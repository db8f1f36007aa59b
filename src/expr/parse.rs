//! The grammar, by recursive descent from the loosest operator to the tightest.
//!
//! ```text
//! expression  negations, joined by AND and then by OR
//! negation    NOT negation | test
//! test        sum, then perhaps a comparison, IS, IN, BETWEEN or LIKE
//! sum         products, joined by + - ||
//! product     signed values, joined by * / %
//! signed      - signed | primary
//! primary     ( expression ) | literal | column | call | CAST | CASE
//! ```

use super::arithmetic::Operator;
use super::bind::{self, Typed};
use super::binder::Binder;
use super::functions::Function;
use super::lex::{Dialect, Lexer, Token};
use super::{Comparison, Expr};
use crate::error::Result;
use crate::model::{Schema, Type, Value};
use crate::{err, limits};

const COMPARISONS: [(&str, Comparison); 8] = [
    ("=", Comparison::EQUAL),
    ("==", Comparison::EQUAL),
    ("!=", Comparison::NOT_EQUAL),
    ("<>", Comparison::NOT_EQUAL),
    ("<", Comparison::LESS),
    ("<=", Comparison::AT_MOST),
    (">", Comparison::GREATER),
    (">=", Comparison::AT_LEAST),
];

const SUMS: [Operator; 2] = [Operator::Add, Operator::Subtract];
const PRODUCTS: [Operator; 3] = [Operator::Multiply, Operator::Divide, Operator::Remainder];

/// Parses and types all of `text`. With `condition`, the expression must be true, false or null.
pub fn parse(text: &str, schema: &Schema, binder: &dyn Binder, condition: bool) -> Result<Typed> {
    let mut parser = Parser { lexer: Lexer::new(text, binder.dialect())?, schema, binder, depth: 0, terms: 0 };
    let typed = parser.expression()?;
    parser.lexer.require_end()?;
    if condition { parser.at(0, typed.into_condition()) } else { Ok(typed) }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    schema: &'a Schema,
    binder: &'a dyn Binder,
    depth: usize,
    /// In all that has been built, whether or not it is part of a tree yet.
    terms: usize,
}

impl Parser<'_> {
    /// Points a binding error at its place in the text.
    fn at(&self, offset: usize, result: Result<Typed>) -> Result<Typed> {
        result.map_err(|error| self.lexer.locate(error, offset))
    }

    /// Applies a rule that may recurse, within the limit on depth.
    fn nested(&mut self, rule: fn(&mut Self) -> Result<Typed>) -> Result<Typed> {
        self.depth += 1;
        bind::check_depth(self.depth)?;
        let typed = rule(self)?;
        self.depth -= 1;
        Ok(typed)
    }

    fn expression(&mut self) -> Result<Typed> {
        self.nested(|parser| parser.junction("OR", |parser| parser.junction("AND", Parser::negation)))
    }

    /// Operands joined by `keyword`, which is `AND` or `OR`.
    fn junction(&mut self, keyword: &str, operand: fn(&mut Self) -> Result<Typed>) -> Result<Typed> {
        let mut parts = Vec::new();
        loop {
            let start = self.lexer.start;
            let part = operand(self)?;
            let more = self.lexer.eat(keyword)?;
            if parts.is_empty() && !more {
                return Ok(part);
            }
            parts.push(self.at(start, part.into_condition())?);
            if !more {
                return if keyword == "AND" { bind::and(parts) } else { bind::or(parts) };
            }
        }
    }

    fn negation(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        if !self.lexer.eat("NOT")? {
            let before = self.terms;
            let test = self.test()?;
            self.terms = before + test.terms;
            bind::check_terms(self.terms)?;
            return Ok(test);
        }
        let inner = self.nested(Parser::negation)?;
        self.at(start, bind::not(inner))
    }

    fn test(&mut self) -> Result<Typed> {
        let subject = self.sum()?;
        let start = self.lexer.start;
        if let Some((_, comparison)) = COMPARISONS.into_iter().find(|(symbol, _)| self.lexer.sees(symbol)) {
            self.lexer.advance()?;
            let start = self.lexer.start;
            let other = self.sum()?;
            return self.at(start, self.binder.compare(subject, comparison, other));
        }
        if self.lexer.eat("<=>")? {
            let other = self.sum()?;
            return self.at(start, self.binder.identical(subject, other));
        }

        let is = self.lexer.eat("IS")?;
        let mut negated = self.lexer.eat("NOT")?;
        let bound = if is {
            if self.lexer.eat("NULL")? {
                bind::is_null(subject)
            } else if self.lexer.eat("DISTINCT")? {
                self.lexer.require("FROM")?;
                negated = !negated;
                self.binder.identical(subject, self.sum()?)
            } else if self.lexer.sees("TRUE") || self.lexer.sees("FALSE") {
                self.binder.identical(subject, self.primary()?)
            } else {
                return Err(self.lexer.unexpected("NULL"));
            }
        } else if self.lexer.eat("IN")? {
            self.lexer.require("(")?;
            self.binder.is_in(subject, self.arguments()?)
        } else if self.lexer.eat("BETWEEN")? {
            let low = self.sum()?;
            self.lexer.require("AND")?;
            self.binder.between(subject, low, self.sum()?)
        } else if self.lexer.eat("LIKE")? {
            let pattern = self.sum()?;
            let escape = if self.lexer.eat("ESCAPE")? { Some(self.primary()?) } else { None };
            bind::like(subject, pattern, escape, self.binder.dialect())
        } else if negated {
            return Err(self.lexer.unexpected("IN, BETWEEN or LIKE"));
        } else {
            return Ok(subject);
        };
        self.at(start, if negated { bound.and_then(bind::not) } else { bound })
    }

    fn sum(&mut self) -> Result<Typed> {
        let mut left = self.product()?;
        loop {
            let start = self.lexer.start;
            let bound = if let Some(operator) = self.eat_operator(&SUMS)? {
                self.binder.arithmetic(left, operator, self.product()?)
            } else if self.lexer.eat("||")? {
                self.binder.call(Function::Concat, vec![left, self.product()?])
            } else {
                return Ok(left);
            };
            left = self.at(start, bound)?;
        }
    }

    fn product(&mut self) -> Result<Typed> {
        let mut left = self.signed()?;
        loop {
            let start = self.lexer.start;
            let Some(operator) = self.eat_operator(&PRODUCTS)? else { return Ok(left) };
            let right = self.signed()?;
            left = self.at(start, self.binder.arithmetic(left, operator, right))?;
        }
    }

    fn eat_operator(&mut self, operators: &[Operator]) -> Result<Option<Operator>> {
        let Some(operator) = operators.iter().find(|operator| self.lexer.sees(operator.symbol())) else {
            return Ok(None);
        };
        self.lexer.advance().map(|_| Some(*operator))
    }

    fn signed(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        let is_spark = self.binder.dialect() == Dialect::Spark;
        if self.lexer.eat("-")? {
            // In Spark the sign is part of a literal, and so has a say in its type.
            if let (Token::Number(digits), true) = (&self.lexer.token, is_spark) {
                let number = self.binder.number(&format!("-{digits}"));
                self.lexer.advance()?;
                return self.at(start, number);
            }
            let inner = self.nested(Parser::signed)?;
            return self.at(start, self.binder.call(Function::Negate, vec![inner]));
        }
        // Spark's unary plus changes the type of a text, and makes a literal count as a computed value.
        if !is_spark {
            self.lexer.eat("+")?;
        }
        self.primary()
    }

    fn primary(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        if self.lexer.eat("(")? {
            let inner = self.expression()?;
            self.lexer.require(")")?;
            return Ok(inner);
        }
        if matches!(self.lexer.token, Token::Symbol(_) | Token::End) {
            return Err(self.lexer.unexpected("a column or a value"));
        }
        let name = match self.lexer.advance()? {
            Token::Number(text) => return self.at(start, self.binder.number(text)),
            Token::Text(text) => return Ok(Typed::untyped(Value::Str(text))),
            Token::QuotedName(name) => name,
            Token::Word(word) => match self.after_word(word, start)? {
                Some(typed) => return Ok(typed),
                None => word.to_owned(),
            },
            _ => String::new(),
        };
        let names = self.lexer.path_from(name)?;
        let column =
            self.schema.resolve(&names).map(|field| Typed::leaf(Expr::Column(field.id, field.ty.clone()), &field.ty));
        self.at(start, column)
    }

    /// What a word starts, unless it is a column's name.
    fn after_word(&mut self, word: &str, start: usize) -> Result<Option<Typed>> {
        let keyword = word.to_ascii_uppercase();
        let bound = match (keyword.as_str(), &self.lexer.token) {
            ("NULL", _) => Ok(Typed::null()),
            ("TRUE" | "FALSE", _) => Ok(Typed::untyped(Value::Bool(keyword == "TRUE"))),
            ("CASE", _) if self.lexer.sees("WHEN") => return self.case(start).map(Some),
            (
                "X" | "DATE" | "TIME" | "TIMESTAMP" | "TIMESTAMP_NTZ" | "DOUBLE" | "FLOAT" | "UUID",
                Token::Text(text),
            ) => {
                let literal = self.binder.typed_literal(&keyword, text);
                self.lexer.advance()?;
                literal
            }
            ("CAST", Token::Symbol("(")) => {
                self.lexer.advance()?;
                let inner = self.expression()?;
                self.lexer.require("AS")?;
                let ty = self.type_name()?;
                self.lexer.require(")")?;
                self.binder.cast(inner, ty)
            }
            (_, Token::Symbol("(")) => {
                self.lexer.advance()?;
                let arguments = self.arguments()?;
                self.binder.call_named(&keyword, arguments)
            }
            _ => return Ok(None),
        };
        self.at(start, bound).map(Some)
    }

    fn case(&mut self, start: usize) -> Result<Typed> {
        let mut parts = Vec::new();
        while self.lexer.eat("WHEN")? {
            parts.push(self.expression()?);
            self.lexer.require("THEN")?;
            parts.push(self.expression()?);
        }
        parts.push(if self.lexer.eat("ELSE")? { self.expression()? } else { Typed::null() });
        self.lexer.require("END")?;
        self.at(start, self.binder.case(parts))
    }

    fn type_name(&mut self) -> Result<Type> {
        let start = self.lexer.start;
        self.lexer.name()?;
        if self.lexer.eat("(")? {
            self.arguments()?;
        }
        self.binder.type_named(self.lexer.since(start)).map_err(|error| self.lexer.locate(error, start))
    }

    /// A list after its opening parenthesis.
    fn arguments(&mut self) -> Result<Vec<Typed>> {
        let mut items = Vec::new();
        while !self.lexer.eat(")")? {
            if !items.is_empty() && !self.lexer.eat(",")? {
                return Err(self.lexer.unexpected(", or )"));
            }
            if items.len() == limits::IN_LIST_VALUES {
                return Err(err!(Limit, "a list has more than {} values", limits::IN_LIST_VALUES));
            }
            items.push(self.expression()?);
        }
        Ok(items)
    }
}
