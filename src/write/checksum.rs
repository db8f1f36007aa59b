//! Gives each page the CRC-32 of its stored bytes, so that damage shows as an error and not as other values.
//!
//! The `parquet` crate writes no checksums. Its encoder hands each page to a store, first the header and then the
//! body. This store adds the field `crc` to the header, and the chunk's sizes and offsets are corrected to match.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::arrow::arrow_writer::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::basic::PageType;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};

use crate::codec::thrift::{self, FieldHeader};

/// Field ids of `PageHeader` in parquet.thrift.
const PAGE_TYPE: i64 = 1;
const CRC: i64 = 4;

/// The pages of one column chunk, shared with the encoder.
#[derive(Clone, Debug)]
pub struct Pages(Arc<Mutex<Stored>>);

#[derive(Debug, Default)]
struct Stored {
    /// Headers and bodies in the order of the file.
    parts: Vec<Bytes>,
    /// A header whose body is yet to come.
    header: Option<Bytes>,
    /// A dictionary is encoded after the pages that use it, and stored before them.
    awaits_dictionary: bool,
    /// These sizes include the headers.
    dictionary_size: usize,
    data_page_sizes: Vec<usize>,
}

fn unexpected() -> ParquetError {
    ParquetError::General("the encoder's pages are not as expected".to_owned())
}

impl Pages {
    /// `has_dictionary` says whether the encoder will make one.
    pub fn new(has_dictionary: bool) -> Pages {
        Pages(Arc::new(Mutex::new(Stored { awaits_dictionary: has_dictionary, ..Stored::default() })))
    }

    /// The bytes that nothing will be stored before.
    pub fn take_ready(&self) -> Vec<Bytes> {
        let mut stored = self.lock();
        if stored.awaits_dictionary { Vec::new() } else { std::mem::take(&mut stored.parts) }
    }

    /// Gives the last bytes, and corrects the `summary` that the encoder gave when it was closed.
    pub fn finish(&self, mut summary: ColumnCloseResult) -> Result<(Vec<Bytes>, ColumnCloseResult)> {
        let mut stored = self.lock();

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
        Ok((std::mem::take(&mut stored.parts), summary))
    }

    fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PageStoreFactory for Pages {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(self.clone()))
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
        if page_type != PageType::DICTIONARY_PAGE as i64 {
            stored.data_page_sizes.push(size);
            stored.parts.extend([header, part]);
        } else if std::mem::take(&mut stored.awaits_dictionary) {
            stored.dictionary_size = size;
            stored.parts.insert(0, part);
            stored.parts.insert(0, header);
        } else {
            return Err(unexpected());
        }
        Ok(PageKey::new(0))
    }

    /// The pages leave through [`Pages::take_ready`] instead.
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
