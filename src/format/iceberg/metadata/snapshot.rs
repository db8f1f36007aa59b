//! Snapshots, and the branches and tags that name them ("Snapshots" and "Snapshot References" in the specification).

use std::rc::Rc;

use serde_json::Value as Json;

use super::json::{self, required};
use super::properties::REPLACED_HEAD;
use crate::error::Result;
use crate::format::Properties;

/// The branch that `current-snapshot-id` follows.
pub const MAIN: &str = "main";

/// Wider than the specification's `long`, as some writers use all 64 bits without a sign.
pub type SnapshotId = i128;

/// `None` also for -1, which Java writes for "no snapshot" ("Assignment of Snapshot IDs and `current-snapshot-id`").
pub fn parse_snapshot_id(json: &Json) -> Option<SnapshotId> {
    json.as_number()?.as_i128().filter(|id| *id != -1)
}

/// The table's files at one commit. A table has thousands, so only what searches need is kept parsed.
pub struct Snapshot {
    pub id: SnapshotId,
    /// The head of the branch before this snapshot. It is the parent, except after a restore.
    pub previous: Option<SnapshotId>,
    /// Zero in format version 1.
    pub sequence_number: i64,
    /// By the writer's clock.
    pub timestamp_ms: i64,
    /// Its JSON as it was read, which is written back unchanged.
    pub text: Box<str>,
}

impl Snapshot {
    /// Parses one element of `snapshots`.
    pub fn parse(text: &str) -> Result<Rc<Snapshot>> {
        let json = json::parse(text)?;
        let parent = parse_snapshot_id(&json["parent-snapshot-id"]);
        let replaced_head = json["summary"][REPLACED_HEAD].as_str().and_then(|id| id.parse().ok());

        Ok(Rc::new(Snapshot {
            id: required(&json, "snapshot-id", parse_snapshot_id)?,
            previous: replaced_head.or(parent),
            sequence_number: json["sequence-number"].as_i64().unwrap_or(0),
            timestamp_ms: required(&json, "timestamp-ms", Json::as_i64)?,
            text: text.into(),
        }))
    }

    /// All its members, parsed anew at each call.
    pub fn json(&self) -> Json {
        json::parse(&self.text).unwrap_or_default()
    }

    /// The recorded path of its manifest list. Format version 1 may name its manifests without one.
    pub fn manifest_list(&self) -> Option<String> {
        self.json()["manifest-list"].as_str().map(str::to_owned)
    }

    /// Its `operation`, and the figures that its writer recorded.
    pub fn summary(&self) -> Properties {
        json::strings(&self.json()["summary"])
    }
}

/// A branch or a tag.
#[derive(Clone)]
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers read some of the fields"))]
pub struct SnapshotRef {
    pub snapshot_id: SnapshotId,
    pub is_branch: bool,
    /// Its other members, such as `max-ref-age-ms`.
    pub retention: serde_json::Map<String, Json>,
}

impl SnapshotRef {
    /// A ref with no retention settings of its own.
    pub fn new(snapshot_id: SnapshotId, is_branch: bool) -> SnapshotRef {
        SnapshotRef { snapshot_id, is_branch, retention: serde_json::Map::new() }
    }

    /// Parses one value of `refs`.
    pub fn parse(json: &Json) -> Result<SnapshotRef> {
        let mut retention = json.as_object().cloned().unwrap_or_default();
        retention.retain(|key, value| key != "snapshot-id" && key != "type" && !value.is_null());

        Ok(SnapshotRef {
            snapshot_id: required(json, "snapshot-id", parse_snapshot_id)?,
            is_branch: !json::is_word(&json["type"], "tag"),
            retention,
        })
    }
}
