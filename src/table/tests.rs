//! Whole calls, by clients that share a store and nothing else.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use futures::executor::block_on;
use object_store::memory::InMemory;

use super::*;
use crate::change::{CreateOptions, NewRef, RefEdit, VacuumOptions};
use crate::commit::WriteOptions;
use crate::error::Code;
use crate::io::testing::Sandbox;
use crate::io::{DEFAULT_BUDGET, Memory};
use crate::store::{ConnectOptions, connect};

const ROOT: &str = "memory://t";
const EVERYTHING_OLD: VacuumOptions =
    VacuumOptions { retain_hours: Some(0.0), dry_run: false, force: true, max_requests: None };

/// A way into `world` with a cache of its own, as another process has.
fn client(world: &Sandbox) -> Io {
    Io::new(Rc::new(world.clone()), Rc::new(Memory::new(DEFAULT_BUDGET)), 0)
}

fn rows(numbers: impl IntoIterator<Item = i64>) -> Data {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers));
    RecordBatch::try_from_iter([("n", column)]).unwrap().into()
}

/// A table with one row, whose `n` is 1.
fn create(io: &Io, root: &str, format: TableFormat, properties: &[(&str, &str)]) -> Table {
    let properties = properties.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let options = CreateOptions { properties, ..CreateOptions::default() };
    block_on(Table::create(io, root, format, rows([1]), options, Settings::default())).unwrap()
}

fn open(world: &Sandbox) -> Table {
    block_on(Table::open(&client(world), ROOT, OpenOptions::default())).unwrap()
}

fn append(table: &mut Table, n: i64) {
    block_on(table.append(rows([n]), Default::default(), &WriteOptions::default())).unwrap();
}

fn count(table: &Table) -> Result<u64> {
    block_on(table.count(&ScanOptions::default()))
}

/// Properties under which old metadata goes at once.
const FORGETFUL: [(TableFormat, &[(&str, &str)]); 3] = [
    (TableFormat::Delta, &[("delta.checkpointInterval", "1"), ("delta.logRetentionDuration", "interval 0 days")]),
    (
        TableFormat::Iceberg,
        &[("write.metadata.delete-after-commit.enabled", "true"), ("write.metadata.previous-versions-max", "1")],
    ),
    (TableFormat::Hudi, &[]),
];

#[test]
fn a_version_whose_commits_were_vacuumed_gives_no_partial_answer() {
    let world = Sandbox::new();
    let mut writer = create(&client(&world), ROOT, TableFormat::Hudi, &[("hoodie.parquet.small.file.limit", "0")]);
    append(&mut writer, 2);
    let stale = open(&world);
    block_on(writer.delete("n = 1", &WriteOptions::default())).unwrap();
    block_on(writer.vacuum(&EVERYTHING_OLD)).unwrap();
    assert_eq!(count(&stale).unwrap_err().code(), Code::NotFound);
}

#[test]
fn a_handle_from_before_a_vacuum_can_append() {
    let world = Sandbox::new();
    let mut writer = create(&client(&world), ROOT, TableFormat::Hudi, &[]);
    let mut stale = open(&world);
    append(&mut writer, 2);
    block_on(writer.vacuum(&EVERYTHING_OLD)).unwrap();
    append(&mut stale, 3);
    assert_eq!(count(&stale).unwrap(), 3);
}

#[test]
fn a_handle_whose_version_cannot_be_loaded_again_can_move_on() {
    for (format, properties) in FORGETFUL {
        let world = Sandbox::new();
        let mut writer = create(&client(&world), ROOT, format, properties);
        let handle = open(&world).handle();
        append(&mut writer, 2);
        append(&mut writer, 3);
        block_on(writer.vacuum(&EVERYTHING_OLD)).unwrap();

        let at_own_version = block_on(handle.clone().resume(&client(&world))).and_then(|table| count(&table));
        assert_eq!(at_own_version.unwrap_err().code(), Code::NotFound, "{format:?}");
        let mut reading = block_on(handle.clone().resume_or_later(&client(&world))).unwrap();
        block_on(reading.refresh()).unwrap();
        assert_eq!(count(&reading).unwrap(), 3);
        let mut writing = block_on(handle.resume_or_later(&client(&world))).unwrap();
        append(&mut writing, 4);
        assert_eq!(count(&writing).unwrap(), 4);
    }
}

#[test]
fn a_handle_does_not_move_on_to_another_table() {
    for format in TableFormat::ALL {
        let world = Sandbox::new();
        let mut first = create(&client(&world), ROOT, format, &[]);
        append(&mut first, 2);
        world.paths().iter().for_each(|path| block_on(world.io().delete(path)).unwrap());
        create(&client(&world), ROOT, format, &[]);
        let resumed = block_on(first.handle().resume_or_later(&client(&world)));
        assert_eq!(resumed.err().map(|error| error.code()), Some(Code::NotFound), "{format:?}");
        assert_eq!(block_on(first.refresh()).unwrap_err().code(), Code::NotFound, "{format:?}");
    }
}

#[test]
fn a_vacuum_leaves_a_root_that_another_format_shares() {
    let metadata = [
        (TableFormat::Delta, "_delta_log/00000000000000000000.json"),
        (TableFormat::Iceberg, "metadata/v1.metadata.json"),
        (TableFormat::Hudi, ".hoodie/hoodie.properties"),
    ];
    for (format, _) in metadata {
        for (_, file) in metadata.iter().filter(|(other, _)| *other != format) {
            let world = Sandbox::new();
            let mut table = create(&client(&world), ROOT, format, &[]);
            block_on(table.vacuum(&EVERYTHING_OLD)).unwrap();
            [file, "theirs.parquet"].iter().for_each(|name| world.put(&format!("{ROOT}/{name}"), "x"));
            let before = world.paths();
            let error = block_on(table.vacuum(&EVERYTHING_OLD)).unwrap_err();
            assert!(error.code() == Code::Unsupported && error.message().contains(file), "{error:?}");
            assert_eq!(world.paths(), before);
        }
    }
}

#[test]
fn a_point_in_history_is_not_written_to_and_a_stale_scan_is_not_written() {
    let world = Sandbox::new();
    let mut table = create(&client(&world), ROOT, TableFormat::Iceberg, &[]);
    let mut first = block_on(table.at(&Point::Version(table.version().unwrap().to_owned()))).unwrap();
    let tag = RefEdit::CreateTag(NewRef { name: "mine".into(), at: None });
    assert_eq!(block_on(first.edit_ref(tag)).unwrap_err().code(), Code::InvalidArgument);

    let stale = table.scan(&ScanOptions::default()).unwrap();
    append(&mut open(&world), 2);
    let mut overwrite =
        |scan: Scan| block_on(table.overwrite(scan.into(), Default::default(), &WriteOptions::default()));
    assert_eq!(overwrite(stale).unwrap_err().code(), Code::Conflict);
    assert_eq!(overwrite(first.scan(&ScanOptions::default()).unwrap()).unwrap().rows_removed, 2);
}

#[test]
fn any_object_store_takes_large_files_and_a_vacuum() {
    for format in TableFormat::ALL {
        let root = "s3://lake/a b";
        let io = connect(Arc::new(InMemory::new()), root, ConnectOptions::default());
        let mut table = create(&io, root, format, &[]);
        // These do not compress, so the file goes in parts.
        let noise = (0..800_000).map(|n: i64| n.wrapping_mul(n).wrapping_mul(0x5851_f42d_4c95_7f2d) | 1);
        block_on(table.overwrite(rows(noise), Default::default(), &WriteOptions::default())).unwrap();
        assert!(block_on(table.health()).unwrap().size > 5 << 20);
        assert!(!block_on(table.vacuum(&EVERYTHING_OLD)).unwrap().files.is_empty());

        let table = block_on(Table::open(&io, root, OpenOptions::default())).unwrap();
        let odd = ScanOptions { filter: Some("n % 2 <> 0".into()), ..ScanOptions::default() };
        assert_eq!(block_on(table.count(&odd)).unwrap(), 800_000);
    }
}

#[test]
fn a_table_in_an_object_store_reaches_only_its_root_and_what_is_allowed() {
    let store = Arc::new(InMemory::new());
    let reaching = |root, allow: &[&str]| {
        let allow = allow.iter().map(|prefix| prefix.to_string()).collect();
        connect(store.clone(), root, ConnectOptions { allow, ..ConnectOptions::default() })
    };
    let source = create(&reaching("s3://lake/t", &["s3://lake/t2"]), "s3://lake/t", TableFormat::Delta, &[]);
    block_on(source.shallow_clone("s3://lake/t2")).unwrap();
    let rows_of_clone = |io: Io| {
        let clone = block_on(Table::open(&io, "s3://lake/t2", OpenOptions::default()))?;
        block_on(query::count_rows(clone.scan(&ScanOptions::default())?.rows.batches))
    };
    assert_eq!(rows_of_clone(reaching("s3://lake/t2", &[])).unwrap_err().code(), Code::AccessDenied);
    assert_eq!(rows_of_clone(reaching("s3://lake/t2", &["s3://lake/t"])).unwrap(), 1);
}
