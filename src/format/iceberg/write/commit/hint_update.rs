//! Moves `version-hint.text` after a commit by path.
//!
//! Writers advance the hint before they delete old metadata files. So a hint that has not changed since a
//! version was the newest proves that the name of the next version has not been used and freed again.

use crate::error::Result;
use crate::format::iceberg::locate::version_hint::{self, HINT, LAST_SEEN, Seen, VersionHint};
use crate::io::{Condition, Io, Written, path};

/// Conditional writes of the hint that may be refused before it is written without a condition.
const SWAPS: usize = 2;

/// Whether the folder has a hint. It asks the store only if none has been seen.
pub async fn exists(io: &Io, folder: &str) -> Result<bool> {
    let was_seen = io.cached::<Seen>(LAST_SEEN).is_some_and(|seen| seen.hint != VersionHint::Missing);
    Ok(was_seen || version_hint::read(io, folder).await? != VersionHint::Missing)
}

/// Moves the hint up to `version` if it is still as it was last seen, and tells whether it was.
/// `None` if that cannot be asked of the store.
pub async fn swap(io: &Io, folder: &str, version: u64) -> Option<bool> {
    let seen = io.cached::<Seen>(LAST_SEEN)?;
    if seen.hint.version()? >= version {
        return Some(false);
    }

    let unchanged = Condition::Unchanged(seen.tag.clone()?);
    match io.put_if(&path::join(folder, HINT), version.to_string().into(), unchanged).await.ok()? {
        Written::Done(tag) => {
            version_hint::note_seen(io, VersionHint::Version(version), tag);
            Some(true)
        }
        Written::Refused { .. } | Written::Unknown(_) => Some(false),
    }
}

/// Makes the hint name `version` or a later one. Where the store compares tags, it never moves back.
pub async fn advance(io: &Io, folder: &str, version: u64) -> Result<()> {
    let is_reached = || io.cached::<Seen>(LAST_SEEN).is_some_and(|seen| seen.hint.version() >= Some(version));
    for _ in 0..SWAPS {
        if is_reached() || swap(io, folder, version).await != Some(false) {
            break;
        }
        version_hint::read(io, folder).await?;
    }
    if is_reached() { Ok(()) } else { overwrite(io, folder, version).await }
}

/// Makes the hint name `version`, whatever it names now.
pub async fn overwrite(io: &Io, folder: &str, version: u64) -> Result<()> {
    io.put(&path::join(folder, HINT), version.to_string().into()).await?;
    version_hint::note_seen(io, VersionHint::Version(version), None);
    Ok(())
}
