//! One table metadata file. Version 1 is brought into the shape of the later ones as it is read, and
//! members that we do not know are written back as they were.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::json::{self, required};
use super::partition::FIRST_PARTITION_ID;
use crate::codec::compression::Codec;
use crate::error::{Context, Result};
use crate::format::Properties;
use crate::io::{Io, Share, path};
use crate::{bail, err};

pub const MAIN: &str = "main";
pub const NEWEST_FORMAT: u32 = 3;

/// In the summary of a restore, whose parent is the restored snapshot: the head that it took over from.
pub const REPLACED_HEAD: &str = "lakelet.replaced-snapshot-id";

/// Enough to hold the table's UUID, wherever a known writer puts it.
const OPENING_BYTES: usize = 512;

/// Wider than the specification's `long`, as some writers use all 64 bits without a sign.
pub type SnapshotId = i128;

pub fn snapshot_id(json: &Json) -> Option<SnapshotId> {
    json.as_number()?.as_i128().filter(|id| *id != -1)
}

/// What the specification calls a snapshot.
pub struct Commit {
    pub id: SnapshotId,
    /// The head of the branch before this commit.
    pub previous: Option<SnapshotId>,
    pub sequence: i64,
    pub timestamp_ms: i64,
    text: Box<str>,
}

impl Commit {
    pub fn parse(text: &str) -> Result<Rc<Commit>> {
        let json = json::parse(text)?;
        let parent = snapshot_id(&json["parent-snapshot-id"]);
        Ok(Rc::new(Commit {
            id: required(&json, "snapshot-id", snapshot_id)?,
            previous: json["summary"][REPLACED_HEAD].as_str().and_then(|id| id.parse().ok()).or(parent),
            sequence: json["sequence-number"].as_i64().unwrap_or(0),
            timestamp_ms: required(&json, "timestamp-ms", Json::as_i64)?,
            text: text.into(),
        }))
    }

    pub fn json(&self) -> Json {
        json::parse(&self.text).unwrap_or_default()
    }

    /// As recorded. Version 1 may name its manifests without one.
    pub fn manifest_list(&self) -> Option<String> {
        self.json()["manifest-list"].as_str().map(str::to_owned)
    }

    pub fn summary(&self) -> Properties {
        json::strings(&self.json()["summary"])
    }
}

#[derive(Clone)]
pub struct Ref {
    pub snapshot: SnapshotId,
    pub is_branch: bool,
    /// Its retention settings.
    pub policy: serde_json::Map<String, Json>,
}

impl Ref {
    pub fn new(snapshot: SnapshotId, is_branch: bool) -> Ref {
        Ref { snapshot, is_branch, policy: serde_json::Map::new() }
    }

    fn parse(json: &Json) -> Result<Ref> {
        let mut policy = json.as_object().cloned().unwrap_or_default();
        policy.retain(|key, value| key != "snapshot-id" && key != "type" && !value.is_null());
        let snapshot = required(json, "snapshot-id", snapshot_id)?;
        Ok(Ref { snapshot, is_branch: !json::is_word(&json["type"], "tag"), policy })
    }

    pub fn kind(&self) -> &'static str {
        if self.is_branch { "branch" } else { "tag" }
    }

    pub fn json(&self) -> Json {
        let mut json = Json::Object(self.policy.clone());
        json["snapshot-id"] = json!(self.snapshot);
        json["type"] = self.kind().into();
        json
    }
}

#[derive(Clone, Default)]
pub struct Metadata {
    /// Where the file is.
    pub path: String,
    /// Its first bytes as stored, to tell later whether it is still there.
    pub opening: Bytes,
    pub format_version: u32,
    /// Empty in some tables of version 1.
    pub uuid: String,
    pub location: String,
    pub last_sequence: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub last_partition_id: i32,
    pub next_row_id: i64,
    /// Ids and JSON text, oldest first.
    pub schemas: Vec<(i32, Rc<str>)>,
    pub schema_id: i32,
    pub specs: Vec<Json>,
    pub spec_id: i32,
    pub sort_orders: Vec<Json>,
    pub sort_order_id: i32,
    pub properties: Properties,
    pub commits: Vec<Rc<Commit>>,
    pub refs: BTreeMap<String, Ref>,
    /// When each snapshot became the head of `main`.
    pub snapshot_log: Vec<(i64, SnapshotId)>,
    pub metadata_log: Vec<Json>,
    pub statistics: Vec<Json>,
    pub partition_statistics: Vec<Json>,
    pub unknown: Vec<(String, Rc<str>)>,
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

impl Metadata {
    /// From a file's bytes, which may be gzipped whatever its name.
    pub fn decode(io: &Io, path: &str, stored: &[u8]) -> Result<Metadata> {
        let mut inflated = Vec::new();
        if stored.starts_with(&[0x1f, 0x8b]) {
            Codec::Gzip.decompress_up_to(stored, io.share(Share::InflatedMetadata), &mut inflated).within(path)?;
        }
        let text = std::str::from_utf8(if inflated.is_empty() { stored } else { &inflated });
        let text = text.map_err(|_| err!(Corrupt, "{path} is not UTF-8 text"))?;
        let mut metadata = Metadata::parse(io, text.trim_start_matches('\u{feff}')).within(path)?;
        metadata.stored_at(path, stored);
        Ok(metadata)
    }

    pub fn stored_at(&mut self, path: &str, stored: &[u8]) {
        self.path = path.to_owned();
        self.opening = Bytes::copy_from_slice(&stored[..stored.len().min(OPENING_BYTES)]);
    }

    pub fn parse(io: &Io, text: &str) -> Result<Metadata> {
        let mut held = io.reservation("the table's metadata");
        held.grow(text.len().saturating_mul(2))?;
        let (mut members, mut plain) = (json::members(text)?, json!({}));
        for key in PLAIN_MEMBERS {
            plain[key] = members.remove(key).map_or(Ok(Json::Null), |member| json::parse(member.get()))?;
        }
        let mut metadata = Metadata::from_plain(&plain)?;
        for schema in json::elements(members.remove("schemas"))? {
            let id = json::members(schema.get())?.get("schema-id").and_then(|id| id.get().parse().ok());
            metadata.schemas.push((id.unwrap_or(0), schema.get().into()));
        }
        if plain["schema"].is_object() && metadata.schemas.is_empty() {
            plain["schema"]["schema-id"] = metadata.schema_id.into();
            metadata.schemas.push((metadata.schema_id, plain["schema"].to_string().into()));
        }
        for commit in json::elements(members.remove("snapshots"))? {
            let commit = Commit::parse(commit.get())?;
            // New rows under a number that was used before would be hidden by older deletes.
            metadata.last_sequence = metadata.last_sequence.max(commit.sequence);
            metadata.commits.push(commit);
        }
        for entry in json::elements(members.remove("snapshot-log"))? {
            let entry = json::parse(entry.get())?;
            metadata.snapshot_log.extend(entry["timestamp-ms"].as_i64().zip(snapshot_id(&entry["snapshot-id"])));
        }
        metadata.unknown = members.into_iter().map(|(key, member)| (key, member.get().into())).collect();
        Ok(metadata)
    }

    fn from_plain(plain: &Json) -> Result<Metadata> {
        let format_version = match required(plain, "format-version", Json::as_u64)? {
            known @ 1.. if known <= NEWEST_FORMAT.into() => known as u32,
            other => bail!(Unsupported, "Iceberg format version {other} is not supported; 1 to {NEWEST_FORMAT} are"),
        };
        let number = |key: &str| json::int(&plain[key]).unwrap_or(0);
        let list_or = |key: &str, only: Json| match json::list(&plain[key]) {
            [] => vec![only],
            list => list.to_vec(),
        };
        let only_spec = json!({ "spec-id": number("default-spec-id"), "fields": json::list(&plain["partition-spec"]) });
        let mut specs = list_or("partition-specs", only_spec);
        // pyiceberg takes a spec without an id for the first.
        for spec in specs.iter_mut().filter_map(Json::as_object_mut) {
            spec.entry("spec-id").or_insert(0.into());
        }
        let last_partition_id = number_partition_fields(&mut specs).max(number("last-partition-id"));
        let mut refs = BTreeMap::new();
        for (name, json) in plain["refs"].as_object().into_iter().flatten() {
            refs.insert(name.clone(), Ref::parse(json)?);
        }
        if let Some(current) = snapshot_id(&plain["current-snapshot-id"]) {
            refs.entry(MAIN.to_owned()).or_insert(Ref::new(current, true)).snapshot = current;
        }
        let schema_id = json::int(&plain["current-schema-id"]).or(json::int(&plain["schema"]["schema-id"]));
        Ok(Metadata {
            format_version,
            uuid: plain["table-uuid"].as_str().unwrap_or_default().to_owned(),
            location: required(plain, "location", Json::as_str)?.to_owned(),
            last_sequence: plain["last-sequence-number"].as_i64().unwrap_or(0),
            last_updated_ms: plain["last-updated-ms"].as_i64().unwrap_or(0),
            last_column_id: required(plain, "last-column-id", json::int)?,
            last_partition_id,
            next_row_id: plain["next-row-id"].as_i64().unwrap_or(0),
            schema_id: schema_id.unwrap_or(0),
            specs,
            spec_id: number("default-spec-id"),
            sort_orders: list_or("sort-orders", json!({ "order-id": 0, "fields": [] })),
            sort_order_id: number("default-sort-order-id"),
            properties: json::strings(&plain["properties"]),
            refs,
            metadata_log: json::list(&plain["metadata-log"]).to_vec(),
            statistics: json::list(&plain["statistics"]).to_vec(),
            partition_statistics: json::list(&plain["partition-statistics"]).to_vec(),
            ..Metadata::default()
        })
    }

    /// As version 2 or 3.
    pub fn to_text(&self) -> String {
        let refs: serde_json::Map<_, _> = self.refs.iter().map(|(name, to)| (name.clone(), to.json())).collect();
        let mut plain = json!({
            "location": self.location,
            "last-sequence-number": self.last_sequence,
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
            // Older readers need the member.
            None if self.format_version < 3 => plain["current-snapshot-id"] = (-1).into(),
            None => {}
        }
        let mut text = format!("{{\"format-version\":{},\"table-uuid\":{}", self.format_version, json!(self.uuid));
        let mut add = |key: &str, member: &str| text.extend([",", &json!(key).to_string(), ":", member]);
        plain.as_object().into_iter().flatten().for_each(|(key, member)| add(key, &member.to_string()));
        self.unknown.iter().for_each(|(key, member)| add(key, member));
        let entry = |(time, id): &(i64, SnapshotId)| format!("{{\"timestamp-ms\":{time},\"snapshot-id\":{id}}}");
        let log: Vec<String> = self.snapshot_log.iter().map(entry).collect();
        let lists: [(&str, Vec<&str>); 3] = [
            ("schemas", self.schemas.iter().map(|(_, schema)| &**schema).collect()),
            ("snapshots", self.commits.iter().map(|commit| &*commit.text).collect()),
            ("snapshot-log", log.iter().map(String::as_str).collect()),
        ];
        lists.iter().for_each(|(key, items)| add(key, &format!("[{}]", items.join(","))));
        text + "}"
    }

    pub fn schema_text(&self, id: i32) -> Result<&str> {
        let found = self.schemas.iter().find(|(known, _)| *known == id);
        found.map(|(_, text)| &**text).ok_or_else(|| err!(Corrupt, "{} has no schema {id}", self.path))
    }

    /// The fields of a partition spec.
    pub fn spec(&self, id: i32) -> Result<&[Json]> {
        let found = self.specs.iter().find(|spec| spec["spec-id"] == id);
        found.map(|spec| json::list(&spec["fields"])).ok_or_else(|| err!(Corrupt, "{} has no spec {id}", self.path))
    }

    /// The fields of the default sort order.
    pub fn sort_order(&self) -> &[Json] {
        let found = self.sort_orders.iter().find(|order| order["order-id"] == self.sort_order_id);
        found.map_or(&[], |order| json::list(&order["fields"]))
    }

    pub fn head(&self, name: &str) -> Option<SnapshotId> {
        self.refs.get(name).map(|to| to.snapshot)
    }

    pub fn commit(&self, id: SnapshotId) -> Option<&Rc<Commit>> {
        self.commits.iter().rev().find(|commit| commit.id == id)
    }

    /// This commit and those before it on its branch, as far as they have not expired.
    pub fn lineage(&self, from: Option<SnapshotId>) -> Vec<&Rc<Commit>> {
        // Taking each out as it is reached ends a cycle.
        let mut unvisited: HashMap<_, _> = self.commits.iter().map(|commit| (commit.id, commit)).collect();
        let first = from.and_then(|id| unvisited.remove(&id));
        std::iter::successors(first, |commit| unvisited.remove(&commit.previous?)).collect()
    }

    /// The dates and recorded paths of the metadata files before this one, oldest first.
    pub fn logged_files(&self) -> impl DoubleEndedIterator<Item = (i64, &str)> {
        self.metadata_log
            .iter()
            .filter_map(|entry| Some((entry["timestamp-ms"].as_i64().unwrap_or(0), entry["metadata-file"].as_str()?)))
    }

    pub fn has_logged(&self, file: &str) -> bool {
        self.logged_files().any(|(_, logged)| path::name(logged) == path::name(file))
    }

    /// Whether this is metadata of the same table as `earlier`, and not of one that took its place.
    pub fn continues(&self, earlier: &Metadata) -> bool {
        if !earlier.uuid.is_empty() {
            return self.uuid == earlier.uuid;
        }
        // Version 1 does not require a UUID.
        let mut dates = self.logged_files().map(|(dated_ms, _)| dated_ms).chain([self.last_updated_ms]);
        dates.any(|dated_ms| dated_ms == earlier.last_updated_ms)
            || earlier.commits.last().is_some_and(|commit| self.commit(commit.id).is_some())
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// A property that is a count, a size or a duration.
    pub fn amount(&self, key: &str) -> Option<i64> {
        self.property(key)?.trim().parse().ok().filter(|amount| *amount >= 0)
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.property(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    pub fn memory_size(&self) -> usize {
        let commits = self.commits.iter().map(|commit| commit.text.len() + size_of::<Commit>() + 32);
        let texts = self.schemas.iter().map(|(_, text)| text).chain(self.unknown.iter().map(|(_, text)| text));
        let properties = self.properties.iter().map(|(key, value)| key.len() + value.len() + 48);
        let trees = self.specs.len() + self.sort_orders.len() + self.metadata_log.len() + self.statistics.len();
        commits.chain(texts.map(|text| text.len())).chain(properties).sum::<usize>() + 1024 * (trees + 1)
    }
}

/// Version 1 left the ids implicit. Gives the greatest.
fn number_partition_fields(specs: &mut [Json]) -> i32 {
    let mut last = FIRST_PARTITION_ID - 1;
    for fields in specs.iter_mut().filter_map(|spec| spec.get_mut("fields")?.as_array_mut()) {
        for (field, implicit) in fields.iter_mut().filter_map(Json::as_object_mut).zip(FIRST_PARTITION_ID..) {
            last = last.max(json::int(field.entry("field-id").or_insert(implicit.into())).unwrap_or(0));
        }
    }
    last
}
