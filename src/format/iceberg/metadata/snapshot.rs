//! Snapshots, and the branches and tags that name them ("Snapshots" and "Snapshot References" in the specification).

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use serde_json::Value as Json;

use super::json::{self, required};
use super::properties::REPLACED_HEAD;
use crate::codec::packed::Packed;
use crate::err;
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
    pub text: SnapshotText,
}

/// How a snapshot's JSON is kept.
pub enum SnapshotText {
    /// One that we have just made.
    #[cfg(feature = "write")]
    Plain(Box<str>),
    /// These bytes of a run of snapshots.
    Packed(Rc<Packed>, Range<usize>),
}

/// Reads the text of snapshots. A run is unpacked once for as long as its own snapshots are asked for.
#[derive(Default)]
pub struct TextReader {
    run: Option<Rc<Packed>>,
    unpacked: Vec<u8>,
}

thread_local! {
    /// Callers mostly walk the snapshots in order.
    static TEXTS: RefCell<TextReader> = RefCell::default();
}

impl TextReader {
    /// The JSON of `snapshot`.
    pub fn text_of<'a>(&'a mut self, snapshot: &'a Snapshot) -> &'a str {
        match &snapshot.text {
            #[cfg(feature = "write")]
            SnapshotText::Plain(text) => text,
            SnapshotText::Packed(run, place) => {
                if !self.run.as_ref().is_some_and(|known| Rc::ptr_eq(known, run)) {
                    self.unpacked = run.unpack();
                    self.run = Some(run.clone());
                }
                str::from_utf8(&self.unpacked[place.clone()]).unwrap_or_default()
            }
        }
    }
}

impl Snapshot {
    /// Parses a new element of `snapshots`.
    #[cfg(feature = "write")]
    pub fn parse(text: &str) -> Result<Rc<Snapshot>> {
        Snapshot::parse_kept_as(text, SnapshotText::Plain(text.into()))
    }

    /// Parses the members of `text` that searches need. `kept` holds the same text.
    pub fn parse_kept_as(text: &str, kept: SnapshotText) -> Result<Rc<Snapshot>> {
        let members = json::members(text)?;
        let member = |key: &str| members.get(key).map_or(Ok(Json::Null), |member| json::parse(member.get()));
        let missing = |key: &str| err!(Corrupt, "\"{key}\" is missing or invalid");

        // The summary is most of the text, and only a restore's has this key.
        let summary = if text.contains(REPLACED_HEAD) { member("summary")? } else { Json::Null };
        let replaced_head = summary[REPLACED_HEAD].as_str().and_then(|id| id.parse().ok());

        Ok(Rc::new(Snapshot {
            id: parse_snapshot_id(&member("snapshot-id")?).ok_or_else(|| missing("snapshot-id"))?,
            previous: replaced_head.or(parse_snapshot_id(&member("parent-snapshot-id")?)),
            sequence_number: member("sequence-number")?.as_i64().unwrap_or(0),
            timestamp_ms: member("timestamp-ms")?.as_i64().ok_or_else(|| missing("timestamp-ms"))?,
            text: kept,
        }))
    }

    /// All its members, parsed anew at each call.
    pub fn json(&self) -> Json {
        TEXTS.with_borrow_mut(|texts| json::parse(texts.text_of(self)).unwrap_or_default())
    }

    /// The length of its JSON.
    #[cfg(feature = "write")]
    pub fn text_length(&self) -> usize {
        match &self.text {
            SnapshotText::Plain(text) => text.len(),
            SnapshotText::Packed(_, place) => place.len(),
        }
    }

    /// The bytes that it holds apart from its run, with an allowance for the pointers to it.
    pub fn memory_size(&self) -> usize {
        let own_text = match &self.text {
            #[cfg(feature = "write")]
            SnapshotText::Plain(text) => text.len(),
            SnapshotText::Packed(..) => 0,
        };
        size_of::<Snapshot>() + 40 + own_text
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

/// When a snapshot became the head of a branch, by its writer's clock.
#[derive(Clone, Copy)]
pub struct SnapshotLogEntry {
    pub timestamp_ms: i64,
    pub snapshot_id: SnapshotId,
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
