//! Tells a manifest list that was cut short from one whose snapshot's summary counts too much.
//!
//! Nothing records a list's length, and a cut between two Avro blocks leaves a valid file, so only the summary's totals
//! show one. But most writers add to the parent's totals, where one slip stays for good. A total that is too high is
//! therefore checked against the parent's list and what this snapshot changed.

use super::manifest_list::{ManifestFile, Manifests, Status, total};
use super::metadata::SnapshotId;
use super::summary::ENGINE;
use crate::format::Properties;

/// One of the sums that a summary records.
struct Measure {
    deletes: bool,
    /// A manifest's counts, by [`Status`].
    counts: fn(&ManifestFile) -> &[Option<u64>; 3],
    live: fn(&ManifestFile) -> Option<u64>,
    total: &'static str,
    added: &'static str,
    removed: &'static str,
}

const DATA_FILES: Measure = Measure {
    deletes: false,
    counts: |manifest| &manifest.files,
    live: ManifestFile::live_files,
    total: "total-data-files",
    added: "added-data-files",
    removed: "deleted-data-files",
};

const RECORDS: Measure = Measure {
    deletes: false,
    counts: |manifest| &manifest.rows,
    live: ManifestFile::live_rows,
    total: "total-records",
    added: "added-records",
    removed: "deleted-records",
};

const DELETE_FILES: Measure = Measure {
    deletes: true,
    total: "total-delete-files",
    added: "added-delete-files",
    removed: "removed-delete-files",
    ..DATA_FILES
};

/// A snapshot's manifest list beside its summary.
pub struct Totals<'a> {
    pub snapshot: SnapshotId,
    pub manifests: &'a Manifests,
    pub summary: Properties,
}

impl Totals<'_> {
    fn claimed(&self, key: &str) -> Option<u64> {
        self.summary.get(key)?.parse().ok()
    }

    /// Whether the list has less than `expected` says. Missing data files would show in the number of rows too.
    fn has_less(&self, expected: &dyn Fn(&Measure) -> Option<u64>) -> bool {
        let is_less =
            |measure: &Measure| Some(total(self.manifests, measure.deletes, measure.live)? < expected(measure)?);
        (is_less(&DATA_FILES) == Some(true) && is_less(&RECORDS) != Some(false)) || is_less(&DELETE_FILES) == Some(true)
    }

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
        let added = |measure: &Measure| self.claimed(measure.added).unwrap_or(0);
        let Some(parent) = parent else {
            let is_change = |key: &String| {
                ["added-", "deleted-", "removed-", "manifests-"].iter().any(|verb| key.starts_with(verb))
            };
            return !self.manifests.is_empty()
                && self.summary.keys().any(is_change)
                && !self.has_less(&|measure| self.claimed(measure.added));
        };
        !self.has_less(&|measure| {
            let before = total(parent, measure.deletes, measure.live).unwrap_or(u64::MAX);
            Some(before.saturating_add(added(measure)).saturating_sub(self.removed(measure)))
        })
    }

    /// By the summary or by the snapshot's own manifests, as a writer may leave either out.
    fn removed(&self, measure: &Measure) -> u64 {
        let own = self
            .manifests
            .iter()
            .filter(|manifest| manifest.added_by == self.snapshot as i64 && manifest.holds_deletes == measure.deletes);
        let listed = own.filter_map(|manifest| (measure.counts)(manifest)[Status::Deleted as usize]);
        listed.fold(0, u64::saturating_add).max(self.claimed(measure.removed).unwrap_or(0))
    }
}
