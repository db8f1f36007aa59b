//! The metadata file that a commit by path creates: its name, its date, its metadata log and its bytes.

use std::io::Write;
use std::rc::Rc;

use bytes::Bytes;
use flate2::write::GzEncoder;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::bail;
use crate::error::Result;
use crate::format::iceberg::locate::file_names::{self, METADATA_FOLDER};
use crate::format::iceberg::metadata::cursor::FIRST_BYTES;
use crate::format::iceberg::metadata::paths::Paths;
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::format::iceberg::write::metadata::builder::MetadataBuilder;
use crate::io::{Io, Reservation, path};

/// The property that limits `metadata-log`, and Java's default for it.
const LOGGED_VERSIONS: &str = "write.metadata.previous-versions-max";
const DEFAULT_LOGGED_VERSIONS: i64 = 100;

const WHAT: &str = "the table's new metadata file";

/// Less than what gzip divides the length of a long history by.
const LEAST_GZIP_RATIO: usize = 4;

/// A `vN.metadata.json` that is ready to be stored. Its bytes may be many, so they are made only while they are needed.
pub struct NextFile {
    /// Its contents and its path.
    pub metadata: Rc<TableMetadata>,
    is_gzipped: bool,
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

        metadata.path = file;
        Ok(NextFile { metadata: Rc::new(metadata), is_gzipped, unlogged })
    }

    /// The bytes to store, with the memory that they take. It notes the first of them in the metadata.
    pub async fn bytes_to_store(&mut self, io: &Io) -> Result<(Bytes, Reservation)> {
        let (bytes, held) = self.encode(io).await?;
        Rc::make_mut(&mut self.metadata).first_bytes = Bytes::copy_from_slice(&bytes[..bytes.len().min(FIRST_BYTES)]);
        Ok((bytes.into(), held))
    }

    /// Looks at the file that has this one's name. `None` if there is none.
    pub async fn find_stored(&self, io: &Io) -> Result<Option<StoredFile>> {
        // Only a digest of our own bytes is kept, so that their room serves for the stored ones.
        let (ours, _held) = self.encode(io).await?;
        let digest = digest_of(io, &ours).await?;
        drop(ours);

        let Some(found) = io.find(&self.metadata.path).await? else { return Ok(None) };
        Ok(Some(StoredFile { is_ours: digest_of(io, &found.bytes).await? == digest, modified_ms: found.modified_ms }))
    }

    /// The same bytes each time.
    async fn encode(&self, io: &Io) -> Result<(Vec<u8>, Reservation)> {
        let length = self.metadata.text_length() / if self.is_gzipped { LEAST_GZIP_RATIO } else { 1 };
        let mut held = io.reserve(length, WHAT).await?;
        let mut bytes = Vec::with_capacity(length);

        // Writing to a `Vec` cannot fail.
        let mut gzip = self.is_gzipped.then(|| GzEncoder::new(Vec::new(), flate2::Compression::default()));
        for piece in self.metadata.text_pieces() {
            io.pause().await?;
            match &mut gzip {
                Some(gzip) => {
                    _ = gzip.write_all(piece.as_bytes());
                    bytes.append(gzip.get_mut());
                }
                None => bytes.extend_from_slice(piece.as_bytes()),
            }
            held.resize(bytes.capacity())?;
        }
        bytes.extend(gzip.and_then(|gzip| gzip.finish().ok()).unwrap_or_default());
        Ok((bytes, held))
    }
}

/// What the store has under the name of a [`NextFile`].
pub struct StoredFile {
    pub is_ours: bool,
    pub modified_ms: Option<i64>,
}

async fn digest_of(io: &Io, bytes: &[u8]) -> Result<[u8; 32]> {
    let mut digest = Sha256::new();
    for piece in bytes.chunks(256 << 10) {
        io.pause().await?;
        digest.update(piece);
    }
    Ok(digest.finalize().into())
}

/// Takes the oldest files out of the metadata log until it is within its limit, and gives their recorded paths.
fn trim_log(metadata: &mut TableMetadata) -> Vec<String> {
    let limit = metadata.long_property(LOGGED_VERSIONS).unwrap_or(DEFAULT_LOGGED_VERSIONS).max(1);
    let excess = metadata.metadata_log.len().saturating_sub(limit.try_into().unwrap_or(usize::MAX));
    let oldest = metadata.metadata_log.drain(..excess);
    oldest.filter_map(|entry| entry["metadata-file"].as_str().map(str::to_owned)).collect()
}
