//! The protocol and metadata of a table that is created, altered, restored or cloned.

pub mod compatible;

use std::collections::{HashMap, HashSet};

use serde_json::{Value as Json, json};

use super::super::actions::{Metadata, TextMap};
use super::super::periods;
use super::super::properties::{self, COLUMN_MAPPING, MAX_COLUMN_ID, PRIMARY_KEY, STATS_COLUMNS};
use super::super::protocol::{self, Protocol};
use super::super::schema::{self, COLUMN_ID, GENERATION, IDENTITY_PREFIX, Mapping, PHYSICAL_NAME, TYPE_CHANGES};
use super::super::table::{MAX_KEY_COLUMNS, Table};
use super::layout::rules;
use super::settings;
use crate::error::{Context, Result};
use crate::expr::spark;
use crate::format::{Definition, Properties};
use crate::io::Io;
use crate::model::CHANGE_TYPE;
use crate::model::{Field, Schema, Transform, Type};
use crate::{bail, err};

/// Spark keeps these names for the change data feed.
const FEED_COLUMNS: [&str; 3] = [CHANGE_TYPE, "_commit_version", "_commit_timestamp"];

const IDENTITY_MARK: &str = "delta.identity.highWaterMark";
const IDENTITY_STEP: &str = "delta.identity.step";

/// Properties about a table's own commits, which neither a restore nor a clone brings along.
const ABOUT_COMMITS: [&str; 3] = [
    properties::IN_COMMIT_TIMESTAMPS_SINCE_MS,
    properties::IN_COMMIT_TIMESTAMPS_SINCE_VERSION,
    properties::VACUUM_FENCE,
];

pub fn new_table(io: &Io, definition: &Definition) -> Result<Table> {
    let mut draft = Draft::new(definition, &Properties::new(), Protocol::PLAIN)?;
    let mut partition_columns = Vec::new();
    for partition in definition.spec.iter() {
        let column = definition.schema.fields.iter().find(|field| field.id == partition.source);
        let name = match column.filter(|_| partition.transform == Transform::Identity) {
            Some(column) => column.name.clone(),
            None => {
                let column = periods::generated_column(partition, &definition.schema)?;
                draft.protocol.require(protocol::GENERATED_COLUMNS)?;
                draft.schema.fields.push(column.clone());
                column.name
            }
        };
        if partition_columns.contains(&name) {
            bail!(InvalidArgument, "partitionBy has \"{name}\" twice");
        }
        partition_columns.push(name);
    }
    let metadata = Metadata { partition_columns, ..new_metadata(io) };
    let table = draft.finish(io, metadata, &HashMap::new(), &definition.primary_key)?;
    compatible::check_stats_columns(&table)?;
    Ok(table)
}

fn new_metadata(io: &Io) -> Metadata {
    let format = json!({ "provider": "parquet", "options": {} });
    Metadata { id: io.uuid(), format, created_time: Some(io.now_ms()), ..Metadata::default() }
}

pub fn altered(io: &Io, old: &Table, definition: &Definition) -> Result<Table> {
    if definition.spec != old.definition().spec {
        bail!(Unsupported, "Delta cannot change a table's partitioning; write the rows to a new table");
    }
    let mut draft = Draft::new(definition, &old.properties, old.protocol.clone())?;
    draft.was_mapped = old.mapping != Mapping::None;
    if draft.mapping != old.mapping && (old.mapping, draft.mapping) != (Mapping::None, Mapping::Name) {
        bail!(Unsupported, "{COLUMN_MAPPING} of an existing table can change only from 'none' to 'name'");
    }
    compatible::check_columns(old, &draft.schema)?;
    drop_dormant_rules(&mut draft.schema, &old.protocol, &draft.protocol);
    let before = fields_by_id(&old.schema);
    let changed = draft.check_columns(&before)?;
    let name_now = |column: &Field| match draft.schema.field(column.id) {
        Some(column) => Ok(column.name.clone()),
        None => Err(err!(Unsupported, "Delta cannot drop the partition column \"{}\"", column.name)),
    };
    let partition_columns = old.partitioning.columns.iter().map(name_now).collect::<Result<_>>()?;
    let metadata = Metadata { partition_columns, ..old.metadata.clone() };
    let table = draft.finish(io, metadata, &before, &definition.primary_key)?;
    compatible::check_dependents(old, &table, &changed)?;
    if table.properties.get(STATS_COLUMNS) != old.properties.get(STATS_COLUMNS) {
        compatible::check_stats_columns(&table)?;
    }
    Ok(table)
}

/// A rule that old Sparks left in a table without its feature must not come to life when the protocol is raised.
fn drop_dormant_rules(schema: &mut Schema, old: &Protocol, new: &Protocol) {
    for (feature, key_prefix) in
        [(protocol::GENERATED_COLUMNS, GENERATION), (protocol::IDENTITY_COLUMNS, IDENTITY_PREFIX)]
    {
        if new.supports(feature) && !old.supports(feature) {
            schema.fields.iter_mut().for_each(|column| column.extra.retain(|key, _| !key.starts_with(key_prefix)));
        }
    }
}

/// The earlier metadata under today's protocol, which is never lowered.
pub fn restored(current: &Table, earlier: &Table) -> Result<Table> {
    let mut protocol = current.protocol.clone();
    earlier.protocol.features().into_iter().try_for_each(|feature| protocol.require(feature))?;
    let mut properties = earlier.properties.clone();
    settings::carry(&current.properties, &mut properties, &ABOUT_COMMITS);
    settings::carry(&current.properties, &mut properties, &[properties::IN_COMMIT_TIMESTAMPS]);
    if properties::number(&current.properties, MAX_COLUMN_ID) > properties::number(&properties, MAX_COLUMN_ID) {
        settings::carry(&current.properties, &mut properties, &[MAX_COLUMN_ID]);
    }
    let mut metadata = earlier.metadata.clone();
    metadata.id.clone_from(&current.metadata.id);
    metadata.configuration = TextMap::of(&properties);

    let mut schema = Schema::clone(&earlier.schema);
    drop_dormant_rules(&mut schema, &earlier.protocol, &protocol);
    schema.fields.iter_mut().for_each(|column| keep_identity_mark(column, &current.schema));
    if schema != *earlier.schema {
        metadata.schema_string = schema::serialize(&schema.fields)?.to_string();
    }
    let table = Table::new(protocol, metadata)?;
    table.check_writable().map(|()| table)
}

/// The high-water mark is the furthest value ever generated (PROTOCOL.md, Identity Columns). If a restore moved it
/// back, Spark would hand out the same ids again.
fn keep_identity_mark(column: &mut Field, current: &Schema) {
    let mark_of = |field: &Field| field.extra.get(IDENTITY_MARK).and_then(Json::as_i64);
    let step = column.extra.get(IDENTITY_STEP).and_then(Json::as_i64);
    let today = current.fields.iter().find(|field| field.stored_name() == column.stored_name());
    let Some((step, newest)) = step.zip(today.and_then(mark_of)) else { return };
    let earlier = mark_of(column).unwrap_or(newest);
    let furthest = if step < 0 { newest.min(earlier) } else { newest.max(earlier) };
    column.extra.insert(IDENTITY_MARK.into(), furthest.into());
}

pub fn cloned(io: &Io, source: &Table) -> Result<Table> {
    let mut properties = source.properties.clone();
    settings::carry(&Properties::new(), &mut properties, &ABOUT_COMMITS);
    let Metadata { schema_string, partition_columns, description, .. } = source.metadata.clone();
    let configuration = TextMap::of(&properties);
    let metadata = Metadata { schema_string, partition_columns, description, configuration, ..new_metadata(io) };
    Table::new(source.protocol.clone(), metadata)
}

fn fields_by_id(schema: &Schema) -> HashMap<i32, &Field> {
    let mut fields = HashMap::new();
    schema.walk(&mut |field| _ = fields.insert(field.id, field));
    fields
}

/// Visits the fields of the schema and of each struct in it, but no element, key or value.
fn each_struct(fields: &mut [Field], visit: &mut dyn FnMut(&mut [Field]) -> Result<()>) -> Result<()> {
    fn descend(ty: &mut Type, visit: &mut dyn FnMut(&mut [Field]) -> Result<()>) -> Result<()> {
        match ty {
            Type::Struct(fields) => each_struct(fields, visit),
            _ => ty.children_mut().iter_mut().try_for_each(|child| descend(&mut child.ty, visit)),
        }
    }
    visit(fields)?;
    fields.iter_mut().try_for_each(|field| descend(&mut field.ty, visit))
}

struct Draft {
    schema: Schema,
    properties: Properties,
    protocol: Protocol,
    mapping: Mapping,
    was_mapped: bool,
    /// The conditions of the constraints that this change adds.
    new_constraints: Vec<(String, String)>,
}

impl Draft {
    fn new(definition: &Definition, old: &Properties, mut protocol: Protocol) -> Result<Draft> {
        if !definition.sort.is_empty() {
            bail!(Unsupported, "Delta has no sort order; compact with sortBy instead");
        }
        let properties = settings::apply(old, &definition.properties, &mut protocol)?;
        let mapping = Mapping::of(&protocol, &properties)?;
        let new_constraints = rules::added_constraints(old, &properties);
        let schema = Schema::clone(&definition.schema);
        Ok(Draft { schema, properties, protocol, mapping, was_mapped: false, new_constraints })
    }

    /// Records widenings, and gives the ids of the columns that were dropped, renamed or widened.
    fn check_columns(&mut self, before: &HashMap<i32, &Field>) -> Result<HashSet<i32>> {
        let after = fields_by_id(&self.schema);
        let moved_away = |old: &&&Field| after.get(&old.id).is_none_or(|new| new.name != old.name);
        let mut changed: HashSet<i32> = before.values().filter(moved_away).map(|field| field.id).collect();
        if let Some(old) = changed.iter().min().and_then(|id| before.get(id)).filter(|_| self.mapping == Mapping::None)
        {
            bail!(
                Unsupported,
                "dropping or renaming \"{}\" needs column mapping, which older readers lack. To turn it on, set the \
                 property {COLUMN_MAPPING} to 'name'",
                old.name
            );
        }
        let may_widen = properties::flag(&self.properties, properties::TYPE_WIDENING) == Some(true)
            && self.protocol.supports(protocol::TYPE_WIDENING);
        each_struct(&mut self.schema.fields, &mut |fields| {
            for field in fields {
                let Some(old) = before.get(&field.id) else { continue };
                let mut widenings = Vec::new();
                find_widenings(&old.ty, &field.ty, "", &mut widenings).within(&field.name)?;
                if widenings.is_empty() {
                    continue;
                }
                if !may_widen {
                    bail!(
                        Unsupported,
                        "widening \"{}\" needs type widening, which older readers lack. To turn it on, set the \
                         property {} to 'true'",
                        field.name,
                        properties::TYPE_WIDENING
                    );
                }
                let earlier = field.extra.get(TYPE_CHANGES).and_then(Json::as_array).cloned().unwrap_or_default();
                field.extra.insert(TYPE_CHANGES.into(), [earlier, widenings].concat().into());
                changed.insert(field.id);
            }
            Ok(())
        })?;
        Ok(changed)
    }

    fn finish(mut self, io: &Io, metadata: Metadata, before: &HashMap<i32, &Field>, key: &[i32]) -> Result<Table> {
        if metadata.partition_columns.len() == self.schema.fields.len() {
            bail!(InvalidArgument, "a Delta table needs a column besides those that it is partitioned by");
        }
        each_struct(&mut self.schema.fields, &mut check_names)?;
        self.require_types(before)?;
        if self.mapping != Mapping::None {
            self.protocol.require(protocol::COLUMN_MAPPING)?;
            self.map_columns(io, before)?;
        }
        self.record_key(key)?;
        let schema_string = schema::serialize(&self.schema.fields)?.to_string();
        let configuration = TextMap::of(&self.properties);
        let table = Table::new(self.protocol, Metadata { schema_string, configuration, ..metadata })?;
        let reserved =
            table.schema.fields.iter().find(|field| FEED_COLUMNS.contains(&field.name.to_lowercase().as_str()));
        if let Some(field) = reserved.filter(|_| table.records_changes()) {
            bail!(InvalidArgument, "the change data feed needs the column name \"{}\" for itself", field.name);
        }
        for (name, condition) in &self.new_constraints {
            spark::check_portable(condition, &table.schema).within(&format!("the constraint {name}"))?;
        }
        Ok(table)
    }

    fn require_types(&mut self, before: &HashMap<i32, &Field>) -> Result<()> {
        let mut new_fields = Vec::new();
        self.schema.walk(&mut |field| new_fields.extend((before.get(&field.id) != Some(&field)).then_some(field)));
        for field in new_fields {
            match field.ty {
                Type::TIMESTAMP_NTZ => self.protocol.require(protocol::TIMESTAMP_NTZ)?,
                Type::Variant => self.protocol.require(protocol::VARIANT_TYPE)?,
                Type::Void if !before.contains_key(&field.id) => {
                    bail!(InvalidArgument, "the type of \"{}\" is not known; give it in `schema`", field.name)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A column that is older than the mapping keeps the name that it has in the data files.
    fn map_columns(&mut self, io: &Io, before: &HashMap<i32, &Field>) -> Result<()> {
        let mut last_id = properties::number(&self.properties, MAX_COLUMN_ID).unwrap_or(0).clamp(0, i32::MAX.into());
        for old in before.values().filter(|old| old.physical_name.is_some()) {
            last_id = last_id.max(old.id.into());
        }
        let was_mapped = self.was_mapped;
        each_struct(&mut self.schema.fields, &mut |fields| {
            for field in fields.iter_mut().filter(|field| !(was_mapped && before.contains_key(&field.id))) {
                let name = before.get(&field.id).map_or_else(|| format!("col-{}", io.uuid()), |old| old.name.clone());
                last_id += 1;
                field.extra.insert(COLUMN_ID.into(), last_id.into());
                field.extra.insert(PHYSICAL_NAME.into(), name.as_str().into());
                field.physical_name = Some(name);
            }
            Ok(())
        })?;
        self.properties.insert(MAX_COLUMN_ID.into(), last_id.to_string());
        Ok(())
    }

    fn record_key(&mut self, key: &[i32]) -> Result<()> {
        let stored_name = |id: &i32| self.schema.fields.iter().find(|field| field.id == *id).map(Field::stored_name);
        let Some(names) = key.iter().map(stored_name).collect::<Option<Vec<_>>>() else {
            bail!(Unsupported, "the primary key of a Delta table must be made of top-level columns");
        };
        if names.len() > MAX_KEY_COLUMNS {
            bail!(Limit, "the primary key has more than {MAX_KEY_COLUMNS} columns");
        }
        self.properties.remove(PRIMARY_KEY);
        self.properties.extend((!names.is_empty()).then(|| (PRIMARY_KEY.to_owned(), json!(names).to_string())));
        Ok(())
    }
}

fn check_names(fields: &mut [Field]) -> Result<()> {
    let mut names = HashSet::new();
    match fields.iter().find(|field| !names.insert(field.name.to_lowercase())) {
        Some(field) => bail!(InvalidArgument, "two columns are named \"{}\"; Delta ignores case", field.name),
        None => Ok(()),
    }
}

/// A change inside a list or a map is recorded on the nearest field, with the `path` down from it.
fn find_widenings(from: &Type, to: &Type, path: &str, found: &mut Vec<Json>) -> Result<()> {
    match (from, to) {
        (Type::Void, _) | (Type::Struct(_), Type::Struct(_)) => {}
        (Type::List(_), Type::List(_)) | (Type::Map(_), Type::Map(_)) => {
            for (old, new) in from.children().iter().zip(to.children()) {
                find_widenings(&old.ty, &new.ty, format!("{path}.{}", old.name).trim_start_matches('.'), found)?;
            }
        }
        _ if from == to => {}
        _ if from.widens_to(to) => {
            let mut change =
                json!({ "fromType": schema::serialize_type(from)?, "toType": schema::serialize_type(to)? });
            if !path.is_empty() {
                change["fieldPath"] = path.into();
            }
            found.push(change);
        }
        _ => bail!(Unsupported, "Delta cannot change the type {from} to {to}"),
    }
    Ok(())
}
