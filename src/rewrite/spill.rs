//! A scratch file in the table's store, for sorting more rows than fit in memory.
//!
//! It holds the sorted runs in blocks, each one record batch message of Arrow IPC. The schema and the index of the
//! blocks stay in memory, since nothing else ever reads the file.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::writer::{IpcWriteOptions, StreamEncoder};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use futures::future::try_join_all;

use crate::err;
use crate::error::Result;
use crate::io::{Io, Reservation, Upload, path};
use crate::write::order::SORT_BYTES_PER_ROW;
use crate::write::{batch_bytes, decode_batch_message};

/// The least that Arrow IPC allows, since blocks can be small.
const ALIGNMENT: usize = 8;

/// Consecutive rows of one sorted run.
pub struct Block {
    /// The sort key of its first row.
    pub first_key: Vec<u8>,
    /// What its rows take while they are sorted.
    pub memory_size: usize,
    range: Range<u64>,
}

/// The file is written, then sealed, then read, and at last removed.
pub struct Spill {
    io: Io,
    path: String,
    schema: SchemaRef,
    encoder: StreamEncoder,
    /// From the first block until the file is sealed.
    upload: Option<Upload>,
    size: u64,
    blocks: Vec<Block>,
    index_bytes: usize,
    /// Covers the index, and what the upload has not sent.
    memory: Reservation,
}

impl Spill {
    /// Stores nothing before the first block.
    pub fn new(io: &Io, root: &str, schema: SchemaRef) -> Result<Spill> {
        let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
        let mut encoder = StreamEncoder::try_new_with_options(&schema, options)?;
        // An encoder puts the schema before its first batch, so that is one which is not stored.
        encoder.encode(&RecordBatch::new_empty(schema.clone()))?;

        Ok(Spill {
            io: io.clone(),
            path: path::join(root, &format!("lakelet-sort-{}.tmp", io.uuid())),
            schema,
            encoder,
            upload: None,
            size: 0,
            blocks: Vec::new(),
            index_bytes: 0,
            memory: io.reservation("sorted rows on their way to the store"),
        })
    }

    /// Appends a block.
    pub async fn write(&mut self, first_key: &[u8], batch: &RecordBatch) -> Result<()> {
        let message = join(self.encoder.encode(batch)?);
        let range = self.size..self.size + message.len() as u64;
        self.size = range.end;
        let memory_size = batch_bytes(batch) + SORT_BYTES_PER_ROW * batch.num_rows();
        self.blocks.push(Block { first_key: first_key.to_vec(), memory_size, range });
        self.index_bytes += size_of::<Block>() + first_key.len();

        let upload = self.upload.get_or_insert_with(|| self.io.upload(&self.path));
        upload.write(message).await?;
        if !self.memory.try_resize(self.index_bytes + upload.buffered()) {
            upload.wait_for_part().await?;
        }
        self.memory.resize(self.index_bytes + upload.buffered())
    }

    /// Ends the file, and gives its blocks in the order of their first keys.
    pub async fn seal(&mut self) -> Result<Vec<Block>> {
        if let Some(upload) = self.upload.take() {
            upload.finish().await?;
        }
        self.memory.resize(self.index_bytes)?;

        self.blocks.sort_unstable_by(|a, b| (&a.first_key, a.range.start).cmp(&(&b.first_key, b.range.start)));
        Ok(std::mem::take(&mut self.blocks))
    }

    /// Fetches the blocks at once. The caller charges their rows.
    pub async fn read(&mut self, blocks: &[Block]) -> Result<Vec<RecordBatch>> {
        let fetches = blocks.iter().map(|block| self.io.get_range(&self.path, block.range.clone()));
        let messages = try_join_all(fetches).await?;

        let mut batches = Vec::new();
        for message in messages {
            let batch = decode_batch_message(&message, &self.schema, &mut self.memory);
            batches.push(batch.map_err(|cause| err!(Corrupt, "a scratch file is damaged").caused_by(cause))?);
        }
        Ok(batches)
    }

    /// What stays behind after a failure is an orphan, which a vacuum takes.
    pub async fn remove(self) {
        match self.upload {
            Some(upload) => upload.abort().await,
            None if self.size > 0 => self.io.shielded().delete(&self.path).await.unwrap_or_default(),
            None => {}
        }
    }
}

fn join(buffers: Vec<Buffer>) -> Bytes {
    let slices: Vec<&[u8]> = buffers.iter().map(Buffer::as_slice).collect();
    slices.concat().into()
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::error::Code;
    use crate::io::testing::Sandbox;
    use crate::model::{Schema, Value, arrow};

    fn row(n: i64) -> Vec<Value> {
        if n % 5 == 0 {
            return Vec::new();
        }
        let text = Value::Str("é".repeat(n as usize));
        vec![
            Value::Bool(n % 3 == 0),
            Value::Decimal(i128::from(n) << 70, 1),
            Value::List(vec![text.clone(), Value::Null]),
            Value::Map(vec![(Value::Int(n), text)]),
            Value::record(vec![("u", Value::Bytes(vec![n as u8; 16]))]),
        ]
    }

    #[test]
    fn blocks_come_back_by_first_key_and_damage_is_an_error() {
        let columns = "b: boolean, d: decimal(38,1), l: list<string>, m: map<int,string>, p: struct<u: uuid>, v: void";
        let schema = Schema::parse(columns).unwrap();
        let ids: Vec<i32> = schema.fields.iter().map(|field| field.id).collect();
        let values = |batch: &RecordBatch| arrow::tuples_of(batch, &schema, &ids).unwrap();
        let batch = arrow::batch_from_rows(&schema, &(0..40).map(row).collect::<Vec<_>>()).unwrap();

        let world = Sandbox::new();
        let io = world.io();
        let mut spill = Spill::new(&io, "memory://t", batch.schema()).unwrap();
        block_on(spill.write(b"b", &batch.slice(11, 29))).unwrap();
        block_on(spill.write(b"a", &batch.slice(0, 11))).unwrap();
        let blocks = block_on(spill.seal()).unwrap();
        let read = block_on(spill.read(&blocks)).unwrap();
        assert_eq!(read.iter().flat_map(values).collect::<Vec<_>>(), values(&batch));

        let cut = Block { first_key: Vec::new(), memory_size: 0, range: 0..blocks[0].range.start / 2 };
        assert_eq!(block_on(spill.read(&[cut])).unwrap_err().code(), Code::Corrupt);

        let path = spill.path.clone();
        block_on(spill.remove());
        assert_eq!(block_on(io.get(&path)).unwrap_err().code(), Code::NotFound);
        assert_eq!(world.memory().reserved(), 0);
    }
}
