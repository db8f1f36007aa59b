//! Removes the rows for which a filter is true.

use async_trait::async_trait;

use crate::commit::{Change, Draft};
use crate::error::Result;
use crate::format::{Definition, Operation, TableView};
use crate::query::bind_filter;
use crate::rewrite::{Matches, Rewriter};

pub struct Delete {
    pub filter: String,
}

#[async_trait(?Send)]
impl Change for Delete {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Delete, None))
    }

    async fn stage(&mut self, table: &TableView, draft: &mut Draft) -> Result<()> {
        let predicate = bind_filter(Some(&self.filter), table.schema())?;
        let matches = Matches::find(table, &predicate, &mut draft.reads).await?;
        Rewriter::new(table, draft, !matches.partly.is_empty()).delete(matches, &predicate, false).await
    }
}
