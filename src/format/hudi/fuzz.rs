//! Drives arbitrary bytes through the timeline's and the log's parsers. Errors are fine; panics are not.

use futures::TryStreamExt;
use futures::executor::block_on;
use serde_json::json;

use super::fixture::{self, ROOT, Table, time};
use super::log::HeaderKey;
use super::{Hudi, bloom, write};
use crate::error::Result;
use crate::format::{At, Expiry, FormatWriter, Intent, Operation};
use crate::model::Value;

const PROPERTIES: &str = "hoodie.table.type=COPY_ON_WRITE\nhoodie.table.partition.fields=city\n\
    hoodie.table.timeline.timezone=UTC\nhoodie.datasource.write.hive_style_partitioning=true";

/// What the first byte of an input chooses the rest to be.
#[derive(Clone, Copy)]
enum Part {
    Properties,
    Commit,
    Replace,
    Plan,
    Clean,
    Savepoint,
    Archive,
    Schemas,
    /// Paths of empty files, one on each line.
    Names,
    Bloom,
}

const PARTS: [Part; 10] = {
    use Part::*;
    [Properties, Commit, Replace, Plan, Clean, Savepoint, Archive, Schemas, Names, Bloom]
};

fn internal_schema(name: &str, version: u32) -> serde_json::Value {
    let list = json!({ "type": "array", "element_id": 9, "element": "int" });
    let fields = json!([{ "id": 5, "name": "id", "type": "string" }, { "id": 6, "name": name, "type": list }]);
    json!({ "type": "record", "max_column_id": 9, "version_id": time(version).parse::<i64>().ok(), "fields": fields })
}

fn schemas() -> String {
    json!({ "schemas": [internal_schema("v", 3), internal_schema("w", 0)] }).to_string()
}

/// The first byte chooses the file, and its top bit the layout.
pub fn timeline(bytes: &[u8]) {
    if let Some((choice, bytes)) = bytes.split_first() {
        drop(damage(PARTS[usize::from(choice & 0x7f) % PARTS.len()], if *choice < 0x80 { 6 } else { 8 }, bytes));
    }
}

fn damage(part: Part, version: u32, bytes: &[u8]) -> Result<()> {
    let (table, text) = (Table::new(version, PROPERTIES), String::from_utf8_lossy(bytes));
    let history = format!(".hoodie/.schema/{}.schemacommit", time(3));
    table.base("city=a/g", 2, &[("a", "one", 1)])?;
    table.commit(2);
    table.complete(
        3,
        3,
        "commit",
        json!({ "extraMetadata": { "latest_schema": internal_schema("v", 3).to_string() } }),
    );
    table.put(&history, schemas());
    let path = match part {
        Part::Properties => ".hoodie/hoodie.properties".into(),
        Part::Commit => table.completed_path(4, 4, "commit"),
        Part::Replace => table.completed_path(4, 4, "replacecommit"),
        Part::Plan => table.instant_path(4, ".replacecommit.requested"),
        Part::Clean => table.completed_path(4, 4, "clean"),
        Part::Savepoint => table.completed_path(2, 4, "savepoint"),
        Part::Archive if version < 8 => ".hoodie/archived/.commits_.archive.1_1-0-1".into(),
        Part::Archive => format!(".hoodie/timeline/history/{0}_{0}_0.parquet", time(1)),
        Part::Schemas => history,
        Part::Names | Part::Bloom => "unused".into(),
    };
    table.put(&path, bytes.to_vec());
    match part {
        Part::Names => text.lines().take(50).for_each(|name| table.put(name, Table::body(json!({})))),
        Part::Bloom => {
            let filter = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, bytes);
            for kind in ["SIMPLE", "DYNAMIC_V0"] {
                let footer =
                    |key: &str| if key.ends_with("code") { Some(kind) } else { key.contains('.').then_some(&*filter) };
                bloom::may_hold(&footer, &["a".into()]);
            }
        }
        _ => {}
    }
    exercise(&table)
}

fn exercise(table: &Table) -> Result<()> {
    let (io, snapshot) = (table.world.io(), table.open(&At::Newest)?);
    for at in [At::Newest, At::Version(time(1)), At::Timestamp(0), At::Ref("name".into())] {
        drop(table.rows(&at, "city > '' OR id = 'a'"));
    }
    block_on(async {
        let listing: Vec<_> = io.walk(ROOT).try_collect().await?;
        drop(snapshot.history(&io, usize::MAX).await);
        drop(snapshot.app_version(&io, "app").await);
        drop(snapshot.clone().commits(io.clone(), time(2), None).try_collect::<Vec<_>>().await);
        drop(Hudi.retained(&io, &snapshot, Expiry { cutoff_ms: io.now_ms(), forced: true }, &listing).await);
        let mut transaction = Hudi.begin(&io, &snapshot, &Intent::new(Operation::Append)).await?;
        transaction.publish(&io, Some(&snapshot), &Default::default()).await.map(drop)
    })
}

pub fn timeline_seeds() -> Vec<Vec<u8>> {
    try_timeline_seeds().unwrap_or_default()
}

fn try_timeline_seeds() -> Result<Vec<Vec<u8>>> {
    let table = Table::new(8, PROPERTIES);
    let io = table.world.io();
    let stat =
        json!({ "path": format!("city=a/g_0-0-0_{}.parquet", time(4)), "prevCommit": time(2), "fileSizeInBytes": 9 });
    let commit = Table::body(
        json!({ "partitionToWriteStats": { "city=a": [stat] }, "partitionToReplaceFileIds": { "city=a": ["g"] } }),
    );
    let plan =
        json!({ "clusteringPlan": { "inputGroups": [{ "slices": [{ "partitionPath": "city=a", "fileId": "g" }] }] } });
    let entry = r#"{"type":"record","name":"e","fields":[{"name":"commitTime","type":"string"},{"name":"actionType","type":"string"}]}"#;
    let archived =
        Value::record(vec![("commitTime", Value::Str(time(1))), ("actionType", Value::Str("commit".into()))]);
    let names = [
        table.completed_path(5, 6, "commit"),
        table.instant_path(7, ".inflight"),
        format!("city=%41/.g_{}.log.1_0-0-0", time(5)),
    ];
    let epochs = "hoodie.table.keygenerator.type=TIMESTAMP\nhoodie.keygen.timebased.timestamp.type=UNIX_TIMESTAMP\n\
        hoodie.keygen.timebased.output.dateformat=yyyy/MM\nhoodie.table.partition.fields=ts\nkey\\u00e9 : a\\\n b\n";
    let properties = block_on(io.get(&format!("{ROOT}/.hoodie/hoodie.properties")))?;
    let seeds: [(Part, Vec<u8>); 11] = [
        (Part::Properties, properties.to_vec()),
        (Part::Properties, [&properties, epochs.as_bytes()].concat()),
        (Part::Commit, commit.clone().into()),
        (Part::Replace, commit.into()),
        (Part::Plan, plan.to_string().into()),
        (Part::Clean, write::records::clean(&io, &time(4), &time(3), &time(3), &Default::default())?.into()),
        (Part::Savepoint, write::records::savepoint(&io, "name", &Default::default())?.into()),
        (Part::Archive, fixture::avro_block(1, entry, &[], &[archived])?),
        (Part::Schemas, schemas().into()),
        (Part::Names, names.join("\n").into()),
        (Part::Bloom, vec![255, 255, 255, 255, 0, 0, 0, 2, 1, 0, 0, 0, 9, 255, 1]),
    ];
    let both_layouts =
        |(part, bytes): (Part, Vec<u8>)| [0, 0x80].map(|layout| [&[part as u8 | layout], &bytes[..]].concat());
    Ok(seeds.into_iter().flat_map(both_layouts).collect())
}

/// The bytes are a log file, in either layout.
pub fn log(bytes: &[u8]) {
    for version in [6, 8] {
        let table = Table::new(version, "");
        drop(table.base("g", 1, &[("a", "base", 5), ("b", "base", 5)]));
        [1, 2].into_iter().for_each(|n| table.commit(n));
        table.log("g", if version < 8 { 1 } else { 2 }, 1, &[bytes.to_vec()]);
        drop(table.rows(&At::Newest, "ts > 0"));
    }
}

pub fn log_seeds() -> Vec<Vec<u8>> {
    try_log_seeds().unwrap_or_default()
}

fn try_log_seeds() -> Result<Vec<Vec<u8>>> {
    let table = Table::new(8, "");
    let parquet = block_on(table.world.io().get(&format!("{ROOT}/{}", table.base("g", 2, &[("a", "new", 6)])?)))?;
    let schema = r#"{"type":"record","name":"r","fields":[{"name":"v","type":"string"}]}"#;
    Ok(vec![
        [
            fixture::updates(2, &[("a", "new", 6), ("c", "new", 1)])?,
            fixture::deletes(2, &[("a", Some(7)), ("b", None)])?,
        ]
        .concat(),
        [fixture::updates_of(2, &["v"], &[("a", "partial", 0)])?, fixture::rollback(4, 3)].concat(),
        fixture::block(5, 2, &[(HeaderKey::Schema, schema)], &parquet),
    ])
}
