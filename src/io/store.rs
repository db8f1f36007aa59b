//! The few things that every store can do. Paths are normalised, and retries have been made already.

use std::ops::Range;
#[cfg(feature = "write")]
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;

use super::path;
use crate::err;
use crate::error::{Error, Result};

/// Names one state of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    /// The `ETag`, as the store gave it.
    pub etag: Option<String>,
    /// What Google Cloud Storage compares in place of an ETag.
    pub generation: Option<String>,
}

impl Tag {
    /// `None` when the store gave neither.
    pub fn new(etag: Option<String>, generation: Option<String>) -> Option<Tag> {
        (etag.is_some() || generation.is_some()).then_some(Tag { etag, generation })
    }
}

/// What was read of a file.
#[derive(Clone, Debug)]
pub struct Object {
    /// The bytes that were asked for.
    pub bytes: Bytes,
    /// The state that was read, for a later [`Condition::Unchanged`].
    pub tag: Option<Tag>,
    /// When it was written, in milliseconds since 1970.
    pub modified_ms: Option<i64>,
}

/// A file in a listing.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The full path.
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// When it was written, in milliseconds since 1970 by the store's clock.
    pub modified_ms: i64,
}

impl Entry {
    /// The last segment of the path.
    pub fn name(&self) -> &str {
        path::name(&self.path)
    }
}

/// One level of a folder.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Sorted by path.
    pub files: Vec<Entry>,
    /// Full paths, sorted.
    pub folders: Vec<String>,
    /// False when more pages follow.
    pub complete: bool,
}

/// What must hold for a write to happen. The store must test it and write in one step.
#[derive(Clone, Debug)]
pub enum Condition {
    /// No file has the path: `If-None-Match: *`.
    Absent,
    /// The file is still in this state: `If-Match`.
    Unchanged(Tag),
}

/// How a write ended.
#[derive(Debug)]
pub enum Written {
    /// The file is written, and has this tag.
    Done(Option<Tag>),
    /// The condition did not hold.
    Refused {
        /// An earlier try of this very write may be what made the condition fail.
        maybe_ours: bool,
    },
    /// The reply was lost, so the file may or may not be written.
    Unknown(Error),
}

/// What to read of a file.
#[derive(Clone)]
pub enum Span {
    /// All of it. A store may refuse more than 128 MiB.
    Whole,
    /// Never empty. A file that ends early gives what it has.
    Range(Range<u64>),
    /// At least this many of the last bytes, or the whole file.
    Tail(u64),
}

/// How a read ended.
pub enum Fetched {
    /// The file exists.
    Found {
        /// What was read.
        object: Object,
        /// The size of the whole file. It must be given for a [`Span::Tail`].
        size: Option<u64>,
    },
    /// The file does not exist.
    Missing,
    /// A reply that some hosts give for a missing file: a bare 403, or an HTML page.
    Doubtful(Error),
}

/// Asks for one page of a listing.
pub struct PageRequest<'a> {
    /// The folder's path, without a trailing slash.
    pub folder: &'a str,
    /// A hint: names up to this one may be left out.
    pub after: Option<&'a str>,
    /// Whether to list the files of every folder below it too.
    pub recursive: bool,
    /// The `next` of the page before; `None` for the first.
    pub token: Option<String>,
}

/// The answer to a [`PageRequest`].
pub enum Page {
    /// Some of the folder's entries.
    Listed {
        /// With full paths, in any order.
        files: Vec<Entry>,
        /// The full paths of the folders directly inside, unless the listing is recursive.
        folders: Vec<String>,
        /// The token of the next page; `None` on the last.
        next: Option<String>,
    },
    /// The store has no listing, or it is not allowed.
    Unavailable(Error),
}

/// Which preconditions a store honours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guarantee {
    /// None, so two writers could both win a commit.
    Nothing,
    /// [`Condition::Absent`] alone.
    Create,
    /// Both conditions.
    CreateAndSwap,
}

/// Files by path. Paths arrive normalised, and the store makes its own retries.
///
/// Without the feature `write`, it only reads and lists.
#[async_trait(?Send)]
pub trait Store {
    /// Reads a file, or a part of it.
    async fn read(&self, path: &str, span: Span) -> Result<Fetched>;
    /// Reads a whole file, or fails with `LIMIT` if it has more than `limit` bytes.
    ///
    /// A store that learns a file's size before its bytes should refuse it then.
    async fn read_up_to(&self, path: &str, limit: usize) -> Result<Fetched> {
        match self.read(path, Span::Whole).await? {
            Fetched::Found { object, .. } if object.bytes.len() > limit => {
                Err(err!(Limit, "{path} is larger than the limit of {} MB for such a file", limit >> 20))
            }
            fetched => Ok(fetched),
        }
    }
    /// Lists one page of a folder. A folder that does not exist is empty.
    async fn list(&self, request: PageRequest<'_>) -> Result<Page>;
    /// Writes a whole file. An error means that nothing was written; when in doubt, give [`Written::Unknown`].
    #[cfg(feature = "write")]
    async fn write(&self, path: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written>;
    /// Starts a file that is too large for one request.
    #[cfg(feature = "write")]
    async fn begin_multipart(&self, path: &str) -> Result<Rc<dyn Multipart>>;
    /// Deletes a file. A missing one is fine.
    #[cfg(feature = "write")]
    async fn delete(&self, path: &str) -> Result<()>;
    /// Deletes up to 1,000 files in one request or a few, and gives those that may still exist.
    #[cfg(feature = "write")]
    async fn delete_batch(&self, paths: Vec<String>) -> Result<Vec<String>> {
        Ok(paths)
    }
    /// `None` until the store that holds `path` has been probed, unless it is a familiar one.
    #[cfg(feature = "write")]
    fn guarantee(&self, path: &str) -> Option<Guarantee>;
    /// Keeps the result of a probe, for [`Store::guarantee`] to give.
    #[cfg(feature = "write")]
    fn remember_guarantee(&self, path: &str, guarantee: Guarantee);
}

/// A file that is uploaded in parts, which are numbered from zero and sent one after another.
#[async_trait(?Send)]
pub trait Multipart {
    /// Sends `pieces`, joined, as one part.
    async fn put_part(&self, index: usize, pieces: Vec<Bytes>) -> Result<()>;
    /// Makes the file appear.
    async fn complete(&self) -> Result<()>;
    /// Discards the parts. It must work after an abort of the call too.
    async fn abort(&self);
}
