//! Tells a table's own leftovers from other people's files in its folder.
//!
//! Spark's VACUUM deletes every old file that the log does not name. Ours deletes such a file only if a
//! writer of this table could have left it.

use super::layout::CHANGE_FOLDER;
use crate::format::delta::log::index::LogIndex;
use crate::format::delta::log::{FOLDER, SIDECARS};
use crate::format::delta::schema::ColumnMapping;
use crate::format::delta::table_config::TableConfig;
use crate::io::{Entry, path};
use crate::model::same_but_for_case;

/// With this, or with column mapping, Spark puts files into folders with short random names.
const RANDOM_PREFIXES: &str = "delta.randomizeFilePrefixes";
const LONGEST_RANDOM_PREFIX: usize = 8;
/// In its usual spelling, with hyphens.
const UUID_LENGTH: usize = 36;

/// What is known of one table's folder.
pub struct Ownership<'a> {
    table: &'a TableConfig,
    /// When the table was made.
    pub created_ms: i64,
    /// Since then a job has written plain Parquet files here, under the very names that Delta's files have.
    is_shared: bool,
}

impl<'a> Ownership<'a> {
    /// `listing` has every file under `root`, and `index` those of the log.
    pub fn new(root: &str, table: &'a TableConfig, index: &LogIndex, listing: &[Entry]) -> Ownership<'a> {
        let created_ms = created_ms(table, index);
        let marks_a_job = |name: &str| name == "_SUCCESS" || name.starts_with("_spark_metadata/");
        let mut since = listing.iter().filter(|entry| entry.modified_ms >= created_ms && entry.path.contains("/_"));
        let is_shared = since.any(|entry| path::relative(root, &entry.path).is_some_and(marks_a_job));
        Ownership { table, created_ms, is_shared }
    }

    /// Whether a failed write to this table could have left this file, by its age, its name and its folder.
    pub fn may_be_leftover(&self, relative: &str, entry: &Entry) -> bool {
        if is_sidecar(relative) {
            return true;
        }
        let name = path::name(relative);
        let folder = path::parent(relative);
        if self.is_shared || !has_uuid(name) || (1..self.created_ms).contains(&entry.modified_ms) {
            return false;
        }

        // PROTOCOL.md, Derived Fields, gives this name, and allows any prefix.
        if name.starts_with("deletion_vector_") && name.ends_with(".bin") {
            return folder.is_empty() || is_random_prefix(folder);
        }
        let folder = folder.strip_prefix(CHANGE_FOLDER).map_or(folder, |rest| rest.trim_start_matches('/'));
        name.ends_with(".parquet") && self.holds_data(folder)
    }

    /// Whether a writer of this table puts data files into this folder below the root.
    fn holds_data(&self, folder: &str) -> bool {
        let has_prefixes = self.table.mapping != ColumnMapping::None || self.table.is_on(RANDOM_PREFIXES);
        if has_prefixes && is_random_prefix(folder) {
            return true;
        }

        let columns = &self.table.partitioning.columns;
        let segments: Vec<&str> = folder.split('/').filter(|segment| !segment.is_empty()).collect();
        let names_column = |segment: &str, column: &str| {
            let key = segment.split_once('=').and_then(|(key, _)| path::percent_decode(key).ok());
            key.is_some_and(|key| same_but_for_case(&key, column))
        };
        segments.len() == columns.len()
            && segments.iter().zip(columns).all(|(segment, column)| names_column(segment, column.stored_name()))
    }
}

/// When the table was made: by the store's clock while the first commit is there, and after that by its writer's.
fn created_ms(table: &TableConfig, index: &LogIndex) -> i64 {
    let Some((version, oldest)) = index.commits.first_key_value() else {
        return table.metadata.created_time.unwrap_or(i64::MAX);
    };
    let recorded_ms = table.metadata.created_time.filter(|_| *version > 0);
    oldest.file.modified_ms.into_iter().chain(recorded_ms).min().unwrap_or(0)
}

/// Whether a vacuum leaves the file alone. As in Spark, hidden files belong to others, and so does the metadata of an
/// Iceberg copy.
pub fn is_off_limits(relative: &str) -> bool {
    let is_hidden = |name: &str| name.starts_with(['_', '.']) && name != CHANGE_FOLDER && !name.contains('=');
    !is_sidecar(relative) && (relative.starts_with("metadata/") || relative.split('/').any(is_hidden))
}

fn is_sidecar(relative: &str) -> bool {
    path::parent(relative).split('/').eq([FOLDER, SIDECARS])
}

fn is_random_prefix(folder: &str) -> bool {
    (1..=LONGEST_RANDOM_PREFIX).contains(&folder.len()) && folder.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Every Delta writer makes its file names unique with a UUID.
fn has_uuid(name: &str) -> bool {
    name.as_bytes().windows(UUID_LENGTH).any(is_uuid)
}

fn is_uuid(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.len() == UUID_LENGTH && text.iter().enumerate().all(fits)
}

/// Whether `layout::Naming` gives a data file this name: `part-NUMBER-UUID.parquet`.
pub fn is_named_by_us(name: &str) -> bool {
    let parts = name.strip_prefix("part-").and_then(|rest| rest.strip_suffix(".parquet")?.split_once('-'));
    parts.is_some_and(|(_, id)| is_uuid(id.as_bytes()))
}
