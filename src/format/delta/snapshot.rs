//! One version of a Delta table. It holds the names of its log files, and replays them for each plan.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use futures::stream::{LocalBoxStream, TryStreamExt};
use futures::try_join;

use super::actions::{Action, Detail, FileAction};
use super::json::NANOS_PER_MS;
use super::log::checkpoint::{ADD, Projection, TXN};
use super::log::commits::Commit;
use super::log::index::Index;
use super::log::replay::{self, Head};
use super::log::{Fingerprint, Log, LogFile, Segment, discover};
use super::stats::StatsReader;
use super::table::Table;
use super::{changes, files, history, timing, write};
use crate::error::{Context, Error, Result};
use crate::format::{At, CommitFiles, HistoryEntry, RefInfo, Selection, Snapshot, SnapshotInfo};
use crate::io::Io;
use crate::model::{Bounds, Slice, Value};
use crate::read::generate;
use crate::{bail, err};

/// When more commits than this lie before the newest checkpoint, a refresh reads that instead of them.
const COMMITS_WORTH_A_CHECKPOINT: usize = 32;

pub struct DeltaSnapshot {
    pub log: Log,
    pub table: Rc<Table>,
    pub version: u64,
    /// The time of the commit, if it has been read.
    pub timestamp_ms: Option<i64>,
    /// No later version existed at this time.
    pub newest_at_ms: Cell<i64>,
    /// Replaced when a later checkpoint gives the same state, as the older files may then be cleaned up.
    segment: RefCell<Rc<Segment>>,
    info: SnapshotInfo,
}

pub fn parse_version(text: &str) -> Result<u64> {
    let version = text.parse::<i64>().ok().and_then(|version| u64::try_from(version).ok());
    version.ok_or_else(|| err!(InvalidArgument, "\"{text}\" is not a Delta version, which is a whole number from 0"))
}

impl DeltaSnapshot {
    pub fn new(log: Log, table: Rc<Table>, segment: Segment, timestamp_ms: Option<i64>) -> Rc<DeltaSnapshot> {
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

    pub async fn open_at(io: &Io, root: &str, at: &At) -> Result<Option<Rc<DeltaSnapshot>>> {
        // Detection asks every format, so a version that is not Delta's is an error only if there is a log.
        let wanted = match at {
            At::Version(text) | At::Pinned(text) => text.split(' ').next().and_then(|text| parse_version(text).ok()),
            _ => None,
        };
        match DeltaSnapshot::open(io, Log::new(io, root), wanted).await? {
            Some(snapshot) => snapshot.travel(io, at).await.map(Some),
            None => Ok(None),
        }
    }

    pub fn is_table_of(&self, pin: &str) -> bool {
        pin.split_once(' ').is_some_and(|(_, id)| id == self.table.metadata.id)
    }

    async fn open(io: &Io, log: Log, wanted: Option<u64>) -> Result<Option<Rc<DeltaSnapshot>>> {
        let began_ms = io.now_ms();
        let Some(segment) = discover::segment(io, &log, wanted).await? else { return Ok(None) };
        let snapshot = DeltaSnapshot::load(io, log, segment).await?;
        snapshot.newest_at_ms.set(if wanted.is_none() { began_ms } else { 0 });
        Ok(Some(snapshot))
    }

    async fn reopen(io: &Io, log: Log, wanted: Option<u64>) -> Result<Rc<DeltaSnapshot>> {
        let root = log.root.clone();
        let gone = || io.last_denial().unwrap_or_else(|| err!(NotFound, "the Delta table at {root} no longer exists"));
        DeltaSnapshot::open(io, log, wanted).await?.ok_or_else(gone)
    }

    async fn load(io: &Io, log: Log, segment: Segment) -> Result<Rc<DeltaSnapshot>> {
        let head = Head::read(io, &log, segment.checkpoint.as_ref(), &segment.commits).await?;
        let mut files = segment.checkpoint.iter().flat_map(|checkpoint| &checkpoint.parts).chain(&segment.commits);
        let start = files.next().map_or("", |file| &file.path);
        let lacks = |action: &str| err!(Corrupt, "the log has no {action} action, from {start} on");
        let protocol = head.protocol.ok_or_else(|| lacks("protocol"))?;
        let table = Table::new(protocol, head.metadata.ok_or_else(|| lacks("metaData"))?).within(&log.root)?;
        Ok(DeltaSnapshot::new(log, Rc::new(table), segment, head.timestamp_ms))
    }

    pub fn segment(&self) -> Rc<Segment> {
        self.segment.borrow().clone()
    }

    pub fn replace_segment(&self, segment: Segment) {
        self.segment.replace(Rc::new(segment));
    }

    /// `at`, as seen from this version: a later time gives this version.
    async fn travel(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<DeltaSnapshot>> {
        match at {
            At::Newest => Ok(self),
            At::Version(text) => self.at_version(io, parse_version(text)?).await,
            At::Timestamp(ms) => {
                let Some(version) = timing::version_at(&self, io, *ms).await? else {
                    let time = Value::Timestamp(i128::from(*ms) * NANOS_PER_MS);
                    bail!(NotFound, "the table has no version from {time} or earlier");
                };
                self.at_version(io, version).await
            }
            At::Pinned(pin) => {
                let snapshot = self.at_version(io, parse_version(pin.split(' ').next().unwrap_or(pin))?).await?;
                if snapshot.pin() != *pin {
                    return Err(snapshot.replaced());
                }
                Ok(snapshot)
            }
            At::Branch(name) | At::Ref(name) => {
                bail!(Unsupported, "Delta has no branches or tags, so no ref \"{name}\"")
            }
        }
    }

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
        let index = Index::of_listing(&self.log, &page.files);
        let is_in_doubt = match index.commits.get(&self.version) {
            Some((file, listed)) => match self.segment().fingerprint {
                Some(known @ Fingerprint::Listed { .. }) => *listed != Some(known),
                _ => self.segment().commit(self.version).is_some_and(|own| own.size > 0 && own.size != file.size),
            },
            None => page.complete,
        };
        if is_in_doubt {
            self.reopen_newest(io).await?;
        }
        Ok(index.commits.keys().next().copied().unwrap_or(first))
    }

    /// For when the log does not continue this version: it has been cleaned up, damaged or replaced.
    async fn reopen_newest(&self, io: &Io) -> Result<Rc<DeltaSnapshot>> {
        let found = DeltaSnapshot::reopen(io, Log::new(io, &self.log.root), None).await?;
        if found.table.metadata.id != self.table.metadata.id {
            return Err(self.replaced());
        }
        if found.version < self.version {
            bail!(Corrupt, "{} has gone missing from the log", self.log.commit_path(found.version + 1));
        }
        Ok(found)
    }

    fn replaced(&self) -> Error {
        err!(NotFound, "the table at {} has been replaced by another; open it again", self.log.root)
    }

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
            let head = Head::read(io, &self.log, None, &commits).await?;
            let table = match (head.protocol, head.metadata) {
                (None, None) => self.table.clone(),
                (protocol, metadata) => {
                    let protocol = protocol.unwrap_or_else(|| self.table.protocol.clone());
                    Rc::new(Table::new(protocol, metadata.unwrap_or_else(|| self.table.metadata.clone()))?)
                }
            };
            DeltaSnapshot::new(self.log.clone(), table, segment, head.timestamp_ms)
        };
        newest.newest_at_ms.set(began_ms);
        Ok(newest)
    }

    pub fn commit_file(&self, version: u64) -> LogFile {
        self.segment().commit(version).cloned().unwrap_or_else(|| LogFile::unseen(self.log.commit_path(version)))
    }

    /// `None` if it has been cleaned up.
    pub async fn commit(&self, io: &Io, version: u64, detail: Detail) -> Result<Option<Commit>> {
        Commit::read(io, &self.log, self.commit_file(version), detail).await
    }

    pub fn state(&self, io: &Io, projection: Projection) -> LocalBoxStream<'static, Result<Vec<Action>>> {
        replay::state(io, &self.log, &self.segment(), projection)
    }

    /// Calls `visit` on the `add` of each live file.
    pub async fn each_file(&self, io: &Io, visit: &mut dyn FnMut(FileAction) -> Result<()>) -> Result<()> {
        let mut batches = self.state(io, Projection::whole(&[ADD]));
        while let Some(actions) = batches.try_next().await? {
            for action in actions {
                if let Action::Add(file) = action {
                    visit(file)?;
                }
            }
        }
        Ok(())
    }

    fn slice_if_kept(&self, file: FileAction, selection: &Selection, stats: &StatsReader) -> Result<Option<Slice>> {
        let mut slice = files::partition_of(&file, &self.table.partitioning)?;
        if !selection.keeps(&slice) {
            return Ok(None);
        }
        let (rows, bounds) = stats.read(file.stats.as_deref().unwrap_or("{}"));
        slice.bounds = bounds;
        for period in &self.table.periods {
            let value = slice.constants.iter().find(|(id, _)| *id == period.column).map(|(_, value)| value);
            if let Some((_, bounds)) = slice.bounds.iter_mut().find(|(id, _)| *id == period.source) {
                bounds.narrow(&value.and_then(|value| period.source_bounds(value)).unwrap_or(Bounds::UNKNOWN));
            }
        }
        // A null count of zero rules no file out by itself: the file may lack the column. Its footer decides.
        if !selection.predicate.judge_slice(&slice).may_match() {
            slice.bounds.iter_mut().for_each(|(_, bounds)| bounds.may_be_null = true);
        }
        if !selection.keeps(&slice) {
            return Ok(None);
        }
        files::attach(slice, &self.log.root, file, rows).map(Some)
    }
}

#[async_trait(?Send)]
impl Snapshot for DeltaSnapshot {
    fn info(&self) -> &SnapshotInfo {
        &self.info
    }

    fn pin(&self) -> String {
        format!("{} {}", self.version, self.table.metadata.id)
    }

    fn memory_size(&self) -> usize {
        let per_commit = size_of::<LogFile>() + self.log.root.len() + 40;
        1024 + 6 * self.info.write_rules.len() + self.segment().commits.len() * per_commit
    }

    async fn refresh(self: Rc<Self>, io: &Io) -> Result<Rc<dyn Snapshot>> {
        Ok(self.newest(io).await?)
    }

    async fn at(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<dyn Snapshot>> {
        let from = if matches!(at, At::Newest | At::Timestamp(_)) { self.newest(io).await? } else { self };
        Ok(from.travel(io, at).await?)
    }

    async fn history(&self, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
        history::entries(self, io, limit).await
    }

    fn predecessor(&self, version: &str) -> Option<String> {
        Some(parse_version(version).ok()?.checked_sub(1)?.to_string())
    }

    fn plan(self: Rc<Self>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
        generate(|out| async move {
            let stats = StatsReader::new(&self.table.schema, selection.predicate.columns());
            let mut batches = self.state(&io, Projection { columns: vec![ADD], planned: Some(stats.stored_names()) });
            while let Some(actions) = batches.try_next().await? {
                let mut skipped = 0;
                for action in actions {
                    let Action::Add(file) = action else { continue };
                    match self.slice_if_kept(file, &selection, &stats)? {
                        Some(slice) => {
                            io.metrics().files_skipped += std::mem::take(&mut skipped);
                            out.emit(slice).await;
                        }
                        None => skipped += 1,
                    }
                }
                io.metrics().files_skipped += skipped;
            }
            Ok(())
        })
    }

    fn commits(
        self: Rc<Self>,
        io: Io,
        from: String,
        to: Option<String>,
    ) -> LocalBoxStream<'static, Result<CommitFiles>> {
        changes::commits(self, io, from, to)
    }

    async fn refs(&self, io: &Io) -> Result<Vec<RefInfo>> {
        write::clones::refs(io, &self.log.root).await
    }

    async fn app_version(&self, io: &Io, app_id: &str) -> Result<Option<i64>> {
        let mut batches = self.state(io, Projection::whole(&[TXN]));
        while let Some(actions) = batches.try_next().await? {
            for action in actions {
                match action {
                    Action::Txn(txn) if txn.app_id == app_id => return Ok(Some(txn.version)),
                    _ => {}
                }
            }
        }
        Ok(None)
    }
}
