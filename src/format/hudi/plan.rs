//! From folders to the slices that a selection keeps.

use std::rc::Rc;

use futures::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};
use futures::try_join;

use super::bloom;
use super::config::KeyGenerator;
use super::evolution::StoredNames;
use super::file_group::{FileName, FileSlice, StoredFile, View};
use super::keys::RecordKeys;
use super::listing::Lister;
use super::merge::Recipe;
use super::recorded::{self, Recorded};
use super::snapshot::HudiSnapshot;
use super::timeline::Version;
use crate::bail;
use crate::error::Result;
use crate::format::Selection;
use crate::io::{Io, path};
use crate::model::{DataFile, FileKind, Overlay, PartitionField, Slice, Transform};
use crate::read::{ParquetFile, generate};

const FOOTERS_AT_ONCE: usize = 32;

/// Under this size, reading a file's key column costs less than Spark's bloom filter of 430 kB does.
const WORTH_A_FOREIGN_FILTER: u64 = 2 << 20;

/// The time of files that hold only meta fields, and point at data outside the table.
const BOOTSTRAP_TIME: &str = "00000000000001";

/// Turns the files of a folder into slices that a snapshot's schema can read.
pub struct Slicer<'a> {
    pub io: &'a Io,
    pub snapshot: &'a HudiSnapshot,
    pub names: &'a StoredNames,
    pub base_files_only: bool,
}

impl Slicer<'_> {
    pub async fn file_slices(&self, view: &View, folder: &str, files: &[StoredFile]) -> Result<Vec<FileSlice>> {
        // A log file that was begun before a compaction may have completed after it.
        let logs = files.iter().filter_map(|file| FileName::parse(&file.name)).filter(|name| name.log_number.is_some());
        let needs_times = view.version.config().has_completion_times() && !self.base_files_only;
        let times = match logs.map(|name| name.time).min().filter(|_| needs_times) {
            Some(oldest) if view.version.timeline.place(oldest).is_none() => view.times_since(self.io, oldest).await?,
            _ => view.version.clone(),
        };
        let mut slices = view.slices(&times, folder, files);
        if self.base_files_only {
            slices.iter_mut().for_each(|slice| slice.logs.clear());
        }
        slices.retain(|slice| slice.base.is_some() || !slice.logs.is_empty());
        Ok(slices)
    }

    pub fn slice(&self, version: &Version, files: FileSlice) -> Result<Slice> {
        let partition = self.snapshot.partitioning.read(&files.folder)?;
        let data_file = |file| self.data_file(&files, file);
        let mut overlays = Vec::new();
        if !files.logs.is_empty() {
            let recipe = serde_json::to_string(&Recipe::new(self.snapshot, version, &files, self.names)?)?;
            overlays.push(Overlay::Keyed { files: files.logs.iter().map(data_file).collect::<Result<_>>()?, recipe });
        }
        Ok(Slice {
            file: files.base.as_ref().map(data_file).transpose()?,
            overlays,
            constants: partition.constants,
            stored_names: self.names.at(&files.time).to_vec(),
            spec: partition.spec,
            partition: partition.values,
            bounds: partition.bounds,
            token: Some(Rc::new(files)),
            ..Slice::default()
        })
    }

    fn data_file(&self, slice: &FileSlice, file: &StoredFile) -> Result<DataFile> {
        let path = path::join(&path::join(&self.snapshot.config().root, &slice.folder), &file.name);
        let Some(size) = file.size else { bail!(NotFound, "{path} does not exist, although a commit wrote it") };
        if size < file.committed_size {
            bail!(Corrupt, "{path} is cut short: its commit says that it has {} bytes", file.committed_size);
        }
        let extension = file.name.rsplit('.').next().unwrap_or_default();
        if !file.name.starts_with('.') && extension != "parquet" {
            bail!(Unsupported, "{path}: {} base files are not supported", extension.to_uppercase());
        }
        if slice.time == BOOTSTRAP_TIME {
            bail!(Unsupported, "{path}: a metadata-only bootstrap file is not supported");
        }
        Ok(DataFile { path, size, kind: FileKind::ParquetWithBulkyFooter, rows: file.rows })
    }
}

pub fn plan(snapshot: Rc<HudiSnapshot>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
    let listed = listed_slices(snapshot.clone(), io.clone(), selection.clone());
    let at_once = if selection.expect_few { 4 } else { FOOTERS_AT_ONCE };
    let pruner = Rc::new(Pruner { record_keys: record_keys(&snapshot, &selection), snapshot, io, selection });
    let pruned = listed.map_ok(move |slice| pruner.clone().prune(slice)).try_buffered(at_once);
    pruned.filter_map(async |kept| kept.transpose()).boxed_local()
}

fn listed_slices(snapshot: Rc<HudiSnapshot>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
    generate(move |out| async move {
        let version = &snapshot.version;
        if version.count == 0 {
            return Ok(());
        }
        let lister = snapshot.lister(&io, if selection.keep_all { Rc::default() } else { selection.predicate });
        let mut folders = lister.clone().below(String::new());
        let listing = async {
            let first = folders.try_next().await?;
            // This will be needed, and here it shares a round trip with reading the archive.
            if version.timeline.has_archive && recorded::last_inventory(&io, version).await?.is_none() {
                lister.confirm().await?;
            }
            Ok(first)
        };
        let (first, view, recorded, names) = try_join!(
            listing,
            View::load(&io, version.clone()),
            Recorded::of_version(&io, version),
            StoredNames::load(&io, version, &snapshot.schema),
        )?;
        if recorded.lacks_commits {
            lister.confirm().await?;
        }
        let slicer = Slicer { io: &io, snapshot: &snapshot, names: &names, base_files_only: selection.base_files_only };
        let mut unseen = recorded.known_folders();
        let mut folders = stream::iter(first).map(Ok).chain(folders).fuse();
        loop {
            let (folder, listed) = match folders.try_next().await? {
                Some(folder) => (folder.path.clone(), Some(folder)),
                None => match unseen.pop_first() {
                    Some(lost) if !is_reached(&lister, lost) => continue,
                    Some(lost) => (lost.to_owned(), None),
                    None if recorded.knows_all_folders() => return Ok(()),
                    None => return lister.confirm().await,
                },
            };
            unseen.remove(folder.as_str());
            let listed = listed.as_ref().map_or(&[][..], |listed| &listed.files);
            let slices = slicer.file_slices(&view, &folder, &recorded.check(&folder, listed)).await?;
            if !lister.may_match(&folder) {
                io.metrics().files_skipped += slices.len() as u64;
                continue;
            }
            if !recorded.vouches_for(&folder, &slices) {
                lister.confirm().await?;
            }
            if recorded.shows_loss(&folder, &slices) {
                return report_loss(&slicer, &view, &folder, listed).await;
            }
            for files in slices {
                out.emit(slicer.slice(version, files)?).await;
            }
        }
    })
}

/// Always an error. It names the lost file if the commit that wrote it is still on the timeline.
async fn report_loss(slicer: &Slicer<'_>, view: &View, folder: &str, listed: &[StoredFile]) -> Result<()> {
    let version = &view.version;
    let recorded = Recorded::load(slicer.io, version.commits(), Some(folder)).await?;
    for files in slicer.file_slices(view, folder, &recorded.check(folder, listed)).await? {
        slicer.slice(version, files)?;
    }
    let location = path::join(&version.config().root, folder);
    let time = version.time().unwrap_or_default();
    bail!(NotFound, "{location} has lost a data file of version {time}, or the timeline has lost that file's commit")
}

/// Whether the lister would have entered this folder, had it been there.
fn is_reached(lister: &Lister, folder: &str) -> bool {
    folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder]).all(|above| lister.may_match(above))
}

/// An upsert's keys as the footers' index may spell them, if they are the table's record keys.
fn record_keys(snapshot: &HudiSnapshot, selection: &Selection) -> Option<Vec<String>> {
    let (wanted, config) = (selection.keys.as_ref()?, snapshot.config());
    let mut keys = RecordKeys::new(config, &snapshot.schema.model).ok()?;
    let is_known = config.key_generator() != KeyGenerator::Other && keys.are_spelled_alike();
    (is_known && config.has_meta_fields() && !keys.ids.is_empty()).then_some(())?;
    let place = |id: &i32| wanted.fields.iter().position(|field| field == id);
    let places: Vec<usize> = keys.ids.iter().map(place).collect::<Option<_>>()?;
    let mut spelled = Vec::new();
    for labelled in if keys.labelled && places.len() == 1 { vec![true, false] } else { vec![keys.labelled] } {
        keys.labelled = labelled;
        for tuple in &wanted.tuples {
            spelled.push(keys.spell(&places.iter().map(|place| tuple[*place].clone()).collect::<Vec<_>>())?);
        }
    }
    Some(spelled)
}

/// Judges base files by their footers. Those say nothing about the rows in a log.
struct Pruner {
    snapshot: Rc<HudiSnapshot>,
    io: Io,
    selection: Selection,
    record_keys: Option<Vec<String>>,
}

impl Pruner {
    async fn prune(self: Rc<Self>, mut slice: Slice) -> Result<Option<Slice>> {
        if self.keeps(&mut slice).await? {
            return Ok(Some(slice));
        }
        self.io.metrics().files_skipped += 1;
        Ok(None)
    }

    async fn keeps(&self, slice: &mut Slice) -> Result<bool> {
        let Some(file) = slice.file.clone().filter(|_| slice.overlays.is_empty()) else {
            return Ok(self.selection.keeps(slice));
        };
        let is_told = |id: &i32| {
            let is_exact = |field: &PartitionField| field.transform == Transform::Identity;
            slice.spec.iter().any(|field| field.source == *id && is_exact(field))
                || slice.constants.iter().any(|(known, _)| known == id)
        };
        let untold: Vec<i32> = self.selection.predicate.columns().iter().copied().filter(|id| !is_told(id)).collect();
        if untold.is_empty() || !self.selection.predicate.judge_slice(slice).may_match() {
            return Ok(self.selection.keeps(slice));
        }
        let schema = self.snapshot.schema.model.stored_as(&slice.stored_names);
        let footer = ParquetFile::open(&self.io, &file).await?;
        slice.bounds = footer.bounds(&schema, &untold);
        if let Some(file) = &mut slice.file {
            file.rows = Some(footer.rows());
        }
        let is_ours = file.rows.is_some();
        match self.record_keys.as_ref().filter(|_| is_ours || file.size >= WORTH_A_FOREIGN_FILTER) {
            Some(keys) if self.selection.keeps(slice) => {
                let footer = ParquetFile::open(&self.io, &DataFile { kind: FileKind::Parquet, ..file }).await?;
                Ok(self.selection.keep_all || bloom::may_hold(&|key| footer.key_value(key), keys))
            }
            _ => Ok(self.selection.keeps(slice)),
        }
    }
}
