//! Variable-length integers, as Avro and Thrift's compact protocol both store them: seven bits a byte, the lowest
//! first, with the top bit set on every byte but the last. Signed numbers are zigzag-coded first.

/// The most that 64 bits take.
pub const MAX_BYTES: usize = 10;

/// Takes a number off the front of `input`. `None`, with `input` untouched, if it is cut short or too long.
#[inline]
pub fn read(input: &mut &[u8]) -> Option<u64> {
    let mut rest = *input;
    let mut number = 0;
    let mut shift = 0;
    while shift < 7 * MAX_BYTES
        && let [byte, tail @ ..] = rest
    {
        number |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            *input = tail;
            return Some(number);
        }
        rest = tail;
        shift += 7;
    }
    None
}

/// [`read`] for a signed number.
#[inline]
pub fn read_signed(input: &mut &[u8]) -> Option<i64> {
    let zigzag = read(input)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Appends a signed number.
pub fn write_signed(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
