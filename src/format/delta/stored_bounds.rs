//! A column's bounds in a few bytes, as the index of files keeps them.

use crate::codec::varint;
use crate::model::{Bounds, Value};

/// A longer minimum is cut, and a maximum of twice the length is left out.
const STRING_BYTES: usize = 64;

/// The first byte of a stored bound. `TEXT` and `BYTES` are followed by a length and that many bytes, `UNKNOWN` and
/// `ALL_NULL` by nothing, and the others by a number.
mod tag {
    pub const UNKNOWN: u8 = 0;
    pub const ALL_NULL: u8 = 1;
    pub const INT: u8 = 2;
    pub const DATE: u8 = 3;
    pub const MICROS: u8 = 4;
    pub const FLOAT: u8 = 5;
    pub const BOOL: u8 = 6;
    pub const TEXT: u8 = 7;
    pub const BYTES: u8 = 8;
    /// Plus the scale.
    pub const DECIMAL: u8 = 9;
}

/// Stores bounds that are no narrower. Null counts are left out, as a plan rules no file out by a count of zero.
pub fn write_bounds(bounds: &Bounds, out: &mut Vec<u8>) {
    if !bounds.may_be_ordinary && !bounds.may_be_nan {
        return out.push(tag::ALL_NULL);
    }
    // The maximum is stored as its distance from the minimum, which is short.
    let mut base = 0;
    for (value, is_max) in [(&bounds.min, false), (&bounds.max, true)] {
        if let Some((tag, number)) = value.as_ref().and_then(as_number) {
            out.push(tag);
            varint::write_signed(number.wrapping_sub(std::mem::replace(&mut base, number)), out);
            continue;
        }

        let (tag, bytes) = match value {
            Some(Value::Str(text)) if !is_max => {
                (tag::TEXT, &text.as_bytes()[..text.floor_char_boundary(STRING_BYTES)])
            }
            Some(Value::Bytes(bytes)) if is_max && bytes.len() <= 2 * STRING_BYTES => (tag::BYTES, &bytes[..]),
            _ => {
                out.push(tag::UNKNOWN);
                continue;
            }
        };
        out.push(tag);
        varint::write_signed(bytes.len() as i64, out);
        out.extend_from_slice(bytes);
    }
}

/// A tag and a number that give the very same value again.
fn as_number(value: &Value) -> Option<(u8, i64)> {
    Some(match value {
        Value::Int(number) => (tag::INT, *number),
        Value::Date(days) => (tag::DATE, (*days).into()),
        Value::Timestamp(nanos) if nanos % 1000 == 0 => (tag::MICROS, i64::try_from(nanos / 1000).ok()?),
        Value::Float(number) => (tag::FLOAT, number.to_bits().cast_signed()),
        Value::Bool(flag) => (tag::BOOL, (*flag).into()),
        Value::Decimal(digits, scale) => (tag::DECIMAL.checked_add(*scale)?, i64::try_from(*digits).ok()?),
        _ => return None,
    })
}

/// Takes what [`write_bounds`] stored off the front of `input`.
pub fn read_bounds(input: &mut &[u8]) -> Bounds {
    if let [tag::ALL_NULL, rest @ ..] = *input {
        *input = rest;
        return Bounds::exactly(&Value::Null);
    }
    let mut base = 0;
    let min = read_value(input, &mut base);
    let max = read_value(input, &mut base);
    Bounds { min, max, ..Bounds::UNKNOWN }
}

fn read_value(input: &mut &[u8], base: &mut i64) -> Option<Value> {
    let tag = *input.split_off_first().filter(|tag| **tag != tag::UNKNOWN)?;
    let number = varint::read_signed(input)?;
    if let tag::TEXT | tag::BYTES = tag {
        let bytes = input.split_off(..number as usize)?.to_vec();
        return Some(if tag == tag::TEXT { Value::Str(String::from_utf8(bytes).ok()?) } else { Value::Bytes(bytes) });
    }

    *base = base.wrapping_add(number);
    Some(match tag {
        tag::INT => Value::Int(*base),
        tag::DATE => Value::Date(*base as i32),
        tag::MICROS => Value::from_micros(*base),
        tag::FLOAT => Value::Float(f64::from_bits(base.cast_unsigned())),
        tag::BOOL => Value::Bool(*base != 0),
        _ => Value::Decimal((*base).into(), tag - tag::DECIMAL),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn again(min: Option<Value>, max: Option<Value>) -> (Option<Value>, Option<Value>) {
        let mut bytes = Vec::new();
        write_bounds(&Bounds { min, max, ..Bounds::UNKNOWN }, &mut bytes);
        let mut input = &bytes[..];
        let bounds = read_bounds(&mut input);
        assert!(input.is_empty());
        (bounds.min, bounds.max)
    }

    #[test]
    fn keeps_a_bound_or_widens_it() {
        let kept = [
            (Value::Int(i64::MIN), Value::Int(i64::MAX)),
            (Value::Date(-3), Value::Date(20_000)),
            (Value::from_micros(-1), Value::from_micros(1 << 60)),
            (Value::Float(-0.5), Value::Float(f64::INFINITY)),
            (Value::Bool(false), Value::Bool(true)),
            (Value::Decimal(-5, 38), Value::Decimal(7, 38)),
            (Value::Str("é".into()), Bounds::above_prefix("ü")),
        ];
        for (min, max) in kept {
            assert_eq!(again(None, Some(max.clone())), (None, Some(max.clone())));
            assert_eq!(again(Some(min.clone()), Some(max.clone())), (Some(min), Some(max)));
        }

        let long = "€".repeat(50);
        let cut = again(Some(Value::Str(long.clone())), Some(Bounds::above_prefix(&long)));
        assert_eq!(cut, (Some(Value::Str("€".repeat(21))), None));
        assert_eq!(again(Some(Value::Timestamp(1)), Some(Value::Decimal(i128::MAX, 0))), (None, None));
    }
}
