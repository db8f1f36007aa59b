//! Tells the shared writer how a Hudi table's rows go into files.

use super::write_config::{WriteConfig, codec};
use crate::error::Result;
use crate::format::Operation;
use crate::format::hudi::keys::RecordKeys;
use crate::format::hudi::schema::{self, IS_DELETED, RECORD_KEY};
use crate::format::hudi::state::target_file_size;
use crate::model::Type;
use crate::write::{Constraint, Layout};

/// `keys` is `None` for a commit that only copies rows.
pub fn layout(write_config: &WriteConfig, keys: Option<&RecordKeys>, operation: &Operation) -> Result<Layout> {
    // Hudi matches rows by the stored key, which other writers may encode otherwise than we do.
    let key_sources = keys.map(|keys| keys.ids.clone());
    let record_key = schema::find(&write_config.schema, RECORD_KEY).map(|field| field.id);
    // A restore brings back rows that were stored once, as they were.
    let is_restore = matches!(operation, Operation::Restore(_));
    Ok(Layout {
        omitted: write_config.omitted.clone(),
        // The commit's time and the sequence number.
        reset_on_update: write_config.schema.fields.iter().take(2).map(|field| field.id).collect(),
        derived: record_key.zip(key_sources).into_iter().collect(),
        constraints: if is_restore { Vec::new() } else { constraints(write_config) },
        fixed_decimals: true,

        codec: codec(&write_config.table_config)?,
        target_file_size: target_file_size(&write_config.table_config),
        ..Layout::new(
            write_config.schema.clone(),
            write_config.partitioning.spec.clone(),
            &write_config.table_config.properties,
        )
    })
}

/// The rows that Hudi's own writers never store.
fn constraints(write_config: &WriteConfig) -> Vec<Constraint> {
    let quoted = |name: &str| format!("`{}`", name.replace('.', "`.`"));
    let type_of = |name: &str| schema::find(&write_config.schema, name).map(|field| &field.ty);
    let marker_rule = |name: &str, test: &str| Constraint {
        name: "that a Hudi delete marker is never stored; give it to upsert, or use delete".to_owned(),
        condition: format!("{0} IS NULL OR {0} {test}", quoted(name)),
    };

    let mut constraints = Vec::new();
    // Once such a row is stored, Spark fails on every upsert of its key.
    for name in write_config
        .table_config
        .ordering_fields()
        .unwrap_or_default()
        .into_iter()
        .filter(|name| type_of(name).is_some())
    {
        constraints.push(Constraint {
            name: "that a Hudi table's ordering field has a value".to_owned(),
            condition: format!("{} IS NOT NULL", quoted(name)),
        });
    }
    if type_of(IS_DELETED) == Some(&Type::Boolean) {
        constraints.push(marker_rule(IS_DELETED, "= false"));
    }
    if let Some((name, marker)) =
        write_config.table_config.delete_marker().filter(|(name, _)| type_of(name) == Some(&Type::String))
    {
        let escaped = marker.replace('\\', "\\\\").replace('\'', "\\'");
        constraints.push(Constraint {
            name: "that the table's own delete marker is never stored; use delete or deleteWhere".to_owned(),
            ..marker_rule(name, &format!("<> '{escaped}'"))
        });
    }
    constraints
}
