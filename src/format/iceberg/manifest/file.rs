//! What a manifest list says of one manifest: `manifest_file` under "Manifest Lists" in the specification.

use std::rc::Rc;

use super::avro::Datum;
use super::{field_ids, values};
use crate::bail;
use crate::error::Result;
use crate::format::iceberg::metadata::partition::BoundSpec;
use crate::model::{Bounds, Type};

/// What a manifest's snapshot did to an entry's file. The numbers are those of `status`.
#[derive(Clone, Copy, PartialEq)]
pub enum EntryStatus {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// A manifest's files or rows, by the status of their entries. Format version 1 may leave any count out.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub existing: Option<u64>,
    pub added: Option<u64>,
    pub deleted: Option<u64>,
}

impl Counts {
    /// Those that are part of the table.
    pub fn live(&self) -> Option<u64> {
        self.existing?.checked_add(self.added?)
    }

    /// Those of any status.
    pub fn all(&self) -> Option<u64> {
        self.live()?.checked_add(self.deleted?)
    }
}

/// One entry of a manifest list.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers read some of the fields"))]
pub struct ManifestFile {
    /// As recorded.
    pub path: String,
    /// This and the spec are unknown where format version 1 names manifests without a list.
    pub length: Option<u64>,
    pub spec_id: Option<i32>,
    /// `content`: a manifest lists data files or delete files, and never both.
    pub holds_deletes: bool,
    /// That of the snapshot that added it, which its added entries inherit.
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub files: Counts,
    pub rows: Counts,
    /// One for each field of the spec.
    pub partitions: Option<Vec<FieldSummary>>,
    /// Where the row ids start that its files inherit.
    pub first_row_id: Option<i64>,
}

/// The range of one partition field in a manifest: the specification's `field_summary`.
#[derive(Clone, Default)]
pub struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

/// A snapshot's manifests, or some of them.
pub type Manifests = Vec<Rc<ManifestFile>>;

impl ManifestFile {
    /// Whether it may list a file that is part of the table.
    pub fn may_be_live(&self) -> bool {
        self.files.live() != Some(0)
    }

    /// Bounds on the results of each field of the spec; empty if the list has none.
    pub fn partition_bounds(&self, spec: &BoundSpec) -> Vec<Bounds> {
        match &self.partitions {
            Some(summaries) if summaries.len() == spec.types.len() => {
                summaries.iter().zip(&spec.types).map(|(summary, ty)| summary.bounds(ty.as_ref())).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Decodes one record of a manifest list.
    pub fn decode(record: Datum) -> Result<ManifestFile> {
        let mut file = ManifestFile::default();
        record.fields(&field_ids::LIST_FIELDS, &mut |id, datum| {
            match id {
                field_ids::MANIFEST_PATH => file.path = datum.text()?.to_owned(),
                field_ids::MANIFEST_LENGTH => file.length = datum.count()?,
                field_ids::PARTITION_SPEC_ID => file.spec_id = Some(datum.int()?),
                field_ids::ADDED_SNAPSHOT_ID => file.added_snapshot_id = datum.long()?,
                field_ids::ADDED_FILES_COUNT => file.files.added = datum.count()?,
                field_ids::EXISTING_FILES_COUNT => file.files.existing = datum.count()?,
                field_ids::DELETED_FILES_COUNT => file.files.deleted = datum.count()?,
                field_ids::PARTITIONS => {
                    let summaries = file.partitions.insert(Vec::new());
                    datum.items(&mut |item| FieldSummary::decode(item).map(|summary| summaries.push(summary)))?;
                }
                field_ids::ADDED_ROWS_COUNT => file.rows.added = datum.count()?,
                field_ids::EXISTING_ROWS_COUNT => file.rows.existing = datum.count()?,
                field_ids::DELETED_ROWS_COUNT => file.rows.deleted = datum.count()?,
                field_ids::MANIFEST_SEQUENCE_NUMBER => file.sequence_number = datum.long()?,
                field_ids::MIN_SEQUENCE_NUMBER => file.min_sequence_number = datum.long()?,
                field_ids::MANIFEST_CONTENT => file.holds_deletes = datum.long()? != 0,
                field_ids::MANIFEST_KEY_METADATA => datum.refuse_encryption()?,
                field_ids::MANIFEST_FIRST_ROW_ID => file.first_row_id = Some(datum.long()?),
                _ => datum.skip()?,
            }
            Ok(())
        })?;
        if file.path.is_empty() {
            bail!(Corrupt, "an entry has no manifest_path");
        }
        Ok(file)
    }

    /// An estimate of the bytes that it holds.
    pub fn memory_size(&self) -> usize {
        let bound = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let summary = |field: &FieldSummary| size_of::<FieldSummary>() + bound(&field.lower) + bound(&field.upper);
        size_of::<ManifestFile>() + self.path.len() + self.partitions.iter().flatten().map(summary).sum::<usize>()
    }
}

impl FieldSummary {
    fn bounds(&self, ty: Option<&Type>) -> Bounds {
        let decode = |bytes: &Option<Vec<u8>>| values::from_bytes(bytes.as_ref()?, ty?);
        // No bounds mean that all values are null or NaN. That is believed only if the summary has seen either.
        let has_null_or_nan = self.contains_null || self.contains_nan == Some(true);
        Bounds {
            may_be_ordinary: self.lower.is_some() || self.upper.is_some() || !has_null_or_nan,
            may_be_null: self.contains_null,
            may_be_nan: self.contains_nan != Some(false),
            ..Bounds::new(decode(&self.lower), decode(&self.upper), None, None, None)
        }
    }

    fn decode(record: Datum) -> Result<FieldSummary> {
        let mut summary = FieldSummary { contains_null: true, ..FieldSummary::default() };
        record.fields(&field_ids::LIST_FIELDS, &mut |id, datum| {
            match id {
                field_ids::CONTAINS_NULL => summary.contains_null = datum.flag()?,
                field_ids::CONTAINS_NAN => summary.contains_nan = Some(datum.flag()?),
                field_ids::LOWER_BOUND => summary.lower = Some(datum.bytes()?.to_vec()),
                field_ids::UPPER_BOUND => summary.upper = Some(datum.bytes()?.to_vec()),
                _ => datum.skip()?,
            }
            Ok(())
        })?;
        Ok(summary)
    }
}

/// The live data files in some manifests, if every one tells.
pub fn total_data_files(manifests: &[Rc<ManifestFile>]) -> Option<u64> {
    total(manifests, false, |manifest| manifest.files)
}

/// The rows in the live data files, before any deletes.
pub fn total_records(manifests: &[Rc<ManifestFile>]) -> Option<u64> {
    total(manifests, false, |manifest| manifest.rows)
}

/// The live delete files.
pub fn total_delete_files(manifests: &[Rc<ManifestFile>]) -> Option<u64> {
    total(manifests, true, |manifest| manifest.files)
}

fn total(manifests: &[Rc<ManifestFile>], of_deletes: bool, counts: fn(&ManifestFile) -> Counts) -> Option<u64> {
    let mut of_kind = manifests.iter().filter(|manifest| manifest.holds_deletes == of_deletes);
    of_kind.try_fold(0u64, |sum, manifest| sum.checked_add(counts(manifest).live()?))
}
