//! A table's files as plain data.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::Query;
use super::query::bind_filter;
use super::scan::count_rows;
use crate::error::Result;
use crate::format::{Definition, Selection, Table};
use crate::model::{PartitionField, Slice, Transform, Type, Value};
use crate::read::{Stream, read_slice};

const COUNTS_AT_ONCE: usize = 8;

/// Every file, and what rules it out.
pub fn explain(table: &Table, query: &Query) -> Result<Stream<Json>> {
    let (_, predicate) = query.bind(table.schema())?;
    let slices = table.slices(Selection { keep_all: true, expect_few: false, ..query.selection(predicate.clone()) });
    let verdict = move |slice: Slice| {
        let reasons = [(predicate.judge_partition(&slice), "partition"), (predicate.judge_slice(&slice), "statistics")];
        let reason = reasons.into_iter().find(|(verdict, _)| !verdict.may_match()).map(|(_, reason)| reason);
        json!({ "path": slice.path(), "size": slice.size(), "skippedBy": reason })
    };
    Ok(slices.map_ok(verdict).boxed_local())
}

fn matching(table: &Table, filter: Option<&str>) -> Result<Stream<Slice>> {
    Ok(table.slices(Selection { predicate: bind_filter(filter, table.schema())?, ..Selection::default() }))
}

fn partition_of(slice: &Slice, Definition { schema, spec, .. }: &Definition) -> Json {
    let entry = |(field, value): (&PartitionField, &Value)| {
        let source = schema.field(field.source).map_or(&Type::Void, |source| &source.ty);
        // Where a folder does not tell a value exactly, the column is a partition all the same.
        let is_vague = matches!(field.transform, Transform::Void | Transform::Unknown(_));
        let declared = spec.iter().find(|known| is_vague && (&known.name, known.source) == (&field.name, field.source));
        (
            declared.unwrap_or(field).describe(schema),
            json!((!value.is_null()).then(|| field.transform.display(value, source))),
        )
    };
    Json::Object(slice.spec.iter().zip(&slice.partition).map(entry).collect())
}

fn stored_rows(slice: &Slice) -> Option<u64> {
    slice.file.as_ref()?.rows
}

pub fn files(table: &Table, filter: Option<&str>) -> Result<Stream<Json>> {
    let definition = table.info().definition.clone();
    let describe = move |slice: Slice| {
        let rows = stored_rows(&slice);
        let deleted =
            if slice.overlays.is_empty() { Some(0) } else { rows.zip(slice.live_rows()).map(|(all, live)| all - live) };
        json!({
            "path": slice.path(),
            "size": slice.size(),
            "rows": rows,
            "deletedRows": deleted,
            "overlays": slice.overlays.iter().map(|overlay| overlay.paths().len().max(1)).sum::<usize>(),
            "partition": partition_of(&slice, &definition),
        })
    };
    Ok(matching(table, filter)?.map_ok(describe).boxed_local())
}

pub async fn partitions(table: &Table, filter: Option<&str>) -> Result<Stream<Json>> {
    let (mut slices, mut reserved) = (matching(table, filter)?, table.io.reservation("the list of partitions"));
    let mut sums = BTreeMap::new();
    while let Some(slice) = slices.try_next().await? {
        let key = partition_of(&slice, &table.info().definition).to_string();
        if !sums.contains_key(&key) {
            reserved.grow(key.len() + 96)?;
        }
        let (files, size, rows) = sums.entry(key).or_insert((0u64, 0u64, Some(0u64)));
        (*files, *size) = (*files + 1, size.saturating_add(slice.size()));
        *rows = rows.zip(stored_rows(&slice)).map(|(sum, more)| sum.saturating_add(more));
    }
    let describe = |(key, (files, size, rows)): (String, _)| {
        Ok(json!({ "partition": serde_json::from_str::<Json>(&key)?, "files": files, "size": size, "rows": rows }))
    };
    Ok(futures::stream::iter(sums).map(describe).boxed_local())
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    files: u64,
    size: u64,
    rows: u64,
    small_files: u64,
    files_with_deletes: u64,
    deleted_rows: u64,
}

pub async fn health(table: &Table) -> Result<Health> {
    let spec = table.read_spec(Rc::new(table.schema().select(&[])), Rc::default());
    let with_live_rows = |slice: Slice| {
        let (slice, spec) = (Rc::new(slice), spec.clone());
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
