//! A tally of each folder's live files, which each of our commits carries forward.
//!
//! Hudi finds files by listing, so where a group's newest file is lost, an older one takes its place
//! unnoticed. With the tally, the last commit alone shows such a loss, however old the file was.

use super::file_group::FileSlice;
use super::metadata::{INVENTORY, Metadata};
use super::properties;
use crate::format::Properties;

/// What a commit records in place of an inventory that would cost too much to keep.
pub const TOO_LARGE: &str = "none";

/// A summary of one folder's live base files, which changes if one of them is lost.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tally {
    /// How many file groups have a base file.
    pub groups: i64,
    /// The wrapping sum of the instant times of their base files.
    pub times: i64,
}

impl Tally {
    /// The tally of a folder with these slices.
    pub fn of(slices: &[FileSlice]) -> Tally {
        let with_base = slices.iter().filter(|slice| slice.base.is_some());
        with_base.fold(Tally::default(), |tally, slice| tally.plus(1, &slice.time))
    }

    /// With this many more base files of one time, or fewer if `groups` is negative.
    pub fn plus(self, groups: i64, time: &str) -> Tally {
        let times = time.parse::<i64>().unwrap_or(0).wrapping_mul(groups);
        Tally { groups: self.groups.saturating_add(groups), times: self.times.wrapping_add(times) }
    }

    /// Whether a group is gone, or has fallen back on an older file. More or newer files are no loss: a
    /// writer whose clock is behind puts its commit before ours, although it came later.
    pub fn falls_short_of(self, expected: Tally) -> bool {
        self.groups < expected.groups || (self.groups == expected.groups && self.times.wrapping_sub(expected.times) < 0)
    }
}

/// The tally of every folder. It is stored in the syntax of a properties file.
#[derive(Clone, Default)]
pub struct Inventory {
    /// By folder, a tally's two numbers with a comma between them.
    pub entries: Properties,
}

impl Inventory {
    /// The inventory that a commit recorded, if it did.
    pub fn in_commit(body: &Metadata) -> Option<Inventory> {
        let text = body.extra.get(INVENTORY).filter(|text| *text != TOO_LARGE)?;
        Some(Inventory { entries: properties::parse(text.as_bytes()) })
    }

    /// The folders that have live files.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// A folder's tally, which is zero for an unknown folder.
    pub fn get(&self, folder: &str) -> Tally {
        let parse = |text: &String| {
            let (groups, times) = text.split_once(',')?;
            Some(Tally { groups: groups.parse().ok()?, times: times.parse().ok()? })
        };
        self.entries.get(folder).and_then(parse).unwrap_or_default()
    }
}
