//! The rows that each commit changed: as recorded where they are, else derived from its files.

mod difference;
mod queue;
mod side;
mod unmatched;

use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::options::{bind_columns, bind_filter};
use super::{ChangesOptions, Rows};
use crate::error::{Code, Error, Result};
use crate::expr::Predicate;
use crate::format::{CommitFiles, TableView};
use crate::io::Io;
use crate::model::arrow::{arrow_schema, batch_of, column_of, repeat};
use crate::model::{CHANGE_TYPE, Field, Schema, Slice, Type, Value};
use crate::read::{Emitter, ReadSpec, Stream, generate, keep_rows, project, read_slices};
use crate::{bail, err};
use side::Splitter;

/// No format gives a field a negative id.
const TYPE_ID: i32 = -2;
const VERSION_ID: i32 = -3;
const TIMESTAMP_ID: i32 = -4;
const POSITION_ID: i32 = -5;
const NUMBER_ID: i32 = -6;

const INSERT: &str = "insert";
const DELETE: &str = "delete";

/// Turns commits into the batches of one result.
struct Feed {
    io: Io,
    /// The table's columns and the three that describe a change.
    schema: Schema,
    output: Rc<Schema>,
    predicate: Rc<Predicate>,
    /// For the slices of which every row is a change.
    spec: Rc<ReadSpec>,
    splitter: Splitter,
}

/// Reads one commit.
struct CommitReader {
    feed: Rc<Feed>,
    /// Its version and its time, by field id.
    values: [(i32, Value); 2],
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

    let io = table.io.clone();
    let spec = ReadSpec::new(&schema, output.clone(), predicate.clone(), table.keyed.clone());
    let splitter = Splitter::new(table);
    let feed = Rc::new(Feed { io: io.clone(), schema, output: output.clone(), predicate, spec, splitter });

    let commits = table.snapshot.clone().commits(io.clone(), options.from, options.to);
    let batches = queue::side_by_side(io, commits, Box::new(move |commit| read_commit(feed.clone(), commit)));
    Ok(Rows { schema: output, batches })
}

fn read_commit(feed: Rc<Feed>, commit: Rc<CommitFiles>) -> Stream<RecordBatch> {
    generate(|out| async move {
        let values = [
            (VERSION_ID, Value::Str(commit.version.clone())),
            (TIMESTAMP_ID, Value::from_micros(commit.timestamp_ms.saturating_mul(1000))),
        ];
        let reader = CommitReader { feed, values, out };
        reader.emit_commit(&commit).await.map_err(|error| explain_missing(error, &commit.version))
    })
}

/// A commit's record can outlive the files that it names.
fn explain_missing(error: Error, version: &str) -> Error {
    match error.code() {
        Code::NotFound => err!(NotFound, "version {version} has expired, or has lost a file: {error}").caused_by(error),
        _ => error,
    }
}

impl CommitReader {
    async fn emit_commit(&self, commit: &CommitFiles) -> Result<()> {
        if !commit.recorded.is_empty() {
            return self.emit_slices(commit.recorded.clone(), None).await;
        }

        let (mut removed, mut added) = self.feed.splitter.split(commit).await?;
        // Where no row can have been copied, each removed row is a delete and each added one an insert.
        if commit.verbatim || removed.is_empty() || added.is_empty() {
            for (side, kind) in [(&mut removed, DELETE), (&mut added, INSERT)] {
                self.emit_slices(side.take_whole(), Some(kind)).await?;
                let mut batches = side.batches();
                while let Some(batch) = batches.try_next().await? {
                    self.emit(&batch, side.schema(), kind).await?;
                }
            }
            return Ok(());
        }

        let schema = removed.schema().clone();
        let mut changed = difference::between(self.feed.io.clone(), removed, added, commit.identity.clone());
        while let Some((batch, kind)) = changed.try_next().await? {
            self.emit(&batch, &schema, kind).await?;
        }
        Ok(())
    }

    /// Every row of these slices is a change, so the reader can prune and project them.
    async fn emit_slices(&self, slices: Vec<Slice>, kind: Option<&str>) -> Result<()> {
        let mut constants = self.values.to_vec();
        constants.extend(kind.map(|kind| (TYPE_ID, Value::Str(kind.to_owned()))));
        let with_constants = stream::iter(slices).map(move |mut slice| {
            slice.constants.extend_from_slice(&constants);
            Ok(Rc::new(slice))
        });

        let mut batches = read_slices(self.feed.io.clone(), with_constants.boxed_local(), self.feed.spec.clone());
        while let Some(batch) = batches.try_next().await? {
            self.out.emit(batch).await;
        }
        Ok(())
    }

    /// Adds the columns that describe the change, then filters and projects. `batch` has all of the table's columns.
    async fn emit(&self, batch: &RecordBatch, schema: &Schema, kind: &str) -> Result<()> {
        let feed = &*self.feed;
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }

        let change_type = (TYPE_ID, Value::Str(kind.to_owned()));
        let mut columns = Vec::new();
        for field in &feed.schema.fields {
            let constant = self.values.iter().chain([&change_type]).find(|(id, _)| *id == field.id);
            columns.push(match constant {
                Some((_, value)) => repeat(&field.ty, value, rows)?,
                None => column_of(batch, schema, field.id)?,
            });
        }
        let full = batch_of(&arrow_schema(&feed.schema), columns, rows)?;

        let projected = project(&full, &feed.schema, &feed.output)?;
        let batch = keep_rows(projected, feed.predicate.matches(&full, &feed.schema)?)?;
        if batch.num_rows() > 0 {
            self.out.emit(batch).await;
        }
        Ok(())
    }
}
