//! The `_delta_log` folder: which files make up a version, and the actions in them.

pub mod checkpoint;
pub mod commits;
pub mod discover;
pub mod index;
mod probe;
pub mod replay;

use std::cell::Cell;
use std::rc::Rc;

use crate::error::Result;
use crate::io::{Entry, Io, Object, path};

pub const FOLDER: &str = "_delta_log";
pub const SIDECARS: &str = "_sidecars";
pub const HINT: &str = "_last_checkpoint";

#[derive(Clone)]
pub struct Log {
    pub root: Rc<str>,
    /// Keeps cached files apart from those of an earlier table at the same root.
    generation: u64,
    /// Once it has been found out.
    pub provenance: Rc<Cell<Option<Provenance>>>,
}

/// Whether the times of the log's files are those of its commits.
#[derive(Clone, Copy)]
pub enum Provenance {
    Original,
    /// The commits from before this time were copied here.
    Copied {
        at_ms: i64,
    },
}

#[derive(Clone)]
pub struct LogFile {
    pub path: String,
    /// Zero if it is not known.
    pub size: u64,
    pub modified_ms: Option<i64>,
}

#[derive(Clone)]
pub struct Checkpoint {
    pub version: u64,
    pub parts: Vec<LogFile>,
}

/// Tells a commit from that of another table which has since taken this one's place.
#[derive(Clone, Copy, PartialEq)]
pub enum Fingerprint {
    Listed { size: u64, modified_ms: i64 },
    Content(u32),
}

impl Fingerprint {
    pub fn of_content(bytes: &[u8]) -> Fingerprint {
        Fingerprint::Content(crc32fast::hash(bytes))
    }
}

/// The files that make up one version.
#[derive(Clone, Default)]
pub struct Segment {
    pub version: u64,
    pub checkpoint: Option<Checkpoint>,
    /// Every commit after the checkpoint, oldest first.
    pub commits: Vec<LogFile>,
    /// Of the commit of `version`.
    pub fingerprint: Option<Fingerprint>,
}

impl Segment {
    pub fn commit(&self, version: u64) -> Option<&LogFile> {
        self.commits.iter().rev().nth(usize::try_from(self.version.checked_sub(version)?).ok()?)
    }

    pub fn checkpoint_version(&self) -> Option<u64> {
        self.checkpoint.as_ref().map(|checkpoint| checkpoint.version)
    }
}

impl Log {
    pub fn new(io: &Io, root: &str) -> Log {
        Log { root: path::normalize(root).into(), generation: io.random(), provenance: Rc::default() }
    }

    pub fn folder(&self) -> String {
        path::join(&self.root, FOLDER)
    }

    pub fn path(&self, name: &str) -> String {
        path::join(&self.folder(), name)
    }

    pub fn commit_path(&self, version: u64) -> String {
        self.path(&format!("{version:020}.json"))
    }

    pub fn checkpoint_path(&self, version: u64) -> String {
        self.path(&format!("{version:020}.checkpoint.parquet"))
    }

    fn part_path(&self, version: u64, part: u64, parts: u64) -> String {
        self.path(&format!("{version:020}.checkpoint.{part:010}.{parts:010}.parquet"))
    }

    fn cached(&self, io: &Io, path: &str, offset: u64) -> Option<Rc<Object>> {
        io.cached(&self.cache_key(path, offset))
    }

    /// Keeps the bytes of a file from `offset` on.
    pub fn remember(&self, io: &Io, path: &str, offset: u64, object: Object) -> Rc<Object> {
        let object = Rc::new(object);
        io.cache(&self.cache_key(path, offset), object.clone(), object.bytes.len());
        object
    }

    /// A commit that we wrote is cached without the time that the store gave it, so that takes a request.
    pub async fn time_of_own_commit(&self, io: &Io, version: u64) -> Result<Option<i64>> {
        let path = self.commit_path(version);
        if self.cached(io, &path, 0).is_none_or(|cached| cached.tag.is_some()) {
            return Ok(None);
        }
        Ok(io.find(&path).await?.and_then(|stored| self.remember(io, &path, 0, stored).modified_ms))
    }

    fn cache_key(&self, path: &str, offset: u64) -> String {
        format!("delta {} {offset} {path}", self.generation)
    }
}

impl LogFile {
    pub fn listed(entry: &Entry) -> LogFile {
        LogFile {
            path: entry.path.clone(),
            size: entry.size,
            modified_ms: Some(entry.modified_ms).filter(|ms| *ms > 0),
        }
    }

    pub fn unseen(path: String) -> LogFile {
        LogFile { path, size: 0, modified_ms: None }
    }
}
