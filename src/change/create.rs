//! Makes a table from a schema, from rows, or from both.

use std::collections::HashSet;
use std::rc::Rc;

use serde::Deserialize;

use super::append::insert_all;
use crate::bail;
use crate::commit::{Site, commit_first};
use crate::error::{Context, Result};
use crate::expr::{parse_partition_field, parse_sort_key, resolve_column};
use crate::format::{Definition, Intent, Operation, Properties, Snapshot};
use crate::io::Io;
use crate::model::{Field, Matching, PartitionField, PartitionSpec, Schema, SortKey, Type};
use crate::write::{Source, settle_types};

/// What a new table is like.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct CreateOptions {
    /// The columns. Without them, they are taken from the data.
    pub schema: Option<Vec<ColumnDefinition>>,
    /// Terms such as `city`, `day(ts)` and `bucket(16, id)`.
    pub partition_by: Vec<String>,
    /// The default key of an upsert, and Hudi's record key.
    pub primary_key: Vec<String>,
    /// Iceberg's sort order, as terms such as `ts desc`.
    pub sort_by: Vec<String>,
    /// Iceberg 2 (the default) or 3; Hudi 8 (the default) or 9.
    pub format_version: Option<u32>,
    /// The format's own table properties.
    pub properties: Properties,
}

/// One column of a new table.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct ColumnDefinition {
    /// Its name.
    pub name: String,
    /// Such as `long not null`, `decimal(10,2)` or `list<struct<x:int,y:int>>`.
    #[serde(rename = "type")]
    pub ty: String,
    /// `Some(false)` says what `not null` does.
    pub nullable: Option<bool>,
}

/// Commits a new table with the rows of `source`, and gives its first snapshot.
pub async fn create(io: &Io, site: &Site<'_>, mut source: Source, options: CreateOptions) -> Result<Rc<dyn Snapshot>> {
    let mut schema = Schema::new(Vec::new(), Matching::ByName);
    match &options.schema {
        Some(columns) => schema.fields = columns.iter().map(ColumnDefinition::to_field).collect::<Result<_>>()?,
        None => {
            source.extend(&mut schema.fields).await?;
            settle_types(&mut schema, options.format_version == Some(3))?;
        }
    }
    check_names(&schema)?;
    schema.assign_ids(&mut 0);

    let primary_key = key_columns(&options.primary_key, &schema)?;
    // A key cannot be null, and so neither can a struct that holds it.
    let required: Vec<i32> =
        primary_key.iter().flat_map(|id| schema.path_to(*id)).flatten().map(|field| field.id).collect();
    schema.walk_mut(&mut |field| field.nullable &= !required.contains(&field.id));

    let definition = Definition {
        spec: partitioning(&options.partition_by, &schema)?,
        sort: sort_order(&options.sort_by, &schema)?,
        schema: schema.into(),
        primary_key,
        order_by: None,
        properties: options.properties,
    };
    let format_version = options.format_version;
    let intent = Intent { definition: Some(definition), format_version, ..Intent::new(Operation::Create) };

    let transaction = site.writer.create(io, site.root, &intent, site.settings).await?;
    commit_first(io, site, transaction, intent, async |staged| insert_all(&mut source, staged).await).await
}

impl ColumnDefinition {
    fn to_field(&self) -> Result<Field> {
        let field = Field::parse(&self.name, &self.ty).within(&format!("column \"{}\"", self.name))?;
        Ok(Field { nullable: field.nullable && self.nullable != Some(false), ..field })
    }
}

/// Other engines ignore case, so names that differ only in it would make the table unreadable there.
pub fn check_names(schema: &Schema) -> Result<()> {
    fn check(fields: &[Field]) -> Result<()> {
        let mut seen = HashSet::new();
        for field in fields {
            if field.name.is_empty() {
                bail!(InvalidArgument, "a column's name is empty");
            }
            if !seen.insert(field.name.to_lowercase()) {
                bail!(InvalidArgument, "there would be two columns named \"{}\", whatever the case", field.name);
            }
            if field.ty == Type::Struct(Vec::new()) {
                bail!(InvalidArgument, "the struct \"{}\" needs at least one field", field.name);
            }
            check(field.ty.children())?;
        }
        Ok(())
    }

    if schema.visible().next().is_none() {
        bail!(InvalidArgument, "a table needs at least one column; give a schema, or data that has some");
    }
    schema.check_limits()?;
    check(&schema.fields)
}

/// The ids of columns that may serve as a key.
pub fn key_columns(names: &[String], schema: &Schema) -> Result<Vec<i32>> {
    let mut ids = Vec::new();
    for name in names {
        let field = resolve_column(name, schema)?;
        if field.hidden || !field.ty.is_ordered() || ids.contains(&field.id) {
            bail!(InvalidArgument, "\"{name}\" cannot be a key: it is nested, a system column, or named twice");
        }
        ids.push(field.id);
    }
    Ok(ids)
}

/// Binds terms such as `day(ts)`.
pub fn partitioning(terms: &[String], schema: &Schema) -> Result<PartitionSpec> {
    let mut spec: Vec<PartitionField> = Vec::new();
    for term in terms {
        let field = parse_partition_field(term, schema)?;
        if spec.iter().any(|known| known.name == field.name) {
            bail!(InvalidArgument, "partitionBy has {term} twice");
        }
        spec.push(field);
    }
    Ok(spec.into())
}

/// Binds terms such as `ts desc`.
pub fn sort_order(terms: &[String], schema: &Schema) -> Result<Vec<SortKey>> {
    terms.iter().map(|term| parse_sort_key(term, schema)).collect()
}
