//! Carries the inventory of live files forward from one commit to the next.

use futures::stream::{self, StreamExt, TryStreamExt};
use futures::try_join;

use crate::error::Result;
use crate::format::hudi::committed_files::{self, CommittedFiles};
use crate::format::hudi::config::TableConfig;
use crate::format::hudi::file_group::{FileSlice, FileSystemView, StoredFile};
use crate::format::hudi::inventory::{Inventory, TOO_LARGE, Tally};
use crate::format::hudi::level::partitions;
use crate::format::hudi::properties;
use crate::format::hudi::state::HudiSnapshot;
use crate::io::{Entry, Io};

/// Enough for some thousands of folders.
const MAX_BYTES: usize = 256 << 10;

/// A table that has no inventory gets one if it has fewer files than this.
const MAX_LISTED_FILES: usize = 20_000;

const FOLDERS_AT_ONCE: usize = 32;

/// The inventory of a snapshot; `None` if it would be too large. It takes no request unless another engine made the
/// last commit.
pub async fn load(io: &Io, snapshot: &HudiSnapshot) -> Result<Option<Inventory>> {
    let version = &snapshot.version;
    if let Some(body) = committed_files::last_inventory(io, version).await? {
        return Ok(Inventory::in_commit(&body));
    }

    let (view, committed) =
        try_join!(FileSystemView::load(io, version.clone()), CommittedFiles::of_version(io, version))?;
    let earlier = committed.inventory.clone();
    let tally = |folder: &str, listed: &[StoredFile]| {
        Tally::of(version.config(), &view.slices(version, folder, &committed.check(folder, listed)))
    };

    // Only the folders that have changed since an earlier inventory need counting again.
    if let Some(mut inventory) = earlier {
        let lister = snapshot.lister(io, Default::default());
        let listings = stream::iter(&committed.changed).map(|folder| lister.partition(folder));
        let mut listings = listings.buffered(FOLDERS_AT_ONCE);
        for folder in &committed.changed {
            let listed = listings.try_next().await?.unwrap_or_default();
            set(&mut inventory, folder, tally(folder, &listed));
        }
        return Ok(Some(inventory));
    }

    let root = &version.config().root;
    let entries: Vec<Entry> = io.walk(root).take(MAX_LISTED_FILES).try_collect().await?;
    if entries.len() == MAX_LISTED_FILES {
        return Ok(None);
    }

    let mut inventory = Inventory::default();
    // A folder that is lost whole stays expected.
    for folder in committed.folders.keys() {
        set(&mut inventory, folder, tally(folder, &[]));
    }
    for folder in partitions(io, root, &entries).await? {
        io.pace(folder.memory_size()).await?;
        set(&mut inventory, &folder.path, tally(&folder.path, &folder.files));
    }
    Ok(Some(inventory))
}

/// Counts a base file of this time.
pub fn add(inventory: &mut Inventory, folder: &str, time: &str) {
    let tally = inventory.get(folder).plus(1, time);
    set(inventory, folder, tally);
}

/// Counts a log file.
pub fn add_log(inventory: &mut Inventory, folder: &str) {
    let tally = inventory.get(folder).plus_logs(1);
    set(inventory, folder, tally);
}

/// Stops counting a slice's files.
pub fn remove(inventory: &mut Inventory, config: &TableConfig, slice: &FileSlice) {
    let tally = inventory.get(&slice.folder).plus_slice(config, -1, slice);
    set(inventory, &slice.folder, tally);
}

fn set(inventory: &mut Inventory, folder: &str, tally: Tally) {
    if tally == Tally::default() {
        inventory.entries.remove(folder);
    } else {
        let logs = if tally.logs == 0 { String::new() } else { format!(",{}", tally.logs) };
        inventory.entries.insert(folder.to_owned(), format!("{},{}{logs}", tally.groups, tally.times));
    }
}

/// What a commit records of it.
pub fn to_text(inventory: &Inventory) -> String {
    let entries = inventory.entries.iter().map(|(folder, tally)| (folder.as_str(), tally.as_str()));
    let text = properties::format(entries);
    if text.len() <= MAX_BYTES { text } else { TOO_LARGE.to_owned() }
}
