//! A small table that is put together file by file, with the columns `id`, `v`, `ts` and `city`.

use std::rc::Rc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use serde_json::json;

use super::Hudi;
use super::log::{HeaderKey, MAGIC};
use crate::codec::avro::{self, Encoder};
use crate::err;
use crate::error::Result;
use crate::expr::Predicate;
use crate::format::{At, Format, Selection, Settings, Snapshot};
use crate::io::testing::Sandbox;
use crate::model::arrow::{batch_from_rows, tuples_of};
use crate::model::{Schema, Value};
use crate::read::{ReadSpec, read_slices};
use crate::write::{ParquetOptions, ParquetSink};

pub const ROOT: &str = "memory://t";

/// The key, the value and the ordering value.
pub type Row = (&'static str, &'static str, i64);

/// The time of the `n`th instant.
pub fn time(n: u32) -> String {
    format!("20230101000000{n:03}")
}

fn avro_schema(names: &[&str]) -> String {
    let field = |name: &&str| json!({ "name": name, "type": ["null", if *name == "ts" { "long" } else { "string" }] });
    json!({ "type": "record", "name": "row", "fields": Vec::from_iter(names.iter().map(field)) }).to_string()
}

fn values((id, v, ts): &Row) -> Vec<Value> {
    vec![Value::Str((*id).into()), Value::Str((*id).into()), Value::Str((*v).into()), Value::Int(*ts)]
}

pub struct Table {
    pub world: Sandbox,
    pub version: u32,
}

impl Table {
    /// `properties` are lines that add to those of a merge-on-read table, or take their place.
    pub fn new(version: u32, properties: &str) -> Table {
        let table = Table { world: Sandbox::new(), version };
        let text = format!(
            "hoodie.table.name=t\nhoodie.table.type=MERGE_ON_READ\nhoodie.table.version={version}\n\
             hoodie.table.recordkey.fields=id\nhoodie.table.precombine.field=ts\n{properties}\n"
        );
        table.put(".hoodie/hoodie.properties", text);
        table
    }

    pub fn put(&self, path: &str, bytes: impl Into<Bytes>) {
        self.world.put(&format!("{ROOT}/{path}"), bytes);
    }

    /// `rest` is what follows the time in the file's name.
    pub fn instant_path(&self, n: u32, rest: &str) -> String {
        format!(".hoodie/{}{}{rest}", if self.version < 8 { "" } else { "timeline/" }, time(n))
    }

    pub fn completed_path(&self, n: u32, completed: u32, action: &str) -> String {
        let completion = if self.version < 8 { String::new() } else { format!("_{}", time(completed)) };
        self.instant_path(n, &format!("{completion}.{action}"))
    }

    pub fn body(mut more: serde_json::Value) -> String {
        more["extraMetadata"]["schema"] = avro_schema(&["id", "v", "ts", "city"]).into();
        more.to_string()
    }

    pub fn complete(&self, n: u32, completed: u32, action: &str, more: serde_json::Value) {
        self.put(&self.completed_path(n, completed, action), Table::body(more));
    }

    pub fn commit(&self, n: u32) {
        self.complete(n, n, "deltacommit", json!({}));
    }

    /// `group` may start with a folder.
    pub fn base(&self, group: &str, n: u32, rows: &[Row]) -> Result<String> {
        let schema = Schema::parse("_hoodie_record_key: string, id: string, v: string, ts: long")?;
        let name = format!("{group}_0-0-0_{}.parquet", time(n));
        let mut sink =
            ParquetSink::new(&self.world.io(), &format!("{ROOT}/{name}"), &schema, &ParquetOptions::default())?;
        block_on(sink.write(&batch_from_rows(&schema, &Vec::from_iter(rows.iter().map(values)))?))?;
        block_on(sink.finish(Vec::new())).map(|_| name)
    }

    pub fn log(&self, group: &str, n: u32, number: u32, blocks: &[Vec<u8>]) {
        self.put(&format!(".{group}_{}.log.{number}_0-0-0", time(n)), blocks.concat());
    }

    pub fn open(&self, at: &At) -> Result<Rc<dyn Snapshot>> {
        block_on(Hudi.open(&self.world.io(), ROOT, at, &Settings::default()))?.ok_or_else(|| err!(NotFound, "no table"))
    }

    /// Sorted, each as `id=v`.
    pub fn rows(&self, at: &At, filter: &str) -> Result<Vec<String>> {
        let (snapshot, io) = (self.open(at)?, self.world.io());
        let schema = snapshot.info().definition.schema.clone();
        let ids = [schema.resolve(&["id".into()])?.id, schema.resolve(&["v".into()])?.id];
        let predicate = Rc::new(Predicate::parse(filter, &schema)?);
        let spec = ReadSpec::new(&schema, schema.select(&ids).into(), predicate.clone(), Hudi.keyed_source());
        let slices = snapshot.plan(io.clone(), Selection { predicate, ..Selection::default() }).map_ok(Rc::new);
        let mut rows = Vec::new();
        for batch in block_on(read_slices(io, Box::pin(slices), spec.clone()).try_collect::<Vec<_>>())? {
            rows.extend(tuples_of(&batch, spec.output(), &ids)?.iter().map(|row| format!("{}={}", row[0], row[1])));
        }
        rows.sort();
        Ok(rows)
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn block(kind: u32, n: u32, header: &[(HeaderKey, &str)], content: &[u8]) -> Vec<u8> {
    let mut body = [1, kind, header.len() as u32 + 1].map(u32::to_be_bytes).concat();
    for (key, value) in header.iter().chain(&[(HeaderKey::Instant, time(n).as_str())]) {
        body.extend((*key as u32).to_be_bytes().into_iter().chain(sized(value.as_bytes())));
    }
    body.extend([&(content.len() as u64).to_be_bytes(), content, &[0; 4]].concat());
    let length = body.len() as u64 + 8;
    [MAGIC, &length.to_be_bytes(), &body, &(length + MAGIC.len() as u64).to_be_bytes()].concat()
}

pub fn avro_block(n: u32, schema: &str, header: &[(HeaderKey, &str)], records: &[Value]) -> Result<Vec<u8>> {
    let (mut content, parsed) =
        ([3, records.len() as u32].map(u32::to_be_bytes).concat(), avro::Schema::parse(schema)?);
    for record in records {
        let mut encoder = Encoder::default();
        encoder.value(&parsed, record)?;
        content.extend(sized(&encoder.output));
    }
    Ok(block(3, n, &[header, &[(HeaderKey::Schema, schema)]].concat(), &content))
}

/// With only these of the table's columns, which makes it partial unless it has them all.
pub fn updates_of(n: u32, columns: &[&str], rows: &[Row]) -> Result<Vec<u8>> {
    let names = ["_hoodie_record_key", "id", "v", "ts"];
    let is_kept = |name: &&str| name.starts_with('_') || columns.contains(name);
    let record = |row| Value::record(names.into_iter().zip(values(row)).filter(|(name, _)| is_kept(name)).collect());
    let schema = avro_schema(&Vec::from_iter(names.into_iter().filter(is_kept)));
    let partial = (columns.len() < 3).to_string();
    avro_block(n, &schema, &[(HeaderKey::IsPartial, &partial)], &Vec::from_iter(rows.iter().map(record)))
}

pub fn updates(n: u32, rows: &[Row]) -> Result<Vec<u8>> {
    updates_of(n, &["id", "v", "ts"], rows)
}

/// Keys, each with an ordering value, or else with the `int` 0 that stands for none.
pub fn deletes(n: u32, keys: &[(&str, Option<i64>)]) -> Result<Vec<u8>> {
    let mut encoder = Encoder::default();
    encoder.items(keys.len(), &mut |record, index| {
        let (key, order) = keys[index];
        record.long(1);
        record.bytes(key.as_bytes());
        [0, if order.is_some() { 3 } else { 2 }, order.unwrap_or(0)].into_iter().for_each(|number| record.long(number));
        Ok(())
    })?;
    Ok(block(1, n, &[], &[&3u32.to_be_bytes()[..], &sized(&encoder.output)].concat()))
}

pub fn rollback(n: u32, target: u32) -> Vec<u8> {
    block(0, n, &[(HeaderKey::Target, &time(target))], &[])
}
