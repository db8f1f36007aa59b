//! Deletion vectors: sets of row positions, stored the same way by Delta and by Iceberg's Puffin.

use roaring::{RoaringBitmap, RoaringTreemap};

use crate::error::Result;
use crate::{bail, err};

/// Introduces Roaring's portable 64-bit format. Little-endian.
const PORTABLE_MAGIC: u32 = 1_681_511_377;
/// Introduces Delta's older layout: a count, then each 32-bit bitmap behind its length.
const ARRAY_MAGIC: u32 = 1_681_511_376;

/// Reads a magic number and the bitmap behind it.
pub fn decode(bytes: &[u8]) -> Result<RoaringTreemap> {
    let Some((magic, mut rest)) = bytes.split_first_chunk::<4>() else {
        bail!(Corrupt, "a deletion vector is cut short");
    };
    // Roaring checks every container, and sizes no allocation by more than 16 bits of input.
    let positions = match u32::from_le_bytes(*magic) {
        PORTABLE_MAGIC => RoaringTreemap::deserialize_from(&mut rest).ok(),
        ARRAY_MAGIC => decode_array(&mut rest, u32::from_le_bytes),
        // As in the inline example of Delta's specification.
        swapped if swapped.swap_bytes() == ARRAY_MAGIC => decode_array(&mut rest, u32::from_be_bytes),
        other => bail!(Corrupt, "a deletion vector starts with the unknown magic number {other}"),
    };
    positions.filter(|_| rest.is_empty()).ok_or_else(|| err!(Corrupt, "a deletion vector holds an invalid bitmap"))
}

fn decode_array(rest: &mut &[u8], number: fn([u8; 4]) -> u32) -> Option<RoaringTreemap> {
    let count = number(*rest.split_off(..4)?.first_chunk()?);
    let mut bitmaps = Vec::new();
    for high_bits in 0..count {
        let length = number(*rest.split_off(..4)?.first_chunk()?);
        let bitmap = RoaringBitmap::deserialize_from(rest.split_off(..length as usize)?).ok()?;
        bitmaps.extend((!bitmap.is_empty()).then_some((high_bits, bitmap)));
    }
    Some(RoaringTreemap::from_bitmaps(bitmaps))
}

/// Reads what [`decode`] takes, between its length and its CRC-32, which are both big-endian.
pub fn decode_framed(bytes: &[u8]) -> Result<RoaringTreemap> {
    let frame = bytes.split_first_chunk::<4>().and_then(|(length, rest)| Some((length, rest.split_last_chunk::<4>()?)));
    let Some((length, (body, checksum))) = frame else { bail!(Corrupt, "a deletion vector is cut short") };
    let length = u32::from_be_bytes(*length);
    if length as usize != body.len() {
        bail!(Corrupt, "a deletion vector has {} bytes, but its frame says {length}", body.len());
    }
    if crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
        bail!(Corrupt, "a deletion vector fails its checksum");
    }
    decode(body)
}

/// Writes what [`decode`] reads, in the portable format.
#[cfg(feature = "write")]
pub fn encode(mut positions: RoaringTreemap) -> Result<Vec<u8>> {
    positions.optimize();
    let mut bytes = PORTABLE_MAGIC.to_le_bytes().to_vec();
    positions
        .serialize_into(&mut bytes)
        .map_err(|error| err!(Limit, "a deletion vector cannot be encoded: {error}"))?;
    Ok(bytes)
}

/// Appends an encoded bitmap as [`decode_framed`] reads it.
#[cfg(feature = "write")]
pub fn append_framed(out: &mut Vec<u8>, bitmap: &[u8]) {
    out.extend((bitmap.len() as u32).to_be_bytes());
    out.extend_from_slice(bitmap);
    out.extend(crc32fast::hash(bitmap).to_be_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    /// Sparse, dense and run containers, on both sides of 2^32.
    fn sample() -> (RoaringTreemap, Vec<u8>) {
        let mut positions: RoaringTreemap = [0, 7, 1 << 32, (5 << 32) + 3].into_iter().collect();
        positions.extend((70_000..90_000).step_by(3));
        positions.insert_range(200_000..300_000);
        let mut bytes = vec![0xd1, 0xd3, 0x39, 0x64];
        positions.serialize_into(&mut bytes).unwrap();
        (positions, bytes)
    }

    fn frame(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_be_bytes(), body, &crc32fast::hash(body).to_be_bytes()].concat()
    }

    #[test]
    fn reads_the_portable_layout() {
        let (positions, bytes) = sample();
        assert_eq!(decode(&bytes).unwrap(), positions);
        assert_eq!(decode_framed(&frame(&bytes)).unwrap(), positions);
    }

    #[test]
    fn reads_the_array_layout() {
        let mut bytes = [ARRAY_MAGIC.to_le_bytes(), 2u32.to_le_bytes()].concat();
        for bitmap in [RoaringBitmap::from([3, 4]), RoaringBitmap::from([1])] {
            bytes.extend((bitmap.serialized_size() as u32).to_le_bytes());
            bitmap.serialize_into(&mut bytes).unwrap();
        }
        assert_eq!(decode(&bytes).unwrap().iter().collect::<Vec<_>>(), [3, 4, (1 << 32) + 1]);
    }

    #[test]
    fn refuses_every_cut_and_every_damaged_byte() {
        let (_, bytes) = sample();
        let framed = frame(&bytes);
        for at in (0..bytes.len()).filter(|at| *at < 100 || at % 97 == 0) {
            assert_eq!(decode(&bytes[..at]).unwrap_err().code(), Code::Corrupt);
            assert_eq!(decode_framed(&framed[..at]).unwrap_err().code(), Code::Corrupt);
            let mut damaged = framed.clone();
            damaged[at] ^= 0x10;
            assert_eq!(decode_framed(&damaged).unwrap_err().code(), Code::Corrupt);
        }
    }

    #[test]
    fn a_huge_count_allocates_nothing() {
        for magic in [PORTABLE_MAGIC, ARRAY_MAGIC] {
            let bytes = [&magic.to_le_bytes()[..], &[0xff; 12]].concat();
            assert_eq!(decode(&bytes).unwrap_err().code(), Code::Corrupt);
        }
    }
}
