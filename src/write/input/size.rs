//! What rows will take once they have a table's columns, told before anything is allocated for them.
//!
//! That can be far more than they take as given: a struct gets a slot for every field that it leaves out, and an
//! Arrow dictionary is spelled out in every row.

use std::ops::{AddAssign, Range};

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Fields};

use super::naming::field_named;
use crate::err;
use crate::error::{Error, Result};
use crate::io::{Io, Share};
use crate::model::{Field, Type, Value};

/// A chunk ends at either size, however large the budget is.
const CHUNK: Size = Size { arrow: 1 << 20, values: 2 << 20 };

/// What a string, a list or a number takes in an array, beside its contents.
const SLOT_BYTES: usize = 8;

/// Bytes of memory.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// As a record batch.
    arrow: usize,
    /// As the [`Value`]s that the batch is built from, beside their text.
    values: usize,
}

impl AddAssign for Size {
    fn add_assign(&mut self, more: Size) {
        self.arrow = self.arrow.saturating_add(more.arrow);
        self.values = self.values.saturating_add(more.values);
    }
}

impl Size {
    fn of_text(bytes: usize) -> Size {
        Size { arrow: bytes, values: 0 }
    }

    fn times(self, count: usize) -> Size {
        Size { arrow: self.arrow.saturating_mul(count), values: self.values.saturating_mul(count) }
    }

    fn exceeds(self, limit: Size) -> bool {
        self.arrow > limit.arrow || self.values > limit.values
    }

    /// What a value of this field takes even if it is left out.
    fn of_blank(field: &Field) -> Size {
        let default_bytes = field.write_default.memory_size() - size_of::<Value>();
        let mut size = Size { arrow: default_bytes, values: size_of::<Value>() };
        match &field.ty {
            Type::Fixed(width) => size += Size::of_text(*width as usize),
            Type::Struct(members) => {
                for member in members {
                    size += Size::of_blank(member);
                    size += Size { arrow: 0, values: size_of::<String>() + member.name.len() };
                }
            }
            _ => size += Size::of_text(SLOT_BYTES),
        }
        size
    }
}

/// Sizes the rows of one write.
pub struct RowSizer {
    fields: Vec<Field>,
    blank_row: Size,
}

/// The most that one chunk should take, and that one row may.
#[derive(Clone, Copy)]
pub struct SizeLimits {
    chunk: Size,
    row: Size,
}

impl SizeLimits {
    /// For the budget of `io`.
    pub fn new(io: &Io) -> SizeLimits {
        let batch = io.share(Share::Batch);
        SizeLimits {
            chunk: Size { arrow: CHUNK.arrow.min(batch / 2), values: CHUNK.values.min(batch) },
            row: Size { arrow: io.share(Share::Row), values: io.share(Share::UnpackedRow) },
        }
    }

    /// Whether rows of this size are enough for one chunk.
    pub fn is_full(&self, chunk: Size) -> bool {
        chunk.exceeds(self.chunk)
    }

    /// The most values that one row may have.
    pub fn row_values(&self) -> usize {
        self.row.values / size_of::<Value>()
    }

    /// Refuses a row that could not be written, or not be read and changed again, within the budget.
    pub fn check_row(&self, size: Size, number: u64) -> Result<()> {
        if size.exceeds(self.row) {
            let (needed, allowed) =
                if size.arrow > self.row.arrow { (size.arrow, self.row.arrow) } else { (size.values, self.row.values) };
            return Err(too_large(&format!("Row {number}"), needed, allowed));
        }
        Ok(())
    }
}

impl RowSizer {
    /// For rows that will have these columns. Without any, it sizes rows as they are given.
    pub fn new(fields: &[Field]) -> RowSizer {
        let mut blank_row = Size::default();
        fields.iter().for_each(|field| blank_row += Size::of_blank(field));
        RowSizer { fields: fields.to_vec(), blank_row }
    }

    /// `row` is a [`Value::Struct`].
    pub fn of_row(&self, row: &Value) -> Size {
        let mut size = self.blank_row;
        if let Value::Struct(names, values) = row {
            size += of_members(names, values, &self.fields);
        }
        size
    }

    /// For the first `rows` rows of a batch in the caller's own Arrow types.
    pub fn of_batch(&self, batch: &RecordBatch, rows: usize) -> Size {
        // Most columns are copied as they are, with no values in between.
        let mut size = Size { arrow: self.blank_row.arrow, values: 0 }.times(rows);
        size += of_columns(batch.schema_ref().fields(), batch.columns(), &(0..rows), &self.fields);
        size
    }
}

/// Refuses an update that makes a row larger than a new one may be. Both batches have these columns.
pub fn check_growth(io: &Io, fields: &[Field], before: &RecordBatch, after: &RecordBatch) -> Result<()> {
    let limit = io.share(Share::Row);
    let bytes = |batch: &RecordBatch, rows: &Range<usize>| {
        of_columns(batch.schema_ref().fields(), batch.columns(), rows, fields).arrow
    };
    let mut unchecked = vec![0..after.num_rows(); 1];
    while let Some(rows) = unchecked.pop() {
        let needed = bytes(after, &rows);
        if needed <= limit {
            continue;
        }
        if rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            unchecked.extend([rows.start..middle, middle..rows.end]);
        } else if needed > bytes(before, &rows) {
            return Err(too_large("An updated row", needed, limit));
        }
    }
    Ok(())
}

fn too_large(row: &str, needed: usize, allowed: usize) -> Error {
    err!(
        Limit,
        "{row} would take {} kB of memory, and the memory budget allows {} kB for one row. Raise it with \
         configure({{ memoryBudget }})",
        needed.div_ceil(1024),
        allowed >> 10
    )
}

/// What a value takes beyond [`Size::of_blank`].
fn of_value(value: &Value, ty: &Type) -> Size {
    let mut size = Size::default();
    match (value, ty) {
        (Value::Str(text), _) => size.arrow = text.len(),
        (Value::Bytes(bytes), _) => size.arrow = bytes.len(),
        (Value::List(items), Type::Map(entry)) => {
            size = of_blank_items(ty, items.len());
            for item in items {
                let Value::List(pair) = item else { continue };
                pair.iter().zip(entry.iter()).for_each(|(part, field)| size += of_value(part, &field.ty));
            }
        }
        (Value::List(items), _) => {
            size = of_blank_items(ty, items.len());
            items.iter().for_each(|item| size += of_value(item, child_type(ty, 0)));
        }
        (Value::Map(entries), _) => {
            size = of_blank_items(ty, entries.len());
            for (key, item) in entries {
                size += of_value(key, child_type(ty, 0));
                size += of_value(item, child_type(ty, 1));
            }
        }
        (Value::Struct(names, items), Type::Map(entry)) => {
            size = of_blank_items(ty, items.len());
            for (key, item) in names.iter().zip(items) {
                size += Size::of_text(key.len());
                size += of_value(item, &entry[1].ty);
            }
        }
        (Value::Struct(names, members), _) => size = of_members(names, members, ty.children()),
        _ => {}
    }
    size
}

fn of_members(names: &[String], members: &[Value], fields: &[Field]) -> Size {
    let mut size = Size::default();
    for (position, (name, member)) in names.iter().zip(members).enumerate() {
        let is_nested = matches!(member, Value::List(_) | Value::Struct(..) | Value::Map(_));
        // Only the size of a nested value depends on its field, which takes time to find.
        let field = if is_nested { field_named(fields, name, position) } else { None };
        size += of_value(member, field.map_or(&Type::Void, |field| &field.ty));
    }
    size
}

/// What so many elements of a list, or entries of a map, take even if they are null.
fn of_blank_items(ty: &Type, count: usize) -> Size {
    let mut item = Size::default();
    match ty {
        _ if count == 0 => {}
        Type::List(_) | Type::Map(_) => ty.children().iter().for_each(|child| item += Size::of_blank(child)),
        _ => item = Size { arrow: SLOT_BYTES, values: size_of::<Value>() },
    }
    item.times(count)
}

/// `Void` where the data does not have the shape of its column, which fitting it will say.
fn child_type(ty: &Type, position: usize) -> &Type {
    ty.children().get(position).map_or(&Type::Void, |child| &child.ty)
}

fn of_columns(given: &Fields, columns: &[arrow_array::ArrayRef], rows: &Range<usize>, fields: &[Field]) -> Size {
    let mut size = Size::default();
    for (position, (given, column)) in given.iter().zip(columns).enumerate() {
        let field = if given.data_type().is_nested() { field_named(fields, given.name(), position) } else { None };
        if let Some(field) = field {
            size += Size { arrow: 0, values: Size::of_blank(field).values }.times(rows.len());
        }
        size += of_array(column, rows.clone(), field.map_or(&Type::Void, |field| &field.ty));
    }
    size
}

/// What these rows of an array take beyond [`Size::of_blank`].
fn of_array(array: &dyn Array, rows: Range<usize>, ty: &Type) -> Size {
    let narrow = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let wide = |offsets: &[i64]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let of_views = |views: &[u128]| {
        views[rows.clone()].iter().fold(0, |sum: usize, view| sum.saturating_add(*view as u32 as usize))
    };
    let of_items = |items: &dyn Array, span: Range<usize>| {
        let mut size = of_blank_items(ty, span.len());
        size += of_array(items, span, child_type(ty, 0));
        size
    };

    match array.data_type() {
        DataType::Utf8 => Size::of_text(narrow(array.as_string::<i32>().value_offsets()).len()),
        DataType::Binary => Size::of_text(narrow(array.as_binary::<i32>().value_offsets()).len()),
        DataType::LargeUtf8 => Size::of_text(wide(array.as_string::<i64>().value_offsets()).len()),
        DataType::LargeBinary => Size::of_text(wide(array.as_binary::<i64>().value_offsets()).len()),
        DataType::Utf8View => Size::of_text(of_views(array.as_string_view().views())),
        DataType::BinaryView => Size::of_text(of_views(array.as_binary_view().views())),
        DataType::FixedSizeBinary(width) => Size::of_text(*width as usize).times(rows.len()),
        DataType::Struct(members) => of_columns(members, array.as_struct().columns(), &rows, ty.children()),
        DataType::List(_) => of_items(array.as_list::<i32>().values(), narrow(array.as_list::<i32>().value_offsets())),
        DataType::LargeList(_) => {
            of_items(array.as_list::<i64>().values(), wide(array.as_list::<i64>().value_offsets()))
        }
        DataType::FixedSizeList(_, length) => {
            let length = *length as usize;
            of_items(array.as_fixed_size_list().values(), rows.start * length..rows.end * length)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let span = narrow(map.value_offsets());
            let mut size = of_items(map.keys(), span.clone());
            size += of_array(map.values(), span, child_type(ty, 1));
            size
        }
        DataType::Dictionary(..) => of_dictionary(&array.slice(rows.start, rows.len())),
        _ => Size::default(),
    }
}

fn of_dictionary(array: &dyn Array) -> Size {
    let dictionary = array.as_any_dictionary();
    let entries = dictionary.values();
    let mut size = Size::default();
    if entries.is_empty() {
        return size;
    }
    for (row, key) in dictionary.normalized_keys().into_iter().enumerate() {
        if dictionary.keys().is_valid(row) {
            size += of_array(entries, key..key + 1, &Type::Void);
        }
    }
    size
}
