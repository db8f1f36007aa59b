//! Sets columns, or fields of structs, in the rows that match a filter.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use async_trait::async_trait;
use serde::Deserialize;

use super::assign::Assignments;
use crate::commit::{Change, StagedCommit};
use crate::error::Result;
use crate::format::{Definition, Operation, TableView};
use crate::model::Value;
use crate::query::bind_filter;
use crate::read::keep_rows;
use crate::rewrite::{Edit, Matches, Rewriter, Targets};
use crate::write::Rules;

/// What an update sets, and in which rows. A column is named as in a filter, so `a.b` is a field of a struct.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateOptions {
    /// The rows to change; all of them by default.
    pub filter: Option<String>,
    /// SQL expressions by column. Each sees the row as it was.
    pub expressions: BTreeMap<String, String>,
    /// Plain values by column.
    #[serde(skip)]
    pub values: Vec<(String, Value)>,
}

/// The change that `update` commits.
pub struct Update {
    pub options: UpdateOptions,
}

/// The members of the data's one row, which is how JavaScript sends [`UpdateOptions::values`].
#[cfg(target_arch = "wasm32")]
pub async fn values_to_set(mut source: crate::write::Source) -> Result<Vec<(String, Value)>> {
    if let Some(crate::write::Chunk::Rows(mut rows)) = source.next(1).await?
        && let Some(Value::Struct(names, values)) = rows.pop()
    {
        return Ok(names.iter().cloned().zip(values).collect());
    }
    Ok(Vec::new())
}

#[async_trait(?Send)]
impl Change for Update {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Update, None))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let layout = staged.layout.clone();
        let predicate = bind_filter(self.options.filter.as_deref(), table.schema())?;
        let rules = Rules::new(&layout)?;
        let mut assignments = Assignments::new(&layout.schema);
        assignments.add_values(&self.options.values)?;
        assignments.add_expressions(&self.options.expressions, &layout.schema)?;

        let edit = |batch: &RecordBatch| {
            let updated = predicate.matches(batch, &layout.schema)?;
            let stored = keep_rows(batch.clone(), updated.clone())?;
            let assigned = assignments.apply(&stored, &stored, &layout.schema, &layout)?;
            let replacements = rules.apply_to_updated(&stored, assigned)?;
            Ok(Edit { deleted: BooleanBuffer::new_unset(batch.num_rows()), updated, replacements })
        };

        let matches = Matches::find(table, &predicate, &mut staged.reads).await?;
        let slices = matches.wholly.into_iter().map(|whole| whole.slice).chain(matches.partly).collect();
        let targets = Targets { slices, may_change: predicate.clone() };
        let mut rewriter = Rewriter::new(table, staged, true);
        rewriter.rewrite(targets, &edit).await?;
        rewriter.copy_slices_hiding_new_keys().await
    }
}
