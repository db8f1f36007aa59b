//! The properties of a new table, as Hudi's `HoodieTableMetaClient.TableBuilder` would set them.

use crate::bail;
use crate::error::Result;
use crate::format::hudi::{config, schema};
use crate::format::{Definition, Properties};
use crate::io::path;
use crate::model::{Schema, Transform};

/// Hudi's own properties that the caller may choose for a new table.
const CHOICES: [&str; 5] = [config::NAME, DATABASE, config::HIVE_STYLE, config::URL_ENCODE, config::META_FIELDS];

const DATABASE: &str = "hoodie.database.name";
//BLANK

/// What Spark's SQL calls the ordering field.
const ORDERING_ALIASES: [&str; 2] = ["orderingFields", "preCombineField"];

/// What `hoodie.properties` holds for a new table, but for its schema and its id.
pub fn new_properties(root: &str, definition: &Definition, version: Option<u32>) -> Result<Properties> {
    check_unsorted(definition)?;
    let schema = &definition.schema;
    let mut properties = definition.properties.clone();
    if let Some(field) = definition.spec.iter().find(|field| field.transform != Transform::Identity) {
        let transform = field.describe(schema);
        bail!(Unsupported, "the partition transform {transform}: a Hudi table is partitioned by whole columns");
    }
    let names = |ids: Vec<i32>| Vec::from_iter(ids.into_iter().map(|id| dotted_name(schema, id)));
    let keys = names(definition.primary_key.clone());
    let partitions = names(definition.spec.iter().map(|field| field.source).collect());
    let ordering = take_ordering_field(&mut properties, schema)?.or(definition.order_by);
    //BLANK
    let table_type = properties.remove(config::TYPE).map_or("COPY_ON_WRITE".into(), |kind| kind.to_ascii_uppercase());
    if !matches!(&*table_type, "COPY_ON_WRITE" | "MERGE_ON_READ") {
        bail!(InvalidArgument, "{} is COPY_ON_WRITE or MERGE_ON_READ, not {table_type}", config::TYPE);
    }
    if let Some(key) = properties.keys().find(|key| is_reserved(key) && !CHOICES.contains(&key.as_str())) {
        bail!(Unsupported, "the property {key} cannot be set on a new Hudi table");
    }
    //BLANK
    // As `KeyGenUtils.inferKeyGeneratorType` chooses.
    let generator = match (keys.len(), partitions.len()) {
        (_, 0) => "NON_PARTITION",
        (0 | 1, 1) => "SIMPLE",
        _ => "COMPLEX",
    };
    // Releases encoded a complex key of one field in two ways, so Spark writes those only in version 9.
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
    // Version 9 has the merge mode alone. An empty value leaves its property out.
    let until_9 = |value: String| if version < 9 { value } else { String::new() };
    let [ordering_key_from_9, ordering_key_until_9] = config::ORDERING_FIELDS;
    let ordering_key = if version < 9 { ordering_key_until_9 } else { ordering_key_from_9 };
    //BLANK
    let chosen = [
        (config::NAME, name),
        (config::CHECKSUM, crc32fast::hash(qualified.as_bytes()).to_string()),
        (config::TYPE, table_type),
        (config::VERSION, version.to_string()),
        ("hoodie.table.initial.version", version.to_string()),
        ("hoodie.timeline.layout.version", "2".into()),
        ("hoodie.timeline.path", "timeline".into()),
        ("hoodie.timeline.history.path", "history".into()),
        (config::TIMELINE_ZONE, "UTC".into()),
        (config::KEY_FIELDS, keys.join(",")),
        (config::PARTITION_FIELDS, partitions.join(",")),
        (config::KEY_GENERATOR, generator.into()),
        (ordering_key, ordering.map(|id| dotted_name(schema, id)).unwrap_or_default()),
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

/// Whether a property is not the owner's to change once the table exists.
pub fn is_reserved(key: &str) -> bool {
    config::is_structural(key) || ORDERING_ALIASES.contains(&key)
}

/// Hudi records no sort order.
pub fn check_unsorted(definition: &Definition) -> Result<()> {
    if !definition.sort.is_empty() {
        bail!(Unsupported, "a Hudi table has no sort order; sort its files with compact");
    }
    Ok(())
}

/// The nearest text that Avro allows as a name.
pub fn avro_name(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// A field's name as the table's properties write it.
fn dotted_name(schema: &Schema, id: i32) -> String {
    schema.path_to(id).unwrap_or_default().iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".")
}

/// Removes every property that names the ordering field, and gives that field's id.
fn take_ordering_field(properties: &mut Properties, schema: &Schema) -> Result<Option<i32>> {
    let mut named = None;
    for key in config::ORDERING_FIELDS.into_iter().chain(ORDERING_ALIASES) {
        named = properties.remove(key).or(named);
    }
    let Some(name) = named else { return Ok(None) };

    match schema::find(schema, &name) {
        Some(field) if field.ty.is_ordered() => Ok(Some(field.id)),
        _ => bail!(InvalidArgument, "the ordering field \"{name}\" must be one column, of a type that has an order"),
    }
}
