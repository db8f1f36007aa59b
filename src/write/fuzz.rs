//! The readers of a write's input, driven from bytes.

use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch, StringViewArray};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use bytes::Bytes;
use futures::executor::block_on;

use super::{Fitter, Fixed, Piece, Source, settle_types};
use crate::error::Result;
use crate::io::testing::Sandbox;
use crate::model::{Schema, Value, arrow};

/// The types that the pieces give, and their rows in those types.
pub fn read_input(pieces: Vec<Piece>) -> Result<(Schema, Vec<RecordBatch>)> {
    let world = Sandbox::new();
    let mut source = Source::new(&world.io(), Fixed::held(pieces));
    let mut schema = Schema::default();
    block_on(source.extend(&mut schema.fields))?;
    settle_types(&mut schema, true)?;
    schema.assign_ids(&mut 0);

    let mut batches = Vec::new();
    let mut fitter = Fitter::new(&schema);
    while let Some((batch, _)) = block_on(fitter.next(&mut source))? {
        batches.push(batch);
    }
    Ok((schema, batches))
}

/// Reads any bytes as Arrow IPC.
pub fn ipc(bytes: &[u8]) {
    drop(read_input(vec![Piece::Arrow(Bytes::copy_from_slice(bytes))]));
}

/// Reads any bytes as tagged values.
pub fn tagged(bytes: &[u8]) {
    drop(read_input(vec![Piece::Values(Bytes::copy_from_slice(bytes))]));
}

/// A stream and a file of the same three rows.
pub fn ipc_seeds() -> Vec<Vec<u8>> {
    let seeds = || {
        let schema =
            Schema::parse("n: long, s: string, l: list<decimal(5,1)>, m: map<int,boolean>, p: struct<u: uuid>")?;
        let list = vec![Value::Decimal(15, 1), Value::Null];
        let map = vec![(Value::Int(1), Value::Bool(true))];
        let members = Value::record(vec![("u", Value::Bytes(vec![7; 16]))]);
        let row = vec![Value::Int(7), Value::Str("é".into()), Value::List(list), Value::Map(map), members];
        let plain = arrow::batch_from_rows(&schema, &[row.clone(), Vec::new(), row])?;

        let words = [Some("more than twelve bytes"), None, Some("a")];
        let encoded: [(&str, ArrayRef); 2] = [
            ("d", Arc::new(words.into_iter().collect::<DictionaryArray<Int8Type>>())),
            ("v", Arc::new(words.into_iter().collect::<StringViewArray>())),
        ];
        let names = schema.fields.iter().map(|field| field.name.as_str());
        let batch = RecordBatch::try_from_iter(names.zip(plain.columns().to_vec()).chain(encoded))?;

        let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        let mut file = FileWriter::try_new(Vec::new(), &batch.schema())?;
        stream.write(&batch).and(file.write(&batch))?;
        Result::<_>::Ok(vec![stream.into_inner()?, file.into_inner()?])
    };
    seeds().unwrap_or_default()
}

/// `{ a: 1, b: ['x'] }` and `{ a: 2.5, b: null }`.
pub fn tagged_seeds() -> Vec<Vec<u8>> {
    let first =
        [b"\x09\x02\0\0\0\x01\0\0\0a\x01\0\0\0b\x03", &1f64.to_le_bytes()[..], b"\x07\x01\0\0\0\x05\x01\0\0\0x"];
    vec![[&first.concat()[..], b"\x0a\0\0\0\0\x03", &2.5f64.to_le_bytes(), b"\0"].concat()]
}
