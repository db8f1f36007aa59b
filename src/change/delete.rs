//! Removes the rows for which a filter is true.

use async_trait::async_trait;

use crate::commit::{Change, StagedCommit};
use crate::error::Result;
use crate::format::{Definition, Operation, TableView};
use crate::query::bind_filter;
use crate::rewrite::{Matches, Rewriter, WholeSlices};

/// The change that `delete` commits.
pub struct Delete {
    pub filter: String,
}

#[async_trait(?Send)]
impl Change for Delete {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Delete, None))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let predicate = bind_filter(Some(&self.filter), table.schema())?;
        let matches = Matches::find(table, &predicate, &mut staged.reads).await?;
        let mut rewriter = Rewriter::new(table, staged, !matches.partly.is_empty());
        rewriter.delete(matches, &predicate, WholeSlices::Empty).await
    }
}
