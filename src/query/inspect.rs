//! A table's files as plain data.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::Serialize;

use super::scan::count_rows;
use super::{ScanOptions, bind_filter};
use crate::error::Result;
use crate::format::{Definition, Selection, TableView};
use crate::model::{Slice, Transform, Type};
use crate::read::{Stream, read_slice};

const COUNTS_AT_ONCE: usize = 8;

/// A partition's values as text, by the term that gives each, such as `day(ts)`.
pub type PartitionValues = BTreeMap<String, Option<String>>;

/// Whether a scan reads a file.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct FileVerdict {
    /// The data file.
    pub path: String,
    /// Its bytes.
    pub size: u64,
    /// `None` if the scan reads it.
    pub skipped_by: Option<SkippedBy>,
}

/// What rules a file out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum SkippedBy {
    /// Its partition values.
    Partition,
    /// The bounds and counts of its columns.
    Statistics,
}

/// One data file.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct FileInfo {
    /// Its location.
    pub path: String,
    /// Its bytes.
    pub size: u64,
    /// The rows stored, hidden ones included, if the metadata says.
    pub rows: Option<u64>,
    /// The rows that deletes hide, unless only reading them would tell.
    pub deleted_rows: Option<u64>,
    /// How many deletion vectors, delete files and log files apply to it.
    pub overlays: usize,
    /// Its partition.
    #[cfg_attr(test, ts(type = "Map<string, string | null>"))]
    pub partition: PartitionValues,
}

/// The files of one partition, summed.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PartitionInfo {
    /// Which partition it is.
    #[cfg_attr(test, ts(type = "Map<string, string | null>"))]
    pub partition: PartitionValues,
    /// How many data files it has.
    pub files: u64,
    /// Their bytes.
    pub size: u64,
    /// The rows that they store, if the metadata says for each.
    pub rows: Option<u64>,
}

/// Figures that say whether a compaction would help.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// How many data files the table has.
    pub files: u64,
    /// Their bytes.
    pub size: u64,
    /// The rows that a scan gives.
    pub rows: u64,
    /// The files that a compaction would take for small.
    pub small_files: u64,
    /// The files that deletes apply to.
    pub files_with_deletes: u64,
    /// The rows that those hide.
    pub deleted_rows: u64,
}

/// Every file, and what rules it out.
pub fn explain(table: &TableView, options: &ScanOptions) -> Result<Stream<FileVerdict>> {
    let selection = options.bind(table.schema())?.selection();
    let predicate = selection.predicate.clone();
    let slices = table.slices(Selection { keep_all: true, expect_few: false, ..selection });
    let verdict = move |slice: Slice| {
        let skipped_by = if !predicate.judge_partition(&slice).may_match() {
            Some(SkippedBy::Partition)
        } else {
            (!predicate.judge_slice(&slice).may_match()).then_some(SkippedBy::Statistics)
        };
        FileVerdict { path: slice.path().to_owned(), size: slice.size(), skipped_by }
    };
    Ok(slices.map_ok(verdict).boxed_local())
}

/// The files that may hold a row which matches.
pub fn files(table: &TableView, filter: Option<&str>) -> Result<Stream<FileInfo>> {
    let definition = table.info().definition.clone();
    let slices = table.slices(Selection { predicate: bind_filter(filter, table.schema())?, ..Selection::default() });
    let describe = move |slice: Slice| {
        let rows = stored_rows(&slice);
        let hidden = rows.zip(slice.live_rows()).map(|(stored, live)| stored - live);
        FileInfo {
            path: slice.path().to_owned(),
            size: slice.size(),
            rows,
            deleted_rows: if slice.overlays.is_empty() { Some(0) } else { hidden },
            overlays: slice.overlays.iter().map(|overlay| overlay.paths().len().max(1)).sum(),
            partition: partition_of(&slice, &definition),
        }
    };
    Ok(slices.map_ok(describe).boxed_local())
}

/// What [`files`] gives, summed by partition.
pub async fn partitions(table: &TableView, filter: Option<&str>) -> Result<Stream<PartitionInfo>> {
    /// Beside its key: the sums, and their share of the map.
    const BYTES_PER_PARTITION: usize = 96;

    let mut files = files(table, filter)?;
    let mut reserved = table.io.reservation("the list of partitions");
    // By the values as JSON, which takes far less memory than a map for each.
    let mut sums: BTreeMap<String, PartitionInfo> = BTreeMap::new();
    while let Some(file) = files.try_next().await? {
        let key = serde_json::to_string(&file.partition)?;
        if !sums.contains_key(&key) {
            reserved.grow(key.len() + BYTES_PER_PARTITION)?;
        }
        let empty = PartitionInfo { partition: PartitionValues::new(), files: 0, size: 0, rows: Some(0) };
        let sum = sums.entry(key).or_insert(empty);
        sum.files += 1;
        sum.size = sum.size.saturating_add(file.size);
        sum.rows = sum.rows.zip(file.rows).map(|(sum, more)| sum.saturating_add(more));
    }

    let with_values =
        |(key, sum): (String, PartitionInfo)| Ok(PartitionInfo { partition: serde_json::from_str(&key)?, ..sum });
    Ok(futures::stream::iter(sums).map(with_values).boxed_local())
}

fn partition_of(slice: &Slice, Definition { schema, spec, .. }: &Definition) -> PartitionValues {
    let mut values = PartitionValues::new();
    for (field, value) in slice.spec.iter().zip(&slice.partition) {
        let source = schema.field(field.source).map_or(&Type::Void, |source| &source.ty);
        // Where a folder does not tell a value exactly, the column is a partition all the same.
        let is_vague = matches!(field.transform, Transform::Void | Transform::Unknown(_));
        let declared = spec.iter().find(|known| is_vague && known.name == field.name && known.source == field.source);
        let text = (!value.is_null()).then(|| field.transform.display(value, source));
        values.insert(declared.unwrap_or(field).describe(schema), text);
    }
    values
}

fn stored_rows(slice: &Slice) -> Option<u64> {
    slice.file.as_ref()?.rows
}

/// Reads the files whose live rows the metadata cannot count.
pub async fn health(table: &TableView) -> Result<Health> {
    let spec = table.read_spec(Rc::new(table.schema().select(&[])), Rc::default());
    let with_live_rows = |slice: Slice| {
        let slice = Rc::new(slice);
        let spec = spec.clone();
        async move {
            match slice.live_rows() {
                Some(rows) => Ok((slice, rows)),
                None => Ok((slice.clone(), count_rows(read_slice(table.io.clone(), slice, spec)).await?)),
            }
        }
        .boxed_local()
    };

    let mut counted = table.slices(Selection::default()).map_ok(with_live_rows).try_buffer_unordered(COUNTS_AT_ONCE);
    let mut health = Health::default();
    while let Some((slice, live)) = counted.try_next().await? {
        health.files += 1;
        health.size = health.size.saturating_add(slice.size());
        health.rows = health.rows.saturating_add(live);
        health.small_files += u64::from(slice.is_small(table.info().target_file_size));
        health.files_with_deletes += u64::from(!slice.overlays.is_empty());
        health.deleted_rows = health.deleted_rows.saturating_add(stored_rows(&slice).unwrap_or(0).saturating_sub(live));
    }
    Ok(health)
}
