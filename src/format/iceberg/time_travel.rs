//! Which snapshot was the head of a branch at a given time ("Point in Time Reads" in the specification).
//!
//! The dates are those that writers recorded. Where they show that a writer's clock was wrong, the store's times of
//! the manifest lists decide.

use std::collections::HashSet;
use std::ops::Range;

use super::metadata::paths::Paths;
use super::metadata::snapshot::{MAIN, Snapshot, SnapshotId, SnapshotLogEntry};
use super::metadata::table_metadata::TableMetadata;
use crate::bail;
use crate::error::Result;
use crate::io::Io;
use crate::model::Value;

/// The difference between clocks that Java's `TableMetadata` tolerates.
const SKEW_MS: i64 = 60_000;

/// The snapshot that was the head of `branch` at `ms`.
pub async fn snapshot_at(io: &Io, metadata: &TableMetadata, root: &str, branch: &str, ms: i64) -> Result<SnapshotId> {
    // Another branch has no log but its snapshots.
    if metadata.has_partial_history && branch != MAIN {
        return Err(metadata.history_too_long("find a time on a branch"));
    }
    let log = branch_log(metadata, branch);

    // How many entries there were by then. An entry is never earlier than the one before it, whatever its date.
    let mut reached = log.iter().take_while(|entry| entry.timestamp_ms <= ms).count();
    if let Some(doubtful) = doubtful_entries(&log, reached, ms) {
        let paths = Paths::of(root, metadata);
        reached = reached_by_store(io, metadata, &paths, &log, doubtful, ms).await?.unwrap_or(reached);
    }

    let time = Value::Timestamp(i128::from(ms) * 1_000_000);
    let Some(entry) = log[..reached].last() else {
        bail!(NotFound, "the table's history has no version at or before {time}");
    };
    if entry.timestamp_ms < ms
        && let Some(found) = metadata.snapshot(entry.snapshot_id)
        && let Some(next) = log.get(reached).and_then(|next| metadata.snapshot(next.snapshot_id))
        && has_gap(metadata, found, next)
    {
        bail!(NotFound, "the version that the table had at {time} may have expired");
    }
    Ok(entry.snapshot_id)
}

/// When each snapshot became the head, oldest first. `snapshot-log` covers `main` alone.
fn branch_log(metadata: &TableMetadata, branch: &str) -> Vec<SnapshotLogEntry> {
    if branch == MAIN {
        return metadata.snapshot_log.clone();
    }
    let oldest_first = metadata.ancestors(metadata.head(branch)).into_iter().rev();
    oldest_first
        .map(|snapshot| SnapshotLogEntry { timestamp_ms: snapshot.timestamp_ms, snapshot_id: snapshot.id })
        .collect()
}

/// The entries to search by the store's times, if the dates around `ms` cannot be trusted.
fn doubtful_entries(log: &[SnapshotLogEntry], reached: usize, ms: i64) -> Option<Range<usize>> {
    let date = |index: usize| log.get(index).map(|entry| entry.timestamp_ms);
    // A writer that finds the table ahead of its own clock dates its commit just after the one before.
    let is_out_of_step = |index: usize| {
        let before = index.checked_sub(1).and_then(date);
        before.zip(date(index)).is_some_and(|(before, this)| this <= before.saturating_add(1))
    };

    let last = reached.saturating_sub(1);
    if date(last) == Some(ms) {
        return None;
    }

    let is_next_too_late = date(reached).is_some_and(|next| next.saturating_sub(ms) > SKEW_MS)
        && (reached + 1..log.len()).any(is_out_of_step);
    let start = if is_out_of_step(last) { 0 } else { last };
    let end = if is_next_too_late { log.len() } else { reached };
    (end > start + 1).then_some(start..end)
}

/// How many entries had been stored by `ms`, by a binary search of the `unknown` ones. `None` where the store does not
/// tell, as in a copy made since.
async fn reached_by_store(
    io: &Io,
    metadata: &TableMetadata,
    paths: &Paths,
    log: &[SnapshotLogEntry],
    mut unknown: Range<usize>,
    ms: i64,
) -> Result<Option<usize>> {
    let first = unknown.start;
    while !unknown.is_empty() {
        let middle = unknown.start.midpoint(unknown.end);
        let entry = log[middle];

        // A rollback or a fast-forward stores no manifest list.
        let made_then =
            metadata.snapshot(entry.snapshot_id).filter(|snapshot| snapshot.timestamp_ms == entry.timestamp_ms);
        let stored_ms = match made_then.and_then(|snapshot| snapshot.manifest_list()) {
            Some(list) => io.find(&paths.resolve(&list)?).await?.and_then(|found| found.modified_ms),
            None => Some(entry.timestamp_ms),
        };

        match stored_ms.filter(|stored_ms| *stored_ms > 0) {
            Some(stored_ms) if stored_ms <= ms => unknown.start = middle + 1,
            Some(_) => unknown.end = middle,
            None => return Ok(None),
        }
    }
    Ok((unknown.start > first).then_some(unknown.start))
}

/// Whether a snapshot that has expired may have been the head between two neighbours in the log. Java clears the
/// log up to an expired snapshot, but pyiceberg takes out just that entry.
fn has_gap(metadata: &TableMetadata, found: &Snapshot, next: &Snapshot) -> bool {
    let ancestor_ids = |of: &Snapshot| -> HashSet<SnapshotId> {
        metadata.ancestors(Some(of.id)).iter().map(|snapshot| snapshot.id).collect()
    };
    if !ancestor_ids(found).is_disjoint(&ancestor_ids(next)) {
        return false;
    }

    // Format version 1 has no sequence numbers. Otherwise, every snapshot in between has taken one.
    let numbers = found.sequence_number.saturating_add(1)..next.sequence_number;
    let present = metadata.snapshots.iter().filter(|snapshot| numbers.contains(&snapshot.sequence_number)).count();
    next.sequence_number == 0 || (present as i64) < numbers.end.saturating_sub(numbers.start)
}
