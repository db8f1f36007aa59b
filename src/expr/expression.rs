//! A value that is computed from each row: a column of a query, a key to sort or group by, or what an update assigns.

use arrow_array::{ArrayRef, RecordBatch};

use super::bind::Typed;
use super::vector::Rows;
use super::{Expr, scalar};
use crate::error::{Code, Result};
use crate::model::arrow::column_of;
use crate::model::{Field, Schema, Type, Value};

/// An expression that is bound to a schema.
#[derive(Clone, PartialEq)]
pub struct Expression {
    pub(super) expr: Expr,
    ty: Type,
}

impl Expression {
    pub(super) fn of(typed: Typed) -> Expression {
        Expression { ty: typed.ty.clone(), expr: typed.into_expr() }
    }

    /// The value of a column, or of a struct's field.
    pub fn of_column(field: &Field) -> Expression {
        Expression { expr: Expr::Column(field.id, field.ty.clone()), ty: field.ty.clone() }
    }

    /// The type of its values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The ids of the fields that it reads, each once.
    pub fn columns(&self) -> Vec<i32> {
        self.expr.columns()
    }

    /// The field's id, if it is a bare column.
    pub fn as_column(&self) -> Option<i32> {
        match &self.expr {
            Expr::Column(id, ty) if *ty == self.ty => Some(*id),
            _ => None,
        }
    }

    /// Its value for each row of a batch of `schema`, in the Arrow type of [`Expression::ty`].
    pub fn to_array(&self, batch: &RecordBatch, schema: &Schema) -> Result<ArrayRef> {
        match self.as_column() {
            Some(id) => column_of(batch, schema, id),
            None => Rows { batch, schema }.array(&self.expr, &self.ty),
        }
    }

    /// Its value for one row. `column` gives the row's value for a field id.
    pub fn to_value(&self, column: &dyn Fn(i32) -> Value) -> Result<Value> {
        scalar::evaluate(&self.expr, column)?.cast(&self.ty).map_err(|error| error.with_code(Code::InvalidArgument))
    }
}

/// The values that an update assigns. It fits them to their columns itself.
#[cfg(feature = "write")]
impl Expression {
    /// Parses what `set` assigns to a column of type `ty`. Unlike in a filter, dividing by zero is an error.
    pub fn parse(text: &str, schema: &Schema, ty: &Type) -> Result<Expression> {
        let typed = super::parse::parse(text, schema, &super::Standard { refuses_zero_divisor: true }, false)?;
        typed.check_storable_as(ty)?;
        Ok(Expression { expr: typed.into_expr(), ty: ty.clone() })
    }

    /// The same value for every row.
    pub fn constant(value: Value) -> Expression {
        Expression::of(Typed::untyped(value))
    }

    /// Its value for each row of a batch of `schema`.
    pub fn evaluate(&self, batch: &RecordBatch, schema: &Schema) -> Result<Vec<Value>> {
        Rows { batch, schema }.values(&self.expr)
    }
}
