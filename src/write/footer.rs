//! What a Parquet file says about its column chunks: its bloom filters, its page index and its footer.
//!
//! The `parquet` crate writes these, but takes a chunk only whole and without waiting. So the sink stores a chunk's
//! bytes itself, as they come, and the crate is given as many blank ones, which it counts and [`Blocks`] drops.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::blocks::Blocks;
use crate::err;
use crate::error::Result;

/// What is kept in memory for each column chunk, beside its bounds, and for each of its pages.
pub const CHUNK_METADATA_BYTES: usize = 1024;
const PAGE_METADATA_BYTES: usize = 80;

/// The metadata of a file that is being written.
pub struct Footer {
    writer: SerializedFileWriter<Blocks>,
    blocks: Blocks,
    /// The chunks of the row group that has not ended yet.
    open_group: Vec<ColumnCloseResult>,
    open_group_bytes: u64,
    memory_size: usize,
}

impl Footer {
    /// Starts the file in `blocks`.
    pub fn new(blocks: &Blocks, message: TypePtr) -> Result<Footer> {
        let mut writer = SerializedFileWriter::new(blocks.clone(), message, Arc::new(WriterProperties::new()))?;
        writer.flush().map_err(ParquetError::from)?;
        Ok(Footer { writer, blocks: blocks.clone(), open_group: Vec::new(), open_group_bytes: 0, memory_size: 0 })
    }

    /// The size of the file, up to the end of the last chunk that was added.
    pub fn file_size(&self) -> u64 {
        self.writer.bytes_written() as u64 + self.open_group_bytes
    }

    /// Roughly the memory that the chunks' descriptions take.
    pub fn memory_size(&self) -> usize {
        self.memory_size
    }

    /// How many chunks the open row group has.
    pub fn next_leaf(&self) -> usize {
        self.open_group.len()
    }

    /// Describes the next leaf's chunk, whose bytes have been stored. Its offsets may count from anywhere.
    pub fn add_chunk(&mut self, mut chunk: ColumnCloseResult) -> Result<()> {
        let column = self.writer.schema_descr().columns().get(self.next_leaf());
        let column = column.ok_or_else(|| err!(Corrupt, "a row group has more columns than its file"))?;

        // The chunk was described as a column of another file, perhaps under another name.
        let given = &chunk.metadata;
        let mut metadata = ColumnChunkMetaData::builder(column.clone())
            .set_compression_codec(given.compression_codec())
            .set_encodings_mask(*given.encodings_mask())
            .set_total_compressed_size(given.compressed_size())
            .set_total_uncompressed_size(given.uncompressed_size())
            .set_num_values(given.num_values())
            .set_data_page_offset(given.data_page_offset())
            .set_dictionary_page_offset(given.dictionary_page_offset())
            .set_unencoded_byte_array_data_bytes(given.unencoded_byte_array_data_bytes())
            .set_repetition_level_histogram(given.repetition_level_histogram().cloned())
            .set_definition_level_histogram(given.definition_level_histogram().cloned());
        if let Some(counts) = given.page_encoding_stats() {
            metadata = metadata.set_page_encoding_stats(counts.clone());
        }
        if let Some(statistics) = given.statistics() {
            let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
            self.memory_size += bounds.into_iter().flatten().map(<[u8]>::len).sum::<usize>();

            let withdrawn = without_bounds_beside_nan(statistics);
            if withdrawn.is_some() {
                chunk.column_index = None;
            }
            metadata = metadata.set_statistics(withdrawn.unwrap_or_else(|| statistics.clone()));
        }
        chunk.metadata = metadata.build()?;

        let pages = chunk.offset_index.as_ref().map_or(0, |index| index.page_locations.len());
        self.memory_size += CHUNK_METADATA_BYTES + pages * PAGE_METADATA_BYTES;
        self.open_group_bytes += chunk.bytes_written;
        self.open_group.push(chunk);
        Ok(())
    }

    /// Once every leaf has its chunk. The group's bloom filters are written.
    pub fn end_row_group(&mut self) -> Result<()> {
        self.blocks.skip(std::mem::take(&mut self.open_group_bytes));
        let mut group = self.writer.next_row_group()?;
        for chunk in std::mem::take(&mut self.open_group) {
            group.append_column(&Blank, chunk)?;
        }
        group.close()?;
        Ok(self.writer.flush().map_err(ParquetError::from)?)
    }

    /// Gives the rest of the file, with these keys and values.
    pub fn finish(&mut self, entries: Vec<(String, String)>) -> Result<Bytes> {
        for (key, value) in entries {
            self.writer.append_key_value_metadata(KeyValue::new(key, value));
        }
        self.writer.finish()?;

        let mut tail = self.blocks.take_all().concat();
        declare_type_order(&mut tail, self.writer.schema_descr().num_columns());
        Ok(tail.into())
    }
}

/// Spark sorts NaN highest and ignores the count of NaNs, so it would skip rows by bounds that omit them.
fn without_bounds_beside_nan(statistics: &Statistics) -> Option<Statistics> {
    match statistics {
        _ if statistics.nan_count_opt().unwrap_or(0) == 0 => None,
        Statistics::Float(known) => Some(Statistics::float(None, None, None, known.null_count_opt(), false)),
        Statistics::Double(known) => Some(Statistics::double(None, None, None, known.null_count_opt(), false)),
        _ => None,
    }
}

/// The encoder declares floats to be in IEEE 754 total order, which readers built on older Parquet
/// libraries ignore or fail on. Without NaN the bounds hold in the classic order too. The orders are
/// the footer's last field, three bytes for each column, and a stop byte, a length and the magic follow.
fn declare_type_order(tail: &mut [u8], columns: usize) {
    const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
    const TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];
    let end = tail.len().saturating_sub(9);
    for order in tail[end.saturating_sub(3 * columns)..end].chunks_exact_mut(3) {
        if order == TOTAL_ORDER {
            order.copy_from_slice(&TYPE_ORDER);
        }
    }
}

/// Stands in for the bytes of a chunk.
struct Blank;

impl Read for Blank {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        Ok(buffer.len())
    }
}

impl Length for Blank {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Blank {
    type T = Blank;

    fn get_read(&self, _: u64) -> parquet::errors::Result<Blank> {
        Ok(Blank)
    }

    fn get_bytes(&self, _: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(vec![0; length].into())
    }
}
