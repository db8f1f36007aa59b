//! Puts a slice's rows together: its file, its overlays, its constants, and then the filter.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow_buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream, try_join};

use super::ahead::{Job, Turn, in_order};
use super::overlay::{DeleteFiles, Hidden};
use super::parquet::FileQuery;
use super::{Emitter, KeyedSource, KeyedUpdates, ParquetFile, Positioned, Stream, avro, generate, keep_rows, project};
use crate::error::{Context, Result};
use crate::expr::{Predicate, Verdict};
use crate::io::{Io, Share};
use crate::model::arrow::{batch_of, repeat};
use crate::model::{FileKind, Inherited, Overlay, Schema, Slice};
use crate::{bail, err};

/// What one call wants of any slice.
pub struct ReadSpec {
    output: Rc<Schema>,
    /// The output and the predicate's columns.
    needed: Rc<Schema>,
    predicate: Rc<Predicate>,
    keyed: Option<Rc<dyn KeyedSource>>,
    has_all_columns: bool,
    counted: bool,
    delete_files: DeleteFiles,
}

impl ReadSpec {
    /// `predicate` is bound to `table`, and `output` is a selection from it.
    pub fn new(
        table: &Schema,
        output: Rc<Schema>,
        predicate: Rc<Predicate>,
        keyed: Option<Rc<dyn KeyedSource>>,
    ) -> Rc<ReadSpec> {
        let mut needed = Schema::clone(&output);
        predicate.columns().iter().filter_map(|id| table.path_to(*id)).for_each(|path| needed.include(&path));
        let has_all_columns = needed.visible().count() == table.visible().count()
            && needed.visible().zip(table.visible()).all(|(some, all)| some.ty.children() == all.ty.children());
        let (needed, delete_files) = (Rc::new(needed), DeleteFiles::default());
        Rc::new(ReadSpec { output, needed, predicate, keyed, has_all_columns, counted: true, delete_files })
    }

    /// For a file that is not one of the table's data files, and so not in the metrics.
    pub(super) fn for_metadata(output: Rc<Schema>) -> Rc<ReadSpec> {
        let (needed, predicate, delete_files) = (output.clone(), Rc::default(), DeleteFiles::default());
        Rc::new(ReadSpec {
            output,
            needed,
            predicate,
            keyed: None,
            has_all_columns: true,
            counted: false,
            delete_files,
        })
    }

    pub fn output(&self) -> &Rc<Schema> {
        &self.output
    }
}

pub struct Part {
    pub slice: Rc<Slice>,
    /// Only the rows at these positions of the file. Not for a slice with a keyed overlay.
    pub window: Option<Range<u64>>,
}

/// The live rows that match, in batches that are never empty.
pub fn read_slice(io: Io, slice: Rc<Slice>, spec: Rc<ReadSpec>) -> Stream<RecordBatch> {
    read_part(io, Part { slice, window: None }, spec, Turn::default(), false)
}

/// [`read_slice`] for each slice in order, fetching ahead.
pub fn read_slices(io: Io, slices: Stream<Rc<Slice>>, spec: Rc<ReadSpec>) -> Stream<RecordBatch> {
    read_parts(io, slices.map_ok(|slice| Part { slice, window: None }).boxed_local(), spec, false)
}

/// Like [`read_slices`], with `None` after each slice's rows.
pub fn read_each(io: Io, slices: Vec<Rc<Slice>>, spec: Rc<ReadSpec>) -> Stream<Option<RecordBatch>> {
    let job = move |slice| -> Result<Job<_>> {
        let (io, spec, part) = (io.clone(), spec.clone(), Part { slice, window: None });
        let end = stream::iter([Ok(None)]);
        Ok(Box::new(move |turn| read_part(io, part, spec, turn, false).map_ok(Some).chain(end).boxed_local()))
    };
    in_order(Turn::default(), stream::iter(slices).map(job).boxed_local(), false)
}

/// A `cautious` read fetches little ahead at first, as the caller may stop early.
pub fn read_parts(io: Io, parts: Stream<Part>, spec: Rc<ReadSpec>, cautious: bool) -> Stream<RecordBatch> {
    let job = move |part| -> Job<RecordBatch> {
        let (io, spec) = (io.clone(), spec.clone());
        Box::new(move |turn| read_part(io, part, spec, turn, cautious))
    };
    in_order(Turn::default(), parts.map_ok(job).boxed_local(), cautious)
}

fn read_part(io: Io, part: Part, spec: Rc<ReadSpec>, turn: Turn, cautious: bool) -> Stream<RecordBatch> {
    generate(|out| async move {
        let verdict = spec.predicate.judge_slice(&part.slice);
        if !verdict.may_match() {
            io.metrics().files_skipped += 1;
            return Ok(());
        }
        io.metrics().files_total += u64::from(spec.counted);
        let reader = Reader { io, part, spec, filters: verdict == Verdict::Maybe, out };
        reader.run(turn, cautious).await?;
        reader.io.metrics().files_done += u64::from(reader.spec.counted);
        Ok(())
    })
}

struct Reader {
    io: Io,
    part: Part,
    spec: Rc<ReadSpec>,
    filters: bool,
    out: Emitter<RecordBatch>,
}

impl Reader {
    async fn run(&self, turn: Turn, cautious: bool) -> Result<()> {
        let (io, slice) = (&self.io, &self.part.slice);
        let mut schema = if self.filters { &self.spec.needed } else { &self.spec.output }.clone();
        let mut overlay_bytes = 0u64;
        for overlay in &slice.overlays {
            if let Overlay::Equality { keys, .. } = overlay {
                keys.fields.iter().for_each(|field| Rc::make_mut(&mut schema).include(&[field]));
            }
            overlay_bytes = overlay_bytes.saturating_add(overlay.size());
        }
        // Overlays charge the budget themselves; this only keeps them from loading too far ahead.
        if overlay_bytes > 0 {
            turn.reserve(io, overlay_bytes.saturating_mul(8).min(io.share(Share::Deletes) as u64), "deletes")
                .await
                .ok();
        }
        io.metrics().files_read += u64::from(self.spec.counted);
        let open = async {
            let Some(file) = slice.file.as_ref().filter(|file| file.kind != FileKind::Avro) else { return Ok(None) };
            if file.kind == FileKind::Orc {
                bail!(Unsupported, "{}: ORC files are not supported", file.path);
            }
            let whole = self.spec.has_all_columns && !self.filters && self.part.window.is_none() && !cautious;
            ParquetFile::open_in_turn(io, file, &turn, whole).await.within(&file.path).map(Some)
        };
        let (parquet, hidden, mut keyed) =
            try_join!(open, Hidden::load(io, slice, &self.spec.delete_files), self.load_keyed(&schema))?;
        if let Some(keyed) = &keyed {
            schema = keyed.schema();
        }
        let mut base = match (parquet, &slice.file) {
            (Some(parquet), _) => {
                parquet.scan(io.clone(), self.file_query(&schema, keyed.is_some(), cautious), turn.clone())
            }
            (None, Some(file)) => {
                avro::scan(io.clone(), file.clone(), schema.clone(), slice.constants.clone(), turn.clone())
            }
            (None, None) => stream::empty().boxed_local(),
        };
        while let Some(rows) = base.try_next().await.within(slice.path())? {
            let batch = self.live_rows(rows, &hidden, &schema)?;
            match &mut keyed {
                Some(keyed) => self.emit(self.with_constants(keyed.merge(batch)?, &schema)?, &schema).await?,
                None => self.emit(batch, &schema).await?,
            }
        }
        turn.within(0).await;
        while let Some(batch) = keyed.as_mut().map(|keyed| keyed.next_batch()).transpose()?.flatten() {
            self.emit(self.with_constants(batch, &schema)?, &schema).await?;
            io.pause().await?;
        }
        Ok(())
    }

    async fn load_keyed(&self, wanted: &Schema) -> Result<Option<Box<dyn KeyedUpdates>>> {
        for overlay in &self.part.slice.overlays {
            if let Overlay::Keyed { files, recipe } = overlay {
                let source =
                    self.spec.keyed.as_ref().ok_or_else(|| err!(Unsupported, "this call cannot merge log files"))?;
                return source.load(&self.io, &self.part.slice, files, recipe, wanted).await.map(Some);
            }
        }
        Ok(None)
    }

    fn file_query(&self, schema: &Rc<Schema>, is_keyed: bool, cautious: bool) -> FileQuery {
        let (slice, predicate) = (&self.part.slice, &self.spec.predicate);
        // The file's statistics say nothing of inherited values, and an update must meet the row that may beat it.
        let prunes =
            self.filters && !is_keyed && !slice.inherited.iter().any(|(id, _)| predicate.columns().contains(id));
        FileQuery {
            schema: if slice.stored_names.is_empty() {
                schema.clone()
            } else {
                schema.stored_as(&slice.stored_names).into()
            },
            constants: slice.constants.clone(),
            predicate: if prunes { predicate.clone() } else { Rc::default() },
            window: self.part.window.clone(),
            counted: self.spec.counted,
            cautious,
        }
    }

    fn live_rows(&self, mut rows: Positioned, hidden: &Hidden, schema: &Schema) -> Result<RecordBatch> {
        let count = rows.batch.num_rows();
        for (id, inherited) in &self.part.slice.inherited {
            if let Some(at) = schema.fields.iter().position(|field| field.id == *id) {
                let mut columns = rows.batch.columns().to_vec();
                columns[at] = inherit(&columns[at], *inherited, &rows.positions)?;
                rows.batch = batch_of(&rows.batch.schema(), columns, count)?;
            }
        }
        let mut mask = hidden.survivors(&rows, schema)?;
        if let Some(window) = &self.part.window {
            let inside: BooleanBuffer =
                rows.positions.iter().cloned().flatten().map(|row| window.contains(&row)).collect();
            mask = Some(mask.map_or(inside.clone(), |live| &live & &inside));
        }
        match mask {
            Some(mask) => keep_rows(rows.batch, mask),
            None => Ok(rows.batch),
        }
    }

    fn with_constants(&self, batch: RecordBatch, schema: &Schema) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        for (field, column) in schema.fields.iter().zip(&mut columns) {
            if let Some((_, value)) = self.part.slice.constants.iter().find(|(id, _)| *id == field.id) {
                *column = repeat(&field.ty, value, batch.num_rows())?;
            }
        }
        batch_of(&batch.schema(), columns, batch.num_rows())
    }

    async fn emit(&self, batch: RecordBatch, schema: &Rc<Schema>) -> Result<()> {
        let matches = self.filters.then(|| self.spec.predicate.matches(&batch, schema)).transpose()?;
        let output = &self.spec.output;
        let mut batch = if Rc::ptr_eq(schema, output) { batch } else { project(&batch, schema, output)? };
        if let Some(matches) = matches {
            batch = keep_rows(batch, matches)?;
        }
        if batch.num_rows() > 0 {
            self.out.emit(batch).await;
        }
        Ok(())
    }
}

fn inherit(stored: &ArrayRef, inherited: Inherited, positions: &[Range<u64>]) -> Result<ArrayRef> {
    let stored =
        stored.as_primitive_opt::<Int64Type>().ok_or_else(|| err!(Corrupt, "an inherited column is not a long"))?;
    let value = |(row, position): (usize, u64)| match inherited {
        _ if stored.is_valid(row) => stored.value(row),
        Inherited::Constant(value) => value,
        Inherited::Position(first) => first.wrapping_add_unsigned(position),
    };
    Ok(Arc::new(Int64Array::from_iter_values(
        positions.iter().cloned().flatten().enumerate().map(value).collect::<Vec<_>>(),
    )))
}
