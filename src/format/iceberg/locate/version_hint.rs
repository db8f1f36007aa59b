//! `version-hint.text`, which tells readers of a table without a catalog where to start looking. It may lag behind
//! the newest version. Java keeps it in `HadoopTableOperations`.

use std::rc::Rc;

use super::file_names::{self, FileName, PLAIN_SUFFIX};
use crate::error::Result;
use crate::io::{Io, Tag, path};

/// The file's name, in the metadata folder.
pub const HINT: &str = "version-hint.text";

/// The cache's key for [`Seen`].
pub const LAST_SEEN: &str = "iceberg hint";

/// What the file says.
#[derive(Clone, PartialEq)]
pub enum VersionHint {
    Missing,
    /// The N of a `vN.metadata.json`.
    Version(u64),
    /// The name of any other metadata file.
    Named(String),
    Unreadable,
}

/// The hint as it was last read or written. A commit moves it on the condition that it has not changed since.
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers read some of the fields"))]
pub struct Seen {
    pub hint: VersionHint,
    pub tag: Option<Tag>,
}

impl VersionHint {
    /// Takes the spellings of pyiceberg's `StaticTable`: a number, a file's name, or a name without its suffix.
    fn parse(bytes: &[u8]) -> VersionHint {
        let text = str::from_utf8(bytes).unwrap_or_default().trim();
        let name = match text.parse::<u64>() {
            Ok(number) => format!("v{number}{PLAIN_SUFFIX}"),
            Err(_) if file_names::parse(text).is_some() => path::name(text).to_owned(),
            Err(_) => format!("{text}{PLAIN_SUFFIX}"),
        };
        match file_names::parse(&name) {
            _ if text.is_empty() || name.contains(['/', '\\']) => VersionHint::Unreadable,
            Some(FileName::Versioned(version)) => VersionHint::Version(version),
            _ => VersionHint::Named(name),
        }
    }

    /// The version that it names, if it names a `vN`.
    pub fn version(&self) -> Option<u64> {
        if let VersionHint::Version(version) = self { Some(*version) } else { None }
    }
}

/// Notes what the file holds now, and its tag.
pub fn note_seen(io: &Io, hint: VersionHint, tag: Option<Tag>) {
    io.cache(LAST_SEEN, Rc::new(Seen { hint, tag }), 0);
}

/// Fetches the hint in a metadata folder.
pub async fn read(io: &Io, folder: &str) -> Result<VersionHint> {
    let found = io.find(&path::join(folder, HINT)).await?;
    let hint = found.as_ref().map_or(VersionHint::Missing, |found| VersionHint::parse(&found.bytes));
    note_seen(io, hint.clone(), found.and_then(|found| found.tag));
    Ok(hint)
}
