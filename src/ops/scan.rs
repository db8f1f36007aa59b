//! Reads and counts a table's rows.

use std::cell::Cell;
use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt, future};

use super::Query;
use crate::error::Result;
use crate::format::Table;
use crate::model::Schema;
use crate::read::{Part, Stream, generate, read_parts, read_slices};

/// A result: its columns, and batches that have not been fetched yet.
pub struct Rows {
    pub schema: Rc<Schema>,
    pub batches: Stream<RecordBatch>,
}

impl Rows {
    pub async fn count(self) -> Result<u64> {
        count_rows(self.batches).await
    }
}

pub(super) async fn count_rows(batches: Stream<RecordBatch>) -> Result<u64> {
    batches.try_fold(0, |rows, batch| future::ok(rows + batch.num_rows() as u64)).await
}

pub fn scan(table: &Table, query: &Query) -> Result<Rows> {
    let (schema, predicate) = query.bind(table.schema())?;
    let spec = table.read_spec(schema.clone(), predicate.clone());
    let mut slices = table.slices(query.selection(predicate.clone()));
    let (skip, limit) = (Rc::new(Cell::new(query.offset)), query.limit.unwrap_or(u64::MAX));
    let to_skip = skip.clone();
    // While every slice's count is known, the offset and the limit turn into positions in files.
    let parts = generate(|out| async move {
        let (mut exact, mut wanted) = (true, limit);
        while wanted > 0
            && let Some(slice) = slices.try_next().await?
        {
            let mut window = None;
            match predicate.known_matches(&slice).filter(|_| exact) {
                Some(rows) if rows <= to_skip.get() => {
                    to_skip.set(to_skip.get() - rows);
                    continue;
                }
                Some(rows) if slice.overlays.is_empty() => {
                    let first = to_skip.take();
                    let end = first + wanted.min(rows - first);
                    wanted -= end - first;
                    window = (end - first < rows).then_some(first..end);
                }
                Some(rows) if to_skip.get() == 0 => wanted = wanted.saturating_sub(rows),
                _ => exact = false,
            }
            out.emit(Part { slice: Rc::new(slice), window }).await;
        }
        Ok(())
    });
    let mut batches = read_parts(table.io.clone(), parts, spec, query.limit.is_some());
    let batches = generate(|out| async move {
        let mut left = limit;
        while left > 0
            && let Some(batch) = batches.try_next().await?
        {
            let skipped = skip.get().min(batch.num_rows() as u64);
            let taken = left.min(batch.num_rows() as u64 - skipped);
            skip.set(skip.get() - skipped);
            left -= taken;
            if taken > 0 {
                out.emit(batch.slice(skipped as usize, taken as usize)).await;
            }
        }
        Ok(())
    });
    Ok(Rows { schema, batches })
}

pub async fn count(table: &Table, query: &Query) -> Result<u64> {
    let (_, predicate) = query.bind(table.schema())?;
    let selection = query.selection(predicate.clone());
    if predicate.is_always_true()
        && !selection.base_files_only
        && let Some(rows) = table.snapshot.row_count(&table.io).await?
    {
        return Ok(query.clamp(rows));
    }
    let spec = table.read_spec(Rc::new(table.schema().select(&[])), predicate.clone());
    let total = Rc::new(Cell::new(0u64));
    let known = total.clone();
    let to_read = table.slices(selection).try_filter_map(move |slice| {
        let rows = predicate.known_matches(&slice);
        known.set(known.get().saturating_add(rows.unwrap_or(0)));
        future::ok(rows.is_none().then(|| Rc::new(slice)))
    });
    let mut batches = read_slices(table.io.clone(), to_read.boxed_local(), spec);
    while query.limit != Some(query.clamp(total.get()))
        && let Some(batch) = batches.try_next().await?
    {
        total.set(total.get().saturating_add(batch.num_rows() as u64));
    }
    Ok(query.clamp(total.get()))
}
