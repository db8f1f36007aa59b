//! Reads what `js/input/values.ts` writes: a tag byte, then little-endian contents.

use std::rc::Rc;

use bytes::Bytes;

use super::size::Size;
use super::spelling::Spelling;
use super::{Chunk, ChunkBounds, Piece};
use crate::error::{Error, Result};
use crate::model::Value;
use crate::{bail, err};

// The tags.
const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const FLOAT: u8 = 3;
const INT: u8 = 4;
const STRING: u8 = 5;
const BYTES: u8 = 6;
const LIST: u8 = 7;
const MAP: u8 = 8;
/// An object, with the names of its members. Such a list of names is a shape.
const NEW_SHAPE: u8 = 9;
/// An object, with the number of an earlier shape.
const KNOWN_SHAPE: u8 = 10;
const DECIMAL: u8 = 11;
const TIMESTAMP: u8 = 12;
/// Between rows: the [`Spelling`] of those that follow.
const SPELLING: u8 = 16;
/// A piece of its own: the length of the next one.
const ANNOUNCEMENT: u8 = 17;

/// Above what JavaScript lets through.
const MAX_DEPTH: usize = 128;

/// Decodes one piece, which holds whole rows.
#[derive(Default)]
pub struct TaggedReader {
    bytes: Bytes,
    at: usize,
    shapes: Vec<Rc<[String]>>,
    /// How many more values the current row may have.
    values_left: usize,
    spelling: Spelling,
}

fn malformed() -> Error {
    err!(InvalidArgument, "the rows to write are malformed")
}

/// The length of the next piece, if this one only announces it.
pub fn announced_bytes(piece: &Piece) -> Option<usize> {
    let Piece::Values(bytes) = piece else { return None };
    let length = bytes.strip_prefix(&[ANNOUNCEMENT])?.try_into().ok()?;
    Some(u32::from_le_bytes(length) as usize)
}

impl TaggedReader {
    /// Starts at the first byte.
    pub fn new(bytes: Bytes) -> TaggedReader {
        TaggedReader { bytes, ..TaggedReader::default() }
    }

    /// That of the rows which [`TaggedReader::next`] gave last.
    pub fn spelling(&self) -> Spelling {
        self.spelling
    }

    /// The bytes of the piece, until its last row has been given.
    pub fn memory_size(&self) -> usize {
        self.bytes.len()
    }

    /// The next rows, or `None` at the end of the piece.
    pub(super) fn next(&mut self, bounds: &ChunkBounds) -> Result<Option<Chunk>> {
        let mut rows = Vec::new();
        let mut size = Size::default();
        while rows.len() < bounds.max_rows && !bounds.limits.is_full(size) {
            match self.bytes.get(self.at) {
                Some(&(NEW_SHAPE | KNOWN_SHAPE)) => {
                    self.values_left = bounds.limits.row_values();
                    let row = self.value(0)?;
                    let row_size = bounds.sizer.of_row(&row);
                    bounds.limits.check_row(row_size, bounds.first_row + rows.len() as u64)?;
                    size += row_size;
                    rows.push(row);
                }
                Some(&SPELLING) if rows.is_empty() => {
                    self.spelling = match self.array()? {
                        [_, 0] => Spelling::Json,
                        [_, 1] => Spelling::Text,
                        _ => return Err(malformed()),
                    };
                }
                Some(&SPELLING) | None => break,
                Some(_) => return Err(malformed()),
            }
        }
        if self.at == self.bytes.len() {
            // The rows may wait long for room, and need the piece no more.
            *self = TaggedReader { spelling: self.spelling, ..TaggedReader::default() };
        }
        Ok((!rows.is_empty()).then_some(Chunk::Rows(rows)))
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if depth > MAX_DEPTH {
            return Err(malformed());
        }
        let [tag] = self.array()?;
        Ok(match tag {
            NULL => Value::Null,
            FALSE | TRUE => Value::Bool(tag == TRUE),
            FLOAT => Value::Float(f64::from_le_bytes(self.array()?)),
            INT => Value::Int(i64::from_le_bytes(self.array()?)),
            STRING => Value::Str(self.text()?),
            BYTES => Value::Bytes(self.counted_bytes()?),
            LIST => {
                let count = self.count()?;
                Value::List(self.values(count, depth)?)
            }
            MAP => {
                let count = self.count()?;
                self.take_values(count.saturating_mul(2))?;
                let entries = (0..count).map(|_| Ok((self.value(depth + 1)?, self.value(depth + 1)?)));
                Value::Map(entries.collect::<Result<_>>()?)
            }
            NEW_SHAPE | KNOWN_SHAPE => {
                let names = self.shape(tag)?;
                let values = self.values(names.len(), depth)?;
                Value::Struct(names, values)
            }
            DECIMAL => Value::Decimal(i128::from_le_bytes(self.array()?), u8::from_le_bytes(self.array()?)),
            TIMESTAMP => Value::Timestamp(i128::from_le_bytes(self.array()?)),
            _ => return Err(malformed()),
        })
    }

    fn values(&mut self, count: usize, depth: usize) -> Result<Vec<Value>> {
        self.take_values(count)?;
        let mut values = Vec::with_capacity(count);
        for _ in 0..count {
            values.push(self.value(depth + 1)?);
        }
        Ok(values)
    }

    /// Refuses values that the row has no room for, before they are read.
    fn take_values(&mut self, count: usize) -> Result<()> {
        // Each value takes a byte at least.
        if count > self.bytes.len() - self.at {
            return Err(malformed());
        }
        let Some(left) = self.values_left.checked_sub(count) else {
            bail!(
                Limit,
                "a row has more values than fit the memory budget. Raise it with configure({{ memoryBudget }})"
            );
        };
        self.values_left = left;
        Ok(())
    }

    fn shape(&mut self, tag: u8) -> Result<Rc<[String]>> {
        let number = self.count()?;
        if tag == KNOWN_SHAPE {
            return self.shapes.get(number).cloned().ok_or_else(malformed);
        }
        let names: Rc<[String]> = (0..number).map(|_| self.text()).collect::<Result<Vec<_>>>()?.into();
        self.shapes.push(names.clone());
        Ok(names)
    }

    fn text(&mut self) -> Result<String> {
        String::from_utf8(self.counted_bytes()?).map_err(|_| malformed())
    }

    fn counted_bytes(&mut self) -> Result<Vec<u8>> {
        let length = self.count()?;
        let bytes = self.bytes[self.at..].get(..length).ok_or_else(malformed)?.to_vec();
        self.at += length;
        Ok(bytes)
    }

    fn count(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = *self.bytes[self.at..].first_chunk().ok_or_else(malformed)?;
        self.at += N;
        Ok(bytes)
    }
}
