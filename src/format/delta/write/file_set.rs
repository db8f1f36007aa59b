//! The files that the log names, for a vacuum to compare with its listing.

use std::collections::HashSet;

use super::locations::locations_of;
use crate::error::Result;
use crate::format::delta::actions::FileAction;
use crate::io::{Io, Reservation, path};

/// A set of files that is charged to the memory budget.
pub struct FileSet<'a> {
    root: &'a str,
    /// Below the root.
    paths: HashSet<String>,
    /// The names of files that seem to be outside the root, which may be the same folder under another address.
    names: HashSet<String>,
    held: Reservation,
}

impl<'a> FileSet<'a> {
    /// An empty set, for the table at `root`.
    pub fn new(io: &Io, root: &'a str) -> FileSet<'a> {
        FileSet {
            root,
            paths: HashSet::new(),
            names: HashSet::new(),
            held: io.reservation("the files that a vacuum keeps"),
        }
    }

    /// Adds the file at an absolute location.
    pub fn add(&mut self, location: &str) -> Result<()> {
        let is_plain = |relative: &&str| relative.split('/').all(|name| !name.is_empty() && name != ".");
        let (set, text) = match path::relative(self.root, location).filter(is_plain) {
            Some(relative) => (&mut self.paths, relative),
            None => (&mut self.names, path::name(location)),
        };
        let is_new = set.insert(text.to_owned());
        self.held.grow(if is_new { text.len() + 32 } else { 0 })
    }

    /// Adds a data file and its deletion vector.
    pub fn add_file(&mut self, file: &FileAction) -> Result<()> {
        locations_of(self.root, file)?.iter().try_for_each(|location| self.add(location))
    }

    /// Whether the set certainly has the file at this path below the root.
    pub fn contains(&self, relative: &str) -> bool {
        self.paths.contains(relative)
    }

    /// Whether it has that file, or one of the same name that may be it under another address.
    pub fn may_contain(&self, relative: &str) -> bool {
        self.paths.contains(relative) || self.names.contains(path::name(relative))
    }
}
