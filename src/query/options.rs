//! What a read asks for, and its binding to a table's columns.

use std::rc::Rc;

use serde::Deserialize;

use super::sort::TableRows;
use super::workspace::Passes;
use crate::error::{Context, Result};
use crate::expr::{OrderKey, Predicate, resolve_column};
use crate::format::{Selection, TableView};
use crate::model::Schema;
use crate::{bail, limits};

/// Which rows and columns a scan gives. By default that is all of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct ScanOptions {
    /// Column names; `a.b` keeps only that field of the struct `a`.
    pub columns: Option<Vec<String>>,
    /// The text of a SQL `WHERE` clause.
    pub filter: Option<String>,
    /// Each is an expression, then `asc` or `desc`, then `nulls first` or `nulls last`. The defaults are Spark's.
    pub order_by: Vec<String>,
    /// How many rows to give at most.
    pub limit: Option<u64>,
    /// How many rows to skip first.
    pub offset: u64,
    /// Skips the logs of a Hudi merge-on-read table.
    pub base_files_only: bool,
}

/// Which changes to give.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct ChangesOptions {
    /// The first version whose changes are given.
    pub from: String,
    /// The last one; the table's own version by default.
    pub to: Option<String>,
    /// As for a scan.
    pub columns: Option<Vec<String>>,
    /// As for a scan.
    pub filter: Option<String>,
}

/// No filter keeps every row.
pub fn bind_filter(filter: Option<&str>, schema: &Schema) -> Result<Rc<Predicate>> {
    let Some(text) = filter else { return Ok(Rc::default()) };
    Ok(Rc::new(Predicate::parse(text, schema).within("filter")?))
}

/// No names give every column that is not a system column.
pub fn bind_columns(names: Option<&[String]>, schema: &Schema) -> Result<Rc<Schema>> {
    let Some(names) = names else {
        return Ok(Rc::new(Schema::new(schema.visible().cloned().collect(), schema.matching)));
    };
    let mut ids = Vec::new();
    for name in names {
        ids.push(resolve_column(name, schema)?.id);
    }
    Ok(Rc::new(schema.select(&ids)))
}

impl ScanOptions {
    /// Resolves the names and parses the expressions.
    pub(crate) fn bind(&self, schema: &Schema) -> Result<BoundScan> {
        if self.order_by.len() > limits::ORDER_KEYS {
            bail!(Limit, "orderBy has more than {} items", limits::ORDER_KEYS);
        }
        let order_key = |text: &String| OrderKey::parse(text, schema).within("orderBy");
        Ok(BoundScan {
            output: bind_columns(self.columns.as_deref(), schema)?,
            predicate: bind_filter(self.filter.as_deref(), schema)?,
            order: self.order_by.iter().map(order_key).collect::<Result<_>>()?,
            limit: self.limit,
            offset: self.offset,
            base_files_only: self.base_files_only,
        })
    }

    /// How many of `rows` the offset and the limit leave.
    pub(crate) fn clamp(&self, rows: u64) -> u64 {
        rows.saturating_sub(self.offset).min(self.limit.unwrap_or(u64::MAX))
    }
}

/// A scan whose options have been bound to a schema.
pub struct BoundScan {
    /// The columns to give.
    pub output: Rc<Schema>,
    pub predicate: Rc<Predicate>,
    pub order: Vec<OrderKey>,
    pub limit: Option<u64>,
    pub offset: u64,
    pub base_files_only: bool,
}

impl BoundScan {
    /// What to plan for it, its order aside.
    pub fn selection(&self) -> Selection {
        Selection {
            predicate: self.predicate.clone(),
            base_files_only: self.base_files_only,
            expect_few: self.limit.is_some(),
            ..Selection::default()
        }
    }

    /// All its rows, for a sort. `schema` is what it was bound to.
    pub(super) fn into_sort_input(self, table: &TableView, schema: Rc<Schema>) -> TableRows {
        let BoundScan { output, predicate, order, base_files_only, .. } = self;
        TableRows { table: table.clone(), schema, output, predicate, order, base_files_only, passes: Passes::default() }
    }
}
