//! Streams the entries of many manifests in order, fetching ahead within the memory budget.

use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};

use super::avro::{self, Datum, remember};
use super::entry::ManifestEntry;
use super::file::{EntryStatus, ManifestFile, Manifests};
use crate::bail;
use crate::codec::avro::{Records, Schema as AvroSchema};
use crate::error::{Context, Result};
use crate::format::iceberg::metadata::partition::BoundSpec;
use crate::format::iceberg::state::TableState;
use crate::io::{Io, Reservation, Share};
use crate::limits::METADATA_BYTES;

/// How many manifests are fetched side by side.
const MOST_AHEAD: usize = 128;
/// The same at first, for a caller that may stop early.
const FIRST_WAVE: usize = 4;
const ENTRIES_BETWEEN_PAUSES: u64 = 512;

/// A manifest that has arrived, with the memory that it takes.
struct Fetched {
    manifest: Rc<ManifestFile>,
    path: String,
    bytes: Bytes,
    held: Reservation,
}

/// Reads the entries of some manifests, in the order that they were given.
pub struct EntryReader<'a> {
    table: &'a TableState,
    io: &'a Io,
    /// The manifests that have not been asked for yet.
    waiting: VecDeque<Rc<ManifestFile>>,
    fetching: FuturesOrdered<LocalBoxFuture<'a, Result<Fetched>>>,
    /// The size of those in `fetching`.
    bytes_ahead: usize,
    most_ahead: usize,
    open: Option<OpenManifest>,
    /// The columns whose metrics the entries of data files keep; all if `None`.
    pub columns: Option<Vec<i32>>,
}

impl<'a> EntryReader<'a> {
    /// Fetches nothing until the first entry is asked for.
    pub fn new(table: &'a TableState, io: &'a Io, manifests: Manifests, columns: Option<Vec<i32>>) -> EntryReader<'a> {
        EntryReader {
            table,
            io,
            waiting: manifests.into(),
            fetching: FuturesOrdered::new(),
            bytes_ahead: 0,
            most_ahead: MOST_AHEAD,
            open: None,
            columns,
        }
    }

    /// For a caller that may stop early.
    pub fn start_slowly(&mut self) {
        self.most_ahead = FIRST_WAVE + self.waiting.iter().filter(|manifest| manifest.holds_deletes).count();
    }

    /// The next entry of a file that is part of the table.
    pub async fn next_live(&mut self) -> Result<Option<ManifestEntry>> {
        loop {
            match self.next().await? {
                Some(entry) if entry.status == EntryStatus::Deleted => {}
                other => return Ok(other),
            }
        }
    }

    /// The next entry, whatever its status.
    pub async fn next(&mut self) -> Result<Option<ManifestEntry>> {
        loop {
            if let Some(open) = &mut self.open {
                if open.entries % ENTRIES_BETWEEN_PAUSES == 0 {
                    self.io.pause().await?;
                }
                match open.next(self.columns.as_deref()).within(&open.fetched.path)? {
                    Some(entry) => return Ok(Some(entry)),
                    None => remember(self.io, &open.fetched.path, &open.fetched.bytes),
                }
                self.most_ahead = MOST_AHEAD.min(self.most_ahead * 2);
                self.open = None;
            }

            self.fetch_ahead().await?;
            let Some(fetched) = self.fetching.next().await.transpose()? else { return Ok(None) };
            self.bytes_ahead -= fetched.held.bytes();
            let path = fetched.path.clone();
            self.open = Some(OpenManifest::new(self.table, self.io, fetched).within(&path)?);
        }
    }

    /// Starts as many fetches as memory allows. Only the next manifest waits for memory.
    async fn fetch_ahead(&mut self) -> Result<()> {
        while self.fetching.len() < self.most_ahead
            && let Some(manifest) = self.waiting.front().cloned()
        {
            let length = manifest.length.unwrap_or(1 << 20).min(METADATA_BYTES as u64) as usize;
            let held = match self.fetching.is_empty() {
                true => Some(self.io.reserve(length, "a manifest").await?),
                false if self.bytes_ahead + length > self.io.share(Share::MetadataWave) => None,
                false => self.io.try_reserve(length),
            };
            let Some(held) = held else { break };

            self.waiting.pop_front();
            self.bytes_ahead += length;
            let io = self.io;
            let path = self.table.paths.resolve(&manifest.path)?;
            let fetch = async move {
                let bytes = avro::fetch(io, &path).await?;
                // One of another length is remembered only once it has proved whole.
                if manifest.length == Some(bytes.len() as u64) {
                    remember(io, &path, &bytes);
                }
                Ok(Fetched { manifest, path, bytes, held })
            };
            self.fetching.push_back(fetch.boxed_local());
        }
        Ok(())
    }
}

#[cfg(feature = "write")]
impl<'a> EntryReader<'a> {
    /// For a caller that needs every metric, as one that copies the entries does.
    pub fn with_all_metrics(table: &'a TableState, io: &'a Io, manifests: Manifests) -> EntryReader<'a> {
        EntryReader::new(table, io, manifests, None)
    }

    /// For a caller that needs no metrics of data files.
    pub fn without_metrics(table: &'a TableState, io: &'a Io, manifests: Manifests) -> EntryReader<'a> {
        EntryReader::new(table, io, manifests, Some(Vec::new()))
    }
}

/// The manifest that is being read.
struct OpenManifest {
    fetched: Fetched,
    spec: Rc<BoundSpec>,
    schema: AvroSchema,
    records: Records,
    /// How many have been read.
    entries: u64,
    next_row_id: Option<i64>,
}

impl OpenManifest {
    fn new(table: &TableState, io: &Io, fetched: Fetched) -> Result<OpenManifest> {
        let container = avro::open(io, fetched.bytes.clone())?;
        let in_header = || container.metadata("partition-spec-id")?.parse().ok();
        Ok(OpenManifest {
            spec: table.spec(fetched.manifest.spec_id.or_else(in_header).unwrap_or(0))?,
            schema: container.schema().clone(),
            records: container.records(),
            entries: 0,
            next_row_id: fetched.manifest.first_row_id.filter(|_| !fetched.manifest.holds_deletes),
            fetched,
        })
    }

    fn next(&mut self, columns: Option<&[i32]>) -> Result<Option<ManifestEntry>> {
        let manifest = &self.fetched.manifest;
        let schema = &self.schema;
        // A delete file keeps all its metrics, which narrow the data files that it applies to.
        let columns = columns.filter(|_| !manifest.holds_deletes);
        let next = self
            .records
            .next(|decoder| ManifestEntry::decode(Datum { decoder, schema }, manifest, &self.spec, columns))?;
        let Some(mut entry) = next else { return self.check_whole().map(|()| None) };
        self.entries += 1;

        // "First Row ID Inheritance" in the specification.
        if entry.status != EntryStatus::Deleted && entry.file.first_row_id.is_none() {
            entry.file.first_row_id = self.next_row_id;
            self.next_row_id = self.next_row_id.map(|id| id.saturating_add_unsigned(entry.file.rows));
        }
        Ok(Some(entry))
    }

    /// A cut between blocks leaves valid Avro. Tools that move tables change manifests and leave the
    /// recorded length, so a short file is whole if it has all its entries.
    fn check_whole(&self) -> Result<()> {
        let Fetched { manifest, bytes, .. } = &self.fetched;
        let expected = manifest.files.all();
        let is_short = manifest.length.map_or(self.entries == 0, |length| (bytes.len() as u64) < length);
        if is_short && expected.is_none_or(|expected| self.entries < expected) {
            bail!(
                Corrupt,
                "the manifest is cut short: it ends after {} bytes and {} entries",
                bytes.len(),
                self.entries
            );
        }
        Ok(())
    }
}
