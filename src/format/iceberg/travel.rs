//! Which snapshot was the head of a branch at a given time ("Point in Time Reads" in the specification).
//!
//! The dates are those that writers recorded. Where they show that a writer's clock was wrong, the store's times of
//! the manifest lists decide.

use std::collections::HashSet;
use std::ops::Range;

use super::metadata::{Commit, MAIN, Metadata, SnapshotId};
use super::paths::Paths;
use crate::bail;
use crate::error::Result;
use crate::io::Io;
use crate::model::Value;

/// The difference between clocks that Java's `TableMetadata` tolerates.
const SKEW_MS: i64 = 60_000;

/// When each snapshot became the head, oldest first.
type Log = [(i64, SnapshotId)];

pub async fn snapshot_at(io: &Io, metadata: &Metadata, root: &str, branch: &str, ms: i64) -> Result<SnapshotId> {
    // The snapshot log covers `main` alone.
    let log = match branch {
        MAIN => metadata.snapshot_log.clone(),
        _ => metadata
            .lineage(metadata.head(branch))
            .iter()
            .rev()
            .map(|commit| (commit.timestamp_ms, commit.id))
            .collect(),
    };

    // An entry is never earlier than the one before it, whatever its date.
    let mut reached = log.iter().take_while(|(since, _)| *since <= ms).count();
    if let Some(doubtful) = doubtful_entries(&log, reached, ms) {
        let paths = Paths::of(root, metadata);
        reached = reached_by_store(io, metadata, &paths, &log, doubtful, ms).await?.unwrap_or(reached);
    }

    let time = Value::Timestamp(i128::from(ms) * 1_000_000);
    let Some(&(since, id)) = log[..reached].last() else {
        bail!(NotFound, "the table's history has no version at or before {time}");
    };
    let next = log.get(reached).and_then(|(_, next)| metadata.commit(*next));
    if since < ms && metadata.commit(id).zip(next).is_some_and(|(found, next)| has_gap(metadata, found, next)) {
        bail!(NotFound, "the version that the table had at {time} may have expired");
    }
    Ok(id)
}

/// The entries to search by the store's times, if the dates around `ms` cannot be trusted.
fn doubtful_entries(log: &Log, reached: usize, ms: i64) -> Option<Range<usize>> {
    let date = |index: usize| log.get(index).map(|(since, _)| *since);
    // A writer that finds the table ahead of its own clock dates its commit just after the one before.
    let is_out_of_step = |index: usize| {
        let before = index.checked_sub(1).and_then(date);
        before.zip(date(index)).is_some_and(|(before, since)| since <= before.saturating_add(1))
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

/// How many entries had been stored by `ms`. `None` where the store does not tell, as in a copy made since.
async fn reached_by_store(
    io: &Io,
    metadata: &Metadata,
    paths: &Paths,
    log: &Log,
    mut unknown: Range<usize>,
    ms: i64,
) -> Result<Option<usize>> {
    let first = unknown.start;
    while !unknown.is_empty() {
        let middle = unknown.start.midpoint(unknown.end);
        let (since, id) = log[middle];
        // A rollback or a fast-forward stores no manifest list.
        let list = metadata.commit(id).filter(|commit| commit.timestamp_ms == since).and_then(|it| it.manifest_list());
        let stored_ms = match list {
            Some(list) => io.find(&paths.resolve(&list)?).await?.and_then(|found| found.modified_ms),
            None => Some(since),
        };
        match stored_ms.filter(|stored_ms| *stored_ms > 0) {
            Some(stored_ms) if stored_ms <= ms => unknown.start = middle + 1,
            Some(_) => unknown.end = middle,
            None => return Ok(None),
        }
    }
    Ok(Some(unknown.start).filter(|reached| *reached > first))
}

/// Whether a snapshot that has expired may have been the head between two neighbours in the log. Java clears the
/// log up to an expired snapshot, but pyiceberg takes out just that entry.
fn has_gap(metadata: &Metadata, found: &Commit, next: &Commit) -> bool {
    let lineage = |of: &Commit| metadata.lineage(Some(of.id)).iter().map(|commit| commit.id).collect::<HashSet<_>>();
    if !lineage(found).is_disjoint(&lineage(next)) {
        return false;
    }
    // Version 1 has no sequence numbers. Otherwise, every snapshot in between has taken one.
    let numbers = found.sequence.saturating_add(1)..next.sequence;
    let present = metadata.commits.iter().filter(|commit| numbers.contains(&commit.sequence)).count();
    next.sequence == 0 || (present as i64) < numbers.end.saturating_sub(numbers.start)
}
