//! Reads the key columns of equality delete files, and of the data files that they apply to.

use std::rc::Rc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream};

use super::row_hash::RowHasher;
use crate::err;
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::Io;
use crate::model::arrow::tuples_of;
use crate::model::{Bounds, DataFile, Field, Inherited, Schema, Slice, Type, Value};
use crate::read::{ReadSpec, Stream, generate, keep_rows, read_slices};

/// No format gives a field a negative id.
const NUMBER_ID: i32 = -10;
const POSITION_ID: i32 = -11;

/// The rows of a delete file that are judged at a time.
const STEP_ROWS: usize = 4096;

/// An equality delete file.
#[derive(Clone, PartialEq)]
pub struct DeleteFile {
    pub file: Rc<DataFile>,
    /// The columns that it compares.
    pub keys: Rc<Schema>,
}

impl DeleteFile {
    /// Whether both compare the same columns.
    pub fn is_like(&self, other: &DeleteFile) -> bool {
        Rc::ptr_eq(&self.keys, &other.keys) || self.keys == other.keys
    }
}

/// Some keys of one delete file.
pub struct DeletedKeys {
    /// The file's place among those that were asked for.
    pub file: usize,
    pub hashes: Vec<u128>,
}

/// Some rows of one data file.
pub struct StoredKeys {
    /// The file's place among those that were asked for.
    pub file: usize,
    pub batch: RecordBatch,
    pub positions: Vec<u64>,
}

/// The fields whose values make up a key.
pub fn leaves_of(keys: &Schema) -> Vec<i32> {
    let mut leaves = Vec::new();
    keys.walk(&mut |field| leaves.extend((!field.ty.is_nested()).then_some(field.id)));
    leaves
}

/// Whether a filter may rule out some of the keys of such a file.
pub fn is_filtered(keys: &Schema, predicate: &Predicate) -> bool {
    leaves_of(keys).iter().any(|id| predicate.columns().contains(id))
}

/// The keys of `files`, in order. A key that no matching row can have is left out, so a lookup keeps next to none.
pub fn deleted_keys(
    io: &Io,
    files: Vec<DeleteFile>,
    predicate: &Rc<Predicate>,
    hasher: &Rc<RowHasher>,
) -> Stream<DeletedKeys> {
    let io = io.clone();
    let predicate = predicate.clone();
    let hasher = hasher.clone();
    generate(|out| async move {
        let mut first = 0;
        for alike in files.chunk_by(DeleteFile::is_like) {
            let keys = &alike[0].keys;
            let leaves = leaves_of(keys);
            let slices =
                alike.iter().map(|delete| Slice { file: Some(DataFile::clone(&delete.file)), ..Slice::default() });

            let mut batches = read_numbered(&io, slices.collect(), Schema::clone(keys));
            while let Some(batch) = batches.try_next().await? {
                let file = first + number_of(&batch)?;
                for start in (0..batch.num_rows()).step_by(STEP_ROWS) {
                    let rows = batch.slice(start, STEP_ROWS.min(batch.num_rows() - start));
                    io.pace(64 * rows.num_rows()).await?;
                    let rows = possible_rows(rows, keys, &leaves, &predicate)?;
                    if rows.num_rows() > 0 {
                        let hashes = hasher.hash_rows(&io, &rows, keys, &leaves).await?;
                        out.emit(DeletedKeys { file, hashes }).await;
                    }
                }
            }
            first += alike.len();
        }
        Ok(())
    })
}

/// The columns `keys` of every row of `slices`, which have no overlays.
pub fn stored_keys(io: &Io, mut slices: Vec<Slice>, keys: &Schema) -> Stream<StoredKeys> {
    for slice in &mut slices {
        slice.inherited.push((POSITION_ID, Inherited::Position(0)));
    }
    let mut schema = keys.clone();
    schema.fields.push(extra_field("\0position", POSITION_ID));

    let position_column = keys.fields.len();
    let located = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let positions = longs(&batch, position_column)?.iter().map(|position| position.cast_unsigned()).collect();
        Ok(StoredKeys { file: number_of(&batch)?, positions, batch })
    };
    read_numbered(io, slices, schema).map(located).boxed_local()
}

/// No file has a column of such a name.
fn extra_field(name: &str, id: i32) -> Field {
    Field::new(name, Type::Long, false).with_id(id)
}

/// Reads the columns of `schema`, and then one with the place of each row's slice.
fn read_numbered(io: &Io, slices: Vec<Slice>, mut schema: Schema) -> Stream<RecordBatch> {
    schema.fields.push(extra_field("\0number", NUMBER_ID));
    let numbered = stream::iter(slices.into_iter().zip(0..)).map(|(mut slice, number)| {
        slice.constants.push((NUMBER_ID, Value::Int(number)));
        Ok(Rc::new(slice))
    });
    read_slices(io.clone(), numbered.boxed_local(), ReadSpec::for_metadata(Rc::new(schema)))
}

fn number_of(batch: &RecordBatch) -> Result<usize> {
    Ok(longs(batch, batch.num_columns() - 1)?.first().map_or(0, |number| *number as usize))
}

fn longs(batch: &RecordBatch, column: usize) -> Result<&[i64]> {
    let longs = batch.column(column).as_primitive_opt::<Int64Type>();
    Ok(longs.ok_or_else(|| err!(Corrupt, "a column of positions is not a long"))?.values())
}

/// The deletes whose key a row that matches the filter may have.
fn possible_rows(rows: RecordBatch, keys: &Schema, leaves: &[i32], predicate: &Predicate) -> Result<RecordBatch> {
    let tested: Vec<i32> = predicate.columns().iter().copied().filter(|id| leaves.contains(id)).collect();
    if tested.is_empty() {
        return Ok(rows);
    }
    if tested.len() == predicate.columns().len() {
        // A filter may fail on a value that only deleted rows have.
        return match predicate.matches(&rows, keys) {
            Ok(matches) => keep_rows(rows, matches),
            Err(_) => Ok(rows),
        };
    }

    let may_match = |values: &Vec<Value>| {
        let bounds = tested.iter().copied().zip(values.iter().map(Bounds::exactly)).collect();
        predicate.judge(&bounds, &[], &[]).may_match()
    };
    let possible: BooleanBuffer = tuples_of(&rows, keys, &tested)?.iter().map(may_match).collect();
    keep_rows(rows, possible)
}
