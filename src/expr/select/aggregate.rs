//! Aggregate calls, and the types that Spark gives their results.

use super::scope::Clause;
use crate::error::Result;
use crate::expr::bind::Typed;
use crate::expr::parse::Parser;
use crate::expr::{Expr, Expression};
use crate::model::{Type, Value};
use crate::{bail, err, limits};

const MAX_PRECISION: u8 = 38;

/// What an aggregate computes. Each leaves out nulls.
#[derive(Clone, Copy, PartialEq)]
pub enum AggregateFunction {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

const NAMES: [(&str, AggregateFunction); 7] = [
    ("COUNT", AggregateFunction::Count),
    ("COUNT_IF", AggregateFunction::Count),
    ("SUM", AggregateFunction::Sum),
    ("AVG", AggregateFunction::Avg),
    ("MEAN", AggregateFunction::Avg),
    ("MIN", AggregateFunction::Min),
    ("MAX", AggregateFunction::Max),
];

/// One aggregate call.
#[derive(Clone, PartialEq)]
pub struct Aggregate {
    pub function: AggregateFunction,
    /// Over the table. `count(*)` has none.
    pub argument: Option<Expression>,
    /// Whether each value counts once. Never for `min` and `max`.
    pub distinct: bool,
    /// Of the result.
    pub ty: Type,
}

/// By a function's name in upper case.
pub fn is_aggregate(name: &str) -> bool {
    function_named(name).is_some()
}

fn function_named(name: &str) -> Option<AggregateFunction> {
    NAMES.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
}

/// Whether an aggregate is part of the tree.
pub(super) fn has_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::Aggregate(_)) || expr.operands().any(has_aggregate)
}

impl AggregateFunction {
    /// `None` if it cannot take the type. See `Sum` and `Average` in Spark.
    fn result_type(self, argument: &Type, distinct: bool) -> Option<Type> {
        let widened = |digits: u8, more: u8| (digits + more).min(MAX_PRECISION);
        Some(match (self, argument) {
            (AggregateFunction::Count, _) if !distinct || argument.is_ordered() => Type::Long,
            (AggregateFunction::Min | AggregateFunction::Max, _) if argument.is_ordered() => argument.clone(),
            (AggregateFunction::Sum, Type::Decimal { precision, scale }) => {
                Type::Decimal { precision: widened(*precision, 10), scale: *scale }
            }
            (AggregateFunction::Avg, Type::Decimal { precision, scale }) => {
                Type::Decimal { precision: widened(*precision, 4), scale: widened(*scale, 4) }
            }
            (AggregateFunction::Sum, _) if argument.is_integer() => Type::Long,
            (AggregateFunction::Sum | AggregateFunction::Avg, _) if argument.is_number() => Type::Double,
            _ => return None,
        })
    }
}

impl Parser<'_> {
    /// An aggregate call, after its opening parenthesis. The name is in upper case.
    pub fn aggregate(&mut self, name: &str, start: usize) -> Result<Typed> {
        if !matches!(self.scope.clause, Clause::Results | Clause::Having | Clause::OrderBy) {
            let error = err!(InvalidArgument, "{name} is an aggregate, for a query's SELECT, HAVING or ORDER BY");
            return self.at(start, Err(error));
        }
        let was_in_aggregate = std::mem::replace(&mut self.scope.is_in_aggregate, true);

        let distinct = self.lexer.eat("DISTINCT")?;
        let counts_rows = name == "COUNT" && !distinct && self.lexer.eat("*")?;
        let mut argument = if counts_rows { self.labelled(one(), &|| "1".to_owned()) } else { self.expression()? };
        self.lexer.require(")")?;
        let modifier = if distinct { "DISTINCT " } else { "" };
        let mut label = self.label(&|| format!("{}({modifier}{})", name.to_ascii_lowercase(), argument.label));

        if name == "COUNT_IF" {
            argument = self.at(start, self.binder.case(vec![argument, one(), Typed::null()]))?;
        }
        if self.lexer.sees("FILTER") && self.lexer.ahead()?.sees("(") {
            let condition = self.aggregate_filter()?;
            label = self.label(&|| format!("{label} FILTER (WHERE {})", condition.label));
            argument = self.at(start, self.binder.case(vec![condition, argument, Typed::null()]))?;
        }
        self.scope.is_in_aggregate = was_in_aggregate;

        let call = self.add_aggregate(name, argument, distinct);
        self.at(start, call).map(|call| call.with_label(label))
    }

    /// The condition of `FILTER (WHERE …)`.
    fn aggregate_filter(&mut self) -> Result<Typed> {
        for word in ["FILTER", "(", "WHERE"] {
            self.lexer.require(word)?;
        }
        let condition = self.expression()?;
        self.lexer.require(")")?;
        Ok(condition)
    }

    /// Lists the aggregate, unless it is listed, and gives what stands for its result.
    fn add_aggregate(&mut self, name: &str, mut argument: Typed, distinct: bool) -> Result<Typed> {
        let function = function_named(name).unwrap_or(AggregateFunction::Count);
        if has_aggregate(&argument.expr) {
            bail!(InvalidArgument, "{name} cannot take another aggregate");
        }
        if argument.ty == Type::Void && matches!(function, AggregateFunction::Sum | AggregateFunction::Avg) {
            argument = self.binder.cast(argument, Type::Double)?;
        }
        let Some(ty) = function.result_type(&argument.ty, distinct) else {
            bail!(InvalidArgument, "{name} cannot take a value of type {}", argument.ty);
        };

        let terms = argument.terms;
        let is_constant = argument.literal().is_some_and(|value| !value.is_null());
        let counts_rows = function == AggregateFunction::Count && !distinct && is_constant;
        let aggregate = Aggregate {
            function,
            argument: (!counts_rows).then(|| Expression::of(argument)),
            distinct: distinct && !matches!(function, AggregateFunction::Min | AggregateFunction::Max),
            ty: ty.clone(),
        };

        let aggregates = &mut self.scope.aggregates;
        let index = aggregates.iter().position(|known| *known == aggregate).unwrap_or(aggregates.len());
        if index == limits::QUERY_ITEMS {
            bail!(Limit, "the query has more than {} aggregates", limits::QUERY_ITEMS);
        }
        if index == aggregates.len() {
            aggregates.push(aggregate);
        }
        let mut result = Typed::leaf(Expr::Aggregate(index), &ty);
        result.terms += terms;
        Ok(result)
    }
}

fn one() -> Typed {
    Typed::leaf(Expr::Literal(Value::Int(1)), &Type::Int)
}
