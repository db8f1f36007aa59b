//! Parses partition specs and sort orders ("Partition Specs" and "Sort Orders" in appendix C of the specification).

use serde_json::Value as Json;

use super::json::{self, required};
use crate::bail;
use crate::error::Result;
use crate::model::{Field, PartitionField, PartitionSpec, SortKey, Transform, Type};

/// Partition field ids count from here.
pub const FIRST_PARTITION_ID: i32 = 1000;

/// The limit on the fields of a spec or a sort order. Each is searched for in a schema, and in every manifest entry.
const MAX_TERMS: usize = 256;

/// A partition spec bound to its source columns' types, which its manifests are decoded with.
pub struct BoundSpec {
    pub id: i32,
    pub fields: PartitionSpec,
    /// The partition field id of each of `fields`.
    pub field_ids: Vec<i32>,
    /// The type of each field's results, unless its transform or its source is unknown.
    pub types: Vec<Option<Type>>,
}

impl BoundSpec {
    /// `json` is the fields of the spec, and `type_of` gives the type of a source column.
    pub fn parse(id: i32, json: &[Json], type_of: &dyn Fn(i32) -> Option<Type>) -> Result<BoundSpec> {
        let fields: PartitionSpec = parse_fields(json)?.into();
        let result_type = |field: &PartitionField| match type_of(field.source) {
            Some(source) => field.transform.result_type(&source),
            None => (field.transform == Transform::Void).then_some(Type::Int),
        };
        Ok(BoundSpec {
            id,
            field_ids: json.iter().map(|field| required(field, "field-id", json::int)).collect::<Result<_>>()?,
            types: fields.iter().map(result_type).collect(),
            fields,
        })
    }

    /// Format version 1 replaces a dropped field with a `void` one ("Partition Evolution").
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// Whether we can write a manifest for it.
    #[cfg(feature = "write")]
    pub fn is_writable(&self) -> bool {
        self.types.iter().all(Option::is_some)
    }
}

/// The `fields` of a partition spec.
pub fn parse_fields(json: &[Json]) -> Result<Vec<PartitionField>> {
    within_limit(json)?.iter().map(parse_field).collect()
}

/// One field of a partition spec.
pub fn parse_field(json: &Json) -> Result<PartitionField> {
    let (source, transform) = parse_term(json)?;
    Ok(PartitionField { name: required(json, "name", Json::as_str)?.to_owned(), source, transform })
}

/// The `fields` of a sort order.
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

fn within_limit(terms: &[Json]) -> Result<&[Json]> {
    if terms.len() > MAX_TERMS {
        bail!(Limit, "a partitioning or a sort order has more than {MAX_TERMS} fields");
    }
    Ok(terms)
}

/// The id of the source column, and the transform. One of several columns, as format version 3 allows, is unknown.
fn parse_term(json: &Json) -> Result<(i32, Transform)> {
    let text = required(json, "transform", Json::as_str)?;
    Ok(match json::list(&json["source-ids"]) {
        [] => (required(json, "source-id", json::int)?, parse_transform(text)),
        [only] => (json::int(only).unwrap_or(Field::NO_ID), parse_transform(text)),
        [first, ..] => (json::int(first).unwrap_or(Field::NO_ID), Transform::Unknown(text.to_owned())),
    })
}

/// A transform that we do not know is no error: readers must ignore it ("Partitioning").
fn parse_transform(text: &str) -> Transform {
    use Transform::*;
    let lower = text.to_ascii_lowercase();
    let with_size = lower.strip_suffix(']').and_then(|rest| rest.split_once('['));
    let (name, size) = with_size.unwrap_or((&lower, ""));

    let candidates = match size.trim().parse::<i32>() {
        Ok(size @ 1..) => vec![Bucket(size as u32), Truncate(size as u32)],
        _ if with_size.is_none() => vec![Identity, Year, Month, Day, Hour, Void],
        _ => Vec::new(),
    };
    candidates.into_iter().find(|known| known.name() == name).unwrap_or_else(|| Unknown(text.to_owned()))
}
