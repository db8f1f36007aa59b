//! One recursive listing, taken in a part at a time. It costs a request for each page of files, however many folders
//! they lie in.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use futures::stream::{LocalBoxStream, TryStreamExt};

use super::config::META_FOLDER;
use super::level::{Folder, partitions_outside};
use super::timeline::BYTES_PER_FILE;
use crate::bail;
use crate::error::Result;
use crate::io::{Entry, Io, Reservation, path};

/// How many files make one part.
const PART_FILES: usize = 4000;

/// After this many files in `.hoodie`, the listing starts again behind that folder.
const MAX_META_FILES: usize = 900;

/// Sorts right after every path in `.hoodie/`.
const AFTER_META_FOLDER: &str = ".hoodie0";

/// A recursive listing of one folder of a table.
pub struct Walk {
    io: Io,
    root: String,
    location: String,
    /// `None` after the last file.
    entries: Option<LocalBoxStream<'static, Result<Entry>>>,
    /// The files whose folders may have more to come.
    waiting: Vec<Entry>,
    /// Whether the store has given every file so far in order.
    is_sorted: bool,
    last_path: String,
    meta_files: usize,
    /// Whether the listing has started again behind `.hoodie`, and has yet to get there.
    is_catching_up: bool,
    given: HashSet<String>,
    inner_tables: BTreeSet<String>,
    memory: Reservation,
}

impl Walk {
    /// It makes no request yet. `location` is at or below the table's root.
    pub fn new(io: &Io, root: &str, location: &str) -> Walk {
        Walk {
            io: io.clone(),
            root: root.to_owned(),
            location: location.to_owned(),
            entries: Some(io.walk(location)),
            waiting: Vec::new(),
            is_sorted: true,
            last_path: String::new(),
            meta_files: 0,
            is_catching_up: false,
            given: HashSet::new(),
            inner_tables: BTreeSet::new(),
            memory: io.reservation("a listing of a Hudi table's files"),
        }
    }

    /// Whether the last file has been listed.
    pub fn is_done(&self) -> bool {
        self.entries.is_none()
    }

    /// Lists one more part.
    pub async fn fetch(&mut self) -> Result<()> {
        let meta_prefix = format!("{}/", path::join(&self.root, META_FOLDER));
        let goal = self.waiting.len() + PART_FILES;
        // In a store that does not sort, `.hoodie` cannot be skipped, so its files count towards the part.
        let meta_goal = self.meta_files + PART_FILES;
        while self.waiting.len() < goal
            && (self.is_sorted || self.meta_files < meta_goal)
            && let Some(entries) = &mut self.entries
        {
            let Some(entry) = entries.try_next().await? else {
                self.entries = None;
                break;
            };
            self.io.pace(BYTES_PER_FILE).await?;
            // A store may ignore where a listing is to start.
            self.is_catching_up &= entry.path < self.last_path;
            if self.is_catching_up {
                continue;
            }

            self.is_sorted &= self.last_path <= entry.path;
            self.last_path.clone_from(&entry.path);
            if entry.path.starts_with(&meta_prefix) {
                self.pass_meta_file();
            } else {
                self.memory.grow(entry_bytes(&entry))?;
                self.waiting.push(entry);
            }
        }
        Ok(())
    }

    /// After the first part: how many files a folder has on average. `None` if the store does not sort, as then no
    /// folder is known to be complete before the end.
    pub fn files_per_folder(&self) -> Option<usize> {
        let folders = self.waiting.chunk_by(|one, next| path::parent(&one.path) == path::parent(&next.path)).count();
        self.is_sorted.then(|| self.waiting.len() / folders.max(1))
    }

    /// The partitions that have been listed to their end since the last call.
    pub async fn take_partitions(&mut self) -> Result<Vec<Rc<Folder>>> {
        let may_go_on =
            |entry: &Entry| self.last_path.starts_with(&entry.path[..entry.path.len() - entry.name().len()]);
        let is_done = self.is_done();
        let entries = std::mem::take(&mut self.waiting).into_iter();
        let (open, complete): (Vec<Entry>, Vec<Entry>) = entries.partition(|entry| !is_done && may_go_on(entry));
        self.waiting = open;
        self.memory.resize(self.memory.bytes() - complete.iter().map(entry_bytes).sum::<usize>())?;

        let partitions = partitions_outside(&self.io, &self.root, &complete, &mut self.inner_tables).await?;
        for partition in &partitions {
            self.memory.grow(partition.path.len() + 32)?;
            if !self.given.insert(partition.path.clone()) {
                bail!(Network, "the store lists the files of {} partly in order, and partly not", self.location);
            }
        }
        Ok(partitions)
    }

    /// The timeline grows with the table's history, so the listing skips it where the store allows.
    fn pass_meta_file(&mut self) {
        self.meta_files += 1;
        if self.meta_files == MAX_META_FILES && self.is_sorted {
            self.entries = Some(self.io.walk_after(&self.location, Some(AFTER_META_FOLDER)));
            self.last_path = path::join(&self.root, AFTER_META_FOLDER);
            self.is_catching_up = true;
        }
    }
}

fn entry_bytes(entry: &Entry) -> usize {
    entry.path.len() + size_of::<Entry>()
}
