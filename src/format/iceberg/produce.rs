//! Makes a snapshot: its manifests, its manifest list and its record in the table metadata.
//!
//! All of these depend on the parent, so each try at a commit makes them anew.

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use futures::future::join_all;
use serde_json::{Value as Json, json};

use super::data_files::{self, Describer};
use super::entry::{Content, ContentFile, Entry, Metrics};
use super::location::METADATA_PATH;
use super::manifest::EntryReader;
use super::manifest_list::{ManifestFile, Manifests, Status};
use super::manifest_writer::{ManifestWriter, Tracking, write_list};
use super::metadata::{Commit, REPLACED_HEAD};
use super::partition::Spec;
use super::paths::Paths;
use super::plan::DataFiles;
use super::record::remember;
use super::summary::Tally;
use super::view::View;
use super::{METADATA_FOLDER, merge};
use crate::bail;
use crate::error::Result;
use crate::io::{Io, path};
use crate::model::{Overlay, Slice};
use crate::write::WrittenFile;

/// Finished files wait up to this size, so that a small commit uploads all of them in one round trip.
const UNSENT_BYTES: usize = 4 << 20;

/// What a new snapshot does.
#[derive(Default)]
pub struct Recipe<'a> {
    pub id: i64,
    pub operation: &'a str,
    pub added: &'a [WrittenFile],
    pub removed: &'a [Rc<Slice>],
    /// Merges every small manifest, and drops every delete that applies to nothing.
    pub tidy: bool,
    /// Manifests to write again, in place of those that are due to be merged.
    pub rewritten: Manifests,
    /// Takes this snapshot as its parent, in place of the branch's head. Adding removed files again
    /// instead would let Iceberg's Java library delete them when the removal expires.
    pub restored: Option<Rc<Commit>>,
}

/// The manifests to write again, and the files to leave out of them.
#[derive(Default)]
pub struct Rework {
    pub manifests: HashSet<String>,
    /// Resolved paths, with an offset for a deletion vector.
    dropped: HashSet<(String, Option<u64>)>,
    /// Whether paths under a former location of the table are brought up to date.
    updates_paths: bool,
    /// The recorded paths that must stay as they are even so, as position delete files spell them.
    fixed_paths: HashSet<String>,
}

impl Rework {
    pub async fn choose(io: &Io, view: &View, manifests: &Manifests, recipe: &Recipe<'_>) -> Result<Rework> {
        let mut rework = Rework::default();
        let mut are_located = true;
        let present: HashSet<&str> = manifests.iter().map(|manifest| &*manifest.path).collect();
        for slice in recipe.removed {
            rework.dropped.insert((slice.path().to_owned(), None));
            let origin = slice.token::<ManifestFile>().filter(|origin| present.contains(&*origin.path));
            are_located &= origin.is_some();
            rework.manifests.extend(origin.map(|origin| origin.path.clone()));
        }
        let has_deletes = manifests.iter().any(|manifest| manifest.holds_deletes && manifest.may_be_live());
        let may_free_deletes = recipe.tidy || recipe.removed.iter().any(|slice| !slice.overlays.is_empty());
        // All manifests change together, or a deletion vector could lose its data file.
        let live = || manifests.iter().filter(|manifest| manifest.may_be_live());
        let is_writable = |id| view.spec(id).is_ok_and(|spec| spec.is_writable());
        rework.updates_paths = live().any(|manifest| view.paths.updated(&manifest.path).is_some())
            && live().all(|manifest| manifest.spec_id.is_none_or(is_writable));
        if rework.updates_paths {
            rework.manifests.extend(live().map(|manifest| manifest.path.clone()));
        }
        if !are_located || (has_deletes && (may_free_deletes || rework.updates_paths)) {
            rework.survey(io, view, manifests).await?;
        }
        let merged = match recipe.tidy {
            true => merge::all_small(view, manifests, !recipe.added.is_empty() || !rework.manifests.is_empty()),
            false if recipe.rewritten.is_empty() => merge::by_tiers(view, manifests),
            false => Vec::new(),
        };
        // The lists of version 1 may lack counts that later ones require.
        let uncounted =
            manifests.iter().filter(|manifest| manifest.files.contains(&None) || manifest.rows.contains(&None));
        let others = merged.iter().chain(uncounted).chain(&recipe.rewritten);
        rework.manifests.extend(others.map(|manifest| manifest.path.clone()));
        Ok(rework)
    }

    /// Reads every manifest, to find the removed files and the deletes that no remaining file needs.
    async fn survey(&mut self, io: &Io, view: &View, manifests: &Manifests) -> Result<()> {
        let mut files = DataFiles::new(view, io, manifests, &[]);
        while let Some(entry) = files.next().await? {
            if self.dropped.contains(&identity(view, &entry.file)?) {
                self.manifests.insert(entry.manifest.path.clone());
                continue;
            }
            let overlays = files.deletes.overlays(&entry)?;
            if self.updates_paths && overlays.iter().any(|overlay| matches!(overlay, Overlay::Positions { .. })) {
                self.fixed_paths.insert(entry.file.path);
            }
        }
        for delete in files.deletes.all().filter(|delete| !delete.used.get()) {
            self.manifests.insert(delete.manifest.path.clone());
            self.dropped.insert(delete.identity());
        }
        // One delete file can be listed more than once.
        for delete in files.deletes.all().filter(|delete| delete.used.get()) {
            self.dropped.remove(&delete.identity());
        }
        Ok(())
    }

    fn update_paths(&self, paths: &Paths, file: &mut ContentFile) {
        let is_vector = file.is_vector();
        let referenced = file.referenced_file.as_mut().filter(|_| is_vector);
        for path in referenced.into_iter().chain([&mut file.path]) {
            if let Some(updated) = paths.updated(path).filter(|_| !self.fixed_paths.contains(path)) {
                *path = updated;
            }
        }
    }

    /// The manifests to read, oldest first.
    fn inputs(&self, manifests: &Manifests) -> Manifests {
        manifests.iter().rev().filter(|manifest| self.manifests.contains(&manifest.path)).cloned().collect()
    }
}

fn identity(view: &View, file: &ContentFile) -> Result<(String, Option<u64>)> {
    Ok((view.paths.resolve(&file.path)?, file.content_offset.filter(|_| file.is_vector())))
}

/// Stores the files of a snapshot on top of `view`, noting each in `stored` first, and gives its JSON.
pub async fn produce(io: &Io, view: &View, recipe: &Recipe<'_>, stored: &mut Vec<String>) -> Result<Json> {
    let metadata = &view.metadata;
    let parent = recipe.restored.as_ref().or(view.commit.as_ref());
    let before = view.manifests(io, parent).await?;
    let rework = Rework::choose(io, view, &before, recipe).await?;
    let folder = data_files::folder(view, METADATA_PATH, METADATA_FOLDER)?;
    let mut output = Output {
        io,
        view,
        stem: path::join(&folder, &io.uuid()),
        snapshot_id: recipe.id,
        sequence: metadata.last_sequence.saturating_add(1),
        open: Vec::new(),
        finished: Vec::new(),
        unsent: Vec::new(),
        stored,
        tally: Tally::default(),
    };
    output.carry_over(&rework, &before).await?;
    let describer = Describer::new(view)?;
    for written in recipe.added {
        let tracking = Tracking { status: Status::Added, snapshot_id: recipe.id, sequence: None, file_sequence: None };
        output.add(&describer.spec, &tracking, &describer.describe(written)).await?;
    }
    while !output.open.is_empty() {
        output.close(0);
    }
    let kept = before.iter().filter(|manifest| manifest.may_be_live() && !rework.manifests.contains(&manifest.path));
    let mut manifests: Vec<ManifestFile> =
        output.finished.drain(..).rev().chain(kept.map(|kept| (**kept).clone())).collect();

    let earlier = view.commit.as_ref().map_or(0, |head| head.timestamp_ms);
    let list = path::join(&folder, &format!("snap-{}-1-{}.avro", recipe.id, path::name(&output.stem)));
    let mut snapshot = json!({
        "snapshot-id": recipe.id,
        "sequence-number": output.sequence,
        "timestamp-ms": io.now_ms().max(earlier.saturating_add(1)).max(metadata.last_updated_ms),
        "manifest-list": view.paths.record(&list),
        "schema-id": metadata.schema_id,
    });
    if let Some(parent) = parent {
        snapshot["parent-snapshot-id"] = json!(parent.id);
    }
    if metadata.format_version >= 3 {
        snapshot["first-row-id"] = metadata.next_row_id.into();
        snapshot["added-rows"] = assign_row_ids(&mut manifests, metadata.next_row_id).into();
    }
    output.queue(list, write_list(io, metadata.format_version, &snapshot, &manifests)?);
    output.send().await?;
    let manifests: Manifests = manifests.into_iter().map(Rc::new).collect();
    let mut summary = output.tally.summary(recipe.operation, parent.map(|parent| parent.summary()), &manifests);
    if let (Some(_), Some(head)) = (&recipe.restored, &view.commit) {
        summary.insert(REPLACED_HEAD.to_owned(), head.id.to_string());
    }
    snapshot["summary"] = json!(summary);
    Ok(snapshot)
}

/// Gives each data manifest without row ids a range for all its rows, and tells how many that took.
fn assign_row_ids(manifests: &mut [ManifestFile], first: i64) -> i64 {
    let mut next = first;
    for manifest in manifests.iter_mut().filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none()) {
        manifest.first_row_id = Some(next);
        next = next.saturating_add_unsigned(manifest.live_rows().unwrap_or(0));
    }
    next.saturating_sub(first)
}

/// The new manifests: one open at a time for each spec and kind.
struct Output<'a> {
    io: &'a Io,
    view: &'a View,
    stem: String,
    snapshot_id: i64,
    sequence: i64,
    open: Vec<(String, ManifestWriter)>,
    finished: Vec<ManifestFile>,
    unsent: Vec<(String, Bytes)>,
    stored: &'a mut Vec<String>,
    tally: Tally,
}

impl Output<'_> {
    async fn carry_over(&mut self, rework: &Rework, before: &Manifests) -> Result<()> {
        let mut missing: HashSet<_> = rework.dropped.iter().collect();
        let mut entries = EntryReader::new(self.view, self.io, rework.inputs(before), None);
        while let Some(Entry { spec, snapshot_id, sequence, file_sequence, mut file, .. }) = entries.next_live().await?
        {
            let mut tracking =
                Tracking { status: Status::Existing, snapshot_id, sequence: Some(sequence), file_sequence };
            if let Some(dropped) = rework.dropped.get(&identity(self.view, &file)?) {
                missing.remove(dropped);
                (tracking.status, tracking.snapshot_id) = (Status::Deleted, self.snapshot_id);
                // Bounds would keep deleted values in the newest version.
                file.metrics = Metrics::default();
            }
            if rework.updates_paths {
                rework.update_paths(&self.view.paths, &mut file);
            }
            self.add(&spec, &tracking, &file).await?;
        }
        if let Some((path, _)) = missing.iter().next() {
            bail!(Conflict, "another writer removed {path}");
        }
        Ok(())
    }

    async fn add(&mut self, spec: &Rc<Spec>, tracking: &Tracking, file: &ContentFile) -> Result<()> {
        if tracking.status != Status::Existing {
            self.tally.count(file, tracking.status == Status::Added);
        }
        let holds_deletes = file.content != Content::Data;
        let fits =
            |(_, open): &(_, ManifestWriter)| open.spec.id == spec.id && open.manifest.holds_deletes == holds_deletes;
        let index = self.open.iter().position(fits).unwrap_or(self.open.len());
        if index == self.open.len() {
            let file = format!("{}-m{}.avro", self.stem, self.open.len() + self.finished.len());
            let (path, added_by, sequence) = (self.view.paths.record(&file), self.snapshot_id, self.sequence);
            let manifest = ManifestFile { path, holds_deletes, added_by, sequence, ..ManifestFile::default() };
            self.open.push((file, ManifestWriter::new(self.io, self.view, spec.clone(), manifest)?));
        }
        let (_, writer) = &mut self.open[index];
        writer.add(tracking, file)?;
        if writer.size() as u64 >= merge::target_bytes(self.view) {
            self.close(index);
            if self.unsent.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > UNSENT_BYTES {
                self.send().await?;
            }
        }
        Ok(())
    }

    fn close(&mut self, index: usize) {
        let (file, writer) = self.open.remove(index);
        let (manifest, bytes) = writer.finish();
        self.finished.push(manifest);
        self.queue(file, bytes);
    }

    fn queue(&mut self, file: String, bytes: Bytes) {
        self.unsent.push((file, bytes));
    }

    /// Waits for every upload, even after one fails, so that none outlives the clean-up.
    async fn send(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        self.stored.extend(unsent.iter().map(|(file, _)| file.clone()));
        join_all(unsent.iter().map(|(file, bytes)| self.io.put(file, bytes.clone())))
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        unsent.iter().for_each(|(file, bytes)| remember(self.io, file, bytes));
        Ok(())
    }
}
