//! The files that a write changes besides its data and its instant.

use std::collections::BTreeSet;
use std::rc::Rc;

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::checks::has_metadata_table;
use crate::err;
use crate::error::Result;
use crate::format::Properties;
use crate::format::hudi::config::{self, TableConfig};
use crate::format::hudi::file_group::PARTITION_MARKER;
use crate::format::hudi::properties;
use crate::io::{Condition, Io, Written, path};

const REQUESTS_AT_ONCE: usize = 32;

/// Deletes files side by side, in no set order.
pub async fn delete_all(io: &Io, paths: Vec<String>) -> Result<()> {
    stream::iter(&paths).map(|path| io.delete(path)).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}

/// Creates a file, and says whether the one that is there now has these bytes.
pub async fn put_once(io: &Io, path: &str, bytes: Bytes) -> Result<bool> {
    let unknown = match io.put_if(path, bytes.clone(), Condition::Absent).await? {
        Written::Done(_) => return Ok(true),
        Written::Refused { maybe_ours: false } => return Ok(false),
        Written::Refused { maybe_ours: true } => None,
        Written::Unknown(error) => Some(error),
    };
    match (io.find(path).await?, unknown) {
        (None, Some(error)) => Err(error),
        (found, _) => Ok(found.is_some_and(|found| found.bytes == bytes)),
    }
}

/// Spark takes only a folder with this file for a partition.
pub async fn mark_partitions(io: &Io, config: &TableConfig, time: &str, folders: BTreeSet<&str>) -> Result<()> {
    let create_marker = async |folder: &str| {
        let depth = folder.split('/').filter(|segment| !segment.is_empty()).count().to_string();
        let text = properties::format([("commitTime", time), ("partitionDepth", &depth)].into_iter());
        put_once(io, &path::join(&path::join(&config.root, folder), PARTITION_MARKER), text.into()).await.map(drop)
    };
    stream::iter(folders).map(create_marker).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}

/// Deletes the marker of a partition whose folder has nothing else.
pub async fn unmark_if_vacated(io: &Io, folder: &str) -> Result<()> {
    let marker = path::join(folder, PARTITION_MARKER);
    let has_others = async || {
        let listing = io.list(folder, None).await?;
        Result::<bool>::Ok(listing.is_none_or(|listing| listing.files.iter().any(|file| file.path != marker)))
    };
    let Some(stored) = io.find(&marker).await? else { return Ok(()) };
    if has_others().await? {
        return Ok(());
    }

    // A writer marks a folder after storing its file there, so one that still found the marker shows in a new listing.
    let shielded = io.shielded();
    let deleted = shielded.delete(&marker).await;
    if deleted.is_err() || has_others().await.unwrap_or(true) {
        shielded.put(&marker, stored.bytes).await?;
    }
    deleted
}

/// The bytes of `hoodie.properties`. The version comes last, so that a file that has been cut short cannot pass for a
/// whole one.
pub fn properties_file(properties: &Properties) -> Bytes {
    let entries = properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let is_version = |(key, _): &(&str, &str)| *key == config::VERSION;
    properties::format(entries.clone().filter(|entry| !is_version(entry)).chain(entries.filter(is_version))).into()
}

/// Under the lock. The lock may have run out, so it is a conflict if the stored ones are not those of `config`.
pub async fn replace_properties(io: &Io, config: &TableConfig, properties: &Properties) -> Result<Rc<TableConfig>> {
    let path = config::properties_path(&config.root);
    let parse = |bytes: &[u8]| TableConfig::parse(&config.root, bytes, &config.settings);
    let changed = || err!(Conflict, "another writer changed {path}");
    let bytes = properties_file(properties);

    let stored = io.find(&path).await?;
    // A file that is missing or cut short is one that the backup has stood in for.
    if stored.iter().flat_map(|stored| parse(&stored.bytes)).any(|stored| stored.properties != config.properties) {
        return Err(changed());
    }
    let written = match stored.map(|stored| stored.tag) {
        None => io.put_if(&path, bytes.clone(), Condition::Absent).await?,
        Some(Some(tag)) => io.put_if(&path, bytes.clone(), Condition::Unchanged(tag)).await?,
        Some(None) => io.put(&path, bytes.clone()).await.map(|()| Written::Done(None))?,
    };
    let failure = match written {
        Written::Done(_) => return parse(&bytes),
        Written::Refused { .. } => changed(),
        Written::Unknown(error) => error,
    };
    // Perhaps only the reply was lost.
    if io.find(&path).await?.is_some_and(|stored| stored.bytes == bytes) { parse(&bytes) } else { Err(failure) }
}

/// Spark trusts a metadata table's list of files over the folders. It is disowned first, and then
/// deleted, which also finishes a removal that was cut short.
pub async fn remove_metadata_table(io: &Io, mut config: Rc<TableConfig>) -> Result<Rc<TableConfig>> {
    if has_metadata_table(&config) {
        let mut properties = config.properties.clone();
        properties.extend(config::METADATA_TABLE.map(|key| (key.to_owned(), String::new())));
        config = replace_properties(io, &config, &properties).await?;
    }
    let folder = config.meta_path("metadata");
    let files: Vec<String> = io.walk(&folder).map_ok(|file| file.path).try_collect().await?;
    if !files.is_empty() {
        delete_all(io, files).await?;
        // Spark fails to upgrade a table while even the empty folder is there. Not every store can remove it.
        io.delete(&folder).await.unwrap_or_default();
    }
    Ok(config)
}
