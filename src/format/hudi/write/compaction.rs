//! Compaction: each of some file groups gets a base file that has its logs folded in.
//!
//! Spark runs any compaction plan that it finds, and a plan that lacks a log loses that log's rows. So the files are
//! written under a pending replace commit without a plan. Only under the lock, once the slices are known to be the
//! newest, does the instant become a compaction.

use bytes::Bytes;

use super::records::{self, CompactionOperation};
use super::write_handle::file_slice_of;
use crate::error::Result;
use crate::format::ChangeSet;
use crate::format::hudi::file_group::FileName;
use crate::io::Io;
use crate::write::FileRole;

/// Whether every slice that `compact` removes has a successor. Otherwise it is a clustering.
pub fn is_in_place(changes: &ChangeSet) -> bool {
    let successors = changes.written.iter().filter(|file| matches!(file.role, FileRole::Successor(_)));
    !changes.removed.is_empty() && successors.count() == changes.removed.len()
}

/// The body of the requested file.
pub fn plan(io: &Io, changes: &ChangeSet) -> Result<Bytes> {
    let mut operations = Vec::new();
    for slice in &changes.removed {
        let files = file_slice_of(slice)?;
        // A slice without a base file is known by the time of its first log.
        let first_log = files.logs.first().and_then(|log| FileName::parse(&log.name));
        operations.push(CompactionOperation {
            folder: &files.folder,
            group: &files.group,
            time: first_log.filter(|_| files.base.is_none()).map_or(&files.time, |log| log.time),
            base_file: files.base.as_ref().map(|base| base.name.as_str()),
            log_files: files.logs.iter().map(|log| log.name.as_str()).collect(),
        });
    }
    records::compaction_plan(io, &operations)
}
