//! Every parser of ours, driven from bytes. `tests/fuzz` runs these; a target fails only by a panic,
//! a hang or a huge allocation.

use std::rc::Rc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;

use crate::codec::avro::{Compression, ContainerWriter};
use crate::codec::bitmap;
use crate::error::Result;
use crate::expr::spark::{SessionZone, SparkExpression};
use crate::expr::{Expression, Predicate};
use crate::format::hudi::fuzz as hudi;
use crate::io::testing::Sandbox;
use crate::model::arrow::batch_from_rows;
use crate::model::{DataFile, FileKind, Schema, Slice, Type, Value};
use crate::read::{ReadSpec, read_slice};
use crate::write::fuzz as input;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "filter", run: |bytes| drop(filter(bytes)), seeds: filter_seeds },
    Target { name: "deletion-vector", run: deletion_vector, seeds: deletion_vector_seeds },
    Target { name: "parquet", run: |bytes| drop(data_file(bytes, FileKind::Parquet)), seeds: parquet_seeds },
    Target { name: "avro", run: |bytes| drop(data_file(bytes, FileKind::Avro)), seeds: avro_seeds },
    Target { name: "hudi-timeline", run: hudi::timeline, seeds: hudi::timeline_seeds },
    Target { name: "hudi-log", run: hudi::log, seeds: hudi::log_seeds },
    Target { name: "arrow-input", run: input::ipc, seeds: input::ipc_seeds },
    Target { name: "row-input", run: input::tagged, seeds: input::tagged_seeds },
    Target { name: "delta-log", run: crate::format::delta::fuzz::log, seeds: crate::format::delta::fuzz::seeds },
    Target {
        name: "iceberg-metadata",
        run: crate::format::iceberg::fuzz::metadata,
        seeds: crate::format::iceberg::fuzz::metadata_seeds,
    },
    Target {
        name: "iceberg-manifest",
        run: crate::format::iceberg::fuzz::manifest,
        seeds: crate::format::iceberg::fuzz::manifest_seeds,
    },
];

const COLUMNS: &str = "n: long, x: double, s: string, d: decimal(10,2), t: timestamp, l: list<int>, p: struct<b: boolean>, \
     m: map<string, decimal(20,2)>";

fn sample() -> Result<(Schema, arrow_array::RecordBatch)> {
    let row = |n: i64| {
        let (list, members) = (Value::List(vec![Value::Int(n % 9); 2]), Value::record(vec![("b", Value::Bool(n > 0))]));
        let (text, number) = (Value::Str(format!("é{n}")), Value::Decimal((n % 999).into(), 2));
        let map = Value::Map(vec![(text.clone(), number.clone())]);
        vec![Value::Int(n), Value::Float(1.0 / n as f64), text, number, Value::from_micros(n), list, members, map]
    };
    let schema = Schema::parse(COLUMNS)?;
    let batch = batch_from_rows(&schema, &[row(0), row(7), Vec::new(), row(i64::MAX), row(i64::MIN)])?;
    Ok((schema, batch))
}

fn filter(bytes: &[u8]) -> Result<()> {
    let (text, (schema, batch)) = (String::from_utf8_lossy(bytes), sample()?);
    drop((Type::parse(&text), crate::expr::parse_sort_key(&text, &schema)));
    drop(Expression::parse(&text, &schema, &Type::Long).and_then(|expression| expression.evaluate(&batch, &schema)));
    if let Ok(rule) = SparkExpression::parse(&text, &schema, SessionZone::Unknown) {
        let rows = crate::model::arrow::tuples_of(&batch, &schema, rule.columns())?;
        rows.iter().for_each(|row| drop(rule.evaluate(row)));
    }
    let predicate = Predicate::parse(&text, &schema)?;
    predicate.judge_slice(&Slice { constants: vec![(1, Value::Int(7)), (3, Value::Null)], ..Slice::default() });
    predicate.matches(&batch, &schema).map(drop)
}

fn filter_seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "n IN (1, 2) AND NOT (x BETWEEN 1e3 AND 2.5 OR s LIKE 'a_%' ESCAPE '!') OR p.b IS NOT NULL",
        "t >= TIMESTAMP '2024-03-05 12:30:00.5+02:00' AND CAST(t AS date) <> DATE '1969-12-31' OR `n` <=> -3",
        "CASE WHEN round(d * 2 / n, 1) % 3 > abs(x) THEN substring(s || 'é', 2, 3) ELSE date_format(t, 'yyyy-MM') END = ''",
        "date_trunc('month', t) = trunc(t, 'year') AND coalesce(length(lower(s)), hour(t)) - 1 > 0",
        "map<string, list<struct<a: decimal(10,2) not null, b: fixed(4)>>>",
        "bucket(16, n) desc nulls last",
    ];
    seeds.map(Vec::from).into()
}

/// Delta's files and Iceberg's Puffin blobs frame a vector alike. A right checksum lets the input through.
fn deletion_vector(bytes: &[u8]) {
    let framed = [&(bytes.len() as u32).to_be_bytes(), bytes, &crc32fast::hash(bytes).to_be_bytes()].concat();
    for positions in [bitmap::decode_framed(bytes), bitmap::decode_framed(&framed)].into_iter().flatten() {
        let mut hidden = positions.iter();
        hidden.advance_to(positions.len());
        std::hint::black_box((hidden.take(100).count(), positions.max(), positions.serialized_size()));
    }
}

fn deletion_vector_seeds() -> Vec<Vec<u8>> {
    let seed = |mut positions: roaring::RoaringTreemap| {
        let mut bytes = 1_681_511_377u32.to_le_bytes().to_vec();
        positions.optimize();
        positions.serialize_into(&mut bytes).map(|()| bytes)
    };
    [(0..9000).collect(), [3, 70_000, 1 << 33].into()].into_iter().flat_map(seed).collect()
}

fn data_file(bytes: &[u8], kind: FileKind) -> Result<()> {
    let (world, schema) = (Sandbox::new(), Rc::new(Schema::parse(COLUMNS)?));
    let file = DataFile { path: "memory://t/a".into(), size: bytes.len() as u64, kind, rows: None };
    world.put(&file.path, Bytes::copy_from_slice(bytes));
    let spec = ReadSpec::new(&schema, schema.clone(), Rc::new(Predicate::parse("n = 7 OR d > 0", &schema)?), None);
    let mut batches = read_slice(world.io(), Rc::new(Slice { file: Some(file), ..Slice::default() }), spec);
    block_on(batches.try_next()).and_then(|_| block_on(batches.try_next())).map(drop)
}

fn parquet_seeds() -> Vec<Vec<u8>> {
    use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
    use parquet::basic::{Compression, Encoding};
    use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
    let seed = |properties: WriterPropertiesBuilder| {
        let (_, batch) = sample()?;
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options)?;
        writer.write(&batch)?;
        Result::<Vec<u8>>::Ok(writer.into_inner()?)
    };
    let first = WriterProperties::builder;
    let second = || first().set_writer_version(WriterVersion::PARQUET_2_0);
    let mut rare = first().set_dictionary_enabled(false);
    for column in ["x", "d", "t"] {
        rare = rare.set_column_encoding(column.into(), Encoding::BYTE_STREAM_SPLIT);
    }
    let kinds = [
        first().set_bloom_filter_enabled(true),
        second().set_bloom_filter_enabled(true),
        second().set_dictionary_enabled(false),
        first().set_compression(Compression::SNAPPY).set_write_batch_size(2).set_data_page_row_count_limit(2),
        rare.set_column_encoding("s".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ];
    kinds.into_iter().flat_map(seed).collect()
}

fn avro_seeds() -> Vec<Vec<u8>> {
    let schema = r#"{"type":"record","name":"r","fields":[{"name":"n","type":"long"},{"name":"s","type":["null","string"]},
        {"name":"l","type":{"type":"array","items":"int"}}]}"#;
    let seed = |compression| {
        let mut writer = ContainerWriter::new(schema, &[], compression, 1)?;
        let members =
            vec![("n", Value::Int(7)), ("s", Value::Str("a".into())), ("l", Value::List(vec![Value::Int(1)]))];
        writer.append(&Value::record(members))?;
        Result::<Vec<u8>>::Ok(writer.finish().into())
    };
    [Compression::None, Compression::Deflate].into_iter().flat_map(seed).collect()
}

#[test]
fn seeds_their_cut_ends_and_past_findings_do_no_harm() {
    for target in TARGETS {
        let seeds = (target.seeds)();
        assert!(!seeds.is_empty(), "{} has no seeds", target.name);
        for seed in seeds {
            (0..=8).for_each(|eighths| (target.run)(&seed[..seed.len() * eighths / 8]));
        }
    }
    for finding in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/findings")).into_iter().flatten()
    {
        let path = finding.unwrap().path();
        let target = TARGETS.iter().find(|target| path.extension().unwrap() == target.name).unwrap();
        (target.run)(&std::fs::read(path).unwrap());
    }
}
