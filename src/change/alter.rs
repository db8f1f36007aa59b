//! Changes a table's definition. Fields keep their ids, which is how a format tells what has changed.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::create::{check_names, partitioning, sort_order};
use crate::commit::Change;
use crate::error::{Context, Error, Result};
use crate::expr::parse_column_path;
use crate::format::{Definition, Operation, TableView};
use crate::model::{Field, Schema, Type, find_by_name};
use crate::{bail, err};

/// One change to a table's definition. A column is named as in a filter, so `a.b` is a field of a struct.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Alteration {
    /// Adds an optional column at the end.
    AddColumn {
        /// The new column.
        column: String,
        /// Its type, such as `decimal(10,2)`.
        #[serde(rename = "type")]
        ty: String,
    },
    /// Removes a column.
    DropColumn {
        /// The column to remove.
        column: String,
    },
    /// Gives a column another name.
    RenameColumn {
        /// The column, by its present name.
        column: String,
        /// Its new name, without the path to it.
        to: String,
    },
    /// Gives a column a type that holds all the values of its present one.
    WidenColumn {
        /// The column to widen.
        column: String,
        /// The wider type.
        #[serde(rename = "type")]
        ty: String,
    },
    /// Moves a column among its siblings.
    MoveColumn {
        /// The column to move.
        column: String,
        /// The sibling that it will follow; `None` moves it to the front.
        after: Option<String>,
    },
    /// Sets or removes table properties.
    SetProperties {
        /// `None` removes a property.
        properties: BTreeMap<String, Option<String>>,
    },
    /// Partitions new files in another way.
    SetPartitioning {
        /// Terms such as `city` and `day(ts)`.
        partition_by: Vec<String>,
    },
    /// Sorts new files in another way.
    SetSortOrder {
        /// Terms such as `ts desc`.
        sort_by: Vec<String>,
    },
}

/// The change that `alter` commits. Its alterations apply in order.
pub struct Alter {
    pub changes: Vec<Alteration>,
}

#[async_trait(?Send)]
impl Change for Alter {
    async fn declare(&mut self, table: &TableView) -> Result<(Operation, Option<Definition>)> {
        let mut definition = table.info().definition.clone();
        for change in &self.changes {
            change.apply(&mut definition).within(change.name())?;
            change.check_uses(&definition).within(change.name())?;
        }
        if definition.schema != *table.schema() {
            check_names(&definition.schema)?;
        }
        Ok((Operation::Alter, Some(definition)))
    }
}

impl Alteration {
    /// For messages.
    fn name(&self) -> &'static str {
        match self {
            Alteration::AddColumn { .. } => "addColumn",
            Alteration::DropColumn { .. } => "dropColumn",
            Alteration::RenameColumn { .. } => "renameColumn",
            Alteration::WidenColumn { .. } => "widenColumn",
            Alteration::MoveColumn { .. } => "moveColumn",
            Alteration::SetProperties { .. } => "setProperties",
            Alteration::SetPartitioning { .. } => "setPartitioning",
            Alteration::SetSortOrder { .. } => "setSortOrder",
        }
    }

    fn apply(&self, definition: &mut Definition) -> Result<()> {
        let schema = &mut definition.schema;
        match self {
            Alteration::AddColumn { column, ty } => edit_column(schema, column, &|slot| slot.add(ty))?,
            Alteration::DropColumn { column } => edit_column(schema, column, &|slot| slot.take().map(drop))?,
            Alteration::RenameColumn { column, to } => edit_column(schema, column, &|slot| slot.rename(to))?,
            Alteration::WidenColumn { column, ty } => edit_column(schema, column, &|slot| slot.widen(ty))?,
            Alteration::MoveColumn { column, after } => {
                let after = after.as_ref().map(|after| parse_column_path(after, schema)).transpose()?;
                edit_column(schema, column, &|slot| slot.move_after(after.as_deref()))?;
            }
            Alteration::SetProperties { properties } => {
                for (key, value) in properties {
                    match value {
                        Some(value) => definition.properties.insert(key.clone(), value.clone()),
                        None => definition.properties.remove(key),
                    };
                }
            }
            Alteration::SetPartitioning { partition_by } => definition.spec = partitioning(partition_by, schema)?,
            Alteration::SetSortOrder { sort_by } => definition.sort = sort_order(sort_by, schema)?,
        }
        Ok(())
    }

    /// The partitioning, the sort order and the keys must name columns that the table has.
    fn check_uses(&self, definition: &Definition) -> Result<()> {
        let partitions = definition.spec.iter().map(|field| (field.source, "partitioning"));
        let sorts = definition.sort.iter().map(|key| (key.source, "sort order"));
        let keys = definition.primary_key.iter().chain(&definition.order_by).map(|id| (*id, "key or ordering"));
        for (id, user) in partitions.chain(sorts).chain(keys) {
            if id == Field::NO_ID {
                bail!(InvalidArgument, "add the column with one call, and use it in the {user} with the next");
            }
            if let Alteration::DropColumn { column } = self
                && definition.schema.field(id).is_none()
            {
                bail!(InvalidArgument, "the table's {user} uses \"{column}\"");
            }
        }
        Ok(())
    }
}

/// Where a column is, or is about to be.
struct ColumnSlot<'a> {
    /// The struct, list or map that holds it. The table's own columns count as a struct.
    parent: &'a mut Type,
    /// The names down to the parent.
    above: &'a [String],
    name: &'a str,
    /// The column as the caller wrote it.
    column: &'a str,
}

fn edit_column(schema: &mut Rc<Schema>, column: &str, edit: &dyn Fn(&mut ColumnSlot) -> Result<()>) -> Result<()> {
    let names = parse_column_path(column, schema)?;
    let Some((name, above)) = names.split_last() else { return Err(missing(column)) };

    let schema = Rc::make_mut(schema);
    let mut root = Type::Struct(std::mem::take(&mut schema.fields));
    let mut parent = &mut root;
    for name in above {
        let index = position(parent.children(), name, column)?;
        parent = &mut parent.children_mut()[index].ty;
    }

    edit(&mut ColumnSlot { parent, above, name, column })?;
    schema.fields = root.children().to_vec();
    Ok(())
}

impl ColumnSlot<'_> {
    /// A list's element and a map's key and value can only be widened.
    fn siblings(&mut self) -> Result<&mut Vec<Field>> {
        match self.parent {
            Type::Struct(fields) => Ok(fields),
            _ => bail!(InvalidArgument, "\"{}\" is not a column or a field of a struct", self.column),
        }
    }

    fn index(&self) -> Result<usize> {
        position(self.parent.children(), self.name, self.column)
    }

    fn add(&mut self, ty: &str) -> Result<()> {
        let ColumnSlot { name, column, .. } = *self;
        let siblings = self.siblings()?;
        let field = Field::parse(name, ty)?;
        if find_by_name(siblings, name)?.is_some() {
            bail!(InvalidArgument, "there is a column \"{column}\" already");
        }
        if !field.nullable {
            bail!(InvalidArgument, "\"{column}\" cannot be required, as the stored rows have no value for it");
        }
        siblings.push(field);
        Ok(())
    }

    fn take(&mut self) -> Result<Field> {
        let index = self.index();
        Ok(self.siblings()?.remove(index?))
    }

    fn rename(&mut self, to: &str) -> Result<()> {
        let index = self.index();
        self.siblings()?[index?].name = to.to_owned();
        Ok(())
    }

    fn move_after(&mut self, after: Option<&[String]>) -> Result<()> {
        let ColumnSlot { name, above, .. } = *self;
        let moved = self.take()?;
        let siblings = self.siblings()?;
        let index = match after.and_then(<[String]>::split_last) {
            None => siblings.iter().take_while(|field| field.hidden).count(),
            Some((sibling, its_parents)) => {
                let is_beside = its_parents.is_empty() || its_parents == above;
                let found = find_by_name(siblings, sibling)?.filter(|_| is_beside);
                1 + found.ok_or_else(|| err!(InvalidArgument, "\"{sibling}\" is not beside \"{name}\""))?
            }
        };
        siblings.insert(index, moved);
        Ok(())
    }

    fn widen(&mut self, ty: &str) -> Result<()> {
        let index = self.index()?;
        let field = &mut self.parent.children_mut()[index];
        let wider = Type::parse(ty)?;
        if field.ty != wider && !field.ty.widens_to(&wider) {
            bail!(InvalidArgument, "\"{}\" is {}, and {wider} does not hold all its values", self.column, field.ty);
        }
        for default in [&mut field.initial_default, &mut field.write_default] {
            *default = std::mem::take(default).cast(&wider)?;
        }
        field.ty = wider;
        Ok(())
    }
}

fn position(fields: &[Field], name: &str, column: &str) -> Result<usize> {
    find_by_name(fields, name)?.filter(|index| !fields[*index].hidden).ok_or_else(|| missing(column))
}

fn missing(column: &str) -> Error {
    err!(InvalidArgument, "there is no column \"{column}\"")
}
