//! Partition specs and sort orders as JSON.

use serde_json::{Value as Json, json};

use super::json::{self, required};
use crate::bail;
use crate::error::Result;
use crate::model::{Field, PartitionField, PartitionSpec, SortKey, Transform, Type};

pub const FIRST_PARTITION_ID: i32 = 1000;

/// In a spec or a sort order. Each is searched for in a schema, and in every manifest entry.
const MAX_TERMS: usize = 256;

/// A partition spec, with what its manifests need.
pub struct Spec {
    pub id: i32,
    pub fields: PartitionSpec,
    pub field_ids: Vec<i32>,
    /// The type of each field's results, unless its transform or its source is unknown.
    pub types: Vec<Option<Type>>,
}

impl Spec {
    pub fn parse(id: i32, json: &[Json], type_of: &dyn Fn(i32) -> Option<Type>) -> Result<Spec> {
        let fields: PartitionSpec = parse_fields(json)?.into();
        let result_type = |field: &PartitionField| match type_of(field.source) {
            Some(source) => field.transform.result_type(&source),
            None => (field.transform == Transform::Void).then_some(Type::Int),
        };
        Ok(Spec {
            id,
            field_ids: json.iter().map(|field| required(field, "field-id", json::int)).collect::<Result<_>>()?,
            types: fields.iter().map(result_type).collect(),
            fields,
        })
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    pub fn is_writable(&self) -> bool {
        self.types.iter().all(Option::is_some)
    }
}

pub fn parse_fields(json: &[Json]) -> Result<Vec<PartitionField>> {
    within_limit(json)?.iter().map(parse_field).collect()
}

pub fn parse_field(json: &Json) -> Result<PartitionField> {
    let (source, transform) = parse_term(json)?;
    Ok(PartitionField { name: required(json, "name", Json::as_str)?.to_owned(), source, transform })
}

pub fn field_to_json(field: &PartitionField, id: i32) -> Json {
    json!({ "name": field.name, "transform": spell(&field.transform), "source-id": field.source, "field-id": id })
}

pub fn parse_sort_order(json: &[Json]) -> Result<Vec<SortKey>> {
    within_limit(json)?.iter().map(parse_sort_key).collect()
}

fn parse_sort_key(json: &Json) -> Result<SortKey> {
    let (source, transform) = parse_term(json)?;
    let descending = json::is_word(&json["direction"], "desc");
    let nulls_first = match &json["null-order"] {
        // pyiceberg's default.
        Json::Null => !descending,
        order => json::is_word(order, "nulls-first"),
    };
    Ok(SortKey { source, transform, descending, nulls_first })
}

pub fn sort_key_to_json(key: &SortKey) -> Json {
    json!({
        "transform": spell(&key.transform),
        "source-id": key.source,
        "direction": if key.descending { "desc" } else { "asc" },
        "null-order": if key.nulls_first { "nulls-first" } else { "nulls-last" },
    })
}

fn within_limit(terms: &[Json]) -> Result<&[Json]> {
    if terms.len() > MAX_TERMS {
        bail!(Limit, "a partitioning or a sort order has more than {MAX_TERMS} fields");
    }
    Ok(terms)
}

fn parse_term(json: &Json) -> Result<(i32, Transform)> {
    let text = required(json, "transform", Json::as_str)?;
    Ok(match json::list(&json["source-ids"]) {
        [] => (required(json, "source-id", json::int)?, parse_transform(text)),
        [only] => (json::int(only).unwrap_or(Field::NO_ID), parse_transform(text)),
        [first, ..] => (json::int(first).unwrap_or(Field::NO_ID), Transform::Unknown(text.to_owned())),
    })
}

fn parse_transform(text: &str) -> Transform {
    use Transform::*;
    let lower = text.to_ascii_lowercase();
    let (name, size) = lower.strip_suffix(']').and_then(|rest| rest.split_once('[')).unwrap_or((&lower, ""));
    let candidates = match size.trim().parse::<i32>() {
        Ok(size @ 1..) => vec![Bucket(size as u32), Truncate(size as u32)],
        _ if name == lower => vec![Identity, Year, Month, Day, Hour, Void],
        _ => Vec::new(),
    };
    candidates.into_iter().find(|known| known.name() == name).unwrap_or_else(|| Unknown(text.to_owned()))
}

fn spell(transform: &Transform) -> String {
    match transform {
        Transform::Bucket(size) | Transform::Truncate(size) => format!("{}[{size}]", transform.name()),
        _ => transform.name().to_owned(),
    }
}
