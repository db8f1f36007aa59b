//! Random files, read both here and by the `parquet` crate's array readers, which must agree.

use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Encoding, Repetition, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter};
use parquet::data_type::{ByteArray, Int96};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Node};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::tests::{read_with_pauses, slice_of};
use crate::io::testing::Sandbox;
use crate::model::arrow::{type_of, values_of};
use crate::model::{Matching, Schema, Value};
use crate::read::Part;

const SEEDS: u64 = 30;
const ROWS: i64 = 2500;

/// Fields with this name are written but not read.
const UNREAD: &str = "unread";

/// `NAME` stands for the field's name.
const LEAVES: [&str; 20] = [
    "boolean NAME",
    "int32 NAME",
    "int32 NAME (INT_8)",
    "int32 NAME (UINT_16)",
    "int32 NAME (UINT_32)",
    "int32 NAME (DATE)",
    "int32 NAME (DECIMAL(9,2))",
    "int64 NAME",
    "int64 NAME (TIMESTAMP_MILLIS)",
    "int64 NAME (DECIMAL(18,2))",
    "int96 NAME",
    "float NAME",
    "double NAME",
    "binary NAME",
    "binary NAME (UTF8)",
    "binary NAME (DECIMAL(30,2))",
    "fixed_len_byte_array(3) NAME",
    "fixed_len_byte_array(16) NAME",
    "fixed_len_byte_array(11) NAME (DECIMAL(25,2))",
    "fixed_len_byte_array(20) NAME (DECIMAL(38,2))",
];

fn pick<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

/// A field in the syntax of Parquet's schemas, with every layout of lists and maps that `LogicalTypes.md` allows.
fn random_field(random: &mut StdRng, name: &str, depth: u32) -> String {
    let repetition = pick(random, &["optional", "optional", "required"]);
    let leaf = pick(random, &LEAVES).replace("NAME", name);
    let kind = if depth == 0 { 0 } else { random.random_range(0..10) };
    let key_repetition = pick(random, &["required", "optional"]);
    let mut child = |name| random_field(random, name, depth - 1);
    match kind {
        0 | 1 => format!("{repetition} {leaf};"),
        2 => format!("{repetition} group {name} {{ {} {} {} }}", child(UNREAD), child("a"), child("b")),
        3 => format!("{repetition} group {name} {{ {} {} }}", child("a"), child(UNREAD)),
        4 | 5 => format!("{repetition} group {name} (LIST) {{ repeated group list {{ {} }} }}", child("element")),
        6 => format!("{repetition} group {name} (LIST) {{ repeated {leaf}; }}"),
        7 => format!("{repetition} group {name} (LIST) {{ repeated group array {{ {} {} }} }}", child("a"), child("b")),
        8 => format!("{repetition} group {name} {{ repeated {leaf}; repeated group many {{ {} }} }}", child("a")),
        _ => {
            let entry = format!("{key_repetition} binary key (UTF8); {}", child("value"));
            format!("{repetition} group {name} (MAP) {{ repeated group key_value {{ {entry} }} }}")
        }
    }
}

/// The levels of one leaf.
#[derive(Clone, Default)]
struct Levels {
    definition: Vec<i16>,
    repetition: Vec<i16>,
}

/// Where in a record a field stands.
#[derive(Clone, Copy, Default)]
struct Place {
    definition: i16,
    /// The repetition level of its first value.
    repetition: i16,
    lists_above: i16,
}

fn leaf_count(node: &Node) -> usize {
    if node.is_primitive() { 1 } else { node.get_fields().iter().map(|child| leaf_count(child)).sum() }
}

/// Adds a random value of a field to the levels of its leaves. `absence` is the chance of a null or an empty list.
fn add_field(random: &mut StdRng, node: &Node, place: Place, absence: f64, leaves: &mut [Levels]) {
    let repetition = node.get_basic_info().repetition();
    let may_be_absent = repetition != Repetition::REQUIRED && node.name() != "key";
    if may_be_absent && random.random_bool(absence) {
        for leaf in leaves {
            leaf.definition.push(place.definition);
            leaf.repetition.push(place.repetition);
        }
        return;
    }

    let is_repeated = repetition == Repetition::REPEATED;
    let mut place = Place {
        definition: place.definition + i16::from(repetition != Repetition::REQUIRED),
        lists_above: place.lists_above + i16::from(is_repeated),
        ..place
    };
    for _ in 0..if is_repeated { random.random_range(1..4) } else { 1 } {
        if node.is_primitive() {
            leaves[0].definition.push(place.definition);
            leaves[0].repetition.push(place.repetition);
        } else {
            let mut rest = &mut *leaves;
            for child in node.get_fields() {
                add_field(random, child, place, absence, rest.split_off_mut(..leaf_count(child)).unwrap());
            }
        }
        place.repetition = place.lists_above;
    }
}

fn encodings_of(physical: Physical) -> &'static [Encoding] {
    use Encoding::*;
    match physical {
        Physical::BOOLEAN => &[PLAIN, RLE],
        Physical::INT32 | Physical::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
        Physical::INT96 => &[PLAIN],
        Physical::FLOAT | Physical::DOUBLE => &[PLAIN, ALP, BYTE_STREAM_SPLIT],
        Physical::BYTE_ARRAY => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        Physical::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
    }
}

fn random_properties(random: &mut StdRng, schema: &SchemaDescriptor) -> WriterProperties {
    let has_index = random.random_bool(0.6);
    let mut properties = WriterProperties::builder()
        .set_writer_version(pick(random, &[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_data_page_row_count_limit(pick(random, &[37, 300, 10_000]))
        .set_write_batch_size(37)
        .set_dictionary_page_size_limit(pick(random, &[500, 1 << 20]))
        .set_statistics_enabled(if has_index { EnabledStatistics::Page } else { EnabledStatistics::None })
        .set_offset_index_disabled(!has_index);
    for column in schema.columns() {
        properties = properties
            .set_column_dictionary_enabled(column.path().clone(), random.random_bool(0.3))
            .set_column_encoding(column.path().clone(), pick(random, encodings_of(column.physical_type())));
    }
    properties.build()
}

/// Bytes that suit the column, made from `number`.
fn bytes_for(column: &ColumnDescriptor, number: i64) -> ByteArray {
    let length = match column.physical_type() {
        Physical::FIXED_LEN_BYTE_ARRAY => column.type_length() as usize,
        _ if column.type_precision() > 0 => 1 + number.unsigned_abs() as usize % 12,
        _ => return format!("{}é{number}", "ab".repeat(number.unsigned_abs() as usize % 25)).as_str().into(),
    };
    let extended = [[if number < 0 { 0xff } else { 0 }; 16], i128::from(number).to_be_bytes()].concat();
    extended[32 - length..].to_vec().into()
}

/// Writes a value for each of `numbers`.
fn write_column(writer: &mut ColumnWriter, column: &ColumnDescriptor, levels: &Levels, numbers: &[i64]) {
    macro_rules! write_each {
        ($writer:expr, $value_of:expr) => {{
            let values: Vec<_> = numbers.iter().copied().map($value_of).collect();
            $writer.write_batch(&values, Some(&levels.definition), Some(&levels.repetition)).unwrap();
        }};
    }
    // Only plain integers take the whole range, so that differences need every bit.
    let is_plain = column.converted_type() == parquet::basic::ConvertedType::NONE && column.name() != "id";
    let widen = |n: i64| if is_plain && n % 3 == 0 { n.wrapping_mul(0x1e37_79b9_7f4a_7c15) } else { n };
    let float = |n: i64| n as f64 / if n % 9 == 0 { 7.0 } else { 100.0 };
    let timestamp = |n: i64| Int96::from(vec![n.unsigned_abs() as u32 * 1000, 9, (2_440_588 + n % 9000) as u32]);
    match writer {
        ColumnWriter::BoolColumnWriter(writer) => write_each!(writer, |n| n % 3 == 0),
        ColumnWriter::Int32ColumnWriter(writer) => write_each!(writer, |n| widen(n) as i32),
        ColumnWriter::Int64ColumnWriter(writer) => write_each!(writer, widen),
        ColumnWriter::Int96ColumnWriter(writer) => write_each!(writer, timestamp),
        ColumnWriter::FloatColumnWriter(writer) => write_each!(writer, |n| float(n) as f32),
        ColumnWriter::DoubleColumnWriter(writer) => write_each!(writer, float),
        ColumnWriter::ByteArrayColumnWriter(writer) => write_each!(writer, |n| bytes_for(column, n)),
        ColumnWriter::FixedLenByteArrayColumnWriter(writer) => write_each!(writer, |n| bytes_for(column, n).into()),
    }
}

/// A file whose first column, `id`, numbers the rows.
fn random_file(random: &mut StdRng) -> Bytes {
    let fields = [0, 0, 1, 2, 3].iter().enumerate().map(|(at, depth)| random_field(random, &format!("f{at}"), *depth));
    let message = format!("message m {{ required int64 id; {} }}", fields.collect::<String>());
    let root = Arc::new(parse_message_type(&message).unwrap());
    let schema = SchemaDescriptor::new(root.clone());

    let mut leaves = vec![Levels::default(); schema.num_columns()];
    for row in 0..ROWS {
        // Nulls come singly, not at all, and for whole pages.
        let absence = [0.2, 0.0, 0.2, 1.0, 0.6][row as usize / 110 % 5];
        let mut rest = &mut leaves[..];
        for field in root.get_fields() {
            add_field(random, field, Place::default(), absence, rest.split_off_mut(..leaf_count(field)).unwrap());
        }
    }

    let properties = random_properties(random, &schema);
    let mut file = SerializedFileWriter::new(Vec::new(), root, properties.into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for (column, levels) in schema.columns().iter().zip(&leaves) {
        let count = levels.definition.iter().filter(|level| **level == column.max_def_level()).count() as i64;
        let spread = pick(random, &[1, 20, 1_000_000]);
        let number = |at| if column.name() == "id" { at } else { random.random_range(-spread..spread) };
        let mut writer = group.next_column().unwrap().unwrap();
        write_column(writer.untyped(), column, levels, &(0..count).map(number).collect::<Vec<_>>());
        writer.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

/// The schema and the rows that the `parquet` crate reads, with INT96 in microseconds as we have it.
fn read_with_crate(file: &Bytes) -> (Schema, Vec<Vec<Value>>) {
    fn in_micros(value: &mut Value) {
        match value {
            Value::Timestamp(nanos) => *nanos -= nanos.rem_euclid(1000),
            Value::List(items) | Value::Struct(_, items) => items.iter_mut().for_each(in_micros),
            Value::Map(entries) => entries.iter_mut().for_each(|(_, value)| in_micros(value)),
            _ => {}
        }
    }

    let builder = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
    let stored = builder.parquet_schema();
    let is_read = |leaf: &usize| !stored.column(*leaf).path().parts().iter().any(|part| part == UNREAD);
    let mask = ProjectionMask::leaves(stored, (0..stored.num_columns()).filter(is_read));
    let reader = builder.with_projection(mask).build().unwrap();
    let record = type_of(&DataType::Struct(reader.schema().fields().clone())).unwrap();
    let mut schema = Schema::new(record.children().to_vec(), Matching::ByName);
    schema.assign_ids(&mut 0);

    let mut rows = Vec::new();
    for batch in reader.map(Result::unwrap) {
        let columns: Vec<_> = batch.columns().iter().map(|column| values_of(column).unwrap()).collect();
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect::<Vec<_>>()),
        );
    }
    rows.iter_mut().flatten().for_each(in_micros);
    (schema, rows)
}

/// Reads all rows, scattered ones and a window, in large batches and in small ones, and in stripes. Where it is
/// `crowded`, another call takes the reader's memory after some of the batches.
fn assert_readers_agree(random: &mut StdRng, file: &Bytes, label: &str) {
    let (schema, rows) = read_with_crate(file);
    let all = 0..rows.len();
    let scattered: Vec<usize> = all.clone().filter(|_| random.random_bool(0.002)).chain([rows.len() - 1]).collect();
    let listed: Vec<String> = scattered.iter().map(usize::to_string).collect();
    let start = random.random_range(all.clone());
    let window = start..random.random_range(start..rows.len()) + 1;

    let mut check = |filter: &str, window, budget, crowded: bool, wanted: &dyn Fn(usize) -> bool| {
        let world = Sandbox::new();
        world.memory().set_budget(budget);
        let part = Part { slice: slice_of(&world, file).into(), window };
        let mut pause = || {
            if crowded && random.random_bool(0.3) {
                world.io().reservation("another call").grow(budget).unwrap();
            }
        };
        let found = read_with_pauses(&world.io(), part, &schema, filter, &mut pause);
        let found = found.unwrap_or_else(|error| panic!("{label}, {filter}, {budget}: {error}"));
        assert_eq!(world.memory().reserved(), 0);
        let expected: Vec<_> = all.clone().filter(|row| wanted(*row)).map(|row| &rows[row]).collect();
        assert_eq!(found.len(), expected.len(), "{label}, {filter}");
        for (found, expected) in found.iter().zip(expected) {
            assert_eq!(found, expected, "{label}, {filter}");
        }
    };
    check("TRUE", None, 4 * file.len() + (1 << 20), false, &|_| true);
    check(&format!("id IN ({})", listed.join(", ")), None, 48 << 20, false, &|row| scattered.contains(&row));
    check("TRUE", Some(window.start as u64..window.end as u64), 48 << 20, false, &|row| window.contains(&row));

    let tight = file.len() + (96 << 10);
    check("TRUE", None, tight, false, &|_| true);
    check("TRUE", None, tight, true, &|_| true);
    check("id % 700 < 300", None, tight, true, &|row| row % 700 < 300);
    check("TRUE", Some(window.start as u64..window.end as u64), tight, true, &|row| window.contains(&row));
}

#[test]
fn random_files_are_read_as_the_crate_reads_them() {
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let file = random_file(random);
        assert_readers_agree(random, &file, &format!("seed {seed}"));
    }
}

/// Writes a column of integers in version 1 pages of `per_page` levels, wherever its rows end.
fn append_pages(
    group: &mut parquet::file::writer::SerializedRowGroupWriter<Vec<u8>>,
    column: Arc<ColumnDescriptor>,
    levels: &Levels,
    per_page: usize,
) {
    let mut chunk = TrackedWrite::new(Vec::new());
    let mut next_value = 0i32;
    for (definition, repetition) in levels.definition.chunks(per_page).zip(levels.repetition.chunks(per_page)) {
        let mut bytes = Vec::new();
        for section in [repetition, definition].into_iter().filter(|_| column.max_rep_level() > 0) {
            bytes.extend((2 * section.len() as u32).to_le_bytes());
            // Each level is a run of one.
            bytes.extend(section.iter().flat_map(|level| [1 << 1, *level as u8]));
        }
        for _ in definition.iter().filter(|level| **level == column.max_def_level()) {
            bytes.extend(next_value.to_le_bytes());
            next_value += 1;
        }
        let length = bytes.len();
        let page = Page::DataPage {
            buf: bytes.into(),
            num_values: definition.len() as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, length)).unwrap();
    }

    let chunk = Bytes::from(chunk.into_inner().unwrap());
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN])
        .set_num_values(levels.definition.len() as i64)
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(chunk.len() as i64);
    let closed = ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: ROWS as u64,
        metadata: metadata.build().unwrap(),
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    group.append_column(&chunk, closed).unwrap();
}

/// The crate's writer ends a page only with a row, but others end one anywhere.
#[test]
fn rows_may_cross_pages() {
    let message = "message m { required int32 id; repeated group a { repeated int32 b; optional int32 c; } }";
    let root = Arc::new(parse_message_type(message).unwrap());
    let schema = SchemaDescriptor::new(root.clone());
    for per_page in [1, 2, 7, 3000] {
        let random = &mut StdRng::seed_from_u64(per_page as u64);
        let mut leaves = vec![Levels::default(); 3];
        for _ in 0..ROWS {
            add_field(random, &root.get_fields()[0], Place::default(), 0.2, &mut leaves[..1]);
            add_field(random, &root.get_fields()[1], Place::default(), 0.2, &mut leaves[1..]);
        }

        let mut file = SerializedFileWriter::new(Vec::new(), root.clone(), Arc::default()).unwrap();
        let mut group = file.next_row_group().unwrap();
        for (column, levels) in schema.columns().iter().zip(&leaves) {
            append_pages(&mut group, column.clone(), levels, per_page);
        }
        group.close().unwrap();
        assert_readers_agree(random, &file.into_inner().unwrap().into(), &format!("{per_page} levels a page"));
    }
}
