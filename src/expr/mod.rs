//! Filters and SQL expressions. One tree serves both to judge bounds, at every level from a manifest
//! to a page, and to test rows, so the two cannot disagree.
//!
//! Text goes through `lex` and `parse`, which asks a `binder` to type each node. `select` does so for a whole
//! query. `judge` evaluates the tree over bounds, `vector` over a batch, and `scalar` over one row.

mod arithmetic;
mod bind;
mod binder;
mod expression;
mod forms;
mod functions;
mod interval;
mod judge;
mod lex;
mod like;
mod parse;
mod scalar;
mod select;
pub mod spark;
mod terms;
#[cfg(feature = "write")]
mod transforms;
mod typed;
mod vector;

use std::cmp::Ordering;
use std::slice;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;

pub use expression::Expression;
pub use judge::{Evidence, Verdict};
pub use judge::{slice_bounds, sole_value};
pub use select::{Aggregate, AggregateFunction, Grouping, OrderKey, Select};
#[cfg(feature = "write")]
pub use terms::parse_column_path;
pub use terms::resolve_column;
#[cfg(feature = "write")]
pub use transforms::{parse_partition_field, parse_sort_key};

use crate::error::Result;
use crate::io::Io;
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
    /// Gives null where a cast would fail.
    TryCast(Box<Expr>, Type),
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    SparkCast(Box<Expr>, spark::Cast),
    Call(Function, Vec<Expr>),
    /// Conditions and results in turn, then the result when none holds.
    Case(Vec<Expr>),
    /// A query's aggregate, by its index. It becomes a column of the grouped rows before anything is evaluated.
    Aggregate(usize),
}

/// Whether two trees are alike, node for node.
impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        let same = |a: &Value, b: &Value| a == b || (a.is_nan() && b.is_nan());
        match (self, other) {
            (Expr::Literal(a), Expr::Literal(b)) => same(a, b),
            (Expr::Column(a, _), Expr::Column(b, _)) => a == b,
            (Expr::Not(a), Expr::Not(b)) | (Expr::IsNull(a), Expr::IsNull(b)) => a == b,
            (Expr::And(a), Expr::And(b)) | (Expr::Or(a), Expr::Or(b)) | (Expr::Case(a), Expr::Case(b)) => a == b,
            (Expr::Compare(a, test, c), Expr::Compare(b, other_test, d)) => test == other_test && a == b && c == d,
            (Expr::In(a, these), Expr::In(b, those)) => {
                a == b && these.len() == those.len() && these.iter().zip(those).all(|(a, b)| same(a, b))
            }
            (Expr::Like(a, pattern), Expr::Like(b, other_pattern)) => a == b && pattern == other_pattern,
            (Expr::Cast(a, ty), Expr::Cast(b, other_ty)) | (Expr::TryCast(a, ty), Expr::TryCast(b, other_ty)) => {
                ty == other_ty && a == b
            }
            (Expr::SparkCast(a, cast), Expr::SparkCast(b, other_cast)) => cast == other_cast && a == b,
            (Expr::Call(function, a), Expr::Call(other_function, b)) => function == other_function && a == b,
            (Expr::Aggregate(a), Expr::Aggregate(b)) => a == b,
            _ => false,
        }
    }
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
    /// The nodes right below it, from left to right.
    fn operands(&self) -> impl Iterator<Item = &Expr> {
        let (first, last) = match self {
            Expr::Literal(_) | Expr::Column(..) | Expr::Aggregate(_) => (&[][..], None),
            Expr::Not(inner)
            | Expr::In(inner, _)
            | Expr::IsNull(inner)
            | Expr::Like(inner, _)
            | Expr::Cast(inner, _)
            | Expr::TryCast(inner, _)
            | Expr::SparkCast(inner, _) => (slice::from_ref(&**inner), None),
            Expr::Compare(left, _, right) => (slice::from_ref(&**left), Some(&**right)),
            Expr::And(parts) | Expr::Or(parts) | Expr::Call(_, parts) | Expr::Case(parts) => (&parts[..], None),
        };
        first.iter().chain(last)
    }

    /// [`Expr::operands`], to change.
    fn operands_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Expr::Literal(_) | Expr::Column(..) | Expr::Aggregate(_) => Vec::new(),
            Expr::Not(inner)
            | Expr::In(inner, _)
            | Expr::IsNull(inner)
            | Expr::Like(inner, _)
            | Expr::Cast(inner, _)
            | Expr::TryCast(inner, _)
            | Expr::SparkCast(inner, _) => vec![inner],
            Expr::Compare(left, _, right) => vec![left, right],
            Expr::And(parts) | Expr::Or(parts) | Expr::Call(_, parts) | Expr::Case(parts) => parts.iter_mut().collect(),
        }
    }

    /// Calls `visit` on every node, parents first.
    fn walk(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        for operand in self.operands() {
            operand.walk(visit);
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
                Expr::Literal(value) if !value.is_null() => (subject, slice::from_ref(value)),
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
        Ok(Predicate::new(typed.into_expr()))
    }

    /// `column IN (values)`, for values of the column's type.
    #[cfg(feature = "write")]
    pub fn one_of(schema: &Schema, id: i32, values: Vec<Value>) -> Result<Predicate> {
        let field = schema.field(id).ok_or_else(|| crate::err!(Corrupt, "no column has the id {id}"))?;
        Ok(Predicate::new(bind::member_of(Expr::Column(id, field.ty.clone()), values)))
    }

    /// The `AND` of the parts.
    pub fn all_of(parts: Vec<Predicate>) -> Predicate {
        Predicate::new(Expr::And(parts.into_iter().map(|part| part.root).collect()))
    }

    /// The ids of the fields that it reads.
    pub fn columns(&self) -> &[i32] {
        &self.columns
    }

    /// The same test, which counts these fields among those that it reads, so that a plan keeps their bounds.
    pub fn with_columns(&self, ids: &[i32]) -> Predicate {
        let mut wider = self.clone();
        for id in ids {
            if !wider.columns.contains(id) {
                wider.columns.push(*id);
            }
        }
        wider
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
        vector::Rows { batch, schema }.truth(&self.root).map(|truth| truth.yes)
    }

    /// [`Predicate::matches`] for a scan, in which a filter of thousands of tests must not hold the thread.
    pub async fn matches_with_pauses(&self, io: &Io, batch: &RecordBatch, schema: &Schema) -> Result<BooleanBuffer> {
        vector::Rows { batch, schema }.truth_with_pauses(&self.root, io).await.map(|truth| truth.yes)
    }
}

#[cfg(test)]
mod tests;
