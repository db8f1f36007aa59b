//! What a vacuum must leave, and which part of the log it may clean up.
//!
//! The horizon is the version that was the newest at the cutoff. Its files stay, and so do those of
//! every later version. The log is cut at a checkpoint that is no later than the horizon.

use std::collections::HashSet;
use std::rc::Rc;

use futures::{StreamExt, TryStreamExt};

use super::super::actions::{Action, Detail, FileAction};
use super::super::log::checkpoint::{self as checkpoints, ADD, Projection, REMOVE, SIDECAR};
use super::super::log::index::{Index, Kind, classify};
use super::super::log::{self, Checkpoint, LogFile, commits, discover, replay};
use super::super::properties::{self, LOG_CLEANUP, LOG_RETENTION, VACUUM_FENCE};
use super::super::snapshot::DeltaSnapshot;
use super::super::{files, timing};
use super::landing::CLEANUP_DELAY_MS;
use super::ownership::{self, Ownership};
use super::{checkpoint, clones};
use crate::bail;
use crate::error::Result;
use crate::format::{Expiry, Retained, Snapshot};
use crate::io::{Entry, Io, Reservation, path};

/// Whatever the clocks say, no writer is still about to create a commit that is this old.
const SETTLED_MS: i64 = 3_600_000;

/// The value of [`VACUUM_FENCE`].
pub fn fence(version: u64, expiry: &Expiry) -> String {
    format!("{version} {}", expiry.cutoff_ms)
}

/// A vacuum commits its cutoff before it deletes, as the version of this application. Unlike a change
/// of metadata, that stops no other writer.
const VACUUM_APP: &str = "lakelet.vacuum";

/// The `txn` that a vacuum commits.
pub async fn record(io: &Io, base: &DeltaSnapshot, expiry: &Expiry) -> Result<(String, i64)> {
    let earlier_ms = base.app_version(io, VACUUM_APP).await?.unwrap_or(i64::MIN);
    Ok((VACUUM_APP.into(), earlier_ms.max(expiry.cutoff_ms)))
}

/// Refuses a version that a vacuum has given up. Its files may still be there, and about to be deleted.
pub async fn require_retained(io: &Io, base: &DeltaSnapshot, version: u64) -> Result<()> {
    let Some(cutoff_ms) = base.app_version(io, VACUUM_APP).await? else { return Ok(()) };
    let index = discover::list_from(io, &base.log, version + 1).await?.unwrap_or_default();
    if index.commits.get(&(version + 1)).is_none_or(|(successor, _)| successor.modified_ms <= Some(cutoff_ms)) {
        bail!(NotFound, "version {version} cannot be restored or cloned: a vacuum has expired it");
    }
    Ok(())
}

pub async fn retained(snapshot: &Rc<DeltaSnapshot>, io: &Io, expiry: Expiry, listing: &[Entry]) -> Result<Retained> {
    snapshot.table.check_writable()?;
    let root = &*snapshot.log.root;
    let index = Index::of_listing(&snapshot.log, listing);
    if index.is_empty() {
        bail!(Corrupt, "the listing of {root} does not show its log, so it cannot be trusted");
    }
    let ownership = Ownership::new(root, &snapshot.table, &index, listing);
    let now_ms = store_time_ms(snapshot, expiry, listing);
    let mut vacuum = Vacuum { snapshot, io, expiry, now_ms, index, needed: Named::new(io, root) };
    let horizon = vacuum.version_at(expiry.cutoff_ms).await?;
    vacuum.keep_data(horizon).await?;
    let mut formerly_live = Named::new(io, root);
    let spent_records = vacuum.keep_cloned(&mut formerly_live).await?;

    let mut retained = Retained { created_ms: ownership.created_ms, ..Retained::default() };
    let files = || listing.iter().filter_map(|entry| Some((path::relative(root, &entry.path)?, entry)));
    let is_spare = |vacuum: &Vacuum, name: &str| !vacuum.needed.has(name) && !ownership::is_off_limits(name);
    // Only the log can show that such a file is the table's, as those of a converted table are.
    let has_strangers = files().any(|(name, entry)| is_spare(&vacuum, name) && !ownership.may_be_leftover(name, entry));
    if has_strangers {
        vacuum.find_removed(horizon, &mut formerly_live).await?;
    }

    let cut = vacuum.cut_log(horizon).await?;
    let sidecars = snapshot.log.path(log::SIDECARS);
    if listing.iter().any(|entry| path::parent(&entry.path) == sidecars) {
        vacuum.keep_sidecars(cut, listing).await?;
    }

    let mut expired = Vec::new();
    for (name, entry) in files() {
        let in_log = (path::parent(name) == log::FOLDER).then(|| classify(entry.name())).flatten();
        // A compacted log that starts at the cut holds actions from before it.
        let is_cut = |(version, kind): &(u64, Kind)| {
            *version < cut || (cut > 0 && *version == cut && is_compaction(*version, kind))
        };
        if let Some((version, kind)) = in_log.filter(is_cut) {
            retained.versions_expired += u64::from(matches!(kind, Kind::Commit));
            if (1..=now_ms - SETTLED_MS).contains(&entry.modified_ms) {
                retained.release.push(name.into());
            } else {
                expired.push((version, name.to_owned()));
            }
        } else if spent_records.contains(&entry.path) {
            expired.push((0, name.to_owned()));
        } else if !is_spare(&vacuum, name) {
            retained.keep.insert(name.into());
        } else if formerly_live.paths.contains(name) {
            retained.release.push(name.into());
        } else if !ownership.may_be_leftover(name, entry) {
            retained.keep.insert(name.into());
        }
    }
    // Recent commits go oldest first, which is how a late writer knows that a name was taken: see `landing`.
    expired.sort();
    retained.release_in_order = expired.into_iter().map(|(_, name)| name).collect();
    Ok(retained)
}

/// The store's time, or an earlier one. An unforced vacuum retains at least as long as the table asks.
fn store_time_ms(snapshot: &DeltaSnapshot, expiry: Expiry, listing: &[Entry]) -> i64 {
    let by_cutoff = (!expiry.forced).then(|| expiry.cutoff_ms.saturating_add(snapshot.table.file_retention_ms()));
    listing.iter().map(|entry| entry.modified_ms).chain(by_cutoff).max().unwrap_or(0)
}

fn is_compaction(version: u64, kind: &Kind) -> bool {
    matches!(kind, Kind::Witness { last } if *last > version)
}

/// A set of files that the log names.
struct Named<'a> {
    root: &'a str,
    paths: HashSet<String>,
    /// Of files that seem to be outside the root. It may be the same folder under another address.
    names: HashSet<String>,
    held: Reservation,
}

impl<'a> Named<'a> {
    fn new(io: &Io, root: &'a str) -> Named<'a> {
        Named {
            root,
            paths: HashSet::new(),
            names: HashSet::new(),
            held: io.reservation("the files that a vacuum keeps"),
        }
    }

    fn add(&mut self, location: &str) -> Result<()> {
        let is_plain = |relative: &&str| relative.split('/').all(|name| !name.is_empty() && name != ".");
        let (set, text) = match path::relative(self.root, location).filter(is_plain) {
            Some(relative) => (&mut self.paths, relative),
            None => (&mut self.names, path::name(location)),
        };
        self.held.grow(if set.insert(text.to_owned()) { text.len() + 32 } else { 0 })
    }

    fn add_file(&mut self, file: &FileAction) -> Result<()> {
        files::locations_of(self.root, file)?.iter().try_for_each(|location| self.add(location))
    }

    fn has(&self, relative: &str) -> bool {
        self.paths.contains(relative) || self.names.contains(path::name(relative))
    }
}

struct Vacuum<'a> {
    snapshot: &'a Rc<DeltaSnapshot>,
    io: &'a Io,
    expiry: Expiry,
    /// By the store's clock.
    now_ms: i64,
    /// The log as it was listed, which may be before the snapshot's commit or after it.
    index: Index,
    /// The files that retained versions and clones refer to.
    needed: Named<'a>,
}

impl<'a> Vacuum<'a> {
    /// The newest version at a time; `None` if the log does not reach back so far.
    async fn version_at(&self, ms: i64) -> Result<Option<u64>> {
        let commits = self.index.commits.range(..=self.snapshot.version);
        if commits.clone().any(|(_, (file, _))| file.modified_ms.is_none()) {
            return Ok(timing::version_at(self.snapshot, self.io, ms).await?.min(self.index.newest()));
        }
        Ok(commits.take_while(|(_, (file, _))| file.modified_ms <= Some(ms)).last().map(|(version, _)| *version))
    }

    /// A file that a retained version has is live, or was removed after the horizon.
    async fn keep_data(&mut self, horizon: Option<u64>) -> Result<()> {
        let Vacuum { snapshot, io, expiry, .. } = *self;
        let [first, first_unlisted] = [horizon, self.index.newest()].map(|last| last.map_or(0, |last| last + 1));
        let mut recent: Vec<LogFile> = self.index.commits.range(first..).map(|(_, (file, _))| file.clone()).collect();
        // Of a commit that was cleaned up, or that the listing missed, only tombstones tell.
        let has_all = horizon.is_some() && first + recent.len() as u64 == first_unlisted;
        let mut state = snapshot.state(io, Projection::whole(if has_all { &[ADD] } else { &[ADD, REMOVE] }));
        while let Some(actions) = state.try_next().await? {
            for action in &actions {
                match action {
                    Action::Add(file) => self.needed.add_file(file)?,
                    Action::Remove(file) if file.deletion_timestamp > Some(expiry.cutoff_ms) => {
                        self.needed.add_file(file)?
                    }
                    _ => {}
                }
            }
        }
        recent.extend((first_unlisted..=snapshot.version).map(|version| snapshot.commit_file(version)));
        let mut batches = commits::read(io, &snapshot.log, recent, Detail::Everything);
        while let Some(batch) = batches.try_next().await? {
            for action in &batch.actions {
                if let Action::Add(file) | Action::Remove(file) | Action::Cdc(file) = action {
                    self.needed.add_file(file)?;
                }
            }
        }
        Ok(())
    }

    /// Notes the files of each clone, in `released` if it has been dropped, and gives the records of those that
    /// have. The records are listed anew, for the reason that [`clones`] gives.
    async fn keep_cloned(&mut self, released: &mut Named<'a>) -> Result<Vec<String>> {
        let root = &self.snapshot.log.root;
        let mut spent = Vec::new();
        for record in clones::records(self.io, root).await? {
            let hold = clones::read(self.io, &record).await?;
            let named = if hold.released { &mut *released } else { &mut self.needed };
            hold.locations(root).try_for_each(|location| named.add(&location))?;
            spent.extend(hold.released.then_some(record));
        }
        Ok(spent)
    }

    /// Notes the files that the log has a tombstone for, or gives up in a commit up to the horizon.
    async fn find_removed(&self, horizon: Option<u64>, named: &mut Named<'a>) -> Result<()> {
        let Vacuum { snapshot, io, .. } = *self;
        let expired = self.index.commits.iter().take_while(|(version, _)| Some(**version) <= horizon);
        let expired = expired.map(|(_, (file, _))| file.clone()).collect();
        let committed = commits::read(io, &snapshot.log, expired, Detail::Everything).map_ok(|batch| batch.actions);
        let mut batches = committed.chain(snapshot.state(io, Projection::whole(&[REMOVE])));
        while let Some(actions) = batches.try_next().await? {
            for action in &actions {
                if let Action::Remove(file) | Action::Cdc(file) = action {
                    named.add_file(file)?;
                }
            }
        }
        Ok(())
    }

    /// The oldest version whose log files stay. It has a checkpoint by the time that others are deleted.
    async fn cut_log(&self, horizon: Option<u64>) -> Result<u64> {
        let Vacuum { snapshot, io, expiry, .. } = *self;
        let properties = &snapshot.table.properties;
        if !expiry.forced {
            let cutoff_ms = expiry.cutoff_ms.min(self.now_ms - properties::retention_ms(properties, LOG_RETENTION, 30));
            let is_allowed = properties::flag(properties, LOG_CLEANUP) != Some(false);
            return self.cut_at_checkpoint(self.version_at(cutoff_ms).await?.filter(|_| is_allowed)).await;
        }
        let Some(horizon) = horizon else { return Ok(0) };
        let fence_text = properties.get(VACUUM_FENCE);
        let fence_version = fence_text.and_then(|text| text.split(' ').next()?.parse::<u64>().ok());
        // The horizon's own commit names what it removed. A fence right after it is the same state without that.
        let past = |fence: Option<u64>| fence.filter(|fence| *fence == horizon + 1).unwrap_or(horizon);
        if self.index.newest() >= Some(snapshot.version)
            || snapshot.app_version(io, VACUUM_APP).await? < Some(expiry.cutoff_ms)
        {
            // Nothing is deleted before a fence is committed, so this only foretells the cut.
            return Ok(past(Some(snapshot.version + 1).filter(|_| fence_version != Some(horizon))));
        }
        if fence_version.is_none_or(|version| Some(&fence(version, &expiry)) != fence_text) {
            return self.cut_at_checkpoint(Some(horizon)).await;
        }
        let cut = past(fence_version);
        if self.index.checkpoints.contains_key(&cut) || self.index.commits.range(..cut).next().is_none() {
            return self.cut_at_checkpoint(Some(cut)).await;
        }

        checkpoint::write(io, &*snapshot.at_version(io, cut).await?, expiry.cutoff_ms).await?;
        // Moves the snapshot off the files that are about to go.
        if let Some(segment) = discover::segment(io, &snapshot.log, Some(snapshot.version)).await? {
            snapshot.replace_segment(segment);
        }
        self.let_writers_finish(cut).await?;
        Ok(cut)
    }

    async fn cut_at_checkpoint(&self, horizon: Option<u64>) -> Result<u64> {
        let found = horizon.and_then(|horizon| self.index.checkpoints.range(..=horizon).next_back());
        let Some((&version, parts)) =
            found.filter(|(version, _)| self.index.commits.range(..**version).next().is_some())
        else {
            return Ok(0);
        };
        // It is about to be the only record of the versions before it, so read it through.
        let checkpoint = Some(Checkpoint { version, parts: parts.clone() });
        let segment = log::Segment { version, checkpoint, ..log::Segment::default() };
        let mut state = replay::state(self.io, &self.snapshot.log, &segment, Projection::whole(&[ADD]));
        while state.try_next().await?.is_some() {}
        self.let_writers_finish(version).await?;
        Ok(version)
    }

    /// See [`super::landing`].
    async fn let_writers_finish(&self, cut: u64) -> Result<()> {
        let settled_ms = self.now_ms - SETTLED_MS;
        if self.index.commits.range(..cut).any(|(_, (file, _))| file.modified_ms.is_none_or(|ms| ms > settled_ms)) {
            self.io.sleep(CLEANUP_DELAY_MS.unsigned_abs()).await?;
        }
        Ok(())
    }

    /// One version may have several checkpoints, each with its own sidecars.
    async fn keep_sidecars(&mut self, cut: u64, listing: &[Entry]) -> Result<()> {
        let (log, folder) = (&self.snapshot.log, self.snapshot.log.folder());
        let stays = |name| matches!(classify(name), Some((version, Kind::Checkpoint)) if version >= cut);
        let listed =
            listing.iter().filter(|entry| entry.size > 0 && path::parent(&entry.path) == folder && stays(entry.name()));
        let mut files: Vec<LogFile> = listed.map(LogFile::listed).collect();
        files.extend(self.snapshot.segment().checkpoint.iter().flat_map(|newest| newest.parts.clone()));
        let mut batches = checkpoints::read(self.io, log, &files, Projection::whole(&[SIDECAR]));
        while let Some(actions) = batches.try_next().await? {
            for action in &actions {
                if let Action::Sidecar(sidecar) = action {
                    self.needed.add(&checkpoints::sidecar_file(log, sidecar)?.path)?;
                }
            }
        }
        Ok(())
    }
}
