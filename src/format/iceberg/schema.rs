//! Schemas as JSON (appendix C of the specification).

use std::collections::HashSet;

use serde_json::{Value as Json, json};

use super::json::{self, required};
use super::metadata::Metadata;
use super::{defaults, name_mapping};
use crate::error::{Context, Result};
use crate::model::{Field, Matching, Schema, Type};
use crate::{bail, err};

pub const ROW_ID: i32 = 2_147_483_540;
pub const LAST_UPDATED_SEQUENCE: i32 = 2_147_483_539;
pub const LINEAGE_COLUMNS: [(&str, i32); 2] =
    [("_row_id", ROW_ID), ("_last_updated_sequence_number", LAST_UPDATED_SEQUENCE)];

const SIMPLE_TYPES: [(&str, Type); 16] = [
    ("unknown", Type::Void),
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::TIMESTAMP_NTZ),
    ("timestamptz", Type::TIMESTAMP),
    ("timestamp_ns", Type::Timestamp { utc: false, nanos: true }),
    ("timestamptz_ns", Type::Timestamp { utc: true, nanos: true }),
    ("string", Type::String),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
    ("variant", Type::Variant),
];

/// One of the table's schemas, ready to read files with, and its identifier fields.
pub fn load(metadata: &Metadata, id: i32) -> Result<(Schema, Vec<i32>)> {
    let json = json::parse(metadata.schema_text(id)?)?;
    let mut schema = parse(&json)?;
    let mut aliases = name_mapping::aliases(metadata)?;
    schema.walk_mut(&mut |field| field.aliases = aliases.remove(&field.id).unwrap_or_default());
    for (name, id) in LINEAGE_COLUMNS {
        if metadata.format_version >= 3 && !schema.fields.iter().any(|field| field.name == name || field.id == id) {
            schema.fields.push(Field { hidden: true, ..Field::new(name, Type::Long, true).with_id(id) });
        }
    }
    let mut identifiers: Vec<i32> = json::list(&json["identifier-field-ids"]).iter().filter_map(json::int).collect();
    identifiers.retain(|id| schema.field(*id).is_some());
    Ok((schema, identifiers))
}

pub fn parse(json: &Json) -> Result<Schema> {
    let mut schema = Schema::new(parse_fields(json)?, Matching::ById);
    schema.check_limits()?;
    defaults::read(&mut schema)?;
    let (mut ids, mut repeated) = (HashSet::new(), None);
    schema.walk(&mut |field| repeated = repeated.or((!ids.insert(field.id)).then_some(field.id)));
    repeated.map_or(Ok(schema), |id| Err(err!(Corrupt, "the schema has the field id {id} twice")))
}

fn parse_fields(json: &Json) -> Result<Vec<Field>> {
    let parse_field = |json: &Json| {
        let name = required(json, "name", Json::as_str)?;
        let mut field = member(name, json, "type", "").within(&format!("\"{name}\""))?;
        field.extra = json.as_object().into_iter().flatten().filter(is_extra).map(own).collect();
        Ok(field)
    };
    required(json, "fields", Json::as_array)?.iter().map(parse_field).collect()
}

fn is_extra((key, _): &(&String, &Json)) -> bool {
    !["id", "name", "type", "required"].contains(&key.as_str())
}

fn own((key, value): (&String, &Json)) -> (String, Json) {
    (key.clone(), value.clone())
}

fn member(name: &str, json: &Json, type_key: &str, prefix: &str) -> Result<Field> {
    let ty = parse_type(&json[type_key])?;
    let nullable = json[format!("{prefix}required")] != true && prefix != "key-";
    Ok(Field::new(name, ty, nullable).with_id(required(json, &format!("{prefix}id"), json::int)?))
}

fn parse_type(json: &Json) -> Result<Type> {
    let part = |name: &str| member(name, json, name, &format!("{name}-"));
    match json {
        Json::String(text) => parse_primitive(text),
        _ => Ok(match required(json, "type", Json::as_str)? {
            "struct" => Type::Struct(parse_fields(json)?),
            "list" => Type::List(Box::new(part("element")?)),
            "map" => Type::Map(Box::new([part("key")?, part("value")?])),
            other => bail!(Unsupported, "the Iceberg type {other} is not supported"),
        }),
    }
}

fn parse_primitive(text: &str) -> Result<Type> {
    let lower = text.to_ascii_lowercase();
    if let Some((_, ty)) = SIMPLE_TYPES.iter().find(|(name, _)| *name == lower) {
        return Ok(ty.clone());
    }
    match lower.split(['(', '[', ' ']).next() {
        Some("geometry" | "geography") => Ok(Type::Spatial(text.to_owned())),
        Some("decimal" | "fixed") => Type::parse(&lower.replace('[', "(").replace(']', ")"))
            .map_err(|error| err!(Unsupported, "the Iceberg type {text} is not supported: {error}")),
        _ => bail!(Unsupported, "the Iceberg type {text} is not supported"),
    }
}

/// Without a `schema-id`.
pub fn to_json(schema: &Schema, identifiers: &[i32]) -> Json {
    let mut json = struct_to_json(&schema.fields);
    if !identifiers.is_empty() {
        json["identifier-field-ids"] = json!(identifiers);
    }
    json
}

fn struct_to_json(fields: &[Field]) -> Json {
    let to_json = |field: &Field| {
        let mut json = Json::Object(field.extra.clone());
        json["id"] = field.id.into();
        json["name"] = field.name.as_str().into();
        json["required"] = (!field.nullable).into();
        json["type"] = type_to_json(&field.ty);
        json
    };
    let fields: Vec<Json> = fields.iter().filter(|field| !field.hidden).map(to_json).collect();
    json!({ "type": "struct", "fields": fields })
}

fn type_to_json(ty: &Type) -> Json {
    match ty {
        Type::Struct(fields) => struct_to_json(fields),
        Type::List(element) => json!({
            "type": "list",
            "element-id": element.id,
            "element": type_to_json(&element.ty),
            "element-required": !element.nullable,
        }),
        Type::Map(entry) => json!({
            "type": "map",
            "key-id": entry[0].id,
            "key": type_to_json(&entry[0].ty),
            "value-id": entry[1].id,
            "value": type_to_json(&entry[1].ty),
            "value-required": !entry[1].nullable,
        }),
        Type::Fixed(width) => format!("fixed[{width}]").into(),
        Type::Decimal { precision, scale } => format!("decimal({precision}, {scale})").into(),
        _ => SIMPLE_TYPES.iter().find(|(_, known)| known == ty).map_or(ty.to_string().into(), |(name, _)| json!(name)),
    }
}
