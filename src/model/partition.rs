//! Partition transforms and sort keys. The transforms are Iceberg's; other formats use a subset.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::time::{self, NANOS_PER_DAY, NANOS_PER_HOUR};
use super::{Bounds, Schema, Type, Value, decimal};
use crate::error::Result;
use crate::{bail, err};

/// A function of a column's value. See "Partition Transforms" in Iceberg's specification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    /// Years since 1970.
    Year,
    /// Months since 1970.
    Month,
    /// A date.
    Day,
    /// Hours since 1970.
    Hour,
    Void,
    /// Prunes nothing, and cannot be written.
    Unknown(String),
}

/// One level of a table's partitioning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionField {
    pub name: String,
    /// The id of the column that is transformed.
    pub source: i32,
    pub transform: Transform,
}

/// How a table, or one of its files, is partitioned. Empty if it is not.
pub type PartitionSpec = Rc<[PartitionField]>;

/// One term of a sort order. `source` is the id of its column.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub source: i32,
    pub transform: Transform,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Transform {
    /// The type of the results; `None` if the transform does not take `source`.
    pub fn result_type(&self, source: &Type) -> Option<Type> {
        let timed = matches!(source, Type::Date | Type::Timestamp { .. });
        let (allowed, result) = match self {
            Transform::Identity => (source.is_ordered() && *source != Type::Void, source),
            Transform::Void => (true, source),
            Transform::Bucket(count) => {
                (*count > 0 && source.is_ordered() && !source.is_float() && *source != Type::Boolean, &Type::Int)
            }
            Transform::Truncate(width) => {
                let cut = matches!(source, Type::Decimal { .. } | Type::String | Type::Binary);
                (*width > 0 && (cut || source.is_integer()), source)
            }
            Transform::Year | Transform::Month => (timed, &Type::Int),
            Transform::Day => (timed, &Type::Date),
            Transform::Hour => (matches!(source, Type::Timestamp { .. }), &Type::Int),
            Transform::Unknown(_) => (false, source),
        };
        allowed.then(|| result.clone())
    }

    /// Transforms a value that has been cast to its column's type.
    pub fn apply(&self, value: &Value) -> Result<Value> {
        if let Transform::Unknown(name) = self {
            bail!(Unsupported, "the partition transform {name} is not supported");
        }
        if value.is_null() {
            return Ok(Value::Null);
        }
        self.apply_known(value).ok_or_else(|| err!(SchemaMismatch, "{value} has no {}", self.describe("value")))
    }

    fn apply_known(&self, value: &Value) -> Option<Value> {
        let days = || value.as_instant().map(|nanos| time::split_instant(nanos).0);
        Some(match (self, value) {
            (Transform::Identity, _) => value.clone(),
            (Transform::Bucket(count), _) => {
                Value::Int((bucket_hash(value)? & 0x7fff_ffff).checked_rem(*count)?.into())
            }
            (Transform::Truncate(width), Value::Int(number)) => {
                Value::Int(number.checked_sub(number.checked_rem_euclid((*width).into())?)?)
            }
            (Transform::Truncate(width), Value::Decimal(digits, scale)) => {
                Value::Decimal(digits.checked_sub(digits.checked_rem_euclid((*width).into())?)?, *scale)
            }
            (Transform::Truncate(width), Value::Str(text)) => Value::Str(text.chars().take(*width as usize).collect()),
            (Transform::Truncate(width), Value::Bytes(bytes)) => {
                Value::Bytes(bytes[..bytes.len().min(*width as usize)].to_vec())
            }
            (Transform::Year, _) => Value::Int(time::civil_from_days(days()?).0 - 1970),
            (Transform::Month, _) => {
                let (year, month, _) = time::civil_from_days(days()?);
                Value::Int((year - 1970) * 12 + i64::from(month) - 1)
            }
            (Transform::Day, _) => Value::Date(days()? as i32),
            (Transform::Hour, _) => {
                Value::Int(i32::try_from(value.as_instant()?.div_euclid(NANOS_PER_HOUR)).ok()?.into())
            }
            (Transform::Void, _) => Value::Null,
            _ => return None,
        })
    }

    /// What bounds on the results say about the source values.
    pub fn source_bounds(&self, results: &Bounds) -> Bounds {
        let min = results.min.as_ref();
        let max = results.max.as_ref();
        let (min, max) = match self {
            Transform::Identity => return results.clone(),
            Transform::Void | Transform::Unknown(_) => return Bounds::UNKNOWN,
            Transform::Bucket(_) => (None, None),
            Transform::Truncate(width) => {
                // Truncating near the least integer wraps around in Java, which voids both bounds.
                let wraps = |value: &Value| {
                    let near = |limit: i64, number: i64| number <= limit && number > limit - i64::from(*width);
                    value.as_int().is_some_and(|number| near(i32::MAX.into(), number) || near(i64::MAX, number))
                };
                let min = min.filter(|_| !max.is_some_and(wraps));
                (min.cloned(), max.and_then(|max| greatest_truncating_to(max, *width)))
            }
            // Iceberg's Java library wrote periods before 1970 one too high until 0.11.
            _ => {
                let first = min.and_then(period).map(|first| first - i64::from(first <= 0));
                let start = first.and_then(|first| self.period_start(first));
                let end = max.and_then(period).and_then(|last| self.period_start(last + 1)?.as_instant());
                (start, end.map(|nanos| Value::Timestamp(nanos - 1)))
            }
        };
        Bounds { min, max, ..results.clone() }
    }

    /// The first instant of a year, month, day or hour, counted from 1970.
    fn period_start(&self, period: i64) -> Option<Value> {
        let days = match self {
            Transform::Year => time::days_from_civil(1970 + period, 1, 1),
            Transform::Month => {
                time::days_from_civil(1970 + period.div_euclid(12), period.rem_euclid(12) as u32 + 1, 1)
            }
            Transform::Day => period,
            Transform::Hour => return Some(Value::Timestamp(i128::from(period) * NANOS_PER_HOUR)),
            _ => return None,
        };
        Some(Value::Timestamp(i128::from(days) * NANOS_PER_DAY))
    }

    /// As the API spells it, such as `bucket(16, id)`.
    pub fn describe(&self, column: &str) -> String {
        match self {
            Transform::Identity => column.to_owned(),
            Transform::Bucket(size) | Transform::Truncate(size) => format!("{}({size}, {column})", self.name()),
            _ => format!("{}({column})", self.name()),
        }
    }

    /// As the API and Iceberg spell it, without its argument.
    pub fn name(&self) -> &str {
        match self {
            Transform::Identity => "identity",
            Transform::Bucket(_) => "bucket",
            Transform::Truncate(_) => "truncate",
            Transform::Year => "year",
            Transform::Month => "month",
            Transform::Day => "day",
            Transform::Hour => "hour",
            Transform::Void => "void",
            Transform::Unknown(name) => name,
        }
    }

    /// A result as people read it, such as `2024-03` for a month.
    pub fn display(&self, result: &Value, source: &Type) -> String {
        let start = period(result).and_then(|period| self.period_start(period)?.as_instant());
        let Some(text) = start.map(|nanos| time::format_timestamp(nanos, '-')) else { return result.to_text(source) };
        let unwanted = match self {
            Transform::Year => "-01-01-00:00:00",
            Transform::Month => "-01-00:00:00",
            Transform::Day => "-00:00:00",
            _ => ":00:00",
        };
        text.strip_suffix(unwanted).unwrap_or(&text).to_owned()
    }
}

impl PartitionField {
    /// As the API spells it, such as `day(ts)`.
    pub fn describe(&self, schema: &Schema) -> String {
        match schema.path_to(self.source).as_deref() {
            Some([column]) if self.transform == Transform::Identity => column.name.clone(),
            _ => self.transform.describe(&schema.full_name(self.source).unwrap_or_else(|| self.name.clone())),
        }
    }
}

/// The number of a year, month, day or hour.
fn period(result: &Value) -> Option<i64> {
    match result {
        Value::Date(days) => Some((*days).into()),
        _ => result.as_int().filter(|period| i32::try_from(*period).is_ok()),
    }
}

/// An upper bound for the values that truncate to `result`.
fn greatest_truncating_to(result: &Value, width: u32) -> Option<Value> {
    match result {
        Value::Int(number) => number.checked_add(i64::from(width) - 1).map(Value::Int),
        Value::Decimal(digits, scale) => Some(Value::Decimal(digits.checked_add(i128::from(width) - 1)?, *scale)),
        Value::Str(prefix) => Some(Bounds::above_prefix(prefix)),
        Value::Bytes(prefix) => {
            let last = prefix.iter().rposition(|byte| *byte != 0xff)?;
            Some(Value::Bytes([&prefix[..last], &[prefix[last] + 1]].concat()))
        }
        _ => None,
    }
}

/// Iceberg's specification, appendix B.
pub(super) fn bucket_hash(value: &Value) -> Option<u32> {
    let long = match value {
        Value::Int(number) => *number,
        Value::Date(days) => (*days).into(),
        Value::Time(nanos) => nanos / 1000,
        Value::Timestamp(nanos) => i64::try_from(nanos.div_euclid(1000)).ok()?,
        Value::Decimal(digits, _) => return murmur3_32(&decimal::to_bytes(*digits)),
        _ => return murmur3_32(value.as_bytes()?),
    };
    murmur3_32(&long.to_le_bytes())
}

fn murmur3_32(mut bytes: &[u8]) -> Option<u32> {
    murmur3::murmur3_32(&mut bytes, 0).ok()
}
