//! One version of a table: immutable, and holding no `Io`, so that calls can share it.

use std::any::Any;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use serde::Serialize;

use super::{At, CommitNote};
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::Io;
use crate::model::{Bounds, ColumnBounds, PartitionField, PartitionSpec, Schema, Slice, SortKey, Value};

/// Text by name, such as a table's properties.
pub type Properties = BTreeMap<String, String>;

/// All that a table's owner declares.
#[derive(Clone, Default, PartialEq)]
pub struct Definition {
    pub schema: Rc<Schema>,
    pub spec: PartitionSpec,
    pub sort: Vec<SortKey>,
    /// Field ids.
    pub primary_key: Vec<i32>,
    /// The field whose greatest value wins an upsert that names no other.
    pub order_by: Option<i32>,
    pub properties: Properties,
}

/// What every format says of a snapshot, without a request.
#[derive(Clone, Default)]
pub struct SnapshotInfo {
    /// The folder that holds the table.
    pub root: String,
    /// `None` for a table that has had no commit.
    pub version: Option<String>,
    pub definition: Definition,
    /// Files written under one value may be committed under that value only. It covers the table's
    /// identity, schema, partitioning, protocol, constraints and vacuum fence.
    #[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writes ask for it"))]
    pub write_rules: String,
    /// The size that data files aim at.
    pub target_file_size: u64,
    /// How long the table keeps old versions, by its own properties or its format's default.
    #[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writes ask for it"))]
    pub retention_ms: i64,
    /// Whether the table publishes a copy of its metadata in another format at the same root.
    pub mirrored: bool,
    #[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writes ask for it"))]
    pub keys: KeyRules,
}

/// What a format adds to the meaning of an upsert on the table's primary key.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writes ask for it"))]
pub struct KeyRules {
    pub scope: KeyScope,
    /// A boolean field. A new row in which it is true deletes its key and is not stored.
    pub delete_marker: Option<i32>,
}

/// Where a primary key identifies one row.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeyScope {
    /// In the whole table. A new row replaces every stored row that has its key.
    #[default]
    Table,
    /// In the whole table by the table's intent, though other writers may have put one key into several
    /// partitions. A new row replaces the row of its own partition. Failing that it moves the key's only row.
    PartitionFirst,
    /// In one partition. The same key in another partition is another row, unless the caller names the
    /// key with `on`, which gives [`KeyScope::PartitionFirst`].
    Partition,
}

/// What a plan is asked for.
#[derive(Clone, Default)]
pub struct Selection {
    /// Bound to this snapshot's schema. Give each slice the bounds of its `columns()`.
    pub predicate: Rc<Predicate>,
    /// Gives every slice, to show why it would be skipped.
    pub keep_all: bool,
    /// Leaves out the logs of a Hudi merge-on-read table.
    pub base_files_only: bool,
    /// The caller may stop after the first few slices, so fetch metadata in growing waves.
    pub expect_few: bool,
    /// An upsert's keys, for a format with a key index. The predicate already bounds them.
    pub keys: Option<Rc<Keys>>,
}

/// The keys that an upsert looks for.
pub struct Keys {
    /// The ids of the key's fields.
    pub fields: Vec<i32>,
    /// For each key, a value for each field.
    pub tuples: Vec<Vec<Value>>,
}

impl Selection {
    /// Whether rows with these column bounds and partition bounds can match.
    pub fn may_match(&self, columns: &ColumnBounds, spec: &[PartitionField], results: &[Bounds]) -> bool {
        self.keep_all || self.predicate.judge(columns, spec, results).may_match()
    }

    /// Whether a plan gives this slice.
    pub fn keeps(&self, slice: &Slice) -> bool {
        self.keep_all || self.predicate.judge_slice(slice).may_match()
    }
}

/// One commit.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HistoryEntry {
    /// The Delta version, Iceberg snapshot id or Hudi instant.
    pub version: String,
    /// Milliseconds since 1970.
    pub timestamp: i64,
    /// In the format's own words.
    pub operation: String,
    /// Likewise.
    #[cfg_attr(test, ts(type = "Map<string, string>"))]
    pub summary: Properties,
    /// What the writer gave as its `message`.
    pub message: Option<String>,
    /// What it gave as its `metadata`.
    #[cfg_attr(test, ts(type = "Map<string, string>"))]
    pub metadata: Properties,
}

impl HistoryEntry {
    /// Moves the commit's [`CommitNote`], if `summary` has one, to fields of its own.
    pub(crate) fn new(version: String, timestamp: i64, operation: String, mut summary: Properties) -> HistoryEntry {
        let CommitNote { message, metadata } = CommitNote::take_from(&mut summary);
        HistoryEntry { version, timestamp, operation, summary, message, metadata }
    }
}

/// A named version.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RefInfo {
    /// For a clone, its location.
    pub name: String,
    /// What it is.
    #[serde(rename = "type")]
    pub kind: RefKind,
    /// The version that it names.
    pub version: String,
}

/// The ways in which a version is named, and so kept from a vacuum.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum RefKind {
    /// An Iceberg branch.
    Branch,
    /// An Iceberg tag.
    Tag,
    /// A Hudi savepoint.
    Savepoint,
    /// A shallow clone of a Delta table.
    Clone,
}

/// What one commit did to the rows, in slices that this snapshot's schema can read.
#[derive(Default)]
pub struct CommitFiles {
    pub version: String,
    pub timestamp_ms: i64,
    /// Change files. Where there are any, they tell the whole story.
    pub recorded: Vec<Slice>,
    /// As they were before the commit, overlays included. A file whose overlays changed is in both lists.
    pub removed: Vec<Slice>,
    /// As they are after it.
    pub added: Vec<Slice>,
    /// Whether, files in both lists aside, the rows are changes as they stand, with no copies to cancel.
    pub verbatim: bool,
    /// Top-level fields that identify a row, hidden ones too, so that a delete and an insert pair up
    /// as an update.
    pub identity: Vec<i32>,
}

/// One version of a table, in any format.
#[async_trait(?Send)]
pub trait Snapshot: Any {
    /// What is known without a request.
    fn info(&self) -> &SnapshotInfo;

    /// Text without secrets from which [`At::Pinned`] loads this very snapshot again.
    fn pin(&self) -> String;

    /// Roughly the memory that the snapshot holds.
    fn memory_size(&self) -> usize;

    /// The newest version on this snapshot's branch, fetching only what is new. When nothing is,
    /// it takes one round trip.
    async fn refresh(self: Rc<Self>, io: &Io) -> Result<Rc<dyn Snapshot>>;

    /// Another version of the same table.
    async fn at(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<dyn Snapshot>>;

    /// From this version back.
    async fn history(&self, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>>;

    /// The version that `version` of the history was committed on, even if that has expired. `None` for the
    /// first version, and where the format keeps no record of it.
    fn predecessor(&self, _version: &str) -> Option<String> {
        None
    }

    /// The live slices that `selection` keeps, in an order that is the same each time. Files that it
    /// skips are counted in `io.metrics().files_skipped`.
    fn plan(self: Rc<Self>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>>;

    /// The exact number of rows, where that is known for less than a plan costs.
    async fn row_count(&self, _io: &Io) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The commits from `from` to `to` or to this version, both included, oldest first. Commits that
    /// only moved rows are left out. One of very many files may come in parts, if no row of it needs another's file.
    fn commits(
        self: Rc<Self>,
        io: Io,
        from: String,
        to: Option<String>,
    ) -> LocalBoxStream<'static, Result<CommitFiles>>;

    /// The named versions.
    async fn refs(&self, _io: &Io) -> Result<Vec<RefInfo>> {
        Ok(Vec::new())
    }

    /// The newest version that this application has committed.
    #[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writes ask for it"))]
    async fn app_version(&self, io: &Io, app_id: &str) -> Result<Option<i64>>;
}

#[cfg(feature = "write")]
impl dyn Snapshot {
    /// The format's own type.
    pub fn downcast<T: Snapshot>(self: &Rc<Self>) -> Result<Rc<T>> {
        let any: Rc<dyn Any> = self.clone();
        any.downcast().map_err(|_| crate::err!(InvalidArgument, "the two tables are of different formats"))
    }
}
