//! Removes the rows for which a filter is true.

use async_trait::async_trait;
use serde::Deserialize;

use crate::commit::{Change, Draft};
use crate::error::Result;
use crate::format::{Definition, Operation, Table};
use crate::ops::query::bind_filter;
use crate::rewrite::{Matches, Rewriter};

#[derive(Deserialize)]
pub struct Delete {
    filter: String,
}

#[async_trait(?Send)]
impl Change for Delete {
    async fn declare(&mut self, _: &Table) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Delete, None))
    }

    async fn stage(&mut self, table: &Table, draft: &mut Draft) -> Result<()> {
        let predicate = bind_filter(Some(&self.filter), table.schema())?;
        let matches = Matches::find(table, &predicate, &mut draft.reads).await?;
        Rewriter::new(table, draft, !matches.partly.is_empty()).delete(matches, &predicate, false).await
    }
}
