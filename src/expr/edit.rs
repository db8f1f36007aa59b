//! What changing rows asks of expressions: the values that an update assigns, and predicates built from keys.

use arrow_array::RecordBatch;

use super::binder::Standard;
use super::{Expr, Predicate, bind, parse, rows};
use crate::err;
use crate::error::Result;
use crate::model::{Schema, Type, Value};

/// A value computed from each row, to be stored in a column.
pub struct Expression(Expr);

impl Expression {
    /// Parses what `set` assigns to a column of type `ty`. Unlike in a filter, dividing by zero is an error.
    pub fn parse(text: &str, schema: &Schema, ty: &Type) -> Result<Expression> {
        let typed = parse::parse(text, schema, &Standard { refuses_zero_divisor: true }, false)?;
        typed.check_storable_as(ty)?;
        Ok(Expression(typed.expr))
    }

    /// The same value for every row.
    pub fn constant(value: Value) -> Expression {
        Expression(Expr::Literal(value))
    }

    /// Its value for each row of a batch of `schema`.
    pub fn evaluate(&self, batch: &RecordBatch, schema: &Schema) -> Result<Vec<Value>> {
        rows::Rows { batch, schema }.values(&self.0)
    }
}

impl Predicate {
    /// `column IN (values)`, for values of the column's type.
    pub fn one_of(schema: &Schema, id: i32, values: Vec<Value>) -> Result<Predicate> {
        let field = schema.field(id).ok_or_else(|| err!(Corrupt, "no column has the id {id}"))?;
        Ok(Predicate::new(bind::member_of(Expr::Column(id, field.ty.clone()), values)))
    }

    /// The `AND` of the parts.
    pub fn all_of(parts: Vec<Predicate>) -> Predicate {
        Predicate::new(Expr::And(parts.into_iter().map(|part| part.root).collect()))
    }
}
