//! Deletes the files that no retained version needs. It lists first and decides after, on a snapshot
//! newer than the listing, so a listed file that has been committed meanwhile is seen to be live.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Reply;
use crate::bail;
use crate::commit::{self, Options};
use crate::error::Result;
use crate::format::{Expiry, Format, Operation, Retained, Table};
use crate::io::{Entry, Io, Reservation, path};

const HOUR_MS: i64 = 3_600_000;
const DEFAULT_RETENTION_MS: i64 = 7 * 24 * HOUR_MS;

/// A write in flight may have files younger than this.
const UPLOAD_AGE_MS: i64 = 24 * HOUR_MS;

const PARALLEL_DELETES: usize = 32;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Arguments {
    retain_hours: Option<f64>,
    dry_run: bool,
    force: bool,
}

/// `formats` are all that there are, to recognise other tables' files.
pub async fn vacuum(table: &Table, own: &dyn Format, formats: &[Rc<dyn Format>], arguments: &Json) -> Result<Reply> {
    let arguments: Arguments = super::parse(arguments)?;
    let (io, root) = (&table.io, &table.info().root);
    let (listing, _memory) = list(io, root).await?;
    if !table.info().mirrored {
        require_sole_table(root, own, formats, &listing)?;
    }
    let mut snapshot = table.snapshot.clone().refresh(io).await?;
    let (retention_ms, forced) = retention(&arguments, snapshot.info().retention_ms)?;
    // To keep nothing means nothing, even where the store's clock is ahead of ours.
    let newest_ms = listing.iter().map(|entry| entry.modified_ms).max().filter(|_| retention_ms == 0);
    let expiry = Expiry { cutoff_ms: io.now_ms().max(newest_ms.unwrap_or(0)).saturating_sub(retention_ms), forced };
    let files = Files::new(root, formats, &listing, if retention_ms == 0 { i64::MAX } else { expiry.cutoff_ms });
    let mut retained = snapshot.clone().retained(io, expiry, &listing).await?;
    let (versions_expired, has_doomed) = (retained.versions_expired, !files.doomed(&retained).concat().is_empty());
    if !arguments.dry_run && (has_doomed || versions_expired > 0) {
        let fence = has_doomed && (forced || retention_ms < UPLOAD_AGE_MS);
        let mut expire = Operation::Expire { expiry, fence };
        snapshot = commit::commit(&table.with(&snapshot), &mut expire, &Options::default()).await?.snapshot;
        // The new snapshot may no longer know of what only expired versions needed.
        drop(retained.keep);
        let Retained { keep, release, release_in_order, .. } = snapshot.clone().retained(io, expiry, &listing).await?;
        retained.keep = keep;
        retained.release.extend(release);
        retained.release_in_order.extend(release_in_order);
    }
    let [any_order, in_order] = files.doomed(&retained);
    if !arguments.dry_run {
        io.metrics().files_total = (any_order.len() + in_order.len()) as u64;
        io.metrics().files_done = 0;
        delete(io, root, &any_order, PARALLEL_DELETES).await?;
        delete(io, root, &in_order, 1).await?;
    }
    let gone = [any_order, in_order].concat();
    let bytes: u64 = gone.iter().filter_map(|name| files.entries.get(name)).map(|entry| entry.size).sum();
    Ok((snapshot, json!({ "files": gone, "bytes": bytes, "versionsExpired": versions_expired })))
}

/// The files of another format's table at the same root would pass for orphans.
fn require_sole_table(root: &str, own: &dyn Format, formats: &[Rc<dyn Format>], listing: &[Entry]) -> Result<()> {
    for name in listing.iter().filter_map(|entry| path::relative(root, &entry.path)) {
        let from_root = format!("/{name}");
        if own.root_end(&from_root) != Some(0) && formats.iter().any(|other| other.root_end(&from_root) == Some(0)) {
            bail!(
                Unsupported,
                "{root} also holds a table in another format, whose files a vacuum could delete. If that table is not \
                 needed, remove its metadata, such as {name}"
            );
        }
    }
    Ok(())
}

/// The retention, and whether it is forced.
fn retention(arguments: &Arguments, own_ms: i64) -> Result<(i64, bool)> {
    let Some(hours) = arguments.retain_hours else { return Ok((own_ms.max(DEFAULT_RETENTION_MS), false)) };
    let asked_ms = (hours.max(0.0) * HOUR_MS as f64) as i64;
    if asked_ms < own_ms && !arguments.force {
        bail!(
            InvalidArgument,
            "retainHours is below the table's own retention of {} hours, so it may delete files that readers still \
             need. Pass force to do so",
            own_ms as f64 / HOUR_MS as f64
        );
    }
    Ok((asked_ms, arguments.force && (asked_ms < own_ms || asked_ms == 0)))
}

async fn list(io: &Io, root: &str) -> Result<(Vec<Entry>, Reservation)> {
    let (mut listing, mut memory) = (Vec::new(), io.reservation("the list of the table's files"));
    let mut entries = io.walk(root);
    while let Some(entry) = entries.try_next().await? {
        // Each is listed, and then indexed.
        memory.grow(entry.path.len() + 2 * size_of::<Entry>())?;
        listing.push(entry);
    }
    Ok((listing, memory))
}

async fn delete(io: &Io, root: &str, names: &[&str], at_once: usize) -> Result<()> {
    let delete_one = async |name: &str| {
        io.delete(&path::join(root, name)).await?;
        io.metrics().files_done += 1;
        io.report_progress();
        Ok(())
    };
    stream::iter(names).map(|name| delete_one(name)).buffer_unordered(at_once).try_collect().await
}

/// The listed files that are this table's to delete, by their paths below its root.
struct Files<'a> {
    entries: BTreeMap<&'a str, &'a Entry>,
    orphan_cutoff_ms: i64,
}

impl<'a> Files<'a> {
    fn new(root: &str, formats: &[Rc<dyn Format>], listing: &'a [Entry], orphan_cutoff_ms: i64) -> Files<'a> {
        let nested_root = |name: &'a str| name.get(..formats.iter().filter_map(|f| f.root_end(name)).min()?);
        let below =
            |entry: &'a Entry| Some((path::relative(root, &entry.path).filter(|name| !name.is_empty())?, entry));
        let mut entries: BTreeMap<&str, &Entry> = listing.iter().filter_map(below).collect();
        let nested: HashSet<&str> = entries.keys().filter_map(|name| nested_root(name)).collect();
        entries.retain(|name, _| !name.match_indices('/').any(|(end, _)| nested.contains(&name[..end])));
        Files { entries, orphan_cutoff_ms }
    }

    /// Those that may go in any order, and those that go in theirs after that.
    fn doomed(&self, retained: &Retained) -> [Vec<&'a str>; 2] {
        let released: HashSet<&str> = retained.release.iter().map(String::as_str).collect();
        let ordered: HashSet<&str> = retained.release_in_order.iter().map(String::as_str).collect();
        let goes = |(name, entry): &(&&str, &&Entry)| {
            // A store that gives no time leaves the age unknown.
            let is_old = entry.modified_ms <= self.orphan_cutoff_ms
                && (entry.modified_ms > 0 || self.orphan_cutoff_ms == i64::MAX);
            (is_old || released.contains(**name)) && !retained.keep.contains(**name) && !ordered.contains(**name)
        };
        let mut seen = HashSet::new();
        let in_order =
            retained.release_in_order.iter().filter(|name| !retained.keep.contains(*name) && seen.insert(*name));
        [
            self.entries.iter().filter(goes).map(|(name, _)| *name).collect(),
            in_order.filter_map(|name| self.entries.get_key_value(name.as_str())).map(|(name, _)| *name).collect(),
        ]
    }
}
