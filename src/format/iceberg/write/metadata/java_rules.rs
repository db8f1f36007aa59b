//! Changes that the specification allows, but that Spark and Iceberg's Java library refuse, or after which they
//! cannot read the table. `tests/spark/iceberg` holds each rule against Spark.
//!
//! A table that breaks a rule already may go on doing so, and can be changed to keep it.

use std::collections::HashSet;

use super::column_properties::{self, ColumnName, METRICS_MODE, column_names};
use crate::bail;
use crate::error::Result;
use crate::format::iceberg::manifest::reader::EntryReader;
use crate::format::iceberg::metadata::properties::METADATA_PATH;
use crate::format::iceberg::metadata::{json, partition};
use crate::format::iceberg::state::TableState;
use crate::io::Io;
use crate::model::{Schema, Transform, Type};

/// The names in Java's `MetadataColumns`.
const METADATA_COLUMNS: [&str; 7] =
    ["_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"];

/// To Spark, setting one of these is a mistake or a command.
const RESERVED_PROPERTIES: [&str; 6] =
    ["location", "provider", "sort-order", "identifier-fields", "current-snapshot-id", "cherry-pick-snapshot-id"];

/// The families of properties that Java defines, and how the names of its numeric ones end.
const SETTING_PREFIXES: [&str; 4] = ["read.", "write.", "commit.", "history."];
const NUMERIC_SUFFIXES: [&str; 9] =
    ["-bytes", "-ms", "-size", "-retries", "-lookback", "-cost", "-max", "-to-keep", "-to-merge"];

/// Java cannot load a schema in which two columns have one full name, such as `a.b` and the field `b` of `a`.
pub fn require_distinct_names(schema: &Schema) -> Result<()> {
    let mut seen = HashSet::new();
    for column in column_names(schema) {
        if !seen.insert(column.full.clone()) {
            bail!(InvalidArgument, "a column and a nested field would both be named \"{}\" in Iceberg", column.full);
        }
    }
    Ok(())
}

/// For any change to a table's columns, by `alter` or by `mergeSchema`.
pub fn check_columns(old: &TableState, new: &TableState) -> Result<()> {
    if let (None, Some(name)) = (metadata_column(old.schema()), metadata_column(new.schema())) {
        bail!(InvalidArgument, "Spark cannot read an Iceberg table that has a column named \"{name}\"");
    }
    if let (None, Some(ty)) = (type_unknown_to_spark(old.schema()), type_unknown_to_spark(new.schema())) {
        bail!(
            Unsupported,
            "Spark could no longer read the table if it had a column of type {ty}. Choose another type, or have the \
             column from createTable on"
        );
    }

    let known_clashes = clashing_partition_fields(old);
    if let Some(name) = clashing_partition_fields(new).iter().find(|name| !known_clashes.contains(name)) {
        bail!(
            InvalidArgument,
            "the name \"{name}\" is taken by a field of the table's present or earlier partitioning"
        );
    }
    Ok(())
}

fn metadata_column(schema: &Schema) -> Option<&str> {
    schema.visible().map(|field| field.name.as_str()).find(|name| METADATA_COLUMNS.contains(name))
}

/// Spark's `TypeToSparkType` fails on these, whichever columns a query names.
fn type_unknown_to_spark(schema: &Schema) -> Option<&Type> {
    let mut found = None;
    schema.walk(&mut |field| {
        if matches!(field.ty, Type::Time | Type::Timestamp { nanos: true, .. } | Type::Spatial(_)) {
            found = Some(&field.ty);
        }
    });
    found
}

/// Java binds every spec, old ones too, to the current schema, and `PartitionSpec.Builder` rejects a field that has
/// the name of a column other than its source.
fn clashing_partition_fields(table: &TableState) -> Vec<String> {
    let columns = column_names(table.schema());
    let fields = table.metadata.specs.iter().flat_map(|spec| json::list(&spec["fields"]));
    fields
        .filter_map(|field| partition::parse_field(field).ok())
        .filter(|field| column_properties::find(&columns, &field.name).is_some_and(|column| column.id != field.source))
        .map(|field| field.name)
        .collect()
}

/// For what only `alter` changes.
pub fn check_alter(old: &TableState, new: &TableState, has_catalog: bool) -> Result<()> {
    check_promotions(old.schema(), new.schema())?;
    check_time_fields(old, new)?;

    let columns = column_names(new.schema());
    for (key, value) in &new.info.definition.properties {
        if old.metadata.property(key) != Some(value) {
            check_property(key, value, &columns, has_catalog)?;
        }
    }
    Ok(())
}

/// Java's `DeleteFilter` fails on an equality delete whose column the current schema lacks. Tags are safe, as they are
/// read with their own schema.
pub async fn check_dropped_columns(io: &Io, old: &TableState, new: &Schema) -> Result<()> {
    let mut dropped = Vec::new();
    old.schema().walk(&mut |field| {
        if new.field(field.id).is_none() {
            dropped.push(field);
        }
    });
    if dropped.is_empty() {
        return Ok(());
    }

    for (name, branch) in old.metadata.refs.iter().filter(|(_, to)| to.is_branch) {
        let mut manifests = old.manifests(io, old.metadata.snapshot(branch.snapshot_id)).await?;
        manifests.retain(|manifest| manifest.holds_deletes && manifest.may_be_live());
        let mut deletes = EntryReader::without_metrics(old, io, manifests);
        while let Some(delete) = deletes.next_live().await? {
            if let Some(field) = dropped.iter().find(|field| delete.file.equality_ids.contains(&field.id)) {
                bail!(
                    Unsupported,
                    "Spark could not read the table without \"{}\", which equality deletes on the branch \"{name}\" \
                     compare. Compact that branch first",
                    field.name
                );
            }
        }
    }
    Ok(())
}

/// Java's `TypeUtil.isPromotionAllowed` lacks the promotion of `unknown` that version 3 has.
fn check_promotions(old: &Schema, new: &Schema) -> Result<()> {
    let mut promoted = None;
    old.walk(&mut |field| {
        if field.ty == Type::Void && new.field(field.id).is_some_and(|field| field.ty != Type::Void) {
            promoted = Some(&field.name);
        }
    });
    match promoted {
        Some(name) => bail!(Unsupported, "Spark cannot widen the void column \"{name}\"; drop it and add it again"),
        None => Ok(()),
    }
}

/// Java's `BaseUpdatePartitionSpec` adds at most one of `year`, `month`, `day` and `hour` for a column at a time.
fn check_time_fields(old: &TableState, new: &TableState) -> Result<()> {
    let mut sources = HashSet::new();
    for field in new.info.definition.spec.iter().filter(|field| !old.info.definition.spec.contains(field)) {
        let is_time = matches!(field.transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour);
        if is_time && !sources.insert(field.source) {
            bail!(
                InvalidArgument,
                "{} is redundant beside another unit of time for the same column; keep the finer one",
                field.describe(new.schema())
            );
        }
    }
    Ok(())
}

fn check_property(key: &str, value: &str, columns: &[ColumnName], has_catalog: bool) -> Result<()> {
    if RESERVED_PROPERTIES.contains(&key) {
        bail!(InvalidArgument, "the property {key} cannot be set: Spark reserves that name");
    }
    if key == METADATA_PATH && !has_catalog {
        bail!(Unsupported, "the property {key} needs a catalog: Spark cannot commit by path to a table that has it");
    }

    // Java's `MetricsConfig` then refuses every later change of a property.
    let column = key.strip_prefix(METRICS_MODE);
    if column.is_some_and(|column| column_properties::find(columns, column).is_none()) {
        bail!(InvalidArgument, "the property {key} names a column that the table does not have");
    }

    let is_numeric = SETTING_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        && NUMERIC_SUFFIXES.iter().any(|suffix| key.ends_with(suffix))
        && !key.contains(".column.");
    if is_numeric && value.parse::<i64>().is_err() {
        bail!(InvalidArgument, "the property {key} must be a whole number");
    }
    if key == "write.metadata.compression-codec"
        && !["none", "gzip"].iter().any(|name| name.eq_ignore_ascii_case(value))
    {
        bail!(InvalidArgument, "the property {key} must be none or gzip");
    }
    Ok(())
}
