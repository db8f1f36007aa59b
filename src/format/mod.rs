//! What a table format does: it translates metadata, and never touches rows.

pub mod delta;
pub mod hudi;
pub mod iceberg;
mod snapshot;
mod table;
mod transaction;

use std::rc::Rc;

use async_trait::async_trait;

pub use snapshot::*;
pub use table::Table;
pub use transaction::*;

use crate::error::Result;
use crate::io::Io;
use crate::read::KeyedSource;

/// The caller's options that only one format reads, by that format's name.
pub type Settings = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum At {
    /// The newest version, to read and write.
    Newest,
    /// The head of a branch, to read and write, under the table's current schema.
    Branch(String),
    /// This and the next two give that point's schema.
    Version(String),
    /// The newest version committed at or before these milliseconds.
    Timestamp(i64),
    Ref(String),
    /// What [`Snapshot::pin`] gave.
    Pinned(String),
}

#[async_trait(?Send)]
pub trait Format {
    /// `None` if there is no table of this format. Every format is asked at once when the caller
    /// names none, so `None` must take one round trip and few requests.
    async fn open(&self, io: &Io, location: &str, at: &At, settings: &Settings) -> Result<Option<Rc<dyn Snapshot>>>;

    /// Asked only when no format's `open` found a table: looks for one whose writer stopped in the middle of
    /// replacing its main metadata file.
    async fn open_interrupted(
        &self,
        _io: &Io,
        _location: &str,
        _at: &At,
        _settings: &Settings,
    ) -> Result<Option<Rc<dyn Snapshot>>> {
        Ok(None)
    }

    /// For a pin whose own version is gone: the newest version of the same table, on the same branch.
    /// `None` if that table is gone too.
    async fn open_after(&self, io: &Io, root: &str, pin: &str, settings: &Settings)
    -> Result<Option<Rc<dyn Snapshot>>>;

    /// Starts the transaction that makes a table. The caller has seen that none is there.
    async fn create(&self, io: &Io, root: &str, intent: &Intent, settings: &Settings) -> Result<Box<dyn Transaction>>;

    /// If a file is part of a table's metadata, where in its path that table's root ends.
    fn root_end(&self, file: &str) -> Option<usize>;

    /// Whether we give this name to a file of a new table, in a way that other engines do not.
    fn named_file(&self, _name: &str) -> bool {
        false
    }

    /// Decodes this format's keyed overlays, if it has any.
    fn keyed_source(&self) -> Option<Rc<dyn KeyedSource>> {
        None
    }
}
