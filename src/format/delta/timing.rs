//! When a version was committed.
//!
//! The protocol (In-Commit Timestamps) takes a commit's in-commit timestamp, and without one the time of its
//! file. We add two things. A file's time is coarse, so the time that the writer recorded counts where the two
//! agree. And copying a table gives its files new times, so there only the recorded time means anything.

use futures::future::try_join_all;

use super::actions::Detail;
use super::log::commits::Commit;
use super::log::index::LogIndex;
use super::log::{LogFile, Provenance};
use super::snapshot::DeltaSnapshot;
use crate::error::Result;
use crate::io::Io;

/// A commit's file may be this much younger than the time in it, with both clocks right.
const UPLOAD_MS: i64 = 2000;

/// How many commits before a likely answer are checked for a later time.
const LOOK_BACK: u64 = 8;

/// The time of `commit`, which is that of `version`.
pub async fn time_of(snapshot: &DeltaSnapshot, io: &Io, version: u64, commit: &Commit) -> Result<i64> {
    if let Some(in_commit_ms) = commit.info()["inCommitTimestamp"].as_i64() {
        return Ok(in_commit_ms);
    }

    let stored_ms = stored_time_of(snapshot, io, version, commit).await?;
    let recorded_ms = commit.timestamp_ms(stored_ms);
    let Some(stored_ms) = stored_ms.filter(|stored_ms| is_much_later(*stored_ms, recorded_ms)) else {
        return Ok(recorded_ms);
    };

    // Either the file is a copy, or its writer's clock was behind.
    Ok(match provenance(snapshot, io).await? {
        Provenance::Copied { at_ms } if recorded_ms < at_ms => recorded_ms,
        _ => stored_ms,
    })
}

/// The time of the commit's file, where that matters and can be had.
pub async fn stored_time_of(snapshot: &DeltaSnapshot, io: &Io, version: u64, commit: &Commit) -> Result<Option<i64>> {
    match commit.modified_ms {
        None if commit.info()["inCommitTimestamp"].as_i64().is_none() => {
            snapshot.log.time_of_own_commit(io, version).await
        }
        known => Ok(known),
    }
}

/// Whether a file is younger than an upload explains.
fn is_much_later(stored_ms: i64, recorded_ms: i64) -> bool {
    stored_ms.saturating_sub(recorded_ms) > UPLOAD_MS
}

/// A copy of a table is a copy of its oldest commit too, so that commit tells.
async fn provenance(snapshot: &DeltaSnapshot, io: &Io) -> Result<Provenance> {
    let log = &snapshot.log;
    if let Some(known) = log.provenance.get() {
        return Ok(known);
    }

    let mut oldest = LogFile::unlisted(log.commit_path(0));
    if let Some(page) = io.list_page(&log.folder(), None).await?
        && let Some((_, listed)) = LogIndex::of_listing(log, &page.files).commits.pop_first()
    {
        oldest = listed.file;
    }

    let commit = Commit::read(io, log, oldest, Detail::TableOnly).await?.unwrap_or_default();
    let found = match commit.modified_ms {
        Some(at_ms) if is_much_later(at_ms, commit.timestamp_ms(None)) => Provenance::Copied { at_ms },
        Some(_) => Provenance::Original,
        // Tables are not written where nothing can be listed.
        None => Provenance::Copied { at_ms: i64::MAX },
    };
    log.provenance.set(Some(found));
    Ok(found)
}

/// `None` if the commit has been cleaned up.
async fn time_of_version(snapshot: &DeltaSnapshot, io: &Io, version: u64) -> Result<Option<i64>> {
    match snapshot.commit(io, version, Detail::TableOnly).await? {
        Some(commit) => time_of(snapshot, io, version, &commit).await.map(Some),
        None => Ok(None),
    }
}

/// The newest version up to the snapshot's that was committed at or before `ms`.
pub async fn version_at(snapshot: &DeltaSnapshot, io: &Io, ms: i64) -> Result<Option<u64>> {
    let mut last = Some(snapshot.version);
    while let Some(end) = last {
        let Some(found) = bisect(snapshot, io, ms, end).await? else { break };
        // Recorded times need not rise, but no version was current before an earlier one.
        let earlier = found.saturating_sub(LOOK_BACK)..found;
        let times = try_join_all(earlier.clone().map(|version| time_of_version(snapshot, io, version))).await?;
        match earlier.zip(times).find(|(_, time)| time.is_some_and(|time| time > ms)) {
            Some((too_late, _)) => last = too_late.checked_sub(1),
            None => return Ok(Some(found)),
        }
    }
    Ok(None)
}

/// The last version up to `last` whose time is at or before `ms`, if times rise with versions.
async fn bisect(snapshot: &DeltaSnapshot, io: &Io, ms: i64, last: u64) -> Result<Option<u64>> {
    let mut candidates = 0..last + 1;
    let mut best = None;
    // Most questions are about a recent time.
    let mut version = last;
    while !candidates.is_empty() {
        match time_of_version(snapshot, io, version).await? {
            Some(time) if time > ms => candidates.end = version,
            // Nothing before a missing commit can be the answer.
            time => {
                candidates.start = version + 1;
                best = time.map(|_| version);
            }
        }
        version = candidates.start.midpoint(candidates.end);
    }
    Ok(best)
}
