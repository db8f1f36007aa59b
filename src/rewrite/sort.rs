//! Copies slices in a new order. Rows that do not fit in memory are sorted in runs, stored, and merged.

use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::TryStreamExt;

use super::curve::{Curve, Seed};
use super::spill::Spill;
use crate::commit::Draft;
use crate::error::Result;
use crate::format::TableView;
use crate::io::Reservation;
use crate::model::{Schema, Slice, SortKey, arrow};
use crate::read::Stream;
use crate::write::order::{SORT_BYTES_PER_ROW, Sorted};
use crate::write::{Lane, batch_bytes, buffer_limit};

/// A merge holds one piece of each run, and one wave of pieces more. Rows beyond that many runs are
/// sorted apart.
const MAX_RUNS: usize = 64;
const PIECES_PER_RUN: usize = 2 * MAX_RUNS;
const WAVE: usize = 48;

pub struct Order {
    pub keys: Vec<SortKey>,
    /// Along a curve through all keys, instead of by one after the other.
    pub clustered: bool,
}

struct Sorter<'a> {
    table: &'a TableView,
    draft: &'a mut Draft,
    slices: &'a [Rc<Slice>],
    order: &'a Order,
    schema: Rc<Schema>,
    curve: Option<Curve>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    memory: Reservation,
}

/// Writes the rows of `slices`, which `batches` gives next as [`Table::read_each`] does.
pub async fn write_sorted(
    table: &TableView,
    draft: &mut Draft,
    slices: &[Rc<Slice>],
    batches: &mut Stream<Option<RecordBatch>>,
    order: &Order,
) -> Result<()> {
    // Taken at once, before reading ahead can.
    let memory = table.io.reserve(buffer_limit(&table.io), "rows being sorted").await?;
    let (schema, held) = (draft.layout.schema.clone(), Vec::new());
    let mut sorter = Sorter { table, draft, slices, order, schema, curve: None, held, held_bytes: 0, memory };
    let mut unread = slices.len();
    while unread > 0 {
        let mut spill = Spill::new(&table.io, &table.info().root);
        let sorted = sorter.sort_stretch(batches, &mut unread, &mut spill).await;
        spill.remove().await;
        sorted?;
        sorter.draft.writer.close_rewritten().await?;
    }
    Ok(())
}

impl Sorter<'_> {
    async fn sort_stretch(
        &mut self,
        batches: &mut Stream<Option<RecordBatch>>,
        unread: &mut usize,
        spill: &mut Spill,
    ) -> Result<()> {
        for run in 0..MAX_RUNS {
            while *unread > 0 && self.held_bytes < buffer_limit(&self.table.io) {
                match batches.try_next().await?.flatten() {
                    Some(batch) => self.hold(batch)?,
                    None => *unread -= 1,
                }
            }
            if self.order.clustered && self.curve.is_none() {
                self.curve = Some(self.trace_curve(*unread == 0).await?);
            }
            let sorted = self.sort_held()?;
            if run == 0 && *unread == 0 {
                return self.emit(&sorted, sorted.rows()).await;
            }
            for piece in sorted.batches(0..sorted.rows(), sorted.rows().div_ceil(PIECES_PER_RUN)) {
                let (position, batch) = piece?;
                spill.write(sorted.key(position), &batch).await?;
                self.table.io.pause().await?;
            }
            if *unread == 0 {
                break;
            }
        }
        self.merge(spill).await
    }

    /// Takes pieces by their first keys. Every row up to the next piece's first key is then in hand.
    async fn merge(&mut self, spill: &mut Spill) -> Result<()> {
        let (pieces, schema) = (spill.seal().await?, arrow::arrow_schema(&self.schema));
        for (index, wave) in pieces.chunks(WAVE).enumerate() {
            spill.read(wave, &schema).await?.into_iter().try_for_each(|batch| self.hold(batch))?;
            let sorted = self.sort_held()?;
            let ready = pieces.get((index + 1) * WAVE).map_or(sorted.rows(), |next| sorted.rows_up_to(&next.first_key));
            self.emit(&sorted, ready).await?;
            sorted.batches(ready..sorted.rows(), usize::MAX).try_for_each(|rest| self.hold(rest?.1))?;
        }
        Ok(())
    }

    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        self.held_bytes += batch_bytes(&batch) + SORT_BYTES_PER_ROW * batch.num_rows();
        self.held.push(batch);
        self.memory.resize(self.held_bytes.max(self.memory.bytes()))
    }

    /// The sample has to cover every row, so unless all are in hand their keys are read first.
    async fn trace_curve(&self, all_held: bool) -> Result<Curve> {
        let (mut curve, mut seed) = (Curve::new(&self.order.keys), Seed::new(&self.table.io));
        if all_held {
            self.held.iter().try_for_each(|batch| curve.sample(batch, &self.schema, &mut seed))?;
        } else {
            let ids: Vec<i32> = self.order.keys.iter().map(|key| key.source).collect();
            let schema = Rc::new(self.schema.select(&ids));
            let mut batches = self.table.read_each(self.slices.to_vec(), schema.clone(), Rc::default());
            while let Some(batch) = batches.try_next().await? {
                batch.map_or(Ok(()), |batch| curve.sample(&batch, &schema, &mut seed))?;
            }
        }
        curve.end_sampling();
        Ok(curve)
    }

    fn sort_held(&mut self) -> Result<Sorted> {
        let (held, keys) = (std::mem::take(&mut self.held), &self.order.keys);
        self.held_bytes = 0;
        match &self.curve {
            Some(curve) => {
                Sorted::new(held, &self.schema, keys, &|columns, row, key| curve.write_key(columns, row, key))
            }
            None => Sorted::by_keys(held, &self.schema, keys),
        }
    }

    async fn emit(&mut self, sorted: &Sorted, rows: usize) -> Result<()> {
        for batch in sorted.batches(0..rows, (sorted.rows() / 8).max(256)) {
            self.draft.writer.write(Lane::Rewritten, &batch?.1).await?;
            self.table.io.pause().await?;
        }
        Ok(())
    }
}
