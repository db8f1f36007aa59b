//! Which of the listed files a vacuum may delete: only this table's, and none that it still needs.

use std::collections::{BTreeMap, HashSet};

use crate::bail;
use crate::error::Result;
use crate::format::{Format, Retained};
use crate::io::{Entry, path};

/// The listed files outside any nested table, by their paths below the root.
pub struct Files<'a> {
    entries: BTreeMap<&'a str, &'a Entry>,
    /// An orphan from this time or earlier may go. `None` lets every orphan go, even one of unknown age.
    orphan_cutoff_ms: Option<i64>,
}

/// The files to delete, by their paths below the root.
pub struct Deletable<'a> {
    pub any_order: Vec<&'a str>,
    /// These go after the others, one at a time.
    pub in_order: Vec<&'a str>,
}

impl<'a> Deletable<'a> {
    /// In the order in which they go.
    pub fn all(&self) -> Vec<&'a str> {
        [&self.any_order[..], &self.in_order[..]].concat()
    }
}

impl<'a> Files<'a> {
    /// `formats` are all that there are, to recognise nested tables.
    pub fn new(root: &str, formats: &[&dyn Format], listing: &'a [Entry], orphan_cutoff_ms: Option<i64>) -> Self {
        let mut entries = BTreeMap::new();
        let mut nested_roots = HashSet::new();
        for entry in listing {
            let Some(name) = path::relative(root, &entry.path).filter(|name| !name.is_empty()) else { continue };
            let root_end = formats.iter().filter_map(|format| format.root_end(name)).min();
            nested_roots.extend(root_end.and_then(|end| name.get(..end)));
            entries.insert(name, entry);
        }
        entries.retain(|name, _| !name.match_indices('/').any(|(end, _)| nested_roots.contains(&name[..end])));
        Files { entries, orphan_cutoff_ms }
    }

    /// The bytes of these files.
    pub fn size_of(&self, names: &[&str]) -> u64 {
        names.iter().filter_map(|name| self.entries.get(name)).map(|entry| entry.size).sum()
    }

    /// The files that are released, or are orphans and old enough.
    pub fn deletable(&self, retained: &Retained) -> Deletable<'a> {
        let released: HashSet<&str> = retained.release.iter().map(String::as_str).collect();

        let mut ordered = HashSet::new();
        let mut in_order = Vec::new();
        for name in &retained.release_in_order {
            if ordered.insert(name.as_str()) && !retained.keep.contains(name) {
                in_order.extend(self.entries.get_key_value(name.as_str()).map(|(name, _)| *name));
            }
        }

        let mut any_order = Vec::new();
        for (name, entry) in &self.entries {
            let goes = if is_sort_scratch(name) {
                self.is_old(entry)
            } else if retained.keep.contains(*name) || ordered.contains(name) {
                false
            } else {
                released.contains(name) || (self.is_old(entry) && !predates(entry, retained.created_ms))
            };
            any_order.extend(goes.then_some(*name));
        }
        Deletable { any_order, in_order }
    }

    fn is_old(&self, entry: &Entry) -> bool {
        self.orphan_cutoff_ms.is_none_or(|cutoff_ms| has_time(entry) && entry.modified_ms <= cutoff_ms)
    }
}

fn has_time(entry: &Entry) -> bool {
    entry.modified_ms > 0
}

/// A file that was there before the table is someone else's, whatever it looks like.
fn predates(entry: &Entry, created_ms: i64) -> bool {
    has_time(entry) && entry.modified_ms < created_ms
}

/// What a sorting `compact` leaves if it dies. It holds rows, so an erasure must take it.
fn is_sort_scratch(name: &str) -> bool {
    name.starts_with("lakelet-sort-") && name.ends_with(".tmp") && !name.contains('/')
}

/// The files of another format's table at the same root would pass for orphans.
pub fn require_sole_table(root: &str, own: &dyn Format, formats: &[&dyn Format], listing: &[Entry]) -> Result<()> {
    for name in listing.iter().filter_map(|entry| path::relative(root, &entry.path)) {
        let from_root = format!("/{name}");
        if own.root_end(&from_root) != Some(0) && formats.iter().any(|other| other.root_end(&from_root) == Some(0)) {
            bail!(
                Unsupported,
                "{root} also holds a table in another format, whose files a vacuum could delete. If that table is not \
                 needed, remove its metadata, such as {name}"
            );
        }
    }
    Ok(())
}
