//! Between the model and Arrow. Each type has one Arrow type, in which all but map keys is nullable:
//! real files hold nulls in columns that their table calls required.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array, new_null_array};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field as ArrowField, Fields, SchemaRef, TimeUnit};

use super::{Field, Schema, Type, Value, time};
use crate::error::Result;
use crate::{bail, err};

/// The struct that a variant is stored as.
pub fn variant_fields() -> Vec<Field> {
    vec![Field::new("metadata", Type::Binary, false), Field::new("value", Type::Binary, false)]
}

/// The one Arrow type of a type.
pub fn data_type(ty: &Type) -> DataType {
    match ty {
        Type::Void => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::Byte => DataType::Int8,
        Type::Short => DataType::Int16,
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp { utc, nanos } => DataType::Timestamp(
            if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
            utc.then(|| "UTC".into()),
        ),
        Type::String => DataType::Utf8,
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Fixed(width) => DataType::FixedSizeBinary(*width as i32),
        Type::Binary | Type::Spatial(_) => DataType::Binary,
        Type::Variant => DataType::Struct(arrow_fields(&variant_fields())),
        Type::Struct(fields) => DataType::Struct(arrow_fields(fields)),
        Type::List(element) => DataType::List(Arc::new(ArrowField::new("element", data_type(&element.ty), true))),
        Type::Map(entry) => DataType::Map(Arc::new(ArrowField::new("key_value", entry_type(entry), false)), false),
    }
}

fn entry_type([key, value]: &[Field; 2]) -> DataType {
    let key = ArrowField::new("key", data_type(&key.ty), false);
    DataType::Struct(vec![key, ArrowField::new("value", data_type(&value.ty), true)].into())
}

fn arrow_fields(fields: &[Field]) -> Fields {
    fields.iter().map(|field| ArrowField::new(&field.name, data_type(&field.ty), true)).collect()
}

/// The Arrow schema of the batches of `schema`.
pub fn arrow_schema(schema: &Schema) -> SchemaRef {
    Arc::new(arrow_schema::Schema::new(arrow_fields(&schema.fields)))
}

/// The narrowest type that holds an Arrow type's values.
pub fn type_of(arrow: &DataType) -> Result<Type> {
    use DataType::*;
    Ok(match arrow {
        Null => Type::Void,
        Boolean => Type::Boolean,
        Int8 => Type::Byte,
        Int16 | UInt8 => Type::Short,
        Int32 | UInt16 => Type::Int,
        Int64 | UInt32 => Type::Long,
        UInt64 => Type::decimal(20, 0)?,
        Float16 | Float32 => Type::Float,
        Float64 => Type::Double,
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Type::decimal((*p).into(), (*s).into())?
        }
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) => Type::Time,
        Timestamp(unit, zone) => Type::Timestamp { utc: zone.is_some(), nanos: *unit == TimeUnit::Nanosecond },
        Utf8 | LargeUtf8 | Utf8View => Type::String,
        Binary | LargeBinary | BinaryView => Type::Binary,
        FixedSizeBinary(width) => Type::Fixed(width.unsigned_abs()),
        Dictionary(_, values) => type_of(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => Type::list(type_of(item.data_type())?, true),
        Struct(fields) => Type::Struct(fields_of(fields)?),
        Map(entries, _) => match type_of(entries.data_type())?.children() {
            [key, value] => Type::map(key.ty.clone(), value.ty.clone(), true),
            _ => bail!(Corrupt, "an Arrow map's entries are not pairs"),
        },
        other => bail!(Unsupported, "the Arrow type {other} is not supported"),
    })
}

fn fields_of(fields: &Fields) -> Result<Vec<Field>> {
    fields.iter().map(|field| Ok(Field::new(field.name(), type_of(field.data_type())?, true))).collect()
}

/// The nanoseconds in one `unit`.
pub fn nanos_per(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Every value of an array whose type [`type_of`] takes.
pub fn values_of(array: &dyn Array) -> Result<Vec<Value>> {
    use DataType::*;
    let each = |read: &mut dyn FnMut(usize) -> Value| -> Vec<Value> {
        let nulls = array.nulls();
        let present = |row| nulls.is_none_or(|nulls| nulls.is_valid(row));
        (0..array.len()).map(|row| if present(row) { read(row) } else { Value::Null }).collect()
    };
    // For lists and maps: each row takes its run of `items`, from `offsets(row)` on.
    let ranges = |offsets: &dyn Fn(usize) -> usize, items: &dyn Array, wrap: &dyn Fn(Vec<Value>) -> Value| {
        let first = offsets(0);
        let mut items = values_of(&items.slice(first, offsets(array.len()) - first))?;
        Ok(each(&mut |row| {
            wrap(items[offsets(row) - first..offsets(row + 1) - first].iter_mut().map(std::mem::take).collect())
        }))
    };

    Ok(match array.data_type() {
        Null => vec![Value::Null; array.len()],
        Boolean => each(&mut |row| Value::Bool(array.as_boolean().value(row))),
        Float16 => each(&mut |row| Value::Float(array.as_primitive::<Float16Type>().value(row).to_f64())),
        Utf8 => each(&mut |row| Value::Str(array.as_string::<i32>().value(row).to_owned())),
        LargeUtf8 => each(&mut |row| Value::Str(array.as_string::<i64>().value(row).to_owned())),
        Utf8View => each(&mut |row| Value::Str(array.as_string_view().value(row).to_owned())),
        Binary => each(&mut |row| Value::Bytes(array.as_binary::<i32>().value(row).to_vec())),
        LargeBinary => each(&mut |row| Value::Bytes(array.as_binary::<i64>().value(row).to_vec())),
        BinaryView => each(&mut |row| Value::Bytes(array.as_binary_view().value(row).to_vec())),
        FixedSizeBinary(_) => each(&mut |row| Value::Bytes(array.as_fixed_size_binary().value(row).to_vec())),
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let values = values_of(dictionary.values())?;
            let look_up = |key: &Value| values.get(usize::try_from(key.as_decimal()?.0).ok()?).cloned();
            values_of(dictionary.keys())?.iter().map(|key| look_up(key).unwrap_or_default()).collect()
        }
        List(_) => {
            let list = array.as_list::<i32>();
            return ranges(&|row| list.value_offsets()[row] as usize, list.values(), &Value::List);
        }
        LargeList(_) => {
            let list = array.as_list::<i64>();
            return ranges(&|row| list.value_offsets()[row] as usize, list.values(), &Value::List);
        }
        FixedSizeList(_, size) => {
            return ranges(&|row| row * *size as usize, array.as_fixed_size_list().values(), &Value::List);
        }
        Map(..) => {
            let pair = |entry: Value| match entry {
                Value::Struct(_, mut pair) => pair.pop().zip(pair.pop()).map(|(value, key)| (key, value)),
                _ => None,
            };
            let map = array.as_map();
            let wrap = |entries: Vec<Value>| Value::Map(entries.into_iter().filter_map(pair).collect());
            return ranges(&|row| map.value_offsets()[row] as usize, map.entries(), &wrap);
        }
        Struct(fields) => {
            let names: Rc<[String]> = fields.iter().map(|field| field.name().clone()).collect();
            let mut columns = array.as_struct().columns().iter().map(|c| values_of(c)).collect::<Result<Vec<_>>>()?;
            each(&mut |row| {
                Value::Struct(
                    names.clone(),
                    columns.iter_mut().map(|column| std::mem::take(&mut column[row])).collect(),
                )
            })
        }
        other => {
            type_of(other)?;
            let (bytes, width) = fixed_width_bytes(array).ok_or_else(|| err!(Unsupported, "the Arrow type {other}"))?;
            each(&mut |row| fixed_width_value(other, &bytes[row * width..][..width]))
        }
    })
}

/// The values of a primitive array as bytes, and the width of one.
pub fn fixed_width_bytes(array: &dyn Array) -> Option<(Buffer, usize)> {
    let width = array.data_type().primitive_width()?;
    let data = array.to_data();
    Some((data.buffers().first()?.slice_with_length(data.offset() * width, data.len() * width), width))
}

/// Decodes one little-endian value.
fn fixed_width_value(arrow: &DataType, bytes: &[u8]) -> Value {
    use DataType::*;
    let bytes = &bytes[..bytes.len().min(16)];
    let negative = !arrow.is_unsigned_integer() && bytes.last().is_some_and(|byte| *byte >= 0x80);
    let mut wide = [if negative { 0xff } else { 0 }; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    let number = i128::from_le_bytes(wide);
    match arrow {
        Float32 => Value::Float(f32::from_bits(number as u32).into()),
        Float64 => Value::Float(f64::from_bits(number as u64)),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Value::Decimal(number, scale.unsigned_abs())
        }
        Date32 => Value::Date(number as i32),
        Date64 => Value::Timestamp(number * 1_000_000),
        Time32(unit) | Time64(unit) => Value::Time((number as i64).saturating_mul(nanos_per(unit))),
        Timestamp(unit, _) => Value::Timestamp(number * i128::from(nanos_per(unit))),
        _ => i64::try_from(number).map_or(Value::Decimal(number, 0), Value::Int),
    }
}

/// An array of values that [`Value::cast`] has fitted to `ty`. A struct's fields go by position.
pub fn array_of(ty: &Type, values: &[Value]) -> Result<ArrayRef> {
    Ok(make_array(build(ty, &values.iter().collect::<Vec<_>>())?))
}

/// `rows` times one value.
pub fn repeat(ty: &Type, value: &Value, rows: usize) -> Result<ArrayRef> {
    let arrow = data_type(ty);
    if value.is_null() {
        return Ok(new_null_array(&arrow, rows));
    }
    let Some((bytes, _)) = fixed_width_bytes(&array_of(ty, std::slice::from_ref(value))?) else {
        return Ok(make_array(build(ty, &vec![value; rows])?));
    };
    let mut buffer = MutableBuffer::new(0);
    buffer.repeat_slice_n_times(bytes.as_slice(), rows);
    Ok(make_array(ArrayData::builder(arrow).len(rows).add_buffer(buffer.into()).build()?))
}

/// Lays values out in Arrow's buffers.
fn build(ty: &Type, values: &[&Value]) -> Result<ArrayData> {
    let arrow = data_type(ty);
    let data = ArrayData::builder(arrow.clone()).len(values.len());
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| !values[row].is_null()));
    let misfit = |value: &Value| err!(SchemaMismatch, "{value} is not of the type {ty}");
    let offsets = |length: &dyn Fn(&Value) -> usize| {
        let mut offsets = Vec::with_capacity(values.len() + 1);
        offsets.push(0i32);
        for value in values {
            let end = i32::try_from(length(value)).ok().and_then(|length| length.checked_add(*offsets.last()?));
            offsets.push(end.ok_or_else(|| err!(Limit, "a batch holds more than 2 GB in one column"))?);
        }
        Result::<Buffer>::Ok(Buffer::from_vec(offsets))
    };

    let data = match ty {
        Type::Void => return Ok(data.build()?),
        Type::Boolean => {
            data.add_buffer(BooleanBuffer::collect_bool(values.len(), |row| *values[row] == Value::Bool(true)).sliced())
        }
        Type::String | Type::Binary | Type::Spatial(_) => {
            let offsets = offsets(&|value| value.as_bytes().map_or(0, <[u8]>::len))?;
            // Sized exactly: a batch is charged to the budget by its length, not by its capacity.
            let mut bytes = Vec::with_capacity(offsets.typed_data::<i32>()[values.len()] as usize);
            for value in values.iter().filter(|value| !value.is_null()) {
                bytes.extend_from_slice(value.as_bytes().ok_or_else(|| misfit(value))?);
            }
            data.add_buffer(offsets).add_buffer(Buffer::from_vec(bytes))
        }
        Type::Variant => return build(&Type::Struct(variant_fields()), values),
        Type::Struct(fields) => {
            let column = |(index, field): (usize, &Field)| {
                let members = values.iter().map(|value| match value {
                    Value::Struct(_, members) => members.get(index).unwrap_or(&Value::Null),
                    _ => &Value::Null,
                });
                build(&field.ty, &members.collect::<Vec<_>>())
            };
            data.child_data(fields.iter().enumerate().map(column).collect::<Result<_>>()?)
        }
        Type::List(element) => {
            let items: Vec<&Value> = values.iter().flat_map(|value| list_items(value)).collect();
            data.add_buffer(offsets(&|value| list_items(value).len())?).add_child_data(build(&element.ty, &items)?)
        }
        Type::Map(entry) => {
            let pairs = values.iter().flat_map(|value| map_entries(value));
            let (keys, items): (Vec<&Value>, Vec<&Value>) = pairs.map(|(key, item)| (key, item)).unzip();
            let children = vec![build(&entry[0].ty, &keys)?, build(&entry[1].ty, &items)?];
            let entries = ArrayData::builder(entry_type(entry)).len(keys.len()).child_data(children).build()?;
            data.add_buffer(offsets(&|value| map_entries(value).len())?).add_child_data(entries)
        }
        _ => {
            let width = if let DataType::FixedSizeBinary(width) = arrow { Some(width as usize) } else { None };
            let width = width.or(arrow.primitive_width()).unwrap_or(1);
            let mut bytes = MutableBuffer::new(values.len().saturating_mul(width));
            for value in values {
                match value {
                    Value::Null => bytes.extend_zeros(width),
                    Value::Bytes(fixed) if fixed.len() == width => bytes.extend_from_slice(fixed),
                    _ => {
                        let bits = fixed_width_bits(ty, value).ok_or_else(|| misfit(value))?;
                        bytes.extend_from_slice(&bits.to_le_bytes()[..width]);
                    }
                }
            }
            data.add_buffer(bytes.into())
        }
    };
    Ok(data.nulls(Some(nulls)).build()?)
}

fn list_items(value: &Value) -> &[Value] {
    if let Value::List(items) = value { items } else { &[] }
}

fn map_entries(value: &Value) -> &[(Value, Value)] {
    if let Value::Map(entries) = value { entries } else { &[] }
}

/// How an array of `ty` stores a value that has been cast to it, in the low bytes.
pub fn fixed_width_bits(ty: &Type, value: &Value) -> Option<i128> {
    Some(match (ty, value) {
        (Type::Byte | Type::Short | Type::Int | Type::Long, Value::Int(number)) => (*number).into(),
        (Type::Float, Value::Float(number)) => (*number as f32).to_bits().into(),
        (Type::Double, Value::Float(number)) => number.to_bits().into(),
        (Type::Decimal { scale, .. }, Value::Decimal(digits, given)) if scale == given => *digits,
        (Type::Date, Value::Date(days)) => (*days).into(),
        (Type::Time, Value::Time(nanos)) if (0..time::NANOS_PER_DAY).contains(&(*nanos).into()) => {
            (nanos / 1000).into()
        }
        (Type::Timestamp { nanos: true, .. }, Value::Timestamp(nanos)) => *nanos,
        (Type::Timestamp { .. }, Value::Timestamp(nanos)) => nanos.div_euclid(1000),
        _ => return None,
    })
}

/// A batch that keeps its row count even without columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// A batch from rows whose values are in the schema's order and have been cast.
pub fn batch_from_rows(schema: &Schema, rows: &[Vec<Value>]) -> Result<RecordBatch> {
    let column = |(index, field): (usize, &Field)| {
        let values: Vec<&Value> = rows.iter().map(|row| row.get(index).unwrap_or(&Value::Null)).collect();
        build(&field.ty, &values).map(make_array)
    };
    let columns = schema.fields.iter().enumerate().map(column).collect::<Result<_>>()?;
    batch_of(&arrow_schema(schema), columns, rows.len())
}

/// A field's values in a batch of `schema`, null wherever a struct above it is null.
pub fn column_of(batch: &RecordBatch, schema: &Schema, id: i32) -> Result<ArrayRef> {
    fn search(fields: &[Field], columns: &[ArrayRef], id: i32) -> Result<Option<ArrayRef>> {
        for (field, column) in fields.iter().zip(columns) {
            if field.id == id {
                return Ok(Some(column.clone()));
            }
            if let Some(parent) = column.as_struct_opt()
                && let Some(child) = search(field.ty.children(), parent.columns(), id)?
            {
                return with_nulls_of(parent, child).map(Some);
            }
        }
        Ok(None)
    }
    search(&schema.fields, batch.columns(), id)?.ok_or_else(|| err!(Corrupt, "no column has the id {id}"))
}

/// Arrow leaves a struct's member undefined where the struct itself is null.
fn with_nulls_of(parent: &dyn Array, member: ArrayRef) -> Result<ArrayRef> {
    if parent.nulls().is_none() || *member.data_type() == DataType::Null {
        return Ok(member);
    }
    let nulls = NullBuffer::union(parent.nulls(), member.nulls());
    Ok(make_array(member.to_data().into_builder().nulls(nulls).build()?))
}

/// For each row, its values in these fields.
pub fn tuples_of(batch: &RecordBatch, schema: &Schema, ids: &[i32]) -> Result<Vec<Vec<Value>>> {
    let mut tuples: Vec<Vec<Value>> = (0..batch.num_rows()).map(|_| Vec::with_capacity(ids.len())).collect();
    for id in ids {
        let values = values_of(&column_of(batch, schema, *id)?)?;
        for (tuple, value) in tuples.iter_mut().zip(values) {
            tuple.push(value);
        }
    }
    Ok(tuples)
}
