//! What the commits up to a version tell: the history, the version at a time, and applications' versions.

use std::rc::Rc;

use futures::try_join;

use super::archive::Reach;
use super::clock;
use super::instant::{Action, Instant};
use super::metadata::{self, APP_VERSION, MARK, Metadata, PARENT};
use super::recorded;
use super::timeline::Version;
use crate::bail;
use crate::error::Result;
use crate::format::{HistoryEntry, Properties};
use crate::io::Io;

const COMMITS_AT_ONCE: usize = 64;

pub struct History {
    /// Newest first.
    pub entries: Vec<HistoryEntry>,
    /// The version that the last entry was committed on, if we committed it.
    pub parent: Option<String>,
}

/// It ends at the oldest version that our vacuums have kept. An older one with a savepoint is left out
/// too, as a history with a gap would pass for a whole one.
pub async fn history(io: &Io, version: &Version, limit: usize) -> Result<History> {
    let version = version.with_archive(io, Reach { commits: limit, ..Reach::since("") }).await?;
    let commits: Vec<&Instant> = version.commits().iter().rev().take(limit).collect();
    let times = clock::commit_times(io, &version.timeline);
    let reading = async {
        let mut entries = Vec::new();
        let mut parents = Vec::new();
        for wave in commits.chunks(COMMITS_AT_ONCE) {
            for (commit, body) in wave.iter().zip(metadata::read_remaining(io, wave).await?) {
                // A vacuum has deleted it since the timeline was listed, and every older one before it.
                let Some(body) = body else { return Ok((entries, parents)) };
                entries.push(entry(commit, &body, times[version.count - 1 - entries.len()].ms));
                parents.push(body.extra.get(PARENT).map(|name| metadata::time_in(name).to_owned()));
            }
        }
        Ok((entries, parents))
    };
    let oldest = commits.last().map_or("", |commit| &commit.time);
    let ((mut entries, parents), expired) = try_join!(reading, version.timeline.expired_before(io, oldest))?;
    if entries.is_empty() && !commits.is_empty() {
        version.check_still_retained(io).await?;
    }
    entries.truncate(version.count.saturating_sub(expired).max(1));
    let parent = parents.into_iter().take(entries.len()).next_back().flatten().filter(|time| !time.is_empty());
    Ok(History { entries, parent })
}

fn entry(commit: &Instant, body: &Metadata, timestamp: i64) -> HistoryEntry {
    let total = |index: usize| body.written.iter().fold(0u64, |total, stat| total.saturating_add(stat.changes[index]));
    let counts = [
        ("filesWritten", body.written.len() as u64),
        ("fileGroupsReplaced", body.groups_replaced() as u64),
        ("numInserts", total(0)),
        ("numUpdateWrites", total(1)),
        ("numDeletes", total(2)),
    ];
    let mut summary: Properties = counts.iter().map(|(name, count)| ((*name).into(), count.to_string())).collect();
    summary.insert("action".into(), commit.action.name().into());
    let operation = if body.operation.is_empty() { "UNKNOWN" } else { &body.operation };
    HistoryEntry { version: commit.time.clone(), timestamp, operation: operation.to_owned(), summary }
}

/// The version that was the newest at a time.
pub async fn version_at(io: &Io, mut newest: Version, ms: i64) -> Result<Version> {
    let (version, next) = loop {
        let times = clock::commit_times(io, &newest.timeline);
        let version = newest.after(times.iter().take_while(|time| time.latest_ms <= ms).count());
        let next = times.get(version.count).copied();
        // Archiving leaves a commit with a savepoint behind, so the commits after that may be in the archive.
        let is_settled = |last: &Instant| last.archived.is_some() || last.time >= newest.timeline.start;
        if version.commits().last().is_some_and(is_settled) {
            break (version, next);
        }
        let longer = newest.with_archive(io, Reach { commits: newest.count * 4 + 1, ..Reach::since("") }).await?;
        if longer.count == newest.count {
            break (version, next);
        }
        newest = longer;
    };
    if next.is_some_and(|next| next.earliest_ms <= ms) {
        bail!(
            InvalidArgument,
            "this Hudi table's instants are in its writers' local time, and the version at that time depends on their \
             zone. Name it with the option hudi: {{ timelineZone }}"
        );
    }
    if version.count == 0 {
        bail!(NotFound, "the table has no version as old as that time, or that version has expired");
    }
    Ok(version)
}

/// The newest version that an application has recorded.
pub async fn app_version(io: &Io, version: &Version, app_id: &str) -> Result<Option<i64>> {
    let key = format!("{APP_VERSION}{app_id}");
    if app_id.starts_with(MARK) {
        return Ok(marks(io, version).await?.get(&key).and_then(|mark| mark.parse().ok()));
    }
    let greatest =
        |bodies: Vec<Rc<Metadata>>| bodies.iter().filter_map(|body| body.extra.get(&key)?.parse().ok()).max();

    let mut unread = version.commits();
    let mut wave = 1;
    while !unread.is_empty() {
        let (earlier, last) = unread.split_at(unread.len().saturating_sub(wave));
        if let Some(found) = greatest(metadata::read_all(io, &Vec::from_iter(last)).await?) {
            return Ok(Some(found));
        }
        unread = earlier;
        wave = (wave * 8).min(COMMITS_AT_ONCE);
    }

    // A clean of ours carries the versions of the commits that it drops.
    let version = version.with_archive(io, Reach::since("")).await?;
    let archived = version.commits().iter().filter(|commit| commit.archived.is_some());
    let holders: Vec<&Instant> = archived.chain(completed_cleans(&version)).collect();
    Ok(greatest(metadata::read_all(io, &holders).await?))
}

fn completed_cleans(version: &Version) -> impl Iterator<Item = &Instant> {
    version.timeline.of_action(Action::Clean).filter(|clean| clean.completed.is_some())
}

/// The engine's own marks, as entries of `extraMetadata`. Our commits carry them forward, so the search
/// goes further back than the last commit only where another engine made that.
pub async fn marks(io: &Io, version: &Version) -> Result<Properties> {
    let commits = match recorded::last_inventory(io, version).await? {
        Some(body) => vec![Some(body)],
        None => {
            let witnesses = recorded::witnesses(io, version).await?;
            recorded::read_intact(io, &completed_cleans(version).chain(&witnesses).collect::<Vec<_>>()).await?
        }
    };
    let is_mark = |key: &str| key.strip_prefix(APP_VERSION).is_some_and(|app_id| app_id.starts_with(MARK));
    let entries = commits.iter().flatten().flat_map(|body| &body.extra).filter(|(key, _)| is_mark(key));
    let mut marks = Properties::new();
    for (key, mark) in entries {
        marks.insert(key.clone(), mark.clone());
    }
    Ok(marks)
}
