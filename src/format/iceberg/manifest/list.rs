//! Reads the list of a snapshot's manifests ("Manifest Lists" in the specification). It refuses one that was cut
//! short.

use std::rc::Rc;

use bytes::Bytes;
use serde_json::Value as Json;

use super::avro::{self, Datum};
use super::file::{ManifestFile, Manifests};
use super::totals::Totals;
use crate::bail;
use crate::error::{Code, Context, Result};
use crate::format::iceberg::metadata::json;
use crate::format::iceberg::metadata::snapshot::{Snapshot, parse_snapshot_id};
use crate::format::iceberg::state::TableState;
use crate::io::Io;

/// Writers end a block after each record, or once it has at least this many bytes.
const FULL_BLOCK_BYTES: usize = 16_000;

impl TableState {
    /// The manifests of a snapshot, newest first. Without a snapshot there are none.
    pub async fn manifests(&self, io: &Io, snapshot: Option<&Rc<Snapshot>>) -> Result<Manifests> {
        let Some(snapshot) = snapshot else { return Ok(Vec::new()) };
        let json = snapshot.json();
        if !json["key-id"].is_null() {
            bail!(Unsupported, "Iceberg's table encryption is not supported");
        }
        let Some(recorded) = json["manifest-list"].as_str() else {
            return inline_manifests(snapshot, &json).within(&self.metadata.path);
        };

        let path = self.paths.resolve(recorded)?;
        let bytes = avro::fetch(io, &path).await.map_err(|error| match error.code() {
            Code::NotFound => error.within(&format!("version {} has expired, or has lost a file", snapshot.id)),
            _ => error,
        })?;
        let ManifestList { manifests, ending } = decode(io, bytes.clone()).await.within(&path)?;

        let totals =
            Totals { snapshot_id: snapshot.id, manifests: &manifests, summary: json::strings(&json["summary"]) };
        if ending != Ending::PartBlock && totals.are_above_the_list() {
            let parent = self.parent_list(io, &json).await?;
            let can_tell = parent.is_some() || ending == Ending::SingleRecord || json["parent-snapshot-id"].is_null();
            if !can_tell || !totals.is_list_whole(parent.as_ref()) {
                bail!(
                    Corrupt,
                    "{path}: the manifest list is cut short: it has fewer files than its snapshot's summary counts"
                );
            }
        }

        avro::remember(io, &path, &bytes);
        Ok(manifests)
    }

    /// The list of a snapshot's parent, unchecked. `None` if there is none any more.
    async fn parent_list(&self, io: &Io, snapshot: &Json) -> Result<Option<Manifests>> {
        let parent = parse_snapshot_id(&snapshot["parent-snapshot-id"]).and_then(|id| self.metadata.snapshot(id));
        let Some(recorded) = parent.and_then(|parent| parent.manifest_list()) else { return Ok(None) };
        let path = self.paths.resolve(&recorded)?;
        match avro::fetch(io, &path).await {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            bytes => Ok(Some(decode(io, bytes?).await.within(&path)?.manifests)),
        }
    }
}

struct ManifestList {
    manifests: Manifests,
    ending: Ending,
}

/// What a list's last Avro block says about whether another could have followed it.
#[derive(PartialEq)]
enum Ending {
    /// No writer ends a block like this unless it is the last.
    PartBlock,
    FullBlock,
    /// Or no block at all.
    SingleRecord,
}

async fn decode(io: &Io, bytes: Bytes) -> Result<ManifestList> {
    let mut kept_bytes = bytes.len();
    let container = avro::open(io, bytes)?;
    let schema = container.schema();
    let mut records = container.records();

    let mut manifests = Vec::new();
    let mut held = io.reservation("a manifest list");
    while let Some(manifest) = records.next(|decoder| ManifestFile::decode(Datum { decoder, schema }))? {
        kept_bytes += manifest.memory_size();
        held.resize(kept_bytes + records.held_bytes())?;
        io.pace(manifest.memory_size()).await?;
        manifests.push(Rc::new(manifest));
    }

    let (block_records, block_bytes) = records.last_block();
    let ending = if block_bytes >= FULL_BLOCK_BYTES {
        Ending::FullBlock
    } else if block_records <= 1 {
        Ending::SingleRecord
    } else {
        Ending::PartBlock
    };
    Ok(ManifestList { manifests, ending })
}

/// Format version 1 may list the paths of the manifests in the snapshot itself, as `manifests`.
fn inline_manifests(snapshot: &Snapshot, json: &Json) -> Result<Manifests> {
    let mut manifests = Vec::new();
    for path in json::required(json, "manifests", Json::as_array).within("manifest-list")? {
        let Some(path) = path.as_str() else { bail!(Corrupt, "a manifest's path is not a string") };
        let manifest =
            ManifestFile { path: path.to_owned(), added_snapshot_id: snapshot.id as i64, ..ManifestFile::default() };
        manifests.push(Rc::new(manifest));
    }
    Ok(manifests)
}
