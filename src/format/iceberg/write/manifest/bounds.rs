//! Lower and upper bounds as bytes ("Binary single-value serialization", appendix D of the specification).

use crate::model::{Type, Value, decimal};

/// A bound of a column of this type. `None` if the type cannot hold it.
pub fn to_bytes(value: &Value, ty: &Type) -> Option<Vec<u8>> {
    let long = |number: i128| Some(i64::try_from(number).ok()?.to_le_bytes().to_vec());
    match (value, ty) {
        (Value::Bool(flag), _) => Some(vec![u8::from(*flag)]),
        (Value::Int(number), Type::Int) => Some(i32::try_from(*number).ok()?.to_le_bytes().to_vec()),
        (Value::Int(number), _) => long((*number).into()),
        (Value::Float(number), Type::Float) => Some((*number as f32).to_le_bytes().to_vec()),
        (Value::Float(number), _) => Some(number.to_le_bytes().to_vec()),
        (Value::Decimal(digits, _), _) => Some(decimal::to_bytes(*digits)),
        (Value::Date(days), _) => Some(days.to_le_bytes().to_vec()),
        (Value::Time(nanos), _) => long((nanos / 1000).into()),
        (Value::Timestamp(nanos), Type::Timestamp { nanos: true, .. }) => long(*nanos),
        (Value::Timestamp(nanos), _) => long(nanos.div_euclid(1000)),
        _ => value.as_bytes().map(<[u8]>::to_vec),
    }
}

/// Whether every reader agrees that these bounds enclose their values. Java compares UUIDs with a sign.
pub fn is_portable_range(min: &Value, max: &Value, ty: &Type) -> bool {
    let (Type::Uuid, Some(min), Some(max)) = (ty, min.as_bytes(), max.as_bytes()) else { return true };
    if min.len() <= 8 || max.len() <= 8 {
        return true;
    }

    // To Java a UUID is two longs, and the second counts only where the first ones are equal.
    let has_same_sign = |at: usize| min[at] >> 7 == max[at] >> 7;
    has_same_sign(0) && (min[..8] != max[..8] || has_same_sign(8))
}
