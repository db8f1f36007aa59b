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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Arguments {
    schema: Option<Vec<Column>>,
    partition_by: Vec<String>,
    primary_key: Vec<String>,
    sort_by: Vec<String>,
    format_version: Option<u32>,
    properties: Properties,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    nullable: Option<bool>,
}

pub async fn create(io: &Io, site: &Site<'_>, arguments: serde_json::Value) -> Result<Rc<dyn Snapshot>> {
    let arguments: Arguments = super::parse(&arguments)?;
    let mut source = Source::new(io);
    let mut schema = Schema::new(Vec::new(), Matching::ByName);
    match &arguments.schema {
        Some(columns) => schema.fields = columns.iter().map(Column::to_field).collect::<Result<_>>()?,
        None => {
            source.extend(&mut schema.fields).await?;
            settle_types(&mut schema, arguments.format_version == Some(3))?;
        }
    }
    check_names(&schema)?;
    schema.assign_ids(&mut 0);
    let primary_key = key_columns(&arguments.primary_key, &schema)?;
    let required: Vec<i32> =
        primary_key.iter().flat_map(|id| schema.path_to(*id)).flatten().map(|field| field.id).collect();
    schema.walk_mut(&mut |field| field.nullable &= !required.contains(&field.id));
    let definition = Definition {
        spec: partitioning(&arguments.partition_by, &schema)?,
        sort: sort_order(&arguments.sort_by, &schema)?,
        schema: schema.into(),
        primary_key,
        order_by: None,
        properties: arguments.properties,
    };
    let format_version = arguments.format_version;
    let intent = Intent { definition: Some(definition), format_version, ..Intent::new(Operation::Create) };
    let transaction = site.format.create(io, site.root, &intent, site.settings).await?;
    commit_first(io, site, (transaction, intent), async |draft| insert_all(&mut source, draft).await).await
}

impl Column {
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

pub fn sort_order(terms: &[String], schema: &Schema) -> Result<Vec<SortKey>> {
    terms.iter().map(|term| parse_sort_key(term, schema)).collect()
}
