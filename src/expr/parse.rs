//! The grammar, by recursive descent from the loosest operator to the tightest.

use super::bind::{self, Typed};
use super::functions::Function;
use super::lex::{Dialect, Lexer, Token};
use super::{Comparison, Expr};
use crate::error::Result;
use crate::model::{Schema, Type, Value};
use crate::{err, limits};

const COMPARISONS: [(&str, [bool; 3]); 8] = [
    ("=", [false, true, false]),
    ("==", [false, true, false]),
    ("!=", [true, false, true]),
    ("<>", [true, false, true]),
    ("<", [true, false, false]),
    ("<=", [true, true, false]),
    (">", [false, false, true]),
    (">=", [false, true, true]),
];

const SUMS: &[(&str, Function)] = &[("+", Function::Add), ("-", Function::Subtract), ("||", Function::Concat)];
const PRODUCTS: &[(&str, Function)] = &[("*", Function::Multiply), ("/", Function::Divide), ("%", Function::Remainder)];

pub fn parse(text: &str, schema: &Schema, dialect: Dialect, condition: bool) -> Result<Typed> {
    let mut parser = Parser { lexer: Lexer::new(text, dialect)?, schema, depth: 0, terms: 0 };
    let typed = parser.expression()?;
    parser.lexer.require_end()?;
    if condition { parser.at(0, typed.into_condition()) } else { Ok(typed) }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    schema: &'a Schema,
    depth: usize,
    /// In all that has been built, whether or not it is part of a tree yet.
    terms: usize,
}

impl Parser<'_> {
    /// Points a binding error at its place in the text.
    fn at(&self, offset: usize, result: Result<Typed>) -> Result<Typed> {
        result.map_err(|error| self.lexer.locate(error, offset))
    }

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

    fn junction(&mut self, keyword: &str, operand: fn(&mut Self) -> Result<Typed>) -> Result<Typed> {
        let mut parts = Vec::new();
        loop {
            let (start, part) = (self.lexer.start, operand(self)?);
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
            let (before, test) = (self.terms, self.test()?);
            self.terms = before + test.terms;
            return bind::check_terms(self.terms).map(|()| test);
        }
        let inner = self.nested(Parser::negation)?;
        self.at(start, bind::not(inner))
    }

    fn test(&mut self) -> Result<Typed> {
        let subject = self.sum()?;
        let start = self.lexer.start;
        if let Some((_, [less, equal, greater])) = COMPARISONS.into_iter().find(|(symbol, _)| self.lexer.sees(symbol)) {
            self.lexer.advance()?;
            let (start, other) = (self.lexer.start, self.sum()?);
            return self.at(start, bind::compare(subject, Comparison { less, equal, greater }, other));
        }
        if self.lexer.eat("<=>")? {
            let other = self.sum()?;
            return self.at(start, bind::identical(subject, other));
        }
        let is = self.lexer.eat("IS")?;
        let mut negated = self.lexer.eat("NOT")?;
        let bound = if is {
            if self.lexer.eat("NULL")? {
                bind::is_null(subject)
            } else if self.lexer.eat("DISTINCT")? {
                self.lexer.require("FROM")?;
                negated = !negated;
                bind::identical(subject, self.sum()?)
            } else if self.lexer.sees("TRUE") || self.lexer.sees("FALSE") {
                bind::identical(subject, self.primary()?)
            } else {
                return Err(self.lexer.unexpected("NULL"));
            }
        } else if self.lexer.eat("IN")? {
            self.lexer.require("(")?;
            bind::is_in(subject, self.arguments()?)
        } else if self.lexer.eat("BETWEEN")? {
            let low = self.sum()?;
            self.lexer.require("AND")?;
            bind::between(subject, low, self.sum()?)
        } else if self.lexer.eat("LIKE")? {
            let pattern = self.sum()?;
            let escape = if self.lexer.eat("ESCAPE")? { Some(self.primary()?) } else { None };
            bind::like(subject, pattern, escape)
        } else if negated {
            return Err(self.lexer.unexpected("IN, BETWEEN or LIKE"));
        } else {
            return Ok(subject);
        };
        self.at(start, if negated { bound.and_then(bind::not) } else { bound })
    }

    fn sum(&mut self) -> Result<Typed> {
        self.chain(SUMS, |parser| parser.chain(PRODUCTS, Parser::signed))
    }

    fn chain(&mut self, operators: &[(&str, Function)], operand: fn(&mut Self) -> Result<Typed>) -> Result<Typed> {
        let mut left = operand(self)?;
        while let Some((_, function)) = operators.iter().find(|(symbol, _)| self.lexer.sees(symbol)) {
            let start = self.lexer.start;
            self.lexer.advance()?;
            let right = operand(self)?;
            left = self.at(start, function.bind(vec![left, right]))?;
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        if self.lexer.eat("-")? {
            let inner = self.nested(Parser::signed)?;
            return self.at(start, Function::Negate.bind(vec![inner]));
        }
        self.lexer.eat("+")?;
        self.primary()
    }

    fn primary(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        if self.lexer.eat("(")? {
            let inner = self.expression()?;
            return self.lexer.require(")").map(|()| inner);
        }
        if matches!(self.lexer.token, Token::Symbol(_) | Token::End) {
            return Err(self.lexer.unexpected("a column or a value"));
        }
        let name = match self.lexer.advance()? {
            Token::Number(text) => return self.at(start, bind::number(text)),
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
            ("NULL", _) => Ok(Typed::untyped(Value::Null)),
            ("TRUE" | "FALSE", _) => Ok(Typed::untyped(Value::Bool(keyword == "TRUE"))),
            ("CASE", _) if self.lexer.sees("WHEN") => return self.case(start).map(Some),
            (
                "X" | "DATE" | "TIME" | "TIMESTAMP" | "TIMESTAMP_NTZ" | "DOUBLE" | "FLOAT" | "UUID",
                Token::Text(text),
            ) => {
                let literal = bind::typed_literal(&keyword, text);
                self.lexer.advance()?;
                literal
            }
            ("CAST", Token::Symbol("(")) => {
                self.lexer.advance()?;
                let inner = self.expression()?;
                self.lexer.require("AS")?;
                let ty = self.type_name()?;
                self.lexer.require(")")?;
                bind::cast(inner, ty)
            }
            (_, Token::Symbol("(")) => {
                self.lexer.advance()?;
                let arguments = self.arguments()?;
                bind::call(&keyword, arguments)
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
        parts.push(if self.lexer.eat("ELSE")? { self.expression()? } else { Typed::untyped(Value::Null) });
        self.lexer.require("END")?;
        self.at(start, bind::case(parts))
    }

    fn type_name(&mut self) -> Result<Type> {
        let start = self.lexer.start;
        self.lexer.name()?;
        if self.lexer.eat("(")? {
            self.arguments()?;
        }
        Type::parse(self.lexer.since(start)).map_err(|error| self.lexer.locate(error, start))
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
