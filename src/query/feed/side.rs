//! The rows that a commit took away, or those that it brought. They can be read again and again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use futures::{FutureExt, StreamExt, TryStreamExt, stream, try_join};
use roaring::RoaringTreemap;

use super::{NUMBER_ID, POSITION_ID};
use crate::error::Result;
use crate::format::{CommitFiles, TableView};
use crate::io::{Io, Reservation, Share};
use crate::model::{Field, Inherited, Overlay, Schema, Slice, Type, Value};
use crate::read::{DeleteFiles, Part, ReadSpec, Stream, generate, keep_rows, read_parts, read_slices};

/// The files whose overlays before and after a commit are compared at a time.
const FILES_AT_ONCE: usize = 32;

/// The removed rows of one commit, or its added ones.
pub struct Side {
    io: Io,
    /// See [`Splitter::rows`].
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
        let bytes = self.memory.bytes() + batch.get_array_memory_size();
        bytes <= io.share(Share::ChangeRows) && self.memory.try_resize(bytes)
    }
}

/// Whether each of the slice's rows is a row of its file, unchanged.
fn is_positional(slice: &Slice) -> bool {
    slice.file.is_some() && !slice.overlays.iter().any(|overlay| matches!(overlay, Overlay::Keyed { .. }))
}

fn has_equality_deletes(slice: &Slice) -> bool {
    slice.overlays.iter().any(|overlay| matches!(overlay, Overlay::Equality { .. }))
}

/// Makes the slice's rows tell `number`, and their positions.
fn located(mut slice: Slice, number: usize) -> Rc<Slice> {
    slice.constants.push((NUMBER_ID, Value::Int(number as i64)));
    slice.inherited.push((POSITION_ID, Inherited::Position(0)));
    Rc::new(slice)
}

/// Reads the columns of `schema`, and then what [`located`] adds.
fn located_spec(table: &TableView, mut schema: Schema) -> Rc<ReadSpec> {
    // No file has a column of either name.
    schema.fields.push(Field::new("\0number", Type::Long, false).with_id(NUMBER_ID));
    schema.fields.push(Field::new("\0position", Type::Long, false).with_id(POSITION_ID));
    table.read_spec(Rc::new(schema), Rc::default())
}

/// The number of the slice that a batch is of, and the position of each row.
fn location_of(batch: &RecordBatch) -> (usize, impl Iterator<Item = u64>) {
    let from_end = |index: usize| {
        let column = batch.columns().iter().nth_back(index).and_then(|column| column.as_primitive_opt::<Int64Type>());
        column.into_iter().flat_map(|column| column.values().iter().map(|value| value.cast_unsigned()))
    };
    (from_end(1).next().unwrap_or(0) as usize, from_end(0))
}

/// One file, as it was before a commit and as it is after it.
struct Pair<'a> {
    before: &'a Slice,
    after: &'a Slice,
}

/// The positions in a file that a commit hid, and those that it showed again.
struct Toggled {
    hidden: RoaringTreemap,
    shown: RoaringTreemap,
}

/// Splits commits into their sides. The commits of one call share its delete files.
pub struct Splitter {
    io: Io,
    /// All of the table's columns, and then each row's location.
    rows: Rc<ReadSpec>,
    /// The locations alone.
    locations: Rc<ReadSpec>,
    delete_files: DeleteFiles,
}

impl Splitter {
    /// For the commits of this table.
    pub fn new(table: &TableView) -> Splitter {
        Splitter {
            io: table.io.clone(),
            rows: located_spec(table, Schema::clone(table.schema())),
            locations: located_spec(table, table.schema().select(&[])),
            delete_files: DeleteFiles::default(),
        }
    }

    /// The removed side and the added one. A file that is on both gives only the rows that it hid or showed.
    pub async fn split(&self, commit: &CommitFiles) -> Result<(Side, Side)> {
        let mut removed = Side::new(&self.io, &self.rows);
        let mut added = Side::new(&self.io, &self.rows);

        // A removed slice leaves this list once its file is found among the added ones.
        let mut unpaired: Vec<Option<&Slice>> = commit.removed.iter().map(Some).collect();
        let positional = commit.removed.iter().enumerate().filter(|(_, slice)| is_positional(slice));
        let index_by_path: HashMap<&str, usize> = positional.map(|(index, slice)| (slice.path(), index)).collect();

        let mut pairs = Vec::new();
        for after in &commit.added {
            let index = index_by_path.get(after.path()).filter(|_| is_positional(after));
            match index.and_then(|index| unpaired[*index].take()) {
                Some(before) => pairs.push(Pair { before, after }),
                None => added.whole.push(Rc::new(after.clone())),
            }
        }
        removed.whole.extend(unpaired.into_iter().flatten().cloned().map(Rc::new));

        for pairs in pairs.chunks(FILES_AT_ONCE) {
            let needs_keys =
                pairs.iter().any(|pair| has_equality_deletes(pair.before) || has_equality_deletes(pair.after));
            let toggled =
                if needs_keys { self.toggled_rows(pairs).await? } else { self.toggled_positions(pairs).await? };
            for (pair, Toggled { hidden, shown }) in pairs.iter().zip(toggled) {
                removed.add_partial(pair.before, hidden)?;
                added.add_partial(pair.after, shown)?;
            }
        }
        Ok((removed, added))
    }

    /// By the overlays alone, so that no data file is opened.
    async fn toggled_positions(&self, pairs: &[Pair<'_>]) -> Result<Vec<Toggled>> {
        let hidden_in = |slice| self.delete_files.hidden_positions(&self.io, slice);
        let mut toggled = Vec::new();
        for pair in pairs {
            let compare = async {
                let ((before, _), (after, _)) = try_join!(hidden_in(pair.before), hidden_in(pair.after))?;
                Ok(Toggled { hidden: &after - &before, shown: before - after })
            };
            toggled.push(compare.boxed_local());
        }
        stream::iter(toggled).buffered(FILES_AT_ONCE).try_collect().await
    }

    /// By reading which rows are live.
    async fn toggled_rows(&self, pairs: &[Pair<'_>]) -> Result<Vec<Toggled>> {
        let slices = pairs.iter().flat_map(|pair| [pair.before, pair.after]).enumerate();
        let slices: Vec<_> = slices.map(|(number, slice)| Ok(located(slice.clone(), number))).collect();

        let mut live = vec![RoaringTreemap::new(); slices.len()];
        let mut held = self.io.reservation("the positions of live rows");
        let mut batches = read_slices(self.io.clone(), stream::iter(slices).boxed_local(), self.locations.clone());
        while let Some(batch) = batches.try_next().await? {
            let (number, positions) = location_of(&batch);
            live[number].extend(positions);
            held.resize(live.iter().map(RoaringTreemap::serialized_size).sum())?;
        }
        Ok(live.chunks(2).map(|pair| Toggled { hidden: &pair[0] - &pair[1], shown: &pair[1] - &pair[0] }).collect())
    }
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

    fn add_partial(&mut self, slice: &Slice, positions: RoaringTreemap) -> Result<()> {
        if !positions.is_empty() {
            self.positions_memory.grow(positions.serialized_size())?;
            // The positions tell which rows are wanted, whatever the overlays hide.
            let slice = located(Slice { overlays: Vec::new(), ..slice.clone() }, self.partial.len());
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

        let part = |PartialSlice { slice, positions }: PartialSlice| {
            Ok(Part {
                slice,
                window: positions.min().zip(positions.max()).map(|(first, last)| first..last.saturating_add(1)),
            })
        };
        let slices = self.partial.clone();
        let partial =
            read_parts(io, stream::iter(slices.clone()).map(part).boxed_local(), spec, false).map(move |batch| {
                let batch = batch?;
                let (number, positions) = location_of(&batch);
                let mask = positions.map(|position| slices[number].positions.contains(position)).collect();
                keep_rows(batch, mask)
            });
        whole.chain(partial).boxed_local()
    }
}
