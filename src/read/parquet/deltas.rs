//! Parquet's encoding `DELTA_BINARY_PACKED`, as far as checking a page needs it. `None` means damage.

use super::hybrid::unpack;
use crate::codec::thrift::Reader;

pub struct Deltas<'a> {
    reader: Reader<'a>,
    miniblocks: usize,
    per_miniblock: usize,
    count: usize,
    first: i64,
}

impl<'a> Deltas<'a> {
    /// If they hold from `least` to `most` numbers.
    pub fn open(bytes: &'a [u8], least: usize, most: usize) -> Option<Deltas<'a>> {
        let mut reader = Reader { rest: bytes };
        let mut number = || usize::try_from(reader.varint()?).ok();
        let (per_block, miniblocks, count) = (number()?, number()?, number()?);
        // Times the widest miniblock's bits, it must stay within 32 bits.
        let per_miniblock = per_block.checked_div(miniblocks).filter(|values| *values > 0 && per_block <= 1 << 20)?;
        let first = reader.signed()?;
        (least..=most).contains(&count).then_some(Deltas { reader, miniblocks, per_miniblock, count, first })
    }

    /// Fills `lengths` with the first numbers, and gives what follows the last block.
    pub fn read_lengths(mut self, lengths: &mut [u32]) -> Option<&'a [u8]> {
        let (mut number, mut left) = (self.first as u32, self.count.saturating_sub(1));
        let mut lengths = lengths.iter_mut();
        if let Some(length) = lengths.next() {
            *length = number;
        }
        while left > 0 {
            let least_delta = self.reader.signed()? as u32;
            let widths = self.reader.rest.split_off(..self.miniblocks)?;
            // The last block has widths for miniblocks that it does not need.
            for width in widths.iter().take(left.div_ceil(self.per_miniblock)) {
                let width = Some(usize::from(*width)).filter(|width| *width <= 32)?;
                let packed = self.reader.rest.split_off(..width * self.per_miniblock / 8)?;
                for (at, length) in (0..self.per_miniblock).zip(&mut lengths) {
                    unpack(packed, at * width, width, std::slice::from_mut(length));
                    number = number.wrapping_add(least_delta).wrapping_add(*length);
                    *length = number;
                }
                left = left.saturating_sub(self.per_miniblock);
            }
        }
        Some(self.reader.rest)
    }
}
