//! The table as a commit leaves it: a new table's properties, and the changes that Hudi allows.

use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::avro_schema::{check_stored_alike, to_avro};
use super::table_files::properties_file;
use crate::codec::avro;
use crate::error::Result;
use crate::format::hudi::config::{self, Config, Options};
use crate::format::hudi::evolution;
use crate::format::hudi::partition::{self, Partitioning};
use crate::format::hudi::schema::{self, IS_DELETED, OPERATION, with_meta_fields};
use crate::format::hudi::snapshot::HudiSnapshot;
use crate::format::{Definition, Intent, Properties, Snapshot};
use crate::io::path;
use crate::model::{Field, Schema, Transform, Type};
use crate::{bail, err};

const SCHEMA_ON_READ: &str = "hoodie.schema.on.read.enable";

/// Hudi's own properties that the caller may choose for a new table.
const CHOICES: [&str; 5] = [config::NAME, DATABASE, config::HIVE_STYLE, config::URL_ENCODE, config::META_FIELDS];
const DATABASE: &str = "hoodie.database.name";

/// What Spark's SQL calls the ordering field.
const ORDERING_ALIASES: [&str; 2] = ["orderingFields", "preCombineField"];

pub struct Shape {
    pub config: Rc<Config>,
    pub schema: Rc<Schema>,
    pub partitioning: Partitioning,
    /// Top-level columns that only the folders hold.
    pub omitted: Vec<i32>,
    /// The Avro schema of the commit, and that of the files, which has the meta fields.
    pub avro: String,
    pub file_avro: String,
    /// The greatest field id ever used, if the commit starts a new internal schema.
    pub evolved: Option<i32>,
}

impl Shape {
    fn new(config: Rc<Config>, schema: Schema, earlier: &Json) -> Result<Shape> {
        let partitioning = Partitioning::new(&config, &schema);
        let omitted: Vec<i32> =
            partitioning.spec.iter().map(|field| field.source).filter(|_| partitioning.dropped).collect();
        let stored = || schema.fields.iter().filter(|field| !omitted.contains(&field.id));
        let (avro, file_avro) =
            (to_avro(stored().filter(|field| !field.hidden), earlier)?, to_avro(stored(), earlier)?);
        Ok(Shape { config, schema: Rc::new(schema), partitioning, omitted, avro, file_avro, evolved: None })
    }

    pub fn of_new_table(root: &str, intent: &Intent, options: &Options) -> Result<Shape> {
        let definition =
            intent.definition.as_ref().ok_or_else(|| err!(InvalidArgument, "a new table needs a schema"))?;
        let (schema, _) = normalize(&definition.schema, 0)?;
        check_delete_marker(&schema)?;
        let mut properties = new_properties(root, definition, intent.format_version)?;
        let name = avro_name(&properties[config::NAME]);
        let naming = json!({ "name": format!("{name}_record"), "namespace": format!("hoodie.{name}") });
        properties.insert(config::CREATE_SCHEMA.into(), to_avro(schema.visible(), &naming)?);
        let shape = Shape::new(Config::parse(root, &properties_file(&properties), options)?, schema, &naming)?;
        shape.partitioning.check_writable(&shape.config)?;
        Ok(shape)
    }

    pub fn of_table(base: &HudiSnapshot, intent: &Intent) -> Result<Shape> {
        let (old, stored) = (&base.info().definition, &base.schema);
        if stored.avro.is_empty() {
            bail!(Unsupported, "this Hudi table has no schema yet");
        }
        if schema::find(&old.schema, OPERATION).is_some() {
            bail!(Unsupported, "writing to a Hudi table with a change log ({OPERATION}) is not supported");
        }
        check_stored_alike(&avro::Schema::parse(&stored.avro)?)?;
        let new = intent.definition.as_ref().unwrap_or(old);
        let config = changed_config(base.config(), old, new)?;
        let mut last_id = stored.internal.as_deref().map_or(0, evolution::last_id);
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
        let named = [config.list(config::KEY_FIELDS), partition::field_names(&config)].concat();
        for name in &named {
            check_spelled_as_before(name, &old.schema, &schema)?;
        }
        for name in named.into_iter().chain(config::ORDERING_FIELDS.iter().flat_map(|key| config.list(key))) {
            let id = |schema| schema::find(schema, name).map(|field| field.id);
            if id(&old.schema) != id(&schema) {
                bail!(
                    Unsupported,
                    "\"{name}\" is a key, partition or ordering field, which Hudi cannot rename or drop"
                );
            }
        }
        let mut shape = Shape::new(config, schema, &serde_json::from_str(&stored.avro)?)?;
        if !is_changed && shape.omitted.is_empty() {
            shape.avro.clone_from(&stored.avro);
        }
        shape.evolved = (is_changed && has_ids).then_some(last_id);
        Ok(shape)
    }
}

/// Puts the meta fields in front, numbers new fields, and stores small integers as `int`, as Spark does.
fn normalize(given: &Schema, mut last_id: i32) -> Result<(Schema, i32)> {
    if let Some(field) = given
        .visible()
        .find(|field| schema::META_FIELDS.iter().chain([&OPERATION]).any(|name| name.eq_ignore_ascii_case(&field.name)))
    {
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

/// Spark refuses every write to a table in which this column has another type (`HoodieSparkSqlWriter`).
fn check_delete_marker(schema: &Schema) -> Result<()> {
    match schema.fields.iter().find(|field| field.name == IS_DELETED && field.ty != Type::Boolean) {
        Some(field) => bail!(Unsupported, "Hudi's column \"{IS_DELETED}\" must be a boolean, not {}", field.ty),
        None => Ok(()),
    }
}

/// The stored rows in which a column is true would turn into deletes.
fn check_no_stored_markers(old: &Schema, new: &Schema) -> Result<()> {
    match new.fields.iter().find(|field| field.name == IS_DELETED).and_then(|marker| old.field(marker.id)) {
        Some(field) => bail!(Unsupported, "\"{}\" cannot become Hudi's delete marker {IS_DELETED}", field.name),
        None => Ok(()),
    }
}

/// Record keys and folders hold a column's values as text, and `1` is another key than `1.0`.
fn check_spelled_as_before(name: &str, old: &Schema, new: &Schema) -> Result<()> {
    let (Some(before), Some(after)) = (schema::find(old, name), schema::find(new, name)) else { return Ok(()) };
    match (&before.ty, &after.ty) {
        (Type::Int, Type::Long) => Ok(()),
        (Type::Decimal { scale: from, .. }, Type::Decimal { scale: to, .. }) if from == to => Ok(()),
        (from, to) if from == to => Ok(()),
        (from, to) => bail!(
            Unsupported,
            "\"{name}\" is a key or partition field, whose values Hudi would spell otherwise as {to} than as {from}"
        ),
    }
}

fn check_evolution(old: &[Field], new: &[Field], has_ids: bool) -> Result<()> {
    let needs_ids = |change: &str, field: &Field| match has_ids {
        true => Ok(()),
        false => Err(err!(
            Unsupported,
            "Hudi can {change} the column \"{}\" only with schema-on-read, which every reader must then turn on. To use \
             it, set the property {SCHEMA_ON_READ} to true",
            field.name
        )),
    };
    if let Some(added) = new.iter().find(|field| !field.nullable && old.iter().all(|known| known.id != field.id)) {
        bail!(InvalidArgument, "the new column \"{}\" must allow null, as the stored rows lack it", added.name);
    }
    for before in old {
        let Some(after) = new.iter().find(|field| field.id == before.id) else {
            needs_ids("drop", before)?;
            continue;
        };
        if after.name != before.name {
            needs_ids("rename", before)?;
        }
        match (&before.ty, &after.ty) {
            (before, after) if before.is_nested() => check_evolution(before.children(), after.children(), has_ids)?,
            (Type::Int, Type::Long | Type::Double) | (Type::Float, Type::Double) => {}
            (from, to) if from == to => {}
            (from, to @ Type::Decimal { .. }) if from.widens_to(to) => needs_ids("widen", before)?,
            (from, to) => bail!(Unsupported, "Hudi cannot change the column \"{}\" from {from} to {to}", before.name),
        }
    }
    Ok(())
}

fn changed_config(config: &Rc<Config>, old: &Definition, new: &Definition) -> Result<Rc<Config>> {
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
    if let Some(key) =
        old.properties.keys().chain(new.properties.keys()).filter(is_changed).find(|key| is_reserved(key))
    {
        bail!(Unsupported, "the property {key} of a Hudi table cannot be changed");
    }
    let changed = Config::parse(&config.root, &properties_file(&new.properties), &config.options)?;
    super::check_table(&changed, true).and(super::naming::codec(&changed))?;
    Ok(changed)
}

fn is_reserved(key: &str) -> bool {
    config::is_structural(key) || ORDERING_ALIASES.contains(&key)
}

fn check_unsorted(definition: &Definition) -> Result<()> {
    if !definition.sort.is_empty() {
        bail!(Unsupported, "a Hudi table has no sort order; sort its files with compact");
    }
    Ok(())
}

fn avro_name(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

fn new_properties(root: &str, definition: &Definition, version: Option<u32>) -> Result<Properties> {
    check_unsorted(definition)?;
    let (schema, mut properties) = (&definition.schema, definition.properties.clone());
    if let Some(field) = definition.spec.iter().find(|field| field.transform != Transform::Identity) {
        let transform = field.describe(schema);
        bail!(Unsupported, "the partition transform {transform}: a Hudi table is partitioned by whole columns");
    }
    let names = |ids: Vec<i32>| Vec::from_iter(ids.into_iter().map(|id| schema::dotted_name(schema, id)));
    let (keys, partitions) =
        (names(definition.primary_key.clone()), names(definition.spec.iter().map(|f| f.source).collect()));
    let spellings = config::ORDERING_FIELDS.iter().chain(&ORDERING_ALIASES);
    let ordering = match spellings.filter_map(|key| properties.remove(*key)).last() {
        Some(name) => schema::find(schema, &name)
            .filter(|field| field.ty.is_ordered())
            .map(|field| field.id)
            .map(Some)
            .ok_or_else(|| {
                err!(InvalidArgument, "the ordering field \"{name}\" must be one column, of a type that has an order")
            })?,
        None => definition.order_by,
    };
    if properties.remove(config::TYPE).is_some_and(|kind| kind != "COPY_ON_WRITE") {
        bail!(
            Unsupported,
            "writing a merge-on-read Hudi table is not supported; {} must be COPY_ON_WRITE",
            config::TYPE
        );
    }
    if let Some(key) = properties.keys().find(|key| is_reserved(key) && !CHOICES.contains(&key.as_str())) {
        bail!(Unsupported, "the property {key} cannot be set on a new Hudi table");
    }
    let generator = match (keys.len(), partitions.len()) {
        (_, 0) => "NON_PARTITION",
        (0 | 1, 1) => "SIMPLE",
        _ => "COMPLEX",
    };
    // Releases spelled a complex key of one field in two ways, so Spark writes those only in version 9.
    let version = version.unwrap_or(if generator == "COMPLEX" && keys.len() == 1 { 9 } else { 8 });
    if !matches!(version, 8 | 9) {
        bail!(Unsupported, "a new Hudi table has formatVersion 8 or 9, not {version}");
    }
    let name = properties.get(config::NAME).cloned().unwrap_or_else(|| avro_name(path::name(root)));
    let qualified = format!("{}.{name}", properties.get(DATABASE).map_or("", String::as_str));
    let (mode, strategy, payload) = match ordering {
        Some(_) => ("EVENT_TIME_ORDERING", config::EVENT_TIME_STRATEGY, "DefaultHoodieRecordPayload"),
        None => ("COMMIT_TIME_ORDERING", config::COMMIT_TIME_STRATEGY, "OverwriteWithLatestAvroPayload"),
    };
    let until_9 = |value: String| if version < 9 { value } else { String::new() };
    let chosen = [
        (config::NAME, name),
        (config::CHECKSUM, crc32fast::hash(qualified.as_bytes()).to_string()),
        (config::TYPE, "COPY_ON_WRITE".into()),
        (config::VERSION, version.to_string()),
        ("hoodie.table.initial.version", version.to_string()),
        ("hoodie.timeline.layout.version", "2".into()),
        ("hoodie.timeline.path", "timeline".into()),
        ("hoodie.timeline.history.path", "history".into()),
        (config::TIMELINE_ZONE, "UTC".into()),
        (config::KEY_FIELDS, keys.join(",")),
        (config::PARTITION_FIELDS, partitions.join(",")),
        (config::KEY_GENERATOR, generator.into()),
        (config::ORDERING_FIELDS[usize::from(version < 9)], names(ordering.into_iter().collect()).concat()),
        (config::MERGE_MODE, mode.into()),
        (config::MERGE_STRATEGY, until_9(strategy.into())),
        (config::PAYLOAD_CLASS, until_9(format!("org.apache.hudi.common.model.{payload}"))),
        (config::HIVE_STYLE, "true".into()),
        (config::URL_ENCODE, "true".into()),
        (config::DROP_PARTITION_COLUMNS, "false".into()),
    ];
    for (key, value) in chosen.into_iter().filter(|(_, value)| !value.is_empty()) {
        properties.entry(key.into()).or_insert(value);
    }
    Ok(properties)
}
