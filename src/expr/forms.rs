//! The part of the grammar that starts with a word: keywords, typed literals, calls and columns.
//! No word is reserved, so what follows one decides whether it names a column.

use super::bind::{self, Typed};
use super::functions::{DatePart, Function};
use super::lex::{Dialect, Token};
use super::parse::Parser;
use super::{Comparison, Expr, select};
use crate::error::Result;
use crate::model::{Type, Value};
use crate::{err, limits};

/// The words that may follow an operand.
const CONTINUATIONS: [&str; 23] = [
    "AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "ESCAPE", "THEN", "ELSE", "END", "AS", "FROM", "FOR",
    "GROUP", "HAVING", "ORDER", "ASC", "DESC", "NULLS", "LIMIT", "OFFSET",
];

impl Parser<'_> {
    /// What a word starts, unless it is a column's name.
    pub fn after_word(&mut self, word: &str, start: usize) -> Result<Option<Typed>> {
        let keyword = word.to_ascii_uppercase();
        let bound = match (keyword.as_str(), &self.lexer.token) {
            ("NULL", _) => Ok(Typed::null()),
            ("TRUE" | "FALSE", _) => Ok(Typed::untyped(Value::Bool(keyword == "TRUE"))),
            ("CASE", _) if self.sees_operand() => return self.case(start).map(Some),
            ("SELECT", _) if self.sees_operand() => Err(select::refusal("a subquery")),
            (
                "X" | "DATE" | "TIME" | "TIMESTAMP" | "TIMESTAMP_NTZ" | "DOUBLE" | "FLOAT" | "UUID",
                Token::Text(text),
            ) => {
                let literal = self.binder.typed_literal(&keyword, text);
                self.lexer.advance()?;
                literal
            }
            (_, Token::Symbol("(")) => {
                self.lexer.advance()?;
                return self.call(&keyword, start).map(Some);
            }
            ("CURRENT_DATE" | "CURRENT_TIMESTAMP", _) if self.schema.resolve(&[word.to_owned()]).is_err() => {
                self.binder.call_named(&keyword, Vec::new())
            }
            _ => return Ok(None),
        };
        self.at(start, bound).map(Some)
    }

    /// Whether a name, a literal or a parenthesis is next.
    pub fn sees_operand(&self) -> bool {
        match self.lexer.token {
            Token::Word(_) => !CONTINUATIONS.iter().any(|word| self.lexer.sees(word)),
            Token::Symbol(symbol) => symbol == "(",
            Token::End => false,
            _ => true,
        }
    }

    /// A column by its path, or in a query a result by its alias.
    pub fn column(&mut self, names: &[String]) -> Result<Typed> {
        let field = self.scope.column(names, self.schema);
        if let Some(result) = self.scope.alias(names, field.as_ref().ok().copied())? {
            return Ok(result);
        }
        let field = field?;
        let column = Typed::leaf(Expr::Column(field.id, field.ty.clone()), &field.ty);
        Ok(self.labelled(column, &|| field.name.clone()))
    }

    /// A call, after its opening parenthesis. The name is in upper case.
    fn call(&mut self, name: &str, start: usize) -> Result<Typed> {
        match name {
            "CAST" => return self.cast(start),
            "TRY_CAST" if self.binder.dialect() == Dialect::Standard => return self.try_cast(start),
            "EXTRACT" | "DATE_PART" => return self.extract(name, start),
            _ if select::is_aggregate(name) => return self.aggregate(name, start),
            _ => {}
        }
        let arguments = match name {
            "SUBSTRING" | "SUBSTR" => self.list_with(&["FROM", "FOR"])?,
            _ => self.arguments()?,
        };
        let mut labels: Vec<&str> = arguments.iter().map(|argument| argument.label.as_str()).collect();
        if name == "ROUND" && labels.len() == 1 {
            labels.push("0");
        }
        let label = self.label(&|| format!("{}({})", name.to_ascii_lowercase(), labels.join(", ")));
        self.at(start, self.binder.call_named(name, arguments)).map(|call| call.with_label(label))
    }

    fn cast(&mut self, start: usize) -> Result<Typed> {
        let inner = self.expression()?;
        self.lexer.require("AS")?;
        let cast = self.cast_to_named_type(inner, start)?;
        self.lexer.require(")")?;
        Ok(cast)
    }

    fn try_cast(&mut self, start: usize) -> Result<Typed> {
        let inner = self.expression()?;
        self.lexer.require("AS")?;
        let ty = self.type_name()?;
        self.lexer.require(")")?;
        let label = self.label(&|| format!("TRY_CAST({} AS {})", inner.label, select::spark_type_name(&ty)));
        self.at(start, bind::try_cast(inner, ty)).map(|cast| cast.with_label(label))
    }

    /// Reads a type's name, and casts to it.
    pub fn cast_to_named_type(&mut self, inner: Typed, start: usize) -> Result<Typed> {
        let ty = self.type_name()?;
        let label = self.label(&|| format!("CAST({} AS {})", inner.label, select::spark_type_name(&ty)));
        self.at(start, self.binder.cast(inner, ty)).map(|cast| cast.with_label(label))
    }

    fn type_name(&mut self) -> Result<Type> {
        let start = self.lexer.start;
        self.lexer.name()?;
        if self.lexer.eat("(")? {
            self.arguments()?;
        }
        self.binder.type_named(self.lexer.since(start)).map_err(|error| self.lexer.locate(error, start))
    }

    /// `EXTRACT(year FROM x)` and `date_part('year', x)`.
    fn extract(&mut self, name: &str, start: usize) -> Result<Typed> {
        let unit = match &self.lexer.token {
            Token::Word(word) if name == "EXTRACT" => DatePart::of_unit(word),
            Token::Text(text) => DatePart::of_unit(text),
            _ => None,
        };
        let Some(part) = unit else { return Err(self.lexer.unexpected("a part of a date, such as 'year'")) };
        self.lexer.advance()?;
        self.lexer.require(if name == "EXTRACT" { "FROM" } else { "," })?;
        let moment = self.expression()?;
        self.lexer.require(")")?;
        // Unlike the function `second`, this keeps the fraction.
        let function = if part == DatePart::Second { Function::FractionalSecond } else { Function::Extract(part) };
        self.at(start, self.binder.call(function, vec![moment]))
    }

    /// `CASE x WHEN 1 …` is `CASE WHEN x = 1 …`.
    fn case(&mut self, start: usize) -> Result<Typed> {
        let subject = if self.lexer.sees("WHEN") { None } else { Some(self.expression()?) };
        let mut parts = Vec::new();
        while parts.is_empty() || self.lexer.sees("WHEN") {
            self.lexer.require("WHEN")?;
            let when = self.lexer.start;
            let mut condition = self.expression()?;
            if let Some(subject) = &subject {
                let subject = subject.repeat()?;
                self.count_terms(self.terms + subject.terms)?;
                condition = self.at(when, self.binder.compare(subject, Comparison::EQUAL, condition))?;
            }
            parts.push(condition);
            self.lexer.require("THEN")?;
            parts.push(self.expression()?);
        }
        parts.push(if self.lexer.eat("ELSE")? { self.expression()? } else { Typed::null() });
        self.lexer.require("END")?;
        self.at(start, self.binder.case(parts))
    }

    /// `subject LIKE pattern` or `subject ILIKE pattern`, from the keyword on.
    pub fn like(&mut self, mut subject: Typed, start: usize) -> Result<Typed> {
        let ignores_case = self.lexer.sees("ILIKE");
        self.lexer.advance()?;
        let mut pattern = self.sum()?;
        let escape = if self.lexer.eat("ESCAPE")? { Some(self.primary()?) } else { None };
        if ignores_case && subject.ty == Type::String && pattern.ty == Type::String {
            let escape_text = escape.as_ref().and_then(Typed::literal).and_then(Value::as_str);
            if escape_text.is_some_and(|text| text.contains(char::is_alphabetic)) {
                return self.at(start, Err(err!(InvalidArgument, "the ESCAPE of ILIKE cannot be a letter")));
            }
            subject = self.binder.call(Function::Lower, vec![subject])?;
            pattern = self.binder.call(Function::Lower, vec![pattern])?;
        }
        self.at(start, bind::like(subject, pattern, escape, self.binder.dialect()))
    }

    /// A list after its opening parenthesis.
    pub fn arguments(&mut self) -> Result<Vec<Typed>> {
        self.list_with(&[])
    }

    /// [`Parser::arguments`], in which each of `words` may stand for the comma at its position.
    fn list_with(&mut self, words: &[&str]) -> Result<Vec<Typed>> {
        let mut items = Vec::new();
        while !self.lexer.eat(")")? {
            if let Some(commas) = items.len().checked_sub(1)
                && !self.lexer.eat(",")?
                && !self.lexer.eat(words.get(commas).unwrap_or(&","))?
            {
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
