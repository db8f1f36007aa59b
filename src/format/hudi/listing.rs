//! Finds the data files, without entering a folder that the filter rules out.
//!
//! Many small folders are walked in one recursive listing, and large ones are listed side by side. A listing is
//! cached, and follows our own commits without being made again.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::stream::{self, StreamExt, TryStreamExt};

use super::config::{self, META_FOLDER};
use super::file_group::{PARTITION_MARKER, StoredFile};
use super::level::{Folder, Level, Reach, partitions};
use super::partition::Partitioning;
use super::retention;
use super::timeline::{BYTES_PER_FILE, cannot_list};
use super::version::Version;
use super::walk::Walk;
use crate::bail;
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::{Io, Share, path};
use crate::read::{Emitter, Stream, generate};

const FOLDERS_AT_ONCE: usize = 64;

/// A walk must take half the requests of listing each folder, whose requests can run side by side. A page has 1,000
/// files, so it may pass this many for each folder that is wanted.
const MAX_WALKED_PER_FOLDER: f64 = 500.0;

/// A filter that picks few folders goes through a cached walk only if that has no more than these.
const MAX_SIFTED_FOLDERS: usize = 1000;

/// Each level of folders takes room on the stack.
const MAX_DEPTH: usize = 64;

/// Which files a lister must find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    /// Those that are live in its version.
    Live,
    /// Those of earlier and later commits too.
    All,
}

/// Lists the data files of one version, and keeps track of which listings a clean may have spoiled.
pub struct PartitionLister {
    io: Io,
    /// Its timeline was listed before the files are, so no file of its commits is missed.
    version: Version,
    partitioning: Rc<Partitioning>,
    predicate: Rc<Predicate>,
    wanted: Wanted,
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
        wanted: Wanted,
    ) -> Rc<PartitionLister> {
        let unconfirmed = RefCell::default();
        Rc::new(PartitionLister { io: io.clone(), version, partitioning, predicate, wanted, unconfirmed })
    }

    /// Whether a row at or below this folder may match the predicate.
    pub fn may_match(&self, folder: &str) -> bool {
        let may_match = |bounds| self.predicate.judge(bounds, &[], &[]).may_match();
        self.predicate.is_always_true() || self.partitioning.bounds_below(folder).iter().any(may_match)
    }

    /// The partitions at and below a folder. Some may be ones that the predicate rules out.
    pub fn below(self: Rc<Self>, folder: String) -> Stream<Rc<Folder>> {
        generate(move |out| async move {
            let depth = folder.split('/').count() - usize::from(folder.is_empty());
            if depth > MAX_DEPTH {
                let location = self.location(&folder);
                bail!(Limit, "{location} is more than {MAX_DEPTH} levels of folders below the table's root");
            }
            let fields_below = self.partitioning.spec.get(depth..).unwrap_or_default();
            let prunes = fields_below.iter().any(|field| self.predicate.columns().contains(&field.source));

            let walked = self.cached(&folder, Reach::Recursive);
            let is_small = |walked: &Rc<Level>| walked.partitions.len() <= MAX_SIFTED_FOLDERS;
            if let Some(walked) = walked.as_ref().filter(|walked| !prunes || is_small(walked)) {
                self.emit(walked, &out).await;
                return Ok(());
            }
            if !fields_below.is_empty() && !prunes && self.walk(&folder, 1.0, &out).await? {
                return Ok(());
            }

            let level = self.list(&folder).await?;
            let mut children = Vec::new();
            for child in level.unvisited.iter() {
                self.io.pace(BYTES_PER_FILE).await?;
                children.extend(self.may_match(child).then(|| child.clone()));
            }
            if prunes && children.len() > FOLDERS_AT_ONCE {
                if let Some(walked) = &walked {
                    self.emit(walked, &out).await;
                    return Ok(());
                }
                if self.walk(&folder, children.len() as f64 / level.unvisited.len() as f64, &out).await? {
                    return Ok(());
                }
            }

            // A folder that is never listed holds at least one file.
            self.io.metrics().files_skipped += (level.unvisited.len() - children.len()) as u64;
            self.emit(&level, &out).await;
            let deeper = stream::iter(children).map(|child| self.clone().below(child).try_collect::<Vec<_>>());
            let mut deeper = deeper.buffered(FOLDERS_AT_ONCE);
            while let Some(partitions) = deeper.try_next().await? {
                for partition in partitions {
                    out.emit(partition).await;
                }
            }
            Ok(())
        })
    }

    /// The files of one partition, without those of any folder below it.
    pub async fn partition(&self, folder: &str) -> Result<Vec<StoredFile>> {
        let level = self.list(folder).await?;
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

    async fn emit(&self, level: &Level, out: &Emitter<Rc<Folder>>) {
        for partition in &level.partitions {
            out.emit(partition.clone()).await;
        }
    }

    fn location(&self, folder: &str) -> String {
        path::join(&self.version.config().root, folder)
    }

    fn cache_key(&self, folder: &str, reach: Reach) -> String {
        format!("hudi files {:?} {reach:?} {}", self.wanted, self.location(folder))
    }

    /// An earlier listing, if it serves this version.
    fn cached(&self, folder: &str, reach: Reach) -> Option<Rc<Level>> {
        let mut level = self.io.cached::<Level>(&self.cache_key(folder, reach))?;
        if !level.is_for(&self.version) {
            let earlier = Some(level).filter(|_| self.wanted == Wanted::Live)?;
            level = self.keep(folder, reach, earlier.advance(&self.io, &self.version, folder, reach)?);
        }
        self.unconfirmed.borrow_mut().push(level.is_confirmed.clone());
        Some(level)
    }

    fn keep(&self, folder: &str, reach: Reach, level: Level) -> Rc<Level> {
        let level = Rc::new(level);
        self.io.cache(&self.cache_key(folder, reach), level.clone(), level.memory_size());
        level
    }

    /// The level for what has just been listed.
    fn found(&self, partitions: Vec<Rc<Folder>>, unvisited: Vec<String>) -> Level {
        let mut level = Level::new(&self.version, partitions, unvisited);
        if self.wanted == Wanted::Live {
            level.keep_committed(&self.version);
        }
        self.unconfirmed.borrow_mut().push(level.is_confirmed.clone());
        level
    }

    /// Emits every partition below a folder, of which this fraction is wanted. If the start of the walk shows that it
    /// is not worth going on, it emits nothing and gives false.
    async fn walk(&self, folder: &str, fraction: f64, out: &Emitter<Rc<Folder>>) -> Result<bool> {
        let io = &self.io;
        let location = self.location(folder);
        let is_worthwhile = |files_per_folder: Option<usize>| {
            files_per_folder.is_some_and(|files| files as f64 <= MAX_WALKED_PER_FOLDER * fraction)
        };
        let sample_key = format!("hudi files per folder {location}");
        if io.cached::<Option<usize>>(&sample_key).is_some_and(|known| !is_worthwhile(*known)) {
            return Ok(false);
        }

        let mut walk = Walk::new(io, &self.version.config().root, &location);
        walk.fetch().await?;
        if !walk.is_done() && !is_worthwhile(walk.files_per_folder()) {
            io.cache(&sample_key, Rc::new(walk.files_per_folder()), 0);
            return Ok(false);
        }

        // All partitions so far, while they are few enough to cache.
        let mut gathered = Some((Vec::new(), io.reservation("a listing of a Hudi table's files")));
        loop {
            let part = self.found(walk.take_partitions().await?, Vec::new());
            gathered = gathered.and_then(|(mut partitions, mut memory)| {
                partitions.extend_from_slice(&part.partitions);
                let bytes = memory.bytes() + part.memory_size();
                (bytes <= io.share(Share::CachedListing) && memory.try_resize(bytes)).then_some((partitions, memory))
            });
            if walk.is_done() {
                if let Some((partitions, _)) = gathered {
                    // What confirms the last part confirms the earlier ones.
                    self.keep(folder, Reach::Recursive, part.with_partitions(partitions));
                }
                self.emit(&part, out).await;
                return Ok(true);
            }
            self.emit(&part, out).await;
            walk.fetch().await?;
        }
    }

    /// One level of files and folders. A folder with its own `.hoodie` is another table's root.
    async fn list(&self, folder: &str) -> Result<Rc<Level>> {
        if let Some(level) = self.cached(folder, Reach::OneLevel) {
            return Ok(level);
        }
        let config = self.version.config();
        let mut listing = self.io.list(&self.location(folder), None).await?.ok_or_else(|| cannot_list(config))?;
        let is_meta = |path: &String| path::name(path) == META_FOLDER;
        if !folder.is_empty() && listing.folders.iter().any(is_meta) {
            listing = Default::default();
        }

        let is_marked = listing.files.iter().any(|file| file.name().starts_with(PARTITION_MARKER));
        let is_only_partition = is_marked && config.get(config::PARTITION_FIELDS).is_none();
        let below = listing.folders.iter().filter(|path| !is_only_partition && !is_meta(path));
        let unvisited = below.filter_map(|path| path::relative(&config.root, path)).map(str::to_owned).collect();
        let level = self.found(partitions(&self.io, &config.root, &listing.files).await?, unvisited);
        Ok(self.keep(folder, Reach::OneLevel, level))
    }
}
