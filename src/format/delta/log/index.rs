//! What is known to be in the log, and the choice of files for a version.
//!
//! A version is never given unless every commit after its checkpoint is there. A gap is an error, and so is a file
//! that shows a newer version than the commits do: falling back to an older version would give stale rows.

use std::collections::BTreeMap;

use super::{Checkpoint, Fingerprint, LAST_CHECKPOINT, Log, LogFile, LogSegment};
use crate::error::{Error, Result};
use crate::io::{Entry, path};
use crate::{bail, err};

/// What a file in `_delta_log` is (PROTOCOL.md, File Types and Checkpoint Naming Scheme).
pub enum FileKind {
    /// `N.json`.
    Commit,
    /// A classic checkpoint, or one named by a UUID.
    Checkpoint,
    /// One file of a multi-part checkpoint. Parts count from 1.
    Part { part: u64, parts: u64 },
    /// A version checksum or a log compaction. We do not read these, but they show that `last` was committed.
    Auxiliary { last: u64 },
}

/// A number that is padded with zeros to exactly `width` digits.
fn number(digits: &str, width: usize) -> Option<u64> {
    let plain = digits.len() == width && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse::<i64>().ok().filter(|_| plain).map(i64::unsigned_abs)
}

/// The version that a file's name starts with, and what the file is.
pub fn classify(name: &str) -> Option<(u64, FileKind)> {
    let parts: Vec<&str> = name.splitn(6, '.').collect();
    let version = number(parts.first()?, 20)?;
    let kind = match parts[1..] {
        ["json"] => FileKind::Commit,
        ["crc"] => FileKind::Auxiliary { last: version },
        [last, "compacted", "json"] => FileKind::Auxiliary { last: number(last, 20)? },
        ["checkpoint", "parquet"] => FileKind::Checkpoint,
        ["checkpoint", uuid, "json" | "parquet"] if uuid.len() == 36 => FileKind::Checkpoint,
        ["checkpoint", part, parts, "parquet"] => FileKind::Part { part: number(part, 10)?, parts: number(parts, 10)? },
        _ => return None,
    };
    Some((version, kind))
}

/// A commit that was listed or probed.
pub struct IndexedCommit {
    pub file: LogFile,
    /// `None` if the commit is known only from a version that was loaded earlier.
    pub fingerprint: Option<Fingerprint>,
}

/// A file that shows that a version was committed.
struct Evidence {
    version: u64,
    path: String,
}

/// The files of a log, or of a stretch of it, by version.
#[derive(Default)]
pub struct LogIndex {
    pub commits: BTreeMap<u64, IndexedCommit>,
    /// The parts of each checkpoint that is complete.
    pub checkpoints: BTreeMap<u64, Vec<LogFile>>,
    /// For a checkpoint that cannot be used, a file of it that is empty or missing.
    broken: BTreeMap<u64, String>,
    /// The highest version that any file gives evidence of.
    highest: Option<Evidence>,
}

impl LogIndex {
    /// Entries that are not files of this log are ignored.
    pub fn of_listing(log: &Log, entries: &[Entry]) -> LogIndex {
        let folder = log.folder();
        let mut index = LogIndex::default();
        // By version and number of parts, as writers may have split one version in different ways.
        let mut multipart: BTreeMap<(u64, u64), BTreeMap<u64, LogFile>> = BTreeMap::new();

        for entry in entries.iter().filter(|entry| path::parent(&entry.path) == folder) {
            let Some((version, kind)) = classify(entry.name()) else { continue };
            let committed = if let FileKind::Auxiliary { last } = kind { last } else { version };
            index.note_evidence(committed, &entry.path);

            let file = LogFile::listed(entry);
            match kind {
                FileKind::Commit => {
                    let fingerprint = Some(Fingerprint::Listed { size: entry.size, modified_ms: entry.modified_ms });
                    index.commits.insert(version, IndexedCommit { file, fingerprint });
                }
                FileKind::Auxiliary { .. } => {}
                FileKind::Checkpoint | FileKind::Part { .. } if entry.size == 0 => {
                    index.broken.insert(version, file.path);
                }
                FileKind::Checkpoint => {
                    index.checkpoints.insert(version, vec![file]);
                }
                FileKind::Part { part, parts } => {
                    multipart.entry((version, parts)).or_default().insert(part, file);
                }
            }
        }

        for ((version, count), parts) in multipart {
            index.add_multipart(log, version, count, parts);
        }
        index
    }

    /// A checkpoint that lacks a part must be ignored (PROTOCOL.md, Multi-part checkpoint).
    fn add_multipart(&mut self, log: &Log, version: u64, count: u64, mut parts: BTreeMap<u64, LogFile>) {
        parts.retain(|part, _| (1..=count).contains(part));
        if let Some(missing) = (1..=count.max(1)).find(|part| !parts.contains_key(part)) {
            self.broken.insert(version, log.part_path(version, missing, count));
        } else {
            self.checkpoints.entry(version).or_insert_with(|| parts.into_values().collect());
        }
    }

    fn note_evidence(&mut self, version: u64, path: &str) {
        if self.highest.as_ref().is_none_or(|highest| version > highest.version) {
            self.highest = Some(Evidence { version, path: path.to_owned() });
        }
    }

    /// Takes in what `_last_checkpoint` says.
    pub fn expect_checkpoint(&mut self, log: &Log, version: u64, path: &str) {
        self.note_evidence(version, &log.path(LAST_CHECKPOINT));
        if !self.checkpoints.contains_key(&version) {
            self.broken.entry(version).or_insert_with(|| path.to_owned());
        }
    }

    /// Adds the files of a version that was loaded earlier.
    pub fn include(&mut self, known: &LogSegment) {
        for (version, file) in (0..=known.version).rev().zip(known.commits.iter().rev()) {
            self.commits.entry(version).or_insert_with(|| IndexedCommit { file: file.clone(), fingerprint: None });
        }
        if let Some(checkpoint) = &known.checkpoint {
            self.checkpoints.entry(checkpoint.version).or_insert_with(|| checkpoint.parts.clone());
        }
    }

    /// Whether there is no sign of a log at all.
    pub fn is_empty(&self) -> bool {
        self.highest.is_none() && self.newest().is_none()
    }

    /// The highest version that has a commit or a complete checkpoint.
    pub fn newest(&self) -> Option<u64> {
        self.commits.keys().next_back().max(self.checkpoints.keys().next_back()).copied()
    }

    /// Whether a checkpoint or the first commit gives a start for `version`, or for the newest.
    pub fn has_start(&self, version: Option<u64>) -> bool {
        self.commits.contains_key(&0) || self.checkpoints.range(..=version.unwrap_or(u64::MAX)).next().is_some()
    }

    /// The files of `wanted`, or of the newest version: the last checkpoint up to it, and every commit after that.
    pub fn segment(&self, log: &Log, wanted: Option<u64>) -> Result<LogSegment> {
        let evident = self.highest.as_ref().map(|highest| highest.version);
        let newest = self.newest().max(evident).unwrap_or(0);
        let version = wanted.unwrap_or(newest);
        if version > newest {
            bail!(NotFound, "the table has no version {version}; its newest is {newest}");
        }

        let checkpoint = self.checkpoints.range(..=version).next_back();
        let checkpoint = checkpoint.map(|(version, parts)| Checkpoint { version: *version, parts: parts.clone() });
        let first = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.version + 1);

        let mut commits = Vec::new();
        for at in first..=version {
            match self.commits.get(&at) {
                Some(commit) => commits.push(commit.file.clone()),
                None if wanted.is_some() && self.was_cleaned(at, version) => {
                    bail!(NotFound, "version {version} has expired: {} has been cleaned up", log.commit_path(at))
                }
                None => return Err(self.gap_error(log, at, version)),
            }
        }

        Ok(LogSegment { version, checkpoint, commits, fingerprint: self.fingerprint(version) })
    }

    /// The fingerprint of the commit of `version`, if that was seen.
    pub fn fingerprint(&self, version: u64) -> Option<Fingerprint> {
        self.commits.get(&version)?.fingerprint
    }

    /// Whether a clean-up explains a missing commit. It deletes all commits before some checkpoint (PROTOCOL.md,
    /// Metadata Cleanup).
    fn was_cleaned(&self, missing: u64, version: u64) -> bool {
        self.commits.range(..missing).next().is_none()
            && self.checkpoints.range(version..).next().is_some()
            && self.broken.range(missing..=version).next().is_none()
    }

    fn gap_error(&self, log: &Log, missing: u64, version: u64) -> Error {
        let mut message = format!("{} is missing from the log", log.commit_path(missing));
        if let Some(highest) = &self.highest
            && Some(missing) > self.newest()
        {
            message += &format!(", though {} shows that version {} was committed", highest.path, highest.version);
        }
        if let Some((_, path)) = self.broken.range(missing..=version).next_back() {
            message += &format!(", and the checkpoint file {path} is empty or missing");
        }
        err!(Corrupt, "{message}")
    }
}
