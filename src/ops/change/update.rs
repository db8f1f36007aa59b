//! Sets columns, or fields of structs, in the rows that match a filter.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use async_trait::async_trait;
use serde::Deserialize;

use crate::bail;
use crate::commit::{Change, Draft};
use crate::error::{Context, Result};
use crate::expr::{Expression, resolve_column};
use crate::format::{Definition, Operation, Table};
use crate::io::Io;
use crate::model::{Field, Schema, Value, arrow};
use crate::ops::query::bind_filter;
use crate::read::keep_rows;
use crate::rewrite::{Edit, Matches, Rewriter};
use crate::write::{Chunk, Layout, Rules, Source, fit_given, in_row};

#[derive(Deserialize)]
pub struct Arguments {
    filter: Option<String>,
    #[serde(default)]
    expressions: BTreeMap<String, String>,
}

pub struct Update {
    arguments: Arguments,
    values: Vec<(String, Value)>,
}

struct Assignment<'a> {
    /// From a top-level column down to the field that is set.
    path: Vec<&'a Field>,
    value: Expression,
}

impl Update {
    /// The plain values come as the input's one row.
    pub async fn new(io: &Io, arguments: Arguments) -> Result<Update> {
        let mut values = Vec::new();
        if let Some(Chunk::Rows(mut rows)) = Source::new(io).next(1).await?
            && let Some(Value::Struct(names, given)) = rows.pop()
        {
            values = names.iter().cloned().zip(given).collect();
        }
        Ok(Update { arguments, values })
    }

    fn assignments<'s>(&self, schema: &'s Schema) -> Result<Vec<Assignment<'s>>> {
        let mut assignments: Vec<Assignment> = Vec::new();
        let values = self.values.iter().map(|(name, value)| (name, Ok(value)));
        for (name, given) in values.chain(self.arguments.expressions.iter().map(|(name, text)| (name, Err(text)))) {
            let field = resolve_column(name, schema)?;
            let path = schema.path_to(field.id).unwrap_or_default();
            let overlaps = |other: &Assignment| other.path.iter().zip(&path).all(|(a, b)| a.id == b.id);
            if field.hidden || assignments.iter().any(overlaps) {
                bail!(InvalidArgument, "set: \"{name}\" is a system column, or is set twice");
            }
            let value = match given {
                Ok(value) => {
                    Expression::constant(fit_given(value.clone(), field).map_err(|error| in_row("set", error))?)
                }
                Err(text) => Expression::parse(text, schema, &field.ty).within(&format!("set: \"{name}\""))?,
            };
            assignments.push(Assignment { path, value });
        }
        Ok(assignments)
    }
}

#[async_trait(?Send)]
impl Change for Update {
    async fn declare(&mut self, _: &Table) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Update, None))
    }

    async fn stage(&mut self, table: &Table, draft: &mut Draft) -> Result<()> {
        let layout = draft.layout.clone();
        let predicate = bind_filter(self.arguments.filter.as_deref(), table.schema())?;
        let (rules, assignments) = (Rules::new(&layout)?, self.assignments(&layout.schema)?);
        let edit = |batch: &RecordBatch| {
            let updated = predicate.matches(batch, &layout.schema)?;
            let stored = keep_rows(batch.clone(), updated.clone())?;
            let replacements = rules.apply_to_updated(&stored, assign(&stored, &assignments, &layout)?)?;
            Ok(Edit { deleted: BooleanBuffer::new_unset(batch.num_rows()), updated, replacements })
        };
        let matches = Matches::find(table, &predicate, &mut draft.reads).await?;
        let slices = matches.wholly.into_iter().map(|(slice, _)| slice).chain(matches.partly).collect();
        Rewriter::new(table, draft, true).rewrite(slices, &edit).await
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
            values.iter_mut().zip(computed).for_each(|(value, new)| place(value, &assignment.path, new));
        }
        let fit = |value: Value| value.fit(field).map_err(|error| in_row("An updated row", error));
        *column = arrow::array_of(&field.ty, &values.into_iter().map(fit).collect::<Result<Vec<_>>>()?)?;
    }
    arrow::batch_of(rows.schema_ref(), columns, rows.num_rows())
}

/// Setting a field of a null struct makes the struct, as in Spark.
fn place(value: &mut Value, path: &[&Field], new: Value) {
    let [parent, child, ..] = path else { return *value = new };
    let members = parent.ty.children();
    if value.is_null() {
        *value = Value::record(members.iter().map(|member| (member.name.as_str(), Value::Null)).collect());
    }
    if let Value::Struct(_, values) = value
        && let Some((_, member)) = members.iter().zip(values).find(|(member, _)| member.id == child.id)
    {
        place(member, &path[1..], new);
    }
}
