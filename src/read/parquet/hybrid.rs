//! Parquet's hybrid of runs and packed bits, in which levels and dictionary indexes are stored.
//! `None` means that the bytes ended early.

use arrow_buffer::BooleanBufferBuilder;
use bytes::{Buf, Bytes};

use crate::codec::thrift;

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
    pub fn new(bytes: Bytes, width: u8) -> Option<Hybrid> {
        // Bits are counted in a `usize`.
        (width <= 32 && bytes.len() < 1 << 28).then(|| Hybrid { bytes, width: width.into(), ..Hybrid::default() })
    }

    /// How many of `wanted` values the present run, or else the next, can give.
    fn take(&mut self, wanted: usize) -> Option<usize> {
        while self.left == 0 {
            let mut reader = thrift::Reader { rest: self.bytes.get(std::mem::take(&mut self.taken).div_ceil(8)..)? };
            let header = reader.varint()?;
            let count = usize::try_from(header >> 1).unwrap_or(usize::MAX);
            (self.left, self.repeated) = match header & 1 {
                0 => {
                    let value = reader.rest.split_off(..self.width.div_ceil(8))?;
                    (count, Some(value.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte))))
                }
                // Some writers leave out the padding of the last group.
                _ => (
                    count.saturating_mul(8).min((reader.rest.len() * 8).checked_div(self.width).unwrap_or(usize::MAX)),
                    None,
                ),
            };
            self.bytes.advance(self.bytes.len() - reader.rest.len());
        }
        let count = wanted.min(self.left);
        self.left -= count;
        Some(count)
    }

    pub fn read(&mut self, mut values: &mut [u32]) -> Option<()> {
        while !values.is_empty() {
            let count = self.take(values.len())?;
            self.fill(values.split_off_mut(..count)?);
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

    /// How many of the first `count` levels are `level`. `None` also if one is above `max_level`.
    pub fn count_levels(bytes: Bytes, max_level: i16, mut count: usize, level: i16) -> Option<usize> {
        if max_level == 0 {
            return Some(count);
        }
        let (mut levels, mut found) = (Hybrid::new(bytes, 16 - max_level.leading_zeros() as u8)?, 0);
        let mut buffer = [0; 256];
        while count > 0 {
            // A run may stand for billions of levels, so it is counted in one step.
            let wanted = if levels.left > 0 && levels.repeated.is_some() { count } else { count.min(buffer.len()) };
            let taken = levels.take(wanted)?;
            let (values, each) =
                if levels.repeated.is_some() { (&mut buffer[..1], taken) } else { (&mut buffer[..taken], 1) };
            levels.fill(values);
            for value in values {
                if *value > max_level as u32 {
                    return None;
                }
                found += each * usize::from(*value == level as u32);
            }
            count -= taken;
        }
        Some(found)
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

pub fn unpack(bytes: &[u8], mut bit: usize, width: usize, values: &mut [u32]) {
    let mask = (1u64 << width) - 1;
    for value in values {
        let rest = bytes.get(bit / 8..).unwrap_or(&[]);
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        *value = (word >> (bit % 8) & mask) as u32;
        bit += width;
    }
}
