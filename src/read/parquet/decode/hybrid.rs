//! The encoding `RLE`, a hybrid of runs and packed bits, in which levels, booleans and dictionary indexes are stored.
//! `None` means that the bytes ended early.

use arrow_buffer::BooleanBufferBuilder;
use bytes::{Buf, Bytes};

use super::bits::unpack;
use crate::codec::thrift;

/// Gives the values of one section of a page in order.
#[derive(Default)]
pub struct Hybrid {
    /// From the start of the present run, if that is packed.
    bytes: Bytes,
    width: usize,
    /// Values that the present run has not given yet.
    left: usize,
    /// The value of a run that is not packed.
    repeated: Option<u32>,
    /// Bits that the present run has given.
    taken: usize,
}

impl Hybrid {
    /// For values of `width` bits.
    pub fn new(bytes: Bytes, width: u8) -> Option<Hybrid> {
        // Bits are counted in a `usize`.
        (width <= 32 && bytes.len() < 1 << 28).then(|| Hybrid { bytes, width: width.into(), ..Hybrid::default() })
    }

    /// For levels up to `max_level`. Where that is zero, none are stored.
    pub fn of_levels(bytes: Bytes, max_level: u8) -> Option<Hybrid> {
        match max_level.checked_ilog2() {
            Some(highest_bit) => Hybrid::new(bytes, highest_bit as u8 + 1),
            None => Some(Hybrid { left: usize::MAX, repeated: Some(0), ..Hybrid::default() }),
        }
    }

    /// For plain booleans, which are one packed run without a header.
    pub fn of_plain_bits(bytes: Bytes) -> Option<Hybrid> {
        let bits = Hybrid::new(bytes, 1)?;
        Some(Hybrid { left: bits.bytes.len() * 8, ..bits })
    }

    /// How many of `wanted` values the present run, or else the next, can give.
    fn take(&mut self, wanted: usize) -> Option<usize> {
        while self.left == 0 {
            let mut reader = thrift::Reader { rest: self.bytes.get(std::mem::take(&mut self.taken).div_ceil(8)..)? };
            let header = reader.varint()?;
            let count = usize::try_from(header >> 1).unwrap_or(usize::MAX);
            if header & 1 == 0 {
                let value = reader.rest.split_off(..self.width.div_ceil(8))?;
                self.left = count;
                self.repeated = Some(value.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte)));
            } else {
                // Some writers leave out the padding of the last group.
                let stored = (reader.rest.len() * 8).checked_div(self.width).unwrap_or(usize::MAX);
                self.left = count.saturating_mul(8).min(stored);
                self.repeated = None;
            }
            self.bytes.advance(self.bytes.len() - reader.rest.len());
        }
        let count = wanted.min(self.left);
        self.left -= count;
        Some(count)
    }

    /// Fills `values`.
    pub fn read(&mut self, mut values: &mut [u32]) -> Option<()> {
        while !values.is_empty() {
            let count = self.take(values.len())?;
            self.fill(values.split_off_mut(..count)?);
        }
        Some(())
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, mut count: usize) -> Option<()> {
        while count > 0 {
            let taken = self.take(count)?;
            if self.repeated.is_none() {
                self.taken += taken * self.width;
            }
            count -= taken;
        }
        Some(())
    }

    /// With values that have been taken from the present run.
    fn fill(&mut self, values: &mut [u32]) {
        match self.repeated {
            Some(value) => values.fill(value),
            None => {
                unpack(&self.bytes, self.taken, self.width, values);
                self.taken += values.len() * self.width;
            }
        }
    }

    /// Appends `wanted` levels, and gives how many of them are `max_level`. `None` also if one is above it.
    pub fn read_levels(&mut self, mut wanted: usize, max_level: u8, levels: &mut Vec<u8>) -> Option<usize> {
        let max_level = u32::from(max_level);
        let mut unpacked = [0; 512];
        let mut highest = 0;
        let mut found = 0;
        while wanted > 0 {
            let count = self.take(wanted.min(unpacked.len()))?;
            let start = levels.len();
            levels.resize(start + count, self.repeated.unwrap_or(0) as u8);
            if let Some(level) = self.repeated {
                highest = highest.max(level);
                found += count * usize::from(level == max_level);
            } else {
                self.fill(&mut unpacked[..count]);
                for (to, level) in levels[start..].iter_mut().zip(&unpacked) {
                    *to = *level as u8;
                    highest = highest.max(*level);
                    found += usize::from(*level == max_level);
                }
            }
            wanted -= count;
        }
        (highest <= max_level).then_some(found)
    }

    /// How many of the next `count` values are zero, which for repetition levels is how many rows start.
    pub fn count_zeros(mut self, mut count: usize) -> Option<usize> {
        let mut unpacked = [0; 256];
        let mut zeros = 0;
        while count > 0 {
            // A run may stand for billions of levels, so it is counted in one step.
            let is_in_run = self.left > 0 && self.repeated.is_some();
            let taken = self.take(if is_in_run { count } else { count.min(unpacked.len()) })?;
            if let Some(value) = self.repeated {
                zeros += taken * usize::from(value == 0);
            } else {
                self.fill(&mut unpacked[..taken]);
                for value in &unpacked[..taken] {
                    zeros += usize::from(*value == 0);
                }
            }
            count -= taken;
        }
        Some(zeros)
    }

    /// For values one bit wide.
    pub fn read_bits(&mut self, mut wanted: usize, bits: &mut BooleanBufferBuilder) -> Option<()> {
        while wanted > 0 {
            let count = self.take(wanted)?;
            match self.repeated {
                Some(value) => bits.append_n(count, value != 0),
                None => {
                    bits.append_packed_range(self.taken..self.taken + count, &self.bytes);
                    self.taken += count;
                }
            }
            wanted -= count;
        }
        Some(())
    }
}
