//! The values of one node for the rows of a chunk. All types share a few layouts, so that few kernels serve them.
//! Where a row is null, its slot holds any value.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};

use super::dictionary::Dictionary;
use crate::error::Result;
use crate::model::Value;
use crate::model::arrow::{fixed_width_bytes, values_of};

/// A double holds every integer up to this, and every power of ten up to [`EXACT_POWERS_OF_TEN`].
const EXACT_INTEGERS: u64 = 1 << 53;
const EXACT_POWERS_OF_TEN: u8 = 22;

/// A value for each row.
#[derive(Clone)]
pub enum Vector {
    Constant(Value),
    Truth(Truth),
    Integers(Integers),
    Floats(Floats),
    Texts(Texts),
    /// Holds any values, even of mixed kinds.
    Dictionary(Dictionary),
}

/// The rows for which a condition is true, and those for which it is false. A row in neither is null.
#[derive(Clone)]
pub struct Truth {
    pub yes: BooleanBuffer,
    pub no: BooleanBuffer,
}

/// What an integer counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Whole,
    /// The last place of a decimal with this scale.
    Decimal(u8),
    Days,
    Micros,
    Nanos,
}

/// Integers, dates, timestamps, and decimals whose digits fit.
#[derive(Clone)]
pub struct Integers {
    pub unit: Unit,
    pub values: ScalarBuffer<i64>,
    pub valid: BooleanBuffer,
}

/// A `float` is widened.
#[derive(Clone)]
pub struct Floats {
    pub values: ScalarBuffer<f64>,
    pub valid: BooleanBuffer,
}

/// Strings, as Arrow lays them out.
#[derive(Clone)]
pub struct Texts {
    pub offsets: ScalarBuffer<i32>,
    pub bytes: Buffer,
    pub valid: BooleanBuffer,
}

/// The rows that are not null.
pub fn validity(array: &dyn Array) -> BooleanBuffer {
    array.logical_nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |nulls| nulls.into_inner())
}

/// A bit for each row. Iterators are not used here or in [`each`], as a build for size would call them for each row.
#[inline(always)]
pub fn bits(rows: usize, mut test: impl FnMut(usize) -> bool) -> BooleanBuffer {
    let mut words = vec![0u64; rows.div_ceil(64)];
    let all = words.as_mut_slice();
    let mut word = 0;
    let mut row = 0;
    while row < rows {
        word = if row % 64 == 0 { 0 } else { word } | u64::from(test(row)) << (row % 64);
        all[row / 64] = word.to_le();
        row += 1;
    }
    BooleanBuffer::new(Buffer::from_vec(words), 0, rows)
}

/// A value for each row.
#[inline(always)]
pub fn each<T: Copy + Default>(rows: usize, mut value: impl FnMut(usize) -> T) -> Vec<T> {
    let mut values = vec![T::default(); rows];
    let all = values.as_mut_slice();
    let mut row = 0;
    while row < all.len() {
        all[row] = value(row);
        row += 1;
    }
    values
}

/// Reads the bits of a buffer without a call.
#[derive(Clone, Copy)]
pub struct BitReader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl BitReader<'_> {
    pub fn new(bits: &BooleanBuffer) -> BitReader<'_> {
        BitReader { bytes: bits.values(), offset: bits.offset() }
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> bool {
        self.bytes[(self.offset + row) / 8] >> ((self.offset + row) % 8) & 1 == 1
    }
}

/// All bits alike.
pub fn filled(bit: bool, rows: usize) -> BooleanBuffer {
    if bit { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

impl Truth {
    /// `None` is null.
    pub fn constant(value: Option<bool>, rows: usize) -> Truth {
        Truth { yes: filled(value == Some(true), rows), no: filled(value == Some(false), rows) }
    }

    /// Null where `valid` is not set.
    pub fn new(holds: &BooleanBuffer, valid: &BooleanBuffer) -> Truth {
        let yes = holds & valid;
        Truth { no: valid ^ &yes, yes }
    }

    /// SQL's `NOT`.
    pub fn not(self) -> Truth {
        Truth { yes: self.no, no: self.yes }
    }

    /// Whether no further part of an `AND`, or else of an `OR`, can change any row.
    pub fn is_decided(&self, is_and: bool) -> bool {
        let decisive = if is_and { &self.no } else { &self.yes };
        decisive.count_set_bits() == decisive.len()
    }

    /// SQL's `AND`, or else its `OR`.
    pub fn join(&self, other: &Truth, is_and: bool) -> Truth {
        if is_and {
            Truth { yes: &self.yes & &other.yes, no: &self.no | &other.no }
        } else {
            Truth { yes: &self.yes | &other.yes, no: &self.no & &other.no }
        }
    }
}

impl Unit {
    /// The unit in which an array of this type holds its values.
    pub fn of_type(ty: &DataType) -> Option<Unit> {
        Some(match ty {
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => Unit::Whole,
            DataType::Decimal128(_, scale) => Unit::Decimal(scale.unsigned_abs()),
            DataType::Date32 => Unit::Days,
            DataType::Timestamp(TimeUnit::Microsecond, _) => Unit::Micros,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Unit::Nanos,
            _ => return None,
        })
    }

    /// A value as a count of some unit.
    fn split(value: &Value) -> Option<(Unit, i64)> {
        Some(match value {
            Value::Int(number) => (Unit::Whole, *number),
            Value::Decimal(digits, scale) => (Unit::Decimal(*scale), i64::try_from(*digits).ok()?),
            Value::Date(days) => (Unit::Days, (*days).into()),
            Value::Timestamp(nanos) if nanos % 1000 == 0 => (Unit::Micros, i64::try_from(nanos / 1000).ok()?),
            Value::Timestamp(nanos) => (Unit::Nanos, i64::try_from(*nanos).ok()?),
            _ => return None,
        })
    }

    /// The value of so many units.
    pub fn value(self, count: i64) -> Value {
        match self {
            Unit::Whole => Value::Int(count),
            Unit::Decimal(scale) => Value::Decimal(count.into(), scale),
            Unit::Days => Value::Date(count as i32),
            Unit::Micros => Value::from_micros(count),
            Unit::Nanos => Value::Timestamp(count.into()),
        }
    }

    /// The decimal places of a number.
    pub fn scale(self) -> Option<u8> {
        match self {
            Unit::Whole => Some(0),
            Unit::Decimal(scale) => Some(scale),
            _ => None,
        }
    }

    /// The length of a unit of time.
    pub fn nanos(self) -> Option<i64> {
        match self {
            Unit::Days => Some(86_400_000_000_000),
            Unit::Micros => Some(1000),
            Unit::Nanos => Some(1),
            _ => None,
        }
    }
}

impl Integers {
    /// `None` for a decimal with more digits than fit.
    fn of_array(array: &dyn Array) -> Option<Integers> {
        let unit = Unit::of_type(array.data_type())?;
        let rows = array.len();
        let (bytes, width) = fixed_width_bytes(array)?;
        let values = match width {
            1 => widen::<i8>(&bytes).into(),
            2 => widen::<i16>(&bytes).into(),
            4 => widen::<i32>(&bytes).into(),
            8 => ScalarBuffer::new(bytes, 0, rows),
            _ => {
                let wide: &[i128] = bytes.typed_data();
                let mut fits = true;
                let narrow = each(rows, |row| {
                    fits &= wide[row] == i128::from(wide[row] as i64);
                    wide[row] as i64
                });
                fits.then_some(narrow)?.into()
            }
        };
        Some(Integers { unit, values, valid: validity(array) })
    }

    /// The nearest doubles. `None` unless one division gives them.
    fn to_floats(&self) -> Option<Floats> {
        let scale = self.unit.scale().filter(|scale| *scale <= EXACT_POWERS_OF_TEN)?;
        let divisor = (0..scale).fold(1.0, |power, _| power * 10.0);
        let digits: &[i64] = &self.values;
        let mut is_exact = true;
        let values = each(digits.len(), |row| {
            is_exact &= digits[row].unsigned_abs() <= EXACT_INTEGERS;
            digits[row] as f64 / divisor
        });
        (is_exact || scale == 0).then(|| Floats { values: values.into(), valid: self.valid.clone() })
    }
}

fn widen<T: arrow_buffer::ArrowNativeType + Into<i64>>(bytes: &Buffer) -> Vec<i64> {
    let narrow: &[T] = bytes.typed_data();
    each(narrow.len(), |row| narrow[row].into())
}

impl Texts {
    /// The rows, to be read without a call.
    pub fn reader(&self) -> TextReader<'_> {
        TextReader { offsets: &self.offsets, bytes: &self.bytes }
    }
}

/// See [`Texts::reader`].
#[derive(Clone, Copy)]
pub struct TextReader<'a> {
    pub offsets: &'a [i32],
    pub bytes: &'a [u8],
}

impl<'a> TextReader<'a> {
    #[inline(always)]
    pub fn get(self, row: usize) -> &'a [u8] {
        &self.bytes[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// The bytes of all rows, without those of the rest of the batch.
    pub fn all(self) -> &'a [u8] {
        &self.bytes[self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize]
    }
}

impl Vector {
    /// The values of a column.
    pub fn of_array(array: &ArrayRef) -> Result<Vector> {
        if let Some(integers) = Integers::of_array(array) {
            return Ok(Vector::Integers(integers));
        }
        let valid = validity(array);
        Ok(match (array.data_type(), fixed_width_bytes(array)) {
            (DataType::Float64, Some((bytes, _))) => Vector::Floats(Floats { values: bytes.into(), valid }),
            (DataType::Float32, Some((bytes, _))) => {
                let narrow: &[f32] = bytes.typed_data();
                Vector::Floats(Floats { values: each(narrow.len(), |row| f64::from(narrow[row])).into(), valid })
            }
            (DataType::Boolean, _) => Vector::Truth(Truth::new(array.as_boolean().values(), &valid)),
            (DataType::Utf8, _) => {
                let texts = array.as_string::<i32>();
                Vector::Texts(Texts { offsets: texts.offsets().inner().clone(), bytes: texts.values().clone(), valid })
            }
            _ => Vector::Dictionary(Dictionary::of_rows(values_of(array)?)),
        })
    }

    /// One row's value.
    pub fn get(&self, row: usize) -> Value {
        match self {
            Vector::Constant(value) => value.clone(),
            Vector::Truth(truth) if truth.yes.value(row) => Value::Bool(true),
            Vector::Truth(truth) if truth.no.value(row) => Value::Bool(false),
            Vector::Integers(integers) if integers.valid.value(row) => integers.unit.value(integers.values[row]),
            Vector::Floats(floats) if floats.valid.value(row) => Value::Float(floats.values[row]),
            Vector::Texts(texts) if texts.valid.value(row) => {
                Value::Str(String::from_utf8_lossy(texts.reader().get(row)).into_owned())
            }
            Vector::Dictionary(dictionary) => dictionary.entries[dictionary.keys[row] as usize].clone(),
            _ => Value::Null,
        }
    }

    /// Roughly what it holds, without the strings of a dictionary's entries, which are counted as they are made.
    pub fn memory_size(&self) -> usize {
        match self {
            Vector::Constant(value) => value.memory_size(),
            Vector::Truth(truth) => truth.yes.len() / 4,
            Vector::Integers(Integers { valid, .. }) | Vector::Floats(Floats { valid, .. }) => valid.len() * 8,
            Vector::Texts(texts) => texts.valid.len() * 4 + texts.reader().all().len(),
            Vector::Dictionary(dictionary) => dictionary.keys.len() * 4 + size_of_val(&dictionary.entries[..]),
        }
    }

    /// The rows that are not null.
    pub fn valid(&self, rows: usize) -> BooleanBuffer {
        match self {
            Vector::Constant(value) => filled(!value.is_null(), rows),
            Vector::Truth(truth) => &truth.yes | &truth.no,
            Vector::Integers(Integers { valid, .. })
            | Vector::Floats(Floats { valid, .. })
            | Vector::Texts(Texts { valid, .. }) => valid.clone(),
            Vector::Dictionary(dictionary) => dictionary.rows_where(&|entry| !entry.is_null()),
        }
    }

    /// The values of a condition.
    pub fn truth(&self, rows: usize) -> Truth {
        match self {
            Vector::Truth(truth) => truth.clone(),
            Vector::Constant(Value::Bool(flag)) => Truth::constant(Some(*flag), rows),
            Vector::Dictionary(dictionary) => Truth {
                yes: dictionary.rows_where(&|entry| matches!(entry, Value::Bool(true))),
                no: dictionary.rows_where(&|entry| matches!(entry, Value::Bool(false))),
            },
            _ => Truth::constant(None, rows),
        }
    }

    /// `None` unless every value that is not null counts the same unit.
    pub fn integers(&self, rows: usize) -> Option<Integers> {
        let (unit, values) = match self {
            Vector::Integers(integers) => return Some(integers.clone()),
            Vector::Constant(value) => Unit::split(value).map(|(unit, count)| (unit, vec![count; rows]))?,
            Vector::Dictionary(dictionary) => {
                let (unit, _) = Unit::split(dictionary.entries.iter().find(|entry| !entry.is_null())?)?;
                let count = |entry: &Value| match Unit::split(entry) {
                    Some((own, count)) if own == unit => Some(count),
                    _ => entry.is_null().then_some(0),
                };
                (unit, dictionary.gather(&count)?)
            }
            _ => return None,
        };
        Some(Integers { unit, values: values.into(), valid: self.valid(rows) })
    }

    /// Whether its values are floats. `None` if only some are.
    pub fn is_float(&self) -> Option<bool> {
        let values = match self {
            Vector::Constant(value) => std::slice::from_ref(value),
            Vector::Dictionary(dictionary) => &dictionary.entries,
            _ => return Some(matches!(self, Vector::Floats(_))),
        };
        let has_floats = values.iter().any(|value| matches!(value, Value::Float(_)));
        let has_others = values.iter().any(|value| !matches!(value, Value::Float(_) | Value::Null));
        (!has_floats || !has_others).then_some(has_floats)
    }

    /// Any numbers, as [`Value::as_float`] has them.
    pub fn floats(&self, rows: usize) -> Option<Floats> {
        let values = match self {
            Vector::Floats(floats) => return Some(floats.clone()),
            Vector::Integers(integers) => return integers.to_floats(),
            Vector::Constant(value) => vec![value.as_float()?; rows].into(),
            Vector::Dictionary(dictionary) => {
                let bits =
                    |entry: &Value| if entry.is_null() { Some(0) } else { Some(entry.as_float()?.to_bits() as i64) };
                Buffer::from_vec(dictionary.gather(&bits)?).into()
            }
            _ => return None,
        };
        Some(Floats { values, valid: self.valid(rows) })
    }
}
