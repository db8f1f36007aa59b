//! The files that make up one version: a checkpoint, and the commits after it.

use crate::io::Entry;

/// A commit, a part of a checkpoint or a sidecar.
#[derive(Clone)]
pub struct LogFile {
    pub path: String,
    /// Zero if it is not known.
    pub size: u64,
    /// By the store's clock, if that is known.
    pub modified_ms: Option<i64>,
}

impl LogFile {
    /// A file as a listing shows it.
    pub fn listed(entry: &Entry) -> LogFile {
        LogFile {
            path: entry.path.clone(),
            size: entry.size,
            modified_ms: Some(entry.modified_ms).filter(|ms| *ms > 0),
        }
    }

    /// A file of which only the name is known.
    pub fn unlisted(path: String) -> LogFile {
        LogFile { path, size: 0, modified_ms: None }
    }
}

/// A complete checkpoint. Its sidecars are not among its parts.
#[derive(Clone)]
pub struct Checkpoint {
    pub version: u64,
    pub parts: Vec<LogFile>,
}

/// Tells a commit from that of another table which has since taken this one's place.
#[derive(Clone, Copy, PartialEq)]
pub enum Fingerprint {
    /// What a listing said of the file.
    Listed { size: u64, modified_ms: i64 },
    /// The CRC-32 of its bytes, for a commit that we wrote or probed.
    Content(u32),
}

impl Fingerprint {
    /// For a commit whose bytes are at hand.
    pub fn of_content(bytes: &[u8]) -> Fingerprint {
        Fingerprint::Content(crc32fast::hash(bytes))
    }
}

/// The files that make up one version.
#[derive(Clone, Default)]
pub struct LogSegment {
    pub version: u64,
    pub checkpoint: Option<Checkpoint>,
    /// Every commit after the checkpoint, oldest first.
    pub commits: Vec<LogFile>,
    /// Of the commit of `version`.
    pub fingerprint: Option<Fingerprint>,
}

impl LogSegment {
    /// The commit of `version`, if it comes after the checkpoint.
    pub fn commit(&self, version: u64) -> Option<&LogFile> {
        let from_end = usize::try_from(self.version.checked_sub(version)?).ok()?;
        self.commits.iter().rev().nth(from_end)
    }
}
