//! Names data files, fills in their meta fields, and indexes their keys.

use std::cell::Cell;
use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use async_trait::async_trait;

use super::claim::Claim;
use super::define::Shape;
use crate::codec::compression::Codec;
use crate::error::{Error, Result};
use crate::format::Operation;
use crate::format::hudi::bloom::IndexBuilder;
use crate::format::hudi::config::Config;
use crate::format::hudi::file_group::{FileSlice, Groups};
use crate::format::hudi::keys::RecordKeys;
use crate::format::hudi::schema::{self, IS_DELETED, RECORD_KEY};
use crate::format::hudi::snapshot::target_file_size;
use crate::io::{Io, path};
use crate::model::arrow::{batch_of, repeat};
use crate::model::{Slice, Type, Value};
use crate::write::{Constraint, FileNaming, FileRole, FileStamp, Layout};
use crate::{bail, err};

pub fn codec(config: &Config) -> Result<Codec> {
    config.get("hoodie.parquet.compression.codec").map_or(Ok(Codec::Zstd), Codec::for_writing)
}

/// `keys` is `None` for a commit that only copies rows.
pub fn layout(shape: &Shape, keys: Option<&RecordKeys>, operation: &Operation) -> Result<Layout> {
    // Hudi matches rows by the stored key, which other writers may spell otherwise than we do.
    let key_sources = keys.map(|keys| keys.ids.clone());
    let record_key = schema::find(&shape.schema, RECORD_KEY).map(|field| field.id);
    // A restore brings back rows that were stored once, as they were.
    let is_restore = matches!(operation, Operation::Restore(_));
    Ok(Layout {
        omitted: shape.omitted.clone(),
        // The commit's time and the sequence number.
        reset_on_update: shape.schema.fields.iter().take(2).map(|field| field.id).collect(),
        derived: record_key.zip(key_sources).into_iter().collect(),
        constraints: if is_restore { Vec::new() } else { constraints(shape) },
        fixed_decimals: true,
        file_groups: true,
        codec: codec(&shape.config)?,
        target_file_size: target_file_size(&shape.config),
        ..Layout::new(shape.schema.clone(), shape.partitioning.spec.clone(), &shape.config.properties)
    })
}

/// The rows that Hudi's own writers never store.
fn constraints(shape: &Shape) -> Vec<Constraint> {
    let quoted = |name: &str| format!("`{}`", name.replace('.', "`.`"));
    let type_of = |name: &str| schema::find(&shape.schema, name).map(|field| &field.ty);
    let marker_rule = |name: &str, test: &str| Constraint {
        name: "that a Hudi delete marker is never stored; give it to upsert, or use delete".to_owned(),
        condition: format!("{0} IS NULL OR {0} {test}", quoted(name)),
    };

    let mut constraints = Vec::new();
    // Once such a row is stored, Spark fails on every upsert of its key.
    for name in shape.config.ordering_fields().unwrap_or_default().into_iter().filter(|name| type_of(name).is_some()) {
        constraints.push(Constraint {
            name: "that a Hudi table's ordering field has a value".to_owned(),
            condition: format!("{} IS NOT NULL", quoted(name)),
        });
    }
    if type_of(IS_DELETED) == Some(&Type::Boolean) {
        constraints.push(marker_rule(IS_DELETED, "= false"));
    }
    if let Some((name, marker)) = shape.config.delete_marker().filter(|(name, _)| type_of(name) == Some(&Type::String))
    {
        let escaped = marker.replace('\\', "\\\\").replace('\'', "\\'");
        constraints.push(Constraint {
            name: "that the table's own delete marker is never stored; use delete or deleteWhere".to_owned(),
            ..marker_rule(name, &format!("<> '{escaped}'"))
        });
    }
    constraints
}

/// `planned` are the file groups that Spark has planned to cluster.
pub fn check_unplanned(planned: &Groups, slice: &FileSlice) -> Result<()> {
    if planned.has(slice) {
        let message = "is part of a pending clustering. Nothing was committed; write again when that has run";
        return Err(err!(Conflict, "the file group {} {message}", slice.group));
    }
    Ok(())
}

pub fn files_of(slice: &Slice) -> Result<&FileSlice> {
    slice.token().ok_or_else(|| err!(InvalidArgument, "{} is not a file of a Hudi table", slice.path()))
}

/// What the files of one commit share.
pub struct Files {
    pub io: Io,
    pub shape: Shape,
    pub claim: Claim,
    /// `None` for a commit that only copies rows.
    pub keys: Option<RecordKeys>,
    /// Those in the plans of pending clusterings.
    pub planned: Groups,
    pub count: Cell<u32>,
}

pub struct Naming(pub Rc<Files>);

impl FileNaming for Naming {
    fn new_file(&self, partition: &[Value], role: &FileRole) -> Result<Box<dyn FileStamp>> {
        let Files { io, shape, claim, planned, count, .. } = &*self.0;
        let (folder, group) = match role {
            FileRole::Successor(slice) => {
                let earlier = files_of(slice)?;
                check_unplanned(planned, earlier).map_err(Error::lasting)?;
                if earlier.time >= claim.time {
                    bail!(Conflict, "another writer wrote {} at a later instant", slice.path());
                }
                (earlier.folder.clone(), earlier.group.clone())
            }
            // An id that starts with zeros would pass for a bucket's.
            _ => (shape.partitioning.folder_of(partition)?, format!("{}-0", io.uuid().replacen('0', "a", 1))),
        };
        let number = count.replace(count.get() + 1);
        let name = format!("{group}_{number}-0-0_{}.parquet", claim.time);
        Ok(Box::new(Stamp {
            path: path::join(&path::join(&shape.config.root, &folder), &name),
            files: self.0.clone(),
            folder,
            number,
            is_successor: matches!(role, FileRole::Successor(_)),
            is_marked: false,
            rows: 0,
            index: IndexBuilder::default(),
        }))
    }

    fn may_fill(&self, slice: &Slice) -> bool {
        let limit = self.0.shape.config.get("hoodie.parquet.small.file.limit").and_then(|limit| limit.parse().ok());
        let is_free = files_of(slice).is_ok_and(|files| check_unplanned(&self.0.planned, files).is_ok());
        is_free && limit.is_none_or(|limit: i64| i128::from(slice.size()) < limit.into())
    }
}

struct Stamp {
    files: Rc<Files>,
    path: String,
    folder: String,
    /// Among the commit's files.
    number: u32,
    is_successor: bool,
    is_marked: bool,
    rows: u64,
    index: IndexBuilder,
}

impl Stamp {
    /// The commit's time, the sequence number and the key. A copied row keeps its own. An updated row keeps
    /// its key, unless the key's columns have changed.
    fn identify(&mut self, batch: &RecordBatch) -> Result<[ArrayRef; 3]> {
        let Files { shape, claim, keys, .. } = &*self.files;
        let carried = [0, 1, 2].map(|column| batch.column(column).as_string::<i32>());
        let Some(keys) = keys.as_ref().filter(|_| carried[0].null_count() > 0) else {
            return Ok([0, 1, 2].map(|column| batch.column(column).clone()));
        };
        let spelled = keys.of_rows(batch, &shape.schema)?;
        let (mut builders, mut sequence) = ([(); 3].map(|()| StringBuilder::new()), String::new());
        for (row, key) in spelled.iter().enumerate() {
            let own = |column: usize| carried[column].is_valid(row).then(|| carried[column].value(row));
            let mut texts = [0, 1, 2].map(own);
            if texts[0].is_none() {
                sequence.clear();
                _ = write!(sequence, "{}_{}_{}", claim.time, self.number, self.rows);
                self.rows += 1;
                let key = match own(2) {
                    Some(stored) => stored,
                    None if keys.ids.is_empty() => &sequence,
                    None if keys.has_foreign_spelling => return Err(unknown_spelling(keys)),
                    None => key.as_deref().ok_or_else(|| no_key(keys))?,
                };
                texts = [&claim.time, &sequence, key].map(Some);
            }
            builders.iter_mut().zip(texts).for_each(|(builder, text)| builder.append_option(text));
        }
        Ok(builders.map(|mut builder| Arc::new(builder.finish()) as ArrayRef))
    }
}

fn unknown_spelling(keys: &RecordKeys) -> Error {
    err!(
        Unsupported,
        "this table's writer spells the record key ({}) by a setting that the table does not record, such as \
         hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled. It would not find a new key of \
         ours, so rows can only be updated and deleted",
        keys.names()
    )
}

fn no_key(keys: &RecordKeys) -> Error {
    err!(SchemaMismatch, "a row's primary key ({}) is null or empty, which Hudi does not allow", keys.names())
}

#[async_trait(?Send)]
impl FileStamp for Stamp {
    fn path(&self) -> &str {
        &self.path
    }

    async fn before_write(&mut self, io: &Io) -> Result<()> {
        let Files { claim, shape, .. } = &*self.files;
        if !std::mem::replace(&mut self.is_marked, true) {
            claim
                .mark(io, path::relative(&shape.config.root, &self.path).unwrap_or_default(), self.is_successor)
                .await?;
        }
        claim.beat(io).await
    }

    fn stamp(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        if !self.files.shape.config.has_meta_fields() {
            return Ok(batch);
        }
        let (mut columns, rows) = (batch.columns().to_vec(), batch.num_rows());
        columns.splice(..3, self.identify(&batch)?);
        for (column, text) in [(3, self.folder.as_str()), (4, path::name(&self.path))] {
            columns[column] = repeat(&Type::String, &Value::Str(text.to_owned()), rows)?;
        }
        columns[2].as_string::<i32>().iter().flatten().for_each(|key| self.index.add(key));
        batch_of(&batch.schema(), columns, rows)
    }

    fn footer(&mut self) -> Result<Vec<(String, String)>> {
        let shape = &self.files.shape;
        let mut footer = vec![("parquet.avro.schema".to_owned(), shape.file_avro.clone())];
        if shape.config.has_meta_fields() {
            footer.extend(std::mem::take(&mut self.index).finish());
        }
        Ok(footer)
    }
}
