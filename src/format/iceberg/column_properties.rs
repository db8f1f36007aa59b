//! Table properties whose names end in a column's name, and the names that Iceberg gives nested columns.

use crate::format::Properties;
use crate::model::{Field, Schema, Type};

pub const METRICS_MODE: &str = "write.metadata.metrics.column.";

const PREFIXES: [&str; 5] = [
    METRICS_MODE,
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.parquet.stats-enabled.column.",
];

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
    schema.visible().for_each(|field| add(field, field.name.clone(), field.name.clone(), false, &mut names));
    names
}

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
        let Some(was) = find(&before, &key[prefix.len()..]) else { continue };
        let is = after.iter().find(|column| column.id == was.id);
        if is.is_none_or(|is| is.full != was.full) {
            properties.remove(key);
            moved.extend(is.map(|is| (format!("{prefix}{}", is.full), value.clone())));
        }
    }
    moved.retain(|key, _| new.get(key) == old.get(key));
    properties.extend(moved);
    properties
}
