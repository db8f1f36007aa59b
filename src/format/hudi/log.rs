//! The framing of log files (`HoodieLogFileReader`). Numbers are big-endian, and each block is:
//!
//! `#HUDI#`, length (8), version (4), type (4), header, content's length (8), content, footer, length (8).

use bytes::Bytes;

use super::metadata::{items, text};
use crate::codec::avro::{self, Decoder};
use crate::error::{Error, Result};
use crate::io::{Io, Reservation};
use crate::model::Value;
use crate::{bail, err, limits};

/// Starts each block.
pub const MAGIC: &[u8] = b"#HUDI#";

/// Above the number of header keys that Hudi has.
const MAX_HEADERS: u64 = 64;

/// What a block holds (`HoodieLogBlock.HoodieLogBlockType`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockType {
    Rollback,
    Delete,
    Avro,
    HFile,
    Parquet,
    /// Change records, which repeat what other blocks hold.
    Changes,
    Unknown,
    /// What a writer left when it failed part of the way, or damage. It may still have its header.
    Corrupt,
}

/// The header entries that we read, by their ordinals in `HoodieLogBlock.HeaderMetadataType`.
#[derive(Clone, Copy)]
pub enum HeaderKey {
    Instant = 0,
    Target = 1,
    Schema = 2,
    CompactedInstants = 4,
    IsPartial = 7,
}

/// One block of a log file. It shares the file's bytes.
pub struct Block {
    pub kind: BlockType,
    header: Vec<(u64, Bytes)>,
    pub content: Bytes,
}

/// A whole log file, charged to the budget.
pub async fn fetch(io: &Io, path: &str, size: u64) -> Result<(Bytes, Reservation)> {
    if size > limits::METADATA_BYTES as u64 {
        bail!(Limit, "the log file {path} is larger than {} MB; compact the table", limits::METADATA_BYTES >> 20);
    }
    let held = io.reserve(size as usize, "a Hudi log file").await?;
    Ok((io.get_range(path, 0..size).await?, held))
}

/// Splits a log file into its blocks. Corrupt blocks in a row come as one.
pub fn blocks(file: &Bytes) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut rest = &file[..];
    while !rest.is_empty() {
        let mut block = Block { kind: BlockType::Corrupt, header: Vec::new(), content: Bytes::new() };
        let length = block.parse(file, rest).unwrap_or_else(|| distance_to_next_block(rest));
        rest = &rest[length..];
        if block.kind != BlockType::Corrupt || blocks.last().is_none_or(|last| last.kind != BlockType::Corrupt) {
            blocks.push(block);
        }
    }
    blocks
}

/// A corrupt block ends where the magic bytes come again, or else with the file.
fn distance_to_next_block(bytes: &[u8]) -> usize {
    let next = bytes[1..].windows(MAGIC.len()).position(|window| window == MAGIC);
    next.map_or(bytes.len(), |at| at + 1)
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn number(&mut self, width: usize) -> Option<u64> {
        let (digits, rest) = self.0.split_at_checked(width)?;
        self.0 = rest;
        Some(digits.iter().fold(0, |number, digit| number << 8 | u64::from(*digit)))
    }

    /// Bytes behind their length.
    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number(width)?).ok()?;
        let (bytes, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(bytes)
    }
}

impl Block {
    /// Gives the block's length, if it is whole.
    fn parse(&mut self, file: &Bytes, bytes: &[u8]) -> Option<usize> {
        let after_magic = bytes.strip_prefix(MAGIC)?;
        let mut cursor = Cursor(after_magic.get(8..)?);
        let version = cursor.number(4)?;
        let kind = cursor.number(4)?;
        for _ in 0..cursor.number(4).filter(|count| *count <= MAX_HEADERS)? {
            self.header.push((cursor.number(4)?, file.slice_ref(cursor.sized(4)?)));
        }
        let content = cursor.sized(8)?;
        // A block is whole if the length at its end agrees with that at its start.
        let length = MAGIC.len() + 8 + Cursor(after_magic).sized(8)?.len();
        let footer = bytes.get(bytes.len() - cursor.0.len()..length)?;
        let stated = Cursor(footer.last_chunk::<8>()?).number(8)?;
        if stated != length as u64 - 8 {
            return None;
        }

        self.content = file.slice_ref(content);
        self.kind = match (version, kind) {
            (1, 0) => BlockType::Rollback,
            (1, 1) => BlockType::Delete,
            (1, 3) => BlockType::Avro,
            (1, 4) => BlockType::HFile,
            (1, 5) => BlockType::Parquet,
            (1, 6) => BlockType::Changes,
            _ => BlockType::Unknown,
        };
        Some(length)
    }

    /// The text of a header entry.
    pub fn header(&self, key: HeaderKey) -> Option<&str> {
        let (_, value) = self.header.iter().find(|(known, _)| *known == key as u64)?;
        std::str::from_utf8(value).ok()
    }

    /// The schema that a data block's records were written with.
    pub fn schema(&self) -> Result<avro::Schema> {
        avro::Schema::parse(self.header(HeaderKey::Schema).ok_or_else(|| err!(Corrupt, "a log block has no schema"))?)
    }

    /// The encoded records of an Avro block.
    pub fn records(&self) -> Result<impl Iterator<Item = Result<&[u8]>>> {
        let mut cursor = Cursor(&self.content);
        let count = cursor.number(4).and_then(|_version| cursor.number(4)).ok_or_else(cut_short)?;
        Ok((0..count).map(move |_| cursor.sized(4).ok_or_else(cut_short)))
    }

    /// Calls `visit` with the key and the ordering values of each record of a delete block.
    pub fn deletes(&self, visit: &mut dyn FnMut(String, Vec<OrderingValue>) -> Result<()>) -> Result<()> {
        let mut cursor = Cursor(&self.content);
        let version = cursor.number(4).ok_or_else(cut_short)?;
        if version != 3 {
            bail!(Unsupported, "delete blocks of version {version} (Kryo) are not supported; compact the table");
        }
        let schema = avro::Schema::parse(DELETE_RECORD)?;
        Decoder::new(cursor.sized(4).ok_or_else(cut_short)?).items(&mut |decoder| {
            let record = decoder.value(&schema)?;
            let wrapper = record.get("order");
            let wrappers =
                if wrapper.get("all").is_null() { std::slice::from_ref(wrapper) } else { items(wrapper.get("all")) };
            visit(text(record.get("key")), wrappers.iter().map(OrderingValue::from_wrapper).collect())
        })
    }
}

fn cut_short() -> Error {
    err!(Corrupt, "a log block is cut short")
}

/// One ordering value of a delete, which does not know its column's type.
pub enum OrderingValue {
    /// Null or the `int` 0: the delete beats whatever came before it.
    Default,
    Value(Value),
}

impl OrderingValue {
    fn from_wrapper(wrapper: &Value) -> OrderingValue {
        match wrapper {
            Value::Struct(_, values) if *wrapper.get("int") != Value::Int(0) => {
                values.first().cloned().map_or(OrderingValue::Default, OrderingValue::Value)
            }
            _ => OrderingValue::Default,
        }
    }
}

/// The wire form of `HoodieDeleteRecord`, whose schema the block does not carry.
const DELETE_RECORD: &str = r#"{"type":"record","name":"Delete","fields":[
{"name":"key","type":["null","string"]},{"name":"folder","type":["null","string"]},{"name":"order","type":["null",
{"type":"record","name":"B","fields":[{"name":"v","type":"boolean"}]},
{"type":"record","name":"I","fields":[{"name":"int","type":"int"}]},
{"type":"record","name":"L","fields":[{"name":"v","type":"long"}]},
{"type":"record","name":"F","fields":[{"name":"v","type":"float"}]},
{"type":"record","name":"D","fields":[{"name":"v","type":"double"}]},
{"type":"record","name":"Y","fields":[{"name":"v","type":"bytes"}]},
{"type":"record","name":"S","fields":[{"name":"v","type":"string"}]},
{"type":"record","name":"Date","fields":[{"name":"v","type":{"type":"int","logicalType":"date"}}]},
{"type":"record","name":"N","fields":[{"name":"v","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":15}}]},
{"type":"record","name":"T","fields":[{"name":"v","type":{"type":"long","logicalType":"time-micros"}}]},
{"type":"record","name":"Ts","fields":[{"name":"v","type":{"type":"long","logicalType":"timestamp-micros"}}]},
{"type":"record","name":"A","fields":[{"name":"all","type":["null",{"type":"array",
"items":["null","B","I","L","F","D","Y","S","Date","N","T","Ts","Date"]}]}]}]}]}"#;
