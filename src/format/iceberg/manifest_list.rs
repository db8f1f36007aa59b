//! Reads the list of a snapshot's manifests.

use std::rc::Rc;

use bytes::Bytes;
use serde_json::Value as Json;

use super::metadata::{Commit, snapshot_id};
use super::partition::Spec;
use super::record::{self, Datum};
use super::totals::Totals;
use super::view::View;
use super::{json, values};
use crate::error::{Code, Context, Result};
use crate::io::Io;
use crate::model::Bounds;
use crate::{bail, err};

/// Writers end a block after each record, or once it has at least this many bytes.
const FULL_BLOCK_BYTES: usize = 16_000;

/// The fields of `manifest_file` and `field_summary`. Older Java writers name three of the counts differently.
const LIST_FIELDS: [(&str, i32); 23] = [
    ("manifest_path", 500),
    ("manifest_length", 501),
    ("partition_spec_id", 502),
    ("added_snapshot_id", 503),
    ("added_files_count", 504),
    ("added_data_files_count", 504),
    ("existing_files_count", 505),
    ("existing_data_files_count", 505),
    ("deleted_files_count", 506),
    ("deleted_data_files_count", 506),
    ("partitions", 507),
    ("contains_null", 509),
    ("lower_bound", 510),
    ("upper_bound", 511),
    ("added_rows_count", 512),
    ("existing_rows_count", 513),
    ("deleted_rows_count", 514),
    ("sequence_number", 515),
    ("min_sequence_number", 516),
    ("content", 517),
    ("contains_nan", 518),
    ("key_metadata", 519),
    ("first_row_id", 520),
];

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
        record.fields(&LIST_FIELDS, &mut |id, datum| {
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
        record.fields(&LIST_FIELDS, &mut |id, datum| {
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
        let bytes = record::fetch(io, &path).await.map_err(|error| match error.code() {
            Code::NotFound => error.within(&format!("version {} has expired, or has lost a file", commit.id)),
            _ => error,
        })?;
        let List { manifests, ending } = decode(io, bytes.clone()).within(&path)?;

        let totals = Totals { snapshot: commit.id, manifests: &manifests, summary: json::strings(&json["summary"]) };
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
        record::remember(io, &path, &bytes);
        Ok(manifests)
    }

    /// The list of a snapshot's parent, unchecked. `None` if there is none any more.
    async fn parent_list(&self, io: &Io, snapshot: &Json) -> Result<Option<Manifests>> {
        let parent = snapshot_id(&snapshot["parent-snapshot-id"]).and_then(|id| self.metadata.commit(id));
        let Some(recorded) = parent.and_then(|parent| parent.manifest_list()) else { return Ok(None) };
        let path = self.paths.resolve(&recorded)?;
        match record::fetch(io, &path).await {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            bytes => Ok(Some(decode(io, bytes?).within(&path)?.manifests)),
        }
    }
}

fn inline(commit: &Commit, json: &Json) -> Result<Manifests> {
    let manifest = |path: &Json| {
        let path = path.as_str().ok_or_else(|| err!(Corrupt, "a manifest's path is not a string"))?.to_owned();
        Ok(Rc::new(ManifestFile { path, added_by: commit.id as i64, ..ManifestFile::default() }))
    };
    json::required(json, "manifests", Json::as_array).within("manifest-list")?.iter().map(manifest).collect()
}

struct List {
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

fn decode(io: &Io, bytes: Bytes) -> Result<List> {
    let container = record::open(io, bytes)?;
    let schema = container.schema();
    let mut records = container.records();
    let mut manifests = Vec::new();
    let mut held = io.reservation("a manifest list");
    while let Some(manifest) = records.next(|decoder| ManifestFile::decode(Datum { decoder, schema }))? {
        held.grow(manifest.memory_size())?;
        manifests.push(Rc::new(manifest));
    }
    let ending = match records.last_block() {
        (_, FULL_BLOCK_BYTES..) => Ending::FullBlock,
        (..=1, _) => Ending::SingleRecord,
        _ => Ending::PartBlock,
    };
    Ok(List { manifests, ending })
}
