//! What a listing has found of a table's data files, and how later commits change that.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::config::META_FOLDER;
use super::file_group::{FileName, StoredFile};
use super::instant_reader;
use super::metadata::PARENT;
use super::timeline::BYTES_PER_FILE;
use super::version::Version;
use crate::error::Result;
use crate::io::{Entry, Io, path};

/// A listing that is more commits behind than this is made anew.
const MAX_COMMITS_BEHIND: usize = 64;

/// The data files of one partition, by name.
#[derive(Clone)]
pub struct Folder {
    /// Below the root.
    pub path: String,
    pub files: Vec<StoredFile>,
}

impl Folder {
    /// Roughly the bytes that it holds.
    pub fn memory_size(&self) -> usize {
        let files = self.files.iter().map(|file| file.name.len() + size_of::<StoredFile>());
        size_of::<Folder>() + self.path.len() + files.sum::<usize>()
    }
}

/// How far below a folder a listing goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Its own files, and the names of its folders.
    OneLevel,
    /// The files of every folder below it.
    Recursive,
}

/// What one listing has found.
#[derive(Clone, Default)]
pub struct Level {
    /// By path.
    pub partitions: Vec<Rc<Folder>>,
    /// The folders that it has not entered, by path.
    pub unvisited: Rc<Vec<String>>,
    /// Whether the version was seen to be retained after this was listed.
    pub is_confirmed: Rc<Cell<bool>>,
    /// The version that it was made for.
    stamp: Stamp,
}

/// Enough of a version to tell whether another is the same, or continues it.
#[derive(Clone, Default, PartialEq)]
struct Stamp {
    timeline_digest: u32,
    timeline_start: String,
    count: usize,
    time: String,
}

impl Stamp {
    fn of(version: &Version) -> Stamp {
        Stamp {
            timeline_digest: version.timeline.digest,
            timeline_start: version.timeline.start.clone(),
            count: version.count,
            time: version.time().unwrap_or_default().to_owned(),
        }
    }
}

impl Level {
    /// For a listing that was made after the timeline of `version` was.
    pub fn new(version: &Version, partitions: Vec<Rc<Folder>>, unvisited: Vec<String>) -> Level {
        Level { partitions, unvisited: Rc::new(unvisited), is_confirmed: Rc::default(), stamp: Stamp::of(version) }
    }

    /// The same, with these partitions in any order.
    pub fn with_partitions(&self, partitions: Vec<Rc<Folder>>) -> Level {
        let mut by_path = BTreeMap::new();
        by_path.extend(partitions.iter().map(|folder| (folder.path.as_str(), folder)));
        Level { partitions: by_path.into_values().cloned().collect(), ..self.clone() }
    }

    /// Roughly the bytes that it holds.
    pub fn memory_size(&self) -> usize {
        let unvisited = self.unvisited.iter().map(|path| path.len() + size_of::<String>());
        self.partitions.iter().map(|folder| folder.memory_size()).chain(unvisited).sum()
    }

    /// Whether it was made for this very version.
    pub fn is_for(&self, version: &Version) -> bool {
        self.stamp == Stamp::of(version)
    }

    /// Drops the files of instants that are no part of the version. They may yet be deleted.
    pub fn keep_committed(&mut self, version: &Version) {
        // In layout 1 a log file's name does not tell its instants.
        let has_completion_times = version.config().has_completion_times();
        let counts = |name: FileName| {
            version.completion(name.time).is_some() || (name.log_number.is_some() && !has_completion_times)
        };
        let is_committed = |file: &StoredFile| FileName::parse(&file.name).is_some_and(counts);
        for folder in self.partitions.iter_mut().filter(|folder| !folder.files.iter().all(is_committed)) {
            Rc::make_mut(folder).files.retain(is_committed);
        }
    }

    /// This listing of `folder`, which has only committed files, as it would be for a later version. `None` unless all
    /// commits since are at hand and are ours, which name every file that they wrote.
    pub fn advance(&self, io: &Io, version: &Version, folder: &str, reach: Reach) -> Option<Level> {
        let Stamp { timeline_start, count, time, .. } = &self.stamp;
        let commits = version.commits().get(*count..).filter(|commits| commits.len() <= MAX_COMMITS_BEHIND)?;
        if *timeline_start != version.timeline.start || version.timeline.position(time)? + 1 != *count {
            return None;
        }

        let mut level = Level { is_confirmed: Rc::default(), stamp: Stamp::of(version), ..self.clone() };
        for commit in commits {
            let body = instant_reader::cached(io, commit).filter(|body| body.extra.contains_key(PARENT))?;
            for stat in &body.written {
                let Some(below) = below(folder, &stat.path) else { continue };
                match below.split_once('/') {
                    Some((child, _)) if reach == Reach::OneLevel => level.add_unvisited(path::join(folder, child)),
                    _ => level.add_file(&stat.path, stat.size),
                }
            }
        }
        Some(level)
    }

    fn add_unvisited(&mut self, folder: String) {
        let folder = folder.trim_start_matches('/').to_owned();
        if let Err(at) = self.unvisited.binary_search(&folder) {
            Rc::make_mut(&mut self.unvisited).insert(at, folder);
        }
    }

    /// A base file takes the place of its group's earlier files, so the listing does not grow with the history.
    fn add_file(&mut self, path: &str, size: u64) {
        let parent = path::parent(path);
        let name = path::name(path);
        let Some(new) = FileName::parse(name) else { return };
        let at = self.partitions.binary_search_by(|known| known.path.as_str().cmp(parent)).unwrap_or_else(|at| {
            self.partitions.insert(at, Rc::new(Folder { path: parent.to_owned(), files: Vec::new() }));
            at
        });

        let files = &mut Rc::make_mut(&mut self.partitions[at]).files;
        if new.log_number.is_none() {
            let is_superseded = |old: FileName| old.group == new.group && old.time < new.time;
            files.retain(|file| !FileName::parse(&file.name).is_some_and(is_superseded));
        }
        files.push(StoredFile { name: name.to_owned(), size: Some(size), ..StoredFile::default() });
    }
}

/// The rest of a path that lies below a folder. Both are relative to the root.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

/// Sorts data files into their folders, leaving out `.hoodie` and any table inside this one.
pub async fn partitions(io: &Io, root: &str, entries: &[Entry]) -> Result<Vec<Rc<Folder>>> {
    partitions_outside(io, root, entries, &mut BTreeSet::new()).await
}

/// As [`partitions`], for one part of a listing. `inner_tables` gathers the roots of the tables inside this one.
pub async fn partitions_outside(
    io: &Io,
    root: &str,
    entries: &[Entry],
    inner_tables: &mut BTreeSet<String>,
) -> Result<Vec<Rc<Folder>>> {
    let mut sizes_by_folder: BTreeMap<&str, BTreeMap<&str, u64>> = BTreeMap::new();
    for entry in entries {
        io.pace(BYTES_PER_FILE).await?;
        let Some(below) = path::relative(root, &entry.path) else { continue };
        if let Some((table, _)) = below.split_once("/.hoodie/") {
            inner_tables.insert(table.to_owned());
        } else if FileName::parse(entry.name()).is_some() {
            sizes_by_folder.entry(path::parent(below)).or_default().insert(entry.name(), entry.size);
        }
    }

    let is_excluded = |folder: &str| folder == META_FOLDER || inner_tables.contains(folder);
    let mut folders = Vec::new();
    for (folder, sizes) in sizes_by_folder {
        let mut ancestors = folder.match_indices('/').map(|(end, _)| &folder[..end]);
        if is_excluded(folder) || ancestors.any(is_excluded) {
            continue;
        }
        let file =
            |(name, size): (&str, u64)| StoredFile { name: name.into(), size: Some(size), ..StoredFile::default() };
        folders.push(Rc::new(Folder { path: folder.into(), files: sizes.into_iter().map(file).collect() }));
    }
    Ok(folders)
}
