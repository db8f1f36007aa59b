//! Object container files, written.

use std::io::Read;

use bytes::Bytes;

use super::container::{MAGIC, SYNC_BYTES};
use super::{Encoder, Schema};
use crate::error::Result;
use crate::model::Value;

/// A block ends with the record that takes it past this, before compression.
const BLOCK_BYTES: usize = 64 << 10;

/// The codecs that every Avro reader must support.
#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Deflate,
}

/// Builds a whole file in memory.
pub struct ContainerWriter {
    schema: Schema,
    compression: Compression,
    sync: [u8; SYNC_BYTES],
    file: Encoder,
    block: Encoder,
    in_block: i64,
}

impl ContainerWriter {
    /// Writes the header. `sync` should be random.
    pub fn new(schema: &str, metadata: &[(&str, &str)], compression: Compression, sync: u128) -> Result<Self> {
        let codec = if compression == Compression::Deflate { "deflate" } else { "null" };
        let entries = [&[("avro.schema", schema), ("avro.codec", codec)], metadata].concat();
        let mut file = Encoder::default();
        let sync = sync.to_le_bytes();
        file.fixed(MAGIC);
        file.items(entries.len(), &mut |entry, index| {
            entry.bytes(entries[index].0.as_bytes());
            entry.bytes(entries[index].1.as_bytes());
            Ok(())
        })?;
        file.fixed(&sync);
        Ok(ContainerWriter {
            schema: Schema::parse(schema)?,
            compression,
            sync,
            file,
            block: Encoder::default(),
            in_block: 0,
        })
    }

    /// The schema that records must have.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Adds a record.
    pub fn append(&mut self, value: &Value) -> Result<()> {
        let schema = self.schema.clone();
        self.record().value(&schema, value)
    }

    /// Starts a record, which the caller encodes.
    pub fn record(&mut self) -> &mut Encoder {
        if self.block.output.len() >= BLOCK_BYTES {
            self.end_block();
        }
        self.in_block += 1;
        &mut self.block
    }

    /// Bytes so far, with the open block uncompressed.
    pub fn size(&self) -> usize {
        self.file.output.len() + self.block.output.len()
    }

    /// Ends the last block, and gives the file.
    pub fn finish(mut self) -> Bytes {
        if self.in_block > 0 {
            self.end_block();
        }
        self.file.output.into()
    }

    fn end_block(&mut self) {
        self.file.long(std::mem::take(&mut self.in_block));
        match self.compression {
            Compression::None => self.file.bytes(&self.block.output),
            Compression::Deflate => self.file.bytes(&deflate(&self.block.output)),
        }
        self.file.fixed(&self.sync);
        self.block.output.clear();
    }
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut deflated = Vec::new();
    // Reading from a slice cannot fail.
    _ = flate2::bufread::DeflateEncoder::new(bytes, flate2::Compression::default()).read_to_end(&mut deflated);
    deflated
}
