//! Finds a table's newest committed metadata file without a catalog.
//!
//! Files named `v7.metadata.json` are committed by creating them, so the highest is the newest.
//! `version-hint.text` may lag behind it, but is never ahead.
//!
//! Files named `00007-….metadata.json` are committed by a catalog. Such a file may be a commit that failed, or belong
//! to a dropped table, so it is taken only if the hint or the caller names it and no other file comes after it.

use std::rc::Rc;

use futures::future::try_join_all;
use futures::try_join;

use super::hint::{self, HINT, Hint};
use super::listed::Listed;
use super::metadata::Metadata;
use super::names::{self, MAX_VERSION, Name, is_gzipped, successor, version_of, versioned};
use crate::error::{Code, Error, Result};
use crate::io::{Io, path};
use crate::{bail, err};

pub async fn load(io: &Io, file: &str) -> Result<Option<Rc<Metadata>>> {
    io.find(file).await?.map(|found| Metadata::decode(io, file, &found.bytes).map(Rc::new)).transpose()
}

/// The newest committed metadata in a folder. `known` counts as committed, and is not fetched again.
pub async fn newest(io: &Io, folder: &str, known: Option<&Rc<Metadata>>) -> Result<Option<Rc<Metadata>>> {
    let list_or_probe = async {
        let page = io.list_page(folder, None).await?;
        let first = if page.is_none() { io.find(&versioned(folder, 1, false)).await? } else { None };
        Ok((page, first.is_some()))
    };
    let (hint, (page, has_first)) = try_join!(hint::read(io, folder), list_or_probe)?;
    let listed = match page {
        Some(page) => Listed::gather(io, folder, page, &hint).await?,
        None => Listed::default(),
    };

    let least_version = hint.version().or(has_first.then_some(1)).filter(|_| !listed.is_a_catalogs());
    let hinted_file = match (listed.hinted(&hint), &hint) {
        (Some(file), _) => Some(file.to_owned()),
        (None, Hint::Named(name)) if !listed.complete => Some(path::join(folder, name)),
        _ => None,
    };
    let mut candidates = listed.candidates();
    candidates.retain(|file| Some(*file) != hinted_file.as_deref());

    let is_unvouched = known.is_none() && hinted_file.is_none() && listed.versioned.is_none();
    if let ([only], None, true) = (&candidates[..], least_version, is_unvouched) {
        return Err(unsettled(only));
    }

    let fetch = async |file: &str| match known.filter(|known| known.path == file) {
        Some(known) => Ok(Some(known.clone())),
        None => load(io, file).await,
    };
    let by_version = async {
        match (&listed.versioned, least_version) {
            (Some((top, file)), _) if listed.complete && Some(*top) >= least_version => {
                Ok(Some(Rc::new(Metadata::decode(io, file, &io.get(file).await?)?)))
            }
            (top, _) => match top.as_ref().map(|(top, _)| *top).max(least_version) {
                Some(version) => from_version(io, folder, version).await.map(Some),
                None => Ok(None),
            },
        }
    };
    let by_hint = try_join_all(hinted_file.as_deref().into_iter().map(fetch));
    let unvouched = try_join_all(candidates.into_iter().map(fetch));
    let (by_version, by_hint, unvouched) = try_join!(by_version, by_hint, unvouched)?;

    // Of equal dates the last wins: a `vN` takes writes, and its copy under a catalog's name does not.
    let vouched = known.cloned().into_iter().chain(by_hint.into_iter().flatten()).chain(by_version);
    let committed = vouched.max_by_key(|metadata| metadata.last_updated_ms);
    let is_later = |other: &Rc<Metadata>| committed.as_ref().is_none_or(|committed| comes_after(other, committed));
    if let Some(later) = unvouched.into_iter().flatten().filter(is_later).max_by_key(|other| other.last_updated_ms) {
        return Err(unsettled(&later.path));
    }
    if committed.is_none() && hint != Hint::Missing {
        bail!(Corrupt, "{folder}/{HINT} names no metadata file; open the newest *.metadata.json by its name");
    }
    Ok(committed)
}

/// Whether `other` would be the table's state in place of `committed`, if a catalog had committed it.
fn comes_after(other: &Metadata, committed: &Metadata) -> bool {
    // Of two tries at one version, only one was committed. Nessie numbers every file 0.
    let name = names::parse(&committed.path);
    let lost_to_it =
        matches!(name, Some(Name::Catalog(1..))) && names::parse(&other.path) == name && other.uuid == committed.uuid;
    other.has_logged(&committed.path)
        || (other.last_updated_ms > committed.last_updated_ms && !lost_to_it && !committed.has_logged(&other.path))
}

fn unsettled(newest: &str) -> Error {
    err!(
        Unsupported,
        "only the table's catalog knows which of its metadata files is current. Open the table with openCatalog, or \
         open one file by its name. The newest is {newest}, which may be a commit that failed"
    )
}

/// The newest metadata of the table that `known` belongs to.
pub async fn refresh(io: &Io, known: &Rc<Metadata>) -> Result<Rc<Metadata>> {
    let folder = path::parent(&known.path);
    let found = match (version_of(&known.path), successor(known)) {
        (Some(version), Some(next)) => {
            let (next, hint, remains) = try_join!(load(io, &next), hint::read(io, folder), remains(io, known))?;
            match (next, hint) {
                (Some(_), Hint::Version(hinted)) if hinted > version + 1 => {
                    Some(from_version(io, folder, hinted).await?)
                }
                // The next version may have come and gone, and a late writer may have made another.
                // Old files go oldest first.
                _ if !remains => newest(io, folder, None).await?,
                (Some(next), _) => Some(advance(io, next).await?),
                (None, Hint::Version(hinted)) if hinted > version => newest(io, folder, None).await?,
                (None, Hint::Named(_)) => newest(io, folder, Some(known)).await?,
                (None, _) => return Ok(known.clone()),
            }
        }
        _ => newest(io, folder, Some(known)).await?,
    };
    let is_older = |found: &Metadata| {
        found.uuid == known.uuid && version_of(&found.path).is_some_and(|found| Some(found) < version_of(&known.path))
    };
    match found {
        Some(found) if !is_older(&found) => Ok(found),
        _ => bail!(NotFound, "{} no longer exists, and nothing newer does", known.path),
    }
}

/// Whether the file that `known` was read from is still there.
pub async fn remains(io: &Io, known: &Metadata) -> Result<bool> {
    match io.get_range(&known.path, 0..known.opening.len() as u64).await {
        Ok(opening) => Ok(opening == known.opening),
        Err(error) if error.code() == Code::Aborted => Err(error),
        // The full search that follows reports any lasting fault.
        Err(_) => Ok(false),
    }
}

/// Starts from a version that is known to have been committed.
async fn from_version(io: &Io, folder: &str, version: u64) -> Result<Rc<Metadata>> {
    for gzipped in [false, true] {
        let (this, next) = (versioned(folder, version, gzipped), versioned(folder, version + 1, gzipped));
        match try_join!(io.find(&this), load(io, &next))? {
            (_, Some(next)) => return advance(io, next).await,
            (Some(found), None) => {
                let found = Rc::new(Metadata::decode(io, &this, &found.bytes)?);
                return if successor(&found) == Some(next) { Ok(found) } else { advance(io, found).await };
            }
            (None, None) => {}
        }
    }
    // A hint can lag behind files that have been cleaned up.
    let listed = io.list(folder, Some("v")).await?.unwrap_or_default();
    let top = listed.files.iter().filter_map(|file| Some((version_of(&file.path)?, &file.path))).max();
    match top {
        Some((top, file)) if top >= version => Metadata::decode(io, file, &io.get(file).await?).map(Rc::new),
        _ => bail!(Corrupt, "{} is missing, although {HINT} names it", versioned(folder, version, false)),
    }
}

/// Probes in growing steps, and starts small again after each miss.
async fn advance(io: &Io, mut best: Rc<Metadata>) -> Result<Rc<Metadata>> {
    let mut step = 1;
    while let Some(version) = version_of(&best.path) {
        match load(io, &versioned(path::parent(&best.path), version + step, is_gzipped(&best))).await? {
            Some(found) => (best, step) = (found, step * 2),
            None if step == 1 => return Ok(best),
            None => step = 1,
        }
    }
    bail!(Limit, "{} follows more than {MAX_VERSION} versions", best.path)
}
