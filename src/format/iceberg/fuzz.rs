//! Drives arbitrary bytes through everything that reads Iceberg's metadata. Deletion vectors are found
//! by the offsets in manifests, so no Puffin footer is ever parsed.

use std::rc::Rc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use serde_json::json;

use super::manifest::entry::{ContentFile, FileContent, Metrics};
use super::manifest::file::ManifestFile;
use super::metadata::history::Focus;
use super::metadata::parts::FileParts;
use super::metadata::table_metadata::TableMetadata;
use super::open::Iceberg;
use super::state::TableState;
use super::write::manifest::writer::{EntryTracking, ManifestWriter, write_list};
use crate::codec::avro::{Compression, Container, ContainerWriter};
use crate::error::Result;
use crate::expr::Predicate;
use crate::format::{At, ChangeSet, Expiry, Format, FormatWriter, Intent, Operation, Selection, Settings};
use crate::io::testing::Sandbox;
use crate::io::{Entry, Io};
use crate::model::Value;

const ROOT: &str = "memory://fuzz/t";
/// The index of the metadata file in [`NAMES`].
const METADATA: usize = 3;
const NAMES: [&str; 4] = ["list.avro", "data.avro", "deletes.avro", "v1.metadata.json"];

thread_local! {
    /// A valid table: one file for each of `NAMES`.
    static FILES: Vec<Bytes> = sample_files().unwrap_or_default();
}

/// The bytes are the table's metadata file.
pub fn metadata(bytes: &[u8]) {
    // Any error is a fine answer. A panic or a hang is not.
    _ = exercise(METADATA, bytes);
}

/// The first byte says whether the rest is the manifest list, a data manifest or a delete manifest.
pub fn manifest(bytes: &[u8]) {
    if let Some((which, rest)) = bytes.split_first() {
        _ = exercise(usize::from(*which) % METADATA, rest);
    }
}

/// A valid metadata file of format version 3, and one of version 1.
pub fn metadata_seeds() -> Vec<Vec<u8>> {
    let first_version = json!({
        "format-version": 1, "location": ROOT, "last-updated-ms": 5, "last-column-id": 2,
        "schema": { "type": "struct", "fields": [
            { "id": 1, "name": "id", "type": "int", "required": true },
            { "id": 2, "name": "city", "type": "string", "required": false },
        ] },
        "partition-spec": [{ "name": "city", "transform": "identity", "source-id": 2 }],
        "current-snapshot-id": 1,
        "snapshots": [{ "snapshot-id": 1, "timestamp-ms": 5, "manifests": [in_folder("data.avro")] }],
    });
    vec![sample_metadata().into_bytes(), first_version.to_string().into_bytes()]
}

/// Each as it is written, and uncompressed, where a mutation reaches the records.
pub fn manifest_seeds() -> Vec<Vec<u8>> {
    let files = FILES.with(Vec::clone);
    let seeds = |(which, file): (u8, &Bytes)| {
        [file.clone(), uncompressed(file).unwrap_or_default()].map(|bytes| [&[which], &bytes[..]].concat())
    };
    (0..METADATA as u8).zip(&files).flat_map(seeds).collect()
}

/// Gives the number of slices in the plan.
pub(super) fn exercise(replaced: usize, bytes: &[u8]) -> Result<usize> {
    let sandbox = Sandbox::new();
    FILES.with(|files| NAMES.iter().zip(files).for_each(|(name, file)| sandbox.put(&in_folder(name), file.clone())));
    sandbox.put(&in_folder(NAMES[replaced]), bytes.to_vec());
    sandbox.put(&in_folder("version-hint.text"), "1");
    block_on(use_table(&sandbox.io()))
}

async fn use_table(io: &Io) -> Result<usize> {
    let Some(snapshot) = Iceberg.open(io, ROOT, &At::Newest, &Settings::default()).await? else { return Ok(0) };
    let schema = snapshot.info().definition.schema.clone();
    let mut ids = Vec::new();
    schema.walk(&mut |field| ids.push(field.id));
    let tests = ids.iter().take(16).filter_map(|id| Some(format!("{} IS NOT NULL", schema.full_name(*id)?)));
    let predicate = Predicate::parse(&tests.collect::<Vec<_>>().join(" OR "), &schema).unwrap_or_default().into();

    _ = snapshot.row_count(io).await;
    _ = snapshot.clone().at(io, &At::Timestamp(5)).await;
    if let Some(oldest) = snapshot.history(io, 8).await?.pop() {
        _ = snapshot.clone().commits(io.clone(), oldest.version, None).try_collect::<Vec<_>>().await;
    }

    let listing: Vec<Entry> = io.walk(ROOT).try_collect().await?;
    _ = Iceberg.retained(io, &snapshot, Expiry { cutoff_ms: io.now_ms(), forced: true }, &listing).await;

    let plan = snapshot.clone().plan(io.clone(), Selection { predicate, ..Selection::default() });
    let slices: Vec<_> = plan.map_ok(Rc::new).try_collect().await?;

    let intent = Intent::new(Operation::Compact);
    if let Ok(mut transaction) = Iceberg.begin(io, &snapshot, &intent).await {
        let changes = ChangeSet { removed: slices.iter().take(1).cloned().collect(), ..ChangeSet::default() };
        _ = transaction.publish(io, Some(&snapshot), &changes).await;
    }
    Ok(slices.len())
}

fn in_folder(name: &str) -> String {
    format!("{ROOT}/metadata/{name}")
}

fn sample_metadata() -> String {
    let point =
        json!({ "type": "struct", "fields": [{ "id": 7, "name": "x", "type": "double", "initial-default": 1.5 }] });
    let snapshot = json!({
        "snapshot-id": 1, "sequence-number": 2, "timestamp-ms": 5, "schema-id": 0, "manifest-list": in_folder(NAMES[0]),
        "summary": { "operation": "overwrite", "total-data-files": "3",
            "total-records": "30", "total-delete-files": "3" },
    });
    let fields = json!([
        { "id": 1, "name": "id", "type": "long", "required": true },
        { "id": 2, "name": "city", "type": "string", "write-default": "Oslo" },
        { "id": 3, "name": "ts", "type": "timestamptz" },
        { "id": 4, "name": "fare", "type": "decimal(9, 2)", "initial-default": "1.50" },
        { "id": 5, "name": "point", "type": point, "initial-default": {} },
        { "id": 6, "name": "tags", "type": { "type": "map", "key-id": 8, "key": "fixed[2]", "value-id": 9,
            "value": { "type": "list", "element-id": 10, "element": "uuid" } } },
    ]);
    let spec = json!([
        { "name": "city", "transform": "identity", "source-id": 2, "field-id": 1000 },
        { "name": "ts_day", "transform": "day", "source-id": 3, "field-id": 1001 },
        { "name": "fare_trunc", "transform": "truncate[50]", "source-id": 4, "field-id": 1002 },
    ]);
    let order = json!([{ "transform": "bucket[4]", "source-id": 1, "direction": "desc", "null-order": "nulls-last" }]);
    let metadata = json!({
        "format-version": 3, "table-uuid": "u", "location": ROOT, "last-sequence-number": 2, "last-updated-ms": 5,
        "last-column-id": 10, "next-row-id": 30, "current-schema-id": 0, "default-spec-id": 0,
        "default-sort-order-id": 1,
        "schemas": [{ "type": "struct", "schema-id": 0, "identifier-field-ids": [1], "fields": fields }],
        "partition-specs": [{ "spec-id": 0, "fields": spec }],
        "sort-orders": [{ "order-id": 1, "fields": order }],
        "properties": { "schema.name-mapping.default": r#"[{"field-id":1,"names":["id","key"]}]"# },
        "current-snapshot-id": 1,
        "snapshots": [snapshot],
        "snapshot-log": [{ "timestamp-ms": 5, "snapshot-id": 1 }],
        "refs": { "first": { "snapshot-id": 1, "type": "tag", "max-ref-age-ms": 1 } },
    });
    metadata.to_string()
}

/// One for each of [`NAMES`].
fn sample_files() -> Result<Vec<Bytes>> {
    let io = Sandbox::new().io();
    let text = sample_metadata();
    let metadata =
        block_on(TableMetadata::read(&io, NAMES[METADATA], FileParts::of_bytes(text.clone().into()), Focus::Newest))?;
    let table = TableState::new(metadata, ROOT, &At::Newest)?;
    let file = |name: &str, content| ContentFile {
        content,
        path: format!("{ROOT}/data/{name}"),
        format: "PARQUET".into(),
        partition: vec![Value::Str("Oslo".into()), Value::Date(-1), Value::Decimal(150, 2)],
        rows: 10,
        size: 100,
        metrics: Metrics {
            nulls: vec![(1, 0)],
            lower: vec![(1, vec![1, 0, 0, 0])],
            upper: vec![(1, vec![9; 8])],
            ..Metrics::default()
        },
        ..ContentFile::default()
    };

    let vector = ContentFile {
        format: "PUFFIN".into(),
        referenced_data_file: Some(format!("{ROOT}/data/a")),
        content_offset: Some(4),
        content_size: Some(40),
        ..file("vector", FileContent::PositionDeletes)
    };
    let keys = ContentFile { equality_ids: vec![1, 7], ..file("keys", FileContent::EqualityDeletes) };
    let groups = [
        ["a", "b", "c"].map(|name| file(name, FileContent::Data)),
        [vector, keys, file("positions", FileContent::PositionDeletes)],
    ];

    let mut manifests = Vec::new();
    let mut files = Vec::new();
    for (group, sequence_number) in groups.iter().zip(1..) {
        let path = in_folder(NAMES[sequence_number as usize]);
        let holds_deletes = sequence_number == 2;
        let manifest = ManifestFile {
            path,
            holds_deletes,
            sequence_number,
            added_snapshot_id: 1,
            first_row_id: Some(0),
            ..ManifestFile::default()
        };
        let mut writer = ManifestWriter::new(&io, &table, table.spec(0)?, manifest)?;
        let tracking = EntryTracking::added_by(1);
        group.iter().try_for_each(|file| writer.add(&tracking, file))?;
        let (manifest, bytes) = writer.finish();
        manifests.push(manifest);
        files.push(bytes);
    }
    Ok([vec![write_list(&io, 3, &json!({}), &manifests)?], files, vec![text.into()]].concat())
}

fn uncompressed(file: &Bytes) -> Result<Bytes> {
    let container = Container::parse(file.clone())?;
    let mut writer =
        ContainerWriter::new(container.metadata("avro.schema").unwrap_or_default(), &[], Compression::None, 7)?;
    container.into_values().try_for_each(|value| writer.append(&value?))?;
    Ok(writer.finish())
}
