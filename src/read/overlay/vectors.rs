//! Fetches deletion vectors. A writer puts those of many data files into one file, which is then read in blocks.
//!
//! The first vector that a scan wants of a file is fetched alone, so a lookup pays for no more than its own.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};

use crate::error::Result;
use crate::io::{Io, Reservation, Share};

/// Blocks start at multiples of this.
const BLOCK_STEP: u64 = 256 << 10;
/// A larger vector is worth a request of its own. Blocks overlap by this, so one block has all of a smaller one.
const SMALL_VECTOR_BYTES: u64 = 64 << 10;
const BLOCK_BYTES: usize = (BLOCK_STEP + SMALL_VECTOR_BYTES) as usize;

/// Keeps searches short.
const MOST_FILES: usize = 1024;

/// After this many blocks have been dropped with a single vector taken, the scan's order is not that of the files.
const MOST_WASTED_BLOCKS: usize = 8;

type Fetching = Shared<LocalBoxFuture<'static, Result<Rc<Fetched>>>>;

/// The files of vectors that one scan reads.
#[derive(Default)]
pub struct VectorFiles {
    /// The files that a vector has been taken from.
    seen: RefCell<HashSet<String>>,
    /// Oldest first.
    blocks: RefCell<VecDeque<Block>>,
    wasted_blocks: Cell<usize>,
}

struct Block {
    path: String,
    start: u64,
    fetching: Fetching,
    is_reused: bool,
}

struct Fetched {
    bytes: Bytes,
    held: Reservation,
}

impl Block {
    fn memory_size(&self) -> usize {
        match self.fetching.peek() {
            Some(Ok(fetched)) => fetched.held.bytes(),
            _ => BLOCK_BYTES,
        }
    }
}

impl VectorFiles {
    /// These bytes of a file.
    pub async fn fetch(&self, io: &Io, path: &str, range: Range<u64>) -> Result<Bytes> {
        let length = range.end - range.start;
        let start = range.start - range.start % BLOCK_STEP;
        if length <= SMALL_VECTOR_BYTES
            && let Some(fetching) = self.block(io, path, start)
        {
            let block = fetching.await?;
            let inside = (range.start - start) as usize..(range.end - start) as usize;
            // Otherwise the file is cut short, which the request below reports.
            if inside.end <= block.bytes.len() {
                return Ok(block.bytes.slice(inside));
            }
        }
        io.get_range(path, range).await
    }

    /// The block at `start`, if it is at hand or worth fetching.
    fn block(&self, io: &Io, path: &str, start: u64) -> Option<Fetching> {
        let mut blocks = self.blocks.borrow_mut();
        if let Some(known) = blocks.iter_mut().rev().find(|block| block.start == start && block.path == path) {
            known.is_reused = true;
            return Some(known.fetching.clone());
        }
        if self.note_first_use(path) || self.wasted_blocks.get() >= MOST_WASTED_BLOCKS {
            return None;
        }

        let mut bytes: usize = blocks.iter().map(Block::memory_size).sum();
        while bytes + BLOCK_BYTES > io.share(Share::IdleDeletes) || blocks.len() >= MOST_FILES {
            let oldest = blocks.pop_front_if(|oldest| oldest.fetching.peek().is_some())?;
            bytes -= oldest.memory_size();
            self.wasted_blocks.set(self.wasted_blocks.get() + usize::from(!oldest.is_reused));
        }

        let held = io.try_reserve(BLOCK_BYTES)?;
        let fetching = fetch_block(io.clone(), path.to_owned(), start, held).boxed_local().shared();
        blocks.push_back(Block { path: path.to_owned(), start, fetching: fetching.clone(), is_reused: false });
        Some(fetching)
    }

    fn note_first_use(&self, path: &str) -> bool {
        let mut seen = self.seen.borrow_mut();
        if seen.len() >= MOST_FILES {
            seen.clear();
        }
        seen.insert(path.to_owned())
    }
}

async fn fetch_block(io: Io, path: String, start: u64, mut held: Reservation) -> Result<Rc<Fetched>> {
    let bytes = io.get_range_or_less(&path, start..start.saturating_add(BLOCK_BYTES as u64)).await?;
    held.resize(bytes.len())?;
    Ok(Rc::new(Fetched { bytes, held }))
}
