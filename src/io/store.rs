//! The few things that every store can do. Paths are normalised, and retries have been made already.

use std::ops::Range;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;

use super::path;
use crate::error::{Error, Result};

/// Names one state of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub etag: Option<String>,
    /// What Google Cloud Storage compares in place of an ETag.
    pub generation: Option<String>,
}

impl Tag {
    pub fn new(etag: Option<String>, generation: Option<String>) -> Option<Tag> {
        (etag.is_some() || generation.is_some()).then_some(Tag { etag, generation })
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub bytes: Bytes,
    pub tag: Option<Tag>,
    pub modified_ms: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: String,
    pub size: u64,
    pub modified_ms: i64,
}

impl Entry {
    pub fn name(&self) -> &str {
        path::name(&self.path)
    }
}

/// Full paths, sorted.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub files: Vec<Entry>,
    pub folders: Vec<String>,
    pub complete: bool,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Absent,
    Unchanged(Tag),
}

#[derive(Debug)]
pub enum Written {
    Done(Option<Tag>),
    /// `maybe_ours`: an earlier try of this very write may be what made the condition fail.
    Refused {
        maybe_ours: bool,
    },
    Unknown(Error),
}

/// What to read of a file.
#[derive(Clone)]
pub enum Span {
    /// All of it, up to `limits::METADATA_BYTES`.
    Whole,
    /// Never empty. A file that ends early gives what it has.
    Range(Range<u64>),
    /// At least this many of the last bytes, or the whole file.
    Tail(u64),
}

pub enum Fetched {
    /// The file's size is known at least for a [`Span::Tail`].
    Found {
        object: Object,
        size: Option<u64>,
    },
    Missing,
    /// A reply that some hosts give for a missing file: a bare 403, or an HTML page.
    Doubtful(Error),
}

pub struct PageRequest<'a> {
    pub folder: &'a str,
    /// A hint: names up to this one may be left out.
    pub after: Option<&'a str>,
    pub recursive: bool,
    pub token: Option<String>,
}

pub enum Page {
    /// Full paths in any order, and the token of the next page.
    Listed { files: Vec<Entry>, folders: Vec<String>, next: Option<String> },
    /// The store has no listing, or it is not allowed.
    Unavailable(Error),
}

/// Which preconditions a store honours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guarantee {
    Nothing,
    Create,
    CreateAndSwap,
}

#[async_trait(?Send)]
pub trait Store {
    async fn read(&self, path: &str, span: Span) -> Result<Fetched>;
    async fn list(&self, request: PageRequest<'_>) -> Result<Page>;
    /// An error means that nothing was written.
    async fn write(&self, path: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written>;
    async fn begin_multipart(&self, path: &str) -> Result<Rc<dyn Multipart>>;
    async fn delete(&self, path: &str) -> Result<()>;
    /// Deletes up to 1,000 files in one request or a few, and gives those that may still exist.
    async fn delete_batch(&self, paths: Vec<String>) -> Result<Vec<String>> {
        Ok(paths)
    }
    /// `None` until the store that holds `path` has been probed, unless it is a familiar one.
    fn guarantee(&self, path: &str) -> Option<Guarantee>;
    fn remember_guarantee(&self, path: &str, guarantee: Guarantee);
}

/// Parts are numbered from zero and sent one after another.
#[async_trait(?Send)]
pub trait Multipart {
    async fn put_part(&self, index: usize, pieces: Vec<Bytes>) -> Result<()>;
    async fn complete(&self) -> Result<()>;
    /// Works after an abort of the call too.
    async fn abort(&self);
}
