//! One Parquet file, uploaded as it is made. Rows wait as Arrow until they fill a row group.

use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::blocks::Blocks;
use super::encode::ColumnEncoder;
use super::{FieldIds, WrittenFile, stored};
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::{Context, Result};
use crate::io::{Io, Reservation, Share, Upload};
use crate::model::{Schema, Type};

const PURPOSE: &str = "a Parquet file being written";

/// However large the budget is.
const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

/// The encoder counts a file's bytes in 32 bits. This leaves room for one more row group and the footer.
const MAX_FILE_BYTES: u64 = 3 << 30;

/// What the footer keeps in memory for each column chunk, and for each of its pages.
const CHUNK_METADATA_BYTES: usize = 1024;
const PAGE_METADATA_BYTES: usize = 80;

/// How a file stores its columns.
#[derive(Clone)]
pub struct ParquetOptions {
    pub codec: Codec,
    pub field_ids: FieldIds,
    /// Whether decimals of every precision are stored as fixed-length binaries.
    pub fixed_decimals: bool,
    /// Dotted names.
    pub bloom_columns: Vec<String>,
    /// Top-level columns that the batches have and the file leaves out, by id.
    pub omitted: Vec<i32>,
}

impl Default for ParquetOptions {
    fn default() -> ParquetOptions {
        ParquetOptions {
            codec: Codec::Zstd,
            field_ids: FieldIds::None,
            fixed_decimals: false,
            bloom_columns: Vec::new(),
            omitted: Vec::new(),
        }
    }
}

/// How many bytes of Arrow a write may hold back, to make row groups of a useful size.
pub fn buffer_limit(io: &Io) -> usize {
    io.share(Share::RowGroup).min(MAX_ROW_GROUP_BYTES)
}

/// Roughly the memory that a batch's rows take.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    const ARRAY_OVERHEAD: usize = 160;
    let bytes = |column: &arrow_array::ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
    batch.columns().iter().map(|column| ARRAY_OVERHEAD + bytes(column)).sum()
}

/// A Parquet file being written. It ends with [`ParquetSink::finish`] or [`ParquetSink::abort`].
pub struct ParquetSink {
    io: Io,
    path: String,
    options: ParquetOptions,
    /// Each with its position in a batch.
    columns: Vec<(usize, ColumnEncoder)>,
    writer: SerializedFileWriter<Blocks>,
    blocks: Blocks,
    upload: Upload,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    metadata_bytes: usize,
    rows: u64,
    split_offsets: Vec<u64>,
    memory: Reservation,
}

impl ParquetSink {
    /// Sends nothing yet.
    pub fn new(io: &Io, path: &str, schema: &Schema, options: &ParquetOptions) -> Result<ParquetSink> {
        let mut columns = Vec::new();
        for (index, field) in schema.fields.iter().enumerate() {
            if field.ty != Type::Void && !options.omitted.contains(&field.id) {
                columns.push((index, ColumnEncoder::new(field, options)?));
            }
        }
        if columns.is_empty() {
            bail!(InvalidArgument, "a table needs at least one column besides those that it is partitioned by");
        }

        let message = stored::message(columns.iter().map(|(_, column)| column.node.clone()).collect())?;
        let blocks = Blocks::default();
        Ok(ParquetSink {
            io: io.clone(),
            path: path.to_owned(),
            options: options.clone(),
            writer: SerializedFileWriter::new(blocks.clone(), message, Arc::new(WriterProperties::new()))?,
            blocks,
            columns,
            upload: io.upload(path),
            waiting: Vec::new(),
            waiting_bytes: 0,
            metadata_bytes: 0,
            rows: 0,
            split_offsets: Vec::new(),
            memory: io.reservation(PURPOSE),
        })
    }

    /// The batch has the schema's columns, in order. After an error, call [`ParquetSink::abort`].
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            self.waiting_bytes += batch_bytes(batch);
            self.waiting.push(batch.clone());
            self.charge().await?;
        }
        if self.waiting_bytes >= buffer_limit(&self.io) {
            let batches = std::mem::take(&mut self.waiting);
            self.write_row_group(batches).await?;
            self.charge().await?;
        }
        Ok(())
    }

    /// For a caller that holds rows back itself. Their charge stands for the encoded bytes until
    /// [`ParquetSink::charge`] takes over.
    pub(super) async fn write_row_group(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        if rows == 0 {
            return Ok(());
        }
        if self.size() > MAX_FILE_BYTES {
            bail!(Limit, "{} would be larger than {MAX_FILE_BYTES} bytes", self.path);
        }

        self.rows += rows as u64;
        self.split_offsets.push(self.size());

        // Each column's arrays are freed as soon as they are encoded.
        let arrays = |index: usize| batches.iter().filter_map(|batch| batch.columns().get(index).cloned()).collect();
        let inputs: Vec<Vec<_>> = self.columns.iter().map(|(index, _)| arrays(*index)).collect();
        drop(batches);

        let mut group = self.writer.next_row_group()?;
        for ((_, column), arrays) in self.columns.iter_mut().zip(inputs) {
            for chunk in column.encode(arrays, &self.options)? {
                self.metadata_bytes += CHUNK_METADATA_BYTES + chunk.page_count() * PAGE_METADATA_BYTES;
                chunk.append_to_row_group(&mut group)?;
            }
            send(&mut self.upload, self.blocks.take_full()).await?;
            self.io.pause().await?;
        }

        group.close()?;
        self.waiting_bytes = 0;
        send(&mut self.upload, self.blocks.take_all()).await
    }

    /// Bytes encoded so far.
    pub(super) fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// The rows that wait, the footer so far, and what the upload has not sent.
    pub(super) fn memory_size(&self) -> usize {
        self.waiting_bytes + self.metadata_bytes + self.upload.buffered()
    }

    /// Waits while other calls hold the room.
    pub(super) async fn charge(&mut self) -> Result<()> {
        let bytes = self.memory_size();
        self.io.resize(&mut self.memory, bytes, PURPOSE).await
    }

    /// Whether to end the file for the sake of other calls. Less than a part cannot be sent any other
    /// way, so writes that all waited for room would wait for ever.
    pub(super) async fn should_end_early(&mut self) -> Result<bool> {
        if !self.crowds_others() {
            return Ok(false);
        }
        self.upload.wait_for_part().await?;
        Ok(self.crowds_others())
    }

    /// Charges what it holds, if that needs no waiting.
    fn crowds_others(&mut self) -> bool {
        let bytes = self.memory_size();
        let fits = self.memory.resize(bytes).is_ok();
        (!fits || bytes > self.io.share(Share::LeastRowGroup)) && self.io.is_crowded(bytes - self.memory.bytes())
    }

    /// Writes the footer with these keys and values. On failure nothing is left behind, unless the
    /// reply to the last request was lost.
    pub async fn finish(mut self, footer: Vec<(String, String)>) -> Result<WrittenFile> {
        if let Err(error) = self.write_footer(footer).await {
            self.abort().await;
            return Err(error);
        }
        Ok(WrittenFile {
            size: self.upload.finish().await?,
            path: self.path,
            rows: self.rows,
            split_offsets: self.split_offsets,
            columns: self.columns.into_iter().flat_map(|(_, column)| column.into_stats()).collect(),
            ..WrittenFile::default()
        })
    }

    /// Gives up the file, and the parts that have been sent.
    pub async fn abort(self) {
        self.upload.abort().await;
    }

    async fn write_footer(&mut self, footer: Vec<(String, String)>) -> Result<()> {
        let batches = std::mem::take(&mut self.waiting);
        self.write_row_group(batches).await?;
        for (key, value) in footer {
            self.writer.append_key_value_metadata(KeyValue::new(key, value));
        }
        self.writer.finish().within(&self.path)?;

        let mut tail = self.blocks.take_all().concat();
        declare_type_order(&mut tail, self.writer.schema_descr().num_columns());
        self.upload.write(Bytes::from(tail)).await
    }
}

async fn send(upload: &mut Upload, blocks: Vec<Bytes>) -> Result<()> {
    for block in blocks {
        upload.write(block).await?;
    }
    Ok(())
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
