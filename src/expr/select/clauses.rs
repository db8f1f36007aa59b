//! The grammar of a statement.
//!
//! ```text
//! SELECT [DISTINCT] item, … FROM t [[AS] name] [WHERE condition] [GROUP BY key, …] [HAVING condition]
//!     [ORDER BY key [ASC | DESC] [NULLS FIRST | NULLS LAST], …] [LIMIT count] [OFFSET count]
//! ```

use std::collections::HashSet;

use super::aggregate::has_aggregate;
use super::binder::{FILTER, Query};
use super::grouping::depends_only_on;
use super::scope::{Clause, Item};
use super::{Grouping, OrderKey, Output, Select, refusals};
use crate::error::Result;
use crate::expr::bind::Typed;
use crate::expr::lex::{Lexer, Token};
use crate::expr::parse::Parser;
use crate::expr::{Expr, Expression, Predicate};
use crate::model::{Field, Schema, Type, Value};
use crate::{bail, err, limits};

const TABLE_NAME: &str = "t";

/// A statement as it is written, with all of its expressions over the table.
struct Statement {
    distinct: bool,
    outputs: Vec<Output>,
    filter: Predicate,
    keys: Option<Vec<Expression>>,
    having: Option<Expr>,
    order: Vec<OrderKey>,
    limit: Option<u64>,
    offset: u64,
}

/// See [`Select::parse`].
pub fn parse(text: &str, schema: &Schema) -> Result<Select> {
    let mut parser = Parser::new(text, schema, &Query)?;
    let from = refusals::check(&parser.lexer)?;
    parser.lexer.require("SELECT")?;

    // The results may use the table's name, which comes after them.
    let Some(mut after_from) = from else { bail!(InvalidArgument, "the query needs FROM {TABLE_NAME}") };
    parser.scope.table_name = Some(table_name(&mut after_from)?);

    let statement = parser.statement()?;
    let aggregates = parser.scope.aggregates;
    let is_grouped = statement.keys.is_some() || statement.having.is_some() || !aggregates.is_empty();
    let Statement { distinct, mut outputs, filter, keys, having, mut order, limit, offset } = statement;

    if distinct {
        let known: Vec<&Expr> = outputs.iter().map(|output| &output.expression.expr).collect();
        if !order.iter().all(|key| depends_only_on(&key.expression.expr, &known)) {
            bail!(InvalidArgument, "with DISTINCT, ORDER BY can use only what is selected");
        }
        if let Some(output) = outputs.iter().find(|output| !output.expression.ty().is_ordered()) {
            bail!(InvalidArgument, "DISTINCT cannot take \"{}\", of type {}", output.name, output.expression.ty());
        }
    }

    let mut grouping = None;
    if is_grouped || distinct {
        let selected = || outputs.iter().map(|output| output.expression.clone()).collect();
        let mut groups = Grouping::new(if is_grouped { keys.unwrap_or_default() } else { selected() }, aggregates)?;
        for output in &mut outputs {
            groups.rewrite(&mut output.expression.expr, schema)?;
        }
        for key in &mut order {
            groups.rewrite(&mut key.expression.expr, schema)?;
        }
        if let Some(mut having) = having {
            groups.rewrite(&mut having, schema)?;
            groups.having = Predicate::new(having);
        }
        grouping = Some(groups);
    }
    Ok(Select { filter, grouping, outputs, distinct: distinct && is_grouped, order, limit, offset })
}

/// Reads what follows `FROM`, and gives the name that the query knows the table by.
fn table_name(lexer: &mut Lexer) -> Result<String> {
    let start = lexer.start;
    let is_ours = lexer.name().is_ok_and(|name| name.eq_ignore_ascii_case(TABLE_NAME));
    let is_keyword = ["WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET"].iter().any(|word| lexer.sees(word));
    let is_name = matches!(lexer.token, Token::Word(_) | Token::QuotedName(_));
    let has_alias = lexer.eat("AS")? || (is_name && !is_keyword && !refusals::starts_join(lexer));
    let name = if has_alias { lexer.name()? } else { TABLE_NAME.to_owned() };
    refusals::check_no_join(lexer)?;
    if !is_ours {
        return Err(
            lexer.locate(err!(InvalidArgument, "the table is called {TABLE_NAME}: write FROM {TABLE_NAME}"), start)
        );
    }
    Ok(name)
}

impl Parser<'_> {
    /// All that follows `SELECT`.
    fn statement(&mut self) -> Result<Statement> {
        let distinct = self.eat_quantifier("DISTINCT")?;
        if !distinct {
            self.eat_quantifier("ALL")?;
        }
        self.scope.clause = Clause::Results;
        self.results()?;
        self.lexer.require("FROM")?;
        table_name(&mut self.lexer)?;

        let filter = if self.lexer.eat("WHERE")? { self.filter()? } else { Predicate::default() };
        let keys = if self.eat_clause("GROUP", Clause::GroupBy)? { Some(self.group_keys()?) } else { None };

        self.scope.clause = Clause::Having;
        let having = if self.lexer.eat("HAVING")? { Some(self.condition()?) } else { None };

        let mut order = Vec::new();
        if self.eat_clause("ORDER", Clause::OrderBy)? {
            self.list(&mut |parser| {
                let key = Expression::of(parser.key()?);
                order.push(OrderKey::with_direction(key, &mut parser.lexer)?);
                Ok(())
            })?;
        }

        let offset_before = self.row_count("OFFSET")?;
        let limit = self.row_count("LIMIT")?;
        let offset = if offset_before.is_some() { offset_before } else { self.row_count("OFFSET")? };
        self.lexer.eat(";")?;
        self.lexer.require_end()?;

        let output = |item: Item| Output { name: item.name, expression: Expression::of(item.value) };
        let outputs = std::mem::take(&mut self.scope.items).into_iter().map(output).collect();
        Ok(Statement { distinct, outputs, filter, keys, having, order, limit, offset: offset.unwrap_or(0) })
    }

    /// `DISTINCT` or `ALL`, unless it is the name of the first column.
    fn eat_quantifier(&mut self, word: &str) -> Result<bool> {
        if !self.lexer.sees(word) {
            return Ok(false);
        }
        let next = self.lexer.ahead()?;
        if [",", "FROM", "AS", "."].iter().any(|word| next.sees(word)) { Ok(false) } else { self.lexer.eat(word) }
    }

    /// `GROUP BY` or `ORDER BY`.
    fn eat_clause(&mut self, word: &str, clause: Clause) -> Result<bool> {
        if !self.lexer.eat(word)? {
            return Ok(false);
        }
        self.scope.clause = clause;
        self.lexer.require("BY").map(|()| true)
    }

    /// Items with commas between them.
    fn list(&mut self, item: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        for _ in 0..limits::QUERY_ITEMS {
            item(self)?;
            if !self.lexer.eat(",")? {
                return Ok(());
            }
        }
        Err(err!(Limit, "a clause of the query has more than {} items", limits::QUERY_ITEMS))
    }

    fn results(&mut self) -> Result<()> {
        let mut names = HashSet::new();
        self.list(&mut |parser| {
            let start = parser.lexer.start;
            let items = match parser.star()? {
                Some(items) => items,
                None => vec![parser.result()?],
            };
            if let Some(item) = items.iter().find(|item| !names.insert(item.name.clone())) {
                let error = err!(InvalidArgument, "two results are called \"{}\"; give one a name with AS", item.name);
                return Err(parser.lexer.locate(error, start));
            }
            parser.scope.items.extend(items);
            Ok(())
        })
    }

    /// The columns of `*`, `t.*` or `address.*`, if that is next.
    fn star(&mut self) -> Result<Option<Vec<Item>>> {
        let mut ahead = self.lexer.clone();
        let mut path = Vec::new();
        while !ahead.eat("*")? {
            let (Token::Word(_) | Token::QuotedName(_)) = ahead.token else { return Ok(None) };
            path.push(ahead.name()?);
            if !ahead.eat(".")? {
                return Ok(None);
            }
        }
        let fields = match &path[..] {
            [] => &self.schema.fields,
            [name] if self.scope.is_table(name) => &self.schema.fields,
            _ => match &self.scope.column(&path, self.schema)?.ty {
                Type::Struct(fields) => fields,
                other => bail!(InvalidArgument, "{}.* needs a struct, not a value of type {other}", path.join(".")),
            },
        };
        self.lexer = ahead;

        let item = |field: &Field| {
            let value = Typed::leaf(Expr::Column(field.id, field.ty.clone()), &field.ty);
            Item { name: field.name.clone(), value, has_alias: false }
        };
        Ok(Some(fields.iter().filter(|field| !field.hidden).map(item).collect()))
    }

    /// An expression, and perhaps its alias.
    fn result(&mut self) -> Result<Item> {
        let mut value = self.expression()?.into_fixed();
        let label = std::mem::take(&mut value.label);
        let is_name = matches!(self.lexer.token, Token::Word(_) | Token::QuotedName(_)) && !self.lexer.sees("FROM");
        let has_alias = self.lexer.eat("AS")? || is_name;
        let name = match &value.expr {
            _ if has_alias => self.lexer.name()?,
            // In Spark, the cast of a column keeps the column's name.
            Expr::Cast(inner, _) | Expr::TryCast(inner, _)
                if label.starts_with("CAST(") || label.starts_with("TRY_CAST(") =>
            {
                match **inner {
                    Expr::Column(id, _) => self.schema.field(id).map_or(label, |field| field.name.clone()),
                    _ => label,
                }
            }
            _ => label,
        };
        Ok(Item { name, value, has_alias })
    }

    /// The condition of `WHERE`, which has a filter's meaning and limits.
    fn filter(&mut self) -> Result<Predicate> {
        let other_terms = std::mem::take(&mut self.terms);
        self.scope.clause = Clause::Filter;
        self.binder = &FILTER;
        let condition = self.condition()?;
        self.binder = &Query;
        self.terms = other_terms;
        Ok(Predicate::new(condition))
    }

    fn condition(&mut self) -> Result<Expr> {
        let start = self.lexer.start;
        let condition = self.expression()?;
        Ok(self.at(start, condition.into_condition())?.into_expr())
    }

    /// `GROUP BY ALL` takes the results that have no aggregate.
    fn group_keys(&mut self) -> Result<Vec<Expression>> {
        let mut keys = Vec::new();
        if self.schema.resolve(&["all".to_owned()]).is_err() && self.lexer.eat("ALL")? {
            let plain = self.scope.items.iter().filter(|item| !has_aggregate(&item.value.expr));
            keys.extend(plain.map(|item| Expression::of(item.value.duplicate())));
        } else {
            self.list(&mut |parser| {
                let start = parser.lexer.start;
                let key = Expression::of(parser.key()?);
                if has_aggregate(&key.expr) {
                    return Err(parser.lexer.locate(err!(InvalidArgument, "GROUP BY cannot take an aggregate"), start));
                }
                if !keys.contains(&key) {
                    keys.push(key);
                }
                Ok(())
            })?;
        }
        self.scope.key_columns = keys.iter().filter_map(Expression::as_column).collect();
        Ok(keys)
    }

    /// An item of `GROUP BY` or `ORDER BY`. A whole number stands for the result at that position.
    fn key(&mut self) -> Result<Typed> {
        let start = self.lexer.start;
        let is_literal = matches!(self.lexer.token, Token::Number(_) | Token::Text(_) | Token::Symbol("-"));
        let key = self.expression()?;
        let resolved = match key.written_literal().filter(|_| is_literal) {
            Some(Value::Int(position)) => {
                let index = usize::try_from(*position).ok().and_then(|position| position.checked_sub(1));
                let item = index.and_then(|index| self.scope.items.get(index));
                let count = self.scope.items.len();
                item.map(|item| item.value.duplicate())
                    .ok_or_else(|| err!(InvalidArgument, "there is no result {position}; the query selects {count}"))
            }
            // This is what a column's name becomes if it is given to the `sql` tag as a value.
            Some(Value::Str(_)) => Err(err!(InvalidArgument, "a string is no column; use \"…\" or sql.column(name)")),
            _ => return Ok(key),
        };
        let key = self.at(start, resolved)?;
        self.count_terms(self.terms + key.terms)?;
        Ok(key)
    }

    /// The number after `LIMIT` or `OFFSET`, if that word is next.
    fn row_count(&mut self, word: &str) -> Result<Option<u64>> {
        if !self.lexer.eat(word)? || (word == "LIMIT" && self.lexer.eat("ALL")?) {
            return Ok(None);
        }
        let start = self.lexer.start;
        let count = self.sum()?.literal().and_then(Value::as_int).and_then(|count| u64::try_from(count).ok());
        let error =
            || self.lexer.locate(err!(InvalidArgument, "{word} takes a whole number that is not negative"), start);
        count.ok_or_else(error).map(Some)
    }
}
