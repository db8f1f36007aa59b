//! Reads and counts a table's rows.

use std::cell::Cell;
use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt, future};

use super::ScanOptions;
use crate::error::Result;
use crate::format::TableView;
use crate::model::Schema;
use crate::read::{Part, Stream, generate, read_parts, read_slices};

/// A result: its columns, and batches that have not been fetched yet.
pub struct Rows {
    pub schema: Rc<Schema>,
    pub batches: Stream<RecordBatch>,
}

pub async fn count_rows(batches: Stream<RecordBatch>) -> Result<u64> {
    batches.try_fold(0, |rows, batch| future::ok(rows + batch.num_rows() as u64)).await
}

/// Plans and reads as the batches are asked for.
pub fn scan(table: &TableView, options: &ScanOptions) -> Result<Rows> {
    let (schema, predicate) = options.bind(table.schema())?;
    let spec = table.read_spec(schema.clone(), predicate.clone());
    let mut slices = table.slices(options.selection(predicate.clone()));
    let limit = options.limit.unwrap_or(u64::MAX);
    // The part of the offset that no file's count has covered.
    let skip = Rc::new(Cell::new(options.offset));
    let to_skip = skip.clone();
    // While every slice's count is known, the offset and the limit turn into positions in files.
    let parts = generate(|out| async move {
        let mut exact = true;
        let mut wanted = limit;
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
    let mut batches = read_parts(table.io.clone(), parts, spec, options.limit.is_some());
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

/// Reads only the files whose matching rows the metadata cannot count.
pub async fn count(table: &TableView, options: &ScanOptions) -> Result<u64> {
    let (_, predicate) = options.bind(table.schema())?;
    let selection = options.selection(predicate.clone());
    if predicate.is_always_true()
        && !selection.base_files_only
        && let Some(rows) = table.snapshot.row_count(&table.io).await?
    {
        return Ok(options.clamp(rows));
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
    while options.limit != Some(options.clamp(total.get()))
        && let Some(batch) = batches.try_next().await?
    {
        total.set(total.get().saturating_add(batch.num_rows() as u64));
    }
    Ok(options.clamp(total.get()))
}
