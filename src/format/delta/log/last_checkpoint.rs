//! `_last_checkpoint`, which saves a reader from listing the whole log (PROTOCOL.md, Last Checkpoint File).

use super::Log;
use crate::io::path;

/// More parts than this in `_last_checkpoint` are not believed.
const MAX_PARTS: u64 = 10_000;

/// What `_last_checkpoint` says. It may be stale, or name files that are gone.
pub struct LastCheckpoint {
    pub version: u64,
    /// The files of the checkpoint. There is at least one.
    pub paths: Vec<String>,
    /// Their total size, if it is recorded.
    pub bytes: Option<u64>,
}

impl LastCheckpoint {
    /// Reads the fields of PROTOCOL.md, Last Checkpoint File Schema. The file is only a hint, so a damaged one gives
    /// `None`.
    pub fn parse(log: &Log, bytes: &[u8]) -> Option<LastCheckpoint> {
        let json: serde_json::Value = serde_json::from_slice(bytes).ok()?;
        let version = u64::try_from(json["version"].as_i64()?).ok()?;
        let paths = match (json["v2Checkpoint"]["path"].as_str(), json["parts"].as_u64()) {
            (Some(uri), _) => vec![log.path(path::name(uri))],
            (_, Some(parts @ 2..=MAX_PARTS)) => (1..=parts).map(|part| log.part_path(version, part, parts)).collect(),
            _ => vec![log.checkpoint_path(version)],
        };
        Some(LastCheckpoint { version, paths, bytes: json["sizeInBytes"].as_u64() })
    }
}
