//! A read request, bound to a table's columns.

use std::rc::Rc;

use serde::Deserialize;

use crate::error::{Context, Result};
use crate::expr::{Predicate, resolve_column};
use crate::format::Selection;
use crate::model::Schema;

#[derive(Deserialize)]
pub struct Query {
    pub columns: Option<Vec<String>>,
    pub filter: Option<String>,
    pub limit: Option<u64>,
    #[serde(default)]
    pub offset: u64,
    pub source: Source,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Source {
    Table {
        #[serde(default)]
        base_files_only: bool,
    },
    Changes {
        from: String,
        to: Option<String>,
    },
    Task {
        work: String,
    },
}

pub fn bind_filter(filter: Option<&str>, schema: &Schema) -> Result<Rc<Predicate>> {
    filter.map_or(Ok(Predicate::default()), |text| Predicate::parse(text, schema).within("filter")).map(Rc::new)
}

impl Query {
    /// The columns to give, and the rows.
    pub fn bind(&self, schema: &Schema) -> Result<(Rc<Schema>, Rc<Predicate>)> {
        let output = match &self.columns {
            None => Schema::new(schema.visible().cloned().collect(), schema.matching),
            Some(names) => {
                let ids = names.iter().map(|name| Ok(resolve_column(name, schema)?.id));
                schema.select(&ids.collect::<Result<Vec<_>>>()?)
            }
        };
        Ok((Rc::new(output), bind_filter(self.filter.as_deref(), schema)?))
    }

    pub fn selection(&self, predicate: Rc<Predicate>) -> Selection {
        let base_files_only = matches!(self.source, Source::Table { base_files_only: true });
        Selection { predicate, base_files_only, expect_few: self.limit.is_some(), ..Selection::default() }
    }

    /// How many of `rows` the offset and the limit leave.
    pub fn clamp(&self, rows: u64) -> u64 {
        rows.saturating_sub(self.offset).min(self.limit.unwrap_or(u64::MAX))
    }
}
