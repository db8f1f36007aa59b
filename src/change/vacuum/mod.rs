//! Deletes the files that no retained version needs. It lists first and decides after, on a snapshot
//! newer than the listing, so a listed file that has been committed meanwhile is seen to be live.

mod files;
mod listing;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::bail;
use crate::commit::{self, WriteOptions};
use crate::error::Result;
use crate::format::{Expiry, Format, FormatWriter, Operation, Snapshot, TableView};
use crate::io::{Io, path};
use files::{Deletable, Files};
use listing::Listing;

const HOUR_MS: i64 = 3_600_000;
const DEFAULT_RETENTION_MS: i64 = 7 * 24 * HOUR_MS;

/// A write in flight may have files younger than this.
const UPLOAD_AGE_MS: i64 = 24 * HOUR_MS;

/// Progress is reported after each of these. It is what S3 deletes in one request.
const FILES_PER_STEP: usize = 1000;

/// The commit that expires versions, in the format that takes most requests, a second look at the table, and a delete.
const EXPIRY_REQUESTS: u64 = 17;

/// How much a vacuum keeps.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct VacuumOptions {
    /// By default the table's own retention, and seven days at least.
    pub retain_hours: Option<f64>,
    /// Only says what would go.
    pub dry_run: bool,
    /// Allows a retention below the table's own.
    pub force: bool,
    /// Deletes only as many files as this many requests allow.
    pub max_requests: Option<u64>,
}

/// What a vacuum did, or would do.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct VacuumResult {
    /// The deleted files, by their paths below the root.
    pub files: Vec<String>,
    /// Their bytes.
    pub bytes: u64,
    /// How many versions can no longer be read.
    pub versions_expired: u64,
    /// False while [`VacuumOptions::max_requests`] leaves files for another call.
    pub done: bool,
}

impl VacuumOptions {
    fn asked_retention_ms(&self) -> Option<i64> {
        self.retain_hours.map(|hours| (hours.max(0.0) * HOUR_MS as f64) as i64)
    }
}

/// How long old versions and orphans stay.
struct Retention {
    ms: i64,
    /// See [`Expiry::forced`].
    forced: bool,
}

impl Retention {
    fn new(options: &VacuumOptions, own_ms: i64) -> Result<Retention> {
        let Some(ms) = options.asked_retention_ms() else {
            return Ok(Retention { ms: own_ms.max(DEFAULT_RETENTION_MS), forced: false });
        };
        if ms < own_ms && !options.force {
            bail!(
                InvalidArgument,
                "retainHours is below the table's own retention of {} hours, so it may delete files that readers still \
                 need. Pass force to do so",
                own_ms as f64 / HOUR_MS as f64
            );
        }
        Ok(Retention { ms, forced: options.force && (ms < own_ms || ms == 0) })
    }

    fn expiry(&self, io: &Io, listing: &Listing) -> Expiry {
        // Without the store's time, either nothing will be deleted, or nothing is to be kept by any clock.
        let now_ms = listing.store_time_ms.unwrap_or_else(|| io.now_ms().max(listing.newest_ms()));
        Expiry { cutoff_ms: now_ms.saturating_sub(self.ms), forced: self.forced }
    }
}

/// Gives the snapshot after the vacuum. `own` is the table's format and `formats` are all that there are, to
/// recognise other tables' files.
pub async fn vacuum(
    table: &TableView,
    writer: &dyn FormatWriter,
    own: &dyn Format,
    formats: &[&dyn Format],
    options: &VacuumOptions,
) -> Result<(Rc<dyn Snapshot>, VacuumResult)> {
    let io = &table.io;
    let root = &table.info().root;
    // Deleting can stop anywhere, but deciding what to delete cannot.
    let reading = &io.rationed(options.max_requests, if options.dry_run { 0 } else { EXPIRY_REQUESTS });

    // A dry run writes nothing, not even the file that tells the store's time.
    let listing = if options.dry_run || options.asked_retention_ms() == Some(0) {
        Listing::read(reading, root).await?
    } else {
        Listing::read_with_time(reading, root).await?
    };
    if !table.info().mirrored {
        files::require_sole_table(io, root, own, formats, &listing.entries).await?;
    }

    let mut snapshot = table.snapshot.clone().refresh(reading).await?;
    let retention = Retention::new(options, snapshot.info().retention_ms)?;
    let expiry = retention.expiry(io, &listing);
    let files = Files::new(io, root, formats, &listing.entries, (retention.ms > 0).then_some(expiry.cutoff_ms)).await?;

    let mut retained = writer.retained(reading, &snapshot, expiry, &listing.entries).await?;
    let mut deletable = files.deletable(io, &retained).await?;
    let deletes_files = !deletable.is_empty();
    if !options.dry_run && (deletes_files || retained.versions_expired > 0) {
        let fence = deletes_files && (retention.forced || retention.ms < UPLOAD_AGE_MS);
        let mut expire = Operation::Expire { expiry, fence };
        snapshot =
            commit::commit(&table.with(&snapshot), writer, &mut expire, &WriteOptions::default()).await?.snapshot;

        // What to keep is decided anew, since a restore or a clone may have come first. What to release is
        // added to, since the new snapshot may no longer know of what only expired versions needed.
        retained.keep = Default::default();
        let after = writer.retained(&io.rationed(options.max_requests, 1), &snapshot, expiry, &listing.entries).await?;
        retained.keep = after.keep;
        retained.release.extend(after.release);
        retained.release_in_order.extend(after.release_in_order);
        deletable = files.deletable(io, &retained).await?;
    }

    let all = [&deletable.any_order[..], &deletable.in_order[..]].concat();
    let count = if options.dry_run { all.len() } else { delete(io, &deletable, options.max_requests).await? };
    let mut result = VacuumResult {
        files: Vec::new(),
        bytes: 0,
        versions_expired: retained.versions_expired,
        done: count == all.len(),
    };
    for entry in &all[..count] {
        io.pace(entry.path.len()).await?;
        result.files.extend(path::relative(root, &entry.path).map(String::from));
        result.bytes += entry.size;
    }
    Ok((snapshot, result))
}

/// Deletes the files in their order while `max_requests` allows, and gives how many went.
async fn delete(io: &Io, deletable: &Deletable<'_>, max_requests: Option<u64>) -> Result<usize> {
    io.metrics().files_total = (deletable.any_order.len() + deletable.in_order.len()) as u64;
    io.metrics().files_done = 0;

    let mut deleted = 0;
    // Until a step has shown that the store takes many files in one request, each counts as a request.
    let mut deletes_in_bulk = false;
    for (mut entries, step) in [(&deletable.any_order[..], FILES_PER_STEP), (&deletable.in_order[..], 1)] {
        while !entries.is_empty() {
            let left = max_requests.map_or(u64::MAX, |most| most.saturating_sub(io.metrics().requests));
            let affordable = match left {
                0 | 1 => left,
                _ if deletes_in_bulk => u64::MAX,
                // One request may go to finding out that it does not.
                _ => left - 1,
            };
            let count = entries.len().min(affordable.min(step as u64) as usize);
            if count == 0 {
                return Ok(deleted);
            }

            let paths: Vec<String> = entries[..count].iter().map(|entry| entry.path.clone()).collect();
            let requests_before = io.metrics().requests;
            io.delete_all(&paths).await?;
            deletes_in_bulk = count > 1 && io.metrics().requests - requests_before == 1;

            entries = &entries[count..];
            deleted += count;
            io.metrics().files_done = deleted as u64;
            io.report_progress();
        }
    }
    Ok(deleted)
}
