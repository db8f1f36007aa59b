//! Encodes log files, as `HoodieLogFormatWriter` does. `log.rs` describes their framing.

use arrow_array::RecordBatch;
use bytes::Bytes;

use crate::codec::avro::{self, Encoder};
use crate::err;
use crate::error::{Context, Result};
use crate::format::hudi::log::{HeaderKey, MAGIC};
use crate::format::hudi::log_content::CONTENT_VERSION;
use crate::io::Io;
use crate::model::arrow::values_of;

/// `HoodieLogFormat.CURRENT_VERSION`.
const FORMAT_VERSION: u32 = 1;

// The ordinals of `HoodieLogBlockType`.
const DELETE_BLOCK: u32 = 1;
const AVRO_BLOCK: u32 = 3;

/// The branch of `HoodieDeleteRecord.orderingVal` for an `int`.
const INT_WRAPPER: i64 = 2;

/// Rows are turned into values this many at a time.
const ROWS_PER_STEP: usize = 256;

/// One log file while it is put together: a data block, and then a delete block.
#[derive(Default)]
pub struct LogWriter {
    /// Each behind its length.
    records: Vec<u8>,
    pub updated: u32,
    deletes: Encoder,
    pub deleted: u32,
}

impl LogWriter {
    /// The bytes so far.
    pub fn size(&self) -> usize {
        self.records.len() + self.deletes.output.len()
    }

    /// Adds whole records. The batch has a column for each field of `schema`, by name.
    pub async fn update(&mut self, io: &Io, schema: &avro::Record, batch: &RecordBatch) -> Result<()> {
        let mut encoder = Encoder::default();
        for start in (0..batch.num_rows()).step_by(ROWS_PER_STEP) {
            let rows = batch.slice(start, ROWS_PER_STEP.min(batch.num_rows() - start));
            let mut columns = Vec::new();
            for field in &schema.fields {
                let missing = || err!(SchemaMismatch, "the rows lack the column \"{}\"", field.name);
                columns.push(values_of(rows.column_by_name(&field.name).ok_or_else(missing)?)?);
            }

            let size_before = self.records.len();
            for row in 0..rows.num_rows() {
                encoder.output.clear();
                for (field, values) in schema.fields.iter().zip(&columns) {
                    encoder.value(&field.schema, &values[row]).within(&field.name)?;
                }
                push_sized(&mut self.records, &encoder.output);
                self.updated += 1;
            }
            io.pace(self.records.len() - size_before).await?;
        }
        Ok(())
    }

    /// Adds a `HoodieDeleteRecord`. Its ordering value is the `int` 0, which beats whatever came before it
    /// (`OrderingValues.isDefault`).
    pub fn delete(&mut self, key: &str, folder: &str) {
        for text in [key, folder] {
            self.deletes.long(1);
            self.deletes.bytes(text.as_bytes());
        }
        self.deletes.long(INT_WRAPPER);
        self.deletes.long(0);
        self.deleted += 1;
    }

    /// The file's bytes, for the instant of this time. `schema` is the JSON of the records' schema.
    pub fn finish(self, time: &str, schema: &str) -> Bytes {
        let header = [(HeaderKey::Instant, time), (HeaderKey::Schema, schema)];
        let version = CONTENT_VERSION.to_be_bytes();
        let mut file = Vec::with_capacity(self.size() + 2 * (schema.len() + 128));

        if self.updated > 0 {
            push_block(&mut file, AVRO_BLOCK, &header, &[&version, &self.updated.to_be_bytes(), &self.records]);
        }
        if self.deleted > 0 {
            // An Avro array: its count, its items, and a zero.
            let mut list = Encoder::default();
            list.long(self.deleted.into());
            list.fixed(&self.deletes.output);
            list.long(0);
            let length = (list.output.len() as u32).to_be_bytes();
            push_block(&mut file, DELETE_BLOCK, &header, &[&version, &length, &list.output]);
        }
        file.into()
    }
}

fn push_sized(output: &mut Vec<u8>, bytes: &[u8]) {
    output.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    output.extend_from_slice(bytes);
}

/// `content` comes in parts.
fn push_block(file: &mut Vec<u8>, kind: u32, header: &[(HeaderKey, &str)], content: &[&[u8]]) {
    let start = file.len();
    file.extend_from_slice(MAGIC);
    // The block's length goes here, once it is known.
    file.extend_from_slice(&[0; 8]);
    let body_start = file.len();

    for number in [FORMAT_VERSION, kind, header.len() as u32] {
        file.extend_from_slice(&number.to_be_bytes());
    }
    for (key, value) in header {
        file.extend_from_slice(&(*key as u32).to_be_bytes());
        push_sized(file, value.as_bytes());
    }
    let content_length: usize = content.iter().map(|part| part.len()).sum();
    file.extend_from_slice(&(content_length as u64).to_be_bytes());
    content.iter().for_each(|part| file.extend_from_slice(part));
    // The footer has no entries.
    file.extend_from_slice(&0u32.to_be_bytes());

    // The last length counts all before it, and the first all after it.
    file.extend_from_slice(&((file.len() - start) as u64).to_be_bytes());
    let body_length = (file.len() - body_start) as u64;
    file[body_start - 8..body_start].copy_from_slice(&body_length.to_be_bytes());
}
