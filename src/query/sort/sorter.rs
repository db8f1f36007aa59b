//! One pass of a sort: keeps the first rows after a place, as many as are wanted or as fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow_array::{Array, ArrayRef, RecordBatch};

use super::Place;
use crate::error::Result;
use crate::io::{Io, Share};
use crate::model::gather::Picks;
use crate::query::keys::{KeyPart, Keys};
use crate::query::workspace::Workspace;

/// A merge gives runs of at most this many rows, and of about this part of the workspace.
const RUN_ROWS: u64 = 4096;
const RUN_DIVISOR: usize = 12;

/// What an array takes beside its values.
const ARRAY_OVERHEAD: usize = 200;

/// Rows in order, with their keys.
pub struct Run {
    pub batch: RecordBatch,
    pub keys: Keys,
}

/// Runs in the order of their arrival, which decides between equal keys.
#[derive(Default)]
struct Runs {
    batches: Vec<RecordBatch>,
    keys: Vec<Keys>,
    /// The mean size of each one's rows.
    row_bytes: Vec<usize>,
    /// How many of each one's rows have been merged, and how many in all.
    merged: Vec<usize>,
    merged_rows: u64,
    rows: u64,
    bytes: usize,
}

/// The next row of a run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head<'a> {
    key: &'a [u64],
    run: usize,
}

impl Runs {
    fn push(&mut self, Run { batch, keys }: Run) {
        let bytes = batch.columns().iter().map(Array::get_buffer_memory_size).sum::<usize>() + keys.memory_size();
        self.rows += keys.len() as u64;
        self.bytes += bytes + ARRAY_OVERHEAD * batch.num_columns();
        self.row_bytes.push(bytes / keys.len());
        self.merged.push(0);
        self.batches.push(batch);
        self.keys.push(keys);
    }

    /// Copies out the first rows that have not been merged yet: up to `most_rows`, and about `most_bytes`.
    fn merge_next(&mut self, most_rows: u64, most_bytes: usize) -> Result<Option<Run>> {
        let head = |run: usize, row: usize| {
            let keys = &self.keys[run];
            (row < keys.len()).then(|| Reverse(Head { key: keys.get(row), run }))
        };
        let mut heads = BinaryHeap::new();
        for (run, row) in self.merged.iter().enumerate() {
            head(run, *row).into_iter().for_each(|first| heads.push(first));
        }

        let mut picks = Picks::default();
        let mut keys = Keys::default();
        let mut bytes = 0;
        while (picks.rows() as u64) < most_rows.min(RUN_ROWS)
            && bytes <= most_bytes
            && let Some(Reverse(Head { key, run })) = heads.pop()
        {
            picks.push(run, self.merged[run]);
            keys.push(key);
            bytes += self.row_bytes[run];
            self.merged[run] += 1;
            head(run, self.merged[run]).into_iter().for_each(|next| heads.push(next));
        }

        if picks.rows() == 0 {
            return Ok(None);
        }
        self.merged_rows += picks.rows() as u64;
        Ok(Some(Run { batch: picks.gather(&self.batches)?, keys }))
    }

    fn last_key(&self) -> Option<&[u64]> {
        self.keys.last().map(|keys| keys.get(keys.len() - 1))
    }
}

/// Collects the rows of one pass.
pub struct Sorter {
    io: Io,
    parts: Vec<KeyPart>,
    /// Its ties count down as those rows come by.
    after: Place,
    offset: u64,
    limit: u64,
    runs: Runs,
    threshold: Option<Vec<u64>>,
    workspace: Workspace,
}

impl Sorter {
    /// For the first `offset + limit` rows after a place. It keeps the rows of the offset too.
    pub(super) fn new(io: &Io, parts: Vec<KeyPart>, after: &Place, offset: u64, limit: u64) -> Sorter {
        Sorter {
            io: io.clone(),
            parts,
            after: after.clone(),
            offset,
            limit,
            runs: Runs::default(),
            threshold: None,
            workspace: Workspace::new(io, Share::Sort, "the rows of a sort"),
        }
    }

    /// No row with a lesser key is wanted. It is empty at the start of the order.
    pub(super) fn start(&self) -> &[u64] {
        &self.after.key
    }

    /// The key of the last row that is kept, once there is no use or no room for rows after it.
    pub(super) fn threshold(&self) -> Option<&[u64]> {
        self.threshold.as_deref()
    }

    /// Whether a row with this key, or a greater one, comes too late.
    pub(super) fn excludes(&self, key: &[u64]) -> bool {
        self.threshold().is_some_and(|threshold| key >= threshold)
    }

    /// How many of the rows that it keeps are only to be skipped.
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// How many rows it would keep, given room.
    pub(super) fn wanted(&self) -> u64 {
        self.offset.saturating_add(self.limit)
    }

    /// How many rows it holds.
    pub(super) fn rows(&self) -> u64 {
        self.runs.rows
    }

    /// The bytes that it may hold.
    pub(super) fn capacity(&self) -> usize {
        self.workspace.capacity()
    }

    /// About how many rows like those that it holds would fill it.
    pub(super) fn rows_that_fit(&self) -> f64 {
        self.runs.rows.max(1) as f64 * self.capacity() as f64 / self.runs.bytes.max(1) as f64
    }

    /// Counts rows towards the offset without seeing them, if it can. They must be before all that are still to come.
    pub(super) fn try_skip(&mut self, rows: u64) -> bool {
        // One row of the offset is always left to come by, so that the place after the offset is known.
        let may_skip = self.runs.rows == 0 && rows < self.offset;
        if may_skip {
            self.offset -= rows;
        }
        may_skip
    }

    /// Takes in a few thousand rows, with an array for each part of their keys. Gives whether the last row came too
    /// late, after which an input that is in order can stop.
    pub async fn add(&mut self, batch: RecordBatch, key_arrays: &[ArrayRef]) -> Result<bool> {
        let Some(last_row) = batch.num_rows().checked_sub(1) else { return Ok(false) };
        let keys = Keys::encode(&self.parts, key_arrays, batch.num_rows())?;

        let mut order: Vec<(&[u64], usize)> = Vec::new();
        for row in 0..=last_row {
            let key = keys.get(row);
            if !self.excludes(key) && !self.is_before_start(key) {
                order.push((key, row));
            }
        }
        order.sort_unstable();
        order.truncate(usize::try_from(self.wanted()).unwrap_or(usize::MAX));

        if !order.is_empty() {
            let mut picks = Picks::default();
            let mut kept = Keys::default();
            for (key, row) in order {
                picks.push(0, row);
                kept.push(key);
            }
            self.runs.push(Run { batch: picks.copy(&[batch])?, keys: kept });
            self.make_room().await?;
        }
        self.io.pace(keys.memory_size()).await?;
        Ok(self.excludes(keys.get(last_row)))
    }

    /// Brings the threshold up to date with all the rows that have been added.
    pub(super) async fn settle(&mut self) -> Result<()> {
        if self.runs.rows > self.wanted() { self.keep_first(usize::MAX).await } else { Ok(()) }
    }

    /// Once all rows have been added: the next of those that it holds, in order, and `most_rows` at most.
    pub(super) fn next_run(&mut self, most_rows: u64) -> Result<Option<Run>> {
        self.runs.merge_next(most_rows, self.capacity() / RUN_DIVISOR)
    }

    /// Whether [`Sorter::next_run`] has given every row.
    pub(super) fn is_drained(&self) -> bool {
        self.runs.merged_rows == self.runs.rows
    }

    fn is_before_start(&mut self, key: &[u64]) -> bool {
        let is_tie = self.after.ties > 0 && key == self.start();
        self.after.ties -= u64::from(is_tie);
        is_tie || key < self.start()
    }

    async fn make_room(&mut self) -> Result<()> {
        // Once there is a threshold, merging for each new row would cost more than a better one saves.
        let enough = if self.threshold.is_some() { self.wanted().saturating_mul(2) } else { self.wanted() };
        if self.workspace.overflows(self.runs.bytes) {
            self.keep_first(self.runs.bytes / 3 * 2).await?;
        } else if self.runs.rows >= enough {
            self.keep_first(usize::MAX).await?;
        }
        self.workspace.hold(self.runs.bytes).await
    }

    /// Drops the rows after those that are wanted, or after about `most_bytes`.
    async fn keep_first(&mut self, most_bytes: usize) -> Result<()> {
        let wanted = self.wanted();
        let mut kept = Runs::default();
        let run_bytes = self.capacity().min(most_bytes) / RUN_DIVISOR;
        while kept.bytes < most_bytes
            && let Some(run) = self.runs.merge_next(wanted - kept.rows, run_bytes)?
        {
            let bytes_before = kept.bytes;
            kept.push(run);
            self.workspace.hold(self.runs.bytes + kept.bytes).await?;
            self.io.pace(kept.bytes - bytes_before).await?;
        }

        if kept.rows < self.runs.rows || kept.rows == wanted {
            self.threshold = kept.last_key().map(<[u64]>::to_vec);
        }
        self.runs = kept;
        self.workspace.hold(self.runs.bytes).await
    }
}
