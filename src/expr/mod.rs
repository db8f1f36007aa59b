//! Filters and SQL expressions. One tree serves both to judge bounds, at every level from a manifest
//! to a page, and to test rows, so the two cannot disagree.
//!
//! Text goes through `lex` and `parse`, which asks a `binder` to type each node. `judge` evaluates the tree over
//! bounds, `rows` over a batch, and `scalar` over one row.

mod arithmetic;
mod bind;
mod binder;
#[cfg(feature = "write")]
mod edit;
mod functions;
mod judge;
mod lex;
mod like;
mod parse;
mod rows;
mod scalar;
pub mod spark;
mod terms;
#[cfg(feature = "write")]
mod transforms;

use std::cmp::Ordering;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;

#[cfg(feature = "write")]
pub use edit::Expression;
pub use judge::{Evidence, Verdict};
#[cfg(feature = "write")]
pub use terms::parse_column_path;
pub use terms::resolve_column;
#[cfg(feature = "write")]
pub use transforms::{parse_partition_field, parse_sort_key};

use crate::error::Result;
use crate::model::{Schema, Type, Value};
use binder::Standard;
use functions::Function;

/// A typed expression. A column is named by its field id.
#[derive(Clone)]
enum Expr {
    Literal(Value),
    Column(i32, Type),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// A literal, if there is one, is on the right.
    Compare(Box<Expr>, Comparison, Box<Expr>),
    /// Sorted, distinct and without null.
    In(Box<Expr>, Vec<Value>),
    IsNull(Box<Expr>),
    Like(Box<Expr>, like::Pattern),
    Cast(Box<Expr>, Type),
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    SparkCast(Box<Expr>, spark::Cast),
    Call(Function, Vec<Expr>),
    /// Conditions and results in turn, then the result when none holds.
    Case(Vec<Expr>),
}

/// Which orderings of left against right make a comparison true.
#[derive(Clone, Copy, PartialEq)]
struct Comparison {
    less: bool,
    equal: bool,
    greater: bool,
}

impl Comparison {
    const EQUAL: Comparison = Comparison { less: false, equal: true, greater: false };
    const NOT_EQUAL: Comparison = Comparison { less: true, equal: false, greater: true };
    const LESS: Comparison = Comparison { less: true, equal: false, greater: false };
    const GREATER: Comparison = Comparison { less: false, equal: false, greater: true };
    const AT_LEAST: Comparison = Comparison { less: false, equal: true, greater: true };
    const AT_MOST: Comparison = Comparison { less: true, equal: true, greater: false };

    fn holds(self, ordering: Ordering) -> bool {
        (self.less & ordering.is_lt()) | (self.equal & ordering.is_eq()) | (self.greater & ordering.is_gt())
    }

    /// The same test with left and right swapped.
    fn mirrored(self) -> Comparison {
        Comparison { less: self.greater, equal: self.equal, greater: self.less }
    }
}

impl Expr {
    /// Calls `visit` on every node, parents first.
    fn walk(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        match self {
            Expr::Literal(_) | Expr::Column(..) => {}
            Expr::Not(inner)
            | Expr::In(inner, _)
            | Expr::IsNull(inner)
            | Expr::Like(inner, _)
            | Expr::Cast(inner, _)
            | Expr::SparkCast(inner, _) => {
                inner.walk(visit);
            }
            Expr::Compare(left, _, right) => {
                left.walk(visit);
                right.walk(visit);
            }
            Expr::And(parts) | Expr::Or(parts) | Expr::Call(_, parts) | Expr::Case(parts) => {
                parts.iter().for_each(|part| part.walk(visit));
            }
        }
    }

    /// The ids of the fields that it reads, each once.
    fn columns(&self) -> Vec<i32> {
        let mut ids = Vec::new();
        self.walk(&mut |expr| match expr {
            Expr::Column(id, _) if !ids.contains(id) => ids.push(*id),
            _ => {}
        });
        ids
    }

    /// The column and the values of `column = value` or `column IN (…)`.
    fn as_membership(&self) -> Option<(i32, &[Value])> {
        let (subject, values) = match self {
            Expr::In(subject, values) => (subject, &values[..]),
            Expr::Compare(subject, Comparison::EQUAL, right) => match &**right {
                Expr::Literal(value) if !value.is_null() => (subject, std::slice::from_ref(value)),
                _ => return None,
            },
            _ => return None,
        };
        if let Expr::Column(id, _) = **subject { Some((id, values)) } else { None }
    }
}

/// The literal as a column of type `ty` stores it, if comparing the stored forms gives the same answer.
fn as_stored(literal: &Value, ty: &Type) -> Option<Value> {
    let stored = literal.clone().cast(ty).ok()?;
    (matches!(literal, Value::Float(_)) == ty.is_float() && stored.compare(literal)?.is_eq()).then_some(stored)
}

/// A condition on rows, bound to a schema.
#[derive(Clone)]
pub struct Predicate {
    root: Expr,
    columns: Vec<i32>,
}

impl Default for Predicate {
    fn default() -> Predicate {
        Predicate::new(Expr::Literal(Value::Bool(true)))
    }
}

impl Predicate {
    fn new(root: Expr) -> Predicate {
        Predicate { columns: root.columns(), root }
    }

    /// Parses a filter.
    pub fn parse(text: &str, schema: &Schema) -> Result<Predicate> {
        let typed = parse::parse(text, schema, &Standard { refuses_zero_divisor: false }, true)?;
        Ok(Predicate::new(typed.expr))
    }

    /// The ids of the fields that it reads.
    pub fn columns(&self) -> &[i32] {
        &self.columns
    }

    /// Whether it is the literal `TRUE`, as no filter is.
    pub fn is_always_true(&self) -> bool {
        matches!(self.root, Expr::Literal(Value::Bool(true)))
    }

    /// The columns that it tests for equality, where a bloom filter can help.
    pub fn equality_columns(&self) -> Vec<i32> {
        fn collect(expr: &Expr, ids: &mut Vec<i32>) {
            match expr {
                Expr::And(parts) | Expr::Or(parts) => parts.iter().for_each(|part| collect(part, ids)),
                _ => ids.extend(expr.as_membership().map(|(id, _)| id).filter(|id| !ids.contains(id))),
            }
        }
        let mut ids = Vec::new();
        collect(&self.root, &mut ids);
        ids
    }

    /// The rows for which it is true, in a batch of `schema`.
    pub fn matches(&self, batch: &RecordBatch, schema: &Schema) -> Result<BooleanBuffer> {
        rows::Rows { batch, schema }.truth(&self.root).map(|truth| truth.yes)
    }
}

#[cfg(test)]
mod tests;
