//! The versions that the log still has, and the operation that made each.

use futures::stream::{self, StreamExt, TryStreamExt};
use futures::try_join;
use serde_json::Value as Json;

use super::actions::Detail;
use super::snapshot::DeltaSnapshot;
use super::timing;
use crate::err;
use crate::error::Result;
use crate::format::HistoryEntry;
use crate::io::Io;

const COMMITS_AHEAD: usize = 16;

/// Back to the oldest commit that is still there.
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
        timestamp: timing::time_of(snapshot, io, version, &commit).await?,
        operation: info["operation"].as_str().unwrap_or("UNKNOWN").to_owned(),
        summary: details.flatten().map(|(key, value)| (key.clone(), text(value))).chain(origin).collect(),
    }))
}
