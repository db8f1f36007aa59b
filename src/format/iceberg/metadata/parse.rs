//! Reads a table metadata file as it arrives.
//!
//! Format version 1 is brought into the shape of the later ones ("Version 2" in appendix E of the specification).

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::cursor::Cursor;
use super::history::{Focus, HistoryBuilder};
use super::json::{self, required};
use super::partition::FIRST_PARTITION_ID;
use super::parts::FileParts;
use super::snapshot::{MAIN, SnapshotRef, parse_snapshot_id};
use super::table_metadata::{NEWEST_FORMAT, SchemaText, TableMetadata};
use crate::bail;
use crate::codec::json::tree_bytes;
use crate::error::{Context, Result};
use crate::io::{Io, Reservation, Share};

const WHAT: &str = "the table's metadata";

/// A shorter piece is parsed without being weighed first.
const SMALL_PIECE_BYTES: usize = 16 << 10;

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

/// The part of the budget that one document takes while it is read.
pub struct Allowance {
    held: Reservation,
    /// For the document's bytes as stored, and for all that is kept of it but its history.
    used: usize,
}

impl Allowance {
    /// Waits for all that the document is likely to need, as readers that grew side by side could block each other.
    pub async fn for_file(io: &Io, file: &FileParts) -> Result<Allowance> {
        let history = io.share(Share::SnapshotHistory).min((file.size / 2) as usize);
        Ok(Allowance { held: io.reserve(file.held_bytes + history, WHAT).await?, used: file.held_bytes })
    }

    /// Charges `bytes` that are kept.
    fn keep(&mut self, bytes: usize) -> Result<()> {
        self.used = self.used.saturating_add(bytes);
        self.cover(0)
    }

    /// Makes sure of room for `bytes` beside what is kept.
    fn cover(&mut self, bytes: usize) -> Result<()> {
        self.held.resize(self.held.bytes().max(self.used.saturating_add(bytes)))
    }
}

/// The memory of a piece that is parsed now and then, where that is worth counting.
fn passing_tree_bytes(text: &str) -> usize {
    if text.len() > SMALL_PIECE_BYTES { tree_bytes(text.as_bytes()) } else { 0 }
}

impl TableMetadata {
    /// Reads the file at `path`, which may be gzipped whatever its name.
    pub async fn read(io: &Io, path: &str, file: FileParts, focus: Focus) -> Result<Rc<TableMetadata>> {
        let read = async {
            let mut allowance = Allowance::for_file(io, &file).await?;
            let mut cursor = Cursor::new(io, file.parts).await?;
            let metadata = TableMetadata::parse(io, &mut cursor, &mut allowance, focus).await?;
            cursor.finish().await?;
            Result::<_>::Ok(TableMetadata { path: path.to_owned(), first_bytes: cursor.first_bytes, ..metadata })
        };
        read.await.map(Rc::new).within(path)
    }

    /// Reads the object that `cursor` is at, in a file or in a catalog's reply. The result has no `path` yet.
    pub async fn parse(
        io: &Io,
        cursor: &mut Cursor<'_>,
        allowance: &mut Allowance,
        focus: Focus,
    ) -> Result<TableMetadata> {
        let mut plain = json!({});
        let mut schemas = Vec::new();
        let mut unknown_members = BTreeMap::new();
        let mut history = HistoryBuilder::new(io, focus);

        cursor.enter_object().await?;
        while let Some(key) = cursor.next_key().await? {
            match key.as_str() {
                "schemas" => {
                    let mut add = |text: &str| {
                        allowance.keep(text.len() + size_of::<SchemaText>())?;
                        allowance.cover(passing_tree_bytes(text))?;
                        let id = json::members(text)?.get("schema-id").and_then(|id| id.get().parse().ok());
                        schemas.push(SchemaText { id: id.unwrap_or(0), text: text.into() });
                        Ok(())
                    };
                    cursor.each_element(&mut add).await?;
                }
                "snapshots" | "snapshot-log" => {
                    let mut add = |text: &str| {
                        allowance.cover(history.memory_size().saturating_add(passing_tree_bytes(text)))?;
                        if key == "snapshots" { history.add_snapshot(text) } else { history.add_log_entry(text) }
                    };
                    cursor.each_element(&mut add).await?;
                }
                name if PLAIN_MEMBERS.contains(&name) => {
                    let text = cursor.value().await?;
                    allowance.keep(tree_bytes(text.as_bytes()))?;
                    plain[name] = json::parse(text)?;
                }
                _ => {
                    let text = cursor.value().await?;
                    allowance.keep(key.len() + text.len() + 64)?;
                    unknown_members.insert(key, Rc::<str>::from(text));
                }
            }
        }

        let metadata = TableMetadata::from_plain(&plain)?;
        // Format version 1 may have a single `schema` in place of the list.
        if plain["schema"].is_object() && schemas.is_empty() {
            plain["schema"]["schema-id"] = metadata.schema_id.into();
            schemas.push(SchemaText { id: metadata.schema_id, text: plain["schema"].to_string().into() });
        }

        let history = history.finish()?;
        // New rows under a number that was used before would be hidden by older deletes.
        let sequence_numbers = history.snapshots.iter().map(|snapshot| snapshot.sequence_number);
        Ok(TableMetadata {
            last_sequence_number: sequence_numbers.fold(metadata.last_sequence_number, i64::max),
            schemas,
            snapshots: history.snapshots,
            snapshot_runs: history.runs,
            snapshot_log: history.log,
            has_partial_history: history.is_partial,
            unknown_members: unknown_members.into_iter().collect(),
            ..metadata
        })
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
