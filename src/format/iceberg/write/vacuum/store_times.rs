//! When a table's snapshots were made, by the store's clock. The dates in the metadata come from writers' clocks, and a
//! vacuum that trusted a slow one would expire a version early.

use std::collections::HashMap;

use crate::format::iceberg::metadata::snapshot::{Snapshot, SnapshotId};
use crate::format::iceberg::metadata::table_metadata::MetadataLogEntry;
use crate::format::iceberg::state::TableState;
use crate::io::{Entry, path};

/// The time of whatever came after the listing.
const JUST_NOW: i64 = i64::MAX;

/// The times of a table's metadata in one listing.
#[derive(Default)]
pub struct StoreTimes {
    /// The time of each snapshot's manifest list.
    snapshots: HashMap<SnapshotId, Times>,
    /// The logged metadata files and the current one, oldest first.
    metadata_files: Vec<Times>,
}

/// One file by two clocks.
struct Times {
    /// What the writer recorded.
    dated_ms: i64,
    stored_ms: i64,
}

impl StoreTimes {
    /// The recorded date stands in where the listing has no time: outside the root, or on a store that gives none.
    pub fn new(table: &TableState, listing: &[Entry]) -> StoreTimes {
        let metadata = &table.metadata;
        // By name, as a path may be spelt in other ways. A table nested in this one has its own `vN`.
        let folder = path::parent(&metadata.path);
        let is_wanted =
            |file: &&Entry| file.path.ends_with(".avro") || path::relative(folder, &file.path) == Some(file.name());
        let listed: HashMap<&str, i64> =
            listing.iter().filter(is_wanted).map(|file| (file.name(), file.modified_ms)).collect();

        // `None` for a file under the root that the listing lacks.
        let time_of = |file: &str, dated_ms: i64| match listed.get(path::name(file)) {
            Some(stored_ms) => Some(if *stored_ms > 0 { *stored_ms } else { dated_ms }),
            None => {
                let resolved = table.paths.resolve(file).unwrap_or_default();
                path::relative(&table.paths.root, &resolved).is_none().then_some(dated_ms)
            }
        };

        let mut times = StoreTimes::default();
        let order = |snapshot: &Snapshot| Some((snapshot.sequence_number, snapshot.timestamp_ms));
        let mut last_listed = None;
        for snapshot in &metadata.snapshots {
            let dated_ms = snapshot.timestamp_ms;
            let stored_ms = match snapshot.manifest_list() {
                Some(list) => time_of(&list, dated_ms),
                None => Some(dated_ms),
            };
            if let Some(stored_ms) = stored_ms {
                times.snapshots.insert(snapshot.id, Times { dated_ms, stored_ms });
                last_listed = last_listed.max(order(snapshot));
            }
        }

        // A list that is missing from before the listing has been lost.
        for snapshot in metadata.snapshots.iter().filter(|snapshot| order(snapshot) < last_listed) {
            let dated_ms = snapshot.timestamp_ms;
            times.snapshots.entry(snapshot.id).or_insert(Times { dated_ms, stored_ms: dated_ms });
        }

        let current = MetadataLogEntry { timestamp_ms: metadata.last_updated_ms, path: &metadata.path };
        for file in metadata.logged_files().chain([current]) {
            if let Some(stored_ms) = time_of(file.path, file.timestamp_ms) {
                times.metadata_files.push(Times { dated_ms: file.timestamp_ms, stored_ms });
            }
        }
        times
    }

    /// When a snapshot's manifest list was stored.
    pub fn of_snapshot(&self, id: SnapshotId) -> i64 {
        self.snapshots.get(&id).map_or(JUST_NOW, |times| times.stored_ms)
    }

    /// When `head` became the head of `main`, by an entry of the snapshot log with this date.
    pub fn of_log_entry(&self, dated_ms: i64, head: SnapshotId) -> i64 {
        if let Some(head) = self.snapshots.get(&head).filter(|head| head.dated_ms == dated_ms) {
            return head.stored_ms;
        }

        // A rollback or a fast-forward stores only a metadata file.
        let files = &self.metadata_files;
        match files.iter().position(|file| file.dated_ms >= dated_ms) {
            None => JUST_NOW,
            // That file has left the log.
            Some(0) if files[0].dated_ms > dated_ms => dated_ms.min(files[0].stored_ms),
            // A slow clock gives several files one date.
            Some(first) => {
                let alike = files[first..].iter().take_while(|file| file.dated_ms == files[first].dated_ms);
                alike.map(|file| file.stored_ms).fold(0, i64::max)
            }
        }
    }

    /// A time that the store's clock is known to have reached.
    pub fn latest_ms(&self) -> i64 {
        self.metadata_files.last().map_or(0, |file| file.stored_ms)
    }
}
