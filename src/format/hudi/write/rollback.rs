//! Rolls back the instants that failed writers have left pending.
//!
//! As under Hudi's `LAZY` policy (`HoodieFailedWritesCleaningPolicy`), a write has failed only once its heartbeat
//! has expired.

use futures::future::try_join_all;
use futures::stream::TryStreamExt;

use super::instants::{self, PendingPaths};
use super::pending_instant::{HEARTBEAT_FOLDER, MARKER_FOLDER, heartbeat_path};
use super::table_files::{delete_all, put_once};
use crate::error::Result;
use crate::format::hudi::config::TableConfig;
use crate::format::hudi::file_group::FileName;
use crate::format::hudi::instant::{Action, Instant};
use crate::format::hudi::instant_reader;
use crate::format::hudi::level::partitions;
use crate::format::hudi::metadata::OWN_REQUEST;
use crate::format::hudi::timeline::Timeline;
use crate::io::{Entry, Io, path};

/// A writer is dead once its instant is this old and its heartbeat is too, or is missing.
pub const DEAD_AFTER_MS: i64 = 5 * 60_000;

/// The pending commits of other writers than the one whose instant is `own`.
fn other_pending_commits<'a>(timeline: &'a Timeline, own: &'a str) -> impl Iterator<Item = &'a Instant> {
    timeline.pending_writes().filter(move |write| write.time != own)
}

/// Whether a pending instant is one that deleting its files undoes, and that no engine means to go on with.
async fn may_roll_back(io: &Io, config: &TableConfig, write: &Instant) -> Result<bool> {
    let owns_its_logs = write.action == Action::DeltaCommit && config.has_completion_times();
    if write.action == Action::Commit || owns_its_logs {
        return Ok(true);
    }
    let Some(plan) = instant_reader::read_remaining(io, &[write]).await?.pop().flatten() else { return Ok(false) };
    // A clustering or a compaction that Spark has planned may wait for any time.
    Ok(plan.extra.contains_key(OWN_REQUEST) || (write.action == Action::Replace && plan.groups_replaced() == 0))
}

/// Whether any commit is pending besides that of the time `own`.
pub fn has_other_writers(timeline: &Timeline, own: &str) -> bool {
    other_pending_commits(timeline, own).next().is_some()
}

/// Each writer's heartbeat: a file that is named after its instant, and that it stores anew while it lives.
pub async fn list_heartbeats(io: &Io, config: &TableConfig) -> Result<Vec<Entry>> {
    Ok(io.list(&config.meta_path(HEARTBEAT_FOLDER), None).await?.unwrap_or_default().files)
}

/// Under the lock, before the instant `own` completes. Gives the dead writers' instants.
///
/// It also gives a heartbeat to each pending commit that has none, as one of Spark's has by default. Hudi
/// refuses to roll back an instant without one once a later commit exists, and every write of Spark's then
/// fails (`BaseRollbackActionExecutor.validateRollbackCommitSequence`).
pub async fn find_failed_writes(io: &Io, timeline: &Timeline, own: &str, heartbeats: &[Entry]) -> Result<Vec<Instant>> {
    let config = &timeline.config;
    // Our own heartbeat tells the store's time. This device's clock may be wrong.
    let store_ms = heartbeats.iter().map(|heartbeat| heartbeat.modified_ms).max().filter(|ms| *ms > 0);
    let limit_ms = store_ms.unwrap_or_else(|| io.now_ms()) - DEAD_AFTER_MS;

    let mut failed_writes = Vec::new();
    let mut lacking = Vec::new();
    for write in other_pending_commits(timeline, own) {
        let may_roll_back = may_roll_back(io, config, write).await?;
        if !may_roll_back && write.action != Action::DeltaCommit {
            continue;
        }
        let heartbeat = heartbeats.iter().find(|heartbeat| heartbeat.name() == write.time);
        if heartbeat.is_none() {
            lacking.push(heartbeat_path(config, &write.time));
        }
        let is_silent = heartbeat.is_none_or(|heartbeat| (1..=limit_ms).contains(&heartbeat.modified_ms));
        if may_roll_back && is_silent && instants::is_stored_by(io, config, write, limit_ms) {
            failed_writes.push(write.clone());
        }
    }
    try_join_all(lacking.iter().map(|path| put_once(io, path, Default::default()))).await?;
    Ok(failed_writes)
}

/// Under the lock. Takes away each dead writer's inflight file, without which it cannot commit.
pub async fn fence(io: &Io, config: &TableConfig, failed_writes: &[Instant]) -> Result<()> {
    for write in failed_writes {
        let PendingPaths { requested, inflight } = PendingPaths::new(config, write.action, &write.time);
        // The instant must stay pending for as long as it has files.
        if write.file.path != requested {
            io.put(&requested, Default::default()).await?;
        }
        io.delete(&inflight).await?;
    }
    Ok(())
}

/// Deletes the files of fenced instants, and then the instants.
pub async fn erase(io: &Io, config: &TableConfig, failed_writes: &[Instant]) -> Result<()> {
    let times: Vec<&str> = failed_writes.iter().map(|write| write.time.as_str()).collect();
    delete_files_of(io, config, &times).await?;
    let requested = |write: &Instant| PendingPaths::new(config, write.action, &write.time).requested;
    delete_all(io, failed_writes.iter().map(requested).collect()).await?;
    delete_all(io, times.iter().map(|time| heartbeat_path(config, time)).collect()).await
}

/// Deletes the data files of the instants of these times, and then their markers.
pub async fn delete_files_of(io: &Io, config: &TableConfig, times: &[&str]) -> Result<()> {
    let markers = config.meta_path(MARKER_FOLDER);
    let is_marker = |file: &Entry| {
        let time = path::relative(&markers, &file.path).and_then(|below| below.split('/').next());
        time.is_some_and(|time| times.contains(&time))
    };
    let is_data = |file: &Entry| FileName::parse(file.name()).is_some_and(|name| times.contains(&name.time));
    // The properties show where another table lies below this one.
    let is_relevant = |file: &Entry| is_marker(file) || is_data(file) || file.name() == "hoodie.properties";
    let found: Vec<Entry> =
        io.walk(&config.root).try_filter(|file| std::future::ready(is_relevant(file))).try_collect().await?;

    let mut data = Vec::new();
    for folder in partitions(io, &config.root, &found).await? {
        data.extend(folder.files.iter().map(|file| path::join(&path::join(&config.root, &folder.path), &file.name)));
    }
    delete_all(io, data).await?;
    delete_all(io, found.iter().filter(|file| is_marker(file)).map(|file| file.path.clone()).collect()).await
}
