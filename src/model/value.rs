//! One value of any type. A value describes itself, so that an old file's narrow values compare
//! with a widened column's, and a literal compares with either.

use std::cmp::Ordering;
use std::fmt::{self, Display, Write};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Type, decimal, time};

/// One value of any column type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// A missing value, of any type.
    #[default]
    Null,
    /// A `boolean`.
    Bool(bool),
    /// Any integer, from a `byte` to a `long`.
    Int(i64),
    /// A `float` is widened exactly.
    Float(#[serde(with = "float_bits")] f64),
    /// Unscaled digits, and the scale.
    Decimal(i128, u8),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Nanoseconds since 1970, whatever the column's unit.
    Timestamp(i128),
    /// A `string`.
    Str(String),
    /// Also a `uuid` or a `fixed`.
    Bytes(Vec<u8>),
    /// A list's elements.
    List(Vec<Value>),
    /// Names and values.
    Struct(Rc<[String]>, Vec<Value>),
    /// Keys and values, in stored order.
    Map(Vec<(Value, Value)>),
}

/// JSON has no NaN.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}

/// Spark's order: NaN equals itself and is above every number, and the two zeros are equal.
pub(crate) fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

impl Value {
    /// A timestamp, from microseconds since 1970.
    pub fn from_micros(micros: i64) -> Value {
        Value::Timestamp(i128::from(micros) * 1000)
    }

    /// A struct, from names and values.
    pub fn record(fields: Vec<(&str, Value)>) -> Value {
        let names = fields.iter().map(|(name, _)| (*name).to_owned()).collect();
        Value::Struct(names, fields.into_iter().map(|(_, value)| value).collect())
    }

    /// Whether it is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Whether it is a float that is not a number.
    pub fn is_nan(&self) -> bool {
        matches!(self, Value::Float(number) if number.is_nan())
    }

    /// The number, if it is an integer.
    pub fn as_int(&self) -> Option<i64> {
        if let Value::Int(number) = self { Some(*number) } else { None }
    }

    /// The text, if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Value::Str(text) = self { Some(text) } else { None }
    }

    /// The bytes of a string or a binary.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Value::Str(text) => Some(text.as_bytes()),
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Any number, as the nearest double.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::Decimal(..) => self.to_string().parse().ok(),
            _ => None,
        }
    }

    /// An integer or a decimal, as digits and scale.
    pub fn as_decimal(&self) -> Option<(i128, u8)> {
        match self {
            Value::Int(number) => Some((i128::from(*number), 0)),
            Value::Decimal(digits, scale) => Some((*digits, *scale)),
            _ => None,
        }
    }

    /// A timestamp, or the start of a date, in nanoseconds.
    pub fn as_instant(&self) -> Option<i128> {
        match self {
            Value::Date(days) => Some(i128::from(*days) * time::NANOS_PER_DAY),
            Value::Timestamp(nanos) => Some(*nanos),
            _ => None,
        }
    }

    /// A struct's field; null if there is none.
    pub fn get(&self, name: &str) -> &Value {
        let Value::Struct(names, values) = self else { return &Value::Null };
        names.iter().position(|known| known == name).and_then(|index| values.get(index)).unwrap_or(&Value::Null)
    }

    /// SQL's order. `None` if either is null, or if the two are of different kinds.
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        use Value::*;
        Some(match (self, other) {
            (Bool(a), Bool(b)) => a.cmp(b),
            (Int(a), Int(b)) | (Time(a), Time(b)) => a.cmp(b),
            (Float(_), _) | (_, Float(_)) => compare_floats(self.as_float()?, other.as_float()?),
            (Int(_) | Decimal(..), _) => decimal::compare(self.as_decimal()?, other.as_decimal()?),
            (Date(_) | Timestamp(_), _) => self.as_instant()?.cmp(&other.as_instant()?),
            _ => self.as_bytes()?.cmp(other.as_bytes()?),
        })
    }

    /// A total order for sorting values of one type, with nulls first.
    pub fn order(&self, other: &Value) -> Ordering {
        self.compare(other).unwrap_or_else(|| other.is_null().cmp(&self.is_null()))
    }

    /// Appends bytes that are equal exactly when two values of one type are identical.
    /// All NaNs are one value; the two zeros are two.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        let mut put = |tag: u8, bytes: &[u8]| {
            key.push(tag);
            key.extend_from_slice(bytes);
        };
        match self {
            Value::Null => put(0, &[]),
            Value::Bool(flag) => put(1, &[u8::from(*flag)]),
            Value::Int(number) | Value::Time(number) => put(2, &number.to_le_bytes()),
            Value::Date(days) => put(3, &days.to_le_bytes()),
            Value::Float(number) => put(4, &if number.is_nan() { f64::NAN } else { *number }.to_le_bytes()),
            Value::Decimal(number, _) | Value::Timestamp(number) => put(5, &number.to_le_bytes()),
            Value::Str(_) | Value::Bytes(_) => {
                let bytes = self.as_bytes().unwrap_or_default();
                put(6, &(bytes.len() as u32).to_le_bytes());
                key.extend_from_slice(bytes);
            }
            Value::List(items) | Value::Struct(_, items) => {
                put(7, &(items.len() as u32).to_le_bytes());
                items.iter().for_each(|item| item.write_key(key));
            }
            Value::Map(entries) => {
                put(8, &(entries.len() as u32).to_le_bytes());
                entries.iter().flat_map(|(name, item)| [name, item]).for_each(|part| part.write_key(key));
            }
        }
    }

    /// [`Value::write_key`] over a tuple.
    pub fn key(values: &[Value]) -> Vec<u8> {
        let mut key = Vec::new();
        values.iter().for_each(|value| value.write_key(&mut key));
        key
    }

    /// Roughly the memory that this value holds.
    pub fn memory_size(&self) -> usize {
        size_of::<Value>()
            + match self {
                Value::Str(text) => text.len(),
                Value::Bytes(bytes) => bytes.len(),
                Value::List(items) | Value::Struct(_, items) => items.iter().map(Value::memory_size).sum(),
                Value::Map(entries) => entries.iter().map(|(key, item)| key.memory_size() + item.memory_size()).sum(),
                _ => 0,
            }
    }

    /// Like `to_string`, where the type decides the spelling; [`Value::parse`] reads it back,
    /// except for binaries, which come out in hex.
    pub fn to_text(&self, ty: &Type) -> String {
        match (self, ty) {
            (Value::Float(number), Type::Float) if number.is_finite() => (*number as f32).to_string(),
            (Value::Timestamp(nanos), Type::Timestamp { utc: false, .. }) => time::format_timestamp(*nanos, 'T'),
            (Value::Bytes(bytes), Type::Uuid) => {
                Uuid::from_slice(bytes).map_or_else(|_| self.to_string(), |uuid| uuid.to_string())
            }
            _ => self.to_string(),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => f.write_str("null"),
            Value::Bool(flag) => flag.fmt(f),
            Value::Int(number) => number.fmt(f),
            Value::Float(f64::INFINITY) => f.write_str("Infinity"),
            Value::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Value::Float(number) => number.fmt(f),
            Value::Decimal(digits, scale) => f.write_str(&decimal::format(*digits, *scale)),
            Value::Date(days) => f.write_str(&time::format_date(i64::from(*days))),
            Value::Time(nanos) => f.write_str(&time::format_time(*nanos)),
            Value::Timestamp(nanos) => f.write_str(&time::format_timestamp(*nanos, 'T')).and(f.write_char('Z')),
            Value::Str(text) => f.write_str(text),
            Value::Bytes(bytes) => f.write_str(&hex::encode(bytes)),
            Value::List(_) => f.write_str("a list"),
            Value::Struct(..) => f.write_str("an object"),
            Value::Map(_) => f.write_str("a map"),
        }
    }
}
