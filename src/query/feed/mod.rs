//! The rows that each commit changed: as recorded where they are, else derived from its files.

mod difference;
mod side;

use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::options::{bind_columns, bind_filter};
use super::{ChangesOptions, Rows};
use crate::error::{Code, Error, Result};
use crate::expr::Predicate;
use crate::format::{CommitFiles, TableView};
use crate::model::arrow::{arrow_schema, batch_of, column_of, repeat};
use crate::model::{CHANGE_TYPE, Field, Schema, Slice, Type, Value};
use crate::read::{Emitter, ReadSpec, generate, keep_rows, project, read_slices};
use crate::{bail, err};

/// No format gives a field a negative id.
const TYPE_ID: i32 = -2;
const VERSION_ID: i32 = -3;
const TIMESTAMP_ID: i32 = -4;
const POSITION_ID: i32 = -5;

const INSERT: &str = "insert";
const DELETE: &str = "delete";

/// Turns commits into the batches of one result.
struct Feed {
    table: TableView,
    /// The table's columns and the three that describe a change.
    schema: Schema,
    output: Rc<Schema>,
    predicate: Rc<Predicate>,
    out: Emitter<RecordBatch>,
}

/// The changed rows, each with the table's columns and three that describe the change.
pub fn changes(table: &TableView, options: ChangesOptions) -> Result<Rows> {
    let mut schema = Schema::clone(table.schema());
    let extra = [
        (CHANGE_TYPE, Type::String, TYPE_ID),
        ("_commit_version", Type::String, VERSION_ID),
        ("_commit_timestamp", Type::TIMESTAMP, TIMESTAMP_ID),
    ];
    for (name, ty, id) in extra {
        if schema.fields.iter().any(|field| field.name.eq_ignore_ascii_case(name)) {
            bail!(Unsupported, "the table's own column {name} clashes with the one that changes() adds; rename it");
        }
        schema.fields.push(Field { aliases: vec![name.to_owned()], ..Field::new(name, ty, false).with_id(id) });
    }

    let output = bind_columns(options.columns.as_deref(), &schema)?;
    let predicate = bind_filter(options.filter.as_deref(), &schema)?;

    let table = table.clone();
    let columns = output.clone();
    let batches = generate(|out| async move {
        let mut commits = table.snapshot.clone().commits(table.io.clone(), options.from, options.to);
        let feed = Feed { table, schema, output, predicate, out };
        while let Some(commit) = commits.try_next().await? {
            let version = commit.version.clone();
            feed.emit_commit(commit).await.map_err(|error| explain_missing(error, &version))?;
        }
        Ok(())
    });
    Ok(Rows { schema: columns, batches })
}

/// A commit's record can outlive the files that it names.
fn explain_missing(error: Error, version: &str) -> Error {
    match error.code() {
        Code::NotFound => err!(NotFound, "version {version} has expired, or has lost a file: {error}").caused_by(error),
        _ => error,
    }
}

impl Feed {
    async fn emit_commit(&self, mut commit: CommitFiles) -> Result<()> {
        let commit_values = [
            (VERSION_ID, Value::Str(commit.version.clone())),
            (TIMESTAMP_ID, Value::from_micros(commit.timestamp_ms.saturating_mul(1000))),
        ];
        if !commit.recorded.is_empty() {
            return self.emit_slices(commit.recorded, &commit_values, None).await;
        }

        let (mut removed, mut added) = side::split(&self.table, &mut commit).await?;
        // Where no row can have been copied, each removed row is a delete and each added one an insert.
        if commit.verbatim || removed.is_empty() || added.is_empty() {
            for (side, kind) in [(&mut removed, DELETE), (&mut added, INSERT)] {
                self.emit_slices(side.take_whole(), &commit_values, Some(kind)).await?;
                let mut batches = side.batches();
                while let Some(batch) = batches.try_next().await? {
                    self.emit(&batch, side.schema(), &commit_values, kind).await?;
                }
            }
            return Ok(());
        }

        let schema = removed.schema().clone();
        let mut changed = difference::between(self.table.io.clone(), removed, added, commit.identity);
        while let Some((batch, kind)) = changed.try_next().await? {
            self.emit(&batch, &schema, &commit_values, kind).await?;
        }
        Ok(())
    }

    /// Every row of these slices is a change, so the reader can prune and project them.
    async fn emit_slices(&self, slices: Vec<Slice>, commit_values: &[(i32, Value)], kind: Option<&str>) -> Result<()> {
        let mut constants = commit_values.to_vec();
        constants.extend(kind.map(|kind| (TYPE_ID, Value::Str(kind.to_owned()))));
        let with_constants = stream::iter(slices).map(move |mut slice| {
            slice.constants.extend_from_slice(&constants);
            Ok(Rc::new(slice))
        });

        let keyed = self.table.keyed.clone();
        let spec = ReadSpec::new(&self.schema, self.output.clone(), self.predicate.clone(), keyed);
        let mut batches = read_slices(self.table.io.clone(), with_constants.boxed_local(), spec);
        while let Some(batch) = batches.try_next().await? {
            self.out.emit(batch).await;
        }
        Ok(())
    }

    /// Adds the columns that describe the change, then filters and projects. `batch` has all of the table's columns.
    async fn emit(
        &self,
        batch: &RecordBatch,
        schema: &Schema,
        commit_values: &[(i32, Value)],
        kind: &str,
    ) -> Result<()> {
        let rows = batch.num_rows();
        let change_type = (TYPE_ID, Value::Str(kind.to_owned()));
        let mut columns = Vec::new();
        for field in &self.schema.fields {
            let constant = commit_values.iter().chain([&change_type]).find(|(id, _)| *id == field.id);
            columns.push(match constant {
                Some((_, value)) => repeat(&field.ty, value, rows)?,
                None => column_of(batch, schema, field.id)?,
            });
        }
        let full = batch_of(&arrow_schema(&self.schema), columns, rows)?;

        let projected = project(&full, &self.schema, &self.output)?;
        let batch = keep_rows(projected, self.predicate.matches(&full, &self.schema)?)?;
        if batch.num_rows() > 0 {
            self.out.emit(batch).await;
        }
        Ok(())
    }
}
