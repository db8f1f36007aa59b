//! Split-block bloom filters, which rule out a row group for equality on an unsorted column.

use std::ops::Range;

use arrow_schema::DataType;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;

use super::footer::{Footer, chunk_range};
use crate::codec::thrift;
use crate::model::arrow::{data_type, fixed_width_bits};
use crate::model::{Type, Value};

const BLOCK_BYTES: usize = 32;

/// Where a leaf's filter lies in the file ("File Format" in Parquet's `BloomFilter.md`).
pub fn range(footer: &Footer, group: usize, leaf: usize) -> Option<Range<u64>> {
    let chunk = footer.chunk(group, leaf);
    let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
    let end = match chunk.bloom_filter_length() {
        Some(length) => start.checked_add(u64::try_from(length).ok()?)?,
        // Older writers record no length, so it ends where the next thing starts.
        None => {
            let near = footer.metadata.row_groups().iter().skip(group).take(2).flat_map(|group| group.columns());
            let starts =
                near.flat_map(|chunk| [chunk.bloom_filter_offset().unwrap_or(0) as u64, chunk_range(chunk).start]);
            starts.filter(|other| *other > start).fold(footer.start, u64::min)
        }
    };
    (start < end && end <= footer.start).then_some(start..end)
}

/// `None` for a damaged filter, or one of a kind that is newer than this reader.
pub fn decode(bytes: &[u8]) -> Option<Sbbf> {
    let mut reader = thrift::Reader { rest: bytes };
    let field = reader.field(0)??;
    let length = usize::try_from(reader.number(field)??).ok().filter(|length| length % BLOCK_BYTES == 0)?;
    // The first choice of algorithm, hash and compression, then the header's end.
    let bitset = reader.rest.strip_prefix(b"\x1c\x1c\0\0\x1c\x1c\0\0\x1c\x1c\0\0\0")?.get(..length)?;
    (length > 0).then(|| Sbbf::new(bitset))
}

/// A value of the type `ty` as the leaf's filter hashed it, where it has only one such form.
pub fn hashed_bytes(footer: &Footer, leaf: usize, ty: &Type, value: &Value) -> Option<Vec<u8>> {
    let stored = &footer.leaf_types[leaf];
    let column = footer.metadata.file_metadata().schema_descr().column(leaf);
    let same_form = match (stored, &data_type(ty)) {
        (DataType::Timestamp(stored, _), DataType::Timestamp(unit, _)) => stored == unit,
        (DataType::Decimal128(_, stored), DataType::Decimal128(_, scale)) => stored == scale,
        (stored, wanted) => stored == wanted || (stored.is_signed_integer() && ty.is_integer()),
    };
    if !same_form || matches!(value, Value::Float(number) if *number == 0.0 || number.is_nan()) {
        return None;
    }
    if let Some(bytes) = value.as_bytes() {
        return Some(bytes.to_vec());
    }
    let bits = fixed_width_bits(ty, value)?;
    match column.physical_type() {
        Physical::INT32 | Physical::FLOAT => Some(bits.to_le_bytes()[..4].to_vec()),
        Physical::INT64 | Physical::DOUBLE => Some(bits.to_le_bytes()[..8].to_vec()),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            Some(bits.to_be_bytes()[16usize.checked_sub(column.type_length().try_into().ok()?)?..].to_vec())
        }
        _ => None,
    }
}
