//! What sorting and grouping have to work within: a share of the memory budget, and a number of passes.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use arrow_array::{ArrayRef, RecordBatch};

use crate::error::Result;
use crate::expr::Expression;
use crate::io::{Io, Lent, Reservation, Share};
use crate::model::Schema;
use crate::{bail, limits};

/// The memory that one sort or one grouping holds.
pub struct Workspace {
    io: Io,
    share: Share,
    held: Reservation,
    what: &'static str,
}

impl Workspace {
    /// An empty one. `what` names it in errors.
    pub fn new(io: &Io, share: Share, what: &'static str) -> Workspace {
        Workspace { io: io.clone(), share, held: io.reservation(what), what }
    }

    /// The bytes that it may hold when the call is alone.
    pub fn capacity(&self) -> usize {
        self.io.share(self.share)
    }

    /// Whether `bytes` are so many that some of the work should be left to another pass.
    pub fn overflows(&self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.held.bytes());
        let is_in_the_way = more > 0 && bytes > self.io.fair_share(self.share) && self.io.is_crowded(more);
        bytes > self.capacity() || is_in_the_way
    }

    /// Charges the budget with `bytes` in all, and waits while other calls hold the room.
    pub async fn hold(&mut self, bytes: usize) -> Result<()> {
        self.io.resize(&mut self.held, bytes, self.what).await
    }
}

/// Waits for a consumer, and gives `state` back unless the consumer paused while another call needed its memory.
pub async fn lending<T: 'static>(io: &Io, state: Option<T>, emitting: impl Future<Output = ()>) -> Option<T> {
    /// Making the state again takes a pass, so a consumer that is merely slow keeps it.
    const GRACE_MS: i64 = 1000;

    let slot = Rc::new(Cell::new(state));
    let lent = slot.clone();
    let loan = io.lend(Lent::Decoder, Box::new(move || drop(lent.take())));
    loan.set_idle_after(io, GRACE_MS);
    emitting.await;
    slot.take()
}

/// Counts how many times over one query has read its rows. Clones share the count.
#[derive(Clone, Default)]
pub struct Passes(Rc<Cell<f64>>);

impl Passes {
    /// Adds a pass, or a part of one.
    pub fn add(&self, passes: f64) -> Result<()> {
        self.0.set(self.0.get() + passes);
        self.expect(0.0)
    }

    /// Fails at once if `more` passes would be too many.
    pub fn expect(&self, more: f64) -> Result<()> {
        if self.0.get() + more > f64::from(limits::QUERY_PASSES) {
            bail!(
                Limit,
                "sorting or grouping these rows within the memory budget takes more than {} passes over them. Add a \
                 filter or a limit, ask for fewer columns, or raise the budget with configure({{ memoryBudget }})",
                limits::QUERY_PASSES
            );
        }
        Ok(())
    }
}

/// A batch in pieces, each of which is handled in a moment and in little memory.
pub struct Pieces<'a> {
    io: &'a Io,
    batch: RecordBatch,
    piece_rows: usize,
    next_row: usize,
}

impl<'a> Pieces<'a> {
    /// For a caller who makes `columns` arrays or parts of a key from each piece.
    pub fn new(io: &'a Io, batch: RecordBatch, columns: usize) -> Pieces<'a> {
        /// A cell's rank and its words.
        const BYTES_PER_CELL: usize = 32;
        const MOST_BYTES: usize = 512 << 10;
        const MOST_ROWS: usize = 4096;

        let bytes = io.share(Share::Batch).min(MOST_BYTES);
        let piece_rows = (bytes / BYTES_PER_CELL / columns.max(1)).clamp(1, MOST_ROWS);
        Pieces { io, batch, piece_rows, next_row: 0 }
    }

    /// Gives the event loop a turn between two pieces, but not before the first: whatever made the batch has had its
    /// own turns, and a reader that is kept waiting loses its decoder to other calls.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let first = self.next_row;
        let rows = self.piece_rows.min(self.batch.num_rows() - first);
        if rows == 0 {
            return Ok(None);
        }
        if first > 0 {
            self.io.pause().await?;
        }
        self.next_row += rows;
        Ok(Some(self.batch.slice(first, rows)))
    }
}

/// An array for each expression. It fails if they are together too large for the budget.
pub fn evaluate(io: &Io, expressions: &[&Expression], batch: &RecordBatch, schema: &Schema) -> Result<Vec<ArrayRef>> {
    let mut held = io.reservation("the values of a query's expressions");
    let mut columns_seen = HashSet::new();
    let mut arrays = Vec::new();
    for expression in expressions {
        let array = expression.to_array(batch, schema)?;
        // The batch has paid for each column once. One that is repeated will be copied.
        if expression.as_column().is_none_or(|id| !columns_seen.insert(id)) {
            held.grow(array.to_data().get_slice_memory_size()?)?;
        }
        arrays.push(array);
    }
    Ok(arrays)
}
