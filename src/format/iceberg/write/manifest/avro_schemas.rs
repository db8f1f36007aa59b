//! The Avro schemas of the manifests and manifest lists that we write. The names and ids are those of "Manifest Entry
//! Fields", "Data File Fields" and "Manifest Lists" in the specification.

use serde_json::{Value as Json, json};

use crate::model::Type;

fn required(id: i32, name: &str, ty: Json) -> Json {
    json!({ "name": name, "type": ty, "field-id": id })
}

fn optional(id: i32, name: &str, ty: Json) -> Json {
    json!({ "name": name, "type": ["null", ty], "default": null, "field-id": id })
}

fn record(name: &str, fields: Vec<Json>) -> Json {
    json!({ "type": "record", "name": name, "fields": fields })
}

fn list(element_id: i32, items: Json) -> Json {
    json!({ "type": "array", "items": items, "element-id": element_id })
}

/// A map whose keys are not strings is a list of pairs ("Avro" in appendix A).
fn map(id: i32, name: &str, key_id: i32, values: &str) -> Json {
    let pair = vec![required(key_id, "key", "int".into()), required(key_id + 1, "value", values.into())];
    let pair = record(&format!("k{key_id}_v{}", key_id + 1), pair);
    optional(id, name, json!({ "type": "array", "items": pair, "logicalType": "map" }))
}

/// `make` is [`required`] or [`optional`].
fn plain(make: fn(i32, &str, Json) -> Json, fields: &[(i32, &str, &str)]) -> Vec<Json> {
    fields.iter().map(|(id, name, ty)| make(*id, name, (*ty).into())).collect()
}

/// `manifest_entry`, with these fields in its `partition`. `has_lineage` adds those of format version 3.
pub fn entry_schema(partition: Vec<Json>, has_lineage: bool) -> Json {
    let lineage =
        [(142, "first_row_id", "long"), (144, "content_offset", "long"), (145, "content_size_in_bytes", "long")];
    let file = [
        plain(required, &[(134, "content", "int"), (100, "file_path", "string"), (101, "file_format", "string")]),
        vec![required(102, "partition", record("r102", partition))],
        plain(required, &[(103, "record_count", "long"), (104, "file_size_in_bytes", "long")]),
        vec![
            map(108, "column_sizes", 117, "long"),
            map(109, "value_counts", 119, "long"),
            map(110, "null_value_counts", 121, "long"),
            map(137, "nan_value_counts", 138, "long"),
            map(125, "lower_bounds", 126, "bytes"),
            map(128, "upper_bounds", 129, "bytes"),
            optional(131, "key_metadata", "bytes".into()),
            optional(132, "split_offsets", list(133, "long".into())),
            optional(135, "equality_ids", list(136, "int".into())),
        ],
        plain(optional, &[(140, "sort_order_id", "int"), (143, "referenced_data_file", "string")]),
        plain(optional, if has_lineage { &lineage } else { &[] }),
    ];
    let entry = [
        plain(required, &[(0, "status", "int")]),
        plain(
            optional,
            &[(1, "snapshot_id", "long"), (3, "sequence_number", "long"), (4, "file_sequence_number", "long")],
        ),
        vec![required(2, "data_file", record("r2", file.concat()))],
    ];
    record("manifest_entry", entry.concat())
}

/// `manifest_file`.
pub fn list_schema(has_lineage: bool) -> Json {
    const REQUIRED: [(i32, &str, &str); 13] = [
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        (517, "content", "int"),
        (515, "sequence_number", "long"),
        (516, "min_sequence_number", "long"),
        (503, "added_snapshot_id", "long"),
        (504, "added_files_count", "int"),
        (505, "existing_files_count", "int"),
        (506, "deleted_files_count", "int"),
        (512, "added_rows_count", "long"),
        (513, "existing_rows_count", "long"),
        (514, "deleted_rows_count", "long"),
    ];
    let summary = [
        plain(required, &[(509, "contains_null", "boolean")]),
        plain(
            optional,
            &[(518, "contains_nan", "boolean"), (510, "lower_bound", "bytes"), (511, "upper_bound", "bytes")],
        ),
    ];
    let mut fields = plain(required, &REQUIRED);
    fields.push(optional(507, "partitions", list(508, record("r508", summary.concat()))));
    fields.push(optional(519, "key_metadata", "bytes".into()));
    fields.extend(has_lineage.then(|| optional(520, "first_row_id", "long".into())));
    record("manifest_file", fields)
}

/// One field of an entry's `partition` ("Avro" in appendix A).
pub fn partition_field(name: &str, id: i32, ty: &Type) -> Json {
    let fixed = |size: u32| json!({ "type": "fixed", "name": format!("fixed_{id}"), "size": size });
    let (mut avro, logical) = match ty {
        Type::Date => (json!({ "type": "int" }), "date"),
        Type::Time => (json!({ "type": "long" }), "time-micros"),
        Type::Timestamp { utc, nanos } => (
            json!({ "type": "long", "adjust-to-utc": utc }),
            if *nanos { "timestamp-nanos" } else { "timestamp-micros" },
        ),
        Type::Decimal { precision, scale } => {
            let bits = (f64::from(*precision) * std::f64::consts::LOG2_10).ceil() as u32 + 1;
            let mut avro = fixed(bits.div_ceil(8));
            avro["precision"] = (*precision).into();
            avro["scale"] = (*scale).into();
            (avro, "decimal")
        }
        Type::Uuid => (fixed(16), "uuid"),
        Type::Fixed(width) => (fixed(*width), ""),
        Type::Binary => ("bytes".into(), ""),
        Type::Boolean | Type::Long | Type::Float | Type::Double | Type::String => (ty.to_string().into(), ""),
        _ => ("int".into(), ""),
    };
    if !logical.is_empty() {
        avro["logicalType"] = logical.into();
    }
    optional(id, &avro_name(name), avro)
}

/// Escapes what Avro does not allow in a name, as Java's `AvroSchemaUtil` does.
fn avro_name(name: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.char_indices().map(escape).collect()
}
