//! One commit: the next `N.json`, created only if it is absent.

use std::collections::HashSet;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use super::super::actions::{Action, AppVersion, Detail};
use super::super::log::checkpoint::{DOMAIN, Projection};
use super::super::log::{Fingerprint, Log, LogFile, Segment};
use super::super::properties::{self, IN_COMMIT_TIMESTAMPS_SINCE_MS, IN_COMMIT_TIMESTAMPS_SINCE_VERSION};
use super::super::snapshot::DeltaSnapshot;
use super::super::table::Table;
use super::commit::{self, Body};
use super::landing::{self, CLEANUP_DELAY_MS, COMMIT_ID};
use super::layout::{self, Naming};
use super::{checkpoint, vacuum};
use crate::error::Result;
use crate::expr::Predicate;
use crate::format::{ChangeSet, Intent, Landed, Operation, Outcome, Selection, Snapshot, Transaction};
use crate::io::{Condition, Io, Object, Reservation, Written};
use crate::read::{ReadSpec, read_slices};
use crate::write::{FileNaming, Layout};
use crate::{bail, err};

pub struct DeltaTransaction {
    log: Log,
    /// As it is after the commit, but for what depends on the commit's version.
    table: Rc<Table>,
    intent: Intent,
    /// The snapshot that a restore or a clone takes files from.
    source: Option<Rc<DeltaSnapshot>>,
    /// For a clone, its record in the source. Without one it shares no files.
    pub hold: Option<String>,
    layout: Rc<Layout>,
    naming: Rc<Naming>,
    /// A try that may have landed.
    doubt: Option<Doubt>,
    committed: Option<u64>,
}

struct Doubt {
    version: u64,
    data_files: HashSet<String>,
    /// The log was cleaned up past the version, so another try could only mislead.
    is_beyond_recall: bool,
}

struct Draft {
    table: Rc<Table>,
    timestamp_ms: i64,
    bytes: Bytes,
    _held: Reservation,
}

impl DeltaTransaction {
    pub fn start(
        io: &Io,
        log: Log,
        table: Rc<Table>,
        intent: &Intent,
        source: Option<Rc<DeltaSnapshot>>,
    ) -> Result<DeltaTransaction> {
        let layout = Rc::new(layout::layout(&table, &intent.operation)?);
        let naming = Naming { root: log.root.clone(), table: table.clone(), commit_id: io.uuid(), files: 0.into() };
        let (intent, naming) = (intent.clone(), Rc::new(naming));
        Ok(DeltaTransaction { log, table, intent, source, hold: None, layout, naming, doubt: None, committed: None })
    }

    async fn draft(
        &self,
        io: &Io,
        base: Option<&Rc<DeltaSnapshot>>,
        version: u64,
        changes: &ChangeSet,
    ) -> Result<Draft> {
        let timestamp_ms = self.timestamp_after(io, base).await?;
        let table = self.table_at(base, version, timestamp_ms)?;
        let (root, operation, mut body) = (&*self.log.root, &self.intent.operation, Body::new(io));
        if base.is_none_or(|base| base.table.protocol != table.protocol) {
            body.push(&Action::Protocol(table.protocol.clone()))?;
        }
        if base.is_none_or(|base| !base.table.has_metadata_of(&table)) {
            body.push(&Action::MetaData(Box::new(table.metadata.clone())))?;
        }
        let app_version = match (operation, base) {
            (Operation::Expire { expiry, .. }, Some(base)) => Some(vacuum::record(io, base, expiry).await?),
            _ => self.intent.app_version.clone(),
        };
        for (app_id, version) in app_version.into_iter().chain(changes.marks.clone()) {
            body.push(&Action::Txn(AppVersion { app_id, version, last_updated: Some(timestamp_ms) }))?;
        }
        body.push_changes(root, &table, changes, !matches!(operation, Operation::Compact), io.now_ms())?;
        if let Some(source) = &self.source {
            body.push_adopted(io, root, source, changes).await?;
        }
        if let (Some(source), None) = (&self.source, base) {
            let domains = source.state(io, Projection::whole(&[DOMAIN])).try_concat().await?;
            domains.iter().try_for_each(|domain| body.push(domain))?;
        }
        let schema_changed = base.is_some_and(|base| base.table.schema != table.schema);
        let mut info = commit::describe(operation, changes, self.source.as_deref(), schema_changed);
        info["timestamp"] = timestamp_ms.into();
        info[COMMIT_ID] = self.naming.commit_id.as_str().into();
        if let Some(base) = base {
            info["readVersion"] = base.version.into();
        }
        if table.has_in_commit_timestamps() {
            info["inCommitTimestamp"] = timestamp_ms.into();
        }
        let (bytes, _held) = body.finish(info)?;
        Ok(Draft { table, timestamp_ms, bytes: bytes.into(), _held })
    }

    /// Now, or else just after the previous commit.
    async fn timestamp_after(&self, io: &Io, base: Option<&Rc<DeltaSnapshot>>) -> Result<i64> {
        let Some(base) = base else { return Ok(io.now_ms()) };
        let mut previous = base.timestamp_ms;
        let turns_on = !base.table.has_in_commit_timestamps();
        if self.table.has_in_commit_timestamps() && (previous.is_none() || turns_on) {
            let Some(commit) = base.commit(io, base.version, Detail::TableOnly).await? else {
                bail!(
                    Corrupt,
                    "{} is missing, and with it the time to commit after",
                    base.log.commit_path(base.version)
                );
            };
            previous = Some(commit.timestamp_ms(commit.modified_ms)).max(commit.modified_ms.filter(|_| turns_on));
        }
        Ok(io.now_ms().max(previous.map_or(i64::MIN, |ms| ms.saturating_add(1))))
    }

    fn table_at(&self, base: Option<&Rc<DeltaSnapshot>>, version: u64, timestamp_ms: i64) -> Result<Rc<Table>> {
        let mut properties = self.table.properties.clone();
        if !self.table.has_in_commit_timestamps() {
            properties
                .retain(|key, _| key != IN_COMMIT_TIMESTAMPS_SINCE_MS && key != IN_COMMIT_TIMESTAMPS_SINCE_VERSION);
        } else if base.is_some_and(|base| !base.table.has_in_commit_timestamps()) {
            properties.insert(IN_COMMIT_TIMESTAMPS_SINCE_VERSION.into(), version.to_string());
            properties.insert(IN_COMMIT_TIMESTAMPS_SINCE_MS.into(), timestamp_ms.to_string());
        }
        if let Operation::Expire { expiry, fence: true } = &self.intent.operation {
            properties.insert(properties::VACUUM_FENCE.into(), vacuum::fence(version, expiry));
        }
        if properties == self.table.properties {
            return Ok(self.table.clone());
        }
        self.table.with_properties(&properties).map(Rc::new)
    }

    /// A new CHECK constraint must hold for the stored rows, those of a writer who got in first included.
    async fn check_stored_rows(&self, io: &Io, base: &Rc<DeltaSnapshot>) -> Result<()> {
        let schema = &self.table.schema;
        for (name, condition) in layout::added_constraints(&base.table.properties, &self.table.properties) {
            let broken = format!("NOT ({condition}) OR ({condition}) IS NULL");
            let predicate = Rc::new(Predicate::parse_spark(&broken, schema)?);
            let spec = ReadSpec::new(schema, Rc::new(schema.select(predicate.columns())), predicate.clone(), None);
            // The same change may add or rename the columns that the condition names.
            let altered = DeltaSnapshot::new(base.log.clone(), self.table.clone(), (*base.segment()).clone(), None);
            let slices = altered.plan(io.clone(), Selection { predicate, ..Selection::default() });
            if read_slices(io.clone(), slices.map_ok(Rc::new).boxed_local(), spec).try_next().await?.is_some() {
                bail!(SchemaMismatch, "the constraint {name} ({condition}) does not hold for rows that the table has");
            }
        }
        Ok(())
    }

    fn snapshot_after(
        &self,
        io: &Io,
        base: Option<&Rc<DeltaSnapshot>>,
        version: u64,
        draft: Draft,
    ) -> Rc<DeltaSnapshot> {
        let log = base.map_or(&self.log, |base| &base.log);
        let mut segment = base.map_or_else(Segment::default, |base| Segment::clone(&base.segment()));
        let path = log.commit_path(version);
        segment.commits.push(LogFile { size: draft.bytes.len() as u64, ..LogFile::unseen(path.clone()) });
        (segment.version, segment.fingerprint) = (version, Some(Fingerprint::of_content(&draft.bytes)));
        log.remember(io, &path, 0, Object { bytes: draft.bytes, tag: None, modified_ms: None });
        DeltaSnapshot::new(log.clone(), draft.table, segment, Some(draft.timestamp_ms))
    }
}

#[async_trait(?Send)]
impl Transaction for DeltaTransaction {
    fn layout(&self) -> Rc<Layout> {
        self.layout.clone()
    }

    fn naming(&self) -> Rc<dyn FileNaming> {
        self.naming.clone()
    }

    fn adopts_files(&self) -> bool {
        self.hold.is_some() || !matches!(self.intent.operation, Operation::Clone(_))
    }

    async fn publish(&mut self, io: &Io, base: Option<&Rc<dyn Snapshot>>, changes: &ChangeSet) -> Result<Outcome> {
        let cleaned = || err!(Conflict, "a vacuum cleaned up the log while the commit was being made");
        if self.doubt.as_ref().is_some_and(|doubt| doubt.is_beyond_recall) {
            return Ok(Outcome::Unknown(cleaned()));
        }
        let base = base.map(|base| base.downcast::<DeltaSnapshot>()).transpose()?;
        match (&base, &self.intent.operation) {
            (Some(base), Operation::Restore(earlier)) if !changes.adopted.is_empty() => {
                vacuum::require_retained(io, base, earlier.downcast::<DeltaSnapshot>()?.version).await?;
            }
            (Some(base), Operation::Alter) => self.check_stored_rows(io, base).await?,
            _ => {}
        }
        let version = base.as_ref().map_or(0, |base| base.version + 1);
        let draft = self.draft(io, base.as_ref(), version, changes).await?;
        let sent_ms = io.now_ms();
        let outcome = match io.put_if(&self.log.commit_path(version), draft.bytes.clone(), Condition::Absent).await? {
            Written::Refused { maybe_ours: false } => return Ok(Outcome::Lost),
            Written::Refused { maybe_ours: true } => Outcome::Lost,
            Written::Unknown(error) => Outcome::Unknown(error),
            Written::Done(_) => {
                let in_time = |base: &Rc<DeltaSnapshot>| io.now_ms() - base.newest_at_ms.get() < CLEANUP_DELAY_MS;
                let is_void = if base.as_ref().is_none_or(in_time) {
                    Ok(false)
                } else {
                    landing::is_cleaned(io, &self.log, version).await
                };
                if let Ok(false) = is_void {
                    let snapshot = self.snapshot_after(io, base.as_ref(), version, draft);
                    snapshot.newest_at_ms.set(sent_ms);
                    self.committed = Some(version);
                    return Ok(Outcome::Won(snapshot));
                }
                Outcome::Unknown(is_void.err().unwrap_or_else(cleaned))
            }
        };
        let data_files = changes.written.iter().map(|file| file.path.clone()).collect();
        self.doubt = Some(Doubt { version, data_files, is_beyond_recall: false });
        Ok(outcome)
    }

    async fn landed(&mut self, io: &Io, newest: Option<&Rc<dyn Snapshot>>) -> Result<Landed> {
        let Some(doubt) = &mut self.doubt else { return Ok(Landed::No) };
        let (log, version) = (&self.log, doubt.version);
        let newest = newest.map(|newest| newest.downcast::<DeltaSnapshot>()).transpose()?;
        let Some(newest) = newest.filter(|newest| newest.version >= version) else { return Ok(Landed::Undecided) };
        let is_ours = landing::is_ours(io, log, version, &self.naming.commit_id).await?;
        let is_cleaned =
            newest.segment().checkpoint_version() > Some(version) && landing::is_cleaned(io, log, version).await?;
        let has_landed = match is_ours {
            Some(is_ours) if !is_cleaned => is_ours,
            _ if landing::has_any(io, &newest, &doubt.data_files).await? => true,
            // Had it landed before the clean-up, it would have gone with the commits around it.
            Some(true) if !doubt.is_beyond_recall => io.delete(&log.commit_path(version)).await.map(|()| false)?,
            _ => {
                doubt.is_beyond_recall = true;
                return Ok(Landed::Undecided);
            }
        };
        (self.doubt, self.committed) = (None, has_landed.then_some(version));
        Ok(if has_landed { Landed::Yes(Some(version.to_string())) } else { Landed::No })
    }

    async fn finish(&mut self, io: &Io, newest: &Rc<dyn Snapshot>) {
        // A forced vacuum writes a checkpoint of its own, without the tombstones that it expires.
        let is_vacuum = matches!(self.intent.operation, Operation::Expire { expiry, .. } if expiry.forced);
        let due = self.committed.filter(|version| !is_vacuum && checkpoint::is_due(&self.table, *version));
        // A later version may have features that we cannot write, or a checkpoint that is being read.
        if let (Some(version), Ok(newest)) = (due, newest.downcast::<DeltaSnapshot>())
            && let Ok(ours) = newest.at_version(io, version).await
        {
            // A checkpoint only saves readers work, and the next interval brings another.
            checkpoint::write(io, &ours, io.now_ms() - ours.table.file_retention_ms()).await.unwrap_or_default();
        }
    }

    async fn abort(&mut self, io: &Io) {
        if let Some(record) = self.hold.take() {
            // One that stays behind only keeps files, until `dropRef` removes it.
            io.delete(&record).await.unwrap_or_default();
        }
    }
}
