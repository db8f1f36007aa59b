//! Merge-on-read: which log blocks count, and how their records become Arrow columns.

use std::collections::HashSet;
use std::rc::Rc;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::evolution::StoredNames;
use super::file_group::{FileName, FileSlice};
use super::keys::RecordKeys;
use super::log::{self, Block, Header, Kind};
use super::schema::{self, IS_DELETED, OPERATION, RECORD_KEY};
use super::snapshot::HudiSnapshot;
use super::timeline::Version;
use super::updates::{Rules, Updates};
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
pub struct Recipe {
    rules: Rules,
    /// The fields that the rules read.
    needed: Schema,
    /// Blocks count if their instant is one of these, or is before `archived_before` and not pending.
    committed: Vec<String>,
    archived_before: String,
    pending: Vec<String>,
    /// Whether writers append to log files, and so may leave a block torn.
    appended: bool,
    names: StoredNames,
}

impl Recipe {
    pub fn new(snapshot: &HudiSnapshot, version: &Version, slice: &FileSlice, names: &StoredNames) -> Result<Recipe> {
        let rules = rules(snapshot)?;
        let appended = !version.config().has_completion_times();
        let named = slice.logs.iter().filter_map(|log| FileName::parse(&log.name));
        let committed = match appended {
            true => {
                version.commits().iter().map(|commit| commit.time.clone()).filter(|time| *time >= slice.time).collect()
            }
            false => named.map(|name| name.time.to_owned()).collect(),
        };
        let archived_before = version.archived_before().to_owned();
        let pending = version.timeline.pending_writes().map(|write| write.time.clone());
        Ok(Recipe {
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
        // Backwards, as a rollback undoes what is before it, whenever it happened.
        let (mut undone, mut rewritten, mut selected) = (HashSet::new(), HashSet::new(), Vec::new());
        for entry @ (path, block) in blocks.iter().rev() {
            let time = block.header(Header::Instant);
            let counts =
                time.is_some_and(|time| !undone.contains(time) && (committed.contains(time) || is_archived(time)));
            match block.kind {
                Kind::Rollback => undone.extend(block.header(Header::Target)),
                // A task that failed while it appended leaves a torn block, and runs again.
                Kind::Torn if self.appended && (!counts || rewritten.contains(&time)) => {}
                Kind::Torn => bail!(Corrupt, "{path} has a damaged block"),
                _ if time.is_none() => bail!(Corrupt, "{path} has a block without an instant"),
                // The blocks that a log compaction has merged are all still there.
                _ if !counts || block.kind == Kind::Changes || block.header(Header::CompactedInstants).is_some() => {}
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

fn rules(snapshot: &HudiSnapshot) -> Result<Rules> {
    let (config, schema) = (snapshot.config(), &*snapshot.schema.model);
    let id = |name: &str| schema::find(schema, name).map(|field| field.id);
    let named = config.ordering_fields()?;
    let keys = match config.has_meta_fields() {
        true => RecordKeys::stored(schema, RECORD_KEY)?,
        false => RecordKeys::new(config, schema)?,
    };
    if keys.ids.is_empty() {
        bail!(Unsupported, "log files cannot be merged in a table with neither meta fields nor a record key");
    }
    let retractions = RETRACTIONS.map(|operation| (OPERATION, operation));
    let markers = [(IS_DELETED, "true")].into_iter().chain(retractions).chain(config.delete_marker());
    let with_unit = |field: &Field| (field.id, if field.in_millis { 1_000_000 } else { 1000 });
    Ok(Rules {
        keys,
        // Flink names `ts` whether or not there is such a column.
        ordering: named.iter().filter_map(|name| schema::find(schema, name)).map(with_unit).collect(),
        delete_markers: markers.filter_map(|(name, marker)| Some((id(name)?, marker.to_owned()))).collect(),
    })
}

pub struct LogSource;

#[async_trait(?Send)]
impl KeyedSource for LogSource {
    async fn load(
        &self,
        io: &Io,
        _: &Slice,
        files: &[DataFile],
        recipe: &str,
        wanted: &Schema,
    ) -> Result<Box<dyn KeyedUpdates>> {
        let recipe: Recipe = serde_json::from_str(recipe).map_err(|_| err!(InvalidArgument, "the task is damaged"))?;
        let mut schema = wanted.clone();
        recipe.rules.fields().iter().filter_map(|id| recipe.needed.path_to(*id)).for_each(|path| schema.include(&path));
        let fetched = try_join_all(files.iter().map(|file| log::fetch(io, &file.path, file.size))).await?;
        let mut blocks = Vec::new();
        for (file, (bytes, _)) in files.iter().zip(&fetched) {
            blocks.extend(log::blocks(bytes).into_iter().map(|block| (file.path.as_str(), block)));
        }
        // Flink's commits record no meta fields, so only its blocks show that they hold a change log.
        let mut rules = recipe.rules.clone();
        let has_operations = |block: &Block| block.header(Header::Schema).is_some_and(|avro| avro.contains(OPERATION));
        if schema::find(&schema, OPERATION).is_none() && blocks.iter().any(|(_, block)| has_operations(block)) {
            schema.fields.push(Field::new(OPERATION, Type::String, true).with_id(OPERATION_ID));
            rules.delete_markers.extend(RETRACTIONS.map(|operation| (OPERATION_ID, operation.to_owned())));
        }
        let mut updates = Updates::new(io, Rc::new(schema), rules);
        for (path, block) in recipe.select(&blocks)? {
            let names = recipe.names.at(block.header(Header::Instant).unwrap_or_default());
            let schema = updates.schema().stored_as(names);
            apply(io, path, block, schema, &mut updates).await.within(path)?;
        }
        Ok(Box::new(updates))
    }
}

/// `schema` is that of `updates`, with the names that its fields had when the block was written.
async fn apply(io: &Io, path: &str, block: &Block, mut schema: Schema, updates: &mut Updates) -> Result<()> {
    match block.kind {
        Kind::Delete => return block.deletes(&mut |key, order| updates.delete(key, order)),
        Kind::Avro | Kind::Parquet => {}
        Kind::HFile => bail!(Unsupported, "HFile log blocks are not supported"),
        _ => bail!(Unsupported, "a log block is of a kind or a version that is not supported"),
    }
    let avro = block.schema()?;
    let stored = schema::fields_of(&avro)?;
    let places: Vec<_> = schema.fields.iter().map(|field| find_by_name(&stored, field.stored_name())).collect();
    let places: Vec<Option<usize>> = places.into_iter().collect::<Result<_>>()?;
    // A partial block holds only the columns that its statement set.
    let is_partial = block.header(Header::IsPartial) == Some("true");
    let present: Rc<[bool]> = places.iter().map(|place| place.is_some() || !is_partial).collect();
    schema.fields.iter_mut().zip(&*present).for_each(|(field, present)| field.nullable |= !present);
    if block.kind == Kind::Parquet {
        let file = ParquetFile::from_bytes(path, block.content.clone())?;
        let mut batches = file.batches(io.clone(), Rc::new(schema), Rc::default());
        while let Some(batch) = batches.try_next().await? {
            updates.upsert(batch, &present)?;
        }
        return Ok(());
    }
    let record = avro.as_record().ok_or_else(|| err!(Corrupt, "a log block's schema is not a record"))?;
    let mut is_wanted = vec![false; stored.len()];
    places.iter().flatten().for_each(|place| is_wanted[*place] = true);
    let mut records = block.records()?.peekable();
    while records.peek().is_some() {
        let (mut columns, mut rows, mut bytes) = (vec![Vec::new(); stored.len()], 0, 0);
        while let Some(encoded) = records.next_if(|_| bytes < PIECE_BYTES).transpose()? {
            let mut decoder = Decoder::new(encoded);
            for ((field, values), is_wanted) in record.fields.iter().zip(&mut columns).zip(&is_wanted) {
                if *is_wanted { values.push(decoder.value(&field.schema)?) } else { decoder.skip(&field.schema)? }
            }
            (rows, bytes) = (rows + 1, bytes + encoded.len() + 4 * schema.fields.len());
        }
        updates.upsert(to_batch(&schema, &stored, &places, columns, rows)?, &present)?;
        io.pause().await?;
    }
    Ok(())
}

fn to_batch(
    schema: &Schema,
    stored: &[Field],
    places: &[Option<usize>],
    mut columns: Vec<Vec<Value>>,
    rows: usize,
) -> Result<RecordBatch> {
    let mut arrays = Vec::new();
    for (field, place) in schema.fields.iter().zip(places) {
        let mut values = place.map(|place| std::mem::take(&mut columns[place])).unwrap_or_default();
        let differs = |stored: &&Field| stored.ty != field.ty || is_converted(stored, field, schema.matching);
        if let Some(stored) = place.map(|place| &stored[place]).filter(differs) {
            let conform = |value| conform_field(value, stored, field, schema.matching);
            values = values.into_iter().map(conform).collect::<Result<_>>().within(&format!("\"{}\"", field.name))?;
        }
        values.resize(rows, field.initial_default.clone());
        arrays.push(array_of(&field.ty, &values)?);
    }
    batch_of(&arrow_schema(schema), arrays, rows)
}
