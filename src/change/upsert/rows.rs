//! The new rows of an upsert, all in memory.

use std::rc::Rc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;

use super::UpsertOptions;
use super::matched::WhenMatched;
use crate::error::{Context, Result};
use crate::expr::Predicate;
use crate::format::TableView;
use crate::io::Reservation;
use crate::model::{Field, Schema, arrow};
use crate::write::{Fitter, Rules, Source, batch_bytes};

/// Names the memory of an upsert in a `LIMIT` error.
pub const MEMORY: &str = "the rows of an upsert (send fewer at a time)";

/// The rows that the caller gave, fitted to the table and checked.
pub struct NewRows {
    pub schema: Rc<Schema>,
    pub batches: Vec<RecordBatch>,
    /// One for each batch.
    pub details: Vec<BatchDetails>,
    /// The fields of structs that no row has, though some row has the struct.
    pub omitted_fields: Vec<i32>,
    memory: Reservation,
}

/// What the columns of a batch do not tell.
pub struct BatchDetails {
    /// The number of the first row, for messages.
    pub first_row: u64,
    /// The rows that delete their key.
    pub deletes: BooleanBuffer,
    /// For each top-level column, the rows that have it, even if as null.
    pub named: Vec<BooleanBuffer>,
}

/// Where a row is in [`NewRows::batches`].
#[derive(Clone, Copy)]
pub struct Position {
    pub batch: usize,
    pub row: usize,
}

impl NewRows {
    /// Reads `source` to its end.
    pub async fn receive(
        table: &TableView,
        source: &mut Source,
        schema: &Rc<Schema>,
        rules: &Rules,
        options: &UpsertOptions,
    ) -> Result<NewRows> {
        let mut rows = NewRows {
            schema: schema.clone(),
            batches: Vec::new(),
            details: Vec::new(),
            omitted_fields: Vec::new(),
            memory: table.io.reservation(MEMORY),
        };
        let (given_schema, delete_where) = bind_deletes(source, options.delete_where.as_deref(), schema).await?;
        // Without rows there are no fields for the filter to name, and nothing for it to do.
        let delete_where = match delete_where {
            Err(_) if source.next(1).await?.is_none() => return Ok(rows),
            bound => bound?,
        };

        let stored_schema = arrow::arrow_schema(schema);
        let width = schema.fields.len();
        let mut fitter = Fitter::new(&given_schema).noting_fields();
        while let Some((given, first_row)) = fitter.next(source).await? {
            let mut deletes = delete_where.matches(&given, &given_schema)?;
            if let Some(marker) = table.info().keys.delete_marker {
                deletes = &deletes | &true_rows(&given, &given_schema, marker)?;
            }
            // A patch may be only part of a row, so it is checked once that row is whole.
            let exempt = match options.when_matched {
                Some(WhenMatched::Patch) => BooleanBuffer::new_set(given.num_rows()),
                _ => deletes.clone(),
            };
            let batch = arrow::batch_of(&stored_schema, given.columns()[..width].to_vec(), given.num_rows())?;
            let batch = rules.apply(batch, Some(first_row), Some(&exempt))?;

            rows.memory.grow(batch_bytes(&batch) + width * batch.num_rows().div_ceil(8))?;
            rows.batches.push(batch);
            rows.details.push(BatchDetails { first_row, deletes, named: fitter.named()[..width].to_vec() });
        }
        rows.omitted_fields = fitter.omitted_fields();
        Ok(rows)
    }

    /// Whether the caller gave no row.
    pub fn is_empty(&self) -> bool {
        self.batches.iter().all(|batch| batch.num_rows() == 0)
    }

    /// The row's number among all new rows.
    pub fn number(&self, at: Position) -> u64 {
        self.details[at.batch].first_row + at.row as u64
    }

    /// Whether the row deletes its key.
    pub fn deletes(&self, at: Position) -> bool {
        self.details[at.batch].deletes.value(at.row)
    }

    /// Whether the row has the top-level column at this index.
    pub fn names(&self, at: Position, column: usize) -> bool {
        self.details[at.batch].named[column].value(at.row)
    }

    /// From a top-level column down to the field, through lists and maps too.
    pub fn path_to(&self, id: i32) -> Vec<&Field> {
        fn search(fields: &[Field], id: i32) -> Option<Vec<&Field>> {
            fields.iter().find_map(|field| {
                let mut path = if field.id == id { Vec::new() } else { search(field.ty.children(), id)? };
                path.insert(0, field);
                Some(path)
            })
        }
        search(&self.schema.fields, id).unwrap_or_default()
    }

    /// The index of the top-level column that is, or holds, the field.
    pub fn column_holding(&self, id: i32) -> Option<usize> {
        let top = self.path_to(id).first()?.id;
        self.schema.fields.iter().position(|field| field.id == top)
    }

    /// The field's dotted name, for messages.
    pub fn name_of(&self, id: i32) -> String {
        self.path_to(id).iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".")
    }
}

fn true_rows(batch: &RecordBatch, schema: &Schema, id: i32) -> Result<BooleanBuffer> {
    let column = arrow::column_of(batch, schema, id)?;
    let flags = column.as_boolean_opt().map(|flags| flags.iter().map(|flag| flag == Some(true)).collect());
    Ok(flags.unwrap_or_else(|| BooleanBuffer::new_unset(batch.num_rows())))
}

/// The table's columns, then those that only the data has and `deleteWhere` reads; and that filter.
async fn bind_deletes(source: &mut Source, text: Option<&str>, table: &Schema) -> Result<(Schema, Result<Predicate>)> {
    let text = text.unwrap_or("FALSE");
    let mut schema = table.clone();
    if let Ok(predicate) = Predicate::parse(text, table) {
        return Ok((schema, Ok(predicate)));
    }

    let mut found = table.fields.clone();
    source.extend(&mut found).await?;
    let mut extra = found.split_off(table.fields.len());
    let mut last_id = Field::NO_ID;
    extra.iter_mut().for_each(|field| number_downwards(field, &mut last_id));
    schema.fields.extend(extra.iter().cloned());

    let predicate = Predicate::parse(text, &schema).within("deleteWhere");
    let paths = predicate.iter().flat_map(Predicate::columns).filter_map(|id| schema.path_to(*id));
    let read: Vec<i32> = paths.map(|path| path[0].id).collect();
    schema.fields.truncate(table.fields.len());
    schema.fields.extend(extra.into_iter().filter(|field| read.contains(&field.id)));
    Ok((schema, predicate))
}

/// Gives ids that no table's column has.
fn number_downwards(field: &mut Field, last: &mut i32) {
    *last -= 1;
    field.id = *last;
    field.ty.children_mut().iter_mut().for_each(|child| number_downwards(child, last));
}
