//! Avro's binary encoding, read in place. See "Binary Encoding" in Avro's specification.

use super::Schema;
use crate::codec::varint;
use crate::error::{Error, Result};
use crate::model::Value;
use crate::{bail, err};

/// Values in one datum that is decoded whole. One byte of input can become a 32-byte value.
const MAX_VALUES: usize = 2 << 20;

/// A cursor over encoded datums.
#[derive(Clone)]
pub struct Decoder<'a> {
    rest: &'a [u8],
    /// Nulls and empty records take no bytes, so the input's length alone does not bound the work.
    pub(super) steps_left: usize,
    values_left: usize,
}

#[cold]
fn cut_short() -> Error {
    err!(Corrupt, "the Avro data is cut short")
}

impl<'a> Decoder<'a> {
    /// Starts at the first of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Decoder<'a> {
        Decoder { rest: bytes, steps_left: bytes.len().saturating_mul(64).saturating_add(1024), values_left: 0 }
    }

    /// What has not been read yet.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// An `int` or a `long`.
    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        match self.rest {
            [byte @ 0..0x80, rest @ ..] => {
                self.rest = rest;
                Ok(i64::from(byte >> 1) ^ -i64::from(byte & 1))
            }
            _ => self.wide_long(),
        }
    }

    fn wide_long(&mut self) -> Result<i64> {
        match varint::read_signed(&mut self.rest) {
            Some(number) => Ok(number),
            None if self.rest.len() < varint::MAX_BYTES => Err(cut_short()),
            None => bail!(Corrupt, "an Avro number is too long"),
        }
    }

    /// The next `size` bytes.
    #[inline]
    pub fn fixed(&mut self, size: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(size).ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.fixed(N)?.try_into().map_err(|_| cut_short())
    }

    /// A `boolean`.
    pub fn boolean(&mut self) -> Result<bool> {
        Ok(self.array()? != [0])
    }

    /// A `bytes`, or a `string` that is not checked for UTF-8.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.long()?).map_err(|_| cut_short())?;
        self.fixed(length)
    }

    /// A `string`.
    pub fn string(&mut self) -> Result<&'a str> {
        std::str::from_utf8(self.bytes()?).map_err(|_| err!(Corrupt, "an Avro string is not UTF-8"))
    }

    /// Reads which branch of a union follows; any other schema is its own branch.
    #[inline]
    pub fn branch<'s>(&mut self, schema: &'s Schema) -> Result<&'s Schema> {
        match schema {
            Schema::Union(branches) => self.choice(branches),
            _ => Ok(schema),
        }
    }

    #[inline]
    fn choice<'s, T>(&mut self, choices: &'s [T]) -> Result<&'s T> {
        let chosen = usize::try_from(self.long()?).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| err!(Corrupt, "an Avro union or enum has no such member"))
    }

    #[inline]
    fn step(&mut self) -> Result<()> {
        let left = self.steps_left.checked_sub(1);
        self.steps_left = left.ok_or_else(|| err!(Corrupt, "the Avro data claims more values than it holds"))?;
        Ok(())
    }

    /// Calls `read` once for each item of an array, or each entry of a map.
    pub fn items(&mut self, read: &mut dyn FnMut(&mut Decoder<'a>) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.step()?;
                read(self)?;
            }
        }
    }

    /// Passes over one datum without allocating.
    pub fn skip(&mut self, schema: &Schema) -> Result<()> {
        self.step()?;
        match schema {
            Schema::Null => Ok(()),
            Schema::Boolean => self.fixed(1).map(drop),
            Schema::Int(_) | Schema::Long(_) | Schema::Enum(_) => self.long().map(drop),
            Schema::Float => self.fixed(4).map(drop),
            Schema::Double => self.fixed(8).map(drop),
            Schema::Bytes(_) | Schema::String(_) => self.bytes().map(drop),
            Schema::Fixed(size, _) => self.fixed(*size).map(drop),
            Schema::Array(array) => self.items(&mut |item| item.skip(&array.items)),
            Schema::Map(values, _) => self.items(&mut |entry| entry.bytes().and_then(|_| entry.skip(values))),
            Schema::Union(branches) => self.choice(branches).and_then(|branch| self.skip(branch)),
            Schema::Record(record) => record.fields.iter().try_for_each(|field| self.skip(&field.schema)),
        }
    }

    /// One datum, with logical types applied. A union gives its branch's value, an enum its symbol.
    pub fn value(&mut self, schema: &Schema) -> Result<Value> {
        self.values_left = MAX_VALUES;
        self.nested_value(schema)
    }

    #[inline]
    fn count_values(&mut self, count: usize) -> Result<()> {
        let Some(left) = self.values_left.checked_sub(count) else {
            bail!(Limit, "one Avro record holds more than {MAX_VALUES} values");
        };
        self.values_left = left;
        Ok(())
    }

    fn nested_value(&mut self, schema: &Schema) -> Result<Value> {
        self.step()?;
        self.count_values(1)?;
        Ok(match self.branch(schema)? {
            Schema::Null => Value::Null,
            Schema::Boolean => Value::Bool(self.boolean()?),
            Schema::Int(logical) | Schema::Long(logical) => logical.of_integer(self.long()?)?,
            Schema::Float => Value::Float(f32::from_le_bytes(self.array()?).into()),
            Schema::Double => Value::Float(f64::from_le_bytes(self.array()?)),
            Schema::Bytes(logical) => logical.of_bytes(self.bytes()?)?,
            Schema::Fixed(size, logical) => logical.of_bytes(self.fixed(*size)?)?,
            Schema::String(_) => Value::Str(self.string()?.to_owned()),
            Schema::Enum(symbols) => {
                // One byte of input copies the whole symbol.
                let symbol = self.choice(symbols)?;
                self.count_values(symbol.len() / size_of::<Value>())?;
                Value::Str(symbol.clone())
            }
            Schema::Array(array) => match &array.items {
                Schema::Record(pair) if array.is_map => self.map(&pair.fields[0].schema, &pair.fields[1].schema)?,
                schema => {
                    let mut items = Vec::new();
                    self.items(&mut |item| item.nested_value(schema).map(|value| items.push(value)))?;
                    Value::List(items)
                }
            },
            Schema::Map(values, _) => self.map(&Schema::String(super::Logical::None), values)?,
            nested @ Schema::Union(_) => self.nested_value(nested)?,
            Schema::Record(record) => {
                let mut values = Vec::with_capacity(record.fields.len());
                for field in &record.fields {
                    values.push(self.nested_value(&field.schema)?);
                }
                Value::Struct(record.names.clone(), values)
            }
        })
    }

    fn map(&mut self, keys: &Schema, values: &Schema) -> Result<Value> {
        let mut entries = Vec::new();
        self.items(&mut |entry| {
            entries.push((entry.nested_value(keys)?, entry.nested_value(values)?));
            Ok(())
        })?;
        Ok(Value::Map(entries))
    }
}
