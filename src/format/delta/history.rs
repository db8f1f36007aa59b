//! The versions that the log still has, and the operation that made each.

use futures::stream::{self, StreamExt, TryStreamExt};
use futures::try_join;
use serde_json::Value as Json;

use super::actions::Detail;
use super::snapshot::DeltaSnapshot;
use super::timing;
use crate::bail;
use crate::error::Result;
use crate::format::{HistoryEntry, Properties};
use crate::io::Io;

/// Commits that are fetched at once.
const COMMITS_AHEAD: usize = 16;

/// At most `limit` commits, from the snapshot's back to the oldest that is still there.
pub async fn entries(snapshot: &DeltaSnapshot, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
    let first = (snapshot.version + 1).saturating_sub(limit as u64);
    let (oldest, mut entries) = try_join!(snapshot.oldest_commit_from(io, first), read_back(snapshot, io, limit))?;
    entries.truncate((snapshot.version + 1).saturating_sub(oldest) as usize);
    Ok(entries)
}

/// This may give commits that are gone, from the cache.
async fn read_back(snapshot: &DeltaSnapshot, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
    let versions = stream::iter((0..=snapshot.version).rev().take(limit));
    let mut found = versions.map(|version| entry(snapshot, io, version)).buffered(COMMITS_AHEAD);
    let mut entries = Vec::new();
    let mut held = io.reservation("the table's history");
    while let Some(Some(entry)) = found.try_next().await? {
        let texts = entry.summary.iter().chain(&entry.metadata).map(|(key, value)| 32 + key.len() + value.len());
        held.grow(128 + texts.sum::<usize>() + entry.message.as_ref().map_or(0, String::len))?;
        entries.push(entry);
    }
    Ok(entries)
}

/// `None` if the commit has been cleaned up.
async fn entry(snapshot: &DeltaSnapshot, io: &Io, version: u64) -> Result<Option<HistoryEntry>> {
    let Some(commit) = snapshot.commit(io, version, Detail::TableOnly).await? else {
        // The snapshot cannot do without the commits after its checkpoint.
        if snapshot.segment().commit(version).is_some() {
            bail!(NotFound, "{} does not exist", snapshot.log.commit_path(version));
        }
        return Ok(None);
    };

    let info = commit.info();
    let timestamp = timing::time_of(snapshot, io, version, &commit).await?;
    let operation = info["operation"].as_str().unwrap_or("UNKNOWN").to_owned();
    let entry = HistoryEntry::new(version.to_string(), timestamp, operation, summary_of(info));
    // Delta has a place of its own for a message.
    Ok(Some(HistoryEntry { message: info["userMetadata"].as_str().map(String::from), ..entry }))
}

/// A `commitInfo` may hold any JSON (PROTOCOL.md, Commit Provenance Information). These keys are Spark's.
fn summary_of(info: &Json) -> Properties {
    let mut summary = Properties::new();
    for group in ["operationParameters", "operationMetrics"] {
        for (key, value) in info[group].as_object().into_iter().flatten() {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            summary.insert(key.clone(), text);
        }
    }
    for key in ["engineInfo", "userMetadata"] {
        if let Some(text) = info[key].as_str() {
            summary.insert(key.to_owned(), text.to_owned());
        }
    }
    summary
}
