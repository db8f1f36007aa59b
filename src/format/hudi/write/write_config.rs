//! The table as a commit leaves it: its properties, its schema and its partitioning.

use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::avro_schema::{check_stored_alike, to_avro};
use super::checks::check_table;
use super::new_table::{avro_name, check_unsorted, is_reserved, new_properties};
use super::partition_path;
use super::schema_change::{
    SCHEMA_ON_READ, check_declared_fields, check_delete_marker, check_evolution, check_no_stored_markers,
};
use super::table_files::properties_file;
use crate::codec::avro;
use crate::codec::compression::Codec;
use crate::error::Result;
use crate::format::hudi::config::{self, TableConfig};
use crate::format::hudi::internal_schema;
use crate::format::hudi::partition::Partitioning;
use crate::format::hudi::schema::{self, IS_DELETED, OPERATION, with_meta_fields};
use crate::format::hudi::state::HudiSnapshot;
use crate::format::{Definition, HudiSettings, Intent};
use crate::model::{Field, Schema, Type};
use crate::{bail, err};

/// The properties and the schema that one commit writes with, much like Hudi's `HoodieWriteConfig`.
pub struct WriteConfig {
    pub table_config: Rc<TableConfig>,
    pub schema: Rc<Schema>,
    pub partitioning: Partitioning,
    /// Top-level columns that only the folders hold.
    pub omitted: Vec<i32>,
    /// The Avro schema that the commit records.
    pub avro: String,
    /// That of the files, which has the meta fields too.
    pub file_avro: String,
    /// The greatest field id ever used, if the commit starts a new internal schema.
    pub evolved: Option<i32>,
}

impl WriteConfig {
    /// `earlier` is the table's Avro schema so far.
    fn new(config: Rc<TableConfig>, schema: Schema, earlier: &Json) -> Result<WriteConfig> {
        let partitioning = Partitioning::new(&config, &schema);
        let omitted: Vec<i32> =
            partitioning.spec.iter().map(|field| field.source).filter(|_| partitioning.dropped).collect();
        let stored = || schema.fields.iter().filter(|field| !omitted.contains(&field.id));
        let avro = to_avro(stored().filter(|field| !field.hidden), earlier)?;
        let file_avro = to_avro(stored(), earlier)?;
        Ok(WriteConfig {
            table_config: config,
            schema: Rc::new(schema),
            partitioning,
            omitted,
            avro,
            file_avro,
            evolved: None,
        })
    }

    /// The ids of the partition columns.
    pub fn partition_sources(&self) -> Vec<i32> {
        self.partitioning.spec.iter().map(|field| field.source).collect()
    }

    /// For the commit that creates a table.
    pub fn of_new_table(root: &str, intent: &Intent, settings: &HudiSettings) -> Result<WriteConfig> {
        let definition =
            intent.definition.as_ref().ok_or_else(|| err!(InvalidArgument, "a new table needs a schema"))?;
        let (schema, _) = normalize(&definition.schema, 0)?;
        check_delete_marker(&schema)?;
        let mut properties = new_properties(root, definition, intent.format_version)?;
        let name = avro_name(&properties[config::NAME]);
        let naming = json!({ "name": format!("{name}_record"), "namespace": format!("hoodie.{name}") });
        properties.insert(config::CREATE_SCHEMA.into(), to_avro(schema.visible(), &naming)?);
        let write_config =
            WriteConfig::new(TableConfig::parse(root, &properties_file(&properties), settings)?, schema, &naming)?;
        partition_path::check_writable(&write_config.partitioning, &write_config.table_config)?;
        Ok(write_config)
    }

    /// For a commit on top of `base`. It refuses a change of definition that Hudi does not allow.
    pub fn of_table(base: &HudiSnapshot, intent: &Intent) -> Result<WriteConfig> {
        let old = &base.info.definition;
        let stored = &base.schema;
        if stored.avro.is_empty() {
            bail!(Unsupported, "this Hudi table has no schema yet");
        }
        if schema::find(&old.schema, OPERATION).is_some() {
            bail!(Unsupported, "writing to a Hudi table with a change log ({OPERATION}) is not supported");
        }
        check_stored_alike(&avro::Schema::parse(&stored.avro)?)?;

        let new = intent.definition.as_ref().unwrap_or(old);
        let config = changed_config(base.config(), old, new)?;
        let mut last_id = stored.internal.as_deref().map_or(0, internal_schema::last_id);
        old.schema.walk(&mut |field| last_id = last_id.max(field.id));
        let (schema, last_id) = normalize(&new.schema, last_id)?;

        let has_ids = stored.internal.is_some() || config.is_on(SCHEMA_ON_READ);
        let is_changed = schema.fields != old.schema.fields;
        if is_changed {
            check_evolution(&old.schema.fields, &schema.fields, has_ids)?;
            if schema::find(&old.schema, IS_DELETED).is_none() {
                check_delete_marker(&schema)?;
                check_no_stored_markers(&old.schema, &schema)?;
            }
        }
        check_declared_fields(&config, &old.schema, &schema)?;

        let mut write_config = WriteConfig::new(config, schema, &serde_json::from_str(&stored.avro)?)?;
        if !is_changed && write_config.omitted.is_empty() {
            write_config.avro.clone_from(&stored.avro);
        }
        write_config.evolved = (is_changed && has_ids).then_some(last_id);
        Ok(write_config)
    }
}

/// Puts the meta fields in front, numbers new fields, and stores small integers as `int`, as Spark does.
fn normalize(given: &Schema, mut last_id: i32) -> Result<(Schema, i32)> {
    let is_meta_field = |field: &&Field| {
        schema::META_FIELDS.iter().chain([&OPERATION]).any(|name| name.eq_ignore_ascii_case(&field.name))
    };
    if let Some(field) = given.visible().find(is_meta_field) {
        bail!(InvalidArgument, "the column name \"{}\" is one that Hudi keeps for itself", field.name);
    }
    let mut schema = with_meta_fields(given.fields.clone());
    schema.walk_mut(&mut |field| {
        last_id = last_id.max(field.id);
        if matches!(field.ty, Type::Byte | Type::Short) {
            field.ty = Type::Int;
        }
    });
    schema.assign_ids(&mut last_id);
    Ok((schema, last_id))
}

/// The table's properties after a change of definition.
fn changed_config(config: &Rc<TableConfig>, old: &Definition, new: &Definition) -> Result<Rc<TableConfig>> {
    let partitions =
        |of: &Definition| Vec::from_iter(of.spec.iter().map(|field| (field.source, field.transform.clone())));
    if partitions(new) != partitions(old) {
        bail!(Unsupported, "the partitioning of a Hudi table cannot be changed");
    }
    check_unsorted(new)?;
    if new.properties == old.properties {
        return Ok(config.clone());
    }
    let is_changed = |key: &&String| old.properties.get(*key) != new.properties.get(*key);
    let mut changed_keys = old.properties.keys().chain(new.properties.keys()).filter(is_changed);
    if let Some(key) = changed_keys.find(|key| is_reserved(key)) {
        bail!(Unsupported, "the property {key} of a Hudi table cannot be changed");
    }
    let changed = TableConfig::parse(&config.root, &properties_file(&new.properties), &config.settings)?;
    check_table(&changed, true)?;
    codec(&changed)?;
    Ok(changed)
}

/// The compression of new base files.
pub fn codec(config: &TableConfig) -> Result<Codec> {
    config.get("hoodie.parquet.compression.codec").map_or(Ok(Codec::Zstd), Codec::for_writing)
}
