//! Streams the entries of many manifests in order, fetching ahead within the memory budget.

use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};

use super::entry::Entry;
use super::manifest_list::{ManifestFile, Manifests, Status};
use super::partition::Spec;
use super::record::{self, Datum, remember};
use super::view::View;
use crate::bail;
use crate::codec::avro::{Records, Schema};
use crate::error::{Context, Result};
use crate::io::{Io, Reservation, Share};
use crate::limits::METADATA_BYTES;

const MOST_AHEAD: usize = 128;
const FIRST_WAVE: usize = 4;
const ENTRIES_BETWEEN_PAUSES: u64 = 512;

struct Fetched {
    manifest: Rc<ManifestFile>,
    path: String,
    bytes: Bytes,
    held: Reservation,
}

pub struct EntryReader<'a> {
    view: &'a View,
    io: &'a Io,
    waiting: VecDeque<Rc<ManifestFile>>,
    fetching: FuturesOrdered<LocalBoxFuture<'a, Result<Fetched>>>,
    bytes_ahead: usize,
    most_ahead: usize,
    open: Option<OpenManifest>,
    /// The columns whose metrics the entries of data files keep; all if `None`.
    pub columns: Option<Vec<i32>>,
}

impl<'a> EntryReader<'a> {
    pub fn new(view: &'a View, io: &'a Io, manifests: Manifests, columns: Option<Vec<i32>>) -> EntryReader<'a> {
        let (waiting, fetching) = (manifests.into(), FuturesOrdered::new());
        EntryReader { view, io, waiting, fetching, bytes_ahead: 0, most_ahead: MOST_AHEAD, open: None, columns }
    }

    /// For a caller that may stop early.
    pub fn start_slowly(&mut self) {
        self.most_ahead = FIRST_WAVE + self.waiting.iter().filter(|manifest| manifest.holds_deletes).count();
    }

    pub async fn next_live(&mut self) -> Result<Option<Entry>> {
        loop {
            match self.next().await? {
                Some(entry) if entry.status == Status::Deleted => {}
                other => return Ok(other),
            }
        }
    }

    pub async fn next(&mut self) -> Result<Option<Entry>> {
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
            self.open = Some(OpenManifest::new(self.view, self.io, fetched).within(&path)?);
        }
    }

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
            let (io, path) = (self.io, self.view.paths.resolve(&manifest.path)?);
            let fetch = async move {
                let bytes = record::fetch(io, &path).await?;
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

struct OpenManifest {
    fetched: Fetched,
    spec: Rc<Spec>,
    schema: Schema,
    records: Records,
    entries: u64,
    next_row_id: Option<i64>,
}

impl OpenManifest {
    fn new(view: &View, io: &Io, fetched: Fetched) -> Result<OpenManifest> {
        let container = record::open(io, fetched.bytes.clone())?;
        let in_header = || container.metadata("partition-spec-id")?.parse().ok();
        Ok(OpenManifest {
            spec: view.spec(fetched.manifest.spec_id.or_else(in_header).unwrap_or(0))?,
            schema: container.schema().clone(),
            records: container.records(),
            entries: 0,
            next_row_id: fetched.manifest.first_row_id.filter(|_| !fetched.manifest.holds_deletes),
            fetched,
        })
    }

    fn next(&mut self, columns: Option<&[i32]>) -> Result<Option<Entry>> {
        let (manifest, schema) = (&self.fetched.manifest, &self.schema);
        let columns = columns.filter(|_| !manifest.holds_deletes);
        let next =
            self.records.next(|decoder| Entry::decode(Datum { decoder, schema }, manifest, &self.spec, columns))?;
        let Some(mut entry) = next else { return self.check_whole().map(|()| None) };
        self.entries += 1;
        if entry.status != Status::Deleted && entry.file.first_row_id.is_none() {
            entry.file.first_row_id = self.next_row_id;
            self.next_row_id = self.next_row_id.map(|id| id.saturating_add_unsigned(entry.file.rows));
        }
        Ok(Some(entry))
    }

    /// A cut between blocks leaves valid Avro. Tools that move tables change manifests and leave the
    /// recorded length, so a short file is whole if it has all its entries.
    fn check_whole(&self) -> Result<()> {
        let Fetched { manifest, bytes, .. } = &self.fetched;
        let expected = manifest.files.iter().try_fold(0u64, |sum, count| sum.checked_add((*count)?));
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
