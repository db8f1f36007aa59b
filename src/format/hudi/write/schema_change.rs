//! The changes of schema that Hudi allows.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::avro_schema::to_internal;
use crate::error::Result;
use crate::format::hudi::config::{self, TableConfig};
use crate::format::hudi::internal_schema;
use crate::format::hudi::schema::{self, IS_DELETED};
use crate::format::hudi::state::HudiSnapshot;
use crate::io::Io;
use crate::model::{Field, Schema, Type};
use crate::{bail, err};

/// The property that allows the changes that need field ids.
pub const SCHEMA_ON_READ: &str = "hoodie.schema.on.read.enable";

/// Without field ids, only what Avro's schema resolution allows: new nullable fields, and promotions.
pub fn check_evolution(old: &[Field], new: &[Field], has_ids: bool) -> Result<()> {
    let needs_ids = |change: &str, field: &Field| match has_ids {
        true => Ok(()),
        false => Err(err!(
            Unsupported,
            "Hudi can {change} the column \"{}\" only with schema-on-read, which every reader must then turn on. To use \
             it, set the property {SCHEMA_ON_READ} to true",
            field.name
        )),
    };
    if let Some(added) = new.iter().find(|field| !field.nullable && old.iter().all(|known| known.id != field.id)) {
        bail!(InvalidArgument, "the new column \"{}\" must allow null, as the stored rows lack it", added.name);
    }
    for before in old {
        let Some(after) = new.iter().find(|field| field.id == before.id) else {
            needs_ids("drop", before)?;
            continue;
        };
        if after.name != before.name {
            needs_ids("rename", before)?;
        }
        match (&before.ty, &after.ty) {
            (before, after) if before.is_nested() => check_evolution(before.children(), after.children(), has_ids)?,
            (Type::Int, Type::Long | Type::Double) | (Type::Float, Type::Double) => {}
            (from, to) if from == to => {}
            (from, to @ Type::Decimal { .. }) if from.widens_to(to) => needs_ids("widen", before)?,
            (from, to) => bail!(Unsupported, "Hudi cannot change the column \"{}\" from {from} to {to}", before.name),
        }
    }
    Ok(())
}

/// Spark refuses every write to a table in which this column has another type (`HoodieSparkSqlWriter`).
pub fn check_delete_marker(schema: &Schema) -> Result<()> {
    match schema.fields.iter().find(|field| field.name == IS_DELETED && field.ty != Type::Boolean) {
        Some(field) => bail!(Unsupported, "Hudi's column \"{IS_DELETED}\" must be a boolean, not {}", field.ty),
        None => Ok(()),
    }
}

/// The stored rows in which a column is true would turn into deletes.
pub fn check_no_stored_markers(old: &Schema, new: &Schema) -> Result<()> {
    match new.fields.iter().find(|field| field.name == IS_DELETED).and_then(|marker| old.field(marker.id)) {
        Some(field) => bail!(Unsupported, "\"{}\" cannot become Hudi's delete marker {IS_DELETED}", field.name),
        None => Ok(()),
    }
}

/// Record keys and folders hold a column's values as text, and `1` is another key than `1.0`.
fn check_same_text(name: &str, old: &Schema, new: &Schema) -> Result<()> {
    let (Some(before), Some(after)) = (schema::find(old, name), schema::find(new, name)) else { return Ok(()) };
    match (&before.ty, &after.ty) {
        (Type::Int, Type::Long) => Ok(()),
        (Type::Decimal { scale: from, .. }, Type::Decimal { scale: to, .. }) if from == to => Ok(()),
        (from, to) if from == to => Ok(()),
        (from, to) => bail!(
            Unsupported,
            "\"{name}\" is a key or partition field, whose values Hudi would spell otherwise as {to} than as {from}"
        ),
    }
}

/// The properties name the key, partition and ordering fields, so those must stay as they are.
pub fn check_declared_fields(config: &TableConfig, old: &Schema, new: &Schema) -> Result<()> {
    let held_as_text = [config.list(config::KEY_FIELDS), config.partition_fields()].concat();
    for name in &held_as_text {
        check_same_text(name, old, new)?;
    }

    let ordering = config::ORDERING_FIELDS.iter().flat_map(|key| config.list(key));
    for name in held_as_text.into_iter().chain(ordering) {
        let id = |schema| schema::find(schema, name).map(|field| field.id);
        if id(old) != id(new) {
            bail!(Unsupported, "\"{name}\" is a key, partition or ordering field, which Hudi cannot rename or drop");
        }
    }
    Ok(())
}

/// Refuses a new column that has the name of one that was dropped or renamed. When Spark 4.0 with Hudi 1.2.1 rewrites
/// an older file, it can fill the new column with the values that the file has under that name.
pub async fn check_names_are_unused(io: &Io, base: &HudiSnapshot, new: &Schema) -> Result<()> {
    let old = &base.schema.model;
    let mut added = HashSet::new();
    new.walk(&mut |field| {
        if old.field(field.id).is_none() {
            added.insert(field.id);
        }
    });
    if added.is_empty() {
        return Ok(());
    }

    check_against(&new.fields, &added, &to_internal(&old.fields, 0, 0))?;
    if base.schema.internal.is_some() {
        for earlier in internal_schema::history(io, &base.version).await?.iter() {
            check_against(&new.fields, &added, earlier)?;
        }
    }
    Ok(())
}

/// `earlier` is the type that the parent of `fields` had in an earlier internal schema.
fn check_against(fields: &[Field], added: &HashSet<i32>, earlier: &Json) -> Result<()> {
    let siblings = internal_schema::children(earlier);
    for field in fields {
        if let Some(same) = siblings.iter().find(|sibling| sibling.id == field.id) {
            check_against(field.ty.children(), added, same.ty)?;
        } else if added.contains(&field.id) && siblings.iter().any(|other| other.name.eq_ignore_ascii_case(&field.name))
        {
            bail!(
                Unsupported,
                "this Hudi table has had another column named \"{}\", and Spark could fill the new one with its \
                 values. Choose another name",
                field.name
            );
        }
    }
    Ok(())
}
