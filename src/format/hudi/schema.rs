//! The table's schema: the newest commit's Avro schema, behind Hudi's own columns (`TableSchemaResolver`).

use std::rc::Rc;

use serde_json::Value as Json;

use super::config::{self, KeyGenerator, TableConfig};
use super::metadata::{self, INTERNAL_SCHEMA, Metadata, SCHEMA, WriteStat};
use super::version::Version;
use super::{instant_reader, internal_schema};
use crate::codec::avro::{self, Logical};
use crate::err;
use crate::error::{Context, Result};
use crate::io::{Io, path};
use crate::model::{DataFile, Field, Matching, Schema, Type, Value};
use crate::read::ParquetFile;

/// The columns that lead every row, in order (`HoodieRecord.HOODIE_META_COLUMNS`).
pub const META_FIELDS: [&str; 5] =
    ["_hoodie_commit_time", "_hoodie_commit_seqno", RECORD_KEY, PARTITION_PATH, "_hoodie_file_name"];
/// The meta field that has a row's folder.
pub const PARTITION_PATH: &str = "_hoodie_partition_path";
/// The meta field that has a row's record key.
pub const RECORD_KEY: &str = "_hoodie_record_key";
/// A sixth, in tables that keep a change log.
pub const OPERATION: &str = "_hoodie_operation";
/// A boolean column of the user's. A record in which it is true deletes its key.
pub const IS_DELETED: &str = "_hoodie_is_deleted";

/// The schema of one version, in our terms and in Hudi's.
#[derive(Clone, Default)]
pub struct TableSchema {
    pub model: Rc<Schema>,
    /// As the table records it.
    pub avro: String,
    /// Hudi's internal schema, which gives the fields lasting ids, in a table that evolves on read.
    pub internal: Option<Rc<Json>>,
}

impl TableSchema {
    /// That of the newest commit that has one. Older commits are read in growing waves.
    pub async fn load(io: &Io, version: &Version) -> Result<TableSchema> {
        let config = version.config();
        let mut unread = version.commits();
        let mut wave = 1;
        let mut fallback = None;
        while !unread.is_empty() {
            let (earlier, last) = unread.split_at(unread.len().saturating_sub(wave));
            let commits: Vec<_> = last.iter().rev().collect();
            for (commit, body) in commits.iter().zip(instant_reader::read_all(io, &commits).await?) {
                // A table service records the schema from when it was planned, which may be out of date.
                let is_current = !body.only_moves_rows() || body.extra.contains_key(metadata::PARENT);
                match TableSchema::from_commit(config, &body).within(&commit.file.path)? {
                    Some(schema) if is_current => return Ok(schema),
                    schema => fallback = fallback.or(schema),
                }
            }
            unread = earlier;
            wave = (wave * 4).min(64);
        }

        match (fallback, config.get(config::CREATE_SCHEMA)) {
            (Some(schema), _) => Ok(schema),
            (None, Some(avro)) => TableSchema::parse(config, avro, None).within(&config::properties_path(&config.root)),
            (None, None) if version.count == 0 => Ok(TableSchema::default()),
            (None, None) => TableSchema::from_data_file(io, version).await,
        }
    }

    /// The last resort of Hudi's `TableSchemaResolver`: the footer of the newest base file.
    async fn from_data_file(io: &Io, version: &Version) -> Result<TableSchema> {
        let config = version.config();
        let missing = || err!(Corrupt, "no commit in {} has a schema", config.timeline_folder());
        for commit in version.commits().iter().rev() {
            let body = instant_reader::read(io, commit).await?;
            let is_base_file = |stat: &&WriteStat| stat.path.ends_with(".parquet") && !stat.path.contains("..");
            if let Some(stat) = body.written.iter().find(is_base_file) {
                let path = path::join(&config.root, &stat.path);
                let file = DataFile { path, size: stat.size, ..DataFile::default() };
                let footer = ParquetFile::open(io, &file).await?;
                let avro = footer.key_value("parquet.avro.schema").ok_or_else(missing)?;
                return TableSchema::parse(config, avro, None).within(&file.path);
            }
        }
        Err(missing())
    }

    fn from_commit(config: &TableConfig, commit: &Metadata) -> Result<Option<TableSchema>> {
        let json = |key| commit.extra.get(key).filter(|text| text.contains("\"fields\""));
        json(SCHEMA).map(|avro| TableSchema::parse(config, avro, json(INTERNAL_SCHEMA))).transpose()
    }

    fn parse(config: &TableConfig, avro: &str, internal: Option<&String>) -> Result<TableSchema> {
        let mut model = with_meta_fields(fields_of(&avro::Schema::parse(avro)?)?);
        mend_partition_columns(config, &mut model)?;
        model.check_limits()?;
        model.walk_mut(&mut |field| {
            field.id = Field::NO_ID;
            // Spark gives null, not the Avro default, for a column that a file lacks.
            if field.nullable {
                field.initial_default = Value::Null;
            }
        });
        let internal: Option<Json> = internal.map(|text| serde_json::from_str(text)).transpose()?;
        let mut last_id =
            internal.as_ref().map_or(Ok(-1), |internal| internal_schema::take_ids(&mut model, internal))?;
        model.assign_ids(&mut last_id);
        Ok(TableSchema { model: Rc::new(model), avro: avro.to_owned(), internal: internal.map(Rc::new) })
    }
}

/// A record's fields, with the timestamps that are in milliseconds marked so.
pub fn fields_of(record: &avro::Schema) -> Result<Vec<Field>> {
    let mut fields = record.fields()?;
    mark_millis(&mut fields, record);
    Ok(fields)
}

/// `children` are those of the type that `parent` stands for.
fn mark_millis(children: &mut [Field], parent: &avro::Schema) {
    let declared: Vec<&avro::Schema> = match parent {
        avro::Schema::Record(record) => record.fields.iter().map(|field| &field.schema).collect(),
        avro::Schema::Array(array) if !array.is_map => vec![&array.items],
        avro::Schema::Map(values, _) => vec![&avro::Schema::Null, values],
        _ => return,
    };
    for (field, declared) in children.iter_mut().zip(declared) {
        let declared = declared.without_null();
        field.in_millis = matches!(declared, avro::Schema::Long(Logical::Timestamp { unit: 1_000_000, .. }));
        mark_millis(field.ty.children_mut(), declared);
    }
}

/// Puts the meta fields in front, with the ids that they have in `fields` if they are there.
pub fn with_meta_fields(mut fields: Vec<Field>) -> Schema {
    let mut all = Vec::new();
    for name in META_FIELDS.into_iter().chain([OPERATION]) {
        let id = match fields.iter().position(|field| field.name == name) {
            Some(index) => fields.remove(index).id,
            None if name == OPERATION => continue,
            None => Field::NO_ID,
        };
        all.push(Field { hidden: true, ..Field::new(name, Type::String, true).with_id(id) });
    }
    all.append(&mut fields);
    Schema::new(all, Matching::ByNameKeepingDigits)
}

/// Commits leave out the partition columns that files leave out, and Spark's updates turn one that
/// holds a time into a string. The table's first schema has their types.
fn mend_partition_columns(config: &TableConfig, schema: &mut Schema) -> Result<()> {
    let dropped = config.is_on(config::DROP_PARTITION_COLUMNS);
    let is_timed = matches!(config.key_generator(), KeyGenerator::Timestamp | KeyGenerator::Other);
    let declared = config.get(config::CREATE_SCHEMA).filter(|_| dropped || is_timed);
    let declared = declared.map(|avro| avro::Schema::parse(avro)?.fields()).transpose()?;
    for name in config.partition_fields() {
        let declared = declared.iter().flatten().find(|field| field.name == name);
        let ty = declared.map_or(Type::String, |field| field.ty.clone());
        match schema.fields.iter_mut().find(|field| field.name == name) {
            Some(field) if is_timed && field.ty == Type::String => field.ty = ty,
            Some(field) => field.nullable |= dropped,
            None if dropped => schema.fields.push(Field::new(name, ty, true)),
            None => {}
        }
    }
    Ok(())
}

/// The field that the table's properties mean by a dotted name.
pub fn find<'a>(schema: &'a Schema, name: &str) -> Option<&'a Field> {
    schema.resolve(&name.split('.').map(str::to_owned).collect::<Vec<_>>()).ok()
}
