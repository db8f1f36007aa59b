//! One table metadata file ("Table Metadata Fields" in the specification).
//!
//! Format version 1 is brought into the shape of the later ones as it is read ("Version 2" in appendix E). Members
//! that we do not know are kept, so that a commit writes them back as they were.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::json::{self, required};
use super::partition::FIRST_PARTITION_ID;
use super::snapshot::{MAIN, Snapshot, SnapshotId, SnapshotRef, parse_snapshot_id};
use crate::codec::compression::Codec;
use crate::error::{Context, Result};
use crate::format::Properties;
use crate::io::{Io, Share, path};
use crate::{bail, err};

/// The highest `format-version` that we read and write.
pub const NEWEST_FORMAT: u32 = 3;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Enough to hold the table's UUID, wherever a known writer puts it.
const FIRST_BYTES: usize = 512;

/// The contents of a metadata file, and where they came from.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers read some of the fields"))]
pub struct TableMetadata {
    /// Where the file is.
    pub path: String,
    /// Its first bytes as stored, to tell later whether it is still there.
    pub first_bytes: Bytes,

    pub format_version: u32,
    /// Empty in some tables of format version 1.
    pub uuid: String,
    /// The root as the table records it, which need not be where it was opened.
    pub location: String,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub last_partition_id: i32,
    pub next_row_id: i64,

    /// Oldest first.
    pub schemas: Vec<SchemaText>,
    /// `current-schema-id`.
    pub schema_id: i32,
    pub specs: Vec<Json>,
    /// `default-spec-id`.
    pub spec_id: i32,
    pub sort_orders: Vec<Json>,
    /// `default-sort-order-id`.
    pub sort_order_id: i32,
    pub properties: Properties,

    pub snapshots: Vec<Rc<Snapshot>>,
    /// It has `main` whenever there is a `current-snapshot-id`.
    pub refs: BTreeMap<String, SnapshotRef>,
    /// When each snapshot became the head of `main`, oldest first.
    pub snapshot_log: Vec<SnapshotLogEntry>,
    pub metadata_log: Vec<Json>,
    pub statistics: Vec<Json>,
    pub partition_statistics: Vec<Json>,
    /// The names and JSON text of all other members.
    pub unknown_members: Vec<(String, Rc<str>)>,
}

/// A schema that has not been parsed.
#[derive(Clone)]
pub struct SchemaText {
    pub id: i32,
    pub text: Rc<str>,
}

/// When a snapshot became the head of a branch, by its writer's clock.
#[derive(Clone, Copy)]
pub struct SnapshotLogEntry {
    pub timestamp_ms: i64,
    pub snapshot_id: SnapshotId,
}

/// An earlier metadata file of the table.
pub struct MetadataLogEntry<'a> {
    /// Its `last-updated-ms`.
    pub timestamp_ms: i64,
    /// As recorded.
    pub path: &'a str,
}

/// The members that are small enough to parse at once.
const PLAIN_MEMBERS: [&str; 21] = [
    "format-version",
    "table-uuid",
    "location",
    "last-sequence-number",
    "last-updated-ms",
    "last-column-id",
    "last-partition-id",
    "next-row-id",
    "schema",
    "current-schema-id",
    "partition-spec",
    "partition-specs",
    "default-spec-id",
    "sort-orders",
    "default-sort-order-id",
    "properties",
    "current-snapshot-id",
    "refs",
    "metadata-log",
    "statistics",
    "partition-statistics",
];

impl TableMetadata {
    /// Decodes the file at `path`, which may be gzipped whatever its name.
    pub fn decode(io: &Io, path: &str, stored: &[u8]) -> Result<TableMetadata> {
        let mut inflated = Vec::new();
        if stored.starts_with(&GZIP_MAGIC) {
            Codec::Gzip.decompress_up_to(stored, io.share(Share::InflatedMetadata), &mut inflated).within(path)?;
        }
        let bytes = if inflated.is_empty() { stored } else { &inflated };
        let text = str::from_utf8(bytes).map_err(|_| err!(Corrupt, "{path} is not UTF-8 text"))?;

        let mut metadata = TableMetadata::parse(io, text.trim_start_matches('\u{feff}')).within(path)?;
        metadata.stored_at(path, stored);
        Ok(metadata)
    }

    /// Notes the file that holds this metadata.
    pub fn stored_at(&mut self, path: &str, stored: &[u8]) {
        self.path = path.to_owned();
        self.first_bytes = Bytes::copy_from_slice(&stored[..stored.len().min(FIRST_BYTES)]);
    }

    /// Parses the JSON of a file or of a catalog's reply. The result has no `path` yet.
    pub fn parse(io: &Io, text: &str) -> Result<TableMetadata> {
        let mut held = io.reservation("the table's metadata");
        held.grow(text.len().saturating_mul(2))?;

        let mut members = json::members(text)?;
        let mut plain = json!({});
        for key in PLAIN_MEMBERS {
            if let Some(member) = members.remove(key) {
                plain[key] = json::parse(member.get())?;
            }
        }
        let mut metadata = TableMetadata::from_plain(&plain)?;

        for schema in json::elements(members.remove("schemas"))? {
            let id = json::members(schema.get())?.get("schema-id").and_then(|id| id.get().parse().ok());
            metadata.schemas.push(SchemaText { id: id.unwrap_or(0), text: schema.get().into() });
        }
        // Format version 1 may have a single `schema` in place of the list.
        if plain["schema"].is_object() && metadata.schemas.is_empty() {
            plain["schema"]["schema-id"] = metadata.schema_id.into();
            metadata.schemas.push(SchemaText { id: metadata.schema_id, text: plain["schema"].to_string().into() });
        }

        for snapshot in json::elements(members.remove("snapshots"))? {
            let snapshot = Snapshot::parse(snapshot.get())?;
            // New rows under a number that was used before would be hidden by older deletes.
            metadata.last_sequence_number = metadata.last_sequence_number.max(snapshot.sequence_number);
            metadata.snapshots.push(snapshot);
        }

        for entry in json::elements(members.remove("snapshot-log"))? {
            let entry = json::parse(entry.get())?;
            if let Some(timestamp_ms) = entry["timestamp-ms"].as_i64()
                && let Some(snapshot_id) = parse_snapshot_id(&entry["snapshot-id"])
            {
                metadata.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
            }
        }

        metadata.unknown_members = members.into_iter().map(|(key, member)| (key, member.get().into())).collect();
        Ok(metadata)
    }

    /// Reads the [`PLAIN_MEMBERS`].
    fn from_plain(plain: &Json) -> Result<TableMetadata> {
        let format_version = match required(plain, "format-version", Json::as_u64)? {
            known @ 1.. if known <= NEWEST_FORMAT.into() => known as u32,
            other => bail!(Unsupported, "Iceberg format version {other} is not supported; 1 to {NEWEST_FORMAT} are"),
        };
        let int = |key: &str| json::int(&plain[key]).unwrap_or(0);
        let long = |key: &str| plain[key].as_i64().unwrap_or(0);
        let list = |key: &str| json::list(&plain[key]).to_vec();

        // Format version 1 may have a single `partition-spec` in place of the list, and no sort order.
        let mut specs = list("partition-specs");
        if specs.is_empty() {
            specs.push(json!({ "spec-id": int("default-spec-id"), "fields": json::list(&plain["partition-spec"]) }));
        }
        let mut sort_orders = list("sort-orders");
        if sort_orders.is_empty() {
            sort_orders.push(json!({ "order-id": 0, "fields": [] }));
        }

        // pyiceberg takes a spec without an id for the first.
        for spec in specs.iter_mut().filter_map(Json::as_object_mut) {
            spec.entry("spec-id").or_insert(0.into());
        }
        let last_partition_id = number_partition_fields(&mut specs).max(int("last-partition-id"));

        let refs = parse_refs(plain)?;
        let schema_id = json::int(&plain["current-schema-id"]).or(json::int(&plain["schema"]["schema-id"]));
        Ok(TableMetadata {
            format_version,
            uuid: plain["table-uuid"].as_str().unwrap_or_default().to_owned(),
            location: required(plain, "location", Json::as_str)?.to_owned(),
            last_sequence_number: long("last-sequence-number"),
            last_updated_ms: long("last-updated-ms"),
            last_column_id: required(plain, "last-column-id", json::int)?,
            last_partition_id,
            next_row_id: long("next-row-id"),
            schema_id: schema_id.unwrap_or(0),
            specs,
            spec_id: int("default-spec-id"),
            sort_orders,
            sort_order_id: int("default-sort-order-id"),
            properties: json::strings(&plain["properties"]),
            refs,
            metadata_log: list("metadata-log"),
            statistics: list("statistics"),
            partition_statistics: list("partition-statistics"),
            ..TableMetadata::default()
        })
    }

    /// The JSON of one of the schemas.
    pub fn schema_text(&self, id: i32) -> Result<&str> {
        match self.schemas.iter().find(|schema| schema.id == id) {
            Some(schema) => Ok(&schema.text),
            None => bail!(Corrupt, "{} has no schema {id}", self.path),
        }
    }

    /// The fields of a partition spec.
    pub fn spec(&self, id: i32) -> Result<&[Json]> {
        match self.specs.iter().find(|spec| spec["spec-id"] == id) {
            Some(spec) => Ok(json::list(&spec["fields"])),
            None => bail!(Corrupt, "{} has no spec {id}", self.path),
        }
    }

    /// The fields of the default sort order.
    pub fn sort_order(&self) -> &[Json] {
        let found = self.sort_orders.iter().find(|order| order["order-id"] == self.sort_order_id);
        found.map_or(&[], |order| json::list(&order["fields"]))
    }

    /// The snapshot that a branch or a tag is at.
    pub fn head(&self, name: &str) -> Option<SnapshotId> {
        self.refs.get(name).map(|to| to.snapshot_id)
    }

    /// The snapshot with this id, unless it has expired.
    pub fn snapshot(&self, id: SnapshotId) -> Option<&Rc<Snapshot>> {
        self.snapshots.iter().rev().find(|snapshot| snapshot.id == id)
    }

    /// A snapshot and those before it on its branch, newest first, as far as they have not expired.
    pub fn ancestors(&self, from: Option<SnapshotId>) -> Vec<&Rc<Snapshot>> {
        // Taking each out as it is reached ends a cycle.
        let mut unvisited: HashMap<_, _> = self.snapshots.iter().map(|snapshot| (snapshot.id, snapshot)).collect();
        let first = from.and_then(|id| unvisited.remove(&id));
        std::iter::successors(first, |snapshot| unvisited.remove(&snapshot.previous?)).collect()
    }

    /// The metadata files before this one, oldest first.
    pub fn logged_files(&self) -> impl DoubleEndedIterator<Item = MetadataLogEntry<'_>> {
        self.metadata_log.iter().filter_map(|entry| {
            let timestamp_ms = entry["timestamp-ms"].as_i64().unwrap_or(0);
            Some(MetadataLogEntry { timestamp_ms, path: entry["metadata-file"].as_str()? })
        })
    }

    /// Whether the metadata log has a file of this name, in any folder.
    pub fn has_logged(&self, file: &str) -> bool {
        self.logged_files().any(|logged| path::name(logged.path) == path::name(file))
    }

    /// Whether this is metadata of the same table as `earlier`, and not of one that took its place.
    pub fn continues(&self, earlier: &TableMetadata) -> bool {
        if !earlier.uuid.is_empty() {
            return self.uuid == earlier.uuid;
        }

        // Format version 1 does not require a UUID, so look for a shared history.
        self.last_updated_ms == earlier.last_updated_ms
            || self.logged_files().any(|logged| logged.timestamp_ms == earlier.last_updated_ms)
            || earlier.snapshots.last().is_some_and(|snapshot| self.snapshot(snapshot.id).is_some())
    }

    /// A table property.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// A property that is a count, a size or a duration. `None` if it is negative or not a number.
    pub fn long_property(&self, key: &str) -> Option<i64> {
        self.property(key)?.trim().parse().ok().filter(|amount| *amount >= 0)
    }

    /// A property that is a flag. As for Java's `Boolean.parseBoolean`, any text but `true` is false.
    #[cfg(feature = "write")]
    pub fn bool_property(&self, key: &str, default: bool) -> bool {
        self.property(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    /// An estimate of the bytes that it holds.
    pub fn memory_size(&self) -> usize {
        let snapshots: usize =
            self.snapshots.iter().map(|snapshot| snapshot.text.len() + size_of::<Snapshot>() + 32).sum();
        let schemas: usize = self.schemas.iter().map(|schema| schema.text.len()).sum();
        let unknown: usize = self.unknown_members.iter().map(|(_, text)| text.len()).sum();
        let properties: usize = self.properties.iter().map(|(key, value)| key.len() + value.len() + 48).sum();
        let trees = self.specs.len() + self.sort_orders.len() + self.metadata_log.len() + self.statistics.len();
        snapshots + schemas + unknown + properties + 1024 * (trees + 1)
    }
}

/// Gives an id to each partition field that has none, and returns the greatest id. Format version 1 left them
/// implicit: each spec counted from 1000 ("Partition Evolution").
fn number_partition_fields(specs: &mut [Json]) -> i32 {
    let mut last = FIRST_PARTITION_ID - 1;
    for spec in specs {
        let Some(fields) = spec.get_mut("fields").and_then(Json::as_array_mut) else { continue };
        for (field, implicit) in fields.iter_mut().filter_map(Json::as_object_mut).zip(FIRST_PARTITION_ID..) {
            let id = field.entry("field-id").or_insert(implicit.into());
            last = last.max(json::int(id).unwrap_or(0));
        }
    }
    last
}

/// There is always a `main` at `current-snapshot-id`, even if `refs` is missing ("Table Metadata Fields").
fn parse_refs(plain: &Json) -> Result<BTreeMap<String, SnapshotRef>> {
    let mut refs = BTreeMap::new();
    for (name, json) in plain["refs"].as_object().into_iter().flatten() {
        refs.insert(name.clone(), SnapshotRef::parse(json)?);
    }
    if let Some(current) = parse_snapshot_id(&plain["current-snapshot-id"]) {
        let main = refs.entry(MAIN.to_owned()).or_insert(SnapshotRef::new(current, true));
        main.snapshot_id = current;
    }
    Ok(refs)
}
