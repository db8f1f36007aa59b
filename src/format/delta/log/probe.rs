//! Finds log files by asking for them, on hosts that cannot list. What it finds is cached.

use std::ops::Range;

use futures::future::try_join_all;
use futures::try_join;

use super::index::{IndexedCommit, LogIndex};
use super::last_checkpoint::LastCheckpoint;
use super::lines::LineParser;
use super::{Fingerprint, Log, LogFile, checkpoint};
use crate::bail;
use crate::error::{Context, Result};
use crate::format::delta::actions::Detail;
use crate::io::{Io, Object};

/// The log ends where this many commits in a row are missing. One alone may be damage.
const MISSES_AT_END: u64 = 2;

/// Covers the commits between two checkpoints at the usual interval, and the misses after them.
const WAVE: u64 = 12;
/// The most requests in flight.
const WIDEST_WAVE: u64 = 48;

/// Ends the search on a host that has a commit for every name.
const MAX_COMMITS: usize = 100_000;

/// Asks for commit 0 alone, which shows whether there is a table that has no checkpoint.
pub async fn first_commit(io: &Io, log: &Log) -> Result<LogIndex> {
    let mut index = LogIndex::default();
    find_commits(io, log, &mut index, 0..1).await?;
    Ok(index)
}

/// The commits after `version`. The first wave is small, as there are usually none.
pub async fn after(io: &Io, log: &Log, version: u64) -> Result<LogIndex> {
    let mut index = LogIndex::default();
    forwards(io, log, &mut index, version + 1, MISSES_AT_END).await?;
    Ok(index)
}

/// Adds to what [`first_commit`] gave, until `wanted` or the newest version can be loaded.
pub async fn index(
    io: &Io,
    log: &Log,
    mut index: LogIndex,
    hint: Option<&LastCheckpoint>,
    wanted: Option<u64>,
) -> Result<LogIndex> {
    let Some(hint) = hint else {
        if !index.is_empty() {
            forwards(io, log, &mut index, 1, WAVE).await?;
        }
        return Ok(index);
    };

    let checkpoint = async {
        // A large checkpoint is taken on trust, to be read by column later.
        if hint.bytes.is_some_and(|bytes| !checkpoint::is_small(io, bytes)) {
            return Ok(Some(hint.paths.iter().cloned().map(LogFile::unlisted).collect()));
        }
        let parts = try_join_all(hint.paths.iter().map(|path| find_checkpoint(io, log, path.clone()))).await?;
        Ok(parts.into_iter().collect::<Option<Vec<_>>>())
    };
    let (parts, ()) = try_join!(checkpoint, forwards(io, log, &mut index, hint.version, WAVE))?;

    let usable = parts.is_some() && wanted.is_none_or(|wanted| wanted >= hint.version);
    index.checkpoints.extend(parts.map(|parts| (hint.version, parts)));
    if !usable {
        let top = index.newest().unwrap_or(0).min(wanted.unwrap_or(u64::MAX));
        backwards(io, log, &mut index, top).await?;
    }
    Ok(index)
}

/// From `first` to the end of the log, in waves that grow from `wave` requests.
async fn forwards(io: &Io, log: &Log, index: &mut LogIndex, first: u64, mut wave: u64) -> Result<()> {
    let mut next = first;
    loop {
        find_commits(io, log, index, next..next + wave).await?;
        next += wave;
        if index.commits.range(next - MISSES_AT_END..).next().is_none() {
            return Ok(());
        }
        wave = (wave * 2).clamp(WAVE, WIDEST_WAVE);
    }
}

/// From `top` down to a classic checkpoint, to the first commit or to a gap.
async fn backwards(io: &Io, log: &Log, index: &mut LogIndex, top: u64) -> Result<()> {
    let mut end = top + 1;
    while end > 0 {
        let versions = end.saturating_sub(WAVE)..end;
        let checkpoints = try_join_all(versions.clone().map(|at| find_checkpoint(io, log, log.checkpoint_path(at))));
        let (checkpoints, ()) = try_join!(checkpoints, find_commits(io, log, index, versions.clone()))?;
        for (version, file) in versions.clone().zip(checkpoints) {
            if let Some(file) = file {
                index.checkpoints.insert(version, vec![file]);
            }
        }

        if versions.clone().any(|at| index.checkpoints.contains_key(&at) || !index.commits.contains_key(&at)) {
            break;
        }
        end = versions.start;
    }
    Ok(())
}

/// Asks for all of `versions` at once, and adds those that are there to the index.
async fn find_commits(io: &Io, log: &Log, index: &mut LogIndex, versions: Range<u64>) -> Result<()> {
    let find = async |version: u64| -> Result<_> {
        let path = log.commit_path(version);
        let Some(object) = io.find(&path).await? else { return Ok(None) };
        // Some hosts answer for any name, with a page of their own.
        LineParser::new(Detail::TableOnly).feed(&object.bytes, true).within(&path)?;
        let fingerprint = Fingerprint::of_content(&object.bytes);
        let file = cache(io, log, path, object);
        Ok(Some((version, IndexedCommit { file, fingerprint: Some(fingerprint) })))
    };

    let unknown = versions.filter(|version| !index.commits.contains_key(version));
    let found = try_join_all(unknown.map(find)).await?;
    index.commits.extend(found.into_iter().flatten());
    if index.commits.len() > MAX_COMMITS {
        bail!(Limit, "{} has more than {MAX_COMMITS} commits after its last checkpoint", log.folder());
    }
    Ok(())
}

/// `None` if the file is missing or empty.
async fn find_checkpoint(io: &Io, log: &Log, path: String) -> Result<Option<LogFile>> {
    let object = io.find(&path).await?.filter(|object| !object.bytes.is_empty());
    Ok(object.map(|object| cache(io, log, path, object)))
}

/// Caches a file that was found. Its size is left at zero, so that readers ask for it whole, and find it there.
fn cache(io: &Io, log: &Log, path: String, object: Object) -> LogFile {
    let modified_ms = object.modified_ms;
    log.remember(io, &path, 0, object);
    LogFile { modified_ms, ..LogFile::unlisted(path) }
}
