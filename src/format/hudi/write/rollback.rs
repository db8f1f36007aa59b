//! Removes what dead writers have left.

use futures::TryStreamExt;

use super::claim::{MARKER_FOLDER, heartbeat_path};
use super::table_files::delete_all;
use crate::error::Result;
use crate::format::hudi::file_group::FileName;
use crate::format::hudi::instant::{Action, Instant};
use crate::format::hudi::listing::partitions;
use crate::format::hudi::metadata;
use crate::format::hudi::timeline::Timeline;
use crate::io::{Entry, Io, path};

/// A writer is dead once its instant is this old and its heartbeat is too, or is missing.
pub const DEAD_AFTER_MS: i64 = 5 * 60_000;

/// Only under the lock. Takes away each dead writer's inflight file, without which it cannot commit.
pub async fn fence_dead<'a>(io: &Io, timeline: &'a Timeline) -> Result<Vec<&'a Instant>> {
    let (config, limit_ms, mut dead) = (&timeline.config, io.now_ms() - DEAD_AFTER_MS, Vec::new());
    for write in timeline.pending_writes().filter(|write| write.happened_by(io, config, limit_ms)) {
        // A clustering that Spark has planned may wait for any time.
        let is_planned = write.action == Action::Replace && metadata::read(io, write).await?.groups_replaced() > 0;
        if is_planned || !matches!(write.action, Action::Commit | Action::Replace) {
            continue;
        }
        let heartbeat = io.find(&heartbeat_path(config, &write.time)).await?;
        if heartbeat.is_none_or(|heartbeat| heartbeat.modified_ms.is_some_and(|beat_ms| beat_ms <= limit_ms)) {
            let [requested, inflight] = write.action.pending_paths(config, &write.time);
            // The instant must stay pending for as long as it has files.
            if write.file.path != requested {
                io.put(&requested, Default::default()).await?;
            }
            io.delete(&inflight).await?;
            dead.push(write);
        }
    }
    Ok(dead)
}

/// Deletes the files of fenced instants, and then the instants.
pub async fn erase(io: &Io, timeline: &Timeline, dead: &[&Instant]) -> Result<()> {
    let config = &timeline.config;
    let markers = config.meta_path(MARKER_FOLDER);
    let is_dead = |time: &str| dead.iter().any(|write| write.time == time);
    let is_marker =
        |file: &Entry| path::relative(&markers, &file.path).is_some_and(|below| below.split('/').take(1).any(is_dead));
    let is_data = |file: &Entry| FileName::parse(file.name()).is_some_and(|name| is_dead(name.time));
    let is_relevant = |file: &Entry| is_marker(file) || is_data(file) || file.name() == "hoodie.properties";
    let found: Vec<Entry> =
        io.walk(&config.root).try_filter(|file| std::future::ready(is_relevant(file))).try_collect().await?;
    let mut data = Vec::new();
    for folder in partitions(&config.root, &found) {
        data.extend(folder.files.iter().map(|file| path::join(&path::join(&config.root, &folder.path), &file.name)));
    }
    delete_all(io, data).await?;
    let markers = found.iter().filter(|file| is_marker(file)).map(|file| file.path.clone());
    delete_all(io, markers.chain(dead.iter().map(|write| heartbeat_path(config, &write.time))).collect()).await?;
    let requested = |write: &&Instant| write.action.pending_paths(config, &write.time)[0].clone();
    delete_all(io, dead.iter().map(requested).collect()).await
}
