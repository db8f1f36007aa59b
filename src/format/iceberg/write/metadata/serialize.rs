//! Table metadata and its parts as JSON (appendix C of the specification).

use std::rc::Rc;

use serde_json::{Value as Json, json};

use crate::format::iceberg::metadata::schema::{self, SIMPLE_TYPES};
use crate::format::iceberg::metadata::snapshot::{MAIN, Snapshot, SnapshotLogEntry, SnapshotRef, TextReader};
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::model::{Field, PartitionField, Schema, SortKey, Transform, Type};

/// The elements of a long list that are written at a time.
const ELEMENTS_AT_ONCE: usize = 256;

/// The most that an element of `snapshot-log` takes, with a date and an id of 20 characters each.
const LOG_ENTRY_BYTES: usize = 72;

impl TableMetadata {
    /// The JSON of a metadata file of format version 2 or 3, in short pieces.
    pub fn text_pieces(&self) -> impl Iterator<Item = String> {
        let snapshots = |snapshots: &[Rc<Snapshot>]| {
            let mut texts = TextReader::default();
            snapshots.iter().map(|snapshot| texts.text_of(snapshot).to_owned()).collect::<Vec<_>>().join(",")
        };
        let log = |entries: &[SnapshotLogEntry]| {
            let text = |SnapshotLogEntry { timestamp_ms, snapshot_id }: &SnapshotLogEntry| {
                format!("{{\"timestamp-ms\":{timestamp_ms},\"snapshot-id\":{snapshot_id}}}")
            };
            entries.iter().map(text).collect::<Vec<_>>().join(",")
        };
        let after_comma = |(index, piece): (usize, String)| if index == 0 { piece } else { format!(",{piece}") };

        [self.text_before_history(), ",\"snapshots\":[".to_owned()]
            .into_iter()
            .chain(self.snapshots.chunks(ELEMENTS_AT_ONCE).map(snapshots).enumerate().map(after_comma))
            .chain(["],\"snapshot-log\":[".to_owned()])
            .chain(self.snapshot_log.chunks(ELEMENTS_AT_ONCE).map(log).enumerate().map(after_comma))
            .chain(["]}".to_owned()])
    }

    /// The length of all [`TableMetadata::text_pieces`], or a little more.
    pub fn text_length(&self) -> usize {
        let snapshots: usize = self.snapshots.iter().map(|snapshot| snapshot.text_length() + 1).sum();
        self.text_before_history().len() + snapshots + (self.snapshot_log.len() + 1) * LOG_ENTRY_BYTES
    }

    /// All of the JSON.
    #[cfg(test)]
    pub fn to_text(&self) -> String {
        self.text_pieces().collect()
    }

    /// The large members are joined as text, and the UUID comes early enough to be in [`TableMetadata::first_bytes`].
    fn text_before_history(&self) -> String {
        let mut text = format!("{{\"format-version\":{},\"table-uuid\":{}", self.format_version, json!(self.uuid));
        let mut add = |key: &str, member: &str| text.extend([",", &json!(key).to_string(), ":", member]);

        for (key, member) in self.plain_members().as_object().into_iter().flatten() {
            add(key, &member.to_string());
        }
        for (key, member) in &self.unknown_members {
            add(key, member);
        }

        let schemas: Vec<&str> = self.schemas.iter().map(|schema| &*schema.text).collect();
        add("schemas", &format!("[{}]", schemas.join(",")));
        text
    }

    /// The members that are small enough to build as a tree.
    fn plain_members(&self) -> Json {
        let refs: serde_json::Map<_, _> = self.refs.iter().map(|(name, to)| (name.clone(), to.json())).collect();
        let mut plain = json!({
            "location": self.location,
            "last-sequence-number": self.last_sequence_number,
            "last-updated-ms": self.last_updated_ms,
            "last-column-id": self.last_column_id,
            "last-partition-id": self.last_partition_id,
            "current-schema-id": self.schema_id,
            "partition-specs": self.specs,
            "default-spec-id": self.spec_id,
            "sort-orders": self.sort_orders,
            "default-sort-order-id": self.sort_order_id,
            "properties": self.properties,
            "refs": refs,
            "metadata-log": self.metadata_log,
            "statistics": self.statistics,
            "partition-statistics": self.partition_statistics,
        });

        if self.format_version >= 3 {
            plain["next-row-id"] = self.next_row_id.into();
        }
        match self.head(MAIN) {
            Some(current) => plain["current-snapshot-id"] = json!(current),
            // Older readers need the member ("Assignment of Snapshot IDs and `current-snapshot-id`").
            None if self.format_version < 3 => plain["current-snapshot-id"] = (-1).into(),
            None => {}
        }
        plain
    }
}

impl SnapshotRef {
    /// As a value of `refs`.
    pub fn json(&self) -> Json {
        let mut json = Json::Object(self.retention.clone());
        json["snapshot-id"] = json!(self.snapshot_id);
        json["type"] = if self.is_branch { "branch" } else { "tag" }.into();
        json
    }
}

/// A schema without its hidden columns, and without a `schema-id`.
pub fn schema_to_json(schema: &Schema, identifier_ids: &[i32]) -> Json {
    let mut json = struct_to_json(&schema.fields);
    if !identifier_ids.is_empty() {
        json["identifier-field-ids"] = json!(identifier_ids);
    }
    json
}

/// One of the table's schemas as we would write it, so that it compares equal however another writer spelt it.
pub fn normalized_schema(metadata: &TableMetadata, id: i32) -> Option<Json> {
    let loaded = schema::load(metadata, id).ok()?;
    Some(schema_to_json(&loaded.schema, &loaded.identifier_ids))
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

/// One field of a partition spec.
pub fn partition_field_to_json(field: &PartitionField, id: i32) -> Json {
    let transform = transform_name(&field.transform);
    json!({ "name": field.name, "transform": transform, "source-id": field.source, "field-id": id })
}

/// One field of a sort order.
pub fn sort_key_to_json(key: &SortKey) -> Json {
    json!({
        "transform": transform_name(&key.transform),
        "source-id": key.source,
        "direction": if key.descending { "desc" } else { "asc" },
        "null-order": if key.nulls_first { "nulls-first" } else { "nulls-last" },
    })
}

fn transform_name(transform: &Transform) -> String {
    match transform {
        Transform::Bucket(size) | Transform::Truncate(size) => format!("{}[{size}]", transform.name()),
        _ => transform.name().to_owned(),
    }
}
