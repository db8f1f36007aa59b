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

pub struct Side {
    io: Io,
    /// All of the table's columns, and then each row's position.
    spec: Rc<ReadSpec>,
    whole: Vec<Rc<Slice>>,
    /// Only the rows at these positions.
    partial: Vec<(Rc<Slice>, Rc<RoaringTreemap>)>,
    reserved: Reservation,
    kept: Rc<RefCell<Option<Kept>>>,
}

/// The batches of a small side, after its first reading.
type Kept = (Vec<RecordBatch>, Reservation);

fn is_positional(slice: &Slice) -> bool {
    slice.file.is_some() && !slice.overlays.iter().any(|overlay| matches!(overlay, Overlay::Keyed { .. }))
}

fn with_positions(mut slice: Slice) -> Rc<Slice> {
    slice.inherited.push((POSITION_ID, Inherited::Position(0)));
    Rc::new(slice)
}

fn positions_of(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    let column = batch.columns().last().and_then(|column| column.as_primitive_opt::<Int64Type>());
    column.into_iter().flat_map(|column| column.values().iter().map(|position| position.cast_unsigned()))
}

/// The removed side and the added one. A file that is on both gives only the rows that it hid or showed.
pub async fn split(table: &TableView, commit: &mut CommitFiles) -> Result<(Side, Side)> {
    let spec_of = |mut schema: Schema| {
        // No file has a column of this name.
        schema.fields.push(Field::new("\0position", Type::Long, false).with_id(POSITION_ID));
        table.read_spec(Rc::new(schema), Rc::default())
    };
    let (spec, positions_only) = (spec_of(Schema::clone(table.schema())), spec_of(table.schema().select(&[])));
    let [mut removed, mut added] = [(); 2].map(|()| Side {
        io: table.io.clone(),
        spec: spec.clone(),
        whole: Vec::new(),
        partial: Vec::new(),
        reserved: table.io.reservation("the positions of changed rows"),
        kept: Rc::default(),
    });
    let live = |slice: &Rc<Slice>| {
        let batches = read_slice(table.io.clone(), slice.clone(), positions_only.clone());
        batches.try_fold(RoaringTreemap::new(), |mut all, batch| {
            all.extend(positions_of(&batch));
            futures::future::ok(all)
        })
    };
    let mut before: Vec<Option<Slice>> = commit.removed.drain(..).map(Some).collect();
    let places = before.iter().flatten().enumerate().filter(|(_, slice)| is_positional(slice));
    let places: HashMap<String, usize> = places.map(|(place, slice)| (slice.path().to_owned(), place)).collect();
    for after in commit.added.drain(..) {
        let Some(earlier) =
            places.get(after.path()).filter(|_| is_positional(&after)).and_then(|at| before[*at].take())
        else {
            added.whole.push(Rc::new(after));
            continue;
        };
        let (earlier, after) = (with_positions(earlier), with_positions(after));
        let (was_live, is_live) = try_join!(live(&earlier), live(&after))?;
        removed.add_partial(earlier, &was_live - &is_live)?;
        added.add_partial(after, is_live - was_live)?;
    }
    removed.whole.extend(before.into_iter().flatten().map(Rc::new));
    Ok((removed, added))
}

impl Side {
    fn add_partial(&mut self, slice: Rc<Slice>, positions: RoaringTreemap) -> Result<()> {
        if !positions.is_empty() {
            self.reserved.grow(positions.serialized_size())?;
            self.partial.push((slice, Rc::new(positions)));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.partial.is_empty()
    }

    pub fn schema(&self) -> &Rc<Schema> {
        self.spec.output()
    }

    pub fn take_whole(&mut self) -> Vec<Slice> {
        self.whole.drain(..).map(Rc::unwrap_or_clone).collect()
    }

    /// The same rows in the same order, each time.
    pub fn batches(&self) -> Stream<RecordBatch> {
        if let Some((batches, _)) = &*self.kept.borrow() {
            return stream::iter(batches.clone()).map(Ok).boxed_local();
        }
        let (io, kept, mut batches) = (self.io.clone(), self.kept.clone(), self.read());
        generate(|out| async move {
            let mut keeping = Some((Vec::new(), io.reservation("a commit's rows")));
            while let Some(batch) = batches.try_next().await? {
                keeping.take_if(|(held, reserved)| {
                    held.push(batch.clone());
                    reserved.grow(batch.get_array_memory_size()).is_err()
                        || reserved.bytes() > io.share(Share::ChangeRows)
                });
                out.emit(batch).await;
            }
            kept.replace(keeping);
            Ok(())
        })
    }

    fn read(&self) -> Stream<RecordBatch> {
        let (io, spec) = (self.io.clone(), self.spec.clone());
        let whole = read_slices(io.clone(), stream::iter(self.whole.clone()).map(Ok).boxed_local(), spec.clone());
        let partial = stream::iter(self.partial.clone()).flat_map(move |(slice, positions)| {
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
