//! Decodes bounds and partition values ("Binary single-value serialization" in appendix D of the specification, and
//! "Avro" in appendix A).

use crate::model::{Type, Value, decimal};

/// A bound. It keeps the width of the type that the column had when it was written ("Schema Evolution").
pub fn from_bytes(bytes: &[u8], ty: &Type) -> Option<Value> {
    let int = bytes.try_into().ok().map(i32::from_le_bytes);
    let long = bytes.try_into().ok().map(i64::from_le_bytes);

    match ty {
        Type::Boolean => bytes.first().map(|byte| Value::Bool(*byte != 0)),
        Type::Int | Type::Long => int.map(i64::from).or(long).map(Value::Int),
        Type::Float | Type::Double => {
            let float = int.map(|bits| f32::from_bits(bits as u32).into());
            let double = long.map(|bits| f64::from_bits(bits as u64));
            float.or(double).map(Value::Float)
        }
        Type::Decimal { scale, .. } if !bytes.is_empty() => Some(Value::Decimal(decimal::from_bytes(bytes)?, *scale)),
        Type::Date => int.map(Value::Date),
        Type::Time => from_integer(long?, ty),
        Type::Timestamp { .. } => int.map(Value::Date).or_else(|| from_integer(long?, ty)),
        Type::String => match str::from_utf8(bytes) {
            Ok(text) => Some(Value::Str(text.into())),
            Err(_) => Some(Value::Bytes(bytes.to_vec())),
        },
        Type::Uuid if bytes.len() != 16 => None,
        Type::Uuid | Type::Fixed(_) | Type::Binary => Some(Value::Bytes(bytes.to_vec())),
        _ => None,
    }
}

fn from_integer(number: i64, ty: &Type) -> Option<Value> {
    match ty {
        Type::Date => number.try_into().ok().map(Value::Date),
        Type::Time => number.checked_mul(1000).map(Value::Time),
        Type::Timestamp { nanos: true, .. } => Some(Value::Timestamp(number.into())),
        Type::Timestamp { .. } => Some(Value::from_micros(number)),
        _ => Some(Value::Int(number)),
    }
}

/// A partition value as its field's type holds it. Writers differ in the Avro types that they choose.
pub fn from_avro(value: Value, ty: &Type) -> Option<Value> {
    match (value, ty) {
        (Value::Int(number), Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. }) => {
            from_integer(number, ty)
        }
        (Value::Date(days), Type::Int) => Some(Value::Int(days.into())),
        (Value::Bytes(bytes), Type::Decimal { .. }) => from_bytes(&bytes, ty),
        (Value::Bytes(bytes), Type::String) => String::from_utf8(bytes).ok().map(Value::Str),
        // Truncating can take a decimal past its precision.
        (value @ Value::Decimal(_, stored), Type::Decimal { scale, .. }) if stored == *scale => Some(value),
        (value, _) => value.cast(ty).ok(),
    }
}
