//! Writes to copy-on-write tables.
//!
//! A write claims an instant, names its files after it, and completes it under the table's lock.
//! Rival writers use different names, so it is the lock alone that keeps them apart.

mod avro_schema;
mod claim;
mod clean;
mod commit;
mod define;
mod lock;
mod naming;
pub mod records;
mod rollback;
mod savepoint;
mod table_files;
mod takeover;
mod transaction;

use std::rc::Rc;

use futures::{StreamExt, TryStreamExt};

pub use clean::retained;

use super::config::{self, Config, KeyGenerator, Options};
use super::file_group::FileName;
use super::keys::RecordKeys;
use super::listing::partitions;
use super::recorded::{self, Recorded};
use super::schema::{self, RECORD_KEY};
use super::snapshot::HudiSnapshot;
use super::timeline::Timeline;
use crate::bail;
use crate::error::{Code, Result};
use crate::format::{Intent, Operation, Selection, Snapshot, Transaction};
use crate::io::{Entry, Io};
use crate::model::arrow::tuples_of;
use crate::read::{ReadSpec, read_slices};
use commit::Commit;
use define::Shape;
use lock::Lock;
use transaction::{HudiTransaction, Job};

const FILES_TO_LOOK_AT: usize = 1000;

pub async fn create(io: &Io, root: &str, intent: &Intent, options: &Options) -> Result<Box<dyn Transaction>> {
    let shape = Shape::of_new_table(root, intent, options)?;
    check_no_earlier_files(io, &shape.config).await?;
    let (config, keys) = (shape.config.clone(), RecordKeys::new(&shape.config, &shape.schema)?);
    let commit = Commit::begin(io, shape, Some(keys), intent, None).await?;
    Ok(Box::new(HudiTransaction::new(config.clone(), Lock::new(io, &config), Job::Commit(Box::new(commit)))))
}

/// Hudi's readers take a file from before the first instant for a committed one, so the files of a table
/// whose timeline is gone would join the new one. Those of a pending instant do no harm.
async fn check_no_earlier_files(io: &Io, config: &Rc<Config>) -> Result<()> {
    let entries: Vec<Entry> = match io.walk(&config.root).take(FILES_TO_LOOK_AT).try_collect().await {
        Err(error) if matches!(error.code(), Code::Unsupported | Code::AccessDenied | Code::NotFound) => Vec::new(),
        entries => entries?,
    };
    let folders = partitions(&config.root, &entries);
    if folders.is_empty() {
        return Ok(());
    }
    let timeline = Timeline::list(io, config.clone(), None).await?;
    let is_known = |name: FileName| timeline.is_pending(name.time) || timeline.place(name.time).is_some();
    let mut files = folders.iter().flat_map(|folder| &folder.files);
    match files.find(|file| !FileName::parse(&file.name).is_some_and(is_known)) {
        Some(file) => {
            bail!(AlreadyExists, "{} holds files of an earlier Hudi table, such as {}", config.root, file.name)
        }
        None => Ok(()),
    }
}

pub async fn begin(io: &Io, base: Rc<HudiSnapshot>, intent: &Intent) -> Result<Box<dyn Transaction>> {
    let config = base.config().clone();
    check_table(&config, !matches!(intent.operation, Operation::CreateRef { .. } | Operation::DropRef { .. }))?;
    let mut lock = Lock::new(io, &config);
    let job = match &intent.operation {
        Operation::Expire { expiry, .. } => Job::Clean(*expiry, None),
        Operation::CreateRef { name, branch: false, version } => Job::Savepoint(name.clone(), version.clone()),
        Operation::DropRef { name } => Job::DropSavepoint(name.clone()),
        Operation::CreateRef { .. } | Operation::FastForward { .. } => {
            bail!(Unsupported, "Hudi tables have no branches; a tag makes a savepoint")
        }
        Operation::Clone(_) => {
            bail!(Unsupported, "a Hudi table cannot be cloned, as its files must lie under its root")
        }
        _ => match begin_commit(io, &base, intent, &mut lock).await {
            Ok(commit) => Job::Commit(Box::new(commit)),
            Err(error) => {
                lock.release(&io.shielded()).await;
                return Err(error);
            }
        },
    };
    Ok(Box::new(HudiTransaction::new(config, lock, job)))
}

async fn begin_commit(io: &Io, base: &Rc<HudiSnapshot>, intent: &Intent, lock: &mut Lock) -> Result<Commit> {
    let shape = Shape::of_table(base, intent)?;
    if matches!(intent.operation, Operation::Upsert) && shape.config.ordering_fields()?.len() > 1 {
        bail!(Unsupported, "upserts to a Hudi table with several ordering fields are not supported");
    }
    // A delete only copies rows, with their keys, within their folders.
    let makes_rows = !matches!(intent.operation, Operation::Delete | Operation::Alter);
    if makes_rows {
        shape.partitioning.check_writable(&shape.config)?;
    }
    let keys = if makes_rows { Some(record_keys(io, base, &shape).await?) } else { None };
    // A write that has lost once keeps the others out, or it might lose for ever.
    if intent.reruns > 0 {
        lock.hold(io, &|| None).await?;
    }
    Commit::begin(io, shape, keys, intent, Some(base)).await
}

fn check_table(config: &Config, touches_files: bool) -> Result<()> {
    if config.is_merge_on_read() {
        bail!(Unsupported, "writing to a merge-on-read Hudi table is not supported");
    }
    let is_bucketed = config.get("hoodie.index.type").is_some_and(|index| index.eq_ignore_ascii_case("BUCKET"));
    if is_bucketed || config.properties.keys().any(|key| key.starts_with("hoodie.bucket.index.")) {
        return Err(bucket_index());
    }
    if config.is_on("hoodie.table.cdc.enabled") {
        bail!(
            Unsupported,
            "writing to a Hudi table with change data capture (hoodie.table.cdc.enabled) is not supported"
        );
    }
    if touches_files && config.has_metadata_table() && !config.options.remove_metadata_table {
        bail!(
            Unsupported,
            "this Hudi table has a metadata table, which a write would leave stale. Open it with the option \
             hudi: {{ removeMetadataTable: true }} to remove that; Spark builds it again on its next write"
        );
    }
    if config.zone().is_none() {
        bail!(
            Unsupported,
            "this Hudi table's instants are in its writers' local time ({} is not UTC). Name their time zone with the \
             option hudi: {{ timelineZone }}",
            config::TIMELINE_ZONE
        );
    }
    Ok(())
}

fn bucket_index() -> crate::error::Error {
    crate::err!(Unsupported, "writing to a Hudi table with a bucket index is not supported")
}

/// Refuses a table whose newest files show what its properties do not record.
async fn check_recent_files(io: &Io, base: &HudiSnapshot, makes_rows: bool) -> Result<()> {
    let recent = recorded::recent(&base.version);
    let mut recorded = Recorded::load(io, &recent[recent.len().saturating_sub(1)..], None).await?;
    if recorded.folders.is_empty() {
        recorded = Recorded::load(io, recent, None).await?;
    }
    let Some(example) = recorded.folders.keys().next() else { return Ok(()) };

    // The ids of a bucket index's file groups start with a bucket's number.
    let is_bucket = |name: &String| FileName::parse(name).is_some_and(|name| name.is_bucket());
    if recorded.folders.values().flat_map(|files| files.keys()).all(is_bucket) {
        return Err(bucket_index());
    }
    // A key that we put into a folder of another form would be a new key to the table's own writer.
    if makes_rows && !recorded.folders.keys().any(|folder| base.partitioning.is_laid_out_as_declared(folder)) {
        bail!(
            Unsupported,
            "the folder \"{example}\" does not follow the table's {} and {}, so the folder of a new row is unknown",
            config::PARTITION_FIELDS,
            config::HIVE_STYLE
        );
    }
    Ok(())
}

/// The table does not record all that decides how a key is spelled, so a stored row has to show it. Whether a
/// complex key of one field is labelled depends on the release, and the text of a timestamp on a setting.
async fn record_keys(io: &Io, base: &Rc<HudiSnapshot>, shape: &Shape) -> Result<RecordKeys> {
    let config = base.config();
    if config.key_generator() == KeyGenerator::Other {
        bail!(Unsupported, "writing rows with the key generator {} is not supported", config.key_generator_name());
    }
    let mut keys = RecordKeys::new(&shape.config, &shape.schema)?;
    let may_be_bare = keys.labelled && keys.ids.len() == 1;
    let may_be_foreign = !keys.are_spelled_alike() && !config.was_made_by_lakelet();
    if !config.has_meta_fields() || !(may_be_bare || may_be_foreign) {
        return Ok(keys);
    }

    let table = &base.schema.model;
    let mut ids = vec![schema::find(table, RECORD_KEY).map_or(0, |field| field.id)];
    ids.extend(&keys.ids);
    let spec = ReadSpec::new(table, Rc::new(table.select(&ids)), Rc::default(), None);
    let slices = base.clone().plan(io.clone(), Selection { expect_few: true, ..Selection::default() }).map_ok(Rc::new);
    let Some(batch) = read_slices(io.clone(), Box::pin(slices), spec.clone()).try_next().await? else {
        return Ok(keys);
    };
    let row = tuples_of(&batch.slice(0, 1), spec.output(), &ids)?.concat();
    let stored = row[0].as_str();
    if may_be_bare {
        keys.labelled = false;
        let is_bare = keys.spell(&row[1..]).as_deref() == stored;
        keys.labelled = !is_bare && stored.is_some_and(|key| key.contains(':'));
    }
    keys.has_foreign_spelling = may_be_foreign && stored.is_some() && keys.spell(&row[1..]).as_deref() != stored;
    Ok(keys)
}
