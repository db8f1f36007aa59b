//! Changes a table's definition. Fields keep their ids, which is how a format tells what has changed.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::create::{check_names, partitioning, sort_order};
use crate::commit::Change;
use crate::error::{Context, Result};
use crate::expr::parse_column_path;
use crate::format::{Definition, Operation, Table};
use crate::model::{Field, Schema, Type, find_by_name};
use crate::{bail, err};

#[derive(Deserialize)]
pub struct Alter {
    changes: Vec<Alteration>,
}

/// The members of every action; JavaScript has checked that each has its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alteration {
    action: String,
    column: String,
    #[serde(rename = "type")]
    ty: String,
    to: String,
    after: Option<String>,
    properties: BTreeMap<String, Option<String>>,
    partition_by: Vec<String>,
    sort_by: Vec<String>,
}

#[async_trait(?Send)]
impl Change for Alter {
    async fn declare(&mut self, table: &Table) -> Result<(Operation, Option<Definition>)> {
        let mut definition = table.info().definition.clone();
        for change in &self.changes {
            change.apply(&mut definition).within(&change.action)?;
        }
        if definition.schema != *table.schema() {
            check_names(&definition.schema)?;
        }
        Ok((Operation::Alter, Some(definition)))
    }
}

impl Alteration {
    fn apply(&self, definition: &mut Definition) -> Result<()> {
        match self.action.as_str() {
            "setProperties" => {
                for (key, value) in &self.properties {
                    match value {
                        Some(value) => definition.properties.insert(key.clone(), value.clone()),
                        None => definition.properties.remove(key),
                    };
                }
            }
            "setPartitioning" => definition.spec = partitioning(&self.partition_by, &definition.schema)?,
            "setSortOrder" => definition.sort = sort_order(&self.sort_by, &definition.schema)?,
            _ => self.change_column(Rc::make_mut(&mut definition.schema))?,
        }
        let partitions = definition.spec.iter().map(|field| (field.source, "partitioning"));
        let sorts = definition.sort.iter().map(|key| (key.source, "sort order"));
        let keys = definition.primary_key.iter().chain(&definition.order_by).map(|id| (*id, "key or ordering"));
        for (id, user) in partitions.chain(sorts).chain(keys) {
            if id == Field::NO_ID {
                bail!(InvalidArgument, "add the column with one call, and use it in the {user} with the next");
            }
            if self.action == "dropColumn" && definition.schema.field(id).is_none() {
                bail!(InvalidArgument, "the table's {user} uses \"{}\"", self.column);
            }
        }
        Ok(())
    }

    fn change_column(&self, schema: &mut Schema) -> Result<()> {
        let names = parse_column_path(&self.column, schema)?;
        let after = self.after.as_ref().map(|after| parse_column_path(after, schema)).transpose()?;
        let Some((name, parents)) = names.split_last() else { return Err(self.missing()) };
        let mut root = Type::Struct(std::mem::take(&mut schema.fields));
        let mut parent = &mut root;
        for name in parents {
            let index = self.position(parent.children(), name)?;
            parent = &mut parent.children_mut()[index].ty;
        }
        match (self.action.as_str(), parent) {
            ("widenColumn", parent) => {
                let index = self.position(parent.children(), name)?;
                self.widen(&mut parent.children_mut()[index])?;
            }
            ("addColumn", Type::Struct(fields)) => self.add(fields, name)?,
            ("dropColumn", Type::Struct(fields)) => drop(fields.remove(self.position(fields, name)?)),
            ("renameColumn", Type::Struct(fields)) => {
                let index = self.position(fields, name)?;
                fields[index].name.clone_from(&self.to);
            }
            ("moveColumn", Type::Struct(fields)) => {
                let moved = fields.remove(self.position(fields, name)?);
                let place = match after.as_deref().and_then(<[String]>::split_last) {
                    None => fields.iter().take_while(|field| field.hidden).count(),
                    Some((sibling, above)) => {
                        let found = find_by_name(fields, sibling)?.filter(|_| above.is_empty() || above == parents);
                        1 + found.ok_or_else(|| err!(InvalidArgument, "\"{sibling}\" is not beside \"{name}\""))?
                    }
                };
                fields.insert(place, moved);
            }
            _ => bail!(InvalidArgument, "\"{}\" is not a column or a field of a struct", self.column),
        }
        schema.fields = root.children().to_vec();
        Ok(())
    }

    fn add(&self, fields: &mut Vec<Field>, name: &str) -> Result<()> {
        let field = Field::parse(name, &self.ty)?;
        if find_by_name(fields, name)?.is_some() {
            bail!(InvalidArgument, "there is a column \"{}\" already", self.column);
        }
        if !field.nullable {
            bail!(InvalidArgument, "\"{}\" cannot be required, as the stored rows have no value for it", self.column);
        }
        fields.push(field);
        Ok(())
    }

    fn widen(&self, field: &mut Field) -> Result<()> {
        let wider = Type::parse(&self.ty)?;
        if field.ty != wider && !field.ty.widens_to(&wider) {
            bail!(InvalidArgument, "\"{}\" is {}, and {wider} does not hold all its values", self.column, field.ty);
        }
        for default in [&mut field.initial_default, &mut field.write_default] {
            *default = std::mem::take(default).cast(&wider)?;
        }
        field.ty = wider;
        Ok(())
    }

    fn position(&self, fields: &[Field], name: &str) -> Result<usize> {
        find_by_name(fields, name)?.filter(|index| !fields[*index].hidden).ok_or_else(|| self.missing())
    }

    fn missing(&self) -> crate::error::Error {
        err!(InvalidArgument, "there is no column \"{}\"", self.column)
    }
}
