//! Reads the list of a snapshot's manifests.

use std::rc::Rc;

use bytes::Bytes;
use serde_json::Value as Json;

use super::metadata::Commit;
use super::partition::Spec;
use super::record::{self, Datum};
use super::view::View;
use super::{json, values};
use crate::error::{Context, Result};
use crate::io::Io;
use crate::model::Bounds;
use crate::{bail, err};

/// Writers end a block after each record, or once it has at least this many bytes.
const FULL_BLOCK_BYTES: usize = 16_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Status {
    #[default]
    Existing,
    Added,
    Deleted,
}

#[derive(Clone, Default)]
pub struct ManifestFile {
    /// As recorded.
    pub path: String,
    /// This and the spec are unknown where version 1 names manifests without a list.
    pub length: Option<u64>,
    pub spec_id: Option<i32>,
    pub holds_deletes: bool,
    pub sequence: i64,
    pub min_sequence: i64,
    pub added_by: i64,
    /// By [`Status`].
    pub files: [Option<u64>; 3],
    pub rows: [Option<u64>; 3],
    pub partitions: Option<Vec<FieldSummary>>,
    pub first_row_id: Option<i64>,
}

#[derive(Clone, Default)]
pub struct FieldSummary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

pub type Manifests = Vec<Rc<ManifestFile>>;

impl ManifestFile {
    pub fn live_files(&self) -> Option<u64> {
        self.files[Status::Existing as usize]?.checked_add(self.files[Status::Added as usize]?)
    }

    pub fn live_rows(&self) -> Option<u64> {
        self.rows[Status::Existing as usize]?.checked_add(self.rows[Status::Added as usize]?)
    }

    pub fn may_be_live(&self) -> bool {
        self.live_files() != Some(0)
    }

    /// Bounds on the results of each field of the spec; empty if the list has none.
    pub fn partition_bounds(&self, spec: &Spec) -> Vec<Bounds> {
        let summaries = self.partitions.as_deref().filter(|all| all.len() == spec.types.len()).unwrap_or_default();
        let bounds = |(summary, ty): (&FieldSummary, &Option<_>)| {
            let decode = |bytes: &Option<Vec<u8>>| values::from_bytes(bytes.as_ref()?, ty.as_ref()?);
            let explained = summary.has_null || summary.has_nan == Some(true);
            Bounds {
                may_be_ordinary: summary.lower.is_some() || summary.upper.is_some() || !explained,
                may_be_null: summary.has_null,
                may_be_nan: summary.has_nan != Some(false),
                ..Bounds::new(decode(&summary.lower), decode(&summary.upper), None, None, None)
            }
        };
        summaries.iter().zip(&spec.types).map(bounds).collect()
    }

    fn decode(record: Datum) -> Result<ManifestFile> {
        let mut file = ManifestFile::default();
        record.fields(&mut |id, datum| {
            match id {
                500 => file.path = datum.text()?.to_owned(),
                501 => file.length = datum.count()?,
                502 => file.spec_id = Some(datum.int()?),
                503 => file.added_by = datum.long()?,
                504 => file.files[Status::Added as usize] = datum.count()?,
                505 => file.files[Status::Existing as usize] = datum.count()?,
                506 => file.files[Status::Deleted as usize] = datum.count()?,
                507 => {
                    let summaries = file.partitions.insert(Vec::new());
                    datum.items(&mut |item| FieldSummary::decode(item).map(|summary| summaries.push(summary)))?;
                }
                512 => file.rows[Status::Added as usize] = datum.count()?,
                513 => file.rows[Status::Existing as usize] = datum.count()?,
                514 => file.rows[Status::Deleted as usize] = datum.count()?,
                515 => file.sequence = datum.long()?,
                516 => file.min_sequence = datum.long()?,
                517 => file.holds_deletes = datum.long()? != 0,
                519 => datum.refuse_encryption()?,
                520 => file.first_row_id = Some(datum.long()?),
                _ => datum.skip()?,
            }
            Ok(())
        })?;
        if file.path.is_empty() {
            bail!(Corrupt, "an entry has no manifest_path");
        }
        Ok(file)
    }

    fn memory_size(&self) -> usize {
        let bound = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let summary = |field: &FieldSummary| size_of::<FieldSummary>() + bound(&field.lower) + bound(&field.upper);
        size_of::<ManifestFile>() + self.path.len() + self.partitions.iter().flatten().map(summary).sum::<usize>()
    }
}

impl FieldSummary {
    fn decode(record: Datum) -> Result<FieldSummary> {
        let mut summary = FieldSummary { has_null: true, ..FieldSummary::default() };
        record.fields(&mut |id, datum| {
            match id {
                509 => summary.has_null = datum.flag()?,
                518 => summary.has_nan = Some(datum.flag()?),
                510 => summary.lower = Some(datum.bytes()?.to_vec()),
                511 => summary.upper = Some(datum.bytes()?.to_vec()),
                _ => datum.skip()?,
            }
            Ok(())
        })?;
        Ok(summary)
    }
}

/// The live files or rows of one kind of manifest, if every such manifest tells.
pub fn total(manifests: &[Rc<ManifestFile>], deletes: bool, count: fn(&ManifestFile) -> Option<u64>) -> Option<u64> {
    let mut of_kind = manifests.iter().filter(|manifest| manifest.holds_deletes == deletes);
    of_kind.try_fold(0u64, |sum, manifest| sum.checked_add(count(manifest)?))
}

impl View {
    /// Newest first.
    pub async fn manifests(&self, io: &Io, commit: Option<&Rc<Commit>>) -> Result<Manifests> {
        let Some(commit) = commit else { return Ok(Vec::new()) };
        let json = commit.json();
        if !json["key-id"].is_null() {
            bail!(Unsupported, "Iceberg's table encryption is not supported");
        }
        let Some(recorded) = json["manifest-list"].as_str() else {
            return inline(commit, &json).within(&self.metadata.path);
        };
        let path = self.paths.resolve(recorded)?;
        let bytes = record::fetch(io, &path).await?;
        let manifests = decode(io, bytes.clone(), &json["summary"]).within(&path)?;
        record::remember(io, &path, &bytes);
        Ok(manifests)
    }
}

fn inline(commit: &Commit, json: &Json) -> Result<Manifests> {
    let manifest = |path: &Json| {
        let path = path.as_str().ok_or_else(|| err!(Corrupt, "a manifest's path is not a string"))?.to_owned();
        Ok(Rc::new(ManifestFile { path, added_by: commit.id as i64, ..ManifestFile::default() }))
    };
    json::required(json, "manifests", Json::as_array).within("manifest-list")?.iter().map(manifest).collect()
}

fn decode(io: &Io, bytes: Bytes, summary: &Json) -> Result<Manifests> {
    let container = record::open(io, bytes)?;
    let (schema, mut records) = (container.schema(), container.records());
    let (mut manifests, mut held) = (Vec::new(), io.reservation("a manifest list"));
    while let Some(manifest) = records.next(|decoder| ManifestFile::decode(Datum { decoder, schema }))? {
        held.grow(manifest.memory_size())?;
        manifests.push(Rc::new(manifest));
    }
    // Nothing records a list's length, so only the summary's totals show a cut between blocks. Some
    // writers get those wrong, so they count only if the list ends where another block could follow.
    let (in_last_block, last_block_bytes) = records.last_block();
    let summary = json::strings(summary);
    let exceeds = |key: &str, deletes: bool, count| {
        let claimed = summary.get(key).and_then(|claimed| claimed.parse::<u64>().ok());
        claimed.zip(total(&manifests, deletes, count)).map(|(claimed, found)| claimed > found)
    };
    let files =
        |keys: [&str; 2], deletes| keys.iter().any(|key| exceeds(key, deletes, ManifestFile::live_files) == Some(true));
    let lacks_data = files(["total-data-files", "added-data-files"], false)
        && exceeds("total-records", false, ManifestFile::live_rows) != Some(false);
    let lacks_deletes = files(["total-delete-files", "added-delete-files"], true);
    if (lacks_data || lacks_deletes) && (in_last_block <= 1 || last_block_bytes >= FULL_BLOCK_BYTES) {
        bail!(Corrupt, "the manifest list is cut short: it has fewer files than its snapshot's summary counts");
    }
    Ok(manifests)
}
