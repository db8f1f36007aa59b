//! One table metadata file ("Table Metadata Fields" in the specification).
//!
//! Members that we do not know are kept, so that a commit writes them back as they were.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bytes::Bytes;
use serde_json::Value as Json;

use super::history::Run;
use super::json;
use super::snapshot::{Snapshot, SnapshotId, SnapshotLogEntry, SnapshotRef};
use crate::error::{Error, Result};
use crate::format::Properties;
use crate::io::path;
use crate::{bail, err};

/// The highest `format-version` that we read and write.
pub const NEWEST_FORMAT: u32 = 3;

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
    /// Holding them lets other metadata share the text of these snapshots.
    pub snapshot_runs: Vec<Rc<Run>>,
    /// Whether `snapshots` and `snapshot_log` were too long to keep, so that one that is missing may not have expired.
    pub has_partial_history: bool,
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

/// An earlier metadata file of the table.
pub struct MetadataLogEntry<'a> {
    /// Its `last-updated-ms`.
    pub timestamp_ms: i64,
    /// As recorded.
    pub path: &'a str,
}

impl TableMetadata {
    /// For a call that needs more of a partial history than is kept.
    pub fn history_too_long(&self, action: &str) -> Error {
        err!(
            Limit,
            "{} has too many snapshots to {action} within the memory budget. Raise it with \
             configure({{ memoryBudget }}), open the table again, and expire old snapshots with vacuum",
            self.path
        )
    }

    /// A commit writes every snapshot back, and a vacuum keeps the files of every one.
    #[cfg(feature = "write")]
    pub fn require_whole_history(&self) -> Result<()> {
        if self.has_partial_history { Err(self.history_too_long("change the table")) } else { Ok(()) }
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
        let snapshots = self.snapshots.iter().map(|snapshot| snapshot.memory_size()).sum::<usize>()
            + self.snapshot_runs.iter().map(|run| run.text_size()).sum::<usize>()
            + self.snapshot_log.len() * size_of::<SnapshotLogEntry>();
        let schemas: usize = self.schemas.iter().map(|schema| schema.text.len()).sum();
        let unknown: usize = self.unknown_members.iter().map(|(_, text)| text.len()).sum();
        let properties: usize = self.properties.iter().map(|(key, value)| key.len() + value.len() + 48).sum();
        let trees = self.specs.len() + self.sort_orders.len() + self.metadata_log.len() + self.statistics.len();
        snapshots + schemas + unknown + properties + 1024 * (trees + 1)
    }
}
