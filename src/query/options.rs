//! What a read asks for, and its binding to a table's columns.

use std::rc::Rc;

use serde::Deserialize;

use crate::error::{Context, Result};
use crate::expr::{Predicate, resolve_column};
use crate::format::Selection;
use crate::model::Schema;

/// Which rows and columns a scan gives. By default that is all of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct ScanOptions {
    /// Column names; `a.b` keeps only that field of the struct `a`.
    pub columns: Option<Vec<String>>,
    /// The text of a SQL `WHERE` clause.
    pub filter: Option<String>,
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
    /// The columns to give, and the test for the rows.
    pub(crate) fn bind(&self, schema: &Schema) -> Result<(Rc<Schema>, Rc<Predicate>)> {
        Ok((bind_columns(self.columns.as_deref(), schema)?, bind_filter(self.filter.as_deref(), schema)?))
    }

    pub(crate) fn selection(&self, predicate: Rc<Predicate>) -> Selection {
        let expect_few = self.limit.is_some();
        Selection { predicate, base_files_only: self.base_files_only, expect_few, ..Selection::default() }
    }

    /// How many of `rows` the offset and the limit leave.
    pub(crate) fn clamp(&self, rows: u64) -> u64 {
        rows.saturating_sub(self.offset).min(self.limit.unwrap_or(u64::MAX))
    }
}
