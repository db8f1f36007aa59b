//! Finds a table's newest metadata file without a catalog.
//!
//! Files named `v7.metadata.json` are committed by creating them, so the highest is the newest.
//! `version-hint.text` may lag behind it, but is never ahead. Files named `00007-….metadata.json` are
//! committed by a catalog, and only a listing or a hint that spells the name finds them.

use std::rc::Rc;

use futures::try_join;

use super::metadata::Metadata;
use crate::bail;
use crate::error::{Code, Result};
use crate::io::{Io, Listing, path};

pub const HINT: &str = "version-hint.text";

const PLAIN: &str = ".metadata.json";
const GZIPPED: &str = ".gz.metadata.json";

/// Above this, the number in a name is the time at which a catalog exported the file.
const MAX_VERSION: u64 = 999_999_999;

/// The cache's note that the table has a hint.
const HINT_SEEN: &str = "iceberg hint";

#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Versioned(u64),
    Catalog(u64),
    Other,
}

/// `None` if this is not a metadata file.
pub fn parse_name(file: &str) -> Option<Name> {
    let name = path::name(file);
    let stem = [GZIPPED, PLAIN, ".metadata.json.gz"].iter().find_map(|suffix| name.strip_suffix(suffix))?;
    let (prefix, unique) = stem.split_once('-').map_or((stem, false), |(prefix, _)| (prefix, true));
    let digits = prefix.strip_prefix('v').unwrap_or(prefix);
    Some(match digits.parse().ok().filter(|_| !digits.starts_with('+')) {
        Some(number) if !unique && digits != prefix && number <= MAX_VERSION => Name::Versioned(number),
        Some(number) => Name::Catalog(number),
        None => Name::Other,
    })
}

pub fn version_of(file: &str) -> Option<u64> {
    if let Some(Name::Versioned(version)) = parse_name(file) { Some(version) } else { None }
}

/// The file that a commit on top of `base` creates, if the table commits by path.
pub fn successor(base: &Metadata) -> Option<String> {
    Some(versioned(path::parent(&base.path), version_of(&base.path)? + 1, is_gzipped(base)))
}

pub fn versioned(folder: &str, version: u64, gzipped: bool) -> String {
    path::join(folder, &format!("v{version}{}", if gzipped { GZIPPED } else { PLAIN }))
}

pub fn is_gzipped(metadata: &Metadata) -> bool {
    metadata.property("write.metadata.compression-codec").is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"))
}

#[derive(PartialEq)]
pub enum Hint {
    Missing,
    Version(u64),
    /// A file's name.
    Named(String),
    Unreadable,
}

pub async fn read_hint(io: &Io, folder: &str) -> Result<Hint> {
    let Some(hint) = io.find(&path::join(folder, HINT)).await? else { return Ok(Hint::Missing) };
    io.cache(HINT_SEEN, Rc::new(()), 0);
    let text = str::from_utf8(&hint.bytes).unwrap_or_default().trim();
    let name = if parse_name(text).is_some() { path::name(text).to_owned() } else { format!("{text}{PLAIN}") };
    Ok(match (text.parse(), parse_name(&name)) {
        (Ok(version), _) | (_, Some(Name::Versioned(version))) if version <= MAX_VERSION => Hint::Version(version),
        (Ok(time), _) => Hint::Named(format!("v{time}{PLAIN}")),
        (_, Some(Name::Catalog(_))) if !name.contains(['/', '\\']) => Hint::Named(name),
        _ => Hint::Unreadable,
    })
}

pub async fn has_hint(io: &Io, folder: &str) -> Result<bool> {
    Ok(io.cached::<()>(HINT_SEEN).is_some() || read_hint(io, folder).await? != Hint::Missing)
}

pub async fn load(io: &Io, file: &str) -> Result<Option<Rc<Metadata>>> {
    io.find(file).await?.map(|found| Metadata::decode(io, file, &found.bytes).map(Rc::new)).transpose()
}

/// The newest metadata in a folder. If that is `known`, it is not fetched again.
pub async fn newest(io: &Io, folder: &str, known: Option<&Rc<Metadata>>) -> Result<Option<Rc<Metadata>>> {
    let list_or_probe = async {
        let page = io.list_page(folder, None).await?;
        let first = if page.is_none() { io.find(&versioned(folder, 1, false)).await? } else { None };
        Ok((page, first.is_some()))
    };
    let (hint, (page, has_first)) = try_join!(read_hint(io, folder), list_or_probe)?;
    let listed = match page {
        Some(page) => Listed::gather(io, folder, page, &hint).await?,
        None => Listed::default(),
    };
    let hinted = match hint {
        // Beside a catalog's files alone, the number is theirs.
        Hint::Version(_) if listed.complete && listed.versioned.is_none() && !listed.catalog.is_empty() => None,
        Hint::Version(version) => Some(version),
        _ => has_first.then_some(1),
    };
    let load_listed = async |file: &str| match known.filter(|known| known.path == file) {
        Some(known) => Ok(known.clone()),
        None => Metadata::decode(io, file, &io.get(file).await?).map(Rc::new),
    };
    let by_version = async {
        match (&listed.versioned, hinted) {
            (Some((top, file)), _) if listed.complete && Some(*top) >= hinted => load_listed(file).await.map(Some),
            (top, _) => match top.as_ref().map(|(top, _)| *top).max(hinted) {
                Some(version) => from_version(io, folder, version).await.map(Some),
                None => Ok(None),
            },
        }
    };
    let by_name = async {
        match listed.choose(folder, &hint)? {
            Some(file) => load_listed(&file).await.map(Some),
            None => Ok(None),
        }
    };
    Ok(match try_join!(by_version, by_name)? {
        // A catalog has taken the table over.
        (Some(versioned), Some(named)) if named.last_updated_ms > versioned.last_updated_ms => Some(named),
        (None, None) if hint != Hint::Missing => {
            bail!(Corrupt, "{folder}/{HINT} names no metadata file; open the newest *.metadata.json by its name")
        }
        (versioned, named) => versioned.or(named),
    })
}

/// The newest metadata of the table that `known` belongs to.
pub async fn refresh(io: &Io, known: &Rc<Metadata>) -> Result<Rc<Metadata>> {
    let folder = path::parent(&known.path);
    let found = match (version_of(&known.path), successor(known)) {
        (Some(version), Some(next)) => {
            let (next, hint, remains) = try_join!(load(io, &next), read_hint(io, folder), remains(io, known))?;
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
        _ => match newest(io, folder, Some(known)).await? {
            Some(found) if found.last_updated_ms >= known.last_updated_ms => Some(found),
            _ => return Ok(known.clone()),
        },
    };
    let is_older = |found: &Metadata| {
        found.uuid == known.uuid && version_of(&found.path).is_some_and(|found| Some(found) < version_of(&known.path))
    };
    match found {
        Some(found) if !is_older(&found) => Ok(found),
        _ => bail!(NotFound, "{} no longer exists, and nothing newer does", known.path),
    }
}

/// Whether the version after `base` may have been cleaned up, which would free its name. Writers
/// advance the hint before they clean up.
pub async fn is_left_behind(io: &Io, base: &Metadata) -> Result<bool> {
    let (hint, remains) = try_join!(read_hint(io, path::parent(&base.path)), remains(io, base))?;
    Ok(!remains || matches!(hint, Hint::Version(hinted) if hinted.checked_sub(1) > version_of(&base.path)))
}

async fn remains(io: &Io, known: &Metadata) -> Result<bool> {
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

/// The metadata files of a listing that may be the newest.
#[derive(Default)]
struct Listed {
    versioned: Option<(u64, String)>,
    /// Those with the highest number.
    catalog: Vec<(u64, String)>,
    other: Vec<String>,
    /// Whether no versioned file was passed over.
    complete: bool,
}

impl Listed {
    /// Manifests share the folder, so it reads no more pages than it must.
    async fn gather(io: &Io, folder: &str, mut page: Listing, hint: &Hint) -> Result<Listed> {
        let (mut listed, mut after) = (Listed::default(), String::new());
        loop {
            page.files.iter().for_each(|file| listed.add(&file.path));
            listed.complete = page.complete;
            let last = page.files.last().map(|file| file.name().to_owned());
            let past_catalog_names = match (listed.top_number(), last.as_deref()) {
                (Some(top), Some(last)) => *last > *format!("{:05}", top.saturating_add(1000)),
                (None, _) => matches!(hint, Hint::Version(_)),
                (_, None) => false,
            };
            if page.complete || (past_catalog_names && matches!(hint, Hint::Version(_))) {
                return Ok(listed);
            }
            let next = match last {
                Some(last) if !past_catalog_names => {
                    after = last;
                    io.list_page(folder, Some(&after)).await?
                }
                Some(last) => io.list(folder, Some(last.as_str().max("v"))).await?,
                // The store cannot start a listing in the middle.
                None => io.list(folder, Some(&after)).await?,
            };
            let Some(next) = next else { bail!(AccessDenied, "the listing of {folder} was refused part way") };
            page = next;
        }
    }

    fn top_number(&self) -> Option<u64> {
        self.catalog.first().map(|(number, _)| *number)
    }

    fn add(&mut self, file: &str) {
        match parse_name(file) {
            Some(Name::Versioned(version)) => self.versioned = self.versioned.take().max(Some((version, file.into()))),
            Some(Name::Catalog(number)) if self.top_number() <= Some(number) => {
                if self.top_number() < Some(number) {
                    self.catalog.clear();
                }
                self.catalog.push((number, file.into()));
            }
            Some(Name::Other) => self.other.push(file.into()),
            _ => {}
        }
    }

    /// The newest of the files that are not versioned.
    fn choose(&self, folder: &str, hint: &Hint) -> Result<Option<String>> {
        if let Hint::Named(name) = hint
            && let Some(Name::Catalog(hinted)) = parse_name(name)
            && self.top_number() <= Some(hinted)
        {
            let stem = name.strip_suffix(PLAIN).unwrap_or(name);
            let listed = self.catalog.iter().find(|(_, file)| path::name(file).starts_with(stem));
            match listed {
                Some((_, file)) => return Ok(Some(file.clone())),
                None if self.top_number() < Some(hinted) => return Ok(Some(path::join(folder, name))),
                None => {}
            }
        }
        let is_versioned = self.versioned.is_some() || matches!(hint, Hint::Version(_));
        let mut candidates: Vec<&String> = self.catalog.iter().map(|(_, file)| file).collect();
        if candidates.is_empty() && !is_versioned {
            candidates.extend(&self.other);
        }
        match candidates[..] {
            [first, second, ..] if self.versioned.is_none() => bail!(
                InvalidArgument,
                "only the table's catalog knows whether {first} or {} is current; open the table through the \
                 catalog, or open one metadata file by its name",
                path::name(second)
            ),
            _ => Ok(candidates.first().map(|file| (*file).clone())),
        }
    }
}
