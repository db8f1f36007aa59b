//! Merge-on-read: which log blocks count, and how their records become Arrow columns. It follows
//! `HoodieFileGroupReader`, and for the choice of blocks `BaseHoodieLogRecordReader`.

use std::collections::HashSet;
use std::rc::Rc;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::evolution::StoredNames;
use super::file_group::{FileName, FileSlice};
use super::keys::RecordKeys;
use super::log::{self, Block, BlockType, HeaderKey};
use super::record_buffer::{MergeRules, RecordBuffer};
use super::schema::{self, IS_DELETED, OPERATION, RECORD_KEY};
use super::state::HudiSnapshot;
use super::version::Version;
use crate::codec::avro::Decoder;
use crate::error::{Context, Result};
use crate::io::Io;
use crate::model::arrow::{array_of, arrow_schema, batch_of};
use crate::model::{DataFile, Field, Schema, Slice, Type, Value, find_by_name};
use crate::read::{KeyedSource, KeyedUpdates, ParquetFile, conform_field, is_converted};
use crate::{bail, err};

/// Avro records become Arrow in pieces of about this many bytes.
const PIECE_BYTES: usize = 256 << 10;

/// Records with these operations take a row away (`HoodieOperation`).
const RETRACTIONS: [&str; 2] = ["D", "-U"];

/// The id of [`OPERATION`] where only the log has that column. No field of a table has it.
const OPERATION_ID: i32 = i32::MAX;

/// All that merging one slice needs besides its files, so that any worker can do it.
#[derive(Serialize, Deserialize)]
pub struct MergeSpec {
    rules: MergeRules,
    /// The fields that the rules read.
    needed: Schema,
    /// Blocks count if their instant is one of these, or is before `archived_before` and not pending.
    committed: Vec<String>,
    archived_before: String,
    pending: Vec<String>,
    /// Whether writers append to log files, and so may leave a corrupt block.
    appended: bool,
    names: StoredNames,
}

impl MergeSpec {
    /// For one slice of a version.
    pub fn new(
        snapshot: &HudiSnapshot,
        version: &Version,
        slice: &FileSlice,
        names: &StoredNames,
    ) -> Result<MergeSpec> {
        let rules = rules(snapshot)?;
        let appended = !version.config().has_completion_times();
        let committed = if appended {
            // Any commit since the base file's may have appended a block.
            let times = version.commits().iter().map(|commit| commit.time.clone());
            times.filter(|time| *time >= slice.time).collect()
        } else {
            // Each log file is one commit's, and the slice has only committed ones.
            let names = slice.logs.iter().filter_map(|log| FileName::parse(&log.name));
            names.map(|name| name.time.to_owned()).collect()
        };

        let archived_before = version.archived_before().to_owned();
        let pending = version.timeline.pending_writes().map(|write| write.time.clone());
        Ok(MergeSpec {
            needed: snapshot.schema.model.select(&rules.fields()),
            rules,
            committed,
            pending: pending.filter(|time| *time < archived_before).collect(),
            archived_before,
            appended,
            names: names.clone(),
        })
    }

    /// The blocks to apply, in order, each with its file's path.
    fn select<'a>(&self, blocks: &'a [(&'a str, Block)]) -> Result<Vec<&'a (&'a str, Block)>> {
        let committed: HashSet<&str> = self.committed.iter().map(String::as_str).collect();
        let is_archived = |time: &str| *time < *self.archived_before && !self.pending.iter().any(|other| other == time);
        let mut undone = HashSet::new();
        let mut rewritten = HashSet::new();
        let mut selected = Vec::new();

        // Backwards, as a rollback undoes what is before it, whenever it happened.
        for entry @ (path, block) in blocks.iter().rev() {
            let time = block.header(HeaderKey::Instant);
            let counts =
                time.is_some_and(|time| !undone.contains(time) && (committed.contains(time) || is_archived(time)));
            match block.kind {
                BlockType::Rollback => undone.extend(block.header(HeaderKey::Target)),
                // A task that failed while it appended leaves a corrupt block, and runs again.
                BlockType::Corrupt if self.appended && (!counts || rewritten.contains(&time)) => {}
                BlockType::Corrupt => bail!(Corrupt, "{path} has a damaged block"),
                _ if time.is_none() => bail!(Corrupt, "{path} has a block without an instant"),
                // The blocks that a log compaction has merged are all still there.
                _ if !counts
                    || block.kind == BlockType::Changes
                    || block.header(HeaderKey::CompactedInstants).is_some() => {}
                _ => {
                    rewritten.insert(time);
                    selected.push(entry);
                }
            }
        }
        selected.reverse();
        Ok(selected)
    }
}

fn rules(snapshot: &HudiSnapshot) -> Result<MergeRules> {
    let config = snapshot.config();
    let schema = &*snapshot.schema.model;
    let ordering_names = config.ordering_fields()?;

    let keys = if config.has_meta_fields() {
        RecordKeys::stored(schema, RECORD_KEY)?
    } else {
        RecordKeys::new(config, schema)?
    };
    if keys.ids.is_empty() {
        bail!(Unsupported, "log files cannot be merged in a table with neither meta fields nor a record key");
    }

    // Flink names `ts` whether or not there is such a column.
    let ordering_fields = ordering_names.iter().filter_map(|name| schema::find(schema, name));
    let ordering = ordering_fields.map(|field| (field.id, if field.in_millis { 1_000_000 } else { 1000 })).collect();

    let retractions = RETRACTIONS.map(|operation| (OPERATION, operation));
    let mut delete_markers = Vec::new();
    for (name, marker) in [(IS_DELETED, "true")].into_iter().chain(retractions).chain(config.delete_marker()) {
        if let Some(field) = schema::find(schema, name) {
            delete_markers.push((field.id, marker.to_owned()));
        }
    }
    Ok(MergeRules { keys, ordering, delete_markers })
}

/// Reads the log files of a slice into a [`RecordBuffer`].
pub struct LogSource;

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
        let spec: MergeSpec = serde_json::from_str(spec).map_err(|_| err!(InvalidArgument, "the task is damaged"))?;
        let mut schema = wanted.clone();
        for id in spec.rules.fields() {
            if let Some(path) = spec.needed.path_to(id) {
                schema.include(&path);
            }
        }

        let fetched = try_join_all(files.iter().map(|file| log::fetch(io, &file.path, file.size))).await?;
        let mut blocks = Vec::new();
        for (file, (bytes, _)) in files.iter().zip(&fetched) {
            blocks.extend(log::blocks(bytes).into_iter().map(|block| (file.path.as_str(), block)));
        }
        // Flink's commits record no meta fields, so only its blocks show that they hold a change log.
        let mut rules = spec.rules.clone();
        let has_operations =
            |block: &Block| block.header(HeaderKey::Schema).is_some_and(|avro| avro.contains(OPERATION));
        if schema::find(&schema, OPERATION).is_none() && blocks.iter().any(|(_, block)| has_operations(block)) {
            schema.fields.push(Field::new(OPERATION, Type::String, true).with_id(OPERATION_ID));
            rules.delete_markers.extend(RETRACTIONS.map(|operation| (OPERATION_ID, operation.to_owned())));
        }
        let mut updates = RecordBuffer::new(io, Rc::new(schema), rules);
        for (path, block) in spec.select(&blocks)? {
            let names = spec.names.at(block.header(HeaderKey::Instant).unwrap_or_default());
            let schema = updates.schema().stored_as(names);
            apply(io, path, block, schema, &mut updates).await.within(path)?;
        }
        Ok(Box::new(updates))
    }
}

/// `schema` is that of `updates`, with the names that its fields had when the block was written.
async fn apply(io: &Io, path: &str, block: &Block, mut schema: Schema, updates: &mut RecordBuffer) -> Result<()> {
    match block.kind {
        BlockType::Delete => return block.deletes(&mut |key, order| updates.delete(key, order)),
        BlockType::Avro | BlockType::Parquet => {}
        BlockType::HFile => bail!(Unsupported, "HFile log blocks are not supported"),
        _ => bail!(Unsupported, "a log block is of a kind or a version that is not supported"),
    }
    let avro = block.schema()?;
    let stored = schema::fields_of(&avro)?;
    let positions: Vec<_> = schema.fields.iter().map(|field| find_by_name(&stored, field.stored_name())).collect();
    let positions: Vec<Option<usize>> = positions.into_iter().collect::<Result<_>>()?;
    // A partial block holds only the columns that its statement set.
    let is_partial = block.header(HeaderKey::IsPartial) == Some("true");
    let present: Rc<[bool]> = positions.iter().map(|position| position.is_some() || !is_partial).collect();
    for (field, present) in schema.fields.iter_mut().zip(&*present) {
        field.nullable |= !present;
    }

    if block.kind == BlockType::Parquet {
        let file = ParquetFile::from_bytes(path, block.content.clone())?;
        let mut batches = file.batches(io.clone(), Rc::new(schema), Rc::default());
        while let Some(batch) = batches.try_next().await? {
            updates.upsert(batch, &present)?;
        }
        return Ok(());
    }
    let record = avro.as_record().ok_or_else(|| err!(Corrupt, "a log block's schema is not a record"))?;
    let mut is_wanted = vec![false; stored.len()];
    for position in positions.iter().flatten() {
        is_wanted[*position] = true;
    }

    let mut records = block.records()?.peekable();
    while records.peek().is_some() {
        let mut columns = vec![Vec::new(); stored.len()];
        let mut rows = 0;
        let mut bytes = 0;
        while let Some(encoded) = records.next_if(|_| bytes < PIECE_BYTES).transpose()? {
            let mut decoder = Decoder::new(encoded);
            for ((field, values), is_wanted) in record.fields.iter().zip(&mut columns).zip(&is_wanted) {
                if *is_wanted { values.push(decoder.value(&field.schema)?) } else { decoder.skip(&field.schema)? }
            }
            rows += 1;
            bytes += encoded.len() + 4 * schema.fields.len();
        }
        updates.upsert(to_batch(&schema, &stored, &positions, columns, rows)?, &present)?;
        io.pause().await?;
    }
    Ok(())
}

/// `columns` has the values of the `stored` fields, and `positions` tells which of those each field of `schema` is.
fn to_batch(
    schema: &Schema,
    stored: &[Field],
    positions: &[Option<usize>],
    mut columns: Vec<Vec<Value>>,
    rows: usize,
) -> Result<RecordBatch> {
    let mut arrays = Vec::new();
    for (field, position) in schema.fields.iter().zip(positions) {
        let mut values = position.map(|position| std::mem::take(&mut columns[position])).unwrap_or_default();
        let differs = |stored: &&Field| stored.ty != field.ty || is_converted(stored, field, schema.matching);
        if let Some(stored) = position.map(|position| &stored[position]).filter(differs) {
            let conform = |value| conform_field(value, stored, field, schema.matching);
            values = values.into_iter().map(conform).collect::<Result<_>>().within(&format!("\"{}\"", field.name))?;
        }
        values.resize(rows, field.initial_default.clone());
        arrays.push(array_of(&field.ty, &values)?);
    }
    batch_of(&arrow_schema(schema), arrays, rows)
}
