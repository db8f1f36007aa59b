//! Gathers the results of a batch's chunks into one Arrow array.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer};
use arrow_data::ArrayData;

use super::dictionary::Dictionary;
use super::kernels;
use super::values::{Texts, Vector, each};
use crate::err;
use crate::error::{Code, Result};
use crate::expr::functions::check_text_bytes;
use crate::model::arrow::{array_of, data_type, fixed_width_bits};
use crate::model::{Type, Value};

/// An array in the making, by how its type is laid out.
enum Layout {
    /// Values of this many bytes.
    Fixed(usize, MutableBuffer),
    Bits(BooleanBufferBuilder),
    Texts {
        offsets: Vec<i32>,
        bytes: Vec<u8>,
    },
    Values(Vec<Value>),
}

/// Builds an array of one type, and fits each value to it.
pub struct ArrayBuilder<'a> {
    ty: &'a Type,
    layout: Layout,
    valid: BooleanBufferBuilder,
}

impl ArrayBuilder<'_> {
    /// With room for `rows`.
    pub fn new(ty: &Type, rows: usize) -> ArrayBuilder<'_> {
        let layout = match (ty, data_type(ty).primitive_width()) {
            (Type::Boolean, _) => Layout::Bits(BooleanBufferBuilder::new(rows)),
            (Type::String | Type::Binary, _) => Layout::Texts { offsets: vec![0], bytes: Vec::new() },
            (_, Some(width)) => Layout::Fixed(width, MutableBuffer::new(rows * width)),
            _ => Layout::Values(Vec::new()),
        };
        ArrayBuilder { ty, layout, valid: BooleanBufferBuilder::new(rows) }
    }

    /// Adds the rows of a chunk.
    pub fn append(&mut self, vector: Vector, rows: usize) -> Result<()> {
        self.valid.append_buffer(&vector.valid(rows));
        match (&mut self.layout, &vector) {
            (Layout::Bits(bits), _) => bits.append_buffer(&vector.truth(rows).yes),
            (Layout::Fixed(width, bytes), _) => match stored(&vector, self.ty, *width, rows) {
                Some(stored) => bytes.extend_from_slice(stored.as_slice()),
                None => append_entries(&fitted(vector, self.ty, rows)?, self.ty, *width, bytes)?,
            },
            (Layout::Texts { offsets, bytes }, Vector::Texts(texts)) => append_texts(texts, offsets, bytes)?,
            (Layout::Texts { offsets, bytes }, _) => {
                let Dictionary { keys, entries } = fitted(vector, self.ty, rows)?;
                for key in &keys {
                    let text = entries[*key as usize].as_bytes().unwrap_or_default();
                    check_text_bytes(bytes.len() + text.len())?;
                    bytes.extend_from_slice(text);
                    offsets.push(bytes.len() as i32);
                }
            }
            (Layout::Values(values), _) => {
                let Dictionary { keys, entries } = fitted(vector, self.ty, rows)?;
                values.extend(keys.iter().map(|key| entries[*key as usize].clone()));
            }
        }
        Ok(())
    }

    /// The array of all that was added.
    pub fn finish(mut self) -> Result<ArrayRef> {
        let buffers = match self.layout {
            Layout::Fixed(_, bytes) => vec![bytes.into()],
            Layout::Bits(mut bits) => vec![bits.finish().into_inner()],
            Layout::Texts { offsets, mut bytes } => {
                // A batch is charged to the budget by its length, not by its capacity.
                bytes.shrink_to_fit();
                vec![Buffer::from_vec(offsets), Buffer::from_vec(bytes)]
            }
            Layout::Values(values) => return array_of(self.ty, &values),
        };
        let nulls = NullBuffer::new(self.valid.finish());
        let data = ArrayData::builder(data_type(self.ty)).len(nulls.len()).buffers(buffers).nulls(Some(nulls));
        Ok(make_array(data.build()?))
    }
}

/// The values as an array of `ty` stores them, if a kernel can fit them to it.
fn stored(vector: &Vector, ty: &Type, width: usize, rows: usize) -> Option<Buffer> {
    Some(match (kernels::cast(vector, ty, rows)?, width) {
        (Vector::Floats(floats), 8) => floats.values.into_inner(),
        (Vector::Integers(integers), 8) => integers.values.into_inner(),
        (Vector::Integers(integers), 4) => {
            let values: &[i64] = &integers.values;
            Buffer::from_vec(each(rows, |row| values[row] as i32))
        }
        (Vector::Integers(integers), 16) => {
            let values: &[i64] = &integers.values;
            Buffer::from_vec(each(rows, |row| i128::from(values[row])))
        }
        _ => return None,
    })
}

/// The same rows, with every entry as `ty` holds it. A nested value is a column's, which may lack required fields.
fn fitted(vector: Vector, ty: &Type, rows: usize) -> Result<Dictionary> {
    let mut dictionary = Dictionary::encode(vector, rows);
    if !ty.is_nested() {
        for entry in &mut dictionary.entries {
            *entry = std::mem::take(entry).cast(ty).map_err(|error| error.with_code(Code::InvalidArgument))?;
        }
    }
    Ok(dictionary)
}

fn append_entries(dictionary: &Dictionary, ty: &Type, width: usize, bytes: &mut MutableBuffer) -> Result<()> {
    let mut entries = Vec::with_capacity(dictionary.entries.len());
    for entry in &dictionary.entries {
        let bits = if entry.is_null() { Some(0) } else { fixed_width_bits(ty, entry) };
        entries.push(bits.ok_or_else(|| err!(InvalidArgument, "{entry} does not fit the type {ty}"))?.to_le_bytes());
    }
    for key in &dictionary.keys {
        bytes.extend_from_slice(&entries[*key as usize][..width]);
    }
    Ok(())
}

fn append_texts(texts: &Texts, offsets: &mut Vec<i32>, bytes: &mut Vec<u8>) -> Result<()> {
    let reader = texts.reader();
    check_text_bytes(bytes.len() + reader.all().len())?;
    let shift = bytes.len() as i32 - reader.offsets[0];
    offsets.extend_from_slice(&each(texts.valid.len(), |row| reader.offsets[row + 1] + shift));
    bytes.extend_from_slice(reader.all());
    Ok(())
}
