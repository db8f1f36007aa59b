//! Single values as bytes and as Avro (appendices A and D of the specification).

use crate::model::{Type, Value, decimal};

/// A bound. It keeps the width of the type that the column had when it was written.
pub fn from_bytes(bytes: &[u8], ty: &Type) -> Option<Value> {
    let int = bytes.try_into().ok().map(i32::from_le_bytes);
    let long = bytes.try_into().ok().map(i64::from_le_bytes);
    match ty {
        Type::Boolean => bytes.first().map(|byte| Value::Bool(*byte != 0)),
        Type::Int | Type::Long => int.map(i64::from).or(long).map(Value::Int),
        Type::Float | Type::Double => {
            let float = int.map(|bits| f32::from_bits(bits as u32).into());
            float.or(long.map(|bits| f64::from_bits(bits as u64))).map(Value::Float)
        }
        Type::Decimal { scale, .. } if !bytes.is_empty() => Some(Value::Decimal(decimal::from_bytes(bytes)?, *scale)),
        Type::Date => int.map(Value::Date),
        Type::Time => from_integer(long?, ty),
        Type::Timestamp { .. } => int.map(Value::Date).or_else(|| from_integer(long?, ty)),
        Type::String => {
            Some(str::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.to_vec()), |text| Value::Str(text.into())))
        }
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
    let halves =
        |value: &Value| value.as_bytes().and_then(|bytes| Some((bytes.get(..8)?.to_vec(), *bytes.get(8)? >> 7)));
    match (ty, halves(min), halves(max)) {
        (Type::Uuid, Some((low, low_sign)), Some((high, high_sign))) => {
            low[0] >> 7 == high[0] >> 7 && (low != high || low_sign == high_sign)
        }
        _ => true,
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
