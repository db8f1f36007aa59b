//! The one copy-on-write engine. A filter picks slices, never rows: a slice that is rewritten is read
//! whole, with its overlays, so that survivors stay and deleted rows do not return.

mod curve;
mod find;
mod sort;
mod spill;

use std::collections::HashSet;
use std::rc::Rc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use futures::TryStreamExt;

pub use find::Matches;
pub use sort::{Order, write_sorted};

use crate::commit::Draft;
use crate::error::Result;
use crate::expr::Predicate;
use crate::format::{Selection, TableView};
use crate::model::{Slice, Transform, Value, arrow};
use crate::read::keep_rows;
use crate::write::gather::Picks;
use crate::write::{Lane, Layout, Partitioned};

/// What happens to each row of a batch. Rows in neither set are copied.
pub struct Edit {
    pub deleted: BooleanBuffer,
    pub updated: BooleanBuffer,
    /// One checked row for each that is updated. Its hidden columns are ignored.
    pub replacements: RecordBatch,
}

impl Edit {
    pub fn deleting(batch: &RecordBatch, deleted: BooleanBuffer) -> Edit {
        Edit { deleted, updated: BooleanBuffer::new_unset(batch.num_rows()), replacements: batch.slice(0, 0) }
    }
}

pub type Editor<'a> = dyn Fn(&RecordBatch) -> Result<Edit> + 'a;

pub struct Rewriter<'a> {
    table: &'a TableView,
    draft: &'a mut Draft,
    /// Readers take a commit's changes from its change files alone, if it has any, so they hold all or none.
    records_changes: bool,
}

impl<'a> Rewriter<'a> {
    /// Without `copies_rows`, the files added and removed tell the whole story of the commit.
    pub fn new(table: &'a TableView, draft: &'a mut Draft, copies_rows: bool) -> Rewriter<'a> {
        Rewriter { records_changes: copies_rows && draft.layout.change_files, table, draft }
    }

    /// Adds checked rows.
    pub async fn insert(&mut self, batch: &RecordBatch) -> Result<()> {
        self.record("insert", batch).await?;
        self.draft.insert(batch).await
    }

    /// Removes the rows that match, reading only slices that keep some. With `drops_groups` a file
    /// group that loses every row gets no successor.
    pub async fn delete(&mut self, matches: Matches, predicate: &Predicate, drops_groups: bool) -> Result<()> {
        let Matches { mut partly, wholly } = matches;
        for (slice, rows) in wholly {
            if self.records_changes {
                partly.push(slice);
                continue;
            }
            if self.draft.layout.file_groups && !drops_groups {
                self.draft.writer.close_successor(&slice).await?;
            }
            self.count_removed(rows);
            self.draft.changes.removed.push(slice);
        }
        let schema = self.draft.layout.schema.clone();
        self.rewrite(partly, &|batch| Ok(Edit::deleting(batch, predicate.matches(batch, &schema)?))).await
    }

    pub async fn rewrite(&mut self, slices: Vec<Rc<Slice>>, editor: &Editor<'_>) -> Result<()> {
        let mut batches = self.table.read_each(slices.clone(), self.draft.layout.schema.clone(), Rc::default());
        for slice in slices {
            self.draft.writer.source = Some(slice.clone()).filter(|slice| !slice.zoneless.is_empty());
            while let Some(Some(batch)) = batches.try_next().await? {
                self.apply(&slice, &batch, editor(&batch)?).await?;
            }
            if self.draft.layout.file_groups {
                self.draft.writer.close_successor(&slice).await?;
            } else {
                self.draft.writer.close_rewritten().await?;
            }
            self.draft.changes.removed.push(slice);
        }
        Ok(())
    }

    /// With file groups, moves the new rows that still wait into a small slice of their partition.
    pub async fn fill_small_slices(&mut self) -> Result<()> {
        let partitions = self.draft.writer.unplaced_partitions();
        if !self.draft.layout.file_groups || partitions.is_empty() {
            return Ok(());
        }
        let mut conditions = Vec::new();
        for (index, field) in self.draft.layout.spec.iter().enumerate() {
            let values: Vec<Value> = partitions.iter().map(|partition| partition[index].clone()).collect();
            if field.transform == Transform::Identity && !values.iter().any(Value::is_null) {
                conditions.push(Predicate::one_of(self.table.schema(), field.source, values)?);
            }
        }
        let selection = Selection { predicate: Predicate::all_of(conditions).into(), ..Selection::default() };
        let plan = self.table.plan(&selection).await?;
        let taken: HashSet<&str> = self.draft.changes.removed.iter().map(|slice| slice.path()).collect();
        let mut served = HashSet::new();
        let fills = |slice: &&Rc<Slice>| {
            !taken.contains(slice.path())
                && self.draft.writer.would_fill(slice)
                && served.insert(Value::key(&slice.partition))
        };
        let small: Vec<Rc<Slice>> = plan.slices.iter().filter(fills).cloned().collect();
        self.draft.reads.require_live(selection, &small);
        self.rewrite(small, &|batch| Ok(Edit::deleting(batch, BooleanBuffer::new_unset(batch.num_rows())))).await
    }

    async fn apply(&mut self, slice: &Rc<Slice>, batch: &RecordBatch, edit: Edit) -> Result<()> {
        let layout = self.draft.layout.clone();
        let before = keep_rows(batch.clone(), edit.updated.clone())?;
        let after = carry_hidden(&before, &edit.replacements, &layout)?;
        self.count_removed(edit.deleted.count_set_bits() as u64);
        self.draft.changes.rows_updated += after.num_rows() as u64;
        if self.records_changes {
            self.record("delete", &keep_rows(batch.clone(), edit.deleted.clone())?).await?;
            self.record("update_preimage", &before).await?;
            self.record("update_postimage", &after).await?;
        }
        let leaving = if layout.file_groups {
            moved(&before, &after, &layout)?
        } else {
            BooleanBuffer::new_unset(after.num_rows())
        };
        let (mut picks, mut replaced) = (Picks::default(), 0);
        for row in (!&edit.deleted).set_indices() {
            if !edit.updated.value(row) {
                picks.push(0, row);
                continue;
            }
            if !leaving.value(replaced) {
                picks.push(1, replaced);
            }
            replaced += 1;
        }
        let staying = picks.gather(&[batch.clone(), after.clone()])?;
        if !layout.file_groups {
            return self.draft.writer.write(Lane::Rewritten, &staying).await;
        }
        self.draft.writer.write_successor(slice, staying, replaced - leaving.count_set_bits()).await?;
        self.draft.writer.write(Lane::New, &keep_rows(after, leaving)?).await
    }

    /// A count may come from metadata, and so be any number.
    fn count_removed(&mut self, rows: u64) {
        self.draft.changes.rows_removed = self.draft.changes.rows_removed.saturating_add(rows);
    }

    async fn record(&mut self, change_type: &str, batch: &RecordBatch) -> Result<()> {
        if self.records_changes { self.draft.writer.write_changes(change_type, batch).await } else { Ok(()) }
    }
}

fn carry_hidden(before: &RecordBatch, after: &RecordBatch, layout: &Layout) -> Result<RecordBatch> {
    let mut columns = after.columns().to_vec();
    for ((field, column), old) in layout.schema.fields.iter().zip(&mut columns).zip(before.columns()) {
        if layout.reset_on_update.contains(&field.id) {
            *column = new_null_array(old.data_type(), old.len());
        } else if let Some((_, sources)) = layout.derived.iter().find(|(id, _)| *id == field.id) {
            let old_sources = arrow::tuples_of(before, &layout.schema, sources)?;
            let new_sources = arrow::tuples_of(after, &layout.schema, sources)?;
            let mut values = arrow::values_of(old)?;
            for ((value, old), new) in values.iter_mut().zip(&old_sources).zip(&new_sources) {
                if Value::key(old) != Value::key(new) {
                    *value = Value::Null;
                }
            }
            *column = arrow::array_of(&field.ty, &values)?;
        } else if field.hidden {
            *column = old.clone();
        }
    }
    arrow::batch_of(before.schema_ref(), columns, before.num_rows())
}

/// The rows whose partition an update changes.
fn moved(before: &RecordBatch, after: &RecordBatch, layout: &Layout) -> Result<BooleanBuffer> {
    let (old, new) = (Partitioned::new(before, layout)?, Partitioned::new(after, layout)?);
    Ok((0..after.num_rows()).map(|row| Value::key(old.of(row)) != Value::key(new.of(row))).collect())
}
