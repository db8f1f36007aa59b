//! What each commit did to the table's files, found by comparing its manifests with those before it.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::manifest_list::{ManifestFile, Manifests, Status};
use super::metadata::Commit;
use super::plan::{DataFiles, slice};
use super::schema::ROW_ID;
use super::view::View;
use crate::bail;
use crate::error::Result;
use crate::format::CommitFiles;
use crate::io::{Io, Reservation};
use crate::model::Slice;
use crate::read::Emitter;

pub async fn commits(view: &View, io: &Io, from: &str, to: Option<&str>, out: Emitter<CommitFiles>) -> Result<()> {
    let first = view.version(from)?;
    let last = to.map(|to| view.version(to)).transpose()?.or(view.commit.as_ref());
    let lineage = view.metadata.lineage(last.map(|commit| commit.id));
    let Some(start) = lineage.iter().position(|commit| commit.id == first.id) else {
        if lineage.last().is_some_and(|oldest| follows_gap(oldest, first)) {
            bail!(NotFound, "a version between {from} and {} has expired", to.unwrap_or("the table's version"));
        }
        bail!(InvalidArgument, "version {from} does not lead to {}", to.unwrap_or("the table's version"));
    };
    for index in (0..=start).rev() {
        let commit = lineage[index];
        let operation = commit.summary().remove("operation").unwrap_or_default();
        let mut files = match lineage.get(index + 1).copied() {
            _ if operation == "replace" => continue,
            None if had_parent(view, io, commit).await? => match operation.as_str() {
                "append" => appended(view, io, commit).await?,
                _ => bail!(
                    NotFound,
                    "the changes of version {} need the version before it, which has expired",
                    commit.id
                ),
            },
            previous => compare(view, io, previous, commit).await?,
        };
        files.version = commit.id.to_string();
        files.timestamp_ms = commit.timestamp_ms;
        files.verbatim = files.removed.is_empty() || files.added.is_empty();
        files.identity = identity(view, &files);
        out.emit(files).await;
    }
    Ok(())
}

/// Whether expired snapshots may have led from `earlier` to `oldest`, the last of its lineage that remains.
fn follows_gap(oldest: &Commit, earlier: &Commit) -> bool {
    let may_have_had_parent = oldest.previous.is_some() || oldest.sequence != 1;
    may_have_had_parent && (earlier.sequence, earlier.timestamp_ms) < (oldest.sequence, oldest.timestamp_ms)
}

/// Whether a snapshot was built on another. pyiceberg erases `parent-snapshot-id` when the parent expires, and the
/// files that the snapshot took over would then pass for new ones.
async fn had_parent(view: &View, io: &Io, commit: &Rc<Commit>) -> Result<bool> {
    if commit.previous.is_some() || commit.sequence == 1 {
        return Ok(commit.previous.is_some());
    }
    let shows_earlier_files = |manifest: &Rc<ManifestFile>| {
        let has = |status: Status| manifest.files[status as usize] > Some(0);
        manifest.added_by != commit.id as i64 || has(Status::Existing) || has(Status::Deleted)
    };
    Ok(view.manifests(io, Some(commit)).await?.iter().any(shows_earlier_files))
}

fn identity(view: &View, files: &CommitFiles) -> Vec<i32> {
    let top_level = |id: &i32| view.schema().fields.iter().any(|field| field.id == *id);
    let key = &view.info.definition.primary_key;
    if !key.is_empty() && key.iter().all(top_level) {
        return key.clone();
    }
    let has_row_ids = files.removed.iter().chain(&files.added).all(|slice| !slice.inherited.is_empty());
    if has_row_ids && top_level(&ROW_ID) { vec![ROW_ID] } else { Vec::new() }
}

/// An append marks its own files, so it needs no earlier snapshot.
async fn appended(view: &View, io: &Io, commit: &Rc<Commit>) -> Result<CommitFiles> {
    let mut manifests = view.manifests(io, Some(commit)).await?;
    manifests.retain(|manifest| !manifest.holds_deletes && manifest.added_by == commit.id as i64);
    let (mut files, mut difference) = (DataFiles::new(view, io, &manifests, &[]), Difference::new(io));
    while let Some(entry) = files.next().await? {
        if entry.status == Status::Added && entry.snapshot_id == commit.id as i64 {
            difference.note(None, slice(view, &entry, &files.deletes)?)?;
        }
    }
    Ok(difference.files)
}

async fn compare(view: &View, io: &Io, previous: Option<&Rc<Commit>>, commit: &Rc<Commit>) -> Result<CommitFiles> {
    let (mut old, mut new) = futures::try_join!(view.manifests(io, previous), view.manifests(io, Some(commit)))?;
    let paths = |manifests: &Manifests, deletes: bool| -> HashSet<String> {
        let of_kind = manifests.iter().filter(|manifest| manifest.holds_deletes == deletes && manifest.may_be_live());
        of_kind.map(|manifest| manifest.path.clone()).collect()
    };
    let shared = &paths(&old, false) & &paths(&new, false);
    let is_shared = |manifest: &ManifestFile| shared.contains(&manifest.path);
    // The files of a manifest that both have change only if the deletes do.
    if paths(&old, true) == paths(&new, true) {
        new.retain(|manifest| !is_shared(manifest));
    }
    old.retain(|manifest| !is_shared(manifest));

    let (mut before, mut difference) = (BTreeMap::new(), Difference::new(io));
    let mut old_files = DataFiles::new(view, io, &old, &[]);
    while let Some(entry) = old_files.next().await? {
        let slice = slice(view, &entry, &old_files.deletes)?;
        difference.held.grow(slice.memory_size())?;
        // By the resolved path, as the first commit to a copy records every file anew.
        before.insert(slice.path().to_owned(), slice);
    }
    let mut new_files = DataFiles::new(view, io, &new, &old_files.deletes.key_columns());
    while let Some(entry) = new_files.next().await? {
        let is = slice(view, &entry, &new_files.deletes)?;
        let was = match is_shared(&entry.manifest) {
            true => Some(slice(view, &entry, &old_files.deletes)?),
            false => before.remove(is.path()),
        };
        difference.note(was, is)?;
    }
    difference.files.removed.extend(before.into_values());
    Ok(difference.files)
}

struct Difference {
    files: CommitFiles,
    held: Reservation,
}

impl Difference {
    fn new(io: &Io) -> Difference {
        Difference { files: CommitFiles::default(), held: io.reservation("the files that a commit changed") }
    }

    fn note(&mut self, was: Option<Slice>, is: Slice) -> Result<()> {
        if was.as_ref().is_none_or(|was| was.identity() != is.identity()) {
            self.held.grow(is.memory_size() + was.as_ref().map_or(0, Slice::memory_size))?;
            self.files.removed.extend(was);
            self.files.added.push(is);
        }
        Ok(())
    }
}
