//! The bounds of some columns over all the files of a manifest.
//!
//! A manifest list has such bounds for partitions only. A plan that reads a manifest to its end caches them for the
//! columns of its filter, so the next lookup reads only the manifests that may hold its key.

use std::rc::Rc;

use crate::format::iceberg::manifest::entry::Column;
use crate::format::iceberg::manifest::file::ManifestFile;
use crate::io::Io;
use crate::model::{Bounds, ColumnBounds, Value};

/// A smaller manifest is not worth an entry of the cache.
const LEAST_FILES: u64 = 64;

/// Gathers and recalls the bounds of one filter's columns.
pub struct ManifestBounds<'a> {
    io: &'a Io,
    /// Starts the cache's keys. It is empty if there are no columns.
    columns: String,
    /// The manifest that is being read, and its bounds so far.
    current: Option<(Rc<ManifestFile>, ColumnBounds)>,
}

impl<'a> ManifestBounds<'a> {
    /// For these columns, as their types are now.
    pub fn new(io: &'a Io, columns: &[Column]) -> ManifestBounds<'a> {
        let columns = columns.iter().map(|column| format!("bounds of {} {} ", column.id, column.ty)).collect();
        ManifestBounds { io, columns, current: None }
    }

    /// What an earlier plan saw of a manifest; empty if none did.
    pub fn of(&self, manifest: &ManifestFile) -> ColumnBounds {
        let known = self.key(manifest).and_then(|key| self.io.cached::<ColumnBounds>(&key));
        known.map(Rc::unwrap_or_clone).unwrap_or_default()
    }

    /// Adds the next live data file. Those of one manifest come together, and none is left out.
    pub fn add(&mut self, manifest: &Rc<ManifestFile>, of_file: &ColumnBounds) {
        match &mut self.current {
            Some((current, all)) if Rc::ptr_eq(current, manifest) => {
                for ((_, all), (_, more)) in all.iter_mut().zip(of_file) {
                    all.widen(more);
                }
            }
            _ => {
                self.end_manifest();
                self.current = Some((manifest.clone(), of_file.clone()));
            }
        }
    }

    /// Says that the current manifest has no more files.
    pub fn end_manifest(&mut self) {
        let Some((manifest, bounds)) = self.current.take() else { return };
        let Some(key) = self.key(&manifest) else { return };
        let values = bounds.iter().flat_map(|(_, bounds)| [&bounds.min, &bounds.max]).flatten();
        let bytes = values.map(Value::memory_size).sum::<usize>() + bounds.len() * size_of::<Bounds>();
        self.io.cache(&key, Rc::new(bounds), bytes);
    }

    fn key(&self, manifest: &ManifestFile) -> Option<String> {
        let is_worth_it = !self.columns.is_empty() && manifest.files.live() >= Some(LEAST_FILES);
        (is_worth_it && !manifest.holds_deletes).then(|| format!("{}{}", self.columns, manifest.path))
    }
}
