//! Streams the contents of log blocks: the records of a data block, and the keys of a delete block.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures::future::try_join_all;

use super::log::{Block, LogFile, big_endian};
use super::metadata::{items, text};
use crate::codec::avro::{self, Decoder};
use crate::error::{Error, Result};
use crate::io::{Io, Reservation, Share};
use crate::model::Value;
use crate::{bail, err};

/// The version of a block's content in which deletes are Avro (`HoodieLogBlock.version`).
pub const CONTENT_VERSION: u32 = 3;

/// The most ranges that are fetched at once.
const RANGES_AT_ONCE: usize = 64;

/// Holds any one record of a delete block: a key, a partition path and an ordering value.
const DELETE_RECORD_BYTES: usize = 64 << 10;

/// Reads the contents of some blocks, one after another, through a window of bounded size.
pub struct Contents<'a> {
    io: &'a Io,
    /// What has not been fetched yet.
    unfetched: VecDeque<(&'a LogFile, Range<u64>)>,
    /// What has been fetched and not begun. No piece spans two blocks.
    fetched: VecDeque<Bytes>,
    /// The next bytes of the current block.
    buffer: Bytes,
    /// How many of the current block's bytes come after `buffer`.
    left: u64,
    /// Covers a buffer that has outgrown the window.
    oversize: Reservation,
}

impl<'a> Contents<'a> {
    /// The caller charges the window, [`Share::AvroWindow`], twice over, unless the files are in memory.
    pub fn new(io: &'a Io, blocks: &[&'a Block]) -> Contents<'a> {
        let contents = blocks.iter().map(|block| (&*block.file, block.content.clone()));
        Contents {
            io,
            unfetched: contents.filter(|(_, range)| !range.is_empty()).collect(),
            fetched: VecDeque::new(),
            buffer: Bytes::new(),
            left: 0,
            oversize: io.reservation("a record of a Hudi log file"),
        }
    }

    /// Moves on to a block, which must be the next of those that were given.
    pub async fn begin(&mut self, block: &Block) -> Result<()> {
        while self.left > 0 {
            self.next_piece().await?;
        }
        self.buffer = Bytes::new();
        self.left = block.content.end - block.content.start;
        self.oversize.resize(0)
    }

    /// All that is left of the block.
    pub async fn rest(&mut self) -> Result<Bytes> {
        self.take(self.remaining()).await
    }

    /// At the start of an Avro block: how many records it has.
    pub async fn record_count(&mut self) -> Result<u64> {
        let _version = self.number().await?;
        self.number().await
    }

    /// The next encoded record of an Avro block.
    pub async fn record(&mut self) -> Result<Bytes> {
        let length = self.number().await?;
        self.take(length).await
    }

    /// At the start of a delete block: gets ready to read its records.
    pub async fn deletes(&mut self) -> Result<Deletes<'_, 'a>> {
        let version = self.number().await?;
        if version != u64::from(CONTENT_VERSION) {
            bail!(Unsupported, "delete blocks of version {version} (Kryo) are not supported; compact the table");
        }
        if self.number().await? > self.remaining() {
            return Err(cut_short());
        }
        Ok(Deletes { contents: self, schema: avro::Schema::parse(DELETE_RECORD)?, left_in_run: 0 })
    }

    fn remaining(&self) -> u64 {
        self.buffer.len() as u64 + self.left
    }

    async fn number(&mut self) -> Result<u64> {
        Ok(big_endian(&self.take(4).await?))
    }

    async fn take(&mut self, length: u64) -> Result<Bytes> {
        if length > self.remaining() {
            return Err(cut_short());
        }
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        if self.buffer.len() < length {
            self.fill(length).await?;
        }
        Ok(self.buffer.split_to(length))
    }

    /// Makes the buffer this long, or as long as the rest of the block.
    async fn fill(&mut self, length: usize) -> Result<()> {
        if self.buffer.is_empty() && self.left > 0 {
            self.buffer = self.next_piece().await?;
        }
        if self.buffer.len() >= length || self.left == 0 {
            return Ok(());
        }

        let window = self.io.share(Share::AvroWindow);
        self.oversize.resize(if length > window { length } else { 0 })?;
        let mut joined = Vec::with_capacity(length);
        joined.extend_from_slice(&std::mem::take(&mut self.buffer));
        while joined.len() < length && self.left > 0 {
            let mut piece = self.next_piece().await?;
            joined.extend_from_slice(&piece.split_to(piece.len().min(length - joined.len())));
            if !piece.is_empty() {
                self.left += piece.len() as u64;
                self.fetched.push_front(piece);
            }
        }
        self.buffer = joined.into();
        Ok(())
    }

    async fn next_piece(&mut self) -> Result<Bytes> {
        if self.fetched.is_empty() {
            self.fetch_window().await?;
        }
        let piece = self.fetched.pop_front().ok_or_else(cut_short)?;
        self.left = self.left.saturating_sub(piece.len() as u64);
        Ok(piece)
    }

    /// Fetches the next window's worth of contents, in one round trip.
    async fn fetch_window(&mut self) -> Result<()> {
        let mut room = self.io.share(Share::AvroWindow).max(1) as u64;
        let mut wave: Vec<(&LogFile, Vec<Range<u64>>)> = Vec::new();
        let mut last_end = 0;
        while room > 0
            && wave.len() < RANGES_AT_ONCE
            && let Some((file, mut range)) = self.unfetched.pop_front()
        {
            if let Some(bytes) = file.held(&range) {
                if wave.is_empty() {
                    self.fetched.push_back(bytes);
                } else {
                    self.unfetched.push_front((file, range));
                }
                break;
            }
            if range.end - range.start > room {
                self.unfetched.push_front((file, range.start + room..range.end));
                range.end = range.start + room;
            }

            // The ranges of one file may share a request, which then brings the headers between them too.
            let earlier = wave.last_mut().filter(|(other, _)| std::ptr::eq(*other, file));
            let start = if earlier.is_some() { last_end } else { range.start };
            room = room.saturating_sub(range.end - start);
            last_end = range.end;
            match earlier {
                Some((_, ranges)) => ranges.push(range),
                None => wave.push((file, vec![range])),
            }
        }

        let fetched = try_join_all(wave.iter().map(|(file, ranges)| self.io.get_ranges(&file.path, ranges))).await?;
        self.fetched.extend(fetched.into_iter().flatten());
        Ok(())
    }
}

/// The records of a delete block, which are the items of one Avro array (`HoodieDeleteRecordList`).
pub struct Deletes<'c, 'a> {
    contents: &'c mut Contents<'a>,
    schema: avro::Schema,
    /// An array comes in runs, each behind its count.
    left_in_run: u64,
}

impl Deletes<'_, '_> {
    /// The next key, with its ordering values.
    pub async fn next(&mut self) -> Result<Option<(String, Vec<OrderingValue>)>> {
        if self.contents.buffer.len() < DELETE_RECORD_BYTES {
            self.contents.fill(4 * DELETE_RECORD_BYTES).await?;
        }
        let buffer = &mut self.contents.buffer;
        let mut decoder = Decoder::new(buffer);
        if self.left_in_run == 0 {
            let count = decoder.long()?;
            if count == 0 {
                return Ok(None);
            }
            if count < 0 {
                let _bytes_in_run = decoder.long()?;
            }
            self.left_in_run = count.unsigned_abs();
        }
        let record = decoder.value(&self.schema)?;
        let used = buffer.len() - decoder.rest().len();
        buffer.advance(used);
        self.left_in_run -= 1;

        let wrapper = record.get("order");
        let wrappers =
            if wrapper.get("all").is_null() { std::slice::from_ref(wrapper) } else { items(wrapper.get("all")) };
        Ok(Some((text(record.get("key")), wrappers.iter().map(OrderingValue::from_wrapper).collect())))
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
