//! Replays the log by the rules of PROTOCOL.md, Action Reconciliation.
//!
//! The log is read newest first, and the first action seen on a subject wins. So actions stream out as they are read,
//! and only the keys of those after the checkpoint are held in memory.

use std::collections::HashSet;

use futures::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};
use futures::try_join;

use super::checkpoint::{self, ADD, DOMAIN, METADATA, PROTOCOL, Projection, REMOVE, TXN};
use super::place::{PlacedActions, Wanted};
use super::{Checkpoint, Log, LogFile, LogSegment, commits};
use crate::codec::json::tree_bytes;
use crate::error::{Context, Result};
use crate::format::delta::actions::{Action, Detail, FileAction, Metadata};
use crate::format::delta::files::{self, FileKey};
use crate::format::delta::protocol::Protocol;
use crate::io::Io;
use crate::read::generate;

/// The newest protocol and metadata of some commits.
#[derive(Default)]
pub struct LatestMetadata {
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    /// The time of the newest commit.
    pub timestamp_ms: Option<i64>,
}

impl LatestMetadata {
    /// `commits` are oldest first, and follow the checkpoint.
    pub async fn read(
        io: &Io,
        log: &Log,
        checkpoint: Option<&Checkpoint>,
        commits: &[LogFile],
    ) -> Result<LatestMetadata> {
        let (newer, older) = try_join!(
            LatestMetadata::of_commits(io, log, commits),
            LatestMetadata::of_checkpoint(io, log, checkpoint)
        )?;
        let metadata = newer.metadata.or(older.metadata);

        // The caller parses the schema at once, which takes many times the memory of its text.
        let schema = metadata.as_ref().map_or("", |metadata| &metadata.schema_string);
        io.reservation("the fields of the table's schema").grow(tree_bytes(schema.as_bytes())).within(&log.root)?;
        Ok(LatestMetadata { protocol: newer.protocol.or(older.protocol), metadata, ..newer })
    }

    async fn of_commits(io: &Io, log: &Log, commits: &[LogFile]) -> Result<LatestMetadata> {
        let mut latest = LatestMetadata::default();
        let mut info = serde_json::Value::Null;
        let mut batches = commits::read(io, log, commits.to_vec(), Detail::TableOnly);
        while let Some(batch) = batches.try_next().await? {
            for action in batch.actions {
                match action {
                    Action::CommitInfo(found) => info = found,
                    other => latest.apply(other),
                }
            }
            if batch.ends_file {
                latest.timestamp_ms = Some(commits::timestamp_ms(&info.take(), batch.modified_ms));
            }
        }
        Ok(latest)
    }

    async fn of_checkpoint(io: &Io, log: &Log, checkpoint: Option<&Checkpoint>) -> Result<LatestMetadata> {
        let mut latest = LatestMetadata::default();
        let mut batches = read_checkpoint(io, log, checkpoint, Projection::whole(&[PROTOCOL, METADATA]));
        while latest.protocol.is_none() || latest.metadata.is_none() {
            let Some(batch) = batches.try_next().await? else { break };
            for action in batch.actions {
                latest.apply(action);
            }
        }
        Ok(latest)
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Protocol(protocol) => self.protocol = Some(protocol),
            Action::MetaData(metadata) => self.metadata = Some(*metadata),
            _ => {}
        }
    }
}

/// Batches of actions, each from one place.
pub type Replay = LocalBoxStream<'static, Result<PlacedActions>>;

fn read_checkpoint(io: &Io, log: &Log, checkpoint: Option<&Checkpoint>, projection: Projection) -> Replay {
    match checkpoint {
        Some(found) => checkpoint::read_placed(io, log, &found.parts, projection),
        None => stream::empty().boxed_local(),
    }
}

/// The live files, tombstones, application versions and domains of a version, as far as they are projected.
pub fn actions(io: &Io, log: &Log, segment: &LogSegment, projection: Projection) -> Replay {
    let checkpoint = read_checkpoint(io, log, segment.checkpoint.as_ref(), projection.clone());
    reconcile(io, log, &segment.commits, checkpoint, projection)
}

/// As [`actions`], but of the files that were live before the commits `later`, it reads only those that are `wanted`.
pub fn wanted_actions(io: &Io, log: &Log, wanted: Vec<Wanted>, later: &[LogFile], projection: Projection) -> Replay {
    let mut runs = Vec::new();
    for run in wanted.chunk_by(|a, b| a.place.is_json() == b.place.is_json()) {
        runs.push(match run[0].place.is_json() {
            true => commits::read_again(io, log, run.to_vec()),
            false => checkpoint::read_again(io, log, run.to_vec(), projection.clone()),
        });
    }
    reconcile(io, log, later, stream::iter(runs).flatten().boxed_local(), projection)
}

/// `commits` are oldest first, and follow the state that `checkpoint` gives.
fn reconcile(io: &Io, log: &Log, commits: &[LogFile], mut checkpoint: Replay, projection: Projection) -> Replay {
    let newest_first = commits.iter().rev().cloned().collect();
    let mut commits = commits::read(io, log, newest_first, projection.detail());
    let mut held = io.reservation("replaying the Delta log");
    let mut reconciler = Reconciler::new(log.clone(), projection);

    generate(|out| async move {
        while let Some(batch) = commits.try_next().await? {
            let actions = reconciler.winners(PlacedActions::of_lines(batch.place, batch.actions), Source::Commit)?;
            if batch.ends_file {
                reconciler.end_commit();
            }
            held.resize(reconciler.memory_size())?;
            out.emit(actions).await;
        }
        while let Some(actions) = checkpoint.try_next().await? {
            out.emit(reconciler.winners(actions, Source::Checkpoint)?).await;
        }
        Ok(())
    })
}

/// Where an action was read.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Commit,
    /// Nothing is older, so its files hide no others and need not be remembered.
    Checkpoint,
}

/// Remembers the subjects that newer actions have settled.
struct Reconciler {
    log: Log,
    projection: Projection,
    /// Keys of a path with its deletion vector, and of the path alone for each live file.
    settled: HashSet<FileKey>,
    /// By the commit being read. Its actions have no order, so they hide only what is older.
    removed: HashSet<FileKey>,
    /// Applications and domains.
    names: HashSet<String>,
}

impl Reconciler {
    fn new(log: Log, projection: Projection) -> Reconciler {
        Reconciler { log, projection, settled: HashSet::new(), removed: HashSet::new(), names: HashSet::new() }
    }

    /// The projected actions that no newer one overrides.
    fn winners(&mut self, mut batch: PlacedActions, source: Source) -> Result<PlacedActions> {
        let wins = batch.actions.iter().map(|action| self.wins(action, source)).collect::<Result<Vec<_>>>()?;
        batch.retain(&wins);
        Ok(batch)
    }

    fn wins(&mut self, action: &Action, source: Source) -> Result<bool> {
        Ok(match action {
            Action::Add(file) => self.add_wins(file, source)? && self.projection.has(ADD),
            Action::Remove(file) => self.remove_wins(file, source)? && self.projection.has(REMOVE),
            Action::Txn(txn) => self.projection.has(TXN) && self.names.insert(format!("app {}", txn.app_id)),
            Action::DomainMetadata(entry) => {
                let is_newest = self.projection.has(DOMAIN) && self.names.insert(format!("domain {}", entry.domain));
                is_newest && !entry.removed
            }
            _ => false,
        })
    }

    fn add_wins(&mut self, file: &FileAction, source: Source) -> Result<bool> {
        if source == Source::Checkpoint && self.settled.is_empty() {
            return Ok(true);
        }
        let location = FileKey::of_location(&files::resolve(&self.log.root, &file.path)?);
        let key = location.with_vector(file);
        if self.settled.contains(&key) {
            return Ok(false);
        }

        // A data file is live at most once, under its newest vector.
        if source == Source::Checkpoint {
            return Ok(!self.settled.contains(&location));
        }
        // Only an older tombstone of the same key needs this.
        if self.projection.has(REMOVE) {
            self.settled.insert(key);
        }
        Ok(self.settled.insert(location))
    }

    fn remove_wins(&mut self, file: &FileAction, source: Source) -> Result<bool> {
        if source == Source::Checkpoint && self.settled.is_empty() {
            return Ok(true);
        }
        let key = FileKey::of(&self.log.root, file)?;
        if self.settled.contains(&key) {
            return Ok(false);
        }
        Ok(source == Source::Checkpoint || self.removed.insert(key))
    }

    fn end_commit(&mut self) {
        self.settled.extend(self.removed.drain());
    }

    fn memory_size(&self) -> usize {
        (self.settled.capacity() + self.removed.capacity()) * 2 * size_of::<FileKey>() + self.names.len() * 128
    }
}
