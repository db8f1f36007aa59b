//! `version-hint.text`, which tells readers of a table without a catalog where to start looking.
//!
//! Writers advance the hint before they delete old metadata files. So a hint that has not changed since a
//! version was the newest proves that the name of the next version has not been used and freed again.

use std::rc::Rc;

use super::names::{self, Name, PLAIN};
use crate::error::Result;
use crate::io::{Condition, Io, Tag, Written, path};

pub const HINT: &str = "version-hint.text";

/// The cache's key for [`Seen`].
const LAST_SEEN: &str = "iceberg hint";

/// Conditional writes of the hint that may be refused before it is written without a condition.
const SWAPS: usize = 2;

#[derive(Clone, PartialEq)]
pub enum Hint {
    Missing,
    Version(u64),
    /// A file's name.
    Named(String),
    Unreadable,
}

/// The hint as it was last read or written.
struct Seen {
    hint: Hint,
    tag: Option<Tag>,
}

impl Hint {
    /// Takes the spellings of pyiceberg's `StaticTable`: a number, a file's name, or a name without its suffix.
    fn parse(bytes: &[u8]) -> Hint {
        let text = str::from_utf8(bytes).unwrap_or_default().trim();
        let name = match text.parse::<u64>() {
            Ok(number) => format!("v{number}{PLAIN}"),
            Err(_) if names::parse(text).is_some() => path::name(text).to_owned(),
            Err(_) => format!("{text}{PLAIN}"),
        };
        match names::parse(&name) {
            _ if text.is_empty() || name.contains(['/', '\\']) => Hint::Unreadable,
            Some(Name::Versioned(version)) => Hint::Version(version),
            _ => Hint::Named(name),
        }
    }

    pub fn version(&self) -> Option<u64> {
        if let Hint::Version(version) = self { Some(*version) } else { None }
    }
}

fn remember(io: &Io, hint: Hint, tag: Option<Tag>) {
    io.cache(LAST_SEEN, Rc::new(Seen { hint, tag }), 0);
}

pub async fn read(io: &Io, folder: &str) -> Result<Hint> {
    let found = io.find(&path::join(folder, HINT)).await?;
    let hint = found.as_ref().map_or(Hint::Missing, |found| Hint::parse(&found.bytes));
    remember(io, hint.clone(), found.and_then(|found| found.tag));
    Ok(hint)
}

pub async fn exists(io: &Io, folder: &str) -> Result<bool> {
    let was_seen = io.cached::<Seen>(LAST_SEEN).is_some_and(|seen| seen.hint != Hint::Missing);
    Ok(was_seen || read(io, folder).await? != Hint::Missing)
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
            remember(io, Hint::Version(version), tag);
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
        read(io, folder).await?;
    }
    if is_reached() { Ok(()) } else { overwrite(io, folder, version).await }
}

pub async fn overwrite(io: &Io, folder: &str, version: u64) -> Result<()> {
    io.put(&path::join(folder, HINT), version.to_string().into()).await?;
    remember(io, Hint::Version(version), None);
    Ok(())
}
