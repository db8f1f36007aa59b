//! Drives arbitrary bytes through everything that reads a Delta log.

use futures::TryStreamExt;
use futures::executor::block_on;
use serde_json::json;

use super::Delta;
use crate::error::Result;
use crate::expr::Predicate;
use crate::format::{At, Expiry, Format, FormatWriter, Intent, Operation, Selection, Settings};
use crate::io::testing::Sandbox;
use crate::io::{Entry, Io};

const ROOT: &str = "memory://fuzz/t";

/// Starts another file of the log. The first byte of each file picks its name.
const SEPARATOR: &[u8] = b"\n\x1e";

const NAMES: [&str; 8] = [
    "00000000000000000000.json",
    "00000000000000000001.json",
    "00000000000000000002.json",
    "00000000000000000001.checkpoint.parquet",
    "00000000000000000001.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json",
    "_sidecars/a.parquet",
    "_last_checkpoint",
    "00000000000000000002.crc",
];

/// Splits the bytes into the files of a log, and asks every question of the table.
pub fn log(bytes: &[u8]) {
    let (sandbox, mut rest) = (Sandbox::new(), bytes);
    while let Some((name, file)) = rest.split_first() {
        let end = file.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(file.len());
        sandbox.put(&format!("{ROOT}/_delta_log/{}", NAMES[usize::from(*name) % NAMES.len()]), file[..end].to_vec());
        rest = file.get(end + SEPARATOR.len()..).unwrap_or_default();
    }
    // Any error is a fine answer. A panic or a hang is not.
    let _ = block_on(read(&sandbox.io()));
}

async fn read(io: &Io) -> Result<()> {
    let Some(snapshot) = Delta.open(io, ROOT, &At::Newest, &Settings::default()).await? else { return Ok(()) };
    let definition = snapshot.info().definition.clone();
    let mut ids = Vec::new();
    definition.schema.walk(&mut |field| ids.push(field.id));
    let names = ids.iter().take(16).filter_map(|id| definition.schema.full_name(*id));
    let filter = names.map(|name| format!("{name} IS NOT NULL")).collect::<Vec<_>>().join(" OR ");
    let predicate = Predicate::parse(&filter, &definition.schema).unwrap_or_default().into();
    let _ = snapshot
        .clone()
        .plan(io.clone(), Selection { predicate, ..Selection::default() })
        .try_collect::<Vec<_>>()
        .await;
    let _ = snapshot.clone().commits(io.clone(), "0".into(), None).try_collect::<Vec<_>>().await;
    let _ = snapshot.history(io, 8).await;
    let _ = snapshot.app_version(io, "app").await;
    let _ = snapshot.clone().at(io, &At::Timestamp(1)).await;
    let listing: Vec<Entry> = io.walk(ROOT).try_collect().await?;
    let _ = Delta.retained(io, &snapshot, Expiry { cutoff_ms: io.now_ms(), forced: false }, &listing).await;
    let operation = Operation::Append;
    let intent = Intent { definition: Some(definition), ..Intent::new(operation) };
    Delta.begin(io, &snapshot, &intent).await.map(drop)
}

/// Valid logs for a fuzzer to start from.
pub fn seeds() -> Vec<Vec<u8>> {
    let column = |id: u32, name: &str, ty: serde_json::Value| {
        let mut metadata = json!({ "delta.columnMapping.id": id, "delta.columnMapping.physicalName": name });
        if name == "day" {
            metadata["delta.generationExpression"] = "CAST(ts AS DATE)".into();
        }
        json!({ "name": name, "type": ty, "nullable": true, "metadata": metadata })
    };
    let map = json!({ "type": "map", "keyType": "string", "valueType": { "type": "array", "elementType": "long" } });
    let fields = [
        column(1, "ts", "timestamp".into()),
        column(2, "day", "date".into()),
        column(3, "fare", "decimal(20,2)".into()),
        column(4, "place", json!({ "type": "struct", "fields": [column(5, "city", "string".into())] })),
        column(6, "tags", map),
    ];
    let features = ["columnMapping", "deletionVectors", "v2Checkpoint"];
    let protocol = json!({ "protocol": { "minReaderVersion": 3, "minWriterVersion": 7,
        "readerFeatures": features, "writerFeatures": ([&features[..], &["generatedColumns"]].concat()) } });
    let metadata = json!({ "metaData": { "id": "t", "format": { "provider": "parquet" }, "partitionColumns": ["day"],
        "schemaString": json!({ "type": "struct", "fields": fields }).to_string(),
        "configuration": { "delta.columnMapping.mode": "name", "delta.logRetentionDuration": "interval 0 days" } } });
    let bounds = json!({ "ts": "2024-03-05T01:00:00.000+01:00", "fare": 1.5, "place": { "city": "Oslo" } });
    let stats = json!({ "numRecords": 9, "minValues": bounds, "maxValues": bounds, "nullCount": { "ts": 0 } });
    let file = |kind: &str, storage: &str, vector: &str| {
        json!({ kind: { "path": "day=2024-03-05/a%20b.parquet", "partitionValues": { "day": "2024-03-05" }, "size": 9,
            "dataChange": true, "stats": stats.to_string(), "deletionVector": {
                "storageType": storage, "pathOrInlineDv": vector, "offset": 1, "sizeInBytes": 40, "cardinality": 6 } } })
    };
    let first = format!("{protocol}\n{metadata}\n{}", file("add", "u", "ab^-aqEH.-t@S}K{vb[*k^"));
    let second = format!(
        "{}\n{}\n{}\n{}",
        json!({ "commitInfo": { "timestamp": 5, "operation": "DELETE", "operationMetrics": { "rows": "1" } } }),
        json!({ "txn": { "appId": "app", "version": 3 } }),
        file("remove", "u", "ab^-aqEH.-t@S}K{vb[*k^"),
        file("add", "i", "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"),
    );
    let sidecar = json!({ "sidecar": { "path": "a.parquet", "sizeInBytes": 0 } });
    let checkpoint = block_on(checkpoint_of(&first, &second)).unwrap_or_default();
    let join = |files: &[(u8, &[u8])]| {
        files.iter().map(|(name, bytes)| [&[*name], *bytes].concat()).collect::<Vec<_>>().join(SEPARATOR)
    };
    vec![
        join(&[(0, first.as_bytes())]),
        join(&[(0, first.as_bytes()), (1, second.as_bytes())]),
        join(&[(6, br#"{"version":1,"size":4}"#), (2, second.as_bytes()), (3, &checkpoint)]),
        join(&[(4, format!("{protocol}\n{metadata}\n{sidecar}").as_bytes()), (5, &checkpoint)]),
    ]
}

async fn checkpoint_of(first: &str, second: &str) -> Result<Vec<u8>> {
    let sandbox = Sandbox::new();
    for (name, commit) in NAMES.iter().zip([first, second]) {
        sandbox.put(&format!("{ROOT}/_delta_log/{name}"), commit.to_owned());
    }
    let io = sandbox.io();
    if let Some(snapshot) = super::time_travel::open(&io, ROOT, &At::Newest).await? {
        super::write::checkpoint::write(&io, &snapshot, 0).await?;
    }
    Ok(io.get(&format!("{ROOT}/_delta_log/{}", NAMES[3])).await?.into())
}
