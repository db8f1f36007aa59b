//! The rows that a commit took away, or those that it brought. They can be read again and again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use futures::{StreamExt, TryStreamExt, stream, try_join};
use roaring::RoaringTreemap;

use super::POSITION_ID;
use crate::error::Result;
use crate::format::{CommitFiles, TableView};
use crate::io::{Io, Reservation, Share};
use crate::model::{Field, Inherited, Overlay, Schema, Slice, Type};
use crate::read::{Part, ReadSpec, Stream, generate, keep_rows, read_parts, read_slice, read_slices};

/// The removed rows of one commit, or its added ones.
pub struct Side {
    io: Io,
    /// All of the table's columns, and then each row's position.
    spec: Rc<ReadSpec>,
    /// Slices of which every row belongs to this side.
    whole: Vec<Rc<Slice>>,
    partial: Vec<PartialSlice>,
    positions_memory: Reservation,
    cache: Rc<RefCell<Option<Cache>>>,
}

/// The rows of a slice that are at these positions of its file.
#[derive(Clone)]
struct PartialSlice {
    slice: Rc<Slice>,
    positions: Rc<RoaringTreemap>,
}

/// The batches of a small side, after its first reading.
struct Cache {
    batches: Vec<RecordBatch>,
    memory: Reservation,
}

impl Cache {
    /// False if the side turns out too large to keep.
    fn add(&mut self, batch: &RecordBatch, io: &Io) -> bool {
        self.batches.push(batch.clone());
        self.memory.grow(batch.get_array_memory_size()).is_ok() && self.memory.bytes() <= io.share(Share::ChangeRows)
    }
}

/// Whether each of the slice's rows is a row of its file, unchanged.
fn is_positional(slice: &Slice) -> bool {
    slice.file.is_some() && !slice.overlays.iter().any(|overlay| matches!(overlay, Overlay::Keyed { .. }))
}

fn with_positions(mut slice: Slice) -> Rc<Slice> {
    slice.inherited.push((POSITION_ID, Inherited::Position(0)));
    Rc::new(slice)
}

/// Reads the columns of `schema`, and then each row's position.
fn spec_with_positions(table: &TableView, mut schema: Schema) -> Rc<ReadSpec> {
    // No file has a column of this name.
    schema.fields.push(Field::new("\0position", Type::Long, false).with_id(POSITION_ID));
    table.read_spec(Rc::new(schema), Rc::default())
}

fn positions_of(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    let column = batch.columns().last().and_then(|column| column.as_primitive_opt::<Int64Type>());
    column.into_iter().flat_map(|column| column.values().iter().map(|position| position.cast_unsigned()))
}

/// The positions of the rows that the slice's overlays do not hide.
async fn live_positions(io: &Io, slice: &Rc<Slice>, spec: &Rc<ReadSpec>) -> Result<RoaringTreemap> {
    let mut positions = RoaringTreemap::new();
    let mut batches = read_slice(io.clone(), slice.clone(), spec.clone());
    while let Some(batch) = batches.try_next().await? {
        positions.extend(positions_of(&batch));
    }
    Ok(positions)
}

/// The removed side and the added one. A file that is on both gives only the rows that it hid or showed.
pub async fn split(table: &TableView, commit: &mut CommitFiles) -> Result<(Side, Side)> {
    let io = &table.io;
    let spec = spec_with_positions(table, Schema::clone(table.schema()));
    let positions_only = spec_with_positions(table, table.schema().select(&[]));
    let mut removed = Side::new(io, &spec);
    let mut added = Side::new(io, &spec);

    // A removed slice leaves this list once its file is found among the added ones.
    let mut unpaired: Vec<Option<Slice>> = commit.removed.drain(..).map(Some).collect();
    let mut index_by_path = HashMap::new();
    for (index, slice) in unpaired.iter().flatten().enumerate() {
        if is_positional(slice) {
            index_by_path.insert(slice.path().to_owned(), index);
        }
    }

    for after in commit.added.drain(..) {
        let index = index_by_path.get(after.path()).filter(|_| is_positional(&after));
        let Some(before) = index.and_then(|index| unpaired[*index].take()) else {
            added.whole.push(Rc::new(after));
            continue;
        };
        let before = with_positions(before);
        let after = with_positions(after);
        let (was_live, is_live) =
            try_join!(live_positions(io, &before, &positions_only), live_positions(io, &after, &positions_only))?;
        removed.add_partial(before, &was_live - &is_live)?;
        added.add_partial(after, is_live - was_live)?;
    }
    removed.whole.extend(unpaired.into_iter().flatten().map(Rc::new));
    Ok((removed, added))
}

impl Side {
    fn new(io: &Io, spec: &Rc<ReadSpec>) -> Side {
        Side {
            io: io.clone(),
            spec: spec.clone(),
            whole: Vec::new(),
            partial: Vec::new(),
            positions_memory: io.reservation("the positions of changed rows"),
            cache: Rc::default(),
        }
    }

    fn add_partial(&mut self, slice: Rc<Slice>, positions: RoaringTreemap) -> Result<()> {
        if !positions.is_empty() {
            self.positions_memory.grow(positions.serialized_size())?;
            self.partial.push(PartialSlice { slice, positions: Rc::new(positions) });
        }
        Ok(())
    }

    /// Whether it has no slices.
    pub fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.partial.is_empty()
    }

    /// The columns of its batches.
    pub fn schema(&self) -> &Rc<Schema> {
        self.spec.output()
    }

    /// Takes out the slices of which every row belongs to this side.
    pub fn take_whole(&mut self) -> Vec<Slice> {
        self.whole.drain(..).map(Rc::unwrap_or_clone).collect()
    }

    /// The same rows in the same order, each time.
    pub fn batches(&self) -> Stream<RecordBatch> {
        if let Some(cache) = &*self.cache.borrow() {
            return stream::iter(cache.batches.clone()).map(Ok).boxed_local();
        }

        let io = self.io.clone();
        let shared_cache = self.cache.clone();
        let mut batches = self.read();
        generate(|out| async move {
            let mut cache = Some(Cache { batches: Vec::new(), memory: io.reservation("a commit's rows") });
            while let Some(batch) = batches.try_next().await? {
                if cache.as_mut().is_some_and(|cache| !cache.add(&batch, &io)) {
                    cache = None;
                }
                out.emit(batch).await;
            }
            shared_cache.replace(cache);
            Ok(())
        })
    }

    fn read(&self) -> Stream<RecordBatch> {
        let io = self.io.clone();
        let spec = self.spec.clone();
        let whole = read_slices(io.clone(), stream::iter(self.whole.clone()).map(Ok).boxed_local(), spec.clone());

        let partial = stream::iter(self.partial.clone()).flat_map(move |PartialSlice { slice, positions }| {
            let window = positions.min().zip(positions.max()).map(|(first, last)| first..last + 1);
            let part = stream::iter([Ok(Part { slice, window })]).boxed_local();
            read_parts(io.clone(), part, spec.clone(), false).map(move |batch| {
                let batch = batch?;
                let mask = positions_of(&batch).map(|position| positions.contains(position)).collect();
                keep_rows(batch, mask)
            })
        });
        whole.chain(partial).boxed_local()
    }
}
