//! Writes manifests and manifest lists, in format version 2 or 3.

use std::rc::Rc;

use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::avro_schemas::{entry_schema, list_schema, partition_field};
use super::partition_stats::PartitionFieldStats;
use crate::bail;
use crate::codec::avro::{Compression, ContainerWriter, Encoder, Schema as AvroSchema};
use crate::error::Result;
use crate::format::Properties;
use crate::format::iceberg::manifest::entry::{ContentFile, FileContent, Metrics};
use crate::format::iceberg::manifest::file::{Counts, EntryStatus, ManifestFile};
use crate::format::iceberg::metadata::partition::BoundSpec;
use crate::format::iceberg::metadata::schema;
use crate::format::iceberg::state::TableState;
use crate::io::Io;
use crate::model::{Schema, Transform};

/// What an entry records beside its file.
pub struct EntryTracking {
    pub status: EntryStatus,
    pub snapshot_id: i64,
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
}

impl EntryTracking {
    /// An added entry inherits its sequence numbers from the manifest list ("Sequence Number Inheritance").
    pub fn added_by(snapshot_id: i64) -> EntryTracking {
        EntryTracking { status: EntryStatus::Added, snapshot_id, sequence_number: None, file_sequence_number: None }
    }
}

/// Encodes one manifest in memory.
pub struct ManifestWriter {
    /// All its files have this spec.
    pub spec: Rc<BoundSpec>,
    /// What the manifest list will say.
    pub manifest: ManifestFile,
    container: ContainerWriter,
    partition_schemas: Vec<AvroSchema>,
    has_lineage: bool,
    partition_stats: Vec<PartitionFieldStats>,
}

impl ManifestWriter {
    /// `manifest` has its path, kind, snapshot and sequence number. The header is that of "Manifests" in the
    /// specification.
    pub fn new(io: &Io, table: &TableState, spec: Rc<BoundSpec>, manifest: ManifestFile) -> Result<ManifestWriter> {
        let metadata = &table.metadata;
        let mut partition = Vec::new();
        for ((field, id), ty) in spec.fields.iter().zip(&spec.field_ids).zip(&spec.types) {
            let Some(ty) = ty else {
                bail!(
                    Unsupported,
                    "changing files partitioned with the transform {} is not supported",
                    field.transform.name()
                );
            };
            partition.push(partition_field(&field.name, *id, ty));
        }
        let partition_schemas =
            partition.iter().map(|field| AvroSchema::from_json(&field["type"])).collect::<Result<_>>()?;

        let has_lineage = metadata.format_version >= 3;
        let schema_id = schema_for(table, &spec);
        let header = [
            ("schema", metadata.schema_text(schema_id)?),
            ("schema-id", &schema_id.to_string()),
            ("partition-spec", &json!(metadata.spec(spec.id)?).to_string()),
            ("partition-spec-id", &spec.id.to_string()),
            ("format-version", &metadata.format_version.to_string()),
            ("content", if manifest.holds_deletes { "deletes" } else { "data" }),
        ];
        let container = container(io, &entry_schema(partition, has_lineage), &header)?;

        let counts = Counts { existing: Some(0), added: Some(0), deleted: Some(0) };
        let manifest = ManifestFile {
            spec_id: Some(spec.id),
            min_sequence_number: manifest.sequence_number,
            files: counts,
            rows: counts,
            ..manifest
        };
        let partition_stats = vec![PartitionFieldStats::default(); spec.fields.len()];
        Ok(ManifestWriter { spec, manifest, container, partition_schemas, has_lineage, partition_stats })
    }

    /// Its bytes so far.
    pub fn size(&self) -> usize {
        self.container.size()
    }

    /// Adds an entry. Its fields go in the order of [`entry_schema`].
    pub fn add(&mut self, tracking: &EntryTracking, file: &ContentFile) -> Result<()> {
        self.count(tracking, file);

        let out = self.container.record();
        out.long(tracking.status as i64);
        optional_long(out, Some(tracking.snapshot_id));
        optional_long(out, tracking.sequence_number);
        optional_long(out, tracking.file_sequence_number);

        out.long(file.content as i64);
        out.bytes(file.path.as_bytes());
        out.bytes(file.format.as_bytes());
        for (schema, value) in self.partition_schemas.iter().zip(&file.partition) {
            out.value(schema, value)?;
        }
        out.long(file.rows as i64);
        out.long(file.size as i64);
        write_metrics(out, &file.metrics)?;

        optional_bytes(out, None); // key_metadata
        optional_list(out, file.split_offsets.len(), &|out, at| out.long(file.split_offsets[at]))?;
        optional_list(out, file.equality_ids.len(), &|out, at| out.long(file.equality_ids[at].into()))?;
        optional_long(out, file.sort_order_id);
        optional_bytes(out, file.referenced_data_file.as_deref().map(str::as_bytes));

        if self.has_lineage {
            optional_long(out, file.first_row_id.filter(|_| file.content == FileContent::Data));
            optional_long(out, file.content_offset.map(|offset| offset as i64));
            optional_long(out, file.content_size.map(|size| size as i64));
        }
        Ok(())
    }

    /// Takes an entry into what the manifest list will say.
    fn count(&mut self, tracking: &EntryTracking, file: &ContentFile) {
        let manifest = &mut self.manifest;
        add_to_counts(&mut manifest.files, tracking.status, 1);
        add_to_counts(&mut manifest.rows, tracking.status, file.rows);
        if tracking.status == EntryStatus::Existing {
            manifest.min_sequence_number = manifest.min_sequence_number.min(tracking.sequence_number.unwrap_or(0));
        }
        for (stats, value) in self.partition_stats.iter_mut().zip(&file.partition) {
            stats.add(value);
        }
    }

    /// Its entry for the manifest list, and the bytes to store.
    pub fn finish(self) -> (ManifestFile, Bytes) {
        let bytes = self.container.finish();
        let types = self.spec.types.iter().flatten();
        let partitions = self.partition_stats.iter().zip(types).map(|(stats, ty)| stats.summary(ty)).collect();
        (ManifestFile { length: Some(bytes.len() as u64), partitions, ..self.manifest }, bytes)
    }
}

/// Readers bind a manifest's spec to the schema in its header, so that must have the spec's columns.
fn schema_for(table: &TableState, spec: &BoundSpec) -> i32 {
    let metadata = &table.metadata;
    let has_sources = |schema: &Schema| {
        spec.fields.iter().all(|field| field.transform == Transform::Void || schema.field(field.source).is_some())
    };
    if has_sources(table.schema()) {
        return metadata.schema_id;
    }

    let mut newest_first = metadata.schemas.iter().rev().map(|known| known.id);
    let earlier = newest_first.find(|id| schema::load(metadata, *id).is_ok_and(|loaded| has_sources(&loaded.schema)));
    earlier.unwrap_or(metadata.schema_id)
}

fn add_to_counts(counts: &mut Counts, status: EntryStatus, more: u64) {
    let count = match status {
        EntryStatus::Existing => &mut counts.existing,
        EntryStatus::Added => &mut counts.added,
        EntryStatus::Deleted => &mut counts.deleted,
    };
    *count = count.map(|count| count.saturating_add(more));
}

fn write_metrics(out: &mut Encoder, metrics: &Metrics) -> Result<()> {
    for counts in [&metrics.sizes, &metrics.values, &metrics.nulls, &metrics.nans] {
        optional_list(out, counts.len(), &|out, at| {
            let (id, count) = counts[at];
            out.long(id.into());
            out.long(count);
        })?;
    }
    for bounds in [&metrics.lower, &metrics.upper] {
        optional_list(out, bounds.len(), &|out, at| {
            let (id, bound) = &bounds[at];
            out.long((*id).into());
            out.bytes(bound);
        })?;
    }
    Ok(())
}

/// Encodes the manifest list of `snapshot`, which is given as JSON. Every manifest has all its counts.
pub fn write_list(io: &Io, format_version: u32, snapshot: &Json, manifests: &[ManifestFile]) -> Result<Bytes> {
    let mut header = Properties::from([("format-version".to_owned(), format_version.to_string())]);
    for key in ["snapshot-id", "parent-snapshot-id", "sequence-number", "first-row-id"] {
        if let Some(value) = snapshot.get(key) {
            header.insert(key.to_owned(), value.to_string());
        }
    }
    let header: Vec<(&str, &str)> = header.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();

    let has_lineage = format_version >= 3;
    let mut container = container(io, &list_schema(has_lineage), &header)?;
    for manifest in manifests {
        write_manifest_file(container.record(), manifest, has_lineage)?;
    }
    Ok(container.finish())
}

/// In the order of [`list_schema`].
fn write_manifest_file(out: &mut Encoder, manifest: &ManifestFile, has_lineage: bool) -> Result<()> {
    out.bytes(manifest.path.as_bytes());
    out.long(manifest.length.unwrap_or(0) as i64);
    out.long(manifest.spec_id.unwrap_or(0).into());
    out.long(manifest.holds_deletes.into());
    out.long(manifest.sequence_number);
    out.long(manifest.min_sequence_number);
    out.long(manifest.added_snapshot_id);
    for counts in [manifest.files, manifest.rows] {
        for count in [counts.added, counts.existing, counts.deleted] {
            out.long(count.unwrap_or(0) as i64);
        }
    }

    out.long(manifest.partitions.is_some().into());
    if let Some(summaries) = &manifest.partitions {
        out.items(summaries.len(), &mut |out, at| {
            let summary = &summaries[at];
            out.fixed(&[summary.contains_null.into()]);
            out.long(summary.contains_nan.is_some().into());
            out.fixed(summary.contains_nan.map(u8::from).as_slice());
            optional_bytes(out, summary.lower.as_deref());
            optional_bytes(out, summary.upper.as_deref());
            Ok(())
        })?;
    }

    optional_bytes(out, None); // key_metadata
    if has_lineage {
        optional_long(out, manifest.first_row_id);
    }
    Ok(())
}

fn container(io: &Io, schema: &Json, header: &[(&str, &str)]) -> Result<ContainerWriter> {
    let sync = u128::from(io.random()) << 64 | u128::from(io.random());
    ContainerWriter::new(&schema.to_string(), header, Compression::Deflate, sync)
}

/// An optional field is a union with null, so it starts with the branch: 0 for null, and 1 for a value.
fn optional_long(out: &mut Encoder, number: Option<i64>) {
    out.long(number.is_some().into());
    if let Some(number) = number {
        out.long(number);
    }
}

fn optional_bytes(out: &mut Encoder, bytes: Option<&[u8]>) {
    out.long(bytes.is_some().into());
    if let Some(bytes) = bytes {
        out.bytes(bytes);
    }
}

/// An empty list is written as null.
fn optional_list(out: &mut Encoder, count: usize, write: &dyn Fn(&mut Encoder, usize)) -> Result<()> {
    out.long((count > 0).into());
    if count == 0 {
        return Ok(());
    }
    out.items(count, &mut |out, at| {
        write(out, at);
        Ok(())
    })
}
