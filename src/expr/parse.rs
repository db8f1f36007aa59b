//! The grammar, by recursive descent from the loosest operator to the tightest.
//!
//! ```text
//! expression  negations, joined by AND and then by OR
//! negation    NOT negation | test
//! test        sum, then perhaps a comparison, IS, IN, BETWEEN, LIKE or ILIKE
//! sum         products and intervals, joined by + - ||
//! product     signed values, joined by * / %
//! signed      - signed | primary, then perhaps :: type
//! primary     ( expression ) | literal | column | call | CAST | CASE
//! ```

use super::Comparison;
use super::arithmetic::Operator;
use super::bind::{self, Typed};
use super::binder::Binder;
use super::functions::Function;
use super::interval::Interval;
use super::lex::{Dialect, Lexer, Token};
use super::select::Scope;
use crate::err;
use crate::error::Result;
use crate::model::{Schema, Value};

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
    let mut parser = Parser::new(text, schema, binder)?;
    let typed = parser.expression()?;
    parser.lexer.require_end()?;
    if condition { parser.at(0, typed.into_condition()) } else { Ok(typed) }
}

/// A rule of the grammar.
type Rule<'a> = fn(&mut Parser<'a>) -> Result<Typed>;

/// Reads expressions, and has `binder` type each node as it is found. `forms` and `select` have more of its rules.
pub struct Parser<'a> {
    pub lexer: Lexer<'a>,
    pub schema: &'a Schema,
    pub binder: &'a dyn Binder,
    /// What names mean in a query. Elsewhere it is empty.
    pub scope: Scope,
    depth: usize,
    /// In all that has been built, whether or not it is part of a tree yet.
    pub terms: usize,
}

impl<'a> Parser<'a> {
    /// Starts at the first token of `text`.
    pub fn new(text: &'a str, schema: &'a Schema, binder: &'a dyn Binder) -> Result<Parser<'a>> {
        let lexer = Lexer::new(text, binder.dialect())?;
        Ok(Parser { lexer, schema, binder, scope: Scope::default(), depth: 0, terms: 0 })
    }

    /// Points a binding error at its place in the text.
    pub fn at(&self, offset: usize, result: Result<Typed>) -> Result<Typed> {
        result.map_err(|error| self.lexer.locate(error, offset))
    }

    /// Records how many terms have been built, within the limit.
    pub fn count_terms(&mut self, terms: usize) -> Result<()> {
        self.terms = terms;
        self.scope.check_terms(terms)
    }

    /// What Spark calls an expression that has no alias. It is made only for the results of a query.
    pub fn label(&self, make: &dyn Fn() -> String) -> String {
        if self.scope.names_results() { make() } else { String::new() }
    }

    /// `typed`, with [`Parser::label`].
    pub fn labelled(&self, typed: Typed, make: &dyn Fn() -> String) -> Typed {
        typed.with_label(self.label(make))
    }

    /// An expression that has no label yet takes its text from `start` on.
    fn labelled_as_written(&self, typed: Typed, start: usize) -> Typed {
        if typed.label.is_empty() {
            self.labelled(typed, &|| self.lexer.since(start).trim_end().to_owned())
        } else {
            typed
        }
    }

    /// Applies a rule that may recurse, within the limit on depth.
    fn nested(&mut self, rule: Rule<'a>) -> Result<Typed> {
        self.depth += 1;
        bind::check_depth(self.depth)?;
        let typed = rule(self)?;
        self.depth -= 1;
        Ok(typed)
    }

    /// A whole expression.
    pub fn expression(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        let typed = self.nested(|parser| parser.junction("OR", |parser| parser.junction("AND", Parser::negation)))?;
        Ok(self.labelled_as_written(typed, start))
    }

    /// Operands joined by `keyword`, which is `AND` or `OR`.
    fn junction(&mut self, keyword: &str, operand: Rule<'a>) -> Result<Typed> {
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
            self.count_terms(before + test.terms)?;
            return Ok(test);
        }
        let inner = self.nested(Parser::negation)?;
        self.at(start, bind::not(inner))
    }

    fn test(&mut self) -> Result<Typed> {
        let subject = self.sum()?;
        let start = self.lexer.start;
        if let Some((symbol, comparison)) = COMPARISONS.into_iter().find(|(symbol, _)| self.lexer.sees(symbol)) {
            self.lexer.advance()?;
            let start = self.lexer.start;
            let other = self.sum()?;
            let label = self.label(&|| match comparison {
                Comparison::NOT_EQUAL => format!("(NOT ({} = {}))", subject.label, other.label),
                _ => format!("({} {symbol} {})", subject.label, other.label),
            });
            return self.at(start, self.binder.compare(subject, comparison, other)).map(|test| test.with_label(label));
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
        } else if self.lexer.sees("LIKE") || self.lexer.sees("ILIKE") {
            Ok(self.like(subject, start)?)
        } else if negated {
            return Err(self.lexer.unexpected("IN, BETWEEN or LIKE"));
        } else {
            return Ok(subject);
        };
        self.at(start, if negated { bound.and_then(bind::not) } else { bound })
    }

    /// Products, joined by `+`, `-` and `||`.
    pub fn sum(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        let mut left = match self.interval()? {
            None => self.product()?,
            Some(interval) if self.lexer.eat("+")? => {
                let moment = self.product()?;
                self.at(start, interval.add_to(moment))?
            }
            Some(_) => return self.at(start, Err(err!(InvalidArgument, "add the interval to a date or a timestamp"))),
        };
        loop {
            let start = self.lexer.start;
            if let Some(operator) = self.eat_operator(&SUMS)? {
                left = match self.interval()? {
                    Some(interval) if operator == Operator::Add => self.at(start, interval.add_to(left))?,
                    Some(interval) => self.at(start, interval.negated().add_to(left))?,
                    None => self.arithmetic(left, operator, Parser::product, start)?,
                };
            } else if self.lexer.eat("||")? {
                let right = self.product()?;
                let label = self.label(&|| format!("concat({}, {})", left.label, right.label));
                left = self.at(start, self.binder.call(Function::Concat, vec![left, right]))?.with_label(label);
            } else {
                return Ok(left);
            }
        }
    }

    /// Spark adds an interval in its session's time zone, so a table's rule cannot have one.
    fn interval(&mut self) -> Result<Option<Interval>> {
        if self.binder.dialect() == Dialect::Spark { Ok(None) } else { Interval::parse(&mut self.lexer) }
    }

    fn product(&mut self) -> Result<Typed> {
        let mut left = self.signed()?;
        loop {
            let start = self.lexer.start;
            let Some(operator) = self.eat_operator(&PRODUCTS)? else { return Ok(left) };
            left = self.arithmetic(left, operator, Parser::signed, start)?;
        }
    }

    /// Reads the right operand of the operator at `start`.
    fn arithmetic(&mut self, left: Typed, operator: Operator, operand: Rule<'a>, start: usize) -> Result<Typed> {
        let right = operand(self)?;
        let label = self.label(&|| format!("({} {} {})", left.label, operator.symbol(), right.label));
        self.at(start, self.binder.arithmetic(left, operator, right)).map(|result| result.with_label(label))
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
        let mut value = if !self.lexer.eat("-")? {
            // Spark's unary plus changes the type of a text, and makes a literal count as a computed value.
            if !is_spark {
                self.lexer.eat("+")?;
            }
            self.primary()?
        } else if let Token::Number(digits) = self.lexer.token {
            // The sign is part of a literal, and so has a say in its type.
            self.lexer.advance()?;
            self.at(start, self.binder.number(&format!("-{digits}")))?
        } else {
            let inner = self.nested(Parser::signed)?;
            let label = self.label(&|| format!("(- {})", inner.label));
            self.at(start, self.binder.call(Function::Negate, vec![inner]))?.with_label(label)
        };
        value = self.labelled_as_written(value, start);
        while !is_spark && self.lexer.eat("::")? {
            value = self.cast_to_named_type(value, start)?;
        }
        Ok(value)
    }

    /// A parenthesis, a literal, a column, a call, a `CAST` or a `CASE`.
    pub fn primary(&mut self) -> Result<Typed> {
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
            Token::Text(text) => {
                let label = self.label(&|| text.clone());
                return Ok(Typed::untyped(Value::Str(text)).with_label(label));
            }
            Token::QuotedName(name) => name,
            Token::Word(word) => match self.after_word(word, start)? {
                Some(typed) => return Ok(typed),
                None => word.to_owned(),
            },
            _ => String::new(),
        };
        let names = self.lexer.path_from(name)?;
        let column = self.column(&names);
        self.at(start, column)
    }
}
