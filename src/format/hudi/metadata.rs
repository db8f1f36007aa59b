//! The body of an instant, from JSON or from Avro, cut down to what lakelet uses.

use std::rc::Rc;

use bytes::Bytes;
use futures::future::try_join_all;
use serde_json::Value as Json;

use super::instant::{Action, Instant};
use crate::codec::avro::Container;
use crate::error::{Code, Context, Result};
use crate::format::Properties;
use crate::io::{Io, path};
use crate::model::Value;
use crate::{err, limits};

/// Keys of `extraMetadata`: the Avro schema, and the one with field ids.
pub const SCHEMA: &str = "schema";
pub const INTERNAL_SCHEMA: &str = "latest_schema";
/// In each of our commits, the file of the commit before it. It is empty in the first.
pub const PARENT: &str = "lakelet.parent";
/// Followed by an application's id.
pub const APP_VERSION: &str = "lakelet.txn.";
/// Starts the application ids of the engine's own marks.
pub const MARK: &str = "lakelet.";
/// See [`super::inventory`]. A commit that has this key also carries every mark forward.
pub const INVENTORY: &str = "lakelet.inventory";
/// In an empty commit that has taken the place of one whose writer lost the lock.
pub const VOID: &str = "lakelet.void";
/// In a clean of ours, the oldest commit that it keeps. It carries the application versions of all earlier ones.
pub const OLDEST_KEPT: &str = "lakelet.expired";

/// Who made a savepoint whose comment is its name.
pub const AUTHOR: &str = "lakelet";

/// How much larger a body is once it is decoded.
const DECODED_FACTOR: usize = 10;

#[derive(Default)]
pub struct Metadata {
    pub operation: String,
    pub extra: Properties,
    pub written: Vec<WriteStat>,
    /// By folder, the ids of the file groups that a replace commit drops, or that a clustering plans to.
    pub replaced: Vec<(String, Vec<String>)>,
    /// For a clean, the oldest commit that it leaves whole. For a rollback's plan, its target.
    pub target: String,
    /// The name that we gave a savepoint.
    pub name: Option<String>,
}

pub struct WriteStat {
    /// Below the root.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// The instant of the file that this one succeeds.
    pub previous: Option<String>,
    /// Rows inserted, updated and deleted.
    pub changes: [u64; 3],
}

impl Metadata {
    pub fn parse(bytes: Bytes) -> Result<Metadata> {
        let body = match Container::is_container(&bytes) {
            true => Container::parse(bytes)?.into_values().next().transpose()?,
            false => Some(from_json(serde_json::from_slice(&bytes)?)),
        };
        let body = body.filter(|body| matches!(body, Value::Struct(..)));
        Ok(Metadata::from_value(&body.ok_or_else(|| err!(Corrupt, "the instant has no body"))?))
    }

    pub fn from_value(body: &Value) -> Metadata {
        let texts = |(key, value): (&str, &Value)| Some((key.to_owned(), value.as_str()?.to_owned()));
        let stats = entries(body.get("partitionToWriteStats")).into_iter().flat_map(|(_, stats)| items(stats));
        let mut replaced = Vec::new();
        for (folder, groups) in entries(body.get("partitionToReplaceFileIds")) {
            replaced.push((folder.to_owned(), items(groups).iter().map(text).collect()));
        }
        for group in items(body.get("clusteringPlan").get("inputGroups")) {
            let slices = items(group.get("slices")).iter();
            replaced.extend(slices.map(|slice| (text(slice.get("partitionPath")), vec![text(slice.get("fileId"))])));
        }
        let targets = [
            body.get("earliestCommitToRetain"),
            body.get("earliestInstantToRetain").get("timestamp"),
            // A clean that keeps a number of file versions vouches for no earlier commit than this.
            body.get("lastCompletedCommitTimestamp"),
            body.get("instantToRollback").get("commitTime"),
        ];
        Metadata {
            operation: text(body.get("operationType")),
            extra: entries(body.get("extraMetadata")).into_iter().filter_map(texts).collect(),
            written: stats.filter_map(WriteStat::from_value).collect(),
            replaced,
            target: targets.into_iter().map(text).find(|target| !target.is_empty()).unwrap_or_default(),
            name: (body.get("savepointedBy").as_str() == Some(AUTHOR)).then(|| text(body.get("comments"))),
        }
    }

    /// Whether the commit holds the same rows in other files.
    pub fn only_moves_rows(&self) -> bool {
        matches!(self.operation.as_str(), "CLUSTER" | "COMPACT" | "LOG_COMPACT")
    }

    pub fn groups_replaced(&self) -> usize {
        self.replaced.iter().map(|(_, groups)| groups.len()).sum()
    }

    pub fn memory_size(&self) -> usize {
        let extra = self.extra.iter().map(|(key, value)| key.len() + value.len() + 64);
        let written = self.written.iter().map(|stat| size_of::<WriteStat>() + stat.path.len() + 32);
        let replaced = self
            .replaced
            .iter()
            .map(|(folder, groups)| folder.len() + 48 + groups.iter().map(|id| id.len() + 24).sum::<usize>());
        size_of::<Metadata>() + extra.chain(written).chain(replaced).sum::<usize>()
    }

    /// Keeps the body of a file that was just read or written.
    pub fn remember(self, io: &Io, path: &str) -> Rc<Metadata> {
        let metadata = Rc::new(self);
        io.cache(&cache_key(path), metadata.clone(), metadata.memory_size());
        metadata
    }
}

impl WriteStat {
    fn from_value(stat: &Value) -> Option<WriteStat> {
        let count = |name| stat.get(name).as_int().and_then(|count| u64::try_from(count).ok()).unwrap_or(0);
        Some(WriteStat {
            path: stat.get("path").as_str()?.to_owned(),
            size: count("fileSizeInBytes"),
            rows: count("numWrites"),
            previous: stat.get("prevCommit").as_str().filter(|time| !matches!(*time, "" | "null")).map(str::to_owned),
            changes: ["numInserts", "numUpdateWrites", "numDeletes"].map(count),
        })
    }
}

/// The instant time that starts the name of a file on the timeline.
pub fn time_in(name: &str) -> &str {
    name.split(['_', '.']).next().unwrap_or_default()
}

fn cache_key(path: &str) -> String {
    format!("hudi instant {path}")
}

pub async fn read(io: &Io, instant: &Instant) -> Result<Rc<Metadata>> {
    let path = &instant.file.path;
    // In layout 1, a savepoint that is dropped and made again has the same path.
    let may_change = instant.action == Action::Savepoint && instant.last_time() == instant.time;
    if let Some(known) = instant.archived.clone().or_else(|| io.cached(&cache_key(path)).filter(|_| !may_change)) {
        return Ok(known);
    }
    if instant.completed.is_none() && (instant.file.size == 0 || path.ends_with("inflight")) {
        return Ok(Rc::default());
    }
    if instant.file.size > limits::METADATA_BYTES as u64 {
        return Err(err!(Limit, "{path} is larger than {} MB", limits::METADATA_BYTES >> 20));
    }
    let bytes = match instant.action {
        // A cleaner that dies while it completes leaves an empty file, and Hudi then goes by the plan.
        Action::Clean if instant.file.size == 0 => {
            io.get(&path::join(path::parent(path), &format!("{}.clean.requested", instant.time))).await?
        }
        _ => io.get(path).await?,
    };
    let _decoding = io.reserve(bytes.len().saturating_mul(DECODED_FACTOR), "a Hudi commit").await.within(path)?;
    Ok(Metadata::parse(bytes).within(path)?.remember(io, path))
}

/// In one round trip, and in the order given.
pub async fn read_all(io: &Io, instants: &[&Instant]) -> Result<Vec<Rc<Metadata>>> {
    try_join_all(instants.iter().map(|instant| read(io, instant))).await
}

/// As [`read_all`], with `None` for each that has gone since the timeline was listed.
pub async fn read_remaining(io: &Io, instants: &[&Instant]) -> Result<Vec<Option<Rc<Metadata>>>> {
    let read_one = async |instant: &&Instant| match read(io, instant).await {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        body => body.map(Some),
    };
    try_join_all(instants.iter().map(read_one)).await
}

fn from_json(json: Json) -> Value {
    match json {
        Json::String(text) => Value::Str(text),
        Json::Number(number) => number.as_i64().map_or(Value::Null, Value::Int),
        Json::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        Json::Object(members) => {
            let names = members.keys().cloned().collect();
            Value::Struct(names, members.into_values().map(from_json).collect())
        }
        Json::Null | Json::Bool(_) => Value::Null,
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(list: &Value) -> &[Value] {
    if let Value::List(items) = list { items } else { &[] }
}

/// Of an Avro map or a JSON object.
fn entries(map: &Value) -> Vec<(&str, &Value)> {
    match map {
        Value::Struct(names, values) => names.iter().map(String::as_str).zip(values).collect(),
        Value::Map(entries) => entries.iter().filter_map(|(key, value)| Some((key.as_str()?, value))).collect(),
        _ => Vec::new(),
    }
}
