//! Reads what `js/input/values.ts` writes: a tag byte, then little-endian contents.

use std::rc::Rc;

use bytes::Bytes;

use super::Chunk;
use super::spelling::Spelling;
use crate::err;
use crate::error::{Error, Result};
use crate::model::Value;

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

/// Above what JavaScript lets through.
const MAX_DEPTH: usize = 128;

/// Decodes one piece, which holds whole rows.
#[derive(Default)]
pub struct TaggedReader {
    bytes: Bytes,
    at: usize,
    shapes: Vec<Rc<[String]>>,
    values_read: usize,
    spelling: Spelling,
}

fn malformed() -> Error {
    err!(InvalidArgument, "the rows to write are malformed")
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

    /// The next rows, up to either limit, or `None` at the end of the piece.
    pub fn next(&mut self, max_rows: usize, max_values: usize) -> Result<Option<Chunk>> {
        let mut rows = Vec::new();
        self.values_read = 0;
        while rows.len() < max_rows && self.values_read < max_values {
            match self.bytes.get(self.at) {
                Some(&(NEW_SHAPE | KNOWN_SHAPE)) => rows.push(self.value(0)?),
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
        self.values_read += 1;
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
                let entries = (0..self.count()?).map(|_| Ok((self.value(depth + 1)?, self.value(depth + 1)?)));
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
        let mut values = Vec::with_capacity(count.min(256));
        for _ in 0..count {
            values.push(self.value(depth + 1)?);
        }
        Ok(values)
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
