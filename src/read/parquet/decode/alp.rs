//! The encoding `ALP` (Adaptive Lossless floating-Point). A page is a header, the offsets of its vectors, and the
//! vectors. Each holds floats as integers times a power of ten, and lists the exceptions. `None` means damage.

use bytes::{Buf, Bytes};

use super::bits::{unpack_wide, word_at};
use crate::read::parquet::page::split;

const OFFSET_BYTES: usize = 4;
const POSITION_BYTES: usize = 2;

const NEGATIVE_POWERS: [f64; 19] = [
    1e0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15, 1e-16, 1e-17,
    1e-18,
];
const NEGATIVE_SINGLE_POWERS: [f32; 11] = [1e0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10];

/// Gives the floats of one page in order.
pub struct Alp {
    /// From the next vector on.
    vectors: Bytes,
    per_vector: usize,
    /// Floats in `vectors`.
    left: usize,
    /// The bytes of a float: four or eight.
    width: usize,
    /// Floats that have been decoded but not given.
    decoded: Vec<u8>,
}

impl Alp {
    /// Reads the header.
    pub fn open(mut bytes: Bytes, width: usize) -> Option<Alp> {
        // Only one compression mode and one integer encoding are defined.
        let [0, 0, log_vector_size @ 3..=15] = split(&mut bytes, 3)?[..] else { return None };
        let per_vector = 1 << log_vector_size;
        let left = usize::try_from(bytes.try_get_i32_le().ok()?).ok()?;
        // The vectors follow each other, so reading in order needs no offsets.
        split(&mut bytes, left.div_ceil(per_vector) * OFFSET_BYTES)?;
        Some(Alp { vectors: bytes, per_vector, left, width, decoded: Vec::new() })
    }

    /// The next `count` floats, as a plain page has them.
    pub fn read(&mut self, count: usize) -> Option<Vec<u8>> {
        while self.decoded.len() < count * self.width {
            self.decode_vector()?;
        }
        let later = self.decoded.split_off(count * self.width);
        Some(std::mem::replace(&mut self.decoded, later))
    }

    fn decode_vector(&mut self) -> Option<()> {
        let count = Some(self.left.min(self.per_vector)).filter(|count| *count > 0)?;
        self.left -= count;

        let bytes = &mut self.vectors;
        let exponent = usize::from(bytes.try_get_u8().ok()?);
        let factor = bytes.try_get_u8().ok().filter(|factor| usize::from(*factor) <= exponent)?;
        let exceptions = usize::from(bytes.try_get_u16_le().ok()?);
        let frame_of_reference = word_at(&split(bytes, self.width)?, 0);
        let bit_width = usize::from(bytes.try_get_u8().ok().filter(|bits| usize::from(*bits) <= 8 * self.width)?);
        let packed = split(bytes, (count * bit_width).div_ceil(8))?;
        let positions = split(bytes, exceptions * POSITION_BYTES)?;
        let exact_values = split(bytes, exceptions * self.width)?;

        let mut integers = vec![0; count];
        unpack_wide(&packed, 0, bit_width, &mut integers);

        // The specification fixes these two multiplications and their order.
        let power = 10i64.checked_pow(factor.into())?;
        let mut floats = vec![0; count * self.width];
        if self.width == 4 {
            let negative_power = NEGATIVE_SINGLE_POWERS.get(exponent)?;
            for (float, integer) in floats.as_chunks_mut().0.iter_mut().zip(integers) {
                let integer = integer.wrapping_add(frame_of_reference) as i32;
                *float = (integer as f32 * power as f32 * negative_power).to_le_bytes();
            }
        } else {
            let negative_power = NEGATIVE_POWERS.get(exponent)?;
            for (float, integer) in floats.as_chunks_mut().0.iter_mut().zip(integers) {
                let integer = integer.wrapping_add(frame_of_reference) as i64;
                *float = (integer as f64 * power as f64 * negative_power).to_le_bytes();
            }
        }

        for (position, value) in positions.as_chunks().0.iter().zip(exact_values.chunks_exact(self.width)) {
            let start = usize::from(u16::from_le_bytes(*position)) * self.width;
            floats.get_mut(start..start + self.width)?.copy_from_slice(value);
        }
        self.decoded.extend_from_slice(&floats);
        Some(())
    }
}
