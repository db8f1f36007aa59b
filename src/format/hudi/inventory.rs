//! A tally of each folder's live files, which each of our commits carries forward.
//!
//! Hudi finds files by listing, so where a group's newest file is lost, an older one takes its place
//! unnoticed. With the tally, the last commit alone shows such a loss, however old the file was.

use super::config::TableConfig;
use super::file_group::FileSlice;
use super::metadata::{INVENTORY, Metadata};
use super::properties;
use crate::format::Properties;

/// What a commit records in place of an inventory that would cost too much to keep.
pub const TOO_LARGE: &str = "none";

/// A summary of one folder's live files, which changes if one of them is lost.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tally {
    /// How many file groups have a base file.
    pub groups: i64,
    /// The wrapping sum of the instant times of their base files.
    pub times: i64,
    /// How many log files they have. It stays zero in layout 1, where a listing has uncommitted ones too.
    pub logs: i64,
}

impl Tally {
    /// The tally of a folder with these slices.
    pub fn of(config: &TableConfig, slices: &[FileSlice]) -> Tally {
        slices.iter().fold(Tally::default(), |tally, slice| tally.plus_slice(config, 1, slice))
    }

    /// With a slice's files counted once more, or once less if `sign` is -1.
    pub fn plus_slice(self, config: &TableConfig, sign: i64, slice: &FileSlice) -> Tally {
        let logs = if config.has_completion_times() { slice.logs.len() as i64 } else { 0 };
        self.plus(sign * i64::from(slice.base.is_some()), &slice.time).plus_logs(sign * logs)
    }

    /// With this many more log files.
    pub fn plus_logs(self, logs: i64) -> Tally {
        Tally { logs: self.logs.saturating_add(logs), ..self }
    }

    /// With this many more base files of one time, or fewer if `groups` is negative.
    pub fn plus(self, groups: i64, time: &str) -> Tally {
        let times = time.parse::<i64>().unwrap_or(0).wrapping_mul(groups);
        Tally { groups: self.groups.saturating_add(groups), times: self.times.wrapping_add(times), ..self }
    }

    /// Whether a group is gone, has fallen back on an older file, or lacks a log. More or newer files are no loss: a
    /// writer whose clock is behind puts its commit before ours, although it came later.
    pub fn falls_short_of(self, expected: Tally) -> bool {
        (self.groups, self.times.wrapping_sub(expected.times), self.logs) < (expected.groups, 0, expected.logs)
    }
}

/// The tally of every folder. It is stored in the syntax of a properties file.
#[derive(Clone, Default)]
pub struct Inventory {
    /// By folder, a tally's numbers with commas between them. A count of no logs is left out.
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
            let mut numbers = text.split(',').map(|number| number.parse().ok());
            Some(Tally { groups: numbers.next()??, times: numbers.next()??, logs: numbers.next().unwrap_or(Some(0))? })
        };
        self.entries.get(folder).and_then(parse).unwrap_or_default()
    }
}
