//! Enough of Thrift's compact protocol to read and amend a Parquet page header or footer.
//! `None` means that the bytes ended early or make no sense.

use super::varint;
pub use super::varint::write_signed;

const MAX_DEPTH: u32 = 32;

// The types of fields and of items, from Thrift's `doc/specs/thrift-compact-protocol.md`.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// Ends a struct.
pub const STOP: u8 = 0;

/// A cursor over encoded bytes. Copy it to keep a place.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub rest: &'a [u8],
}

/// What precedes a field's value: its id in the struct, and its type.
#[derive(Clone, Copy)]
pub struct FieldHeader {
    pub id: i64,
    pub kind: u8,
}

impl FieldHeader {
    /// Whether a nested struct follows.
    pub fn is_struct(self) -> bool {
        self.kind == STRUCT
    }

    /// Whether an `i16`, an `i32` or an `i64` follows.
    pub fn is_integer(self) -> bool {
        (I16..=I64).contains(&self.kind)
    }

    /// Appends it to a struct whose last field has the id `previous`.
    pub fn write(self, previous: i64, out: &mut Vec<u8>) {
        match self.id - previous {
            delta @ 1..=15 => out.push((delta as u8) << 4 | self.kind),
            _ => {
                out.push(self.kind);
                write_signed(self.id, out);
            }
        }
    }
}

impl<'a> Reader<'a> {
    /// The bytes that were read after `earlier`, a copy of this reader.
    pub fn since(&self, earlier: Reader<'a>) -> &'a [u8] {
        &earlier.rest[..earlier.rest.len() - self.rest.len()]
    }

    /// A `binary` or a `string`.
    pub fn binary(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.varint()?).ok()?;
        self.rest.split_off(..length)
    }

    /// An unsigned number, such as a length.
    pub fn varint(&mut self) -> Option<u64> {
        varint::read(&mut self.rest)
    }

    /// An `i16`, an `i32` or an `i64`.
    pub fn signed(&mut self) -> Option<i64> {
        varint::read_signed(&mut self.rest)
    }

    /// The field after `previous` in a struct; `Some(None)` at the struct's end.
    pub fn field(&mut self, previous: i64) -> Option<Option<FieldHeader>> {
        let byte = *self.rest.split_off_first()?;
        if byte == STOP {
            return Some(None);
        }
        let id = if byte >> 4 == 0 { self.signed()? } else { previous.checked_add((byte >> 4).into())? };
        Some(Some(FieldHeader { id, kind: byte & 0x0f }))
    }

    /// A boolean or an integer; any other value is passed over and gives `Some(None)`.
    pub fn number(&mut self, field: FieldHeader) -> Option<Option<i64>> {
        match field.kind {
            TRUE | FALSE => Some(Some((field.kind == TRUE).into())),
            I16..=I64 => self.signed().map(Some),
            kind => self.skip(kind, 0).map(|()| None),
        }
    }

    /// Reads a list's header.
    pub fn list_length(&mut self) -> Option<u64> {
        let short = *self.rest.split_off_first()? >> 4;
        if short == 15 { self.varint() } else { Some(short.into()) }
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        }
        let length = match kind {
            // Only inside a list does a boolean take a byte of its own.
            TRUE | FALSE | BYTE => 1,
            I16..=I64 => return self.varint().map(drop),
            DOUBLE => 8,
            UUID => 16,
            BINARY => return self.binary().map(drop),
            MAP => {
                let entries = self.varint()?;
                let kinds = if entries > 0 { *self.rest.split_off_first()? } else { 0 };
                for _ in 0..entries {
                    self.skip(kinds >> 4, depth + 1)?;
                    self.skip(kinds & 0x0f, depth + 1)?;
                }
                0
            }
            LIST | SET => {
                let item = *self.rest.first()? & 0x0f;
                return (0..self.list_length()?).try_for_each(|_| self.skip(item, depth + 1));
            }
            STRUCT => {
                while let Some(field) = self.field(0)? {
                    if !matches!(field.kind, TRUE | FALSE) {
                        self.skip(field.kind, depth + 1)?;
                    }
                }
                0
            }
            _ => return None,
        };
        self.rest.split_off(..length).map(drop)
    }
}
