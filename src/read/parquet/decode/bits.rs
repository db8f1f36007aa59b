//! Numbers that are packed into bits, the lowest bit first, and copies that need no call.

use arrow_buffer::BooleanBuffer;

/// A string up to this long is copied as one block, with whatever follows it.
pub const BLOCK: usize = 32;

/// The block at `start`, as two numbers, because an array of this size would be copied by a call.
#[inline(always)]
pub fn block_at(bytes: &[u8], start: usize) -> Option<[u128; 2]> {
    let (low, rest) = bytes.get(start..)?.split_first_chunk()?;
    Some([u128::from_ne_bytes(*low), u128::from_ne_bytes(*rest.first_chunk()?)])
}

/// Writes a block at the start of `target`, which must have room for it.
#[inline(always)]
pub fn put_block([low, high]: [u128; 2], target: &mut [u8]) {
    if let ([first, second, ..], _) = target.as_chunks_mut() {
        *first = low.to_ne_bytes();
        *second = high.to_ne_bytes();
    }
}

/// Fills `values` with numbers of up to 32 bits, starting at `bit`. Bits past the end read as zero.
pub fn unpack(bytes: &[u8], mut bit: usize, width: usize, values: &mut [u32]) {
    /// Four numbers of this width fit a word, wherever in its first byte they start.
    const FOUR_IN_A_WORD: usize = 14;

    let mask = (1u64 << width) - 1;
    let (fours, rest) = if width <= FOUR_IN_A_WORD { values.as_chunks_mut() } else { (Default::default(), values) };
    for [first, second, third, fourth] in fours {
        let word = word_at(bytes, bit / 8) >> (bit % 8);
        *first = (word & mask) as u32;
        *second = (word >> width & mask) as u32;
        *third = (word >> (2 * width) & mask) as u32;
        *fourth = (word >> (3 * width) & mask) as u32;
        bit += 4 * width;
    }
    for value in rest {
        *value = (word_at(bytes, bit / 8) >> (bit % 8) & mask) as u32;
        bit += width;
    }
}

/// As [`unpack`], for numbers of up to 64 bits.
pub fn unpack_wide(bytes: &[u8], mut bit: usize, width: usize, values: &mut [u64]) {
    let mask = u64::MAX.checked_shr(64 - width as u32).unwrap_or(0);
    for value in values {
        let shift = bit % 8;
        let mut word = word_at(bytes, bit / 8) >> shift;
        if shift + width > 64 {
            word |= word_at(bytes, bit / 8 + 8) << (64 - shift);
        }
        *value = word & mask;
        bit += width;
    }
}

/// The eight bytes at `start` as a little-endian number, padded with zeros.
#[inline(always)]
pub fn word_at(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or(&[]);
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

/// A bit for each of `numbers`, which is set if it is `least` or more. None may be above 127.
pub fn at_least(numbers: &[u8], least: u8) -> BooleanBuffer {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    /// Multiplying by this gathers the lowest bit of each byte in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;

    // Adding this sets the highest bit of exactly those bytes that reach `least`.
    let shortfall = EACH_BYTE * u64::from(128 - least);
    let mut bits = vec![0u8; numbers.len().div_ceil(8)];
    let mut start = 0;
    for byte in &mut bits {
        let reached = word_at(numbers, start).wrapping_add(shortfall) >> 7 & EACH_BYTE;
        *byte = (reached.wrapping_mul(GATHER) >> 56) as u8;
        start += 8;
    }
    BooleanBuffer::new(bits.into(), 0, numbers.len())
}
