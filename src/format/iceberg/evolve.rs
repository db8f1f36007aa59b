//! Turns a new definition into changes to the metadata, and refuses what the specification forbids.

use std::collections::HashMap;

use super::edit::Edit;
use super::location::KEEP_LOCATION;
use super::metadata::NEWEST_FORMAT;
use super::schema::{self, LINEAGE_COLUMNS};
use super::view::PRIVATE_PREFIX;
use super::{column_properties, defaults, java_rules, json, name_mapping, partition};
use crate::bail;
use crate::error::Result;
use crate::format::{Definition, Properties};
use crate::io::Io;
use crate::model::{Field, PartitionField, Schema, Transform, Type};

/// Setting this property sets the table's format version, and stores nothing.
pub const FORMAT_VERSION: &str = "format-version";

/// `old` is `None` for a new table.
pub fn apply(io: &Io, edit: &mut Edit, old: Option<&Definition>, new: &Definition) -> Result<()> {
    match old {
        Some(old) => {
            let properties =
                column_properties::follow_columns(&old.properties, &new.properties, &old.schema, &new.schema);
            change_properties(io, edit, &old.properties, &properties)?;
        }
        None => change_properties(io, edit, &Properties::new(), &new.properties)?,
    }
    if old.is_none_or(|old| old.schema != new.schema || old.primary_key != new.primary_key) {
        change_schema(edit, old.map(|old| &*old.schema), new)?;
    }
    let (schema, _) = schema::load(&edit.metadata, edit.metadata.schema_id)?;
    change_layout(edit, old, new, &schema)
}

/// The spec and the sort order.
fn change_layout(edit: &mut Edit, old: Option<&Definition>, new: &Definition, schema: &Schema) -> Result<()> {
    let terms =
        |of: &Definition| of.spec.iter().map(|field| (field.source, field.transform.clone())).collect::<Vec<_>>();
    if old.is_none_or(|old| terms(old) != terms(new)) {
        change_spec(edit, &new.spec, schema)?;
    }
    if old.is_none_or(|old| old.sort != new.sort) {
        new.sort.iter().try_for_each(|key| check_term(key.source, &key.transform, schema, "the sort order"))?;
        edit.set_sort_order(new.sort.iter().map(partition::sort_key_to_json).collect());
    }
    for field in edit.metadata.spec(edit.metadata.spec_id)? {
        let field = partition::parse_field(field)?;
        if field.transform != Transform::Void && schema.field(field.source).is_none() {
            bail!(InvalidArgument, "the table is partitioned by {}; change the partitioning first", field.name);
        }
    }
    new.sort.iter().filter(|key| schema.field(key.source).is_none()).try_for_each(|_| {
        bail!(InvalidArgument, "the table is sorted by a column that would be dropped; change the sort order first")
    })
}

fn change_properties(io: &Io, edit: &mut Edit, old: &Properties, new: &Properties) -> Result<()> {
    let mut set = new.clone();
    set.retain(|key, value| old.get(key) != Some(value));
    if let Some(key) = set.keys().find(|key| key.starts_with(PRIVATE_PREFIX) && *key != KEEP_LOCATION) {
        bail!(
            InvalidArgument,
            "the property {key} cannot be set: names that start with \"{PRIVATE_PREFIX}\" are reserved"
        );
    }
    if let Some(wanted) = set.remove(FORMAT_VERSION) {
        let current = edit.metadata.format_version;
        match wanted.parse() {
            Ok(version) if version == current => {}
            Ok(version @ 2..=NEWEST_FORMAT) if version > current => edit.upgrade(version, io.uuid()),
            _ => bail!(Unsupported, "Iceberg format version {current} cannot be changed to {wanted}"),
        }
    }
    edit.set_properties(set);
    edit.remove_properties(old.keys().filter(|key| !new.contains_key(*key)).cloned().collect());
    Ok(())
}

fn change_schema(edit: &mut Edit, old: Option<&Schema>, new: &Definition) -> Result<()> {
    let mut schema = (*new.schema).clone();
    schema.fields.retain(|field| !field.hidden);
    let mut last_id = edit.metadata.last_column_id;
    schema.walk(&mut |field| last_id = last_id.max(field.id));
    schema.assign_ids(&mut last_id);
    schema.check_limits()?;
    java_rules::require_distinct_names(&schema)?;
    let mut before = HashMap::new();
    old.iter().for_each(|old| old.walk(&mut |field| _ = before.insert(field.id, field)));
    let rules = Rules { edit, before };
    rules.check(&mut schema.fields, old.is_some(), false)?;
    for id in &new.primary_key {
        require_identifier(&mut schema, *id, old.is_none())?;
    }
    let json = schema::to_json(&schema, &new.primary_key);
    let is_same =
        |id: &i32| schema::load(&edit.metadata, *id).is_ok_and(|(known, key)| schema::to_json(&known, &key) == json);
    match edit.metadata.schemas.iter().map(|(id, _)| *id).find(is_same) {
        Some(id) => edit.choose_schema(id),
        None => edit.add_schema(json, last_id),
    }
    edit.set_properties(name_mapping::extended(&edit.metadata, &schema)?);
    Ok(())
}

struct Rules<'a> {
    edit: &'a Edit,
    before: HashMap<i32, &'a Field>,
}

impl Rules<'_> {
    /// `has_rows`: whether files may hold the struct that these fields are in.
    fn check(&self, fields: &mut [Field], has_rows: bool, in_key: bool) -> Result<()> {
        let version = self.edit.metadata.format_version;
        for field in fields {
            if matches!(field.ty, Type::Byte | Type::Short) {
                field.ty = Type::Int;
            }
            let (name, old) = (field.name.clone(), self.before.get(&field.id));
            let is_recent =
                matches!(field.ty, Type::Void | Type::Variant | Type::Spatial(_) | Type::Timestamp { nanos: true, .. });
            if is_recent && version < 3 && old.is_none_or(|old| old.ty != field.ty) {
                bail!(Unsupported, "\"{name}\": the type {} needs Iceberg format version 3", field.ty);
            }
            if version >= 3 && LINEAGE_COLUMNS.iter().any(|(reserved, _)| *reserved == name) && old.is_none() {
                bail!(InvalidArgument, "the column name \"{name}\" is reserved for row lineage");
            }
            if has_rows && !field.nullable && old.is_none_or(|old| old.nullable) {
                bail!(Unsupported, "\"{name}\" cannot be required, as the table's rows may have no value for it");
            }
            let is_changed =
                |old: &Field| old.ty != field.ty && (old.ty.children().is_empty() || !field.ty.is_nested());
            if in_key && has_rows && old.is_none_or(|old| old.ty != field.ty) {
                bail!(Unsupported, "the keys of an Iceberg map cannot change");
            }
            if let Some(old) = old.filter(|old| is_changed(old)) {
                // Version 3 allows this, but Spark refuses it, and cannot read the older files afterwards.
                if old.ty == Type::Date {
                    bail!(
                        Unsupported,
                        "\"{name}\": Spark cannot read an Iceberg date that was changed to {}",
                        field.ty
                    );
                }
                if !may_promote(&old.ty, &field.ty) {
                    bail!(
                        Unsupported,
                        "\"{name}\": Iceberg version {version} cannot change {} to {}",
                        old.ty,
                        field.ty
                    );
                }
                defaults::respell(field);
            }
            let had_children = old.is_some_and(|old| old.ty.is_nested());
            let keys = usize::from(matches!(field.ty, Type::Map(_)));
            let (keys, others) = field.ty.children_mut().split_at_mut(keys);
            self.check(keys, had_children, true)?;
            self.check(others, had_children, in_key)?;
        }
        Ok(())
    }
}

/// "Schema Evolution" in the specification.
fn may_promote(old: &Type, new: &Type) -> bool {
    match (old, new) {
        (Type::Void, _) | (Type::Int, Type::Long) | (Type::Float, Type::Double) => true,
        (Type::Decimal { scale: from, .. }, Type::Decimal { scale: to, .. }) => from == to && old.widens_to(new),
        _ => false,
    }
}

/// An identifier field is never null, so a new table's key is made required.
fn require_identifier(schema: &mut Schema, id: i32, is_new_table: bool) -> Result<()> {
    let Some(path) = schema.path_to(id) else {
        bail!(InvalidArgument, "a column of the primary key cannot be dropped")
    };
    if let Some(field) = path.last().filter(|field| field.ty.is_float() || !field.ty.is_ordered()) {
        bail!(InvalidArgument, "\"{}\": an Iceberg primary key cannot hold a {}", field.name, field.ty);
    }
    let ids: Vec<i32> = path.iter().map(|field| field.id).collect();
    schema.walk_mut(&mut |field| field.nullable &= !(is_new_table && ids.contains(&field.id)));
    Ok(())
}

fn check_term(source: i32, transform: &Transform, schema: &Schema, place: &str) -> Result<()> {
    match schema.field(source) {
        Some(field) if !field.hidden && transform.result_type(&field.ty).is_some() => Ok(()),
        Some(field) => bail!(Unsupported, "{place} cannot have {}", transform.describe(&field.name)),
        None => bail!(InvalidArgument, "{place} uses a column that the table does not have"),
    }
}

/// A field that an earlier spec had keeps its id and its name.
fn change_spec(edit: &mut Edit, wanted: &[PartitionField], schema: &Schema) -> Result<()> {
    let mut known = Vec::new();
    for field in edit.metadata.specs.iter().rev().flat_map(|spec| json::list(&spec["fields"])) {
        known.push((partition::parse_field(field)?, json::required(field, "field-id", json::int)?));
    }
    let columns = column_properties::column_names(schema);
    let mut last_id = edit.metadata.last_partition_id;
    let mut fields = Vec::new();
    for field in wanted {
        check_term(field.source, &field.transform, schema, "the partitioning")?;
        let earlier =
            known.iter().find(|(known, _)| (known.source, &known.transform) == (field.source, &field.transform));
        let (field, id) = earlier.cloned().unwrap_or_else(|| {
            let is_taken = |name: &str| {
                let is_own_column = |id: i32| id == field.source && field.transform == Transform::Identity;
                known.iter().any(|(known, _)| known.name == name)
                    || column_properties::find(&columns, name).is_some_and(|column| !is_own_column(column.id))
            };
            last_id = last_id.saturating_add(1);
            let name = if is_taken(&field.name) { format!("{}_{last_id}", field.name) } else { field.name.clone() };
            (PartitionField { name, ..field.clone() }, last_id)
        });
        let json = partition::field_to_json(&field, id);
        if fields.contains(&json) {
            bail!(InvalidArgument, "the partitioning has {} twice", field.describe(schema));
        }
        fields.push(json);
        known.push((field, id));
    }
    edit.set_spec(fields);
    Ok(())
}
