//! What a name means in each clause of a query. The rules are Spark's.

use super::Aggregate;
use crate::error::Result;
use crate::expr::bind::{self, Typed};
use crate::model::{Field, Schema, same_but_for_case};
use crate::{bail, limits};

/// The part of a statement that is being read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Clause {
    /// `WHERE`, or an expression outside any query.
    #[default]
    Filter,
    Results,
    GroupBy,
    Having,
    OrderBy,
}

/// An item of the `SELECT` list.
pub struct Item {
    pub name: String,
    pub value: Typed,
    /// Whether the query gave it its name.
    pub has_alias: bool,
}

/// What the parser knows of the query around an expression.
#[derive(Default)]
pub struct Scope {
    pub clause: Clause,
    /// The name that may come before a column's.
    pub table_name: Option<String>,
    pub items: Vec<Item>,
    /// The bare columns of `GROUP BY`.
    pub key_columns: Vec<i32>,
    pub aggregates: Vec<Aggregate>,
    pub is_in_aggregate: bool,
}

impl Scope {
    /// Whether expressions need labels.
    pub fn names_results(&self) -> bool {
        self.clause == Clause::Results
    }

    /// The clauses other than `WHERE` have a lower limit, as their expressions are compared with each other.
    pub fn check_terms(&self, terms: usize) -> Result<()> {
        if self.clause != Clause::Filter && terms > limits::QUERY_TERMS {
            bail!(Limit, "the query has more than {} terms outside its WHERE", limits::QUERY_TERMS);
        }
        bind::check_terms(terms)
    }

    /// Whether `name` is what the query calls its table.
    pub fn is_table(&self, name: &str) -> bool {
        self.table_name.as_deref().is_some_and(|table| same_but_for_case(table, name))
    }

    /// The field at a path, which may start with the table's name.
    pub fn column<'a>(&self, names: &[String], schema: &'a Schema) -> Result<&'a Field> {
        match names {
            [table, path @ ..] if !path.is_empty() && self.is_table(table) => {
                schema.resolve(path).or_else(|error| schema.resolve(names).map_err(|_| error))
            }
            _ => schema.resolve(names),
        }
    }

    /// The result that a name stands for, unless it stands for `column`, which has that name too.
    pub fn alias(&self, names: &[String], column: Option<&Field>) -> Result<Option<Typed>> {
        let [name] = names else { return Ok(None) };
        let prefers_column = |column: &Field| match self.clause {
            _ if self.is_in_aggregate => true,
            Clause::OrderBy => false,
            Clause::Having => self.key_columns.contains(&column.id),
            _ => true,
        };
        if self.clause == Clause::Filter || column.is_some_and(prefers_column) {
            return Ok(None);
        }

        // A bare column is a result too, and its exact name beats an alias in another case.
        if let Some(item) = self.items.iter().find(|item| item.name == *name) {
            return Ok(Some(item.value.duplicate().with_label(item.name.clone())));
        }
        let mut alike = self.items.iter().filter(|item| item.has_alias && same_but_for_case(&item.name, name));
        let Some(item) = alike.next() else { return Ok(None) };
        if alike.next().is_some() {
            bail!(InvalidArgument, "the name \"{name}\" is ambiguous; give its exact case");
        }
        Ok(Some(item.value.duplicate().with_label(item.name.clone())))
    }
}
