//! The batches that are being decoded.
//!
//! To give a row, a reader needs a page and the dictionary of every leaf. Where those do not fit in memory together,
//! it reads the row group in stripes of several batches. It decodes some leaves for the whole stripe, one after the
//! other, and closes each at once. For the next stripe it fetches their dictionaries and their current pages again.

use std::collections::VecDeque;
use std::ops::Range;

use super::column::Column;
use super::decode::Leaf;
use super::room::{Claim, Halt, Room};
use super::runs::row_count;
use super::sizing::BYTES_PER_ARRAY;
use crate::error::Code;

/// A batch of which some leaves have been decoded.
pub struct PendingBatch {
    /// Counted from the start of the row group.
    pub positions: Vec<Range<u64>>,
    pub rows: usize,
    /// One place for each column.
    pub leaves: Vec<Option<Leaf>>,
    /// The size of the arrays that the leaves will become.
    array_bytes: usize,
    pub claim: Claim,
}

impl PendingBatch {
    pub fn new(positions: Vec<Range<u64>>, columns: usize, room: &Room) -> PendingBatch {
        PendingBatch {
            rows: row_count(&positions) as usize,
            positions,
            leaves: std::iter::repeat_with(|| None).take(columns).collect(),
            array_bytes: 0,
            claim: room.gauge.claim(columns * BYTES_PER_ARRAY),
        }
    }

    /// The row after its last.
    pub fn end(&self) -> u64 {
        self.positions.last().map_or(0, |range| range.end)
    }

    /// Decodes what the queued pages of a column hold of it, and gives how many bytes that added.
    fn decode(&mut self, place: usize, column: &mut Column, most_bytes: usize) -> Result<usize, Halt> {
        let decoder = &mut column.decoder;
        let is_new = self.leaves[place].is_none();
        let leaf = self.leaves[place].get_or_insert_with(|| decoder.empty_leaf(self.rows));
        let other_arrays = self.array_bytes - decoder.array_bytes(leaf);
        let other_memory = self.claim.bytes() - if is_new { 0 } else { leaf.memory_size() };

        // A single row cannot be split, so only the budget limits it.
        let can_split = self.rows > 1;
        let most_bytes = if can_split { most_bytes.saturating_sub(other_arrays) } else { usize::MAX };
        match decoder.read(&self.positions, column.feed.ready_rows, leaf, most_bytes) {
            Err(error) if can_split && error.code() == Code::Limit => return Err(Halt::TooManyRows(decoder.row())),
            result => result?,
        }

        let added = other_arrays + decoder.array_bytes(leaf) - self.array_bytes;
        self.array_bytes += added;
        self.claim.resize(other_memory + leaf.memory_size());
        Ok(added)
    }
}

/// Batches that follow each other. While all leaves stay open, it is just one.
#[derive(Default)]
pub struct Stripe {
    pub batches: VecDeque<PendingBatch>,
    /// What the striped leaves were expected to take.
    pub planned_bytes: usize,
    /// A batch that grows past this is begun again with fewer rows.
    pub most_batch_bytes: usize,
}

impl Stripe {
    /// The memory of what has been decoded.
    pub fn bytes(&self) -> usize {
        self.batches.iter().map(|batch| batch.claim.bytes()).sum()
    }

    /// The row after the last that a column is decoded for.
    pub fn end_for(&self, column: &Column) -> u64 {
        let last = if column.is_striped { self.batches.back() } else { self.batches.front() };
        last.map_or(0, PendingBatch::end)
    }

    /// Decodes queued rows of the column at `place`, for one batch. Gives how many bytes that added.
    pub fn decode(&mut self, place: usize, column: &mut Column, room: &mut Room) -> Result<usize, Halt> {
        room.make(column.feed.pages.bytes_to_decompress())?;
        let index = self.batches.partition_point(|batch| batch.end() <= column.decoder.row());
        let added = match self.batches[index].decode(place, column, self.most_batch_bytes) {
            // The stripe ends before the batch that is too large.
            Err(Halt::TooManyRows(_)) if index > 0 => {
                self.batches.truncate(index);
                0
            }
            result => result?,
        };
        column.charge_dictionary();

        // It also ends early if its rows are larger than planned.
        let most_bytes = self.planned_bytes + self.planned_bytes / 8;
        while self.batches.len() > 1 && self.bytes() > most_bytes {
            self.batches.pop_back();
        }
        room.make(0)?;
        Ok(added)
    }
}
