//! One column chunk, fed to the decoder. The decoder cannot wait, so before each batch the feed
//! queues every page that the batch's rows lie in.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use futures::future::{LocalBoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, poll};
use parquet::basic::Type as Physical;
use parquet::column::page::Page;

use super::decode::Hybrid;
use super::page::{self, Header, Kind, Sections, damaged};
use super::{FileScan, Held};
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::Result;

/// Bytes that are requested together.
#[derive(Clone)]
pub struct Window {
    pub bytes: Range<u64>,
    /// After skipped pages, the row that its first page starts at.
    pub resumes_at: Option<u64>,
}

impl Window {
    /// In bytes.
    pub fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

enum Queued {
    /// Stands for pages that were not fetched, with this many rows.
    Skipped(u64),
    Stored(Header, Bytes),
    Decompressed(Page),
}

struct Queue {
    pages: VecDeque<Queued>,
    codec: Codec,
    repeated: bool,
    /// No more pages will come.
    complete: bool,
    counts: PageCounts,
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

/// The decoder's end of a feed.
#[derive(Clone)]
pub struct Pages(Rc<RefCell<Queue>>);

/// Fetches a column chunk's windows, and cuts them into pages.
pub struct Feed {
    pub pages: Pages,
    windows: VecDeque<Window>,
    /// The request for the first of `windows`.
    coming: Option<MaybeDone<LocalBoxFuture<'static, Result<Bytes>>>>,
    unparsed: Bytes,
    /// Rows that start in the pages queued so far.
    rows: u64,
    max_repetition: i16,
    holds_bytes: bool,
    dictionary_bytes: usize,
    largest_page: usize,
    /// The longest string of the dictionary.
    pub longest_entry: usize,
}

impl Feed {
    /// For a leaf of a row group, of which `windows` are wanted.
    pub fn new(scan: &FileScan, group: usize, leaf: usize, windows: Vec<Window>) -> Result<Feed> {
        let chunk = scan.file.footer.chunk(group, leaf);
        if chunk.file_path().is_some() {
            bail!(Unsupported, "Parquet columns that are stored in another file are not supported");
        }
        let max_repetition = chunk.column_descr().max_rep_level();
        let queue = Queue {
            pages: VecDeque::new(),
            codec: page::codec(chunk.compression_codec())?,
            repeated: max_repetition > 0,
            complete: false,
            counts: PageCounts::default(),
        };
        let mut feed = Feed {
            pages: Pages(Rc::new(RefCell::new(queue))),
            windows: windows.into(),
            coming: None,
            unparsed: Bytes::new(),
            rows: 0,
            max_repetition,
            holds_bytes: chunk.column_type() == Physical::BYTE_ARRAY,
            dictionary_bytes: 0,
            largest_page: 0,
            longest_entry: 0,
        };
        feed.note_what_follows()?;
        Ok(feed)
    }

    /// What the decoder may hold for this column, beside the batch.
    pub fn decoder_bytes(&self) -> usize {
        self.dictionary_bytes.saturating_add(self.largest_page)
    }

    /// The counts since this was last called.
    pub fn take_page_counts(&self) -> PageCounts {
        std::mem::take(&mut self.pages.queue().counts)
    }

    /// Queues the pages of the rows before `end`. `room` is what all columns may yet decompress to do so.
    pub async fn fill(&mut self, scan: &FileScan, held: &Held, end: u64, room: &Cell<usize>) -> Result<()> {
        // A repeated value ends only where the next one starts.
        while self.rows < end + u64::from(self.max_repetition > 0) && !self.pages.queue().complete {
            let header = Header::parse(&self.unparsed);
            let needed = header.map_or(self.unparsed.len(), |header| header.stored_bytes.max(header.decoded_bytes));
            if needed > room.get() {
                bail!(
                    Limit,
                    "a Parquet page of {needed} bytes does not fit the memory budget. Read fewer columns, or raise \
                     it with configure({{ memoryBudget }})"
                );
            }
            match header.filter(|header| header.length + header.stored_bytes <= self.unparsed.len()) {
                Some(header) => {
                    let body = self.unparsed.split_to(header.length + header.stored_bytes).split_off(header.length);
                    self.queue(header, body)?;
                    if let Some(Queued::Decompressed(_)) = self.pages.queue().pages.back() {
                        room.set(room.get() - needed);
                    }
                    self.note_what_follows()?;
                }
                None => {
                    let more = self.next_window(scan, held).await?;
                    self.unparsed =
                        if self.unparsed.is_empty() { more } else { [&self.unparsed[..], &more].concat().into() };
                }
            }
        }
        if !scan.query.may_stop_early {
            self.request(scan, held).await;
        }
        Ok(())
    }

    /// Starts to fetch the next window.
    async fn request(&mut self, scan: &FileScan, held: &Held) {
        if let (None, Some(window)) = (&self.coming, self.windows.front()) {
            let io = scan.io.clone();
            let file = scan.file.clone();
            let range = window.bytes.clone();
            let at_hand = held.get(&range);
            let fetch = async move {
                match at_hand.or_else(|| file.held.get(&range)) {
                    Some(bytes) => Ok(bytes),
                    None => io.get_range(&file.path, range).await,
                }
            };
            let _ = poll!(self.coming.insert(maybe_done(fetch.boxed_local())));
        }
    }

    async fn next_window(&mut self, scan: &FileScan, held: &Held) -> Result<Bytes> {
        self.request(scan, held).await;
        let window = self.windows.pop_front().filter(|window| window.resumes_at.is_none() || self.unparsed.is_empty());
        match window.and(self.coming.take()) {
            Some(MaybeDone::Future(fetch)) => fetch.await,
            Some(MaybeDone::Done(result)) => result,
            _ => Err(damaged()),
        }
    }

    /// On taking a page, the decoder asks whether a row ends with it, so that must be known by then.
    fn note_what_follows(&mut self) -> Result<()> {
        match self.windows.front().map(|window| window.resumes_at) {
            _ if !self.unparsed.is_empty() => {}
            None => self.pages.queue().complete = true,
            Some(Some(row)) if row != self.rows => {
                self.pages.queue().pages.push_back(Queued::Skipped(row.checked_sub(self.rows).ok_or_else(damaged)?));
                self.rows = row;
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn queue(&mut self, header: Header, body: Bytes) -> Result<()> {
        let mut queue = self.pages.queue();
        let queued = match header.kind {
            Kind::Other => return Ok(()),
            Kind::Dictionary => {
                let page = header.decompress(body, queue.codec)?;
                self.dictionary_bytes = self.dictionary_bytes.saturating_add(page.buffer().len());
                let entries = page::plain_entries(if self.holds_bytes { page.buffer() } else { &[] });
                self.longest_entry = entries.map(<[u8]>::len).max().unwrap_or(0);
                queue.pages.push_back(Queued::Decompressed(page));
                return Ok(());
            }
            _ if header.values()? == 0 => return Ok(()),
            Kind::Data if queue.repeated => {
                let page = header.decompress(body, queue.codec)?;
                // A version 1 page does not say how many rows start in it.
                let levels = Sections::of(&page, self.max_repetition, 0)?.repetition;
                let levels = Hybrid::of_levels(levels, self.max_repetition as u8).ok_or_else(damaged)?;
                let started = levels.count_zeros(page.num_values() as usize);
                self.rows += started.ok_or_else(damaged)? as u64;
                Queued::Decompressed(page)
            }
            _ => {
                self.rows += u64::from(if queue.repeated { header.rows()? } else { header.values()? });
                Queued::Stored(header, body)
            }
        };
        self.largest_page = self.largest_page.max(header.decoded_bytes);
        queue.pages.push_back(queued);
        Ok(())
    }
}

impl Pages {
    /// Looks at the next page.
    pub fn peek(&self) -> NextPage {
        let queue = self.queue();
        match queue.pages.front() {
            Some(Queued::Skipped(rows)) => NextPage::Rows(*rows),
            Some(Queued::Stored(header, _)) if !queue.repeated => {
                header.values().map_or(NextPage::Unknown, |values| NextPage::Rows(values.into()))
            }
            None if queue.complete => NextPage::End,
            _ => NextPage::Unknown,
        }
    }

    /// The next page, decompressed.
    pub fn take(&self) -> Result<Page> {
        let mut queue = self.queue();
        let page = match queue.pages.pop_front() {
            Some(Queued::Stored(header, body)) => header.decompress(body, queue.codec)?,
            Some(Queued::Decompressed(page)) => page,
            None if queue.complete => bail!(Corrupt, "a row group has fewer rows than the footer says"),
            _ => bail!(Corrupt, "a column's pages do not hold the rows that their headers count"),
        };
        queue.counts.decoded += u64::from(page.is_data_page());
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
