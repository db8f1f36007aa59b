//! One try at making new metadata the table's current one, by path or through the catalog.
//!
//! Creating `vN.metadata.json` wins version N ("File System Tables" in the specification), unless an earlier file of
//! that name has been cleaned up. So each commit by path checks for that afterwards, and is in doubt until the newest
//! version shows it if the check fails.

use futures::join;
use serde_json::json;

use super::hint_update;
use super::next_file::NextFile;
use super::rest::{self, CommitStatus};
use crate::error::{Error, Result};
use crate::format::Landed;
use crate::format::iceberg::locate::version_hint::{self, VersionHint};
use crate::format::iceberg::locate::{file_names, file_system};
use crate::format::iceberg::metadata::paths::Paths;
use crate::format::iceberg::metadata::snapshot::SnapshotId;
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::format::iceberg::write::metadata::builder::MetadataBuilder;
use crate::io::{Condition, Io, Written, path};
use crate::{bail, err};

const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";

/// A commit that is ready to be sent, as often as its outcome stays unknown.
pub struct CommitAttempt {
    builder: MetadataBuilder,
    /// The snapshot that it adds, if any.
    snapshot_id: Option<SnapshotId>,
    creates_table: bool,
    target: Target,
    /// Whether it may have landed, or may yet.
    pub in_doubt: bool,
}

/// What is sent.
enum Target {
    /// The JSON of a `CommitTableRequest`.
    Catalog(String),
    File(NextFile),
}

impl CommitAttempt {
    /// Encodes the builder's changes to the table at `root`.
    pub fn new(
        io: &Io,
        root: &str,
        builder: MetadataBuilder,
        snapshot_id: Option<SnapshotId>,
        creates_table: bool,
    ) -> Result<CommitAttempt> {
        builder.base.require_whole_history()?;
        let target = if io.has_catalog() {
            let requirements = if creates_table {
                vec![json!({ "type": "assert-create" })]
            } else {
                builder.requirements(&builder.base)
            };
            Target::Catalog(json!({ "requirements": requirements, "updates": builder.updates }).to_string())
        } else {
            Target::File(NextFile::new(io, &Paths::of(root, &builder.metadata), &builder, creates_table)?)
        };
        Ok(CommitAttempt { builder, snapshot_id, creates_table, target, in_doubt: false })
    }

    /// Sending it again is safe: it names one file, or requires a state that it ends.
    pub async fn send(&mut self, io: &Io) -> Result<CommitStatus> {
        let file = match &mut self.target {
            Target::Catalog(request) => return rest::commit(io, request).await,
            Target::File(file) => file,
        };
        let (bytes, held) = file.bytes_to_store(io).await?;
        let metadata = &file.metadata;
        let written = io.put_if(&metadata.path, bytes, Condition::Absent).await?;
        drop(held);

        Ok(match written {
            Written::Done(_) if self.creates_table => CommitStatus::Applied(metadata.clone()),
            Written::Done(_) => match confirm(io, &self.builder.base, metadata).await {
                Ok(Created::Committed) => CommitStatus::Applied(metadata.clone()),
                Ok(Created::Withdrawn) => {
                    bail!(NotFound, "another table has taken the place of the one at {}", metadata.location)
                }
                Err(error) => CommitStatus::Unknown(error),
            },
            Written::Unknown(error) => CommitStatus::Unknown(error),
            Written::Refused { maybe_ours } => {
                self.in_doubt |= maybe_ours;
                CommitStatus::Refused
            }
        })
    }

    /// Whether it is part of `newest`. If it is, the version is that of its own snapshot, where it adds one.
    pub async fn landed(&self, io: &Io, newest: Option<&TableMetadata>) -> Result<Landed> {
        // Our snapshot may have expired already, and show only as the one before another.
        if let Some(ours) = self.snapshot_id
            && let Some(newest) = newest
            && newest.snapshots.iter().any(|snapshot| snapshot.id == ours || snapshot.previous == Some(ours))
        {
            return Ok(self.yes());
        }
        if !self.in_doubt {
            return Ok(Landed::No);
        }

        let Some(newest) = newest else { return Ok(Landed::Undecided) };
        if self.creates_table {
            return Ok(if newest.uuid == self.builder.metadata.uuid { self.yes() } else { Landed::No });
        }
        match &self.target {
            Target::File(file) => self.landed_by_path(io, file, newest).await,
            Target::Catalog(_) => self.landed_in_catalog(newest),
        }
    }

    /// The answer that it has landed.
    fn yes(&self) -> Landed {
        Landed::Yes(self.snapshot_id.map(|id| id.to_string()))
    }

    /// For a try in doubt whose snapshot `newest` does not show. If our file is no part of the table, it is deleted.
    async fn landed_by_path(&self, io: &Io, file: &NextFile, newest: &TableMetadata) -> Result<Landed> {
        let path = &file.metadata.path;
        if file_names::version_of(&newest.path) < file_names::version_of(path) {
            return Ok(Landed::Undecided);
        }

        let found = file.find_stored(io).await?;
        let is_stored = found.is_some();
        if let Some(found) = found {
            if !found.is_ours {
                return Ok(Landed::No);
            }
            if newest.has_logged(path) || newest.path == *path {
                return Ok(self.yes());
            }
            if is_older_than(io, newest, found.modified_ms).await? {
                io.delete(path).await?;
                return Ok(Landed::No);
            }
        }

        // The file of that version has left the log, or is gone, so only the table's contents can tell.
        if self.snapshot_id.is_none() && self.builder.is_visible_in(newest) {
            return Ok(self.yes());
        }
        if self.snapshot_id.is_none() || self.may_have_expired(newest) {
            return Err(cleaned_up());
        }
        if is_stored {
            io.delete(path).await?;
        }
        Ok(Landed::No)
    }

    /// For a request in doubt whose snapshot `newest` does not show.
    fn landed_in_catalog(&self, newest: &TableMetadata) -> Result<Landed> {
        if self.snapshot_id.is_none() && self.builder.is_visible_in(newest) {
            return Ok(self.yes());
        }
        // While its requirements hold, the request may still be applied.
        if self.builder.requirements(newest) == self.builder.requirements(&self.builder.base) {
            return Ok(Landed::Undecided);
        }
        if self.snapshot_id.is_some() && self.may_have_expired(newest) {
            return Err(cleaned_up());
        }
        Ok(Landed::No)
    }

    /// If the snapshot that took our sequence number has expired, it may have been ours.
    fn may_have_expired(&self, newest: &TableMetadata) -> bool {
        let ours = self.builder.metadata.last_sequence_number;
        newest.last_sequence_number >= ours && newest.snapshots.iter().all(|snapshot| snapshot.sequence_number != ours)
    }

    /// After a commit by path: moves the hint, and then deletes old metadata files if the table asks for that. Readers
    /// cope if none of this happens.
    pub async fn tidy_up(&self, io: &Io, paths: &Paths, newest: &TableMetadata) {
        let Target::File(NextFile { metadata, unlogged, .. }) = &self.target else { return };
        let Some(version) = file_names::version_of(&newest.path) else { return };
        let folder = path::parent(&metadata.path);

        let hinted = hint_update::advance(io, folder, version).await;
        if hinted.is_ok() && metadata.bool_property(DELETE_AFTER_COMMIT, false) {
            let mut files: Vec<String> = unlogged.iter().filter_map(|file| paths.resolve(file).ok()).collect();
            files.retain(|file| {
                path::parent(file) == folder && file_names::version_of(file).is_some_and(|old| old < version)
            });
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
async fn confirm(io: &Io, base: &TableMetadata, created: &TableMetadata) -> Result<Created> {
    let folder = path::parent(&created.path);
    let version = file_names::version_of(&created.path).unwrap_or(1);
    let (swapped, base_remains) = join!(hint_update::swap(io, folder, version), file_system::remains(io, base));
    let swapped = swapped == Some(true);
    let base_remains = base_remains?;

    let hint = if swapped { VersionHint::Version(version) } else { version_hint::read(io, folder).await? };
    if base_remains && hint.version() <= Some(version) {
        return Ok(Created::Committed);
    }
    if !base_remains && is_replaced(io, base, &hint).await? {
        if swapped {
            hint_update::overwrite(io, folder, version.saturating_sub(1)).await?;
        }
        io.delete(&created.path).await?;
        return Ok(Created::Withdrawn);
    }
    bail!(Conflict, "old metadata files may have been cleaned up while the commit was being made")
}

/// For a `base` whose file is not as it was: whether another table is in its place.
async fn is_replaced(io: &Io, base: &TableMetadata, hint: &VersionHint) -> Result<bool> {
    let mut other = file_system::load(io, &base.path).await?;
    if other.is_none()
        && let Some(hinted) = hint.version()
    {
        let file = file_names::versioned(path::parent(&base.path), hinted, file_names::is_gzipped(base));
        other = file_system::load(io, &file).await?;
    }
    Ok(other.is_some_and(|other| !other.continues(base)))
}

/// Whether `newest` was stored before that time. It cannot have been built on a file that was stored after it.
async fn is_older_than(io: &Io, newest: &TableMetadata, stored_ms: Option<i64>) -> Result<bool> {
    let newest_ms = io.find(&newest.path).await?.and_then(|found| found.modified_ms);
    Ok(newest_ms.is_some() && newest_ms < stored_ms)
}

fn cleaned_up() -> Error {
    err!(CommitUnknown, "the versions that would tell have been cleaned up")
}
