//! A table's record of its shallow clones, so that its vacuum keeps the files that they share.
//!
//! Delta has no place for this, so each clone has a file in `_lakelet/clones`, which other engines ignore.

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::format::{RefInfo, RefKind};
use crate::io::{Io, path};

/// Where the records are, below the root of the table that was cloned.
pub const FOLDER: &str = "_lakelet/clones";

/// What a clone needs of its source.
#[derive(Serialize, Deserialize)]
pub struct CloneRecord {
    /// The clone's root.
    pub location: String,
    /// The source's version that was cloned.
    pub version: u64,
    /// Paths below the source's root, or absolute ones for files that lie outside it.
    pub files: Vec<String>,
    /// Set by `dropRef`. The record stays until the next vacuum, as the log may no longer name these files.
    pub released: bool,
}

/// The paths of a table's records.
pub async fn record_paths(io: &Io, root: &str) -> Result<Vec<String>> {
    let listing = io.list(&path::join(root, FOLDER), None).await?.unwrap_or_default();
    let paths = listing.files.into_iter().map(|entry| entry.path);
    Ok(paths.filter(|path| path.ends_with(".json")).collect())
}

/// The record at `path`.
pub async fn read(io: &Io, path: &str) -> Result<CloneRecord> {
    serde_json::from_slice(&io.get(path).await?).within(path)
}

/// The clones that have not been dropped.
pub async fn refs(io: &Io, root: &str) -> Result<Vec<RefInfo>> {
    let mut refs = Vec::new();
    for path in record_paths(io, root).await? {
        let record = read(io, &path).await?;
        if !record.released {
            refs.push(RefInfo { name: record.location, kind: RefKind::Clone, version: record.version.to_string() });
        }
    }
    Ok(refs)
}
