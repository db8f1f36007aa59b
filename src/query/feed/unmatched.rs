//! Finds the rows on each side of a commit that have no copy on the other.
//!
//! A writer copies rows in their order, so the two sides are read in step, and a row is held, as its hash, only until
//! its copy comes. Memory then follows the size of the change. Where the rows that wait do not fit, each pass over the
//! two sides takes a range of the hashes.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::side::Side;
use crate::error::{Code, Result};
use crate::io::{Io, Share};
use crate::read::{RowHasher, Stream};

/// What a row that waits takes, with its part of the tree.
const ENTRY_BYTES: usize = 48;

/// The rows that are compared between two looks at the memory and the clock.
const STEP_ROWS: u64 = 1024;

const REMOVED: usize = 0;
const ADDED: usize = 1;

/// The numbers of the rows on each side that have no copy on the other.
#[derive(Default)]
pub struct Unmatched {
    pub removed: RoaringTreemap,
    pub added: RoaringTreemap,
}

/// Compares the rows of one commit.
pub struct Comparison<'a> {
    pub io: &'a Io,
    pub hasher: &'a RowHasher,
    pub removed: &'a Side,
    pub added: &'a Side,
    /// The fields that are compared.
    pub ids: &'a [i32],
}

/// How the two sides are read.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    InStep,
    /// Only one side's pages are in memory at a time.
    RemovedFirst,
}

impl Comparison<'_> {
    /// The rows that were not just copied.
    pub async fn unmatched(&self) -> Result<Unmatched> {
        match self.in_passes(Order::InStep).await {
            Err(error) if error.code() == Code::Limit => self.in_passes(Order::RemovedFirst).await,
            found => found,
        }
    }

    async fn in_passes(&self, order: Order) -> Result<Unmatched> {
        let mut unmatched = Unmatched::default();
        let mut held = self.io.reservation("comparing a commit's rows");
        let mut next_hash = Some(0);
        while let Some(low) = next_hash {
            let mut pass = Pass::new(self.io, low);
            let mut sides = [Reader::new(self.removed), Reader::new(self.added)];
            let mut steps = 0u64;
            while let Some(side) = next_side(&sides, order) {
                let Some(hash) = sides[side].hashes.next() else {
                    sides[side].refill(self).await?;
                    continue;
                };
                let row = sides[side].rows_read;
                sides[side].rows_read += 1;
                if let Some(original) = pass.cancel_or_keep(hash, side, row) {
                    sides[side].last_match = row;
                    sides[1 - side].last_match = original;
                }

                steps += 1;
                if steps.is_multiple_of(STEP_ROWS) {
                    held.resize(pass.waiting.len() * ENTRY_BYTES + unmatched.memory_size())?;
                    self.io.pace(64 * STEP_ROWS as usize).await?;
                }
            }

            for entry in pass.waiting {
                self.io.pace(64).await?;
                let rows = if entry.side() == REMOVED { &mut unmatched.removed } else { &mut unmatched.added };
                rows.insert(entry.row());
            }
            next_hash = pass.high.checked_add(1);
        }
        Ok(unmatched)
    }
}

impl Unmatched {
    fn memory_size(&self) -> usize {
        self.removed.serialized_size() + self.added.serialized_size()
    }
}

/// The side that has moved less since the last rows that matched. `None` once both have ended.
fn next_side(sides: &[Reader; 2], order: Order) -> Option<usize> {
    let moved = |side: usize| sides[side].rows_read - sides[side].last_match;
    match (sides[REMOVED].batches.is_some(), sides[ADDED].batches.is_some()) {
        (true, true) if order == Order::InStep && moved(ADDED) < moved(REMOVED) => Some(ADDED),
        (true, _) => Some(REMOVED),
        (false, true) => Some(ADDED),
        (false, false) => None,
    }
}

/// The hashes of one side's rows.
struct Reader {
    /// `None` after the last.
    batches: Option<Stream<RecordBatch>>,
    /// What is left of the current batch.
    hashes: std::vec::IntoIter<u128>,
    rows_read: u64,
    /// The number of the row that matched last.
    last_match: u64,
}

impl Reader {
    fn new(side: &Side) -> Reader {
        Reader { batches: Some(side.batches()), hashes: Vec::new().into_iter(), rows_read: 0, last_match: 0 }
    }

    async fn refill(&mut self, comparison: &Comparison<'_>) -> Result<()> {
        let Comparison { io, hasher, removed, ids, .. } = comparison;
        let Some(batches) = &mut self.batches else { return Ok(()) };
        match batches.try_next().await? {
            Some(batch) => self.hashes = hasher.hash_rows(io, &batch, removed.schema(), ids).await?.into_iter(),
            None => self.batches = None,
        }
        Ok(())
    }
}

/// A row that waits for its copy. They are ordered by hash, which is in halves because a `u128` would be padded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    high: u64,
    low: u64,
    /// Twice its number, plus its side.
    place: u64,
}

impl Entry {
    fn new(hash: u128, side: usize, row: u64) -> Entry {
        Entry { high: (hash >> 64) as u64, low: hash as u64, place: 2 * row + side as u64 }
    }

    /// Sorts before every other entry of this hash.
    fn first_of(hash: u128) -> Entry {
        Entry::new(hash, 0, 0)
    }

    fn hash(&self) -> u128 {
        u128::from(self.high) << 64 | u128::from(self.low)
    }

    fn side(&self) -> usize {
        (self.place % 2) as usize
    }

    fn row(&self) -> u64 {
        self.place / 2
    }
}

/// The rows that wait, of those whose hashes lie in one range. Those of one hash are all of one side.
struct Pass {
    low: u128,
    high: u128,
    waiting: BTreeSet<Entry>,
    /// When this many wait, the range loses its upper half.
    capacity: usize,
}

impl Pass {
    fn new(io: &Io, low: u128) -> Pass {
        let capacity = (io.share(Share::ChangeHashes) / ENTRY_BYTES).max(1024);
        Pass { low, high: u128::MAX, waiting: BTreeSet::new(), capacity }
    }

    /// Gives the number of the row on the other side that this one cancels, if one waits.
    fn cancel_or_keep(&mut self, hash: u128, side: usize, row: u64) -> Option<u64> {
        if hash < self.low || hash > self.high {
            return None;
        }
        let found = self.waiting.range(Entry::first_of(hash)..).next().copied();
        if let Some(original) = found.filter(|found| found.hash() == hash && found.side() != side) {
            self.waiting.remove(&original);
            return Some(original.row());
        }

        self.waiting.insert(Entry::new(hash, side, row));
        if self.waiting.len() >= self.capacity {
            self.halve();
        }
        None
    }

    fn halve(&mut self) {
        let hash_at = |index: usize| self.waiting.iter().nth(index).map_or(0, Entry::hash);
        // The least hash always stays, so that every pass makes progress.
        self.high = hash_at(self.waiting.len() / 2).saturating_sub(1).max(hash_at(0));
        while self.waiting.last().is_some_and(|last| last.hash() > self.high) {
            self.waiting.pop_last();
        }
        // Equal rows cannot be parted.
        self.capacity = self.capacity.max(self.waiting.len() + self.waiting.len() / 4);
    }
}
