//! The figures in a snapshot's summary ("Optional Snapshot Summary Fields" in the specification).

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::format::Properties;
use crate::format::iceberg::manifest::entry::{ContentFile, FileContent};
use crate::format::iceberg::manifest::file::{ManifestFile, total_data_files, total_delete_files, total_records};
use crate::format::iceberg::metadata::properties::ENGINE;

/// Sums what a snapshot adds and removes.
#[derive(Default)]
pub struct SummaryBuilder {
    /// By their keys in the summary.
    sums: BTreeMap<String, u64>,
}

impl SummaryBuilder {
    /// Counts a file that was added, or else removed.
    pub fn count(&mut self, file: &ContentFile, added: bool) {
        let verb = if added { "added" } else { "removed" };
        self.add(verb, "files-size", file.content_size.unwrap_or(file.size));

        let (files, rows) = match file.content {
            FileContent::Data => {
                // Data is "deleted", where all else is "removed".
                let verb = if added { "added" } else { "deleted" };
                self.add(verb, "data-files", 1);
                self.add(verb, "records", file.rows);
                return;
            }
            FileContent::PositionDeletes if file.is_deletion_vector() => ("dvs", "position-deletes"),
            FileContent::PositionDeletes => ("position-delete-files", "position-deletes"),
            FileContent::EqualityDeletes => ("equality-delete-files", "equality-deletes"),
        };
        self.add(verb, "delete-files", 1);
        self.add(verb, files, 1);
        self.add(verb, rows, file.rows);
    }

    fn add(&mut self, verb: &str, what: &str, amount: u64) {
        let sum = self.sums.entry(format!("{verb}-{what}")).or_default();
        *sum = sum.saturating_add(amount);
    }

    /// The summary of a snapshot with these manifests. `parent` is that of its parent, if there is one.
    pub fn build(&self, operation: &str, parent: Option<Properties>, manifests: &[Rc<ManifestFile>]) -> Properties {
        let mut summary: Properties = self.sums.iter().map(|(key, sum)| (key.clone(), sum.to_string())).collect();

        // What the manifest list tells is counted from it, so that an earlier writer's slip does not stay.
        let totals = [
            ("data-files", total_data_files(manifests)),
            ("records", total_records(manifests)),
            ("delete-files", total_delete_files(manifests)),
            ("files-size", self.running_total(parent.as_ref(), "files-size")),
            ("position-deletes", self.running_total(parent.as_ref(), "position-deletes")),
            ("equality-deletes", self.running_total(parent.as_ref(), "equality-deletes")),
        ];
        for (what, total) in totals {
            if let Some(total) = total {
                summary.insert(format!("total-{what}"), total.to_string());
            }
        }

        summary.insert("operation".to_owned(), operation.to_owned());
        summary.insert("engine-name".to_owned(), ENGINE.to_owned());
        summary.insert("engine-version".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        summary
    }

    /// The parent's total with this snapshot's changes. `None` if the parent recorded none.
    fn running_total(&self, parent: Option<&Properties>, what: &str) -> Option<u64> {
        let before: u64 = match parent {
            Some(parent) => parent.get(&format!("total-{what}"))?.parse().ok()?,
            None => 0,
        };
        let change = |verb: &str| self.sums.get(&format!("{verb}-{what}")).copied().unwrap_or(0);
        before.checked_add(change("added"))?.checked_sub(change("removed"))
    }
}
