//! Which files under a table's root are the table's to delete, although no snapshot names them.
//!
//! A folder is not a table's own by any rule. Catalogs keep a renamed table's location, so a new table of the old name
//! shares it, and Paimon writes Iceberg metadata inside its own tables.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::error::{Code, Error, Result};
use crate::format::Retained;
use crate::format::iceberg::locate::file_names::{self, METADATA_FOLDER};
use crate::format::iceberg::locate::file_system;
use crate::format::iceberg::locate::version_hint::{self, VersionHint};
use crate::format::iceberg::metadata::properties::METADATA_PATH;
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::format::iceberg::state::TableState;
use crate::format::iceberg::write::metadata::location::DATA_FOLDERS;
use crate::io::{Entry, Io, path};
use crate::{bail, err};

/// Every Paimon table has this file.
const PAIMON_SCHEMA: &str = "schema/schema-0";

pub const DATA_SUFFIXES: [&str; 4] = [".parquet", ".avro", ".orc", ".puffin"];

/// Refuses a table that Paimon publishes: it numbers the versions itself, and would overwrite ours.
pub async fn require_not_exported(io: &Io, table: &TableState) -> Result<()> {
    // Paimon's snapshot ids count up with the versions, and others' are random. So few tables cost a request.
    let is_numbered =
        |id| file_names::version_of(&table.metadata.path).is_some_and(|version| id == i128::from(version));
    let may_be_paimons = table.snapshot.as_ref().is_some_and(|head| is_numbered(head.id));
    if table.paths.is_export
        || (may_be_paimons && io.find(&path::join(&table.paths.root, PAIMON_SCHEMA)).await?.is_some())
    {
        return Err(exported(table));
    }
    Ok(())
}

fn exported(table: &TableState) -> Error {
    err!(
        Unsupported,
        "another engine, such as Paimon, publishes the Iceberg metadata at {} for a table of its own. Change the table \
         with that engine",
        table.paths.root
    )
}

/// Refuses a root where another table's files would pass for orphans.
pub async fn require_sole_table(io: &Io, table: &TableState, listing: &[Entry]) -> Result<()> {
    let metadata = &table.metadata;
    let folder = path::parent(&metadata.path);
    let version = file_names::version_of(&metadata.path);

    let mut unexplained = Vec::new();
    for file in listing {
        io.pace(Retained::FILE_WORK).await?;
        let Some(below) = path::relative(&table.paths.root, &file.path) else { continue };
        if table.paths.is_export || below.starts_with("schema/schema-") || below.starts_with("snapshot/snapshot-") {
            return Err(exported(table));
        }
        if file_names::parse(below).is_none() || file.size == 0 {
            continue;
        }

        let is_beside = path::relative(folder, &file.path) == Some(file.name());
        // A folder has one series of `vN`.
        let is_earlier_version = is_beside && file_names::version_of(below).is_some_and(|other| Some(other) <= version);
        let is_nested_table = !is_beside && below.contains("/metadata/");
        if !is_earlier_version && !is_nested_table {
            unexplained.push(file);
        }
    }

    // Newest first, so that each file that is read explains the hundred before it.
    unexplained.sort_by_key(|file| Reverse(file_names::number_of(&file.path)));
    let mut explained = HashSet::from([path::name(&metadata.path).to_owned()]);
    let logged_names =
        |of: &TableMetadata| of.logged_files().map(|logged| path::name(logged.path).to_owned()).collect::<Vec<_>>();
    explained.extend(logged_names(metadata));
    for file in unexplained {
        if explained.contains(file.name()) {
            continue;
        }
        match file_system::load(io, &file.path).await {
            Ok(None) => {}
            Ok(Some(other)) if is_past_or_failed(&other, metadata) => explained.extend(logged_names(&other)),
            Err(error) if !matches!(error.code(), Code::Corrupt | Code::Unsupported) => return Err(error),
            _ => bail!(
                Unsupported,
                "{} is not part of this table's history, so another table may share the folder, and a vacuum could \
                 delete its files. If that table has been dropped, remove its metadata files",
                file.path
            ),
        }
    }
    Ok(())
}

/// Whether a file that `current` has not logged is from its past, or a commit to it that failed.
///
/// If not, it is another table's. That table may have the same UUID, if it was registered from this one's metadata.
fn is_past_or_failed(other: &TableMetadata, current: &TableMetadata) -> bool {
    // Version 1 allows a table to get its UUID late.
    if other.uuid != current.uuid && !(other.uuid.is_empty() && other.location == current.location) {
        return false;
    }

    let dates: Vec<i64> =
        current.logged_files().map(|logged| logged.timestamp_ms).chain([current.last_updated_ms]).collect();
    let is_past = |dated_ms: i64| dated_ms <= dates[0] || dates.contains(&dated_ms);
    if is_past(other.last_updated_ms) {
        return true;
    }

    // A `vN` was committed by being created, and a catalog's file beside a table of `vN` was not meant for it.
    if file_names::version_of(&other.path).is_some() || file_names::version_of(&current.path).is_some() {
        return false;
    }
    // Nothing is built on a failed commit.
    other.logged_files().next_back().is_none_or(|its_base| is_past(its_base.timestamp_ms))
}

/// The places and names that Iceberg's writers use. Paths are relative to the root.
pub struct OwnFiles {
    data_folders: Vec<String>,
    metadata_folders: Vec<String>,
    /// Metadata files from this number on stay.
    first_kept_version: u64,
}

impl OwnFiles {
    /// Reads them from the table's properties, and from its hint.
    pub async fn new(io: &Io, table: &TableState) -> Result<OwnFiles> {
        // The folders under the root that these properties name, and the usual one.
        let folders = |usual: &str, properties: &[&str]| {
            let mut folders = vec![usual.to_owned()];
            for recorded in properties.iter().filter_map(|key| table.metadata.property(key)) {
                if let Ok(folder) = table.paths.resolve(recorded)
                    && let Some(below) = path::relative(&table.paths.root, &folder)
                {
                    folders.push(below.to_owned());
                }
            }
            folders
        };

        let current = file_names::number_of(&table.metadata.path).unwrap_or(0);
        // Readers that cannot list start from the hint.
        let first_kept_version = match io.has_catalog() {
            true => current,
            false => match version_hint::read(io, &path::join(&table.paths.root, METADATA_FOLDER)).await? {
                VersionHint::Version(hinted) => hinted.min(current),
                _ => 0,
            },
        };
        Ok(OwnFiles {
            data_folders: folders("data", &DATA_FOLDERS),
            metadata_folders: folders(METADATA_FOLDER, &[METADATA_PATH]),
            first_kept_version,
        })
    }

    fn is_in_metadata_folder(&self, below: &str) -> bool {
        self.metadata_folders.iter().any(|folder| folder == path::parent(below).trim_matches('/'))
    }

    fn is_in_data_folder(&self, below: &str) -> bool {
        let below = below.trim_start_matches('/');
        let is_under =
            |folder: &String| folder.is_empty() || below.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        self.data_folders.iter().any(is_under)
    }

    /// Whether a file that no snapshot names can have been left by a writer of this table.
    pub fn may_be_orphan(&self, below: &str) -> bool {
        let name = path::name(below);
        let is_hidden = |segment: &str| {
            segment.starts_with(['.', '_']) && !segment.contains('=') && !segment.starts_with(".lakelet-")
        };
        if below.split('/').any(is_hidden) {
            return false;
        }
        if name.starts_with(".lakelet-") || name.starts_with("lakelet-sort-") {
            return true;
        }

        let is_data = DATA_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        if self.is_in_metadata_folder(below) {
            let is_superseded = file_names::number_of(name).is_some_and(|number| number < self.first_kept_version);
            return is_superseded || is_data || name.ends_with(".stats");
        }
        // `part-…` is how Spark, Hive and Arrow name the files of a plain folder.
        is_data && self.is_in_data_folder(below) && !name.starts_with("part-")
    }

    /// Whether a file of the table was made for it, and so is no older than it. Others may have been imported.
    pub fn was_written_for_table(&self, below: &str) -> bool {
        let name = path::name(below);
        // Java's and pyiceberg's names start with a task's number in five digits.
        let is_theirs = name.split_once('-').is_some_and(|(task, _)| task.len() == 5 && is_number(task));
        self.is_in_metadata_folder(below) || (self.is_in_data_folder(below) && (is_our_data_file(name) || is_theirs))
    }
}

/// `UUID-00000.parquet`, as `OutputFileFactory` makes it.
pub fn is_our_data_file(file: &str) -> bool {
    let number = after_uuid(path::name(file)).and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".parquet"));
    number.is_some_and(|number| number.len() >= 5 && is_number(number))
}

/// `UUID-m0.avro` or `snap-ID-1-UUID.avro`, as the snapshot producer makes them.
pub fn is_manifest_or_list(file: &str) -> bool {
    let Some(stem) = path::name(file).strip_suffix(".avro") else { return false };
    match stem.strip_prefix("snap-").and_then(|rest| rest.split_once("-1-")) {
        Some((id, uuid)) => is_number(id) && after_uuid(uuid) == Some(""),
        None => after_uuid(stem).and_then(|rest| rest.strip_prefix("-m")).is_some_and(is_number),
    }
}

/// The rest of a text that starts with a UUID.
fn after_uuid(text: &str) -> Option<&str> {
    let (uuid, rest) = text.split_at_checked(36)?;
    let fits =
        |(at, byte): (usize, u8)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    uuid.bytes().enumerate().all(fits).then_some(rest)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
