//! File names, and which files of each group make up one version.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::archive::Reach;
use super::instant::{Action, Instant, is_time};
use super::metadata;
use super::timeline::Version;
use crate::error::Result;
use crate::io::Io;

pub const PARTITION_MARKER: &str = ".hoodie_partition_metadata";

/// `GROUP_TOKEN_TIME.parquet` or `.GROUP_TIME.log.NUMBER_TOKEN`.
pub struct FileName<'a> {
    pub group: &'a str,
    /// A log file in layout 1 has its base file's time; any other file has that of its own instant.
    pub time: &'a str,
    token: &'a str,
    pub log_number: Option<u32>,
}

impl<'a> FileName<'a> {
    pub fn parse(name: &'a str) -> Option<FileName<'a>> {
        let parsed = match name.strip_prefix('.').and_then(|name| name.split_once(".log.")) {
            Some((stem, rest)) => {
                let ((group, time), (number, token)) =
                    (stem.rsplit_once('_')?, rest.split_once('_').unwrap_or((rest, "")));
                FileName { group, time, token, log_number: Some(number.parse().ok()?) }
            }
            None => {
                let (stem, extension) = name.rsplit_once('.')?;
                let (group, rest) = stem.split_once('_')?;
                let (token, time) = rest.split_once('_')?;
                matches!(extension, "parquet" | "orc" | "hfile" | "lance").then_some(())?;
                FileName { group, time, token, log_number: None }
            }
        };
        let is_token = parsed.token.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        (is_time(parsed.time) && is_token && !parsed.group.starts_with('.')).then_some(parsed)
    }

    /// In Spark's tokens the last two numbers are those of a stage and a task. Ours have zeros there.
    pub fn is_like_ours(&self) -> bool {
        self.log_number.is_none() && self.group.ends_with("-0") && self.token.ends_with("-0-0")
    }

    /// Whether the group's id starts with eight digits that could number a bucket.
    pub fn is_bucket(&self) -> bool {
        self.group.starts_with("000") && self.group.get(..8).is_some_and(is_time)
    }
}

#[derive(Clone, Default)]
pub struct StoredFile {
    pub name: String,
    /// `None` for a file that a commit names and the folder lacks.
    pub size: Option<u64>,
    /// What its commit says, where that was read; otherwise zero.
    pub committed_size: u64,
    pub rows: Option<u64>,
}

#[derive(Clone, Default)]
pub struct FileSlice {
    pub folder: String,
    pub group: String,
    /// That of the base file.
    pub time: String,
    pub base: Option<StoredFile>,
    /// In the order in which they apply.
    pub logs: Vec<StoredFile>,
}

/// The ids of file groups, by folder.
#[derive(Default)]
pub struct Groups(HashMap<String, HashSet<String>>);

impl Groups {
    /// Those that the replace commits among these instants drop, or plan to. An instant that has gone
    /// since the timeline was listed was given up, or else its groups went before it.
    pub async fn replaced_by(io: &Io, instants: &[Instant]) -> Result<Groups> {
        let replacing: Vec<&Instant> = instants.iter().filter(|instant| instant.action == Action::Replace).collect();
        let mut groups = Groups::default();
        for body in metadata::read_remaining(io, &replacing).await?.into_iter().flatten() {
            for (folder, ids) in &body.replaced {
                groups.0.entry(folder.clone()).or_default().extend(ids.iter().cloned());
            }
        }
        Ok(groups)
    }

    pub fn has(&self, slice: &FileSlice) -> bool {
        self.has_group(&slice.folder, &slice.group)
    }

    pub fn has_group(&self, folder: &str, group: &str) -> bool {
        self.0.get(folder).is_some_and(|ids| ids.contains(group))
    }
}

/// A version, with the file groups that its replace commits have dropped.
pub struct View {
    pub version: Version,
    pub replaced: Groups,
    /// The version with its archive's completion times, and how far back those go.
    times: RefCell<Option<(Version, String)>>,
}

impl View {
    pub async fn load(io: &Io, version: Version) -> Result<View> {
        let replaced = Groups::replaced_by(io, version.commits()).await?;
        Ok(View { version, replaced, times: RefCell::default() })
    }

    pub async fn times_since(&self, io: &Io, since: &str) -> Result<Version> {
        if let Some((times, _)) = self.times.borrow().as_ref().filter(|(_, reach)| **reach <= *since) {
            return Ok(times.clone());
        }
        let times = self.version.with_archive(io, Reach { bodies: false, ..Reach::since(since) }).await?;
        self.times.replace(Some((times.clone(), since.to_owned())));
        Ok(times)
    }

    /// The newest slice of each group in a folder. `times` is the view's version, perhaps with its archive.
    pub fn slices(&self, times: &Version, folder: &str, files: &[StoredFile]) -> Vec<FileSlice> {
        let by_completion = times.config().has_completion_times();
        let named = || files.iter().filter_map(|file| Some((FileName::parse(&file.name)?, file)));
        let mut groups: BTreeMap<&str, FileSlice> = BTreeMap::new();
        for (name, file) in
            named().filter(|(name, _)| name.log_number.is_none() && times.completion(name.time).is_some())
        {
            let slice = groups.entry(name.group).or_default();
            if name.time >= slice.time.as_str() {
                (slice.time, slice.base) = (name.time.to_owned(), Some(file.clone()));
            }
        }
        let mut logs = BTreeMap::new();
        for (name, file) in named().filter(|(name, _)| name.log_number.is_some()) {
            // In layout 1 a log file mixes instants, and its name may have that of a pending compaction.
            let applies = match by_completion {
                true => times.completion(name.time),
                false => Some(name.time).filter(|time| Some(*time) <= times.time()),
            };
            if let Some(applies) = applies {
                logs.insert((applies, name.log_number, name.token, name.group), file);
            }
        }
        for ((applies, _, _, group), file) in logs {
            let slice = groups.entry(group).or_default();
            if applies >= slice.time.as_str() {
                slice.logs.push(file.clone());
            }
        }
        let named =
            groups.into_iter().map(|(id, slice)| FileSlice { folder: folder.into(), group: id.into(), ..slice });
        named.filter(|slice| !self.replaced.has(slice)).collect()
    }
}
