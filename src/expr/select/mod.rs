//! The `SELECT` of one table, bound to its schema. `query` executes it.
//!
//! `clauses` parses the statement, after `refusals` has looked for what one table's query cannot have. `scope` says what
//! a name means in each clause, `aggregate` reads aggregate calls, and `grouping` moves expressions from the table's
//! rows to the grouped ones. `WHERE` is a filter like any other; all else gets Spark's types from `binder`.

mod aggregate;
mod binder;
mod clauses;
mod grouping;
mod order;
mod refusals;
mod scope;
#[cfg(test)]
mod tests;

pub use aggregate::{Aggregate, AggregateFunction, is_aggregate};
pub use binder::spark_type_name;
pub use grouping::Grouping;
pub use order::OrderKey;
pub use refusals::refusal;
pub use scope::Scope;

use super::{Expression, Predicate};
use crate::error::Result;
use crate::model::{Field, Matching, Schema};

/// A query, with its parts in the order in which they apply.
pub struct Select {
    /// `WHERE`, over the table.
    pub filter: Predicate,
    /// There is one with `GROUP BY`, `HAVING`, an aggregate or `DISTINCT`.
    pub grouping: Option<Grouping>,
    /// Over the grouped rows if there is a grouping, else over the table.
    pub outputs: Vec<Output>,
    /// Whether the outputs of the grouped rows have duplicates to drop. Then `order` depends on the outputs alone.
    pub distinct: bool,
    /// Over the same rows as `outputs`.
    pub order: Vec<OrderKey>,
    pub limit: Option<u64>,
    pub offset: u64,
}

/// A column of a query's result. No two have one name.
pub struct Output {
    pub name: String,
    pub expression: Expression,
}

impl Select {
    /// Parses a query on the table `t`, which has this schema.
    pub fn parse(text: &str, schema: &Schema) -> Result<Select> {
        clauses::parse(text, schema)
    }

    /// The columns of the result.
    pub fn output_schema(&self) -> Schema {
        let field = |output: &Output| Field::new(&output.name, output.expression.ty().clone(), true);
        numbered(self.outputs.iter().map(field).collect())
    }
}

/// A schema in which every field, nested ones too, has a new id.
fn numbered(fields: Vec<Field>) -> Schema {
    let mut schema = Schema::new(fields, Matching::ByName);
    schema.walk_mut(&mut |field| field.id = Field::NO_ID);
    schema.assign_ids(&mut 0);
    schema
}
