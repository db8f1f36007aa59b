//! The metadata file that a commit by path creates: its name, its date, its metadata log and its bytes.

use std::io::Read;
use std::rc::Rc;

use bytes::Bytes;
use serde_json::json;

use crate::bail;
use crate::error::Result;
use crate::format::iceberg::locate::file_names::{self, METADATA_FOLDER};
use crate::format::iceberg::metadata::paths::Paths;
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::format::iceberg::write::metadata::builder::MetadataBuilder;
use crate::io::{Io, path};

/// The property that limits `metadata-log`, and Java's default for it.
const LOGGED_VERSIONS: &str = "write.metadata.previous-versions-max";
const DEFAULT_LOGGED_VERSIONS: i64 = 100;

/// A `vN.metadata.json` that is ready to be stored.
pub struct NextFile {
    /// Its contents and its path.
    pub metadata: Rc<TableMetadata>,
    pub bytes: Bytes,
    /// The recorded paths of the metadata files that leave the log.
    pub unlogged: Vec<String>,
}

impl NextFile {
    /// The file after the builder's base, or the first of a new table.
    pub fn new(io: &Io, paths: &Paths, builder: &MetadataBuilder, creates_table: bool) -> Result<NextFile> {
        let base = &builder.base;
        let mut metadata = builder.metadata.clone();

        // No date in the file is later than its own, even by a slow clock.
        let snapshot_ms = metadata.snapshots.last().map_or(0, |snapshot| snapshot.timestamp_ms);
        let logged_ms = metadata.snapshot_log.last().map_or(0, |entry| entry.timestamp_ms);
        metadata.last_updated_ms = io.now_ms().max(base.last_updated_ms).max(snapshot_ms).max(logged_ms);

        let is_gzipped = file_names::is_gzipped(base);
        let file = match file_names::successor(base) {
            _ if creates_table => file_names::versioned(&path::join(&paths.root, METADATA_FOLDER), 1, is_gzipped),
            Some(file) => file,
            None => bail!(Unsupported, "{} was committed by a catalog; write through that catalog", base.path),
        };

        // A log that a vacuum has emptied stays empty.
        if !creates_table && metadata.metadata_log.len() == base.metadata_log.len() {
            let entry = json!({ "timestamp-ms": base.last_updated_ms, "metadata-file": paths.record(&base.path) });
            metadata.metadata_log.push(entry);
        }
        let unlogged = trim_log(&mut metadata);

        let text = metadata.to_text().into_bytes();
        let bytes = if is_gzipped { gzip(&text) } else { text };
        metadata.stored_at(&file, &bytes);
        Ok(NextFile { metadata: Rc::new(metadata), bytes: bytes.into(), unlogged })
    }
}

/// Takes the oldest files out of the metadata log until it is within its limit, and gives their recorded paths.
fn trim_log(metadata: &mut TableMetadata) -> Vec<String> {
    let limit = metadata.long_property(LOGGED_VERSIONS).unwrap_or(DEFAULT_LOGGED_VERSIONS).max(1);
    let excess = metadata.metadata_log.len().saturating_sub(limit.try_into().unwrap_or(usize::MAX));
    let oldest = metadata.metadata_log.drain(..excess);
    oldest.filter_map(|entry| entry["metadata-file"].as_str().map(str::to_owned)).collect()
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Reading from a slice cannot fail.
    _ = flate2::bufread::GzEncoder::new(text, flate2::Compression::default()).read_to_end(&mut bytes);
    bytes
}
