//! Gives each page the CRC-32 of its stored bytes, so that damage shows as an error and not as other values.
//!
//! The `parquet` crate writes no checksums. Its encoder hands each page to a store, first the header and then the
//! body. This store adds the field `crc` to the header, and the chunk's sizes and offsets are corrected to match.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_writer::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::basic::PageType;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedRowGroupWriter;

use super::blocks::Blocks;
use crate::codec::thrift::{self, FieldHeader};

/// Field ids of `PageHeader` in parquet.thrift.
const PAGE_TYPE: i64 = 1;
const CRC: i64 = 4;

/// A store for each leaf of one column.
#[derive(Debug)]
pub struct PageStores(Vec<Pages>);

/// One leaf's pages, shared with the encoder.
#[derive(Clone, Debug, Default)]
struct Pages(Arc<Mutex<Stored>>);

#[derive(Debug, Default)]
struct Stored {
    /// Headers and bodies in the order of the file.
    parts: VecDeque<Bytes>,
    /// A header whose body is yet to come.
    header: Option<Bytes>,
    /// These sizes include the headers.
    dictionary_size: usize,
    data_page_sizes: Vec<usize>,
}

/// One leaf of a row group, ready for the file.
pub struct EncodedChunk {
    pages: Pages,
    summary: ColumnCloseResult,
}

fn unexpected() -> ParquetError {
    ParquetError::General("the encoder's pages are not as expected".to_owned())
}

impl PageStores {
    /// For a column of this many leaves.
    pub fn new(leaves: usize) -> PageStores {
        PageStores((0..leaves).map(|_| Pages::default()).collect())
    }

    /// `summary` is what the leaf's encoder gave when it was closed.
    pub fn finish(&self, leaf: usize, mut summary: ColumnCloseResult) -> Result<EncodedChunk> {
        let pages = self.0.get(leaf).ok_or_else(unexpected)?.clone();
        let stored = pages.lock();

        let mut locations = summary.offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
        let mut end = stored.dictionary_size as i64;
        for size in &stored.data_page_sizes {
            if let Some(location) = locations.next() {
                location.offset = end;
                location.compressed_page_size = *size as i32;
            }
            end += *size as i64;
        }

        let growth = end - summary.metadata.compressed_size();
        let uncompressed_size = summary.metadata.uncompressed_size() + growth;
        summary.bytes_written = end as u64;
        summary.metadata = summary
            .metadata
            .into_builder()
            .set_dictionary_page_offset((stored.dictionary_size > 0).then_some(0))
            .set_data_page_offset(stored.dictionary_size as i64)
            .set_total_compressed_size(end)
            .set_total_uncompressed_size(uncompressed_size)
            .build()?;
        drop(stored);
        Ok(EncodedChunk { pages, summary })
    }
}

impl EncodedChunk {
    /// How many data pages it has.
    pub fn page_count(&self) -> usize {
        self.pages.lock().data_page_sizes.len()
    }

    /// Moves the pages into the file.
    pub fn append_to_row_group(self, group: &mut SerializedRowGroupWriter<'_, Blocks>) -> Result<()> {
        group.append_column(&self.pages, self.summary)
    }
}

impl Pages {
    fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PageStoreFactory for PageStores {
    fn create(&self, leaf: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(self.0.get(leaf.column_index()).ok_or_else(unexpected)?.clone()))
    }
}

impl PageStore for Pages {
    fn put(&mut self, part: Bytes) -> Result<PageKey> {
        let mut stored = self.lock();
        let Some(header) = stored.header.take() else {
            stored.header = Some(part);
            return Ok(PageKey::new(0));
        };
        let (header, page_type) = with_checksum(&header, crc32fast::hash(&part)).ok_or_else(unexpected)?;
        let size = header.len() + part.len();
        if page_type == PageType::DICTIONARY_PAGE as i64 {
            // It is encoded after the pages that use it, and stored before them.
            stored.dictionary_size = size;
            stored.parts.push_front(part);
            stored.parts.push_front(header);
        } else {
            stored.data_page_sizes.push(size);
            stored.parts.push_back(header);
            stored.parts.push_back(part);
        }
        Ok(PageKey::new(0))
    }

    /// The pages leave through [`Read`] instead.
    fn take(&mut self, _: PageKey) -> Result<Bytes> {
        Err(unexpected())
    }
}

/// The header with its `crc` field, and the page's type.
fn with_checksum(header: &[u8], checksum: u32) -> Option<(Bytes, i64)> {
    let start = thrift::Reader { rest: header };
    let mut reader = start;
    let mut page_type = None;
    // The type and the two sizes are required, so `crc` comes fourth.
    for id in PAGE_TYPE..CRC {
        let field = reader.field(id - 1)?.filter(|field| field.id == id)?;
        let number = reader.number(field)?;
        page_type = page_type.or(number);
    }
    let mut amended = reader.since(start).to_vec();
    FieldHeader { id: CRC, kind: thrift::I32 }.write(CRC - 1, &mut amended);
    thrift::write_signed(checksum.cast_signed().into(), &mut amended);

    // A field's id is stored as the distance from the one before.
    reader.field(CRC - 1)?.filter(|field| field.id > CRC)?.write(CRC, &mut amended);
    amended.extend_from_slice(reader.rest);
    Some((amended.into(), page_type?))
}

/// Lets go of each page once it is read.
impl Read for Pages {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let parts = &mut self.lock().parts;
        while parts.front().is_some_and(Bytes::is_empty) {
            parts.pop_front();
        }
        let Some(part) = parts.front_mut() else { return Ok(0) };
        let length = part.len().min(buffer.len());
        part.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.lock().parts.iter().map(|part| part.len() as u64).sum()
    }
}

/// The row group's writer reads a chunk once, from its start.
impl ChunkReader for Pages {
    type T = Pages;

    fn get_read(&self, start: u64) -> Result<Pages> {
        if start == 0 { Ok(self.clone()) } else { Err(unexpected()) }
    }

    fn get_bytes(&self, _: u64, _: usize) -> Result<Bytes> {
        Err(unexpected())
    }
}
