//! The figures in a snapshot's summary (appendix F of the specification).

use std::collections::BTreeMap;
use std::rc::Rc;

use super::entry::{Content, ContentFile};
use super::manifest_list::{ManifestFile, total};
use crate::format::Properties;

/// What our snapshots give as their `engine-name`.
pub const ENGINE: &str = "lakelet";

#[derive(Default)]
pub struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub fn count(&mut self, file: &ContentFile, added: bool) {
        let (verb, data_verb) = if added { ("added", "added") } else { ("removed", "deleted") };
        let mut add = |verb: &str, what: &str, amount: u64| {
            let sum = self.0.entry(format!("{verb}-{what}")).or_default();
            *sum = sum.saturating_add(amount);
        };
        add(verb, "files-size", file.content_size.unwrap_or(file.size));
        let (files, rows) = match file.content {
            Content::Data => {
                add(data_verb, "data-files", 1);
                return add(data_verb, "records", file.rows);
            }
            Content::PositionDeletes if file.is_vector() => ("dvs", "position-deletes"),
            Content::PositionDeletes => ("position-delete-files", "position-deletes"),
            Content::EqualityDeletes => ("equality-delete-files", "equality-deletes"),
        };
        [("delete-files", 1), (files, 1), (rows, file.rows)]
            .into_iter()
            .for_each(|(what, amount)| add(verb, what, amount));
    }

    /// `parent` is the summary of the parent snapshot, if there is one.
    pub fn summary(&self, operation: &str, parent: Option<Properties>, manifests: &[Rc<ManifestFile>]) -> Properties {
        let changed = |verb: &str, what: &str| self.0.get(&format!("{verb}-{what}")).copied().unwrap_or(0);
        let running = |what: &str| {
            let before: u64 =
                parent.as_ref().map_or(Some(0), |parent| parent.get(&format!("total-{what}"))?.parse().ok())?;
            before.checked_add(changed("added", what))?.checked_sub(changed("removed", what))
        };
        let totals = [
            ("data-files", total(manifests, false, ManifestFile::live_files)),
            ("records", total(manifests, false, ManifestFile::live_rows)),
            ("delete-files", total(manifests, true, ManifestFile::live_files)),
            ("files-size", running("files-size")),
            ("position-deletes", running("position-deletes")),
            ("equality-deletes", running("equality-deletes")),
        ];
        let mut summary: Properties = self.0.iter().map(|(key, sum)| (key.clone(), sum.to_string())).collect();
        summary.extend(totals.into_iter().filter_map(|(what, sum)| Some((format!("total-{what}"), sum?.to_string()))));
        let about = [("operation", operation), ("engine-name", ENGINE), ("engine-version", env!("CARGO_PKG_VERSION"))];
        summary.extend(about.map(|(key, value)| (key.to_owned(), value.to_owned())));
        summary
    }
}
