//! What is known to be in the log, and the choice of files for a version.

use std::collections::BTreeMap;

use super::{Checkpoint, Fingerprint, HINT, Log, LogFile, Segment};
use crate::error::{Error, Result};
use crate::io::{Entry, path};
use crate::{bail, err};

pub enum Kind {
    Commit,
    /// A classic checkpoint, or one named by a UUID.
    Checkpoint,
    Part {
        part: u64,
        parts: u64,
    },
    /// A checksum or a log compaction. We do without them, but they show that a version was committed.
    Witness {
        last: u64,
    },
}

fn number(digits: &str, width: usize) -> Option<u64> {
    let plain = digits.len() == width && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse::<i64>().ok().filter(|_| plain).map(i64::unsigned_abs)
}

/// The version that a file's name starts with, and what the file is.
pub fn classify(name: &str) -> Option<(u64, Kind)> {
    let parts: Vec<&str> = name.splitn(6, '.').collect();
    let version = number(parts.first()?, 20)?;
    let kind = match parts[1..] {
        ["json"] => Kind::Commit,
        ["crc"] => Kind::Witness { last: version },
        [last, "compacted", "json"] => Kind::Witness { last: number(last, 20)? },
        ["checkpoint", "parquet"] => Kind::Checkpoint,
        ["checkpoint", uuid, "json" | "parquet"] if uuid.len() == 36 => Kind::Checkpoint,
        ["checkpoint", part, parts, "parquet"] => Kind::Part { part: number(part, 10)?, parts: number(parts, 10)? },
        _ => return None,
    };
    Some((version, kind))
}

#[derive(Default)]
pub struct Index {
    pub commits: BTreeMap<u64, (LogFile, Option<Fingerprint>)>,
    /// Complete ones only.
    pub checkpoints: BTreeMap<u64, Vec<LogFile>>,
    /// For a checkpoint that cannot be used, a file of it that is empty or missing.
    broken: BTreeMap<u64, String>,
    /// The highest version that any file gives evidence of, and that file.
    highest: Option<(u64, String)>,
}

impl Index {
    pub fn of_listing(log: &Log, entries: &[Entry]) -> Index {
        let (mut index, folder) = (Index::default(), log.folder());
        let mut multipart: BTreeMap<(u64, u64), BTreeMap<u64, LogFile>> = BTreeMap::new();
        for entry in entries.iter().filter(|entry| path::parent(&entry.path) == folder) {
            let Some((version, kind)) = classify(entry.name()) else { continue };
            let Entry { size, modified_ms, .. } = *entry;
            let file = LogFile::listed(entry);
            index.witness(if let Kind::Witness { last } = kind { last } else { version }, &entry.path);
            match kind {
                Kind::Commit => {
                    _ = index.commits.insert(version, (file, Some(Fingerprint::Listed { size, modified_ms })))
                }
                Kind::Witness { .. } => {}
                _ if size == 0 => _ = index.broken.insert(version, file.path),
                Kind::Checkpoint => _ = index.checkpoints.insert(version, vec![file]),
                Kind::Part { part, parts } => _ = multipart.entry((version, parts)).or_default().insert(part, file),
            }
        }
        for ((version, count), mut parts) in multipart {
            parts.retain(|part, _| (1..=count).contains(part));
            match (1..=count.max(1)).find(|part| !parts.contains_key(part)) {
                Some(missing) => _ = index.broken.insert(version, log.part_path(version, missing, count)),
                None => _ = index.checkpoints.entry(version).or_insert_with(|| parts.into_values().collect()),
            }
        }
        index
    }

    fn witness(&mut self, version: u64, path: &str) {
        if self.highest.as_ref().is_none_or(|(highest, _)| version > *highest) {
            self.highest = Some((version, path.to_owned()));
        }
    }

    /// Takes in what `_last_checkpoint` says.
    pub fn expect_checkpoint(&mut self, log: &Log, version: u64, path: &str) {
        self.witness(version, &log.path(HINT));
        if !self.checkpoints.contains_key(&version) {
            self.broken.entry(version).or_insert_with(|| path.to_owned());
        }
    }

    /// Adds the files of a version that was loaded earlier.
    pub fn include(&mut self, known: &Segment) {
        for (version, file) in (0..=known.version).rev().zip(known.commits.iter().rev()) {
            self.commits.entry(version).or_insert_with(|| (file.clone(), None));
        }
        if let Some(checkpoint) = &known.checkpoint {
            self.checkpoints.entry(checkpoint.version).or_insert_with(|| checkpoint.parts.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.highest.is_none() && self.newest().is_none()
    }

    pub fn newest(&self) -> Option<u64> {
        self.commits.keys().next_back().max(self.checkpoints.keys().next_back()).copied()
    }

    /// Whether a checkpoint or the first commit gives a start for `version`, or for the newest.
    pub fn has_start(&self, version: Option<u64>) -> bool {
        self.commits.contains_key(&0) || self.checkpoints.range(..=version.unwrap_or(u64::MAX)).next().is_some()
    }

    /// The files of `wanted`, or of the newest version.
    pub fn segment(&self, log: &Log, wanted: Option<u64>) -> Result<Segment> {
        let newest = self.newest().max(self.highest.as_ref().map(|(version, _)| *version)).unwrap_or(0);
        let version = wanted.unwrap_or(newest);
        if version > newest {
            bail!(NotFound, "the table has no version {version}; its newest is {newest}");
        }
        let checkpoint = self.checkpoints.range(..=version).next_back();
        let first = checkpoint.map_or(0, |(version, _)| version + 1);
        let commit = |at: u64| match self.commits.get(&at) {
            Some((file, _)) => Ok(file.clone()),
            None if wanted.is_some() && self.was_cleaned(at, version) => {
                Err(err!(NotFound, "version {version} has expired: {} has been cleaned up", log.commit_path(at)))
            }
            None => Err(self.gap(log, at, version)),
        };
        Ok(Segment {
            version,
            commits: (first..=version).map(commit).collect::<Result<_>>()?,
            checkpoint: checkpoint.map(|(version, parts)| Checkpoint { version: *version, parts: parts.clone() }),
            fingerprint: self.commits.get(&version).and_then(|(_, fingerprint)| *fingerprint),
        })
    }

    fn was_cleaned(&self, missing: u64, version: u64) -> bool {
        self.commits.range(..missing).next().is_none()
            && self.checkpoints.range(version..).next().is_some()
            && self.broken.range(missing..=version).next().is_none()
    }

    fn gap(&self, log: &Log, missing: u64, version: u64) -> Error {
        let mut message = format!("{} is missing from the log", log.commit_path(missing));
        if let Some((highest, witness)) = self.highest.as_ref().filter(|_| Some(missing) > self.newest()) {
            message += &format!(", though {witness} shows that version {highest} was committed");
        }
        if let Some((_, path)) = self.broken.range(missing..=version).next_back() {
            message += &format!(", and the checkpoint file {path} is empty or missing");
        }
        err!(Corrupt, "{message}")
    }
}
