//! One column chunk, fed to the decoder. The decoder cannot wait, so before each batch the feed
//! queues every page that the batch's rows lie in.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::future::{LocalBoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, poll};
use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;

use super::hybrid::Hybrid;
use super::page::{self, Header, Kind, Sections, damaged};
use super::vet::Vet;
use super::{FileScan, Held};
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::Result;
use crate::io::Share;

/// Bytes that are requested together.
#[derive(Clone)]
pub struct Window {
    pub bytes: Range<u64>,
    /// After skipped pages, the row that its first page starts at.
    pub resumes_at: Option<u64>,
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
    vet: Vet,
    repeated: bool,
    /// No more pages will come.
    complete: bool,
    pages_decoded: u64,
    pages_passed: u64,
}

/// The decoder's end of a feed.
#[derive(Clone)]
pub struct Pages(Arc<Mutex<Queue>>);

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
    pub longest_entry: usize,
}

impl Feed {
    pub fn new(scan: &FileScan, group: usize, leaf: usize, windows: Vec<Window>) -> Result<Feed> {
        let chunk = scan.file.footer.chunk(group, leaf);
        if chunk.file_path().is_some() {
            bail!(Unsupported, "Parquet columns that are stored in another file are not supported");
        }
        let (codec, max_repetition) = (page::codec(chunk.compression_codec())?, chunk.column_descr().max_rep_level());
        let repeated = max_repetition > 0;
        let vet = Vet::new(chunk.column_descr_ptr(), scan.io.share(Share::Everything));
        let queue =
            Queue { pages: VecDeque::new(), codec, vet, repeated, complete: false, pages_decoded: 0, pages_passed: 0 };
        let mut feed = Feed {
            pages: Pages(Arc::new(Mutex::new(queue))),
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

    /// Pages decoded, and pages fetched but passed over.
    pub fn page_counts(&self) -> (u64, u64) {
        let queue = self.pages.lock();
        (queue.pages_decoded, queue.pages_passed)
    }

    /// Queues the pages of the rows before `end`. `room` is what all columns may yet decompress to do so.
    pub async fn fill(&mut self, scan: &FileScan, held: &Held, end: u64, room: &Cell<usize>) -> Result<()> {
        // A repeated value ends only where the next one starts.
        while self.rows < end + u64::from(self.max_repetition > 0) && !self.pages.lock().complete {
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
                    if let Some(Queued::Decompressed(_)) = self.pages.lock().pages.back() {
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
        if !scan.query.cautious {
            self.request(scan, held).await;
        }
        Ok(())
    }

    /// Starts to fetch the next window.
    async fn request(&mut self, scan: &FileScan, held: &Held) {
        if let (None, Some(window)) = (&self.coming, self.windows.front()) {
            let (io, file, range, at_hand) =
                (scan.io.clone(), scan.file.clone(), window.bytes.clone(), held.get(&window.bytes));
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
            None => self.pages.lock().complete = true,
            Some(Some(row)) if row != self.rows => {
                self.pages.lock().pages.push_back(Queued::Skipped(row.checked_sub(self.rows).ok_or_else(damaged)?));
                self.rows = row;
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn queue(&mut self, header: Header, body: Bytes) -> Result<()> {
        let mut queue = self.pages.lock();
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
                let started = Hybrid::count_levels(levels, self.max_repetition, page.num_values() as usize, 0);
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
    /// For a decoder that makes its own checks.
    pub fn take_unvetted(&self) -> Result<Option<Page>> {
        let mut queue = self.lock();
        let page = match queue.pages.pop_front() {
            Some(Queued::Stored(header, body)) => header.decompress(body, queue.codec)?,
            Some(Queued::Decompressed(page)) => page,
            None if queue.complete => return Ok(None),
            _ => bail!(Corrupt, "a column's pages do not hold the rows that their headers count"),
        };
        queue.pages_decoded += u64::from(page.is_data_page());
        Ok(Some(page))
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

type Decoded<T> = std::result::Result<T, ParquetError>;

impl Iterator for Pages {
    type Item = Decoded<Page>;

    fn next(&mut self) -> Option<Decoded<Page>> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Decoded<Option<Page>> {
        let vetted = self.take_unvetted().and_then(|page| page.map(|page| self.lock().vet.check(page)).transpose());
        vetted.map_err(|error| ParquetError::External(Box::new(error)))
    }

    fn peek_next_page(&mut self) -> Decoded<Option<PageMetadata>> {
        let queue = self.lock();
        let (num_rows, num_levels, is_dict) = match queue.pages.front() {
            Some(Queued::Skipped(rows)) => (Some(*rows as usize), None, false),
            Some(Queued::Stored(header, _)) => (None, header.values().ok().map(|values| values as usize), false),
            Some(Queued::Decompressed(page)) => (None, None, page.is_dictionary_page()),
            None if queue.complete => return Ok(None),
            None => (None, None, false),
        };
        Ok(Some(PageMetadata { num_rows, num_levels, is_dict }))
    }

    fn skip_next_page(&mut self) -> Decoded<()> {
        let mut queue = self.lock();
        queue.pages_passed += u64::from(matches!(queue.pages.pop_front(), Some(Queued::Stored(..))));
        Ok(())
    }
}
