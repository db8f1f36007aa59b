//! The model's schema as Hudi records it: in Avro, and for schema-on-read as an internal schema too.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use crate::codec::avro::{self, Logical};
use crate::error::{Context, Result};
use crate::model::{Field, Type};
use crate::{bail, err};

/// A record of these fields. `earlier` is the table's Avro schema so far, and gives the record's
/// name and the fields' comments. Nested types are named as Spark names them.
pub fn to_avro<'a>(fields: impl Iterator<Item = &'a Field>, earlier: &Json) -> Result<String> {
    let name = earlier["name"].as_str().unwrap_or("record");
    let namespace = earlier["namespace"].as_str().unwrap_or("hoodie");
    let fields: Vec<&Field> = fields.collect();
    Ok(record(&fields, name, namespace, earlier)?.to_string())
}

fn record(fields: &[&Field], name: &str, namespace: &str, earlier: &Json) -> Result<Json> {
    let known = earlier["fields"].as_array().into_iter().flatten();
    let known: HashMap<&str, &Json> = known.filter_map(|field| Some((field["name"].as_str()?, field))).collect();
    let mut members = Vec::new();
    for field in fields {
        let is_name = |c: char| c.is_alphanumeric() && c.len_utf16() == 1 || c == '_';
        if !field.name.chars().all(is_name) || !field.name.starts_with(|c: char| !c.is_numeric()) {
            bail!(Unsupported, "the column name \"{}\": Hudi's are Avro names, of letters, digits and _", field.name);
        }
        let known = known.get(field.name.as_str()).copied().unwrap_or(&Json::Null);
        let ty = to_type(field, &field.name, &format!("{namespace}.{name}"), &known["type"]);
        let mut member = json!({ "name": field.name, "type": ty.within(&format!("\"{}\"", field.name))? });
        if let Some(doc) = known.get("doc") {
            member["doc"] = doc.clone();
        }
        if let Some(default) = if field.nullable { Some(&Json::Null) } else { known.get("default") } {
            member["default"] = default.clone();
        }
        members.push(member);
    }
    Ok(json!({ "type": "record", "name": name, "namespace": namespace, "fields": members }))
}

fn to_type(field: &Field, name: &str, namespace: &str, earlier: &Json) -> Result<Json> {
    let earlier = earlier.as_array().and_then(|union| union.iter().find(|ty| *ty != "null")).unwrap_or(earlier);
    let logical = |base: &str, logical: &str| json!({ "type": base, "logicalType": logical });
    let fixed =
        |size| json!({ "type": "fixed", "name": "fixed", "namespace": format!("{namespace}.{name}"), "size": size });
    let ty = match &field.ty {
        Type::Date => logical("int", "date"),
        &Type::TIMESTAMP => logical("long", "timestamp-micros"),
        &Type::TIMESTAMP_NTZ => logical("long", "local-timestamp-micros"),
        Type::Binary => json!("bytes"),
        Type::Fixed(size) => fixed(*size as usize),
        Type::Decimal { precision, scale } => {
            let mut ty = fixed(decimal_size(*precision));
            ty["logicalType"] = json!("decimal");
            ty["precision"] = json!(precision);
            ty["scale"] = json!(scale);
            ty
        }
        Type::Struct(fields) => record(&Vec::from_iter(fields), name, namespace, earlier)?,
        Type::List(element) => {
            json!({ "type": "array", "items": to_type(element, name, namespace, &earlier["items"])? })
        }
        Type::Map(entry) if entry[0].ty == Type::String => {
            json!({ "type": "map", "values": to_type(&entry[1], name, namespace, &earlier["values"])? })
        }
        Type::Map(entry) => bail!(Unsupported, "the keys of a Hudi map are strings, not {}", entry[0].ty),
        Type::Boolean | Type::Int | Type::Long | Type::Float | Type::Double | Type::String => {
            json!(field.ty.to_string())
        }
        ty => bail!(Unsupported, "a Hudi table cannot be written with the type {ty}"),
    };
    Ok(if field.nullable { json!(["null", ty]) } else { ty })
}

/// The fewest bytes that hold this many digits and a sign.
fn decimal_size(precision: u8) -> usize {
    let bits = 10u128.saturating_pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as usize
}

/// Refuses a table whose files store a type otherwise than ours would: Hudi reads all by one schema.
pub fn check_stored_alike(schema: &avro::Schema) -> Result<()> {
    use avro::Schema::*;
    let unlike = match schema.without_null() {
        Record(record) => {
            let check =
                |field: &avro::RecordField| check_stored_alike(&field.schema).within(&format!("\"{}\"", field.name));
            return record.fields.iter().try_for_each(check);
        }
        Array(array) => return check_stored_alike(&array.items),
        Map(values, _) => return check_stored_alike(values),
        Long(Logical::Timestamp { unit: 1_000_000, .. }) => "a timestamp in milliseconds",
        Bytes(Logical::Decimal { .. }) => "a decimal of variable length",
        Fixed(size, Logical::Decimal { precision, .. }) if *size != decimal_size(*precision) => "a padded decimal",
        Enum(_) => "an enum",
        Union(_) => "a union",
        _ => return Ok(()),
    };
    Err(err!(Unsupported, "a Hudi table cannot be written with {unlike}"))
}

/// An `InternalSchema` of these fields, in the JSON that `SerDeHelper` reads.
pub fn to_internal(fields: &[Field], version: i64, last_id: i32) -> Json {
    let mut schema = internal_type(&Type::Struct(fields.to_vec()));
    schema["version_id"] = json!(version);
    schema["max_column_id"] = json!(last_id);
    schema
}

fn internal_type(ty: &Type) -> Json {
    let kind = match ty {
        Type::Struct(fields) => {
            let member =
                |f: &Field| json!({ "id": f.id, "name": f.name, "optional": f.nullable, "type": internal_type(&f.ty) });
            return json!({ "type": "record", "fields": fields.iter().map(member).collect::<Json>() });
        }
        Type::List(_) => "array",
        Type::Map(_) => "map",
        Type::Decimal { precision, scale } => return json!(format!("decimal({precision}, {scale})")),
        Type::Fixed(size) => return json!(format!("fixed[{size}]")),
        &Type::TIMESTAMP_NTZ => return json!("local-timestamp-micros"),
        _ => return json!(ty.to_string()),
    };
    let mut nested = json!({ "type": kind });
    for part in ty.children() {
        nested[&part.name] = internal_type(&part.ty);
        nested[format!("{}_id", part.name)] = json!(part.id);
        nested[format!("{}_optional", part.name)] = json!(part.nullable);
    }
    nested
}
