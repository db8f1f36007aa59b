//! An array of any ordered type, seen as numbers or as byte strings, so that one loop serves every type.
//!
//! The loops here and in their callers index plain slices, because the release build inlines little else.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;

use crate::error::Result;
use crate::model::arrow::fixed_width_bytes;
use crate::model::{Type, Value, decimal, time};
use crate::{bail, err};

/// The rank of -0.0, which lies just under that of 0.0.
pub const NEGATIVE_ZERO: i128 = -1;

/// Whether values of this type are read with [`ByteStrings::of`] rather than with [`ranks_of`].
pub fn is_bytes(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::Binary | Type::Fixed(_) | Type::Uuid)
}

/// For each row a number that orders as its value does: the stored integer, or [`float_rank`]. A null has any rank.
pub fn ranks_of(array: &ArrayRef) -> Result<ScalarBuffer<i128>> {
    let rows = array.len();
    let mut widened = vec![0i128; rows];
    let ranks = &mut widened[..];

    let Some((bytes, width)) = fixed_width_bytes(array) else {
        match array.as_boolean_opt() {
            Some(flags) => flags.values().set_indices().for_each(|row| ranks[row] = 1),
            None if *array.data_type() == DataType::Null => {}
            None => bail!(Unsupported, "values of the type {} have no order", array.data_type()),
        }
        return Ok(widened.into());
    };

    macro_rules! widen {
        ($stored:ty, |$value:ident| $rank:expr) => {{
            let values: &[$stored] = bytes.typed_data();
            let mut row = 0;
            while row < rows {
                let $value = values[row];
                ranks[row] = $rank as i128;
                row += 1;
            }
        }};
    }
    match (array.data_type(), width) {
        (DataType::Float32, _) => widen!(f32, |value| float_rank(value as f64)),
        (DataType::Float64, _) => widen!(f64, |value| float_rank(value)),
        (_, 1) => widen!(i8, |value| value),
        (_, 2) => widen!(i16, |value| value),
        (_, 4) => widen!(i32, |value| value),
        (_, 8) => widen!(i64, |value| value),
        _ => return Ok(ScalarBuffer::new(bytes, 0, rows)),
    }
    Ok(widened.into())
}

/// A number that orders as floats do in Spark: all NaNs are one value, which is above infinity.
#[inline(always)]
pub fn float_rank(number: f64) -> i64 {
    let bits = if number.is_nan() { f64::NAN.abs() } else { number }.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// The inverse of [`float_rank`].
#[inline(always)]
pub fn float_of_rank(rank: i64) -> f64 {
    f64::from_bits(if rank < 0 { rank ^ i64::MAX } else { rank } as u64)
}

/// The rank that a value has in a column of type `ty`. A time between two of the column's is rounded down, which
/// leaves either bound of a file true.
pub fn rank_of(value: &Value, ty: &Type) -> Option<i128> {
    Some(match (ty, value) {
        (Type::Boolean, Value::Bool(flag)) => (*flag).into(),
        (Type::Float | Type::Double, _) => float_rank(value.as_float()?).into(),
        (Type::Decimal { scale, .. }, _) => decimal::rescale(value.as_decimal()?, *scale)?,
        (Type::Date, _) => value.as_instant()?.div_euclid(time::NANOS_PER_DAY),
        (Type::Time, Value::Time(nanos)) => nanos.div_euclid(1000).into(),
        (Type::Timestamp { nanos: true, .. }, _) => value.as_instant()?,
        (Type::Timestamp { .. }, _) => value.as_instant()?.div_euclid(1000),
        (_, Value::Int(number)) if ty.is_integer() => (*number).into(),
        _ => return None,
    })
}

/// The inverse of [`rank_of`]; `None` if no value has this rank.
pub fn value_of_rank(rank: i128, ty: &Type) -> Option<Value> {
    let long = i64::try_from(rank).ok();
    Some(match ty {
        Type::Boolean => Value::Bool(rank != 0),
        Type::Float | Type::Double => Value::Float(float_of_rank(long?)),
        Type::Decimal { scale, .. } => Value::Decimal(rank, *scale),
        Type::Date => Value::Date(rank.try_into().ok()?),
        Type::Time => Value::Time(long?.checked_mul(1000)?),
        Type::Timestamp { nanos: true, .. } => Value::Timestamp(long?.into()),
        Type::Timestamp { .. } => Value::from_micros(long?),
        _ if ty.is_integer() => Value::Int(long?),
        _ => return None,
    })
}

/// The value of type `ty` that has these bytes; `None` if they are no text where they should be.
pub fn value_of_bytes(bytes: Vec<u8>, ty: &Type) -> Option<Value> {
    if *ty == Type::String { String::from_utf8(bytes).ok().map(Value::Str) } else { Some(Value::Bytes(bytes)) }
}

/// The values of an array of strings or binaries.
pub struct ByteStrings {
    pub bytes: Buffer,
    /// Where each row starts in `bytes`, and where the last ends.
    pub offsets: ScalarBuffer<i32>,
}

impl ByteStrings {
    /// For a type that [`is_bytes`].
    pub fn of(array: &ArrayRef) -> Result<ByteStrings> {
        if let Some(text) = array.as_string_opt::<i32>() {
            return Ok(ByteStrings { bytes: text.values().clone(), offsets: text.offsets().inner().clone() });
        }
        if let Some(binary) = array.as_binary_opt::<i32>() {
            return Ok(ByteStrings { bytes: binary.values().clone(), offsets: binary.offsets().inner().clone() });
        }

        let fixed = array.as_fixed_size_binary_opt();
        let fixed = fixed.ok_or_else(|| err!(Unsupported, "values of the type {} have no order", array.data_type()))?;
        let offsets: Vec<i32> = (0..=fixed.len() as i32).map(|row| row * fixed.value_length()).collect();
        Ok(ByteStrings { bytes: fixed.values().clone(), offsets: offsets.into() })
    }
}

/// Which rows of an array have a value.
pub struct Validity(Option<NullBuffer>);

/// [`Validity`] in the form that a loop reads.
#[derive(Clone, Copy)]
pub struct ValidBits<'a> {
    /// Empty if every row has a value.
    bits: &'a [u8],
    offset: usize,
}

impl Validity {
    /// Of an array of any type.
    pub fn of(array: &ArrayRef) -> Validity {
        Validity(array.logical_nulls().filter(|nulls| nulls.null_count() > 0))
    }

    /// Borrows the bits.
    pub fn bits(&self) -> ValidBits<'_> {
        match &self.0 {
            Some(nulls) => ValidBits { bits: nulls.validity(), offset: nulls.offset() },
            None => ValidBits { bits: &[], offset: 0 },
        }
    }
}

impl ValidBits<'_> {
    /// Whether no row is null.
    #[inline(always)]
    pub fn are_all_set(self) -> bool {
        self.bits.is_empty()
    }

    /// Whether this row has a value.
    #[inline(always)]
    pub fn has(self, row: usize) -> bool {
        let bit = self.offset + row;
        self.are_all_set() || self.bits[bit / 8] >> (bit % 8) & 1 == 1
    }
}
