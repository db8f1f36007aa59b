//! Copies of a footer only what the reader uses, and only where it is as parquet.thrift describes it.
//!
//! Thrift's generated readers skip a field of an unexpected type, and parquet-java and Arrow C++ do without a
//! statistic that makes no sense. The `parquet` crate fails on both, or misreads the rest of the footer.

use parquet::basic::{Encoding, Type as Physical};

use super::schema_element::SchemaElement;
use crate::codec::thrift::{BINARY, FieldHeader, I32, LIST, Reader, STOP, STRUCT};

/// A short list's header has its length in the upper half, and the type of its elements in the lower.
const EMPTY_LIST: u8 = 0;

/// The structs of parquet.thrift that are copied.
#[derive(Clone, Copy)]
enum Struct {
    FileMetaData,
    SchemaElement,
    RowGroup,
    KeyValue,
    ColumnChunk,
    ColumnMetaData,
    Statistics,
    SizeStatistics,
}

/// What a field must hold to be kept.
#[derive(Clone, Copy)]
enum Rule {
    Integer,
    /// An integer that is not negative.
    Count,
    PhysicalType,
    Encodings,
    Name,
    /// Some writers give an empty path where they mean none.
    Path,
    /// A string that the reader can do without, if it is not UTF-8.
    Text,
    DeprecatedBound,
    Bound,
    ColumnOrders,
    One(Struct),
    Many(Struct),
}

impl Struct {
    /// `None` for a field that the reader has no use for.
    fn rule(self, id: i64) -> Option<Rule> {
        use Struct::*;
        Some(match (self, id) {
            (FileMetaData, 1 | 3) => Rule::Integer, // version, num_rows
            (FileMetaData, 2) => Rule::Many(SchemaElement),
            (FileMetaData, 4) => Rule::Many(RowGroup),
            (FileMetaData, 5) => Rule::Many(KeyValue),
            (FileMetaData, 6) => Rule::Text, // created_by
            (FileMetaData, 7) => Rule::ColumnOrders,

            (RowGroup, 1) => Rule::Many(ColumnChunk),
            (RowGroup, 2 | 3) => Rule::Integer, // total_byte_size, num_rows

            (KeyValue, 1) => Rule::Name,
            (KeyValue, 2) => Rule::Text,

            (ColumnChunk, 1) => Rule::Path,            // file_path
            (ColumnChunk, 2 | 4..=7) => Rule::Integer, // file_offset, and where the page index is
            (ColumnChunk, 3) => Rule::One(ColumnMetaData),

            (ColumnMetaData, 1) => Rule::PhysicalType,
            (ColumnMetaData, 2) => Rule::Encodings,
            (ColumnMetaData, 4..=7 | 9 | 11 | 14 | 15) => Rule::Integer, // codec, sizes and offsets
            (ColumnMetaData, 12) => Rule::One(Statistics),
            (ColumnMetaData, 16) => Rule::One(SizeStatistics),

            (Statistics, 1 | 2) => Rule::DeprecatedBound,
            (Statistics, 3 | 9) => Rule::Count, // null_count, nan_count
            (Statistics, 5 | 6) => Rule::Bound,

            (SizeStatistics, 1) => Rule::Count, // unencoded_byte_array_data_bytes
            _ => return None,
        })
    }
}

/// `None` if the footer is not well-formed Thrift.
pub fn sanitize(footer: &[u8]) -> Option<Vec<u8>> {
    let copier = Copier::run(footer, false)?;
    // The orders come last. Without them only the deprecated bounds have a meaning, which the crate
    // passes over wherever it finds the newer ones.
    if copier.has_column_orders { Some(copier.out) } else { Copier::run(footer, true).map(|copier| copier.out) }
}

struct Copier<'a> {
    reader: Reader<'a>,
    out: Vec<u8>,
    prefers_deprecated_bounds: bool,
    has_column_orders: bool,
    /// These two are of the column chunk that is being copied.
    bound_width: Option<usize>,
    has_deprecated_bounds: bool,
}

impl Copier<'_> {
    fn run(footer: &[u8], prefers_deprecated_bounds: bool) -> Option<Copier<'_>> {
        let mut copier = Copier {
            reader: Reader { rest: footer },
            out: Vec::with_capacity(footer.len()),
            prefers_deprecated_bounds,
            has_column_orders: false,
            bound_width: None,
            has_deprecated_bounds: false,
        };
        copier.copy_struct(Struct::FileMetaData)?;
        Some(copier)
    }

    fn copy_struct(&mut self, shape: Struct) -> Option<()> {
        if matches!(shape, Struct::SchemaElement) {
            SchemaElement::read(&mut self.reader)?.write(&mut self.out);
            return Some(());
        }
        let mut last_read = 0;
        let mut last_written = 0;
        while let Some(field) = self.reader.field(last_read)? {
            last_read = field.id;
            let Some(rule) = shape.rule(field.id).filter(|rule| self.admits(*rule, field)) else {
                self.reader.number(field)?;
                continue;
            };
            field.write(last_written, &mut self.out);
            last_written = field.id;
            self.copy_value(rule, field)?;
        }
        self.out.push(STOP);
        Some(())
    }

    /// Looks at the field's value without reading past it.
    fn admits(&self, rule: Rule, field: FieldHeader) -> bool {
        let mut value = self.reader;
        match rule {
            Rule::Integer | Rule::PhysicalType => field.is_integer(),
            Rule::Count => field.is_integer() && value.signed() >= Some(0),
            Rule::Name => field.kind == BINARY,
            Rule::Path => field.kind == BINARY && value.binary().is_some_and(|path| !path.is_empty()),
            Rule::Text => field.kind == BINARY && value.binary().is_some_and(|text| str::from_utf8(text).is_ok()),
            Rule::Bound if self.prefers_deprecated_bounds && self.has_deprecated_bounds => false,
            Rule::Bound | Rule::DeprecatedBound => {
                let fits = |bound: &[u8]| self.bound_width.is_none_or(|width| width == bound.len());
                field.kind == BINARY && value.binary().is_some_and(fits)
            }
            Rule::One(_) => field.is_struct(),
            Rule::Encodings => field.kind == LIST,
            Rule::ColumnOrders => field.kind == LIST && holds_structs(value) && value.list_length() > Some(0),
            Rule::Many(_) => field.kind == LIST && (holds_structs(value) || value.list_length() == Some(0)),
        }
    }

    fn copy_value(&mut self, rule: Rule, field: FieldHeader) -> Option<()> {
        let start = self.reader;
        match rule {
            Rule::One(shape) => return self.copy_struct(shape),
            Rule::Many(shape) => return self.copy_list(shape),
            _ => {}
        }
        let number = self.reader.number(field)?;
        match rule {
            Rule::PhysicalType => {
                self.bound_width = width_of(number?);
                self.has_deprecated_bounds = false;
            }
            Rule::DeprecatedBound => self.has_deprecated_bounds = true,
            Rule::ColumnOrders => self.has_column_orders = true,
            // Each page names its own encoding, and is refused if it is read.
            Rule::Encodings if !are_known_encodings(start) => {
                self.out.push(EMPTY_LIST | I32);
                return Some(());
            }
            _ => {}
        }
        self.out.extend_from_slice(self.reader.since(start));
        Some(())
    }

    fn copy_list(&mut self, shape: Struct) -> Option<()> {
        let start = self.reader;
        let length = self.reader.list_length()?;
        // Some writers give an empty list no element type.
        self.out.extend_from_slice(if length == 0 { &[EMPTY_LIST | STRUCT] } else { self.reader.since(start) });
        (0..length).try_for_each(|_| self.copy_struct(shape))
    }
}

fn holds_structs(list: Reader) -> bool {
    list.rest.first().is_some_and(|header| header & 0x0f == STRUCT)
}

fn are_known_encodings(mut list: Reader) -> bool {
    let is_known = |id: i64| Encoding::VARIANTS.iter().any(|encoding| *encoding as i64 == id);
    let holds_integers = list.rest.first().is_some_and(|header| header & 0x0f == I32);
    holds_integers && list.list_length().is_some_and(|length| (0..length).all(|_| list.signed().is_some_and(is_known)))
}

/// The bytes of a plain value, if the physical type settles that.
fn width_of(physical_type: i64) -> Option<usize> {
    match Physical::VARIANTS.iter().find(|known| **known as i64 == physical_type)? {
        Physical::BOOLEAN => Some(1),
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => None,
    }
}
