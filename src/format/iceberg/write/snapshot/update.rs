//! What a new snapshot is to do.

use std::rc::Rc;

use crate::format::iceberg::manifest::file::Manifests;
use crate::format::iceberg::metadata::snapshot::Snapshot;
use crate::format::{CommitNote, OverlaidSlice};
use crate::model::Slice;
use crate::write::WrittenFile;

/// The changes of a new snapshot to its parent, as in Java's interface of this name.
#[derive(Default)]
pub struct SnapshotUpdate<'a> {
    /// The new snapshot's id.
    pub id: i64,
    /// For its summary: `append`, `replace`, `overwrite` or `delete` ("Snapshots" in the specification).
    pub operation: &'a str,
    /// New data files.
    pub added: &'a [WrittenFile],
    /// Data files to take out, from a plan of this or an earlier snapshot.
    pub removed: &'a [Rc<Slice>],
    /// Data files that stay, with more of their rows hidden.
    pub overlaid: &'a [OverlaidSlice],
    /// What the writer says of the commit, for the summary.
    pub note: CommitNote,
    /// Merges every small manifest, and drops every delete that applies to nothing.
    pub compacts: bool,
    /// Manifests to write again, in place of those that are due to be merged.
    pub rewritten: Manifests,
    /// Takes this snapshot as its parent, in place of the branch's head. Adding removed files again
    /// instead would let Iceberg's Java library delete them when the removal expires.
    pub restored: Option<Rc<Snapshot>>,
}
