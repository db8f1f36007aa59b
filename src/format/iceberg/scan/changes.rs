//! What each commit did to the table's files, found by comparing its manifests with those before it.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use futures::try_join;

use super::plan::{LiveDataFiles, to_slice};
use crate::bail;
use crate::error::Result;
use crate::format::CommitFiles;
use crate::format::iceberg::manifest::file::{EntryStatus, ManifestFile, Manifests};
use crate::format::iceberg::metadata::schema::ROW_ID;
use crate::format::iceberg::metadata::snapshot::Snapshot;
use crate::format::iceberg::state::TableState;
use crate::io::{Io, Reservation};
use crate::model::Slice;
use crate::read::Emitter;

/// Gives the changes of each snapshot from `from` to `to`, both included, oldest first.
pub async fn commits(
    table: &TableState,
    io: &Io,
    from: &str,
    to: Option<&str>,
    out: Emitter<CommitFiles>,
) -> Result<()> {
    let first = table.version(from)?;
    let last = match to {
        Some(to) => Some(table.version(to)?),
        None => table.snapshot.as_ref(),
    };
    let ancestors = table.metadata.ancestors(last.map(|snapshot| snapshot.id));
    let Some(start) = ancestors.iter().position(|snapshot| snapshot.id == first.id) else {
        let to = to.unwrap_or("the table's version");
        if ancestors.last().is_some_and(|oldest| follows_gap(oldest, first)) {
            bail!(NotFound, "a version between {from} and {to} has expired");
        }
        bail!(InvalidArgument, "version {from} does not lead to {to}");
    };

    for index in (0..=start).rev() {
        let snapshot = ancestors[index];
        let operation = snapshot.summary().remove("operation").unwrap_or_default();
        // A `replace` changes files, but no rows ("Snapshots" in the specification).
        if operation == "replace" {
            continue;
        }

        let previous = ancestors.get(index + 1).copied();
        let has_lost_parent = previous.is_none() && had_parent(table, io, snapshot).await?;
        let mut files = if !has_lost_parent {
            compare(table, io, previous, snapshot).await?
        } else if operation == "append" {
            appended(table, io, snapshot).await?
        } else {
            bail!(NotFound, "the changes of version {} need the version before it, which has expired", snapshot.id);
        };

        files.version = snapshot.id.to_string();
        files.timestamp_ms = snapshot.timestamp_ms;
        files.verbatim = files.removed.is_empty() || files.added.is_empty();
        files.identity = row_identity(table, &files);
        out.emit(files).await;
    }
    Ok(())
}

/// Whether expired snapshots may have led from `earlier` to `oldest`, the last of its lineage that remains.
fn follows_gap(oldest: &Snapshot, earlier: &Snapshot) -> bool {
    let may_have_had_parent = oldest.previous.is_some() || oldest.sequence_number != 1;
    may_have_had_parent
        && (earlier.sequence_number, earlier.timestamp_ms) < (oldest.sequence_number, oldest.timestamp_ms)
}

/// Whether a snapshot was built on another. pyiceberg erases `parent-snapshot-id` when the parent expires, and the
/// files that the snapshot took over would then pass for new ones.
async fn had_parent(table: &TableState, io: &Io, snapshot: &Rc<Snapshot>) -> Result<bool> {
    if snapshot.previous.is_some() {
        return Ok(true);
    }
    if snapshot.sequence_number == 1 {
        return Ok(false);
    }

    let shows_earlier_files = |manifest: &Rc<ManifestFile>| {
        manifest.added_snapshot_id != snapshot.id as i64
            || manifest.files.existing > Some(0)
            || manifest.files.deleted > Some(0)
    };
    Ok(table.manifests(io, Some(snapshot)).await?.iter().any(shows_earlier_files))
}

/// The columns that pair a removed row with the added row that updates it: the identifier fields, or else `_row_id`.
fn row_identity(table: &TableState, files: &CommitFiles) -> Vec<i32> {
    let is_top_level = |id: &i32| table.schema().fields.iter().any(|field| field.id == *id);
    let key = &table.info.definition.primary_key;
    if !key.is_empty() && key.iter().all(is_top_level) {
        return key.clone();
    }

    let has_row_ids = files.removed.iter().chain(&files.added).all(|slice| !slice.inherited.is_empty());
    if has_row_ids && is_top_level(&ROW_ID) { vec![ROW_ID] } else { Vec::new() }
}

/// An append marks its own files, so it needs no earlier snapshot.
async fn appended(table: &TableState, io: &Io, snapshot: &Rc<Snapshot>) -> Result<CommitFiles> {
    let mut manifests = table.manifests(io, Some(snapshot)).await?;
    manifests.retain(|manifest| !manifest.holds_deletes && manifest.added_snapshot_id == snapshot.id as i64);

    let mut files = LiveDataFiles::new(table, io, &manifests, &[]);
    let mut difference = Difference::new(io);
    while let Some(entry) = files.next().await? {
        if entry.status == EntryStatus::Added && entry.snapshot_id == snapshot.id as i64 {
            difference.note(None, to_slice(table, &entry, &files.deletes)?)?;
        }
    }
    Ok(difference.files)
}

/// The slices that differ between two snapshots. It reads only the manifests that may hold such a slice.
async fn compare(
    table: &TableState,
    io: &Io,
    previous: Option<&Rc<Snapshot>>,
    snapshot: &Rc<Snapshot>,
) -> Result<CommitFiles> {
    let (mut old, mut new) = try_join!(table.manifests(io, previous), table.manifests(io, Some(snapshot)))?;
    let data_paths = |manifests: &Manifests| live_paths(manifests, false);
    let delete_paths = |manifests: &Manifests| live_paths(manifests, true);

    // The files of a manifest that both have change only if the deletes do.
    let shared = &data_paths(&old) & &data_paths(&new);
    let is_shared = |manifest: &ManifestFile| shared.contains(&manifest.path);
    if delete_paths(&old) == delete_paths(&new) {
        new.retain(|manifest| !is_shared(manifest));
    }
    old.retain(|manifest| !is_shared(manifest));

    let mut old_slices = BTreeMap::new();
    let mut difference = Difference::new(io);
    let mut old_files = LiveDataFiles::new(table, io, &old, &[]);
    while let Some(entry) = old_files.next().await? {
        let slice = to_slice(table, &entry, &old_files.deletes)?;
        difference.held.grow(slice.memory_size())?;
        // By the resolved path, as the first commit to a copy records every file anew.
        old_slices.insert(slice.path().to_owned(), slice);
    }

    let mut new_files = LiveDataFiles::new(table, io, &new, &old_files.deletes.key_columns());
    while let Some(entry) = new_files.next().await? {
        let after = to_slice(table, &entry, &new_files.deletes)?;
        let before = match is_shared(&entry.manifest) {
            true => Some(to_slice(table, &entry, &old_files.deletes)?),
            false => old_slices.remove(after.path()),
        };
        difference.note(before, after)?;
    }

    difference.files.removed.extend(old_slices.into_values());
    Ok(difference.files)
}

/// The recorded paths of the manifests of one kind that may have live files.
fn live_paths(manifests: &Manifests, of_deletes: bool) -> HashSet<String> {
    let of_kind = manifests.iter().filter(|manifest| manifest.holds_deletes == of_deletes && manifest.may_be_live());
    of_kind.map(|manifest| manifest.path.clone()).collect()
}

/// One commit's changes so far, with the memory that they take.
struct Difference {
    files: CommitFiles,
    held: Reservation,
}

impl Difference {
    fn new(io: &Io) -> Difference {
        Difference { files: CommitFiles::default(), held: io.reservation("the files that a commit changed") }
    }

    /// Notes a data file's slice before and after the commit, unless they are the same.
    fn note(&mut self, before: Option<Slice>, after: Slice) -> Result<()> {
        if before.as_ref().is_none_or(|before| before.identity() != after.identity()) {
            self.held.grow(after.memory_size() + before.as_ref().map_or(0, Slice::memory_size))?;
            self.files.removed.extend(before);
            self.files.added.push(after);
        }
        Ok(())
    }
}
