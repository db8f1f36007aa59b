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
mod transaction;

use std::rc::Rc;

use futures::TryStreamExt;

pub use clean::retained;

use super::config::{self, Config, KeyGenerator, Options};
use super::file_group::FileName;
use super::keys::RecordKeys;
use super::recorded::{self, Recorded};
use super::schema::{self, RECORD_KEY};
use super::snapshot::HudiSnapshot;
use crate::bail;
use crate::error::Result;
use crate::format::{Intent, Operation, Selection, Snapshot, Transaction};
use crate::io::Io;
use crate::model::arrow::tuples_of;
use crate::read::{ReadSpec, read_slices};
use commit::Commit;
use define::Shape;
use lock::Lock;
use transaction::{HudiTransaction, Job};

pub async fn create(io: &Io, root: &str, intent: &Intent, options: &Options) -> Result<Box<dyn Transaction>> {
    let shape = Shape::of_new_table(root, intent, options)?;
    let (config, keys) = (shape.config.clone(), RecordKeys::new(&shape.config, &shape.schema)?);
    let commit = Commit::begin(io, shape, Some(keys), intent, None).await?;
    Ok(Box::new(HudiTransaction::new(config.clone(), Lock::new(io, &config), Job::Commit(Box::new(commit)))))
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
        lock.hold(io).await?;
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

/// The properties seldom record a bucket index, but its file groups' ids start with a bucket's number.
async fn check_not_bucketed(io: &Io, base: &HudiSnapshot) -> Result<()> {
    let recent = recorded::recent(&base.version);
    for commits in [&recent[recent.len().saturating_sub(1)..], recent] {
        let recorded = Recorded::load(io, commits).await?;
        let mut names = recorded.folders.values().flat_map(|files| files.keys()).peekable();
        if names.peek().is_some() {
            let is_bucket = |name: &String| FileName::parse(name).is_some_and(|name| name.is_bucket());
            return if names.all(is_bucket) { Err(bucket_index()) } else { Ok(()) };
        }
    }
    Ok(())
}

/// Before version 9, whether a complex key of one field is labelled depends on the release that wrote it.
async fn record_keys(io: &Io, base: &Rc<HudiSnapshot>, shape: &Shape) -> Result<RecordKeys> {
    let (config, table) = (base.config(), &base.schema.model);
    if config.key_generator() == KeyGenerator::Other {
        bail!(Unsupported, "writing rows with the key generator {} is not supported", config.key_generator_name());
    }
    let mut keys = RecordKeys::new(&shape.config, &shape.schema)?;
    if !(keys.labelled && keys.ids.len() == 1 && config.has_meta_fields()) {
        return Ok(keys);
    }
    let ids = [schema::find(table, RECORD_KEY).map_or(0, |field| field.id), keys.ids[0]];
    let spec = ReadSpec::new(table, Rc::new(table.select(&ids)), Rc::default(), None);
    let slices = base.clone().plan(io.clone(), Selection { expect_few: true, ..Selection::default() }).map_ok(Rc::new);
    if let Some(batch) = read_slices(io.clone(), Box::pin(slices), spec.clone()).try_next().await? {
        let row = tuples_of(&batch.slice(0, 1), spec.output(), &ids)?.concat();
        keys.labelled = false;
        let is_bare = keys.spell(&row[1..]).as_deref() == row[0].as_str();
        keys.labelled = !is_bare && row[0].as_str().is_some_and(|key| key.contains(':'));
    }
    Ok(keys)
}
