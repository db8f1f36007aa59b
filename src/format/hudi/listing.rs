//! Finds the data files, without entering a folder that the filter rules out.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};

use super::config::{self, META_FOLDER};
use super::file_group::{FileName, PARTITION_MARKER, StoredFile};
use super::partition::Partitioning;
use super::retention;
use super::timeline::cannot_list;
use super::version::Version;
use crate::bail;
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::{Entry, Io, path};

/// A tree with more files is listed folder by folder, as those requests can run side by side.
const WALK_FILES: usize = 4000;

const FOLDERS_AT_ONCE: usize = 64;

/// Each level of folders takes room on the stack.
const MAX_DEPTH: usize = 64;

/// The data files of one partition, by name.
pub struct Folder {
    /// Below the root.
    pub path: String,
    pub files: Vec<StoredFile>,
}

/// What one request or one walk has found.
#[derive(Default)]
struct Level {
    partitions: Vec<Rc<Folder>>,
    unvisited: Vec<String>,
    /// Whether the version was seen to be retained after this was listed.
    is_confirmed: Rc<Cell<bool>>,
}

/// Lists the data files of one version, and keeps track of which listings a clean may have spoiled.
pub struct PartitionLister {
    io: Io,
    /// Its timeline was listed before the files are, so no file of its commits is missed.
    version: Version,
    partitioning: Rc<Partitioning>,
    predicate: Rc<Predicate>,
    /// The flags of the levels that [`PartitionLister::confirm`] has yet to cover.
    unconfirmed: RefCell<Vec<Rc<Cell<bool>>>>,
}

impl PartitionLister {
    /// It enters only the folders in which `predicate` may match.
    pub fn new(
        io: &Io,
        version: Version,
        partitioning: Rc<Partitioning>,
        predicate: Rc<Predicate>,
    ) -> Rc<PartitionLister> {
        Rc::new(PartitionLister { io: io.clone(), version, partitioning, predicate, unconfirmed: RefCell::default() })
    }

    /// Whether a row at or below this folder may match the predicate.
    pub fn may_match(&self, folder: &str) -> bool {
        let may_match = |bounds| self.predicate.judge(bounds, &[], &[]).may_match();
        self.predicate.is_always_true() || self.partitioning.bounds_below(folder).iter().any(may_match)
    }

    /// The partitions at and below a folder, in an order that is the same each time.
    pub fn below(self: Rc<Self>, folder: String) -> LocalBoxStream<'static, Result<Rc<Folder>>> {
        let found = stream::once(async move {
            let level = self.level(&folder).await?;
            let unvisited: Vec<String> = level.unvisited.iter().filter(|path| self.may_match(path)).cloned().collect();
            // A folder that is never listed holds at least one file.
            self.io.metrics().files_skipped += (level.unvisited.len() - unvisited.len()) as u64;
            let deeper = stream::iter(unvisited).map(move |path| self.clone().below(path).try_collect::<Vec<_>>());
            let deeper = deeper.buffered(FOLDERS_AT_ONCE).map_ok(|folders| stream::iter(folders).map(Ok));
            Result::<_>::Ok(stream::iter(level.partitions.clone()).map(Ok).chain(deeper.try_flatten()))
        });
        found.try_flatten().boxed_local()
    }

    /// The files of one partition, without those of any folder below it.
    pub async fn partition(&self, folder: &str) -> Result<Vec<StoredFile>> {
        let level = self.level(folder).await?;
        let found = level.partitions.iter().find(|found| found.path == folder);
        Ok(found.map(|found| found.files.clone()).unwrap_or_default())
    }

    /// Refuses what has been listed so far if a clean may have deleted from it. A clean is on the timeline
    /// before it deletes anything, so only a look that begins after a listing can vouch for that.
    pub async fn confirm(&self) -> Result<()> {
        let levels = self.unconfirmed.take();
        if levels.iter().any(|is_confirmed| !is_confirmed.get()) {
            retention::check_still_retained(&self.io, &self.version).await?;
            levels.iter().for_each(|is_confirmed| is_confirmed.set(true));
        }
        Ok(())
    }

    async fn level(&self, folder: &str) -> Result<Rc<Level>> {
        let level = self.fetch_level(folder).await?;
        self.unconfirmed.borrow_mut().push(level.is_confirmed.clone());
        Ok(level)
    }

    async fn fetch_level(&self, folder: &str) -> Result<Rc<Level>> {
        let config = self.version.config();
        let location = path::join(&config.root, folder);
        // A listing serves only the version that is confirmed after it.
        let key = format!("hudi files {} {} {location}", self.version.timeline.digest, self.version.count);
        if let Some(level) = self.io.cached(&key) {
            return Ok(level);
        }
        let depth = folder.split('/').count() - usize::from(folder.is_empty());
        if depth > MAX_DEPTH {
            bail!(Limit, "{location} is more than {MAX_DEPTH} levels of folders below the table's root");
        }
        // One recursive listing does where the filter can rule out no folder below this one.
        let spec = &self.partitioning.spec;
        let prunes = spec.iter().skip(depth).any(|field| self.predicate.columns().contains(&field.source));
        let walked = if depth < spec.len() && !prunes { self.walk(&location).await? } else { None };
        let level = match walked {
            Some(entries) => Level { partitions: partitions(&config.root, &entries), ..Level::default() },
            None => self.list(folder, &location).await?,
        };
        let files = level.partitions.iter().flat_map(|partition| &partition.files);
        let names = files.map(|file| &file.name).chain(&level.unvisited);
        let bytes = names.map(|name| name.len() + size_of::<StoredFile>()).sum();
        let level = Rc::new(level);
        self.io.cache(&key, level.clone(), bytes);
        Ok(level)
    }

    /// Every file below a location; `None` if there are too many.
    async fn walk(&self, location: &str) -> Result<Option<Vec<Entry>>> {
        let entries: Vec<Entry> = self.io.walk(location).take(WALK_FILES).try_collect().await?;
        Ok((entries.len() < WALK_FILES).then_some(entries))
    }

    /// One level of files and folders. A folder with its own `.hoodie` is another table's root.
    async fn list(&self, folder: &str, location: &str) -> Result<Level> {
        let config = self.version.config();
        let listing = self.io.list(location, None).await?.ok_or_else(|| cannot_list(config))?;
        let is_meta = |path: &String| path::name(path) == META_FOLDER;
        if !folder.is_empty() && listing.folders.iter().any(is_meta) {
            return Ok(Level::default());
        }
        let is_marked = listing.files.iter().any(|file| file.name().starts_with(PARTITION_MARKER));
        let is_only_partition = is_marked && config.get(config::PARTITION_FIELDS).is_none();
        let below = listing.folders.iter().filter(|path| !is_only_partition && !is_meta(path));
        let unvisited = below.filter_map(|path| path::relative(&config.root, path)).map(str::to_owned).collect();
        Ok(Level { partitions: partitions(&config.root, &listing.files), unvisited, ..Level::default() })
    }
}

/// Sorts data files into their folders, leaving out `.hoodie` and any table inside this one.
pub fn partitions(root: &str, entries: &[Entry]) -> Vec<Rc<Folder>> {
    let mut sizes_by_folder: BTreeMap<&str, BTreeMap<&str, u64>> = BTreeMap::new();
    let mut excluded = BTreeSet::from([META_FOLDER]);
    for entry in entries {
        let Some(below) = path::relative(root, &entry.path) else { continue };
        if let Some((table, _)) = below.split_once("/.hoodie/") {
            excluded.insert(table);
        } else if FileName::parse(entry.name()).is_some() {
            sizes_by_folder.entry(path::parent(below)).or_default().insert(entry.name(), entry.size);
        }
    }

    let mut folders = Vec::new();
    for (folder, sizes) in sizes_by_folder {
        let mut ancestors = folder.match_indices('/').map(|(end, _)| &folder[..end]);
        if excluded.contains(folder) || ancestors.any(|ancestor| excluded.contains(ancestor)) {
            continue;
        }
        let file =
            |(name, size): (&str, u64)| StoredFile { name: name.into(), size: Some(size), ..StoredFile::default() };
        folders.push(Rc::new(Folder { path: folder.into(), files: sizes.into_iter().map(file).collect() }));
    }
    folders
}
