//! The encoding `DELTA_BINARY_PACKED`: a first number, then blocks of differences. Each block has a least difference,
//! and miniblocks that pack the excess over it. `None` means damage.

use std::ops::Range;

use bytes::Bytes;

use super::bits::unpack_wide;
use crate::codec::thrift::Reader;

/// Times the widest miniblock's bits, it stays within 32 bits.
const MOST_PER_BLOCK: usize = 1 << 20;

/// Gives the numbers of one page in order.
#[derive(Clone)]
pub struct Deltas {
    bytes: Bytes,
    miniblocks: usize,
    per_miniblock: usize,
    /// Where the next miniblock or block starts.
    next: usize,
    /// Numbers in the miniblocks from there on.
    unopened: usize,
    /// The number that was given last, or else the first.
    number: u64,
    first_is_due: bool,
    least_delta: u64,
    /// Where the widths of the block's remaining miniblocks lie.
    widths: Range<usize>,
    miniblock: Miniblock,
}

#[derive(Clone, Default)]
struct Miniblock {
    start: usize,
    width: usize,
    taken: usize,
    count: usize,
}

impl Deltas {
    /// Reads the header.
    pub fn open(bytes: Bytes) -> Option<Deltas> {
        let mut reader = Reader { rest: &bytes };
        let per_block = usize::try_from(reader.varint()?).ok().filter(|count| *count <= MOST_PER_BLOCK)?;
        let miniblocks = usize::try_from(reader.varint()?).ok()?;
        let count = usize::try_from(reader.varint()?).ok()?;
        let first = reader.signed()?;
        let per_miniblock = per_block.checked_div(miniblocks).filter(|count| *count > 0 && count % 8 == 0)?;
        Some(Deltas {
            next: bytes.len() - reader.rest.len(),
            bytes,
            miniblocks,
            per_miniblock,
            unopened: count.saturating_sub(1),
            number: first as u64,
            first_is_due: count > 0,
            least_delta: 0,
            widths: 0..0,
            miniblock: Miniblock::default(),
        })
    }

    /// What follows the last block.
    pub fn rest(&self) -> Option<Bytes> {
        let mut ahead = self.clone();
        while ahead.unopened > 0 {
            ahead.open_miniblock()?;
        }
        Some(self.bytes.slice(ahead.next..))
    }

    /// The next `count` numbers. Those of 32 bits are in the low half, as all sums wrap around.
    pub fn read(&mut self, count: usize) -> Option<Vec<u64>> {
        let mut numbers = vec![0; count];
        let mut unfilled = &mut numbers[..];
        if self.first_is_due && count > 0 {
            *unfilled.split_off_first_mut()? = self.number;
            self.first_is_due = false;
        }
        while !unfilled.is_empty() {
            if self.miniblock.taken == self.miniblock.count {
                self.open_miniblock()?;
            }
            let Miniblock { start, width, taken, count } = self.miniblock;
            let part = unfilled.split_off_mut(..unfilled.len().min(count - taken))?;
            unpack_wide(&self.bytes[start..], taken * width, width, part);
            self.miniblock.taken += part.len();

            let mut number = self.number;
            for excess in part {
                number = number.wrapping_add(self.least_delta).wrapping_add(*excess);
                *excess = number;
            }
            self.number = number;
        }
        Some(numbers)
    }

    fn open_miniblock(&mut self) -> Option<()> {
        let count = Some(self.unopened.min(self.per_miniblock)).filter(|count| *count > 0)?;
        if self.widths.is_empty() {
            let mut reader = Reader { rest: &self.bytes[self.next..] };
            self.least_delta = reader.signed()? as u64;
            reader.rest.split_off(..self.miniblocks)?;
            self.next = self.bytes.len() - reader.rest.len();
            self.widths = self.next - self.miniblocks..self.next;
        }
        let width = usize::from(self.bytes[self.widths.next()?]);
        let available = self.bytes.len() - self.next;
        if width > 64 || (count * width).div_ceil(8) > available {
            return None;
        }
        self.miniblock = Miniblock { start: self.next, width, taken: 0, count };
        self.unopened -= count;
        // The last miniblock should be padded to its full size, but the page may end without that.
        self.next += available.min(self.per_miniblock * width / 8);
        Some(())
    }
}
