use bytes::Bytes;

use super::*;
use crate::error::{Code, Result};
use crate::model::{Type, Value};

const EVERYTHING: &str = r#"{"type":"record","name":"row","namespace":"n","fields":[
  {"name":"id","type":"long","field-id":1},
  {"name":"day","type":["null",{"type":"int","logicalType":"date"}],"field-id":2},
  {"name":"at","type":{"type":"long","logicalType":"timestamp-micros","adjust-to-utc":false}},
  {"name":"price","type":{"type":"fixed","name":"d","size":5,"logicalType":"decimal","precision":9,"scale":2}},
  {"name":"cost","type":"n.d"},
  {"name":"state","type":{"type":"enum","name":"e","symbols":["ON","OFF"]},"default":"OFF"},
  {"name":"tags","type":{"type":"map","values":{"type":"array","items":["float","double"]}}},
  {"name":"sizes","type":{"type":"array","logicalType":"map","items":{"type":"record","name":"kv","fields":[
    {"name":"key","type":"int"},{"name":"value","type":"bytes"}]}}}]}"#;

fn row(id: i64) -> Value {
    let floats = Value::List(vec![Value::Float(0.5), Value::Float(0.1)]);
    Value::record(vec![
        ("id", Value::Int(id)),
        ("day", if id % 2 == 0 { Value::Null } else { Value::Date(-1) }),
        ("at", Value::from_micros(-1)),
        ("price", Value::Decimal(-129, 2)),
        ("cost", Value::Decimal(128, 2)),
        ("state", Value::Str("ON".into())),
        ("tags", Value::Map(vec![(Value::Str("é".into()), floats)])),
        ("sizes", Value::Map(vec![(Value::Int(7), Value::Bytes(vec![0, 255]))])),
    ])
}

fn file(rows: &[Value], compression: Compression) -> Bytes {
    let mut writer = ContainerWriter::new(EVERYTHING, &[("k", "v")], compression, 42).unwrap();
    rows.iter().for_each(|row| writer.append(row).unwrap());
    writer.finish()
}

fn read(bytes: Bytes) -> Result<Vec<Value>> {
    Container::parse(bytes)?.into_values().collect()
}

#[test]
fn longs_match_the_specification() {
    let cases: [(i64, &[u8]); 5] = [(0, &[0]), (-1, &[1]), (1, &[2]), (-64, &[0x7f]), (64, &[0x80, 1])];
    for (number, bytes) in cases {
        let mut encoder = Encoder::default();
        encoder.long(number);
        assert_eq!(encoder.output, bytes);
        assert_eq!(Decoder::new(bytes).long().unwrap(), number);
    }
}

#[test]
fn containers_round_trip_over_many_blocks() {
    let rows: Vec<Value> = (0..3000).chain([i64::MIN, i64::MAX]).map(row).collect();
    for compression in [Compression::None, Compression::Deflate] {
        assert_eq!(read(file(&rows, compression)).unwrap(), rows);
    }
    let container = Container::parse(file(&[], Compression::None)).unwrap();
    assert_eq!(container.metadata("k"), Some("v"));
    let fields = container.fields().unwrap();
    assert_eq!((fields[1].id, &fields[1].ty, fields[1].nullable), (2, &Type::Date, true));
    assert_eq!(fields[2].ty, Type::TIMESTAMP_NTZ);
    assert_eq!(fields[5].initial_default, Value::Str("OFF".into()));
}

#[test]
fn snappy_and_zstandard_blocks_are_read() {
    let mut datum = Encoder::default();
    datum.bytes(&[b'a'; 10_000]);
    let mut snappy = snap::raw::Encoder::new().compress_vec(&datum.output).unwrap();
    snappy.extend(crc32fast::hash(&datum.output).to_be_bytes());
    for (codec, block) in [("snappy", snappy), ("zstandard", zstd::bulk::compress(&datum.output, 1).unwrap())] {
        let mut file = Encoder { output: b"Obj\x01\x04".to_vec() };
        ["avro.schema", "\"string\"", "avro.codec", codec, ""].iter().for_each(|text| file.bytes(text.as_bytes()));
        file.fixed(&[9; 16]);
        for _ in 0..2 {
            file.long(1);
            file.bytes(&block);
            file.fixed(&[9; 16]);
        }
        assert_eq!(read(file.output.into()).unwrap(), vec![Value::Str("a".repeat(10_000)); 2]);
    }
}

#[test]
fn skipping_consumes_what_decoding_does() {
    let schema = Schema::parse(EVERYTHING).unwrap();
    let mut encoder = Encoder::default();
    (1..3).for_each(|id| encoder.value(&schema, &row(id)).unwrap());
    let mut decoder = Decoder::new(&encoder.output);
    decoder.skip(&schema).unwrap();
    assert_eq!(decoder.value(&schema).unwrap(), row(2));
    assert!(decoder.rest().is_empty());
}

#[test]
fn a_file_cut_inside_its_header_or_a_block_is_corrupt() {
    let whole = file(&[row(1)], Compression::Deflate);
    let header = file(&[], Compression::Deflate).len();
    for length in (0..whole.len()).filter(|length| *length != header) {
        assert_eq!(read(whole.slice(..length)).unwrap_err().code(), Code::Corrupt, "{length}");
    }
}

#[test]
fn counts_and_references_cannot_multiply_the_work() {
    let mut endless = Encoder::default();
    endless.long(i64::MAX);
    let nulls = Schema::parse(r#"{"type":"array","items":"null"}"#).unwrap();
    assert_eq!(Decoder::new(&endless.output).skip(&nulls).unwrap_err().code(), Code::Corrupt);
    assert_eq!(Decoder::new(&endless.output).value(&nulls).unwrap_err().code(), Code::Corrupt);

    let doubling = (1..25).fold(r#"{"type":"fixed","name":"r0","size":1}"#.to_owned(), |inner, level| {
        let fields = format!(r#"[{{"name":"a","type":{inner}}},{{"name":"b","type":"r{}"}}]"#, level - 1);
        format!(r#"{{"type":"record","name":"r{level}","fields":{fields}}}"#)
    });
    assert_eq!(Schema::parse(&doubling).unwrap_err().code(), Code::Limit);
    let recursive = r#"{"type":"record","name":"r","fields":[{"name":"next","type":["null","r"]}]}"#;
    assert_eq!(Schema::parse(recursive).unwrap_err().code(), Code::Unsupported);
}

#[test]
fn long_names_cannot_be_copied_without_bound() {
    let long = "a".repeat(1 << 20);
    let symbols = format!(r#"{{"type":"array","items":{{"type":"enum","name":"e","symbols":["{long}"]}}}}"#);
    let mut datum = Encoder::default();
    datum.long(100);
    datum.fixed(&[0; 101]);
    let decoded = Decoder::new(&datum.output).value(&Schema::parse(&symbols).unwrap());
    assert_eq!(decoded.err().map(|error| error.code()), Some(Code::Limit));

    for member in [format!(r#""name":"{long}""#), format!(r#""name":"n","default":"{long}""#)] {
        let named = format!(r#"{{"type":"record","name":"r","fields":[{{{member},"type":"string"}}]}}"#);
        let uses = r#",{"name":"again","type":"r"}"#.repeat(100);
        let schema = format!(r#"{{"type":"record","name":"row","fields":[{{"name":"a","type":{named}}}{uses}]}}"#);
        assert_eq!(Schema::parse(&schema).err().map(|error| error.code()), Some(Code::Limit));
    }
}
