//! The pages of one column chunk that wait for its decoder, which cannot wait for them.

use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use parquet::column::page::Page;

use super::page::Header;
use super::room::Gauge;
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::Result;

pub enum Queued {
    /// Stands for pages that were not fetched, with this many rows.
    Skipped(u64),
    /// With the number of its rows, if it holds only whole ones.
    Stored(Header, Bytes, Option<u64>),
    Decompressed(Page),
}

/// What became of the data pages that were fetched.
#[derive(Clone, Copy, Default)]
pub struct PageCounts {
    pub decoded: u64,
    pub skipped: u64,
}

/// What is known of the next page without decompressing it.
pub enum NextPage {
    /// It holds exactly this many whole rows.
    Rows(u64),
    /// It is a dictionary, or it holds lists, whose rows may cross pages.
    Unknown,
    /// The column has no more pages.
    End,
}

/// A queue that a feed fills and a decoder empties. Clones share it.
#[derive(Clone)]
pub struct Pages(Rc<RefCell<Queue>>);

struct Queue {
    pages: VecDeque<Queued>,
    codec: Codec,
    gauge: Gauge,
    /// No more pages will come.
    complete: bool,
    counts: PageCounts,
}

impl Pages {
    /// Decompressed data pages count in `gauge`.
    pub fn new(codec: Codec, gauge: Gauge) -> Pages {
        let queue = Queue { pages: VecDeque::new(), codec, gauge, complete: false, counts: PageCounts::default() };
        Pages(Rc::new(RefCell::new(queue)))
    }

    pub fn push(&self, page: Queued) {
        self.queue().pages.push_back(page);
    }

    /// No more pages will come.
    pub fn complete(&self) {
        self.queue().complete = true;
    }

    /// Drops the pages, to start over.
    pub fn clear(&self) {
        let mut queue = self.queue();
        queue.pages.clear();
        queue.complete = false;
    }

    /// What decompressing the queued pages would take.
    pub fn bytes_to_decompress(&self) -> usize {
        let bytes_of = |page: &Queued| match page {
            Queued::Stored(header, ..) => header.decoded_bytes,
            _ => 0,
        };
        self.queue().pages.iter().map(bytes_of).fold(0, usize::saturating_add)
    }

    /// The counts since this was last called.
    pub fn take_counts(&self) -> PageCounts {
        std::mem::take(&mut self.queue().counts)
    }

    /// A page of this chunk.
    pub fn decompress(&self, header: &Header, body: Bytes) -> Result<Page> {
        let queue = self.queue();
        header.decompress(body, queue.codec, &queue.gauge)
    }

    /// Looks at the next page.
    pub fn peek(&self) -> NextPage {
        let queue = self.queue();
        match queue.pages.front() {
            Some(Queued::Skipped(rows) | Queued::Stored(_, _, Some(rows))) => NextPage::Rows(*rows),
            None if queue.complete => NextPage::End,
            _ => NextPage::Unknown,
        }
    }

    /// The next page, decompressed.
    pub fn take(&self) -> Result<Page> {
        let next = self.queue().pages.pop_front();
        let page = match next {
            Some(Queued::Stored(header, body, _)) => self.decompress(&header, body)?,
            Some(Queued::Decompressed(page)) => page,
            None if self.queue().complete => bail!(Corrupt, "a row group has fewer rows than the footer says"),
            _ => bail!(Corrupt, "a column's pages do not hold the rows that their headers count"),
        };
        self.queue().counts.decoded += u64::from(page.is_data_page());
        Ok(page)
    }

    /// Drops the next page.
    pub fn skip(&self) {
        let mut queue = self.queue();
        if let Some(Queued::Stored(..)) = queue.pages.pop_front() {
            queue.counts.skipped += 1;
        }
    }

    fn queue(&self) -> RefMut<'_, Queue> {
        self.0.borrow_mut()
    }
}
