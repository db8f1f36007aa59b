//! The loaded state of one version: its protocol, its metadata and the names of its log files.
//!
//! It holds no list of data files. Each plan replays the log, so a table of any size opens in little memory.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::stream::{LocalBoxStream, StreamExt, TryStreamExt};
use futures::try_join;

use super::actions::{Action, Detail, FileAction, Metadata};
use super::log::checkpoint::{ADD, Projection, TXN};
use super::log::commits::Commit;
use super::log::index::{IndexedCommit, LogIndex};
use super::log::replay::{self, LatestMetadata};
use super::log::{Fingerprint, Log, LogFile, LogSegment, discover};
use super::protocol::Protocol;
use super::table_config::TableConfig;
use crate::error::{Context, Error, Result};
use crate::format::SnapshotInfo;
use crate::io::Io;
use crate::{bail, err};

/// When more commits than this lie before the newest checkpoint, a refresh reads that instead of them.
const COMMITS_WORTH_A_CHECKPOINT: usize = 32;

/// One version of a Delta table.
pub struct DeltaSnapshot {
    pub log: Log,
    pub table: Rc<TableConfig>,
    pub version: u64,
    /// The time of the commit, if it has been read.
    #[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers ask"))]
    pub timestamp_ms: Option<i64>,
    /// No later version existed at this time.
    pub newest_at_ms: Cell<i64>,
    /// Replaced when a later checkpoint gives the same state, as the older files may then be cleaned up.
    segment: RefCell<Rc<LogSegment>>,
    /// What the shared code is told of this version.
    pub info: SnapshotInfo,
}

/// A version as a caller spells it.
pub fn parse_version(text: &str) -> Result<u64> {
    let version = text.parse::<i64>().ok().and_then(|version| u64::try_from(version).ok());
    version.ok_or_else(|| err!(InvalidArgument, "\"{text}\" is not a Delta version, which is a whole number from 0"))
}

impl DeltaSnapshot {
    /// A snapshot from parts that are at hand. It makes no request.
    pub fn new(log: Log, table: Rc<TableConfig>, segment: LogSegment, timestamp_ms: Option<i64>) -> Rc<DeltaSnapshot> {
        Rc::new(DeltaSnapshot {
            info: table.info(&log.root, segment.version),
            version: segment.version,
            segment: RefCell::new(Rc::new(segment)),
            newest_at_ms: Cell::new(0),
            log,
            table,
            timestamp_ms,
        })
    }

    /// Loads `wanted`, or the newest version. `None` if there is no log.
    pub async fn open(io: &Io, log: Log, wanted: Option<u64>) -> Result<Option<Rc<DeltaSnapshot>>> {
        let began_ms = io.now_ms();
        let Some(segment) = discover::segment(io, &log, wanted).await? else { return Ok(None) };
        let snapshot = DeltaSnapshot::load(io, log, segment).await?;
        snapshot.newest_at_ms.set(if wanted.is_none() { began_ms } else { 0 });
        Ok(Some(snapshot))
    }

    /// The same for a table that was there before.
    async fn reopen(io: &Io, log: Log, wanted: Option<u64>) -> Result<Rc<DeltaSnapshot>> {
        let root = log.root.clone();
        let gone = || io.last_denial().unwrap_or_else(|| err!(NotFound, "the Delta table at {root} no longer exists"));
        DeltaSnapshot::open(io, log, wanted).await?.ok_or_else(gone)
    }

    async fn load(io: &Io, log: Log, segment: LogSegment) -> Result<Rc<DeltaSnapshot>> {
        let latest = LatestMetadata::read(io, &log, segment.checkpoint.as_ref(), &segment.commits).await?;

        let first_part = segment.checkpoint.as_ref().and_then(|checkpoint| checkpoint.parts.first());
        let start = first_part.or(segment.commits.first()).map_or("", |file| &file.path);
        let lacks = |action: &str| err!(Corrupt, "the log has no {action} action, from {start} on");
        let protocol = latest.protocol.ok_or_else(|| lacks("protocol"))?;
        let metadata = latest.metadata.ok_or_else(|| lacks("metaData"))?;

        let table = TableConfig::new(protocol, metadata).within(&log.root)?;
        Ok(DeltaSnapshot::new(log, Rc::new(table), segment, latest.timestamp_ms))
    }

    /// The files that replay to this version.
    pub fn segment(&self) -> Rc<LogSegment> {
        self.segment.borrow().clone()
    }

    /// `segment` must replay to the same state.
    pub fn replace_segment(&self, segment: LogSegment) {
        self.segment.replace(Rc::new(segment));
    }

    /// Another version of the same table.
    pub async fn at_version(self: &Rc<Self>, io: &Io, version: u64) -> Result<Rc<DeltaSnapshot>> {
        if version == self.version {
            return Ok(self.clone());
        }
        // Cached files would mix with those of a table that has taken this one's place.
        let (_, found) = try_join!(
            self.oldest_commit_from(io, self.version),
            DeltaSnapshot::reopen(io, self.log.clone(), Some(version))
        )?;
        Ok(found)
    }

    /// The oldest version from `first` on whose commit the store still has, whatever is cached. It fails if
    /// another table has taken this one's place.
    pub async fn oldest_commit_from(&self, io: &Io, first: u64) -> Result<u64> {
        let Some(page) = io.list_page(&self.log.folder(), Some(&format!("{first:020}"))).await? else {
            return Ok(first);
        };
        let index = LogIndex::of_listing(&self.log, &page.files);

        let may_be_replaced = match index.commits.get(&self.version) {
            Some(listed) => self.differs_from(listed),
            None => page.complete,
        };
        if may_be_replaced {
            self.reopen_newest(io).await?;
        }
        Ok(index.commits.keys().next().copied().unwrap_or(first))
    }

    /// Whether a listed commit of this version is another file than the one that was loaded.
    fn differs_from(&self, listed: &IndexedCommit) -> bool {
        let segment = self.segment();
        match segment.fingerprint {
            Some(known @ Fingerprint::Listed { .. }) => listed.fingerprint != Some(known),
            _ => segment.commit(self.version).is_some_and(|own| own.size > 0 && own.size != listed.file.size),
        }
    }

    /// For when the log does not continue this version: it has been cleaned up, damaged or replaced.
    async fn reopen_newest(&self, io: &Io) -> Result<Rc<DeltaSnapshot>> {
        let found = DeltaSnapshot::reopen(io, Log::new(io, &self.log.root), None).await?;
        if found.table.metadata.id != self.table.metadata.id {
            return Err(self.replaced_error());
        }
        if found.version < self.version {
            bail!(Corrupt, "{} has gone missing from the log", self.log.commit_path(found.version + 1));
        }
        Ok(found)
    }

    /// For when another table has been made at this root.
    pub fn replaced_error(&self) -> Error {
        err!(NotFound, "the table at {} has been replaced by another; open it again", self.log.root)
    }

    /// The newest version, fetching only what follows this one.
    pub async fn newest(self: Rc<Self>, io: &Io) -> Result<Rc<DeltaSnapshot>> {
        let began_ms = io.now_ms();
        let Some(advance) = discover::advance(io, &self.log, &self.segment()).await? else {
            return self.reopen_newest(io).await;
        };
        let discover::Advance { segment, commits } = advance;

        let newest = if commits.is_empty() {
            self.replace_segment(segment);
            self
        } else if commits.len() > segment.commits.len() + COMMITS_WORTH_A_CHECKPOINT {
            DeltaSnapshot::load(io, self.log.clone(), segment).await?
        } else {
            let latest = LatestMetadata::read(io, &self.log, None, &commits).await?;
            let table = self.table_after(latest.protocol, latest.metadata)?;
            DeltaSnapshot::new(self.log.clone(), table, segment, latest.timestamp_ms)
        };
        newest.newest_at_ms.set(began_ms);
        Ok(newest)
    }

    /// This version's configuration, with whatever later commits have replaced.
    fn table_after(&self, protocol: Option<Protocol>, metadata: Option<Metadata>) -> Result<Rc<TableConfig>> {
        if protocol.is_none() && metadata.is_none() {
            return Ok(self.table.clone());
        }
        let protocol = protocol.unwrap_or_else(|| self.table.protocol.clone());
        let metadata = metadata.unwrap_or_else(|| self.table.metadata.clone());
        Ok(Rc::new(TableConfig::new(protocol, metadata)?))
    }

    /// The file of any commit, with its size if this version knows that.
    pub fn commit_file(&self, version: u64) -> LogFile {
        self.segment().commit(version).cloned().unwrap_or_else(|| LogFile::unlisted(self.log.commit_path(version)))
    }

    /// The actions of a commit. `None` if it has been cleaned up.
    pub async fn commit(&self, io: &Io, version: u64, detail: Detail) -> Result<Option<Commit>> {
        Commit::read(io, &self.log, self.commit_file(version), detail).await
    }

    /// The projected actions that are in force at this version, in batches.
    pub fn replay(&self, io: &Io, projection: Projection) -> LocalBoxStream<'static, Result<Vec<Action>>> {
        replay::actions(io, &self.log, &self.segment(), projection).map_ok(|batch| batch.actions).boxed_local()
    }

    /// Calls `visit` on the `add` of each live file.
    pub async fn each_file(&self, io: &Io, visit: &mut dyn FnMut(FileAction) -> Result<()>) -> Result<()> {
        let mut batches = self.replay(io, Projection::whole(&[ADD]));
        while let Some(actions) = batches.try_next().await? {
            for action in actions {
                if let Action::Add(file) = action {
                    visit(file)?;
                }
            }
        }
        Ok(())
    }

    /// The version in an application's newest `txn` action (PROTOCOL.md, Transaction Identifiers).
    pub async fn txn_version(&self, io: &Io, app_id: &str) -> Result<Option<i64>> {
        let mut batches = self.replay(io, Projection::whole(&[TXN]));
        while let Some(actions) = batches.try_next().await? {
            for action in actions {
                if let Action::Txn(txn) = action
                    && txn.app_id == app_id
                {
                    return Ok(Some(txn.version));
                }
            }
        }
        Ok(None)
    }
}
