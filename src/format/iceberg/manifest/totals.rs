//! Tells a manifest list that was cut short from one whose snapshot's summary counts too much.
//!
//! Nothing records a list's length, and a cut between two Avro blocks leaves a valid file, so only the summary's totals
//! show one. But most writers add to the parent's totals, where one slip stays for good. A total that is too high is
//! therefore checked against the parent's list and what this snapshot changed.

use std::rc::Rc;

use super::file::{Counts, ManifestFile, Manifests, total_data_files, total_delete_files, total_records};
use crate::format::Properties;
use crate::format::iceberg::metadata::properties::ENGINE;
use crate::format::iceberg::metadata::snapshot::SnapshotId;

/// One of the sums that a summary records ("Optional Snapshot Summary Fields" in the specification).
struct Measure {
    /// Whether it counts in the manifests of delete files, or in those of data files.
    deletes: bool,
    counts: fn(&ManifestFile) -> Counts,
    /// Sums it over a list.
    live: fn(&[Rc<ManifestFile>]) -> Option<u64>,
    /// This and the next two are its keys in a summary.
    total: &'static str,
    added: &'static str,
    removed: &'static str,
}

const DATA_FILES: Measure = Measure {
    deletes: false,
    counts: |manifest| manifest.files,
    live: total_data_files,
    total: "total-data-files",
    added: "added-data-files",
    removed: "deleted-data-files",
};

const RECORDS: Measure = Measure {
    deletes: false,
    counts: |manifest| manifest.rows,
    live: total_records,
    total: "total-records",
    added: "added-records",
    removed: "deleted-records",
};

const DELETE_FILES: Measure = Measure {
    deletes: true,
    live: total_delete_files,
    total: "total-delete-files",
    added: "added-delete-files",
    removed: "removed-delete-files",
    ..DATA_FILES
};

/// A snapshot's manifest list beside its summary.
pub struct Totals<'a> {
    pub snapshot_id: SnapshotId,
    pub manifests: &'a Manifests,
    pub summary: Properties,
}

impl Totals<'_> {
    fn claimed(&self, key: &str) -> Option<u64> {
        self.summary.get(key)?.parse().ok()
    }

    /// Whether the list has less than `expected` says. Missing data files would show in the number of rows too.
    fn has_less(&self, expected: &dyn Fn(&Measure) -> Option<u64>) -> bool {
        let is_less = |measure: &Measure| Some((measure.live)(self.manifests)? < expected(measure)?);
        let lacks_data = is_less(&DATA_FILES) == Some(true) && is_less(&RECORDS) != Some(false);
        lacks_data || is_less(&DELETE_FILES) == Some(true)
    }

    /// Whether the summary counts more than the list has.
    pub fn are_above_the_list(&self) -> bool {
        self.has_less(&|measure| self.claimed(measure.total).or(self.claimed(measure.added)))
    }

    /// Whether something other than the totals shows that the list is whole. `parent` is the parent's list, if that
    /// is still there.
    pub fn is_list_whole(&self, parent: Option<&Manifests>) -> bool {
        // We count our totals from the list itself.
        if self.summary.get("engine-name").is_some_and(|name| name == ENGINE) {
            return false;
        }

        // Without the parent, the list must at least have what the snapshot added.
        let Some(parent) = parent else {
            let is_change = |key: &String| {
                ["added-", "deleted-", "removed-", "manifests-"].iter().any(|verb| key.starts_with(verb))
            };
            return !self.manifests.is_empty()
                && self.summary.keys().any(is_change)
                && !self.has_less(&|measure| self.claimed(measure.added));
        };

        !self.has_less(&|measure| {
            let before = (measure.live)(parent).unwrap_or(u64::MAX);
            let added = self.claimed(measure.added).unwrap_or(0);
            Some(before.saturating_add(added).saturating_sub(self.removed(measure)))
        })
    }

    /// By the summary or by the snapshot's own manifests, as a writer may leave either out.
    fn removed(&self, measure: &Measure) -> u64 {
        let mut listed = 0u64;
        for manifest in self.manifests {
            if manifest.added_snapshot_id == self.snapshot_id as i64 && manifest.holds_deletes == measure.deletes {
                listed = listed.saturating_add((measure.counts)(manifest).deleted.unwrap_or(0));
            }
        }
        listed.max(self.claimed(measure.removed).unwrap_or(0))
    }
}
