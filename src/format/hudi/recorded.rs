//! What commits say they wrote. A listing alone would pass off an older file as the newest when
//! that one is lost, so it is checked against the last few commits.

use std::collections::{BTreeMap, HashSet};

use super::file_group::{FileName, StoredFile};
use super::instant::Instant;
use super::metadata::{self, PARENT};
use super::timeline::Version;
use crate::bail;
use crate::error::Result;
use crate::io::{Io, path};

const RECENT_COMMITS: usize = 16;
const RECENT_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Recorded {
    /// By folder and name.
    pub folders: BTreeMap<String, BTreeMap<String, StoredFile>>,
    times: HashSet<String>,
    /// Whether one has been archived, cleaned or rolled back since the timeline was listed.
    pub lacks_commits: bool,
}

/// A version's last commits, as many as are cheap to read.
pub fn recent(version: &Version) -> &[Instant] {
    let (commits, mut bytes) = (version.commits(), 0u64);
    let fits = |commit: &&Instant| {
        let room = bytes < RECENT_BYTES;
        bytes = bytes.saturating_add(commit.file.size);
        room
    };
    &commits[commits.len() - commits.iter().rev().take(RECENT_COMMITS).take_while(fits).count()..]
}

impl Recorded {
    pub async fn load(io: &Io, commits: &[Instant]) -> Result<Recorded> {
        let mut recorded = Recorded::default();
        for (commit, body) in commits.iter().zip(metadata::read_remaining(io, &Vec::from_iter(commits)).await?) {
            let Some(body) = body else {
                recorded.lacks_commits = true;
                continue;
            };
            // A commit that names no files says nothing against those that have its time.
            if !body.written.is_empty() {
                recorded.times.insert(commit.time.clone());
            }
            for stat in &body.written {
                if stat.path.ends_with("_hudiext") || stat.path.contains("_hudiext_") {
                    bail!(Unsupported, "{}: external files, which only the metadata table finds", commit.file.path);
                }
                let name = path::name(&stat.path);
                // No Hudi reader relies on the counts of rows, so only our own are trusted.
                let rows = body.extra.contains_key(PARENT).then_some(stat.rows);
                let file = StoredFile { name: name.to_owned(), size: None, committed_size: stat.size, rows };
                let is_written = stat.size > 0 || name.ends_with(".parquet");
                if is_written && FileName::parse(name).is_some() {
                    recorded.folders.entry(path::parent(&stat.path).to_owned()).or_default().insert(name.into(), file);
                }
            }
        }
        Ok(recorded)
    }

    /// Adds what the commits say to a folder's files, and drops what their failed tasks left behind.
    pub fn check(&self, folder: &str, listed: &[StoredFile]) -> Vec<StoredFile> {
        let mut files = self.folders.get(folder).cloned().unwrap_or_default();
        for file in listed {
            let is_stray = |name: FileName| name.log_number.is_none() && self.times.contains(name.time);
            match files.get_mut(&file.name) {
                Some(recorded) => recorded.size = file.size,
                None if FileName::parse(&file.name).is_some_and(is_stray) => {}
                None => _ = files.insert(file.name.clone(), file.clone()),
            }
        }
        files.into_values().collect()
    }
}
