//! Adds rows. It reads nothing, so it conflicts only with a change of the table's rules.

use async_trait::async_trait;
use serde::Deserialize;

use super::transaction::is_in_transaction;
use crate::commit::{Change, StagedCommit};
use crate::error::Result;
use crate::format::{Definition, Operation, TableView};
use crate::model::Schema;
use crate::rewrite::Rewriter;
use crate::write::{Fitter, Rules, Source, settle_types};

/// How to append.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct AppendOptions {
    /// Adds the columns and struct fields of the data that the table lacks.
    pub merge_schema: bool,
}

/// The change that `append` commits.
pub struct Append {
    source: Source,
    merge_schema: bool,
}

impl Append {
    /// Reads nothing of `source` until the change is declared.
    pub fn new(source: Source, options: AppendOptions) -> Append {
        Append { source, merge_schema: options.merge_schema }
    }
}

#[async_trait(?Send)]
impl Change for Append {
    async fn declare(&mut self, table: &TableView) -> Result<(Operation, Option<Definition>)> {
        let current = &table.info().definition;
        if !self.merge_schema {
            return Ok((Operation::Append, None));
        }

        let mut schema = Schema::clone(&current.schema);
        self.source.extend(&mut schema.fields).await?;
        settle_types(&mut schema, false)?;
        let merged = (schema != *current.schema).then(|| Definition { schema: schema.into(), ..current.clone() });
        Ok((Operation::Append, merged))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        insert_all(&mut self.source, staged).await?;
        // Filling a slice can conflict, and needs its file to have the columns that the new one has.
        if self.source.can_rewind() && staged.layout.schema == *table.schema() {
            return fill_small_slices(table, staged).await;
        }
        Rewriter::new(table, staged, false).copy_slices_hiding_new_keys().await
    }

    fn restart(&mut self) -> bool {
        self.source.rewind()
    }

    fn stages_before_refresh(&self) -> bool {
        self.source.is_repeatable()
    }
}

/// Moves appended rows into small stored files, unless that may make a transaction which has read those run again.
pub async fn fill_small_slices(table: &TableView, staged: &mut StagedCommit) -> Result<()> {
    let mut rewriter = Rewriter::new(table, staged, false);
    if is_in_transaction(&table.info().root) {
        return rewriter.copy_slices_hiding_new_keys().await;
    }
    rewriter.fill_small_slices().await
}

/// Fits each row to the table, checks it against the table's rules, and adds it.
pub async fn insert_all(source: &mut Source, staged: &mut StagedCommit) -> Result<()> {
    let rules = Rules::new(&staged.layout)?;
    let mut fitter = Fitter::new(&staged.layout.schema);
    while let Some((batch, first_row)) = fitter.next(source).await? {
        let checked = rules.apply(batch, Some(first_row), None)?;
        staged.layout.edits.note_inserts(&checked)?;
        staged.insert(&checked).await?;
    }
    Ok(())
}
