//! Merge-on-read, as in `HoodieFileGroupReader`: the logs' winning records are held, and the base file streams past.
//!
//! If those records do not fit, the slice is merged in passes. Each pass takes the keys in one range of hashes, and
//! reads the logs and the base file again.

use std::rc::Rc;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::log::{Block, BlockIndex, HeaderKey, LogFile};
use super::log_records;
use super::merge_spec::{MergeSpec, RETRACTIONS};
use super::record_buffer::RecordBuffer;
use super::schema::{self, OPERATION};
use crate::err;
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::{Io, Share};
use crate::model::arrow::{batch_of, repeat};
use crate::model::{DataFile, Field, Schema, Slice, Type};
use crate::read::{KeyedSource, KeyedUpdates};

/// The id of [`OPERATION`] where only the log has that column. No field of a table has it.
const OPERATION_ID: i32 = i32::MAX;

const FILES_AT_ONCE: usize = 32;

/// About how much larger log records are in the buffer than in their files, at the most.
const DECODED_FACTOR: u64 = 6;

/// Merges the log files of a slice.
pub struct LogSource;

fn total_size(files: &[DataFile]) -> u64 {
    files.iter().fold(0, |total, file| total.saturating_add(file.size))
}

/// The memory for the files' own bytes: for all of them if they are few, and otherwise for a window on them.
fn room_for_bytes(io: &Io, files: &[DataFile]) -> usize {
    total_size(files).min(io.share(Share::LogFiles) as u64) as usize
}

#[async_trait(?Send)]
impl KeyedSource for LogSource {
    async fn load(
        &self,
        io: &Io,
        _: &Slice,
        files: &[DataFile],
        spec: &str,
        wanted: &Schema,
    ) -> Result<Box<dyn KeyedUpdates>> {
        Ok(Box::new(LogMerge::load(io, files, spec, wanted).await?))
    }
}

/// Whether the logs of a slice delete a key that passes the test.
#[cfg(feature = "write")]
pub async fn deletes_any(io: &Io, slice: &Slice, test: &dyn Fn(&str) -> bool) -> Result<bool> {
    let [crate::model::Overlay::Keyed { files, recipe }] = &slice.overlays[..] else { return Ok(false) };
    let no_columns = Schema::new(Vec::new(), crate::model::Matching::ByNameKeepingDigits);
    let mut merge = LogMerge::load(io, files, recipe, &no_columns).await?;
    while !merge.buffer.deleted_keys().any(test) {
        if !merge.next_pass().await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Reads the headers of all blocks, since a later block may undo an earlier one.
async fn index_blocks(io: &Io, files: &[DataFile], keeps_bytes: bool) -> Result<BlockIndex> {
    let opening = stream::iter(files).map(|file| LogFile::open(io, &file.path, file.size, keeps_bytes));
    let mut opened = opening.buffered(FILES_AT_ONCE);
    let mut index = BlockIndex::new(io);
    while let Some(file) = opened.try_next().await? {
        index.add(io, file, keeps_bytes).await?;
    }
    Ok(index)
}

/// The merge of one slice.
struct LogMerge {
    io: Io,
    spec: MergeSpec,
    index: BlockIndex,
    buffer: RecordBuffer,
}

impl LogMerge {
    /// Reads the logs for the first pass.
    async fn load(io: &Io, files: &[DataFile], spec: &str, wanted: &Schema) -> Result<LogMerge> {
        let spec: MergeSpec = serde_json::from_str(spec).map_err(|_| err!(InvalidArgument, "the task is damaged"))?;
        let mut schema = wanted.clone();
        for id in spec.rules.fields() {
            if let Some(path) = spec.needed.path_to(id) {
                schema.include(&path);
            }
        }
        let file_bytes = room_for_bytes(io, files);
        let record_bytes =
            total_size(files).saturating_mul(DECODED_FACTOR).min(io.fair_share(Share::LogRecords) as u64);
        let room = io.reserve(file_bytes + record_bytes as usize, "the log records of a Hudi file group").await?;
        let index = index_blocks(io, files, file_bytes as u64 == total_size(files)).await?;

        // Flink's commits record no meta fields, so only its blocks show that they hold a change log.
        let mut rules = spec.rules.clone();
        let has_operations =
            |block: &Block| block.header(HeaderKey::Schema).is_some_and(|avro| avro.contains(OPERATION));
        if schema::find(&schema, OPERATION).is_none() && index.blocks.iter().any(has_operations) {
            schema.fields.push(Field::new(OPERATION, Type::String, true).with_id(OPERATION_ID));
            rules.delete_markers.extend(RETRACTIONS.map(|operation| (OPERATION_ID, operation.to_owned())));
        }

        let buffer = RecordBuffer::new(io, Rc::new(schema), rules, room, file_bytes);
        let mut merge = LogMerge { io: io.clone(), spec, index, buffer };
        merge.read_logs().await?;
        Ok(merge)
    }

    /// Fills the buffer for one pass.
    async fn read_logs(&mut self) -> Result<()> {
        let blocks = self.spec.select(&self.index.blocks)?;
        log_records::apply(&self.io, &blocks, &self.spec.names, &mut self.buffer).await?;
        if self.buffer.is_last_pass() {
            self.index = BlockIndex::new(&self.io);
            self.buffer.release_spare_memory()?;
        }
        Ok(())
    }

    /// Whether a row of this batch of log records matches, once it has the slice's constants.
    fn has_match(&self, batch: &RecordBatch, slice: &Slice, predicate: &Predicate) -> Result<bool> {
        let schema = self.buffer.schema();
        let mut columns = batch.columns().to_vec();
        for (field, column) in schema.fields.iter().zip(&mut columns) {
            if let Some((_, value)) = slice.constants.iter().find(|(id, _)| *id == field.id) {
                *column = repeat(&field.ty, value, batch.num_rows())?;
            }
        }
        let batch = batch_of(&batch.schema(), columns, batch.num_rows())?;
        Ok(predicate.matches(&batch, schema)?.count_set_bits() > 0)
    }
}

#[async_trait(?Send)]
impl KeyedUpdates for LogMerge {
    fn schema(&self) -> Rc<Schema> {
        self.buffer.schema().clone()
    }

    /// A record whose base row is skipped passes for an insert. That is wrong only if the record matches, and the base
    /// row would have beaten it or completed it.
    fn may_prune(&self, slice: &Slice, predicate: &Predicate) -> bool {
        if self.buffer.has_partial_records() {
            return false;
        }
        let is_same_for_a_key =
            |id: &i32| self.spec.key_fields.contains(id) || slice.constants.iter().any(|(known, _)| known == id);
        let has_no_match = |batch| self.has_match(batch, slice, predicate).is_ok_and(|has_match| !has_match);
        predicate.columns().iter().all(is_same_for_a_key) || self.buffer.batches().all(has_no_match)
    }

    fn merge(&mut self, base: RecordBatch) -> Result<RecordBatch> {
        self.buffer.merge(base)
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.buffer.next_inserts(self.io.share(Share::Batch))
    }

    async fn next_pass(&mut self) -> Result<bool> {
        if self.buffer.is_last_pass() {
            return Ok(false);
        }
        self.buffer.start_next_pass();
        self.read_logs().await?;
        Ok(true)
    }
}
