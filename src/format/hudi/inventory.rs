//! A tally of each folder's live files, which each of our commits carries forward.
//!
//! Hudi finds files by listing, so where a group's newest file is lost, an older one takes its place
//! unnoticed. With the tally, the last commit alone shows such a loss, however old the file was.

use futures::stream::{self, StreamExt, TryStreamExt};

use super::file_group::{FileSlice, StoredFile, View};
use super::listing::partitions;
use super::metadata::{INVENTORY, Metadata};
use super::properties;
use super::recorded::{self, Recorded};
use super::snapshot::HudiSnapshot;
use crate::error::Result;
use crate::format::Properties;
use crate::io::{Entry, Io};

/// What a commit records in place of an inventory that would cost too much to keep.
pub const TOO_LARGE: &str = "none";

/// Enough for some thousands of folders.
const MAX_BYTES: usize = 256 << 10;

/// A table that has no inventory gets one if it has fewer files than this.
const MAX_LISTED_FILES: usize = 20_000;

const FOLDERS_AT_ONCE: usize = 32;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tally {
    groups: i64,
    /// The wrapping sum of the instant times of their base files.
    times: i64,
}

impl Tally {
    pub fn of(slices: &[FileSlice]) -> Tally {
        let with_base = slices.iter().filter(|slice| slice.base.is_some());
        with_base.fold(Tally::default(), |tally, slice| tally.plus(1, &slice.time))
    }

    fn plus(self, groups: i64, time: &str) -> Tally {
        let times = time.parse::<i64>().unwrap_or(0).wrapping_mul(groups);
        Tally { groups: self.groups.saturating_add(groups), times: self.times.wrapping_add(times) }
    }

    /// Whether a group is gone, or has fallen back on an older file. More or newer files are no loss: a
    /// writer whose clock is behind puts its commit before ours, although it came later.
    pub fn falls_short_of(self, expected: Tally) -> bool {
        self.groups < expected.groups || (self.groups == expected.groups && self.times.wrapping_sub(expected.times) < 0)
    }
}

/// By folder, a tally's two numbers. It is stored in the syntax of a properties file.
#[derive(Default)]
pub struct Inventory(Properties);

impl Inventory {
    pub fn in_commit(body: &Metadata) -> Option<Inventory> {
        let text = body.extra.get(INVENTORY).filter(|text| *text != TOO_LARGE)?;
        Some(Inventory(properties::parse(text.as_bytes())))
    }

    pub fn to_text(&self) -> String {
        let text = properties::format(self.0.iter().map(|(folder, tally)| (folder.as_str(), tally.as_str())));
        if text.len() <= MAX_BYTES { text } else { TOO_LARGE.to_owned() }
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn get(&self, folder: &str) -> Tally {
        let parse = |text: &String| {
            let (groups, times) = text.split_once(',')?;
            Some(Tally { groups: groups.parse().ok()?, times: times.parse().ok()? })
        };
        self.0.get(folder).and_then(parse).unwrap_or_default()
    }

    fn set(&mut self, folder: &str, tally: Tally) {
        if tally == Tally::default() {
            self.0.remove(folder);
        } else {
            self.0.insert(folder.to_owned(), format!("{},{}", tally.groups, tally.times));
        }
    }

    pub fn add(&mut self, folder: &str, time: &str) {
        self.set(folder, self.get(folder).plus(1, time));
    }

    pub fn remove(&mut self, slice: &FileSlice) {
        self.set(&slice.folder, self.get(&slice.folder).plus(-1, &slice.time));
    }

    /// That of a snapshot. It takes no request unless another engine made the last commit.
    pub async fn load(io: &Io, snapshot: &HudiSnapshot) -> Result<Option<Inventory>> {
        let version = &snapshot.version;
        if let Some(body) = recorded::last_inventory(io, version).await? {
            return Ok(Inventory::in_commit(&body));
        }
        let (view, mut recorded) =
            futures::try_join!(View::load(io, version.clone()), Recorded::of_version(io, version))?;
        let earlier = recorded.inventory.take();
        let tally = |folder: &str, listed: &[StoredFile]| {
            Tally::of(&view.slices(version, folder, &recorded.check(folder, listed)))
        };

        if let Some(mut inventory) = earlier {
            let lister = snapshot.lister(io, Default::default());
            let listings = stream::iter(&recorded.changed).map(|folder| lister.partition(folder));
            let mut listings = listings.buffered(FOLDERS_AT_ONCE);
            for folder in &recorded.changed {
                inventory.set(folder, tally(folder, &listings.try_next().await?.unwrap_or_default()));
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
        recorded.folders.keys().for_each(|folder| inventory.set(folder, tally(folder, &[])));
        for folder in partitions(root, &entries) {
            inventory.set(&folder.path, tally(&folder.path, &folder.files));
        }
        Ok(Some(inventory))
    }
}
