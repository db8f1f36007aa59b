//! Decides when a write is followed by a compaction of small files.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::compact::files_to_merge;
use crate::error::Result;
use crate::format::{ChangeSet, TableView};
use crate::io::Io;

/// A compaction is due once it would take this many files off the table.
const FILES_WORTH_MERGING: usize = 16;

/// Finding that out takes a plan of the whole table, so it is done again only after a handle has added this many files,
/// or enough to make a compaction due. Other writers' files go unnoticed meanwhile.
const FILES_BETWEEN_LOOKS: usize = 8;

const CACHE_KEY: &str = "files until the next look for small files";

thread_local! {
    /// By root, the tables that are being compacted, and whether another write has asked for that since.
    static RUNNING: RefCell<HashMap<String, bool>> = RefCell::default();
}

/// Counts the files that a commit added towards the next look.
pub fn note_commit(io: &Io, changes: &ChangeSet) {
    if let Some(left) = io.cached::<Cell<usize>>(CACHE_KEY) {
        left.set(left.get().saturating_sub(changes.written.len().saturating_sub(changes.removed.len())));
    }
}

/// Whether the handle's commits since it last looked make that worth doing again.
pub fn should_look(io: &Io) -> bool {
    io.cached::<Cell<usize>>(CACHE_KEY).is_none_or(|left| left.get() == 0)
}

/// Whether enough small files have gathered.
pub async fn is_due(table: &TableView) -> Result<bool> {
    let missing = FILES_WORTH_MERGING.saturating_sub(files_to_merge(table).await?);
    table.io.cache(CACHE_KEY, Rc::new(Cell::new(missing.min(FILES_BETWEEN_LOOKS))), size_of::<usize>());
    Ok(missing == 0)
}

/// The right to compact a table, which one call in a thread has at a time. Others would only conflict with it.
pub struct Claim {
    root: String,
}

impl Claim {
    /// `None` if another call has it, which is then asked to look again when it has done.
    pub fn take(root: &str) -> Option<Claim> {
        let is_taken = RUNNING.with_borrow_mut(|running| {
            *running.entry(root.to_owned()).and_modify(|is_asked| *is_asked = true).or_insert(false)
        });
        (!is_taken).then(|| Claim { root: root.to_owned() })
    }

    /// Whether another write has left its compaction to this one since the last call.
    pub fn was_asked_again(&self) -> bool {
        RUNNING.with_borrow_mut(|running| running.get_mut(&self.root).is_some_and(std::mem::take))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        RUNNING.with_borrow_mut(|running| running.remove(&self.root));
    }
}
