//! Makes a snapshot, as Java's `SnapshotProducer` does: its manifests, its manifest list and its JSON.
//!
//! All of these depend on the parent, so each try at a commit makes them anew ("Commit Conflict Resolution and Retry"
//! in the specification).

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use futures::future::join_all;
use serde_json::{Value as Json, json};

use super::deletes::{self, NewDelete};
use super::rewrite::{FileKey, ManifestRewrite};
use super::summary::SummaryBuilder;
use super::update::SnapshotUpdate;
use crate::bail;
use crate::error::Result;
use crate::format::OverlaidSlice;
use crate::format::iceberg::locate::file_names::METADATA_FOLDER;
use crate::format::iceberg::manifest::avro;
use crate::format::iceberg::manifest::entry::{ContentFile, FileContent, ManifestEntry, Metrics};
use crate::format::iceberg::manifest::file::{EntryStatus, ManifestFile, Manifests};
use crate::format::iceberg::manifest::reader::EntryReader;
use crate::format::iceberg::metadata::partition::BoundSpec;
use crate::format::iceberg::metadata::properties::{METADATA_PATH, REPLACED_HEAD};
use crate::format::iceberg::state::TableState;
use crate::format::iceberg::write::data_files::{self, DataFileBuilder};
use crate::format::iceberg::write::manifest::merge;
use crate::format::iceberg::write::manifest::writer::{EntryTracking, ManifestWriter, write_list};
use crate::io::{Io, Reservation, path};

/// Finished files wait up to this size, so that a small commit uploads all of them in one round trip.
const UNSENT_BYTES: usize = 4 << 20;

/// Stores the files of a snapshot on top of `table`, noting each in `stored` first, and gives the snapshot's JSON.
pub async fn produce(
    io: &Io,
    table: &TableState,
    update: &SnapshotUpdate<'_>,
    stored: &mut Vec<String>,
) -> Result<Json> {
    let metadata = &table.metadata;
    let parent = update.restored.as_ref().or(table.snapshot.as_ref());
    let parent_manifests = table.manifests(io, parent).await?;
    let rewrite = ManifestRewrite::choose(io, table, &parent_manifests, update).await?;

    let folder = data_files::folder(table, METADATA_PATH, METADATA_FOLDER)?;
    let mut output = ManifestOutput {
        io,
        table,
        stem: path::join(&folder, &io.uuid()),
        snapshot_id: update.id,
        sequence_number: metadata.last_sequence_number.saturating_add(1),
        open: Vec::new(),
        finished: Vec::new(),
        unsent: Vec::new(),
        stored,
        summary: SummaryBuilder::default(),
    };
    output.carry_over(&rewrite, &parent_manifests).await?;
    let builder = DataFileBuilder::new(table)?;
    for written in update.added {
        output.add(&builder.spec, &EntryTracking::added_by(update.id), &builder.build(written)).await?;
    }

    let _vectors = output.add_deletes(&rewrite, &parent_manifests, update.overlaid).await?;

    let mut manifests = output.finish_manifests();
    for manifest in &parent_manifests {
        if manifest.may_be_live() && !rewrite.manifests.contains(&manifest.path) {
            manifests.push(ManifestFile::clone(manifest));
        }
    }

    // Time travel needs dates that rise, even by a slow clock.
    let head_ms = table.snapshot.as_ref().map_or(0, |head| head.timestamp_ms);
    let timestamp_ms = io.now_ms().max(head_ms.saturating_add(1)).max(metadata.last_updated_ms);
    let list = path::join(&folder, &format!("snap-{}-1-{}.avro", update.id, path::name(&output.stem)));
    let mut snapshot = json!({
        "snapshot-id": update.id,
        "sequence-number": output.sequence_number,
        "timestamp-ms": timestamp_ms,
        "manifest-list": table.paths.record(&list),
        "schema-id": metadata.schema_id,
    });
    if let Some(parent) = parent {
        snapshot["parent-snapshot-id"] = json!(parent.id);
    }
    // "Snapshot Row IDs".
    if metadata.format_version >= 3 {
        snapshot["first-row-id"] = metadata.next_row_id.into();
        snapshot["added-rows"] = assign_row_ids(&mut manifests, metadata.next_row_id).into();
    }

    let bytes = write_list(io, metadata.format_version, &snapshot, &manifests)?;
    output.unsent.push(UnsentFile { path: list, bytes });
    output.send().await?;

    let manifests: Manifests = manifests.into_iter().map(Rc::new).collect();
    let mut summary = output.summary.build(update.operation, parent.map(|parent| parent.summary()), &manifests);
    if update.restored.is_some()
        && let Some(head) = &table.snapshot
    {
        summary.insert(REPLACED_HEAD.to_owned(), head.id.to_string());
    }
    summary.extend(update.note.entries());
    snapshot["summary"] = json!(summary);
    Ok(snapshot)
}

/// Gives each data manifest without row ids a range for all its rows, and tells how many that took ("First Row ID
/// Assignment").
fn assign_row_ids(manifests: &mut [ManifestFile], first: i64) -> i64 {
    let mut next = first;
    for manifest in manifests.iter_mut().filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none()) {
        manifest.first_row_id = Some(next);
        next = next.saturating_add_unsigned(manifest.rows.live().unwrap_or(0));
    }
    next.saturating_sub(first)
}

/// The new manifests: one open at a time for each spec and kind.
struct ManifestOutput<'a> {
    io: &'a Io,
    table: &'a TableState,
    /// How their paths start.
    stem: String,
    snapshot_id: i64,
    sequence_number: i64,
    open: Vec<OpenWriter>,
    finished: Vec<ManifestFile>,
    unsent: Vec<UnsentFile>,
    stored: &'a mut Vec<String>,
    summary: SummaryBuilder,
}

/// A manifest that is being written, and where it will be stored.
struct OpenWriter {
    path: String,
    writer: ManifestWriter,
}

/// A manifest, a list or a Puffin file that waits to be stored.
struct UnsentFile {
    path: String,
    bytes: Bytes,
}

impl ManifestOutput<'_> {
    /// Copies the live entries of the manifests that are written again, and marks those of dropped files as deleted.
    async fn carry_over(&mut self, rewrite: &ManifestRewrite, parent_manifests: &Manifests) -> Result<()> {
        let mut not_found: HashSet<&FileKey> = rewrite.dropped.iter().collect();
        let mut entries = EntryReader::with_all_metrics(self.table, self.io, rewrite.inputs(parent_manifests));
        while let Some(entry) = entries.next_live().await? {
            let ManifestEntry { spec, snapshot_id, sequence_number, file_sequence_number, mut file, .. } = entry;
            let mut tracking = EntryTracking {
                status: EntryStatus::Existing,
                snapshot_id,
                sequence_number: Some(sequence_number),
                file_sequence_number,
            };

            if let Some(dropped) = rewrite.dropped.get(&FileKey::of(self.table, &file)?) {
                not_found.remove(dropped);
                tracking.status = EntryStatus::Deleted;
                tracking.snapshot_id = self.snapshot_id;
                // Bounds would keep deleted values in the newest version.
                file.metrics = Metrics::default();
            }
            if rewrite.updates_paths {
                rewrite.update_paths(&self.table.paths, &mut file);
            }
            self.add(&spec, &tracking, &file).await?;
        }

        if let Some(missing) = not_found.iter().next() {
            bail!(Conflict, "another writer removed {}", missing.path);
        }
        Ok(())
    }

    /// Adds the delete files or deletion vectors that hide the changed rows. Vectors are uploaded with the manifests,
    /// so what it gives must be held until then.
    async fn add_deletes(
        &mut self,
        rewrite: &ManifestRewrite,
        parent_manifests: &Manifests,
        overlaid: &[OverlaidSlice],
    ) -> Result<Option<Reservation>> {
        if overlaid.is_empty() {
            return Ok(None);
        }
        let ManifestOutput { io, table, .. } = *self;
        let targets = deletes::find_targets(io, table, parent_manifests, rewrite, overlaid).await?;
        let stem = path::join(&data_files::data_folder(table)?, path::name(&self.stem));

        let mut held = None;
        let new_deletes = if table.metadata.format_version >= 3 {
            let path = format!("{stem}-deletes.puffin");
            let puffin = deletes::encode_vectors(io, &table.paths.record(&path), &targets).await?;
            self.unsent.push(UnsentFile { path, bytes: puffin.bytes });
            held = Some(puffin.held);
            puffin.vectors
        } else {
            deletes::store_position_deletes(io, table, &stem, &targets, self.stored).await?
        };

        for NewDelete { spec, file } in new_deletes {
            self.add(&spec, &EntryTracking::added_by(self.snapshot_id), &file).await?;
        }
        Ok(held)
    }

    async fn add(&mut self, spec: &Rc<BoundSpec>, tracking: &EntryTracking, file: &ContentFile) -> Result<()> {
        if tracking.status != EntryStatus::Existing {
            self.summary.count(file, tracking.status == EntryStatus::Added);
        }

        let index = self.writer_for(spec, file.content != FileContent::Data)?;
        let writer = &mut self.open[index].writer;
        writer.add(tracking, file)?;

        if writer.size() as u64 >= merge::target_bytes(self.table) {
            self.close(index);
            if self.unsent.iter().map(|file| file.bytes.len()).sum::<usize>() > UNSENT_BYTES {
                self.send().await?;
            }
        }
        Ok(())
    }

    /// The index of the open manifest of this spec and kind, which is started if there is none.
    fn writer_for(&mut self, spec: &Rc<BoundSpec>, holds_deletes: bool) -> Result<usize> {
        let fits =
            |open: &OpenWriter| open.writer.spec.id == spec.id && open.writer.manifest.holds_deletes == holds_deletes;
        if let Some(index) = self.open.iter().position(fits) {
            return Ok(index);
        }

        let path = format!("{}-m{}.avro", self.stem, self.open.len() + self.finished.len());
        let manifest = ManifestFile {
            path: self.table.paths.record(&path),
            holds_deletes,
            added_snapshot_id: self.snapshot_id,
            sequence_number: self.sequence_number,
            ..ManifestFile::default()
        };
        let writer = ManifestWriter::new(self.io, self.table, spec.clone(), manifest)?;
        self.open.push(OpenWriter { path, writer });
        Ok(self.open.len() - 1)
    }

    fn close(&mut self, index: usize) {
        let OpenWriter { path, writer } = self.open.remove(index);
        let (manifest, bytes) = writer.finish();
        self.finished.push(manifest);
        self.unsent.push(UnsentFile { path, bytes });
    }

    /// Closes the open manifests, and gives all the new ones, newest first.
    fn finish_manifests(&mut self) -> Vec<ManifestFile> {
        while !self.open.is_empty() {
            self.close(0);
        }
        self.finished.drain(..).rev().collect()
    }

    /// Waits for every upload, even after one fails, so that none outlives the clean-up.
    async fn send(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        self.stored.extend(unsent.iter().map(|file| file.path.clone()));

        let uploads = unsent.iter().map(|file| self.io.put(&file.path, file.bytes.clone()));
        for uploaded in join_all(uploads).await {
            uploaded?;
        }
        for file in unsent.iter().filter(|file| file.path.ends_with(".avro")) {
            avro::remember(self.io, &file.path, &file.bytes);
        }
        Ok(())
    }
}
