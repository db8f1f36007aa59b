//! The `parquet` crate's decoders trust a page, and panic where it lies. These checks come first.

use bytes::Bytes;
use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescPtr;

use super::hybrid::{Hybrid, unpack};
use super::page::{Sections, damaged, longest_entry};
use crate::bail;
use crate::codec::thrift::Reader;
use crate::error::Result;

const DECIMAL_BYTES: usize = 16;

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
            return if self.entries_fit(page.buffer()) { Ok(page) } else { Err(damaged()) };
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
            Encoding::PLAIN => self.entries_fit(&values),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => self.has_dictionary && !values.is_empty(),
            Encoding::BYTE_STREAM_SPLIT => values.len().checked_div(self.width()) >= Some(present),
            Encoding::DELTA_BINARY_PACKED => Deltas::open(&values).is_some_and(|deltas| deltas.holds(present, count)),
            Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY => {
                // All of the page's lengths are decoded at once.
                if count > self.budget / 8 {
                    bail!(Limit, "a Parquet page of {count} strings does not fit the memory budget");
                }
                let mut lengths = vec![0; if self.has_loose_decimals() { present } else { 0 }];
                let mut after_lengths =
                    |bytes| Deltas::open(bytes).filter(|deltas| deltas.holds(present, count))?.add_to(&mut lengths);
                let rest = after_lengths(&values);
                let rest =
                    if page.encoding() == Encoding::DELTA_BYTE_ARRAY { rest.and_then(after_lengths) } else { rest };
                rest.is_some() && lengths.iter().all(|length| *length as usize <= DECIMAL_BYTES)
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

    /// Decimals that each have a length of their own.
    fn has_loose_decimals(&self) -> bool {
        (self.column.physical_type(), self.column.converted_type()) == (Physical::BYTE_ARRAY, ConvertedType::DECIMAL)
    }

    fn entries_fit(&self, plain: &Bytes) -> bool {
        !self.has_loose_decimals() || longest_entry(plain) <= DECIMAL_BYTES
    }
}

/// Numbers in the encoding `DELTA_BINARY_PACKED`.
struct Deltas<'a> {
    reader: Reader<'a>,
    miniblocks: usize,
    per_miniblock: usize,
    count: usize,
    first: i64,
}

impl<'a> Deltas<'a> {
    fn open(bytes: &'a [u8]) -> Option<Deltas<'a>> {
        let mut reader = Reader { rest: bytes };
        let mut number = || usize::try_from(reader.varint()?).ok();
        let (per_block, miniblocks, count) = (number()?, number()?, number()?);
        // Times the widest miniblock's bits, it must stay within 32 bits.
        let per_miniblock = per_block.checked_div(miniblocks).filter(|values| *values > 0 && per_block <= 1 << 20)?;
        let first = reader.signed()?;
        Some(Deltas { reader, miniblocks, per_miniblock, count, first })
    }

    fn holds(&self, least: usize, most: usize) -> bool {
        (least..=most).contains(&self.count)
    }

    /// Adds the first numbers to `sums`, one to each, and gives what follows the last block.
    fn add_to(mut self, sums: &mut [u32]) -> Option<&'a [u8]> {
        let (mut sums, mut number, mut left) = (sums.iter_mut(), self.first as u32, self.count.saturating_sub(1));
        if let Some(sum) = sums.next() {
            *sum = sum.saturating_add(number);
        }
        while left > 0 {
            let least_delta = self.reader.signed()? as u32;
            let widths = self.reader.rest.split_off(..self.miniblocks)?;
            // The last block has widths for miniblocks that it does not need.
            for width in widths.iter().take(left.div_ceil(self.per_miniblock)) {
                let width = Some(usize::from(*width)).filter(|width| *width <= 32)?;
                let packed = self.reader.rest.split_off(..width * self.per_miniblock / 8)?;
                for (at, sum) in (0..self.per_miniblock).zip(&mut sums) {
                    let mut delta = [0];
                    unpack(packed, at * width, width, &mut delta);
                    number = number.wrapping_add(least_delta).wrapping_add(delta[0]);
                    *sum = sum.saturating_add(number);
                }
                left = left.saturating_sub(self.per_miniblock);
            }
        }
        Some(self.reader.rest)
    }
}
