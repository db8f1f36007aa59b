//! What the commits up to a version tell: the history, the version at a time, and applications' versions.

use std::rc::Rc;

use futures::try_join;

use super::archive::ArchiveRange;
use super::instant::{Action, Instant};
use super::metadata::{self, APP_VERSION, HAS_ALL_APPS, MARK, Metadata, PARENT, WriteStat};
use super::version::Version;
use super::{clock, committed_files, instant_reader, retention};
use crate::bail;
use crate::error::Result;
use crate::format::{CommitNote, HistoryEntry, Properties};
use crate::io::Io;

const COMMITS_AT_ONCE: usize = 64;

/// The last commits of a version.
pub struct History {
    /// Newest first.
    pub entries: Vec<HistoryEntry>,
    /// The version that the last entry was committed on, if we committed it.
    pub parent: Option<String>,
}

/// It ends at the oldest version that our vacuums have kept. An older one with a savepoint is left out
/// too, as a history with a gap would pass for a whole one.
pub async fn history(io: &Io, version: &Version, limit: usize) -> Result<History> {
    let version = version.with_archive(io, ArchiveRange { commits: limit, ..ArchiveRange::since("") }).await?;
    let commits: Vec<&Instant> = version.commits().iter().rev().take(limit).collect();
    let times = clock::commit_times(io, &version.timeline);

    let reading = async {
        let mut entries = Vec::new();
        let mut parents = Vec::new();
        for wave in commits.chunks(COMMITS_AT_ONCE) {
            for (commit, body) in wave.iter().zip(instant_reader::read_remaining(io, wave).await?) {
                // A vacuum has deleted it since the timeline was listed, and every older one before it.
                let Some(body) = body else { return Ok((entries, parents)) };
                let position = version.count - 1 - entries.len();
                entries.push(entry(commit, &body, times[position].ms));
                parents.push(body.extra.get(PARENT).map(|name| metadata::time_in(name).to_owned()));
            }
        }
        Ok((entries, parents))
    };
    let oldest = commits.last().map_or("", |commit| &commit.time);
    let ((mut entries, mut parents), expired) = try_join!(reading, version.timeline.expired_before(io, oldest))?;
    if entries.is_empty() && !commits.is_empty() {
        retention::check_still_retained(io, &version).await?;
    }

    let kept = version.count.saturating_sub(expired).max(1);
    entries.truncate(kept);
    parents.truncate(kept);
    let parent = parents.pop().flatten().filter(|time| !time.is_empty());
    Ok(History { entries, parent })
}

fn entry(commit: &Instant, body: &Metadata, timestamp: i64) -> HistoryEntry {
    let total = |count: fn(&WriteStat) -> u64| body.written.iter().map(count).fold(0, u64::saturating_add);
    let counts = [
        ("filesWritten", body.written.len() as u64),
        ("fileGroupsReplaced", body.groups_replaced() as u64),
        ("numInserts", total(|stat| stat.inserted)),
        ("numUpdateWrites", total(|stat| stat.updated)),
        ("numDeletes", total(|stat| stat.deleted)),
    ];
    let mut summary: Properties = counts.iter().map(|(name, count)| ((*name).into(), count.to_string())).collect();
    summary.insert("action".into(), commit.action.name().into());
    let note = CommitNote::take_from(&mut body.extra.clone());
    let operation = if body.operation.is_empty() { "UNKNOWN" } else { &body.operation };
    let entry = HistoryEntry::new(commit.time.clone(), timestamp, operation.to_owned(), summary);
    HistoryEntry { message: note.message, metadata: note.metadata, ..entry }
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
        let longer =
            newest.with_archive(io, ArchiveRange { commits: newest.count * 4 + 1, ..ArchiveRange::since("") }).await?;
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
    if let Some(body) = with_all_apps(io, version).await? {
        return Ok(body.extra.get(&key).and_then(|recorded| recorded.parse().ok()));
    }
    let greatest =
        |bodies: Vec<Rc<Metadata>>| bodies.iter().filter_map(|body| body.extra.get(&key)?.parse().ok()).max();

    let mut unread = version.commits();
    let mut wave = 1;
    while !unread.is_empty() {
        let (earlier, last) = unread.split_at(unread.len().saturating_sub(wave));
        if let Some(found) = greatest(instant_reader::read_all(io, &Vec::from_iter(last)).await?) {
            return Ok(Some(found));
        }
        unread = earlier;
        wave = (wave * 8).min(COMMITS_AT_ONCE);
    }

    // A clean of ours carries the versions of the commits that it drops.
    let version = version.with_archive(io, ArchiveRange::since("")).await?;
    let archived = version.commits().iter().filter(|commit| commit.archived.is_some());
    let holders: Vec<&Instant> = archived.chain(completed_cleans(&version)).collect();
    Ok(greatest(instant_reader::read_all(io, &holders).await?))
}

/// The body of a version's last commit, if that has the version of every application.
pub async fn with_all_apps(io: &Io, version: &Version) -> Result<Option<Rc<Metadata>>> {
    Ok(committed_files::last_inventory(io, version).await?.filter(|body| body.extra.contains_key(HAS_ALL_APPS)))
}

fn completed_cleans(version: &Version) -> impl Iterator<Item = &Instant> {
    version.timeline.of_action(Action::Clean).filter(|clean| clean.completed.is_some())
}

/// The engine's own marks, as entries of `extraMetadata`. Our commits carry them forward, so the search
/// goes further back than the last commit only where another engine made that.
pub async fn marks(io: &Io, version: &Version) -> Result<Properties> {
    let bodies = match committed_files::last_inventory(io, version).await? {
        Some(body) => vec![Some(body)],
        None => {
            let commits = committed_files::commits_to_check(io, version).await?;
            let holders: Vec<&Instant> = completed_cleans(version).chain(&commits).collect();
            instant_reader::read_intact(io, &holders).await?
        }
    };

    let mut marks = Properties::new();
    for body in bodies.iter().flatten() {
        for (key, mark) in &body.extra {
            if key.strip_prefix(APP_VERSION).is_some_and(|app_id| app_id.starts_with(MARK)) {
                marks.insert(key.clone(), mark.clone());
            }
        }
    }
    Ok(marks)
}
