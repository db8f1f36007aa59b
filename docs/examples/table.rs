use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::TryStreamExt;
use lakelet::store::{ConnectOptions, connect};
use lakelet::{CreateOptions, OpenOptions, ScanOptions, Settings, Table, TableFormat, UpsertOptions, WriteOptions};
use object_store::memory::InMemory;

fn trips(ids: Vec<i64>, cities: Vec<&str>) -> lakelet::Result<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from(ids));
    let cities: ArrayRef = Arc::new(StringArray::from(cities));
    Ok(RecordBatch::try_from_iter([("id", ids), ("city", cities)])?)
}

async fn run(format: TableFormat) -> lakelet::Result<()> {
    let root = "s3://lake/trips";
    let io = connect(Arc::new(InMemory::new()), root, ConnectOptions::default());

    let first = trips(vec![1, 2], vec!["Oslo", "Lima"])?;
    let definition = CreateOptions { primary_key: vec!["id".into()], ..CreateOptions::default() };
    let mut table = Table::create(&io, root, format, first.into(), definition, Settings::default()).await?;

    let changed = trips(vec![2, 3], vec!["Oslo", "Rome"])?;
    let result = table.upsert(changed.into(), UpsertOptions::default(), &WriteOptions::default()).await?;
    assert_eq!((result.rows_updated, result.rows_added), (1, 1));

    let table = Table::open(&io, root, OpenOptions::default()).await?;
    let in_oslo = ScanOptions { filter: Some("city = 'Oslo'".into()), ..ScanOptions::default() };
    let batches: Vec<RecordBatch> = table.scan(&in_oslo)?.try_collect().await?;
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 2);
    Ok(())
}

fn main() -> lakelet::Result<()> {
    for format in [TableFormat::Delta, TableFormat::Iceberg, TableFormat::Hudi] {
        futures::executor::block_on(run(format))?;
    }
    Ok(())
}
