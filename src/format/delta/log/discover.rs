//! Finds the files of a version by listing the log, or by probing where the store cannot list.

use futures::try_join;

use super::index::LogIndex;
use super::last_checkpoint::LastCheckpoint;
use super::{Fingerprint, LAST_CHECKPOINT, Log, LogFile, LogSegment, probe};
use crate::error::{Code, Result};
use crate::io::Io;

/// Checkpoints are seldom further apart than this.
const CHECKPOINT_SEARCH: u64 = 200;

/// The files from `version` on. `None` if the store cannot list.
pub async fn list_from(io: &Io, log: &Log, version: u64) -> Result<Option<LogIndex>> {
    let after = format!("{version:020}");
    let listing = io.list(&log.folder(), Some(after.as_str()).filter(|_| version > 0)).await?;
    Ok(listing.map(|listing| LogIndex::of_listing(log, &listing.files)))
}

/// The files of `wanted`, or of the newest version. `None` if there is no log.
pub async fn segment(io: &Io, log: &Log, wanted: Option<u64>) -> Result<Option<LogSegment>> {
    let mut may_look_again = true;
    loop {
        let index = index(io, log, wanted).await?;
        if index.is_empty() {
            return Ok(None);
        }
        match index.segment(log, wanted) {
            // Neither a listing nor a round of probes is atomic, so a writer at work can show as a gap.
            Err(error) if error.code() == Code::Corrupt && may_look_again => may_look_again = false,
            segment => return segment.map(Some),
        }
    }
}

/// Enough of the log to load `wanted`, or the newest version.
async fn index(io: &Io, log: &Log, wanted: Option<u64>) -> Result<LogIndex> {
    // Most logs fit one page, so the listing does not wait for the hint.
    let first_look = async {
        match io.list_page(&log.folder(), None).await? {
            Some(page) => Ok((Some(page), LogIndex::default())),
            None => Ok((None, probe::first_commit(io, log).await?)),
        }
    };
    let hint_path = log.path(LAST_CHECKPOINT);
    let (hint, (page, probed)) = try_join!(io.find(&hint_path), first_look)?;
    let hint = hint.and_then(|object| LastCheckpoint::parse(log, &object.bytes));

    let mut index = match page {
        Some(page) if page.complete => LogIndex::of_listing(log, &page.files),
        Some(_) => list_enough(io, log, hint.as_ref(), wanted).await?,
        None => probe::index(io, log, probed, hint.as_ref(), wanted).await?,
    };
    if let Some(hint) = hint {
        index.expect_checkpoint(log, hint.version, &hint.paths[0]);
    }
    Ok(index)
}

/// For a log of several pages: lists from where a checkpoint is likely to be, and from the start if none is there.
async fn list_enough(io: &Io, log: &Log, hint: Option<&LastCheckpoint>, wanted: Option<u64>) -> Result<LogIndex> {
    let hinted = hint.map(|hint| hint.version).filter(|version| wanted.is_none_or(|wanted| *version <= wanted));
    let start = hinted.or(wanted.map(|wanted| wanted.saturating_sub(CHECKPOINT_SEARCH))).unwrap_or(0);

    let index = list_from(io, log, start).await?.unwrap_or_default();
    if start == 0 || index.has_start(wanted) {
        return Ok(index);
    }
    Ok(list_from(io, log, 0).await?.unwrap_or_default())
}

/// What the log has gained since a known version.
pub struct Advance {
    /// The files of the newest version.
    pub segment: LogSegment,
    /// The commits after the known version, oldest first.
    pub commits: Vec<LogFile>,
}

/// The newest version, by looking only at what follows `known`. `None` if the log no longer continues
/// `known`: it was cleaned up, damaged or replaced.
pub async fn advance(io: &Io, log: &Log, known: &LogSegment) -> Result<Option<Advance>> {
    let own_path = log.commit_path(known.version);
    let content = async {
        let Some(Fingerprint::Content(_)) = known.fingerprint else { return Ok(None) };
        Ok(io.find(&own_path).await?.map(|object| Fingerprint::of_content(&object.bytes)))
    };
    let later = async {
        match list_from(io, log, known.version).await? {
            Some(index) => Ok(index),
            None => probe::after(io, log, known.version).await,
        }
    };
    let (content, mut index) = try_join!(content, later)?;

    // The known commit must still be the same file.
    let seen = content.or(index.fingerprint(known.version));
    if seen.is_none() || seen != known.fingerprint {
        return Ok(None);
    }

    index.include(known);
    let Ok(mut segment) = index.segment(log, None) else { return Ok(None) };
    if segment.version == known.version {
        segment.fingerprint = segment.fingerprint.or(seen);
    }

    let commit = |version| index.commits.get(&version).map(|commit| commit.file.clone());
    let commits: Option<Vec<LogFile>> = (known.version + 1..=segment.version).map(commit).collect();
    Ok(commits.map(|commits| Advance { segment, commits }))
}
