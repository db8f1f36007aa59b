//! Avro's binary encoding, written.

use super::{Logical, Record, Schema};
use crate::codec::varint;
use crate::err;
use crate::error::Result;
use crate::model::{Value, decimal};

/// Appends datums to `output`.
#[derive(Default)]
pub struct Encoder {
    pub output: Vec<u8>,
}

impl Encoder {
    /// An `int`, a `long`, a union's branch or a count of items.
    pub fn long(&mut self, number: i64) {
        varint::write_signed(number, &mut self.output);
    }

    /// Bytes without a length.
    pub fn fixed(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    /// A `bytes` or a `string`.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.fixed(bytes);
    }

    /// Writes an array or a map, calling `write` with the index of each item.
    pub fn items(&mut self, count: usize, write: &mut dyn FnMut(&mut Encoder, usize) -> Result<()>) -> Result<()> {
        if count > 0 {
            self.long(count as i64);
            (0..count).try_for_each(|index| write(self, index))?;
        }
        self.long(0);
        Ok(())
    }

    /// One datum. A struct's fields are found by name, and missing ones take their defaults.
    /// A union takes the first branch that fits.
    pub fn value(&mut self, schema: &Schema, value: &Value) -> Result<()> {
        let misfit = || err!(SchemaMismatch, "{value} does not fit its Avro type");
        match (schema, value) {
            (Schema::Null, Value::Null) => {}
            (Schema::Boolean, Value::Bool(flag)) => self.output.push(u8::from(*flag)),
            (Schema::Int(logical), _) => {
                self.long(integer(*logical, value).filter(|n| i32::try_from(*n).is_ok()).ok_or_else(misfit)?);
            }
            (Schema::Long(logical), _) => self.long(integer(*logical, value).ok_or_else(misfit)?),
            (Schema::Float, Value::Float(number)) if number.is_nan() || f64::from(*number as f32) == *number => {
                self.fixed(&(*number as f32).to_le_bytes());
            }
            (Schema::Double, Value::Float(number)) => self.fixed(&number.to_le_bytes()),
            (Schema::String(_), Value::Str(text)) => self.bytes(text.as_bytes()),
            (Schema::Bytes(Logical::Decimal { scale, .. }), _) => {
                self.bytes(&decimal_bytes(value, *scale).ok_or_else(misfit)?);
            }
            (Schema::Fixed(size, Logical::Decimal { scale, .. }), _) => {
                let bytes = decimal_bytes(value, *scale).ok_or_else(misfit)?;
                let padding = size.checked_sub(bytes.len()).filter(|padding| *padding < 64).ok_or_else(misfit)?;
                let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
                self.output.extend(std::iter::repeat_n(sign, padding).chain(bytes));
            }
            (Schema::Bytes(_), Value::Bytes(bytes)) => self.bytes(bytes),
            (Schema::Fixed(size, _), Value::Bytes(bytes)) if bytes.len() == *size => self.fixed(bytes),
            (Schema::Enum(symbols), Value::Str(text)) => {
                self.long(symbols.iter().position(|symbol| symbol == text).ok_or_else(misfit)? as i64);
            }
            (Schema::Array(array), Value::List(items)) => {
                self.items(items.len(), &mut |item, index| item.value(&array.items, &items[index]))?;
            }
            (Schema::Array(array), Value::Map(entries)) if array.is_map => {
                let pair = array.items.as_record().ok_or_else(misfit)?;
                self.map(&pair.fields[0].schema, &pair.fields[1].schema, entries)?;
            }
            (Schema::Map(values, _), Value::Map(entries)) => {
                self.map(&Schema::String(Logical::None), values, entries)?
            }
            (Schema::Union(branches), _) => self.union(branches, value)?,
            (Schema::Record(record), Value::Struct(names, values)) => self.record(record, names, values)?,
            _ => return Err(misfit()),
        }
        Ok(())
    }

    fn map(&mut self, keys: &Schema, values: &Schema, entries: &[(Value, Value)]) -> Result<()> {
        self.items(entries.len(), &mut |entry, index| {
            entry.value(keys, &entries[index].0)?;
            entry.value(values, &entries[index].1)
        })
    }

    fn union(&mut self, branches: &[Schema], value: &Value) -> Result<()> {
        let start = self.output.len();
        let mut failure = None;
        for (index, branch) in branches.iter().enumerate() {
            if matches!(branch, Schema::Null) != value.is_null() {
                continue;
            }
            self.long(index as i64);
            match self.value(branch, value) {
                Ok(()) => return Ok(()),
                Err(error) => failure = Some(error),
            }
            self.output.truncate(start);
        }
        Err(failure.unwrap_or_else(|| err!(SchemaMismatch, "{value} fits no branch of its Avro union")))
    }

    fn record(&mut self, record: &Record, names: &[String], values: &[Value]) -> Result<()> {
        let in_order = *record.names == *names;
        if !in_order && let Some(name) = names.iter().find(|name| !record.names.contains(name)) {
            return Err(err!(SchemaMismatch, "the Avro record {} has no field \"{name}\"", record.name));
        }
        for (index, field) in record.fields.iter().enumerate() {
            let index = if in_order { Some(index) } else { names.iter().position(|name| *name == field.name) };
            let written = match index.and_then(|index| values.get(index)) {
                Some(value) => self.value(&field.schema, value),
                None => self.value(&field.schema, &field.default_value()),
            };
            written.map_err(|error| error.within(&format!("\"{}\"", field.name)))?;
        }
        Ok(())
    }
}

fn integer(logical: Logical, value: &Value) -> Option<i64> {
    let whole = |nanos: i128, unit: u32| (nanos % i128::from(unit) == 0).then(|| nanos / i128::from(unit));
    match (logical, value) {
        (_, Value::Int(number)) => Some(*number),
        (Logical::Date, Value::Date(days)) => Some((*days).into()),
        (Logical::Time { unit }, Value::Time(nanos)) => whole((*nanos).into(), unit)?.try_into().ok(),
        (Logical::Timestamp { unit, .. }, Value::Timestamp(nanos)) => whole(*nanos, unit)?.try_into().ok(),
        _ => None,
    }
}

fn decimal_bytes(value: &Value, scale: u8) -> Option<Vec<u8>> {
    decimal::rescale(value.as_decimal()?, scale).map(decimal::to_bytes)
}
