//! Whether a commit is part of the table.
//!
//! Creating `N.json` wins version N, unless an earlier `N.json` has been cleaned up: then the name is
//! free again, and no reader will ever look at the new file. So a vacuum waits [`CLEANUP_DELAY_MS`]
//! before it deletes recent commits, and a writer that took longer than that checks the log.

use std::collections::HashSet;

use crate::error::{Context, Result};
use crate::format::delta::actions::{Action, Detail, FileAction};
use crate::format::delta::files;
use crate::format::delta::log::lines::LineParser;
use crate::format::delta::log::{Log, discover};
use crate::format::delta::snapshot::DeltaSnapshot;
use crate::io::Io;

/// The key in `commitInfo` of the id that we know our commit by.
pub const COMMIT_ID: &str = "txnId";

/// How long a vacuum waits before it deletes recent commits.
pub const CLEANUP_DELAY_MS: i64 = 1000;

/// Whether the log was cleaned up past `version`, so that a file of that name counts for nothing.
pub async fn is_cleaned(io: &Io, log: &Log, version: u64) -> Result<bool> {
    let Some(previous) = version.checked_sub(1) else { return Ok(false) };
    let Some(index) = discover::list_from(io, log, previous).await? else { return Ok(false) };
    let oldest_checkpoint = index.checkpoints.keys().next();
    Ok(!index.commits.contains_key(&previous) && oldest_checkpoint.is_some_and(|oldest| *oldest > version))
}

/// Whether the commit of `version` has this id. `None` if there is no such commit.
pub async fn is_ours(io: &Io, log: &Log, version: u64, commit_id: &str) -> Result<Option<bool>> {
    let path = log.commit_path(version);
    let Some(object) = io.find(&path).await? else { return Ok(None) };
    let actions = LineParser::new(Detail::TableOnly).feed(&object.bytes, true).within(&path)?;
    let has_our_id = |action: &Action| matches!(action, Action::CommitInfo(info) if info[COMMIT_ID] == commit_id);
    Ok(Some(actions.iter().any(has_our_id)))
}

/// Whether the snapshot has any of these data files.
pub async fn is_any_live(io: &Io, snapshot: &DeltaSnapshot, locations: &HashSet<String>) -> Result<bool> {
    let mut found = false;
    let mut look = |file: FileAction| {
        found |= locations.contains(&files::resolve(&snapshot.log.root, &file.path)?);
        Ok(())
    };
    snapshot.each_file(io, &mut look).await?;
    Ok(found)
}
