//! Moves a query's expressions from the table's rows to its grouped rows.

use super::{Aggregate, numbered};
use crate::bail;
use crate::error::Result;
use crate::expr::{Expr, Expression, Predicate};
use crate::model::{Field, Schema, Type};

/// How rows are gathered into groups, and what is computed of each.
pub struct Grouping {
    /// Over the table. Without keys there is one group, even of no rows.
    pub keys: Vec<Expression>,
    /// No two are alike.
    pub aggregates: Vec<Aggregate>,
    /// The grouped rows: a field for each key, and then for each aggregate.
    pub schema: Schema,
    /// Over `schema`.
    pub having: Predicate,
}

impl Grouping {
    pub(super) fn new(keys: Vec<Expression>, aggregates: Vec<Aggregate>) -> Result<Grouping> {
        if let Some(key) = keys.iter().find(|key| !key.ty().is_ordered()) {
            bail!(InvalidArgument, "values of type {} cannot be grouped or made distinct", key.ty());
        }
        let types = keys.iter().map(Expression::ty).chain(aggregates.iter().map(|aggregate| &aggregate.ty));
        let field = |(index, ty): (usize, &Type)| Field::new(&format!("_{index}"), ty.clone(), true);
        let schema = numbered(types.enumerate().map(field).collect());
        Ok(Grouping { keys, aggregates, schema, having: Predicate::default() })
    }

    /// The grouped rows' column at `index`.
    pub(super) fn column(&self, index: usize) -> Expression {
        Expression::of_column(&self.schema.fields[index])
    }

    /// Puts columns of the grouped rows in the place of keys and aggregates. No column of `table` may be left.
    pub(super) fn rewrite(&self, expr: &mut Expr, table: &Schema) -> Result<()> {
        let index = match expr {
            Expr::Literal(_) => return Ok(()),
            Expr::Aggregate(index) => Some(self.keys.len() + *index),
            _ => self.keys.iter().position(|key| key.expr == *expr),
        };
        if let Some(index) = index {
            *expr = self.column(index).expr;
            return Ok(());
        }
        if let Expr::Column(id, _) = expr {
            let name = table.full_name(*id).unwrap_or_default();
            bail!(InvalidArgument, "the column {name} must be in GROUP BY, or inside an aggregate such as max({name})");
        }
        expr.operands_mut().into_iter().try_for_each(|operand| self.rewrite(operand, table))
    }
}

/// Whether the values of `known` decide that of `expr`.
pub(super) fn depends_only_on(expr: &Expr, known: &[&Expr]) -> bool {
    match expr {
        _ if known.contains(&expr) => true,
        Expr::Column(..) | Expr::Aggregate(_) => false,
        _ => expr.operands().all(|operand| depends_only_on(operand, known)),
    }
}
