//! `column IN (literals)` on a whole batch, so that a long list is prepared once for all of its rows.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;

use super::values::{Truth, Vector, bits, each};
use crate::expr::as_stored;
use crate::model::arrow::fixed_width_bits;
use crate::model::{Type, Value};

/// `None` for the types that are left to `scalar`. `members` are sorted.
pub fn test(column: &ArrayRef, ty: &Type, members: &[Value]) -> Option<Truth> {
    if !ty.is_ordered() || matches!(ty, Type::Binary | Type::Fixed(_) | Type::Uuid) {
        return None;
    }
    let rows = column.len();
    let vector = Vector::of_array(column).ok()?;
    let holds = match &vector {
        Vector::Texts(texts) => {
            let members: Vec<&[u8]> = members.iter().map(Value::as_bytes).collect::<Option<_>>()?;
            let reader = texts.reader();
            bits(rows, |row| members.binary_search(&reader.get(row)).is_ok())
        }
        Vector::Integers(integers) => {
            // A member that the column cannot hold matches no row.
            let stored = members.iter().filter_map(|member| fixed_width_bits(ty, &as_stored(member, ty)?));
            search(&integers.values, &stored.filter_map(|bits| i64::try_from(bits).ok()).collect::<Vec<_>>())
        }
        Vector::Floats(floats) => {
            let members: Vec<i64> = members.iter().map(|member| member.as_float().map(rank)).collect::<Option<_>>()?;
            let values: &[f64] = &floats.values;
            search(&each(rows, |row| rank(values[row])), &members)
        }
        _ => return None,
    };
    Some(Truth::new(&holds, &vector.valid(rows)))
}

/// An integer that orders as the float does, with one zero and one NaN, which is greatest.
#[inline(always)]
fn rank(number: f64) -> i64 {
    let magnitude = number.abs().to_bits() as i64;
    match number {
        _ if number.is_nan() => i64::MAX,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

fn search(values: &[i64], sorted: &[i64]) -> BooleanBuffer {
    bits(values.len(), |row| {
        let mut first = 0;
        let mut count = sorted.len();
        while count > 1 {
            let half = count / 2;
            first += if sorted[first + half] <= values[row] { half } else { 0 };
            count -= half;
        }
        count == 1 && sorted[first] == values[row]
    })
}
