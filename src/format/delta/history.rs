//! When each version was committed, and by what operation.

use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::actions::Detail;
use super::snapshot::DeltaSnapshot;
use crate::err;
use crate::error::Result;
use crate::format::HistoryEntry;
use crate::io::Io;

const COMMITS_AHEAD: usize = 16;

/// Back to the oldest commit that is still there.
pub async fn entries(snapshot: &DeltaSnapshot, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
    let versions = stream::iter((0..=snapshot.version).rev().take(limit));
    let mut found = versions.map(|version| entry(snapshot, io, version)).buffered(COMMITS_AHEAD);
    let (mut entries, mut held) = (Vec::new(), io.reservation("the table's history"));
    while let Some(Some(entry)) = found.try_next().await? {
        held.grow(128 + entry.summary.iter().map(|(key, value)| 32 + key.len() + value.len()).sum::<usize>())?;
        entries.push(entry);
    }
    Ok(entries)
}

async fn entry(snapshot: &DeltaSnapshot, io: &Io, version: u64) -> Result<Option<HistoryEntry>> {
    let Some(commit) = snapshot.commit(io, version, Detail::TableOnly).await? else {
        let needed = snapshot.segment().commit(version).is_some();
        return if needed {
            Err(err!(NotFound, "{} does not exist", snapshot.log.commit_path(version)))
        } else {
            Ok(None)
        };
    };
    let info = commit.info();
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), String::from);
    let details = ["operationParameters", "operationMetrics"].into_iter().filter_map(|key| info[key].as_object());
    let origin =
        ["engineInfo", "userMetadata"].into_iter().filter_map(|key| Some((key.into(), info[key].as_str()?.into())));
    Ok(Some(HistoryEntry {
        version: version.to_string(),
        timestamp: commit.timestamp_ms(),
        operation: info["operation"].as_str().unwrap_or("UNKNOWN").to_owned(),
        summary: details.flatten().map(|(key, value)| (key.clone(), text(value))).chain(origin).collect(),
    }))
}

/// The newest version up to the snapshot's that was committed at or before `ms`, by bisection.
pub async fn version_at(snapshot: &DeltaSnapshot, io: &Io, ms: i64) -> Result<Option<u64>> {
    if snapshot.timestamp_ms.is_some_and(|newest| newest <= ms) {
        return Ok(Some(snapshot.version));
    }
    let (mut candidates, mut best) = (0..snapshot.version + 1, None);
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        match snapshot.commit(io, middle, Detail::TableOnly).await? {
            Some(commit) if commit.timestamp_ms() > ms => candidates.end = middle,
            // Nothing before a missing commit can be the answer.
            commit => (candidates.start, best) = (middle + 1, commit.map(|_| middle)),
        }
    }
    Ok(best)
}
