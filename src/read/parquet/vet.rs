//! The `parquet` crate's decoders trust a page, and panic where it lies. These checks come first.

use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescPtr;

use super::deltas::Deltas;
use super::hybrid::Hybrid;
use super::page::{Sections, damaged, plain_entries};
use crate::bail;
use crate::error::Result;

const DECIMAL_BYTES: usize = 16;

/// Values of varying length that the crate would take on trust.
#[derive(Clone, Copy)]
enum Unchecked {
    Decimals,
    Text,
}

impl Unchecked {
    /// The first `kept` bytes are those of a value that has passed.
    fn admits(self, value: &[u8], kept: usize) -> bool {
        match self {
            Unchecked::Decimals => value.len() <= DECIMAL_BYTES,
            Unchecked::Text => {
                let last_character = value[..kept].iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
                str::from_utf8(&value[last_character..]).is_ok()
            }
        }
    }
}

/// Sees the pages of one column chunk in order.
pub struct Vet {
    column: ColumnDescPtr,
    budget: usize,
    has_dictionary: bool,
}

impl Vet {
    pub fn new(column: ColumnDescPtr, budget: usize) -> Vet {
        Vet { column, budget, has_dictionary: false }
    }

    pub fn check(&mut self, mut page: Page) -> Result<Page> {
        if page.is_dictionary_page() {
            self.has_dictionary = true;
            return if self.plain_is_sound(page.buffer(), page.num_values() as usize) {
                Ok(page)
            } else {
                Err(damaged())
            };
        }
        let (max_repetition, max_definition) = (self.column.max_rep_level(), self.column.max_def_level());
        let Sections { repetition, definition, values } = Sections::of(&page, max_repetition, max_definition)?;
        let count = page.num_values() as usize;
        Hybrid::count_levels(repetition, max_repetition, count, 0).ok_or_else(damaged)?;
        let present = Hybrid::count_levels(definition, max_definition, count, max_definition).ok_or_else(damaged)?;
        if let (0, Page::DataPage { encoding, buf, .. } | Page::DataPageV2 { encoding, buf, .. }) = (present, &mut page)
        {
            // Nulls need no dictionary and no header, and some writers leave them out.
            *encoding = Encoding::PLAIN;
            buf.truncate(buf.len() - values.len());
            return Ok(page);
        }
        let is_sound = match page.encoding() {
            Encoding::PLAIN => self.plain_is_sound(&values, present),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => self.has_dictionary && !values.is_empty(),
            Encoding::BYTE_STREAM_SPLIT => values.len().checked_div(self.width()) >= Some(present),
            Encoding::DELTA_BINARY_PACKED => Deltas::open(&values, present, count).is_some(),
            Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY => {
                // All of the page's lengths are decoded at once.
                if count > self.budget / 8 {
                    bail!(Limit, "a Parquet page of {count} strings does not fit the memory budget");
                }
                self.check_deltas(page.encoding(), &values, present, count).is_some()
            }
            _ => true,
        };
        if is_sound { Ok(page) } else { Err(damaged()) }
    }

    fn width(&self) -> usize {
        match self.column.physical_type() {
            Physical::INT32 | Physical::FLOAT => 4,
            Physical::INT64 | Physical::DOUBLE => 8,
            _ => self.column.type_length().max(0) as usize,
        }
    }

    fn unchecked(&self, encoding: Encoding) -> Option<Unchecked> {
        match (self.column.physical_type(), self.column.converted_type(), encoding) {
            (Physical::BYTE_ARRAY, ConvertedType::DECIMAL, _) => Some(Unchecked::Decimals),
            // In this one encoding, it would let a character be split between two values.
            (_, ConvertedType::UTF8, Encoding::DELTA_LENGTH_BYTE_ARRAY) => Some(Unchecked::Text),
            (_, ConvertedType::JSON, _) => Some(Unchecked::Text),
            _ => None,
        }
    }

    fn plain_is_sound(&self, values: &[u8], count: usize) -> bool {
        let unchecked = self.unchecked(Encoding::PLAIN);
        unchecked.is_none_or(|unchecked| plain_entries(values).take(count).all(|value| unchecked.admits(value, 0)))
    }

    /// Each value is the start of the one before it, and bytes of its own.
    fn check_deltas(&self, encoding: Encoding, mut rest: &[u8], present: usize, count: usize) -> Option<()> {
        let unchecked = self.unchecked(encoding);
        let [mut shared, mut own] = [(); 2].map(|()| vec![0; unchecked.map_or(0, |_| present)]);
        if encoding == Encoding::DELTA_BYTE_ARRAY {
            rest = Deltas::open(rest, present, count)?.read_lengths(&mut shared)?;
        }
        rest = Deltas::open(rest, present, count)?.read_lengths(&mut own)?;
        let Some(unchecked) = unchecked else { return Some(()) };
        let mut value = Vec::new();
        for (shared, own) in shared.into_iter().zip(own) {
            value.truncate(shared as usize);
            let kept = value.len();
            value.extend_from_slice(rest.split_off(..own as usize)?);
            if !unchecked.admits(&value, kept) {
                return None;
            }
        }
        Some(())
    }
}
