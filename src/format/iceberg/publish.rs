//! One try at making an edit the table's newest metadata, by path or through the catalog.
//!
//! Creating `vN.metadata.json` wins version N, unless an earlier file of that name has been cleaned up.
//! So each commit by path checks for that afterwards, and is in doubt until the newest version shows it if the check
//! fails.

use std::io::Read;
use std::rc::Rc;

use bytes::Bytes;
use futures::join;
use serde_json::json;

use super::catalog::{self, Sent};
use super::edit::Edit;
use super::hint::{self, Hint};
use super::metadata::{Metadata, SnapshotId};
use super::paths::Paths;
use super::{METADATA_FOLDER, locate, names};
use crate::error::{Error, Result};
use crate::io::{Condition, Io, Written, path};
use crate::{bail, err};

const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";
const LOGGED_VERSIONS: &str = "write.metadata.previous-versions-max";
const DEFAULT_LOGGED_VERSIONS: i64 = 100;

pub struct Attempt {
    edit: Edit,
    /// The snapshot that it adds, if any.
    commit: Option<SnapshotId>,
    is_first: bool,
    target: Target,
    /// Whether it may have landed, or may yet.
    pub in_doubt: bool,
}

enum Target {
    Catalog {
        request: String,
    },
    /// `unlogged` are the recorded paths of the metadata files that leave the log.
    File {
        metadata: Rc<Metadata>,
        bytes: Bytes,
        unlogged: Vec<String>,
    },
}

impl Attempt {
    pub fn new(io: &Io, root: &str, edit: Edit, commit: Option<SnapshotId>, is_first: bool) -> Result<Attempt> {
        let target = if io.has_catalog() {
            let requirements =
                if is_first { vec![json!({ "type": "assert-create" })] } else { edit.requirements(&edit.base) };
            Target::Catalog { request: json!({ "requirements": requirements, "updates": edit.updates }).to_string() }
        } else {
            next_file(io, &Paths::of(root, &edit.metadata), &edit, is_first)?
        };
        Ok(Attempt { edit, commit, is_first, target, in_doubt: false })
    }

    /// Sending it again is safe: it names one file, or requires a state that it ends.
    pub async fn send(&mut self, io: &Io) -> Result<Sent> {
        let sent = match &self.target {
            Target::Catalog { request } => catalog::commit(io, request).await?,
            Target::File { metadata, bytes, .. } => {
                match io.put_if(&metadata.path, bytes.clone(), Condition::Absent).await? {
                    Written::Done(_) if self.is_first => Sent::Applied(metadata.clone()),
                    Written::Done(_) => match confirm(io, &self.edit.base, metadata).await {
                        Ok(Created::Committed) => Sent::Applied(metadata.clone()),
                        Ok(Created::Withdrawn) => {
                            bail!(NotFound, "another table has taken the place of the one at {}", metadata.location)
                        }
                        Err(error) => Sent::Unknown(error),
                    },
                    Written::Unknown(error) => Sent::Unknown(error),
                    Written::Refused { maybe_ours } => {
                        self.in_doubt |= maybe_ours;
                        Sent::Refused
                    }
                }
            }
        };
        Ok(sent)
    }

    /// Whether it is part of `newest`; `None` if it is not but may still arrive.
    pub async fn has_landed(&self, io: &Io, newest: Option<&Metadata>) -> Result<Option<bool>> {
        let mut commits = newest.iter().flat_map(|newest| &newest.commits);
        if self.commit.is_some()
            && commits.any(|commit| Some(commit.id) == self.commit || commit.previous == self.commit)
        {
            return Ok(Some(true));
        }
        if !self.in_doubt {
            return Ok(Some(false));
        }
        let Some(newest) = newest else { return Ok(None) };
        if self.is_first {
            return Ok(Some(newest.uuid == self.edit.metadata.uuid));
        }
        match &self.target {
            Target::File { metadata, .. } if names::version_of(&newest.path) < names::version_of(&metadata.path) => {
                Ok(None)
            }
            Target::File { metadata, bytes, .. } => {
                let found = io.find(&metadata.path).await?;
                let is_ours = found.as_ref().map(|found| found.bytes == bytes);
                let stored_ms = found.and_then(|found| found.modified_ms);
                let is_logged = newest.has_logged(&metadata.path) || newest.path == metadata.path;
                match is_ours {
                    Some(false) => return Ok(Some(false)),
                    Some(true) if is_logged => return Ok(Some(true)),
                    Some(true) if is_older_than(io, newest, stored_ms).await? => io.delete(&metadata.path).await?,
                    _ if self.commit.is_none() && self.edit.is_visible_in(newest) => return Ok(Some(true)),
                    _ if self.commit.is_none() || self.may_have_expired(newest) => return Err(cleaned_up()),
                    Some(true) => io.delete(&metadata.path).await?,
                    None => {}
                }
                Ok(Some(false))
            }
            Target::Catalog { .. } if self.commit.is_none() && self.edit.is_visible_in(newest) => Ok(Some(true)),
            Target::Catalog { .. } if self.edit.requirements(newest) == self.edit.requirements(&self.edit.base) => {
                Ok(None)
            }
            Target::Catalog { .. } if self.commit.is_some() && self.may_have_expired(newest) => Err(cleaned_up()),
            Target::Catalog { .. } => Ok(Some(false)),
        }
    }

    /// If the snapshot that took our sequence number has expired, it may have been ours.
    fn may_have_expired(&self, newest: &Metadata) -> bool {
        let ours = self.edit.metadata.last_sequence;
        newest.last_sequence >= ours && newest.commits.iter().all(|commit| commit.sequence != ours)
    }

    pub fn commit(&self) -> Option<SnapshotId> {
        self.commit
    }

    /// After a commit by path. Readers cope if none of this happens.
    pub async fn tidy_up(&self, io: &Io, paths: &Paths, newest: &Metadata) {
        let (Target::File { metadata, unlogged, .. }, Some(version)) = (&self.target, names::version_of(&newest.path))
        else {
            return;
        };
        let folder = path::parent(&metadata.path);
        let hinted = hint::advance(io, folder, version).await;
        if hinted.is_ok() && metadata.flag(DELETE_AFTER_COMMIT, false) {
            let files = unlogged.iter().filter_map(|file| paths.resolve(file).ok());
            let files: Vec<String> = files
                .filter(|file| path::parent(file) == folder && names::version_of(file).is_some_and(|old| old < version))
                .collect();
            // A file that stays behind is left to a vacuum.
            _ = io.delete_all(&files).await;
        }
    }
}

/// What became of a `vN` that we created.
enum Created {
    Committed,
    /// It was in another table's folder, and has been deleted again.
    Withdrawn,
}

/// Checks that `created` really follows `base`. An error leaves that in doubt.
///
/// It moves the hint at the same time, so a commit that meets no other writer pays no round trip for it.
async fn confirm(io: &Io, base: &Metadata, created: &Metadata) -> Result<Created> {
    let folder = path::parent(&created.path);
    let version = names::version_of(&created.path).unwrap_or(1);
    let (swapped, base_remains) = join!(hint::swap(io, folder, version), locate::remains(io, base));
    let swapped = swapped == Some(true);
    let base_remains = base_remains?;

    let hint = if swapped { Hint::Version(version) } else { hint::read(io, folder).await? };
    if base_remains && hint.version() <= Some(version) {
        return Ok(Created::Committed);
    }
    if !base_remains && is_replaced(io, base, &hint).await? {
        if swapped {
            hint::overwrite(io, folder, version.saturating_sub(1)).await?;
        }
        io.delete(&created.path).await?;
        return Ok(Created::Withdrawn);
    }
    bail!(Conflict, "old metadata files may have been cleaned up while the commit was being made")
}

/// For a `base` whose file is not as it was: whether another table is in its place.
async fn is_replaced(io: &Io, base: &Metadata, hint: &Hint) -> Result<bool> {
    let mut other = locate::load(io, &base.path).await?;
    if let (None, Some(hinted)) = (&other, hint.version()) {
        other = locate::load(io, &names::versioned(path::parent(&base.path), hinted, names::is_gzipped(base))).await?;
    }
    Ok(other.is_some_and(|other| !other.continues(base)))
}

/// Whether `newest` was stored before that time. It cannot have been built on a file that was stored after it.
async fn is_older_than(io: &Io, newest: &Metadata, stored_ms: Option<i64>) -> Result<bool> {
    let newest_ms = io.find(&newest.path).await?.and_then(|found| found.modified_ms);
    Ok(newest_ms.is_some() && newest_ms < stored_ms)
}

fn cleaned_up() -> Error {
    err!(CommitUnknown, "the versions that would tell have been cleaned up")
}

fn next_file(io: &Io, paths: &Paths, edit: &Edit, is_first: bool) -> Result<Target> {
    let (base, mut metadata) = (&edit.base, edit.metadata.clone());
    let newest_commit = metadata.commits.last().map_or(0, |commit| commit.timestamp_ms);
    let last_moved = metadata.snapshot_log.last().map_or(0, |(dated_ms, _)| *dated_ms);
    metadata.last_updated_ms = io.now_ms().max(base.last_updated_ms).max(newest_commit).max(last_moved);
    let file = match names::successor(base) {
        _ if is_first => names::versioned(&path::join(&paths.root, METADATA_FOLDER), 1, names::is_gzipped(base)),
        Some(file) => file,
        None => bail!(Unsupported, "{} was committed by a catalog; write through that catalog", base.path),
    };
    // A log that the edit has emptied stays empty.
    if !is_first && metadata.metadata_log.len() == base.metadata_log.len() {
        metadata
            .metadata_log
            .push(json!({ "timestamp-ms": base.last_updated_ms, "metadata-file": paths.record(&base.path) }));
    }
    let logged = metadata.amount(LOGGED_VERSIONS).unwrap_or(DEFAULT_LOGGED_VERSIONS).max(1);
    let excess = metadata.metadata_log.len().saturating_sub(logged.try_into().unwrap_or(usize::MAX));
    let unlogged =
        metadata.metadata_log.drain(..excess).filter_map(|entry| Some(entry["metadata-file"].as_str()?.to_owned()));
    let unlogged = unlogged.collect();
    let mut bytes = metadata.to_text().into_bytes();
    if names::is_gzipped(base) {
        let text = std::mem::take(&mut bytes);
        // Reading from a slice cannot fail.
        _ = flate2::bufread::GzEncoder::new(&text[..], flate2::Compression::default()).read_to_end(&mut bytes);
    }
    metadata.stored_at(&file, &bytes);
    Ok(Target::File { metadata: Rc::new(metadata), bytes: bytes.into(), unlogged })
}
