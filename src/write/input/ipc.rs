//! Finds the messages in Arrow IPC streams or files that arrive cut anywhere.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, make_array};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::{Endianness, Message};
use arrow_schema::{DataType, SchemaRef};
use bytes::{Buf, Bytes};

use super::ipc_arrays::{ArrayReader, malformed, parse_header};
use super::{Chunk, ChunkBounds};
use crate::error::{Code, Context, Error, Result};
use crate::io::{Io, Reservation};
use crate::model::{Field, arrow};
use crate::write::gather::{self, concat_arrays};
use crate::{bail, err, limits};

const FILE_MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];
/// Flechette writes it a second time before a file's footer.
const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];
const CHUNK_BYTES_PER_COLUMN: usize = 64 << 10;
const MAX_CHUNK_BYTES: usize = 1 << 20;
const MAX_CHUNK_ROWS: usize = 1 << 16;
const MESSAGE: &str = "one Arrow record batch (send smaller ones)";

/// What the next bytes are.
enum Expecting {
    /// The continuation marker and a header's length, or a file's magic.
    Prefix,
    Header {
        length: usize,
    },
    Body {
        header: Buffer,
        length: usize,
    },
    /// It ends with its own length and the magic, and says nothing new.
    FileFooter,
}

/// The rows of a decoded batch that are still to be given.
struct PendingRows {
    batch: RecordBatch,
    /// How many make a chunk, if they are of the average size.
    chunk_rows: usize,
}

/// Decodes the Arrow columnar format's "IPC Streaming Format" and "IPC File Format", from start to end.
pub struct IpcReader {
    io: Io,
    unread: Bytes,
    expecting: Expecting,
    gathered: MutableBuffer,
    in_file: bool,
    schema: Option<SchemaRef>,
    /// For each dictionary-encoded field in depth-first order, its dictionary's id and type.
    encoded: Vec<(i64, DataType)>,
    dictionaries: HashMap<i64, ArrayRef>,
    pending: Option<PendingRows>,
    batch_memory: Reservation,
    dictionary_memory: Reservation,
}

impl IpcReader {
    /// Bytes come through [`IpcReader::push`].
    pub fn new(io: &Io) -> IpcReader {
        IpcReader {
            io: io.clone(),
            unread: Bytes::new(),
            expecting: Expecting::Prefix,
            gathered: MutableBuffer::new(0),
            in_file: false,
            schema: None,
            encoded: Vec::new(),
            dictionaries: HashMap::new(),
            pending: None,
            batch_memory: io.reservation(MESSAGE),
            dictionary_memory: io.reservation("Arrow dictionaries"),
        }
    }

    /// Call it once [`IpcReader::next`] has given `None`.
    pub fn push(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    /// Refuses data that ends within a message or a file.
    pub fn require_boundary(&self) -> Result<()> {
        let fault = "it is cut short";
        match self.expecting {
            Expecting::Prefix if !self.gathered.is_empty() => Err(self.refuse_prefix(&self.gathered, fault)),
            Expecting::Prefix if !self.in_file => Ok(()),
            _ => Err(malformed(fault)),
        }
    }

    /// Where a stream should start, the bytes may be a file of another kind.
    fn refuse_prefix(&self, prefix: &[u8], fault: &str) -> Error {
        match other_format(prefix) {
            _ if self.in_file && self.schema.is_none() => file_without_schema(),
            Some(format) if self.schema.is_none() => err!(
                InvalidArgument,
                "the data is {format}, but bytes must be Arrow IPC; read it into rows or an Arrow table first"
            ),
            _ => malformed(fault),
        }
    }

    /// What it holds of the latest piece.
    pub fn unread_bytes(&self) -> usize {
        self.unread.len()
    }

    /// `None` when it needs more bytes.
    pub(super) async fn next(&mut self, bounds: &ChunkBounds<'_>) -> Result<Option<Chunk>> {
        loop {
            if let Some(rows) = self.take_rows(bounds)? {
                return Ok(Some(Chunk::Arrow(rows)));
            }

            if matches!(self.expecting, Expecting::FileFooter) {
                self.skip_file_footer()?;
            }
            let wanted = match self.expecting {
                Expecting::Prefix => 8,
                Expecting::Header { length } | Expecting::Body { length, .. } => length,
                Expecting::FileFooter => return Ok(None),
            };
            let Some(bytes) = self.gather(wanted).await? else { return Ok(None) };

            self.expecting = match std::mem::replace(&mut self.expecting, Expecting::Prefix) {
                Expecting::Header { .. } => {
                    let length = usize::try_from(parse_header(&bytes)?.bodyLength());
                    let length = length.map_err(|_| malformed("a message has an impossible length"))?;
                    Expecting::Body { header: bytes, length }
                }
                Expecting::Body { header, .. } => {
                    match self.read_message(parse_header(&header)?, bytes).map_err(as_misuse)? {
                        Some(declared) => return Ok(Some(Chunk::Declared(declared))),
                        None => Expecting::Prefix,
                    }
                }
                _ => self.read_prefix(&bytes)?,
            };
        }
    }

    /// The next rows of the latest batch, if it has any left.
    fn take_rows(&mut self, bounds: &ChunkBounds) -> Result<Option<RecordBatch>> {
        let Some(PendingRows { batch, chunk_rows }) = self.pending.take() else { return Ok(None) };
        if batch.num_rows() == 0 {
            return Ok(None);
        }

        // Rows differ, and the table's types may be wider than the batch's, so these very rows are measured.
        let mut rows = chunk_rows.min(bounds.max_rows).min(batch.num_rows());
        let mut size = bounds.sizer.of_batch(&batch, rows);
        while rows > 1 && bounds.limits.is_full(size) {
            rows /= 2;
            size = bounds.sizer.of_batch(&batch, rows);
        }
        if rows == 1 {
            bounds.limits.check_row(size, bounds.first_row)?;
        }

        self.pending = Some(PendingRows { batch: batch.slice(rows, batch.num_rows() - rows), chunk_rows });
        Ok(Some(batch.slice(0, rows)))
    }

    /// The next `wanted` bytes, once all have been pushed.
    async fn gather(&mut self, wanted: usize) -> Result<Option<Buffer>> {
        if self.gathered.is_empty() {
            self.io.resize(&mut self.batch_memory, wanted, MESSAGE).await?;
            self.gathered = MutableBuffer::new(wanted);
        }

        let available = self.unread.len().min(wanted - self.gathered.len());
        self.gathered.extend_from_slice(&self.unread[..available]);
        self.unread.advance(available);
        Ok((self.gathered.len() == wanted).then(|| std::mem::take(&mut self.gathered).into()))
    }

    fn skip_file_footer(&mut self) -> Result<()> {
        while self.unread.has_remaining() {
            self.batch_memory.resize(2 * self.gathered.len())?;
            self.gathered.push(self.unread.get_u8());
            if let Some((footer, length)) = self.gathered.strip_suffix(FILE_MAGIC).and_then(<[u8]>::split_last_chunk)
                && u32::from_le_bytes(*length) as usize == footer.strip_prefix(&END_OF_STREAM).unwrap_or(footer).len()
            {
                self.expecting = Expecting::Prefix;
                self.in_file = false;
                self.gathered.clear();
                break;
            }
        }
        Ok(())
    }

    fn read_prefix(&mut self, prefix: &[u8]) -> Result<Expecting> {
        let Some(mut length) = prefix.strip_prefix(&CONTINUATION) else {
            // A file's magic may be padded with zeros.
            self.in_file |= prefix.starts_with(FILE_MAGIC);
            if prefix.starts_with(FILE_MAGIC) || (self.in_file && self.schema.is_none() && prefix == [0; 8]) {
                return Ok(Expecting::Prefix);
            }
            return Err(self.refuse_prefix(prefix, "a message does not start with the continuation marker"));
        };
        Ok(match length.get_u32_le() as usize {
            0 => {
                self.schema = None;
                if self.in_file { Expecting::FileFooter } else { Expecting::Prefix }
            }
            length if length > limits::METADATA_BYTES => return Err(malformed("a message has an impossible length")),
            length => Expecting::Header { length },
        })
    }

    /// Gives the fields if the message is a schema.
    fn read_message(&mut self, message: Message<'_>, body: Buffer) -> Result<Option<Vec<Field>>> {
        if let Some(schema) = message.header_as_schema() {
            return self.read_schema(schema).map(Some);
        }
        let Some(schema) = self.schema.clone() else {
            return Err(if self.in_file {
                file_without_schema()
            } else {
                malformed("it does not start with a schema")
            });
        };

        if let Some(batch) = message.header_as_record_batch() {
            let dictionaries = self.encoded.iter().map(|(id, _)| self.dictionaries.get(id).cloned()).collect();
            let mut reader = ArrayReader::new(batch, body, dictionaries, &mut self.batch_memory)?;
            let batch = reader.read_batch(&schema, batch.length())?;
            let row_bytes =
                usize::try_from(reader.expanded_bytes / batch.num_rows().max(1) as u64).unwrap_or(usize::MAX);
            let chunk_bytes = batch.num_columns().saturating_mul(CHUNK_BYTES_PER_COLUMN).min(MAX_CHUNK_BYTES);
            let chunk_rows = (chunk_bytes / row_bytes.max(1)).clamp(1, MAX_CHUNK_ROWS);
            self.pending = Some(PendingRows { batch, chunk_rows });
            return Ok(None);
        }
        self.read_dictionary(message, body)?;
        Ok(None)
    }

    fn read_dictionary(&mut self, message: Message<'_>, body: Buffer) -> Result<()> {
        let unknown = || malformed("it has a message of an unknown kind");
        let dictionary = message.header_as_dictionary_batch().ok_or_else(unknown)?;
        let (id, ty) = self.encoded.iter().find(|(id, _)| *id == dictionary.id()).ok_or_else(unknown)?;
        let batch = dictionary.data().ok_or_else(unknown)?;

        let mut values = make_array(ArrayReader::new(batch, body, Vec::new(), &mut self.batch_memory)?.read(ty)?);
        if let Some(earlier) = self.dictionaries.get(id).filter(|_| dictionary.isDelta()) {
            values = concat_arrays(&[earlier, &values])?;
        }
        self.dictionaries.insert(*id, values);

        let size = |values: &ArrayRef| values.to_data().get_slice_memory_size().unwrap_or(0);
        self.batch_memory.resize(0)?;
        self.dictionary_memory.resize(self.dictionaries.values().map(size).sum())
    }

    fn read_schema(&mut self, encoded: arrow_ipc::Schema<'_>) -> Result<Vec<Field>> {
        if encoded.endianness() != Endianness::Little {
            bail!(Unsupported, "big-endian Arrow data is not supported");
        }
        let schema = arrow_ipc::convert::try_fb_to_schema(encoded)?;
        self.encoded.clear();
        self.dictionaries.clear();

        let mut declared = Vec::new();
        let mut nullable = Vec::new();
        for (field, stored) in schema.fields().iter().zip(encoded.fields().into_iter().flatten()) {
            let ty = arrow::type_of(field.data_type()).within(&format!("column \"{}\"", field.name()))?;
            find_dictionaries(stored, field.data_type(), &mut self.encoded)?;
            declared.push(Field::new(field.name(), ty, true));
            nullable.push(field.as_ref().clone().with_nullable(true));
        }
        self.schema = Some(Arc::new(arrow_schema::Schema::new(nullable)));
        Ok(declared)
    }
}

/// Names the kind of file that starts so.
fn other_format(prefix: &[u8]) -> Option<&'static str> {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    Some(match prefix {
        [b'P', b'A', b'R', b'1' | b'E', ..] => "a Parquet file",
        [b'O', b'R', b'C', next, ..] if next.is_ascii_control() => "an ORC file",
        [b'O', b'b', b'j', 1, ..] => "an Avro file",
        [b'F', b'E', b'A', b'1', ..] => "a Feather file of version 1",
        [b'P', b'K', 3, 4, ..] => "a ZIP archive or an Excel workbook",
        [0x1f, 0x8b, ..] => "a gzip file",
        _ if CONTINUATION.starts_with(prefix) || prefix.starts_with(&CONTINUATION) => return None,
        [b'{' | b'[', ..] if prefix.iter().all(is_text) => "JSON text",
        // The byte order mark of UTF-16.
        [0xff, 0xfe, ..] => "CSV or other text",
        _ if prefix.iter().all(is_text) && !FILE_MAGIC.starts_with(prefix) => "CSV or other text",
        _ => return None,
    })
}

/// Some writers put the schema in the footer alone. `js/input/arrow-file.ts` reads such a file if it is whole.
fn file_without_schema() -> Error {
    err!(
        InvalidArgument,
        "the data is in Arrow's file format, with no schema before its rows; \
         give the whole file as one Uint8Array, or use the IPC stream format"
    )
}

/// The bytes are the caller's argument, not a stored file.
fn as_misuse(error: Error) -> Error {
    if error.code() == Code::Corrupt { malformed(error.message()) } else { error }
}

fn find_dictionaries(stored: arrow_ipc::Field<'_>, ty: &DataType, found: &mut Vec<(i64, DataType)>) -> Result<()> {
    let children = match ty {
        DataType::Dictionary(_, values) if values.is_nested() => {
            bail!(Unsupported, "an Arrow dictionary of nested values is not supported")
        }
        DataType::Dictionary(_, values) => {
            found.extend(stored.dictionary().map(|dictionary| (dictionary.id(), values.as_ref().clone())));
            return Ok(());
        }
        _ => gather::children(ty),
    };
    let mut pairs = stored.children().into_iter().flatten().zip(children);
    pairs.try_for_each(|(stored, field)| find_dictionaries(stored, field.data_type(), found))
}
