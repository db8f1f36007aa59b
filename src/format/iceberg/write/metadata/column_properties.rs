//! Table properties whose names end in a column's name, and the names that Iceberg gives nested columns.

use crate::format::Properties;
use crate::model::{Field, Schema, Type};

/// Before a column's name, the property that says which of its metrics are kept.
pub const METRICS_MODE: &str = "write.metadata.metrics.column.";

/// All the properties that end in a column's name.
const PREFIXES: [&str; 5] = [
    METRICS_MODE,
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.parquet.stats-enabled.column.",
];

/// The two names that a column goes by.
pub struct ColumnName {
    pub id: i32,
    /// Such as `stops.element.city`.
    pub full: String,
    /// Leaves out `element` and `value` before a struct's fields, as Java's `IndexByName` does: `stops.city`.
    pub short: String,
}

/// The names of all columns, at any depth.
pub fn column_names(schema: &Schema) -> Vec<ColumnName> {
    fn add(field: &Field, full: String, short: String, is_item: bool, names: &mut Vec<ColumnName>) {
        let is_struct = matches!(field.ty, Type::Struct(_));
        let short_prefix = match short.rsplit_once('.') {
            Some((container, _)) if is_item && is_struct => container,
            _ => &short,
        };
        for child in field.ty.children() {
            let is_item = !is_struct && child.name != "key";
            add(child, format!("{full}.{}", child.name), format!("{short_prefix}.{}", child.name), is_item, names);
        }
        names.push(ColumnName { id: field.id, full, short });
    }

    let mut names = Vec::new();
    for field in schema.visible() {
        add(field, field.name.clone(), field.name.clone(), false, &mut names);
    }
    names
}

/// The column with this full name, or else with this short one.
pub fn find<'a>(columns: &'a [ColumnName], name: &str) -> Option<&'a ColumnName> {
    columns.iter().find(|column| column.full == name).or_else(|| columns.iter().find(|column| column.short == name))
}

/// `new` with the properties of renamed columns moved, and those of dropped columns removed, as Java's `SchemaUpdate`
/// has it. A property that the same change sets means the column that has its name afterwards.
pub fn follow_columns(old: &Properties, new: &Properties, old_schema: &Schema, new_schema: &Schema) -> Properties {
    let before = column_names(old_schema);
    let after = column_names(new_schema);

    let mut properties = new.clone();
    let mut moved = Properties::new();
    for (key, value) in old.iter().filter(|(key, value)| new.get(*key) == Some(value)) {
        let Some(prefix) = PREFIXES.iter().find(|prefix| key.starts_with(**prefix)) else { continue };
        let Some(old_column) = find(&before, &key[prefix.len()..]) else { continue };
        let new_column = after.iter().find(|column| column.id == old_column.id);
        if new_column.is_none_or(|new_column| new_column.full != old_column.full) {
            properties.remove(key);
            moved.extend(new_column.map(|new_column| (format!("{prefix}{}", new_column.full), value.clone())));
        }
    }

    moved.retain(|key, _| new.get(key) == old.get(key));
    properties.extend(moved);
    properties
}
