//! Replaces all rows, or those that match a filter.

use async_trait::async_trait;
use serde::Deserialize;

use crate::commit::{Change, StagedCommit};
use crate::error::Result;
use crate::format::{Definition, Operation, TableView};
use crate::query::bind_filter;
use crate::rewrite::{Matches, Rewriter, WholeSlices};
use crate::write::{Fitter, Rules, Source};

/// Which rows an overwrite replaces.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct OverwriteOptions {
    /// Replaces only the rows that match. Every new row must match too.
    pub filter: Option<String>,
}

/// The change that `overwrite` commits.
pub struct Overwrite {
    source: Source,
    filter: Option<String>,
}

impl Overwrite {
    /// Reads nothing of `source` until the change is staged.
    pub fn new(source: Source, options: OverwriteOptions) -> Overwrite {
        Overwrite { source, filter: options.filter }
    }
}

#[async_trait(?Send)]
impl Change for Overwrite {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Overwrite, None))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let predicate = bind_filter(self.filter.as_deref(), table.schema())?;
        let mut fitter = Fitter::new(&staged.layout.schema);
        let mut rules = Rules::new(&staged.layout)?;
        rules.require(predicate.as_ref().clone(), "the overwrite's filter".to_owned());

        let matches = Matches::find(table, &predicate, &mut staged.reads).await?;
        let mut rewriter = Rewriter::new(table, staged, !matches.partly.is_empty());
        while let Some((batch, first_row)) = fitter.next(&mut self.source).await? {
            rewriter.insert(&rules.apply(batch, Some(first_row), None)?).await?;
        }
        rewriter.delete(matches, &predicate, WholeSlices::Drop).await?;
        rewriter.copy_slices_hiding_new_keys().await
    }

    fn restart(&mut self) -> bool {
        self.source.rewind()
    }
}
