//! One try at making an edit the table's newest metadata, by path or through the catalog.
//!
//! Creating `vN.metadata.json` wins version N, unless an earlier file of that name has been cleaned up.
//! Where that may be so, the commit is in doubt until the newest version shows it.

use std::io::Read;
use std::rc::Rc;

use bytes::Bytes;
use futures::future::join_all;
use serde_json::json;

use super::METADATA_FOLDER;
use super::catalog::{self, Sent};
use super::edit::Edit;
use super::locate::{self, HINT};
use super::metadata::{Metadata, SnapshotId};
use super::paths::Paths;
use crate::error::{Error, Result};
use crate::io::{Condition, Io, Written, path};
use crate::{bail, err};

const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";
const LOGGED_VERSIONS: &str = "write.metadata.previous-versions-max";
const DEFAULT_LOGGED_VERSIONS: i64 = 100;

/// Too short for others to fill a metadata log of the default length, and then to vacuum.
const QUICK_MS: i64 = 3000;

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
    pub fn new(io: &Io, paths: &Paths, edit: Edit, commit: Option<SnapshotId>, is_first: bool) -> Result<Attempt> {
        let target = if io.has_catalog() {
            let requirements =
                if is_first { vec![json!({ "type": "assert-create" })] } else { edit.requirements(&edit.base) };
            Target::Catalog { request: json!({ "requirements": requirements, "updates": edit.updates }).to_string() }
        } else {
            next_file(io, paths, &edit, is_first)?
        };
        Ok(Attempt { edit, commit, is_first, target, in_doubt: false })
    }

    /// Sending it again is safe: it names one file, or requires a state that it ends.
    pub async fn send(&mut self, io: &Io, begun_ms: i64) -> Result<Sent> {
        let sent = match &self.target {
            Target::Catalog { request } => catalog::commit(io, request).await?,
            Target::File { metadata, bytes, .. } => {
                match io.put_if(&metadata.path, bytes.clone(), Condition::Absent).await? {
                    Written::Done(_) => match self.require_fresh_name(io, begun_ms).await {
                        Ok(()) => Sent::Applied(metadata.clone()),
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

    async fn require_fresh_name(&self, io: &Io, begun_ms: i64) -> Result<()> {
        let base = &self.edit.base;
        let cleans_early = base.flag(DELETE_AFTER_COMMIT, false) || base.amount(LOGGED_VERSIONS).is_some();
        let is_at_risk = !self.is_first && (cleans_early || io.now_ms() - begun_ms > QUICK_MS);
        if is_at_risk && locate::is_left_behind(io, base).await? {
            bail!(Conflict, "old metadata files were cleaned up while the commit was being made");
        }
        Ok(())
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
            Target::File { metadata, .. } if locate::version_of(&newest.path) < locate::version_of(&metadata.path) => {
                Ok(None)
            }
            Target::File { metadata, bytes, .. } => {
                let is_ours = io.find(&metadata.path).await?.map(|found| found.bytes == bytes);
                let logged = newest.metadata_log.iter().filter_map(|entry| entry["metadata-file"].as_str());
                let is_logged =
                    logged.chain([&*newest.path]).any(|file| path::name(file) == path::name(&metadata.path));
                match is_ours {
                    Some(false) => return Ok(Some(false)),
                    Some(true) if is_logged => return Ok(Some(true)),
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
        let (Target::File { metadata, unlogged, .. }, Some(version)) = (&self.target, locate::version_of(&newest.path))
        else {
            return;
        };
        let folder = path::parent(&metadata.path);
        let hinted = io.put(&path::join(folder, HINT), version.to_string().into()).await;
        if hinted.is_ok() && metadata.flag(DELETE_AFTER_COMMIT, false) {
            let files = unlogged.iter().filter_map(|file| paths.resolve(file).ok());
            let files: Vec<String> = files
                .filter(|file| {
                    path::parent(file) == folder && locate::version_of(file).is_some_and(|old| old < version)
                })
                .collect();
            join_all(files.iter().map(|file| io.delete(file))).await;
        }
    }
}

fn cleaned_up() -> Error {
    err!(CommitUnknown, "the versions that would tell have been cleaned up")
}

fn next_file(io: &Io, paths: &Paths, edit: &Edit, is_first: bool) -> Result<Target> {
    let (base, mut metadata) = (&edit.base, edit.metadata.clone());
    let newest_commit = metadata.commits.last().map_or(0, |commit| commit.timestamp_ms);
    metadata.last_updated_ms = io.now_ms().max(base.last_updated_ms).max(newest_commit);
    let file = match locate::successor(base) {
        _ if is_first => locate::versioned(&path::join(&paths.root, METADATA_FOLDER), 1, locate::is_gzipped(base)),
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
    if locate::is_gzipped(base) {
        let text = std::mem::take(&mut bytes);
        // Reading from a slice cannot fail.
        _ = flate2::bufread::GzEncoder::new(&text[..], flate2::Compression::default()).read_to_end(&mut bytes);
    }
    metadata.stored_at(&file, &bytes);
    Ok(Target::File { metadata: Rc::new(metadata), bytes: bytes.into(), unlogged })
}
