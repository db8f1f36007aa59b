//! Rows in order, within the memory budget and without writing anything.
//!
//! Every row has a key that ends in something of the row's own, so the order is total and is the same each time. A
//! pass hands its input to a `sorter`, which keeps the first rows after some [`Place`], as many as are wanted or as fit.
//! The next pass, like the next page, starts where that one ended. `table_rows` is the input that reads a table, by the
//! `candidates` that may hold the first rows.

mod candidates;
mod sorter;
mod table_rows;

use arrow_array::RecordBatch;
use async_trait::async_trait;

pub use sorter::Sorter;
pub use table_rows::TableRows;

use super::keys::{KeyPart, Keys};
use super::workspace::lending;
use crate::error::Result;
use crate::io::Io;
use crate::read::{Emitter, Stream, generate};

/// A point between two rows of an order. The default one is before them all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// That of the row before it.
    pub key: Vec<u64>,
    /// How many rows with just that key are before it.
    pub ties: u64,
}

impl Place {
    /// Moves past the first `rows` of some keys, which follow it in order.
    fn advance(&mut self, keys: &Keys, rows: usize) {
        let Some(last) = rows.checked_sub(1).map(|row| keys.get(row)) else { return };
        if self.key != last {
            *self = Place { key: last.to_vec(), ties: 0 };
        }
        let ties = (0..rows).rev().take_while(|row| keys.get(*row) == last).count();
        self.ties = self.ties.saturating_add(ties as u64);
    }
}

/// Which rows of an order are wanted.
#[derive(Clone, Default)]
pub struct Extent {
    pub after: Place,
    /// How many rows to skip there.
    pub offset: u64,
    pub limit: Option<u64>,
    /// Whether to find out if another row follows them.
    pub looks_ahead: bool,
}

/// Rows that can be read again and again.
#[async_trait(?Send)]
pub trait SortInput {
    /// The columns of a row's key.
    fn key_parts(&self) -> Vec<KeyPart>;

    /// Gives the sorter every row that it may keep. Rows with equal keys come in the same order each time.
    async fn feed(&self, sorter: &mut Sorter) -> Result<()>;
}

/// The wanted rows, in order.
pub fn sorted(io: &Io, input: Box<dyn SortInput>, extent: Extent) -> Stream<RecordBatch> {
    let io = io.clone();
    generate(|out| async move { emit_sorted(&io, &*input, extent, &out).await.map(drop) })
}

/// Emits the wanted rows in order. If the extent looks ahead and a row follows them, it gives the place before that.
pub async fn emit_sorted(
    io: &Io,
    input: &dyn SortInput,
    extent: Extent,
    out: &Emitter<RecordBatch>,
) -> Result<Option<Place>> {
    let Extent { after: mut place, mut offset, limit, looks_ahead } = extent;
    let mut limit = limit.unwrap_or(u64::MAX);

    'passes: while limit > 0 || looks_ahead {
        let mut sorter = Sorter::new(io, input.key_parts(), &place, offset, limit.saturating_add(looks_ahead.into()));
        input.feed(&mut sorter).await?;
        offset = sorter.offset();

        while let Some(run) = sorter.next_run(offset.saturating_add(limit).saturating_add(1))? {
            let rows = run.batch.num_rows() as u64;
            let skipped = offset.min(rows);
            let taken = limit.min(rows - skipped);
            offset -= skipped;
            limit -= taken;
            place.advance(&run.keys, (skipped + taken) as usize);

            let emit_run = async {
                if taken > 0 {
                    out.emit(run.batch.slice(skipped as usize, taken as usize)).await;
                }
            };
            let is_complete = skipped + taken < rows;
            let is_last = sorter.is_drained() && sorter.threshold().is_none();
            let kept = lending(io, (!is_complete && !sorter.is_drained()).then_some(sorter), emit_run).await;
            io.pause().await?;

            match kept {
                _ if is_complete => return Ok(looks_ahead.then_some(place)),
                _ if is_last => return Ok(None),
                Some(kept) => sorter = kept,
                None => continue 'passes,
            }
        }
        break;
    }
    Ok(None)
}
