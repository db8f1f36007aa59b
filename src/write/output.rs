//! The rows bound for one series of files: those that wait, and the file that is open.

use std::collections::VecDeque;

use arrow_array::RecordBatch;

use super::gather::concat;
use super::order::{SORT_BYTES_PER_ROW, Sorted};
use super::sink::batch_overhead;
use super::{FileRole, FileStamp, Layout, ParquetSink, batch_bytes};
use crate::error::Result;
use crate::io::Io;
use crate::model::Value;

/// A batch costs memory for each of its arrays. It is small if its rows take less than this many times as much.
const SMALL_BATCH_FACTOR: usize = 4;

/// Small batches are joined once there are so many, or once their arrays cost so much.
const SMALL_BATCHES: usize = 16;
const SMALL_BATCH_OVERHEAD: usize = 256 << 10;

const SORTED_BATCH_ROWS: usize = 8192;
const SORTED_BATCH_BYTES: usize = 2 << 20;

struct Waiting {
    batch: RecordBatch,
    bytes: usize,
}

/// A file that takes more row groups.
pub struct OpenFile {
    pub stamp: Box<dyn FileStamp>,
    pub sink: ParquetSink,
    /// Whether its rows so far are in the layout's order.
    pub sorted: bool,
}

/// The rows of one kind and one partition.
#[derive(Default)]
pub struct Output {
    pub partition: Vec<Value>,
    pub role: FileRole,
    pub file: Option<OpenFile>,
    /// For a successor; see [`WrittenFile::rows_inserted`](super::WrittenFile::rows_inserted).
    pub rows_inserted: u64,
    pub rows_updated: u64,
    waiting: VecDeque<Waiting>,
    pub waiting_bytes: usize,
    pub waiting_rows: usize,
    /// What a batch takes beside its rows.
    batch_overhead: usize,
    /// The sort key of the last row that was written.
    last_key: Vec<u8>,
}

impl Output {
    /// Its files will all have this partition and this role.
    pub fn new(partition: Vec<Value>, role: FileRole) -> Output {
        Output { partition, role, ..Output::default() }
    }

    /// Whether all its rows go to one file, which takes the place of a slice.
    pub fn is_successor(&self) -> bool {
        matches!(self.role, FileRole::Successor(_))
    }

    /// The memory that the waiting rows take, or will while they are sorted.
    pub fn memory_size(&self, sorts: bool) -> usize {
        if sorts { 2 * self.waiting_bytes + SORT_BYTES_PER_ROW * self.waiting_rows } else { self.waiting_bytes }
    }

    /// Adds rows to those that wait.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            if self.batch_overhead == 0 {
                self.batch_overhead = batch_overhead(&batch);
            }
            self.append(batch);
            self.join_small_batches()?;
        }
        Ok(())
    }

    fn append(&mut self, batch: RecordBatch) {
        let bytes = batch_bytes(&batch);
        self.waiting_bytes += bytes;
        self.waiting_rows += batch.num_rows();
        self.waiting.push_back(Waiting { batch, bytes });
    }

    fn join_small_batches(&mut self) -> Result<()> {
        let is_small = |waiting: &&Waiting| waiting.bytes < (SMALL_BATCH_FACTOR + 1) * self.batch_overhead;
        let count = self.waiting.iter().rev().take_while(is_small).count();
        if count < 2 || (count < SMALL_BATCHES && count * self.batch_overhead < SMALL_BATCH_OVERHEAD) {
            return Ok(());
        }

        let mut batches = Vec::with_capacity(count);
        for Waiting { batch, bytes } in self.waiting.drain(self.waiting.len() - count..) {
            self.waiting_bytes -= bytes;
            self.waiting_rows -= batch.num_rows();
            batches.push(batch);
        }
        self.append(concat(&batches)?);
        Ok(())
    }

    /// The first rows that wait: about `room` bytes of them, and one at least.
    pub fn take(&mut self, mut room: usize) -> Vec<RecordBatch> {
        let mut taken = Vec::new();
        while room > 0
            && let Some(Waiting { mut batch, mut bytes }) = self.waiting.pop_front()
        {
            let all_rows = batch.num_rows();
            let rows = (all_rows as u64 * room.min(bytes) as u64).div_ceil(bytes.max(1) as u64).max(1) as usize;
            if rows < all_rows {
                let share = (bytes as u64 * rows as u64 / all_rows as u64) as usize;
                self.waiting.push_front(Waiting { batch: batch.slice(rows, all_rows - rows), bytes: bytes - share });
                batch = batch.slice(0, rows);
                bytes = share;
                room = 0;
            }

            room = room.saturating_sub(bytes);
            self.waiting_bytes -= bytes;
            self.waiting_rows -= batch.num_rows();
            taken.push(batch);
        }
        taken
    }

    /// Sorts the waiting rows. The open file stays sorted only if they follow its own.
    pub async fn sort(&mut self, io: &Io, layout: &Layout) -> Result<()> {
        let batch_rows =
            (SORTED_BATCH_BYTES as u64 * self.waiting_rows as u64 / self.waiting_bytes.max(1) as u64) as usize;
        let sorted = Sorted::by_keys(io, self.take(usize::MAX), &layout.schema, &layout.sort).await?;
        let Some(last) = sorted.rows().checked_sub(1) else { return Ok(()) };
        if let Some(file) = &mut self.file {
            file.sorted &= self.last_key.as_slice() <= sorted.key(0);
        }
        self.last_key = sorted.key(last).to_vec();
        for batch in sorted.batches(0..sorted.rows(), batch_rows.min(SORTED_BATCH_ROWS)) {
            self.push(batch?)?;
            io.pause().await?;
        }
        Ok(())
    }
}
