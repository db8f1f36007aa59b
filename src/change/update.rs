//! Sets columns, or fields of structs, in the rows that match a filter.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use async_trait::async_trait;
use serde::Deserialize;

use crate::bail;
use crate::commit::{Change, StagedCommit};
use crate::error::{Context, Result};
use crate::expr::{Expression, resolve_column};
use crate::format::{Definition, Operation, TableView};
use crate::model::{Field, Schema, Value, arrow};
use crate::query::bind_filter;
use crate::read::keep_rows;
use crate::rewrite::{Edit, Matches, Rewriter, Targets};
use crate::write::{Layout, Rules, fit_given, in_row};

/// What an update sets, and in which rows. A column is named as in a filter, so `a.b` is a field of a struct.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateOptions {
    /// The rows to change; all of them by default.
    pub filter: Option<String>,
    /// SQL expressions by column. Each sees the row as it was.
    pub expressions: BTreeMap<String, String>,
    /// Plain values by column.
    #[serde(skip)]
    pub values: Vec<(String, Value)>,
}

/// The change that `update` commits.
pub struct Update {
    pub options: UpdateOptions,
}

/// The members of the data's one row, which is how JavaScript sends [`UpdateOptions::values`].
#[cfg(target_arch = "wasm32")]
pub async fn values_to_set(mut source: crate::write::Source) -> Result<Vec<(String, Value)>> {
    if let Some(crate::write::Chunk::Rows(mut rows)) = source.next(1).await?
        && let Some(Value::Struct(names, values)) = rows.pop()
    {
        return Ok(names.iter().cloned().zip(values).collect());
    }
    Ok(Vec::new())
}

/// One field that an update sets.
struct Assignment<'a> {
    /// From a top-level column down to the field that is set.
    path: Vec<&'a Field>,
    value: Expression,
}

impl Update {
    fn assignments<'s>(&self, schema: &'s Schema) -> Result<Vec<Assignment<'s>>> {
        let mut assignments = Vec::new();
        for (name, value) in &self.options.values {
            let (field, path) = find_target(name, schema, &assignments)?;
            let value = fit_given(value.clone(), field).map_err(|error| in_row("set", error))?;
            assignments.push(Assignment { path, value: Expression::constant(value) });
        }
        for (name, text) in &self.options.expressions {
            let (field, path) = find_target(name, schema, &assignments)?;
            let value = Expression::parse(text, schema, &field.ty).within(&format!("set: \"{name}\""))?;
            assignments.push(Assignment { path, value });
        }
        Ok(assignments)
    }
}

/// The field of this name and the path to it, if it may be set beside the `earlier` ones.
fn find_target<'s>(name: &str, schema: &'s Schema, earlier: &[Assignment]) -> Result<(&'s Field, Vec<&'s Field>)> {
    let field = resolve_column(name, schema)?;
    let path = schema.path_to(field.id).unwrap_or_default();
    let overlaps = |other: &Assignment| other.path.iter().zip(&path).all(|(a, b)| a.id == b.id);
    if field.hidden || earlier.iter().any(overlaps) {
        bail!(InvalidArgument, "set: \"{name}\" is a system column, or is set twice");
    }
    Ok((field, path))
}

#[async_trait(?Send)]
impl Change for Update {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Update, None))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let layout = staged.layout.clone();
        let predicate = bind_filter(self.options.filter.as_deref(), table.schema())?;
        let rules = Rules::new(&layout)?;
        let assignments = self.assignments(&layout.schema)?;

        let edit = |batch: &RecordBatch| {
            let updated = predicate.matches(batch, &layout.schema)?;
            let stored = keep_rows(batch.clone(), updated.clone())?;
            let replacements = rules.apply_to_updated(&stored, assign(&stored, &assignments, &layout)?)?;
            Ok(Edit { deleted: BooleanBuffer::new_unset(batch.num_rows()), updated, replacements })
        };

        let matches = Matches::find(table, &predicate, &mut staged.reads).await?;
        let slices = matches.wholly.into_iter().map(|whole| whole.slice).chain(matches.partly).collect();
        let targets = Targets { slices, may_change: predicate.clone() };
        Rewriter::new(table, staged, true).rewrite(targets, &edit).await
    }
}

/// Every expression sees the rows as they were. Generated columns that are not set become null, for the
/// rules to fill in.
fn assign(rows: &RecordBatch, assignments: &[Assignment], layout: &Layout) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    for (field, column) in layout.schema.fields.iter().zip(&mut columns) {
        let own: Vec<&Assignment> = assignments.iter().filter(|assignment| assignment.path[0].id == field.id).collect();
        if own.is_empty() {
            if layout.generated.iter().any(|(id, _)| *id == field.id) {
                *column = new_null_array(column.data_type(), rows.num_rows());
            }
            continue;
        }

        let mut values = arrow::values_of(column)?;
        for assignment in own {
            let computed =
                assignment.value.evaluate(rows, &layout.schema).within(&format!("set: \"{}\"", field.name))?;
            for (value, new) in values.iter_mut().zip(computed) {
                set_field(value, &assignment.path, new);
            }
        }

        let fit = |value: Value| value.fit(field).map_err(|error| in_row("An updated row", error));
        *column = arrow::array_of(&field.ty, &values.into_iter().map(fit).collect::<Result<Vec<_>>>()?)?;
    }
    arrow::batch_of(rows.schema_ref(), columns, rows.num_rows())
}

/// Setting a field of a null struct makes the struct, as in Spark.
fn set_field(value: &mut Value, path: &[&Field], new: Value) {
    let [parent, child, ..] = path else {
        *value = new;
        return;
    };
    let members = parent.ty.children();
    if value.is_null() {
        *value = Value::record(members.iter().map(|member| (member.name.as_str(), Value::Null)).collect());
    }
    if let Value::Struct(_, values) = value
        && let Some((_, member)) = members.iter().zip(values).find(|(member, _)| member.id == child.id)
    {
        set_field(member, &path[1..], new);
    }
}
